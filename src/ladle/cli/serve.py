"""Take uploads over HTTP, show the web pages, and do queued and scheduled loads. SIGTERM hands running loads back."""

import argparse

from ladle.cli.load import add_flows_option
from ladle.cli.worker import log_to_stderr
from ladle.extras import require
from ladle.runs import stop_on_signals
from ladle.units import parse_duration, parse_size
from ladle.web.settings import Limits, Settings


def configure(parser: argparse.ArgumentParser) -> None:
    add_flows_option(parser)
    access = parser.add_argument_group("access")
    access.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    access.add_argument("--port", type=int, default=8420, help="0 takes any free port (default: %(default)s)")
    access.add_argument(
        "--allow-host", action="append", default=[], metavar="NAME", help="a name by which clients reach the server"
    )
    access.add_argument("--no-token", action="store_true", help="let in every program on this machine")
    limits = parser.add_argument_group("limits")
    for flag, default, metavar, meaning in (
        ("--max-upload", "10GB", "SIZE", "for one upload"),
        ("--max-spool", "50GB", "SIZE", "for all uploads on disk"),
        ("--max-at-once", 32, "N", "uploads that may arrive at the same time"),
        ("--max-waiting", 1000, "N", "runs in the queue, at which uploads are refused"),
        ("--timeout", "60s", "TIME", "drop a request that stalls for this long"),
    ):
        limits.add_argument(
            flag, type=type(default), default=default, metavar=metavar, help=f"{meaning} (default: {default})"
        )


def run(args: argparse.Namespace) -> None:
    limits = Limits(
        max_upload=parse_size(args.max_upload),
        max_spool=parse_size(args.max_spool),
        max_at_once=args.max_at_once,
        max_waiting=args.max_waiting,
        timeout=parse_duration(args.timeout),
    )
    settings = Settings(args.flows, args.host, args.port, args.allow_host, not args.no_token, limits)
    log_to_stderr()
    with stop_on_signals() as stop:
        require("ladle.web.server", extra="serve").serve(settings, stop)
