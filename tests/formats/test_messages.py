"""A refusal keeps the file's own text, and the options that it names, apart from its plain words."""

import ast
import io
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from ladle import formats, sources
from ladle.errors import BadFile
from ladle.messages import Surface
from ladle.options import USAGES
from tests.formats.reading import read
from tests.formats.workbooks import write_parts
from tests.sources.packing import zipped


def workbook(**sheets):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return file.getvalue()


def parquet(columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


REFUSALS = {
    "no header": ("a.csv", b"1,hush\n2,b\n3,c\n", {}, ["no_header", "skip_lines"]),
    "title or header": ("a.csv", b"hush,\na,b\nc,d\n", {}, ["skip_lines"]),
    "broken json": ("a.json", b'[{"a":1} hush]', {}, []),
    "several arrays": ("a.json", b'{"hush":[{"a":1}],"b":[{"a":1}]}', {}, ["json_key"]),
    "wrong key": ("a.json", b'{"hush":[{"a":1}]}', {"json_key": "rows"}, ["json_key"]),
    "empty array": ("a.json", b'{"hush":[]}', {}, ["json_key", "format"]),
    "several members": ("a.zip", zipped({"hush.csv": "a", "b.csv": "b"}), {}, ["member"]),
    "bad checksum": ("a.zip", zipped({"hush.csv": "a\nxyz\n"}, 0).replace(b"xyz", b"zyx"), {}, []),
    "several sheets": ("a.xlsx", workbook(hush=[["a"]], b=[["b"]]), {}, ["sheet"]),
    "wrong sheet": ("a.xlsx", workbook(hush=[["a"]]), {"sheet": "b"}, ["sheet"]),
    "sheet with no header": ("a.xlsx", workbook(hush=[[1, "hush"], [2, "b"]]), {}, ["no_header", "skip_lines"]),
    "word in a number": (
        "a.xlsx",
        write_parts(io.BytesIO(), ["<row><c><v>hush</v></c></row>"]).getvalue(),
        {},
        ["format"],
    ),
    "large value": ("a.parquet", parquet({"hush": ["x" * 9000]}), {"max_record": 2000}, ["max_record"]),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_the_files_text_is_a_value_and_options_are_ways(tmp_path, case):
    name, data, options, ways = REFUSALS[case]
    (tmp_path / name).write_bytes(data)
    with pytest.raises(BadFile, match="hush") as caught:
        read(tmp_path / name, **options)
    assert not re.search("hush|--", caught.value.message.worded(Surface.FLOW, with_values=False))
    assert [way.name for way in caught.value.ways] == ways


def test_each_option_that_a_message_names_exists():
    files = [path for package in (formats, sources) for path in Path(package.__file__).parent.rglob("*.py")]
    calls = (node for path in files for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call))
    firsts = (call.args[0] for call in calls if ast.unparse(call.func) in ("Way", "Option"))
    named = {first.value for first in firsts if isinstance(first, ast.Constant)}
    assert {"sheet", "member"} <= named <= USAGES.keys()
