"""Whole loads by real processes: each row once across kills, and memory that does not follow the size."""

import gzip
import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from itertools import repeat

import pytest

from ladle.processes import kill_tree, tree_memory
from ladle.units import MB
from tests.sources.packing import PACKERS, csv_bytes, zipped

ROWS = 60_000
DATA = csv_bytes(ROWS)
EXPECTED = [(int(number), token) for number, token in (line.split(",") for line in DATA.decode().split()[1:])]


class Table:
    def __init__(self, path):
        self.path = path
        self.query("create table orders (id integer, token text)")

    def query(self, sql):
        with closing(sqlite3.connect(self.path, timeout=60)) as connection:
            return connection.execute(sql).fetchall()

    def count(self):
        return self.query("select count(*) from orders")[0][0]

    def rows(self):
        return self.query("select id, token from orders order by id")

    def command(self, *arguments):
        return [sys.executable, "-m", "ladle", "load", *map(str, arguments), str(self.path), "--table=orders", "--json"]

    def load(self, *arguments, stdin=b""):
        return subprocess.run(self.command(*arguments), input=stdin, capture_output=True)

    def load_and_kill(self, source, **streams):
        """Kills the load once it has added rows. The lock is held for the kill, so that the load cannot finish."""
        before = self.count()
        with (
            subprocess.Popen(self.command("--batch-size=16kB", source), **streams) as process,
            closing(sqlite3.connect(self.path, timeout=0, isolation_level=None)) as watcher,
        ):
            while process.poll() is None:
                with suppress(sqlite3.OperationalError):
                    watcher.execute("begin immediate")
                    if watcher.execute("select count(*) from orders").fetchone()[0] > before:
                        kill_tree(process.pid)
                        process.wait()
                    watcher.execute("rollback")
                time.sleep(0.002)
        assert before < self.count() < ROWS

    def peak_memory(self, source):
        peak = 0
        with subprocess.Popen(self.command("--again", "--batch-size=1MB", source)) as process:
            while process.poll() is None:
                peak = max(peak, tree_memory(process.pid))
                time.sleep(0.02)
        assert process.returncode == 0
        return peak


@pytest.fixture
def table(tmp_path):
    return Table(tmp_path / "shop.db")


@pytest.fixture
def place(request, tmp_path, web):
    """Puts bytes where the parameter says, and gives the source's name."""

    def on_disk(data):
        (tmp_path / "orders.csv").write_bytes(data)
        return tmp_path / "orders.csv"

    def on_the_web(data):
        web.serve(data)
        web.ranges = request.param == "http"
        web.cuts = repeat(300_000) if web.ranges else iter([300_000])
        return web.url

    def in_a_bucket(data):
        return request.getfixturevalue("bucket").put("orders.csv", data)

    def over_sftp(data):
        os.utime(path := on_disk(data), (0, 0))
        return request.getfixturevalue("sftp").url(path)

    return {"disk": on_disk, "sftp": over_sftp, "s3": in_a_bucket}.get(request.param, on_the_web)


@pytest.mark.parametrize(
    ("place", "packing"),
    [*(("disk", kind) for kind in PACKERS), ("http", None), ("plain http", None), ("s3", None), ("sftp", None)],
    indirect=["place"],
)
def test_each_row_lands_once_across_kills(table, ladle_home, place, packing):
    source = place(PACKERS[packing](DATA) if packing else DATA)
    for _ in range(1 if packing else 2):
        table.load_and_kill(source)
    assert json.loads(table.load(source).stdout)["written"] == ROWS
    assert table.rows() == EXPECTED
    assert list(ladle_home.glob("spool/*")) == []


def test_standard_input_resumes_and_a_repeat_does_nothing(table, tmp_path, ladle_home):
    (tmp_path / "input").write_bytes(DATA)
    with (tmp_path / "input").open("rb") as stdin:
        table.load_and_kill("-", stdin=stdin)
    assert list(ladle_home.glob("spool/*")) == []
    assert [table.load("-", stdin=DATA).returncode for _ in range(2)] == [0, 0]
    assert table.rows() == EXPECTED


def test_a_new_signature_resumes_and_none_is_stored(table, web, ladle_home):
    web.serve(DATA)
    table.load_and_kill(f"{web.url}?signature=hush1")
    done = table.load(f"{web.url}?signature=hush2")
    assert table.rows() == EXPECTED
    stored = [path.read_bytes() for path in (table.path, *ladle_home.rglob("*")) if path.is_file()]
    assert b"hush" not in b"".join([done.stdout, done.stderr, *stored])


def test_two_members_and_two_queries_are_different_files(table, tmp_path, web):
    (tmp_path / "a.zip").write_bytes(zipped({"a.csv": "id,token\n1,a\n", "b.csv": "id,token\n2,b\n"}))
    for member in ("a.csv", "b.csv"):
        table.load(f"--member={member}", tmp_path / "a.zip")
    for number, token in ((3, b"c"), (4, b"d")):
        web.data = b"id,token\n%d,%b\n" % (number, token)  # under one ETag
        table.load(f"{web.url}?day={number}")
    assert table.rows() == [(1, "a"), (2, "b"), (3, "c"), (4, "d")]


def test_bad_and_oversize_files_leave_the_others_loaded(table, tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "a.csv.gz").write_bytes(gzip.compress(DATA)[:50_000])
    (folder / "b.csv").write_bytes(DATA)
    (folder / "c.csv").write_bytes(b"id,token\n1,a\n")
    done = table.load("--max-file=1MB", folder, tmp_path / "missing.csv")
    assert [file["outcome"] for file in json.loads(done.stdout)["files"]] == ["failed", "skipped", "loaded", "failed"]
    assert (done.returncode, table.rows()) == (1, [(1, "a")])


@pytest.mark.parametrize(
    ("place", "packing"),
    [("disk", "gz"), ("http", None), ("plain http", "zip"), ("s3", None), ("sftp", "tgz")],
    indirect=["place"],
)
def test_memory_does_not_follow_the_size(table, place, packing):
    pack, header, row = PACKERS.get(packing, bytes), b"id,token\n", b"1,%b\n" % (b"t" * 997)
    small, large = (table.peak_memory(place(pack(header + row * rows))) for rows in (8_000, 56_000))
    assert table.count() == 64_000
    assert large < min(small + 25 * MB, 200 * MB)
