"""States, order, pages and pruning, on both databases."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ladle.errors import ConnectionLost, Refused, UsageError
from ladle.report import Counts, FileSummary, Outcome, Phase, Progress, Summary
from ladle.runs import control
from ladle.runs.control import QueueFull, submit, submit_upload
from ladle.runs.history import runs
from ladle.runs.history.database import HistoryUnavailable, open_history
from ladle.runs.history.queue import COMMON_QUEUE, has_work, queue_depth, ready
from ladle.runs.history.runs import get_run, list_runs
from ladle.runs.history.trends import trend_of
from ladle.runs.states import AttemptOutcome, State
from ladle.runs.supervisor.endings import Ending
from ladle.runs.supervisor.heartbeat import MAX_SAMPLES, Display, Series
from ladle.runs.supervisor.lifecycle import begin_attempt, end_attempt, run_attempt
from ladle.runs.worker import spool
from tests.runs.support import a_flow

KILLED = Ending(AttemptOutcome.KILLED, "Killed.")


def loaded(size=10):
    return Ending.of_summary(Summary("out.db", "t", [FileSummary("a", Outcome.LOADED, Counts(1), size=size)], 1))


def attempt(history, run, ending, rows=None):
    def work(heartbeat):
        if rows is not None:
            heartbeat.progress(Progress(Phase.WRITING, "a", Counts(rows), rows, 0, None))
        return ending

    return run_attempt(history, begin_attempt(history, run.id), run.flow, work, Display())[0]


def test_a_run_fails_after_three_deaths_in_a_row_without_progress(any_history):
    run = submit(any_history, a_flow())
    lost, stopped = Ending.of_error(ConnectionLost("Gone.")), Ending(AttemptOutcome.STOPPED)
    story = [(KILLED, None), (KILLED, None), (KILLED, 5), (KILLED, 9), (KILLED, 9), (stopped, 9), (lost, None)]
    states = [attempt(any_history, run, ending, rows).state for ending, rows in story]
    assert states == ["interrupted"] * 5 + ["queued", "interrupted"]
    run = attempt(any_history, run, KILLED, 9)
    assert (run.state, run.counts.written) == ("failed", 9) and "3 attempts in a row" in run.reason


def test_a_flow_keeps_its_order_also_behind_a_pause(any_history):
    def front():
        return list(ready(any_history, COMMON_QUEUE, 10))

    first, second = (submit(any_history, a_flow()).id for _ in range(2))
    assert front() == [first]
    control.pause(any_history, first)
    assert front() == [] and not has_work(any_history, COMMON_QUEUE)
    control.resume(any_history, first)
    begin_attempt(any_history, first)
    loose = [submit(any_history, a_flow("logs", ordered=False)).id for _ in range(2)]
    assert front() == loose
    end_attempt(any_history, first, 1, loaded())
    assert front() == [second, *loose]


def test_an_ending_that_comes_late_changes_nothing(any_history):
    run = submit(any_history, a_flow())
    stale = begin_attempt(any_history, run.id)
    end_attempt(any_history, run.id, 1, Ending(AttemptOutcome.LOST))
    begin_attempt(any_history, run.id)
    run, _ = run_attempt(any_history, stale, run.flow, lambda _: loaded(), Display())
    assert [each.outcome for each in run.attempts] == ["lost", None]


def test_only_the_actions_that_fit_are_taken(history):
    run = begin_attempt(history, submit(history, a_flow()).id)
    assert run.actions == ["pause", "cancel"]
    assert control.pause(history, run.id).status == "pausing"
    assert control.cancel(history, run.id).status == "cancelling"
    run = end_attempt(history, run.id, 1, KILLED)
    assert (run.state, run.actions) == ("cancelled", [])
    for action in (control.pause, control.resume):
        with pytest.raises(Refused, match="cancelled"):
            action(history, run.id)


def test_pages_trends_and_pruning(any_history, monkeypatch):
    ids = [attempt(any_history, submit(any_history, a_flow()), loaded(size)).id for size in (3, 9, 5, 7)]
    waiting = submit(any_history, a_flow("other"))
    assert [run.id for run in list_runs(any_history, flow="orders", before=ids[3], limit=2)] == [ids[2], ids[1]]
    assert [run.id for run in list_runs(any_history, state=State.QUEUED)] == [waiting.id]
    assert [point.size for point in trend_of(any_history, "orders")] == [3, 9, 5, 7]
    monkeypatch.setattr("ladle.runs.history.trends.MAX_TREND_RUNS", 3)
    any_history.change("update runs set ended = 1000, due = 1000")
    assert [point.size for point in trend_of(any_history, "orders")] == [9]

    for left in (2, 1, 1):
        runs.prune_runs(any_history, 3)
        assert len(list_runs(any_history)) == left
    assert any_history.value("select count(*) from attempts") == 0


def test_many_set_up_one_history_at_once(any_history):
    def one(_):
        with open_history() as own:
            return submit(own, a_flow("odd \0 \udce9 name")).id

    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(one, range(6)))) == queue_depth(any_history) == 6


def test_a_newer_history_is_refused(any_history):
    any_history.change("update version set version = version + 1")
    with open_history() as later, pytest.raises(Refused, match="newer ladle"):
        list_runs(later)


@pytest.mark.parametrize(
    "url", ["postgresql://u:p@hunter2@h/d", "postgresql://u:%hunter2@h/d", "mysql://u:hunter2@h/d"]
)
def test_a_bad_url_is_not_repeated(url, monkeypatch):
    monkeypatch.setenv("LADLE_DATABASE_URL", url)
    with pytest.raises((UsageError, HistoryUnavailable)) as caught:
        open_history()
    assert "hunter2" not in str(caught.value)


def upload(history, **arguments):
    (path := spool.new_upload_path("../../x/my orders.csv")).write_text("id\n1\n")
    assert path.name == "my orders.csv" and path.parent.parent == spool.spool_folder()
    return path, submit_upload(history, a_flow(), path, **arguments)


def test_an_upload_is_queued_once_and_goes_when_its_run_is_done(any_history):
    path, run = upload(any_history, idempotency_key="k")
    twin, same = upload(any_history, idempotency_key="k")
    assert same.id == run.id and not twin.parent.exists()
    with pytest.raises(QueueFull):
        upload(any_history, max_waiting=1)
    attempt(any_history, run, Ending(AttemptOutcome.FAILED, "No room.", "DestinationError"))
    spool.sweep(any_history)
    assert list(spool.spool_folder().iterdir()) == [path.parent]
    control.resume(any_history, run.id)
    attempt(any_history, run, loaded())
    spool.sweep(any_history)
    assert get_run(any_history, run.id).state == "succeeded" and not list(spool.spool_folder().iterdir())


def test_submit_refuses_what_a_worker_could_not_use(history):
    for flow in (
        a_flow(source=["-"]),
        a_flow(destination="postgresql://u:hunter2@h/d", options={"table": "t"}),
        a_flow(destination="postgresql://u@h/d"),
    ):
        with pytest.raises(UsageError):
            submit(history, flow)
    assert not list_runs(history) and not Path("out.db").exists()


@given(st.integers(1, 2000), st.integers(0, 1999))
def test_a_series_is_bounded_and_keeps_its_peak(seconds, peak_at):
    series = Series(0, 1)
    for second in range(seconds):
        series.add_memory(9 if second == peak_at % seconds else 1)
        series.sample(second + 1, force=second + 1 == seconds)
    assert len(series.samples) <= MAX_SAMPLES
    assert max(sample.memory for sample in series.samples) == 9 and series.samples[-1].at == seconds
