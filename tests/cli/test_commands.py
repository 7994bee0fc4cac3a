"""`inspect`, `rejects` and `abandon`, as a user types them."""

import json
import os
import subprocess
import sys

import pytest

from ladle.cli import main
from ladle.errors import Stopped
from tests.runs.support import Inbox
from tests.support.databases import Listener, numbered


@pytest.fixture
def ladle(capsys):
    def run(*words):
        return main(list(map(str, words))), *capsys.readouterr()

    return run


def test_inspect_shows_layout_types_rows_and_the_statement(ladle, sqlite):
    path = sqlite.file("Stock\nid;zip;due\n1;48210;31.01.2024\n2;00501;NA\n3\n", "stock.csv")
    status, out, _ = ladle("inspect", path, sqlite.url)
    for shown in ("2 rows, 1 bad record", "';'", "1 title line", "“00501” on line 4", "2024-01-31", '"due" DATE'):
        assert shown in out
    assert (status, out.splitlines()[-1]) == (0, "A load would create stock, with 2 rows.")
    assert list(sqlite.folder.iterdir()) == [path]


def test_inspect_shows_any_text_on_an_ascii_terminal(sqlite):
    command = [sys.executable, "-m", "ladle", "inspect", sqlite.file("id,name\n1,Zoë\n")]
    shown = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True, check=True)
    assert rb"Zo\xeb" in shown.stdout


def test_inspect_says_what_a_load_would_do_and_writes_nothing(ladle, db):
    def would(text, *options):
        status, out, _ = ladle("inspect", db.file(text), db.url, "--table", "t", "--json", *options)
        return status, json.loads(out)["would"]

    db.sql("create table t (id bigint, name text)")
    assert (would(numbered(2))[1].startswith("append 2 rows to"), db.tables()) == (True, ["t"])
    db.load(numbered(2))
    assert would(numbered(2))[1].startswith("do nothing")
    assert "from line 4 on" in would(numbered(3))[1]
    for text, options, cause in [
        ("id,tier\n1,a\n", (), "--new-columns"),
        ("id,name\n", ("--mode", "replace"), "--allow-empty"),
        (numbered(2), ("--mode", "upsert", "--key", "id"), "unique index"),
    ]:
        status, forecast = would(text, *options)
        assert (status, cause in forecast) == (1, True)


def test_inspect_previews_a_transform(ladle, sqlite):
    code = sqlite.file("def double(row):\n    return {'twice': int(row['id']) * 2}\n", "tidy.py")
    found = json.loads(ladle("inspect", sqlite.file(numbered(3)), "--transform", f"{code}:double", "--json")[1])
    assert (found["columns"][0]["type"], found["first_rows"]) == ("integer", [["0"], ["2"], ["4"]])


def test_rejects_are_listed_with_nothing_that_acts_on_a_terminal(ladle, db):
    db.load("id,name\n1,a\n2,b\n\x1b[2Jwiped\n")
    _, out, _ = ladle("rejects", db.url)
    reason = "1 field where the header has 2; if it is a footer, --skip-footer leaves out the last lines"
    assert out.splitlines()[1:] == [f"  line 4: {reason}", "    \\x1b[2Jwiped"]
    assert json.loads(ladle("rejects", db.url, "--table", "t", "--json")[1])[0]["raw"] == "\x1b[2Jwiped"


def test_an_export_never_overwrites_a_file(ladle, sqlite):
    sqlite.load("id,name\n1,a\n2,b\nragged\n")
    out = sqlite.folder / "mend.csv"
    assert [ladle("rejects", sqlite.url, "--export", out)[0] for _ in range(2)] == [0, 1]
    assert [line.partition(",")[2] for line in out.read_text().splitlines()] == ["id,name", "ragged"]


def test_abandon_says_what_it_leaves(ladle, db):
    db.sql("create table t (id bigint, name text)")
    with pytest.raises(Stopped):
        db.load(numbered(900), watcher=Listener(stop_at=50), batch_size=1000)
    assert f"It leaves {len(db.ids())} rows in" in ladle("abandon", db.url, "--table", "t")[1]
    assert "no unfinished load" in ladle("abandon", db.url, "--table", "t")[1]


def test_a_variable_stands_for_the_destination_as_in_a_load(ladle, db, monkeypatch):
    monkeypatch.setenv("SHOP", db.url)
    db.load("id,name\n1,a\n2,b\nragged\n")
    assert "A load would append" in ladle("inspect", db.file("id,name\n3,c\n", "b.csv"), "${SHOP}", "--table", "t")[1]
    assert "ragged" in ladle("rejects", "${SHOP}")[1]
    assert "ragged" in ladle("rejects", "${SHOP}", "--export", "-")[1]
    assert "no unfinished load" in ladle("abandon", "${SHOP}", "--table", "t")[1]


def test_inspect_shows_no_variable_of_a_url(ladle, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2hunter2")
    with Inbox() as server:
        server.status = 404
        status, _, err = ladle("inspect", server.url + "/${TOKEN}/a.csv")
    assert (status, "/${TOKEN}/a.csv" in err, "404" in err, "hunter2" in err) == (1, True, True, False)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("rejects missing.db", 1, "There is no database"),
        ("rejects missing.db --limit 1001", 2, "from 1 to 1,000"),
        ("inspect a.csv --rows 101", 2, "from 0 to 100"),
        ("inspect missing.csv", 1, "No such file"),
        ("inspect a.csv --memory lots", 2, "--memory takes a size"),
        ("inspect a.csv --type id=serial", 2, "'integer'"),
        ("inspect a.csv --mode upsert", 2, "needs --key"),
        ("inspect a.csv --timezone Mars/Olympus", 2, "unknown"),
        ("inspect a.csv postgresql://me:hunter2@127.0.0.1:1/shop", 2, "--table"),
    ],
)
def test_an_expected_failure_is_one_message(ladle, tmp_path, monkeypatch, words, status, message):
    monkeypatch.chdir(tmp_path)
    found, out, err = ladle(*words.split())
    assert (found, out, err.count("\n"), message in err, "hunter2" in err) == (status, "", 1, True, False)
    assert not list(tmp_path.iterdir())
