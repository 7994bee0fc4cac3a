import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

import ladle
from ladle.destinations.sqlite import connection, tables
from ladle.destinations.sqlite.connection import SQLiteConnection
from ladle.errors import DestinationError, Refused, UsageError
from tests.support.databases import numbered


def test_declared_types_stand(sqlite):
    sqlite.sql("create table t (id int, price numeric(10,2), code varchar(2), at datetime, big decimal(20), loose)")
    rows = ["1,1.50,ab,2024-01-31T10:00:00+01:00,9007199254740993,007", "4.5,,,,,", "3,1.005,,,,", "4,,abc,,,"]
    assert sqlite.load("id,price,code,at,big,loose\n" + "\n".join(rows)).rejected == 3
    assert sqlite.sql("select * from t") == [(1, 1.5, "ab", "2024-01-31 09:00:00+00:00", 9007199254740993, "007")]


def test_a_type_that_sqlite_does_not_know_changes_no_text(sqlite):
    sqlite.sql("create table t (id int, code string)")
    assert sqlite.load("id,code\n1,00501\n2,1e3\n3,1.10\n4,NA\n5,01.02.03\n6,12\n").rejected == 3
    assert sqlite.column("select code from t") == ["NA", "01.02.03", 12]


def test_decimals_that_a_float_would_change_are_text(sqlite):
    sqlite.load("a,b\n0.10000000000000001,1234567890123456789.12\n", type={"b": "decimal"})
    assert sqlite.sql("select * from t") == [(0.1, "1234567890123456789.12")]


def test_nan_becomes_null_and_the_summary_says_so(sqlite):
    summary = sqlite.load("v\n" + "1.5\n" * 50 + "NaN\n", batch_size=200)
    assert summary.notes == ["v: NaN is loaded as NULL, first on line 52."]


def test_rows_keep_the_files_order(sqlite):
    sqlite.load(numbered(1003))
    assert sqlite.column("select id from t order by rowid") == list(range(1003))


@pytest.mark.parametrize(("rule", "counts"), [("ignore", (0, 1)), ("rollback", (1, 0)), ("fail", (1, 0))])
def test_a_tables_own_conflict_rule(sqlite, rule, counts):
    sqlite.sql(f"create table t (id int unique on conflict {rule}, name text)")
    summary = sqlite.load(numbered(100) + "5,twin\n100,a\n")
    assert ((summary.rejected, summary.skipped), sqlite.ids()) == (counts, list(range(101)))


def test_an_upsert_needs_a_unique_index_and_says_how_to_make_it(sqlite):
    sqlite.load(numbered(2))
    with pytest.raises(Refused) as refusal:
        sqlite.load(numbered(3), mode="upsert", key="ID")
    sqlite.sql(str(refusal.value).partition("\n\n")[2])
    sqlite.load(numbered(3), mode="upsert", key="ID")
    assert sqlite.ids() == [0, 1, 2]


@pytest.mark.parametrize("holder", ["begin immediate", "begin; select * from t"])
def test_a_locked_database_is_waited_for_and_then_named(sqlite, holder):
    sqlite.load(numbered(1))
    hold = f"import sqlite3, sys; (c := sqlite3.connect(sys.argv[1])).executescript({holder!r}); input(chr(10))"
    with subprocess.Popen(
        [sys.executable, "-c", hold, sqlite.url], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        with pytest.raises(DestinationError, match=r"is locked.*--lock-timeout"):
            sqlite.load(numbered(1, 3), lock_timeout=0)
        other.communicate(b"\n")
    assert sqlite.load(numbered(1, 3)).written == 2


def test_a_full_disk_loses_nothing(sqlite, monkeypatch):
    sqlite.sql("create table t (id bigint, name text)")
    with monkeypatch.context() as patch:
        patch.setattr(connection, "_SETTINGS", (*connection._SETTINGS, "max_page_count = 30"))
        with pytest.raises(DestinationError, match=r"disk is full\. Free some space"):
            sqlite.load(numbered(20_000), batch_size=50_000)
    summary = sqlite.load(numbered(20_000))
    assert (summary.rejected, sqlite.ids()) == (0, list(range(20_000)))


def test_what_is_no_database_is_named(sqlite):
    with pytest.raises(DestinationError, match="Name a SQLite file"):
        replace(sqlite, url=str(sqlite.file("not a database " * 100, "notes.db"))).load(numbered(1))
    with pytest.raises(DestinationError, match="folder exists"):
        replace(sqlite, url=str(sqlite.folder / "missing" / "out.db")).load(numbered(1))
    with pytest.raises(UsageError, match="is not a destination"):
        replace(sqlite, url="orders.csv").load(numbered(1))


def test_a_load_leaves_no_file_but_the_database(sqlite):
    sqlite.load(numbered(1))
    assert sorted(path.name for path in sqlite.folder.iterdir()) == ["in.csv", "out.db"]
    assert sqlite.sql("pragma journal_mode") + sqlite.sql("select tbl from sqlite_stat1") == [("delete",), ("t",)]


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_the_files_journal_mode_stays(sqlite, mode):
    sqlite.sql(f"pragma journal_mode = {mode}", "create table other (a)")
    sqlite.load(numbered(100), batch_size=500)
    assert sqlite.column("pragma journal_mode") == [mode]


@pytest.mark.parametrize(("key", "later"), [("", []), ("unique", ["200 1"])])
def test_a_large_table_is_analysed_only_by_its_indexes(sqlite, monkeypatch, key, later):
    monkeypatch.setattr(tables, "_ASSUMED_ROWS", 100)
    sqlite.sql(f"create table t (id integer {key}, name text)")
    sqlite.load(numbered(50))
    assert sqlite.column("select cast(stat as integer) from sqlite_stat1 where tbl = 't'") == [50]
    sqlite.load(numbered(50, 200), name="more.csv")
    assert sqlite.column("select stat from sqlite_stat1 where tbl = 't'") == later


def test_new_columns_of_every_kind_are_added_to_a_strict_table(sqlite):
    sqlite.sql("create table t (id integer) strict")
    sqlite.load("id,paid,day,at,price\n1,true,2024-01-31,2024-01-31 09:30Z,1.5\n", new_columns="add")
    sqlite.load("id,paid,day,at,price\n2,false,2024-02-01,2024-02-01 09:30Z,2\n")
    assert sqlite.sql("select * from t")[0] == (1, 1, "2024-01-31", "2024-01-31 09:30:00+00:00", 1.5)
    assert sqlite.sql("select paid, day from t")[1] == (0, "2024-02-01")


def test_a_new_tables_definition_needs_no_driver():
    script = """if True:
        import sys
        from ladle.destinations import destination_class
        from ladle.schema.columns import Column, Kind
        print(destination_class("sqlite").offline_definition("t", [Column("id", Kind.INTEGER)], ["id"]))
        print([name for name in sys.modules if name.startswith(("adbc", "sqlite3"))])"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed == 'create table "t" (\n  "id" INTEGER,\n  unique ("id")\n)\n[]\n'


def test_a_load_finds_earlier_ones_by_an_index(sqlite, monkeypatch):
    def explained(connection, sql, parameters=()):
        if '"_ladle_loads"' in sql and sql.startswith(("select", "update")):
            plans.extend((step, sql) for *_, step in query(connection, f"explain query plan {sql}", parameters))

    def explaining(method):
        return lambda *given: explained(*given) or method(*given)

    plans, query = [], SQLiteConnection.query
    sqlite.load(numbered(5))
    for name in ("query", "execute"):
        monkeypatch.setattr(SQLiteConnection, name, explaining(getattr(SQLiteConnection, name)))
    sqlite.load(numbered(5, 9))
    searches = [(step, sql) for step, sql in plans if " _ladle_loads " in f"{step} "]
    assert len(searches) > 10
    for step, sql in searches:  # one that goes by the table alone has to stop early, or to have a partial index
        stops_early = "order by updated_at desc limit" in sql and "_latest" in step
        is_narrow = "target=?)" not in step or "_open" in step or "_unplaced" in step
        assert step.startswith("SEARCH") and (is_narrow or stops_early or "limit 2000" in sql), sql


@pytest.mark.parametrize("statement", ["pragma journal_mode = wal", "insert into log values (1)"])
def test_a_file_that_the_program_itself_has_locked_is_refused_and_left_whole(sqlite, statement):
    sqlite.sql("create table log (x)")
    with closing(sqlite3.connect(sqlite.url)) as own:
        own.execute(statement)
        own.execute("select * from log").fetchall()
        with pytest.raises(DestinationError, match="Close that connection"):
            sqlite.load(numbered(3))
        own.execute("insert into log values (2)")
        own.commit()
    sqlite.load(numbered(3))
    assert (sqlite.ids(), sqlite.column("select max(x) from log")) == ([0, 1, 2], [2])


def test_a_file_in_wal_mode_may_be_the_source_too(sqlite):
    sqlite.sql("pragma journal_mode = wal")
    sqlite.sql("create table old (id integer primary key)")
    sqlite.sql("insert into old values (7)")
    ladle.load(sqlite.url, sqlite.url, from_table="old", table="t")
    assert sqlite.ids() == [7]
