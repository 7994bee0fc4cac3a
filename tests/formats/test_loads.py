"""Whole loads of each format: into real databases, with real kills and measured memory."""

import json
import subprocess
import sys
import time
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from ladle.processes import tree_memory
from ladle.units import MB
from tests.formats.workbooks import write_numbered
from tests.support import killing


def write_parquet(path, count, padding=40, **settings):
    ids = pa.arange(1, count + 1)
    names = pc.utf8_rpad(pc.binary_join_element_wise("n", ids.cast(pa.string()), ""), padding, ".")
    pq.write_table(pa.table({"id": ids, "name": names}), path, **settings)


def records(count):
    return [{"id": number, "name": f"n{number}".ljust(40, ".")} for number in range(1, count + 1)]


WRITERS = {
    "a.parquet": lambda path, count: write_parquet(path, count, row_group_size=130),
    "a.xlsx": write_numbered,
    "a.json": lambda path, count: path.write_text(json.dumps({"n": count, "rows": records(count)}, indent=1)),
    "a.jsonl": lambda path, count: path.write_text("\n".join(map(json.dumps, records(count)))),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_row_lands_once_across_kills(db, name):
    WRITERS[name](path := db.folder / name, count := 300)
    if not db.is_sqlite:  # so that both routes are taken
        db.sql("create table t (id bigint, name text)")
    kills = 0
    while killing.was_killed(db, [path], kill_at=12 + 3 * kills, batch_size=1200 + 100 * kills):
        kills += 1
        assert kills < 100
    assert kills >= 3
    db.load_files(path)
    assert db.sql("select id, name from t order by id") == [tuple(record.values()) for record in records(count)]


def peak_memory(path, folder):
    command = [sys.executable, "-m", "ladle", "load", path, folder / f"{path.stem}.db", "--json", "--batch-size", "1MB"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        peak = 0
        while process.poll() is None:
            peak = max(peak, tree_memory(process.pid))
            time.sleep(0.02)
        return json.load(process.stdout)["written"], peak


@pytest.mark.parametrize(
    ("suffix", "write", "count", "padding"),
    [(".parquet", write_parquet, 100_000, 100), (".xlsx", write_numbered, 10_000, 1000)],
    ids=["one row group", "shared strings"],
)
def test_memory_is_flat(tmp_path, suffix, write, count, padding):
    """The larger files hold 100 MB of text."""
    peaks = []
    for rows in (count, 10 * count):
        write(path := tmp_path / f"rows_{rows}{suffix}", rows, padding)
        written, peak = peak_memory(path, tmp_path)
        assert written == rows
        peaks.append(peak)
    assert peaks[1] < min(peaks[0] + 25 * MB, 200 * MB)


@pytest.mark.parametrize("batch_size", [1, MB])
def test_json_values_keep_their_spelling_in_a_column_that_ends_up_as_text(db, batch_size):
    values = ["7", "1.50", "true", '{"a": 1.0}', '"NA"']
    db.load("".join(f'{{"id":{n},"v":{v}}}\n' for n, v in enumerate(values)), "a.jsonl", batch_size=batch_size)
    assert db.column("select v from t order by id") == ["7", "1.50", "true", '{"a":1.0}', "NA"]


@pytest.mark.parametrize("batch_size", [1, MB])
def test_a_sheet_as_people_keep_it(db, batch_size):
    rows = [
        ["Stock report"],
        [],
        ["id", "zip", "kg", "seen"],
        [1, "48210", 1.125, date(2024, 1, 31)],
        [2, "10115", "n/a", datetime(2024, 2, 1, 9, 30)],
        ["Total", None, 1.125],
    ]
    with xlsxwriter.Workbook(path := db.folder / "a.xlsx", {"default_date_format": "d.m.yy"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    db.load_files(path, batch_size=batch_size)
    loaded = db.sql("select id, zip, kg, cast(seen as text) from t order by id")
    assert [(*row[:3], datetime.fromisoformat(row[3])) for row in loaded] == [
        (1, "48210", Decimal("1.125"), datetime(2024, 1, 31)),
        (2, "10115", None, datetime(2024, 2, 1, 9, 30)),
    ]
    assert [line for line, _, _ in db.rejects()] == [6]


def test_a_parquet_row_that_does_not_fit_is_kept_as_json(db):
    db.sql("create table t (id smallint check (id < 3), tags text)")
    pq.write_table(pa.table({"id": [1, 5], "tags": [["a"], ["b"]]}), path := db.folder / "a.parquet")
    db.load_files(path)
    assert db.sql("select * from t") == [(1, '["a"]')]
    assert [(line, raw) for line, _, raw in db.rejects()] == [(2, '{"id":5,"tags":["b"]}')]


def test_lines_added_to_a_file_are_loaded_with_its_keys_as_before(db):
    db.load('{"id":1,"ID":10}\n', "a.json")
    db.load('{"id":1,"ID":10}\n{"ID":20,"id":2}\n', "a.json")
    assert db.sql("select * from t order by id") == [(1, 10), (2, 20)]
