"""The process that reads the top of an upload in several ways. It takes a request as JSON, and prints the offers."""

import json
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ladle.errors import LadleError
from ladle.flows.flow import Flow
from ladle.flows.process import prepare
from ladle.messages import Surface, Value
from ladle.options import USAGES, VALUES
from ladle.report import Watcher
from ladle.runs.choices import Offer, checked_choices

if TYPE_CHECKING:
    from ladle.load.inspect import Inspection

MAX_OFFERS, MAX_ROWS, MAX_COLUMNS, MAX_CHUNKS = 10, 5, 30, 2
ROWS_SEARCHED = 100
"""For rows that tell one encoding from another."""


def offer(path: str, flow: Flow, option: str, value: str) -> Offer:
    try:
        chosen = checked_choices(Flow(destination=""), {option: value})
        # Until the values are the question, they show as the file has them.
        more = chosen if USAGES[option].group == VALUES else {**chosen, "all_text": True, "type": {}}
        found = _top(path, flow, more, ROWS_SEARCHED if option == "encoding" else MAX_ROWS)
    except LadleError as error:
        return Offer(option, value, [], [], error.message.worded(Surface.FLOW))
    columns = [column.source for column in found.columns[:MAX_COLUMNS]]
    rows = [row[:MAX_COLUMNS] for row in found.first_rows]
    if option == "encoding":
        rows.sort(key=lambda row: all(cell.isascii() for cell in row if cell))
    return Offer(option, value, columns, rows[:MAX_ROWS], "")


def listed_values(path: str, flow: Flow) -> list[str]:
    """Return what the file's own error lists to choose from, such as its sheets."""
    try:
        _top(path, flow, {}, 0)
    except LadleError as error:
        return [choice for part in error.message.parts if isinstance(part, Value) for choice in part.choices]
    return []


def _top(path: str, flow: Flow, more: Mapping[str, Any], rows: int) -> "Inspection":
    from ladle.load.inspect import inspect

    options = replace(flow, options={**flow.options, **more, "table": "preview", "max_rejects": "100%"}).load_options()
    return next(inspect(path, None, options, Watcher(), rows, max_chunks=MAX_CHUNKS))


def main() -> None:
    # ladle: ignore[whole-read] its parent sends a path and a few options
    path, stored, candidates = json.load(sys.stdin)
    flow = Flow.from_json(stored)
    prepare(flow.folder, runs_user_code=False)
    pairs = [(name, value) for name, values in candidates.items() for value in values or listed_values(path, flow)]
    json.dump([offer(path, flow, *pair) for pair in pairs[:MAX_OFFERS]], sys.stdout)


if __name__ == "__main__":
    main()
