"""`infinity` as a date, which PostgreSQL and DuckDB hold, and which often ends a row's period of validity."""

import pytest

from ladle.errors import Refused
from tests.contract.test_forecast import inspected
from tests.contract.test_table_sources import make

COLUMNS = "id integer primary key, day date, local timestamp, instant timestamptz"
TEXT = (
    "id,day,local,instant\n"
    "1,2024-01-31,2024-01-31 10:00:00,2024-01-31 10:00:00+00\n"
    "2,infinity,Infinity,infinity\n"
    "3,-infinity,-infinity, -infinity\n"
)


@pytest.fixture(params=["postgres", "duckdb"])
def db(request):
    return request.getfixturevalue(request.param)


def ids_at(db, value):
    return db.column(f"select id from t where day = '{value}' and local = '{value}' and instant = '{value}'")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 1},
        {"mode": "replace"},
        {"mode": "replace", "within": ["day"]},
        {"mode": "add-missing"},
        {"mode": "upsert", "key": ["id"], "newer_by": "instant"},
    ],
)
def test_an_existing_column_takes_it(db, options):
    db.sql(f"create table t ({COLUMNS})")
    assert db.load(TEXT, **options).written == 3
    assert (ids_at(db, "infinity"), ids_at(db, "-infinity")) == ([2], [3])


def test_rows_that_have_it_are_found_in_the_table(db):
    db.sql(f"create table t ({COLUMNS.replace('primary key', '')})")
    db.load(text := TEXT + "".join(f"{number},infinity,infinity,infinity\n" for number in range(4, 50)))
    with pytest.raises(Refused):
        db.load(text.replace("infinity", "INFINITY"), "respelled.csv")


def test_inspect_shows_it(db, file):
    db.sql(f"create table t ({COLUMNS})")
    file.write_text(TEXT)
    assert inspected(db, file).first_rows[2] == ["3", "-infinity", "-infinity", "-infinity"]


def test_a_copy_of_a_table_keeps_its_types(postgres, db):
    make(postgres, COLUMNS, [(1, "infinity", "infinity", "infinity"), (2, "2024-01-31", None, "-infinity")])
    assert db.load_files(postgres.url, from_table="s").written == 2
    assert db.column("select id from t where isfinite(day) and not isfinite(instant)") == [2]
    assert ids_at(db, "infinity") == [1]


def test_in_other_databases_it_is_a_reject(sqlite):
    sqlite.sql(f"create table t ({COLUMNS})")
    assert sqlite.load(TEXT).rejected == 2
