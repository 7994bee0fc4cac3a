"""The records of one chunk, split into their values' texts."""

import re
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from itertools import islice, pairwise
from operator import attrgetter
from typing import ClassVar, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ladle.formats.base import Reject
from ladle.formats.json.columns import Spans, Texts
from ladle.formats.json.uniform import FLAT_RECORD
from ladle.formats.spans import running_total
from ladle.schema.cells import as_array

END_OF_VALUE = b"\0"
ABSENT = b"\x01"
"""May stand for the value of a key that a record lacks. No JSON text holds these two bytes."""


class Rows(NamedTuple):
    sizes: Sequence[int]
    """The number of values in each row."""
    columns: Sequence[int]
    """The column of each value."""
    values: bytes
    """The values, with END_OF_VALUE between them."""


@dataclass(slots=True)
class Block:
    """The offset and lengths of adjacent records."""

    first_record: int
    offset: int
    lengths: Sequence[int] | int
    """For whole lines, just their size in all."""
    starts: Sequence[int] = ()
    ends: Sequence[int] = ()

    def span(self, record: int, text: bytes, gap: re.Pattern[bytes]) -> tuple[int, int]:
        if not self.starts:
            starts, ends, end = array("Q"), array("Q"), self.offset
            for length in self._each_length(text):
                starts.append(between.end() if (between := gap.match(text, end)) else end)
                ends.append(end := starts[-1] + length)
            self.starts, self.ends = starts, ends
        return self.starts[record], self.ends[record]

    def _each_length(self, text: bytes) -> Iterable[int]:
        if isinstance(self.lengths, int):
            return map(len, BytesIO(text[self.offset : self.offset + self.lengths]))
        return self.lengths


@dataclass
class Batch:
    copies: ClassVar[int] = 2
    """The records are held as text, and once more as their values' texts."""
    values: list[bytes] = field(default_factory=list)
    """The values that the rows have, in the file's order, in runs with END_OF_VALUE between them."""
    value_columns: "array[int]" = field(default_factory=lambda: array("I"))
    row_sizes: "array[int]" = field(default_factory=lambda: array("I"))
    records: int = 0
    left_out: dict[int, str | None] = field(default_factory=dict)
    """For each record that is no row, why it is rejected, or None if it is skipped."""
    blocks: list[Block] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return len(self.row_sizes)

    def add(self, rows: Rows) -> None:
        self.row_sizes.extend(rows.sizes)
        self.value_columns.extend(rows.columns)
        self.values.append(rows.values)

    def columns(self) -> Iterator[tuple[int, Texts]]:
        """Yield the number and the values of each column that these records have."""
        if not (rows := self.rows):
            return
        self.values = [END_OF_VALUE.join(self.values)]
        spans = Spans(pc.split_pattern(as_array(self.values[0]), END_OF_VALUE).values, [(0, 0)])
        columns = _numbers(self.value_columns)
        order = pc.sort_indices(columns)
        if ABSENT in self.values[0]:
            order = order.filter(pc.not_equal(spans.heads, pa.scalar(ord(ABSENT), pa.uint8())).take(order))
        runs = pc.run_end_encode(columns.take(order))
        borders, sparse = pairwise([0, *runs.run_ends.to_pylist()]), dict[int, pa.Array]()
        for number, (start, end) in zip(runs.values.to_pylist(), borders, strict=True):
            if end - start == rows:
                yield number, spans.pick(order.slice(start, rows))
            else:
                sparse[number] = order.slice(start, end - start)
        if sparse:  # all at once, since there may be many with few values each
            lists = pa.LargeListArray.from_arrays(running_total(_numbers(self.row_sizes)), columns)
            texts, start = spans.pick(indexes := pa.concat_arrays(sparse.values())), 0
            row_of = lists.value_parent_indices().take(indexes).cast(pa.int32())
            for number, size in zip(sparse, map(len, sparse.values()), strict=True):
                yield (
                    number,
                    Texts(
                        texts.values.slice(start, size), texts.heads[start : start + size], row_of.slice(start, size)
                    ),
                )
                start += size

    def span(self, record: int, text: bytes, gap: re.Pattern[bytes]) -> tuple[int, int]:
        """Return a record's start and end in the chunk's text."""
        block = self.blocks[bisect_right(self.blocks, record, key=attrgetter("first_record")) - 1]
        return block.span(record - block.first_record, text, gap)


def _numbers(numbers: "array[int]") -> pa.Array:
    return pa.Array.from_buffers(pa.uint32(), len(numbers), [None, pa.py_buffer(numbers)])


@dataclass(frozen=True)
class UniformBatch:
    """Records that fit a template. They run from `offset` to the end of the chunk's text."""

    offset: int
    texts: dict[int, Texts]
    """The values, by column number."""
    rows: int
    copies: ClassVar[int] = 1
    left_out: ClassVar[dict[int, str | None]] = {}
    _spans: list[tuple[int, int]] = field(default_factory=list)

    def columns(self) -> Iterable[tuple[int, Texts]]:
        return self.texts.items()

    def span(self, record: int, text: bytes, gap: re.Pattern[bytes]) -> tuple[int, int]:
        spans = self._spans
        further = FLAT_RECORD.finditer(text, spans[-1][1] if spans else self.offset)
        spans += (found.span() for found in islice(further, max(0, record + 1 - len(spans))))
        return spans[record]


class TextLocations:
    def __init__(
        self, text: bytes, first_line: int, batch: Batch | UniformBatch, gap: re.Pattern[bytes], line_break: bytes
    ) -> None:
        self.text, self.first_line, self.batch = text, first_line, batch
        self._gap, self._line_break = gap, line_break
        self._rows_before_each_left_out = [record - count for count, record in enumerate(batch.left_out)]
        self._last_asked = (0, first_line)
        self.rows = 0
        """The number of rows, once the chunk is parsed."""

    def lines(self) -> pa.Array:
        return pa.array(map(self.line, range(self.rows)), pa.int64())

    def line(self, row: int) -> int:
        return self._line_at(self._span(row)[0])

    def raw(self, row: int) -> str:
        start, end = self._span(row)
        return self.text[start:end].decode().rstrip()

    def reject(self, record: int, reason: str) -> Reject:
        start, end = self.batch.span(record, self.text, self._gap)
        return Reject(self._line_at(start), reason, self.text[start:end].decode().rstrip("\r\n"))

    def _span(self, row: int) -> tuple[int, int]:
        record = row + bisect_right(self._rows_before_each_left_out, row)
        return self.batch.span(record, self.text, self._gap)

    def _line_at(self, offset: int) -> int:
        known, line = self._last_asked
        count = self.text.count
        line += count(self._line_break, known, offset) - count(self._line_break, offset, known)
        self._last_asked = (offset, line)
        return line
