"""Finding the table in a file as people save it: it is read right, or refused with the option that settles it."""

import csv
import io
import re
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ladle.errors import BadFile, Stopped
from ladle.formats.csv.layout import find_layout
from ladle.options import Options
from ladle.report import Outcome
from ladle.sources.content import Content
from ladle.sources.local import LocalFile
from tests.formats.reading import read, read_every_way
from tests.formats.test_messages import workbook
from tests.support.databases import Listener

PARTS = "id,part,qty\n1,bolt,40\n2,nut,15\n3,pin,7\n"
PEOPLE = "name,city,visits\nAda,Oslo,4\nBob,Rome,5\nCy,Bern,6\n"
MANY_PARTS = "id,part,qty\n" + "".join(f"{number},bolt,{number}\n" for number in range(1, 301))


@pytest.fixture
def as_csv(tmp_path):
    def save(text):
        (path := tmp_path / "in.csv").write_bytes(text.encode())
        return path

    return save


@pytest.fixture(params=["csv", "xlsx"])
def save(request, tmp_path, as_csv):
    """Saves comma-separated text as it is, or as a sheet."""

    def as_sheet(text):
        rows = [[int(cell) if cell.isdigit() else cell for cell in row] for row in csv.reader(io.StringIO(text))]
        (path := tmp_path / "in.xlsx").write_bytes(workbook(data=rows))
        return path

    return as_csv if request.param == "csv" else as_sheet


def ways(path, **options):
    with pytest.raises(BadFile) as caught:
        read(path, **options)
    return [way.name for way in caught.value.message.ways]


@pytest.mark.parametrize(
    ("table", "foot"),
    [
        (PARTS, "Total,,62\nSource: a survey,,\n"),
        (PARTS, ",Total,62\n"),
        (PARTS, ",,62\n"),
        (PARTS, "Total of all,parts,62\n"),
        (PARTS, "id,part,qty\n"),
        (PEOPLE, "Total,,15\n* estimated,,\n"),
        (PEOPLE, ",,\nPrinted today,,\n"),
        (PEOPLE, "All of these were counted by hand.,,\n"),
        (MANY_PARTS, "Total,,45150\nAll parts are new.,,\n"),
    ],
    ids=lambda text: text[:12],
)
def test_totals_and_footnotes_are_rejects(save, table, foot):
    clean, path = read(save(table)), save(table + foot)
    found = read_every_way(path) if len(table) < 100 else read(path, 2000, resuming=True)
    lines = [number for number, line in enumerate(foot.splitlines(), table.count("\n") + 1) if line.strip(",")]
    assert (found.rows, found.kinds) == (clean.rows, clean.kinds)
    assert [reject.line for reject in found.rejects] == lines
    assert not read(path, skip_footer=len(lines)).rejects


@pytest.mark.parametrize(
    "text",
    [
        PEOPLE + "Zed Brown,,\n",
        PEOPLE + "Total,Lyon,5\n",
        PEOPLE + "Zed,Total,\n",
        "title,year\n" + "Ember,2010\n" * 300 + "Stars: A New Story of the Long Night,\nHarbour,2001\n",
        PARTS + "4,,\n",
        PARTS + "4,Total,5\n",
        "name,a,b\nAda,absent,absent\nBob,1,2\nCy,3,4\n",
        "name,qty\nAda,1\nBob,2\n\nCy,unknown\nDi,3\n",
        "Name:,Email:\nAda,ada@example.org\nBob,unknown\nCy,cy@example.org\nDi,di@example.org\n",
    ],
    ids=lambda text: text[-20:],
)
def test_unusual_records_stay_records(save, text):
    found = read(save(text))
    assert (len(found.rows), found.rejects) == (len(text.split("\n")) - text.split("\n").count("") - 1, [])


@pytest.mark.parametrize(
    ("text", "line", "reason"),
    [
        ("id,part\n--,----\n1,bolt\n", 2, "dashes"),
        (PARTS + ",,\nday,site,n\n4,a,5\n", 6, "another table"),
        (PARTS + "day,site,n\n4,a,5\n", 5, "another table"),
    ],
)
def test_a_rule_or_another_header_is_a_reject(save, text, line, reason):
    [reject] = read_every_way(save(text)).rejects
    assert reject.line == line and reason in reject.reason


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Town,Spring,,Autumn,\n,in,out,in,out", "Town,Spring in,Spring out,Autumn in,Autumn out"),
        (",Sales,,Costs,\nTown,2023,2024,2023,2024", "Town,Sales 2023,Sales 2024,Costs 2023,Costs 2024"),
        ("Report,,,,\nsite,temp,rain,wind,n\n-,°C,mm,m/s,", "site,temp °C,rain mm,wind m/s,n"),
    ],
)
def test_a_header_of_two_rows_is_joined(save, header, names):
    found = read(save(f"{header}\nAlder,1,2,3,4\nBirch,5,6,7,8\n"))
    assert (found.columns, len(found.rows)) == (names.split(","), 2)
    assert "joined" in found.reader.notes[-1]


@pytest.mark.parametrize(
    ("text", "way"),
    [
        ("day,temp,rain\ndate,celsius,inches\n2024-01-01,4,5\n2024-01-02,5,6\n", "skip_lines"),
        ("part,weight\n,tonnes\nbolt,4\nnut,5\n", "skip_lines"),
        ("Why?,,How?,\nYes,No,Walk,Ride\nYes,,,Ride\n,No,Walk,\n", "skip_lines"),
        (
            "who,day,why,,,,,\nAda,Mon,talk,,,,,\n,,,,,,,\na,b,c,d,e,f,g,h\n1,2,3,4,5,6,7,8\n2,3,4,5,6,7,8,9\n",
            "skip_lines",
        ),
        ("2024-03-14,06:00,missing\n2024-03-14,07:00,4\n2024-03-14,08:00,5\n", "no_header"),
        ("1,2,unknown\n2,5,3\n3,7,4\n", "no_header"),
        ("NV-4,safe\nNY-1,close\nNY-10,safe\n", "no_header"),
        ("Ada,2023-04-15\n", "no_header"),
        ("Q1,,Q2,Q3,Q4,Q5\nAnswer,Other,Answer,Answer,Answer,Answer\nYes,,No,No,Yes,No\n", "skip_lines"),
        ("Ada,-\nBob,3\nCy,4\n", "no_header"),
    ],
)
def test_a_doubtful_top_is_refused(save, text, way):
    assert way in ways(save(text))


@pytest.mark.parametrize(
    "text",
    [
        PARTS.replace(",", "~"),
        PARTS.replace(",", "\x1f"),
        "".join(f"# note {number}, checked\n" for number in range(300)) + PARTS.replace(",", "\t"),
        "Holt Ltd\nStock\nNorth\nMarch\nby Ann\n\n" + PARTS,
        "Account,123\nFrom,2024-01-01\nTo,2024-01-31\n\n" + PARTS,
        "'id','part','qty'\n'1','bolt','40'\n'2','nut','15'\n'3','pin','7'\n",
        '"id" ,"part" ,"qty" \n1,"bolt"  ,40\n2,"nut" ,"15" \n3,pin,7\n',
        "\ufeff" + PARTS.replace("\n3", "\n\ufeff3"),
        PARTS.replace("id,", "id,,"),
    ],
    ids=lambda text: text[:20],
)
def test_other_spellings_give_the_same_table(as_csv, text):
    clean, found = read(as_csv(PARTS)), read_every_way(as_csv(text))
    assert (found.columns, found.rows, found.rejects) == (clean.columns, clean.rows, [])


@pytest.mark.parametrize(
    ("text", "way"),
    [
        (PARTS.replace(",", ":"), "separator"),
        (PARTS.replace(",", " "), "separator"),
        (PARTS.replace(",", "§"), "separator"),
        ('"id,part"\n"1,bolt"\n"2,nut"\n', "separator"),
        ("a;b,c\nd;e,f\n", "separator"),
        ("Stock\n\nID   NAME        QTY\n1    Alder Inn   120\n22   Birch        64\n", "widths"),
        ("0001Inn, Alder    120\n0002Birch Rail     64\n0003Cedar          19\n", "widths"),
        ("0001ALDER00120240101\n0002BIRCH00064240102\n", "widths"),
        ("# a note\n" * 1500 + PARTS, "skip_lines"),
        ('"height","girth"\n"alder",1.5,20\n"birch",2.5,31\n', "skip_lines"),
        ('id,title,year\n1,"Slow,1999\n2,Mix 12",2004\n3,Ember,2005\n', "quote"),
        ('id,path,note\n1,C:\\temp,"a \\"b\\" c"\n2,x,y\n', "escape"),
    ],
    ids=lambda text: text[:20],
)
def test_one_column_or_only_rejects_is_refused(as_csv, text, way):
    assert way in ways(as_csv(text))


@pytest.mark.parametrize(
    "text",
    [
        "full name\nAda Holt\nBo Voss\n",
        "street address\n12 Main St\n14 High Rd\n",
        "Order date\n2024-01-01 10:00\n2024-01-02 11:00\n",
        "time (hh:mm)\n10:30\n11:45\n",
        "Order #\n#12\n#13\n",
        "Last, first\nHolt\nVoss\n",
    ],
)
def test_a_true_single_column_is_read(as_csv, text):
    name, *values = text.splitlines()
    assert read(as_csv(text)).column(name) == values


def test_backslashes_are_escapes_where_they_are_nothing_else(as_csv):
    assert read(as_csv('id,part\n1,"a \\"long\\" nut"\n2,pin\n')).column("part") == ['a "long" nut', "pin"]


def test_a_stray_quote_in_the_header_is_part_of_its_name(as_csv):
    found = read(as_csv('id,"part,qty\n1,"bolt",40\n2,"nut",15\n'))
    assert (found.columns, len(found.rows)) == (["id", '"part', "qty"], 2)


@pytest.mark.parametrize(
    ("record", "hint"),
    [
        ('7,"Slow,1999\n8,Mix 12",2004', "fold whole records .* --quote none"),
        ('7,"a \\"b\\" c",1', "backslash .* --escape"),
        ('7,"Al" Holt,1', "text after .* --quote none"),
        ('7,"Al,1', "does not close.* --quote none"),
        ("7,a,b,1", "4 fields .* needs quotes"),
        ("7;a;1", "another separator"),
        ("300 rows", "--skip-footer"),
    ],
)
def test_a_reject_names_its_cause(as_csv, record, hint):
    path = as_csv(f"{MANY_PARTS}{record}\n9,pin,1\n")
    [reject] = read(path).rejects
    assert (reject.line, reject.raw) == (302, record) and re.search(hint, reject.reason)
    assert read(path, 500, resuming=True).rejects == [reject]


def test_an_address_on_two_lines_is_one_field(as_csv):
    found = read(as_csv('id,address,n\n1,"12 High St, Leeds\nYorks, UK",3\n2,x,4\n'))
    assert found.column("address") == ["12 High St, Leeds\nYorks, UK", "x"]


lines = st.lists(
    st.sampled_from([*',,,;\t|"" \'\\#~', "id", "Total", "a b", "1", "2024", "1,5", "--", "\ufeff"]), max_size=8
)


@settings(max_examples=300)
@given(st.lists(lines.map("".join), max_size=8), st.sampled_from([{}, {}, {"no_header": True}, {"skip_footer": 1}]))
def test_any_text_is_refused_or_read_the_same_at_any_batch_size(tmp_path_factory, lines, options):
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_bytes("\n".join(lines).encode())
    try:
        whole = read(path, format="csv", **options)
    except BadFile as refusal:
        assert path.name in str(refusal)
    else:
        assert read(path, 1, format="csv", **options) == whole


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("| a|\n|i\n\n\n\0| a\n|i\n\nt\nol|\n2 | nu|\n| \n\nt\nol|\n2 | nu|\n| ", {}),
        ("Title\n1,a,b\n2,c,d\n", {"skip_footer": 2}),
        (
            'd,part\n1,"bol\0:\nCy,Bob\0\0,\0a,,\nB\x0ed,part\n1,"bol\0:\nCy,Bob,\0a,,\nBo,x,:\nCy,d,Bo,x,:\nCy,d,:\n',
            {"quote": "none"},
        ),
        ("\x001,Ada,a\npart,weight\n,kg\nbolt,4\nnut2,,6b\n2@'a;b\n", {"columns": "a,b,c"}),
    ],
)
def test_a_files_own_names_do_not_change_its_layout(as_csv, text, options):
    options = Options.parse(options)
    with closing(Content(LocalFile(as_csv(text)), options)) as content:
        first = find_layout(content, options)
        again = find_layout(content, options, first.header.names)
    assert (again.grammar.dialect, again.top_bytes) == (first.grammar.dialect, first.top_bytes)


class TestExistingTable:
    def test_its_names_settle_a_doubt(self, sqlite, save):
        sqlite.sql("create table t (name text, city text)")
        sqlite.load_files(save("Staff,North\nName,City\nAda,Oslo\n"))
        assert sqlite.sql("select * from t") == [("Ada", "Oslo")]

    @pytest.mark.parametrize(("columns", "row"), [('a, "b;c"', ("d", "e;f")), ('"a,b", c', ("d,e", "f"))])
    def test_its_names_settle_the_separator(self, sqlite, columns, row):
        sqlite.sql("create table t ({} text, {} text)".format(*columns.split(", ")))
        sqlite.load("a,b;c\nd,e;f\n")
        assert sqlite.sql("select * from t") == [row]

    def test_its_names_never_pass_over_records(self, sqlite):
        sqlite.sql("create table t (name text, city text)")
        with pytest.raises(BadFile, match="lacks"):
            sqlite.load("Ada,Oslo\nBob,Rome\nname,city\nZed,Bern\n")

    def test_it_names_the_columns_of_a_file_with_no_header(self, sqlite, save):
        sqlite.sql("create table t (name text, city text)")
        sqlite.load_files(save("Ada,Oslo\nBob,Rome\n"), no_header=True)
        assert sqlite.sql("select name, city from t") == [("Ada", "Oslo"), ("Bob", "Rome")]

    def test_with_plain_names_it_makes_a_row_of_units_a_reject(self, sqlite):
        sqlite.sql("create table t (site text, rain integer)")
        assert sqlite.load("site,rain\n,mm\nAlder,4\nBirch,5\n").rejected == 1
        assert sqlite.column("select rain from t") == [4, 5]

    @pytest.mark.parametrize("options", [{}, {"rename": {"site": "rain"}, "exclude": "wind m/s"}])
    def test_a_file_is_read_as_before_once_it_has_made_the_table(self, sqlite, options):
        text = "Report,,\nsite,rain,wind\n,mm,m/s\nAlder,4,1\nBirch,5,2\n"
        assert sqlite.load(text, **options).new_columns[1] == "rain mm"
        assert sqlite.load(text, **options).files[0].outcome is Outcome.ALREADY_LOADED
        grown = sqlite.load(text + "Cedar,6,3\n", **options)
        assert (grown.written, grown.rejected, grown.new_columns) == (1, 0, [])

    def test_a_load_that_its_names_settled_resumes(self, sqlite):
        sqlite.sql("create table t (id text, name text)")
        path = sqlite.file("Staff,North\nid,name\n" + "".join(f"k{number},a\n" for number in range(900)))
        with pytest.raises(Stopped):
            sqlite.load_files(path, watcher=Listener(stop_at=1), batch_size=2000)
        sqlite.load_files(path, batch_size=2000)
        assert sqlite.sql("select count(*), count(distinct id) from t") == [(900, 900)]
