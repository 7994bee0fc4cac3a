"""What a page can tell of the ways on from a failure, and of what a flow expects of a file."""

from collections.abc import Sequence
from typing import NamedTuple

from ladle.errors import LadleError
from ladle.flows.flow import Flow
from ladle.messages import FOR_ONE_RUN, Option, Surface, Way
from ladle.options import READING, USAGES, VALUES
from ladle.runs import Run, State, check_resumable, open_choices, revised
from ladle.web import destination

_ABOUT_COLUMNS = {"new_columns", "missing_columns", "rename", "exclude", "type"}


class Expected(NamedTuple):
    columns: destination.Columns
    reading: Sequence[str]
    """The flow's keys that say how a file is read."""
    is_transformed: bool


class Resuming(NamedTuple):
    refusal: str | None = None
    changed: Sequence[str] = ()
    """The options that the flow has changed since."""
    keys: Sequence[str] = ()
    """The error's ways on that are keys of the flow."""
    flags: Sequence[str] = ()
    """Those that only `ladle resume` can be given."""
    advises_replace: bool = False
    """A resumed run may not begin to delete rows, so that way on needs a new run."""


def expected(flow: Flow, last_run: Run | None) -> Expected:
    fixed = {name: value for name, value in flow.options.items() if name not in (flow.overridden or ())}
    reading = [Option(*key).spelled(Surface.FLOW) for key in fixed.items() if USAGES[key[0]].group in (READING, VALUES)]
    return Expected(destination.columns_of(flow, last_run), reading, flow.runs_user_code)


def is_about_the_file(run: Run) -> bool:
    """Return whether a failed upload's sender is helped by what the flow expects."""
    names = {way.name for way in run.ways} - set(open_choices(run))
    is_unfit = any(name in _ABOUT_COLUMNS or USAGES[name].group in (READING, VALUES) for name in names & USAGES.keys())
    return bool(run.upload) and (is_unfit or run.needs_another_file or run.has_too_many_rejects)


def resuming(run: Run) -> Resuming:
    if "resume" not in run.actions:
        return Resuming()
    try:
        check_resumable(run)
        now, old = revised(run, {}).options, run.flow.options
    except LadleError as error:
        return Resuming(str(error))
    changed = sorted(name for name in {*now, *old} - set(FOR_ONE_RUN) if now.get(name) != old.get(name))
    ways = {way.name: way for way in run.ways if way.name not in open_choices(run)} if run.state is State.FAILED else {}
    keys = [name for name in ways if run.flow.name and name not in (*FOR_ONE_RUN, *(run.flow.overridden or ()))]
    flags = [way.spelled(Surface.TERMINAL) for name, way in ways.items() if name not in keys]
    return Resuming(None, changed, keys, flags, "within" in ways or Way("mode", "replace") in run.ways)
