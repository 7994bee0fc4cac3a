"""Reads a PostgreSQL table.

The server joins each column of a page into one value, which Arrow takes apart. That costs the server less than COPY
does, and leaves Python no work for each row.
"""

import secrets
import sys
from array import array
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
import stringzilla

from ladle.destinations.address import Address
from ladle.destinations.base import Table, TableName, Waiting
from ladle.destinations.postgres import numberings
from ladle.destinations.postgres.catalog import Relation
from ladle.destinations.postgres.connection import PostgresConnection
from ladle.destinations.sql.connection import Row
from ladle.destinations.sql.source import (
    Field,
    Query,
    SortKey,
    SqlSource,
    Typed,
    chained,
    grouped,
    outside_the_calendar,
)
from ladle.messages import Message, Way
from ladle.options import Options
from ladle.schema.cells import bounds, every_byte, keep, may_hold, split_at
from ladle.schema.columns import DATETIMES, Column, Kind
from ladle.schema.origin import Origin
from ladle.units import MB

# Sent in one message with each query, and so for its transaction only. A pooler would hand a session's settings on.
_SETTINGS = (
    "set transaction read only",
    "set local datestyle = iso",
    "set local extra_float_digits = 3",
    "set local bytea_output = hex",
    "set local jit = off",
    "set local work_mem = '64MB'",  # the largest page, which the server would else pass through a file
)
_SPELLINGS = ("set local intervalstyle = iso_8601", "set local timezone = utc")
"""Not for a view or under row security, whose `created_at::date` must give what it gives in any other session."""
_BY_INDEX = "set local enable_sort = off"
"""With stale statistics, each page might else sort all the rest."""
_WARM_UP = "select octet_length(repeat(repeat('x', 1000), (select 12000)))"  # the planner would copy a constant
"""Has the server free one large block, after which glibc keeps a page's memory for the next page.

Otherwise the server spends a fifth of its time on getting that memory from the system again.
"""
# A parent's index says nothing of the rows of tables that inherit from it. Nor does one count that tells values apart
# which their column takes for equal.
_UNIQUE_KEYS = """
    select indexrelid, attname::text from pg_index join pg_class on pg_class.oid = indrelid
    cross join unnest(indkey[0:indnkeyatts - 1], indcollation[:], indclass[:])
        with ordinality as part (number, compared_in, class, place)
    left join pg_attribute on attrelid = indrelid and attnum = number
        and (attcollation = compared_in or (select collisdeterministic from pg_collation where oid = attcollation))
        and not exists (select from pg_opclass join pg_type on pg_type.oid = atttypid
            where pg_opclass.oid = class and typname = 'citext' and opcintype <> atttypid)
    where indrelid = ? and indisunique and indisvalid and indpred is null
        and (relkind = 'p' or not exists (select from pg_inherits where inhparent = indrelid))
    order by not indisprimary, indnkeyatts, indexrelid, place"""
_NOT_NULL = "select attname::text from pg_attribute where attrelid = ? and attnum > 0 and attnotnull"
_FORBIDDEN = """
    select attname::text from pg_attribute where attrelid = ? and attnum > 0 and not attisdropped
        and not has_column_privilege(attrelid, attnum, 'select') order by attnum"""
_LAST_BLOCK = "select '(' || (pg_relation_size({:d}) - 1) / current_setting('block_size')::int || ',0)'"

_CTID = Column("ctid", Kind.OTHER, "tid")
_INSTANT = pa.timestamp("us", "UTC")
_SENT_AS = {
    pa.int16(): "int2send({0})",
    pa.int32(): "int4send({0})",
    pa.int64(): "int8send({0})",
    pa.float32(): "float4send({0})",
    pa.float64(): "float8send({0})",
    pa.bool_(): "case when {0} then boolsend(true) when not {0} then boolsend(false) end",  # spares a call for each row
    pa.date32(): "date_send({0})",
    pa.timestamp("us"): "timestamp_send({0})",
    _INSTANT: "timestamptz_send({0})",
}
_TYPES = {
    Kind.BOOLEAN: pa.bool_(),
    Kind.DATE: pa.date32(),
    Kind.TIMESTAMP: pa.timestamp("us"),
    Kind.TIMESTAMPTZ: _INSTANT,
    Kind.BINARY: pa.binary(),
}
_INTEGERS = {2: ("h", pa.int16()), 4: ("i", pa.int32()), 8: ("q", pa.int64())}
_NULL, _TOO_LONG = (f"\x02{secrets.token_urlsafe(9)}" for _ in range(2))
"""Marks among text. No table holds them, since each process makes up its own."""
_MAX_SERVER_OVERSHOOT, _FEW_COLUMNS = 32, 8
"""The server may join a page so many times too large, before it finds that out. Each column gets a share of that."""
_MAX_SHORT_DIGITS = 40
_DAYS_TO_2000 = 10_957
"""PostgreSQL counts from that year, and Arrow from 1970."""


class _Limits(NamedTuple):
    value_bytes: int
    mean_row_bytes: int


class _Connection(PostgresConnection):
    def _translate(self, error: psycopg.Error, writes_rows: bool) -> Exception:
        said = error.diag.message_primary or ""
        if error.sqlstate in ("22021", "22P05"):
            return self.failure(
                said, Message("Fix the text that has it, or leave its column out with ", Way("exclude"))
            )
        if "ordering operator" in said:
            return self.failure(said, Message("Name a column of another type with ", Way("order_by")))
        return super()._translate(error, writes_rows)


class PostgresSource(SqlSource):
    connection_class, nulls_first, sends_columns = _Connection, False, True
    connection: _Connection

    def __init__(self, address: Address, options: Options, waiting: Waiting) -> None:
        settings = {"target_session_attrs": "any", **address.settings}  # a standby will do
        super().__init__(replace(address, settings=settings), options, waiting)
        self._settings, self._unclear = [*_SETTINGS], set[Field]()
        self._has_large_pages = self._is_warm = False

    def sibling(self) -> Self:
        other = super().sibling()
        other._settings, other._unclear = self._settings, set(self._unclear)
        other._has_large_pages = self._has_large_pages
        return other

    def describe(self, name: TableName) -> Table | None:
        table: Relation | None = self.catalog.describe(name)
        if table and table.kind != "v" and not self.hides_rows(table):
            self._settings = [*_SETTINGS, *_SPELLINGS]
        return table

    def row_id(self, table: Relation) -> Column | None:
        has_children = self.connection.query("select from pg_inherits where inhparent = ? limit 1", [table.oid])
        return _CTID if table.has_ctid and table.kind != "p" and not has_children else None

    def forbidden_columns(self, table: Relation) -> list[str]:
        return [name for (name,) in self.connection.query(_FORBIDDEN, [table.oid])]

    def hides_rows(self, table: Relation) -> bool:
        return not table.readable and bool(self.connection.value(f"select row_security_active({table.oid:d})"))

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
            case Kind.DECIMAL if column.precision and column.precision + abs(column.scale or 0) <= _MAX_SHORT_DIGITS:
                return Field(name, is_short=True)
            case Kind.OTHER if column.declared == "uuid":
                return Field(name, is_short=True)
            case kind if kind in _TYPES:
                return Field(name, _TYPES[kind])
            case kind if kind is Kind.OTHER or column.declared.startswith("character("):  # a cast may change these
                return Field(f"case when num_nulls({name}) = 0 then concat({name}) end")
        return Field(f"{name}::text")

    def sort_key(self, table: Relation, column: Column) -> SortKey:
        if column is _CTID:
            return SortKey(
                "t.ctid",
                Field("t.ctid", is_short=True),
                lambda value: f"{self.literal(value)}::tid",
                numbering=numberings.TIDS,
                near_end=_LAST_BLOCK.format(table.oid),
            )
        name, base = self.named(column), table.base_types[column.declared]
        if column.kind is Kind.INTEGER:
            return SortKey(name, self.field(column), self.literal, numbering=numberings.INTEGERS)
        sql = name if base == column.declared else f"{name}::{base}"
        if base == "uuid":
            return SortKey(sql, Field(name, is_short=True), self.literal, numbering=numberings.UUIDS)
        text = f"trim_scale({name})::text" if column.kind is Kind.DECIMAL else f"{name}::text"
        numbering = numberings.MOMENTS if column.kind in DATETIMES else None
        return SortKey(sql, Field(text), lambda value: f"{self.literal(value)}::{base}", numbering=numbering)

    def tie_breaker(self, table: Relation, columns: Sequence[Column]) -> str:
        return f"""(md5(row({", ".join(map(self.named, columns))})::text) collate "C")"""

    def is_null(self, sql: str) -> str:
        return f"({sql} is not distinct from null)"  # IS NULL also holds for a composite value whose parts are NULL

    def misfit(self, column: Column) -> str | None:
        if column.kind is Kind.DECIMAL:
            return f"{self.named(column)} = 'NaN'" if column.precision else None
        return outside_the_calendar(self.named(column)) if column.kind in DATETIMES else ""

    def literal(self, text: str) -> str:
        return "E" + super().literal(text.replace("\\", "\\\\"))

    def query(self, values: str, query: Query) -> list[Row]:
        self._prepare(query)
        return super().query(values, query)

    def fetch(self, fields: Sequence[Field], query: Query) -> list[pa.Array]:
        found = self._fetch(fields, query, None)
        assert found
        return found

    def fetch_if_small(self, fields: Sequence[Field], query: Query, max_row_bytes: int) -> list[pa.Array] | None:
        """To add up each row would cost the server a fifth more. So it looks at each value, and at the page's sum."""
        long = max(sum(field.has_any_length for field in fields), _FEW_COLUMNS)
        most = min(_MAX_SERVER_OVERSHOOT * max_row_bytes, self.connection.options.max_record)
        return self._fetch(fields, query, _Limits(most // long, max_row_bytes))

    def _fetch(self, fields: Sequence[Field], query: Query, limits: _Limits | None) -> list[pa.Array] | None:
        inner = ", ".join(f"{field.sql} as f{at}" for at, field in enumerate(fields))
        sizes = [f"coalesce(octet_length(f{at})::int8, 0)" for at, field in enumerate(fields) if field.has_any_length]
        fits = f"{chained('+', sizes)} <= (count * {limits.mean_row_bytes:d})" if limits and sizes else "true"
        if self._has_large_pages and not self._is_warm and len(fields) > 1:  # a lookup of one key need not wait for it
            self.connection.defer(_WARM_UP)
            self._is_warm = True
        for _ in range(len(fields) + 1):  # each further round gives up the quick way for a field
            ways = [_Joining(field, field not in self._unclear, limits and limits.value_bytes) for field in fields]
            outer = ", ".join(f"{way.sql(f'f{at}')} as f{at}" for at, way in enumerate(ways))
            page = f"select count(*), {outer} from (select {inner} {query.rows}) page"
            self._prepare(query)
            if not (row := self._binary_row(f"select * from ({page}) joined where {fits}")):
                return None
            count = int.from_bytes(row[0])
            columns = [way.split(data, count) for way, data in zip(ways, row[1:], strict=True)]
            found = zip(fields, row[1:], columns, strict=True)
            if not (unclear := {field: data for field, data, values in found if values is None}):
                self._has_large_pages = sum(map(len, row)) > MB // 4
                return columns
            if any(stringzilla.contains(data, _TOO_LONG) for data in unclear.values()):
                return None
            self._unclear.update(unclear)
        raise self.connection.failure("its answer cannot be taken apart")

    def _prepare(self, query: Query) -> None:
        self.connection.defer(*self._settings)
        if not query.may_sort:
            self.connection.defer(_BY_INDEX)

    def typed(self, column: Column, values: pa.Array) -> Typed:
        is_no_number = column.kind is Kind.DECIMAL and may_hold(values, b"NaN")
        return Typed(Origin.LITERAL, values) if is_no_number else super().typed(column, values)

    def _binary_row(self, sql: str) -> list[bytes]:
        """Return the values of a query's one row just as they were sent, with nothing for NULL, or none for no row."""
        # Only a cursor gives them to a message of several statements, which takes a single round trip.
        self.connection.defer(f"declare page binary no scroll cursor for {sql}")
        result = self.connection.run("fetch page").pgresult
        assert result
        return [result.get_value(0, at) or b"" for at in range(result.nfields) if result.ntuples]


class _Joining(NamedTuple):
    """How a column is joined into one value. The quick way is tried first, and may turn out unclear."""

    field: Field
    is_quick: bool
    max_bytes: int | None
    """A longer value is replaced by a mark, which makes the column unclear."""

    @property
    def separator(self) -> str:
        return "\x01" if self.is_quick else f"\x01{_NULL}"

    def sql(self, name: str) -> str:
        if self.field.is_text:
            value = f"coalesce({name}{'::text' if self.field.is_short else ''}, '{_NULL}')"
            if self.field.has_any_length and self.max_bytes is not None:
                fits, too_long = f"octet_length({name}) <= {self.max_bytes:d}", f"'{_TOO_LONG}{self.separator}'"
                value = f"case when {fits} then {name} when {name} is null then '{_NULL}' else {too_long} end"
            return f"string_agg({value}, '{self.separator}')"
        values = f"string_agg({_SENT_AS[self.field.type].format(name)}, null)"
        flags = f"string_agg(case when {name} is null then bytea '0' else '1' end, null)"
        return values if self.is_quick else f"{flags} || coalesce({values}, '')"

    def split(self, data: bytes, rows: int) -> pa.Array | None:
        """Return None if that is unclear: a value holds the separator, or there is no telling which ones are NULL."""
        kind, null = self.field.type, _NULL.encode()
        if not rows:
            return pa.array([], kind)
        if self.field.is_text:
            if len(values := split_at(data, self.separator.encode())) != rows:
                return None
            return (keep(values, pc.not_equal(values, null)) if stringzilla.contains(data, null) else values).view(kind)
        if self.is_quick:
            return _fixed(memoryview(data), kind) if len(data) == rows * max(1, kind.bit_width // 8) else None
        is_valid = pc.equal(every_byte(data[:rows]), ord("1"))
        return pc.replace_with_mask(pa.nulls(rows, kind), is_valid, _fixed(memoryview(data)[rows:], kind))


def _fixed(data: memoryview, kind: pa.DataType) -> pa.Array:
    if kind == pa.bool_():
        return every_byte(data).cast(kind)
    values = _integers(data, kind.byte_width)
    if pa.types.is_temporal(kind):  # the two extremes stand for infinity, and stay
        shift = _DAYS_TO_2000 if kind == pa.date32() else _DAYS_TO_2000 * 86_400_000_000
        most = 2 ** (kind.bit_width - 1) - 1
        shifted = pc.add(values, pa.scalar(shift, values.type))
        if max(map(abs, bounds(values))) >= most:
            shifted = pc.if_else(pc.and_(pc.greater(values, -most), pc.less(values, most)), shifted, values)
        values = shifted
    return values.view(kind)


def _integers(data: memoryview, width: int) -> pa.Array:
    code, kind = _INTEGERS[width]
    (numbers := array(code)).frombytes(data)
    if sys.byteorder == "little":
        numbers.byteswap()
    return pa.Array.from_buffers(kind, len(numbers), [None, pa.py_buffer(numbers)])
