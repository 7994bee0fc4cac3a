"""Makes a large file, loads it, kills the load midway, and runs the same command again."""

import argparse
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from ladle.processes import kill_tree, tree_memory
from ladle.units import format_size

LADLE = [sys.executable, "-m", "ladle"]


def make_file(path: Path, rows: int) -> None:
    with path.open("w") as file:
        file.write("id,customer,zip,amount,ordered_at,note\n")
        file.writelines(
            f"{n},customer{n % 99991}@example.com,{n % 99999:05},{n % 4999}.{n % 100:02},"
            f'2025-{1 + n % 12:02}-{1 + n % 28:02} 09:{n % 60:02}:00,"leave at the door, ring twice"\n'
            for n in range(rows)
        )


def query(database: Path, sql: str) -> tuple[int, ...]:
    with (
        suppress(sqlite3.OperationalError),
        closing(sqlite3.connect(f"file:{database}?mode=rw", uri=True)) as connection,
    ):
        return connection.execute(sql).fetchone() or (0,)
    return (0,)


def watch(command: list[str], database: Path, kill_at: int | None = None) -> int:
    """Runs the load, and gives the peak memory of its processes."""
    print("$ ladle", *command[len(LADLE) :], flush=True)
    process, peak = subprocess.Popen(command, cwd=database.parent), 0
    while process.poll() is None:
        peak = max(peak, tree_memory(process.pid))
        if kill_at and query(database, "select written from _ladle_loads")[0] >= kill_at:
            kill_tree(process.pid)
            process.wait()
        time.sleep(0.02)
    return peak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory(prefix="ladle-demo-") as folder:
        os.environ["LADLE_HOME"] = f"{folder}/home"
        for name in ("LADLE_DATABASE_URL", "LADLE_ALERT"):  # the kill must page no one
            os.environ.pop(name, None)
        source, database = Path(folder, "orders.csv"), Path(folder, "shop.db")
        print(f"Making {source.name} with {rows:,} rows...", flush=True)
        make_file(source, rows)
        print(f"It is {format_size(source.stat().st_size)}.\n")

        command = [*LADLE, "load", source.name, database.name]
        peak = watch(command, database, kill_at=rows // 2)
        [staged] = query(database, "select written from _ladle_loads")
        print(f"\nKilled with SIGKILL, with {staged:,} rows staged. Now the same command again.\n")
        peak = max(peak, watch(command, database))

        count, distinct = query(database, "select count(*), count(distinct id) from orders")
        print(f"\nRows in the table: {count:,} of {rows:,}, with {count - distinct} twice.")
        print(f"Peak memory over both runs: {format_size(peak)}.")
        return int(not count == distinct == rows)


if __name__ == "__main__":
    sys.exit(main())
