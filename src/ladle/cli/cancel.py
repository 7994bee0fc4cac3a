"""End a run for good. A running load stops at its next batch boundary; what it has committed stays."""

import argparse

from ladle.cli.history_session import current_history
from ladle.cli.text import show
from ladle.runs import cancel


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")


def run(args: argparse.Namespace) -> None:
    with current_history() as history:
        cancelled = cancel(history, args.run)
        show(f"Run {cancelled.id} {'ends at its next batch boundary' if cancelled.wanted else 'is cancelled'}.")
        if cancelled.attempts:
            show("Its rows stay, in the table or staged, and a new load of the same file continues from there.")
            show(f"To give that up: ladle abandon --run {cancelled.id}")
