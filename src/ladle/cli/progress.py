"""Progress on standard error: a bar on a terminal, and a plain line now and then in a log."""

import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from ladle.cli.text import printable, say
from ladle.flows.paths import TypedPaths
from ladle.report import Phase, Progress
from ladle.runs import Display, beat_interval
from ladle.units import format_duration, format_size

FIRST_LINE_BEATS, MAX_LINE_BEATS = 5, 60


class Terminal(Display):
    """Plain lines for a log: the first after a few seconds, and then at intervals that grow to a minute."""

    def __init__(self, paths: TypedPaths) -> None:
        self._paths = paths
        self._first: Progress | None = None
        self._since = 0.0
        self._interval = FIRST_LINE_BEATS * beat_interval()
        self._due = time.monotonic() + self._interval

    def show(self, progress: Progress, memory: int) -> None:
        facts = self.figures(progress, memory)
        if time.monotonic() >= self._due:
            self._interval = min(2 * self._interval, MAX_LINE_BEATS * beat_interval())
            self._due = time.monotonic() + self._interval
            say(f"{heading(progress)}: {facts}")

    def tell(self, message: str) -> None:
        say(self._paths.restore(message))

    def close(self) -> None:
        """Remove the progress from the screen, if it is drawn in place."""

    def figures(self, progress: Progress, memory: int) -> str:
        """Return the amounts done and the rate, which counts only this attempt's work on this phase and file."""
        first, now = self._first, time.monotonic()
        if not first or not first.bytes_done or (first.phase, first.source) != (progress.phase, progress.source):
            first, self._first, self._since = progress, progress, now
        facts = amounts(progress)
        if (done := progress.bytes_done - first.bytes_done) > 0 and now > self._since:
            rate = done / (now - self._since)
            facts.append(f"{format_size(rate)}/s")
        if progress.seconds_left:
            facts.append(f"{format_duration(progress.seconds_left)} left")
        return ", ".join([*facts, f"memory {format_size(memory)}"] if memory else facts)


def amounts(progress: Progress) -> list[str]:
    reading = progress.phase in (Phase.COMPARING, Phase.SURVEYING)
    total = f" of {format_size(progress.bytes_total)}" if progress.bytes_total else ""
    rows = f"line {progress.line:,}" if reading else f"{progress.counts.read:,} rows"
    if progress.staged and not reading:
        rows += " staged" if progress.staged == progress.counts.written else f", {progress.staged:,} staged"
    return [rows, format_size(progress.bytes_done) + total]


def heading(progress: Progress) -> str:
    return f"{progress.phase} {PurePath(progress.source).name}".strip()


class Bar(Terminal):
    def __init__(self, paths: TypedPaths) -> None:
        from tqdm import tqdm

        super().__init__(paths)
        tqdm.monitor_interval = 0
        tqdm.set_lock(threading.RLock())  # its own lock is one between processes, which may start a helper process
        self._bar: Any = tqdm(
            file=sys.stderr, leave=False, dynamic_ncols=True, miniters=0, delay=0.1, bar_format="{desc}"
        )

    def show(self, progress: Progress, memory: int) -> None:
        bar, facts = self._bar, self.figures(progress, memory)
        # On a narrow terminal the figures count for more than the file's name.
        room = (bar.ncols or 80) - len(facts) - len(" 100%|12345| ")
        title = heading(progress) if len(heading(progress)) <= room else progress.phase[: max(0, room)]
        bar.set_description_str(printable(title), refresh=False)
        bar.total = None if progress.share is None else 1
        bar.bar_format = "{desc} {percentage:3.0f}%|{bar}| " + facts if bar.total else "{desc}: " + facts
        with suppress(OSError):
            bar.update((progress.share or 0) - bar.n)

    def tell(self, message: str) -> None:
        with suppress(OSError):
            self._bar.clear()
        super().tell(message)

    def close(self) -> None:
        with suppress(OSError):
            self._bar.close()


def open_display(paths: TypedPaths) -> Terminal:
    return Bar(paths) if sys.stderr and sys.stderr.isatty() and os.environ.get("TERM") != "dumb" else Terminal(paths)
