"""Writes rows, and moves them from a stage into their table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from ladle.bisector import Bisector, RowRejected
from ladle.destinations.base import Pace, Rows, TableName, Written
from ladle.destinations.sql.catalog import SqlCatalog
from ladle.destinations.sql.dialect import ORDINAL, Target
from ladle.errors import ConnectionLost, DestinationError
from ladle.schema.columns import Column


class SqlRows(ABC):
    def __init__(self, catalog: SqlCatalog[Any]) -> None:
        self.catalog, self.connection, self.dialect = catalog, catalog.connection, catalog.connection.dialect
        self.quote, self.quote_all, self.ordinal = catalog.quote, self.dialect.quote_all, catalog.quote(ORDINAL.name)

    @abstractmethod
    def prepare(self, table: TableName, key: Sequence[str]) -> None:
        """Learn what writing to an existing table takes, and raise if that cannot be done safely."""

    def pace(self, target: Target, is_small: bool) -> Pace:
        return Pace()

    def prefers_stream(self, target: Target) -> bool:
        return False

    def encode(self, target: Target, values: pa.RecordBatch) -> Any:
        """Do the work that needs no connection. It is called on any thread, while earlier batches are written."""
        return None

    @abstractmethod
    def insert(self, target: Target, rows: Rows) -> int:
        """Return the number of rows that went in. Raise `RowRejected` if the data is at fault."""

    def append(self, target: Target, values: pa.RecordBatch) -> None:
        """Add rows to one of ladle's own tables, which reject nothing."""
        self.insert(target, Rows(values))

    def write(self, target: Target, rows: Rows, max_rejects: int) -> Written:
        """Write all rows that the table takes, first thing in a transaction. Give up past `max_rejects`."""
        return self.write_bisecting(target, rows, max_rejects)

    def write_bisecting(self, target: Target, rows: Rows, max_rejects: int) -> Written:
        """Like `write`, anywhere in a transaction."""

        def insert(start: int, stop: int) -> int:
            return self.insert(target, rows if stop - start == len(rows.values) else Rows(rows.values[start:stop]))

        return self.bisect(insert, len(rows.values), max_rejects)

    def write_all(self, target: Target, encoded: Iterator[Any]) -> int:
        """Write many batches in one transaction, if `pace` or `prefers_stream` asks for that."""
        raise NotImplementedError

    @contextmanager
    def streaming(self) -> Iterator[None]:
        """Take a stream's failure for a rejected row. It may be a limit that one batch keeps within."""
        try:
            yield
        except ConnectionLost:
            raise
        except DestinationError as error:
            if not self.connection.is_open:
                raise
            raise RowRejected(str(error)) from None

    def bisect(self, insert: Callable[[int, int], int], count: int, max_rejects: int) -> Written:
        """Call `insert(start, stop)` in savepoints, on ever smaller ranges, until each rejected row stands alone."""
        bisector = Bisector(self.connection.savepoint()(insert), max_rejects)
        return Written(bisector.run(0, count), bisector.rejected)

    @abstractmethod
    def insert_staged(self, target: Target, stage: TableName, ordinals: range | None) -> int:
        """Like `insert`, for the staged rows with those ordinals, or for all. They go in in order."""

    def fill(self, target: Target, stage: TableName) -> int:
        """Like `insert_staged` for all rows, where their order counts only for the values that defaults give."""
        return self.insert_staged(target, stage, None)

    def write_changes(self, target: Target, delta: TableName, count: int, staged: int) -> int:
        """Like `insert_staged` for the `count` rows of a `Delta`, out of `staged` that repeat no key."""
        return self.insert_staged(target, delta, None)

    def write_staged(self, target: Target, stage: TableName, ordinals: Sequence[int], max_rejects: int) -> Written:
        """Like `write`, for a page of `staged_ordinals`."""

        def insert(start: int, stop: int) -> int:
            return self.insert_staged(target, stage, range(ordinals[start], ordinals[stop - 1] + 1))

        return self.bisect(insert, len(ordinals), max_rejects)

    def staged_ordinals(self, stage: TableName, after: int | None, limit: int) -> list[int]:
        sql = f"select {self.ordinal} from {self.quote(stage)} where {self.ordinal} > ? order by 1 limit {limit:d}"
        return [number for (number,) in self.connection.query(sql, [-1 if after is None else after])]

    def delete_staged(self, stage: TableName, ordinals: str) -> int:
        """Delete the rows whose ordinals this query gives, in a column of ORDINAL's name. It may read the stage."""
        return self.connection.execute(f"delete from {self.quote(stage)} where {self.ordinal} in ({ordinals})")

    def delete_all(self, target: Target) -> None:
        """Delete the target's scope, in the transaction that fills it again. Readers see the old rows until then."""
        self.connection.execute(self.dialect.delete_statement(target.table, target.scope))

    def replace_with_staged(self, target: Target, stage: TableName) -> int:
        """Do `delete_all` and `insert_staged` as one step, so that rows that refer to this table survive."""
        self.delete_all(target)
        return self.insert_staged(target, stage, None)

    def comparable(self, column: Column, value: str) -> str:
        """Return SQL that is equal for just those values that the column would store alike, and NULL for NULL.

        `value` is SQL too: that column of the table or of its stage, or a `?` for what `schema.convert` gives. It
        appears once in the result, which is fit for `=`, `in`, `union all` and `partition by`.
        """
        return value

    # Comparing by a key. `ours` and `theirs` are SQL: a row of the table, and a staged one.

    def may_compare(self, table: TableName) -> bool:
        """Return whether this user may read the table and make temporary ones, where an upsert can do without."""
        return True

    def key_value(self, column: Column, value: str) -> str:
        """Like `comparable`, but equal for the values that a unique index takes for one key."""
        return value

    def index_value(self, column: Column, value: str) -> str:
        """Like `key_value`, in a form that the table's index can serve. It is fit only for `=` and `in`."""
        return self.key_value(column, value)

    def same_key(self, key: Sequence[Column], ours: str, theirs: str) -> str:
        return " and ".join(" = ".join(self._both(self.index_value, column, ours, theirs)) for column in key)

    @abstractmethod
    def same_values(self, columns: Sequence[Column], ours: str, theirs: str) -> str:
        """Return a condition, never NULL, that writing the staged values would leave the row exactly as it is."""

    def batch_join(self, target: Target, ours: str, condition: str) -> str:
        """Return the LEFT JOIN of a batch with its table, which must not read all of that for each batch."""
        return f"left join {self.quote(target.table)} as {ours} on {condition}"

    def updated_columns(self, target: Target) -> list[Column]:
        """Return the columns that an upsert sets. A key is among them where `a` and `A` may be one key."""
        return [column for column in target.columns if column.name not in target.key]

    def upsert_clause(self, target: Target) -> str:
        return self.dialect.upsert_clause(target, self.updated_columns(target)) if target.key else ""

    def begin_replacing(self, table: TableName) -> None:  # noqa: B027 (most have nothing to do)
        """Get ready to take rows out of the table, in the transaction that does so."""

    def _both(self, spell: Callable[[Column, str], str], column: Column, *sides: str) -> list[str]:
        return [spell(column, f"{side}.{self.quote(column.name)}") for side in sides]
