"""Schedules, expected files and watched folders."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, Popen

import pytest

import ladle as library
from ladle.errors import UsageError
from ladle.flows.file import find_flow
from ladle.runs.history import outbox
from ladle.runs.history.database import open_history
from ladle.runs.history.runs import list_runs
from ladle.runs.history.schedules import flow_statuses
from ladle.runs.supervisor.maintenance import maintain
from ladle.runs.worker.reloader import FlowReloader
from ladle.runs.worker.scheduler import fire_schedules
from ladle.runs.worker.watching import look_at
from tests.runs.support import ladle

NIGHTLY = 'schedule = "0 2 * * *"\nschedule_zone = "Asia/Kathmandu"'


def write(keys):
    Path("in").mkdir(exist_ok=True)
    (path := Path("ladle.toml").absolute()).write_text(
        f'[flows.orders]\nsource = "in"\ndestination = "out.db"\ntable = "t"\n{keys}'
    )
    return path


def make_due(history, ago=1):
    history.change("update schedules set due = ?", time.time() - ago)


def reloader_of(history, path):
    return FlowReloader(history, lambda: path, needs_a_flow=True)


def titles(history):
    return [message.title for message in outbox.recent_alerts(history)]


def test_a_time_fires_once_however_many_workers_see_it(any_history, inbox):
    flows = reloader_of(any_history, write(NIGHTLY)).current().unattended
    fire_schedules(any_history, flows)
    assert not list_runs(any_history)
    make_due(any_history)

    def worker(_):
        with open_history() as own:
            fire_schedules(own, reloader_of(own, Path("ladle.toml").absolute()).current().unattended)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(worker, range(4)))
    (status,) = flow_statuses(any_history, flows.values())
    assert [run.id for run in list_runs(any_history)] == [status.last_run.id] and not titles(any_history)
    assert time.strftime("%H:%M", time.gmtime(status.next_run)) == "20:15"


def test_missed_times_are_announced_once_and_made_up_by_one_run(history, inbox):
    flows = reloader_of(history, write(NIGHTLY)).current().unattended
    make_due(history, ago=5 * 86400)
    maintain(history)
    assert titles(history) == ["ladle: orders missed its schedule"]
    for _ in range(2):
        fire_schedules(history, flows)
    assert len(list_runs(history)) == len(titles(history)) == 1

    make_due(history)  # while that run still waits
    fire_schedules(history, flows)
    assert (len(list_runs(history)), len(titles(history))) == (1, 2)


def test_a_scheduled_flow_needs_a_channel_or_says_that_it_wants_none(history):
    with pytest.raises(UsageError, match='alert = "none"'):
        reloader_of(history, write(NIGHTLY))
    with pytest.raises(UsageError, match="LADLE_TEST_UNSET"):
        reloader_of(history, write(NIGHTLY + '\nalert = "${LADLE_TEST_UNSET}"'))
    assert reloader_of(history, write(NIGHTLY + '\nalert = "none"')).current().unattended


def test_edits_take_effect_and_a_faulty_one_is_announced(history, inbox):
    reloader = reloader_of(history, write(NIGHTLY))
    write(NIGHTLY + "\ntabel = 1")
    assert list(reloader.current().unattended) == ["orders"] and "is faulty" in titles(history)[0]
    write("")
    assert not reloader.current().unattended and not history.value("select 1 from schedules")


def test_a_faulty_flow_is_announced_through_another_that_keeps_running(history, inbox, monkeypatch):
    monkeypatch.delenv("LADLE_ALERT")
    sound = f'{NIGHTLY}\nalert = "{inbox.channel}"\n[flows.silent]\nsource = "a"\ndestination = "out.db"\n'
    catalog = reloader_of(history, write(sound + NIGHTLY)).current()
    assert (list(catalog.unattended), list(catalog.faults)) == (["orders"], ["silent"])
    assert titles(history) == ["ladle: orders has a faulty flow beside it, silent"]


def test_a_worker_that_cannot_start_still_tells_of_a_missed_schedule(history, inbox):
    reloader_of(history, write(NIGHTLY))
    history.change("update schedules set due = ?", time.time() - 3600)
    write(NIGHTLY + "\ntabel = 1")
    assert ladle("worker").returncode == 2
    assert inbox.alerts("orders missed its schedule")


def test_a_file_that_did_not_come_is_announced(history, inbox):
    flows = reloader_of(history, write('expect_by = "0 0 1 1 *"\nschedule_zone = "UTC"')).current().unattended
    assert library.load("orders").files == []
    make_due(history)
    fire_schedules(history, flows)
    assert titles(history) == ["ladle: orders got no new file"]

    Path("in/a.csv").write_text("id\n1\n")
    library.load("orders")
    make_due(history, ago=0)
    fire_schedules(history, flows)
    assert len(titles(history)) == 1


def watched(history, flow):
    """The files of each run, after a look, a wait of a minute and another look."""
    look_at(history, flow)
    history.change("update watched set since = since - 60")
    look_at(history, flow)
    return [[Path(name).name for name in run.flow.shown_sources] for run in reversed(list_runs(history))]


@contextmanager
def arriving(path):
    """The file, while another process has it open for writing too."""
    with Path(path).open("w") as file, Popen([sys.executable, "-c", "open(0).read()"], stdin=PIPE, stdout=file):
        yield file


def test_a_watch_queues_each_complete_file_once(any_history):
    flow = find_flow("orders", write("watch = true"))
    assert watched(any_history, flow) == []
    Path("in/a${x}.csv").write_text("id\n1\n")
    Path("in/c.csv.part").write_text("id\n1\n")
    look_at(any_history, flow)
    assert not list_runs(any_history)
    with arriving("in/b.csv") as stalled:
        print("id", file=stalled, flush=True)
        assert watched(any_history, flow) == [["a${x}.csv"]]
        print("2", file=stalled)
    look_at(any_history, flow)  # it has grown, so its wait starts anew
    assert len(list_runs(any_history)) == 1
    assert watched(any_history, flow) == watched(any_history, flow) == [["a${x}.csv"], ["b.csv"]]


def test_a_watch_replaces_a_table_only_with_all_its_files(history):
    flow = find_flow("orders", write('watch = true\nmode = "replace"'))
    Path("in/a.csv").write_text("id\n1\n")
    with arriving("in/b.csv"):
        assert watched(history, flow) == []
    assert watched(history, flow) == [["in"]]
    Path("in/b.csv").write_text("id\n22\n")
    assert watched(history, flow) == [["in"]] * 2
