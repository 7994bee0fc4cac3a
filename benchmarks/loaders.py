"""The other ways, as the scripts that their users would write: python loaders.py NAME SOURCE DESTINATION FORM

Most run in an environment of their own. Each imports only what it needs.
"""

import os
import sys
from importlib.resources import files
from pathlib import Path

CHUNK_ROWS = 100_000
_AMOUNT = "replace(amount, ',', '.')::decimal(12, 2) as amount"
DUCKDB_QUERIES = {
    "european": f"select * replace ({_AMOUNT}) from read_csv('{{}}', timestampformat = '%d.%m.%Y %H:%M:%S')",
    "late_word": "from read_csv('{}', sample_size = -1)",
    "many": "from '{}/*.csv'",
    "nested": "select * replace (buyer::json as buyer, lines::json as lines) from '{}'",
    "sparse": "from read_json('{}', field_appearance_threshold = 0, map_inference_threshold = -1)",
    "xlsx": "from read_xlsx('{}', empty_as_varchar = true)",
}
"""By the file's form, where `from 'file'` would fail or give another table."""


def with_duckdb(source, url, form):
    import duckdb

    if url.endswith(".duckdb"):  # in the file's order, as ladle keeps it
        duckdb.connect(url).execute(f"create table t as from read_csv('{source}')").close()
        return
    with duckdb.connect(config={"preserve_insertion_order": False, "autoinstall_known_extensions": False}) as db:

        def load(extension):
            db.execute(f"load '{next(Path(files(f'duckdb_extension_{extension}')).rglob('*.duckdb_extension'))}'")

        def attach(place, name):
            load(f"{(kind := 'postgres' if '://' in place else 'sqlite')}_scanner")
            db.execute(f"attach '{place}' as {name} (type {kind})")

        query = DUCKDB_QUERIES.get(form, "from '{}'").format(source)
        if form == "xlsx":
            load("excel")
        if "://" in source:
            attach(source, "source")
            query = "from source.t"
        if url.endswith(".parquet"):
            db.execute(f"copy ({query}) to '{url}'")
        else:
            attach(url, "destination")
            db.execute(f"create table destination.t as {query}")


def with_dlt(path, url, _):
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
    from pyarrow import csv

    yield from csv.open_csv(path, csv.ReadOptions(block_size=16 << 20), csv.ParseOptions(newlines_in_values=True))


def with_pandas(path, url, _):
    """`to_sql` on an ADBC connection, which inserts in bulk."""
    import pandas as pd

    if "://" in url:
        from adbc_driver_postgresql.dbapi import connect
    else:
        from adbc_driver_sqlite.dbapi import connect
    with connect(url) as connection:
        for frame in pd.read_csv(path, chunksize=CHUNK_ROWS):  # the pyarrow engine takes no line breaks in values
            frame["ordered_at"] = pd.to_datetime(frame["ordered_at"], format="ISO8601")
            frame.to_sql("t", connection, if_exists="append", index=False)


def summarize(row):
    """The transform of a nested order."""
    return {"id": row["id"], "town": row["buyer"]["town"].upper(), "pieces": sum(line["n"] for line in row["lines"])}


def with_row_loop(path, url, _):
    import json

    import psycopg

    with psycopg.connect(url) as db, Path(path).open(encoding="utf-8") as lines:
        db.execute("create table t (id bigint, town text, pieces bigint)")
        with db.cursor().copy("copy t from stdin") as copy:
            for line in lines:
                copy.write_row(list(summarize(json.loads(line)).values()))


def with_read_arrow(path, ids):
    import pyarrow.compute as pc

    import ladle

    assert sum(pc.sum(batch.arrow["id"]).as_py() for batch in ladle.read(path)) == int(ids)


def with_read_rows(path, ids):
    import ladle

    assert sum(row["id"] for batch in ladle.read(path) for row in batch.rows) == int(ids)


def with_dict_reader(path, ids):
    """It gives each value the type that ladle does."""
    import csv
    from datetime import datetime
    from decimal import Decimal

    def typed(row):
        row["id"], row["quantity"], row["amount"] = int(row["id"]), int(row["quantity"]), Decimal(row["amount"])
        row["paid"], row["note"] = row["paid"] == "true", row["note"] or None
        row["ordered_at"] = datetime.fromisoformat(row["ordered_at"])
        return row

    with Path(path).open(newline="", encoding="utf-8") as file:
        assert sum(row["id"] for row in map(typed, csv.DictReader(file))) == int(ids)


if __name__ == "__main__":
    globals()[f"with_{sys.argv[1]}"](*sys.argv[2:])
