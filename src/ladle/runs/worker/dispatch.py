"""DBOS decides which worker has a run, and hands a dead worker's runs to another. No other module knows DBOS.

A workflow is at most one attempt of its run, and then those that follow in its lane. Its deduplication id is the run's
id, so a run has one unfinished workflow at a time.
"""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from dbos import DBOS, DBOSPortableJSONSerializer, SetEnqueueOptions, WorkflowStatus
from dbos import error as dbos_errors
from sqlalchemy.exc import SQLAlchemyError

from ladle.runs.history import History, HistoryUnavailable
from ladle.runs.history.queue import ready, workers
from ladle.runs.settings import beat_interval, lost_after, stop_within

LOADS_AT_ONCE = 2
BATCH = 100
MAX_UNFINISHED = 5000
SCHEMA = "ladle_queue"
VERSION = "ladle-queue-1"  # DBOS would hash the code, and an upgraded worker would then leave older workflows lying

log = logging.getLogger("ladle.worker")


class Queue:
    """A worker's part in the queue. A process can have one at a time."""

    def __init__(self, history: History, worker_id: str, names: Sequence[str], attempt: Callable[[str], None]) -> None:
        self._history, self._names = history, names
        self._busy_threads: set[int] = set()
        # DBOS logs pages of tracebacks while its database is down. The worker says so in one line.
        logging.getLogger("dbos").addFilter(lambda _: False)
        with _explained():
            DBOS(
                config={
                    "name": "ladle",
                    "system_database_url": history.queue_url(),
                    "dbos_system_schema": SCHEMA,
                    "executor_id": worker_id,
                    "application_version": VERSION,
                    "serializer": DBOSPortableJSONSerializer(),
                    "sys_db_pool_size": 4,
                    "sys_db_idle_transaction_timeout_sec": 0,  # the history sets this for each transaction
                    # A pooler would lose prepared statements.
                    "db_engine_kwargs": {"connect_args": {"prepare_threshold": None}} if history.shared else {},
                    "use_listen_notify": False,
                    "log_level": "CRITICAL",
                }
            )

            @DBOS.workflow(name="load", max_recovery_attempts=None)
            def load(arguments: list[Any]) -> None:
                """The run's id is the first argument. What an earlier release enqueued has more."""
                self._busy_threads.add(threading.get_ident())
                try:
                    with suppress(HistoryUnavailable):  # the run still waits, and is enqueued again
                        attempt(arguments[0])
                except Exception:
                    log.exception("Run %s met a fault in ladle.", arguments[0])
                finally:
                    self._busy_threads.discard(threading.get_ident())

            self._workflow = load
            DBOS.listen_queues(names)
            DBOS.launch()
            for name in names:
                DBOS.register_queue(name, worker_concurrency=LOADS_AT_ONCE, polling_interval_sec=beat_interval() / 4)

    def close(self) -> None:
        """Take no more runs, and wait for the attempts that have been asked to stop."""
        seconds = round(stop_within() + lost_after()) if self._busy_threads else 0  # DBOS waits a second at least
        DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=seconds)

    def feed(self) -> None:
        """Enqueue the runs that may start. Every worker does this, and DBOS drops the duplicates."""
        for name in self._names:
            if not (runs := ready(self._history, name, BATCH)):
                continue
            with _explained():
                unfinished = _list(queue_name=name, status=["ENQUEUED", "PENDING"], limit=MAX_UNFINISHED)
                enqueued = {workflow.deduplication_id for workflow in unfinished}
                for run_id in [run_id for run_id in runs if run_id not in enqueued]:
                    priority = 2 if runs[run_id] else 1  # lower goes first: a retry must not wait behind the backlog
                    with SetEnqueueOptions(
                        deduplication_id=run_id, duplication_policy="return-existing", priority=priority
                    ):
                        DBOS.enqueue_workflow(name, self._workflow, [run_id])

    def take_over(self) -> None:
        """Name the dead workers to DBOS, which does not detect them, and delete finished workflows."""
        with _explained():
            # Holders first: a worker that starts between the two reads must not look dead.
            holders = {each.executor_id for each in _list(status="PENDING", limit=MAX_UNFINISHED) if each.executor_id}
            # A silent worker keeps its runs until its attempts are recorded as lost, so that the next can begin.
            if dead := holders - {worker.id for worker in workers(self._history) if worker.alive or worker.busy}:
                DBOS.recover_workflows(sorted(dead))
            before = (datetime.now(UTC) - timedelta(minutes=10)).isoformat()
            if finished := _list(status=["SUCCESS", "ERROR", "CANCELLED"], end_time=before, limit=BATCH):
                DBOS.delete_workflows([workflow.workflow_id for workflow in finished])


def _list(**filters: Any) -> list[WorkflowStatus]:
    return DBOS.list_workflows(load_input=False, load_output=False, **filters)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (dbos_errors.DBOSException, SQLAlchemyError) as error:
        cause = str(getattr(error, "orig", None) or error).partition("\n")[0].rstrip(".")
        raise HistoryUnavailable(f"Cannot use the queue: {cause}. Check its database.") from None
