"""Load files into a table. Kill it whenever you like: the same command continues, and each row lands once."""

import argparse
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from ladle.cli.arguments import add_load_options, given_options
from ladle.errors import Refused, UsageError
from ladle.runs import Child, Origin, stop_on_signals
from ladle.sources import URL_SCHEMES_IN_WORDS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s SOURCE... DEST [options]\n       %(prog)s FLOW [options]"
    parser.add_argument(
        "words",
        nargs="+",
        metavar="SOURCE... DEST | FLOW",
        help=f"files, folders, globs, URLs ({URL_SCHEMES_IN_WORDS}) or - for standard input,"
        " and then a database file or URL; or a flow's name",
    )
    add_flows_option(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add_load_options(parser)


def add_flows_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--flows", metavar="FILE", help="where the flows are (default: LADLE_FLOWS, or ./ladle.toml)")


@contextmanager
def announcing_startup_failure(args: argparse.Namespace, origin: Origin) -> Iterator[None]:
    try:
        yield
    except (UsageError, Refused) as error:
        if len(args.words) == 1:
            from ladle.runs import record_startup_failure

            record_startup_failure(args.words[0], args.flows, origin, error)
        raise


def run(args: argparse.Namespace) -> int:
    with stop_on_signals() as stop, args.child or Child(share_input=True) as child:
        # Each import comes as late as it can, while the child is starting on another core.
        from ladle.flows.request import requested_flow

        with announcing_startup_failure(args, Origin.COMMAND):
            child.prepare(flow := requested_flow(args.words, args.flows, given_options(args)))
        from ladle.cli.foreground import run_in_foreground
        from ladle.runs import load_here

        gc.freeze()  # the interpreter's exit would otherwise search all these modules for garbage
        return run_in_foreground(flow, partial(load_here, child, flow, stop), as_json=args.json)
