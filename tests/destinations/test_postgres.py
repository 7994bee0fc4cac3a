import subprocess
import sys
import threading
from dataclasses import replace
from datetime import UTC, date, datetime

import psycopg
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from ladle.destinations.address import Address
from ladle.destinations.postgres.encoding import encode
from ladle.errors import Ambiguous, BadFile, DestinationError, Forbidden, Refused, Stopped, UsageError
from ladle.schema.columns import Column, Kind
from tests.support.databases import Listener, numbered
from tests.support.postgres import PASSWORD, advice, as_new_role, free_port, opened, version

decimals = st.one_of(
    st.from_regex(rf"(0|-?[1-9][0-9]{{0,{whole}}})(\.[0-9]{{1,{fraction}}})?", fullmatch=True)
    for whole, fraction in ((3, 4), (3, 14), (14, 3), (17, 35))
)


@pytest.fixture
def guest(postgres):
    return as_new_role(postgres)


def test_a_new_table_has_roomy_types_and_is_logged_and_analysed(postgres):
    postgres.load("a,b,c,d,e,f,g,h\n1,0.10,1.5e3,true,2024-01-31,2024-01-31 10:00,2024-01-31T10:00:00Z,x\n")
    types = "select format_type(atttypid, atttypmod) from pg_attribute where attrelid = 't'::regclass and attnum > 0"
    assert " ".join(postgres.column(f"{types} order by attnum")) == (
        "bigint numeric double precision boolean date timestamp without time zone timestamp with time zone text"
    )
    assert postgres.sql("select relpersistence, reltuples from pg_class where relname = 't'") == [("p", 1)]


@pytest.mark.parametrize("batch_size", [50, 1000])
def test_decimals_keep_their_digits_as_written(postgres, batch_size):
    values = [
        "0.10",
        "1.5",
        "7",
        "-0.001",
        "0",
        "0.00",
        "123456789012345678.5",
        "10000",
        "1." + "23" * 30,
        "-9999.9999",
    ]
    postgres.load("id,x,v\n" + "".join(f"{n},x,{value}\n" for n, value in enumerate(values)), batch_size=batch_size)
    assert postgres.column("select v::text from t order by id") == values


@pytest.mark.parametrize("others", ["id", "id,x,y,z"], ids=["as text", "in binary"])
@settings(max_examples=40)
@given(st.lists(st.tuples(decimals, decimals), min_size=1, max_size=8))
def test_any_decimals_arrive_as_written(postgres, others, rows):
    names = others.split(",")
    postgres.sql("drop table if exists t", f"create table t (a numeric, b numeric, {' int, '.join(names)} int)")
    lines = (f"{a},{b}" + f",{number}" * len(names) + "\n" for number, (a, b) in enumerate(rows))
    postgres.load(f"a,b,{others}\n" + "".join(lines), again=True)
    assert postgres.sql("select a::text, b::text from t order by id") == rows


def test_decimals_of_many_columns_go_in_binary_whatever_their_scales(postgres):
    odd = ["0.45084502714273167", "-65.98238917510797", "-9223372036854775807", "0.00000000000000000001", "-0.0", None]
    rows = [(f"{n}.5", f"-{n}.25", odd[n % 6], "1.50e-07" if n == 7 else str(n), *"abcdef") for n in range(200)]
    columns = [Column(str(at), Kind.DECIMAL if at < 4 else Kind.TEXT) for at in range(10)]
    assert encode(columns, pa.record_batch(list(zip(*rows, strict=True)), names=list("0123456789"))).format == "binary"
    postgres.sql(f"create table t (a numeric, b numeric, c numeric, d numeric, {' text, '.join('efghij')} text)")
    postgres.load("a,b,c,d,e,f,g,h,i,j\n" + "".join(",".join(cell or "" for cell in row) + "\n" for row in rows))
    as_shown = {"-0.0": "0.0", "1.50e-07": "0.000000150"}
    assert postgres.sql("select a::text, b::text, c::text, d::text from t order by a + 0") == [
        tuple(as_shown.get(cell, cell) for cell in row[:4]) for row in rows
    ]


@pytest.mark.parametrize("text", ["plain", "", "\\N", "\\.", "a\tb", 'a"b', "a\nb", "a\rb", "a,b", "é"])
def test_text_beside_many_decimals_arrives_as_written(postgres, text):
    quoted = '"' + text.replace('"', '""') + '"'
    postgres.sql("create table t (s text, a numeric, b numeric)")
    postgres.load(f"s,a,b\n{quoted},1.5,\n,2.5,3\n", skip_lines=0)
    assert postgres.sql("select s, b::text from t order by a") == [(text, None), (None, "3")]


def test_autovacuum_leaves_a_stage_alone_and_takes_the_table_over(postgres):
    options = "select reloptions from pg_class where relname in ('t', '_ladle_stage_t')"
    seen = []

    def look(row):
        seen.extend(postgres.column(options) if row["id"] == "499" else ())
        return row

    postgres.load(numbered(500), transform=look, batch_size=1000)
    assert seen == [["autovacuum_enabled=false"]]
    assert postgres.column(options) == [None]


@pytest.mark.parametrize("late", ["5e-05", "5e+05"])
def test_only_a_large_exponent_makes_a_column_float_however_late_it_comes(postgres, late):
    values = ["0.25"] * 500 + [late]
    text = "id,name,v\n" + "".join(f"{number},a,{value}\n" for number, value in enumerate(values))
    postgres.load_files(postgres.file(text), batch_size=1000, watcher=(listener := Listener()))
    expected = ("numeric", "0.00005") if late == "5e-05" else ("double precision", "500000")
    assert postgres.sql("select pg_typeof(v)::text, v::text from t where id = 500") == [expected]
    assert any(seen.phase == "surveying" for seen in listener.seen) == (late == "5e+05")


def test_first_statistics_are_coarse_and_never_replace_fine_ones(postgres):
    bounds = (
        "select cardinality(histogram_bounds::text::bigint[]) from pg_stats where tablename = 't' and attname = 'id'"
    )
    postgres.load(numbered(1000))
    assert postgres.column(bounds) == [51]
    postgres.load(numbered(1000, 1010), name="more.csv")
    assert postgres.column(bounds) == [101]


def test_a_keyed_table_gets_its_rows_in_order_and_the_first_of_a_key(postgres):
    postgres.sql("create table t (id bigint primary key, name text, arrival serial)")
    text = "id,name\n" + "".join(f"{number},first\n{max(0, number - 20)},again\n" for number in range(300))
    summary = postgres.load(text, batch_size=1000)
    assert (summary.written, summary.rejected) == (300, 300)
    assert postgres.sql("select id, name from t order by arrival") == [(number, "first") for number in range(300)]


@pytest.mark.parametrize("rule", ["references t", "check (is_known(parent))"])
def test_a_rule_that_looks_for_earlier_rows_finds_them(postgres, rule):
    postgres.sql(
        "create function is_known(wanted bigint) returns bool strict language plpgsql"
        " as 'begin return exists (select from t where id = wanted); end'",
        f"create table t (id bigint primary key, parent bigint {rule})",
    )
    rows = "".join(f"{number},{number - 40 if number >= 40 else ''}\n" for number in range(1000))
    assert postgres.load(f"id,parent\n{rows}", batch_size=1000).written == 1000


def test_values_are_not_bent_to_a_columns_type(postgres):
    postgres.sql(
        "create table t (id smallint, f float8, r real, n numeric(5,2), v varchar(3), at timestamp(0), d date)"
    )
    rows = ["1,5,0.5,1.5,abc,2024-01-31 10:00:00,2024-01-31", "70000,,,,,,", "3,,,1.005,,,", "4,,,,abc ,,"]
    rows += ["5,,,,,2024-01-31 10:00:00+02,", "6,,,,,2024-01-31 10:00:00.5,", "7,,,,,,2024-01-31 10:00", "8,,,,a\0,,"]
    assert postgres.load("id,f,r,n,v,at,d\n" + "\n".join(rows)).rejected == 7
    assert postgres.sql("select id, f, r, n::text, v from t") == [(1, 5.0, 0.5, "1.50", "abc")]


def test_the_server_is_not_left_to_round_or_drop(postgres):
    postgres.sql("create table t (at time(0), cost money, many numeric(5,2)[])")
    rows = ["9:30 PM,1.50,{1.5}", "10:00:00+02,,", "10:00:00.6,,", ",1.005,", ",,{1.005}"]
    assert postgres.load("at,cost,many\n" + "\n".join(rows)).rejected == 4


def test_a_time_with_no_zone_gets_none_unasked(postgres):
    postgres.sql("create table t (at timestamptz)")
    with pytest.raises(Ambiguous, match="--timezone"):
        postgres.load("at\n2024-07-01 12:00:00\n")
    postgres.load("at\n2024-07-01 12:00:00\n", timezone="Europe/Oslo")
    assert postgres.column("select at from t") == [datetime(2024, 7, 1, 10, tzinfo=UTC)]


def test_the_server_checks_its_own_types(postgres):
    postgres.sql(
        "create type region as enum ('EU', 'NA')",
        "create domain small as integer check (value < 10)",
        "create table t (id small, u uuid, j jsonb, e region, a int[], i inet, b bytea)",
    )
    good = '1,a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11,"{""k"":\n1}",NA,"{1,2}",10.0.0.1,\\x00ff'
    summary = postgres.load(f"id,u,j,e,a,i,b\n{good}\n2,nope,,,,,\n3,NA,,,,,\n11,,,,,,\n5,,{{,,,,\n6,,,XX,,,\n")
    assert (postgres.ids(), summary.rejected) == ([1, 3], 4)
    assert postgres.sql("select j, e, a, b from t where id = 1") == [({"k": 1}, "NA", [1, 2], b"\0\xff")]


@pytest.mark.parametrize("options", [{}, {"atomic": True}, {"mode": "upsert", "key": "id"}])
def test_partitions_defaults_identity_and_generated_columns(postgres, options):
    postgres.sql(
        "create schema sales",
        "create table sales.t (id int primary key, name text, n int generated always as identity, d text default 'd',"
        " twice int generated always as (id * 2) stored) partition by range (id)",
        "create table sales.low partition of sales.t for values from (0) to (2)",
    )
    assert postgres.load(numbered(3), table="Sales.T", **options).rejected == 1
    assert postgres.sql("select id, n > 0, d, twice from sales.t order by n") == [(0, True, "d", 0), (1, True, "d", 2)]
    with pytest.raises(BadFile, match="--exclude twice"):
        postgres.load("id,twice\n1,2\n", table="sales.t", **options)


def test_long_and_reserved_names_stay_apart_and_match_later(postgres):
    header = f"{'é' * 40}1,{'é' * 40}2,xmin\n"
    assert len(postgres.load(header + "1,2,3\n").notes) == 3
    postgres.load(header + "4,5,6\n")
    assert postgres.sql("select * from t order by 1") == [(1, 2, 3), (4, 5, 6)]
    with pytest.raises(UsageError, match="63 bytes"):
        postgres.load(numbered(1), table="t" * 64)


def test_more_columns_than_postgres_takes(postgres):
    with pytest.raises(BadFile, match=r"1,601 columns.*--exclude"):
        postgres.load(",".join(f"c{number}" for number in range(1601)) + "\n")


def test_an_upserts_new_table_has_an_index_of_its_own_name(postgres):
    postgres.load(numbered(1), mode="upsert", key="id")
    assert postgres.column("select indexname from pg_indexes where tablename = 't'") == ["t_key"]


def test_an_upsert_validates_every_record_and_the_last_valid_one_wins(postgres):
    postgres.sql("create table t (id int primary key, name text check (name <> 'bad'))")
    summary = postgres.load("id,name\n1,bad\n1,a\n2,b\n2,c\n2,bad\n,d\n", mode="upsert", key="id")
    assert (summary.written, [line for line, *_ in postgres.rejects()]) == (3, [2, 6, 7])
    assert postgres.sql("select * from t order by id") == [(1, "a"), (2, "c")]


def test_replace_keeps_grants_old_snapshots_and_referring_rows(db):
    db.sql("create table t (id bigint primary key, name text)", "create table child (id bigint references t)")
    db.sql("insert into t values (1, 'old')", "insert into child values (1)")
    if not db.is_sqlite:
        db.sql("grant select on t to public")
        with db.connect() as reader:
            reader.execute("begin isolation level repeatable read; select 1")
            db.load(numbered(2), mode="replace")
            assert reader.execute("select name from t").fetchall() == [("old",)]
        assert db.column("select has_table_privilege('public', 't', 'select')") == [True]
    db.load(numbered(3), mode="replace")
    with pytest.raises(DestinationError, match="upsert"):
        db.load(numbered(5, 7), mode="replace")
    assert db.ids() == [0, 1, 2]
    db.sql("create table heir (id bigint references t on delete cascade)", "insert into heir values (1)")
    with pytest.raises(Refused, match="heir"):
        db.load(numbered(3), mode="replace")


def test_a_role_with_only_insert_loads_once_it_has_ladles_tables(postgres, guest):
    guest, role = guest
    postgres.sql("create table t (id bigint, name text)")
    with pytest.raises(Forbidden, match="administrator") as refusal:
        guest.load(numbered(3))
    postgres.sql(str(refusal.value).partition("\n\n")[2])
    with pytest.raises(Forbidden, match="permission denied for table t"):
        guest.load(numbered(3) + "ragged\n")
    postgres.sql(f"grant insert on t to {role}")
    assert [guest.load(numbered(3) + "ragged\n").read for _ in range(2)] == [4, 0]
    assert postgres.ids() == [0, 1, 2]


def test_row_security_and_a_schema_of_ladles_own(postgres, guest):
    guest, role = guest
    postgres.sql(
        f"create schema own authorization {role}",
        "create table t (id bigint, name text)",
        f"grant insert on t to {role}",
        "alter table t enable row level security",
        "create policy anything on t for insert with check (true)",
    )
    guest.load(numbered(3), ladle_schema="own")
    assert (postgres.ids(), postgres.tables()) == ([0, 1, 2], ["t"])


@pytest.mark.parametrize("wrong", ["x" + PASSWORD, "p%ss", "a@b@c", "q?r=s#t"])
def test_a_wrong_password_is_named_and_not_shown(guest, wrong):
    with pytest.raises(DestinationError, match=r"password authentication failed.*Check the user") as failure:
        replace(guest[0], url=guest[0].url.replace(PASSWORD, wrong)).load(numbered(1))
    assert wrong not in str(failure.value)
    assert failure.value.__cause__ is None


def test_a_server_that_is_down_is_named(postgres):
    with pytest.raises(DestinationError, match="that the server is up"):
        replace(postgres, url=f"postgresql://postgres@127.0.0.1:{free_port()}/x").load(numbered(1))


@pytest.mark.parametrize(
    ("url", "shown", "password"),
    [
        ("postgresql://u:p%40ss@h:5/d?sslmode=require", "postgresql://u@h:5/d", "p@ss"),
        ("postgres://u:a/b@c?d@h/d", "postgres://u@h/d", "a/b@c?d"),
        ("postgresql://u:12/34?a=b@h/d", "postgresql://u@h/d", "12/34?a=b"),
        ("postgresql+psycopg://u@[::1]/d?password=a+b", "postgresql://u@[::1]/d", "a+b"),
        ("postgresql://u@h/d?password=a@b", "postgresql://u@h/d", "a@b"),
        ("postgresql://h:5/d?user=me@corp&password=a@b", "postgresql://h:5/d", "a@b"),
        ("postgresql:///d?host=/run", "postgresql:///d", None),
    ],
)
def test_addresses(url, shown, password):
    address = Address.parse(url)
    assert (address.shown, address.settings.get("password"), address.has_password) == (shown, password, bool(password))


def test_a_full_disk_fails_the_load_and_makes_no_rejects(postgres):
    postgres.sql(
        "create table t (id bigint, name text)",
        "create function jam() returns trigger language plpgsql as 'begin raise disk_full; end'",
        "create trigger jam before insert on t for each row when (new.id = 50) execute function jam()",
    )
    with pytest.raises(DestinationError, match=r"Free some space.*holds \d+ rows"):
        postgres.load(numbered(60), batch_size=300)
    postgres.sql("drop trigger jam on t")
    assert (postgres.load(numbered(60)).rejected, postgres.ids()) == (0, list(range(60)))


def test_a_wait_for_a_lock_says_who_holds_it_and_can_be_stopped(postgres):
    class Impatient(Listener):
        def should_stop(self):
            return bool(self.notices)

    postgres.sql("create table t (id bigint, name text)")
    with psycopg.connect(postgres.url, application_name="the report") as holder:
        holder.execute("lock table t in share mode")
        with pytest.raises(Stopped):
            postgres.load(numbered(3), watcher=(listener := Impatient()))
        assert f"process {holder.info.backend_pid} (user postgres, the report" in listener.notices[0]


class Held(Listener):
    """Holds its load, with its locks, until it is released."""

    def __init__(self):
        super().__init__()
        self.holding, self.release = threading.Event(), threading.Event()

    def progress(self, progress):
        if progress.phase == "writing":
            self.holding.set()
            self.release.wait(60)


def held_load(db, **options):
    path, held = db.file(numbered(3), "held.csv"), Held()
    thread = threading.Thread(target=db.load_files, args=[path], kwargs={"watcher": held, **options})
    thread.start()
    assert held.holding.wait(60)
    return path, held, thread


def test_appends_run_side_by_side_and_a_replace_waits(postgres):
    postgres.sql("create table t (id bigint, name text)")
    _, held, thread = held_load(postgres)
    postgres.load(numbered(5, 6))
    assert postgres.ids() == [5]

    class Releasing(Listener):
        def notice(self, message):
            super().notice(message)
            held.release.set()

    postgres.load(numbered(8, 9), mode="replace", watcher=(listener := Releasing()))
    thread.join()
    assert (listener.notices[0].startswith("Waiting for another load"), postgres.ids()) == (True, [8])


def test_a_new_attempt_takes_over_from_a_frozen_one(postgres):
    path, held, thread = held_load(postgres, run="nightly")
    postgres.load_files(path, run="nightly")
    held.release.set()
    thread.join()
    assert postgres.ids() == [0, 1, 2]


@pytest.mark.parametrize(
    ("encoding", "held", "lacking"),
    [("LATIN1", "é", "Łódź"), ("WIN1252", "€", "Łódź"), ("KOI8R", "ж", "é"), ("EUC_JP", "日本", "‾😀")],
)
@pytest.mark.parametrize("options", [{}, {"mode": "upsert", "key": "id"}])
def test_a_row_that_the_servers_encoding_lacks_is_a_reject(postgres, encoding, held, lacking, options):
    name = f"{postgres.url.rpartition('/')[2]}_encoded"
    postgres.sql(f"create database {name} encoding '{encoding}' locale 'C' template template0")
    db = replace(postgres, url=f"{postgres.url}_encoded?client_encoding=UTF8")
    path = db.file(f"id,name\n1,{held}\nx,{held}\n3,{lacking}\n", f"{lacking}.csv")
    assert db.load_files(path, type={"id": "integer"}, **options).rejected == 2
    assert db.sql("table t") == [(1, held)]
    assert db.rejects()[1][2].startswith(f"3,<U+{ord(lacking[0]):04X}>")
    with opened(db) as database:
        stored = database.connection.query(
            "select source, raw from _ladle_rejects where source = ? order by line", [str(path)]
        )
    assert stored == [(str(path), f"x,{held}"), (str(path), f"3,{lacking}")]


@pytest.mark.parametrize("options", [{}, {"atomic": True}, {"mode": "upsert", "key": "id"}])
def test_a_check_goes_by_its_columns_collation_and_only_if_enforced(postgres, options):
    postgres.sql("""create table t (id bigint primary key, name text collate "und-x-icu" check (name < 'Z'))""")
    if version(postgres) >= 18:
        postgres.sql("alter table t add check (id < 0) not enforced")
    assert postgres.load(numbered(3) + "3,zz\n", **options).rejected == 1
    assert postgres.ids() == [0, 1, 2]


@pytest.mark.parametrize(
    "key", ["primary key deferrable", "unique deferrable initially deferred", "unique deferrable unique"]
)
def test_the_advice_for_a_deferrable_key_helps(postgres, key):
    postgres.sql(f"create table t (id bigint {key}, name text)", "insert into t values (1, 'old')")
    with pytest.raises(Refused, match="not deferrable") as refusal:
        postgres.load(numbered(2), mode="upsert", key="id")
    postgres.sql(advice(refusal))
    postgres.load(numbered(2), mode="upsert", key="id")
    assert postgres.sql("table t order by id") == [(0, "a"), (1, "a")]


def wide(*values):
    return "".join(",".join(row) + "\n" for row in ([f"c{n}" for n in range(1100)], *([v] * 1100 for v in values)))


@pytest.mark.parametrize("options", [{}, {"mode": "upsert", "key": "c0"}, {"atomic": True}])
def test_1100_integer_columns_load_and_a_row_that_is_too_big_is_a_reject(postgres, options):
    assert postgres.load(wide("1", "12345678", str(2**62)), **options).rejected == 1
    postgres.load(wide("-7"), name="more.csv", **options)
    assert postgres.column("select c1099::text from t order by c0") == ["-7", "1", "12345678"]


def test_columns_of_which_no_row_fits_are_refused(postgres):
    with pytest.raises(BadFile, match=r"1,100 columns.*8,160 bytes.*--exclude"):
        postgres.load(wide("1.5e30", "2.5e30"))
    assert "t" not in postgres.tables()


def test_the_text_form_stores_what_the_binary_form_does(postgres, tmp_path):
    values = {
        "id": [-(2**63), 2**63 - 1, 0, None],
        "f": [float("-inf"), float("nan"), 5e-324, -0.0],
        "r": pa.array([0.1, 3.4e38, float("inf"), None], pa.float32()),
        "b": [True, False, None, None],
        "d": [date.min, date.max, None, None],
        "at": [datetime.min, datetime.max, None, None],
        "tz": [datetime(2024, 1, 1, 1, 1, 1, 1, tzinfo=UTC), None, None, None],
        "s": ["", "\\N", 'a\t"\r\n', None],
        "data": [b"", b"\0\xff\\", None, None],
    }
    parquet.write_table(pa.table(values), path := tmp_path / "in.parquet")
    postgres.load_files(path)
    without_pgpq = "import sys; sys.modules['pgpq'] = None; from ladle.load.run import *"
    load_it = f"load([{str(path)!r}], {postgres.url!r}, Options.parse({{'table': 'as_text'}}), Watcher())"
    subprocess.run([sys.executable, "-c", f"{without_pgpq}; {load_it}"], check=True)
    in_binary = postgres.column("select t::text from t order by id")
    assert (len(in_binary), postgres.column("select as_text::text from as_text order by id")) == (4, in_binary)


def test_an_empty_string_is_a_value_of_the_types_that_have_one(postgres):
    postgres.sql("create table t (id int, words tsvector, bits varbit, token uuid)")
    postgres.load('{"id": 1, "words": "", "bits": "", "token": ""}\n{"id": 2}\n', "in.jsonl")
    assert postgres.sql("select words::text, bits::text, token from t order by id") == [("", "", None), (None,) * 3]
