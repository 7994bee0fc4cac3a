"""At a distance, many batches share one COPY and one commit."""

import socket
import time
from contextlib import suppress
from itertools import count

import pytest

from ladle.errors import Stopped
from ladle.load import staged
from tests.support import killing
from tests.support.databases import Listener, numbered
from tests.support.postgres import Relay, pooled

ROWS, NAME = 40_000, "x" * 100
SMALL_BATCHES = {"memory": "135MB"}
KEYED = "create table t (id bigint primary key, name text check (name <> 'bad'))", "insert into t values (-1, 'a')"


class SlowRelay(Relay):
    def _pass_on(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 20):
                time.sleep(0.003)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


@pytest.fixture
def far(postgres):
    with SlowRelay(postgres) as relay:
        yield relay.db


def rows_by_commit(db):
    return db.column("select count(*) from t where id >= 0 group by xmin::text order by min(id)")


@pytest.mark.parametrize("statements", [["select"], KEYED], ids=["new", "existing"])
def test_commits_start_with_one_batch_and_double(postgres, far, statements):
    postgres.sql(*statements)
    assert far.load(numbered(ROWS, name=NAME), **SMALL_BATCHES).written == ROWS
    first, second, third, *_ = rows_by_commit(postgres)
    assert (round(second / first), round(third / first)) == (2, 4)
    assert postgres.ids()[-ROWS:] == list(range(ROWS))


def test_rows_that_the_table_rejects_in_the_middle_of_a_span_are_found(postgres, far):
    postgres.sql(*KEYED)
    text = numbered(ROWS, name=NAME).replace(f"\n20000,{NAME}", "\n20000,bad").replace("\n30000,", "\n5,")
    summary = far.load(text + "x,y\n", **SMALL_BATCHES)
    assert (summary.written, [line for line, *_ in postgres.rejects()]) == (ROWS - 2, [20_002, 30_002, ROWS + 2])
    assert postgres.ids() == [id_ for id_ in range(-1, ROWS) if id_ not in (20_000, 30_000)]


def test_the_format_of_the_copy_may_change_within_a_span(postgres, far):
    postgres.sql("create table t (id bigint, name inet)")
    text = "id,pad,name\n" + "".join(f"{n},{NAME},{'::1' if n % 9000 == 8999 else ''}\n" for n in range(ROWS))
    far.load(text, exclude=["pad"], **SMALL_BATCHES)
    assert postgres.sql("select count(distinct id), count(*), count(name) from t") == [(ROWS, ROWS, 4)]


def test_a_stopped_load_continues(postgres, far):
    postgres.sql(*KEYED)
    file = postgres.file(numbered(ROWS, name=NAME))
    with pytest.raises(Stopped):
        far.load_files(file, watcher=Listener(stop_at=1), **SMALL_BATCHES)
    far.load_files(file, **SMALL_BATCHES)
    assert postgres.ids() == list(range(-1, ROWS))


def test_it_works_behind_a_pooler(postgres):
    with pooled(postgres, 2) as behind, SlowRelay(behind) as relay:
        relay.db.load(numbered(ROWS, name=NAME), **SMALL_BATCHES)
    assert postgres.ids() == list(range(ROWS))


def test_each_row_lands_once_through_kills(postgres, far):
    postgres.sql(*KEYED[:1], "alter table t drop constraint t_pkey", *KEYED[1:])
    file, partial = postgres.file(numbered(ROWS, name=NAME)), set()
    for step in count(1):
        killed = killing.was_killed(far, [file], step, **SMALL_BATCHES)
        ids = postgres.ids()
        assert ids == list(range(-1, len(ids) - 1)), step
        if not killed:
            break
        partial.add(len(ids))
    assert (len(ids), len(partial) > 2) == (ROWS + 1, True)


def test_a_sequence_moves_past_the_ids_of_a_span_under_a_foreign_key(postgres, far):
    postgres.sql("create table names (name text primary key)", f"insert into names values ('{NAME}')")
    postgres.sql("create table t (id serial, name text references names)")
    far.load(numbered(ROWS, name=NAME), **SMALL_BATCHES)
    first, second, *_ = rows_by_commit(postgres)
    assert (round(second / first), postgres.column("insert into t default values returning id")) == (2, [ROWS])


def test_rows_that_a_trigger_drops_in_a_span_count_as_skipped(postgres, far):
    drop = "begin if new.id = 30000 then return null; end if; return new; end"
    postgres.sql(
        "create table t (id bigint, name text)",
        f"create function drop_one() returns trigger language plpgsql as '{drop}'",
        "create trigger drop_one before insert on t for each row execute function drop_one()",
    )
    summary = far.load(numbered(ROWS, name=NAME), **SMALL_BATCHES)
    assert (summary.written, summary.skipped, len(postgres.ids())) == (ROWS - 1, 1, ROWS - 1)


def test_an_upsert_is_staged_unless_it_was_begun_batch_by_batch(postgres, far, monkeypatch):
    monkeypatch.setattr(staged, "_STAGED_UPSERT_BYTES", range(10**9))
    postgres.sql(*KEYED)
    upsert = {"mode": "upsert", "key": "id", **SMALL_BATCHES}
    far.load(numbered(ROWS, name=NAME), **upsert)
    assert rows_by_commit(postgres) == [ROWS]
    file = postgres.file(numbered(ROWS, name=NAME.upper()))
    with pytest.raises(Stopped):
        postgres.load_files(file, watcher=Listener(stop_at=1), **upsert)
    assert far.load_files(file, **upsert).counts.updated == ROWS
    assert len(rows_by_commit(postgres)) > 1
