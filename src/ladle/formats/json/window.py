"""A view that slides over a stream of text, and keeps what it passes until the chunk is cut."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import islice, repeat
from typing import BinaryIO

from ladle.bounded import map_threads
from ladle.formats.json.syntax import PastLimit
from ladle.messages import Option, Way
from ladle.units import KB, format_size

BLOCK_BYTES = 64 * KB
"""Records become Python objects this much at a time, which keeps those few and in the processor's cache."""
_FIRST_PIECES, _PIECE_BYTES = 16, 512 * KB


class Window:
    def __init__(self, pieces: Iterator[bytes], max_record: int) -> None:
        self.max_record = max_record
        self.passed = 0
        """Bytes since the last cut."""
        self._pieces = pieces
        self._behind: list[memoryview] = []
        self._text = b""
        self._at = 0

    def ahead(self, size: int) -> bytes:
        """Return the next `size` bytes, or fewer at the end, without advancing."""
        if (missing := self._at + size - len(self._text)) > 0:
            more = []
            while missing > 0 and (piece := next(self._pieces, None)):
                more.append(piece)
                missing -= len(piece)
            if more:
                self._let_go()
                self._text = b"".join([self._text, *more])
        return self._text[self._at : self._at + size]

    def block(self) -> bytes:
        """Return the next block, small enough that any whole record in it is within `max_record`."""
        return self.ahead(min(BLOCK_BYTES, self.max_record))

    def record(self, find_end: Callable[[bytes], int | None]) -> bytes | None:
        """Return the next record, even if it is longer than a block, or None if the text ends inside it."""
        size = 256
        while (end := find_end(text := self.ahead(size))) is None and len(text) == size <= self.max_record:
            size = min(4 * size, self.max_record + 1)
            del text
        if (len(text) if end is None else end) > self.max_record:
            raise PastLimit(
                f"is larger than {format_size(self.max_record)}. If it really is one record, raise ",
                Way("max_record"),
                " (and ",
                Option("memory"),
                " with it). If not, check that the file is whole, and its ",
                Option("format"),
            )
        return None if end is None else text[:end]

    def advance(self, size: int) -> None:
        self._at += size
        self.passed += size

    def cut(self) -> bytes:
        self._let_go()
        text, self._behind, self.passed = b"".join(self._behind), [], 0
        return text

    def _let_go(self) -> None:
        if self._at:
            self._behind.append(memoryview(self._text)[: self._at])
            self._text, self._at = self._text[self._at :], 0


def read_pieces(stream: BinaryIO) -> Generator[bytes, None, None]:
    """Yield the text in pieces. A long one is read, unpacked and hashed on a thread, while this one decodes it."""
    yield from islice(iter(partial(stream.read, BLOCK_BYTES), b""), _FIRST_PIECES)
    if piece := stream.read(BLOCK_BYTES):
        yield piece
        with closing(map_threads(stream.read, repeat(_PIECE_BYTES), limit=3, workers=1)) as pieces:
            yield from iter(pieces.__next__, b"")
