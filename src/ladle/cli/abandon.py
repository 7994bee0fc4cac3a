"""Give up a table's unfinished loads. Staged rows go; rows that are already in the table stay."""

import argparse
from pathlib import Path

from ladle.cli.places import add_place_arguments, flow_of, place_of
from ladle.cli.text import show
from ladle.destinations import is_output
from ladle.errors import UsageError
from ladle.flows.paths import TypedPaths
from ladle.load.admin import abandon, left_by
from ladle.messages import Way
from ladle.report import is_template
from ladle.units import counted

configure = add_place_arguments


def run(args: argparse.Namespace) -> None:
    flow = flow_of(args)
    dest, table, schema = place_of(args, flow)
    if args.run:
        tables = {load.target for load in left_by(dest, table, args.run, schema).unfinished}
    elif table and not is_template(table):
        tables = {table}
    elif is_output(dest):
        tables = {Path(dest).name}
    else:
        raise UsageError("Name the table with ", Way("table"), ".")
    checkpoints = [load for name in tables for load in abandon(dest, name, schema, args.run)]
    for checkpoint in checkpoints:
        if checkpoint.visible_rows and flow and flow.has_sink:
            left = f"{checkpoint.target} has taken {counted(checkpoint.visible_rows, 'row')} of it."
        elif checkpoint.visible_rows:
            left = (
                f"It leaves {counted(checkpoint.visible_rows, 'row')} in {checkpoint.target}, from before line "
                f"{checkpoint.position.cursor.line:,}. To load the rest later, use --mode add-missing."
            )
        else:
            left = f"It leaves nothing: {counted(checkpoint.counts.written, 'staged row')} dropped."
        show(f"Gave up the load of {TypedPaths([args.dest]).restore(checkpoint.source)}. {left}")
    if not checkpoints:
        show(f"{f'Run {args.run}' if args.run else table or args.dest} has no unfinished load.")
