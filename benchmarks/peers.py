"""Races ladle against other loaders into a new table, and kills and reruns each. docs/benchmarks.md has the method."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import measure, report, shapes, tools
from benchmarks.databases import DATABASES
from benchmarks.options import parse, some_of
from benchmarks.results import Results

MEGABYTES, KILL_MEGABYTES = 198, 30
KILL_SHARE = 0.6
"""The kill comes when the database has grown by this share of the file's size: tables are larger than files."""


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("--shapes", **some_of([*shapes.SHAPES, "kill"]))
    parser.add_argument("--tools", **some_of(tools.TOOLS))
    parser.add_argument("--databases", **some_of(["sqlite", "postgres"]))
    parser.add_argument("--report", action="store_true", help="measure nothing; write the results into the docs")
    args = parse(parser)
    results = Results(args.results)
    if args.report:
        report.publish(results)
        return
    tools.install()
    with tempfile.TemporaryDirectory(prefix="ladle-benchmark-") as folder:
        sizes = {shape: args.megabytes or (KILL_MEGABYTES if shape == "kill" else MEGABYTES) for shape in args.shapes}
        files = {
            shape: shapes.write(shape.replace("kill", "orders"), size, Path(folder)) for shape, size in sizes.items()
        }
        small = shapes.write("orders", 0.1, Path(folder))
        for name in args.databases:
            with DATABASES[name]() as db:
                for command in commands(args.tools, small, db).values():  # so that none pays for a cold start
                    db.reset()
                    measure.run(command, db)
                for shape, file in files.items():
                    print(f"{shape}: {file.rows:,} rows, {file.path.stat().st_size / 1e6:.0f} MB on disk", flush=True)
                    chosen = commands(args.tools, file, db)
                    if shape == "kill":
                        figures = {tool: kill_and_rerun(tool, command, file, db) for tool, command in chosen.items()}
                    else:
                        entrants = {
                            tool: measure.Entrant(command, file, is_peer=tool not in ("ladle", "native"))
                            for tool, command in chosen.items()
                        }
                        figures = measure.race(entrants, db, args.rounds, args.cutoff)
                    results.add_peers(name, shape, sizes[shape], figures)
    print(report.summary(results), end="")


def commands(names, file, db):
    return {name: command for name in names if (command := tools.TOOLS[name](file, db))}


def kill_and_rerun(tool, command, file, db):
    db.reset()
    enough = db.size() + KILL_SHARE * file.path.stat().st_size
    first = measure.run(command, db, lambda seconds: db.size() > enough or seconds > measure.MAX_SECONDS)
    after_kill = db.number("select count(*) from t")
    if first.killed:
        fault = measure.run(command, db).fault or file.fault(db)
    else:
        fault = first.fault or "not tested: it ended before the kill"
    after_rerun = db.number("select count(*) from t")
    print(f"  {db.title}, {tool}: {after_kill:,} rows after the kill, {after_rerun:,} after the rerun {fault}")
    return {"rows": file.rows, "after_kill": after_kill, "after_rerun": after_rerun, "fault": fault}


if __name__ == "__main__":
    main()
