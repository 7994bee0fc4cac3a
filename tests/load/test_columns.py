"""Types that only a late row settles, and columns that meet an existing table."""

import pytest

from ladle.errors import Ambiguous, BadFile
from tests.support.databases import Listener


def column_of(db, values, **options):
    text = "id,v\n" + "".join(f"{number},{value}\n" for number, value in enumerate(values))
    summary = db.load(text, batch_size=300, **options)
    return [None if value is None else str(value) for value in db.column("select v from t order by id")], summary


@pytest.mark.parametrize(
    ("early", "late", "first", "last"),
    [
        ("1.10", "2.0-beta", "1.10", "2.0-beta"),
        ("48210", "00501", "48210", "00501"),
        ("NA", "7", None, "7"),
        ("NA", "NO", "NA", "NO"),
        ("01/02/2024", "13/02/2024", "2024-02-01", "2024-02-13"),
        ("2024-02-01", "2024-02-13 10:00:00", "2024-02-01 00:00:00", "2024-02-13 10:00:00"),
        ('"1,250"', '"2,500.5"', "1250", "2500.5"),
    ],
)
def test_the_last_row_settles_the_type_for_all(db, early, late, first, last):
    values, _ = column_of(db, [early] * 60 + [late])
    assert [value and value.removesuffix(".0") for value in values] == [first] * 60 + [last]


def test_the_summary_names_the_line_that_made_a_column_text(db):
    assert column_of(db, [1] * 60 + ["x"])[1].notes == [
        "v is text: it starts with numbers, but “x” on line 62 is not one."
    ]


def test_a_sample_that_holds_costs_no_survey(db):
    column_of(db, ["1.5", "NA", "2"] * 30, watcher=(listener := Listener()))
    assert "surveying" not in {seen.phase for seen in listener.seen}


def test_a_total_is_rejected_wherever_it_stands(db):
    rows = "id,qty\n" + "1,2\n" * 50 + "Total,100\n"
    assert db.load(rows + "\n" * 50, batch_size=200).rejected == 1
    assert db.load(rows + "2,3\n", batch_size=200, table="u").rejected == 1
    assert db.load(rows + "2,3\n", batch_size=200, table="v", all_rows=True).rejected == 0


def test_a_nameless_last_column_is_kept_if_any_row_fills_it(db):
    db.load("id,\n" + "1,\n" * 50, batch_size=200)
    db.load("id,\n" + "1,\n" * 50 + "2,x\n", batch_size=200, table="u")
    assert (len(db.sql("select * from t")[0]), db.column("select max(column_2) from u")) == (1, ["x"])


def test_a_nameless_column_of_null_words_is_kept(sqlite):
    sqlite.load("id,\n1,NA\n")
    assert sqlite.sql("select * from t") == [(1, "NA")]


def test_a_wide_tables_columns_keep_their_own_values(db):
    rows = [[f"{row}.{column}5" for column in range(70)] + [str(column) for column in range(70)] for row in range(40)]
    rows[20][3], rows[39][100] = "NA", "x"
    text = "\n".join(map(",".join, [[f"c{column}" for column in range(140)], *rows]))
    db.load(text, batch_size=10_000)
    found = [["NA" if value is None else str(value) for value in row] for row in db.sql("select * from t order by c0")]
    assert found == rows


def test_type_and_all_text(db):
    summary = db.load("id,v,w\n1,5,6\n2,x,7\n", type={"V": "integer"}, all_text=True)
    assert (summary.rejected, db.sql("select * from t")) == (1, [("1", 5, "6")])
    with pytest.raises(BadFile, match="Did you mean amount"):
        db.load("id,amount\n1,5\n", table="u", type={"amuont": "integer"})


def test_a_day_order_is_never_guessed_or_taken_from_another_sender(db):
    db.sql("create table t (id bigint, v date)")
    with pytest.raises(Ambiguous, match=r"column v: “01/02/2024” on line 2 .*--date-order"):
        db.load("id,v\n1,01/02/2024\n")
    db.load("id,v\n0,13/02/2024\n", "oslo-1.csv")
    db.load("id,v\n1,01/02/2024\n", "oslo-2.csv")
    with pytest.raises(Ambiguous, match="--date-order"):
        db.load("id,v\n2,03/02/2024\n", "boston-1.csv")
    db.load("id,v\n2,02/14/2024\n", "oslo-3.csv")
    with pytest.raises(Ambiguous, match="--date-order"):
        db.load("id,v\n3,04/02/2024\n", "oslo-4.csv")
    assert list(map(str, db.column("select v from t order by id"))) == ["2024-02-13", "2024-02-01", "2024-02-14"]


def test_an_existing_column_takes_its_decimal_mark_from_the_whole_file(db):
    db.sql("create table t (id bigint, v numeric)")
    db.load("id;v\n" + "1;1.250\n" * 50 + "2;0,5\n", batch_size=200)
    assert float(db.column("select sum(v) from t")[0]) == 62500.5


def test_no_stray_or_remembered_comma_multiplies_by_a_thousand(db):
    db.sql("create table t (id bigint, v numeric)")
    with pytest.raises(Ambiguous, match="--decimal-mark"):
        db.load('id,v\n1,"1,2"\n2,1.250\n')
    db.load("id;v\n1;1,5\n")
    with pytest.raises(Ambiguous, match="--decimal-mark"):
        db.load("id,v\n2,1.250\n")


def test_columns_match_by_name_and_can_be_renamed_or_left_out(db):
    db.sql("create table t (id bigint, order_date text, name text, kept text default 'd')")
    db.load("Order Date,junk,Kunde,ID\nx,j,n,1\n", exclude="junk", rename={"kunde": "name"})
    assert db.sql("select * from t") == [(1, "x", "n", "d")]


def test_a_column_that_only_the_file_has_needs_a_decision(db):
    db.load("id\n1\n")
    with pytest.raises(BadFile, match=r"tier.*--new-columns"):
        db.load("id,tier\n2,5\n")
    db.load("id,tier\n2,5\n", new_columns="ignore")
    db.load("id,tier\n3,6\n", new_columns="add")
    assert db.sql("select * from t order by id") == [(1, None), (2, None), (3, 6)]


def test_a_file_that_lacks_a_required_column_is_refused_at_once(db):
    db.sql("create table t (id bigint, name text not null)")
    with pytest.raises(BadFile, match="lacks name"):
        db.load("id\n1\n")


def test_names_and_values_stay_text_in_every_statement(db):
    name = 'a"; drop table t; -- ? %s $1'
    db.load('id,"{0}"\n1,"{0}"\n'.format(name.replace('"', '""')), table="it's ?")
    quoted = name.replace('"', '""')
    assert db.column(f'select "{quoted}" from "it\'s ?"') == [name]


def test_names_that_differ_only_in_case_keep_their_columns_in_any_order(sqlite):
    sqlite.load('{"t": 1, "T": 100}\n', "a.jsonl")
    sqlite.load('{"T": 200, "t": 2}\n', "b.jsonl")
    assert sqlite.sql("select t, t_2 from t") == [(1, 100), (2, 200)]
