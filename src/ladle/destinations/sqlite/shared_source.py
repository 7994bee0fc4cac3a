"""Reads a SQLite table through Python's own SQLite, for a program that may write to the same file meanwhile.

ADBC brings a second copy of SQLite, and two copies in one process do not see each other's locks.
"""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from typing import Any, TypeVar

import adbc_driver_manager as adbc
import pyarrow as pa

from ladle.bounded import chunks
from ladle.destinations.sql.connection import Row
from ladle.destinations.sqlite.source import ReadOnlyConnection, SQLiteSource
from ladle.schema.columns import Column

T = TypeVar("T")

OLDEST_VERSION = (3, 38)
_ROWS_AT_ONCE = 1000


class _Connection(ReadOnlyConnection):
    def open(self, resources: ExitStack) -> None:
        own = self._patiently(lambda: sqlite3.connect(self.uri, timeout=0, check_same_thread=False, uri=True))
        self._own = resources.enter_context(closing(own))
        # Older versions of SQLite may change a float's last digit on its way to text and back.
        self._own.create_function("quote", 1, repr, deterministic=True)
        self._own.create_function("unquote", 1, float, deterministic=True)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        self._own.text_factory = str
        return self._patiently(lambda: self._own.execute(sql, parameters).fetchall())

    def table(self, sql: str) -> pa.Table:
        def read() -> pa.Table:
            with closing(self._own.execute(sql)) as rows:
                schema = pa.schema((name, pa.string()) for name, *_ in rows.description)
                batches = (_batch(some, schema) for some in chunks(rows, _ROWS_AT_ONCE))
                return pa.Table.from_batches(batches, schema)

        self._own.text_factory = bytes  # it is checked later, where its row can be named
        return self._patiently(read)

    def _patiently(self, work: Callable[[], T]) -> T:
        def with_usual_errors() -> T:
            try:
                return work()
            except sqlite3.Error as error:
                raise adbc.Error(str(error), status_code=adbc.AdbcStatusCode.UNKNOWN) from None

        return self._with_retries(with_usual_errors)


class SharedSource(SQLiteSource):
    connection_class = _Connection
    may_read_ahead = False  # so the file is never locked while the program has its turn

    def bytes_of(self, column: Column) -> str:
        return f"length(cast({self.named(column)} as blob))"

    def real(self, text: str) -> str:
        return f"unquote({self.literal(text)})"


def _batch(rows: Iterable[Row], schema: pa.Schema) -> pa.RecordBatch:
    columns = [pa.array(values, pa.binary()).view(pa.string()) for values in zip(*rows, strict=True)]
    return pa.record_batch(columns, schema=schema)
