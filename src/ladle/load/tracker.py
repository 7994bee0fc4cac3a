"""Keeps the running totals of a load, and tells its watcher."""

import time
from collections.abc import Sequence

from ladle.checkpoints import Checkpoint, Position
from ladle.errors import Stopped
from ladle.load.estimate import Estimate
from ladle.read.input import Input
from ladle.report import Counts, Phase, Progress, Watcher
from ladle.sources import Source

_NOTICE_EVERY_SECONDS = 60
_MAX_NOTES = 50


class Tracker:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self.notes: list[str] = []
        self.drift: list[str] = []
        self.new_columns: list[str] = []
        self._earlier_files, self._estimate = Counts(), Estimate()
        self.staged_files = Counts()
        """What earlier files have put in the stage."""
        self.checkpoint: Checkpoint | None = None
        """The current file's checkpoint, as last committed."""
        self.saves = 0
        """A number that goes up whenever work is saved."""
        self._last_wait = ("", 0.0)

    def check_stop(self) -> None:
        if self._watcher.should_stop():
            raise Stopped("Stopped as asked.")

    def notice(self, message: str) -> None:
        self._watcher.notice(message)

    def note(self, *notes: str) -> None:
        """Keep something for the summary."""
        self.notes = list(dict.fromkeys([*self.notes, *notes]))[:_MAX_NOTES]

    def note_drift(self, *changes: str) -> None:
        self.drift = list(dict.fromkeys([*self.drift, *changes]))[:_MAX_NOTES]

    def waiting(self, what: str) -> None:
        self.check_stop()
        told, when = self._last_wait
        if what and (what != told or time.monotonic() - when > _NOTICE_EVERY_SECONDS):
            self._last_wait = what, time.monotonic()
            self.notice(f"Waiting for {what}.")

    def attempt_began(self, sources: Sequence[Source] = ()) -> None:
        self._earlier_files, self.staged_files, self._estimate = Counts(), Counts(), Estimate(sources)

    def file_ended(self, counts: Counts) -> None:
        self._earlier_files += counts

    def forget_checkpoint(self) -> None:
        """Keep a later failure's message from saying what the current file left in the table."""
        self.checkpoint = None

    def spooling(self, source: str, size: int) -> None:
        self.check_stop()
        self._watcher.progress(Progress(Phase.COMPARING, source, Counts(), 0, size, None))

    def comparing(self, file: Input) -> None:
        self.check_stop()
        self._progress(Phase.COMPARING, file, Counts(), 0, file.bytes_done())

    def surveying(self, file: Input, position: Position) -> None:
        """Report a survey that saves nothing."""
        self._progress(Phase.SURVEYING, file, Counts(), position.cursor.line, file.bytes_done(position))

    def reached(self, phase: Phase, file: Input, checkpoint: Checkpoint, position: Position | None = None) -> None:
        last, self.checkpoint, position = self.checkpoint, checkpoint, position or checkpoint.position
        if last and (last.id, last.step) != (checkpoint.id, checkpoint.step):
            self.saves += 1
        bytes_done, staged = file.bytes_done(position), checkpoint.counts.written - checkpoint.visible_rows
        self._estimate.advance(phase, file.source, checkpoint, bytes_done)
        self._progress(phase, file, checkpoint.counts, position.cursor.line, bytes_done, staged)

    def publishing(self, source: str, counts: Counts) -> None:
        self.check_stop()
        total = self._earlier_files + counts  # the staged files are in `counts`
        self._watcher.progress(Progress(Phase.PUBLISHING, source, total, 0, 0, None, staged=counts.written))

    def published(self, source: str, counts: Counts) -> None:
        self.staged_files = Counts()
        self._watcher.progress(Progress(Phase.PUBLISHING, source, self._earlier_files + counts, 0, 0, None))

    def _progress(self, phase: Phase, file: Input, counts: Counts, line: int, bytes_done: int, staged: int = 0) -> None:
        total, size = self._earlier_files + self.staged_files + counts, file.source.size
        overall = self.staged_files.written + staged, self._estimate.share, self._estimate.seconds_left()
        self._watcher.progress(Progress(phase, file.name, total, line, bytes_done, size, *overall))
