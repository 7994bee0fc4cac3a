"""Sources that hold more than one kind of thing: columns of mixed types, and files for several tables."""

from decimal import Decimal

import pytest

import ladle
from ladle.errors import Refused, Stopped
from ladle.load.inspect import inspect
from ladle.options import Options
from ladle.report import Watcher
from tests.sources.packing import tarred
from tests.support.databases import Listener, numbered


@pytest.mark.parametrize("batch_size", [1, 1000])
def test_a_real_of_sqlite_keeps_its_point_among_decimal_commas(sqlite, batch_size):
    sqlite.sql(
        "create table s (id integer primary key, price real)",
        "insert into s values (1, 1.234), (2, '1.000,5'), (3, '2,5'), (4, 0.5), (5, null)",
    )
    batches = ladle.read(sqlite.url, from_table="s", type={"price": "decimal"}, decimal_mark=",", batch_size=batch_size)
    prices = [row["price"] for batch in batches for row in batch.rows]
    assert prices == [*map(Decimal, ["1.234", "1000.5", "2.5", "0.5"]), None]


def test_a_table_for_each_member_night_after_night(db):
    def night(number, **members):
        files = {f"{name}.csv": numbered(*ids, name=f"n{number}").encode() for name, ids in members.items()}
        return db.file(tarred(files), f"in/export-{number}.tar").parent

    options = {"table": "{name}", "mode": "upsert", "key": ["id"]}
    db.load_files(night(1, order=(0, 3), parts=(0, 2)), **options)
    folder = night(2, order=(2, 5), people=(0, 1))
    found = inspect(str(folder), db.url, Options.parse(options), Watcher())
    forecast = [(each.inserted, each.updated) for each in found if each.inserted is not None]
    tables = db.load_files(folder, **options).by_table()
    assert [(each.inserted, each.updated) for each in tables] == forecast == [(2, 1), (0, 0), (1, 0)]
    assert (db.ids("parts"), db.ids("people")) == ([0, 1], [0])


@pytest.fixture
def changing_view(sqlite):
    """Each query gives every row another value, as now() does."""
    sqlite.sql(
        "create table s as with n(id) as (select 0 union all select id + 1 from n where id < 299) select id from n",
        "create view v as select id, id / 3 as day, random() as read_at from s",
    )
    return sqlite


@pytest.mark.parametrize("order_by", ["id", "day"])
def test_a_view_whose_values_change_with_each_query_gives_each_row_once(changing_view, duckdb, order_by):
    options = {"from_table": "v", "order_by": order_by, "batch_size": 2000}
    with pytest.raises(Stopped):
        duckdb.load_files(changing_view.url, watcher=Listener(100), **options)
    duckdb.load_files(changing_view.url, **options)
    assert duckdb.ids() == list(range(300))


def test_such_a_view_is_not_appended_to_by_since(changing_view, duckdb):
    duckdb.load_files(changing_view.url, from_table="v", since="day")
    with pytest.raises(Refused, match="no telling"):
        duckdb.load_files(changing_view.url, from_table="v", since="day")
    duckdb.load_files(changing_view.url, from_table="v", since="day", mode="add-missing", key="id")
    assert duckdb.ids() == list(range(300))


def test_a_virtual_table_has_no_hidden_columns(sqlite):
    sqlite.sql("create virtual table s using fts5(word)", "insert into s values ('a'), ('a')")
    [batch] = ladle.read(sqlite.url, from_table="s", order_by=["word"])
    assert batch.rows == [{"word": "a"}] * 2
