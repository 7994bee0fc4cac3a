"""Converts Arrow batches to the dicts that a transform sees."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime, time, tzinfo
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ladle.formats.python_values import Row, as_dicts
from ladle.read.spelling import LONG_FRACTION, LongFractions
from ladle.schema.cells import joined, keep, text_of
from ladle.schema.convert import as_strings
from ladle.schema.origin import Origin, non_strings

_CELLS_AT_A_TIME, _MIN_ROWS, _MAX_CELLS = 6_000, 100, 20_000
"""Python objects take many times the room of Arrow's values, and are much quicker while they fit the CPU's cache."""
_NANOSECONDS, _MAX_MICROSECONDS_LENGTH = re.compile(r"\.\d{6}0*[1-9]"), len("2024-01-31 10:00:00.000001")
_Reader = Callable[[pa.Array, LongFractions], list[Any]]


class Slice(NamedTuple):
    """A few rows of a batch, as Python values."""

    numbers: range
    values: dict[str, list[Any]]
    fractions: LongFractions

    def rows(self) -> Iterator[Row]:
        return as_dicts(self.values, self.values.values())


def slices(batch: pa.RecordBatch) -> Iterator[Slice]:
    width = max(1, batch.num_columns)
    size = max(_CELLS_AT_A_TIME // width, min(_MIN_ROWS, _MAX_CELLS // width))
    columns = {field.name: _by_kind(field, batch[at]) for at, field in enumerate(batch.schema)}
    for start in range(0, len(batch), size):
        numbers = range(start, min(start + size, len(batch)))
        fractions = LongFractions()
        values = {
            name: reduce(_coalesced, (read(cells.slice(start, size), fractions) for cells, read in kinds))
            for name, kinds in columns.items()
        }
        yield Slice(numbers, values, fractions)


def is_text(field: pa.Field) -> bool:
    is_untyped = field.type == pa.string() and Origin.of(field) in (Origin.WRITTEN, Origin.LITERAL)
    return is_untyped and non_strings(field) is None


def _by_kind(field: pa.Field, cells: pa.Array) -> list[tuple[pa.Array, _Reader]]:
    """Return the column once for each kind of value that it has, with null for the others, and how that is read."""
    if field.type != pa.string():
        return [(cells, _native_values)]
    if (is_typed := non_strings(field)) is None:
        return [(cells, _READERS.get(Origin.of(field), _strings))]
    is_typed = is_typed[: len(cells)]
    is_nested = pc.and_(is_typed, pc.match_substring_regex(cells, r"^[\[{]"))
    masks = (pc.invert(is_typed), _strings), (pc.and_not(is_typed, is_nested), _scalars), (is_nested, _json_values)
    return [(keep(cells, mask), read) for mask, read in masks]


def _coalesced(values: list[Any], others: list[Any]) -> list[Any]:
    return [other if value is None else value for value, other in zip(values, others, strict=True)]


def _strings(column: pa.Array, _: LongFractions) -> list[Any]:
    values: list[Any] = column.to_pylist()
    return values


def _scalars(column: pa.Array, _: LongFractions) -> list[Any]:
    return _parsed(column, Decimal)


def _native_values(column: pa.Array, _: LongFractions) -> list[Any]:
    if column.type == pa.date32() or pa.types.is_timestamp(column.type):  # through text, which is ten times as quick
        zone = pa.scalar(0, column.type).as_py().tzinfo if getattr(column.type, "tz", None) else None
        return [text and _dated(text, zone) for text in as_strings(column).to_pylist()]
    if column.type == pa.time64("ns"):
        texts = column.cast(pa.string()).to_pylist()
        return [text if not text or _NANOSECONDS.search(text) else time.fromisoformat(text) for text in texts]
    if column.type == pa.float32():  # or 0.1 would come as 0.10000000149011612
        column = column.cast(pa.string()).cast(pa.float64())
    values: list[Any] = column.to_pylist()
    return values


def _json_values(column: pa.Array, fractions: LongFractions) -> list[Any]:
    is_long = pc.match_substring_regex(column, LONG_FRACTION).true_count
    return _parsed(column, fractions.read if is_long else None)


_READERS = {Origin.JSON: _json_values, Origin.CANONICAL: _scalars}


def _parsed(texts: pa.Array, read_fraction: Callable[[str], Any] | None) -> list[Any]:
    with suppress(msgspec.DecodeError):  # all in one call, unless one is a date or NaN
        text = b"".join([b"[", text_of(joined(texts.fill_null("null"), ",")), b"]"])
        if len(values := msgspec.json.Decoder(float_hook=read_fraction).decode(text)) == len(texts):
            return list(values)
    decode = json.JSONDecoder(parse_float=read_fraction).decode
    return [None if text is None else _typed(text, decode) for text in texts.to_pylist()]


def _typed(text: str, decode: Callable[[str], Any]) -> Any:
    with suppress(ValueError):
        return decode(text)
    return _dated(text)


def _dated(text: str, zone: tzinfo | None = None) -> date | str:
    """Return the date or datetime, or the text if Python has no room for its year or its nanoseconds."""
    if len(text) > _MAX_MICROSECONDS_LENGTH and _NANOSECONDS.search(text):
        return text
    try:
        if len(text) == len("2024-01-31"):
            return date.fromisoformat(text)
        return datetime.fromisoformat(text).astimezone(zone) if zone else datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        return text
