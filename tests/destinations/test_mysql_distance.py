"""At a distance, many batches share one LOAD DATA and one commit."""

from itertools import count

import pytest

from ladle.destinations.sql import connection
from tests.contract.places import MySQL
from tests.support import killing
from tests.support.databases import numbered

ROWS, NAME = 40_000, "x" * 100
SMALL_BATCHES = {"memory": "125MB"}


@pytest.fixture(params=["mariadb_server", "mysql_server"])
def far(request, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "_FAR_SECONDS", 0)
    db = MySQL(request.getfixturevalue(request.param), tmp_path)
    db.sql("set global local_infile = 1")
    return db


def test_statements_do_not_grow_with_the_batches(far, monkeypatch):
    steps = count()
    killing.before_each_step(steps.__next__, far.url, patch=monkeypatch.setattr)
    assert far.load(numbered(ROWS, name=NAME), **SMALL_BATCHES).written == ROWS
    assert far.ids() == list(range(ROWS))
    assert next(steps) < 30


@pytest.mark.parametrize(("column", "bad"), [("varchar(100)", "y" * 101), (f"enum('{NAME}')", "1")])
def test_a_row_that_does_not_fit_in_the_middle_of_a_span_is_found(far, column, bad):
    far.sql(f"create table t (id bigint primary key, name {column})")
    text = numbered(ROWS, name=NAME).replace(f"\n20000,{NAME}", f"\n20000,{bad}").replace("\n30000,", "\n5,")
    far.load(text, **SMALL_BATCHES)
    assert [line for line, *_ in far.rejects()] == [20_002, 30_002]
    assert far.ids() == [id_ for id_ in range(ROWS) if id_ not in (20_000, 30_000)]
