import tomllib
from datetime import datetime
from pathlib import Path

import pytest

from ladle.errors import UsageError
from ladle.flows.cron import Cron
from ladle.flows.export import export
from ladle.flows.file import KEYS, find_flow, read_flows
from ladle.flows.request import requested_flow
from ladle.flows.secrets import storable
from ladle.options import USAGES
from ladle.units import format_duration, parse_duration

HEAD = '[flows.orders]\nsource = "in/*.csv"\ndestination = "shop.db"\n'


@pytest.fixture
def write(tmp_path):
    def write(text):
        (path := tmp_path / "ladle.toml").write_bytes(text.encode())
        return path

    return write


def test_paths_start_from_the_file(write, tmp_path):
    flow = find_flow("orders", write(HEAD + 'transform = "clean.py:row"\nmemory = "1GB"\n[check]\nanything = 1'))
    assert flow.sources() == [f"{tmp_path}/in/*.csv"]
    assert flow.dest() == f"{tmp_path}/shop.db"
    assert flow.load_options().transform == f"{tmp_path}/clean.py:row"
    assert flow.load_options().memory == 2**30


def test_a_file_as_windows_saves_it(write):
    assert list(read_flows(write("\ufeff" + HEAD.replace("\n", "\r\n")))) == ["orders"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEAD + 'tabel = "t"', ["line 4", "flows.orders.tabel", "Did you mean table?"]),
        (HEAD + "max-rejects = 5", ["line 4", "Did you mean max_rejects?"]),
        (HEAD + 'cron = "* * * * *"', ["Did you mean schedule?"]),
        (HEAD + '[flows.b]\ndestination = "x.db"\nmode = "upsirt"', ["line 6", "flows.b.mode", "'upsert'"]),
        (HEAD + 'mode = "upsert"', ["line 4", "needs key"]),
        (HEAD + '[flows.orders.type]\nid = "number"', ["line 4", "'integer'"]),
        (HEAD + 'schedule = "0 2 * * *"', ["line 4", "schedule_zone"]),
        (HEAD + 'schedule = "0 25 * * *"\nschedule_zone = "UTC"', ["line 4", "hour"]),
        (HEAD + 'schedule = "0 2 * * *"\nschedule_zone = "Oslo"', ["line 5", "Europe/Oslo"]),
        (HEAD + 'watch = "yes"', ["true or false"]),
        (HEAD + "keep_rejects = 90", ["90d"]),
        (HEAD + 'alert = "me@example.com"', ["Apprise"]),
        (HEAD + 'move_to = "s3://b/done"', ["a disk or an SFTP server"]),
        ('[flows.a]\nsource = "x.csv"', ["line 1", "needs a destination"]),
        ('[flow.a]\nsource = "x.csv"', ["line 1", "Did you mean flows?"]),
        ('[flows]\nsource = "x.csv"', ["[flows.NAME]"]),
        ("version = 2\n[later]", ["version 1, not 2", "Upgrade"]),
        ('[flows.a]\nsource = "C:\\data\\x.csv"', ["line 2", "single quotes"]),
        ("#" * 2**20 + "\n", ["over 1 MB"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_a_fault_is_named_with_its_place(write, text, words):
    with pytest.raises(UsageError) as caught:
        read_flows(write(text))
    assert all(word in str(caught.value) for word in ["ladle.toml", *words]), caught.value


def test_a_mistyped_flow_gets_the_nearest_name(write):
    with pytest.raises(UsageError, match=r"Did you mean orders\?"):
        find_flow("order", write(HEAD))


def test_options_of_the_command_go_first_and_start_from_here(write, tmp_path, monkeypatch):
    path = write(HEAD + 'table = "a"\nmax_rejects = 5')
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    options = requested_flow(["orders"], str(path), {"table": "b", "transform": "t.py:f"}).load_options()
    assert (options.table, options.max_rejects, options.transform) == ("b", 5, f"{here}/t.py:f")


def test_an_export_is_the_same_flow_from_any_folder(write, tmp_path, monkeypatch):
    monkeypatch.setenv("DATA", "/data")
    text = """
        [flows."night.ly"]
        source = ["in/*.csv", "${DATA}/b.csv"]
        destination = "shop.db"
        mode = "upsert"
        key = ["id"]
        type = { "Order \\"Id\\"" = "text" }
        transform = "clean.py:row"
        after_sql = ["delete from t\\nwhere x = '$${a}'"]
        move_to = "done"
        schedule = "@daily"
        schedule_zone = "Europe/Oslo"
        alert = "none"
    """
    flow = find_flow("night.ly", write(text))
    (other := tmp_path / "other").mkdir()
    (other / "ladle.toml").write_text(exported := export(storable(flow)))
    again = find_flow("night.ly", other)
    assert tomllib.loads(exported)["version"] == 1
    assert (again.sources(), again.dest(), again.load_options()) == (flow.sources(), flow.dest(), flow.load_options())
    assert (again.after_sql, again.schedule, again.alert) == (flow.after_sql, "@daily", [])
    assert again.move_to == f"{tmp_path}/done"


def test_no_key_of_a_flow_hides_an_option_and_each_is_documented():
    assert not KEYS.keys() & USAGES.keys()
    manual = (Path(__file__).parents[2] / "docs/reference/flows.md").read_text()
    assert [key for key in KEYS if f"`{key}`" not in manual] == []


@pytest.mark.parametrize("start", ["2026-03-28T12:00+01:00", "2026-10-24T12:00+02:00"])
def test_a_nightly_time_comes_once_when_the_clocks_change(start):
    cron, moment = Cron("30 2 * * *", "Europe/Oslo"), datetime.fromisoformat(start).timestamp()
    ticks = {cron.after(moment + minutes * 60) for minutes in range(0, 24 * 60, 10)}
    assert len({cron.format(tick)[:10] for tick in ticks}) == len(ticks) == 2
    assert cron.before(max(ticks)) == min(ticks)


def test_durations():
    assert [parse_duration(text) for text in ("0.5s", "10m", "2 H", "90d")] == [0.5, 600, 7200, 90 * 86400]
    assert [format_duration(seconds) for seconds in (0.26, 59.7, 61, 90000)] == [
        "0.3 s",
        "1 min",
        "1 min 1 s",
        "1 d 1 h",
    ]
