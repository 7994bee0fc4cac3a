"""One session with a database: statements, transactions and errors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from ladle.bisector import RowRejected
from ladle.destinations.address import Address
from ladle.destinations.base import Waiting
from ladle.destinations.sql.dialect import SqlDialect
from ladle.errors import ConnectionLost, DestinationError, LadleError, LostRace
from ladle.messages import Message, Value, Way
from ladle.options import Options

Row = tuple[Any, ...]
_FAR_SECONDS = 0.005
MOVED = "Another load moved the cursor of this one."
DELETE_REFERRING = "Delete or change the rows that refer to them"


class SqlConnection(ABC):
    """Used by one thread at a time. It raises `DestinationError` or `ConnectionLost`, never the driver's errors.

    Parameters are marked with `?`, and a statement that has none is sent as it is.
    """

    dialect: SqlDialect
    resident_bytes: int
    """What a process holds once pyarrow and this driver are loaded and connected."""
    before_commit: Callable[[], None] | None = None
    """A check that the open transaction must pass."""
    round_trip_seconds = 0.0
    """The time that the quickest statement on a server has taken."""
    _savepoints = 0

    def __init__(self, address: Address, options: Options, waiting: Waiting, run_id: str) -> None:
        self.address, self.options, self.waiting, self.run_id = address, options, waiting, run_id
        with ExitStack() as resources:
            self.open(resources)
            self.resources = resources.pop_all()

    @abstractmethod
    def open(self, resources: ExitStack) -> None:
        """Connect, and put all that has to be closed into `resources`."""

    def close(self) -> None:
        self.resources.close()

    @property
    def is_open(self) -> bool:
        return True

    def another(self) -> "SqlConnection":
        return type(self)(self.address, self.options, self.waiting, self.run_id)

    @abstractmethod
    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        """Run a statement, and return the number of rows that it changed."""

    def send(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        """Run a statement of the open transaction, perhaps only along with a later one, which then raises its error."""
        self.execute(sql, parameters)

    def compare_and_set(self, update: str, parameters: Sequence[Any]) -> None:
        """Like `send`, for an UPDATE that must change a row. If it does not, that is a `LostRace`."""
        if not self.execute(update, parameters):
            raise LostRace(MOVED)

    def flush(self) -> None:  # noqa: B027 (most run each statement at once)
        """Wait for the statements that were only sent."""

    @abstractmethod
    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        """Return all rows of a statement, which must bound its own result."""

    def value(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        """Return the first value of the first row, or None if there is no row."""
        return next((row[0] for row in self.query(sql, parameters)), None)

    def execute_script(self, sql: str) -> None:
        """Run a user's SQL, which may be several statements."""
        self.execute(sql)

    @property
    def is_far(self) -> bool:
        """Whether the round trips of a batch's own transaction would take longer than its rows do."""
        return self.round_trip_seconds >= _FAR_SECONDS

    def user(self) -> str:
        """Return the current user as GRANT names it."""
        return self.dialect.quote(self.value("select current_user"))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit durably when the block ends, or roll back if it raises."""
        self.begin()
        try:
            yield
            if self.before_commit:
                self.before_commit()
            self.end("commit")
        except BaseException:
            with suppress(LadleError):  # after some errors the database has rolled back by itself
                self.end("rollback")
            raise
        finally:
            self.before_commit = None

    def begin(self) -> None:
        self.execute("begin")

    def end(self, verb: str) -> None:
        self.execute(verb)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Undo the block if it raises `RowRejected`. Any other error ends the whole transaction."""
        self._savepoints += 1
        name = f"savepoint ladle_{self._savepoints}"  # in MySQL, a second one of a name takes the first one's place
        try:
            self.send(name)
            yield
        except RowRejected:
            self.execute(f"rollback to {name}")
            self.send(f"release {name}")
            raise
        finally:
            self._savepoints -= 1
        self.send(f"release {name}")

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Like `savepoint`, but undo the block for any error of the database's too, and raise `RowRejected` for it."""
        with self.savepoint():
            self.flush()  # an earlier statement's error is none of the block's
            try:
                yield
                self.flush()
            except ConnectionLost:
                raise
            except DestinationError as error:
                raise RowRejected(str(error)) from None

    def failure(
        self, said: str, next_step: str | Message | None = None, kind: type[DestinationError] = DestinationError
    ) -> DestinationError:
        step = next_step or "Fix that"
        return kind(f"{self.address.shown}: ", Value(said), ". ", step, ", and run the same command again.")

    def rows_are_referenced(self, advice: str) -> DestinationError:
        cause = "rows of another table refer to rows that the load would take away, so nothing was changed"
        if self.options.mode == "upsert":
            return DestinationError(f"{self.address.shown}: {cause}. {DELETE_REFERRING}, and run it again.")
        return DestinationError(f"{self.address.shown}: {cause}. {advice} use ", Way("mode", "upsert"), ".")

    def lost(self, cause: str | Value) -> ConnectionLost:
        return ConnectionLost(f"Lost the connection to {self.address.shown}: ", cause, ".")
