"""Turns the dicts that a transform returns into an Arrow batch."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain, islice, repeat
from operator import itemgetter
from typing import Any

import pyarrow as pa

from ladle.errors import BadFile, UsageError
from ladle.formats.python_values import Row
from ladle.read.python_rows import Slice, is_text
from ladle.read.spelling import LongFractions, spelled
from ladle.schema.names import MAX_COLUMNS, header_names
from ladle.schema.origin import Origin
from ladle.schema.typed_numbers import with_typed_numbers


class Collector:
    """Gathers rows as Arrow strings, whose spelling then tells their type, as in a file.

    Bytes, and a source's floats, keep their type while nothing else comes in their column.
    """

    def __init__(self, given: pa.RecordBatch) -> None:
        self._given = given
        self._given_origins = {field.name: Origin.of(field) for field in given.schema}
        self._plain = {field.name for field in given.schema if is_text(field)}
        self._floats = {field.name for field in given.schema if pa.types.is_floating(field.type)}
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
                parts.append(self._column(name, values, given.fractions))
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
            kind = pa.float64() if name in self._floats else pa.binary() if binary else pa.string()
            parts = [part if part.type == kind else part.cast(kind) for part in parts if len(part)]
            arrays.append(values := parts[0] if len(parts) == 1 else pa.concat_arrays(parts))
            fields.append(self._field(name, label, values) if kind == pa.string() else pa.field(label, kind))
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

    def _column(self, name: str, values: list[Any], fractions: LongFractions) -> pa.Array:
        origins = self._origins[name]
        types = set(map(type, values)) - {type(None)}
        if name in self._floats:
            if types <= {float}:
                return pa.array(values, pa.float64())
            self._floats.remove(name)
            earlier: list[pa.Array] = self._parts[name]
            earlier[:] = [self._column(name, part.to_pylist(), fractions) for part in earlier]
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
        spell = fractions.spelled if fractions else spelled
        try:
            texts = pa.array(values if types <= {str} else list(map(spell, values)), pa.string())
        except UnicodeEncodeError:
            raise UsageError(f"The transform gave {name} a value with half a surrogate pair. Fix it.") from None
        except (TypeError, ValueError, RecursionError):
            raise UsageError(
                f"The transform gave {name} a value that JSON cannot hold. Give its dicts keys that are text or "
                "numbers, and let none contain itself."
            ) from None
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
