"""Arguments and files that are easy to get wrong."""

from pathlib import Path

import pytest

import ladle
from ladle.errors import BadFile, Refused, UsageError
from ladle.load.inspect import inspect
from ladle.options import Options
from ladle.report import Watcher

WIDTHS = {"id": 3, "name": 6, "amount": 6}
RECORDS = "  1Anna   12.50\n  2Bob     3.00\n"


@pytest.mark.parametrize(
    "text",
    [
        *("a,b\nhush,2\n", '[{"a": "hush"}]'),
        *(["a,b\n", "hush,2\n"], ["a,b", "hush,2.5"], ["name", "hush"], ["hush@a.org", "b@a.org"], ['{"a": "hush"}']),
    ],
)
def test_the_text_of_a_file_is_not_stored_as_a_name(text, ladle_home):
    with pytest.raises(UsageError, match="StringIO"):
        ladle.load(text, "out.db", table="t")
    assert not any(b"hush" in path.read_bytes() for path in ladle_home.rglob("*") if path.is_file())


@pytest.mark.parametrize(("top", "lines"), [("NO CUST   TOTAL\n", 1), ("\nNO CUST   TOTAL\n--- ---- ------\n", 3)])
def test_a_fixed_width_header_in_other_words_is_no_record(top, lines):
    Path("a.dat").write_text(top + RECORDS)
    with pytest.raises(BadFile, match=f"skip_lines={lines}"):
        list(ladle.read("a.dat", widths=WIDTHS))
    assert [row["id"] for row in next(ladle.read("a.dat", widths=WIDTHS, skip_lines=lines)).rows] == [1, 2]
    assert next(ladle.read("a.dat", widths=WIDTHS, no_header=True)).rows[0]["id"] == "NO"


def test_inspect_continues_after_a_table_that_fails():
    Path("in").mkdir()
    for name in ("a.csv", "A.tsv", "b.csv"):
        Path("in", name).write_text("id\n1\n")
    found = inspect("in", "out.db", Options(table="{name}"), Watcher())
    assert next(found).layout["table"] == "b"
    with pytest.raises(Refused, match="both go into"):
        next(found)


def test_a_transform_may_give_any_iterator_of_rows():
    [batch] = ladle.read([{"a": 1}], transform=lambda row: map(dict, [row, row]))
    assert batch.rows == [{"a": 1}] * 2
    with pytest.raises(UsageError, match="a list with NoneType"):
        list(ladle.read([{"a": 1}], transform=lambda row: [row, None]))
