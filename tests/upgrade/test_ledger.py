"""Ledgers that the first release wrote. `ledger/` has a dump for each database and for a sink.

Each holds a folder that was loaded into `t`, and one file that was stopped on its way into `half` and into `fresh`.
"""

import sqlite3
import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

import pytest

import ladle
from ladle.checkpoints.position import digest_of
from ladle.destinations.ledger.format import COLUMNS
from ladle.destinations.sink.locate import locate_sink
from ladle.errors import Forbidden, Refused
from ladle.load import admin
from ladle.load.inspect import inspect
from ladle.options import Options
from ladle.report import Watcher
from tests.contract import conftest as fixtures
from tests.contract.places import DuckDB, MySQL
from tests.support import killing
from tests.support.databases import Listener, numbered
from tests.support.postgres import as_new_role

db, duckdb, mariadb, mysql = fixtures.db, fixtures.duckdb, fixtures.mariadb, fixtures.mysql
WRITTEN_IN = "/srv/etl"
FILES = {
    "in/a.csv": numbered(120) + "a,re,ject\n",
    "in/b.csv": numbered(120, 123),
    "big.csv": numbered(200),
    "sink.csv": numbered(50),
}


def statements(name, folder):
    """Those of a dump, as if its files had been in this folder."""
    text = (Path(__file__).parent / "ledger" / f"{name}.sql").read_text()
    for file in FILES:
        text = text.replace(digest_of(f"{WRITTEN_IN}/{file}"), digest_of(str(folder / file)))
    return text.replace(WRITTEN_IN, str(folder)).split(";\n")[:-1]


def restore(db):
    db.sql("select 1", *(f"drop table {table}" for table in db.tables()))
    for name, text in FILES.items():
        db.file(text, name)
    if isinstance(db, MySQL):
        dump = (each.replace("DATABASE.", f"{db.database}.") for each in statements("mysql", db.folder))
        dump = (each.replace("utf8mb4_nopad_bin", "utf8mb4_bin") for each in dump)  # which MySQL has too
        db.sql("set sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES'", *dump)
    elif isinstance(db, DuckDB):
        db.sql("drop sequence if exists _ladle_reject_ids", *statements("duckdb", db.folder))
    else:
        db.sql(*statements("sqlite" if db.is_sqlite else "postgres", db.folder))


def test_finished_loads_stay_loaded_and_keep_their_rejects(db):
    restore(db)
    assert db.load_files(db.folder / "in").read == 0
    assert [reject.raw for reject in admin.rejects(db.url, "t")] == ["a,re,ject"]
    assert db.load(FILES["in/a.csv"] + "123,a\nx\n", "in/a.csv").written == 1
    with pytest.raises(Refused, match="same 100 records"):
        db.load(numbered(110), "c.csv")
    with pytest.raises(Refused, match="lacks the column name"):
        db.load("id\n500\n", "d.csv")
    assert (db.ids(), len(db.rejects())) == (list(range(124)), 2)


@pytest.mark.parametrize("table", ["half", "fresh"])
def test_an_unfinished_load_resumes(db, table):
    restore(db)
    db.load_files(db.folder / "big.csv", table=table, watcher=(listener := Listener()))
    assert "Resuming" in listener.notices[0]
    assert db.ids(table) == list(range(200))


def test_looking_upgrades_nothing(db):
    restore(db)
    before = db.sql("select * from _ladle_loads order by id")
    [found] = inspect(str(db.folder / "in/a.csv"), db.url, Options(table="t"), Watcher())
    assert "do nothing" in found.would
    assert len(admin.rejects(db.url, "t", load="last")) == 1
    assert db.sql("select * from _ladle_loads order by id") == before


def test_an_upgrade_survives_a_kill_at_any_step(db):
    for step in count(1):
        restore(db)
        assert killing.was_killed(db, [db.folder / "in"], step)
        is_upgraded = len(db.sql("select * from _ladle_loads")[0]) == len(COLUMNS)
        assert (db.load_files(db.folder / "in").read, db.ids()) == (0, list(range(123))), step
        if is_upgraded:
            break
    assert step > 1  # PostgreSQL gets the whole upgrade in one round trip


def test_two_loads_may_start_an_upgrade_at_once(db):
    restore(db)
    loads = [killing.start(db, [db.folder / "big.csv"], table=table) for table in ("half", "fresh", "third")]
    for load in loads:
        load.join()
    assert [load.exitcode for load in loads] == [0, 0, 0]


def test_a_user_who_may_not_upgrade_gets_the_statements(postgres):
    restore(postgres)
    guest, role = as_new_role(postgres)
    postgres.sql(f"grant select, insert, update, delete on all tables in schema public to {role}")
    with pytest.raises(Forbidden, match="upgrade") as refusal:
        guest.load(numbered(200, 203))
    postgres.sql(str(refusal.value).partition("\n\n")[2])
    assert guest.load(numbered(200, 203)).written == 3


def test_a_replace_that_died_among_its_moves_is_finished(sqlite, monkeypatch, ladle_home):
    restore(sqlite)
    flow = (
        'version = 1\n[flows.f]\nsource = "in"\ndestination = "out.db"\ntable = "t"\nmode = "replace"\nmove_to = "done"'
    )
    monkeypatch.setenv("LADLE_FLOWS", str(sqlite.file(flow, "ladle.toml")))
    assert killing.call(sqlite, "f", kill_at=6).killed
    with closing(sqlite3.connect(ladle_home / "history.sqlite")) as history:
        [(run,)] = history.execute("select id from runs").fetchall()
    (sqlite.folder / "in/a.csv").unlink()
    status = (sqlite.folder / "in/b.csv").stat()
    sqlite.sql(
        f"update _ladle_loads set run = '{run}', stamp = '{status.st_size}:{status.st_mtime_ns}' where target = 't'"
    )
    ladle.load("f")
    assert (sqlite.ids(), (sqlite.folder / "done/b.csv").exists()) == (list(range(123)), True)


def test_a_sink_gets_its_batch_in_doubt_with_the_same_key(sqlite):
    batches = []

    class Out(ladle.Sink):
        name, batch_size = "out", 10

        def write(self, batch):
            batches.append((batch.key, batch.rows[0]["id"]))

    with closing(sqlite3.connect(locate_sink(Out(), Options())[0].path)) as state:
        state.executescript(";".join(statements("sink", sqlite.folder)))
    assert ladle.load(sqlite.file(FILES["sink.csv"], "sink.csv"), Out()).written == 50
    assert (batches[0][0], [first for _, first in batches]) == ("aa575563091966153d05b71155b25335", [20, 30, 40])


def test_a_token_that_was_stored_is_taken_out(sqlite, monkeypatch):
    restore(sqlite)
    monkeypatch.setenv("TOKEN", "hunter2token")
    handler = partial(SimpleHTTPRequestHandler, directory=sqlite.folder)
    sqlite.file(FILES["in/a.csv"], "hunter2token/a.csv")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/%s/a.csv"
        stored = url % "hunter2token"
        sqlite.sql(
            f"update _ladle_loads set source = '{stored}', place = '{digest_of(stored)}' where rejected = 1",
            f"update _ladle_rejects set source = '{stored}'",
        )
        flow = f'version = 1\n[flows.f]\nsource = "{url % "${TOKEN}"}"\ndestination = "out.db"\ntable = "t"'
        monkeypatch.setenv("LADLE_FLOWS", str(sqlite.file(flow, "ladle.toml")))
        assert ladle.load("f").read == 0
        server.shutdown()
    assert "hunter2" not in str([sqlite.sql(f"select * from _ladle_{table}") for table in ("loads", "rejects")])
