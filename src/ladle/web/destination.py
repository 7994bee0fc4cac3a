"""What pages and the API read from a destination. It may hang, so each question has a thread and a timeout.

`load.admin` is imported late, since it brings pyarrow, which a server otherwise does without.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import PurePath
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from ladle.errors import DestinationError, LadleError
from ladle.flows.flow import Flow
from ladle.load.reject_report import report
from ladle.runs import Place, Run, State

if TYPE_CHECKING:
    from ladle.checkpoints.excess import Excess
    from ladle.destinations.ledger.rejects import StoredReject
    from ladle.schema.columns import Column

T = TypeVar("T")
WAIT_SECONDS, COLUMNS_WAIT_SECONDS, COLUMNS_KEPT_SECONDS = 10, 3, 60
_readers = threading.BoundedSemaphore(2)


class Rejects(NamedTuple):
    items: Sequence["StoredReject"] = ()
    has_more: bool = False
    excess: Sequence[tuple[str, "Excess"]] = ()
    """For each file that stopped at too many, a sample."""


class Columns(NamedTuple):
    table: Literal["present", "missing", "unknown"]
    items: Sequence["Column"] = ()


def ask(read: Callable[[], T], seconds: float = WAIT_SECONDS) -> T:
    """Call `read` with a timeout, so that a hung database blocks neither the server's threads nor the page."""
    result: Future[T] = Future()

    def work() -> None:
        try:
            result.set_result(read())
        except Exception as error:
            result.set_exception(error)
        finally:
            _readers.release()

    if _readers.acquire(timeout=seconds):
        threading.Thread(target=work, name="ladle-destination", daemon=True).start()
        with suppress(TimeoutError):
            return result.result(seconds)
    raise DestinationError("The destination does not answer. Try again soon.")


def may_have_rejects(run: Run) -> bool:
    """A run that stopped shares the rejects of those that continued its load."""
    return bool(run.counts.rejected or run.has_too_many_rejects or (run.is_stopped and run.progress))


def rejects(run: Run, after: int, limit: int) -> Rejects:
    if not may_have_rejects(run):
        return Rejects()
    from ladle.load import admin

    dest, table, schema = Place.of(run.flow)
    found = ask(lambda: admin.rejects(dest, table, run.id, after, limit + 1, schema))
    has_excess = run.state in (State.FAILED, State.CANCELLED) and not after
    excess = ask(lambda: admin.excess_rejects(dest, table, run.id, schema)) if has_excess else []
    return Rejects(found[:limit], len(found) > limit, excess)


def reject_report(run: Run) -> Iterator[str]:
    """Return all rejects as CSV. It connects for each page, so that a slow download holds nothing of the database."""
    if not may_have_rejects(run):
        return report(lambda _: [], [], run.surface)
    from ladle.load import admin

    dest, table, schema = Place.of(run.flow)
    return report(
        lambda after: ask(lambda: admin.whole_rejects(dest, table, run.id, after, schema)),
        ask(lambda: admin.excess_rejects(dest, table, run.id, schema)),  # now, so that a failure gets its own status
        run.surface,
        lambda source: PurePath(source).name if run.upload else source,
    )


def columns_of(flow: Flow, last_run: Run | None) -> Columns:
    """Return the columns that a file may fill, by its own names for them."""
    if not flow.has_tables:
        return Columns("present")
    try:
        options, place = flow.load_options(), Place.of(flow)
    except LadleError:
        return Columns("unknown")
    found = _columns(place, (last_run and last_run.ended, time.monotonic() // COLUMNS_KEPT_SECONDS))
    named = {new: old for old, new in options.rename.items()}
    fillable = (column for column in found.items if not column.generated and column.name not in options.origin_columns)
    return found._replace(items=[replace(column, name=named.get(column.name, column.name)) for column in fillable])


@lru_cache(maxsize=64)
def _columns(place: Place, _version: object) -> Columns:
    from ladle.load import admin

    try:
        table = ask(lambda: admin.describe(place.dest, str(place.table), place.ladle_schema), COLUMNS_WAIT_SECONDS)
    except LadleError:
        return Columns("unknown")
    return Columns("present", () if table.is_schemaless else table.columns) if table else Columns("missing")
