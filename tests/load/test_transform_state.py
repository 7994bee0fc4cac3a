"""A transform may get a record more than once, so one that remembers records would lose them."""

import pyarrow as pa
import pytest

import ladle
from ladle.errors import UsageError
from tests.support.databases import numbered


def first_of_each_id(from_id=0):
    def transform(row):
        if int(row["id"]) < from_id or row["id"] in seen:
            return None
        seen.add(row["id"])
        return row

    seen = set()
    return transform


@pytest.mark.parametrize("from_id", [0, 5, 19_000])
def test_a_load_refuses_it_wherever_its_first_row_is(sqlite, from_id):
    with pytest.raises(UsageError, match="kept other rows"):
        sqlite.load(numbered(20_000), transform=first_of_each_id(from_id))
    assert not sqlite.sql("select 1 from sqlite_master where name = 't'")


def test_a_read_and_a_batch_transform_are_checked_too(sqlite):
    with pytest.raises(UsageError, match="kept other rows"):
        next(ladle.read(sqlite.file(numbered(5)), transform=first_of_each_id()))
    keeps = first_of_each_id()
    with pytest.raises(UsageError, match="kept other rows"):
        sqlite.load(
            numbered(5), batch_transform=lambda rows: rows.filter(pa.array(map(bool, map(keeps, rows.to_pylist()))))
        )


def test_the_mode_that_the_error_names_keeps_the_first_record_of_each_key(sqlite):
    sqlite.load("id,name\n1,a\n2,b\n1,c\n", mode="add-missing", key="id")
    assert sqlite.sql("select * from t order by id") == [(1, "a"), (2, "b")]


def test_a_transform_may_fill_the_same_dict_for_each_row(sqlite):
    shared = {}
    sqlite.load(numbered(5), transform=lambda row: shared.update(row) or shared)
    assert sqlite.ids() == list(range(5))
