"""Tables of every database as sources."""

import random
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import pairwise

import pytest

import ladle
from ladle.errors import BadFile, Refused, SourceError, Stopped, UsageError
from ladle.load.inspect import inspect
from ladle.options import Options
from ladle.read.table import bookmarks
from ladle.report import Outcome, Phase, Watcher
from tests.contract.places import DuckDB, MySQL
from tests.support import killing
from tests.support.databases import Db, Listener
from tests.support.postgres import Midway, until


@pytest.fixture
def copy(tmp_path):
    return Db(str(tmp_path / "copy.db"), tmp_path)


def literal(value):
    return "null" if value is None else f"'{value}'" if isinstance(value, str) else str(value)


def insert(db, rows):
    db.sql("insert into s values " + ", ".join(f"({', '.join(map(literal, row))})" for row in rows))


def make(db, columns, rows=()):
    db.sql(f"create table s ({columns})")
    if rows:
        insert(db, rows)


def load(db, copy, **options):
    return copy.load_files(db.url, **{"from_table": "s", "batch_size": 2000, **options})


def rows_of(db, table="t"):
    return sorted(map(tuple, db.sql(f"select * from {table}")), key=repr)


def read(db, **options):
    return [row for batch in ladle.read(db.url, from_table="s", **options) for row in batch.rows]


def test_values_keep_their_types(db):
    is_postgres = db.url.startswith("postgres")
    binary, value = ("bytea", r"'\x00ff'") if is_postgres else ("blob", "x'00ff'")
    value = r"'\x00\xff'::blob" if isinstance(db, DuckDB) else value
    moment = "datetime(6)" if isinstance(db, MySQL) else "timestamp"
    make(
        db,
        "id bigint primary key, zip varchar(9), amount decimal(12,2), ratio double precision, paid boolean,"
        f" day date, seen {moment}, data {binary}, never integer",
    )
    db.sql(
        "insert into s values (9223372036854775807, '00501', 1234567890.12, 0.30000000000000004, true, '1999-12-31',"
        f" '2024-02-29 23:59:59.123456', {value}, null), (-1, '', null, null, null, null, null, null, null),"
        " (0, 'NULL', -0.5, 1e300, false, '2024-01-01', '1901-01-01 00:00:00', null, null)"
    )
    first, second, third = read(db)
    assert first == dict.fromkeys(first) | {"id": -1, "zip": ""}
    assert list(second.values()) == [
        *(0, "NULL", Decimal("-0.5"), 1e300, False, date(2024, 1, 1), datetime(1901, 1, 1), None, None)
    ]
    assert list(third.values()) == [
        *(2**63 - 1, "00501", Decimal("1234567890.12"), 0.1 + 0.2, True, date(1999, 12, 31)),
        *(datetime(2024, 2, 29, 23, 59, 59, 123456), b"\0\xff", None),
    ]


def test_a_new_table_gets_the_types_of_an_empty_one(db, tmp_path):
    make(db, "id bigint primary key, amount decimal(12,2), paid boolean, day date, name varchar(9)")
    load(db, copy := DuckDB(str(tmp_path / "copy.duckdb"), tmp_path))
    amount = "DECIMAL(29,9)" if type(db) is Db and db.is_sqlite else "DECIMAL(12,2)"
    assert [row[1] for row in copy.sql("describe t")] == ["BIGINT", amount, "BOOLEAN", "DATE", "VARCHAR"]
    assert db.tables() == ["s"]


@pytest.mark.parametrize(
    ("key", "order_by"),
    [(", primary key (b, id)", None), (", primary key (id)", "a,c"), (", unique (u)", None), ("", "c,a")],
)
def test_no_row_is_lost_in_any_order(db, copy, key, order_by):
    pick = random.Random(1).choice
    rows = [
        (id_ if "id" in key else 0, pick([None, 1, 2]), pick([1, 2, 3]), pick([None, "a", "A", "é", "o''k", ""]), u)
        for id_ in range(300)
        for u in [pick([None, id_]) if key else None]
    ]
    make(db, f"id integer not null, a integer, b integer not null, c varchar(9), u integer{key}", rows)
    for stop_at in (40, 170):
        with pytest.raises(Stopped):
            load(db, copy, order_by=order_by, watcher=Listener(stop_at), batch_size=1000)
    load(db, copy, order_by=order_by)
    assert rows_of(copy) == rows_of(db, "s")
    assert load(db, copy, order_by=order_by).files[0].outcome is Outcome.ALREADY_LOADED


def test_a_table_without_a_key_is_refused_and_touches_nothing(db, copy, tmp_path):
    make(db, "id integer", [(1,)])
    with pytest.raises(Refused, match="--order-by"):
        load(db, copy)
    with pytest.raises(UsageError, match="Did you mean id"):
        load(db, copy, order_by="ids")
    with pytest.raises(SourceError, match="has no table"):
        load(db, copy, from_table="missing")
    assert not (tmp_path / "copy.db").exists()


def test_since_takes_late_rows_that_share_the_last_value(db, copy):
    make(db, "id integer primary key, day date", [(id_, "2024-01-02") for id_ in range(100, 200)] + [(50, None)])
    load(db, copy, since="day")
    assert load(db, copy, since="day").files[0].outcome is Outcome.ALREADY_LOADED
    insert(db, [(1, "2024-01-02"), (300, "2024-01-02"), (2, None), (3, "2024-01-03")])
    assert load(db, copy, since="day").counts.written == 4
    insert(db, [(0, "2024-01-03")])
    assert load(db, copy, since="day").counts.written == 1
    assert copy.ids() == db.ids("s")


def test_since_in_an_upsert_takes_a_second_change_at_the_same_time(sqlite, copy):
    make(sqlite, "id integer primary key, version integer, name text", [(1, 1, "a"), (2, 2, "a"), (3, None, "a")])
    load(sqlite, copy, since="version", mode="upsert", key="id")
    sqlite.sql("update s set name = 'b'")
    assert load(sqlite, copy, since="version", mode="upsert", key="id").counts.updated == 2
    assert copy.column("select name from t order by id") == ["a", "b", "b"]


def test_since_refuses_a_late_row_among_too_many_and_names_a_way_that_works(sqlite, copy, monkeypatch):
    monkeypatch.setattr(bookmarks, "MAX_TIES", 10)
    make(sqlite, "id integer primary key, version integer", [(id_, 1) for id_ in range(1, 100)])
    load(sqlite, copy, since="version")
    insert(sqlite, [(100, 1)])
    assert load(sqlite, copy, since="version").counts.written == 1
    insert(sqlite, [(0, 1)])
    with pytest.raises(Refused, match="--mode add-missing"):
        load(sqlite, copy, since="version")
    load(sqlite, copy, since="version", mode="add-missing", key="id")
    insert(sqlite, [(-1, 2)])
    load(sqlite, copy, since="version")
    assert copy.ids() == sqlite.ids("s")


def test_since_notices_a_table_that_was_emptied(sqlite, copy):
    make(sqlite, "id integer primary key", [(1,), (2,)])
    load(sqlite, copy, since="id")
    copy.sql("delete from t")
    insert(sqlite, [(3,)])
    with pytest.raises(Refused, match="--again"):
        load(sqlite, copy, since="id")
    load(sqlite, copy, since="id", again=True)
    assert copy.ids() == [1, 2, 3]


@pytest.mark.parametrize(
    "options", [{"mode": "replace"}, {"mode": "upsert", "key": "id", "delete_missing": True}, {"from_table": None}]
)
def test_since_is_refused_where_it_would_delete_or_mean_nothing(options):
    with pytest.raises(UsageError, match="--since"):
        Options.parse({"from_table": "s", "since": "id", **options})


def test_an_append_takes_a_tail_and_refuses_changed_rows(db, copy):
    make(db, "id integer primary key, name varchar(9)", [(id_, "a") for id_ in range(100)])
    load(db, copy)
    insert(db, [(100, "a")])
    assert load(db, copy).counts.written == 1
    db.sql("update s set name = 'b' where id = 50")
    with pytest.raises(Refused, match="changed since"):
        load(db, copy)
    load(db, copy, mode="replace")
    assert rows_of(copy) == rows_of(db, "s")


def test_a_replace_does_not_publish_rows_that_changed_after_it_staged_them(sqlite, copy):
    make(sqlite, "id integer primary key, name text", [(id_, "a") for id_ in range(300)])
    with pytest.raises(Stopped):
        load(sqlite, copy, mode="replace", watcher=Listener(50))
    sqlite.sql("update s set name = 'b'")
    load(sqlite, copy, mode="replace")
    assert rows_of(copy) == rows_of(sqlite, "s")


@pytest.mark.parametrize("options", [{}, {"since": "version"}, {"since": "version", "mode": "add-missing"}])
def test_a_kill_at_any_statement_leaves_each_row_once(sqlite, tmp_path, options):
    make(sqlite, "id integer primary key, version integer", [(id_, id_ // 25) for id_ in range(0, 120, 2)])
    options = {"from_table": "s", "batch_size": 1000, **options}
    copy = Db(str(tmp_path / "copy.db"), tmp_path)
    for late in ([], [(id_, 4) for id_ in range(101 if options.get("since") else 121, 181, 2)]):
        if late:
            insert(sqlite, late)
        step = 1
        while killing.was_killed(copy, [sqlite.url], step, **options):
            step += 5
        assert rows_of(copy) == rows_of(sqlite, "s")


def test_since_repeats_no_row_after_a_stop_just_before_it_publishes(sqlite, copy):
    class BeforePublishing(Listener):
        def should_stop(self):
            return len([seen for seen in self.seen if seen.phase is Phase.WRITING]) >= 4

    make(sqlite, "id integer primary key, version integer", [(1, 1)])
    load(sqlite, copy, since="version", mode="add-missing")
    insert(sqlite, [(2, 2), (3, 2)])
    with pytest.raises(Stopped):
        load(sqlite, copy, since="version", mode="add-missing", watcher=BeforePublishing())
    load(sqlite, copy, since="version", mode="add-missing")
    assert copy.ids() == [1, 2, 3]


def test_mysql_zero_dates_are_read_once(mariadb, copy):
    make(mariadb, "id int primary key, day date not null", [(1, "0000-00-00"), (2, "2024-01-01")])
    for _ in range(2):
        load(mariadb, copy, since="day")
    assert rows_of(copy) == [(1, "0000-00-00"), (2, "2024-01-01")]


def test_pages_are_bounded_in_bytes_when_rows_turn_wide(db, copy):
    make(db, "id integer primary key, note text", [(id_, "x" * (20_000 if id_ >= 500 else 1)) for id_ in range(540)])
    load(db, copy, batch_size="100kB", watcher=(listener := Listener()))
    written = sorted({seen.counts.written for seen in listener.seen})
    assert max(after - max(before, 500) for before, after in pairwise(written)) <= 5
    assert copy.ids() == list(range(540))
    with pytest.raises(BadFile, match="--max-record"):
        load(db, copy, mode="replace", max_record="10kB")


def test_read_continues_after_its_last_row_although_earlier_ones_went(sqlite):
    make(sqlite, "id integer primary key", [(id_,) for id_ in range(100)])
    batches = ladle.read(sqlite.url, from_table="s", batch_size=10)
    cursor = str(next(batches).cursor)
    batches.close()
    sqlite.sql("delete from s where id < 5", "create table other (id integer primary key)")
    assert [row["id"] for row in read(sqlite, after=cursor)] == list(range(10, 100))
    with pytest.raises(Refused):
        list(ladle.read(sqlite.url, from_table="other", after=cursor))


def test_inspect_says_what_a_load_would_do(sqlite, copy):
    make(sqlite, "id integer primary key, amount decimal(9,2)", [(1, None), (2, None)])
    options = Options.parse({"from_table": "s", "since": "id"})
    [found] = inspect(sqlite.url, copy.url, options, Watcher())
    assert (found.would, [column.type for column in found.columns]) == (
        "create s, with 2 rows.",
        ["integer", "decimal"],
    )
    load(sqlite, copy, since="id", table="s")
    insert(sqlite, [(3, 1)])
    assert next(inspect(sqlite.url, copy.url, options, Watcher())).inserted == 1


def test_postgres_holds_no_transaction_and_survives_a_lost_connection(postgres, copy):
    make(postgres, "id integer primary key", [(id_,) for id_ in range(5000)])
    sessions = "from pg_stat_activity where application_name like 'ladle source%'"

    def interfere():
        until(lambda: set(postgres.column(f"select state {sessions}")) == {"idle"})
        postgres.sql(f"select pg_terminate_backend(pid) {sessions}", "delete from s where id in (0, 4999)")

    load(postgres, copy, watcher=Midway(interfere), memory="180MB")
    assert copy.ids() == list(range(4999))


def test_postgres_types_and_orders_of_its_own(postgres, copy):
    postgres.sql("create type mood as enum ('sad', 'ok')")
    make(postgres, "at timestamptz, mood mood, tags int[], span interval, doc jsonb, code char(3), n numeric, r real")
    postgres.sql(
        "insert into s values ('2024-01-01 12:00+02', 'ok', '{1,2}', '1 day', 'null', 'a', 'NaN', 0.1),"
        """ ('1970-01-01 00:00Z', 'sad', null, null, '{"a": 1.10}', null, 1.50, null)"""
    )
    load(postgres, copy, order_by="mood,span,r,at,n", batch_size=1)
    assert copy.sql("select mood, tags, span, doc, code, n, r from t") == [
        ("sad", None, None, '{"a": 1.10}', None, "1.50", None),
        ("ok", "{1,2}", "P1D", "null", "a  ", "NaN", 0.1),
    ]
    postgres.sql(r"update s set code = E'\x01\x02' where mood = 'sad'")
    assert [row["code"] for row in read(postgres, order_by="at")] == ["\x01\x02 ", "a  "]
    assert read(postgres, order_by="at")[1]["at"] == datetime(2024, 1, 1, 10, tzinfo=UTC)


@pytest.mark.parametrize("column", ["mood", "ratio", "flags", "clock", "data"])
def test_mysql_orders_that_compare_otherwise_than_they_sort(mysql, copy, column):
    make(mysql, "id int primary key, mood enum('z', 'a'), ratio float, flags bit(9), clock time, data varbinary(4)")
    insert(
        mysql,
        [(id_, "za"[id_ % 2], id_ % 3 / 10, id_ % 3, f"{id_ % 3 * 60 - 60}:00", "é"[: id_ % 2]) for id_ in range(12)],
    )
    load(mysql, copy, order_by=column, batch_size=1)
    assert copy.ids() == list(range(12))
    assert set(copy.column("select ratio from t")) == {0, 0.1, 0.2}


def test_sqlite_values_that_do_not_fit_their_columns_are_kept(sqlite, copy):
    reals = [random.Random(seed).uniform(-1, 1) * 10.0 ** (seed - 150) for seed in range(300)]
    make(sqlite, "k, paid boolean, day date, r real")
    with sqlite.connect() as connection:
        keys = [1, 1.5, "a\0b", b"\0", None, *reals[5:]]
        rows = [
            (key, 2 if at == 299 else 1, "N/A", real) for at, (key, real) in enumerate(zip(keys, reals, strict=True))
        ]
        connection.executemany("insert into s values (?, ?, ?, ?)", rows)
    load(sqlite, copy, order_by="k")
    assert sorted(copy.sql("select r, paid, day from t")) == sorted((real, paid, day) for _, paid, day, real in rows)


def test_a_table_is_not_loaded_into_itself_but_beside_itself(sqlite):
    make(sqlite, "id integer primary key", [(id_,) for id_ in range(1000)])
    with pytest.raises(UsageError, match="both the source and the destination"):
        load(sqlite, sqlite, table=None)
    load(sqlite, sqlite)
    assert sqlite.ids() == sqlite.ids("s")


def test_the_password_is_stored_nowhere(postgres, copy, ladle_home):
    make(postgres, "id integer primary key", [(1,)])
    url = postgres.url.replace("postgres@", "postgres:123/hunter2@")
    ladle.load(url, copy.url, from_table="s", file_column="origin")
    with pytest.raises(SourceError) as error:
        ladle.load(url, copy.url, from_table="missing")
    stored = b"".join(path.read_bytes() for path in [*ladle_home.rglob("*"), copy.folder / "copy.db"] if path.is_file())
    assert b"hunter2" not in stored + str(error.value).encode()
    assert b"#public.s" in stored
