"""One session with a PostgreSQL server: its errors in ladle's terms, and a watch on what it waits for."""

import math
import re
import secrets
import selectors
import socket
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, Self

import psycopg
from psycopg.sql import Literal

from ladle.bisector import RowRejected
from ladle.destinations.address import Address
from ladle.destinations.base import Waiting
from ladle.destinations.postgres import activity, charset
from ladle.destinations.postgres.dialect import PostgresDialect
from ladle.destinations.sql.connection import DELETE_REFERRING, MOVED, Row, SqlConnection
from ladle.destinations.sql.dialect import replace_parameters
from ladle.errors import ConnectionLost, DestinationError, Forbidden, LadleError, LostRace
from ladle.messages import Message, Value, Way
from ladle.options import Options
from ladle.units import MB

OR_NULL = " /* or null, if invalid */"
"""Marks a query in which a parameter that its type cannot read stands for NULL."""
MAX_SILENT_SECONDS = 30.0
# A deferred constraint would pass every savepoint and then fail the commit, with no row to blame.
_BEGIN = ("begin isolation level read committed", "set constraints all immediate")
_WATCH_SECONDS = 1.0
_MAX_UNSENT = 20
_MOVED_MARK = "ladle.cursor_was_moved"
"""A setting that does not exist, and that the server names in its error in any language."""
_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 6}

# By SQLSTATE, or by its start.
_ROW_FAULTS = ("21", "22", "23", "27", "44", "54000", "P0001", "P0004")
_NO_ROW_FAULT = "2200H"  # a sequence has run out
_TRANSIENT = ("08", "40001", "40P01", "57P", "53300", "25P03")
_NEXT_STEPS: dict[str, str | Message] = {
    "53100": "Free some space on the server's disk",
    "42501": "Have that permission granted",
    "3F000": "Create the schema",
    "57014": "Raise statement_timeout for this user",
    "25P04": "Raise transaction_timeout for this user",
    "55P03": "Wait for the lock's holder, or raise lock_timeout for this user",
    "25006": "Connect to a server that takes writes",
    "22P05": "Use names that the database's encoding can hold",
    "23503": Message("Keep the rows that are referred to in the file, or use ", Way("mode", "upsert")),
}

Statement = tuple[str, Sequence[Any]]
"""SQL and its parameters."""


class Violation(RowRejected):
    def __init__(self, reason: str, row: int | None, state: str, parameter: int | None) -> None:
        super().__init__(reason, row)
        self.state = state
        self.parameter = parameter
        """The index of the statement's parameter that could not be read, if that is the cause."""


class Undefined(DestinationError):
    """A statement names a table that does not exist."""


class PostgresConnection(SqlConnection):
    dialect = PostgresDialect()
    resident_bytes = 92 * MB
    max_seconds: float | None = None
    """The limit for each statement. With none, a statement may take as long as the server is seen to work on it."""
    monitor: "PostgresConnection | None" = None
    """The idle session that holds the locks. It asks the server about this one; without it, a new session does."""
    round_trip_seconds = math.inf
    _is_pooled: bool | None = None
    _unsent: Sequence[str] = ()
    _busy_since: float | None = None
    _ended_by: LadleError | None = None

    def __init__(self, address: Address, options: Options, waiting: Waiting, run_id: str, name: str = "") -> None:
        self.name = name or f"ladle {run_id[-44:]} {secrets.token_hex(4)}"
        super().__init__(address, options, waiting, run_id)

    def open(self, resources: ExitStack) -> None:
        self._session = self._connect()
        self.codec = charset.codec(self._session.info.parameter_status("server_encoding") or "UTF8")
        self.server_version, self._pid = self._session.info.server_version, self._session.info.backend_pid
        self._spares: list[PostgresConnection] = []
        self._closed, self._turn = threading.Event(), threading.RLock()
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def is_open(self) -> bool:
        return not self._session.closed

    def close(self) -> None:
        self._closed.set()
        if self._busy_since is not None:  # another session's watch is using it as a monitor
            self._cut_off()
        with self._turn:
            self._session.close()
        for spare in self._spares:
            spare.close()
        super().close()

    def sibling(self, waiting: Waiting, max_seconds: float | None = None) -> Self:
        """Open another session under the same `application_name`."""
        other = type(self)(self.address, self.options, waiting, self.run_id, self.name)
        other.max_seconds = max_seconds
        return other

    def reserve(self, wanted: int) -> int:
        """Open up to that many sessions for `another` to hand out, and return how many the server allowed."""
        with suppress(ConnectionLost):
            while len(self._spares) < wanted:
                spare = self.sibling(self.waiting)
                spare.monitor = self.monitor
                spare.is_pooled()  # so that its watch knows it from the others
                self._spares.append(spare)
        return min(wanted, len(self._spares))

    def another(self) -> "PostgresConnection":
        return self._spares.pop()

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        return self.run(sql, parameters).rowcount

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        if parameters and OR_NULL in sql:
            return self._query_with_nulls(sql, list(parameters))
        rows = self.run(sql, parameters).fetchall()
        return [tuple(map(charset.unescaped, row)) for row in rows] if self.codec else rows

    def _query_with_nulls(self, sql: str, parameters: list[Any]) -> list[Row]:
        while True:  # each round ends it, or turns a value into NULL
            try:
                with self.guard():
                    return self.run(sql, parameters, writes_rows=True).fetchall()
            except Violation as violation:
                if violation.parameter is None or parameters[violation.parameter] is None:
                    raise DestinationError(f"{self.address.shown}: ", Value(violation.reason), ".") from None
                parameters[violation.parameter] = None

    def begin(self) -> None:
        self.defer(*_BEGIN)

    def defer(self, *statements: str) -> None:
        """Send single statements along with the next one, which raises their errors."""
        self._unsent = [*self._unsent, *statements]

    def send(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        def literal(number: int) -> str:
            if isinstance(value := parameters[number - 1], int):  # the driver would ask numpy, which a load keeps out
                return f"{value:d}"
            return Literal(charset.escaped(value, self.codec)).as_string(self._session)

        if self._is_idle or len(self._unsent) >= _MAX_UNSENT:
            self.execute(sql, parameters)
        else:
            self.defer(replace_parameters(sql, literal) if parameters else sql)

    def compare_and_set(self, update: str, parameters: Sequence[Any]) -> None:
        """The server fails the transaction itself, so the commit need not wait for the count."""
        fails = f"select current_setting('{_MOVED_MARK}') where not exists (table changed)"
        self.send(f"with changed as ({update} returning 1) {fails}", parameters)

    def flush(self) -> None:
        with self._working(writes_rows=False):
            self._send_unsent()

    @property
    def _is_idle(self) -> bool:
        return self._session.info.transaction_status is psycopg.pq.TransactionStatus.IDLE and not self._unsent

    def restart(self) -> None:
        """Roll the open transaction back, and begin another."""
        self._unsent = ()
        self.execute("; ".join(["rollback", *_BEGIN]))

    def end(self, verb: str) -> None:
        if verb == "commit" and self.monitor:
            self.monitor.check_alive()
        if verb == "rollback":
            self._unsent = ()
        self.execute(verb)

    def run(self, sql: str, parameters: Sequence[Any] = (), *, writes_rows: bool = False) -> psycopg.RawCursor:
        with self._working(writes_rows):
            began = time.monotonic()
            if parameters:
                [cursor] = self._send_all([(sql, parameters)])
            else:
                unsent = self._take_unsent()
                cursor = self._send("; ".join([*unsent, sql]))
                for _ in unsent:
                    cursor.nextset()
            self.round_trip_seconds = min(self.round_trip_seconds, time.monotonic() - began)
            return cursor

    def run_all(self, statements: Sequence[Statement]) -> list[psycopg.RawCursor]:
        """Run single statements in one round trip. Outside a transaction, they may share one."""
        self.is_pooled()
        with self._working(writes_rows=False):
            return self._send_all(statements)

    def copy(self, sql: str, parts: Iterable[Any]) -> int:
        with self._working(writes_rows=True), psycopg.RawCursor(self._session) as cursor:
            self._send_unsent()  # the driver sends COPY only by itself
            with cursor.copy(sql.encode()) as stream:
                for part in parts:
                    self._busy_since = time.monotonic()
                    stream.write(memoryview(part))
                    self._drain()
                    self._busy_since = None  # a slow source is no silent server
                self._busy_since = time.monotonic()
            return cursor.rowcount

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Keep an error from ending the transaction, if one is open."""
        with self._turn:  # no other thread's savepoint may come between
            if self._is_idle:
                yield
                return
            self.run("savepoint guard")
            try:
                yield
            except (DestinationError, RowRejected):
                if self.is_open:
                    self.run("rollback to savepoint guard; release savepoint guard")
                raise
            self.run("release savepoint guard")

    def is_pooled(self) -> bool:
        """Return whether this is a pooler, which greets its clients with a process id of its own making."""
        if self._is_pooled is None:
            self._is_pooled = self.run("select pg_backend_pid()").fetchall() != [(self._pid,)]
        return self._is_pooled

    def check_alive(self) -> None:
        """Raise if the server has ended this idle session. It costs no round trip, since the server says so unasked."""
        with self._working(writes_rows=False), selectors.DefaultSelector() as selector:
            selector.register(self._session.fileno(), selectors.EVENT_READ)
            has_news = selector.select(timeout=0)
        if has_news:
            self.run("select")

    def _send(self, sql: str, parameters: Sequence[Any] = ()) -> psycopg.RawCursor:
        if parameters:
            sql = replace_parameters(sql, lambda number: f"${number}")
            parameters = [charset.escaped(value, self.codec) for value in parameters]
        return psycopg.RawCursor(self._session).execute(sql.encode(), parameters or None)

    def _send_all(self, statements: Sequence[Statement]) -> list[psycopg.RawCursor]:
        """Use a pipeline, but not through a pooler, since not all of them can follow one."""
        if self._is_pooled is not False or len(self._unsent) + len(statements) == 1:
            self._send_unsent()
            return [self._send(*statement) for statement in statements]
        errors, cursors = [], []
        try:
            with self._session.pipeline():
                try:
                    for sql in self._take_unsent():
                        self._send(sql)
                    cursors = [self._send(*statement) for statement in statements]
                except psycopg.Error as error:  # if it left the block, the driver would log the errors that follow
                    errors.append(error)
        except psycopg.Error as error:
            errors.append(error)
        if errors:
            raise errors[0]
        return cursors

    def _drain(self) -> None:
        """Wait until the socket has taken what was written, of which the driver would keep any amount."""
        while self._session.pgconn.flush():
            with selectors.DefaultSelector() as selector:
                selector.register(self._session.fileno(), selectors.EVENT_READ | selectors.EVENT_WRITE)
                selector.select()

    def _take_unsent(self) -> Sequence[str]:
        unsent, self._unsent = self._unsent, ()
        return unsent

    def _send_unsent(self) -> None:
        if unsent := self._take_unsent():
            self._send("; ".join(unsent))

    def _connect(self) -> psycopg.Connection:
        settings: dict[str, Any] = _DEFAULTS | self.address.settings
        settings |= {"client_encoding": "UTF8", "application_name": self.name}
        if "database" in settings:
            settings["dbname"] = settings.pop("database")
        if "," in settings.get("host", ""):
            settings.setdefault("target_session_attrs", "read-write")
        try:
            # No prepared statements, which a pooler would lose.
            return psycopg.connect(psycopg.conninfo.make_conninfo(**settings), autocommit=True, prepare_threshold=None)
        except psycopg.OperationalError as error:
            lines = str(error).partition("\nMultiple connection attempts")[0].rpartition("failed: ")[2].splitlines()
            said = " ".join(_as_sentence(line) for line in lines if line.strip())
            for secret in self.address.secrets:
                said = re.sub(rf"(?<!\w){re.escape(secret)}(?! authentication)(?!\w)", "***", said)
            if "too many" in said or "slots" in said:  # a failed login has no SQLSTATE
                check = "its limit on connections: a load needs two"
            elif error.pgconn is not None and (error.pgconn.needs_password or error.pgconn.used_password):
                check = "the user, its password and the database's name"
            else:
                check = "the URL, and that the server is up"
            raise ConnectionLost(f"Cannot connect to {self.address.shown}: ", Value(said), f" Check {check}.") from None
        except psycopg.Error:
            raise DestinationError(
                f"The URL of {self.address.shown} has a parameter that is unknown or wrong."
            ) from None

    @contextmanager
    def _working(self, writes_rows: bool) -> Iterator[None]:
        with self._turn:
            self._busy_since = time.monotonic()
            try:
                yield
            except psycopg.Error as error:
                raise self._ended_by or self._translate(error, writes_rows) from None
            finally:
                self._busy_since = None

    def _translate(self, error: psycopg.Error, writes_rows: bool) -> Exception:
        state, said = error.sqlstate or "", error.diag.message_primary or str(error).partition("\n")[0]
        is_broken = self._session.closed or (not state and isinstance(error, psycopg.OperationalError))
        if state == "42704" and _MOVED_MARK in said:
            return LostRace(MOVED)
        if state.startswith(_TRANSIENT) or (is_broken and state not in _NEXT_STEPS):
            return self.lost(Value(said))
        if writes_rows and state.startswith(_ROW_FAULTS) and state != _NO_ROW_FAULT:
            # The wording varies with the server's language, so this number is no more than a hint.
            named = re.search(r"^COPY .*?, \w+ (\d+)", error.diag.context or "", re.MULTILINE)
            detail = error.diag.message_detail if state in ("23503", "23505", "23P01") else None
            reason = f"{said}: {detail}" if detail else said
            bound = re.search(r"\$(\d+)(?: = '.*')?\Z", error.diag.context or "")
            return Violation(reason, int(named[1]) - 1 if named else None, state, int(bound[1]) - 1 if bound else None)
        kind = {"42501": Forbidden, "42P01": Undefined}.get(state, DestinationError)
        is_upsert_blocked = state == "23503" and self.options.mode == "upsert"
        return self.failure(said, DELETE_REFERRING if is_upsert_blocked else _NEXT_STEPS.get(state), kind)

    def _watch(self) -> None:
        """Report what a busy session waits for, and end the wait if the load should stop or the server is silent."""
        last_sign, last_progress = 0.0, ""
        while not self._closed.wait(_WATCH_SECONDS):
            if (since := self._busy_since) is None or time.monotonic() - since < _WATCH_SECONDS:
                continue
            seen = activity.Activity() if self.max_seconds else self._observe()
            if since != self._busy_since:
                continue
            if seen.is_working or seen.progress not in ("", last_progress):
                last_sign, last_progress = time.monotonic(), seen.progress
            limit = self.max_seconds or MAX_SILENT_SECONDS
            if time.monotonic() - max(since, last_sign) > limit:
                self._ended_by = self.lost(f"it gave no answer for {limit:.0f} seconds")
                self._cut_off()
                self._end_on_server()
            elif seen.is_deadlocked:
                self._cancel(ConnectionLost(f"Another session asked {self.address.shown} for the whole table."))
            else:
                try:
                    self.waiting(seen.blockers and f"a lock that is held by {seen.blockers}")
                except LadleError as stop:
                    self._cancel(stop)

    def _observe(self) -> activity.Activity:
        """Ask the server about this session. If it turns a new session away at once, it is at least not silent."""
        asked = time.monotonic()
        try:
            with ExitStack() as stack:
                monitor = self.monitor or stack.enter_context(closing(self.sibling(lambda _: None, MAX_SILENT_SECONDS)))
                return activity.observe(monitor, self._pid, by_name=self._is_pooled is not False)
        except ConnectionLost:
            return activity.Activity(is_working=not self.monitor and time.monotonic() - asked < _WATCH_SECONDS)
        except LadleError:
            return activity.Activity(is_working=True)

    def _end_on_server(self) -> None:
        """End the session on the server, which may never hear that it is over and keep its locks."""
        if self.monitor and self._is_pooled is False:
            with suppress(LadleError), self.monitor.guard():
                ours = f"pid = {self._pid:d} and application_name = current_setting('application_name')"
                self.monitor.run(f"select pg_terminate_backend(pid) from pg_stat_activity where {ours}")

    def _cancel(self, reason: LadleError) -> None:
        self._ended_by = reason
        with suppress(psycopg.Error):
            self._session.cancel_safe(timeout=5)

    def _cut_off(self) -> None:
        """Wake the thread that waits on the socket. Closing the session under it would not be safe."""
        with (
            suppress(OSError, psycopg.Error),
            socket.fromfd(self._session.fileno(), socket.AF_INET, socket.SOCK_STREAM) as link,
        ):
            link.shutdown(socket.SHUT_RDWR)


def _as_sentence(line: str) -> str:
    line = " ".join(line.split())
    return line if line.endswith((".", "?")) else f"{line}."
