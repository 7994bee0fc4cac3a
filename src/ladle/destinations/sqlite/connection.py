"""SQLite through ADBC, which binds a whole Arrow batch without Python per row."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

import adbc_driver_manager as adbc
import adbc_driver_sqlite
import pyarrow as pa

from ladle.bisector import RowRejected
from ladle.destinations.sql.connection import Row, SqlConnection
from ladle.destinations.sqlite.dialect import SQLiteDialect
from ladle.destinations.sqlite.sharing import sharing
from ladle.errors import DestinationError
from ladle.messages import Way
from ladle.units import MB

T = TypeVar("T")

_SETTINGS = (
    "foreign_keys = on",
    "page_size = 16384",  # counts only for a new file
    "cache_size = -16384",  # in KB; holds a batch, so that readers are shut out only while it commits
    "legacy_alter_table = on",  # renaming the staging table must leave views and other tables alone
    "analysis_limit = 1000",
)
# ADBC drops SQLite's result codes, so their fixed English texts are all there is to go by.
_LOCKED = ("database is locked", "database table is locked")
_NEXT_STEPS = {
    "database or disk is full": "Free some space on that disk, and run the same command again.",
    "disk I/O error": "Check that the disk has room and works, and run the same command again.",
    "attempt to write a readonly database": "Get permission to write the file and its folder, and run this again.",
    "unable to open database file": "Check that the folder exists, and that you have permission to write in it.",
    "file is not a database": "Name a SQLite file, or a new one.",
    "database disk image is malformed": "Restore the file from a backup.",
    "out of memory": "Free some memory, and run the same command again.",
    "foreign key mismatch": "Fix the table's foreign keys, and run the same command again.",
    "no such savepoint": "A trigger undid the whole batch with RAISE(ROLLBACK). Make it RAISE(ABORT).",
}
_STEP_FAILED = ("Failed to reset statement: ", "failed to execute query: ")


class SQLiteConnection(SqlConnection):
    dialect = SQLiteDialect()
    resident_bytes = 92 * MB  # with the page cache
    _next_step_beside_a_program = "Close that connection first."

    def open(self, resources: ExitStack) -> None:
        self._connect(resources, str(self.address.path))
        for setting in _SETTINGS:
            self.execute(f"pragma {setting}")
        # Making and deleting the journal is a fifth of a commit. Unlike WAL, this mode ends with the connection.
        if self.value("pragma journal_mode") == "delete":
            self.execute("pragma journal_mode = persist")
            resources.callback(self._delete_journal)

    def _connect(self, resources: ExitStack, place: str) -> None:
        if resources.enter_context(sharing(Path(str(self.address.path)))):
            raise DestinationError(
                f"This program has {self.address.shown} open with another connection, in a transaction or in WAL mode."
                f" The two cannot see each other's locks. {self._next_step_beside_a_program}"
            )
        database = resources.enter_context(self._with_retries(lambda: adbc_driver_sqlite.connect(place)))
        self._session = resources.enter_context(self._with_retries(lambda: adbc.AdbcConnection(database)))

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        return self.run(sql, _one_row(parameters))

    def run(self, sql: str, values: pa.RecordBatch | None = None, *, writes_rows: bool = False) -> int:
        """Run the statement once, or once for each row of `values`."""
        return int(self._with_retries(lambda: self._send(sql, values, adbc.AdbcStatement.execute_update), writes_rows))

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        return self._with_retries(lambda: self._send(sql, _one_row(parameters), _fetch))

    def execute_script(self, sql: str) -> None:
        """Split the script, since the driver would run the first statement and silently leave the rest."""
        from sqlite3 import complete_statement

        statement = ""
        for part in sql.split(";"):
            if complete_statement(statement := f"{statement}{part};"):
                if re.sub(r"--.*|/\*[\s\S]*?\*/|[\s;]", "", statement):
                    self.execute(statement)
                statement = ""
        if re.sub(r"--.*|\s", "", statement):
            self.execute(statement)

    def begin(self) -> None:
        self.execute("begin immediate")

    def _delete_journal(self) -> None:
        with suppress(DestinationError):
            self.execute("pragma journal_mode = delete")

    def _send(self, sql: str, values: pa.RecordBatch | None, execute: Callable[[adbc.AdbcStatement], T]) -> T:
        with adbc.AdbcStatement(self._session) as statement:
            statement.set_sql_query(sql)
            if values is not None:
                statement.bind(values)
            return execute(statement)

    def _with_retries(self, work: Callable[[], T], writes_rows: bool = False) -> T:
        """Retry while the file is locked. SQLite's own waiting backs off, and misses a busy writer's short gaps."""
        began = time.monotonic()
        while True:  # ends at the lock timeout
            try:
                return work()
            except adbc.Error as error:
                message = str(error).partition("\nquery")[0]
            # Rows are written in a transaction that has the lock, and must never be sent twice.
            if writes_rows or not any(text in message for text in _LOCKED):
                raise self._translate(message, writes_rows)
            waited = time.monotonic() - began
            if waited >= self.options.lock_timeout:
                raise DestinationError(
                    f"{self.address.shown} is locked: another program has had a transaction open for "
                    f"{waited:.0f} s. End that, or raise ",
                    Way("lock_timeout"),
                    ", and run the same command again.",
                )
            if waited > 1:
                self.waiting(f"another program that has locked {self.address.shown}")
            time.sleep(0.002)

    def _translate(self, message: str, writes_rows: bool) -> Exception:
        if "failed to open" in message:  # the driver gives a wrong cause for this one
            message = "unable to open database file"
        for text, next_step in _NEXT_STEPS.items():
            if text in message:
                return DestinationError(f"{self.address.shown}: {text}. {next_step}")
        cause = next((message.partition(start)[2] for start in _STEP_FAILED if start in message), None)
        if cause and writes_rows:
            return RowRejected(cause)
        if cause == "FOREIGN KEY constraint failed":
            return self.rows_are_referenced("Keep those rows in the file, or")
        return self.failure(cause or message)


def _fetch(statement: adbc.AdbcStatement) -> list[Row]:
    found = pa.RecordBatchReader.from_stream(statement.execute_query()[0]).read_all()
    return list(zip(*(column.to_pylist() for column in found.columns), strict=True))


def _one_row(parameters: Sequence[Any]) -> pa.RecordBatch | None:
    return pa.record_batch([[value] for value in parameters], names=[""] * len(parameters)) if parameters else None
