"""An attempt's life, for a command, a worker and the library alike.

Its beginning is one transaction. So is its end, with the run's next state, any retry, and the alerts that it raises.
"""

import time
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import TypeVar

from ladle.errors import ConnectionLost
from ladle.flows.flow import Flow
from ladle.messages import Text
from ladle.report import Phase, Progress
from ladle.runs.alerts.channels import has_channels
from ladle.runs.alerts.events import attempt_ended
from ladle.runs.history import AttemptOutcome, History, HistoryUnavailable, State
from ladle.runs.history.attempts import add_attempt, hold_attempt, update_attempt
from ladle.runs.history.records import MAX_ATTEMPTS, Attempt, Run, as_json, reason_to_json, success_of
from ladle.runs.history.runs import get_run, move, store_summary, update_run
from ladle.runs.settings import beat_interval, lost_after
from ladle.runs.supervisor.endings import Ending
from ladle.runs.supervisor.heartbeat import Display, Heartbeat

T = TypeVar("T")
Result = tuple[Run, Ending]
MAX_WITHOUT_PROGRESS = 3


def begin_attempt(history: History, run_id: str) -> Run:
    with history.transaction():
        run = get_run(history, run_id)
        move(history, run, State.RUNNING)
        add_attempt(history, run)
        update_run(history, run.id, announce=run.announce or has_channels(run.flow), settled=None)
        return get_run(history, run.id)


def run_attempt(
    history: History,
    run: Run,
    flow: Flow,
    work: Callable[[Heartbeat], Ending],
    display: Display,
    keep_trying: Callable[[], bool] = lambda: False,
) -> Result:
    """Do the work of an attempt that has begun, under a heartbeat, and record how it ended, also if it raises."""

    def record() -> Run:
        with history.transaction():
            if hold_attempt(history, run.id, heartbeat.number):
                heartbeat.store(final=True)
            return end_attempt(history, run.id, heartbeat.number, ending)

    heartbeat = Heartbeat(history, run, flow, display)
    try:
        with heartbeat:
            ending = work(heartbeat)
    except BaseException as error:
        ending = Ending.of_error(error).hidden(flow)
        raise
    finally:
        try:
            run = with_retries(record, keep_trying)
        except HistoryUnavailable as error:
            display.tell(f"The history will show this run as interrupted, whatever its end. {error}")
    return run, ending


def end_attempt(history: History, run_id: str, number: int, ending: Ending) -> Run:
    """Record an attempt's end, unless someone else has ended it already."""
    with history.transaction():
        is_held, run = hold_attempt(history, run_id, number), get_run(history, run_id)
        if not is_held:
            return run
        if summary := ending.summary:
            store_summary(history, run, summary)
            source, size = summary.files[-1].source if summary.files else "", summary.loaded_bytes or 0
            done = Progress(Phase.PUBLISHING, source, summary.counts, 0, size, size)
            update_attempt(history, run_id, number, progress=as_json(done))
        # A lost attempt was last known to run at its last beat, however late the loss is noticed.
        ended = run.attempts[-1].beat if ending.outcome is AttemptOutcome.LOST else history.now()
        verdict = {"outcome": ending.outcome, "message": reason_to_json(ending.reason), "error": ending.error}
        update_attempt(history, run_id, number, ended=ended, notice=None, **verdict)
        run = get_run(history, run_id)
        state, reason = _next_state(run)
        # Before a retry, a database needs longer to come back than a process does to start.
        delay = ((5 if ending.error else 1) << _deaths_without_progress(run.attempts)) * beat_interval()
        move(history, run, state, reason, delay=delay if run.queue and state is State.INTERRUPTED else 0)
        if state is State.SUCCEEDED and summary:
            update_run(history, run_id, outcome=success_of(run, summary))
        run = get_run(history, run_id)
        attempt_ended(history, run, ending.summary)
        return run


def with_retries(call: Callable[[], T], keep_trying: Callable[[], bool] = lambda: False) -> T:
    """Wait out a restart of the history's database, and a longer outage while `keep_trying` returns true."""
    deadline = time.monotonic() + lost_after()
    while True:
        try:
            return call()
        except HistoryUnavailable:
            if time.monotonic() > deadline and not keep_trying():
                raise
            time.sleep(beat_interval())


def _next_state(run: Run) -> tuple[State, str | None]:
    """Return the next state, and its reason, of a running run whose last attempt has just ended."""
    last = run.attempts[-1]
    if last.outcome is AttemptOutcome.SUCCEEDED:
        return State.SUCCEEDED, None
    if last.outcome is AttemptOutcome.FAILED and not (run.queue and _died(last)):
        return State.FAILED, last.reason
    if run.wanted:
        return run.wanted, None
    if not run.queue:
        return State.INTERRUPTED, last.reason
    if last.outcome is AttemptOutcome.STOPPED:
        return State.QUEUED, None
    the_last = Text(" The last: ", last.reason or "")
    if (deaths := _deaths_without_progress(run.attempts)) >= MAX_WITHOUT_PROGRESS:
        return State.FAILED, Text(f"{deaths} attempts in a row made no progress.", the_last)
    if last.number >= MAX_ATTEMPTS:
        return State.FAILED, Text(f"It took {last.number:,} attempts and is still not done.", the_last)
    return State.INTERRUPTED, last.reason


def _deaths_without_progress(attempts: Sequence[Attempt]) -> int:
    """Return how many deaths there have been since the run last made progress. A clean stop counts for nothing."""
    positions = [_position(None), *(_position(attempt.progress) for attempt in attempts)]
    latest_first = reversed(list(zip(attempts, positions, positions[1:], strict=False)))
    stuck = takewhile(lambda step: step[2] <= step[1], latest_first)
    return sum(1 for attempt, _, _ in stuck if _died(attempt))


def _died(attempt: Attempt) -> bool:
    """Return whether it ended by something that another attempt may be spared."""
    return attempt.outcome in (AttemptOutcome.KILLED, AttemptOutcome.LOST) or attempt.error == ConnectionLost.__name__


def _position(progress: Progress | None) -> tuple[int, str, int]:
    """Return how far a run has come. Only committed rows and the survey's checkpoints outlive a kill."""
    if progress is None:
        return 0, "", 0
    surveyed = (progress.source, progress.line) if progress.phase is Phase.SURVEYING else ("", 0)
    return progress.counts.read, *surveyed
