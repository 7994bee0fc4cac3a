"""The `ladle` command. Each subcommand is a module with `configure(parser)` and `run(args) -> status or None`."""

import atexit
import io
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from importlib import import_module

from ladle.cli.text import say

TYPE_CHECKING = False  # the load's process is started before `typing` is imported
if TYPE_CHECKING:
    import argparse

    from ladle.runs import Child

DONE, FAILED, WRONG_USAGE, LOADED_WITH_REJECTS = range(4)

COMMANDS = {
    "load": "load files into a table, or run a flow",
    "inspect": "show how a file would be read, and write nothing",
    "rejects": "list or export rejected records",
    "abandon": "give up an unfinished load",
    "undo": "take the rows of an append out again",
    "submit": "queue a load and answer at once",
    "worker": "do queued and scheduled loads",
    "serve": "take uploads over HTTP, show the web pages, and run a worker",
    "runs": "show history and live progress",
    "pause": "pause a run at the next batch boundary",
    "resume": "continue a paused, interrupted or failed run",
    "cancel": "end a run at the next batch boundary",
    "alerts": "send a test alert, or list the latest alerts",
    "export": "print a run's flow as ladle.toml text",
    "receipt": "print signed evidence of a run",
    "verify": "check a receipt's signature",
    "rehearse": "try a load or a program on a file ten times as large",
    "check": "review code for unbounded memory use",
}


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's text may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or words[0] not in COMMANDS:
        return _overview(words)
    with ExitStack() as stack:
        child = None
        if words[0] == "load":  # its process takes longest to start, so that comes before all other imports
            from ladle.runs import Child

            with suppress(Exception):  # the command tries again, and reports it
                child = stack.enter_context(Child(share_input=True))
        status = _run(words, child)
    if child and argv is None:  # all is closed and flushed, and taking the modules apart would only delay the exit
        atexit.register(os._exit, status)
    return status


def _run(words: list[str], child: "Child | None") -> int:
    import argparse

    from ladle.errors import LadleError, UsageError

    # Only the chosen command is imported, so that each pays for its own libraries alone.
    command = import_module(f"ladle.cli.{words[0]}")
    parser = argparse.ArgumentParser(f"ladle {words[0]}", description=command.__doc__, allow_abbrev=False)
    command.configure(parser)
    parser.set_defaults(child=child)
    args = _parse(parser, words[0], words[1:])
    try:
        status: int = command.run(args) or DONE
        sys.stdout.flush()
    except LadleError as error:
        from ladle.flows.paths import TypedPaths

        typed = [*getattr(args, "words", ()), *(getattr(args, name, None) for name in ("source", "dest", "flows"))]
        error.message = TypedPaths(typed).restore(error.message).message
        say(f"ladle: {error}")
        return WRONG_USAGE if isinstance(error, UsageError) else FAILED
    except KeyboardInterrupt:
        say("ladle: interrupted.")
        return FAILED
    except BrokenPipeError:  # the reader left, as `head` does; silence the flush at exit too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    return status


def _parse(parser: "argparse.ArgumentParser", command: str, words: list[str]) -> "argparse.Namespace":
    """Parse the words, with options allowed between names. For `rehearse`, what follows `--` is a command to run."""
    import argparse

    if "--" not in words:
        return parser.parse_intermixed_args(words, argparse.Namespace(command=None))
    if command != "rehearse":
        return parser.parse_args(words)
    end = words.index("--")
    return parser.parse_intermixed_args(words[:end], argparse.Namespace(command=words[end + 1 :]))


def _overview(words: list[str]) -> int:
    import argparse
    from importlib.metadata import version

    parser = argparse.ArgumentParser(
        "ladle", description="Loads files of any size into a database: in fixed memory, each row exactly once."
    )
    parser.add_argument("--version", action="version", version=f"ladle {version('ladle')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    parser.parse_args(words)
    parser.print_help(sys.stderr)
    return WRONG_USAGE
