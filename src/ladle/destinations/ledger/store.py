"""Reads and writes checkpoints as rows of `_ladle_loads`: one at a time, or many with one statement and one commit."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice
from typing import Any, TypeVar

from msgspec import Struct

from ladle.bisector import RowRejected
from ladle.bounded import keyset_pages
from ladle.checkpoints.checkpoint import Checkpoint
from ladle.destinations.base import TableName
from ladle.destinations.ledger import format as stored
from ladle.destinations.ledger.tables import LedgerTables
from ladle.destinations.sql.connection import MOVED, Row
from ladle.destinations.sql.database import Database
from ladle.errors import LostRace
from ladle.units import KB

T = TypeVar("T")
_FIRST_PAGE_SIZE, _PAGE_SIZES, _PAGE_BYTES = 20, range(4, 101), 256 * KB
"""A page of checkpoints is sized by their details, which grow with the table's columns."""
_CACHED_QUERIES = 8
_BRIEF = "id, head, serial, place, name, size, stamp, route"
NEWEST_OF_FEW = "coalesce(updated_at, '') desc"
"""The order for rows that another index finds. With no statistics, SQLite would rather walk the index of the times."""
_NOT_SAVED = ("id", "target", "head", "serial", "storage")
"""Another load may set a running one's storage, and must not be overruled."""


class _Deferred(Struct):
    query: Callable[[str, tuple[Any, ...]], list[Row]]
    expected: list[Checkpoint] = []
    checkpoints: dict[str, Checkpoint] = {}
    steps: dict[str, int | None] = {}
    """The step that each has in the table, if it is there."""
    versions: dict[str, str] = {}


class CheckpointStore:
    """The methods that write expect a `transaction` to be open, but for `record` and `record_version`."""

    def __init__(self, db: Database, table: TableName | None) -> None:
        self.db, self.connection, self.target = db, db.connection, str(table) if table else ""
        self.tables = LedgerTables(db, table)
        self._loads = self.tables.loads
        self._deferred: _Deferred | None = None
        self._page_size = _FIRST_PAGE_SIZE

    def transaction(self) -> AbstractContextManager[None]:
        self._flush()
        return self._transaction()

    def get(self, checkpoint_id: str) -> Checkpoint:
        return next(self.get_all([checkpoint_id]))

    def get_all(self, checkpoint_ids: Iterable[str], *, sampled: bool = True) -> Iterator[Checkpoint]:
        """Yield these checkpoints in this order, read a few at a time."""
        self._flush()
        for checkpoint in self.find_all(checkpoint_ids, sampled=sampled):
            if not checkpoint:
                raise LostRace("Another program removed this load's record.")
            yield checkpoint

    def find_all(self, checkpoint_ids: Iterable[str], *, sampled: bool) -> Iterator[Checkpoint | None]:
        for some in self._pages(checkpoint_ids):
            found = self.select(f"id in ({marks(some)})", some, len(some), sampled=sampled)
            yield from map({checkpoint.id: checkpoint for checkpoint in found}.get, some)

    def add(self, checkpoint: Checkpoint) -> Checkpoint:
        self._replace_all([checkpoint], {checkpoint.id: None})
        return checkpoint

    def save(self, checkpoint: Checkpoint) -> Checkpoint:
        return self._compare_and_set(checkpoint, stored.to_row(checkpoint))

    def save_all(self, checkpoints: Iterable[Checkpoint]) -> None:
        """Save checkpoints that were read under the table's exclusive lock, with two statements for each page."""
        for some in self._pages(checkpoints):
            if len(some) == 1:
                self.save(some[0])
            else:
                steps = {checkpoint.id: checkpoint.step for checkpoint in some}
                self._replace_all([replace(checkpoint, step=checkpoint.step + 1) for checkpoint in some], steps)

    def advance(self, checkpoint: Checkpoint, *, with_sample: bool = False) -> Checkpoint:
        """Save only the position and the counts, and perhaps the sample."""
        return self._compare_and_set(checkpoint, stored.progress_row(checkpoint, with_sample))

    # Sharing commits

    @contextmanager
    def deferring(self) -> Iterator[None]:
        """Keep what is recorded in memory, until the block ends or a transaction begins.

        Meanwhile a repeated query is answered from memory too, so the caller's locks must keep its answer good enough.
        """
        self._flush()
        outer, self._deferred = self._deferred, _Deferred(self._caching_query())
        try:
            yield
            self._flush()
        finally:
            self._deferred = outer

    def record(self, checkpoint: Checkpoint, *, is_new: bool = False) -> Checkpoint:
        """Add or save a checkpoint outside any transaction: in one of its own, unless that is deferred."""
        if not self._deferred:
            with self.transaction():
                return self.add(checkpoint) if is_new else self.save(checkpoint)
        self._deferred.steps.setdefault(checkpoint.id, None if is_new else checkpoint.step)
        self._deferred.checkpoints[checkpoint.id] = checkpoint = replace(checkpoint, step=checkpoint.step + 1)
        return checkpoint

    def record_version(self, checkpoint: Checkpoint, version: str) -> None:
        """Note, as `record` does, that the file was touched but holds what it held."""
        with nullcontext() if self._deferred else self.deferring():
            assert self._deferred
            self._deferred.versions[checkpoint.id] = version

    def expect(self, finished: Checkpoint) -> None:
        """Count a load among the latest until the deferring ends, by when its rows are to be committed."""
        assert self._deferred
        self._deferred.expected.append(finished)

    @contextmanager
    def transaction_saving(self) -> Iterator[list[Checkpoint]]:
        """Open a transaction that ends by saving all that is deferred, and the checkpoints that are put in the list."""
        deferred = self._deferred
        assert deferred
        with self._transaction():
            changed = list[Checkpoint]()
            yield changed
            later = {checkpoint.id: replace(checkpoint, step=checkpoint.step + 1) for checkpoint in changed}
            steps = {checkpoint.id: checkpoint.step for checkpoint in changed} | deferred.steps
            self._replace_all((deferred.checkpoints | later).values(), steps)
            if versions := deferred.versions:
                stamps = f"stamp = case id{' when ? then ?' * len(versions)} end"
                self._update(stamps, f"id in ({marks(versions)})", *chain(*versions.items()), *versions)
        self._deferred = _Deferred(deferred.query, deferred.expected)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        """Inside, nothing is deferred or answered from memory."""
        deferred, self._deferred = self._deferred, None
        try:
            with self.connection.transaction():
                yield
        finally:
            if deferred:
                deferred.query = self._caching_query()
            self._deferred = deferred

    def _caching_query(self) -> Callable[[str, tuple[Any, ...]], list[Row]]:
        return lru_cache(_CACHED_QUERIES)(self.connection.query)

    def _flush(self) -> None:
        if self._deferred and (self._deferred.checkpoints or self._deferred.versions):
            with self.transaction_saving():
                pass

    # SQL, for this package alone

    def query(self, sql: str, values: Sequence[Any]) -> list[Row]:
        return (self._deferred.query if self._deferred else self.connection.query)(sql, tuple(values))

    def ranked(self, columns: str, condition: str, group: str, order: str, limit: int) -> str:
        """Return the query for the first few rows of each group. Its first parameter is the target."""
        rank = f"row_number() over (partition by {group} order by {order}) as standing"
        rows = f"select {_BRIEF}, {rank} from {self.tables.readable_loads} where target = ? and {condition}"
        return f"select {columns} from ({rows}) as ranked where standing <= {limit:d}"

    def select(
        self, condition: str, values: Sequence[Any], limit: int, order: str = "updated_at desc", *, sampled: bool = True
    ) -> list[Checkpoint]:
        """Unless `sampled`, only an open checkpoint comes with its sample."""
        sample = "sample" if sampled else "case when status = 'open' then sample end"
        names = (sample if name == "sample" else self.db.dialect.quote(name) for name in stored.COLUMNS)
        sql = f"select {', '.join(names)} from {self.tables.readable_loads} where {condition}"
        rows = self.query(f"{sql} order by {order} limit {limit:d}", values)
        if largest := max((len(row[stored.DETAIL]) for row in rows), default=0):
            self._page_size = min(max(_PAGE_BYTES // largest, _PAGE_SIZES[0]), _PAGE_SIZES[-1])
        return list(map(stored.from_row, rows))

    def each(self, condition: str, values: Sequence[Any]) -> Iterator[Checkpoint]:
        """Yield all checkpoints that meet the condition, read a few at a time."""

        def page(after: str | None, limit: int) -> list[Checkpoint]:
            return self.select(f"{condition} and id > ?", [*values, after or ""], limit, "id")

        self._flush()
        for found in keyset_pages(page, lambda checkpoint: checkpoint.id, size=_FIRST_PAGE_SIZE):
            yield from found.rows
            if len(found.rows) < _FIRST_PAGE_SIZE:
                return

    def _latest(self, condition: str, limit: int) -> list[Checkpoint]:
        expected = self._deferred.expected[: -limit - 1 : -1] if self._deferred else []
        saved = self.select(f"target = ? and {condition}", [self.target], limit) if len(expected) < limit else []
        return [*expected, *saved][:limit]

    def _first(self, condition: str, *values: Any, order: str = "updated_at desc") -> Checkpoint | None:
        return next(iter(self.select(f"target = ? and {condition}", [self.target, *values], 1, order)), None)

    def _total(self, aggregate: str, condition: str, *values: Any) -> int:
        sql = f"select {aggregate} from {self.tables.readable_loads} where target = ? and {condition}"
        return int(self.query(sql, [self.target, *values])[0][0])

    def _update(self, changes: str, condition: str, *values: Any) -> None:
        sql = f"update {self._loads} set {changes} where {condition} and target = ?"
        self.connection.send(sql, [*values, self.target])

    def _pages(self, items: Iterable[T]) -> Iterator[list[T]]:
        rest = iter(items)
        return iter(lambda: list(islice(rest, self._page_size)), [])

    def _replace_all(self, checkpoints: Collection[Checkpoint], steps: Mapping[str, int | None]) -> None:
        """Put these in place of their rows, which must still have those steps. None stands for no row."""
        if old := [checkpoint.id for checkpoint in checkpoints if steps[checkpoint.id] is not None]:
            expected = "".join(f" when ? then {steps[id_]:d}" for id_ in old)
            sql = f"delete from {self._loads} where id in ({marks(old)}) and step = case id{expected} end"
            if self.connection.execute(sql, [*old, *old]) != len(old):
                raise LostRace(MOVED)
        try:
            if rows := list(map(stored.to_row, checkpoints)):
                self.db.rows.append(*stored.to_batch(self.tables.loads_name, rows))
        except RowRejected:
            raise LostRace("Another load of the same file started at the same moment.") from None

    def _compare_and_set(self, checkpoint: Checkpoint, row: dict[str, Any]) -> Checkpoint:
        step = checkpoint.step + 1
        changes = {name: value for name, value in row.items() if name not in _NOT_SAVED} | {"step": step}
        assignments = ", ".join(f"{self.db.dialect.quote(name)} = ?" for name in changes)
        sql = f"update {self._loads} set {assignments} where id = ? and step = ?"
        self.connection.compare_and_set(sql, [*changes.values(), checkpoint.id, checkpoint.step])
        return replace(checkpoint, step=step)


def marks(values: Sized) -> str:
    return ", ".join("?" * len(values))
