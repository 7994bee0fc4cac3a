"""The table that a command is about: named by its database, by a flow, or by a run."""

import argparse
from pathlib import Path

from ladle.cli.load import add_flows_option
from ladle.errors import UsageError
from ladle.flows.file import FLOW_NAME, locate, read_sound_flows
from ladle.flows.flow import Flow
from ladle.flows.variables import expand
from ladle.runs import Place, get_run, open_history


def add_place_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dest", metavar="DEST | FLOW", nargs="?", help="a database file or URL, or a flow's name")
    parser.add_argument("--run", metavar="RUN", help="only what belongs to this run; DEST is then optional")
    parser.add_argument("--table", metavar="NAME", help="only what belongs to this table")
    parser.add_argument("--ladle-schema", metavar="SCHEMA", help="where ladle keeps its own tables")
    add_flows_option(parser)


def flow_of(args: argparse.Namespace) -> Flow | None:
    """Return None if the arguments name only a database."""
    if not (args.dest or args.run):
        raise UsageError("Give a destination, the name of a flow, or --run RUN.")
    named = flow_called(args.dest, args.flows) if args.dest else None
    if not args.run:
        return named
    with open_history() as history:
        stored = get_run(history, args.run).flow
    if args.dest:
        return named or Flow(destination=args.dest, options=stored.options)
    if not stored.file and "destination" in stored.withheld:
        raise UsageError("The history keeps no password. Give the run's destination too.")
    return stored


def place_of(args: argparse.Namespace, flow: Flow | None) -> Place:
    place = Place.of(flow) if flow else Place(expand(args.dest), None, None)
    return Place(place.dest, args.table or place.table, args.ladle_schema or place.ladle_schema)


def flow_called(word: str, file: str | None) -> Flow | None:
    """Return the flow of that name. A file of that name comes first, unless the flows' file was named."""
    if not FLOW_NAME.fullmatch(word) or (Path(word).is_file() and not file) or not (path := locate(file)):
        return None
    flows, faults = read_sound_flows(path)
    if word in faults:
        raise faults[word]
    return flows.get(word)
