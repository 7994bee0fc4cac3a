"""The flow that a resumed run continues with: as its file has it now, plus what the run itself was given."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ladle.errors import Refused, UsageError
from ladle.flows.flow import Flow
from ladle.flows.secrets import storable
from ladle.options import Options
from ladle.runs.history import Origin, Run
from ladle.runs.modes import deletes_rows, mode_of

_MAY_OVERRIDE = (Origin.COMMAND, Origin.SUBMIT, Origin.LIBRARY)


def revised(run: Run, given: Mapping[str, Any]) -> Flow:
    """Return the flow, with any secret that its file has. The load's own rules then judge the changed options."""
    old = run.flow
    # Kept, it would wave through each later change as well.
    own = {key: old.options[key] for key in old.overridden or () if key != "resume_changed"} | dict(given)
    if written := _as_written(run):
        flow = replace(written, options={**written.options, **own}, overridden=list(own), only=old.only)
        if run.upload:
            flow = replace(flow, source=old.source, move_to=None, move_failed_to=None)
    else:
        overridden = None if old.overridden is None else list({*old.overridden, *given})
        flow = replace(old, options={**old.options, **given}, overridden=overridden)
    try:
        Options.parse(flow.options)
    except UsageError as error:
        raise error.reword(run.surface) from None
    _check_same_load(run, storable(flow))
    return flow


def _as_written(run: Run) -> Flow | None:
    """Return None where only the stored flow can tell: the file no longer has it, or its overrides are unknown."""
    from ladle.flows.file import read_sound_flows

    flow = run.flow
    if not (flow.name and flow.file and Path(flow.file).exists()):
        return None
    if flow.overridden is None and run.origin in _MAY_OVERRIDE:
        return None
    flows, faults = read_sound_flows(Path(flow.file))
    if flow.name in faults:
        raise faults[flow.name]
    return flows.get(flow.name)


def _check_same_load(run: Run, flow: Flow) -> None:
    old, anew = run.flow, "upload the file again" if run.upload else "start a new run"
    if mode_of(flow) != mode_of(old) and deletes_rows(flow):
        raise Refused(
            f"Run {run.id} was started to “{mode_of(old)}”. The mode is now “{mode_of(flow)}”, which deletes rows."
            f" If that is meant, {anew}."
        )
    if run.counts.read and (flow.destination, flow.options.get("table")) != (old.destination, old.options.get("table")):
        raise Refused(f"Run {run.id} has written to another table than is named now. Change that back, or {anew}.")
    if not flow.source:
        raise Refused(f"The flow {flow.name} no longer has a source, so run {run.id} has nothing to load.")
