"""`ladle.load(source, sink)`."""

import gzip
import itertools
import json
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pytest

import ladle
from ladle.home import home
from ladle.load import admin
from tests.support.databases import numbered


class Recorder(ladle.Sink):
    """Keeps every call. It fails in those whose numbers it is given, after it has taken the rows."""

    name = "recorder"

    def __init__(self, batch_size=7, fail_in=(), error=OSError):
        self.batch_size, self.fail_in, self.error, self.calls = batch_size, fail_in, error, []

    def write(self, batch):
        self.calls.append((batch.key, batch.rows))
        for index, row in enumerate(batch.rows):
            if row.get("name") == "bad":
                batch.reject(index, "not that one")
        if len(self.calls) in self.fail_in:
            raise self.error("the answer was lost")

    def ids(self):
        return ids_by_key(self.calls)


def ids_by_key(calls):
    """What a receiver has that passes over a key that it has seen."""
    stored = {}
    for key, rows in calls:
        assert stored.setdefault(key, rows) == rows
    return [row["id"] for rows in stored.values() for row in rows]


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "in.csv").write_text(numbered(100))
    return path


@pytest.mark.parametrize("size", [1, 7, 100, 1000])
def test_batches_have_the_sinks_size_however_the_file_is_cut(file, size):
    assert ladle.load(file, sink := Recorder(size), batch_size=90).written == 100
    assert sink.ids() == list(range(100))
    assert {len(rows) for _, rows in sink.calls[:-1]} <= {size}


def test_values_have_pythons_types(file):
    file.write_text('n,price,zip,day,at,more\n1,0.10,00501,2024-01-31,2024-01-01T02:00:00+02:00,"{""a"": 1}"\n2,,,,,\n')
    ladle.load(file, sink := Recorder(), type={"more": "json"})
    [(_, [first, second])] = sink.calls
    at, day = datetime(2024, 1, 1, tzinfo=UTC), date(2024, 1, 31)
    assert first == {"n": 1, "price": Decimal("0.10"), "zip": "00501", "day": day, "at": at, "more": {"a": 1}}
    assert second == dict.fromkeys(first) | {"n": 2}


def test_a_file_is_delivered_once_to_each_name_and_later_its_tail(file):
    ladle.load(file, sink := Recorder())
    moved = file.rename(file.with_name("moved.csv"))
    assert ladle.load(moved, sink).written == 0
    moved.write_text(numbered(110))
    ladle.load(moved, sink)
    assert sink.ids() == list(range(110))
    sink.name = "Recorder"
    assert ladle.load(moved, sink).written == ladle.load(moved, sink, again=True).written == 110
    assert sink.ids() == list(range(110)) * 3


@pytest.mark.parametrize("call", [1, 2, 14, 15])
def test_a_batch_in_doubt_comes_again_as_it_was_whatever_else_changes(file, call):
    tickets = itertools.count()

    def unsteady(row):
        return row | {"ticket": next(tickets)}

    with pytest.raises(OSError, match="was lost"):
        ladle.load(file, sink := Recorder(fail_in=[call]), batch_size=90, transform=unsteady)
    sink.batch_size = 10
    file.write_text(numbered(120))
    assert ladle.load(file, sink, memory="1GB", transform=unsteady).written == 120
    assert sink.calls[call] == sink.calls[call - 1]
    assert sink.ids() == list(range(120))


def test_a_batch_that_is_too_large_for_the_receiver_can_be_cut_anew(file):
    with pytest.raises(OSError, match="was lost"):
        ladle.load(file, Recorder(50, fail_in=[1]))
    ladle.load(file, sink := Recorder(10), resume_changed=True)
    assert (len(sink.calls), sink.ids()) == (10, list(range(100)))


def test_a_load_that_starts_over_leaves_no_rows_in_the_outbox(file):
    with pytest.raises(OSError, match="lost"):
        ladle.load(file, Recorder(fail_in=[2]))
    file.write_text("id,name\n500,other\n")
    assert ladle.load(file, Recorder(), again=True).written == 1
    [state] = home("sinks").glob("recorder-*.db")
    with closing(sqlite3.connect(state)) as db:
        assert db.execute("select count(*) from _ladle_outbox").fetchone() == (0,)


def test_a_lost_connection_is_tried_again(file):
    assert ladle.load(file, sink := Recorder(fail_in=[1, 2, 9], error=ladle.ConnectionLost)).written == 100
    assert (len(sink.calls), sink.ids()) == (18, list(range(100)))


KILLED = """
import json, os, sys, ladle
class Log(ladle.Sink):
    name, batch_size, calls = "log", 7, 0
    def write(self, batch):
        print(json.dumps([batch.key, batch.rows]), flush=True)
        self.calls += 1
        if self.calls == 6:
            os.kill(os.getpid(), 9)
ladle.load(sys.argv[1], Log(), batch_size=int(sys.argv[2]))
"""


def test_keys_outlive_kills(file):
    runs = [
        subprocess.run([sys.executable, "-c", KILLED, file, size], stdout=subprocess.PIPE)
        for size in ("60", "999", "90")
    ]
    assert [run.returncode for run in runs] == [-signal.SIGKILL, -signal.SIGKILL, 0]
    assert ids_by_key(json.loads(line) for run in runs for line in run.stdout.splitlines()) == list(range(100))


def test_a_bad_file_delivers_nothing_and_lets_the_others_go(file):
    (cut := file.with_name("cut.csv.gz")).write_bytes(gzip.compress(numbered(100, 50_000).encode())[:-9])
    with pytest.raises(ladle.BadFile, match="1 of 2 files failed"):
        ladle.load([cut, file], sink := Recorder(), batch_size=10_000)
    assert sink.ids() == list(range(100))


@pytest.mark.parametrize("text", ["id,name\n", "id,name\nword,a\n"])
def test_a_file_with_no_rows_makes_no_call(file, text):
    file.write_text(text)
    assert ladle.load(file, sink := Recorder(), type={"id": "integer"}).rejected == text.count("word")
    assert not sink.calls


def test_rejected_rows_keep_their_line_and_text_and_count_towards_the_limit(file):
    file.write_text("id,name\nragged\n" + "".join(f"{n},{'a' if n % 10 else 'bad'}\n" for n in range(50)))
    with pytest.raises(ladle.BadFile, match="max_rejects"):
        ladle.load(file, sink := Recorder(), max_rejects=2, batch_size=60)
    summary = ladle.load(file, sink)
    assert (summary.written, summary.rejected, len(sink.calls)) == (45, 6, 8)
    found = [(reject.line, reject.raw, reject.reason) for reject in admin.rejects(summary.destination)]
    assert found[1:] == [(n + 3, f"{n},bad", "not that one") for n in range(0, 50, 10)]


def test_a_batch_that_cannot_fit_in_memory_is_refused(file):
    file.write_text(numbered(2000, name="x" * 5000))
    with pytest.raises(ladle.Refused, match="batch_size"):
        ladle.load(file, Recorder(2000), memory="150MB")
    assert ladle.load(file, Recorder(100), memory="150MB").written == 2000


@pytest.mark.parametrize(
    ("attributes", "options", "said"),
    [
        ({"name": None}, {}, "a name"),
        ({"name": "https://example.com/?token=1"}, {}, "a name"),
        ({"batch_size": 0}, {}, "batch_size"),
        ({}, {"mode": "replace"}, "mode"),
        ({}, {"atomic": True}, "atomic"),
    ],
)
def test_wrong_usage_is_named(file, attributes, options, said):
    vars(sink := Recorder()).update(attributes)
    with pytest.raises(ladle.UsageError, match=said):
        ladle.load(file, sink, **options)


def test_the_example_in_the_docs_runs(tmp_path, monkeypatch):
    example = re.search(
        r"```python\n(.*?)```", Path(__file__).parents[2].joinpath("docs/reference/sinks.md").read_text(), re.S
    )[1]
    monkeypatch.chdir(tmp_path)
    Path("contacts.csv").write_text("name,email\nAna,ana@example.com\nBo,\n")
    exec(example, {})
    assert [path.read_text() for path in Path("outgoing").iterdir()] == [
        '[{"name": "Ana", "email": "ana@example.com"}]'
    ]


async def never_awaited(self, batch):
    yield


def never_iterated(self, batch):
    yield


@pytest.mark.parametrize("write", [never_awaited, never_iterated, lambda *both: never_iterated(*both), None])
def test_a_write_that_would_not_run_is_refused_before_any_row_counts(tmp_path, write):
    (path := tmp_path / "in.csv").write_text("id\n1\n")
    with pytest.raises(ladle.UsageError, match="does not run"):
        ladle.load(path, type("Out", (ladle.Sink,), {"name": "out", "write": write})())
    got = []
    ladle.load(path, type("Out", (ladle.Sink,), {"name": "out", "write": lambda _, batch: got.extend(batch.rows)})())
    assert got == [{"id": 1}]
