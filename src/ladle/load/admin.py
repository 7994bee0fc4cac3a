"""What can be done in a destination besides loading: see and export rejects, give up a load, run SQL."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple, TextIO

from ladle.checkpoints import Checkpoint, Route
from ladle.checkpoints.excess import Excess
from ladle.destinations import connect
from ladle.destinations.address import Address
from ladle.destinations.base import Destination, Table
from ladle.destinations.ledger.rejects import RejectSelection, StoredReject
from ladle.errors import DestinationError, Refused
from ladle.formats.csv.grammar import Dialect
from ladle.formats.csv.guard import Guard
from ladle.formats.parts import Part
from ladle.formats.tags import TAG_COLUMN, Tag, tagged_json
from ladle.load.checkpointing import give_up
from ladle.options import Options

MAX_PAGE = 1000
_MAX_SHOWN = 2000
_MAX_LISTED = 100
_MAX_UNFINISHED = 5


class Leftovers(NamedTuple):
    visible: int = 0
    """The rows that readers have seen."""
    staged: int = 0
    unfinished: Sequence[Checkpoint] = ()
    """The latest few loads that have written rows, and have neither finished nor been given up."""


def rejects(
    dest: str,
    table: str | None = None,
    run: str | None = None,
    after: int = 0,
    limit: int = 100,
    ladle_schema: str | None = None,
    load: str | None = None,
) -> list[StoredReject]:
    """Return a page of unfixed rejects, oldest first, with long records cut. `load` is a load's id, or `last`."""
    with _opened(dest, table, ladle_schema) as destination:
        if not destination.ledger.tables.exist():
            return []
        return RejectSelection(destination.ledger, run, load).page(after, min(limit, MAX_PAGE), _MAX_SHOWN)


def whole_rejects(
    dest: str, table: str | None, run: str | None, after: int, ladle_schema: str | None, load: str | None = None
) -> list[StoredReject]:
    """Return a page of unfixed rejects with their whole records. It is empty after the last."""
    with _opened(dest, table, ladle_schema) as destination:
        ledger = destination.ledger
        return RejectSelection(ledger, run, load).whole_page(after) if ledger.tables.exist() else []


def excess_rejects(
    dest: str, table: str | None, run: str | None, ladle_schema: str | None, load: str | None = None
) -> list[tuple[str, Excess]]:
    """Return the files whose loads stopped at too many rejects, each with a sample of those."""
    with _opened(dest, table, ladle_schema) as destination:
        loads = RejectSelection(destination.ledger, run, load).excess() if destination.ledger.tables.exist() else []
        return [(each.source, each.excess) for each in loads if each.excess]


def export_rejects(
    dest: str,
    out: TextIO,
    table: str | None = None,
    load: str | None = None,
    ladle_schema: str | None = None,
    run: str | None = None,
) -> int:
    """Write the records as their file had them, each with a tag, to be fixed and loaded. Return how many."""
    with _opened(dest, table, ladle_schema) as destination:
        if not destination.ledger.tables.exist():
            return 0
        chosen, count = RejectSelection(destination.ledger, run, load), 0
        if not (first := _common_layout(chosen)):
            return 0
        guard_of = lru_cache(_MAX_LISTED)(lambda load_id: _guard(destination.ledger.get(load_id)))
        if guard := _guard(first):
            out.write(guard.apply(TAG_COLUMN, first.header) + "\n")
        for reject in chosen:
            part, earlier = Part.find(reject.reason), Tag.find(reject.raw)
            origin = earlier or reject
            tag = earlier if earlier and not part else Tag(reject.id, reject.load, origin.line, origin.source, part)
            guard = guard_of(reject.load)
            out.write((guard.apply(str(tag), reject.raw) if guard else tagged_json(reject.raw, tag)) + "\n")
            count += 1
        return count


def prune_rejects(dest: str, table: str, before: datetime, ladle_schema: str | None = None) -> int:
    with _opened(dest, table, ladle_schema) as destination:
        return destination.ledger.rejects.prune(before) if destination.ledger.tables.exist() else 0


def describe(dest: str, table: str, ladle_schema: str | None = None) -> Table | None:
    if _is_missing(dest):
        return None
    with _opened(dest, table, ladle_schema) as destination:
        return destination.describe()


def left_by(dest: str, table: str | None, run: str, ladle_schema: str | None = None) -> Leftovers:
    """Return what a run's loads hold now. A load that a later run has continued is that run's."""
    if _is_missing(dest):
        return Leftovers()
    with _opened(dest, table, ladle_schema) as destination:
        ledger = destination.ledger
        if not ledger.tables.exist():
            return Leftovers()
        is_open = "status = 'open' and route <> 'group'"
        visible = "route = 'direct' or status in ('finished', 'replaced')"
        sums = (
            f"sum(case when {each} then written else 0 end)" for each in (visible, f"{is_open} and not ({visible})")
        )
        [totals] = ledger.connection.query(f"select {', '.join(sums)} from {ledger.tables.loads} where run = ?", [run])
        unfinished = ledger.select(f"run = ? and {is_open} and written > 0", [run], _MAX_UNFINISHED, sampled=False)
        return Leftovers(int(totals[0] or 0), int(totals[1] or 0), unfinished)


def abandon(dest: str, table: str, ladle_schema: str | None = None, run: str | None = None) -> list[Checkpoint]:
    """Give up the table's unfinished loads, or one run's, and return the first hundred of them as they stood."""
    with _opened(dest, table, ladle_schema, waits=False) as destination:
        ledger, given_up = destination.ledger, list[Checkpoint]()
        if not ledger.tables.exist():
            return []
        ledger.tables.ensure()
        with destination.lock():
            destination.recover()
            for checkpoint in (load for load in ledger.unfinished() if run in (None, load.run)):
                with ledger.transaction():
                    give_up(destination, checkpoint)
                if checkpoint.route is not Route.GROUP and len(given_up) < _MAX_LISTED:
                    given_up.append(checkpoint)
            destination.recover()  # drops a stage that no checkpoint knew of yet
        return given_up


def run_sql(dest: str, statements: Sequence[str]) -> None:
    with _opened(dest) as destination:
        destination.run_script(statements)


@contextmanager
def _opened(
    dest: str, table: str | None = None, ladle_schema: str | None = None, *, waits: bool = True
) -> Iterator[Destination]:
    address, options, began = Address.parse(dest), Options(ladle_schema=ladle_schema), time.monotonic()
    if _is_missing(dest):
        is_database = address.shown == str(address.path)
        missing = "There is no database" if is_database else "ladle has no record of a load into"
        raise DestinationError(f"{missing} {address.shown}. Check the path, or load a file first.")

    def waiting(what: str) -> None:
        """A load waits for another however long that takes. These commands do not."""
        if what.startswith("another load") and not waits:
            raise Refused(f"A load into {table} is running. Stop it first.")
        if what.startswith("another load") and time.monotonic() - began > options.lock_timeout:
            raise DestinationError(f"A load has {address.shown} to itself. Try again once it has finished.")

    with connect(address, table, options, waiting, "admin") as destination:
        yield destination


def _is_missing(dest: str) -> bool:
    path = Address.parse(dest).path
    return path is not None and not path.exists()


def _guard(load: Checkpoint) -> Guard | None:
    """Return None if the load's rejects are JSON."""
    return Guard(Dialect(**load.dialect), load.header) if load.dialect else None


def _common_layout(chosen: RejectSelection) -> Checkpoint | None:
    """Return a load whose header stands for all of these rejects."""

    def layout(load: Checkpoint) -> object:
        guard = _guard(load)
        return load.target, load.dialect, guard and guard.names

    first = None
    for load in chosen.checkpoints():
        first = first or load
        if layout(load) != layout(first):
            raise Refused(
                "These rejects come from several tables, or from files with different headers. Choose with "
                "--table, or with --load and an id from `ladle rejects`."
            )
    return first
