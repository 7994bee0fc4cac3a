import datetime as dt
import json

import pytest
import sqlalchemy as sa

import ladle
from ladle.bounded import Outcome, Stop, StuckCursor, sql

events = sa.Table(
    "events",
    sa.MetaData(),
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("at", sa.DateTime),
    sa.Column("name", sa.Text),
    sa.Column("expired", sa.Boolean),
)
NAMES = ["", "a", "B", "c", "D", "é", "f", "G", "h", "I"]


@pytest.fixture(autouse=True)
def ten_events(engine):
    events.create(engine)
    rows = [{"id": n, "at": dt.datetime(2024, 1, 9 - n // 4), "name": NAMES[n], "expired": True} for n in range(10)]
    execute(engine, events.insert().values(rows))


def execute(engine, statement):
    with engine.begin() as connection:
        connection.execute(statement)


def ids_left(engine):
    with engine.connect() as connection:
        return sorted(connection.scalars(sa.select(events.c.id)))


def ids_of(pages):
    return [row.id for page in pages for row in page.rows]


@pytest.mark.parametrize("key", ["id", "name"])
def test_pages_start_at_zero_or_the_empty_string(engine, key):
    pages = list(sql.keyset_pages(engine, sa.select(events), key, size=1))
    assert not pages[0].cursor
    assert sorted(ids_of(pages)) == list(range(10))


def test_tied_timestamps_are_told_apart_by_the_id_also_on_resume(engine):
    pages = list(sql.keyset_pages(engine, sa.select(events), ["at", "id"], size=3))
    assert ids_of(pages) == [8, 9, 4, 5, 6, 7, 0, 1, 2, 3]
    assert ids_of(sql.keyset_pages(engine, sa.select(events), ["at", "id"], after=pages[0].cursor)) == ids_of(pages[1:])


def test_a_cursor_survives_json(engine):
    first, *rest = sql.keyset_pages(engine, sa.select(events), ["name", "id"], size=3)
    after = json.loads(json.dumps(first.cursor))
    assert ids_of(sql.keyset_pages(engine, sa.select(events), ["name", "id"], after=after)) == ids_of(rest)


@pytest.mark.parametrize("size", [1, 5])
def test_tied_timestamps_alone_are_refused_also_across_the_end_of_a_page(engine, size):
    with pytest.raises(StuckCursor, match=r"twice|several rows"):
        list(sql.keyset_pages(engine, sa.select(events), "at", size=size))


def test_null_keys_are_refused_wherever_the_database_sorts_them(engine):
    execute(engine, events.insert().values(id=10))
    with pytest.raises(StuckCursor, match="null"):
        sql.keyset_pages(engine, sa.select(events), "name", size=3)
    assert len(ids_of(sql.keyset_pages(engine, sa.select(events).where(events.c.expired), "name"))) == 10


def test_rows_added_or_deleted_between_pages_shift_nothing(engine):
    pages = sql.keyset_pages(engine, sa.select(events), "id", size=3)
    assert next(pages).cursor == 2
    execute(engine, events.delete().where(events.c.id.in_([0, 2, 5])))
    execute(engine, events.insert().values([{"id": -1}, {"id": 10}]))
    assert ids_of(pages) == [3, 4, 6, 7, 8, 9, 10]


def test_select_by_ids_stops_querying_at_the_cap(engine):
    statements = []
    sa.event.listen(engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    found = sql.select_by_ids(engine, sa.select(events), "id", [1, 2, 2, 1, *range(3, 99)], size=2, max_rows=3)
    assert (len({row.id for row in found.rows}), found.outcome) == (3, Outcome.CAPPED)
    assert ["LIMIT" in statement for statement in statements] == [True, True]


def test_delete_takes_only_eligible_rows_over_two_runs(engine):
    names = []
    options = {"size": 2, "max_rows": 5, "columns": [events.c.name]}
    for deleted, outcome in ((5, Outcome.CAPPED), (3, Outcome.FINISHED)):
        result = sql.delete_where(
            engine, events, events.c.id < 8, side_effect=lambda rows: names.extend(row.name for row in rows), **options
        )
        assert (result.deleted, result.outcome) == (deleted, outcome)
    assert (names, ids_left(engine)) == (NAMES[:8], [8, 9])


def test_a_row_restored_before_the_delete_is_spared(engine):
    def restore(_rows):
        execute(engine, events.update().where(events.c.id == 1).values(expired=False))

    result = sql.delete_where(engine, events, events.c.expired, side_effect=restore, size=4)
    assert (result.deleted, result.spared, result.outcome, ids_left(engine)) == (9, 1, Outcome.FINISHED, [1])


def test_a_failed_side_effect_keeps_its_rows(engine):
    result = sql.delete_where(engine, events, events.c.expired, side_effect=lambda rows: 1 / rows[0].id, size=4)
    assert (result.deleted, result.failed, ids_left(engine)) == (6, 4, [0, 1, 2, 3])


def test_a_failed_select_is_reported(engine):
    result = sql.delete_where(engine, events, sa.text("no_such_column"))
    assert (result.stop, result.outcome) == (Stop.SELECT_FAILED, Outcome.FAILED)


def test_a_condition_in_text_cannot_reach_past_its_batch(engine):
    result = sql.delete_where(engine, events, sa.text("id < 5 or id > 7"), size=2, max_rows=2)
    assert (result.deleted, ids_left(engine)) == (2, list(range(2, 10)))


def test_delete_by_a_key_of_two_columns(engine):
    columns = sa.Column("a", sa.Integer, primary_key=True), sa.Column("b", sa.Text, primary_key=True)
    pairs = sa.Table("pairs", sa.MetaData(), *columns)
    pairs.create(engine)
    execute(engine, pairs.insert().values([(a, b) for a in range(3) for b in "xyz"]))
    assert sql.delete_where(engine, pairs, pairs.c.b != "y", size=4).deleted == 6


def test_a_table_without_a_primary_key_is_refused(engine):
    with pytest.raises(ValueError, match="primary key"):
        sql.delete_where(engine, sa.Table("heap", sa.MetaData(), sa.Column("a", sa.Integer)), sa.true())


def made_by_ladle(engine, **options):
    hours = [number // 3 for number in range(10)]
    rows = [
        {"id": number, "at": dt.datetime(2024, 1, 1, hour), "seen": dt.datetime(2024, 1, 1, hour, tzinfo=dt.UTC)}
        for number, hour in enumerate(hours)
    ]
    ladle.load(rows, engine.url.render_as_string(hide_password=False), table="made", **options)
    return sa.Table("made", sa.MetaData(), autoload_with=engine)


@pytest.mark.parametrize("time", ["at", "seen"])
def test_a_table_of_ladle_is_paged_by_its_times(engine, time):
    query = sa.select(made_by_ladle(engine))
    pages = list(sql.keyset_pages(engine, query, [time, "id"], size=2))
    assert ids_of(pages) == list(range(10))
    saved = dt.datetime.fromisoformat(pages[0].cursor[0].isoformat()), pages[0].cursor[1]
    assert ids_of(sql.keyset_pages(engine, query, [time, "id"], after=saved)) == list(range(2, 10))


@pytest.mark.parametrize(("options", "key"), [({"mode": "upsert", "key": "at,id"}, None), ({}, "id")])
def test_rows_of_a_table_of_ladle_are_deleted_by_a_key(engine, options, key):
    made_by_ladle(engine, **options)
    table = sql.reflect(engine, "made")
    result = sql.delete_where(engine, table, table.c.at < dt.datetime(2024, 1, 1, 2), key=key, size=2)
    assert (result.outcome, result.deleted) == (Outcome.FINISHED, 6)


def test_a_key_that_repeats_deletes_no_row_that_the_side_effect_missed(engine):
    table, seen = made_by_ladle(engine), []
    result = sql.delete_where(engine, table, table.c.id < 3, key="at", size=1, side_effect=seen.extend)
    assert (result.outcome, result.deleted, len(seen)) == (Outcome.FAILED, 0, 1)
    with pytest.raises(ValueError, match="'id', 'at', 'seen'"):
        sql.delete_where(engine, table, table.c.id < 3, key="nope")
