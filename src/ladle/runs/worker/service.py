"""A worker: it does queued loads, fires schedules, watches folders, and notices what has died."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ladle.errors import LadleError, UsageError
from ladle.runs.alerts.sender import send_alerts
from ladle.runs.history import History, HistoryUnavailable, Process, open_history
from ladle.runs.history.queue import COMMON_QUEUE, has_work, prune_workers, remove_worker, store_worker_beat
from ladle.runs.settings import beat_interval
from ladle.runs.supervisor.maintenance import maintain, maintain_and_send
from ladle.runs.supervisor.signals import Stop
from ladle.runs.worker import spool
from ladle.runs.worker.dispatch import Queue
from ladle.runs.worker.lane import log_state, work_through_lane
from ladle.runs.worker.reloader import FlowReloader
from ladle.runs.worker.scheduler import fire_schedules
from ladle.runs.worker.watching import Watch
from ladle.units import counted

log = logging.getLogger("ladle.worker")
SWEEP_SECONDS = 600


class Worker:
    def __init__(self, history: History, reloader: FlowReloader, stop: Stop) -> None:
        self._history, self._stop = history, stop
        self._id = os.urandom(6).hex()
        self._queues = sorted({COMMON_QUEUE, spool.upload_queue(history)})
        self.reloader = reloader
        self._closing = threading.Event()
        self._tasks: list[threading.Thread] = []
        self._errors: dict[str, str] = {}

    def has_work(self) -> bool:
        """Return whether any worker has work, since another's run may yet need taking over."""
        with suppress(HistoryUnavailable):
            return any(has_work(self._history, queue) for queue in self._queues)
        return True

    def is_sound(self) -> bool:
        """Return whether its last beat and its last look at the queue went through."""
        return not self._errors.keys() & {"beat", "feed"}

    @contextmanager
    def working(self) -> Iterator[None]:
        """Work while the block lasts. At its end, running loads stop at a batch boundary and go back to the queue."""
        history, beat = self._history, beat_interval()
        store_worker_beat(history, self._id, self._queues)
        self._every(beat, "beat", lambda: store_worker_beat(history, self._id, self._queues))
        queue, watch = None, Watch(history)
        try:
            queue = Queue(
                history, self._id, self._queues, lambda run_id: work_through_lane(history, run_id, self._stop)
            )
            self._every(beat / 4, "feed", queue.feed)
            self._every(beat, "maintain", lambda: self._maintain(queue))
            self._every(beat, "send", lambda: send_alerts(history))
            self._every(beat, "schedule", lambda: fire_schedules(history, self.reloader.current().unattended))
            self._every(beat, "watch", lambda: watch.look(self.reloader.current().unattended))
            self._every(SWEEP_SECONDS, "prune", lambda: prune_workers(history))
            self._every(SWEEP_SECONDS, "sweep", lambda: spool.sweep(history))
            flows = counted(len(self.reloader.current().unattended), "flow")
            log.info("Ready: %s. It does queued loads, and runs %s by clock or watch.", Process.current(), flows)
            yield
        finally:
            self._stop.ask("Its worker was stopped.")
            if queue:
                queue.close()
            self._closing.set()
            deadline = time.monotonic() + 1
            for task in self._tasks:
                task.join(max(0, deadline - time.monotonic()))
            with suppress(HistoryUnavailable):
                remove_worker(history, self._id)

    def _maintain(self, queue: Queue) -> None:
        try:
            for run in maintain(self._history):
                log_state(run)
        finally:
            queue.take_over()

    def _every(self, seconds: float, name: str, task: Callable[[], object]) -> None:
        """Repeat a task on its own thread, so that a slow one, such as a listing, holds up no other."""

        def repeat() -> None:
            while not self._closing.is_set():
                try:
                    if not self._stop or name in ("beat", "send"):
                        task()
                    if self._errors.pop(name, None) and not self._errors:
                        log.info("All is well again.")
                except Exception as error:
                    if str(error) not in list(self._errors.values()) and not self._stop:
                        log.error("%s", error, exc_info=not isinstance(error, LadleError))
                    self._errors[name] = str(error)
                self._closing.wait(seconds)

        self._tasks.append(threading.Thread(target=repeat, name=f"ladle-{name}", daemon=True))
        self._tasks[-1].start()


@contextmanager
def running_worker(
    find_file: Callable[[], Path | None], stop: Stop | None = None, *, needs_a_flow: bool = False
) -> Iterator[Worker]:
    """Run a worker on threads of this process while the block lasts. Enter it outside any event loop.

    `find_file` gives the flows' file. It is asked until there is one. With `needs_a_flow`, a file whose
    flows are all faulty is refused.
    """
    with open_history() as history:
        try:
            worker = Worker(
                history, FlowReloader(history, find_file, needs_a_flow=needs_a_flow), Stop() if stop is None else stop
            )
        except UsageError:  # a service that restarts in vain may be all that is left to tell of a missed schedule
            maintain_and_send(history)
            raise
        with worker.working():
            yield worker
