"""The text of a workbook's cells. Most of it is in one table for all sheets, which can be far larger than memory."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from ladle.formats.spans import running_total, take_spans
from ladle.formats.spool import spool
from ladle.formats.xlsx.markup import MAX_CELL_LENGTH, Attributes, Markup, blocks, cell_too_long
from ladle.formats.xlsx.plain import cut_strings
from ladle.formats.xlsx.raw import unescape
from ladle.schema.cells import bounds, text_of
from ladle.units import MB

_MAX_FIRST_BYTES = 7 * MB
HELD_BYTES = _MAX_FIRST_BYTES + 2 * MB
"""The most memory held by the first strings and the two spool files."""
_OFFSET_BYTES = 8
_MAX_WASTED_BYTES = MB
"""How much is read between the spans that are wanted, to save calls."""


class RichText(Markup):
    """Gathers the runs of one string, without the reading aids that Japanese workbooks add."""

    def __init__(self) -> None:
        super().__init__()
        self.string = ""
        self.phonetic = False

    def start(self, name: str, attributes: Attributes) -> None:
        self.depth += 1
        self.text.clear()
        if self.local[name] == "rPh":
            self.phonetic = True

    def end(self, name: str) -> None:
        self.depth -= 1
        local = self.local[name]
        if local == "t" and not self.phonetic:
            self.string += "".join(self.text)
            if len(self.string) > MAX_CELL_LENGTH:
                raise cell_too_long()
        elif local == "rPh":
            self.phonetic = False
        elif local in ("si", "is"):
            self.found(unescape(self.string))
            self.string = ""
        self.text.clear()

    @property
    def is_between_items(self) -> bool:
        return super().is_between_items and not self.string and not self.phonetic

    def found(self, string: str) -> None:
        raise NotImplementedError


class TooMuchText(Exception):
    """The shared strings are too long to fetch at once."""


class SharedStrings(RichText):
    """The shared strings, read only as far as cells refer to them, so that a look at the top of a sheet is quick.

    They are listed in the order of first use, so those that recur come early. The first stay in memory, and the rest,
    which are mostly fetched in their order, are spooled.
    """

    def __init__(self, part: IO[bytes] | None) -> None:
        super().__init__()
        self._batches = self._read(part) if part else iter(())
        self._first = pa.array([], pa.string())
        self._spooled = _SpooledStrings()
        self._found: list[str] = []

    @property
    def count(self) -> int:
        """How many have been read so far."""
        return len(self._first) + self._spooled.count

    def fetch(self, indexes: pa.Array, max_bytes: int) -> pa.Array:
        """Return the strings at these distinct indexes. Raises `TooMuchText` rather than read more than `max_bytes`."""
        least, most = bounds(indexes)
        self.read_past(most)
        if least < 0 or most >= self.count:
            raise ValueError(f"a cell refers to shared string {least if least < 0 else most}, which is not there")
        if most < (held := len(self._first)):
            return self._first.take(indexes)
        order = pc.sort_indices(indexes)
        rising = indexes.take(order)
        early = pc.less(rising, held).true_count
        parts = [self._first.take(rising[:early]), self._spooled.fetch(pc.subtract(rising[early:], held), max_bytes)]
        return pa.concat_arrays(parts).take(pc.inverse_permutation(order.view(pa.int64())))

    def end(self, name: str) -> None:
        super().end(name)
        if self.depth == 1:
            self.end_item(name)

    def found(self, string: str) -> None:
        self._found.append(string)

    def close(self) -> None:
        self._spooled.close()

    def read_past(self, index: float) -> None:
        while self.count <= index and (strings := next(self._batches, None)) is not None:
            if not self._spooled.count and self._first.nbytes + strings.nbytes <= _MAX_FIRST_BYTES:
                self._first = pa.concat_arrays([self._first, strings])
            else:
                self._spooled.extend(strings)

    def _read(self, part: IO[bytes]) -> Iterator[pa.Array]:
        for block in blocks(part, "si"):
            if not self.is_between_items or (strings := cut_strings(block)) is None:
                self.feed(block.xml)
                strings, self._found = pa.array(self._found, pa.string()), []
            yield strings
        self.finish()
        yield pa.array(self._found, pa.string())


class _SpooledStrings:
    """A list of strings in two temporary files: one of their text, and one of their borders in that."""

    def __init__(self) -> None:
        self._texts, self._borders = spool(MB), spool(MB)
        self._borders.write(bytes(_OFFSET_BYTES))
        self.count = self._size = 0

    def extend(self, strings: pa.Array) -> None:
        self._texts.seek(self._size)
        self._borders.seek((self.count + 1) * _OFFSET_BYTES)
        ends = pc.add(running_total(pc.binary_length(strings))[1:], self._size)
        self._borders.write(ends.buffers()[1][: _OFFSET_BYTES * len(ends)])
        self._size += self._texts.write(text_of(strings))
        self.count += len(strings)

    def fetch(self, indexes: pa.Array, max_bytes: int) -> pa.Array:
        """Return the strings at these distinct, rising indexes."""
        entries = pc.multiply(indexes, _OFFSET_BYTES)
        data, places = _read_spans(self._borders, entries, pc.add(entries, 2 * _OFFSET_BYTES))
        borders = pa.Array.from_buffers(pa.int64(), data.size // _OFFSET_BYTES, [None, data])
        places = pc.divide(places, _OFFSET_BYTES)
        starts, ends = borders.take(places), borders.take(pc.add(places, 1))
        sizes = pc.subtract(ends, starts)
        if pc.sum(sizes).as_py() > max_bytes:
            raise TooMuchText
        data, places = _read_spans(self._texts, starts, ends)
        return take_spans(data, places.cast(pa.int32()), pc.add(places, sizes).cast(pa.int32())).view(pa.string())

    def close(self) -> None:
        self._texts.close()
        self._borders.close()


def _read_spans(file: IO[bytes], starts: pa.Array, ends: pa.Array) -> tuple[pa.Buffer, pa.Array]:
    """Return bytes that hold all the spans, and where each starts in them. Near ones are read together."""
    is_far = pc.greater(pc.subtract(starts[1:], ends[:-1]), _MAX_WASTED_BYTES // len(starts))
    firsts = pa.concat_arrays([starts[:1], starts[1:].filter(is_far)])
    sizes = pc.subtract(pa.concat_arrays([ends[:-1].filter(is_far), ends[-1:]]), firsts)
    parts = []
    for first, size in zip(firsts.to_pylist(), sizes.to_pylist(), strict=True):
        file.seek(first)
        parts.append(file.read(size))
    shifts = pc.subtract(firsts, running_total(sizes)[:-1])
    return pa.py_buffer(b"".join(parts)), pc.subtract(starts, shifts.take(running_total(is_far)))
