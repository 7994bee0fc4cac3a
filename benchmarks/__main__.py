"""Times ladle against other ways to do the same work. docs/benchmarks.md has the method."""

import argparse
import signal
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from benchmarks import measure, report, tools
from benchmarks.databases import DATABASES
from benchmarks.races import RACES, Site


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"all by default: {', '.join(RACES)}")
    parser.add_argument("--scale", type=float, default=1, help="times the usual size of each file")
    parser.add_argument("--rounds", type=int, default=3, help="at least so many; default: %(default)s")
    parser.add_argument("--publish", action="store_true", help="write a run of all races into the docs")
    args = parser.parse_args()
    if unknown := set(args.names) - RACES.keys():
        parser.error(f"there is no race {', '.join(unknown)}")
    if args.publish and (args.names or args.scale != 1):
        parser.error("--publish takes all races, at their usual size")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers and large files are cleared away
    tools.install()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ladle-benchmark-")))
        folder.chmod(0o755)  # a server fills some tables from these files
        site = Site(cache(lambda name, role="": stack.enter_context(DATABASES[name]())), folder, args.scale)
        results = [run(*RACES[name], site, args.rounds) for name in args.names or RACES]
    print(f"\n{report.table(results)}")
    if args.publish:
        report.publish(results)


def run(title, set_up, site, rounds):
    print(title, flush=True)
    race = set_up(site)
    commands = {"ladle": race.ours} | {name: command for name, command in race.others.items() if command}
    rounds = max(rounds, race.least_rounds)
    return report.Result(title, measure.race(commands, race.file, race.db, rounds, race.prepare))


main()
