"""Values that are read by a stated spelling, and what notes and reasons say of those that are not."""

import random
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pytest

from ladle.destinations.postgres.dialect import PostgresDialect
from ladle.errors import Ambiguous, UsageError
from ladle.options import Options
from ladle.schema import numbers, patterns
from ladle.schema.advice import types_reading
from ladle.schema.causes import misfit_reasons
from ladle.schema.columns import Column, Kind
from ladle.schema.convert import Rules, convert
from ladle.schema.origin import Origin

MISFIT = "misfit"
PATTERNS = [
    *("%Y%m%d", "%d/%m/%y %H:%M", "%m-%d-%Y %I:%M:%S %p", "%Y%m%dT%H%M%S%f", "%d %B %Y", "%b %Y", "%Y", "%c", "%x %X"),
    *("%a, %d %b %Y %H:%M:%S %z", "%Y-%m-%d %H.%M.%S,%f", "%Y%j", "%G-W%V-%u", "%Y %U %w", "%Y %W %A", "20%y (%m) %%"),
    *("%Y年%m月%d日", "%Y-%m-01 %H:%M:00"),
]


def rules_for(stated, **options):
    rules = Rules(Options.parse(options), PostgresDialect.traits)
    return rules.stating(stated) if stated else rules


def read(texts, stated, column=None, style=None, origin=Origin.WRITTEN, **options):
    rules = rules_for(stated, **options)
    values = texts if isinstance(texts, pa.Array) else pa.array(["before", *texts])[1:]
    converted = convert(values, origin, column or Column("c", rules.kind), style, rules)
    misfits = converted.misfits or [pa.scalar(False)] * len(values)
    return [MISFIT if bad.as_py() else value.as_py() for value, bad in zip(converted.values, misfits, strict=True)]


def by_python(text, pattern):
    try:
        return datetime.strptime(text, pattern)
    except ValueError:
        return None


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_reads_what_python_does_and_nothing_else(pattern):
    rng = random.Random(pattern)
    zones = (timezone(timedelta(minutes=15 * rng.randrange(-48, 56))) for _ in range(300))
    times = [datetime(1950, 1, 1, tzinfo=zone) + timedelta(seconds=rng.uniform(0, 4e9)) for zone in zones]
    texts = [time.strftime(pattern) for time in times]
    assert patterns.read(pa.array(texts), pattern).to_pylist() == [by_python(text, pattern) for text in texts]

    places = [(text, rng.randrange(len(text))) for text in texts * 5]
    damaged = [text[:at] + rng.choice(["", *"01239 -x"]) + text[at + rng.randrange(2) :] for text, at in places]
    for text, found in zip(damaged, patterns.read(pa.array(damaged), pattern).to_pylist(), strict=True):
        in_micros = text.removesuffix("0") if pattern.endswith("%f") else text
        assert found in (None, by_python(text, pattern), by_python(in_micros, pattern)), text


@pytest.mark.parametrize(
    ("stated", "fits", "misfits"),
    [
        (
            "date:%Y%m%d",
            {" 20240229 ": date(2024, 2, 29), "00010101": date.min, "NA": None, "": None},
            ["20230229", "20240431", "20241301", "20240100", "00000101", "202411", "2024-01-31", "٢٠٢٤٠١٣١", "2" * 99],
        ),
        ("date:%d %b %y", {"1  JAN 68": date(2068, 1, 1), "31 dec 69": date(1969, 12, 31)}, ["1 January 68"]),
        ("date:%Y%j", {"2024366": date(2024, 12, 31)}, ["2023366", "2024000"]),
        ("date:%F %R", {"2024-01-31 00:00": date(2024, 1, 31)}, ["2024-01-31 00:01"]),
        (
            "timestamp:%d.%m.%Y %I:%M:%S.%f %p",
            {"1.2.2024 12:00:01.5\u202fam": datetime(2024, 2, 1, 0, 0, 1, 500000)},
            ["1.2.2024 13:00:00.0 PM", "1.2.2024 1:00:60.0 PM", "1.2.2024 1:00:00.1234567 PM"],
        ),
        (
            "timestamptz:%F %T.%f%z",
            {"2024-01-31 10:30:00.250000000+01": datetime(2024, 1, 31, 9, 30, 0, 250000, UTC)},
            ["2024-01-31 10:30:00.250000001+01"],
        ),
        ("timestamp:%Y%m%d %H %Z", {"20240131 09 GMT": datetime(2024, 1, 31, 9)}, ["20240131 09 CET"]),
        (
            "timestamptz:%F%z",
            {"2024-01-31Z": datetime(2024, 1, 31, tzinfo=UTC)},
            ["0001-01-01+0100", "2024-01-31+2500"],
        ),
        (
            "timestamptz:epoch",
            {"1706693400": datetime(2024, 1, 31, 9, 30, tzinfo=UTC), "-0.250": datetime.fromtimestamp(-0.25, UTC)},
            ["1706693400000", "999999999999", "1.1234567", "1.7E+09", "0x10"],
        ),
        ("timestamp:EPOCH-MS", {"1706693400123.5": datetime(2024, 1, 31, 9, 30, 0, 123500)}, ["9" * 19]),
        ("date:epoch", {"86400": date(1970, 1, 2), "-86400": date(1969, 12, 31)}, ["86401", "-1"]),
        (
            "decimal:money",
            {
                "$1,200.00": "1200.00",
                "($4.25)": "-4.25",
                "$(4.25)": "-4.25",
                "-€3": "-3",
                "£-3": "-3",
                "7": "7",
                "4.25-": "-4.25",
                "USD 5": "5",
                "$5 USD": "5",
                "Rs.500": "500",
                "$.50": "0.50",
                " $ -  ": "0",
                "CHF 1'200.-": "1200",
                "R$ 5": "5",
                "+ 5 zł": "5",
                "\N{MINUS SIGN}¥9": "-9",
                "N/A": None,
                "$007": "7",
                "0000.50+": "0.50",
                "\N{EN DASH}$5": "-5",
            },
            ["$5K", "5M$", "5 MIO", "5 CR", "50¢", "$1,20", "$5-$10", "(-$5)", "--5", "$", "-", "12%", "($5"],
        ),
        (
            "decimal:percent",
            {"12%": "0.12", "7.5 %": "0.075", "-0.25%": "-0.0025", "1,250%": "12.50", "(3%)": "-0.03", "5": "0.05"},
            ["5%%", "$5", "5‰", "%", "<5%"],
        ),
    ],
)
def test_a_spelling_takes_only_what_it_reads_exactly(stated, fits, misfits):
    texts, expected = [*fits, *misfits], [*fits.values(), *[MISFIT] * len(misfits)]
    assert read(texts, stated) == expected
    assert [read([text], stated)[0] for text in texts] == expected


def test_typed_numbers_keep_their_point_among_decimal_commas():
    found = read(["1.200,50 €", "1.234", "1.234 €", "1e-05"], "decimal:money", style=",", origin=Origin.CANONICAL)
    assert found == ["1200.50", "1.234", "1234", "0.00001"]


def test_native_values_are_read_by_the_spelling_unless_they_are_dates():
    assert read(pa.array([20240131]), "date:%Y%m%d") == read(pa.array([date(2024, 1, 31)]), "date:%d/%m/%Y")
    assert read(["20240131.0", "2.0240131e7"], "date:%Y%m%d", origin=Origin.LITERAL) == [date(2024, 1, 31)] * 2
    assert read(pa.array([1.7066934e12]), "timestamp:epoch-ms") == [datetime(2024, 1, 31, 9, 30)]
    assert read(pa.array([date(2024, 3, 4), date(2024, 3, 25)]), "date:%Y-%d-%m") == [MISFIT, date(2024, 3, 25)]


def test_the_timezone_places_wall_times_and_shows_instants():
    oslo = {"timezone": "Europe/Oslo"}
    found = read(["1.7.24 12", "31.3.24 02"], "timestamptz:%d.%m.%y %H", **oslo)
    assert found == [datetime(2024, 7, 1, 10, tzinfo=UTC), MISFIT]
    assert read(["0"], "timestamp:epoch", **oslo) == [datetime(1970, 1, 1, 1)]


@pytest.mark.parametrize("zone", ["Z", " UTC", " GMT", "+00:00"])
@pytest.mark.parametrize("options", [{}, {"timezone": "Europe/Oslo"}])
def test_a_pattern_that_spells_out_utc_is_in_utc(zone, options):
    found = read([f"2024-01-31T09:30{zone}"], f"timestamptz:%FT%R{zone}", **options)
    assert found == [datetime(2024, 1, 31, 9, 30, tzinfo=UTC)]


def test_one_currency_does_not_settle_the_thousands_of_another(sqlite):
    with pytest.raises(Ambiguous, match=r"1\.200 €"):
        sqlite.load("id,c\n1,$1.50\n2,1.200 €\n", type={"c": "decimal:money"})
    sqlite.load("id,c\n1,$1.50\n2,$1.200\n", type={"c": "decimal:money"})
    assert sqlite.column("select c from t") == [1.5, 1.2]


def test_moving_the_point_is_exact():
    rng = random.Random(1)
    texts = [f"{Decimal(rng.randrange(-(10**digits), 10**digits)).scaleb(-rng.randrange(6)):f}" for digits in range(40)]
    for places in (-2, 2):
        moved = numbers.shifted(pa.array(texts), places)
        assert numbers.are_plain(moved, "")
        assert list(map(Decimal, moved.to_pylist())) == [Decimal(f"{text}e{places}") for text in texts]


@pytest.mark.parametrize(
    ("stated", "fault"),
    [
        ("date:", "no spelling of a date"),
        ("date:YYYYMMDD", "%d/%m/%Y"),
        ("date:%Y%Q", "%Q"),
        ("date:%Y%", "no directive"),
        ("date:%d/%m", "no year"),
        ("date:%Y %y", "year twice"),
        ("date:%F %d", "%d twice"),
        ("date:%Y-%M-%d", "%M, which needs %H"),
        ("date:%Y %W", "no weekday"),
        ("timestamp:%F %I:%M", "needs %p"),
        ("timestamp:%F %H:%M %p", "needs %I"),
        ("timestamp:%F %T%z", "timestamptz"),
        ("decimal:epoch", "money or percent"),
        ("text:money", "only decimal"),
    ],
)
def test_a_bad_spelling_is_refused_with_the_options(stated, fault):
    with pytest.raises(UsageError, match=fault):
        Options.parse({"type": {"c": stated}})


@pytest.mark.parametrize(
    ("text", "types"),
    [
        ("1.200,50 €", ["decimal:money"]),
        ("7,5 %", ["decimal:percent"]),
        ("20240131T093000Z", ["timestamptz:%Y%m%dT%H%M%S%z"]),
        ("31/Jan/2024:09:30:00 +0100", ["timestamptz:%d/%b/%Y:%H:%M:%S %z"]),
        ("Wed, 31 Jan 2024 09:30:00 GMT", ["timestamptz:%a, %d %b %Y %H:%M:%S %Z"]),
        ("Wed Jan 31 09:30:00 2024", ["timestamp:%a %b %d %H:%M:%S %Y"]),
        ("2024-01-31-09.30.00.250000", ["timestamp:%Y-%m-%d-%H.%M.%S.%f"]),
        ("03 04 2024", ["date:%d %m %Y", "date:%m %d %Y"]),
        ("1706693400123", ["timestamptz:epoch-ms"]),
        *((text, []) for text in ("$5K", "2024-02-30", "Room 2024", "+4930123", "R2", "R+15.2")),
    ],
)
def test_the_spelling_of_a_value_is_found(text, types):
    assert list(types_reading(text)) == types


INTEGER, DAY = Column("c", Kind.INTEGER, "int2", range(-(2**15), 2**15)), Column("c", Kind.DATE, "date")
PRICE = Column("c", Kind.DECIMAL, "numeric(6,2)", precision=6, scale=2)


@pytest.mark.parametrize(
    ("column", "stated", "style", "causes"),
    [
        (
            INTEGER,
            "",
            None,
            {
                "4.5": "fraction; --widen",
                "70000": "outside -32768 to 32767",
                "007": "first character",
                "-": "--null-words",
                "$5": "--type c=decimal:money",
                "(2)": "c=decimal:money",
                "5x": "(it is no number)",
            },
        ),
        (PRICE, "", None, {"1.005": "more digits", "1,5": "--decimal-mark", "5%": "c=decimal:percent"}),
        (PRICE, "decimal:money", None, {"$1.005": "more digits", "1,5 €": "--decimal-mark", "$5K": "no amount"}),
        (
            DAY,
            "",
            "dmy",
            {
                "2024-02-30": "no such day",
                "2024-01-31 10:00": "time of day",
                "1/31/2024": "--date-order mdy",
                "31/1/24": "two digits",
                "20240131": "c=date:%Y%m%d",
                "0000-00-00": "--null-words",
            },
        ),
        (DAY, "date:%Y%m%d", None, {"20240230": "no such day", "2024131": "not spelled", "00000000": "null-words"}),
        (
            Column("c", Kind.TIMESTAMP, "timestamp(0)", scale=0),
            "",
            None,
            {"2024-01-31 10:00:00.5": "finer", "2024-01-31 10:00Z": "--timezone", "1706693400": ":epoch"},
        ),
        (Column("c", Kind.TIMESTAMPTZ), "timestamptz:epoch", None, {"1706693400123": "epoch-ms", "1.1234567": "micro"}),
        (Column("c", Kind.TIMESTAMPTZ), "", None, {"9999-12-31T23:59:59-05:00": "outside the years"}),
        (Column("c", Kind.TIMESTAMPTZ), "", None, {"0001-01-01 00:00+01:00": "outside the years"}),
        (Column("c", Kind.TIMESTAMPTZ), "", None, {"9999-12-31 23:59": "no zone", "9999-02-30 10:00Z": "no such day"}),
        (Column("c", Kind.TIMESTAMP), "", None, {"9999-12-31T10:00-05:00": "a zone", "9999-12-31T23:00-05": "a zone"}),
        (Column("c", Kind.TEXT, "varchar(3)", length=3), "", None, {"abcd": "over 3; --widen", "a\0": "NUL"}),
        (Column("c", Kind.TEXT, "varchar(3)", length=3), "decimal:money", None, {"$1234": "over 3", "1x": "no amount"}),
        (Column("c", Kind.BOOLEAN), "", None, {"2": "neither true nor false"}),
    ],
)
def test_a_reason_names_the_cause_and_the_option(column, stated, style, causes):
    reasons = misfit_reasons(pa.array(causes), range(len(causes)), Origin.WRITTEN, column, style, rules_for(stated))
    assert [cause if cause in reason else reason for cause, reason in zip(causes.values(), reasons, strict=True)] == [
        *causes.values()
    ]
