"""A worker's attempts. One leads straight to the next of its lane, so that a backlog of small loads never idles."""

import logging
from contextlib import closing, suppress
from dataclasses import replace

from ladle.errors import LadleError
from ladle.flows.flow import Flow
from ladle.flows.variables import escape
from ladle.messages import Text
from ladle.runs.history import AttemptOutcome, History, Run
from ladle.runs.history.queue import may_start, next_in_lane, successor
from ladle.runs.supervisor.endings import Ending
from ladle.runs.supervisor.heartbeat import Heartbeat, LogDisplay
from ladle.runs.supervisor.lifecycle import begin_attempt, run_attempt
from ladle.runs.supervisor.monitor import supervise
from ladle.runs.supervisor.signals import Stop
from ladle.runs.supervisor.spawn import Child
from ladle.runs.worker import spool
from ladle.units import counted

log = logging.getLogger("ladle.worker")
SHORT_SECONDS = 2
"""A shorter attempt is mostly its process starting, so the next one's is started beside it."""


class _Spare:
    """A process that has been started ahead of its run."""

    def __init__(self) -> None:
        self._flow: Flow | None = None
        self._child: Child | None = None

    def start(self, flow: Flow) -> None:
        self.close()
        self._flow, self._child = flow, Child(share_input=False)
        self._child.prepare(flow)

    def take(self, flow: Flow) -> Child:
        """Return a process that is prepared for the flow: the spare if it fits, or else a new one."""
        if not (self._child and self._flow == flow and self._child.process.poll() is None):
            self.start(flow)
        child, self._child = self._child, None
        assert child
        return child

    def close(self) -> None:
        if self._child:
            self._child.__exit__()
            self._child = None


def work_through_lane(history: History, first: str, stop: Stop) -> None:
    run_id: str | None = first
    was_short = False
    with closing(_Spare()) as spare:
        while run_id and (run := _begin(history, run_id, stop)):
            run = _attempt(history, run, stop, spare, looks_ahead=was_short)
            was_short, run_id = run.attempts[-1].seconds < SHORT_SECONDS, successor(history, run)


def _begin(history: History, run_id: str, stop: Stop) -> Run | None:
    with history.transaction():
        # Since it was enqueued, it may have been paused or cancelled, or a run before it may have been resumed.
        return begin_attempt(history, run_id) if not stop and may_start(history, run_id) else None


def _attempt(history: History, run: Run, stop: Stop, spare: _Spare, *, looks_ahead: bool) -> Run:
    log.info("Run %s of %s: attempt %s starts.", run.id, run.flow.label, run.attempts[-1].number)
    flow, display = _flow_here(run), LogDisplay(run, lambda text: log.info("Run %s: %s", run.id, text))

    def work(heartbeat: Heartbeat) -> Ending:
        try:
            with spare.take(flow) as child:
                with suppress(LadleError):
                    if looks_ahead and (following := next_in_lane(history, run)):
                        spare.start(_flow_here(following))
                return supervise(child, heartbeat, stop)
        except LadleError as error:  # no process could be started, which another attempt may be spared
            return Ending(AttemptOutcome.KILLED, Text(error.message))
        except Exception:
            log.exception("Run %s met a fault in ladle.", run.id)
            return Ending(AttemptOutcome.KILLED, "Its worker met a fault in ladle. The traceback is in its log.")

    # A worker can do nothing else without its history, so it waits for it until it is stopped.
    ended, _ = run_attempt(history, run, flow, work, display, keep_trying=lambda: not stop)
    spool.release(ended)
    log_state(ended)
    return ended


def _flow_here(run: Run) -> Flow:
    """Return the run's flow, with its upload where this process sees it."""
    return replace(run.flow, source=[escape(str(spool.path_of(run)))]) if run.upload else run.flow


def log_state(run: Run) -> None:
    staged = f" {run.staged:,} staged," if run.staged else ""
    counts = f"{counted(run.visible, 'row')} written,{staged} {run.counts.rejected:,} rejected."
    log.info("Run %s of %s: %s. %s", run.id, run.flow.label, run.status, run.public(run.reason or counts))
