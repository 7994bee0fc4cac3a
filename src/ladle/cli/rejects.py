"""List the records that loads rejected, write them out with their reasons, or export them to be fixed and loaded."""

import argparse
import io
import json
import sys
from collections.abc import Callable
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TextIO, TypeVar

from ladle.cli.places import add_place_arguments, flow_of, place_of
from ladle.cli.text import cut, say, show
from ladle.errors import LadleError, UsageError
from ladle.flows.paths import TypedPaths
from ladle.load import admin
from ladle.load.reject_report import report
from ladle.load.reject_wording import worded
from ladle.messages import Surface
from ladle.runs import Place
from ladle.units import counted

T = TypeVar("T")


def configure(parser: argparse.ArgumentParser) -> None:
    add_place_arguments(parser)
    parser.add_argument("--load", metavar="ID|last", help="only those of one load")
    output = parser.add_mutually_exclusive_group().add_argument
    output("--csv", metavar="FILE", help="write file, line, reason and record of each to a new file, or - for stdout")
    output("--export", metavar="FILE", help="write the records to a new file, or -, to be fixed and loaded")
    parser.add_argument("--limit", type=int, default=50, metavar="N", help="how many to list, up to 1000 (default: 50)")
    parser.add_argument("--after", type=int, default=0, metavar="ID", help="list those after this one")
    parser.add_argument("--json", action="store_true", help="list them as JSON")


def run(args: argparse.Namespace) -> None:
    flow = flow_of(args)
    dest, table, schema = place = place_of(args, flow)
    surface = flow.surface if flow else Surface.TERMINAL
    if args.csv:
        _write(args.csv, partial(_report, place, args, surface))
    elif args.export:
        export = partial(admin.export_rejects, dest, table=table, load=args.load, ladle_schema=schema, run=args.run)
        count = _write(args.export, export)
        if args.export != "-":
            done = f"Wrote {counted(count, 'record')} to {args.export}. Fix them, and load that into the same table."
            say(done if count else "No rejects.")
    else:
        _list(place, args, surface)


def _list(place: Place, args: argparse.Namespace, surface: Surface) -> None:
    if not 1 <= args.limit <= admin.MAX_PAGE:
        raise UsageError(f"A page holds from 1 to {admin.MAX_PAGE:,} rejects. For all of them, use --csv FILE.")
    (dest, table, schema), paths = place, TypedPaths([args.dest])
    found = admin.rejects(dest, table, args.run, args.after, args.limit, schema, args.load)
    if args.json:
        print(json.dumps([reject._asdict() for reject in found], indent=2))
        return
    for (load, target, source), rejects in groupby(found, lambda reject: (reject.load, reject.table, reject.source)):
        show(f"{paths.restore(source)} into {target} (load {load})")
        for reject in rejects:
            _show(reject.line, reject.reason, reject.raw, surface)
    stopped = [] if args.after else admin.excess_rejects(dest, table, args.run, schema, args.load)
    for source, excess in stopped:
        show(f"{paths.restore(source)} has at least {counted(excess.at_least, 'reject')}, which stopped its load.")
        for sampled in excess.rejects:
            _show(*sampled, surface)
    if not (found or stopped):
        say("No rejects." if table else "No rejects. For a table in another schema, give --table.")
    elif len(found) == args.limit:
        say(f"There may be more: add --after {found[-1].id}, or --csv FILE for all.")


def _show(line: int, reason: str, raw: str, surface: Surface) -> None:
    show(f"  line {line}: {worded(reason, surface)}", f"    {cut(raw, 200)}")


def _report(place: Place, args: argparse.Namespace, surface: Surface, out: TextIO) -> None:
    dest, table, schema = place
    page_after = partial(admin.whole_rejects, dest, table, args.run, ladle_schema=schema, load=args.load)
    out.writelines(report(page_after, admin.excess_rejects(dest, table, args.run, schema, args.load), surface))


def _write(name: str, write: Callable[[TextIO], T]) -> T:
    """Have `write` fill a new file, or standard output for `-`. A file that stays empty or unfinished is removed."""
    if name == "-":
        stream = io.TextIOWrapper(sys.stdout.buffer, "utf-8", "backslashreplace", newline="")
        result = write(stream)
        stream.detach().flush()
        return result
    path, size = Path(name), 0
    try:
        # An earlier export may hold someone's fixes.
        with path.open("x", encoding="utf-8", errors="backslashreplace", newline="") as out:
            try:
                result, size = write(out), out.tell()
            finally:
                if not size:
                    path.unlink()
    except OSError as error:
        raise LadleError(f"Cannot write {path}: {error.strerror}. Name another file.") from None
    return result
