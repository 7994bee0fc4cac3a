"""The scratch copy shares nothing with the real table."""

import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import psycopg
import pytest

from ladle.destinations import destination_class
from ladle.destinations.address import Address
from ladle.destinations.sql.scratch import without_foreign_keys
from ladle.errors import DestinationError
from ladle.flows.flow import Flow
from ladle.options import Options
from ladle.rehearse.subjects import Load
from tests.contract.places import MySQL
from tests.support.mysql import MariaDBServer


def open_scratch(dest, options, folder):
    return destination_class(Address.parse(dest).kind).scratch(dest, options, folder)


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ("a int references p, b", "a int check (1 = 1), b"),
        ('a REFERENCES "p""q" (x) on delete set null not null', "a check (1 = 1) not null"),
        (
            "a, constraint c foreign key (a, [)]) references p(x, y) deferrable initially deferred",
            "a, constraint c check (1 = 1)",
        ),
        ("a references /* p */ q on update cascade match full default 1", "a check (1 = 1) default 1"),
        ("""a default 'references p', "references" b, my_references c -- references p\n""", None),
    ],
)
def test_foreign_keys_are_taken_out_and_nothing_else(definition, expected):
    assert without_foreign_keys(f"create table t ({definition})") == f"create table t ({expected or definition})"


def test_sqlite(tmp_path):
    real, folder = tmp_path / "real?.db", tmp_path / "scratch"
    folder.mkdir()
    with closing(sqlite3.connect(real)) as connection:
        connection.executescript("""
            pragma journal_mode = wal;
            create table parent (id integer primary key);
            create table Orders (id integer primary key autoincrement, code text check (code <> ''),
                p references parent);
            create unique index codes on orders (code);
            create trigger log after insert on orders begin insert into parent values (null); end;
            insert into orders (code) values ('a')""")
    before = real.read_bytes()
    scratch = open_scratch(str(real), Options(table="orders"), folder)
    with scratch.copy() as copy:
        assert (set(copy.describe().unique_keys), copy.count_rows()) == ({frozenset(["id"]), frozenset(["code"])}, 0)
        with closing(sqlite3.connect(copy.dest)) as connection, pytest.raises(sqlite3.IntegrityError, match="CHECK"):
            connection.executescript("""
                pragma foreign_keys = on;
                insert into orders (code, p) values ('a', 99);
                insert into orders (code) values ('')""")
        assert copy.count_rows() == 1
    assert "triggers and foreign keys" in scratch.notes[0]
    assert (real.read_bytes(), set(tmp_path.rglob("*"))) == (before, {real, folder})


def test_a_database_file_that_is_not_there_is_not_made(tmp_path):
    with open_scratch(str(tmp_path / "new.db"), Options(table="orders"), tmp_path).copy() as copy:
        assert Path(copy.dest).exists()
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def sql(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        yield connection.execute


def schemas(sql):
    return [name for (name,) in sql("select nspname from pg_namespace where nspname like '%ladle%'")]


def test_postgres_sequences_and_the_targets_of_triggers_and_functions_stay_as_they_are(postgres_url, sql, tmp_path):
    sql("""
        create table log (n int primary key);
        create sequence shared;
        create function logged() returns int language sql as $$ insert into log values (1) returning n $$;
        create function stamp() returns date language sql as $$ insert into log values (2) returning current_date $$;
        create function token() returns uuid language sql
            as $$ insert into log values (3) returning gen_random_uuid() $$;
        create function fire() returns trigger language plpgsql as $$ begin perform logged(); return new; end $$;
        create domain ticket as bigint default nextval('shared');
        create domain counted as int default logged();
        create table "My Orders" (
            id serial primary key, twin int generated always as identity, code text unique check (code <> ''),
            label text default 'L' || nextval('shared'), t ticket, c counted,
            n int default logged() check (logged() > 0),
            day date not null default stamp(), u uuid unique not null default token(), parent int references log,
            made date default current_date);
        create trigger fire before insert on "My Orders" for each row execute function fire()""")
    scratch = open_scratch(postgres_url, Options(table="My Orders"), tmp_path)
    with scratch.copy() as copy:
        sql(f"insert into {copy.options.table} (code, parent) values ('a', 99), ('b', 99)")
        assert sql(f"select count(distinct id), count(made) from {copy.options.table}").fetchone() == (2, 2)
        assert (frozenset(["code"]) in copy.describe().unique_keys, copy.count_rows()) == (True, 2)
        with pytest.raises(psycopg.errors.CheckViolation):
            sql(f"insert into {copy.options.table} (code) values ('')")
    assert "triggers and foreign keys" in scratch.notes[0]
    assert sql("select count(*), count(last_value) from pg_sequences").fetchone() == (3, 0)
    assert sql('select (select count(*) from log), count(*) from "My Orders"').fetchone() == (0, 0)
    assert schemas(sql) == []


def test_postgres_drops_what_a_killed_rehearsal_left_but_not_a_running_ones(postgres_url, sql, tmp_path):
    sql("create schema _ladle_rehearsal_0123456789abcdef; create schema _ladle_rehearsal_mine")
    scratch = open_scratch(postgres_url, Options(table="orders"), tmp_path)
    with scratch.copy() as first, scratch.copy() as second:
        assert set(schemas(sql)) == {"_ladle_rehearsal_mine", first.options.ladle_schema, second.options.ladle_schema}


def test_postgres_names_the_grant_that_a_user_lacks(postgres_url, sql, tmp_path):
    sql("create role rehearser login password 'secret'")
    scratch = open_scratch(postgres_url.replace("postgres@", "rehearser:secret@"), Options(table="orders"), tmp_path)
    with pytest.raises(DestinationError, match="GRANT CREATE"), scratch.copy():
        pass


def test_postgres_refuses_where_the_copy_would_be_replicated(postgres_url, sql, tmp_path):
    sql("create publication everything for all tables")
    scratch = open_scratch(postgres_url, Options(table="orders"), tmp_path)
    with pytest.raises(DestinationError, match="subscribers"), scratch.copy():
        pass


def load_and_kill(dest, folder, table):
    """One size of a rehearsal of the orders file. Returns its notes."""
    flow = Flow(folder=str(folder), destination=dest, options={"memory": "512MB"})
    load = Load(flow, table, 10, folder)
    assert frozenset(["email"]) in load.keys
    assert load.run(folder / "orders.csv", 1, file_rows=100).failure is None
    assert [(kill.rows, kill.fault) for kill in load.kills] == [(100, None)]
    return " ".join(load.notes)


def test_duckdb(tmp_path, orders):
    real = tmp_path / "real.duckdb"
    with duckdb.connect(real) as connection:
        connection.execute("""
            create schema shop;
            create sequence shop.numbers;
            create type mood as enum ('ok');
            create macro twice(n) as 2 * n;
            create table shop.parent (id bigint primary key);
            create table shop.orders (
                n bigint primary key default nextval('shop.numbers'), m mood default 'ok', t int default twice(2),
                id bigint references shop.parent (id), email text, note text);
            create unique index emails on shop.orders (email)""")
    before = real.read_bytes()
    assert "foreign keys" in load_and_kill(str(real), tmp_path, "shop.orders")
    assert (real.read_bytes(), list(tmp_path.glob("real*"))) == (before, [real])


def test_mariadb(tmp_path, orders):
    with MariaDBServer() as server, server.connect(name := server.new_database()) as connection:

        def sql(statement):
            with connection.cursor() as cursor:
                cursor.execute(statement)
                return cursor.fetchall()

        sql("create sequence numbers")
        sql("create table log (id bigint primary key) engine InnoDB")
        sql("""create table orders (
            n bigint primary key auto_increment, m bigint default nextval(numbers), id bigint,
            email varchar(99) unique, note text, foreign key (id) references log (id)) engine InnoDB""")
        sql("create trigger fire before insert on orders for each row insert into log values (new.id)")
        sql("create database _ladle_rehearsal_0123456789abcdef")
        sql("create user rehearser@localhost")
        sql(f"grant all on {name}.* to rehearser@localhost")
        url = server.url(name).replace("root", "rehearser")
        with pytest.raises(DestinationError, match="GRANT") as refusal:
            load_and_kill(url, tmp_path, "orders")
        sql(str(refusal.value).rpartition(": ")[2].replace("user", "rehearser@localhost"))

        assert "triggers and foreign keys" in load_and_kill(url, tmp_path, "orders")
        assert sql("select nextval(numbers), count(*), (select count(*) from log) from orders") == ((1, 0, 0),)
        assert (sql("show databases like '%ladle%'"), len(sql("show tables"))) == ((), 3)


def test_mysql(tmp_path, orders, mysql_server):
    db = MySQL(mysql_server, tmp_path)
    db.sql(
        "create table log (id bigint primary key)",
        """create table orders (
            n bigint primary key auto_increment, id bigint check (id >= 0), email varchar(99) unique, note text,
            foreign key (id) references log (id))""",
    )
    assert "foreign keys" in load_and_kill(db.url, tmp_path, "orders")
    assert (db.ids("orders"), db.tables(), db.sql("show databases like '%ladle%'")) == ([], ["log", "orders"], [])
