"""The library as a type checker sees it."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import ladle
from tests.library import keywords

PROGRAM = """
import pathlib
import ladle

options: ladle.LoadOptions = {"mode": "upsert", "key": ["id"], "memory": "1GB"}
run: str = ladle.load(pathlib.Path("a.csv"), "a.db", on_progress=lambda done: print(done.counts.written), **options).run
ladle.load(({"id": id_} for id_ in range(3)), "a.db", table="t", transform=lambda row: row)
ladle.load(open("a.csv", "rb"), "a.db", table=None)
cursors: list[str] = [batch.cursor for batch in ladle.read("a.csv", batch_size=5, type={"zip": "text"})]
ladle.load("a.csv", "a.db", mode="upsret")  # wrong
ladle.load("a.csv", "a.db", tabel="t")  # wrong
ladle.load("a.csv", "a.db", atomic="yes")  # wrong
ladle.load(5, "a.db")  # wrong
ladle.read("a.csv", mode="append")  # wrong
ladle.lod("a.csv", "a.db")  # wrong
"""


def test_the_keywords_are_those_of_the_options():
    assert keywords.PATH.read_text() == keywords.generated(), "run python -m tests.library.keywords"


def test_each_public_name_is_there():
    assert [getattr(ladle, name).__name__ for name in ladle.__all__] == ladle.__all__
    assert sorted(re.findall(r" as (\w+)", keywords.PATH.with_name("__init__.pyi").read_text())) == ladle.__all__


def test_help_lists_the_options():
    assert {"source", "on_progress", "mode", "separator"} < inspect.signature(ladle.load).parameters.keys()
    assert "mode" not in inspect.signature(ladle.read).parameters


def test_mypy_finds_the_wrong_calls_and_no_others():
    Path("program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "--no-site-packages", "program.py"]
    found = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, "MYPYPATH": str(keywords.PATH.parents[1])}
    )
    wrong = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r"program\.py:(\d+): error", found.stdout))) == wrong, found.stdout
