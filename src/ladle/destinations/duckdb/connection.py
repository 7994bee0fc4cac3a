"""DuckDB in this process: kept within its share of the memory, off the network, and with errors in ladle's terms."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from ladle.bisector import RowRejected
from ladle.destinations.base import TableName
from ladle.destinations.duckdb.dialect import DuckDBDialect
from ladle.destinations.file_lock import lock_beside
from ladle.destinations.sql.connection import Row, SqlConnection
from ladle.errors import ConnectionLost, DestinationError, Refused
from ladle.messages import Option, Value, Way
from ladle.options import Options
from ladle.processes import usable_cores
from ladle.units import MB, format_size

BATCH = TableName("_ladle_batch")
"""The name under which a statement finds its rows."""
LIBRARY_BYTES, _BYTES_PER_THREAD = 120 * MB, 96 * MB
_MAX_REPLAYED, _MAX_REPLAYED_BYTES = 20_000, 32 * MB
CONFIG = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_access": False,
    "storage_compatibility_version": "v1.0.0",  # counts only for a new file, which older programs can then open
    # A checkpoint writes the table's last row group again, and a vacuum all those that are not full.
    "checkpoint_threshold": "256MB",
    "max_vacuum_tasks": 0,
    "write_buffer_row_group_count": 1,  # short pauses, which the batches that wait can bridge
    "allocator_flush_threshold": "1MB",
    "allocator_bulk_deallocation_flush_threshold": "1MB",
}
# The driver has one class for all trouble with a file, so its fixed English texts are all there is to go by.
_IN_USE = re.compile(r"Conflicting lock|already open in|being used by another process|different configuration")
_HOLDER = re.compile(r"(?:held|open) in\s+(.*?\(PID \d+\))")


def memory_share(options: Options) -> int:
    """Return DuckDB's memory limit: half of what the interpreter, the libraries and the smallest batches leave."""
    return max(32 * MB, (options.memory - 160 * MB) // 2)


class DuckDBConnection(SqlConnection):
    """DuckDB has no savepoints. To go back to one, this rolls all back and replays the statements before it."""

    transactions = 0
    """How many have ended."""
    _journal: list[tuple[str, Sequence[Any], Any]] | None = None
    """What the open transaction has changed, or None if that is too much to keep."""
    _journal_bytes = 0
    _is_aborted = False

    def open(self, resources: ExitStack) -> None:
        path, share = Path(str(self.address.path)), memory_share(self.options)
        self.resident_bytes = LIBRARY_BYTES + share
        threads = max(1, min(usable_cores(), share // _BYTES_PER_THREAD))
        resources.enter_context(lock_beside(path, path.resolve().name, self.waiting))
        config = CONFIG | {"memory_limit": f"{share}B", "threads": threads}
        self._session = resources.enter_context(self._connect(config))
        self.query("set enable_progress_bar = false; set python_enable_replacements = false")
        self.dialect = DuckDBDialect(self.value("select current_database()"))

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        return self.change(sql, parameters)

    def change(self, sql: str, parameters: Sequence[Any] = (), rows: Any = None, writes_rows: bool = False) -> int:
        """Run a statement as `query` does, and keep it for a replay."""
        found = self.query(sql, parameters, rows, writes_rows)
        self._journal_bytes += rows.nbytes if rows else 0
        if self._journal is None or len(self._journal) > _MAX_REPLAYED or self._journal_bytes > _MAX_REPLAYED_BYTES:
            self._journal = None
        else:
            self._journal.append((sql, parameters, rows))
        return found[0][0] if found and isinstance(found[0][0], int) else 0

    def insert_stream(self, sql: str, rows: pa.RecordBatchReader) -> int:
        """Run an insert that cannot be replayed, so no savepoint may follow it."""
        self._journal = None
        return int(self.query(sql, rows=rows)[0][0])

    def query(self, sql: str, parameters: Sequence[Any] = (), rows: Any = None, writes_rows: bool = False) -> list[Row]:
        """Run a statement, which finds `rows` under the name BATCH. If it fails, it aborts its transaction."""
        try:
            if isinstance(rows, pa.RecordBatch):
                # A stream lets go of the rows. DuckDB keeps what it is given until the transaction ends.
                rows = pa.RecordBatchReader.from_batches(rows.schema, iter([rows]))
            if rows is not None:
                self._session.register(BATCH.name, rows)
            return self._session.execute(sql, parameters or None).fetchall()
        except duckdb.Error as error:
            self._is_aborted = True
            raise self._translate(error, writes_rows) from None

    def begin(self) -> None:
        self.query("begin")
        self._journal, self._journal_bytes, self._is_aborted = [], 0, False

    def end(self, verb: str) -> None:
        self._journal, self.transactions = None, self.transactions + 1
        self.query(verb)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        journal, mark = self._journal, len(self._journal or ())
        try:
            yield
        except RowRejected as rejected:
            if journal is None and self._is_aborted:
                raise DestinationError(
                    f"{self.address.shown} refuses a row, and cannot undo just that one: ",
                    Value(rejected.reason),
                    ". Fix the row, or append it without ",
                    Option("atomic"),
                    ".",
                ) from None
            if journal is not None and (self._is_aborted or len(journal) > mark or self._journal is None):
                self.query("rollback")
                self.begin()
                for statement in journal[:mark]:
                    self.change(*statement)
            raise

    def _connect(self, config: dict[str, Any]) -> duckdb.DuckDBPyConnection:
        path, began = str(self.address.path), time.monotonic()
        while True:  # ends at the lock timeout
            try:
                return duckdb.connect(path, config=config)
            except duckdb.Error as error:
                if not _IN_USE.search(str(error)):
                    raise self._translate(error, writes_rows=False) from None
                holder = named[1] if (named := _HOLDER.search(str(error))) else "another connection"
            if time.monotonic() - began >= self.options.lock_timeout:
                raise DestinationError(
                    f"{path} is open in {holder}, and DuckDB lets only one program write to a file. Close it "
                    "there, or raise ",
                    Way("lock_timeout"),
                    ", and run the same command again.",
                )
            self.waiting(f"{holder} to close {path}")
            time.sleep(0.1)

    def _translate(self, error: duckdb.Error, writes_rows: bool) -> Exception:
        path, said = self.address.shown, str(error).partition("\n")[0].rstrip(".")
        if isinstance(error, duckdb.OutOfMemoryException) or re.search("(allocate|pin) (block|data) of size", said):
            return Refused(
                f"{path}: DuckDB needs more than its {format_size(memory_share(self.options))} of the memory. It "
                "holds a table's indexes whole, and a block for each column. Raise it to ",
                Way("memory", f"{2 * self.options.memory // MB}MB"),
                " or more.",
            )
        if "still referenced by a foreign key" in said and not writes_rows:
            return self.rows_are_referenced("DuckDB does not allow that even for a moment:")
        if writes_rows and isinstance(error, duckdb.DataError | duckdb.IntegrityError | duckdb.InvalidInputException):
            return RowRejected(said.partition("Error: ")[2] or said)
        if isinstance(error, duckdb.TransactionException) and "onflict" in said:
            return ConnectionLost(f"{path}: ", Value(said), ".")
        return self.failure(said, "Free some space on that disk" if "No space left" in said else None)
