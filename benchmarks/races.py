"""The kinds of work on which ladle is timed against other ways to do the same. Each gives a `Race`."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from benchmarks import shapes, tools
from benchmarks.databases import Database
from benchmarks.tools import LOADERS

KEY = "primary key (id)"
INDEXES = f"alter table t add {KEY}", "create index on t (email)", "create index on t (ordered_at)"
OWN_LOADERS = {"sqlite": "`.import`", "postgres": r"`\copy`", "mariadb": "`LOAD DATA`", "duckdb": "`read_csv`"}
MEGABYTES = 120
TABLE_ROUNDS = 61
"""A table's races end within a few percent of their goal, which is the noise of the usual rounds."""


@dataclass
class Race:
    db: Database
    file: shapes.File
    ours: list
    others: dict[str, list]
    """The commands of the other ways, by name. One that cannot do this work has None."""
    prepare: Sequence[str] = field(default_factory=list)
    least_rounds: int = 1


class Site:
    """The databases and the files of one run. Each is made when it is first asked for."""

    def __init__(self, open_database, folder, scale):
        self.db, self._folder, self.scale, self._files = open_database, folder, scale, {}

    def file(self, shape, megabytes=MEGABYTES):
        if (shape, megabytes) not in self._files:
            self._files[shape, megabytes] = shapes.write(shape, megabytes * self.scale, self._folder)
        return self._files[shape, megabytes]


def new_table(database, shape, site, megabytes=MEGABYTES, libraries=("DuckDB",)):
    db, file = site.db(database), site.file(shape, megabytes)
    others = {OWN_LOADERS[db.name]: tools.native(file, db)}
    others |= {name: tools.peer(name, file, db) for name in libraries}
    return Race(db, file, tools.ladle(file, db), others)


def existing_table(database, shape, constraints, site):
    race = new_table(database, shape, site, libraries=())
    return replace(race, prepare=[race.file.create_table(), *constraints])


def nightly(options, statements, site):
    """The table holds yesterday's rows, under three indexes. One in a hundred has changed since."""
    db, file = site.db("postgres"), site.file("orders")
    yesterday = f"copy t from '{file.path}' csv header", "update t set quantity = 0 where id % 100 = 0"
    prepare = [file.create_table(), *yesterday, *INDEXES, "vacuum analyze t"]
    changes = ", ".join(f"{name} = excluded.{name}" for name in file.columns)
    script = tools.psql(db, *(statement.format(path=file.path, changes=changes) for statement in statements))
    return Race(db, file, tools.ladle(file, db, *options), {"a `psql` script": script}, prepare)


def transform(site):
    db, file = site.db("postgres"), site.file("nested").by_ids()
    ours = tools.ladle(file, db, "--transform", f"{LOADERS}:summarize")
    return Race(db, file, ours, {"a Python loop into COPY": tools.peer("row_loop", file, db)})


def from_table(database, site, shape="orders", rekeying=()):
    source, db, file = site.db("postgres", "source"), site.db(database), site.file(shape)
    source.reset(file.create_table(KEY), f"copy t from '{file.path}' csv header", *rekeying, "vacuum analyze t")
    table = replace(file, path=source.url)
    ours, theirs = tools.ladle(table, db, "--from-table", "t"), tools.peer("DuckDB", table, db)
    return Race(db, file, ours, {"DuckDB": theirs}, least_rounds=int(TABLE_ROUNDS / max(site.scale, 1)))


def read(form, site):
    """Each side adds up the ids itself, and fails if the sum is wrong."""
    file = site.file("orders")
    script = [sys.executable, LOADERS]
    ours, theirs = ([*script, name, file.path, str(file.totals["sum(id)"])] for name in (f"read_{form}", "dict_reader"))
    return Race(site.db("sqlite"), replace(file, totals={}), ours, {"`csv.DictReader`": theirs})


REPLACE = ["--mode", "replace"], ["truncate t", r"\copy t from '{path}' csv header"]
UPSERT = (
    ["--mode", "upsert", "--key", "id"],
    [
        "create temporary table today (like t)",
        r"\copy today from '{path}' csv header",
        "insert into t table today on conflict (id) do update set {changes} where t is distinct from excluded",
    ],
)
BY_UUID = ["alter table t drop constraint t_pkey, alter key type uuid using md5(id::text)::uuid, add primary key (key)"]
EVERY_PEER = ("DuckDB", "pandas", "dlt", "pgloader")
RACES = {
    "replace": ("Nightly replace, 1% changed, PostgreSQL", partial(nightly, *REPLACE)),
    "upsert": ("Nightly upsert, 1% changed, PostgreSQL", partial(nightly, *UPSERT)),
    "indexed": (
        "CSV into a table with three indexes, PostgreSQL",
        partial(existing_table, "postgres", "orders", INDEXES),
    ),
    "sqlite": ("CSV into SQLite", partial(new_table, "sqlite", "orders", libraries=EVERY_PEER)),
    "postgres": ("CSV into PostgreSQL", partial(new_table, "postgres", "orders", libraries=EVERY_PEER)),
    "mariadb": ("CSV into MariaDB", partial(new_table, "mariadb", "orders", libraries=())),
    "duckdb": ("CSV into DuckDB", partial(new_table, "duckdb", "orders", libraries=())),
    "far": ("CSV into PostgreSQL, 20 ms away", partial(new_table, "far", "orders", libraries=())),
    "far_keyed": (
        "CSV into a table with a key, PostgreSQL 20 ms away",
        partial(existing_table, "far", "orders", INDEXES[:1]),
    ),
    "server_types": (
        "CSV of uuid, timestamptz and jsonb, PostgreSQL",
        partial(existing_table, "postgres", "events", ()),
    ),
    "wide": ("CSV of 200 numbers into PostgreSQL", partial(new_table, "postgres", "wide")),
    "european": ("European CSV into PostgreSQL", partial(new_table, "postgres", "european")),
    "late_word": ("CSV whose last row changes a type, PostgreSQL", partial(new_table, "postgres", "late_word")),
    "many": ("1,000 small CSV files into PostgreSQL", partial(new_table, "postgres", "many", megabytes=22)),
    "tiny": ("CSV of 1,000 rows into SQLite", partial(new_table, "sqlite", "orders", megabytes=0.11)),
    "nested": ("Nested JSON Lines into SQLite", partial(new_table, "sqlite", "nested")),
    "sparse": ("Sparse JSON Lines into SQLite", partial(new_table, "sqlite", "sparse", megabytes=40)),
    "transform": ("JSON Lines with a row transform, PostgreSQL", transform),
    "parquet": ("Parquet into PostgreSQL", partial(new_table, "postgres", "parquet")),
    "xlsx": ("Workbook into SQLite", partial(new_table, "sqlite", "xlsx", megabytes=22)),
    "to_sqlite": ("PostgreSQL table into SQLite", partial(from_table, "sqlite")),
    "to_parquet": ("PostgreSQL table into a Parquet file", partial(from_table, "parquet")),
    "by_uuid": (
        "PostgreSQL table with a random uuid key into Parquet",
        partial(from_table, "parquet", shape="events", rekeying=BY_UUID),
    ),
    "read_arrow": ("`ladle.read` of a CSV, as Arrow batches", partial(read, "arrow")),
    "read_rows": ("`ladle.read` of a CSV, as rows", partial(read, "rows")),
}
"""By name: the title, and the function that sets the race up on a `Site`."""
