"""Stated spellings, in new and existing tables."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from ladle.errors import Refused

TYPES = {"day": "date:%d%b%Y", "seen": "timestamptz:epoch-ms", "price": "decimal:money", "share": "decimal:percent"}
SALES = (
    "id,day,seen,price,share\n"
    '1,31JAN2024,1706693400250,"$1,200.00",12%\n'
    "2,31FEB2024,1706693400250,$1,1%\n"
    "3,01feb2024,NA,($4.25),0.000000075%\n"
)


def instant(stored):
    moment = datetime.fromisoformat(str(stored))
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def test_a_new_table_gets_the_stated_types_and_later_files_go_into_it(db):
    db.load(SALES, type=TYPES)
    db.load("id,day,seen,price,share\n4,02FEB2024,0,5 EUR,100 %\n", name="next.csv", type=TYPES)
    rows = db.sql("select day, price, share from t order by id")
    assert [(str(day), Decimal(str(price)), Decimal(str(share))) for day, price, share in rows] == [
        ("2024-01-31", 1200, Decimal("0.12")),
        ("2024-02-01", Decimal("-4.25"), Decimal("7.5e-10")),
        ("2024-02-02", 5, 1),
    ]
    seen = db.column("select seen from t where id = 1" if not db.url.endswith("duckdb") else "select seen::text from t")
    assert instant(seen[0]) == datetime(2024, 1, 31, 9, 30, 0, 250000, UTC)
    [(line, reason, _)] = db.rejects()
    assert line == 3 and "no such day" in reason


def test_an_existing_table_keeps_its_types(db):
    db.sql("create table t (day varchar(10), price integer)")
    types = {"day": "date:%Y%m%d", "price": "decimal:money"}
    db.load("day;price\n20240131;1.200,00 €\n20240201;4,25 €\n", type=types)
    assert db.sql("select day, price from t") == [("2024-01-31", 1200)]
    assert "it has a fraction; --widen" in db.rejects()[0][1]

    db.load("day;price\n20240202;(0,5 €)\n", name="next.csv", type=types, widen=True)
    assert float(db.column("select min(price) from t")[0]) == -0.5


def test_a_column_that_cannot_hold_what_is_read_is_refused(db):
    db.sql("create table t (day integer)")
    with pytest.raises(Refused, match="day=date:%Y%m%d"):
        db.load("day\n20240131\n", type={"day": "date:%Y%m%d"})
    assert db.sql("select * from t") == []
