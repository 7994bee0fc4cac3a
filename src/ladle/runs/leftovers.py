"""What a stopped run has left in its destination, which alone knows it exactly, and giving that up."""

from typing import TYPE_CHECKING, NamedTuple

from ladle.errors import Refused
from ladle.flows.flow import Flow
from ladle.flows.secrets import restored
from ladle.runs.control import cancel
from ladle.runs.history import History, Run, get_run

if TYPE_CHECKING:
    from ladle.load.admin import Leftovers


class Place(NamedTuple):
    """A table and its ledger, as `load.admin` takes them."""

    dest: str
    table: str | None
    ladle_schema: str | None

    @classmethod
    def of(cls, flow: Flow) -> "Place":
        flow = restored(flow, "destination")
        options = flow.load_options()
        return cls(flow.dest(), options.table, options.ladle_schema)


def leftovers_of(run: Run) -> "Leftovers":
    from ladle.load import admin

    place = Place.of(run.flow)
    left = admin.left_by(place.dest, place.table, run.id, place.ladle_schema)
    return left._replace(visible=max(left.visible, run.visible))


def give_up(history: History, run_id: str) -> Run:
    """Cancel a stopped run, and end its unfinished loads. Staged rows go, and rows that are in the table stay."""
    from ladle.load import admin

    if not (run := get_run(history, run_id)).is_stopped:
        raise Refused(f"Run {run.id} is {run.status}. Only a run that has stopped before its end can be given up.")
    place, unfinished = Place.of(run.flow), leftovers_of(run).unfinished
    for table in {load.target for load in unfinished}:
        admin.abandon(place.dest, table, place.ladle_schema, run.id)
    return cancel(history, run.id)
