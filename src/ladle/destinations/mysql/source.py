"""Reads a MySQL or MariaDB table. The server spells all values but bytes, so the driver converts none."""

from collections.abc import Sequence
from contextlib import ExitStack
from decimal import Decimal

import pyarrow as pa

from ladle.destinations.mysql.catalog import Relation
from ladle.destinations.mysql.connection import MySQLConnection, literal
from ladle.destinations.mysql.dialect import base_type
from ladle.destinations.sql.source import Fetched, Field, SortKey, SqlSource, Typed, grouped
from ladle.schema.columns import NUMBERS, Column, Kind
from ladle.schema.origin import Origin

# The server compares whole values, but sorts by their first `max_sort_length` bytes.
_SESSION = (
    "set session transaction read only; set time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES',"
    " max_sort_length = 65535, sort_buffer_size = 16777216"
)
_UNIQUE_KEYS = """
    select index_name, column_name from information_schema.statistics
    where table_schema = ? and table_name = ? and non_unique = 0
    order by index_name <> 'PRIMARY', index_name, seq_in_index"""
_NOT_NULL = """
    select column_name from information_schema.columns
    where table_schema = ? and table_name = ? and is_nullable = 'NO'"""
_SPATIAL = ("geometry", "point", "linestring", "polygon", "collection", "vector")


class _Connection(MySQLConnection):
    def open(self, resources: ExitStack) -> None:
        super().open(resources)
        self.run(_SESSION)


class MySQLSource(SqlSource):
    connection_class, nulls_first = _Connection, True

    def unique_keys(self, table: Relation) -> list[list[str]]:
        return grouped(self.connection.query(_UNIQUE_KEYS, [table.name.schema, table.name.name]))

    def not_null(self, table: Relation) -> set[str]:
        return {name for (name,) in self.connection.query(_NOT_NULL, [table.name.schema, table.name.name])}

    def field(self, column: Column) -> Field:
        name = self.named(column)
        if column.kind is Kind.BINARY or base_type(column).endswith(_SPATIAL):
            return Field(f"cast({name} as binary)", pa.binary())
        if column.kind in (*NUMBERS, Kind.BOOLEAN):  # with no zero fill, and with all digits of a float
            name = f"{name} + {'0e0' if column.kind is Kind.FLOAT else 0}"
        text = f"convert({name} using utf8mb4)"
        return Field(f"concat({text}, 'Z')" if column.kind is Kind.TIMESTAMPTZ else text)

    def sort_key(self, table: Relation, column: Column) -> SortKey:
        name, base = self.named(column), base_type(column)
        if column.kind is Kind.BINARY:
            return SortKey(name, Field(f"hex({name})"), lambda text: f"x{literal(text)}")
        if base in ("enum", "set", "bit"):  # an enum sorts by its number, but compares as text
            return SortKey(f"{name} + 0", Field(f"convert({name} + 0 using utf8mb4)"), _number)
        if base in ("float", "double"):
            return SortKey(
                name, Field(f"convert(cast({name} as double) using utf8mb4)"), lambda text: f"{float(text):.17e}"
            )
        if column.kind in (*NUMBERS, Kind.BOOLEAN):
            return SortKey(name, self.field(column), _number)
        text = f"convert({name} using utf8mb4)"
        if base == "time":
            return SortKey(name, Field(text), lambda text: f"cast({literal(text)} as time(6))")
        return SortKey(text if column.kind is Kind.JSON else name, Field(text), literal)

    def tie_breaker(self, table: Relation) -> str:
        values = ", ".join(f"coalesce(left(sha2({self.field(each).sql}, 256), 32), '')" for each in table.columns)
        return f"sha2(concat_ws(',', {values}), 256)"

    def size_of(self, column: Column) -> str:
        return f"length({self.named(column)})"

    def literal(self, text: str) -> str:
        return literal(text)

    def fetch(self, fields: Sequence[Field], rows: str, max_row_bytes: int | None = None) -> list[Fetched]:
        found = self.query(f"select {', '.join(field.sql for field in fields)} {rows}")
        columns = zip(*found, strict=True) if found else ([] for _ in fields)
        return [Fetched.of(pa.array(values, field.type)) for values, field in zip(columns, fields, strict=True)]

    def typed(self, column: Column, values: pa.Array) -> Typed:
        if column.kind is Kind.FLOAT:
            return Typed(Origin.CANONICAL, values.cast(pa.float32() if column.single else pa.float64()))
        return super().typed(column, values)


def _number(text: str) -> str:
    return f"{Decimal(text):f}"
