"""What a load needs of a destination. There is no SQL here: `sql/` implements this for every database."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import pyarrow as pa

from ladle.bisector import RowRejected
from ladle.checkpoints import Checkpoint
from ladle.destinations import destination_class
from ladle.destinations.address import Address
from ladle.errors import UsageError
from ladle.formats.base import Reject
from ladle.messages import Option
from ladle.options import Options
from ladle.report import Counts
from ladle.schema.columns import Column, Traits, Widened

if TYPE_CHECKING:
    from ladle.destinations.ledger import Ledger
    from ladle.destinations.scratch import Scratch
    from ladle.destinations.sql.merge import MergeStage

Waiting = Callable[[str], None]
"""Called again and again during a wait, with what is waited for, or "" if unknown. It raises to end the wait."""


class TableName(NamedTuple):
    name: str
    schema: str | None = None

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


@dataclass(frozen=True)
class Table:
    name: TableName
    columns: Sequence[Column]
    unique_keys: Sequence[frozenset[str]] = ()
    """The keys that an upsert can go by."""
    is_schemaless: bool = False
    """It takes whatever columns a file has, typed as for a new table."""


class TableVersion(NamedTuple):
    """What tells a table from the one that had its name a moment, or a night, before."""

    storage: str
    """Changes when the table is recreated or truncated, as far as the catalog shows, and perhaps for other causes."""
    columns: str
    """Changes with the name or the type of any column."""


@dataclass(frozen=True)
class Rows:
    """A batch on its way to a writer, in the forms that `schema.convert` gives."""

    values: pa.RecordBatch
    encoded: Any = None
    """What `Writer.encode` made of the values."""
    first_ordinal: int = 0
    """The first row's number, which is the same in every attempt, however the file is cut into batches."""
    blank_rejects: Callable[[], Sequence[pa.Array]] | None = None
    """Gives each row's line, the start of its reason and its record, for a writer that rejects rows later."""
    await_earlier: Callable[[], object] = lambda: None
    """Returns once all batches before this one are committed. A writer calls it before it reads the table."""

    @property
    def ordinals(self) -> range:
        return range(self.first_ordinal, self.first_ordinal + len(self.values))


@dataclass(frozen=True)
class Written:
    """What became of some rows. Any that are not accounted for here were dropped, as by a trigger."""

    count: int
    rejected: Sequence[RowRejected] = ()
    queued: int = 0
    """Rows that are stored for `Writer.flush` to deliver."""
    changes: Counts | None = None
    """What became of the table's rows, unless all of these were simply inserted."""

    @property
    def counts(self) -> Counts:
        changes = Counts(inserted=self.count) if self.changes is None else self.changes
        return changes + Counts(self.count, len(self.rejected))


class Pace(NamedTuple):
    """How a writer wants to be given its rows."""

    connections: int = 1
    """How many can usefully write at once. They commit in order."""
    staggered: bool = False
    """Each connection writes only while the one before it commits."""
    inline: bool = False
    """It is called on the thread that started the load."""
    rows_per_commit: int = 0
    """If set, batches share a transaction up to this many rows, and go to `Writer.write_all`."""
    holds_encoded: bool = True
    """A batch is held in its encoded form too, which counts against the memory."""
    max_batch_bytes: int | None = None
    streams: bool = False
    """Batches go to `Writer.write_all`: one for the first commit, and then more each time, up to a time."""


class Writer(ABC):
    """Writes one file's rows inside transactions of its destination's ledger, so they commit with their checkpoint."""

    stream_backlog = 3
    """How many batches may wait for a stream to take them."""
    stream_growth = 2
    """Each of a stream's first commits takes so many times the batches of the one before."""

    def __init__(self, destination: "Destination") -> None:
        self.destination = destination

    def pace(self, is_small: bool) -> Pace:
        return Pace()

    def prefers_stream(self) -> bool:
        """Return whether to try `write_all` first. If that raises `RowRejected`, the rest goes at the usual `pace`."""
        return False

    def another(self) -> AbstractContextManager["Writer"]:
        """Open a writer on a second connection, if `pace` asks for one."""
        raise NotImplementedError

    def start(self, checkpoint: Checkpoint, free_bytes: int) -> None:  # noqa: B027 (most keep nothing between batches)
        """Called before the first batch, with the file's progress so far and the memory that is left."""

    def encode(self, rows: Rows) -> Rows:
        """Do the work that needs no connection. Called on any thread, while earlier batches are written."""
        return rows

    @abstractmethod
    def write(self, rows: Rows) -> Written:
        """Write one batch, first thing in a transaction. It may give up past `max_rejects` rejected rows."""

    def write_files(self, values: pa.RecordBatch, ordinals: Sequence[range]) -> list[Written]:
        """Like `write` for the rows of several files, if the destination `takes_bundles`. Each has its own ordinals.

        Raise `RowRejected` if there is no telling what became of each file's rows.
        """
        raise NotImplementedError

    def write_all(self, encoded: Iterator[Any]) -> int:
        """Write many batches in one transaction and count their rows, if `pace` or `prefers_stream` asks for that."""
        raise NotImplementedError

    def flush(self, checkpoint: Checkpoint, *, final: bool) -> Iterator[tuple[Checkpoint, Sequence[Reject]]]:
        """Deliver queued rows between transactions, and yield the checkpoint and the rejects after each delivery."""
        return iter(())


class Stage(ABC):
    """A place where rows wait unseen, until one transaction makes them the table."""

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def create(self, columns: Sequence[Column], key: Sequence[str]) -> None: ...

    @abstractmethod
    def drop(self) -> None:
        """Remove it, if it exists."""

    @abstractmethod
    def writer(self, columns: Sequence[Column], key: Sequence[str]) -> Writer: ...

    @abstractmethod
    def publish(self, checkpoint_ids: Iterable[str]) -> None:
        """Make the rows visible, in the transaction that finishes these checkpoints."""


class Destination(AbstractContextManager["Destination", None]):
    """One table, or what stands for one, open for one thread at a time.

    The abstract methods are enough to append; the others have defaults for a destination that cannot be read.
    Every method raises `DestinationError` or `ConnectionLost` in place of a driver's own errors.
    """

    traits: ClassVar[Traits]
    can_merge: ClassVar[bool] = False
    """It has a `merge_stage`, and so takes every mode."""
    takes_bundles: ClassVar[bool] = False
    """Its writers have `write_files`."""
    is_written_once: ClassVar[bool] = False
    """No later load adds to it, so none needs a sample of its records."""
    table: TableName
    ledger: "Ledger"
    """Its checkpoints and rejects. `ledger.local_ledger` makes one for a destination that is no SQL database."""
    resident_bytes: int
    """What a process holds once pyarrow and this destination's driver are loaded and connected."""

    def __init__(self, address: Address, table: str | None, options: Options, waiting: Waiting, run: str) -> None:
        """`table` is None for a caller that wants only the ledger."""
        self.address, self.options, self.waiting = address, options, waiting

    @classmethod
    def import_driver(cls) -> None:
        """Import the slow part of what opening it needs, ahead of time. By default, that is for a `local_ledger`."""
        destination_class("sqlite").import_driver()

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def describe(self) -> Table | None:
        """Return the table's definition, or None if it has yet to be made, through a `stage`."""

    @abstractmethod
    def has_rows(self) -> bool:
        """Return False only if it is sure to be empty. That is how a load notices that earlier rows are gone."""

    @abstractmethod
    def lock(self, file: str | None = None, shared: bool = False) -> AbstractContextManager[None]:
        """Keep other loads from the table or, under a shared lock on it, from one file. Dies with the process."""

    @abstractmethod
    def writer(self, columns: Sequence[Column], key: Sequence[str]) -> Writer:
        """Return a writer into the table itself. With a key, a row replaces the row that has it."""

    def stage(self) -> Stage:
        """Return the stage for a table that does not exist yet."""
        raise NotImplementedError

    def merge_stage(self) -> "MergeStage":
        """Return the stage for rows that are compared with an existing table's, or replace them."""
        raise NotImplementedError

    def recover(self) -> None:
        """Complete or undo what a kill cut short. Called under the table's lock, before anything is loaded."""

    def version(self) -> TableVersion | None:
        """Return None if there is no table. Called in each batch's transaction, so it must be quick."""
        return TableVersion("", "") if self.describe() else None

    def count_rows(self, at_most: int) -> int:
        return at_most

    def has_fewer_rows(self, rows: int) -> bool:
        """Asked once a file is in, to notice a delete that missed the batches in flight."""
        return False

    def count_equal(
        self, columns: Sequence[Column], rows: Sequence[Sequence[Any]], max_scanned: int | None
    ) -> list[int]:
        """Count the table's rows that equal each of these. The list is empty where there is no telling."""
        return []

    def check(self, table: Table, upsert_key: Sequence[str]) -> None:
        """Raise if this load could not be done safely in that table."""

    def add_column(self, column: Column) -> None:
        raise NotImplementedError

    def widen(self, changes: Sequence[Widened]) -> None:
        """Give columns one of the `wider` types that `describe` has offered."""
        raise NotImplementedError

    def analyze(self, new_rows: int) -> None:
        """Update the table's statistics, after a load that added at least so many rows."""

    def run_script(self, statements: Sequence[str]) -> None:
        """Run a user's SQL in one transaction."""
        raise UsageError(f"{self.traits.name} runs no SQL. Leave out ", Option("after_sql"), ".")

    def definition(self, columns: Sequence[Column], key: Sequence[str]) -> str | None:
        """Return the statement that would make the table, for `ladle inspect`."""
        return None

    @classmethod
    def offline_definition(cls, table: str, columns: Sequence[Column], key: Sequence[str]) -> str | None:
        """Return `definition` without connecting, for a database that does not exist."""
        return None

    @classmethod
    def scratch(cls, dest: str, options: Options, folder: Path) -> "Scratch":
        """Return what makes empty copies of the table for a rehearsal. It may keep files in `folder`."""
        raise UsageError(f"A load into {cls.traits.name} cannot be rehearsed.")
