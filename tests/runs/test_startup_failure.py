"""A flow that cannot start, as under cron, where nobody reads the message."""

import json
from pathlib import Path

import pytest

import ladle as library
from ladle.cli import main
from ladle.runs.history.runs import list_runs
from tests.runs.support import Inbox, ladle

FLOW = '[flows.orders]\nsource = "in.csv"\ndestination = "out.db"\n'


@pytest.fixture(autouse=True)
def source(quick):
    Path("in.csv").write_text("id\n1\n")


@pytest.mark.parametrize(
    ("command", "text", "cause"),
    [
        ("load", FLOW + "table = \n", "not valid TOML"),
        ("load", FLOW + "tabel = 't'\n", "Did you mean table?"),
        ("load", FLOW.replace("orders", "sales"), "has no flow orders"),
        ("load", FLOW.replace("out.db", "out.txt"), "is not a destination"),
        ("load", None, "there is no ladle.toml here"),
        ("submit", FLOW.replace("out.db", "postgresql://me:hunter2@127.0.0.1/shop"), "holds a password"),
    ],
)
def test_it_is_in_the_history_and_announced(history, inbox, command, text, cause):
    if text:
        Path("ladle.toml").write_text(text)
    done = ladle(command, "orders")
    (run,) = list_runs(history)
    assert (done.returncode, run.flow.name, run.state) == (2, "orders", "failed")
    assert cause in done.stderr and cause in run.reason
    assert len(inbox.alerts("orders could not start", run.id, cause, "run the same load again")) == 1
    assert not inbox.alerts("hunter2")


def test_the_flows_own_channel_is_read_out_of_the_broken_file(inbox, ladle_home):
    with Inbox() as own:
        Path("ladle.toml").write_text(f'{FLOW}table = "t\nalert = [\n  "{own.channel}",\n]\n')
        with pytest.raises(library.UsageError):
            library.load("orders")
        assert own.alerts("orders could not start") and not inbox.alerts()
    assert not any(own.channel.encode() in path.read_bytes() for path in ladle_home.glob("history*"))


def test_with_no_file_the_channel_is_that_of_the_last_run():
    with Inbox() as own:
        Path("ladle.toml").write_text(f'{FLOW}alert = "{own.channel}"\n')
        library.load("orders")
        Path("elsewhere").mkdir()
        assert ladle("load", "orders", cwd="elsewhere").returncode == 2
        assert own.alerts("orders could not start")


def test_a_flow_that_wants_no_alerts_gets_none(history, inbox):
    Path("ladle.toml").write_text(f'{FLOW}alert = "none"\ntabel = "t"\n')
    assert ladle("load", "orders").returncode == 2
    assert list_runs(history) and not inbox.alerts()


@pytest.mark.parametrize("word", ["in.csv", "https://me:hunter2@127.0.0.1/in.csv"])
def test_a_forgotten_destination_is_only_wrong_usage(history, inbox, word):
    assert ladle("load", word).returncode == 2
    assert not list_runs(history) and not inbox.alerts()


def test_its_run_is_shown_but_not_resumed(history, capsys):
    ladle("load", "orders")
    Path("ladle.toml").write_text(FLOW)
    (run,) = list_runs(history)
    assert [main([command, run.id]) for command in ("runs", "export", "receipt", "resume")] == [0, 0, 0, 1]
    assert "nothing to resume" in capsys.readouterr().err
    assert json.loads(ladle("load", "orders", "--json").stdout)["written"] == 1
