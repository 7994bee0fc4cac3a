import csv
import io
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from ladle.errors import BadFile
from ladle.formats.base import Cursor
from ladle.formats.csv import CsvReader
from ladle.formats.csv.faults import FOLDED
from ladle.formats.header.non_records import REASONS
from ladle.options import Options
from ladle.sources.content import Content
from ladle.sources.local import LocalFile

PLAIN = {"separator": ",", "skip_lines": 0}


class Read:
    """All that a reader gives. With `resume`, it starts anew from each chunk's cursor."""

    def __init__(self, data, batch_bytes=1 << 20, resume=False, **options):
        data = data.encode() if isinstance(data, str) else data
        self.rows, self.lines, self.rejects, self.skipped, self.chunks = [], [], [], 0, []
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "in.csv")).write_bytes(data)
            with closing(Content(LocalFile(path), options := Options.parse(options))) as content:
                self.reader, cursor = CsvReader(content, options), Cursor()
                while cursor is not None:
                    with content.text(cursor.offset) as stream:
                        start, cursor = cursor, None
                        for chunk in self.reader.chunks(stream, start, batch_bytes):
                            self._take(chunk)
                            if resume:
                                cursor = chunk.end
                                break
        assert b"".join(self.chunks) == data.removeprefix(b"\xef\xbb\xbf")

    def _take(self, chunk):
        records = chunk.parse()
        self.names = records.rows.schema.names
        self.rows += [list(row.values()) for row in records.rows.to_pylist()]
        self.lines += records.locations.lines().to_pylist()
        assert records.locations.lines().to_pylist() == [
            records.locations.line(row) for row in range(len(records.rows))
        ]
        self.rejects += records.rejects
        self.skipped += records.skipped
        self.chunks.append(chunk.data)

    @property
    def has_doubts(self):
        """Whether a well-formed record was rejected for what it says."""
        return any(reject.reason in (*REASONS.values(), str(FOLDED)) for reject in self.rejects)

    @property
    def result(self):
        return self.rows, self.lines, self.rejects, self.skipped


cells = st.text(alphabet='ab ,;\t"\r\n\\é\0', max_size=6)


@settings(max_examples=300)
@given(
    st.integers(1, 3).flatmap(lambda width: st.lists(st.lists(cells, min_size=width, max_size=width), min_size=1)),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(1, 2000),
    st.booleans(),
)
def test_reads_back_what_the_csv_module_writes(rows, separator, quoting, batch_bytes, resume):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([["x", "y", "z"][: len(rows[0])], *rows])
    found = Read(text.getvalue(), batch_bytes, resume, separator=separator, skip_lines=0, all_rows=True)
    assume(not found.has_doubts)
    not_blank = [row for row in rows if len(row) == 1 or "".join(row).strip()]
    assert [[cell or "" for cell in row] for row in found.rows] == not_blank
    assert not found.rejects


@settings(max_examples=150)
@given(
    st.lists(st.lists(cells.filter(str.strip), min_size=2, max_size=2), min_size=1), st.booleans(), st.integers(1, 500)
)
def test_reads_back_what_the_csv_module_escapes(rows, quoted, batch_bytes):
    text = io.StringIO()
    style = {"quoting": csv.QUOTE_ALL, "doublequote": False} if quoted else {"quoting": csv.QUOTE_NONE}
    csv.writer(text, escapechar="\\", **style).writerows([["x", "y"], *rows])
    found = Read(text.getvalue(), batch_bytes, escape="\\", all_rows=True, **PLAIN)
    assume(not found.has_doubts)
    assert found.rows == rows


soup = st.lists(st.sampled_from(["a", ",", ",", '"', '"', "\n", "\n", "\r", "\r\n", " ", '"q",', "\\"]), max_size=200)


@settings(max_examples=500)
@given(soup, st.integers(1, 1500), st.sampled_from([{}, {}, {"escape": "\\"}, {"quote": "none"}, {"skip_footer": 2}]))
def test_any_text_reads_the_same_at_any_batch_size(parts, batch_bytes, options):
    text = "x,y,z\n1,2,3\n" + "".join(parts)
    try:
        whole = Read(text, **PLAIN, **options)
    except BadFile as refusal:
        assume("second table" not in str(refusal))
        raise
    assert Read(text, batch_bytes, resume=True, **PLAIN, **options).result == whole.result
    lines = text.encode().splitlines(keepends=True)
    assert all(b"".join(lines[line - 1 :]).startswith(raw.encode()) for line, _, raw in whole.rejects)


@settings(max_examples=50)
@given(soup, st.integers(300, 20000))
def test_densely_quoted_text_reads_the_same(parts, batch_bytes):
    dense = '"1","a ""b""\nc",5" pipe\n' * 40
    text = "x,y,z\n" + dense + "".join(parts) + "\n" + dense
    assert Read(text, batch_bytes, **PLAIN, all_rows=True).result == Read(text, 1, **PLAIN, all_rows=True).result


@pytest.mark.parametrize("batch_bytes", [1, 1 << 20])
class TestRecords:
    def test_an_inch_mark_does_not_open_a_quote(self, batch_bytes):
        assert Read('id,item\n1,5" pipe\n2,"a\n3,b"\n', batch_bytes).rows == [["1", '5" pipe'], ["2", "a\n3,b"]]

    def test_text_after_a_closing_quote_is_rejected_not_joined(self, batch_bytes):
        found = Read('id,item\n1,"ab"cd\n2,x\n', batch_bytes)
        assert found.rows == [["2", "x"]]
        assert [(line, raw) for line, _, raw in found.rejects] == [(2, '1,"ab"cd')]

    def test_an_unclosed_quote_swallows_no_row(self, batch_bytes):
        found = Read('id,item\n1,"oops\nmore\n2,b\n3,"c"\n4,"cut\noff', batch_bytes)
        assert found.rows == [["2", "b"], ["3", "c"]]
        assert [(line, raw) for line, _, raw in found.rejects] == [(2, '1,"oops\nmore'), (6, '4,"cut\noff')]

    def test_lines_count_titles_blanks_and_quoted_breaks(self, batch_bytes):
        found = Read('Log\r\nid,item\r\n1,"a\r\nb"\r\n\r\n2,c,d\r3,e', batch_bytes)
        assert (found.lines, [reject.line for reject in found.rejects], found.skipped) == ([3, 7], [6], 1)
        assert found.rejects[0].reason == "3 fields where the header has 2; a value that holds ',' needs quotes"

    def test_empty_and_quoted_empty_differ(self, batch_bytes):
        assert Read('id,a\n1,\n2,""\n,\n  \n"", \n', batch_bytes).rows == [["1", None], ["2", ""]]

    def test_a_repeated_header_is_rejected(self, batch_bytes):
        found = Read("id,a\n1,x\nid,a\n2,y\n", batch_bytes)
        assert (found.rows, found.rejects) == ([["1", "x"], ["2", "y"]], [(3, "the header is repeated", "id,a")])

    def test_a_footer_is_skipped_and_counted(self, batch_bytes):
        found = Read('id,a\n1,x\n2,y\n2 rows\n"printed today\n', batch_bytes, skip_footer=2)
        assert (found.rows, found.rejects, found.skipped) == ([["1", "x"], ["2", "y"]], [], 2)

    def test_a_space_after_every_separator_is_no_part_of_the_values(self, batch_bytes):
        found = Read('id, a, b\n1, x, "y, z"\n2, ,"w"\n', batch_bytes)
        assert (found.names, found.rows) == (["id", "a", "b"], [["1", "x", "y, z"], ["2", None, "w"]])

    def test_other_quote_and_escape_characters(self, batch_bytes):
        found = Read("id|a\n1|'x|\\'y'\n2|\\N\n3|p\\|q\n", batch_bytes, quote="'", escape="\\")
        assert found.rows == [["1", "x|'y"], ["2", "\\N"], ["3", "p|q"]]

    def test_bytes_that_are_not_utf8_name_their_line(self, batch_bytes):
        with pytest.raises(BadFile, match=r"line 4: .*0xE9.*--encoding"):
            Read(b'id,a\n1,"x\ny"\n2,caf\xe9\n', batch_bytes)

    @pytest.mark.parametrize("record", ["2," + "x" * 3000 + "\n", '2,"' + "3,y\n" * 1000])
    def test_a_record_past_the_limit_names_its_line(self, batch_bytes, record):
        with pytest.raises(BadFile, match=r"line 3: .*--max-record"):
            Read("id,a\n1,x\n" + record, batch_bytes, max_record=2000)

    def test_a_record_of_just_the_limit_is_read(self, batch_bytes):
        assert len(Read("id,a\n" + ("1," + "x" * 1997 + "\n") * 3, batch_bytes, max_record=2000).rows) == 3


def test_tiny_records_after_long_ones_do_not_make_a_heavy_chunk():
    found = Read("id,a\n" + f"1,{'x' * 1000}\n" * 200 + "1,\n" * 50_000, batch_bytes=100_000)
    assert max(chunk.count(b"\n") for chunk in found.chunks) < 5000


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("id;tags\n1;a, b, c\n2;d, e, f\n", ["id", "tags"], 2),
        ("id\ta\n1\tx,y\n", ["id", "a"], 1),
        ("sep=|\nid|a,b\n1|x,y\n", ["id", "a,b"], 1),
        ("name\nDoe, Jane\nRoe, Rick\nPoe, Pat\n", ["name"], 3),
        ("task\nsweep\nlock up; go home\nrest\n", ["task"], 3),
        ("Stock, north depot\n\nid,qty\n1,5\n2,6\n", ["id", "qty"], 2),
        ("Stock\nname,city\nAna,Oslo\nBo,Rome\n", ["name", "city"], 2),
        ("Stock;;\nPrinted;2024-01-31;\n;;\nid;part;qty\n1;bolt;5\n", ["id", "part", "qty"], 1),
        ("Report\ncountry,2019,2020\nNO,5,6\nSE,7,8\n", ["country", "2019", "2020"], 2),
        ("id, a\n", ["id", "a"], 0),
        ("Title\n,,\na,b\n1,2\n", ["a", "b"], 1),
        ("name,qty\nAda,1\nBob,2\n\nCy,none\nDi,3\nEd,4\n", ["name", "qty"], 5),
        ("name,age\r\r\nAda,unknown\r\r\nBob,2\r\r\nCy,3\r\r\n", ["name", "age"], 3),
        (",name,score\na,Ada,absent\nb,Bob,2\nc,Cy,3\n", ["column_1", "name", "score"], 3),
        ("name,,score\nAda,x,-\nBob,y,2\nCy,z,absent\nDi,w,3\n", ["name", "column_2", "score"], 4),
        ("day\n2024-03-11\nNA\n", ["day"], 2),
        ("net price\n0.22\n0.81\n\n-\n0.5\n", ["net price"], 4),
        ("name,,score\nAda,x,absent\nBob,y,2\nCy,z,3\n", ["name", "column_2", "score"], 3),
        ("n,0.01,0.05\n1,0.01,0.05\n2,0.02,0.09\n", ["n", "0.01", "0.05"], 2),
        ("name,,city\nAda,x,Oslo\nBob,y,Rome\n", ["name", "column_2", "city"], 2),
        ("Full name,city,\nAda,Oslo,\nBob,Rome,moved\nCy,Bern,\n", ["Full name", "city", "column_3"], 3),
        ("Full name,city\nAda,Oslo,extra\nBob,Rome\nCy,Bern\n", ["Full name", "city"], 2),
        (",2024-01-31,2024-02-29\nAda,in,out\nBob,out,in\n", ["column_1", "2024-01-31", "2024-02-29"], 2),
        ("a,b\n1,x;y\n2,z;w\n3,q;r,extra\n", ["a", "b"], 2),
        ("id,tags|x\n1,a|b\n2,c|d\n", ["id", "tags|x"], 2),
        ("item;price, net\noil;1,5\nwax;2,5\n", ["item", "price, net"], 2),
        ("Prices, north\nitem;price\noil;1,5\nwax;2,5\n", ["item", "price"], 2),
        ("path\na|b\nc|d\nf|g\ne\n", ["path"], 4),
        ("amount\n1,5\n2,25\n3,75\n", ["amount"], 3),
        ("People\nBy Ann, Sales\nname,city,land\nAda,Oslo,NO\nBo,Rome,IT\n", ["name", "city", "land"], 2),
        ("Exported,2024-01-31\nname,city,land\nAda,Oslo,NO\nBo,Rome,IT\n", ["name", "city", "land"], 2),
        ("Exported on,2024-01-31\nname,qty\nAda,1\nBo,2\n", ["name", "qty"], 2),
        ("Sales report, March 2024\nid,name\n1,Ada\n2,Bob\n", ["id", "name"], 2),
        ("# a remark, cut\n# another\nid,name\n1,a\n2,b\n", ["id", "name"], 2),
        (",Report,\nname,city,land\nAda,Oslo,NO\n", ["name", "city", "land"], 1),
        ("Staff list,\nname,city\nAda,Oslo\n", ["name", "city"], 1),
        ("Ids\n\nid\n1\n2\n", ["id"], 2),
        ("country,2024,2023\nNO,5,1\nSE,6,2\n", ["country", "2024", "2023"], 2),
        ("Staff,\nname,city\nAda,Oslo\n", ["name", "city"], 1),
        ("id,,\n1,a,b\n2,c,d\n", ["id", "column_2", "column_3"], 2),
        ("note\nx; y; z\na; b; c\n", ["note"], 2),
        ("Title,,\nname,city,\nAda,Oslo,\nBo,Rome,\n", ["name", "city", "column_3"], 2),
        ("Title\n\n\nid,name\n", ["id", "name"], 0),
        ("Staff list\n\nname\nAda\nBo\n", ["name"], 2),
        (",0,1\n0,5,6\n", ["column_1", "0", "1"], 1),
        (",value\n0,5\n1,6\n", ["column_1", "value"], 2),
        ("id,a,\n1,x\n2,y\n", ["id", "a"], 2),
        ("id,a\n1,x,\n2,y,\n", ["id", "a", "column_3"], 2),
        ("id,a\n1,x,extra\n2,y,extra\n3,z\n", ["id", "a"], 1),
        ('a, A ,a_2,"b\nc"\nw,x,y,z\n', ["a", "A_3", "a_2", "b c"], 1),
    ],
)
def test_finds_separator_and_header(text, names, rows):
    found = Read(text)
    assert (found.names, len(found.rows)) == (names, rows)


NUMBERS = "id,name,qty,day\n1,Ada,5,2024-02-01\n2,Bob,6,2024-02-02\n"
WORDS = "name,city,land,team\nAda,Oslo,NO,red\nBob,Rome,IT,blue\n"
DAYS = "name,city,land,day\nAda,Oslo,NO,2024-02-01\nBob,Rome,IT,2024-02-02\n"


@pytest.mark.parametrize("above", ["", "Acme Ltd,,,\n"])
@pytest.mark.parametrize(
    ("title", "table"),
    [
        ("Sales report,,,2024-01-31", NUMBERS),
        ("Sales report,,,2024-01-31", WORDS),
        ("Sales report,,,2024-01-31\n,,,", DAYS),
        ("Sales report,,,2024-01-31", DAYS),
        ("2024-01-31,,,Sales", DAYS),
        (",Sales,,31.01.2024", NUMBERS),
        ("Sales,2024-01-31,,", NUMBERS),
        ("Sales,,,Page 1", NUMBERS),
        ("Sales report,,,January 2024", WORDS),
    ],
)
def test_a_title_in_several_cells_of_a_padded_row_is_passed_over(above, title, table):
    found, clean = Read(f"{above}{title}\n{table}"), Read(table)
    assert (found.names, found.rows, found.rejects) == (clean.names, clean.rows, [])
    assert "title" in found.reader.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "Sales report,,,January 2024\nwho,where,land,team\nAda,Oslo,NO,red\nBob,Rome,IT,blue\n",
        "who,,\nAda,,\nBob,x,y\nCy,,\n",
        "Ada,Oslo,\nBob,Rome,3\nCy,Bern,4\n",
        "Staff list,Holt Ltd\nname,city\nAda,Oslo\n",
    ],
)
def test_a_row_that_may_be_a_title_or_the_header_is_refused(text):
    with pytest.raises(BadFile, match=r"title.*--skip-lines"):
        Read(text)
    assert len(Read(text, skip_lines=0).rows) == text.count("\n") - 1


@pytest.mark.parametrize(
    "text",
    [
        "1,bolt,40\n2,nut,15\n",
        "Ada,2024-01-01,2024-02-01\nBob,2024-01-02,2024-02-02\n",
        "Ada,NA\nBob,3\nCy,4\n",
        "1,bolt\n",
        "Ana,ana@example.com\nBo,bo@example.com\n",
        "Ada,open\nBob,shut\nCy,open\nDi,open\n",
    ],
)
def test_a_missing_header_is_refused_not_eaten(text):
    with pytest.raises(BadFile, match="--no-header"):
        Read(text)
    assert len(Read(text, no_header=True).rows) == text.count("\n")
    assert len(Read(text, skip_lines=0).rows) == text.count("\n") - 1


def test_columns_name_the_fields():
    assert Read("1,x\n", no_header=True, columns="id,a").names == ["id", "a"]
    assert Read("p,q\n1,x\n", columns="id,a").rows == [["1", "x"]]
    with pytest.raises(BadFile, match="has 2 columns, but --columns names 1"):
        Read("p,q\n1,x\n", columns="id")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "empty"),
        ("tags\na;b\nc;d\ne;f\n", "--separator .* for one column"),
        ("Staff,\nwho,where\nAda,Oslo\n", "--skip-lines"),
        ("\n,,\n", "empty"),
        ('id,"a,b\n1,x\n', "quote in the header"),
        ("id,a\n1,x\n".encode("utf-16-le"), "--encoding"),
        (",".join(f"c{number}" for number in range(2001)), "2,001 columns"),
    ],
)
def test_refusals_name_the_cause(data, message):
    with pytest.raises(BadFile, match=message):
        Read(data)
