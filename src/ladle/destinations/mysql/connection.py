"""One session with a MySQL server: strict whatever the server's settings, and with its errors in ladle's terms."""

import math
import re
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from datetime import UTC, date, datetime
from typing import Any

import pymysql
from pymysql.cursors import Cursor

from ladle.bisector import RowRejected
from ladle.destinations.mysql.client import open_client
from ladle.destinations.mysql.dialect import MySQLDialect
from ladle.destinations.sql.connection import Row, SqlConnection
from ladle.destinations.sql.dialect import replace_parameters
from ladle.errors import DestinationError, Forbidden, LadleError
from ladle.messages import Message, Option, Value
from ladle.units import MB

SQL_MODE = (
    "STRICT_ALL_TABLES,NO_ZERO_DATE,NO_ZERO_IN_DATE,ERROR_FOR_DIVISION_BY_ZERO,NO_AUTO_VALUE_ON_ZERO,"
    "NO_ENGINE_SUBSTITUTION"
)
_YEAR_SECONDS = 365 * 86400
_SESSION = (
    f"set sql_mode = '{SQL_MODE}', sql_notes = 1, sql_safe_updates = 0, sql_select_limit = {2**64 - 1},"
    " foreign_key_checks = 1, unique_checks = 1, completion_type = 0, default_storage_engine = InnoDB,"
    f" default_tmp_storage_engine = InnoDB, innodb_lock_wait_timeout = {_YEAR_SECONDS}, wait_timeout = 28800,"
    " net_read_timeout = 3600, sql_big_selects = 1, max_sort_length = 1024, sort_buffer_size = 2097152"
)
_SETTINGS = """
    select connection_id(), @@max_allowed_packet, @@local_infile, @@time_zone,
        if(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone) in ('UTC', '+00:00'),
        if(@@innodb_strict_mode, @@innodb_page_size, null), @@log_bin and @@binlog_format = 'STATEMENT', {}"""
_WATCH_SECONDS = 1.0
_HOLDERS = """
    select concat('connection ', id, ' (user ', user, ' from ', host, ')') from information_schema.processlist
    where id in (select blocking_pid from sys.innodb_lock_waits where waiting_pid = {0:d}) limit 3"""
_STATE = "select state from information_schema.processlist where id = {0:d}"
_OLDEST = """
    select concat('connection ', id, ' (user ', user, ' from ', host, ')') from information_schema.processlist
    join information_schema.innodb_trx on trx_mysql_thread_id = id where id <> {0:d} order by trx_started limit 1"""

_ROW_FAULT_STATES = ("01", "22", "23", "45")
_ROW_FAULTS = {1118, 1300, 1366, 1411, 1526, 1977, 3819}
"""The errors in a row that have no SQLSTATE of their own."""
_HARMLESS = {1287, 1592, 1681}
"""Warnings about the statement: deprecated, or unsafe for the binary log."""
_TRANSIENT = {1040, 1053, 1158, 1159, 1160, 1161, 1205, 1213, 1317, 1927, 2006, 2013, 2055, 4031}
_FORBIDDEN = {1044, 1142, 1143, 1227, 1370}
_REFERENCED = {1217, 1451}
_NEXT_STEPS: dict[int, str | Message] = {
    **dict.fromkeys(_FORBIDDEN, "Have that permission granted"),
    **dict.fromkeys((1021, 1114), "Free some space on the server's disk"),
    **dict.fromkeys((1290, 1792), "Connect to a server that takes writes"),
    **dict.fromkeys((1173, 3750), "Give the table a primary key"),
    1049: "Create the database",
    1118: Message("Have innodb_strict_mode turned off, or leave some columns out with ", Option("exclude")),
    1153: "Raise the server's max_allowed_packet",
    1197: "Raise the server's max_binlog_cache_size",
}


class LocalInfileRefused(DestinationError):
    """The server, or a proxy before it, takes no LOAD DATA LOCAL."""


class RowReferenced(DestinationError):
    """A foreign key keeps a row from being deleted or changed."""


_FAILURES: dict[int, type[DestinationError]] = {
    **dict.fromkeys((1148, 3948, 4166), LocalInfileRefused),
    **dict.fromkeys(_FORBIDDEN, Forbidden),
    **dict.fromkeys(_REFERENCED, RowReferenced),
}


class MySQLConnection(SqlConnection):
    """Every change to a table's definition commits the open transaction."""

    dialect: MySQLDialect
    resident_bytes = 84 * MB
    strict_page_bytes: int | None
    """InnoDB's page size, if this user cannot turn its strict mode off. See `wide`."""
    has_changes = False
    """Whether the open transaction has run a statement that may have changed something."""
    round_trip_seconds = math.inf
    _in_transaction = False
    _busy_since: float | None = None
    _cancelled_by: LadleError | None = None

    def open(self, resources: ExitStack) -> None:
        self._client, self._closed = open_client(self.address), threading.Event()
        resources.callback(self._disconnect)
        self.after_commit: list[str] = []
        self.run(_SESSION)
        with suppress(Forbidden):
            self.run("set innodb_strict_mode = off")
        is_mariadb = "mariadb" in self._client.get_server_info().lower()
        requires_key = "@@innodb_force_primary_key" if is_mariadb else "@@sql_require_primary_key"
        [(self.id, self.max_packet_bytes, self.takes_files, *rest)] = self.query(_SETTINGS.format(requires_key))
        self._zone, self.is_in_utc, self.strict_page_bytes, logs_statements, requires_primary_key = rest
        self.dialect = MySQLDialect(is_mariadb, bool(requires_primary_key))
        # Locks on the gaps between rows would make loads wait for each other. A log of statements needs them.
        level = "repeatable read" if logs_statements else "read committed"
        self.run(f"set session transaction isolation level {level}")
        threading.Thread(target=self._watch, daemon=True).start()

    def _disconnect(self) -> None:
        self._closed.set()
        with suppress(pymysql.Error):
            self._client.close()

    def user(self) -> str:
        name, _, host = self.value("select current_user()").rpartition("@")
        return f"{self.dialect.quote(name)}@{self.dialect.quote(host)}"

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        self.has_changes = self._in_transaction
        return self.run(sql, parameters)

    def execute_script(self, sql: str) -> None:
        """Run it in the server's own `sql_mode`, for which it was written."""
        self.execute("set sql_mode = default")
        self.execute(sql)
        self.execute(f"set sql_mode = '{SQL_MODE}'")

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        with self._working() as cursor:
            began, changed = time.monotonic(), cursor.execute(_bound(sql, parameters))
            self.round_trip_seconds = min(self.round_trip_seconds, time.monotonic() - began)
            while cursor.nextset():
                pass
            return changed

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        has_instants = any(isinstance(value, datetime) for value in parameters)
        with self.in_utc() if has_instants else nullcontext(), self._working() as cursor:
            cursor.execute(_bound(sql, parameters))
            return list(cursor.fetchall())

    def begin(self) -> None:
        # Not BEGIN, after which the statements that follow a change to a table would each commit alone.
        self.run("set autocommit = 0")
        self._in_transaction, self.after_commit = True, []

    def end(self, verb: str) -> None:
        self._in_transaction = self.has_changes = False
        self.run(f"{verb}; set autocommit = 1")
        if verb == "commit":
            for statement in self.after_commit:
                self.execute(statement)

    @contextmanager
    def in_utc(self) -> Iterator[None]:
        self.run("set time_zone = '+00:00'")
        try:
            yield
        finally:
            self.run("set time_zone = ?", [self._zone])

    def write_rows(self, sql: str | bytes, upload: Iterable[memoryview] | None = None) -> int:
        """Run an insert. The server cuts, rounds or skips a row with just a warning, so that rejects the row too."""
        with self._working(writes_rows=True) as cursor:
            self._client.upload = upload and self._timed(upload)
            changed = cursor.execute(sql)  # type: ignore[arg-type]
            count = cursor.warning_count
        warnings = self.query("show warnings") if count else []
        for _, code, said in warnings:
            if code not in _HARMLESS:
                raise _rejection(said)
        if count > len(warnings):
            raise RowRejected("the server gave a warning, and its max_error_count hides the text")
        return changed

    def _timed(self, parts: Iterable[memoryview]) -> Iterator[memoryview]:
        for part in parts:
            self._busy_since = time.monotonic()
            yield part

    def try_update(self, sql: str) -> None:
        """Do nothing if the table refuses the new values, but raise if a foreign key holds on to the old ones."""
        with suppress(RowRejected), self._working(writes_rows=True) as cursor:
            try:
                cursor.execute(sql)
            except pymysql.IntegrityError as error:
                if error.args[0] in _REFERENCED:
                    raise self._failure(*error.args) from None
                raise

    @contextmanager
    def _working(self, writes_rows: bool = False) -> Iterator[Cursor]:
        self._busy_since = time.monotonic()
        try:
            yield self._client.cursor()
        except pymysql.Error as error:
            stop, self._cancelled_by = self._cancelled_by, None
            raise stop or self._translate(error, writes_rows) from None
        except RuntimeError:
            self.close()
            raise DestinationError(
                f"{self.address.shown} asked for a file from this machine, and got none. Check that it is your server."
            ) from None
        finally:
            self._busy_since = self._client.upload = None

    def _translate(self, error: pymysql.Error, writes_rows: bool) -> Exception:
        code, said = error.args[0], str(error.args[-1]).rstrip(".")
        if code in _TRANSIENT or isinstance(error, pymysql.InterfaceError):
            return self.lost(Value(said or "it is closed"))
        state = getattr(error, "sqlstate", "") or ""
        if writes_rows and (code in _ROW_FAULTS or state.startswith(_ROW_FAULT_STATES)):
            return _rejection(said)
        return self._failure(code, said)

    def _failure(self, code: int, said: str) -> DestinationError:
        return self.failure(said, _NEXT_STEPS.get(code), _FAILURES.get(code, DestinationError))

    def _watch(self) -> None:
        """Report what a busy session waits for, and cancel its statement if the load should stop."""
        while not self._closed.wait(_WATCH_SECONDS):
            if (since := self._busy_since) is None or time.monotonic() - since < _WATCH_SECONDS:
                continue
            with suppress(LadleError, pymysql.Error), open_client(self.address) as other:
                try:
                    self.waiting(_awaited(other.cursor(), self.id))
                except LadleError as stop:
                    if self._busy_since == since:
                        self._cancelled_by = stop
                        other.cursor().execute(f"kill query {self.id:d}")


def _awaited(cursor: Cursor, waiter: int) -> str:
    """Return what a session waits for. Only a user with the PROCESS privilege is told of other users' sessions."""

    def ask(sql: str) -> str:
        with suppress(pymysql.OperationalError, pymysql.ProgrammingError):
            cursor.execute(sql.format(waiter))
            return " and ".join(text for (text,) in cursor.fetchall() if text)
        return ""

    if holders := ask(_HOLDERS):
        return f"a lock that is held by {holders}"
    if not re.match("Waiting for .* lock", ask(_STATE)):
        return ""
    oldest = ask(_OLDEST)
    return "a lock on the table" + (oldest and f"; the oldest open transaction is that of {oldest}")


def _rejection(said: str) -> RowRejected:
    """The wording varies with the server's language, so the number is no more than a hint."""
    named = re.search(r" at row (\d+)$", said)
    return RowRejected(said[: named.start()], int(named[1]) - 1) if named else RowRejected(said)


def _bound(sql: str, parameters: Sequence[Any]) -> str:
    """Write the parameters into the statement, since MySQL's text protocol has none."""
    return replace_parameters(sql, lambda number: literal(parameters[number - 1])) if parameters else sql


def literal(value: str | bytes | float | date | None) -> str:
    """Return the value as SQL. An instant is written in UTC."""
    match value:
        case None:
            return "null"
        case str():  # in this session's mode, only quotes and backslashes are special
            text = value.encode(errors="backslashreplace").decode()
            return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
        case bytes():
            return f"x'{value.hex()}'"
        case float():
            return f"{value:.17e}"
        case datetime() if value.tzinfo:
            return literal(value.astimezone(UTC).replace(tzinfo=None))
        case date():
            return f"'{value}'"
    return f"{value:d}"
