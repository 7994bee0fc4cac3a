"""Loads a very large file through 20 kills, against a tenth of it with none: python -m benchmarks.endurance"""

import argparse
import math
import signal
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks import measure, report, shapes, tools
from benchmarks.databases import DATABASES

KILLS = 20
HEADER = ("database", "file", "kills", "table", "peak MB", "µs per row", "seconds from a restart to its first commit")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.endurance", description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=20, help="it takes 2.5 times that of disk, and 10 GB more")
    parser.add_argument("--publish", action="store_true", help="write the figures into the docs")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers and large files are cleared away
    rows = [HEADER, ["---"] * len(HEADER)]
    with tempfile.TemporaryDirectory(prefix="ladle-benchmark-") as folder:
        small, large = (shapes.write("orders", args.gigabytes * size, Path(folder)).by_ids() for size in (100, 1000))
        for name in ("sqlite", "postgres"):
            with DATABASES[name]() as db:
                rows += [load(db, small, 0), load(db, large, KILLS)]
    print(table := "\n".join(map(report.row, rows)))
    if args.publish:
        report.fill("endurance", f"{table}\n\n{report.machine()}")


def load(db, file, kills):
    """Return the table's row for a load with that many evenly spaced kills."""
    db.reset()
    runs, waits = [], []
    for kill_at_rows in [*(file.rows * n / (kills + 1) for n in range(1, kills + 1)), math.inf]:
        run, wait = attempt(db, file, max(kill_at_rows, written(db) + 1))
        runs.append(run)
        waits.append(wait)
        if not run.killed:
            break
    seconds = sum(run.seconds for run in runs) - sum(waits[1:])
    return (
        db.title,
        f"{file.path.stat().st_size / 1e9:.1f} GB",
        len(runs) - 1,
        runs[-1].fault or file.fault(db) or "each row once",
        f"{max(run.megabytes for run in runs):.0f}",
        f"{seconds / file.rows * 1e6:.2f}",
        f"{statistics.median(waits[1:]):.2f}" if waits[1:] else "",
    )


def written(db):
    return db.number("select sum(written) from _ladle_loads")


def attempt(db, file, kill_at_rows):
    """Runs ladle until that many rows are committed. Also gives the seconds to its first commit."""
    before, first_commit, next_look = written(db), None, 0

    def far_enough(seconds):
        nonlocal first_commit, next_look
        if seconds < next_look:
            return False
        asked = time.perf_counter()
        rows = written(db)  # SQLite makes this wait for a commit
        if rows > before:
            first_commit = first_commit or seconds + time.perf_counter() - asked
            next_look = seconds + min(0.25, seconds / 20)  # looking takes time from the load
        return rows >= kill_at_rows or seconds > measure.MAX_SECONDS

    run = measure.run(tools.ladle(file, db), db, far_enough)
    print(f"  {db.title}: {written(db):,} rows after {run.seconds:.2f} s, {run.megabytes:.0f} MB {run.fault}")
    return run, first_commit or run.seconds


if __name__ == "__main__":
    main()
