"""Rows in a DuckDB file."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from operator import attrgetter

import pyarrow as pa

from ladle.bisector import RowRejected
from ladle.destinations.base import Pace, Rows, TableName, Written
from ladle.destinations.duckdb.catalog import OF_TABLE
from ladle.destinations.duckdb.connection import BATCH, DuckDBConnection
from ladle.destinations.duckdb.dialect import CAST_KINDS, WIDEST_DECIMAL
from ladle.destinations.duckdb.validator import RowValidator
from ladle.destinations.sql.catalog import is_a_view
from ladle.destinations.sql.dialect import ORDINAL, STAGE_PREFIX, Target
from ladle.destinations.sql.rows import SqlRows
from ladle.schema.cells import lengths, try_cast
from ladle.schema.columns import Column, Kind

_IS_TABLE = f"select 1 from duckdb_tables() where {OF_TABLE}"
_ROWS_PER_COMMIT = 8 * 122_880
"""Eight row groups."""


class DuckDBRows(SqlRows):
    connection: DuckDBConnection
    _validated: tuple[int, range, dict[int, str]] = 0, range(0), {}
    """The transaction and the ordinals that were last validated, and the faults that were found."""

    def prepare(self, table: TableName, key: Sequence[str]) -> None:
        if not self.connection.query(_IS_TABLE, [table.schema or "main", table.name]):
            raise is_a_view(table)

    def pace(self, target: Target, is_small: bool) -> Pace:
        """Rows that fill a row group go straight into the file. Fewer go through the log and are written twice."""
        may_reject = target.key or any(
            column.kind in CAST_KINDS or column.declared.startswith("U") or column.declared.endswith("_NS")
            for column in target.columns
        )
        commits_often = self.connection.options.batch_size
        if may_reject or commits_often or not target.table.name.startswith(STAGE_PREFIX):
            return Pace()
        return Pace(inline=True, rows_per_commit=_ROWS_PER_COMMIT)

    def encode(self, target: Target, values: pa.RecordBatch) -> pa.RecordBatch:
        return pa.record_batch(list(map(_native, target.columns, values.columns)), names=values.schema.names)

    def write(self, target: Target, rows: Rows, max_rejects: int) -> Written:
        if not rows.values:
            return Written(0)
        values = rows.encoded or self.encode(target, rows.values)
        if ORDINAL not in target.columns:
            values = values.append_column(ORDINAL.name, pa.arange(rows.ordinals.start, rows.ordinals.stop))
        with suppress(RowRejected), self.connection.savepoint():
            return Written(self.insert_staged(target, BATCH, None, values))

        def insert(start: int, stop: int) -> int:
            first, last = (values[ORDINAL.name][row].as_py() for row in (start, stop - 1))
            return self.insert_staged(target, BATCH, range(first, last + 1), values[start:stop])

        return self.bisect(insert, len(values), max_rejects)

    def write_all(self, target: Target, encoded: Iterator[pa.RecordBatch]) -> int:
        sql = f"insert {self.dialect.into(target)} from {self.quote(BATCH)}"
        alike = groupby(encoded, attrgetter("schema"))  # `encode` leaves odd decimals as text
        return sum(self.connection.insert_stream(sql, pa.RecordBatchReader.from_batches(*run)) for run in alike)

    def insert(self, target: Target, rows: Rows) -> int:
        return self._insert(target, self.dialect.from_stage(BATCH, None), self.encode(target, rows.values))

    def insert_staged(
        self, target: Target, stage: TableName, ordinals: range | None, values: pa.RecordBatch | None = None
    ) -> int:
        """A range of ordinals is given only after a row was rejected, so then the rows are validated first."""
        connection, staged = self.connection, self.dialect.from_stage(stage, ordinals)
        validator = RowValidator(
            self.dialect, self.catalog.known(target.table), target, connection.options.reject_limit()
        )
        transaction, validated, faults = self._validated
        if transaction != connection.transactions:
            validated, faults = range(0), {}
        is_known = ordinals and ordinals[0] in validated and ordinals[-1] in validated
        if not is_known and (ordinals or validator.is_needed):
            query = partial(connection.query, rows=values)
            faults = validator.faults(query, f"(select * {staged})", with_keys=bool(ordinals))
            self._validated = connection.transactions, ordinals or range(0), faults
        if (first := min((row for row in faults if not ordinals or row in ordinals), default=None)) is not None:
            raise RowRejected(faults[first], first - ordinals[0] if ordinals else None)
        return self._insert(target, staged, values)

    def comparable(self, column: Column, value: str) -> str:
        value = self.key_value(column, value)
        return f"cast({value} as varchar)" if column.kind in CAST_KINDS else value

    def key_value(self, column: Column, value: str) -> str:
        if column.kind in CAST_KINDS:
            return f"try_cast({value} as {column.declared or self.dialect.new_type(column)})"
        return f"encode({value})" if column.kind is Kind.TEXT else value  # as for an index, bytes have no collation

    def same_values(self, columns: Sequence[Column], ours: str, theirs: str) -> str:
        pairs = [self._both(self.comparable, column, ours, theirs) for column in columns]
        for column in columns:
            if column.kind in CAST_KINDS:  # a value that does not fit is NULL above, but is no NULL of the file's
                pairs.append(self._both(lambda _, value: f"({value} is null)", column, ours, theirs))
        return " and ".join(map(" is not distinct from ".join, pairs))

    def _insert(self, target: Target, staged: str, values: pa.RecordBatch | None) -> int:
        """Insert rows in the order of their source, which is that of their ordinals."""
        sql = f"insert {self.dialect.into(target)} select {self.quote_all(target.columns)} {staged}"
        if not target.key:
            return self.connection.change(sql, rows=values, writes_rows=True)
        key = ", ".join(self.key_value(column, self.quote(column.name)) for column in target.key_columns)
        last = f" qualify {self.ordinal} = max({self.ordinal}) over (partition by {key})"
        self.connection.change(sql + last + self.upsert_clause(target), rows=values, writes_rows=True)
        return len(values) if values else int(self.connection.value(f"select count(*) {staged}"))


def _native(column: Column, cells: pa.Array) -> pa.Array:
    """Cast decimals, which Arrow reads faster, and bytes, in which DuckDB would take a backslash for an escape."""
    if column.kind is Kind.DECIMAL and lengths(cells)[1] <= 38:
        digits = (column.precision, column.scale) if column.precision else WIDEST_DECIMAL
        return cells if (decimals := try_cast(cells, pa.decimal128(*digits))) is None else decimals
    return cells.cast(pa.binary()) if column.kind is Kind.BINARY else cells
