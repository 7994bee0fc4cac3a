"""A stored flow as `ladle.toml` text that works from any folder."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w

from ladle.flows.file import KEYS, VERSION
from ladle.flows.flow import Flow
from ladle.flows.variables import escape
from ladle.options import USAGES, Form


def export(flow: Flow) -> str:
    notes = "".join(f"# Not stored in full, so fill it in: {key}\n" for key in flow.withheld)
    document = {"version": VERSION, "flows": {flow.name or _name_for(flow): _table(flow)}}
    return notes + tomli_w.dumps(document)


def _table(flow: Flow) -> dict[str, Any]:
    flow = replace(flow, folder=escape(flow.folder))
    blank, keys = Flow(folder="", destination=""), (key for key in KEYS if key != "sink")
    own = {key: value for key in keys if (value := getattr(flow, key)) != getattr(blank, key) and value != []}
    if flow.alert is not None and not flow.alert:
        own["alert"] = "none"
    own.update({key: _absolute(flow, folder) for key, folder in flow.folders.items()})
    sources = [_absolute(flow, name) for name in own.pop("source", ())]
    destination = own.pop("destination", "")  # a flow that could not be read has none
    return {
        **({"source": sources[0] if len(sources) == 1 else sources} if sources else {}),
        "sink" if flow.has_sink else "destination": destination and _absolute(flow, destination),
        **{key: _option(flow, key, value) for key, value in flow.options.items()},
        **own,
    }


def _option(flow: Flow, key: str, value: Any) -> Any:
    """Return the option's TOML value. A command line gives numbers and lists as text."""
    if USAGES[key].form in (Form.COUNT, Form.COUNT_OR_PERCENT) and str(value).isdecimal():
        return int(value)
    if USAGES[key].form is Form.LIST and isinstance(value, str):
        return value.split(",")
    return value if str(value).startswith("${") else flow.anchor_option(key, value)


def _absolute(flow: Flow, path: str) -> str:
    """Return the path made absolute, unless it starts with a variable, whose value may be absolute already."""
    return path if path.startswith("${") else flow.anchor(path)


def _name_for(flow: Flow) -> str:
    wanted = flow.options.get("table") or Path(flow.source[0]).name.partition(".")[0]
    return re.sub(r"\W+", "_", wanted).strip("_")[:100] or "load"
