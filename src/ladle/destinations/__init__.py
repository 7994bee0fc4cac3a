"""Where rows go. Each kind of destination is one package, which is imported when a load needs it."""

import re
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ladle.destinations.address import Address
    from ladle.destinations.base import Destination, Waiting
    from ladle.options import Options


class Entry(NamedTuple):
    class_path: str
    """The `Destination` subclass, relative to this package."""
    schemes: tuple[str, ...] = ()
    suffixes: tuple[str, ...] = ()
    is_output: bool = False
    """It is a file that holds nothing but one load's rows."""


SINK_CLASS = re.compile(r"(?!.*://).+\.py:[^\W\d]\w*")
"""How a flow or a command names a sink: FILE.py:CLASS."""
COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bzip2", ".xz": "xz"}
_JSON_LINES = tuple(plain + packed for plain in (".jsonl", ".ndjson") for packed in ("", *COMPRESSIONS))

DESTINATIONS = {
    "sqlite": Entry("sqlite.SQLiteDestination", suffixes=(".db", ".sqlite", ".sqlite3", ".db3")),
    "duckdb": Entry("duckdb.DuckDBDestination", suffixes=(".duckdb",)),
    "postgres": Entry("postgres.PostgresDestination", schemes=("postgresql", "postgres")),
    "mysql": Entry("mysql.MySQLDestination", schemes=("mysql", "mariadb")),
    "parquet": Entry("file.parquet.ParquetDestination", suffixes=(".parquet",), is_output=True),
    "jsonl": Entry("file.jsonl.JsonLinesDestination", suffixes=_JSON_LINES, is_output=True),
    "sink": Entry("sink.destination.SinkDestination"),
}


def is_output(dest: str) -> bool:
    """Return whether the destination is a file that a load writes whole."""
    suffixes = tuple(suffix for entry in DESTINATIONS.values() if entry.is_output for suffix in entry.suffixes)
    return "://" not in dest and dest.lower().endswith(suffixes)


def destination_class(kind: str) -> "type[Destination]":
    module, _, name = DESTINATIONS[kind].class_path.rpartition(".")
    found: type[Destination] = getattr(import_module(f"{__name__}.{module}"), name)
    return found


def connect(address: "Address", table: str | None, options: "Options", waiting: "Waiting", run: str) -> "Destination":
    return destination_class(address.kind)(address, table, options, waiting, run)
