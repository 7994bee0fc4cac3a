"""Do queued loads, and the flows that have a schedule or watch for files. SIGTERM hands running loads back."""

import argparse
import logging
import time

from ladle.cli.load import add_flows_option
from ladle.cli.text import printable_lines
from ladle.flows.file import locate
from ladle.runs import beat_interval, open_history, send_alerts, stop_on_signals


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--until-empty", action="store_true", help="do the queued loads, no schedules, and then exit")
    add_flows_option(parser)


def run(args: argparse.Namespace) -> None:
    log_to_stderr()
    with stop_on_signals() as stop:
        from ladle.runs import running_worker

        with running_worker(
            lambda: None if args.until_empty else locate(args.flows), stop, needs_a_flow=True
        ) as worker:
            while not stop and (not args.until_empty or worker.has_work()):
                time.sleep(beat_interval() / 4)
    if args.until_empty:  # no later beat will send what the last load raised
        with open_history() as history:
            send_alerts(history)


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Printable("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log = logging.getLogger("ladle")
    log.addHandler(handler)
    log.setLevel(logging.INFO)


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable_lines(super().format(record))
