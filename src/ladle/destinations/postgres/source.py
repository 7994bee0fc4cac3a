"""Reads a PostgreSQL table.

The server joins each column of a page into one value, which Arrow takes apart. That costs the server less than COPY
does, and leaves Python no work for each row.
"""

import secrets
import sys
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import psycopg
import pyarrow as pa
import pyarrow.compute as pc

from ladle.destinations.address import Address
from ladle.destinations.base import Waiting
from ladle.destinations.postgres.catalog import Relation
from ladle.destinations.postgres.connection import PostgresConnection
from ladle.destinations.sql.connection import Row
from ladle.destinations.sql.source import Field, SortKey, SqlSource, chained, grouped
from ladle.options import Options
from ladle.schema.cells import as_array, every_byte, keep, may_hold
from ladle.schema.columns import Column, Kind
from ladle.schema.origin import Origin

# Only for the transaction, since a pooler would hand the session's settings on.
_BEGIN = (
    "begin read only; set local datestyle = iso; set local intervalstyle = iso_8601; set local timezone = utc;"
    " set local extra_float_digits = 3; set local bytea_output = hex; set local jit = off"
)
# A parent's index says nothing of the rows of tables that inherit from it.
_UNIQUE_KEYS = """
    select indexrelid, attname::text from pg_index join pg_class on pg_class.oid = indrelid
    cross join unnest(indkey[0:indnkeyatts - 1]) with ordinality as part (number, place)
    left join pg_attribute on attrelid = indrelid and attnum = number
    where indrelid = ? and indisunique and indisvalid and indpred is null
        and (relkind = 'p' or not exists (select from pg_inherits where inhparent = indrelid))
    order by not indisprimary, indnkeyatts, indexrelid, place"""
_NOT_NULL = "select attname::text from pg_attribute where attrelid = ? and attnum > 0 and attnotnull"

_INSTANT = pa.timestamp("us", "UTC")
_SENT_BY = {
    pa.int16(): "int2send",
    pa.int32(): "int4send",
    pa.int64(): "int8send",
    pa.float32(): "float4send",
    pa.float64(): "float8send",
    pa.bool_(): "boolsend",
    pa.date32(): "date_send",
    pa.timestamp("us"): "timestamp_send",
    _INSTANT: "timestamptz_send",
}
_TYPES = {
    Kind.BOOLEAN: pa.bool_(),
    Kind.DATE: pa.date32(),
    Kind.TIMESTAMP: pa.timestamp("us"),
    Kind.TIMESTAMPTZ: _INSTANT,
    Kind.BINARY: pa.binary(),
}
_INTEGERS = {2: ("h", pa.int16()), 4: ("i", pa.int32()), 8: ("q", pa.int64())}
_DAYS_TO_2000 = 10_957
"""PostgreSQL counts from that year, and Arrow from 1970."""


class _Connection(PostgresConnection):
    def binary_row(self, sql: str) -> Row:
        with self._working(writes_rows=False), psycopg.RawCursor(self._session) as cursor:
            return cursor.execute(sql.encode(), binary=True).fetchall()[0]


class PostgresSource(SqlSource):
    connection_class, nulls_first = _Connection, False
    can_leave_out_rows = True
    connection: _Connection

    def __init__(self, address: Address, options: Options, waiting: Waiting) -> None:
        settings = {"target_session_attrs": "any", **address.settings}  # a standby will do
        super().__init__(replace(address, settings=settings), options, waiting)
        self._marks: dict[Field, str] = {}
        """For each field whose values were once unclear, a word that none of them is likely to hold."""

    def unique_keys(self, table: Relation) -> list[list[str]]:
        return grouped(self.connection.query(_UNIQUE_KEYS, [table.oid]))

    def not_null(self, table: Relation) -> set[str]:
        return {name for (name,) in self.connection.query(_NOT_NULL, [table.oid]) if table.kind != "f"}

    def field(self, column: Column) -> Field:
        name = self.named(column)
        match column.kind:
            case Kind.INTEGER:
                return Field(name, _INTEGERS[column.integers.stop.bit_length() // 8][1])
            case Kind.FLOAT:
                return Field(name, pa.float32() if column.single else pa.float64())
            case kind if kind in _TYPES:
                return Field(name, _TYPES[kind])
            case kind if kind is Kind.OTHER or column.declared.startswith("character("):  # a cast may change these
                return Field(f"case when num_nulls({name}) = 0 then concat({name}) end")
        return Field(f"{name}::text")

    def sort_key(self, table: Relation, column: Column) -> SortKey:
        name, base = self.named(column), table.base_types[column.declared]
        if column.kind is Kind.INTEGER:
            return SortKey(name, self.field(column), self.literal)
        text = f"trim_scale({name})::text" if column.kind is Kind.DECIMAL else f"{name}::text"
        sql = name if base == column.declared else f"{name}::{base}"
        return SortKey(sql, Field(text), lambda value: f"{self.literal(value)}::{base}")

    def tie_breaker(self, table: Relation) -> str:
        return """(md5(row(t.*)::text) collate "C")"""

    def literal(self, text: str) -> str:
        return "E" + super().literal(text.replace("\\", "\\\\"))

    def query(self, sql: str) -> list[Row]:
        with self._transaction():
            return self.connection.query(sql)

    def fetch(self, fields: Sequence[Field], rows: str, max_row_bytes: int | None = None) -> list[pa.Array]:
        inner = ", ".join(f"{field.sql} as f{at}" for at, field in enumerate(fields))
        sizes = [f"coalesce(octet_length(f{at}), 0)" for at, field in enumerate(fields) if field.has_any_length]
        small = f"where {chained('+', sizes)} <= {max_row_bytes:d}" if sizes and max_row_bytes else ""
        for _ in range(len(fields) + 2):  # each further round marks a field anew
            marks = [self._marks.get(field) for field in fields]
            outer = ", ".join(map(_joined, (f"f{at}" for at in range(len(fields))), fields, marks))
            with self._transaction():
                count, *joined = self.connection.binary_row(
                    f"select count(*), {outer} from (select {inner} {rows}) page {small}"
                )
            columns = [
                _split(memoryview(data or b""), count, *how) for data, *how in zip(joined, fields, marks, strict=True)
            ]
            if not (unclear := [field for field, values in zip(fields, columns, strict=True) if values is None]):
                return columns
            self._marks |= {field: secrets.token_hex(6) for field in unclear}
        raise self.connection.failure("its answer cannot be taken apart")

    def typed(self, column: Column, values: pa.Array) -> tuple[Origin, pa.Array]:
        is_no_number = column.kind is Kind.DECIMAL and may_hold(values, b"NaN")
        return (Origin.LITERAL, values) if is_no_number else super().typed(column, values)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        """After an error the connection is not used again."""
        self.connection.execute(_BEGIN)
        yield
        self.connection.execute("commit")


def _joined(name: str, field: Field, mark: str | None) -> str:
    """Return SQL for a column as one value. With no mark it takes the quick way, which may turn out unclear."""
    if not field.has_any_length:
        values = f"coalesce(string_agg({_SENT_BY[field.type]}({name}), null), '')"
        return f"{values} || string_agg(case when {name} is null then bytea '0' else '1' end, null)" if mark else values
    values = f"string_agg(coalesce({name}, E'\\x02{mark or ''}'), E'\\x01{mark or ''}')"
    return f"{values if field.type == pa.binary() else f'textsend({values})'} || int8send(count({name}))"


def _split(data: memoryview, count: int, field: Field, mark: str | None) -> pa.Array | None:
    """Return the values, or None if one of them holds a separator, or if there is no telling which are NULL."""
    if not count:
        return pa.array([], field.type)
    if not field.has_any_length:
        values = _fixed(data[:-count] if mark else data, field.type)
        if len(values) == count or not mark:
            return values if len(values) == count else None
        return pc.replace_with_mask(pa.nulls(count, field.type), pc.equal(every_byte(data[-count:]), ord("1")), values)
    values = pc.split_pattern(as_array(data, 0, len(data) - 8), f"\x01{mark or ''}").values
    if nulls := count - int.from_bytes(data[-8:]):
        values = keep(values, pc.not_equal(values, f"\x02{mark or ''}".encode()))
    return values.view(field.type) if (len(values), values.null_count) == (count, nulls) else None


def _fixed(data: memoryview, kind: pa.DataType) -> pa.Array:
    if kind == pa.bool_():
        return every_byte(data).cast(kind)
    values = _integers(data, kind.byte_width)
    if pa.types.is_temporal(kind):  # the two extremes stand for infinity, and stay
        shift = _DAYS_TO_2000 if kind == pa.date32() else _DAYS_TO_2000 * 86_400_000_000
        most = 2 ** (kind.bit_width - 1) - 1
        is_finite = pc.and_(pc.greater(values, -most), pc.less(values, most))
        values = pc.if_else(is_finite, pc.add(values, pa.scalar(shift, values.type)), values)
    return values.view(kind)


def _integers(data: memoryview, width: int) -> pa.Array:
    code, kind = _INTEGERS[width]
    (numbers := array(code)).frombytes(data)
    if sys.byteorder == "little":
        numbers.byteswap()
    return pa.Array.from_buffers(kind, len(numbers), [None, pa.py_buffer(numbers)])
