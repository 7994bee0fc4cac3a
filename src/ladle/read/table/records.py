"""Turns a page's values into records, as a format would hand them over."""

import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence

import pyarrow as pa
from msgspec import Struct

from ladle.destinations.sql.source import SqlSource
from ladle.errors import BadFile
from ladle.formats.arrow_locations import BatchLocations
from ladle.formats.arrow_values import to_column
from ladle.formats.base import Records
from ladle.messages import Value, Way
from ladle.schema.columns import Column, Kind
from ladle.schema.origin import Origin, with_own_nulls
from ladle.schema.typed_numbers import with_typed_numbers

_Typed = tuple[pa.Field, pa.Array]


class PageParser(Struct, frozen=True):
    database: SqlSource
    columns: Mapping[str, Column]
    """Those that are read."""
    names: Sequence[str]
    """Of all columns. One that is not read comes with no values, for `exclude` to find."""
    shown: str
    """The table and its order, for an error."""

    def parse(self, values: Sequence[pa.Array], first_row: int) -> Records:
        found = {name: self._column(name, each, first_row) for name, each in zip(self.columns, values, strict=True)}
        nulls = pa.nulls(len(values[0]), pa.string())
        typed = [found.get(name) or (Origin.LITERAL.field(name), nulls) for name in self.names]
        rows = pa.record_batch([array for _, array in typed], schema=pa.schema(field for field, _ in typed))
        return Records(rows, BatchLocations(rows, first_row))

    def _column(self, name: str, fetched: pa.Array, first_row: int) -> _Typed:
        try:
            return self._typed(name, fetched)
        except ValueError as error:
            row = bisect_left(range(len(fetched)), True, key=lambda row: self._fails(name, fetched[: row + 1]))
            raise BadFile(
                f"{self.shown}, row {first_row + row:,}: the column {name} cannot be read: ",
                Value(re.sub(r" at string index \d+", "", str(error))),
                ". Fix the value, or leave the column out with ",
                Way("exclude", name),
                ".",
            ) from None

    def _fails(self, name: str, fetched: pa.Array) -> bool:
        try:
            self._typed(name, fetched)
        except ValueError:
            return True
        return False

    def _typed(self, name: str, fetched: pa.Array) -> _Typed:
        origin, values, numbers = self.database.typed(self.columns[name], fetched)
        if values.type != pa.string():
            return to_column(name, values)
        field = origin.field(name)
        if self.columns[name].kind not in (Kind.TEXT, Kind.OTHER):
            field = with_own_nulls(field)
        return with_typed_numbers(field, values, numbers) if numbers else field, values
