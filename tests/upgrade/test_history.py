"""A history that the first release wrote, in SQLite and in PostgreSQL: `history/` has its dumps, and what it showed."""

import base64
import itertools
import json
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from threading import Barrier
from urllib.parse import quote

import psycopg
import pytest

from ladle.flows.file import read_flows
from ladle.runs.alerts.sender import deliver
from ladle.runs.history import schema
from ladle.runs.history.database import open_history
from ladle.runs.history.records import success_of
from ladle.runs.history.runs import list_runs, summary_of
from ladle.runs.receipts.receipt import make_receipt
from ladle.runs.states import State
from tests.runs.support import Inbox, ladle, query
from tests.support.postgres import PASSWORD, as_new_role

FIXTURES = Path(__file__).parent / "history"
FOLDER, WRITTEN_AT = "/tmp/etl", 1_798_797_500
TIMES = {"runs": "created ended due", "attempts": "started beat ended", "outbox": "created due", "schedules": "due"}
KILLED_AT_A_STATEMENT = """
import itertools, os, signal, sys
from ladle.runs.history.database import open_history

class Mortal:
    def __init__(self, connection):
        self.connection, self.steps = connection, itertools.count(1)
    def __getattr__(self, name):
        return getattr(self.connection, name)
    def execute(self, sql, *rest):
        if not sql.startswith("select") and next(self.steps) == int(sys.argv[1]):
            os.kill(os.getpid(), signal.SIGKILL)
        return self.connection.execute(sql, *rest)

history = open_history()
history._connect = lambda connect=history._connect: Mortal(connect())
history.value("select 1")
"""


def fixture(name):
    return (FIXTURES / name).read_text().replace(FOLDER, str(Path.cwd()))


@pytest.fixture(params=["sqlite", "postgres"])
def old(request, tmp_path, monkeypatch, ladle_home):
    """Puts the history in place, as if it had been written a minute ago, and gives what the release showed of it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LADLE_BEAT", "0.1s")
    Path("ladle.toml").write_text(fixture("ladle.toml"))
    age = time.time() - 60 - WRITTEN_AT
    shift = "".join(
        f"update {table} set {name} = {name} + {age};" for table, names in TIMES.items() for name in names.split()
    )
    if request.param == "sqlite":
        with closing(sqlite3.connect(ladle_home / "history.sqlite")) as connection:
            connection.executescript(fixture("sqlite.sql") + shift)
    else:
        monkeypatch.setenv("LADLE_DATABASE_URL", url := request.getfixturevalue("postgres_url"))
        with psycopg.connect(url) as connection:
            connection.execute(f"{fixture('postgres.sql')} set search_path = ladle_history; {shift}")
    return json.loads(fixture(f"{request.param}.runs.json"))


def assert_holds(now, before):
    """All that the release showed, but for the times, which were shifted."""
    if isinstance(before, dict):
        for key in before.keys() - {"created", "started", "ended", "seconds"}:
            assert_holds(now[key], before[key])
    elif isinstance(before, list):
        for pair in zip(now, before, strict=True):
            assert_holds(*pair)
    else:
        assert now == before


def assert_whole(old):
    with open_history() as history:
        running, *runs = list_runs(history)
        assert {run.state for run in (running, *runs)} == set(State)
        for run, before in zip(runs, old, strict=True):
            summary = summary_of(history, run.id)
            assert_holds({**(summary.to_json() if summary else {"files": [], "notes": []}), **run.to_json()}, before)
        assert history.value("select version from version") == schema.VERSION


def test_runs_of_each_state_open_whole(old):
    assert_whole(old)


def test_old_runs_get_their_outcome_and_file_size(old):
    with open_history() as history:
        for run in list_runs(history, state=State.SUCCEEDED):
            summary, size = (
                summary_of(history, run.id),
                history.value("select largest_file from runs where id = ?", run.id),
            )
            assert (run.outcome, size) == (success_of(run, summary), summary.loaded_bytes)


def test_the_queued_run_is_loaded_and_the_waiting_alert_is_sent(old, monkeypatch):
    Path("b.csv").write_text("id,day\n2,later\n")
    with Inbox() as inbox, open_history() as history:
        monkeypatch.setenv("NIGHTLY_ALERT", inbox.channel)
        deliver(history)
        assert len(inbox.alerts("days failed", "line 2")) == 1
        assert ladle("worker", "--until-empty").returncode == 0
        assert [run.state for run in list_runs(history, limit=2)] == [State.INTERRUPTED, State.SUCCEEDED]
    assert query("select * from nightly", "shop.db") == [(2, "later")]


def test_values_in_old_reasons_stay_out_of_new_receipts(old):
    with open_history() as history:
        failed = [run["run"] for run in old if run["state"] == "failed"]
        receipts = "".join(base64.b64decode(make_receipt(history, run)["payload"]).decode() for run in failed)
    for value in ("hunter2", "03/04/2024"):
        assert value in json.dumps(old) and value not in receipts


def test_a_kill_at_any_statement_of_the_upgrade_does_no_harm(old):
    for step in itertools.count(1):
        status = subprocess.run([sys.executable, "-c", KILLED_AT_A_STATEMENT, str(step)]).returncode
        if status != -signal.SIGKILL:
            break
    assert status == 0 and step > len(schema.upgrade_from(1, ""))
    assert_whole(old)


def test_many_connections_may_start_the_upgrade_at_once(old):
    barrier = Barrier(4)

    def open_at_once(_):
        barrier.wait()
        assert_whole(old)

    with ThreadPoolExecutor(barrier.parties) as pool:
        list(pool.map(open_at_once, range(barrier.parties)))


@pytest.mark.parametrize("old", ["postgres"], indirect=True)
def test_a_role_that_may_not_alter_the_tables_is_given_the_statements(old, postgres, monkeypatch):
    _, role = as_new_role(postgres)
    postgres.sql(
        f"grant usage on schema ladle_history to {role}",
        f"grant select, insert, update, delete on all tables in schema ladle_history to {role}",
    )
    monkeypatch.setenv("LADLE_DATABASE_URL", f"{postgres.url}?user={role}&password={quote(PASSWORD, safe='')}")
    refused = ladle("runs")
    assert refused.returncode == 1
    with psycopg.connect(postgres.url, autocommit=True) as owner:
        owner.execute(refused.stderr.partition("run:\n")[2])
    assert_whole(old)


def test_a_flow_and_a_receipt_are_still_read():
    assert read_flows(FIXTURES / "ladle.toml")["nightly"].load_options().max_rejects == 5
    verified = ladle("verify", FIXTURES / "receipt.json", "--key", FIXTURES / "signer.pem")
    assert json.loads(verified.stdout)["written"] == 1
