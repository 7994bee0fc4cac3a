"""The peers that are libraries, as the scripts their users would write: python loaders.py PEER FILE URL

Runs in the peers' own environment, and imports only what the one peer needs.
"""

import os
import sys
from importlib.resources import files
from pathlib import Path

CHUNK_ROWS = 100_000


def with_duckdb(path, url):
    import duckdb

    if url.endswith(".duckdb"):  # in the file's order, as ladle keeps it
        duckdb.connect(url).execute(f"create table t as from read_csv('{path}')").close()
        return
    config = {"preserve_insertion_order": False, "autoinstall_known_extensions": False}
    kind = "postgres" if "://" in url else "sqlite"
    package = Path(files(f"duckdb_extension_{kind}_scanner"))
    with duckdb.connect(config=config) as connection:
        connection.execute(f"load '{next(package.rglob('*.duckdb_extension'))}'")
        connection.execute(f"attach '{url}' as destination (type {kind})")
        connection.execute(f"create table destination.t as from '{path}'")


def with_dlt(path, url):
    """Arrow batches skip the row-by-row normaliser, and Parquet files go into PostgreSQL through ADBC."""
    os.environ.update(RUNTIME__DLTHUB_TELEMETRY="false", DLT_DATA_DIR=str(Path("dlt").resolve()))
    import dlt

    if "://" in url:
        os.environ["DATA_WRITER__FILE_MAX_BYTES"] = str(16 << 20)  # several files load side by side
        with_password = url.replace("@", ":unused@")  # dlt wants one, although the server asks for none
        destination, dataset = dlt.destinations.postgres(with_password), "public"
    else:
        destination, dataset = dlt.destinations.sqlalchemy(f"sqlite:///{url}"), "main"
    pipeline = dlt.pipeline("benchmark", destination=destination, dataset_name=dataset)
    pipeline.run(_arrow_batches(path), table_name="t", loader_file_format="parquet")


def _arrow_batches(path):
    from pyarrow import csv, json, parquet

    if path.endswith(".parquet"):
        yield from parquet.ParquetFile(path).iter_batches(CHUNK_ROWS)
    elif path.endswith(".jsonl"):
        yield from json.open_json(path, json.ReadOptions(block_size=16 << 20))
    else:
        yield from csv.open_csv(path, csv.ReadOptions(block_size=16 << 20), csv.ParseOptions(newlines_in_values=True))


def with_pandas(path, url):
    """`to_sql` on an ADBC connection, which inserts in bulk."""
    if "://" in url:
        from adbc_driver_postgresql.dbapi import connect
    else:
        from adbc_driver_sqlite.dbapi import connect
    with connect(url) as connection:
        _to_sql(path, connection)


def with_plain_pandas(path, url):
    """`to_sql` as most scripts call it."""
    if "://" in url:
        from sqlalchemy import create_engine

        _to_sql(path, create_engine(url.replace("postgresql:", "postgresql+psycopg:")))
    else:
        import sqlite3

        _to_sql(path, sqlite3.connect(url))


def _to_sql(path, connection):
    import pandas as pd

    if path.endswith(".parquet"):
        frames = [pd.read_parquet(path, dtype_backend="pyarrow")]
    elif path.endswith(".jsonl"):
        frames = [pd.read_json(path, lines=True, engine="pyarrow", dtype_backend="pyarrow")]
    else:  # the pyarrow engine does not allow for line breaks in values
        frames = pd.read_csv(path, chunksize=CHUNK_ROWS)
    for frame in frames:
        if "ordered_at" in frame:
            frame["ordered_at"] = pd.to_datetime(frame["ordered_at"], format="ISO8601")
        frame.to_sql("t", connection, if_exists="append", index=False)


def unchanged(row):
    """A transform for ladle."""
    return row


if __name__ == "__main__":
    globals()[f"with_{sys.argv[1]}"](*sys.argv[2:])
