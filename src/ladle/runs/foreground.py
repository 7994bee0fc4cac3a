"""Runs that their caller waits for: a supervised load, its resumption, and a flow that cannot start."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ladle.errors import LadleError, Refused
from ladle.flows.flow import Flow
from ladle.flows.secrets import NEEDED_TO_LOAD, restored, storable
from ladle.runs.alerts.sender import announce_at_once
from ladle.runs.control import check_resumable
from ladle.runs.history import History, HistoryUnavailable, Origin, Run, State, open_history
from ladle.runs.history.runs import add_run, get_run, list_runs, move, store_flow
from ladle.runs.revision import revised
from ladle.runs.supervisor.endings import Ending
from ladle.runs.supervisor.heartbeat import Display, Heartbeat
from ladle.runs.supervisor.lifecycle import Result, begin_attempt, end_attempt, run_attempt
from ladle.runs.supervisor.maintenance import maintain_and_send
from ladle.runs.supervisor.monitor import supervise
from ladle.runs.supervisor.signals import Stop
from ladle.runs.supervisor.spawn import Child


def load_here(
    child: Child, flow: Flow, stop: Stop, history: History, display: Display, run: Run | None = None
) -> Result:
    """Do an attempt in `child`, which has been prepared with `flow`: the one that `run` has begun, or a new run's."""

    def work(heartbeat: Heartbeat) -> Ending:
        maintain_and_send(history)
        return supervise(child, heartbeat, stop)

    run, ending = run_attempt(history, run or begin_run(history, flow, Origin.COMMAND), flow, work, display)
    return run, ending.hidden(flow, run.surface)


def resume_here(run_id: str, given: Mapping[str, Any], stop: Stop, history: History, display: Display) -> Result:
    """Do another attempt of a run, with its flow as it is now and these options. A queued one leaves the queue."""
    run = get_run(history, run_id)
    check_resumable(run)
    flow = restored(revised(run, given), *NEEDED_TO_LOAD)
    with Child(share_input=False) as child:
        child.prepare(flow)
        with history.transaction():
            if (run := get_run(history, run_id)).state is State.RUNNING:
                raise Refused(f"Run {run.id} is running already.")
            store_flow(history, run.id, storable(flow), queue=None)
            move(history, run, State.QUEUED)
            run = begin_attempt(history, run.id)
        return load_here(child, flow, stop, history, display, run)


def begin_run(history: History, flow: Flow, origin: Origin) -> Run:
    """Add a run with its first attempt. No load starts without one."""
    stored = storable(flow)
    try:
        with history.transaction():
            return begin_attempt(history, add_run(history, stored, origin).id)
    except HistoryUnavailable as error:
        announce_at_once(flow, stored.label, error)
        raise


def record_startup_failure(name: str, file: str | None, origin: Origin, error: LadleError) -> None:
    """Give a flow that cannot start a failed run and an alert, since under cron nobody reads its message."""
    from ladle.flows.file import FLOW_NAME, locate, salvage_alert

    if not FLOW_NAME.fullmatch(name):
        return
    with suppress(LadleError), open_history() as history:  # the caller's own error is the one to show
        if Path(name).is_file() and not list_runs(history, flow=name, limit=1):
            return  # not a flow, but a load whose destination was left out
        # The run gets only a name and channels: those that the file still shows, or else those of the last run.
        flow = Flow(name=name, destination="", withheld=NEEDED_TO_LOAD)
        if path := locate(file):
            flow = replace(flow, file=str(path), alert=salvage_alert(name, path))
        if flow.alert is None:
            with suppress(LadleError):  # the history is down, or a written channel has gone with its file
                for last in list_runs(history, flow=name, limit=1):
                    flow = replace(flow, file=last.flow.file, alert=restored(last.flow, "alert").alert)
        end_attempt(history, begin_run(history, flow, origin).id, 1, Ending.of_error(error))
        maintain_and_send(history)
