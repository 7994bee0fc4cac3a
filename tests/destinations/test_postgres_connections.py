"""Limits on connections, poolers, timeouts, and networks that go silent."""

import socket
import threading
from contextlib import ExitStack
from dataclasses import replace

import psycopg
import pytest

import ladle
from ladle.destinations.address import Address
from ladle.destinations.postgres import connection, rows, tables
from ladle.errors import DestinationError, Stopped, UsageError
from ladle.options import Options
from ladle.runs.history.postgres import PostgresHistory
from ladle.runs.worker.dispatch import Queue
from tests.support.databases import Listener, numbered
from tests.support.postgres import Midway, Relay, as_new_role, free_port, pooled, until, version

TABLE = "create table t (id bigint primary key, name text)"
ALL = list(range(2000))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connection, "_WATCH_SECONDS", 0.1)
    monkeypatch.setattr(connection, "MAX_SILENT_SECONDS", 2)


def limited(db, connections, **settings):
    """A role that may load into `t` and make tables."""
    guest, role = as_new_role(db, f"connection limit {connections}")
    db.sql(f"grant create on schema public to {role}", f"grant all on all tables in schema public to {role}")
    db.sql("select", *(f"alter role {role} set {name} = '{value}'" for name, value in settings.items()))
    return guest


def slow_trigger(db, seconds):
    db.sql(
        "create function slow() returns trigger language plpgsql"
        f" as 'begin perform pg_sleep({seconds}); return new; end'",
        "create trigger slow before insert on t for each row when (new.id = 1) execute function slow()",
    )


def test_two_connections_are_enough(postgres):
    limited(postgres, 2).load(numbered(2000), batch_size=1000, watcher=(listener := Listener()))
    assert (postgres.ids(), listener.notices) == (ALL, [])


def test_a_limit_of_one_is_named(postgres):
    with pytest.raises(DestinationError, match="CONNECTION LIMIT to 2"):
        limited(postgres, 1).load(numbered(3))


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_a_pool_of_one_is_named(postgres, monkeypatch, mode):
    monkeypatch.setattr(tables, "MAX_POOL_WAIT_SECONDS", 1)
    with pooled(postgres, 1, mode) as db, pytest.raises(DestinationError, match="Raise the pool's size"):
        db.load(numbered(3))


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_a_pool_of_two_is_enough_and_is_left_clean(postgres, mode):
    with pooled(postgres, 2, mode) as db:
        db.load(numbered(1000), batch_size=1000, mode="upsert", key="id")
        db.load(numbered(1000, 2000), name="more.csv", batch_size=1000)
        assert postgres.ids() == ALL
        assert not postgres.column("select relname from pg_class where relpersistence = 't'")


def test_the_history_leaves_no_setting_to_a_poolers_other_clients(postgres):
    settings = "select name, setting from pg_settings where source = 'session' and name <> 'application_name'"
    with pooled(postgres, 1) as db, PostgresHistory(db.url) as history:
        before = db.sql(settings)
        history.insert("workers", id="a", process="p", queues="q", beat=history.now())
        with history.transaction():
            history.change("update workers set queues = ?", "other")
        assert db.sql(settings) == before
        db.sql("create table t (id int)", "discard all")
        assert (postgres.tables(), history.value("select queues from workers")) == (["t"], "other")


def test_nor_does_the_queue(postgres):
    timeout = "show idle_in_transaction_session_timeout"
    with pooled(postgres, 3) as db, PostgresHistory(db.url) as history, ExitStack() as stack:
        Queue(history, "worker", ["default"], lambda _: None).close()
        clients = [stack.enter_context(psycopg.connect(db.url)) for _ in range(3)]
        assert [client.execute(timeout).fetchone() for client in clients] == [("0",)] * 3


@pytest.mark.parametrize("silenced", [1, None], ids=["the first", "all"])
def test_a_silent_connection_is_given_up(postgres, impatient, silenced):
    postgres.sql(TABLE)
    with Relay(postgres) as relay:
        watcher = Midway(lambda: relay.silence(silenced))
        relay.db.load(numbered(2000), batch_size=1000, watcher=watcher)
    assert any("gave no answer" in notice for notice in watcher.notices)
    assert postgres.ids() == ALL


@pytest.mark.parametrize("route", ["limited", "pooled", "unseen"])
def test_a_slow_statement_is_not_taken_for_silence(postgres, impatient, route):
    postgres.sql(TABLE)
    guest = limited(postgres, 2)
    slow_trigger(postgres, 3)
    if route == "unseen":
        postgres.sql("revoke select on pg_stat_activity from public")
    with pooled(postgres, 2) as behind:
        (behind if route == "pooled" else guest).load(numbered(3), watcher=(listener := Listener()))
    assert (postgres.ids(), listener.notices) == ([0, 1, 2], [])


def test_timeouts_of_the_role_leave_the_locks_alone(postgres):
    timeouts = ["idle_in_transaction_session_timeout", *(["transaction_timeout"] if version(postgres) >= 17 else [])]
    guest = limited(postgres, -1, **dict.fromkeys(timeouts, "2s"))
    old_lock = """select from pg_locks join pg_stat_activity using (pid)
        where locktype = 'advisory' and datname = current_database() and xact_start < now() - interval '2.5s'"""
    guest.load(
        numbered(3),
        watcher=(watcher := Midway(lambda: until(lambda: postgres.sql(f"select exists ({old_lock})")[0][0]))),
    )
    assert (postgres.ids(), watcher.notices) == ([0, 1, 2], [])


def test_a_transaction_that_takes_too_long_names_the_setting(postgres):
    setting = "transaction_timeout" if version(postgres) >= 17 else "statement_timeout"
    postgres.sql(TABLE)
    guest = limited(postgres, -1, **{setting: "2s"})
    slow_trigger(postgres, 60)
    with pytest.raises(DestinationError, match=f"Raise {setting}"):
        guest.load(numbered(3))


def test_no_batch_commits_once_the_locks_are_gone(postgres):
    end = """select pg_terminate_backend(pid, 60000) from pg_locks join pg_stat_activity using (pid)
        where locktype = 'advisory' and datname = current_database()"""
    postgres.load(numbered(2000), batch_size=1000, watcher=(watcher := Midway(lambda: postgres.sql(end))))
    assert any("Lost the connection" in notice for notice in watcher.notices)
    assert postgres.ids() == ALL


def test_a_session_that_is_queued_between_two_batches_is_let_through(postgres, impatient):
    """The later batch holds the table and waits for the earlier one, which waits behind the ALTER."""
    postgres.sql(TABLE)
    earlier = connection.PostgresConnection(Address.parse(postgres.url), Options(), lambda _: None, "run")
    later = earlier.sibling(lambda _: None)
    later.execute("begin; insert into t values (2)")
    alter = threading.Thread(target=postgres.sql, args=["alter table t add more int"])
    alter.start()
    until(lambda: postgres.column("select pid from pg_locks where not granted"))
    try:
        with pytest.raises(DestinationError, match="the whole table"):
            earlier.execute("insert into t values (1)")
    finally:
        earlier.close()
        later.close()
        alter.join()


def test_a_failed_analyze_does_not_fail_the_load(postgres):
    postgres.sql(
        TABLE,
        "create function fails(bigint) returns int immutable language sql as 'select (1 / ($1 - $1))::int'",
        "create statistics broken on (fails(id)) from t",
    )
    assert postgres.load(numbered(3)).written == 3
    with pytest.raises(psycopg.errors.DivisionByZero):
        postgres.sql("analyze t")


def test_of_several_hosts_the_one_that_is_up_is_used(postgres):
    replace(postgres, url=postgres.url.replace("@", f"@127.0.0.1:{free_port()},")).load(numbered(3))
    assert postgres.ids() == [0, 1, 2]


@pytest.mark.parametrize(
    ("hosts", "host", "port"),
    [("a:1,b:2", "a,b", "1,2"), ("a,b", "a,b", None), ("[::1]:5,b", "::1,b", "5,"), ("%2Frun", "/run", None)],
)
def test_hosts(hosts, host, port):
    address = Address.parse(f"postgresql://u:p,w@{hosts}/d?sslmode=require")
    assert (address.settings["host"], address.settings.get("port")) == (host, port)
    assert (address.shown, address.secrets) == (f"postgresql://u@{hosts}/d", ("p,w",))


@pytest.mark.parametrize("start", ["u@h/d", "u@h:5/d", "h:5/d", "h:5", "u@h:5,i:6/d"])
@pytest.mark.parametrize(
    "end",
    [
        *(f"?{name}=hunter2" for name in ("Password", "PWD", "passwd", "sslpassword", "pass-word", "whatever")),
        "?Password=a@hunter2",
        "?mot_de=a@hunter2",
        "?password=a&hunter2",
        "?sslmode=require&hunter2",
        "?sslmode=require;password=hunter2",
        "?sslmode=require?password=hunter2",
        "?options=-c%20app.password%3Dhunter2",
        "&password=hunter2",
        ";Password=hunter2",
    ],
)
def test_a_mistyped_password_is_never_shown_and_counts_as_one(start, end):
    try:
        address = Address.parse(f"postgresql://{start}{end}")
    except UsageError as error:
        shown = str(error)
    else:
        assert address.has_password
        shown = repr(address)
    assert "hunter2" not in shown


@pytest.mark.parametrize("query", ["Password=hunter2", "sslmode=disable;password=hunter2"])
def test_an_error_does_not_quote_a_mistyped_password(postgres, query):
    with pytest.raises(DestinationError) as failure:
        replace(postgres, url=f"{postgres.url}?{query}").load(numbered(1))
    assert "hunter2" not in str(failure.value)


def test_known_parameters_are_no_password():
    query = "sslmode=require&ssl-ca=/a&connect_timeout=5&options=-c%20search_path%3Da&password=&passfile=/b"
    assert not Address.parse(f"postgresql://u@h/d?{query}").has_password


def test_a_refused_connection_reads_as_sentences(tmp_path):
    (file := tmp_path / "in.csv").write_text("id\n1\n")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ladle.ConnectionLost, match=r": Connection refused\. Is the server .*\? Check the URL"):
            ladle.load(file, f"postgresql://127.0.0.1:{deaf.getsockname()[1]}/db", table="t")


@pytest.mark.parametrize("writers", [3, 4])
def test_more_cores_give_more_writers_whose_rows_land_once_through_a_stop(postgres, monkeypatch, writers):
    monkeypatch.setattr(rows, "usable_cores", lambda: 2 * writers)
    postgres.sql("create table t (id bigint, name text check (name <> 'bad'))")
    file = postgres.file(numbered(20_000).replace("\n7000,a", "\n7000,bad").replace("\n7900,a", "\n7900,a,b"))
    sessions = []
    watcher = Midway(
        lambda: sessions.extend(
            postgres.column("select pid from pg_stat_activity where application_name like 'ladle %'")
        )
    )
    watcher.stop_at = 9000
    with pytest.raises(Stopped):
        postgres.load_files(file, batch_size=2000, watcher=watcher)
    assert len(sessions) == writers + 1  # and the one that holds the locks
    assert postgres.ids() == [id_ for id_ in range(postgres.ids()[-1] + 1) if id_ not in (7000, 7900)]
    postgres.load_files(file, batch_size=2000)
    assert postgres.ids() == [id_ for id_ in range(20_000) if id_ not in (7000, 7900)]
    assert [line for line, *_ in postgres.rejects()] == [7002, 7902]
