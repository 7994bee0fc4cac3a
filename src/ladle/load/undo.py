"""Takes the rows of a run's appends out of their table again.

A load is `undoing` from the commit of the first batch of deletes, and `undone` from the one that finds none of its rows
and rejects left. So after a kill at any line the ledger is true, and the same call continues.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ladle.bounded import chunks
from ladle.checkpoints import Checkpoint, Route, Status
from ladle.destinations import connect
from ladle.destinations.address import Address
from ladle.destinations.base import TableName, Waiting
from ladle.destinations.sql.database import part
from ladle.destinations.sql.destination import SqlDestination
from ladle.destinations.sql.undo import SqlUndo
from ladle.errors import DestinationError, Refused
from ladle.load.checkpointing import give_up
from ladle.load.tracker import Tracker
from ladle.messages import Option
from ladle.options import Options
from ladle.report import Watcher, is_template
from ladle.schema.names import fold

_LOADS_AT_ONCE = 200
"""Each group of loads costs a scan of the table."""


class Undone(NamedTuple):
    table: str
    files: int
    rows: int
    missing: int
    """The rows that the run wrote, and that were no longer there with its mark."""
    made_table: bool
    was_undone: bool
    """An earlier call had done all of it."""


def undo(
    dest: str,
    options: Options,
    run: str,
    reported: Collection[str] = (),
    watcher: Watcher = Watcher(),  # noqa: B008 (it has no state)
    on_progress: Callable[[int], object] = lambda rows: None,
) -> Undone:
    """Undo the loads that the run was the last to write, and those of the `reported` files whose steps it finished."""
    if options.mode != "append":
        mode = Option("mode", options.mode)
        raise Refused(f"Run {run} had ", mode, ", and only an append can be undone. Load the right file over it.")
    if not options.load_column:
        raise _unmarked(run)
    address, waiting = Address.parse(dest), Tracker(watcher).waiting
    if address.path and not address.path.exists():
        raise DestinationError(f"There is no database {address.path}. Check the path.")
    if is_template(options.table):
        total = Undone("", 0, 0, 0, made_table=False, was_undone=True)
        for table in _tables_of(address, options, run, reported, waiting):
            one = undo(dest, replace(options, table=table), run, reported, watcher, partial(_after, total, on_progress))
            counts = total.files + one.files, total.rows + one.rows, total.missing + one.missing
            names = ", ".join(filter(None, (total.table, one.table)))
            total = Undone(names, *counts, made_table=False, was_undone=total.was_undone and one.was_undone)
        return total
    with connect(address, options.table or _table_of(address, run, waiting), options, waiting, run) as destination:
        if not isinstance(destination, SqlDestination):
            raise Refused(f"Rows cannot be taken back from {address.shown}. Remove them there.")
        if not destination.ledger.tables.exist():
            raise _nothing(run, address)
        destination.ledger.tables.ensure()
        with destination.lock():
            with destination.ledger.transaction():
                destination.ledger.await_commits()
            destination.recover()
            return _Undo(destination, run, reported, on_progress).run()


class _Undo:
    def __init__(
        self, destination: SqlDestination, run: str, reported: Collection[str], on_progress: Callable[[int], object]
    ) -> None:
        self._destination, self._ledger, self._options = destination, destination.ledger, destination.options
        self._run, self._reported, self._on_progress = run, reported, on_progress
        self._rows = sum(load.removed for load in self._loads())

    def run(self) -> Undone:
        starts = {load.id: load.start.offset for load in self._loads() if load.status is not Status.UNDONE}
        if starts:
            column = self._check(starts)
            self._on_progress(self._rows)
            # Tails go first, so that no kill leaves one without its first part.
            for ids in chunks(sorted(starts, key=starts.__getitem__, reverse=True), _LOADS_AT_ONCE):
                self._take_out(ids, column)
        files, written, made_table = 0, 0, False
        for load in self._loads():
            files, written = files + 1, written + load.counts.written
            made_table = made_table or load.route is Route.CREATE
        if not files and not starts:
            raise _nothing(self._run, self._destination.address)
        return Undone(self._ledger.target, files, self._rows, max(0, written - self._rows), made_table, not starts)

    def _loads(self) -> Iterator[Checkpoint]:
        for load in self._ledger.of_run(self._run):
            if _is_to_undo(load, self._run, self._reported):
                yield load

    def _check(self, ids: Collection[str]) -> str | None:
        """Raise unless these loads can be undone, and return the column that marks their rows, if they have any."""
        column, table = None, self._destination.describe()
        for load in map(self._ledger.get, ids):
            if load.status is Status.REPLACED:
                raise Refused(f"{load.target} has been replaced since run {self._run}, so there is nothing to undo.")
            if load.visible_rows:
                self._check_tails(load, ids)
                marked = (name for source, name, *_ in load.plan if source == self._options.load_column)
                if not (name := next(marked, None)):
                    raise _unmarked(self._run)
                if not table or fold(name) not in (fold(each.name) for each in table.columns):
                    raise Refused(f"There is no longer a column {name} of {load.target} to tell the run's rows by.")
                column = name
        return column

    def _check_tails(self, base: Checkpoint, ids: Collection[str]) -> None:
        """A later load of what was added to the file would pass for a load of all of it."""
        for tail in self._ledger.tails_of(base):
            if tail.id not in ids and not tail.is_lost and (self._options.identity != "name" or tail.name == base.name):
                later = tail.writer or tail.run
                raise Refused(f"Run {later} loaded what was added to {base.source}. First run: ladle undo {later}")

    def _take_out(self, ids: Sequence[str], column: str | None) -> None:
        ledger = self._ledger
        rows = self._deleter(self._destination.table, column, ids) if column else None
        if rows and rows.has_rows():
            rows.prepare()
            rows.check_cascades()
        else:
            rows = None
        with ledger.transaction():
            for load in map(ledger.get, ids):
                if load.status is Status.OPEN and not load.visible_rows:
                    give_up(self._destination, load)
                elif load.status is not Status.UNDOING:
                    ledger.finish(load, Status.UNDOING)
            # In this transaction, so that a table which lets no row go leaves the loads as they were.
            deleted = self._delete_rows(rows, ids[0])
        while deleted:  # ends with the rows, since the lock keeps these loads from adding any
            self._on_progress(self._rows)
            with ledger.transaction():
                deleted = self._delete_rows(rows, ids[0])
        rejects, deleted = self._deleter(ledger.tables.rejects_name, "load_id", ids), 1
        rejects.prepare()
        while deleted:
            with ledger.transaction():
                deleted = rejects.delete_batch()
        with ledger.transaction():
            for load in map(ledger.get, ids):
                if load.status is Status.UNDOING:
                    ledger.finish(load, Status.UNDONE)

    def _delete_rows(self, rows: SqlUndo | None, counting_id: str) -> int:
        """Delete a batch, and count it with one of its loads."""
        if deleted := rows.delete_batch() if rows else 0:
            load = self._ledger.get(counting_id)
            self._ledger.save(replace(load, removed=load.removed + deleted))
            self._rows += deleted
        return deleted

    def _deleter(self, table: TableName, column: str, ids: Sequence[str]) -> SqlUndo:
        deleter: SqlUndo = part(type(self._destination), "undo")(self._destination.db.catalog, table, column, ids)
        return deleter


def _is_to_undo(load: Checkpoint, run: str, reported: Collection[str]) -> bool:
    is_own = run == (load.writer or load.run) or load.source in reported
    return is_own and (load.status is not Status.ABANDONED or load.visible_rows > 0)


def _after(earlier: Undone, on_progress: Callable[[int], object], rows: int) -> None:
    on_progress(earlier.rows + rows)


def _tables_of(address: Address, options: Options, run: str, reported: Collection[str], waiting: Waiting) -> list[str]:
    """Find the tables of a run with `{name}`."""
    with connect(address, options.table, options, waiting, run) as destination:
        loads = destination.ledger.each("run = ?", [run]) if destination.ledger.tables.exist() else ()
        tables = sorted({load.target for load in loads if _is_to_undo(load, run, reported)})
    if not tables:
        raise _nothing(run, address)
    return tables


def _table_of(address: Address, run: str, waiting: Waiting) -> str:
    """Find the table of a run that did not name one, and ended before it could report it."""
    with connect(address, None, Options(), waiting, run) as destination:
        found = destination.ledger.select("run = ?", [run], 1) if destination.ledger.tables.exist() else []
    if not found:
        raise _nothing(run, address)
    return found[0].target


def _unmarked(run: str) -> Refused:
    return Refused(
        f"Run {run} wrote no ",
        Option("load_column"),
        ", so its rows cannot be told from the others. Delete them yourself, and give later loads that option.",
    )


def _nothing(run: str, address: Address) -> Refused:
    return Refused(
        f"{address.shown} has no load of run {run}: its files were already loaded or failed, a later run continued it, "
        "or the table was made anew. `ladle runs` shows which run wrote the rows."
    )
