"""Files that could be read in two ways, loaded under default options."""

import pytest

from ladle.errors import Ambiguous


@pytest.mark.parametrize("late", [False, True])
def test_semicolons_put_a_point_before_three_digits_in_doubt(db, late):
    rows = "1;7\n" * 50 if late else ""
    summary = db.load(f"id;v\n{rows}2;1.250\n", batch_size=100)
    assert db.column("select v from t where id = 2") == ["1.250"] and "--decimal-mark" in summary.notes[0]


@pytest.mark.parametrize(("kind", "value"), [("numeric", "1.250"), ("bigint", "1,250")])
def test_semicolons_put_it_in_doubt_for_an_existing_column_too(db, kind, value):
    db.sql(f"create table t (id bigint, v {kind})")
    with pytest.raises(Ambiguous, match="thousands or a fraction"):
        db.load("id;v\n" + "1;7\n" * 50 + f"2;{value}\n", batch_size=100)


def test_a_decimal_point_in_another_column_lifts_that_doubt(db):
    db.load("v;w\n1.250;0.5\n")
    assert list(map(float, db.column("select v from t"))) == [1.25]


@pytest.mark.parametrize("batch_size", [None, 20])
@pytest.mark.parametrize(
    ("values", "stored", "note"),
    [
        (["4.20", "7", "(1.75)", "12.00-"], [4.2, 7, -1.75, -12], "“(1.75)” on line 4 is read as negative"),
        (["(0.12)", "(0.30)"], None, "v=decimal:money"),
        (["1", "(2)"], None, "may be a negative number"),
        (["1.2", "1.3", "1.4", "1.5", "1.1", "1.6", "1.7", "1.8", "1.9", "1.10"], None, "a last zero counts"),
        (["1.1", "1.10", "2.2", "2.3", "2.4", "2.5", "-4.25"], [1.1, 1.1, 2.2, 2.3, 2.4, 2.5, -4.25], ""),
        ([*["1.1"] * 6, "-2.5", *["1.1"] * 6, "1.10"], [*[1.1] * 6, -2.5, *[1.1] * 7], ""),
        (["1.10", "2.20", "3.35"], [1.1, 2.2, 3.35], ""),
        (["12%", "7.5%"], None, "--type v=decimal:percent"),
        (["5", "6", "$7"], None, "--type v=decimal:money"),
        (["2024-01-31 at 9:30 PM"], None, "--type 'v=timestamp:%Y-%m-%d at %I:%M %p'"),
    ],
)
def test_a_column_is_a_number_only_where_its_values_show_it(sqlite, batch_size, values, stored, note):
    summary = sqlite.load("k,v\n" + "".join(f"k{n},{value}\n" for n, value in enumerate(values)), batch_size=batch_size)
    assert sqlite.column("select v from t") == (stored or values)
    assert note in "".join(summary.notes) and bool(summary.notes) == bool(note)


def test_money_with_a_point_before_three_digits_needs_its_mark(sqlite):
    with pytest.raises(Ambiguous, match="thousands or a fraction"):
        sqlite.load("id,v\n1,1.200 €\n2,950 €\n", type={"v": "decimal:money"})
    sqlite.load("id\tv\n1\t$1,200\n2\t$950\n", type={"v": "decimal:money"})
    assert sqlite.column("select v from t") == [1200, 950]


@pytest.mark.parametrize(("value", "spelling"), [("1,799 €", "money"), ("-3,125%", "percent")])
def test_three_digits_between_a_comma_and_a_unit_need_their_mark(sqlite, value, spelling):
    with pytest.raises(Ambiguous, match="thousands or a fraction"):
        sqlite.load(f'id,v\n1,"{value}"\n', type={"v": f"decimal:{spelling}"})


def test_a_pattern_may_mark_its_unpadded_numbers(sqlite):
    sqlite.load("id,v\n1,1/2/2024 %-d\n", type={"v": "date:%-d/%-m/%Y %%-d"})
    assert sqlite.column("select v from t") == ["2024-02-01"]


def test_several_currencies_get_a_note(sqlite):
    [note] = sqlite.load("id,v\n1,$5\n2,$6\n3,7 €\n", type={"v": "decimal:money"}).notes
    assert "“$5” on line 2 and “7 €” on line 4" in note
