import io
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ladle.errors import BadFile, UsageError
from ladle.load.admin import export_rejects
from ladle.options import Options
from ladle.rehearse.growth import Sample
from ladle.sources.content import Content
from ladle.sources.local import LocalFile
from tests.formats.reading import read, read_every_way
from tests.support.killing import was_killed

WIDTHS = "id=3,name=6,days=3"


@pytest.fixture
def cut(tmp_path):
    def cut(text, **options):
        (path := tmp_path / "a.dat").write_bytes(text.encode() if isinstance(text, str) else text)
        result = read_every_way(path, **{"widths": WIDTHS, **options})
        result.values = [tuple(row.get(name) for name in result.columns) for row in result.rows]
        result.rejected = [reject.line for reject in result.rejects]
        return result

    return cut


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_fields_are_cut_by_position_and_lose_their_padding(cut, end):
    result = cut(end.join(['001a, "b 012', "", "  2         ", "  3Åsa 日   7   ", "\x1a"]))
    assert result.values == [("001", 'a, "b', "012"), ("2", None, None), ("3", "Åsa 日", "7")]
    assert (result.lines, result.skipped, result.rejects) == ([1, 3, 4], 2, [])


@pytest.mark.parametrize(
    ("lines", "rejected"),
    [
        (["1  Ann   7", "2  Bo", "3", "4  Cy    123"], []),
        (["1  Ann   7  ", "2  Bo", "4  Cy    123"], [2]),
        (["1  Ann   012", "2  Bo    01", "3  Cy", "4  Di      1"], [2]),
        (["1  Ann   123", "2  Bo    1234", "3  Cy    123"], [2]),
    ],
    ids=["trimmed", "padded", "inside a number", "too long"],
)
def test_a_line_of_another_length(cut, lines, rejected):
    result = cut("\n".join(lines) + "\n")
    assert (result.rejected, len(result.rows)) == (rejected, len(lines) - len(rejected))


def test_widths_that_count_bytes(cut):
    result = cut("1  Ann   123\n" + "2  Åsa  456\n" * 5 + "3  Annieé45\n")
    assert (set(result.values), result.rejected) == ({("1", "Ann", "123"), ("2", "Åsa", "456")}, [7])


def test_a_last_field_that_is_full_in_bytes_is_not_short(cut):
    assert cut("1  Ann   a  \n2  Bo    b  \n3  Cy    日\n").values[2] == ("3", "Cy", "日")


def test_a_line_that_reads_well_in_both_units_waits_for_the_option(cut):
    text = "1  ANN   ULM\n2  JOSÉ PAU\n"
    assert "--width-unit bytes" in cut(text).rejects[0].reason
    assert cut(text, width_unit="bytes").values[1] == ("2", "JOSÉ", "PAU")
    assert cut(text, width_unit="characters").values[1] == ("2", "JOSÉ P", "AU")
    assert cut(text.replace("ULM", "Ulm").replace("PAU", "Pau")).values[1] == ("2", "JOSÉ", "Pau")


@pytest.mark.parametrize("size", [len, lambda text: len(text.encode())], ids=["characters", "bytes"])
@given(st.lists(st.tuples(*[st.sampled_from(["Ann", "Åsa L", "Zoë", "Li Wei", "山田", "Peña"])] * 2), min_size=1))
def test_lines_without_their_last_spaces_are_cut_right_or_rejected(cut, size, records):
    result = cut("".join(f"{one}{' ' * (6 - size(one))}{two}\n" for one, two in records), widths="a=6,b=7")
    assert result.values == [records[line - 1] for line in result.lines]
    assert len(result.rows) + len(result.rejects) == len(records)


def test_another_encoding_counts_characters(cut):
    assert cut("2  Åsa   456\n".encode("cp037"), encoding="cp037").values == [("2", "Åsa", "456")]


def test_bytes_in_another_encoding_or_in_lines_that_have_lost_their_spaces(cut):
    assert cut("1  Ann   123\n2  山田  456\n".encode("cp932"), encoding="cp932").values[1] == ("2", "山田", "456")
    assert cut("1  Ann   a\n2  Bo\n3  Åsa  bc\n4  Åsa   d\n").values[2:] == [("3", "Åsa", "bc"), ("4", "Åsa", "d")]


def test_one_torn_number_shows_that_a_file_counts_bytes(cut):
    result = cut("1  Ann   1\n2  Åsaxy2 x\n3  Åsa  3\n4  Bo\n", widths="id=3,name=6,days=2,note=3")
    assert result.values[1:3] == [("2", "Åsaxy", "2", "x"), ("3", "Åsa", "3", None)]


def test_the_line_end_of_a_mainframe(cut):
    assert len(cut("1  Ann   123\x852  Åsa   456\x85".encode("cp037"), encoding="cp037").values) == 2


@pytest.mark.parametrize(
    ("first", "record", "last"),
    [
        ("HDR20240131", "{:03}Ann   123", "TRL0005"),
        ("H20240131   ", "{:03}Ann   123", "T00005      "),
        ("H  240131001", "D  Ann   {:03}", "T  000005123"),
        ("1  240131", "6  Ann   {:03}", "9  000005"),
    ],
)
def test_header_and_trailer_records_are_no_rows(cut, first, record, last):
    text = "\n".join([first, *map(record.format, range(5)), last, ""])
    with pytest.raises(BadFile, match=r"--skip-lines 1.*--skip-footer"):
        cut(text)
    assert [(reject.line, "trailer" in reject.reason) for reject in cut(text, skip_lines=1).rejects] == [(7, True)]
    assert len(cut(text, skip_lines=1, skip_footer=1).rows) == 5


def test_a_heading_that_repeats_is_no_row_and_a_name_like_a_mark_is(cut):
    result = cut("id name days\n1  Ann   123\nT  Bo    456\nid name days\nEND      789\n")
    assert (result.lines, result.rejected) == ([2, 3, 5], [4])


def test_zeros_pad_a_column_that_is_stated_to_be_a_number(db):
    text, options = "001 0012,50\n+20 0001,25-\n000 -000,10\n", {"widths": "id=3,sum=9"}
    assert "--type id=integer" in db.load(text, table="codes", **options).notes[0]
    db.load(text, type={"id": "integer", "sum": "decimal"}, **options)
    assert db.sql("select id, cast(sum as float) from t order by id") == [(0, -0.1), (1, 12.5), (20, -1.25)]
    db.load("007     1,50\n", "next.dat", **options)
    assert "--type id=integer" in db.rejects()[0][1]


def test_a_csv_among_fixed_width_files_is_refused(sqlite):
    with pytest.raises(BadFile, match="',' between its fields"):
        sqlite.load("id,name,days\n1,Ann,2\n", widths=WIDTHS)


def test_lines_above_and_below_the_records(cut):
    text = "REPORT\nID Name  DAY\n--- ---- ---\n1  Ann   123\nTOTAL 1\n"
    result = cut(text, skip_lines=1, skip_footer=1)
    assert (result.values, result.lines) == ([("1", "Ann", "123")], [4])
    assert len(cut(text, skip_lines=1, no_header=True).rows) == 4
    assert cut(text, skip_lines=9).rows == cut("").rows == []


@pytest.mark.parametrize(
    ("text", "options", "error", "message"),
    [
        ("1  Ann   12345\n", {}, BadFile, "up to 14 characters, and --widths adds up to 12"),
        ("1  Ann   123" * 3, {}, BadFile, "fold -w 12"),
        ("1  Ann  012\n2  Bo   345\n3  Cy   007\n", {"widths": "id=3,name=5,days=4"}, BadFile, "all have 11"),
        ("1  Ann   123\n".encode("cp037"), {}, BadFile, "--encoding"),
        ("1  Ann   123" * 20_000, {"max_record": "100kB"}, BadFile, "no line breaks"),
        (b"1  Ann   123\n2  \xc5sa   456\n", {}, BadFile, "line 2.*--encoding"),
        ("", {"widths": "a=999999999"}, UsageError, "adds up to over"),
        ("", {"widths": None, "format": "fixed"}, UsageError, "needs --widths"),
        ("", {"separator": ";"}, UsageError, "Leave out --separator"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_refusals(cut, text, options, error, message):
    with pytest.raises(error, match=message):
        cut(text, **options)


@given(st.lists(st.tuples(*(st.text('ab1 é日,"\t', max_size=width) for width in (3, 6, 3))), max_size=8))
def test_padded_values_come_back(tmp_path, records):
    lines = [f"{one:3}{two:6}{three:3}" for one, two, three in records]
    (path := tmp_path / "a.dat").write_text("".join(f"{line}\n" for line in lines))
    rows = [[row.get(name, "") for name in ("id", "name", "days")] for row in read_every_way(path, widths=WIDTHS).rows]
    assert rows == [[cell.strip(" ") for cell in record] for record in records if "".join(record).strip()]


def test_rejects_are_exported_fixed_and_loaded(sqlite):
    sqlite.load("  1Ann   123\n-12'=Bo  1234\n  3Cy    123\n", widths=WIDTHS, line_column="line")
    export_rejects(sqlite.url, out := io.StringIO())
    sqlite.load(out.getvalue().replace("1234\n", "234\n"), "fixed.txt", widths=WIDTHS, line_column="line")
    assert sqlite.sql("select * from t where id < 0") == [(-12, "'=Bo", 234, 2)]
    assert export_rejects(sqlite.url, io.StringIO()) == 0


def test_each_row_lands_once_across_kills_and_a_tail(sqlite):
    lines = [f"{number:3}Ann   123\n" for number in range(900)]
    path, kills = sqlite.file("".join(lines[:800])), 0
    while was_killed(sqlite, [path], 60, widths=WIDTHS, batch_size=4000):
        assert (kills := kills + 1) < 50
    sqlite.load("".join(lines), widths=WIDTHS)
    assert kills and sqlite.ids() == list(range(900))


def test_a_grown_file_keeps_its_widths_and_gets_new_keys(tmp_path):
    (path := tmp_path / "a.dat").write_text("  8é-1   012\n  9é-2    34\n")
    options = Options.parse({"widths": WIDTHS})
    with closing(Content(LocalFile(path), options)) as content:
        Sample(content, options, tmp_path, [], ["name"]).write(60, grown := tmp_path / "grown.dat")
    result = read(grown, widths=WIDTHS)
    assert (len(set(result.column("id"))), len(set(result.column("name")))) == (120, 120)
    assert (set(result.column("days")), result.rejects) == ({"012", "34"}, [])
