"""Building the flow that a command or a call asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ladle.errors import UsageError
from ladle.flows.flow import Flow
from ladle.options import Options


def requested_flow(words: Sequence[str], file: str | None, given: Mapping[str, Any]) -> Flow:
    """Return the flow for `words`: a flow's name, or sources and then a destination."""
    if len(words) == 1:
        return named_flow(words[0], file, given)
    Options.parse(given)
    return Flow(source=words[:-1], destination=words[-1], options=given)


def named_flow(name: str, file: str | None, given: Mapping[str, Any]) -> Flow:
    """Return the flow with its options overridden by `given`, whose paths start from the current folder."""
    from ladle.flows.file import find_flow
    from ladle.flows.secrets import storable

    flow = find_flow(name, file)
    storable(flow)  # raises if the destination is invalid
    if not flow.source:
        raise UsageError(f"The flow {name} has no source, so it only takes uploads. Give it one in {flow.file}.")
    here = replace(flow, folder=str(Path.cwd()))
    options = {**flow.options, **given}
    Options.parse(options)
    anchored = {key: here.anchor_option(key, value) for key, value in given.items()}
    return replace(flow, options={**options, **anchored}, overridden=list(given))
