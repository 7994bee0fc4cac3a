"""Sinks that are async or concurrent, and those that a flow names."""

import asyncio
import json
import subprocess
import sys
import threading
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ladle
from ladle.destinations.sink.writer import SinkWriter
from ladle.flows.export import export
from ladle.flows.file import find_flow
from ladle.load import admin
from ladle.load.run import load
from ladle.options import Options
from ladle.report import Watcher
from ladle.runs.history.database import open_history
from ladle.runs.history.runs import list_runs
from ladle.runs.worker.reloader import FlowReloader
from ladle.runs.worker.scheduler import fire_schedules
from tests.destinations.test_sink import ids_by_key
from tests.support.databases import numbered


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "in.csv").write_text(numbered(120))
    return path


def test_plain_calls_overlap_up_to_the_concurrency_also_across_the_files_chunks(file):
    class Gathering(ladle.Sink):
        name, batch_size, concurrency = "out", 10, 4
        together, calls = threading.Barrier(4, timeout=30), []

        def write(self, batch):
            self.calls.append((batch.key, batch.rows))
            self.together.wait()

    assert ladle.load(file, sink := Gathering(), batch_size=60).written == 120
    assert sorted(ids_by_key(sink.calls)) == list(range(120))


def test_a_batch_is_not_delivered_until_the_future_that_write_returns_is_done(file):
    class Handing(ladle.Sink):
        name = "out"

        def write(self, batch):
            return pool.submit(lambda: 1 / 0)

    with ThreadPoolExecutor(1) as pool, pytest.raises(ZeroDivisionError):
        ladle.load(file, Handing())


def test_an_async_write_that_would_wait_for_its_own_loop_is_refused(file):
    class Inner(ladle.Sink):
        name = "inner"

        def write(self, batch):
            return asyncio.Future()

    class Outer(ladle.Sink):
        name = "outer"

        async def write(self, batch):
            ladle.load(batch.rows, Inner())

    with pytest.raises(ladle.UsageError, match="to_thread"):
        ladle.load(file, Outer())


def test_async_calls_share_one_loop_over_retries_and_loads_and_beside_the_callers_own(file):
    class Gathering(ladle.Sink):
        name, batch_size, concurrency = "out", 10, 3
        together, loops, running, most = asyncio.Barrier(3), set(), 0, 0
        fails = 3

        async def write(self, batch):
            self.loops.add(asyncio.get_running_loop())
            self.running += 1
            self.most = max(self.most, self.running)
            await asyncio.wait_for(self.together.wait(), 30)
            self.running -= 1
            if self.fails:
                self.fails -= 1
                raise ladle.ConnectionLost("busy")
            batch.reject(0, "not the first")

    async def main():
        return [ladle.load(file, sink, again=True).rejected for _ in range(2)]

    sink = Gathering()
    assert (asyncio.run(main()), len(sink.loops), sink.most) == ([12, 12], 1, 3)


@pytest.mark.parametrize("error", [KeyError, SystemExit, asyncio.CancelledError])
def test_what_an_async_write_raises_reaches_the_caller(file, error):
    async def write(self, batch):
        raise error

    with pytest.raises(error):
        ladle.load(file, type("Out", (ladle.Sink,), {"name": "out", "write": write})())


@settings(max_examples=10)
@given(st.lists(st.tuples(st.integers(1, 30), st.integers(1, 5), st.integers(1, 6), st.integers(30, 900)), max_size=4))
def test_at_most_concurrency_batches_come_again_and_each_as_it_was(tmp_path_factory, attempts):
    class Flaky(ladle.Sink):
        name = (folder := tmp_path_factory.mktemp("flaky")).name

        def write(self, batch):
            with lock:
                calls.append((batch.key, batch.rows))
                if len(calls) == self.fail_in:
                    raise OSError

    (path := Flaky.folder / "in.csv").write_text(numbered(100))
    calls, lock, sink = [], threading.Lock(), Flaky()
    for sink.batch_size, sink.concurrency, fail_in, chunk in [*attempts, (7, 3, -1, 200)]:
        before, sink.fail_in = dict(calls), len(calls) + fail_in if fail_in > 0 else 0
        sent = len(calls)
        try:
            load([str(path)], sink, Options(batch_size=chunk), Watcher())
        except OSError:
            continue
        finally:
            assert sum(key in before for key, _ in calls[sent:]) <= max((each[1] for each in attempts), default=0)
    assert sorted(ids_by_key(calls)) == list(range(100))


def test_a_stop_records_the_calls_in_flight(file):
    class Stopper(ladle.Sink, Watcher):
        name, batch_size, concurrency = "out", 10, 4
        calls, stops = [], True

        def write(self, batch):
            self.calls.append((batch.key, batch.rows))

        def should_stop(self):
            return self.stops and len(self.calls) > 4

    sink = Stopper()
    with pytest.raises(ladle.Stopped):
        load([str(file)], sink, Options(), sink)
    sink.stops = False
    load([str(file)], sink, Options(), sink)
    assert (len(sink.calls), sorted(ids_by_key(sink.calls))) == (12, list(range(120)))


def test_the_calls_in_flight_are_no_more_than_fit_in_memory(file, monkeypatch):
    class Held(ladle.Sink):
        name, batch_size, concurrency = "out", 100, 256

        def write(self, batch):
            assert load_waits.wait(30)

    def record_first(writer, checkpoint, record=SinkWriter._record_first):
        in_flight.append(len(writer._calls))
        load_waits.set()
        return record(writer, checkpoint)

    in_flight, load_waits = [], threading.Event()
    monkeypatch.setattr(SinkWriter, "_record_first", record_first)
    file.write_text(numbered(3_000, name="x" * 5_000))
    assert ladle.load(file, Held(), memory="256MB").written == 3_000
    assert 1 < in_flight[0] == max(in_flight) < 30


@pytest.mark.parametrize("concurrency", [0, 257, 2.0, True])
def test_a_wrong_concurrency_is_named(file, concurrency):
    with pytest.raises(ladle.UsageError, match="from 1 to 256"):
        ladle.load(file, type("Out", (ladle.Sink,), {"name": "out", "write": print, "concurrency": concurrency})())


SINK = """
import json, os, pathlib, ladle
class Out(ladle.Sink):
    name, batch_size, concurrency = "out", 10, 4
    def __init__(self):
        with open("made", "a") as file:
            file.write("x")
    async def write(self, batch):
        with open("calls", "a") as file:
            print(json.dumps([batch.key, batch.rows]), file=file)
        if batch.rows[0]["id"] == 0:
            batch.reject(3, "no")
        if batch.rows[0]["id"] == 60 and not os.path.exists("tried"):
            pathlib.Path("tried").touch()
            {failure}
"""


def command(*words):
    return subprocess.run([sys.executable, "-m", "ladle", *words], capture_output=True, text=True)


def write_flow(failure="pass", keys='sink = "out.py:Out"'):
    Path("out.py").write_text(SINK.format(failure=failure))
    Path("ladle.toml").write_text(f'[flows.f]\nsource = "in.csv"\n{keys}\n')


def test_a_flows_sink_is_restarted_after_a_kill_and_made_only_by_the_load(file):
    write_flow("os.kill(os.getpid(), 9)")
    assert command("submit", "f").returncode == command("worker", "--until-empty").returncode == 0
    assert sorted(ids_by_key(map(json.loads, Path("calls").read_text().splitlines()))) == list(range(120))
    assert [(reject.line, reject.reason) for reject in admin.rejects(find_flow("f").dest())] == [(5, "no")]
    assert Path("made").read_text() == "xx"
    assert tomllib.loads(export(find_flow("f")))["flows"]["f"]["sink"] == f"{file.parent}/out.py:Out"


def test_a_scheduled_sink_gets_each_nights_new_rows_once(file):
    write_flow(keys='sink = "out.py:Out"\nschedule = "0 0 1 1 *"\nschedule_zone = "UTC"\nalert = "none"')
    with open_history() as history:
        flows = FlowReloader(history, Path("ladle.toml").absolute, needs_a_flow=True).current().unattended
        fire_schedules(history, flows)
        for rows in (120, 120, 135):
            file.write_text(numbered(rows))
            history.change("update schedules set due = ?", time.time() - 1)
            fire_schedules(history, flows)
            assert command("worker", "--until-empty").returncode == 0
            calls = map(json.loads, Path("calls").read_text().splitlines())
            assert sorted(row["id"] for _, some in calls for row in some) == list(range(rows))
        assert [run.state for run in list_runs(history)] == ["succeeded"] * 3


def test_any_text_can_be_a_reason_but_only_an_integer_a_row(file):
    class Picky(ladle.Sink):
        name = "out"

        def write(self, batch):
            with pytest.raises(TypeError):
                batch.reject(1.0, "no")
            batch.reject(0, "\ud800" + "x" * 9000)

    [reject] = admin.rejects(ladle.load(file, Picky()).destination)
    assert reject.reason == "\\ud800" + "x" * 1999


@pytest.mark.parametrize("error", ["ValueError", "ladle.BadFile", "SystemExit"])
def test_what_a_flows_sink_raises_is_shown_and_not_stored(file, error):
    write_flow(f"raise {error}('private ' + 'words')")
    failed = command("load", "f")
    assert (failed.returncode, "on line 15 of out.py: “private words”" in failed.stderr) == (1, True)
    assert "private" not in command("runs", "--json").stdout
    assert ladle.load("f").written == 119


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ('sink = "out.py"', "crm.py:Contacts"),
        ('sink = "out.py:Other"', "no subclass of ladle.Sink"),
        ('sink = "gone.py:Out"', "Cannot read the sink"),
        ('sink = "out.py:Out"\ndestination = "a.db"', "either a destination or a sink"),
        ('sink = "out.py:Out"\nafter_sql = "select 1"', "Only a database runs SQL"),
        ('sink = "out.py:Out"\nmode = "replace"', "only be appended to"),
    ],
)
def test_a_wrong_flow_is_named(file, keys, said):
    write_flow(keys=keys)
    with pytest.raises(ladle.UsageError, match=said):
        ladle.load("f")
