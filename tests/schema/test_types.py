from datetime import UTC, date, datetime
from decimal import Decimal
from functools import reduce

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ladle.destinations.duckdb.dialect import DuckDBDialect
from ladle.destinations.postgres.dialect import PostgresDialect
from ladle.destinations.sqlite.dialect import SQLiteDialect
from ladle.options import Options
from ladle.schema.cells import all_match, matches, may_hold
from ladle.schema.choice import Context, choose
from ladle.schema.columns import Column, Kind
from ladle.schema.convert import Rules, as_strings, convert
from ladle.schema.evidence import merge, observe, only_repeats
from ladle.schema.origin import Origin

MISFIT = "misfit"


def choice_for(texts, traits=PostgresDialect.traits, size=1000, comma_separated=False, **options):
    rules = Rules(Options.parse(options), traits)
    batches = (
        {"c": observe(pa.array(texts[at : at + size], pa.string()), Origin.WRITTEN, rules, (at + 2).__add__)}
        for at in range(0, len(texts), size)
    )
    return choose(reduce(merge, batches)["c"], Context(rules, comma_separated))


def stored(texts, column, style=None, traits=PostgresDialect.traits, **options):
    values = texts if isinstance(texts, pa.Array) else pa.array(texts, pa.string())
    converted = convert(values, Origin.WRITTEN, column, style, Rules(Options.parse(options), traits))
    misfits = [False] * len(texts) if converted.misfits is None else converted.misfits.to_pylist()
    return [MISFIT if bad else value for value, bad in zip(converted.values.to_pylist(), misfits, strict=True)]


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


@pytest.mark.parametrize(
    ("texts", "kind", "values"),
    [
        (["1", " -2 ", "NA", "", None, "\\N"], "integer", [1, -2, None, None, None, None]),
        (["9223372036854775807", "-9223372036854775808"], "integer", [2**63 - 1, -(2**63)]),
        (["2,500", "1,204,900", "1,23,456"], "integer", [2500, 1204900, 123456]),
        (["1", "0.10", ".5", "-0.0"], "decimal", ["1", "0.10", "0.5", "-0.0"]),
        (["1,234.50", "87.25", "1'000.5"], "decimal", ["1234.50", "87.25", "1000.5"]),
        (["1.234,50", "2.000", "1\u00a0000,5"], "decimal", ["1234.50", "2000", "1000.5"]),
        (["\N{MINUS SIGN}4.25"], "decimal", ["-4.25"]),
        (["1.234", "2.500"], "decimal", ["1.234", "2.500"]),
        (["0.25", "3e-08", "1.5E-3"], "decimal", ["0.25", "3e-08", "1.5E-3"]),
        (["0.25", "3e-100"], "float", [0.25, 3e-100]),
        (["0.25", "3e-08", "12E3", "-inf"], "float", [0.25, 3e-08, 12000.0, float("-inf")]),
        (["true", "FALSE", "null"], "boolean", [True, False, None]),
        (["2024-01-31", "2024/2/1", "3 Feb 2024"], "date", [date(2024, 1, 31), date(2024, 2, 1), date(2024, 2, 3)]),
        (["March 5, 2024", "06-MAR-2024"], "date", [date(2024, 3, 5), date(2024, 3, 6)]),
        (["03/04/2024", "31.01.2024"], "date", [date(2024, 4, 3), date(2024, 1, 31)]),
        (["03/04/2024", "1/31/2024"], "date", [date(2024, 3, 4), date(2024, 1, 31)]),
        (["1/31/2024 12:05 AM", "2024-02-01"], "timestamp", [datetime(2024, 1, 31, 0, 5), datetime(2024, 2, 1)]),
        (["2024-01-31T09:30:00.250000000"], "timestamp", [datetime(2024, 1, 31, 9, 30, 0, 250000)]),
        (["2024-01-31 09:30-0330", "2024-01-31 01:00 UTC"], "timestamptz", [utc(2024, 1, 31, 13), utc(2024, 1, 31, 1)]),
    ],
)
def test_typed_columns(texts, kind, values):
    choice = choice_for(texts)
    assert choice.kind == kind
    assert stored(texts, Column("c", choice.kind), choice.style) == values


@pytest.mark.parametrize(
    ("texts", "reason"),
    [
        (["48210", "00501"], "“00501” on line 3"),
        (["1", "0x1F"], "“0x1F” on line 3"),
        (["$1,200", "$5"], "“$1,200” on line 2 is no plain number"),
        (["#DIV/0!", "5"], "is no plain number"),
        (["5", "+4930123"], "“+4930123” on line 3"),
        (["1", "9223372036854775808"], "too large"),
        (["1.5", "1e999"], "“1e999” on line 3"),
        (["1.5e0", "1e-999"], "more digits"),
        (["12E3", "415"], "may be a code"),
        (["1234-5-6", "12MAR1234"], "1234-5-6"),
        (["INF", "NA"], "may be a code"),
        (["555 123 456"], "may be a code"),
        (["192.168.100.200"], "may be a code"),
        (["1,250", "3,475"], "--decimal-mark"),
        (["1.5", "2,5"], "another decimal mark"),
        (["03/04/2024", "05/06/2024"], "--date-order"),
        (["25/03/2024", "03/26/2024"], "day first"),
        (["31/01/24"], "two-digit year"),
        (["2024-01-31", "2024-02-30"], "“2024-02-30” on line 3"),
        (["2024-01-31 10:00:00.123456789"], "is text"),
        (["2024-01-31 10:00:00Z", "2024-01-31 10:00:00"], "--timezone"),
        (["true", "1"], "starts with true and false"),
        (["NO", "NA"], "is text"),
        (["1", "Total", "2"], "“Total” on line 3"),
        ([None, "NA"], "no values"),
    ],
)
def test_what_could_change_stays_text(texts, reason):
    choice = choice_for(texts)
    assert choice.kind is Kind.TEXT
    assert reason in choice.reason
    assert stored(texts, Column("c", Kind.TEXT)) == texts


@pytest.mark.parametrize(
    ("texts", "options", "values"),
    [
        (["03/04/2024"], {"date_order": "dmy"}, [date(2024, 4, 3)]),
        (["03/04/24", "03/04/69"], {"date_order": "mdy"}, [date(2024, 3, 4), date(1969, 3, 4)]),
        (["1,250"], {"decimal_mark": "."}, [1250]),
        (["1,250", "1.250"], {"decimal_mark": ","}, ["1.250", "1250"]),
        (["1", "-", "-999"], {"null_words": "-,-999"}, [1, None, None]),
        (["2024-07-01 12:00", "2024-03-31 02:30"], {"timezone": "Europe/Oslo"}, [utc(2024, 7, 1, 10), MISFIT]),
    ],
)
def test_options_settle_it(texts, options, values):
    choice = choice_for(texts, **options)
    assert stored(texts, Column("c", choice.kind), choice.style, **options) == values


def test_a_quoted_comma_among_commas_is_not_taken_for_a_fraction():
    assert {choice_for([text], comma_separated=True).kind for text in ("1,5", "1.200.300")} == {Kind.TEXT}


@pytest.mark.parametrize(
    ("text", "survives"),
    [
        ("0.10000000000000001", True),
        ("0.30000000000000004", True),
        ("0.1000000000000000000", True),
        ("123456789012.345", True),
        ("0.10000000000000004", False),
        ("9007199254740993", False),
        ("1234567890123456789.12", False),
    ],
)
def test_sqlite_takes_a_decimal_as_real_only_if_it_survives(text, survives):
    assert choice_for(["0.5", text], SQLiteDialect.traits).kind is (Kind.DECIMAL if survives else Kind.TEXT)


@pytest.mark.parametrize(
    ("column", "fits", "misfits"),
    [
        (Column("c", Kind.INTEGER), {"4.0": 4, "1e3": 1000}, ["4.5", "007", "0x1F", "+49", "0xFFFFFFFFFFFFFFFF"]),
        (Column("c", Kind.INTEGER, integers=range(-128, 128)), {"127": 127}, ["128", "-129"]),
        (
            Column("c", Kind.DECIMAL, precision=4, scale=2),
            {"99.990": "99.990", "+1.5": "1.5", "1.5e1": "15", "-0.01": "-0.01"},
            ["1.005", "100", "1e999", "NaN!", str(2**128 + 1)],
        ),
        (Column("c", Kind.DECIMAL, precision=2, scale=2), {"0.25": "0.25", "0": "0"}, ["1", "0.001"]),
        (Column("c", Kind.DECIMAL, precision=2, scale=-1), {"120": "120"}, ["5", "1000"]),
        (Column("c", Kind.FLOAT), {"5": 5.0, "0e0": 0.0}, ["1e999", "1e-999", "0.1234567890123456789"]),
        (Column("c", Kind.FLOAT, single=True), {"0.5": 0.5, "16777216": 2.0**24}, ["16777217", "1e39"]),
        (Column("c", Kind.BOOLEAN), {"t": True, "No": False, "1": True}, ["2", "maybe"]),
        (Column("c", Kind.DATE), {"2024-01-31 00:00:00": date(2024, 1, 31)}, ["2024-01-31 10:00", "0000-01-01"]),
        (
            Column("c", Kind.TIMESTAMP, scale=0),
            {"2024-01-31 10:00:00.000": datetime(2024, 1, 31, 10)},
            ["2024-01-31 10:00:00.5", "2024-01-31 10:00:00+02:00", "2024-01-31 24:00:00", "2024-01-31 10"],
        ),
        (Column("c", Kind.TEXT, length=3), {"äöü": "äöü", "NA": "NA"}, ["abc ", "a\0"]),
    ],
)
def test_a_given_type_takes_only_what_fits_exactly(column, fits, misfits):
    texts, expected = [*fits, *misfits], [*fits.values(), *[MISFIT] * len(misfits)]
    assert stored(texts, column) == expected
    assert [stored([text], column)[0] for text in texts] == expected


def test_sqlite_gets_timestamps_as_iso_text_with_their_zone():
    texts = ["2024-01-31T09:30:00", "2024-01-31 09:30:00.25", "2024-01-31T09:30:00+01:00"]
    expected = ["2024-01-31 09:30:00", "2024-01-31 09:30:00.250000", "2024-01-31 08:30:00+00:00"]
    assert stored(texts, Column("c", Kind.TIMESTAMP), traits=SQLiteDialect.traits) == expected


def test_native_values_are_judged_like_written_ones():
    assert stored(pa.array([4.0, 4.5]), Column("c", Kind.INTEGER)) == [4, MISFIT]
    assert stored(pa.array([2**53, 2**53 + 1]), Column("c", Kind.FLOAT)) == [2.0**53, MISFIT]
    assert stored(pa.array([1000, 1], pa.timestamp("ns")), Column("c", Kind.TIMESTAMP))[1] == MISFIT
    assert stored(pa.array([Decimal("1E-7")]), Column("c", Kind.DECIMAL, precision=9, scale=7)) == ["0.0000001"]


numberish = st.text("0123456789.,-+eE x", min_size=1, max_size=8) | st.from_regex(
    r"-?[1-9]\d{14,19}(\.5)?", fullmatch=True
).filter(str.isascii)
momentish = st.builds(
    "{}{}{}".format,
    st.sampled_from(["2024-01-31", "2023-02-29", "0000-01-01", "9999-12-31", "03/04/2024", "13/04/2024", "4/13/2024"]),
    st.sampled_from(["", " 10", " 10:30", "T10:30:59", " 23:59:60", " 24:00:00", " 10:30:00.", " 10:30:00.5", "T1030"]),
    st.sampled_from(["", "", "Z", "+01", "-0130", "+23:59", "+24:00", " UTC"]),
)
words = st.sampled_from([None, "", "NA", "NaN", "true", "False", "1", "Total", "1,234", "1.234"])
plain_numbers = st.sampled_from(["7", "0.5", "1e-05", "1e+05", "1.5e-300", "0.1234567890123456789", "9007199254740993"])
columns = st.one_of(*(st.lists(texts | words, min_size=1, max_size=6) for texts in (numberish, momentish)))
traits = st.sampled_from([SQLiteDialect.traits, PostgresDialect.traits, DuckDBDialect.traits])


@settings(max_examples=400)
@given(columns, traits)
def test_the_type_does_not_depend_on_the_batches_and_all_values_fit_it(texts, traits):
    whole, one_by_one = choice_for(texts, traits), choice_for(texts, traits, size=1)
    assert (whole.kind, whole.style) == (one_by_one.kind, one_by_one.style)
    assert MISFIT not in stored(
        texts[: -1 if texts[-1] == "Total" else None], Column("c", whole.kind), whole.style, traits
    )


@settings(max_examples=400)
@given(columns, st.sampled_from(["integer", "decimal", "float", "date", "timestamp", "timestamptz", "boolean"]), traits)
def test_a_value_is_read_the_same_whatever_its_neighbours(texts, kind, traits):
    column = Column("c", Kind(kind))
    alone = [stored([text], column, "dmy" if kind[:2] in ("da", "ti") else None, traits)[0] for text in texts]
    among_garbage = stored([*texts, "?"], column, "dmy" if kind[:2] in ("da", "ti") else None, traits)[:-1]
    assert repr(alone) == repr(among_garbage)


@settings(max_examples=400)
@given(*[st.lists(numberish | plain_numbers | words, min_size=1, max_size=3)] * 3, traits)
def test_values_that_only_repeat_can_be_left_out_of_the_evidence(early, middle, late, traits):
    rules = Rules(Options(), traits)
    known = observe(pa.array([*early, "1"]), Origin.WRITTEN, rules, int)
    if only_repeats(pa.array(middle, pa.string()), Origin.WRITTEN, known.keys(), rules):
        full, short = (choice_for([*early, "1", *some, *late], traits) for some in (middle, []))
        assert (full.kind, full.style) == (short.kind, short.style)


@settings(max_examples=200)
@given(st.floats(allow_nan=False), st.sampled_from(["{!r}", "{:.17g}", "{:.18e}"]))
def test_a_printed_float_comes_back(number, form):
    assert stored([form.format(number)], Column("c", Kind.FLOAT)) == [number]


@settings(max_examples=300)
@given(st.lists(st.none() | st.text("12.\n", max_size=3), max_size=6), st.integers(0, 3), st.integers(0, 6))
def test_a_look_at_all_texts_at_once_agrees_with_one_at_each(texts, start, length):
    values, pattern = pa.array(texts, pa.string())[start : start + length], r"\d+(?:\.\d)?"
    assert all_match(values, pattern) == (False not in matches(values, pattern).to_pylist())
    assert may_hold(values, b".") == any("." in text for text in values.drop_null().to_pylist())


@given(
    st.sampled_from([(pa.date32(), 1), (pa.timestamp("us"), 86_399_999_999), (pa.timestamp("us", "UTC"), 86_400_000)]),
    st.lists(st.none() | st.integers(-(10**6), 4 * 10**6), max_size=4),
)
def test_typed_datetimes_show_the_same_facts_as_their_text(unit, steps):
    kind, ticks = unit
    values, rules = pa.array([step and step * ticks for step in steps], kind), Rules(Options(), SQLiteDialect.traits)
    assert observe(values, Origin.WRITTEN, rules, int) == observe(as_strings(values), Origin.CANONICAL, rules, int)
