"""A batch as text. A value in double quotes, with quotes and backslashes doubled, suits LOAD DATA and INSERT."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ladle.bisector import RowRejected
from ladle.destinations.mysql.dialect import base_type
from ladle.schema.cells import may_hold, per_distinct
from ladle.schema.columns import Column, Kind

FILE_FORMAT = r"""character set utf8mb4 fields terminated by ',' enclosed by '"' escaped by '\\'"""


class Lines(NamedTuple):
    text: pa.Array
    """One string for each row: a line of a file, or a comma and a tuple of an INSERT."""
    is_file: bool
    fault: RowRejected | None = None
    """The first row that the server would change without a word."""

    def parts(self, max_bytes: int) -> Iterator[tuple[int, memoryview]]:
        """Yield parts of up to that size, or of one row, each with the number of its first row."""
        _, offsets, data = self.text.buffers()
        ends, start = memoryview(offsets).cast("B").cast("i")[: len(self.text) + 1], 0
        while start < len(self.text):
            stop = max(start + 1, bisect_right(ends, ends[start] + max_bytes) - 1)
            yield start, memoryview(data)[ends[start] : ends[stop]]
            start = stop


def encode(columns: Sequence[Column], values: pa.RecordBatch, as_file: bool) -> Lines:
    if any(column.kind is Kind.BINARY or base_type(column) == "bit" for column in columns):
        as_file = False  # LOAD DATA has no spelling for bytes and bits
    row = pc.binary_join_element_wise(*map(_literals, columns, values.columns), ",")
    before, after = ("", "\n") if as_file else (",(", ")")
    return Lines(pc.binary_join_element_wise(before, row, after, ""), as_file)


def _literals(column: Column, cells: pa.Array) -> pa.Array:
    if column.kind is Kind.BINARY:
        texts = per_distinct(cells.cast(pa.binary()), lambda data: f"x'{data.hex()}'", pa.string())
    elif column.kind is Kind.BOOLEAN:
        texts = pc.if_else(cells, "1", "0")
    elif column.kind is Kind.INTEGER:
        texts = cells.cast(pa.string())
    elif column.kind is Kind.FLOAT:
        texts = cells.cast(pa.float64()).cast(pa.string())
    else:
        texts = (cells.cast(pa.timestamp("us")) if pa.types.is_timestamp(cells.type) else cells).cast(pa.string())
        if column.kind is Kind.DECIMAL and re.search("int|float|double", column.declared):
            texts = pc.replace_substring_regex(texts, r"\.0*$", "")
        for special in '"\\':
            if may_hold(texts, special.encode()):
                texts = pc.replace_substring(texts, special, special * 2)
        texts = pc.binary_join_element_wise('"', texts, '"', "")
    return texts.fill_null("NULL")
