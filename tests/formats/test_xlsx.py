import json
import random
from datetime import date, datetime, time, timedelta

import openpyxl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from ladle.errors import BadFile
from ladle.formats.xlsx.numbers import read_numbers, style_of
from ladle.schema.origin import Origin
from ladle.units import MB
from tests.formats.reading import read, read_every_way
from tests.formats.workbooks import MAIN, inline, write_numbered, write_parts

STOCK = [["id", "part", "qty"], [1, "bolt", 40], [2, None, 15], [3, "nut", None]]
STOCK_ROWS = [{"id": "1", "part": "bolt", "qty": "40"}, {"id": "2", "qty": "15"}, {"id": "3", "part": "nut"}]
HEADER = f"<row>{inline('a')}{inline('b')}</row>"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.xlsx"


@pytest.fixture
def save(path):
    def save(rows=None, hidden=(), settings=(), **sheets):
        """A cell is a value, or a value and its format."""
        plain = {"strings_to_urls": False, "default_date_format": "yyyy-mm-dd"}
        with xlsxwriter.Workbook(path, plain | dict(settings)) as book:
            for name, table in (sheets or {"Stock": rows}).items():
                sheet = book.add_worksheet(name)
                if name in hidden:
                    sheet.hide()
                for y, row in enumerate(table):
                    for x, cell in enumerate(row):
                        value, code = cell if isinstance(cell, tuple) else (cell, None)
                        sheet.write(y, x, value, code and book.add_format({"num_format": code}))
        return path

    return save


@pytest.mark.parametrize("settings", [{}, {"constant_memory": True}], ids=["shared", "inline"])
def test_titles_margins_and_empty_rows_are_passed_over(save, settings):
    rows = [[], ["Stock report"], [], *([None, *row] for row in STOCK[:3]), [], [" ", (None, "0.0")], [None, *STOCK[3]]]
    result = read_every_way(save(rows, settings=settings))
    assert (result.columns, result.rows, result.lines) == (STOCK[0], STOCK_ROWS, [5, 6, 9])
    assert "1 row above the header" in result.reader.notes[0]
    assert json.loads(result.raws[0]) == {"id": 1, "part": "bolt", "qty": 40}


@pytest.mark.parametrize("gap", [1, 3], ids=["above the table", "beside it"])
def test_a_title_with_a_date_is_passed_over(save, gap):
    result = read(save([["Stock report", *[None] * gap, "2024-01-31"], *STOCK]))
    assert (result.columns, result.rows) == (STOCK[0], STOCK_ROWS)


def test_options_for_the_top_and_the_bottom(save):
    assert read_every_way(save([["a", "b", "c"], *STOCK]), skip_lines=1).rows == STOCK_ROWS
    assert read_every_way(save(STOCK[1:]), no_header=True, columns="id,part,qty").rows == STOCK_ROWS
    assert read(save(STOCK[1:]), no_header=True).columns == ["column_1", "column_2", "column_3"]
    result = read_every_way(save([*STOCK, ["Total", None, 55], [], ["Printed today"], [" "]]), skip_footer=2)
    assert (result.rows, result.skipped) == (STOCK_ROWS, 3)
    with pytest.raises(BadFile, match="--no-header"):
        read(save(STOCK[1:]))


def test_a_value_beside_the_table_gets_a_column(save):
    rows = [["id", "ID"], *([n, n] for n in range(250)), [1, 1, None, None, "far"], [1, 1, "near"]]
    result = read(save(rows), 20_000, resuming=True)
    assert result.columns == read(save(rows)).columns == ["id", "ID_2", "column_5", "column_3"]
    assert (result.rows[-2]["column_5"], result.rows[-1]["column_3"]) == ("far", "near")


@pytest.mark.parametrize("day", ["31/01/2024", "31.01.2024", " 31.1.24", "2024.01.31"])
def test_text_that_looks_like_a_number_stays_text(save, day):
    rows = [
        ["zip", "weight", "day", "ok"],
        ["48210", 1.125, day, True],
        [48211, "n/a", date(2024, 2, 1), False],
    ]
    assert read(save(rows)).kinds == {
        "zip": {Origin.LITERAL},
        "weight": {Origin.CANONICAL},
        "day": {Origin.WRITTEN},
        "ok": {Origin.CANONICAL},
    }


@pytest.mark.parametrize("from_1904", [False, True])
def test_dates_in_both_systems(save, from_1904):
    cells = [
        (date(2024, 1, 31), 14),
        (datetime(2024, 1, 31, 9, 30, 5, 250_000), "d mmm"),
        (datetime(2024, 1, 31), "dd.mm.yyyy hh:mm"),
        (time(9, 30), "h:mm AM/PM"),
        (timedelta(hours=36), "[h]:mm"),
    ]
    result = read(save([["when"], *([cell] for cell in cells)], settings={"date_1904": from_1904}))
    expected = ["2024-01-31", "2024-01-31 09:30:05.250", "2024-01-31 00:00:00", "09:30:00", "36:00:00"]
    assert result.column("when") == expected


@pytest.mark.parametrize(
    ("stored", "code", "text"),
    [
        ("0.10000000000000001", "General", "0.1"),
        ("1.0000000000000001E-5", "0.00E+00", "0.00001"),
        ("1.2E+2", "0%", "120"),
        ("45322", '0 "days"', "45322"),
        ("1234.5", "#,##0.00 USD", "1234.5"),
        ("1234.5", "CHF 0.00", "1234.5"),
        ("1234", "SEK 0", "1234"),
        ("12", "0 days", "12"),
        ("0.5", "hh:mm:ss.000", "12:00:00"),
        ("1.5", "[ss].00", "36:00:00"),
        ("45322", "yyyy-mm-dd 00:00:00.000", "2024-01-31"),
        ("45322", r"[Red]#,##0\ \m;[$-409]0_)", "45322"),
        ("45322", "[$-F800]dddd, mmmm dd, yyyy", "2024-01-31"),
        ("45322.99999999999", "yyyy-mm-dd", "2024-02-01"),
        ("59", "yyyy-mm-dd", "1900-02-28"),
        ("60", "yyyy-mm-dd", "60"),
        ("61", "yyyy-mm-dd", "1900-03-01"),
        ("20240131", "yyyy-mm-dd", "20240131"),
        ("501", "00000", "00501"),
        ("5011234", r"00000\-0000", "00501-1234"),
        ("1234567", "00000", "1234567"),
    ],
)
def test_numbers_under_their_formats(stored, code, text):
    assert read_numbers(pa.array([stored]), style_of(code), from_1904=False)[0].to_pylist() == [text]


@pytest.mark.parametrize("entry", ['state="veryHidden" r:id=""', 'state="hidden" r:id=""', 'state="veryHidden"'])
def test_what_is_left_of_a_macro_module_is_no_sheet(path, entry):
    write_parts(path, [HEADER, "<row><c><v>1</v></c></row>"], more=f'<sheet name="Module1" sheetId="2" {entry}/>')
    assert read(path).rows == read(path, sheet=1).rows == [{"a": "1"}]


@pytest.mark.parametrize("entry", ['r:id=""', 'state="hidden" r:id="gone"'])
def test_a_sheet_that_has_lost_its_content_is_damage(path, entry):
    with pytest.raises(BadFile, match=r"damaged.*“North” is missing"):
        read(write_parts(path, [HEADER], more=f'<sheet name="North" sheetId="2" {entry}/>'))


def test_formulas_give_their_saved_values_and_errors_their_names(path):
    cells = ["<c><f>1+1</f><v>2</v></c>", '<c t="str"><f>""</f><v></v></c>', '<c t="e"><f>1/0</f><v>#DIV/0!</v></c>']
    rows = [HEADER, *(f"<row>{inline('x')}{cell}</row>" for cell in cells)]
    assert read_every_way(write_parts(path, rows)).column("b") == ["2", None, "#DIV/0!"]


@pytest.mark.parametrize(("results", "rows"), [((), []), ((0, 14), ["0", "14"])], ids=["placeholders", "results"])
def test_the_zero_that_stands_in_for_a_result_is_no_value(path, results, rows):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "total"])
        for row in (1, 2):
            sheet.write(row, 0, row)
            sheet.write_formula(row, 1, f"=(A{row + 1}-1)*14", None, *results[row - 1 : row])
        sheet.write_row(3, 0, [3, 0])
    result = read_every_way(path)
    assert (result.column("total"), len(result.rejects)) == ([*rows, "0"], 2 - len(rows))


def test_a_formula_without_a_saved_value_rejects_its_row(path):
    book = openpyxl.Workbook()
    for row in [*STOCK, [4, "pin", "=C2*2"]]:
        book.active.append(row)
    book.save(path)
    result = read_every_way(path)
    [reject] = result.rejects
    assert (result.rows, reject.line, json.loads(reject.raw)) == (STOCK_ROWS, 5, {"id": 4, "part": "pin"})
    assert "C5" in reject.reason


def test_other_writers_xml(path):
    rows = [
        '\n <x:row>\n <x:c t="s">\n <x:v>0</x:v>\n </x:c><x:c t="s"><x:v>1</x:v></x:c></x:row><!-- <x:row> -->',
        '<x:row r="7"><x:c r="B7" t="d"><x:v>2024-01-31T09:30:00</x:v></x:c>',
        '<x:c r="A7" t="s"><x:v>2</x:v></x:c></x:row>',
        '<x:row/><x:row><x:c t="inlineStr"><x:is><x:t><![CDATA[</x:row>]]></x:t></x:is></x:c></x:row>',
    ]
    strings = [
        "<si><t>a</t></si><si>\n<r><t>b</t></r>\n<r><rPr><b/></rPr><t>old</t></r></si>",
        "<si><t> 東京&amp;_x000D__x005F_x0041__xD83D__xDE00_</t><rPh><t>トウキョウ</t></rPh></si>",
    ]
    write_parts(path, rows, strings, f'<x:worksheet xmlns:x="{MAIN}"><x:sheetData>', "</x:sheetData></x:worksheet>")
    result = read_every_way(path)
    assert result.rows == [{"a": " 東京&\r_x0041_😀", "bold": "2024-01-31 09:30:00"}, {"a": "</x:row>"}]
    assert result.lines == [7, 9]


def test_sheets_are_never_dropped_silently(save):
    assert read(save(Empty=[], Stock=STOCK)).rows == STOCK_ROWS
    assert "“Lists”" in read(save(Stock=STOCK, Lists=[["x"]], hidden=["Lists"])).reader.notes[0]
    path = save(Notes=[["x"]], Stock=STOCK)
    with pytest.raises(BadFile, match=r"“Notes”, “Stock”.*--sheet"):
        read(path)
    with pytest.raises(BadFile, match=r"no sheet “Prices”.*“Notes”, “Stock”"):
        read(path, sheet="Prices")
    for name in ("Stock", "stock", "2"):
        result = read(path, sheet=name)
        assert (result.rows, result.reader.part) == (STOCK_ROWS, "Stock")


def test_a_header_alone_gives_columns_and_nothing_at_all_is_refused(save):
    assert read_every_way(save(STOCK[:1])).columns == STOCK[0]
    with pytest.raises(BadFile, match="is empty"):
        read(save([]))


def test_shared_strings_that_outgrow_memory(path):
    result = read(write_numbered(path, 6000, padding=1000), 2 * MB, resuming=True, places=False)
    assert result.column("name") == [f"n{n}".ljust(1000, ".") for n in range(1, 6001)]


def test_one_long_string_in_every_cell_makes_small_chunks(path):
    write_parts(path, [HEADER, '<row><c t="s"><v>0</v></c></row>' * 500], [f"<si><t>{'x' * 30_000}</t></si>"])
    result = read(path, MB, places=False)
    assert len(result.rows) == 500 and result.largest_chunk < 1.1 * MB


@pytest.mark.parametrize(
    ("rows", "strings", "message"),
    [
        (["<row>", inline("x" * 2 * MB), "</row>"], [], "1,000,000 characters"),
        (
            ['<row><c t="s"><v>0</v></c></row>'],
            ["<si>", "<r><t>x</t></r>" * 10, f"<t>{'x' * 600_000}</t>" * 2],
            "1,000,000",
        ),
        (["<row>", '<c t="s"><v>0</v></c>' * 100, "</row>"], [f"<si><t>{'x' * 500_000}</t></si>"], "--max-record"),
        (["<row>", "<c><v>1</v></c>" * 2001, "</row>"], [], "2,000 columns"),
        (["<a>" * 10_000], [], "not a workbook's"),
        ([f'<row a="{"x" * 3 * MB}"/>'], [], "XML tag"),
        (['<row><c t="s"><v>5</v></c></row>'], [], "shared string 5"),
        (['<row><c r="A2"><v>1</v></c><c r="A2"><v>2</v></c></row>'], [], "two cells"),
        (["<row><c><v>many</v></c></row>"], [], "damaged"),
        (["<row><c>"], [], "damaged"),
    ],
    ids=range(10),
)
def test_limits_and_damage(path, rows, strings, message):
    with pytest.raises(BadFile, match=message):
        read(write_parts(path, [HEADER, *rows], strings))


def test_entities_are_not_expanded(path):
    opening = '<!DOCTYPE worksheet [<!ENTITY a "b">]><worksheet><sheetData>'
    with pytest.raises(BadFile, match="DOCTYPE"):
        read(write_parts(path, [HEADER], opening=opening))


def test_damage_to_the_archive_is_refused_or_harmless(save):
    path = save([*STOCK, [4, "pin", date(2024, 1, 31)]])
    sound, rows, rng, refusals = path.read_bytes(), read(path).rows, random.Random(1), 0
    for _ in range(300):
        at = rng.randrange(4, len(sound))
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 1 << rng.randrange(8)]) + sound[at + 1 :])
        try:
            assert read(path).rows == rows
        except BadFile:
            refusals += 1
    assert refusals > 50


words = st.text('ab <&"\n\r\x01é😀_x0', min_size=1, max_size=8).filter(str.strip)
cells = st.none() | st.booleans() | st.integers(-(10**15), 10**15) | words | st.dates(date(1904, 1, 2))


@settings(max_examples=50)
@given(st.lists(st.tuples(cells, cells), max_size=12), st.integers(1, 3000), st.booleans())
def test_what_a_spreadsheet_library_writes_is_read_back(save, rows, batch_bytes, from_1904):
    def spelled(value):
        return json.dumps(value) if isinstance(value, int) else str(value)

    rows = [(number, *row) for number, row in enumerate(rows)]  # so that none looks like a remark
    path = save([["n", "a", "b"], *rows], settings={"date_1904": from_1904})
    expected = [{name: spelled(it) for name, it in zip("nab", row, strict=True) if it is not None} for row in rows]
    assert read(path, batch_bytes, resuming=True, skip_lines=0).rows == expected
