"""Reads a PostgreSQL table.

The server joins each column of a page into one value, laid out much as Arrow has it. That takes it a third less time
than COPY does, and leaves the client no work for each row.
"""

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
from ladle.destinations.sql.source import Field, SortKey, SqlSource, grouped
from ladle.options import Options
from ladle.schema.cells import every_byte, may_hold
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
_ZERO = pa.scalar(0, pa.int32())
_DAYS_TO_2000 = 10_957
"""PostgreSQL counts from that year, and Arrow from 1970."""


class _Connection(PostgresConnection):
    def binary_row(self, sql: str) -> Row:
        with self._working(writes_rows=False), psycopg.RawCursor(self._session) as cursor:
            return cursor.execute(sql.encode(), binary=True).fetchall()[0]


class PostgresSource(SqlSource):
    connection_class, nulls_first = _Connection, False
    connection: _Connection

    def __init__(self, address: Address, options: Options, waiting: Waiting) -> None:
        settings = {"target_session_attrs": "any", **address.settings}  # a standby will do
        super().__init__(replace(address, settings=settings), options, waiting)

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

    def fetch(self, fields: Sequence[Field], rows: str) -> list[pa.Array]:
        inner = ", ".join(f"{self._as_sent(field)} as f{at}" for at, field in enumerate(fields))
        outer = ", ".join(_joined(f"f{at}", field, bool(self.connection.codec)) for at, field in enumerate(fields))
        with self._transaction():
            count, *columns = self.connection.binary_row(f"select count(*), {outer} from (select {inner} {rows}) page")
        return [_split(memoryview(data or b""), count, field) for data, field in zip(columns, fields, strict=True)]

    def typed(self, column: Column, values: pa.Array) -> tuple[Origin, pa.Array]:
        is_no_number = column.kind is Kind.DECIMAL and may_hold(values, b"NaN")
        return (Origin.LITERAL, values) if is_no_number else super().typed(column, values)

    def _as_sent(self, field: Field) -> str:
        """In a database of another encoding, text is converted before it is measured."""
        return f"textsend({field.sql})" if self.connection.codec and field.type == pa.string() else field.sql

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        """After an error the connection is not used again."""
        self.connection.execute(_BEGIN)
        yield
        self.connection.execute("commit")


def _joined(name: str, field: Field, is_converted: bool) -> str:
    """Return SQL for a column as one value: each row's length or whether it is NULL, and then the other values."""
    if not field.has_any_length:
        heads = f"string_agg(case when {name} is null then bytea '0' else bytea '1' end, null)"
        return f"{heads} || coalesce(string_agg({_SENT_BY[field.type]}({name}), null), '')"
    heads = f"string_agg(int4send(coalesce(octet_length({name}), -1)), null)"
    values = f"string_agg({name}, null)"
    if field.type == pa.string() and not is_converted:
        values = f"textsend({values})"
    return f"{heads} || coalesce({values}, '')"


def _split(data: memoryview, count: int, field: Field) -> pa.Array:
    if not count:
        return pa.array([], field.type)
    if field.has_any_length:
        lengths = _integers(data[: 4 * count], 4)
        borders = pc.cumulative_sum(pa.concat_arrays([pa.array([0], pa.int32()), pc.max_element_wise(lengths, _ZERO)]))
        buffers = [pc.greater_equal(lengths, _ZERO).buffers()[1], borders.buffers()[1], pa.py_buffer(data[4 * count :])]
        return pa.Array.from_buffers(field.type, count, buffers)
    values = _fixed(data[count:], field.type)
    if len(values) == count:
        return values
    is_valid = pc.equal(every_byte(data[:count]), ord("1"))
    return pc.replace_with_mask(pa.nulls(count, field.type), is_valid, values)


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
