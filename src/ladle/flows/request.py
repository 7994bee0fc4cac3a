"""From what a command or a call asks for to its flow."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ladle.errors import UsageError
from ladle.flows.flow import Flow
from ladle.options import Options


def requested_flow(words: Sequence[str], file: str | None, given: Mapping[str, Any]) -> Flow:
    """`words` are a flow's name, or sources and then a destination."""
    if len(words) == 1:
        return named_flow(words[0], file, given)
    return Flow(folder=str(Path.cwd()), source=words[:-1], destination=words[-1], options=_checked(given))


def named_flow(name: str, file: str | None, given: Mapping[str, Any]) -> Flow:
    """The options that are `given` go before the flow's own, and their paths start from the current folder."""
    from ladle.flows.file import find_flow
    from ladle.flows.secrets import storable

    flow = find_flow(name, file)
    storable(flow)  # refuses a destination that is none
    if not flow.source:
        raise UsageError(f"The flow {name} has no source, so it only takes uploads. Give it one in {flow.file}.")
    here = replace(flow, folder=str(Path.cwd()))
    options = {**flow.options, **given}
    Options.parse(options)
    return replace(flow, options={**options, **{key: here.anchor_option(key, value) for key, value in given.items()}})


def _checked(given: Mapping[str, Any]) -> Mapping[str, Any]:
    Options.parse(given)
    return given
