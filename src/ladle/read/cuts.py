"""Cuts an input into smaller chunks from where a transform makes so many rows of one that they do not fit."""

from collections.abc import Generator
from contextlib import closing
from typing import TypeVar

from ladle.checkpoints import Position
from ladle.errors import BadFile
from ladle.messages import Way
from ladle.read.input import Input, InputChunk

T = TypeVar("T")


class TooManyRows(Exception):
    """The rows that a chunk gives outgrow its share of the memory."""

    def __init__(self, records: int) -> None:
        self.records = records
        """The number of its first records whose rows would fit."""


class Recut(Exception):
    """The input is to be read again from `start`, where only that `share` of a chunk fit. None asks for full chunks."""

    def __init__(self, start: Position, share: float | None) -> None:
        self.start, self.share = start, share


class Cuts:
    """A commit needs a position, and only a chunk's end has one. So a chunk cannot be split once it is parsed."""

    def __init__(self, file: Input, start: Position, batch_bytes: int) -> None:
        self._file, self._start = file, start
        self._full_bytes = self._bytes = batch_bytes
        self._patience = 32
        """After this many small chunks the full size is tried again. It doubles, so that there are few passes."""
        self.is_due = True
        """Another pass is needed."""

    def until_recut(self, results: Generator[T, None, None]) -> Generator[T, None, None]:
        """Yield what a pass gives, up to the chunk at which the next one has to start."""
        try:
            yield from results
        except Recut as recut:
            self._resize(recut)
            self._start, self.is_due = recut.start, True

    def chunks(self) -> Generator[InputChunk, None, None]:
        """Yield the chunks of the pass that is due."""
        self.is_due = False
        with closing(self._file.chunks(self._start, self._bytes)) as chunks:
            if self._bytes == self._full_bytes:
                yield from chunks
            for number, chunk in enumerate(chunks):
                if number == self._patience:
                    raise Recut(chunk.start, None)
                yield chunk

    def _resize(self, recut: Recut) -> None:
        if recut.share is None:
            self._bytes, self._patience = self._full_bytes, 2 * self._patience
        elif self._bytes > 1:
            self._bytes = max(1, int(self._bytes * recut.share / 2))
        else:
            raise BadFile(
                f"The transform makes more rows than fit in memory of the records from line {recut.start.cursor.line:,}"
                f" of {self._file.name} on, which cannot be read in smaller parts. Raise ",
                Way("memory"),
                ".",
            )
