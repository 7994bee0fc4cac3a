"""Continue a paused, interrupted or failed run: in the queue if it was queued, and otherwise here.

A flow is taken as its file has it now. Any option of `ladle load` may be added.
"""

import argparse
import json
from functools import partial

from ladle.cli import DONE
from ladle.cli.arguments import add_load_options, given_options
from ladle.cli.foreground import run_in_foreground
from ladle.cli.history_session import current_history, say_what_it_waits_for
from ladle.cli.text import show
from ladle.flows.flow import Flow
from ladle.runs import get_run, resume, resume_here, stop_on_signals


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument(
        "--here", action="store_true", help="take it out of the queue and run it here, where errors show their values"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add_load_options(parser)


def run(args: argparse.Namespace) -> int:
    here = Flow(destination="")
    given = {name: here.anchor_option(name, value) for name, value in given_options(args).items()}
    with current_history() as history:
        found = get_run(history, args.run)
        if (found.queue or found.wanted) and not args.here:
            resumed = resume(history, args.run, given)
            show(json.dumps(resumed.to_json()) if args.json else f"Run {resumed.id} is {resumed.status}.")
            say_what_it_waits_for(history, resumed)
            return DONE
    with stop_on_signals() as stop:
        return run_in_foreground(found.flow, partial(resume_here, args.run, given, stop), as_json=args.json)
