"""Spellings in the formats that type their own values."""

import io
import json
from datetime import date
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ladle.errors import Ambiguous
from ladle.load import admin

TYPES = {"day": "date:%Y%m%d", "price": "decimal:money", "share": "decimal:percent"}
ROWS = [("2024-01-31", 1200.5, 0.12), ("2024-02-01", -4.25, 0.075), ("2024-02-02", 3, 0.5)]


def write_sheet(path, rows, percent_cells=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell in percent_cells:
        book.active[cell].number_format = "0.0%"
    book.save(path)
    return path


@pytest.mark.parametrize("batch_size", [None, 10])
def test_json_numbers_and_strings(sqlite, batch_size):
    lines = (
        '{"day": 20240131, "price": 1200.5, "share": 12}\n'
        '{"day": "20240201", "price": "($4.25)", "share": "7.5%"}\n'
        '{"day": 20240202, "price": 3, "share": 5e1}\n'
    )
    sqlite.load(lines, name="in.jsonl", type=TYPES, batch_size=batch_size)
    assert sqlite.sql("select * from t") == ROWS


def test_parquet(sqlite, tmp_path):
    columns = {"day": [20240131, 20240201, 20240202], "price": ["$1,200.50", "4.25-", "3"], "share": [12, 7.5, 50]}
    pq.write_table(pa.table(columns), path := tmp_path / "in.parquet")
    sqlite.load_files(path, type=TYPES)
    assert sqlite.sql("select * from t") == ROWS


@pytest.mark.parametrize("batch_size", [None, 10])
def test_a_workbooks_dates_and_percentages_stay_what_they_are(sqlite, tmp_path, batch_size):
    rows = [
        ["day", "price", "Part"],
        [20240131, 1200.5, 0.12],
        ["20240201", "($4.25)", "7.5%"],
        [date(2024, 2, 2), 3, 50],
    ]
    path = write_sheet(tmp_path / "in.xlsx", rows, ["C2"])
    sqlite.load_files(path, type=TYPES, rename={"Part": "share"}, batch_size=batch_size)
    assert sqlite.sql("select * from t") == ROWS


def test_numbers_stored_as_text_get_a_note_and_postcodes_none(sqlite, tmp_path):
    rows = [["units", "postcode", "share"], [5, "48210", 0.12], ["17", "00731", 0.5]]
    [note] = sqlite.load_files(write_sheet(tmp_path / "in.xlsx", rows, ["C2", "C3"])).notes
    assert "units is text" in note and "--type units=integer" in note
    assert sqlite.sql("select * from t") == [("5", "48210", 0.12), ("17", "00731", 0.5)]


def test_a_folder_of_small_files_under_either_name_of_a_column(sqlite):
    sqlite.sql("create table t (day date, price real)")
    for number in range(1, 7):
        sqlite.file(f"day,{'cost' if number % 2 else 'price'}\n2024020{number},${number}.50\n", f"drop/{number}.csv")
    types = {"day": TYPES["day"], "cost": TYPES["price"]}
    sqlite.load_files(sqlite.folder / "drop", type=types, rename={"cost": "price"})
    sqlite.load_files(sqlite.folder / "drop", type=types, rename={"cost": "price"}, table="made")
    expected = [(f"2024-02-0{number}", number + 0.5) for number in range(1, 7)]
    assert sqlite.sql("select * from t") == sqlite.sql("select * from made") == expected


MIXED = [1.234, "2,5", 1.5, "7.000", "-1.250,75", 12]
MEANT = [1.234, 2.5, 1.5, 7000, -1250.75, 12]


def write_mixed(folder, suffix, values):
    if suffix == "xlsx":
        return write_sheet(folder / "in.xlsx", [["id", "n"], *enumerate(values)])
    (path := folder / "in.jsonl").write_text(
        "".join(json.dumps({"id": i, "n": n}) + "\n" for i, n in enumerate(values))
    )
    return path


@pytest.mark.parametrize("batch_size", [None, 10])
@pytest.mark.parametrize("suffix", ["xlsx", "jsonl"])
@pytest.mark.parametrize(
    "options", [{}, {"decimal_mark": ","}, {"type": {"n": "decimal:money"}}, {"transform": lambda row: row}]
)
def test_a_typed_number_has_a_decimal_point_whatever_the_text_beside_it_has(
    sqlite, tmp_path, suffix, batch_size, options
):
    sqlite.sql("create table t (id integer, n real)")
    sqlite.load_files(write_mixed(tmp_path, suffix, MIXED), batch_size=batch_size, **options)
    assert sqlite.sql("select * from t") == list(enumerate(MEANT))


@pytest.mark.parametrize("batch_size", [None, 10])
@pytest.mark.parametrize("suffix", ["xlsx", "jsonl"])
def test_a_typed_number_does_not_settle_the_mark_of_the_text_beside_it(sqlite, tmp_path, suffix, batch_size):
    with pytest.raises(Ambiguous, match="thousands or a fraction"):
        sqlite.load_files(write_mixed(tmp_path, suffix, [1.5, "1,234"]), type={"n": "decimal"}, batch_size=batch_size)


def test_the_same_digits_as_a_number_and_as_text_are_rejected_under_a_decimal_comma(sqlite, tmp_path):
    path = write_mixed(tmp_path, "jsonl", [1.234, "1.234", 2.345, "2,5"])
    assert sqlite.load_files(path, type={"n": "decimal"}).rejected == 2
    assert sqlite.sql("select n from t") == [(2.345,), (2.5,)]
    assert all("both as a number and as text" in why for (why,) in sqlite.sql("select reason from _ladle_rejects"))


def test_a_transforms_number_among_its_strings_keeps_its_point(sqlite):
    def transform(row):
        return {"n": Decimal("1.234") if row["n"] == "x" else row["n"]}

    sqlite.load("n;m\nx;1\n2,5;1\n", transform=transform, type={"n": "decimal"}, decimal_mark=",")
    assert sqlite.sql("select n from t") == [(1.234,), (2.5,)]


@pytest.mark.parametrize("options", [{}, {"transform": lambda row: row}])
def test_an_exported_reject_of_a_workbook_loads_with_the_same_spellings(sqlite, tmp_path, options):
    rows = [["day", "price", "share"], ["20240131", 1200.5, "12%"], [date(2024, 2, 1), "oops", 0.075]]
    assert sqlite.load_files(write_sheet(tmp_path / "in.xlsx", rows, ["C3"]), type=TYPES, **options).rejected == 1
    admin.export_rejects(sqlite.url, exported := io.StringIO(), table="t")
    sqlite.load(exported.getvalue().replace("oops", "($4.25)"), name="fixed.jsonl", type=TYPES, **options)
    assert sqlite.sql("select * from t") == ROWS[:2]
