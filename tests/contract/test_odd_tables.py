"""Source tables with odd keys, rights and histories."""

from contextlib import closing
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ladle
from ladle.errors import BadFile, Refused, SourceError, Stopped
from ladle.options import Options
from ladle.read.table.paging import Pager, Place
from ladle.read.table.source import TableSource
from tests.contract.places import MySQL
from tests.contract.test_table_sources import copy, insert, load, make, read, rows_of  # noqa: F401
from tests.support.databases import Db, Listener
from tests.support.postgres import Midway, as_new_role, until

# ruff: noqa: F811 (the fixture is imported)


def pager_of(db, **options):
    source = TableSource([db.url], Options.parse({"from_table": "s", **options}), lambda _: None)
    database = source.connect()
    return closing(database), Pager(database, source.table, source.describe(database).columns, source.order, "s")


def test_a_postgres_view_gives_what_it_gives_in_other_sessions(postgres):
    postgres.sql(
        f"alter database {postgres.url.rpartition('/')[2]} set timezone = 'Asia/Tokyo'",
        "create table b as select timestamptz '2024-01-02 01:00+09' as at",
        "create view s as select at, at::date as day, (at - '2024-01-01 00:00+09')::text as age from b",
    )
    expected = {"at": datetime(2024, 1, 1, 16, tzinfo=UTC), "day": date(2024, 1, 2), "age": "1 day 01:00:00"}
    assert read(postgres, order_by="at") == [expected]


@pytest.mark.parametrize("server", ["mariadb", "mysql"])
def test_a_mysql_view_gives_what_it_gives_in_other_sessions(request, server):
    (db := request.getfixturevalue(server)).sql(
        "create table b (at timestamp(1) null)",
        "insert into b values ('2024-01-02 01:00:00.5'), ('2024-01-02 02:00'), (null)",
        "create view s as select at, date(at) as day from b",
    )
    assert [tuple(row.values()) for row in read(db, order_by="at", batch_size=1)] == [
        (None, None),
        (datetime(2024, 1, 1, 19, 30, 0, 500_000, tzinfo=UTC), date(2024, 1, 2)),
        (datetime(2024, 1, 1, 20, 30, tzinfo=UTC), date(2024, 1, 2)),
    ]


def test_an_excluded_column_is_not_read_and_row_security_is_named(postgres, copy):
    guest, role = as_new_role(postgres)
    make(postgres, "id integer, secret text", [(1, "x"), (1, "y"), (2, "z")])
    postgres.sql(
        f"grant select (id) on s to {role}",
        "alter table s enable row level security",
        "create policy own on s using (id = 1)",
    )
    with pytest.raises(SourceError, match="--exclude secret"):
        load(guest, copy, order_by="id")
    assert "Row security" in " ".join(load(guest, copy, order_by="id", exclude="secret").notes)
    assert rows_of(copy) == [(1,), (1,)]


def test_a_key_with_a_column_that_the_user_cannot_see_is_no_key(mysql, copy):
    make(mysql, "a int, b int, primary key (a, b)", [(1, 1), (1, 2)])
    mysql.sql(f"create user {mysql.database}", f"grant select (a) on s to {mysql.database}")
    with pytest.raises(Refused, match="--order-by"):
        load(Db(mysql.url.replace("root@", f"{mysql.database}@"), mysql.folder), copy)


def test_an_index_that_tells_equal_values_apart_is_no_key(postgres, copy):
    postgres.sql("create collation loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false)")
    make(postgres, "k text collate loose not null, id integer", [("a", 1), ("A", 2), ("b", 3)])
    postgres.sql('create unique index on s (k collate "C")')
    load(postgres, copy, order_by="k", batch_size=1)
    assert copy.ids() == [1, 2, 3]


def test_keys_that_do_not_come_back_from_their_text_lose_no_row(postgres, mariadb, duckdb, copy):
    postgres.sql("create type pair as (a int, b int)")
    for number, (db, kind, values) in enumerate(
        [
            (postgres, "pair", ["row(null, null)", "row(1, null)", "null"]),
            (mariadb, "varchar(2) character set sjis", ["x'5c'", "x'815f'", "'a'"]),
            (duckdb, "union(a int, b text)", ["1", "'1'::text", "'x'::text"]),
        ]
    ):
        make(db, f"id integer primary key, k {kind}")
        db.sql(*(f"insert into s values ({id_}, {value})" for id_, value in enumerate(values * 2)))
        load(db, copy, order_by="k", batch_size=1, table=f"t{number}")
        assert copy.ids(f"t{number}") == list(range(6))


@pytest.mark.parametrize("batch_size", [1, 100, 10_000])
def test_since_takes_rows_once_whose_values_differ_only_in_case(mariadb, copy, batch_size):
    make(mariadb, "id int primary key, tag varchar(9)", [(2, "a"), (4, "b"), (6, "B"), (8, "b "), (10, "B")])
    load(mariadb, copy, since="tag", batch_size=batch_size)
    insert(mariadb, [(1, "B "), (7, "b"), (11, "c")])
    assert load(mariadb, copy, since="tag", batch_size=batch_size).counts.written == 3
    assert copy.ids() == mariadb.ids("s")


def test_since_repeats_no_row_after_its_column_has_changed_its_type(mariadb, copy):
    make(mariadb, "id int primary key, at datetime", [(1, "2024-01-01"), (2, "2024-01-02"), (3, "2024-01-02")])
    load(mariadb, copy, since="at")
    mariadb.sql("alter table s modify at datetime(6)", "insert into s values (4, '2024-01-03')")
    assert load(mariadb, copy, since="at").counts.written == 1
    mariadb.sql("alter table s modify at varchar(30)")
    with pytest.raises(Refused, match="another order"):
        load(mariadb, copy, since="at")


def test_since_tells_a_source_that_was_made_anew_from_one_that_lost_rows(sqlite, copy):
    make(sqlite, "id integer primary key, name text", [(id_, "old") for id_ in range(1, 6)])
    load(sqlite, copy, since="id")
    for gone in (5, 1):
        sqlite.sql(f"delete from s where id = {gone}")
        assert load(sqlite, copy, since="id").counts.written == 0
    sqlite.sql("delete from s", "insert into s values (1, 'new'), (2, 'new')")
    with pytest.raises(Refused, match="--again"):
        load(sqlite, copy, since="id")
    assert load(sqlite, copy, since="id", again=True).counts.written == 2


def test_since_notices_a_source_that_was_truncated_and_has_grown_past_the_last_value(postgres, copy):
    make(postgres, "id integer primary key, name text", [(1, "old"), (2, "old")])
    load(postgres, copy, since="id")
    postgres.sql("insert into s values (3, 'old')", "vacuum full s")
    assert load(postgres, copy, since="id").counts.written == 1
    postgres.sql("truncate s", "insert into s select generate_series(1, 5), 'new'")
    with pytest.raises(Refused, match="changed since"):
        load(postgres, copy, since="id")
    copy.sql("create unique index by_id on t (id)")
    load(postgres, copy, since="id", mode="upsert", key="id")
    assert rows_of(copy) == rows_of(postgres, "s")


@pytest.mark.parametrize(
    "change", ["alter table s alter id type bigint", "truncate s; insert into s select generate_series(1, 2000), 'new'"]
)
def test_a_source_that_is_rebuilt_while_it_is_read_gives_no_mix_of_both(postgres, copy, change):
    make(postgres, "id integer primary key, name text", [(id_, "old") for id_ in range(2000)])
    with pytest.raises(SourceError, match="while it was read"):
        load(postgres, copy, watcher=Midway(lambda: postgres.sql(change)))
    load(postgres, copy)
    assert rows_of(copy) == rows_of(postgres, "s")


@pytest.mark.parametrize("options", [{"mode": "upsert", "key": "id"}, {"mode": "add-missing"}])
def test_since_takes_a_late_row_that_came_between_a_stop_and_its_resume(sqlite, copy, options):
    make(sqlite, "id integer primary key, version integer", [(id_, 1) for id_ in range(1, 300)])
    with pytest.raises(Stopped):
        load(sqlite, copy, since="version", watcher=Listener(50), **options)
    insert(sqlite, [(0, 1), (300, 2)])
    load(sqlite, copy, since="version", **options)
    assert copy.ids() == list(range(301))


def test_new_rows_may_look_like_those_of_earlier_nights(sqlite, copy):
    make(sqlite, "id integer primary key, name text")
    for night in range(3):
        insert(sqlite, [(night * 10 + at, f"kind {at}") for at in range(10)])
        assert load(sqlite, copy, since="id", exclude="id").counts.written == 10


def test_a_date_in_the_future_hides_no_later_change_from_an_upsert(sqlite, copy):
    make(sqlite, "id integer primary key, day date", [(1, "2024-01-01"), (2, "9999-12-31")])
    options = {"since": "day", "mode": "upsert", "key": "id"}
    assert "in the future" in " ".join(load(sqlite, copy, **options).notes)
    insert(sqlite, [(3, "2024-01-02")])
    load(sqlite, copy, **options)
    assert copy.ids() == [1, 2, 3]


@pytest.mark.parametrize("kind", ["date", "timestamp"])
def test_a_date_in_the_future_hides_no_new_row_from_an_append(db, copy, kind):
    today, kind = date.today().isoformat(), "datetime" if kind == "timestamp" and isinstance(db, MySQL) else kind
    make(db, f"id integer primary key, day {kind}", [(1, "2024-01-01"), (2, "2024-01-02")])
    load(db, copy, since="day")
    insert(db, [(3, "2900-01-01"), (4, "2024-01-03")])
    with pytest.raises(Refused, match=r"in the future.*--mode add-missing"):
        load(db, copy, since="day")
    db.sql(f"update s set day = '{today}' where id = 3")
    load(db, copy, since="day")
    assert copy.ids() == [1, 2, 3, 4]


def test_an_append_stops_before_a_future_date_that_comes_while_it_reads(postgres, copy):
    make(postgres, "id integer primary key, day date", [(id_, "2024-01-01") for id_ in range(2000)])
    with pytest.raises(Refused, match="in the future"):
        load(postgres, copy, since="day", watcher=Midway(lambda: insert(postgres, [(2000, "2900-01-01")])))
    postgres.sql("update s set day = '2024-01-02' where id = 2000")
    load(postgres, copy, since="day")
    assert copy.ids() == list(range(2001))


def test_since_tells_a_source_that_was_emptied_and_has_regrown_from_one_that_was_updated(db, copy):
    make(db, "id integer primary key, name text, size integer", [(id_, f"old {id_}", id_) for id_ in (1, 2, 3)])
    load(db, copy, since="id")
    db.sql("update s set size = 0", "update s set name = null where id = 1")
    insert(db, [(4, "old 4", 4)])
    assert load(db, copy, since="id").counts.written == 1
    db.sql("delete from s")
    insert(db, [(id_, f"new {id_}", -id_) for id_ in range(1, 9)])
    with pytest.raises(Refused, match="changed since"):
        load(db, copy, since="id")


def test_reading_ends_although_rows_keep_coming(sqlite):
    make(sqlite, "id integer primary key", [(1,)])
    database, pager = pager_of(sqlite)
    with database:
        pages = pager.pages(Place([]), 10_000)
        assert len(next(pages)) == 1
        insert(sqlite, [(2,)])
        assert next(pages, None) is None


@pytest.mark.parametrize("value", ["i / 3", "null", "1", "i"])
def test_pages_do_not_scan_a_postgres_table(postgres, value):
    make(postgres, "id integer primary key, version integer")
    postgres.sql(f"insert into s select i, {value} from generate_series(1, 20000) i", "create index on s (version)")
    postgres.sql("analyze s")
    database, pager = pager_of(postgres, **{"order_by": "ctid"} if value == "i" else {"since": "version"})
    with database:
        assert sum(map(len, pager.pages(Place([]), 4000))) == 20_000
    touched = "select seq_tup_read + idx_tup_fetch from pg_stat_user_tables"
    until(lambda: postgres.column(touched)[0] >= 40_000)  # half of them to build the index
    assert postgres.column(touched)[0] < 100_000


@pytest.mark.parametrize("server", ["postgres", "mariadb"])
def test_a_page_takes_one_round_trip(request, server, monkeypatch):
    make(db := request.getfixturevalue(server), "id integer primary key, name text", [(id_, "a") for id_ in range(500)])
    database, pager = pager_of(db)
    with database as source:
        method, sent = "run" if server == "postgres" else "query", []
        send = getattr(source.connection, method)
        monkeypatch.setattr(source.connection, method, lambda sql: sent.append(sql) or send(sql))
        assert len(list(pager.pages(Place([]), 2000))) == len(sent) > 3


def test_mysql_rows_that_are_larger_than_a_packet_arrive_whole(mariadb):
    make(mariadb, "id int primary key, a longtext, b longtext, c longblob")
    size = mariadb.column("select @@max_allowed_packet")[0] * 6 // 10
    mariadb.sql(f"insert into s values (1, repeat('a', {size}), repeat('b', {size}), x'fffe'), (2, null, '', null)")
    first, second = read(mariadb, max_record="40MB", memory="1GB")
    assert (len(first["a"]), len(first["b"]), first["c"]) == (size, size, b"\xff\xfe")
    assert second == {"id": 2, "a": None, "b": "", "c": None}


@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "postgres"])
def test_a_table_without_a_key_is_read_in_the_order_in_which_it_is_stored(request, engine, copy):
    row_id, compact = ("ctid", "vacuum full") if engine == "postgres" else ("rowid", "vacuum")
    make(db := request.getfixturevalue(engine), "id integer", [(id_ % 7,) for id_ in range(300)])
    with pytest.raises(Refused, match=f"--order-by {row_id}"):
        load(db, copy)
    with pytest.raises(Stopped):
        load(db, copy, order_by=row_id, watcher=Listener(50), batch_size=1000)
    db.sql("delete from s where id = 0", compact)
    load(db, copy, order_by=row_id)
    assert rows_of(copy) == rows_of(db, "s")


def test_text_that_is_not_utf8_is_named_with_its_row(sqlite, copy):
    make(sqlite, "id integer primary key, name text", [(1, "a"), (2, "b")])
    sqlite.sql("insert into s values (3, cast(x'ff' as text))")
    with pytest.raises(BadFile, match=r"in the order of id, row 3.*--exclude name"):
        load(sqlite, copy)
    with pytest.raises(BadFile, match="not valid UTF-8"):
        load(sqlite, copy, order_by="name")
    assert load(sqlite, copy, exclude="name").counts.written == 3


def test_json_of_sqlite_and_wide_bits_of_mysql_keep_their_kinds(sqlite, mariadb, tmp_path):
    make(sqlite, "id integer primary key, good json, bad json", [(1, '{"a": 1}', "[1]"), (2, "5", "{")])
    assert [(row["good"], row["bad"]) for row in read(sqlite)] == [({"a": 1}, "[1]"), (5, "{")]
    make(mariadb, "id int primary key, bits bit(64)", [(1, 2**64 - 1)])
    load(mariadb, Db(str(out := tmp_path / "out.parquet"), tmp_path))
    assert pq.read_table(out)["bits"].to_pylist() == [2**64 - 1]


def test_nan_in_a_list_of_duckdb_gives_valid_json(duckdb, tmp_path):
    make(duckdb, "id int primary key, v struct(numbers double[], word text)")
    duckdb.sql("""insert into s values (1, (['nan', '-inf', '1.5'], 'a "NaN\\')), (2, null)""")
    assert load(duckdb, Db(str(tmp_path / "out.jsonl"), tmp_path)).written == 2
    assert [row["v"] for row in read(duckdb)] == [{"numbers": ["NaN", "-Infinity", 1.5], "word": 'a "NaN\\'}, None]


def test_a_word_in_a_typed_column_is_never_taken_for_null(sqlite, copy):
    make(sqlite, "id integer primary key, n integer, raw text", [(1, 1, "1"), (2, "NA", "2"), (3, "", "NA")])
    copy.sql("create table t (id integer, n integer, raw integer)")
    assert load(sqlite, copy).rejected == 1
    assert rows_of(copy) == [(1, 1, 1), (3, None, None)]
    assert load(sqlite, copy, null_words="NA", mode="replace").rejected == 0
    assert load(sqlite, copy, type={"n": "decimal:money"}, table="amounts").rejected == 1


def test_a_decimal_nan_after_a_cursor_is_a_reject(postgres):
    make(postgres, "id integer primary key, n numeric(5, 1)", [(1, 1)])
    [first] = ladle.read(postgres.url, from_table="s")
    insert(postgres, [(2, "NaN"), (3, None)])
    [later] = ladle.read(postgres.url, from_table="s", after=first.cursor)
    assert (later.rows, len(later.rejects)) == ([{"id": 3, "n": None}], 1)


def test_read_takes_the_types_from_the_catalog_unless_a_value_does_not_fit(postgres, monkeypatch):
    make(postgres, "id integer primary key, day date, amount numeric(6, 2)")
    postgres.sql("insert into s (id) select generate_series(1, 100000)", "update s set amount = 1 where id = 100000")
    fetched, fetch = [], Pager._filled
    monkeypatch.setattr(Pager, "_filled", lambda *given: fetched.append(page := fetch(*given)) or page)
    with closing(ladle.read(postgres.url, from_table="s", batch_size=1000)) as batches:
        first = next(batches).arrow.schema
        assert first.types == [pa.int64(), pa.date32(), pa.decimal128(38, 2)]
        assert {batch.arrow.schema for batch in batches} == {first}
    assert sum(len(page) for page in fetched if page) < 150_000
    postgres.sql("update s set day = 'infinity' where id = 100000")
    assert read(postgres)[-1]["day"] == "infinity"


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_program_may_write_to_the_sqlite_file_that_it_reads(sqlite, copy, journal):
    sqlite.sql(f"pragma journal_mode = {journal}")
    make(sqlite, "id integer primary key, ratio real", [(id_, id_ / 7) for id_ in range(3000)])
    with sqlite.connect() as own:
        own.execute("pragma synchronous = off")
        own.execute("create table done (id integer)")
        own.execute("begin immediate")
        own.execute("insert into done values (-1)")
        with pytest.raises(SourceError, match="Close that connection"):
            load(sqlite, copy)
        for batch in ladle.read(sqlite.url, from_table="s", order_by="ratio", batch_size=1000):
            own.executemany("insert into done values (:id)", batch.rows)
        own.execute("commit")
    assert sqlite.ids("done") == list(range(-1, 3000))
