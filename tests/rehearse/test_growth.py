"""Grown files, read back by other libraries than ladle's own readers."""

import bz2
import csv
import datetime as dt
import gzip
import io
import json
import lzma
import sys
import tempfile
import zipfile
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from ladle.errors import BadFile, UsageError
from ladle.formats import FORMATS
from ladle.options import Options
from ladle.rehearse.growth import Sample
from ladle.sources.content import Content
from ladle.sources.finding import find_sources

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def grow(name, data, times=3, keys=(), unique=(), **given):
    options = Options.parse(given)
    with tempfile.TemporaryDirectory() as folder:
        original, grown = Path(folder, name), Path(folder, "grown")
        original.write_bytes(data)
        with find_sources([str(original)], options) as [source], closing(Content(source, options)) as content:
            Sample(content, options, Path(folder), keys, unique).write(times, grown)
        return grown.read_bytes()


@pytest.mark.parametrize(
    ("name", "text", "options", "expected"),
    [
        ("a.csv", "id,n\n1,5%\n2,\n", {}, "id,n\n1,5%\n2,\n3,5%\n4,\n"),
        ("a.csv", "id,n\r\n1,a", {}, "id,n\r\n1,a\r\n2,a"),
        ("a.csv", "id,n\r\n1,a\r\n", {}, "id,n\r\n1,a\r\n2,a\r\n"),
        ("a.csv", '\ufeffn;id\n"a\n""b";"07"\n', {}, '\ufeffn;id\n"a\n""b";"07"\n"a\n""b";"08"\n'),
        (
            "a.csv",
            "Report\n\nid,n\n1,a\n2,b\nTotal\n",
            {"skip_footer": 1},
            "Report\n\nid,n\n1,a\n2,b\n3,a\n4,b\nTotal\n",
        ),
        ("a.csv", "id,n\n1,a\nx,y,z\n\n2,b\n", {}, "id,n\n1,a\nx,y,z\n\n2,b\n3,a\nx,y,z\n\n4,b\n"),
        ("a.csv", "n, id\na, 1\nb, 2\n", {}, "n, id\na, 1\nb, 2\na, 3\nb, 4\n"),
        ("a.tsv", "1\ta\n2\tb\n", {"no_header": True}, "1\ta\n2\tb\n3\ta\n4\tb\n"),
        ("a.jsonl", '{"o":{"id":1},"id":4}\n', {}, '{"o":{"id":1},"id":4}\n{"o":{"id":1},"id":5}\n'),
        (
            "a.json",
            '[{"s":"\\"id\\":1", "id": "a1"}]',
            {},
            '[{"s":"\\"id\\":1", "id": "a1"},{"s":"\\"id\\":1", "id": "a2"}]',
        ),
        (
            "a.json",
            '{"v":1,"rows":[{"id":1},{"id":2}],"z":0}',
            {},
            '{"v":1,"rows":[{"id":1},{"id":2},{"id":3},{"id":4}],"z":0}',
        ),
    ],
)
def test_all_but_the_keys_is_copied_as_it_is(name, text, options, expected):
    assert grow(name, text.encode(), 2, **options).decode() == expected


@pytest.mark.parametrize(("encoding", "options"), [("utf-16", {}), ("cp1252", {"encoding": "cp1252"})])
def test_the_encoding_stays(encoding, options):
    assert grow("a.csv", "id,n\n1,é\n".encode(encoding), 2, **options) == "id,n\n1,é\n2,é\n".encode(encoding)


@settings(max_examples=30)
@given(st.lists(st.text('a1,"\n%\\{é', min_size=1, max_size=6), min_size=1, max_size=5), st.integers(2, 4))
def test_any_text_survives_in_csv_and_json(notes, times):
    def rows(copies):
        return [{"kind": "x", "note": note, "id": str(id)} for id, note in enumerate(notes * copies, 1)]

    text = io.StringIO()
    csv.writer(text).writerows([("kind", "note", "id"), *(row.values() for row in rows(1))])
    grown = grow("a.csv", text.getvalue().encode(), times, separator=",", skip_lines=0)
    assert list(csv.DictReader(io.StringIO(grown.decode(), newline=""))) == rows(times)
    assert json.loads(grow("a.json", json.dumps(rows(1), indent=1).encode(), times)) == rows(times)


@pytest.mark.parametrize("form", ["csv", "json"])
def test_a_file_of_many_pieces(form):
    def text(count):
        if form == "csv":
            return "id,note\n" + "".join(f"{n},{'x' * 60}\n" for n in range(count))
        return json.dumps([{"id": n, "note": "x" * 60} for n in range(count)], separators=(",", ":"))

    assert grow(f"a.{form}", text(40_000).encode(), 2) == text(80_000).encode()


def zipped(data):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("export/a.csv", data)
    return out.getvalue()


def unzipped(data):
    return zipfile.ZipFile(io.BytesIO(data)).read("export/a.csv")


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        *((module.compress, module.decompress) for module in (gzip, bz2, lzma, zstd)),
        (zipped, unzipped),
        (lambda data: gzip.compress(zipped(data)), lambda data: unzipped(gzip.decompress(data))),
    ],
    ids=["gzip", "bzip2", "xz", "zstd", "zip", "zip in gzip"],
)
def test_the_compression_stays(pack, unpack):
    assert unpack(grow("a.csv", pack(b"id,n\n1,a\n"))) == b"id,n\n1,a\n2,a\n3,a\n"


def test_keys_are_found_through_a_rename_or_by_name():
    data = b"a,b\nx,y\nx,y\n"
    assert grow("a.csv", data, 2, [["code"]], rename={"a": "code"}, skip_lines=0) == data + b"x1,y\nx2,y\n"
    assert grow("a.csv", data, 2, unique=["B"], skip_lines=0) == data + b"x,y1\nx,y2\n"
    with pytest.raises(UsageError, match="It has a, b"):
        grow("a.csv", data, unique=["c"], skip_lines=0)


def test_a_file_with_no_rows_is_refused():
    with pytest.raises(BadFile, match="no rows to copy"):
        grow("a.csv", b"id,n\n")


def parquet(table, **options):
    pq.write_table(table, out := io.BytesIO(), **options)
    return out.getvalue()


def test_parquet_keeps_its_schema_codec_and_row_groups():
    table = pa.table(
        {
            "id": pa.array([1, 2, 3], pa.int32()),
            "email": ["a@x.org", None, "b@x.org"],
            "day": [dt.date(2024, 1, day) for day in (1, 2, 3)],
            "at": pa.array([0, 1, 2], pa.timestamp("ms", "UTC")),
            "price": [Decimal("1.50")] * 3,
            "tags": [["a"], [], None],
        }
    )
    data = grow("a.parquet", parquet(table, compression="zstd", row_group_size=2), 4, [["day"], ["at"]])
    file = pq.ParquetFile(io.BytesIO(data))
    grown = file.read()
    assert (grown.schema, file.num_row_groups) == (pq.read_schema(io.BytesIO(parquet(table))), 6)
    assert file.metadata.row_group(5).column(0).compression == "ZSTD"
    assert [len(grown[name].drop_null().unique()) for name in ("id", "email", "day", "at")] == [12, 8, 12, 12]
    assert grown.select(["price", "tags"]).to_pylist() == table.select(["price", "tags"]).to_pylist() * 4


def test_a_parquet_key_that_is_too_narrow_is_widened():
    data = grow("a.parquet.gz", gzip.compress(parquet(pa.table({"id": pa.array([1, 2], pa.int8())}))), 50_000)
    assert pq.read_table(io.BytesIO(gzip.decompress(data)))["id"].to_pylist() == list(range(1, 100_001))


@pytest.mark.parametrize("inline", [False, True], ids=["shared strings", "inline strings"])
def test_a_workbook_keeps_its_types_title_footer_and_other_sheets(tmp_path, inline):
    def row(number):
        return (number, f"a&b{number}@x.org", dt.datetime(2024, 1, number), "5%", None, True)

    def rows(count):
        return [("id", "email", "day", "note", "empty", "paid"), *map(row, range(1, count + 1)), ("Total",)]

    with xlsxwriter.Workbook(
        tmp_path / "a.xlsx", {"constant_memory": inline, "default_date_format": "yyyy-mm-dd"}
    ) as book:
        book.add_worksheet("Notes").write("A1", "kept")
        sheet = book.add_worksheet("Data")
        sheet.write("A1", "Report")
        for number, values in enumerate(rows(3), 2):
            sheet.write_row(number, 0, values)
    data = grow("a.xlsx", (tmp_path / "a.xlsx").read_bytes(), 3, [["day"], ["email"]], sheet="Data", skip_footer=1)
    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True)
    *found, footer = list(book["Data"].values)[2:]
    assert (found, footer[0], book["Notes"]["A1"].value) == (rows(9)[:-1], "Total", "kept")
    if not inline:
        assert b"a&amp;b9@x.org" in zipfile.ZipFile(io.BytesIO(data)).read("xl/sharedStrings.xml")


def test_a_format_without_a_copier_is_refused(monkeypatch):
    monkeypatch.setitem(FORMATS, "jsonl", FORMATS["jsonl"]._replace(copier=None))
    with pytest.raises(UsageError, match=r"jsonl file cannot be grown .* csv, tsv, .*json, "):
        grow("a.jsonl", b'{"id":1}\n')
