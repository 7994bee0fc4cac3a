"""`ladle load` and `ladle.load`, with real processes and real kills."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import ladle as library
from ladle.cli import main
from ladle.runs import control
from ladle.runs.history.attempts import samples_of
from ladle.runs.history.runs import get_run, list_runs
from tests.runs.support import ROWS, WAIT_FOR_GO, each_row_once, is_gone, ladle, load_that, query, until

MARK = Path("mark")


def test_the_summary_accounts_for_every_record_and_file(inbox, history):
    Path("in").mkdir()
    Path("in/a.csv").write_text("id,name\n1,a\n2,secret,row\n3,c\n")
    Path("in/b.csv").write_bytes(b"id,name\n4,\xe9\n")
    Path("in/c.csv").write_text("id,name\n" + "5,e\n" * 100)
    query("create table t (id integer, name text)")
    done = ladle("load", "in", "out.db", "--table", "t", "--max-file", "200")
    assert done.returncode == 1
    for words in (
        "3 records read: 2 written, 1 rejected, 0 skipped",
        "Skipped: 1 file",
        "Failed: 1 file",
        "ladle rejects out.db --table t",
    ):
        assert words in done.stdout
    assert "--encoding" in done.stderr
    (run,) = list_runs(history)
    assert (run.state, run.counts.written) == ("failed", 2)
    assert inbox.alerts(run.id, "failed", "1 reject", "skipped 1 file")
    assert not inbox.alerts("secret")


def test_standard_input_arrives_and_prints_stay_out_of_the_json():
    words = load_that("print('hello'); os.system('echo there'); os.log = open('log', 'w'); os.log.write('kept')")
    done = ladle("load", "-", *words[1:], "--json", input=Path("in.csv").read_text() + "1,2,3\n")
    assert done.returncode == 3
    assert [json.loads(done.stdout)[key] for key in ("state", "read", "rejected")] == ["succeeded", ROWS + 1, 1]
    assert json.loads(done.stdout)["seconds"] == json.loads(ladle("runs", "--json").stdout)[0]["seconds"]
    assert "hello" in done.stderr and "there" in done.stderr and Path("log").read_text() == "kept"


def test_a_pipe_from_the_shell_arrives():
    command = f"{sys.executable} -m ladle load <(printf 'id\\n7\\n') out.db --table t"
    subprocess.run(["bash", "-c", command], check=True)
    assert query("select id from t") == [(7,)]


def test_the_parent_stays_light_and_the_child_lean():
    Path("in.csv").write_text("id\n1\n")
    Path("csv.py").write_text("raise SystemExit('not a library')")
    code = "import sys, ladle.cli; ladle.cli.main(['load', 'in.csv', 'out.db']); print(*sys.modules)"
    out = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True).stdout
    assert "1 written" in out
    assert not {"pyarrow", "dbos", "sqlalchemy", "apprise", "psycopg", "tqdm", "cryptography"} & set(out.split())


def test_the_child_starts_before_the_slow_imports():
    code = "import sys, ladle.cli; from ladle.runs import Child; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"argparse", "dataclasses", "json", "msgspec"} & set(loaded)


def test_importing_ladle_imports_only_two_empty_packages():
    code = "import sys, ladle; print([name for name in sys.modules if name.startswith('ladle.')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['ladle.load', 'ladle.read']\n"


def test_a_kill_is_recorded_announced_and_resumed(start, inbox, history):
    process = start("load", *load_that(f"{WAIT_FOR_GO}; os.kill(os.getpid(), 9)"), stderr=subprocess.PIPE)
    until(lambda: any(run.counts.written for run in list_runs(history)))
    Path("go").touch()
    said = process.communicate()[1]
    (run,) = list_runs(history)
    assert (process.returncode, run.state, run.attempts[0].outcome) == (1, "interrupted", "killed")
    assert 0 < run.counts.written < ROWS and run.peak_memory > 2**24
    assert f"SIGKILL after committing {run.counts.read:,} records" in run.reason
    assert f"ladle resume {run.id}" in said
    assert inbox.alerts(run.id, "SIGKILL", "peak memory", "ladle resume")
    assert samples_of(history, run.id)[1]

    assert ladle("resume", run.id, cwd="/").returncode == 0
    assert [attempt.outcome for attempt in get_run(history, run.id).attempts] == ["killed", "succeeded"]
    assert each_row_once()


def test_a_stop_that_nobody_asked_ladle_for_is_a_kill(inbox):
    assert ladle("load", *load_that("raise KeyboardInterrupt")).returncode == 1
    assert inbox.alerts("was killed", "signalled")


@pytest.mark.parametrize(
    "hog",
    [
        "hog = b'x' * 300 * 2**20; time.sleep(600)",
        f"""os.system('''{sys.executable} -c "hog = b'x' * 300 * 2**20; import time; time.sleep(600)" ''')""",
    ],
    ids=["itself", "its own child"],
)
def test_a_load_over_its_memory_is_ended(hog):
    done = ladle("load", *load_that(hog))
    assert done.returncode == 1
    assert "over its limit of 256 MB" in done.stderr and "--memory" in done.stderr


def test_ctrl_c_stops_at_a_batch_border_and_says_how_to_continue(start, history, inbox):
    words = load_that(WAIT_FOR_GO, at=1500)
    process = start("load", *words, stderr=subprocess.PIPE, start_new_session=True)
    until(MARK.exists)
    os.killpg(process.pid, signal.SIGINT)
    said = next(line for line in process.stderr if "Stopping" in line)
    Path("go").touch()
    said += process.stderr.read()
    assert process.wait() == 1 and "Ctrl-C" in said and "the same command" in said and "Traceback" not in said
    assert [(run.state, run.attempts[0].outcome) for run in list_runs(history)] == [("interrupted", "stopped")]
    assert ladle("load", *words).returncode == 0 and each_row_once()


def test_sigterm_ends_a_hung_load_and_a_stall_is_announced_once(start, inbox, monkeypatch):
    monkeypatch.setenv("LADLE_STOP_WITHIN", "0.2s")
    monkeypatch.setenv("LADLE_STALL_AFTER", "0.5s")
    process = start("load", *load_that("time.sleep(600)"), stderr=subprocess.PIPE)
    until(lambda: MARK.exists() and inbox.alerts("stalled", "ladle cancel"))
    process.terminate()
    assert "SIGTERM" in process.communicate()[1] and process.returncode == 1
    assert len(inbox.alerts("stalled")) == 1


def test_the_child_goes_with_its_parent_and_the_next_command_tells(start, inbox, monkeypatch, capsys):
    process = start("load", *load_that("time.sleep(600)"))
    until(MARK.exists)
    (child,) = psutil.Process(process.pid).children()
    process.kill()
    until(lambda: is_gone(child))

    monkeypatch.delenv("LADLE_ALERT")  # a shell without the channel leaves the alert to a process that has it
    assert main(["runs", "--json"]) == 0
    (run,) = json.loads(capsys.readouterr().out)
    assert (run["state"], run["attempts"][0]["outcome"]) == ("interrupted", "lost")
    monkeypatch.setenv("LADLE_ALERT", inbox.channel)
    main(["runs", run["run"]])
    assert "lost" in capsys.readouterr().out
    assert len(inbox.alerts(run["run"], "was lost")) == 1


def test_a_load_that_only_slept_is_taken_back(start, history, monkeypatch):
    process = start("load", *load_that(WAIT_FOR_GO))
    until(MARK.exists)
    with history.transaction():  # so that it does not freeze in a write
        process.send_signal(signal.SIGSTOP)
    monkeypatch.setenv("LADLE_LOST_AFTER", "0.2s")
    until(lambda: main(["runs"]) == 0 and list_runs(history)[0].state == "interrupted")
    process.send_signal(signal.SIGCONT)
    until(lambda: list_runs(history)[0].state == "running")
    Path("go").touch()
    assert process.wait() == 0
    assert [attempt.outcome for attempt in list_runs(history)[0].attempts] == ["succeeded"]


def test_a_terminal_gets_a_bar_and_a_log_gets_lines(start, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("LADLE_BEAT", "0.02s")
    words = load_that("pass")
    Path("trouble.py").write_text(  # slow enough to have a rate, and a time left
        "import time\ndef row(row):\n    time.sleep(0.06 * row['id'].endswith('00'))\n    return row"
    )
    ours, theirs = pty.openpty()
    subprocess.run(["stty", "cols", "120", "rows", "20"], stdin=theirs, check=True)
    process, screen = start("load", *words, stderr=theirs), b""
    os.close(theirs)
    with suppress(OSError):
        while piece := os.read(ours, 4096):
            screen += piece
    os.close(ours)
    assert process.wait() == 0
    assert all(word in screen.decode() for word in ("\r", "%|", " rows", "kB of", "/s", " left", "memory"))
    logged = ladle("load", *words, "--again").stderr
    assert "in.csv: " in logged and "memory" in logged and "%|" not in logged


def test_no_load_starts_without_its_history(inbox, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("LADLE_HOME", "file/home")
    done = ladle("load", *load_that("pass"))
    assert done.returncode == 1 and "LADLE_HOME" in done.stderr and not Path("out.db").exists()
    assert inbox.alerts("could not start")


def test_no_password_is_shown_or_stored(postgres_url, ladle_home, inbox, history):
    Path("in.csv").write_text("id\n1\n")
    done = ladle("load", "in.csv", postgres_url.replace("postgres@", "nobody:hunter2@"), "--table", "t", "--json")
    assert done.returncode == 1 and inbox.alerts("failed")
    stored = b"".join(path.read_bytes() for path in ladle_home.iterdir() if path.is_file())
    assert "hunter2" not in done.stdout + done.stderr + str(inbox.requests) + str(stored)
    with pytest.raises(library.Refused, match="same command"):
        control.resume(history, list_runs(history)[0].id)


def test_loads_at_once_share_a_new_history(start, history):
    Path("in.csv").write_text("id\n1\n")
    processes = [start("load", "in.csv", f"{number}.db") for number in range(3)]
    assert [process.wait() for process in processes] == [0] * 3
    assert [run.state for run in list_runs(history)] == ["succeeded"] * 3


def test_the_library_is_in_the_history_before_it_reads(history):
    (path := Path("${odd}.csv")).write_text("id\n1\n2\n")
    states = []

    def row(row):
        states.append(list_runs(history)[0].state)
        return row if row["id"] == "1" else None

    summary = library.load([path], Path("out.db"), table="t", transform=row)
    assert isinstance(summary, library.Summary) and (summary.written, summary.skipped) == (1, 1)
    assert set(states) == {"running"}
    assert [(run.state, run.origin, run.counts) for run in list_runs(history)] == [
        ("succeeded", "library", summary.counts)
    ]


def test_the_library_passes_a_sink_through(history):
    class Kept(library.Sink):
        name, rows = "kept", ()

        def write(self, batch):
            self.rows += tuple(batch.rows)

    Path("in.csv").write_text("id\n1\n")
    assert library.load("in.csv", sink := Kept()).written == 1 and sink.rows == ({"id": 1},)
    assert [(run.state, run.flow.destination) for run in list_runs(history)] == [("succeeded", "Kept")]


def test_the_library_raises_and_records_a_failure(history, inbox):
    with pytest.raises(library.SourceError):
        library.load("missing.csv", "out.db")
    assert inbox.alerts(list_runs(history)[0].id, "missing.csv")
    with pytest.raises(library.UsageError, match="Did you mean table"):
        library.load("in.csv", "out.db", tabel="t")
