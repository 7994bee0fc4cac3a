"""Give up a table's unfinished loads. Staged rows go; rows that are already in the table stay."""

import argparse

from ladle.cli.places import add_place_arguments, place_of
from ladle.cli.text import show
from ladle.errors import UsageError
from ladle.flows.paths import TypedPaths
from ladle.load.admin import abandon, left_by
from ladle.messages import Way
from ladle.units import counted

configure = add_place_arguments


def run(args: argparse.Namespace) -> None:
    dest, table, schema = place_of(args)
    if args.run and not table:
        table = next((load.target for load in left_by(dest, None, args.run, schema).unfinished), None)
    elif not table:
        raise UsageError("Name the table with ", Way("table"), ".")
    checkpoints = abandon(dest, table, schema, args.run) if table else []
    for checkpoint in checkpoints:
        if checkpoint.visible_rows:
            left = (
                f"It leaves {counted(checkpoint.visible_rows, 'row')} in {checkpoint.target}, from before line "
                f"{checkpoint.position.cursor.line:,}. To load the rest later, use --mode add-missing."
            )
        else:
            left = f"It leaves nothing: {counted(checkpoint.counts.written, 'staged row')} dropped."
        show(f"Gave up the load of {TypedPaths([args.dest]).restore(checkpoint.source)}. {left}")
    if not checkpoints:
        show(f"{f'Run {args.run}' if args.run else table} has no unfinished load.")
