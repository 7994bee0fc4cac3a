"""`ladle.load` from a program's own rows and open files, and what it tells the program."""

import gzip
import io
import math
import signal
import socket
import sqlite3
import subprocess
import sys
from collections import namedtuple
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum
from http.client import HTTPResponse
from pathlib import Path
from uuid import UUID

import duckdb
import httpx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ladle
from ladle.runs import get_run, open_history

COLUMNS = {
    "integer": st.integers(-(2**63), 2**63 - 1),
    "float": st.floats(allow_nan=False),
    "decimal": st.decimals(-(10**20), 10**20, places=9),
    "text": st.text() | st.sampled_from(["00501", "1", "NULL", "2024-01-31", " a "]),
    "boolean": st.booleans(),
    "date": st.dates(),
    "naive": st.datetimes(),
    "aware": st.datetimes(datetime(1800, 1, 1), datetime(2200, 1, 1), timezones=st.timezones()),
    "bytes": st.binary(),
}


def rows_of(source, **options):
    return [row for batch in ladle.read(source, **options) for row in batch.rows]


def numbered(ids):
    return ({"id": id_, "name": f"n{id_}"} for id_ in ids)


def in_utc(row):
    return {**row, "aware": row["aware"] and row["aware"].astimezone(UTC)}


def types_in(row):
    return {name: type(value) for name, value in row.items()}


@settings(max_examples=30)
@given(st.lists(st.fixed_dictionaries({name: st.none() | values for name, values in COLUMNS.items()}), min_size=1))
def test_values_and_their_types_survive(rows):
    expected = list(map(in_utc, rows))
    for found in (rows_of(rows), rows_of(pa.Table.from_pylist(expected))):
        assert found == expected
        assert list(map(types_in, found)) == list(map(types_in, expected))


def test_other_values_become_text_or_json():
    colour = Enum("Colour", {"RED": "red"})
    row = {"a": UUID(int=1), "b": time(9, 30), "c": colour.RED, "d": {"on": (date(2024, 1, 31), Decimal("0.10"))}}
    nested = {"on": ["2024-01-31", Decimal("0.10")]}
    assert rows_of([row]) == [{"a": str(UUID(int=1)), "b": "09:30:00", "c": "red", "d": nested}]
    nested = [{"a": {"b": date(2024, 1, 31)}}, {"a": None}]
    for source in (nested, pa.Table.from_pylist(nested)):
        assert rows_of(source, flatten=True) == [{"a_b": date(2024, 1, 31)}, {"a_b": None}]
    unfilled = pa.table({"a": pa.nulls(1, pa.int32()), "a_x": [1]})
    assert rows_of(unfilled, flatten=True) == [{"a": None, "a_x": 1}]
    assert math.isnan(rows_of([{"a": math.nan}, {"a": 1.5}])[0]["a"])


@pytest.mark.parametrize("value", ["x", 7, True, date(2024, 1, 2), b"x", [1], {"b": 1}, Decimal("1.50"), None])
@pytest.mark.parametrize("missing", [1, 20_000])
def test_nan_is_a_missing_value_except_among_floats(value, missing):
    given = [*({"n": n, "a": math.nan} for n in range(missing)), {"n": -1, "a": value}, {"n": -2, "a": math.nan}]
    found = [row["a"] for batch in ladle.read(given, memory="130MB") for row in batch.rows]
    assert found == [*[None] * missing, value, None]
    assert type(found[-2]) is type(value)


def test_arrow_data_is_read_as_parquet_is():
    columns = {
        "single": pa.array([0.1, math.inf], pa.float32()),
        "unsigned": pa.array([2**64 - 1, 0], pa.uint64()),
        "whole": pa.array([10**30, 1], pa.decimal128(38, 0)),
        "nanos": pa.array([1, 1000], pa.timestamp("ns")),
        "zoned": pa.array([0, None], pa.timestamp("ms", "Europe/Oslo")),
        "labels": pa.array(["1", "2"]).dictionary_encode(),
        "view": pa.array(['a\n"b"', None], pa.string_view()),
        "nested": [{"a": [1, None], "b": b"x"}, None],
        "json": pa.array(['{\n"a": 1}', "[]"], pa.json_()),
        "span": pa.array([90, None], pa.duration("ms")),
        "empty": [None, None],
    }
    pq.write_table(pa.table(columns), "a.parquet")
    assert rows_of(pa.table(columns)) == rows_of("a.parquet")


def test_an_arrow_column_with_no_value_keeps_its_type():
    schema = pa.schema({"a": pa.int64(), "b": pa.float64(), "c": pa.timestamp("us", "UTC"), "d": pa.decimal128(38, 0)})
    assert next(ladle.read(pa.Table.from_pylist([{}], schema))).arrow.schema == schema


def test_arrow_data_with_no_rows_makes_an_empty_file_with_its_columns():
    schema = pa.schema({"a": pa.int32(), "b": pa.string(), "c": pa.timestamp("us", "UTC"), "d": pa.decimal128(9, 2)})
    assert ladle.load(schema.empty_table(), "out.parquet").written == 0
    assert pq.read_schema("out.parquet") == schema


def test_rows_may_be_of_any_usual_kind():
    @dataclass
    class Part:
        id: int

    def reused(row):
        for row["id"] in (5, 6):
            yield row

    with closing(sqlite3.connect(":memory:")) as connection:
        connection.row_factory = sqlite3.Row
        mixed = [Part(1), namedtuple("Row", "id")(2), *connection.execute("select 3 as id"), pa.table({"id": [4]})]
    assert rows_of(mixed) + rows_of(reused({})) == [{"id": id_} for id_ in range(1, 7)]
    assert rows_of([(1, "a")], columns=["id", "name"]) == rows_of(duckdb.sql("select 1 id, 'a' as name"))


def test_rows_are_known_by_their_content(db):
    table = pa.Table.from_pylist(list(numbered(range(300))))
    sources = [numbered(range(300)), table, pa.Table.from_batches(table.to_batches(7)), numbered(range(310))]
    assert [ladle.load(source, db.url, table="t").written for source in sources] == [300, 0, 0, 10]
    assert ladle.load(iter([]), db.url, table="t").read == 0
    with pytest.raises(ladle.Refused, match="add-missing"):
        ladle.load(numbered(range(100, 400)), db.url, table="t")
    assert db.sql("select count(*), count(distinct id) from t") == [(310, 310)]


def test_a_generator_that_fails_loads_nothing(sqlite):
    def failing():
        yield from numbered(range(10))
        raise ConnectionError("the API is down")

    with pytest.raises(ConnectionError, match="the API is down"):
        ladle.load(failing(), sqlite.url, table="t")
    assert not Path(sqlite.url).exists()


def test_a_killed_load_leaves_no_spool_and_continues(sqlite, ladle_home):
    ladle.load(numbered([-1]), sqlite.url, table="t")
    program = f"""
import os, ladle
def die(progress):
    if progress.counts.written:
        os.kill(os.getpid(), 9)
rows = ({{"id": i, "name": f"n{{i}}"}} for i in range(20_000))
ladle.load(rows, {sqlite.url!r}, table="t", batch_size="50kB", on_progress=die)"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    assert not list((ladle_home / "spool").iterdir())
    assert 1 < sqlite.sql("select count(*) from t")[0][0] < 20_000
    ladle.load(numbered(range(20_000)), sqlite.url, table="t")
    assert sqlite.sql("select count(*), count(distinct id) from t") == [(20_001, 20_001)]


def test_open_files(sqlite):
    Path("a.tsv.gz").write_bytes(gzip.compress("id\tname\n1\té\n".encode()))
    Path("b.csv").write_text("a title\nid,name\n2,é\n", encoding="cp1252")
    pq.write_table(pa.table({"id": [3], "name": ["é"]}), parquet := io.BytesIO())
    parquet.seek(0)
    with gzip.open("a.tsv.gz") as packed, Path("b.csv").open(encoding="cp1252") as text:
        text.readline()
        for file in (packed, text, parquet):
            ladle.load(file, sqlite.url, table="t")
            assert not file.closed
    assert ladle.load("a.tsv.gz", sqlite.url, table="t").written == 0
    assert sqlite.sql("select * from t") == [(1, "é"), (2, "é"), (3, "é")]


def at_its_end():
    (file := io.StringIO()).write("id\n1\n")
    return file


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (5, {}, "of type int. A source is a path"),
        ({"id": [1]}, {}, "pyarrow.table"),
        (b"id\n1\n", {}, "io.BytesIO"),
        (numbered, {}, "Call the function"),
        ([], {}, "empty list"),
        (["a.csv", {"id": 1}], {}, "starts with a name"),
        ([{"id": 1}, (2,)], {}, "Row 2 of Python data is of type tuple"),
        (pa.chunked_array([[1]]), {}, "cannot be read as a table"),
        ([{"id": 1}], {"separator": ";"}, "separator is not for rows"),
        ([{"id": 1}], {"table": None}, "Name it with table"),
        ([{"id": 1}], {"on_progress": True}, "takes a function"),
        (httpx.Response(200, content=b"id\n1\n"), {}, "read takes no size"),
        (at_its_end(), {}, r"seek\(0\)"),
        (io.StringIO("id\n1\n"), {"encoding": "cp1252"}, "open as text"),
    ],
)
def test_a_wrong_argument_is_told_what_is_taken(source, options, words):
    with pytest.raises(ladle.UsageError, match=words):
        ladle.load(source, "out.db", **{"table": "t", **options})


@pytest.mark.parametrize("row", [{"a": object()}, {"a": "\ud83d"}, {("a", "b"): 1}])
def test_a_value_that_cannot_be_stored_names_its_row(row):
    with pytest.raises(ladle.BadFile, match="Row 2 of Python data"):
        ladle.load([{"a": 1}, row], "out.db", table="t")


@pytest.mark.parametrize("wrap", [lambda response: response, io.TextIOWrapper])
@pytest.mark.parametrize(
    "rest", [b"Content-Length: 7\r\n\r\nid\n1\n", b"Transfer-Encoding: chunked\r\n\r\n5\r\nid\n1\n\r\n"]
)
def test_a_response_that_breaks_off_loads_nothing(wrap, rest):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(b"HTTP/1.1 200 OK\r\n" + rest)
        (response := HTTPResponse(ours)).begin()
    with response, pytest.raises(ladle.SourceError, match=r"broke off|IncompleteRead"):
        ladle.load(wrap(response), "out.db", table="t")


def test_endless_rows_stop_at_max_file():
    with pytest.raises(ladle.Oversize, match="max_file"):
        ladle.load(iter(lambda: {"id": 1}, None), "out.db", table="t", max_file="100kB")


def test_progress_and_the_run():
    seen = []
    summary = ladle.load(numbered(range(5000)), "out.db", table="t", batch_size="20kB", on_progress=seen.append)
    written = [progress.counts.written for progress in seen]
    assert written == sorted(written) and len(set(written)) > 2 and written[-1] == 5000
    with open_history() as history:
        assert get_run(history, summary.run).counts.written == 5000


def test_a_failed_file_raises_with_the_summary_and_its_run():
    Path("a.csv").write_text("id\n1\n")
    Path("b.csv").write_bytes(b"id\n\xe9\n")
    with pytest.raises(ladle.BadFile) as failure:
        ladle.load(Path().glob("*.csv"), "out.db", table="t")
    summary = failure.value.summary
    assert (summary.written, [Path(file.source).name for file in summary.failed]) == (1, ["b.csv"])
    with open_history() as history:
        assert get_run(history, summary.run).state == "failed"


def test_rows_with_other_names_are_not_told_that_they_may_lack_a_header():
    ladle.load([{"id": 1}], "out.db", table="t")
    with pytest.raises(ladle.BadFile, match=r"lacks: code\. Give new_columns"):
        ladle.load([{"code": 1}], "out.db", table="t")
