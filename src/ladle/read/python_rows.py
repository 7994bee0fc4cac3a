"""Converts Arrow batches to the dicts that a transform sees, and back."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, tzinfo
from decimal import Decimal
from functools import partial
from itertools import chain, islice, repeat
from operator import itemgetter, methodcaller
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from ladle.errors import BadFile, UsageError
from ladle.formats.python_values import Row, as_dicts
from ladle.schema.cells import joined, text_of
from ladle.schema.convert import as_strings
from ladle.schema.names import MAX_COLUMNS, header_names
from ladle.schema.origin import Origin
from ladle.schema.typed_numbers import with_typed_numbers

_read_exactly = json.JSONDecoder(parse_float=Decimal).decode
_DECODERS = {
    Origin.JSON: msgspec.json.Decoder(list[Any]),
    Origin.CANONICAL: msgspec.json.Decoder(list[Any], float_hook=Decimal),
}
_CELLS_AT_A_TIME, _MIN_ROWS, _MAX_CELLS = 6_000, 100, 20_000
"""Python objects take many times the room of Arrow's values, and are much quicker while they fit the CPU's cache."""
_MAX_PLAIN_DIGITS = 18
"""Every database's decimal holds so many, on either side of the point."""
_NANOSECONDS, _MAX_MICROSECONDS_LENGTH = re.compile(r"\.\d{6}0*[1-9]"), len("2024-01-31 10:00:00.000001")


class Slice(NamedTuple):
    """A few rows of a batch, as Python values."""

    numbers: range
    values: dict[str, list[Any]]

    def rows(self) -> Iterator[Row]:
        return as_dicts(self.values, self.values.values())


def slices(batch: pa.RecordBatch) -> Iterator[Slice]:
    width = max(1, batch.num_columns)
    size = max(_CELLS_AT_A_TIME // width, min(_MIN_ROWS, _MAX_CELLS // width))
    columns = [(field.name, batch[at], _reader(field)) for at, field in enumerate(batch.schema)]
    for start in range(0, len(batch), size):
        numbers = range(start, min(start + size, len(batch)))
        yield Slice(numbers, {name: read(column.slice(start, size)) for name, column, read in columns})


class Collector:
    """Gathers rows as Arrow strings, whose spelling then tells their type, as in a file."""

    def __init__(self, given: pa.RecordBatch) -> None:
        self._given = given
        self._given_origins = {field.name: Origin.of(field) for field in given.schema}
        self._plain = {field.name for field in given.schema if _is_text(field)}
        self._rows = 0
        self._parts: dict[str, list[pa.Array | range]] = {}
        """A range stands for those rows of the given column: most come back as they went."""
        self._origins: dict[str, set[Origin]] = {}
        self._numbers = defaultdict[str, list[pa.Array]](list)
        """The text of each float and decimal, for a column that turns out to have strings too."""

    def add(self, rows: Sequence[Row], given: Slice) -> None:
        columns = _transposed(rows)
        if len(columns.keys() | self._parts) > MAX_COLUMNS:
            raise BadFile(f"The transform gave more than {MAX_COLUMNS:,} columns. Put what varies into one of them.")
        for name, values in columns.items():
            if name not in self._parts:
                self._parts[name], self._origins[name] = [pa.nulls(self._rows, pa.string())], set()
            parts = self._parts[name]
            if name not in self._plain or values != given.values[name]:
                parts.append(self._column(name, values))
            elif isinstance(last := parts[-1], range) and last.stop == given.numbers.start:
                parts[-1] = range(last.start, given.numbers.stop)
            else:
                parts.append(given.numbers)
        for name in self._parts.keys() - columns:
            self._parts[name].append(pa.nulls(len(rows), pa.string()))
        self._rows += len(rows)

    def batch(self) -> pa.RecordBatch:
        if self._rows and not self._parts:
            raise UsageError("The transform gave rows with no columns. To skip a row, return None.")
        fields, arrays = [], []
        for name, label in zip(self._parts, header_names([str(name) for name in self._parts]), strict=True):
            parts = [self._unchanged(name, part) if isinstance(part, range) else part for part in self._parts[name]]
            binary = all(part.type == pa.binary() or part.null_count == len(part) for part in parts)
            binary = binary and any(part.type == pa.binary() for part in parts)
            kind = pa.binary() if binary else pa.string()
            parts = [part if part.type == kind else part.cast(kind) for part in parts if len(part)]
            arrays.append(parts[0] if len(parts) == 1 else pa.concat_arrays(parts))
            fields.append(pa.field(label, kind) if binary else self._field(name, label, arrays[-1]))
        return pa.record_batch(arrays, schema=pa.schema(fields))

    def _field(self, name: str, label: str, texts: pa.Array) -> pa.Field:
        origin = _overall(self._origins[name])
        field = origin.field(label, self._given.schema.field(name) if name in self._given_origins else None)
        if origin is Origin.CANONICAL or name not in self._numbers:
            return field
        return with_typed_numbers(field, texts, pa.concat_arrays(self._numbers[name]))

    def _unchanged(self, name: str, rows: range) -> pa.Array:
        texts = self._given[name][rows.start : rows.stop]
        if texts.null_count < len(texts):
            self._origins[name].add(self._given_origins[name])
        return texts

    def _column(self, name: str, values: list[Any]) -> pa.Array:
        origins = self._origins[name]
        types = set(map(type, values)) - {type(None)}
        if types == {bytes}:
            return pa.array(values, pa.binary())
        for kind in types:
            if issubclass(kind, str):  # text that the format vouched for stays text
                origins.add(Origin.LITERAL if self._given_origins.get(name) is Origin.LITERAL else Origin.WRITTEN)
            else:
                origins.add(Origin.JSON if issubclass(kind, Mapping | list | tuple) else Origin.CANONICAL)
        if types in ({int}, {bool}):
            with suppress(OverflowError):
                return pa.array(values, pa.int64() if int in types else pa.bool_()).cast(pa.string())
        try:
            texts = pa.array(values if types <= {str} else list(map(spelled, values)), pa.string())
        except UnicodeEncodeError:
            raise UsageError(f"The transform gave {name} a value with half a surrogate pair. Fix it.") from None
        if numbers := {kind for kind in types if issubclass(kind, float | Decimal)}:
            some = texts if numbers == types else texts.filter([type(value) in numbers for value in values])
            self._numbers[name].append(some)
        return texts


def _transposed(rows: Sequence[Row]) -> dict[str, list[Any]]:
    if rows and sum(map(len, rows)) == len(rows) * len(rows[0]):
        with suppress(KeyError):  # else all have the first one's keys, and no others
            return {name: list(map(itemgetter(name), rows)) for name in rows[0]}
    names = list(islice(dict.fromkeys(chain.from_iterable(rows)), MAX_COLUMNS + 1))
    return {name: list(map(dict.get, rows, repeat(name))) for name in names}


def _overall(origins: set[Origin]) -> Origin:
    if len(origins) == 1:
        return next(iter(origins))
    return Origin.LITERAL if origins & {Origin.LITERAL, Origin.JSON} else Origin.WRITTEN


def spelled(value: Any) -> str | None:
    match value:
        case None | str():
            return value
        case bool():
            return "true" if value else "false"
        case int() | float():  # as the last case, without the slow test for a Mapping
            return str(value)
        case Decimal():
            return _without_exponent(value) if "E" in (text := str(value)) else text
        case date() | time():
            return value.isoformat()
        case dict() | list() | tuple() | Mapping():
            return _as_json(value)
        case bytes():
            return "\\x" + value.hex()
        case _:
            return str(value)


def _without_exponent(value: Decimal) -> str:
    """A zero with ten places prints as 0E-10, which would make its column one of floats."""
    places = -int(value.as_tuple().exponent)
    if not value:
        return f"{value:.{max(0, min(places, _MAX_PLAIN_DIGITS))}f}"
    return f"{value:f}" if max(places, value.adjusted() + 1) <= _MAX_PLAIN_DIGITS else str(value)


_as_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=spelled).encode


def _is_text(field: pa.Field) -> bool:
    return field.type == pa.string() and Origin.of(field) in (Origin.WRITTEN, Origin.LITERAL)


def _reader(field: pa.Field) -> Callable[[pa.Array], list[Any]]:
    return methodcaller("to_pylist") if _is_text(field) else partial(_python_values, origin=Origin.of(field))


def _python_values(column: pa.Array, origin: Origin) -> list[Any]:
    if column.type == pa.date32() or pa.types.is_timestamp(column.type):  # through text, which is ten times as quick
        zone = pa.scalar(0, column.type).as_py().tzinfo if getattr(column.type, "tz", None) else None
        return [text and _dated(text, zone) for text in as_strings(column).to_pylist()]
    if column.type == pa.time64("ns"):
        texts = column.cast(pa.string()).to_pylist()
        return [text if not text or _NANOSECONDS.search(text) else time.fromisoformat(text) for text in texts]
    if column.type == pa.float32():  # or 0.1 would come as 0.10000000149011612
        column = column.cast(pa.string()).cast(pa.float64())
    if column.type == pa.string() and origin in _DECODERS:
        with suppress(msgspec.DecodeError):  # all in one call, unless one is a date or NaN
            text = b"".join([b"[", text_of(joined(column.fill_null("null"), ",")), b"]"])
            if len(decoded := _DECODERS[origin].decode(text)) == len(column):
                return decoded
    values: list[Any] = column.to_pylist()
    if column.type != pa.string():
        return values
    return [None if text is None else _typed(text, origin) for text in values]


def _typed(text: str, origin: Origin) -> Any:
    with suppress(ValueError):
        return json.loads(text) if origin is Origin.JSON else _read_exactly(text)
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
