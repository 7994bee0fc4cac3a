"""Show how a file would be read and, given a destination, what a load would do there. Nothing is written."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from ladle.cli import DONE, FAILED
from ladle.cli.arguments import add_load_options, given_options
from ladle.cli.load import add_flows_option
from ladle.cli.places import flow_called
from ladle.cli.text import aligned, printable, printable_lines
from ladle.errors import LadleError, UsageError
from ladle.flows.flow import Flow
from ladle.flows.paths import TypedPaths
from ladle.flows.request import named_flow
from ladle.load.inspect import Inspection, inspect
from ladle.report import Watcher
from ladle.units import counted, format_size

_MAX_ROWS = 100
_COLUMNS_PER_BLOCK = 6


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE | FLOW")
    parser.add_argument("dest", metavar="DEST | FLOW", nargs="?", help="a flow here takes SOURCE in place of its own")
    add_flows_option(parser)
    parser.add_argument("--rows", type=int, default=5, metavar="N", help="rows to show, up to 100 (default: 5)")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each file")
    add_load_options(parser)


def run(args: argparse.Namespace) -> int:
    if not 0 <= args.rows <= _MAX_ROWS:
        raise UsageError(f"--rows takes a number from 0 to {_MAX_ROWS}, not {args.rows}.")
    flow = _flow(args)
    sources, dest, status = flow.sources(), flow.dest() if flow.destination else None, DONE
    try:
        for number, found in enumerate(inspect(sources, dest, flow.load_options(), Watcher(), args.rows)):
            found = replace(found, source=flow.public_source(found.source))
            if number and not args.json:
                print()
            text = json.dumps(asdict(found)) if args.json else "\n".join(_lines(found, TypedPaths.of(flow)))
            print(flow.hide_secrets(text))
            status = FAILED if found.refused else status
    except LadleError as error:
        raise type(error)(flow.without_secrets(error.message)).reword(flow.surface) from None
    return status


def _flow(args: argparse.Namespace) -> Flow:
    given = given_options(args)
    if args.dest and (flow := flow_called(args.dest, args.flows)):
        here = Flow(destination="")
        options = {**flow.options, **{name: here.anchor_option(name, value) for name, value in given.items()}}
        return replace(flow, source=[here.anchor(args.source)], options=options)
    if not args.dest and (args.flows or not Path(args.source).exists()) and flow_called(args.source, args.flows):
        return named_flow(args.source, args.flows, given)
    return Flow(source=[args.source], destination=args.dest or "", options=given)


def _lines(found: Inspection, paths: TypedPaths) -> Iterator[str]:
    size = f"{format_size(found.size)}, " if found.size is not None else ""
    counts = f"{counted(found.rows, 'row')}, {counted(found.bad_records, 'bad record')}"
    yield printable(f"{paths.restore(found.source)}: {size}{counts}")
    yield from (f"  {line}" for line in aligned(found.layout.items(), last_width=200))
    if found.first_reject:
        yield printable(f"  The first bad record is on {found.first_reject}")
    yield ""
    names = [column.name for column in found.columns]
    shown = [
        name if name == column.source else f"{column.source} -> {name}"
        for name, column in zip(names, found.columns, strict=True)
    ]
    details = [(name, column.type, column.reason) for name, column in zip(shown, found.columns, strict=True)]
    yield from aligned([("column", "type", "why"), *details], max_width=80, last_width=300)
    for start in range(0, len(names) if found.first_rows else 0, _COLUMNS_PER_BLOCK):
        block = slice(start, start + _COLUMNS_PER_BLOCK)
        yield ""
        rows = (["NULL" if cell is None else cell for cell in row[block]] for row in found.first_rows)
        yield from aligned([names[block], *rows], max_width=32)
    statement = found.create_table and f"{found.create_table};"
    forecast = found.would and f"A load would {paths.restore(found.would)}"
    for paragraph in filter(None, [statement, "\n".join(map(paths.restore, found.notes)), forecast]):
        yield "\n" + printable_lines(paragraph)
