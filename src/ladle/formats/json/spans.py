"""Takes columns out of values that lie in one text, row after row, with a single copy of each value."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from ladle.schema.cells import as_bytes, borders_of, every_byte, may_hold, text_of

QUOTE = ord('"')


@dataclass
class Texts:
    """A column's values as they are written, but for the quotes around strings."""

    values: pa.Array
    heads: bytes
    """The first character of each, which tells its kind."""

    def where(self, heads: bytes) -> pa.Array:
        flags = bytearray(256)
        for head in heads:
            flags[head] = True
        return every_byte(self.heads.translate(flags)).cast(pa.bool_())

    @cached_property
    def escaped(self) -> pa.Array | None:
        """Which values hold a backslash, if any does."""
        return pc.match_substring(self.values, "\\") if may_hold(self.values, b"\\") else None


class Spans:
    def __init__(self, cells: pa.Array, margins: Sequence[tuple[int, int]]) -> None:
        """Each cell holds a value. For each column, `margins` tell how many bytes stand before and after it there."""
        self._text, self._width = cells.buffers()[2], len(margins)
        rows, borders = len(cells) // self._width, borders_of(cells)
        before, after = (_repeated(sizes, rows) for sizes in zip(*margins, strict=True))
        self._starts, self._ends = pc.add(borders[:-1], before), pc.subtract(borders[1:], after)

    def are_whole(self) -> bool:
        """Whether no value is empty, and each that opens a quote closes it. Nothing else here is safe without that."""
        sizes = pc.subtract(self._ends, self._starts)
        if pc.min(sizes).as_py() < 1:
            return False
        tails = every_byte(self._text).take(pc.subtract(self._ends, pa.scalar(1, pa.int32())))
        is_closed = pc.equal(tails, pa.scalar(QUOTE, pa.uint8())).cast(pa.int32())
        return bool(is_closed == self._quotes and pc.min(pc.subtract(sizes, is_closed)).as_py() > 0)

    def gaps(self) -> memoryview:
        """All that stands between the values."""
        spans = self._in_turns(self._starts, self._ends)
        return text_of(spans.take(pa.arange(1, len(spans), 2)))

    def columns(self) -> Iterator[Texts]:
        heads, step = as_bytes(self._heads), 2 * self._width
        values = self._in_turns(pc.add(self._starts, self._quotes), pc.subtract(self._ends, self._quotes))
        for at in range(0, step, 2):
            # A row that is alone may be too large to copy.
            column = values.slice(at, 1) if len(values) < step else values.take(pa.arange(at, len(values), step))
            yield Texts(column, heads[at // 2 :: self._width])

    @cached_property
    def _heads(self) -> pa.Array:
        return every_byte(self._text).take(self._starts)

    @cached_property
    def _quotes(self) -> pa.Array:
        """How many stand on either side of each value."""
        return pc.equal(self._heads, pa.scalar(QUOTE, pa.uint8())).cast(pa.int32())

    def _in_turns(self, starts: pa.Array, ends: pa.Array) -> pa.Array:
        """Those spans of the text, at the even places of an array that has what lies between them at the odd ones."""
        pairs = pc.add(pc.shift_left(ends.cast(pa.int64()), 32), starts)  # two little-endian offsets in each
        return pa.Array.from_buffers(pa.binary(), 2 * len(pairs) - 1, [None, pairs.buffers()[1], self._text])


def _repeated(numbers: Sequence[int], times: int) -> pa.Array:
    return pa.Array.from_buffers(pa.int32(), len(numbers) * times, [None, pa.py_buffer(array("i", numbers) * times)])
