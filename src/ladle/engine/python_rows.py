"""From Arrow to the dicts that a transform sees, and back."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from itertools import chain, islice, repeat
from operator import itemgetter
from typing import Any

import pyarrow as pa

from ladle.errors import BadFile, UsageError
from ladle.schema.names import MAX_COLUMNS, header_names
from ladle.schema.origin import Origin

Row = dict[str, Any]


class Slice:
    """A few rows of a batch, as Python values."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self.batch = batch
        self.values = {
            field.name: _python_values(column, Origin.of(field))
            for field, column in zip(batch.schema, batch.columns, strict=True)
        }

    def rows(self) -> Iterator[Row]:
        return map(_row_maker(len(self.values))(*self.values), *self.values.values()) if self.values else iter(())

    def unchanged(self, name: str, values: list[Any]) -> pa.Array | None:
        """Most columns come back as they went, and then their text need not be converted again."""
        field = self.batch.field(name) if name in self.values else None
        is_text = field and field.type == pa.string() and Origin.of(field) in (Origin.WRITTEN, Origin.LITERAL)
        return self.batch[name] if is_text and values == self.values[name] else None


@lru_cache(maxsize=4)
def _row_maker(width: int) -> Callable[..., Callable[..., Row]]:
    """A dict display is twice as fast as `dict(zip(...))`. Only numbers go into its code; the names are arguments."""
    names, values = ([f"{letter}{number}" for number in range(width)] for letter in "nv")
    pairs = ", ".join(map("{}: {}".format, names, values))
    maker: Callable[..., Callable[..., Row]] = eval(
        f"lambda {', '.join(names)}: lambda {', '.join(values)}: {{{pairs}}}"
    )
    return maker


def as_row(result: object) -> Row:
    if type(result) is dict:
        return result
    if not isinstance(result, Mapping):
        raise UsageError(f"A transform must return a dict or None, not {type(result).__name__}. Mend it.")
    return dict(result)


class Collector:
    """Gathers rows as Arrow strings, whose spelling then tells their type, as in a file."""

    def __init__(self, given: pa.Schema) -> None:
        self._given = {field.name: Origin.of(field) for field in given}
        self._slices: list[tuple[int, dict[str, pa.Array]]] = []
        self._origins: dict[str, set[Origin]] = {}

    def add(self, rows: Sequence[Row], given: Slice) -> None:
        columns = _transposed(rows)
        if len(columns.keys() | self._origins) > MAX_COLUMNS:
            raise BadFile(f"The transform gave more than {MAX_COLUMNS:,} columns. Put what varies into one of them.")
        self._slices.append((len(rows), {name: self._column(name, columns[name], given) for name in columns}))

    def batch(self) -> pa.RecordBatch:
        if not self._origins and any(size for size, _ in self._slices):
            raise UsageError("The transform gave rows with no columns. To skip a row, return None.")
        fields, arrays = [], []
        for name, label in zip(self._origins, header_names([str(name) for name in self._origins]), strict=True):
            parts = [
                columns[name] if name in columns else pa.nulls(size, pa.string()) for size, columns in self._slices
            ]
            binary = all(part.type == pa.binary() or part.null_count == len(part) for part in parts)
            binary = binary and any(part.type == pa.binary() for part in parts)
            arrays.append(pa.concat_arrays([part.cast(pa.binary() if binary else pa.string()) for part in parts]))
            fields.append(pa.field(label, pa.binary()) if binary else _overall(self._origins[name]).field(label))
        return pa.record_batch(arrays, schema=pa.schema(fields))

    def _column(self, name: str, values: list[Any], given: Slice) -> pa.Array:
        origins = self._origins.setdefault(name, set())
        if (same := given.unchanged(name, values)) is not None:
            origins.update([self._given[name]] * (same.null_count < len(same)))
            return same
        types = set(map(type, values)) - {type(None)}
        if types == {bytes}:
            return pa.array(values, pa.binary())
        for kind in types:
            if issubclass(kind, str):  # text that the format vouched for stays text
                origins.add(Origin.LITERAL if self._given.get(name) is Origin.LITERAL else Origin.WRITTEN)
            else:
                origins.add(Origin.JSON if issubclass(kind, Mapping | list | tuple) else Origin.CANONICAL)
        try:
            return pa.array(values if types <= {str} else list(map(spelled, values)), pa.string())
        except UnicodeEncodeError:
            raise UsageError(f"The transform gave {name} a value with half a surrogate pair. Mend it.") from None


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
        case date() | time():
            return value.isoformat()
        case Mapping() | list() | tuple():
            return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=spelled)
        case bytes():
            return "\\x" + value.hex()
        case _:
            return str(value)


def _python_values(column: pa.Array, origin: Origin) -> list[Any]:
    if pa.types.is_timestamp(column.type) and column.type.unit == "ns":
        try:
            column = column.cast(pa.timestamp("us", column.type.tz))
        except pa.ArrowInvalid:  # a datetime has no room for nanoseconds
            column = column.cast(pa.string())
    values: list[Any] = column.to_pylist()
    if column.type != pa.string() or origin in (Origin.WRITTEN, Origin.LITERAL):
        return values
    return [None if text is None else _typed(text, origin) for text in values]


def _typed(text: str, origin: Origin) -> Any:
    with suppress(ValueError):
        return json.loads(text) if origin is Origin.JSON else json.loads(text, parse_float=Decimal)
    with suppress(ValueError):
        return date.fromisoformat(text) if len(text) == len("2024-01-31") else datetime.fromisoformat(text)
    return text
