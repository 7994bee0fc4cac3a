"""Splits a text of JSON values into columns with a single copy of each value, and converts them to Arrow types."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ladle.bounded import chunks
from ladle.formats.json.syntax import MAX_DEPTH, TooDeep, value_end
from ladle.formats.spans import in_turns, running_total
from ladle.schema.cells import (
    as_bytes,
    borders_of,
    every_byte,
    joined,
    may_hold,
    split_evenly,
    text_of,
    try_cast,
)
from ladle.schema.origin import Origin, with_non_strings
from ladle.schema.typed_numbers import with_typed_numbers

QUOTE = ord('"')
_NULL = b"n"
_NUMBERS = b"-0123456789"
_ALIKE, _MAX_TOGETHER = (b'"', b"tf", _NUMBERS), 128
"""Sparse columns whose values start with the same of these are typed together, since each has too few for a call."""
_decode_strings = msgspec.json.Decoder(list[str]).decode


@dataclass
class Texts:
    """A column's values as they are written, but for the quotes around strings."""

    values: pa.Array
    heads: bytes
    """The first character of each value, which tells its kind."""
    rows: pa.Array | None = None
    """The row of each value, if some rows lack the key."""

    def where(self, heads: bytes) -> pa.Array:
        flags = bytearray(256)
        for head in heads:
            flags[head] = True
        return every_byte(self.heads.translate(flags)).cast(pa.bool_())

    @cached_property
    def escaped(self) -> pa.Array | None:
        """A mask of the values that hold a backslash, or None if none does."""
        return pc.match_substring(self.values, "\\") if may_hold(self.values, b"\\") else None


class Spans:
    def __init__(self, cells: pa.Array, margins: Sequence[tuple[int, int]]) -> None:
        """Each cell holds a value. For each column, `margins` tell how many bytes stand before and after it there."""
        self._text, self._width = cells.buffers()[2], len(margins)
        rows, borders = len(cells) // self._width, borders_of(cells)
        before, after = (_repeated(sizes, rows) for sizes in zip(*margins, strict=True))
        self._starts, self._ends = pc.add(borders[:-1], before), pc.subtract(borders[1:], after)

    def are_whole(self) -> bool:
        """Return whether no value is empty or lacks its closing quote. The other methods are safe only then."""
        sizes = pc.subtract(self._ends, self._starts)
        if pc.min(sizes).as_py() < 1:
            return False
        tails = every_byte(self._text).take(pc.subtract(self._ends, pa.scalar(1, pa.int32())))
        is_closed = pc.equal(tails, pa.scalar(QUOTE, pa.uint8())).cast(pa.int32())
        return bool(is_closed == self._quotes and pc.min(pc.subtract(sizes, is_closed)).as_py() > 0)

    def gaps(self) -> memoryview:
        """Return all the text between the values."""
        spans = in_turns(self._text, self._starts, self._ends)
        return text_of(spans.take(pa.arange(1, len(spans), 2)))

    def columns(self) -> Iterator[Texts]:
        heads, step = as_bytes(self.heads), 2 * self._width
        for at in range(0, step, 2):
            yield Texts(self._take(pa.arange(at, len(self._unquoted), step)), heads[at // 2 :: self._width])

    def pick(self, indexes: pa.Array) -> Texts:
        return Texts(self._take(pc.add(indexes, indexes)), as_bytes(self.heads.take(indexes)))

    def _take(self, places: pa.Array) -> pa.Array:
        # A value that is alone may be too large to copy.
        return self._unquoted.slice(places[0].as_py(), 1) if len(places) == 1 else self._unquoted.take(places)

    @cached_property
    def _unquoted(self) -> pa.Array:
        return in_turns(self._text, pc.add(self._starts, self._quotes), pc.subtract(self._ends, self._quotes))

    @cached_property
    def heads(self) -> pa.Array:
        return every_byte(self._text).take(self._starts)

    @cached_property
    def _quotes(self) -> pa.Array:
        """The number of quotes on either side of each value: 0 or 1."""
        return pc.equal(self.heads, pa.scalar(QUOTE, pa.uint8())).cast(pa.int32())


def _repeated(numbers: Sequence[int], times: int) -> pa.Array:
    return pa.Array.from_buffers(pa.int32(), len(numbers) * times, [None, pa.py_buffer(array("i", numbers) * times)])


class _Column(NamedTuple):
    number: int
    values: pa.Array
    origin: Origin | None
    heads: pa.Array | None = None
    """The first character of each value, if they are of several kinds."""

    def field(self, name: str) -> pa.Field:
        field = self.origin.field(name) if self.origin else pa.field(name, self.values.type)
        if self.heads is None:
            return field
        field = with_typed_numbers(field, self.values, self.values.filter(pc.is_in(self.heads, every_byte(_NUMBERS))))
        return with_non_strings(field, pc.not_equal(self.heads, pa.scalar(QUOTE, pa.uint8())))


def to_rows(texts: Iterable[tuple[int, Texts]], names: Sequence[str], rows: int) -> pa.RecordBatch:
    """Return the rows as a batch. `texts` holds each column's number and values."""
    columns, sparse = list[_Column](), defaultdict(list)
    for number, column in texts:
        kinds = column.heads.translate(None, _NULL)
        if column.rows is None:
            columns.append(_Column(number, *_typed(column)))
        elif kinds and (heads := next((heads for heads in _ALIKE if not kinds.translate(None, heads)), None)):
            sparse[heads, heads is _NUMBERS and may_hold(column.values, b".")].append((number, column))
        else:
            columns += _spread([(number, column)], rows)
    for (_, have_fractions), alike in sparse.items():
        for group in chunks(alike, _MAX_TOGETHER):
            spread = _spread(group, rows)
            if spread[0].origin is Origin.CANONICAL and not have_fractions:  # as for 1e5, but the others are integers
                spread = [_spread([one], rows)[0] for one in group]
            columns += spread
    columns.sort()
    fields = (column.field(names[column.number]) for column in columns)
    return pa.record_batch([column.values for column in columns], pa.schema(fields))


def _spread(group: Sequence[tuple[int, Texts]], rows: int) -> list[_Column]:
    """Type columns that some rows lack as if they were one, and put nulls in those rows."""
    numbers, texts = zip(*group, strict=True)
    places = pa.concat_arrays(each.rows for each in texts)
    heads = b"".join(each.heads for each in texts)
    values, origin, mixed = _typed(Texts(pa.concat_arrays(each.values for each in texts), heads, places))
    if len(group) > 1:
        lists = pa.LargeListArray.from_arrays(running_total(pa.array(len(each.heads) for each in texts)), places)
        places = pc.add(pc.multiply(lists.value_parent_indices(), rows), places).cast(pa.int32())
    order = pc.inverse_permutation(places, max_index=rows * len(group) - 1)
    if mixed is not None:  # such a column is alone in its group
        return [_Column(numbers[0], values.take(order), origin, mixed.take(order))]
    return list(map(_Column, numbers, split_evenly(values.take(order), len(group)), repeat(origin)))


def _typed(texts: Texts) -> tuple[pa.Array, Origin | None, pa.Array | None]:
    """Return the last three fields of a `_Column`."""
    kinds = texts.heads.translate(None, _NULL)

    def only(heads: bytes) -> bool:
        return not kinds.translate(None, heads)

    def with_nulls(values: pa.Array) -> pa.Array:
        if len(kinds) == len(values):
            return values.view(pa.string())
        return pc.if_else(texts.where(_NULL), None, values.view(pa.string()))

    if not kinds:
        return pa.nulls(len(texts.values)), None, None
    if only(b'"'):
        return with_nulls(_unescaped(texts.values, texts.escaped)), Origin.LITERAL, None
    if only(b"tf"):
        truths = texts.where(b"t")
        return truths if len(kinds) == len(truths) else pc.if_else(texts.where(_NULL), None, truths), None, None
    if only(_NUMBERS + b"NItf"):
        values = with_nulls(texts.values)
        integers = _integers(values) if only(_NUMBERS) else None
        return (values, Origin.CANONICAL, None) if integers is None else (integers, None, None)
    values = texts.values
    _check_depth(texts)
    if b'"' in kinds and texts.escaped is not None:
        values = _unescaped(values, pc.and_(texts.escaped, texts.where(b'"')))
    if only(b"[{"):
        return with_nulls(values), Origin.JSON, None
    return with_nulls(values), Origin.LITERAL, every_byte(texts.heads)


def _integers(numbers: pa.Array) -> pa.Array | None:
    """Return the numbers as int64, or None unless each would be written back as it is."""
    return None if may_hold(numbers, b".") or may_hold(numbers, b"-0") else try_cast(numbers, pa.int64())


def _unescaped(strings: pa.Array, escaped: pa.Array | None) -> pa.Array:
    if escaped is None or not escaped.true_count:
        return strings
    if escaped.false_count:
        return pc.replace_with_mask(strings, escaped, _decoded(strings.filter(escaped)))
    return _decoded(strings)


def _decoded(strings: pa.Array) -> pa.Array:
    return pa.array(_decode_strings(b"".join([b'["', text_of(joined(strings, '","')), b'"]'])), pa.binary())


def _check_depth(texts: Texts) -> None:
    is_long = pc.greater_equal(pc.binary_length(texts.values), 2 * MAX_DEPTH)
    for at in pc.indices_nonzero(pc.and_(texts.where(b"[{"), is_long)).to_pylist():
        text = texts.values[at].as_py()
        try:
            if text.count(b"[") + text.count(b"{") >= MAX_DEPTH:
                value_end(text, depth=1)
        except TooDeep:
            raise TooDeep(at if texts.rows is None else texts.rows[at].as_py()) from None
