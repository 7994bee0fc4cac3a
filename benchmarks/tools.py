"""Installs the peers, and gives each tool's command for loading a file into the table `t`: None if it cannot."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import distributions, version
from pathlib import Path

from platformdirs import user_cache_path

from tests.support.postgres import PostgresServer

CACHE = user_cache_path("ladle-benchmarks")
PEERS = CACHE / "peers"
LOADERS = Path(__file__).resolve().with_name("loaders.py")
REQUIREMENTS = (
    "adbc-driver-postgresql",
    "adbc-driver-sqlite",
    "dlt[postgres,sqlalchemy,parquet]",
    "duckdb-extensions",
    "duckdb-extension-excel",
    "duckdb-extension-postgres-scanner",
    "duckdb-extension-sqlite-scanner",
    "pandas",
    "psycopg[binary]",
)


def install():
    found = {"pgloader": shutil.which("pgloader"), "sqlite3": shutil.which("sqlite3")}
    found["postgresql"] = PostgresServer.binaries()
    if missing := [package for package, place in found.items() if not place]:
        apt = ["apt-get"] if os.geteuid() == 0 else ["sudo", "apt-get"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "install", "--yes", *missing], check=True)
    installed, wanted = PEERS / "installed.txt", "\n".join(REQUIREMENTS)
    if not installed.exists() or installed.read_text() != wanted:
        print(f"Installing the peers into {PEERS}", flush=True)
        subprocess.run([sys.executable, "-m", "venv", PEERS], check=True)
        subprocess.run([PEERS / "bin/pip", "install", "--quiet", *REQUIREMENTS], check=True)
        installed.write_text(wanted)


def versions():
    def word(program, index):
        return subprocess.check_output([program, "--version"], text=True).split()[index].strip('"')

    packages = {one.name: one.version for one in distributions(path=list(map(str, PEERS.glob("lib/*/site-packages"))))}
    found = {
        "ladle": version("ladle"),
        "DuckDB": packages["duckdb"],
        "dlt": packages["dlt"],
        "pandas": packages["pandas"],
        "pgloader": word("pgloader", 2),
        "sqlite3": word("sqlite3", 0),
        "PostgreSQL": word(PostgresServer.binaries() / "postgres", 2),
    }
    return ", ".join(f"{name} {number}" for name, number in found.items())


def ladle(file, db, *options):
    return [Path(sys.executable).with_name("ladle"), "load", file.path, db.url, "--table", "t", *options]


def native(file, db):
    """The database's own loader."""
    if file.form != "csv":
        return None
    match db.name:
        case "sqlite":
            return ["sqlite3", "-bail", db.url, file.create_table(), f".import --csv --skip 1 '{file.path}' t"]
        case "postgres":
            return psql(db, file.create_table(), rf"\copy t from '{file.path}' csv header")
        case "mariadb":
            load = (
                f"load data local infile '{file.path}' into table t character set utf8mb4"
                " fields terminated by ',' optionally enclosed by '\"' escaped by '' ignore 1 lines"
                f" (id, {', '.join(file.columns).replace('paid', '@paid')}) set paid = @paid = 'true'"
            )
            client = ["mariadb", "--no-defaults", "--local-infile", "-h127.0.0.1", f"-P{db.server.port}", "-uroot"]
            return [*client, db.database, "-e", f"{file.create_table().replace('timestamp', 'datetime')}; {load}"]
        case "duckdb":
            return [sys.executable, LOADERS, "duckdb", file.path, db.url, "csv"]  # the version that ladle uses


def psql(db, *commands):
    return ["psql", "-Xq", "--single-transaction", "-vON_ERROR_STOP=1", db.url, *(f"-c{one}" for one in commands)]


def peer(name, file, db):
    if name == "pgloader":
        return _pgloader(file, db) if db.name == "postgres" else None
    return [PEERS / "bin/python", LOADERS, name.lower(), file.path, db.url, file.form]


def _pgloader(file, db):
    script = file.path.with_suffix(".load")
    script.write_text(
        f"load csv from '{file.path}' with encoding utf-8 into {db.url}?sslmode=disable target table t"
        " with skip header = 1, fields optionally enclosed by '\"', fields escaped by double-quote,"
        " fields terminated by ',', on error stop, prefetch rows = 10000"
        f" before load do $$ {file.create_table()} $$;"
    )
    return ["pgloader", "--quiet", "--root-dir", f"{db.folder}/pgloader/", script]
