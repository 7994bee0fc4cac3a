"""An attempt's heartbeat: it stores progress and memory, hears requests to stop, and notices a stall."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Self

from ladle.errors import LadleError
from ladle.flows.flow import Flow
from ladle.messages import Text
from ladle.report import Phase, Progress, Watcher
from ladle.runs.alerts.events import stalled
from ladle.runs.alerts.sender import send_alerts
from ladle.runs.history import History, Run, as_json
from ladle.runs.history.attempts import hold_attempt, update_attempt
from ladle.runs.history.records import Sample
from ladle.runs.history.runs import get_run, is_asked_to_stop
from ladle.runs.settings import beat_interval, stall_after
from ladle.units import MB

MAX_SAMPLES = 120
_SMALL_FILE_BYTES = 4 * MB
"""Such a file may be written together with others, and then reports only once."""


class Display:
    """What a person sees of a supervised load. Its methods are called from any thread."""

    def show(self, progress: Progress, memory: int) -> None: ...

    def tell(self, message: str) -> None: ...


class LogDisplay(Display):
    def __init__(self, run: Run, log: Callable[[str], None]) -> None:
        self._run, self._log = run, log

    def tell(self, message: str) -> None:
        self._log(self._run.public(message))


class Heartbeat(Watcher):
    """The load reports to it from any thread, and never waits for the history. It takes secrets out of the reports."""

    def __init__(self, history: History, run: Run, flow: Flow, display: Display) -> None:
        self.history, self.run, self.number = history, run, run.attempts[-1].number
        self.flow, self.display = flow, display
        self.latest, self.memory, self.peak_memory = run.progress, 0, 0
        self.displaced = False
        """It was given up for lost, and the run has continued without it."""
        self._asked_to_stop = False
        self._notice: str | None = None
        self._series = Series(run.attempts[-1].started, beat_interval(), run.counts.read)
        self._last_change, self._stall_announced = time.monotonic(), False
        self._done = threading.Event()

    def __enter__(self) -> Self:
        self.every(beat_interval(), self._beat)
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def every(self, seconds: float, task: Callable[[], None]) -> None:
        """Repeat a task on a thread of its own until the attempt's work is over."""

        def repeat() -> None:
            while not self._done.wait(seconds):
                with suppress(LadleError):  # the load continues without its history, and the next round tries again
                    task()

        threading.Thread(target=repeat, name=f"heartbeat-{self.run.id}", daemon=True).start()

    def progress(self, progress: Progress) -> None:
        progress = replace(progress, source=self.flow.public_source(progress.source))
        self.display.show(progress, self.memory)
        # While it compares files, a load does not know yet what earlier attempts have committed.
        if progress.phase is Phase.COMPARING and self.latest and self.latest.counts.read > progress.counts.read:
            progress = replace(progress, counts=self.latest.counts, staged=self.latest.staged)
        if progress != self.latest:
            self._last_change, self._notice = time.monotonic(), None
        self.latest = progress
        self._series.add_progress(progress)

    def notice(self, message: str) -> None:
        text = Text(self.flow.without_secrets(message), surface=self.run.surface)
        self._notice = self.run.public(text)
        self.display.tell(text)

    def should_stop(self) -> bool:
        return self._asked_to_stop or self.displaced

    def measured(self, memory: int) -> None:
        self.memory, self.peak_memory = memory, max(memory, self.peak_memory)
        self._series.add_memory(memory)

    def store(self, *, final: bool) -> bool:
        """Write the latest figures to the history, and return whether the attempt is still open there."""
        now = self.history.now()
        columns = {"progress": as_json(self.latest), "memory": self.memory, "peak_memory": self.peak_memory}
        if self._series.sample(now, force=final) or final:
            columns["samples"] = as_json(self._series.samples)
        return update_attempt(self.history, self.run.id, self.number, beat=now, notice=self._notice, **columns)

    def _beat(self) -> None:
        if not self.store(final=False) and not self._done.is_set():
            self.displaced = not hold_attempt(self.history, self.run.id, self.number)
        self._asked_to_stop = is_asked_to_stop(self.history, self.run.id)
        # The monotonic clock stands still while the machine sleeps.
        if (idle := time.monotonic() - self._last_change) > stall_after() and not self._stall_announced:
            stalled(self.history, get_run(self.history, self.run.id), idle)
            self._stall_announced = True
            threading.Thread(target=send_alerts, args=[self.history], daemon=True).start()


class Series:
    """A list of samples. When it is full, neighbours merge, keeping their peak memory, and the interval doubles."""

    def __init__(self, start: float, interval: float, earlier_rows: int = 0) -> None:
        self.samples: list[Sample] = []
        self._since, self._interval, self._earlier_rows = start, interval, earlier_rows
        self._memory = self._rows = self._bytes = 0
        self._before: Progress | None = None

    def add_memory(self, memory: int) -> None:
        self._memory = max(self._memory, memory)

    def add_progress(self, progress: Progress) -> None:
        before, self._before = self._before or progress, progress
        # Any other step may bring the rows that earlier attempts committed.
        if before.phase is Phase.WRITING and before.source == progress.source:
            self._rows += max(0, progress.counts.read - before.counts.read)
        elif progress.phase is Phase.WRITING and 0 < (progress.bytes_total or 0) <= _SMALL_FILE_BYTES:
            self._rows += max(0, progress.counts.read - max(before.counts.read, self._earlier_rows))
        # The step from a file's start may be a seek to the checkpoint.
        if before.bytes_done and (progress.phase, progress.source) == (before.phase, before.source):
            self._bytes += max(0, progress.bytes_done - before.bytes_done)

    def sample(self, now: float, *, force: bool = False) -> bool:
        """Close the current interval if it is over, and return whether it was."""
        seconds = now - self._since
        if seconds <= 0 or (seconds < self._interval and not force):
            return False
        if seconds < self._interval and self.samples:  # one commit in so short a time would make a spike
            last = self.samples.pop()
            self._rows += round(last.rows_per_second * self._interval)
            self._bytes += round(last.bytes_per_second * self._interval)
            self._memory, seconds = max(self._memory, last.memory), seconds + self._interval
        if len(self.samples) == MAX_SAMPLES:
            self.samples = list(map(_merged, self.samples[::2], self.samples[1::2]))
            self._interval *= 2
        rates = round(self._rows / seconds, 1), round(self._bytes / seconds)
        self.samples.append(Sample(round(now, 3), self._memory, *rates))
        self._since, self._memory, self._rows, self._bytes = now, 0, 0, 0
        return True


def _merged(first: Sample, second: Sample) -> Sample:
    rows, size = first.rows_per_second + second.rows_per_second, first.bytes_per_second + second.bytes_per_second
    return Sample(second.at, max(first.memory, second.memory), round(rows / 2, 1), round(size / 2))
