"""A PostgreSQL table whose key's first values can be numbered, which is read on two connections."""

import random
from itertools import accumulate, islice
from uuid import UUID

import pytest

from ladle.errors import Stopped
from ladle.read.table.paging import Pager, Place
from ladle.read.table.stripes import Stripes
from tests.contract.test_odd_tables import pager_of
from tests.contract.test_table_sources import copy, insert, load, make  # noqa: F401
from tests.support.databases import Listener
from tests.support.postgres import as_new_role, until

PAGE_BYTES = 2000


def pages_of(db, page_bytes=PAGE_BYTES, **options):
    database, pager = pager_of(db, **options)
    with database as source:
        yield from Stripes(pager, source, page_bytes, max_pages=4).pages(Place([]))


def keys_of(pages):
    return [key for page in pages for key in page.keys[0].to_pylist()]


@pytest.mark.parametrize("seed", range(8))
def test_each_row_comes_once_and_in_order_however_keys_and_sizes_are_spread(postgres, seed):
    dice, steps, sizes = random.Random(seed), [], []
    for _ in range(12):
        most, size = dice.choice([1, 1, 3, 10**6]), dice.choice([1, 1, 30, 3000])
        steps += [dice.choice([1, 10**15]), *(dice.randint(1, most) for _ in range(dice.randrange(600 // size + 9)))]
        sizes += [size] * (len(steps) - len(sizes))
    keys, notes = [*accumulate(steps, initial=-(2**63)), 2**63 - 1], ["x" * size for size in (1, *sizes, 1)]
    make(postgres, "id bigint primary key, note text", list(zip(keys, notes, strict=True)))
    pages = list(pages_of(postgres))
    assert keys_of(pages) == keys
    assert all(len(page) == 1 or page.nbytes < 3 * PAGE_BYTES for page in pages)


@pytest.mark.parametrize("rows", range(100, 300, 25))
def test_keys_may_be_spread_over_all_of_64_bits(postgres, rows):
    keys = list(range(-(2**63), 2**63, 2**64 // rows))
    make(postgres, "id bigint primary key, n bigint", [(key, 0) for key in keys])
    assert keys_of(pages_of(postgres)) == keys


@pytest.fixture
def stripes(monkeypatch):
    """The stripes that were asked for."""
    asked, stripe = [], Pager.stripe
    monkeypatch.setattr(Pager, "stripe", lambda *args: asked.append(args) or stripe(*args))
    return asked


@pytest.mark.parametrize("kind", ["uuid", "order_id"])
@pytest.mark.parametrize("bits", [12, 70, 128])
def test_uuids_are_read_in_stripes_however_close_they_are(postgres, stripes, kind, bits):
    dice = random.Random(bits)
    numbers = {0, 2**128 - 1, *(2**127 ^ dice.getrandbits(bits) for _ in range(2000))}
    keys = [str(UUID(int=number)) for number in sorted(numbers)]
    postgres.sql("create domain order_id as uuid")
    make(postgres, f"id {kind} primary key", [(key,) for key in dice.sample(keys, len(keys))])
    pages = list(pages_of(postgres))
    assert keys_of(pages) == [key for page in pages for key in page.values[0].to_pylist()] == keys
    assert len(stripes) > 10


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamp(0)", "timestamptz", "timestamptz(3)"])
@pytest.mark.parametrize("ends", [(), ("-infinity", "0044-03-15 BC"), ("12000-01-01",), ("infinity",)])
def test_times_are_read_in_stripes_as_far_as_they_are_in_the_calendar(postgres, stripes, kind, ends):
    make(postgres, f"at {kind} primary key, n serial")
    step = "1 day 1.23456 seconds" if kind == "date" else "1.23456 seconds"
    postgres.sql(
        f"insert into s select timestamp '1969-12-31 23:30' + n * interval '{step}' from generate_series(1, 3000) n"
    )
    for end in ends:
        postgres.sql(f"insert into s values ('{end}')")
    found = [n for page in pages_of(postgres) for n in page.values[1].to_pylist()]
    assert found == postgres.column("select n from s order by at")
    assert bool(stripes) == (len(ends) != 1)


@pytest.mark.parametrize("seed", range(6))
def test_rows_that_share_the_keys_first_value_come_once_and_in_order(postgres, stripes, seed):
    dice = random.Random(seed)
    counts = [dice.choice([150, 700]) if dice.random() < 0.01 else dice.randrange(4) for _ in range(3000)]
    keys = [(order, line) for order, count in enumerate(counts) for line in range(count)]
    make(postgres, "id integer, line integer, primary key (id, line)", keys)
    pages = list(pages_of(postgres))
    assert [key for page in pages for key in zip(*(each.to_pylist() for each in page.keys), strict=True)] == keys
    assert max(page.nbytes for page in pages) < 2 * PAGE_BYTES
    assert stripes


def test_rows_are_read_in_stripes_as_they_are_stored_also_around_empty_blocks(postgres, stripes):
    make(postgres, "n integer, note text", [(n, "x" * (n % 700)) for n in range(6000)])
    postgres.sql("delete from s where n between 1000 and 3000 or n % 7 = 0")
    postgres.sql("update s set n = -n where n % 11 = 0")
    pages = pages_of(postgres, 20 * PAGE_BYTES, order_by="ctid")
    assert [n for page in pages for n in page.values[0].to_pylist()] == postgres.column("select n from s order by ctid")
    assert len(stripes) > 10


def test_no_stripe_is_tried_where_few_first_values_fill_a_page(postgres, stripes):
    make(postgres, "id integer, line integer, primary key (id, line)", [divmod(n, 100) for n in range(5000)])
    assert (len(keys_of(pages_of(postgres))), stripes) == (5000, [])


def test_pages_grow_again_after_some_large_rows(postgres):
    make(postgres, "id integer primary key, note text", [(key, "x" * 150 * (key < 50)) for key in range(3000)])
    assert len(list(pages_of(postgres))) < 60


def test_rows_that_are_added_at_the_end_meanwhile_leave_no_hole(postgres):
    make(postgres, "id smallint primary key", [(key,) for key in range(3000)])
    keys, added = [], 3000
    for page in pages_of(postgres):
        keys += keys_of([page])
        if added < 6000 and keys[-1] > added - 500:
            insert(postgres, [(key,) for key in range(added, added + 700)])
            added += 700
    assert keys == list(range(len(keys)))
    assert len(keys) >= 3000


@pytest.mark.parametrize(("limit", "sessions"), [(1, 1), (9, 2)])
def test_a_second_connection_is_taken_if_the_server_allows_it(postgres, limit, sessions):
    make(postgres, "id integer primary key", [(key,) for key in range(20_000)])
    guest, role = as_new_role(postgres)
    postgres.sql(f"grant select on s to {role}")
    pages = pages_of(guest)
    keys = keys_of([next(pages)])
    postgres.sql(f"alter role {role} connection limit {limit}")
    keys += keys_of(islice(pages, 40))
    until(lambda: postgres.column(f"select count(*) from pg_stat_activity where usename = '{role}'") == [sessions])
    assert keys + keys_of(pages) == list(range(20_000))


@pytest.mark.parametrize("key", ["id", "code", "basket, id"])
def test_a_load_that_is_stopped_between_stripes_continues(postgres, copy, key):  # noqa: F811
    rows = [(3 * n, str(UUID(int=n << 100)), n // 3, n / 4) for n in range(3000)]
    make(postgres, f"id integer, code uuid, basket integer, amount decimal(9,2), primary key ({key})", rows)
    for stop_at in (700, 1900):
        with pytest.raises(Stopped):
            load(postgres, copy, watcher=Listener(stop_at))
    load(postgres, copy)
    assert copy.sql("select count(distinct id), count(*), sum(amount) from t") == [(3000, 3000, sum(range(3000)) / 4)]
    assert load(postgres, copy).counts.written == 0
