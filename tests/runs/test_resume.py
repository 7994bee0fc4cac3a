"""A resumed run takes its flow as it is now."""

import json
from pathlib import Path

import pytest

from ladle.errors import Refused, UsageError
from ladle.flows.request import named_flow
from ladle.report import Counts, Phase, Progress
from ladle.runs import AttemptOutcome, Ending, list_runs, resume, submit
from ladle.runs.history import as_json
from ladle.runs.supervisor.lifecycle import begin_attempt, end_attempt
from tests.runs.support import ladle, query


def write(*lines, table="t"):
    head = ["[flows.orders]", 'source = "in.csv"', 'destination = "out.db"', f'table = "{table}"']
    Path("ladle.toml").write_text("\n".join([*head, *lines, "[flows.other]", "tabel = 1"]))


def failed(history, written=0, **given):
    run = begin_attempt(history, submit(history, named_flow("orders", None, given)).id)
    history.change("update attempts set progress = ?", as_json(Progress(Phase.WRITING, "", Counts(written), 1, 0, 0)))
    return end_attempt(history, run.id, 1, Ending(AttemptOutcome.FAILED, "No.")).id


def test_the_command_takes_a_changed_flow_and_more_options(history):
    Path("in.csv").write_text("id,day\n1,01/02/2024\nx,03/04/2024\n")
    query("create table t (id integer, day date)")
    write("max_rejects = 0")
    run = json.loads(ladle("load", "orders", "--json").stdout)["run"]
    write("max_rejects = 1")
    assert "date_order" in ladle("resume", run).stderr
    assert ladle("resume", run, "--date-order", "dmy").returncode == 3
    assert query("select * from t") == [(1, "2024-02-01")] and len(list_runs(history)) == 1
    assert "x,03/04/2024" in ladle("rejects", "orders").stdout
    assert "A load would" in ladle("inspect", "orders").stdout
    Path("new.csv").write_text("id,day\n5,2024-05-06\n")
    assert "append 1 row to t" in ladle("inspect", "new.csv", "orders").stdout


def test_what_the_run_was_given_stays_and_the_rest_follows_the_file(history):
    write('memory = "200MB"', "max_rejects = 1", "skip_lines = 1")
    run = failed(history, max_rejects="7", resume_changed=True)
    write('memory = "900MB"', "max_rejects = 2")
    assert resume(history, run).flow.options == {"table": "t", "memory": "900MB", "max_rejects": "7"}


def test_a_flow_that_is_gone_resumes_as_it_was_stored(history):
    write('memory = "200MB"')
    run = failed(history)
    Path("ladle.toml").unlink()
    assert resume(history, run).flow.options["memory"] == "200MB"


@pytest.mark.parametrize(
    ("lines", "table", "error", "words"),
    [
        (['mode = "replace"'], "t", Refused, "deletes rows"),
        ([], "other", Refused, "another table"),
        (["memroy = 1"], "t", UsageError, "Did you mean memory"),
    ],
)
def test_an_edit_that_makes_it_another_load_is_refused(history, lines, table, error, words):
    write()
    run = failed(history, written=5)
    write(*lines, table=table)
    with pytest.raises(error, match=words):
        resume(history, run)
    assert list_runs(history)[0].state == "failed"
