"""`{name}`: each file, member or sheet into a table of its own."""

import gzip
import io
import itertools
import json
import subprocess
import sys

import openpyxl
import pytest

import ladle
from ladle.errors import LadleError, UsageError
from ladle.load.completion import Completion
from ladle.load.inspect import inspect
from ladle.options import Options
from ladle.report import Watcher
from ladle.sources import content
from ladle.units import MB
from tests.sources.packing import tarred, zipped
from tests.support import killing
from tests.support.databases import numbered

TWO = {"x/orders.csv": numbered(0, 3).encode(), "x/parts.jsonl": b'{"id": 7}\n', "x/README.md": b"hello"}
DAMAGED = gzip.compress(numbered(0, 500).encode())[:-20]


def workbook(hidden=(), **sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for name, ids in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in [("id", "name"), *((number, "a") for number in ids)]:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def loaded(db):
    return {table: db.ids(table) for table in db.tables() if not table.startswith("_ladle")}


def load(db, *paths, **options):
    return db.load_files(*paths, **{"table": "{name}", **options})


def outcomes(summary):
    return [(file.table, file.part, file.outcome) for file in summary.files]


@pytest.fixture
def flow(sqlite, monkeypatch):
    def write(**keys):
        keys = {"source": "in", "destination": sqlite.url, "table": "{name}", "settle": "0.001s", **keys}
        path = sqlite.file("[flows.f]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items()), "ladle.toml")
        monkeypatch.setenv("LADLE_FLOWS", str(path))

    return write


def test_a_folder_with_files_archives_and_workbooks(db):
    db.file(numbered(0, 2), "in/a.csv")
    db.file(gzip.compress(b'{"id": 2}\n'), "in/b.2024.jsonl.gz")
    db.file(workbook(Only=[3]), "in/c.xlsx")
    db.file(zipped({**TWO, "book.xlsx": workbook(north=[4], south=[5])}), "in/d.zip")
    expected = {"a": [0, 1], "b_2024": [2], "c": [3], "orders": [0, 1, 2], "parts": [7], "north": [4], "south": [5]}
    first, second = load(db, db.folder / "in"), load(db, db.folder / "in")
    assert loaded(db) == expected
    assert {each.table: each.written for each in first.by_table()} == {t: len(ids) for t, ids in expected.items()}
    assert outcomes(first)[-1] == ("south", "book.xlsx/south", "loaded")
    assert {file.outcome for file in second.files} == {"already loaded"}


def test_members_that_lie_far_into_a_compressed_tar(sqlite, ladle_home):
    path = sqlite.file(gzip.compress(tarred({"a.pdf": bytes(5 * MB), **TWO}), 1), "all.tgz")
    load(sqlite, path, table="raw_{name}")
    assert loaded(sqlite) == {"raw_orders": [0, 1, 2], "raw_parts": [7]}
    assert sqlite.load_files(path, table="raw_parts", member="parts.jsonl").files[0].outcome == "already loaded"


def test_a_series_of_compressed_tars_is_not_unpacked_again_for_each_member(sqlite, monkeypatch):
    passes, decompress = [], content.decompress
    for day in (1, 2):
        members = {f"t{number}.csv": numbered(day, day + 1).encode() for number in range(5)}
        sqlite.file(gzip.compress(tarred({**members, "last.pdf": bytes(MB)})), f"in/day-{day}.tgz")

    def counted(*given, **named):
        blocks = decompress(*given, **named)
        yield next(blocks)
        passes.append(given[0])
        yield from blocks

    monkeypatch.setattr(content, "decompress", counted)
    load(sqlite, sqlite.folder / "in")
    assert (loaded(sqlite), len(passes)) == ({f"t{number}": [1, 2] for number in range(5)}, 4)


def test_a_name_that_sqlite_keeps_for_itself_fails_alone(sqlite):
    summary = load(sqlite, sqlite.file(zipped({"sqlite_master.csv": numbered(0, 1), "a.csv": numbered(0, 1)}), "a.zip"))
    assert ("SQLite's own" in summary.failed[0].reason, loaded(sqlite)) == (True, {"a": [0]})


def test_an_option_about_a_column_holds_for_the_tables_that_have_it(sqlite):
    late = "".join(f'{{"id": {number}}}\n' for number in range(99_000)) + '{"id": 0, "SSN": "1"}\n'
    members = {"a.csv": "id,Day,ssn\n1,20240131,2\n", "b.csv": "no,x\n2,y\n", "c.jsonl": late}
    path = sqlite.file(zipped(members), "all.zip")
    assert len(load(sqlite, path, exclude=["snn"]).failed) == 3
    load(sqlite, path, type={"day": "date:%Y%m%d", "id": "text"}, exclude=["ssn"], rename={"no": "id"})
    found = [sqlite.sql(f"select * from {table} limit 1") for table in "abc"]
    assert found == [[("1", "2024-01-31")], [("2", "y")], [("0",)]]


def test_member_and_sheet_narrow_the_choice(sqlite):
    load(sqlite, sqlite.file(zipped(TWO), "a.zip"), member="*.csv")
    book = sqlite.file(workbook(hidden=["c"], a=[1], b=[2], c=[3]), "a.xlsx")
    load(sqlite, book, sheet="B")
    assert loaded(sqlite) == {"orders": [0, 1, 2], "b": [2]}
    assert "“c”" in load(sqlite, book).notes[0]
    assert loaded(sqlite) == {"orders": [0, 1, 2], "a": [1], "b": [2]}


def test_a_name_cannot_choose_the_schema_or_a_table_of_ladles(postgres):
    postgres.sql("create schema raw")
    names = ["public.x", 'a";b', "_ladle_loads", "l" * 70 + "1", "l" * 70 + "2"]
    path = postgres.file(zipped({f"{name}.csv": numbered(0, 1) for name in names}), "a.zip")
    summary = load(postgres, path, table="raw.{name}")
    assert [file.outcome for file in summary.files] == ["loaded", "loaded", "failed", "loaded", "loaded"]
    assert (postgres.tables(), postgres.column('select id from raw.public_x join raw."a_;b" using (id)')) == ([], [0])
    with pytest.raises(UsageError, match="in the schema"):
        load(postgres, path, table="{name}.t")


@pytest.mark.parametrize(
    "files",
    [
        {"orders.csv": b"id\n1\n", "Orders.jsonl": b'{"id": 2}\n'},
        {"a.zip": zipped({"2023/orders.csv": "id\n1\n", "2024/orders.csv": "id\n2\n"})},
        {"north.zip": zipped({"orders.csv": "id\n1\n"}), "south.zip": zipped({"orders.csv": "id\n2\n"})},
    ],
    ids=["files", "members", "archives"],
)
def test_two_parts_with_one_name_both_fail(sqlite, files):
    for name, data in {**files, "other.csv": b"id\n3\n"}.items():
        sqlite.file(data, f"in/{name}")
    summary = load(sqlite, sqlite.folder / "in", mode="replace")
    assert ["would both go into" in file.reason for file in summary.failed] == [True, True]
    assert loaded(sqlite) == {"other": [3]}


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_a_series_of_archives_shares_its_tables(sqlite, mode):
    for night in (1, 2):
        sqlite.file(tarred({f"export-{night}/orders.csv": numbered(night, night + 1).encode()}), f"in/e-{night}.tar")
        load(sqlite, sqlite.folder / "in", mode=mode)
    assert loaded(sqlite) == {"orders": [1, 2]}


def test_no_table_is_replaced_without_a_damaged_archive_of_its_series(sqlite):
    sqlite.file(zipped(TWO), "in/e-1.zip")
    sqlite.file(zipped(TWO)[:-30], "in/e-2.zip")
    with pytest.raises(LadleError, match="cut short"):
        load(sqlite, sqlite.folder / "in", mode="replace")
    assert loaded(sqlite) == {}


def test_inspect_says_what_each_table_would_get(sqlite):
    found = inspect(str(sqlite.file(zipped(TWO), "a.zip")), sqlite.url, Options(table="{name}"), Watcher())
    assert [each.would for each in found] == ["create orders, with 3 rows.", "create parts, with 1 row."]


def test_the_command_its_history_and_undo(sqlite):
    def run(*words):
        return subprocess.run([sys.executable, "-m", "ladle", *map(str, words)], capture_output=True, text=True)

    path = sqlite.file(zipped({**TWO, "bad.csv.gz": DAMAGED}), "a.zip")
    done = run("load", path, sqlite.url, "--table={name}", "--load-column=load", "--json")
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["written"], summary["tables"]["parts"]["written"]) == (1, 4, 1)
    assert [(file["table"], file["outcome"]) for file in summary["files"]][1:] == [
        ("parts", "loaded"),
        ("bad", "failed"),
    ]
    assert run("undo", summary["run"]).returncode == 0
    assert loaded(sqlite) == {"orders": [], "parts": []}


def test_an_archive_with_a_bad_member_moves_only_to_the_failed(sqlite, flow):
    sqlite.file(zipped({**TWO, "bad.csv.gz": DAMAGED}), "in/a.zip")
    flow(move_to="done")
    with pytest.raises(LadleError):
        ladle.load("f")
    flow(move_to="done", move_failed_to="failed")
    with pytest.raises(LadleError):
        ladle.load("f")
    assert sorted(path.name for path in sqlite.folder.glob("*/*")) == ["a.zip", "a.zip.reason.txt"]
    assert (sqlite.folder / "failed/a.zip.reason.txt").read_text().startswith("bad.csv.gz: ")
    assert loaded(sqlite) == {"orders": [0, 1, 2], "parts": [7]}


def test_an_archive_with_a_bad_member_never_passes_for_loaded(sqlite, flow, monkeypatch):
    sqlite.file(zipped({**TWO, "bad.csv.gz": DAMAGED}), "in/a.zip")
    flow(move_to="done", move_failed_to="failed", mode="replace")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Completion, "all_is_done", lambda _: 1 / 0)
        ladle.load("f")
    ladle.load("f")
    assert [path.parent.name for path in sqlite.folder.glob("*/a.zip")] == ["failed"]


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_a_kill_anywhere_loses_no_table_and_no_step(sqlite, flow, mode):
    flow(move_to="done", mode=mode, after_sql="insert into seen select (select count(*) from parts)")
    sqlite.sql("create table seen (id)")
    for step in itertools.count(1, 17):
        sqlite.sql("drop table if exists orders", "drop table if exists parts", "delete from seen")
        archives = [
            sqlite.file(zipped({name: numbered(n, n + 1) for name in ("orders.csv", "parts.csv")}), f"in/e{n}.zip")
            for n in (step, step + 1)
        ]
        if not killing.call(sqlite, "f", kill_at=step).killed:
            break
        assert killing.call(sqlite, "f") == killing.Result()
        tables = loaded(sqlite)
        assert set(tables.pop("seen")) == {2}
        assert tables == {"orders": [step, step + 1], "parts": [step, step + 1]}
        assert not any(path.exists() for path in archives)
    assert step > 50
