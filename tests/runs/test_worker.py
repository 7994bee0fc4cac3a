"""Real workers on a real queue."""

import json
import signal
from pathlib import Path

import psutil
import pytest
from dbos import DBOSClient, DBOSPortableJSONSerializer

from ladle.cli import main
from ladle.runs.control import submit, submit_upload
from ladle.runs.history.database import open_history
from ladle.runs.history.queue import COMMON_QUEUE, workers
from ladle.runs.history.runs import get_run, list_runs
from ladle.runs.worker import spool
from ladle.runs.worker.dispatch import VERSION
from ladle.runs.worker.service import running_worker
from tests.runs.support import (
    WAIT_FOR_GO,
    a_flow,
    each_row_once,
    is_gone,
    ladle,
    load_that,
    power_cut,
    query,
    signal_tree,
    until,
)

MARK = Path("mark")


@pytest.fixture
def queued(capsys):
    def queued(*words):
        assert main(["submit", *words, "--json"]) == 0
        return json.loads(capsys.readouterr().out.splitlines()[-1])["run"]

    return queued


def outcomes(history, run, state="succeeded"):
    until(lambda: get_run(history, run).state in (state, "succeeded", "failed"))
    assert get_run(history, run).state == state
    return [attempt.outcome for attempt in get_run(history, run).attempts]


def test_a_killed_load_is_resumed_and_a_failed_one_holds_up_no_other(history, queued, inbox):
    missing, run = queued("missing.csv", "out.db", "--table", "t"), queued(*load_that("os.kill(os.getpid(), 9)"))
    assert ladle("worker", "--until-empty", cwd="/").returncode == 0
    assert outcomes(history, missing, "failed") == ["failed"]
    assert outcomes(history, run) == ["killed", "succeeded"] and each_row_once()
    assert inbox.alerts(run, "was killed") and inbox.alerts(missing, "missing.csv") and not workers(history)


def test_a_dead_worker_is_replaced(any_history, queued, start, inbox):
    run, first = queued(*load_that("time.sleep(600)")), start("worker")
    until(MARK.exists)
    power_cut(first)
    assert ladle("worker", "--until-empty").returncode == 0
    assert outcomes(any_history, run) == ["lost", "succeeded"] and each_row_once()
    assert inbox.alerts(run, "was lost", f"process {first.pid}")


def workflows(ladle_home):
    sql = "select status, recovery_attempts from workflow_status order by created_at"
    return query(sql, ladle_home / "queue.sqlite")


def test_dbos_hands_a_dead_workers_own_workflow_to_the_next(history, queued, start, ladle_home):
    run, first = queued(*load_that("time.sleep(600)", once=False)), start("worker")
    until(MARK.exists)
    start("worker")
    until(lambda: len(workers(history)) == 2)
    power_cut(first)
    until(lambda: [attempt.outcome for attempt in get_run(history, run).attempts] == ["lost", None])
    assert workflows(ladle_home) == [("PENDING", 2)]


def test_a_workflow_that_an_earlier_release_enqueued_is_one_attempt(history, queued, ladle_home):
    assert ladle("worker", "--until-empty").returncode == 0  # it makes the queue's tables
    run = queued(*load_that("pass"))
    client = DBOSClient(system_database_url=history.queue_url(), serializer=DBOSPortableJSONSerializer())
    options = {"workflow_name": "load", "queue_name": COMMON_QUEUE, "app_version": VERSION, "workflow_id": f"{run}.0"}
    client.enqueue(options, [run, 0, COMMON_QUEUE])
    client.destroy()
    assert ladle("worker", "--until-empty").returncode == 0
    assert outcomes(history, run) == ["succeeded"] and each_row_once()
    assert workflows(ladle_home)[0][1] == 1


def test_a_frozen_worker_is_replaced_and_does_no_harm_when_it_wakes(postgres_url, queued, start, monkeypatch):
    monkeypatch.setenv("LADLE_DATABASE_URL", postgres_url)
    with open_history() as history:
        run, frozen = queued(*load_that("time.sleep(600)")), start("worker")
        until(lambda: MARK.exists() and history.value("select child from attempts"))
        signal_tree(frozen.pid, signal.SIGSTOP)
        monkeypatch.setenv("LADLE_LOST_AFTER", "3s")
        assert ladle("worker", "--until-empty").returncode == 0
        signal_tree(frozen.pid, signal.SIGCONT)
        later = queued("in.csv", "out.db", "--table", "u")
        assert outcomes(history, later) == ["succeeded"]
        assert outcomes(history, run) == ["lost", "succeeded"] and each_row_once()


def test_a_load_leaves_when_its_worker_falls_silent(queued, start, monkeypatch):
    monkeypatch.setenv("LADLE_LOST_AFTER", "2s")
    queued(*load_that("time.sleep(600)"))
    worker = start("worker")
    until(MARK.exists)
    worker.send_signal(signal.SIGSTOP)
    (child,) = psutil.Process(worker.pid).children()
    until(lambda: is_gone(child))


def test_pause_resume_hand_over_and_cancel(history, queued, start, inbox, monkeypatch):
    monkeypatch.setenv("LADLE_STOP_WITHIN", "0.2s")
    words = load_that(WAIT_FOR_GO, once=False)
    run, behind, first = queued(*words), queued(*words, "--again"), start("worker")
    until(lambda: get_run(history, run).counts.written)
    assert main(["pause", run]) == 0
    assert outcomes(history, run, "paused") == ["stopped"]
    assert main(["cancel", behind]) == main(["resume", run]) == 0
    until(lambda: get_run(history, run).state == "running")
    first.terminate()
    assert first.wait() == 0 and get_run(history, run).state == "queued"
    Path("go").touch()
    assert ladle("worker", "--until-empty").returncode == 0
    assert outcomes(history, run) == ["stopped", "stopped", "succeeded"] and each_row_once()
    assert outcomes(history, behind, "cancelled") == [] and not inbox.alerts()


def test_a_worker_inside_a_program_fires_schedules_and_watches(history):
    Path("in").mkdir()
    Path("in/a.csv").write_text("id\n1\n")
    common = 'source = "in"\ndestination = "out.db"\nalert = "none"\n'
    Path("ladle.toml").write_text(
        f'[flows.nightly]\n{common}table = "n"\nschedule = "0 2 1 1 *"\nschedule_zone = "UTC"\n'
        f'[flows.inbox]\n{common}table = "w"\nwatch = true\nsettle = "0.2s"\n'
    )
    with running_worker(Path("ladle.toml").absolute) as worker:
        history.change("update schedules set due = ?", history.now())
        until(lambda: [run.state for run in list_runs(history)] == ["succeeded"] * 2)
        assert worker.is_sound()
    assert {run.origin for run in list_runs(history)} == {"schedule", "watch"}
    assert query("select * from n, w") == [(1, 1)]


def test_an_upload_goes_to_a_worker_with_its_spool_also_across_a_restart(
    postgres_server, postgres_url, start, monkeypatch, tmp_path
):
    monkeypatch.setenv("LADLE_DATABASE_URL", postgres_url)
    with open_history() as history:
        for path in (spool.new_upload_path("a.csv"), Path("in.csv")):
            path.write_text("id\n1\n")
        path = next(spool.spool_folder().glob("*/a.csv"))
        upload = submit_upload(history, a_flow(options={"table": "t"}), path).id
        with monkeypatch.context() as elsewhere:
            elsewhere.setenv("LADLE_HOME", str(tmp_path / "elsewhere"))
            start("worker")
        assert outcomes(history, submit(history, a_flow("before")).id) == ["succeeded"]
        history.close()
        postgres_server.stop()
        postgres_server.start()
        assert outcomes(history, submit(history, a_flow("after")).id) == ["succeeded"]
        assert get_run(history, upload).state == "queued"
        assert ladle("worker", "--until-empty").returncode == 0
        assert outcomes(history, upload) == ["succeeded"] and not path.parent.exists()
