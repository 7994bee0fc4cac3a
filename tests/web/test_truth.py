"""What the pages show is true."""

import os

import pytest

from ladle.units import DAY, KB
from tests.runs.support import ladle, power_cut, until
from tests.web.support import CSV, Visitor, numbered_rows

SCHEDULED = 'source = "nightly.csv"', 'schedule = "0 0 29 2 *"', 'schedule_zone = "UTC"'


@pytest.mark.parametrize("route", ["staged", "direct"])
def test_a_stopped_runs_page_agrees_with_its_table(visitor, server, db, route):
    if route == "direct":
        db.sql("create table t (id bigint, name text)")
    flow = server.new_flow('transform = "gate.py:written"', 'batch_size = "2kB"', destination=db.url)
    run = server.stopped_midway(flow, "cancel", surveys=route == "direct")
    in_table = len(db.ids() or [])
    stages = [name for name in db.tables() if "stage" in name]
    staged = sum(db.column(f'select count(*) from "{name}"')[0] for name in stages)
    assert (in_table > 0, staged > 0) == (route == "direct", route == "staged")

    visitor.open(f"/runs/{run}")
    assert (visitor.text("#written"), visitor.text("#staged")) == (f"{in_table:,}", f"{staged:,}" if staged else "")
    said = f"{staged:,} rows staged, and none of those in" if staged else f"t holds {in_table:,} rows of in.csv"
    assert said in visitor.text("#left") and "The same file continues" in visitor.text("#left")
    assert (server.run(run)["written"], server.run(run)["staged"]) == (in_table + staged, staged)
    visitor.open(f"/runs?flow={flow}")
    assert visitor.text("[data-label=Written]") == f"{in_table:,}"

    visitor.open(f"/runs/{run}")
    visitor.press("#abandon button", confirm=True)
    until(lambda: visitor.text("#nothing-left"))
    assert (visitor.text("#written"), visitor.text("#staged")) == (f"{in_table:,}", "")
    assert (len(db.ids() or []), set(stages) & set(db.tables())) == (in_table, set())


def test_a_faulty_flow_is_marked_and_the_others_continue(browser, serve):
    first = serve("--no-token", flows=None)
    visitor = Visitor(browser, first)
    visitor.open("/")
    assert "No flows yet" in visitor.text()
    sound, silent, misspelt = first.new_flow(), first.new_flow(*SCHEDULED), first.new_flow("tabel = 1")

    def check(server):
        visitor.server = server
        health = server.stranger.get("/health")
        assert (health.status_code, health.json()["faulty_flows"]) == (200, [silent, misspelt])
        visitor.open("/")
        assert visitor.texts("th .state") == ["faulty", "faulty"]
        visitor.open(f"/flows/{silent}")
        assert "nobody would hear" in visitor.text("#fault") and "Next runwhen started" in visitor.text("#facts")
        visitor.open(f"/flows/{misspelt}")
        assert "Did you mean table?" in visitor.text("#fault")
        assert server.upload(misspelt).status_code == 409

    check(first)
    power_cut(first.process)
    check(second := serve("--no-token", flows=None))
    assert second.finished(second.upload(sound))["state"] == "succeeded"
    second.edit(silent, 'alert = "none"')
    visitor.open(f"/flows/{silent}")
    assert not visitor.text("#fault") and "0 0 29 2 *" in visitor.text("#facts")


def test_lists_say_what_happened(visitor, server):
    flow = server.new_flow('type = { id = "integer" }', 'transform = "gate.py:row"')
    happened = {
        "succeeded with rejects": CSV + b"z,b\n",
        "already loaded": CSV + b"z,b\n",
        "nothing to load": b"id,name\n",
        "all rejected": b"id,name\nx,a\ny,b\n",
        "succeeded after kills": b"id,name\ndie,once\n8,c\n",
    }
    queued = [server.upload(flow, content) for content in happened.values()]
    first, again, *_ = map(server.finished, queued)
    visitor.open(f"/flows/{flow}")
    assert visitor.texts("#runs .state") == list(happened)[::-1]
    assert visitor.texts("[data-label=Outcome] small") == ["killed once"]
    listed = ladle("runs", "--flow", flow, env={**os.environ, "LADLE_HOME": str(server.home)}).stdout
    assert all(words in listed for words in ("after 1 kill", "all rejected", "already loaded"))
    assert [line.split()[3] for line in listed.splitlines()[1:]] == ["succeeded"] * 5  # a script waits for the state

    visitor.open(f"/runs/{again['run']}")
    assert visitor.texts(".earlier a") == [first["run"], "1 reject"]
    visitor.press(".earlier [href$=rejects]")
    visitor.sees("samp", "z,b")
    assert "list it in null_words" in visitor.text() and "--null-words" not in visitor.text()


def test_a_skipped_file_shows_in_the_lists_and_the_plot(visitor, server):
    (folder := server.folder / "inbox").mkdir()
    (folder / "a.csv").write_bytes(CSV)
    (folder / "b.csv").write_bytes(b"id,name\n3,Joan\n")
    (folder / "large.csv").write_bytes(numbered_rows(1000).ljust(20 * KB, b"\n"))
    flow = server.new_flow('source = "inbox"', 'max_file = "10kB"')
    first, _ = [server.finished(server.client.post(f"/api/flows/{flow}/runs")) for _ in range(2)]
    visitor.open(f"/runs/{first['run']}")
    assert visitor.texts("#files .state") == ["skipped", "loaded", "loaded"]
    visitor.open(f"/flows/{flow}")
    assert visitor.texts("#runs .state") == ["skipped", "succeeded with skipped files"]
    assert visitor.texts(".plot:first-child circle") == ["20 kB", "20 kB"]


@pytest.mark.parametrize(("bad", "seen"), [("x{0},misfit", 30), ("{0},refused", 6)])
def test_a_run_that_fails_on_max_rejects_shows_a_sample_and_resumes_with_a_higher_limit(visitor, server, bad, seen):
    flow = server.new_flow("max_rejects = 5")
    server.sql(flow, "create table t (id integer, name text check (name <> 'refused'))")
    records = [bad.format(number) for number in range(30)]
    run = server.finished(server.upload(flow, CSV + "\n".join([*records, ""]).encode()))["run"]
    visitor.open(f"/flows/{flow}")
    assert visitor.text("[data-label=Rejected]") == "too many"
    visitor.open(f"/runs/{run}")
    assert (visitor.text("#rejected"), visitor.texts("samp")) == (f"{seen}+", records[: min(seen, 20)])
    assert "has to set max_rejects" in visitor.text("#keys")
    assert records[5] in server.client.get(f"/api/runs/{run}/rejects.csv").text

    server.edit(flow, "max_rejects = 50")
    visitor.open(f"/runs/{run}")
    assert "max_rejects" in visitor.text("#changed")
    visitor.press("#resume button")
    visitor.sees("#status", "succeeded with rejects")
    assert (visitor.text("#rejected"), visitor.texts("samp")) == ("30", records[:10])


def test_each_run_of_a_load_reaches_its_rejects(visitor, server):
    flow = server.new_flow('transform = "gate.py:written"', 'batch_size = "2kB"', 'type = { id = "integer" }')
    content = numbered_rows(3000) + b"late,misfit\n"
    first = server.stopped_midway(flow, "cancel", content)
    second = server.finished(server.upload(flow, content))["run"]
    for run in (first, second):
        visitor.open(f"/runs/{run}")
        assert (visitor.texts("samp"), visitor.text("#left")) == (["late,misfit"], "")


def test_an_upload_is_refused_if_the_mode_is_not_the_one_shown(visitor, server, tmp_path):
    flow = server.new_flow('source = "nightly.csv"')
    server.finished(server.upload(flow, numbered_rows(5)))
    (file := tmp_path / "Заказы март.csv").write_bytes(CSV)
    visitor.open(f"/flows/{flow}")
    server.edit(flow, 'mode = "replace"')
    visitor.find("[type=file]").send_keys(str(file))
    visitor.press(".upload button")
    until(lambda: "is now “replace”, not “append”" in visitor.text("[role=alert]"))
    assert server.client.post(f"/api/flows/{flow}/runs?mode=append").status_code == 409

    visitor.open(f"/flows/{flow}")
    visitor.find("[type=file]").send_keys(str(file))
    assert "replace the table" in visitor.press(".upload button", confirm=False)
    assert len(server.runs(flow)) == 1
    visitor.press(".upload button", confirm=True)
    visitor.sees("#status", "succeeded")
    assert visitor.text(".lead").startswith("Заказы март.csv to")
    assert (len(server.runs(flow)), server.rows(flow, "count(*)")) == (2, [(2,)])


def test_a_flows_page_warns_of_a_limit_ahead(visitor, server, monkeypatch):
    flow = server.new_flow('max_file = "100kB"')
    with server.history(monkeypatch) as history:
        for days_ago in range(20, 0, -1):
            server.add_run(history, flow, days_ago * DAY, largest_file=(90 - days_ago) * KB)
    visitor.open(f"/flows/{flow}")
    assert "on course to pass max_file, which is 100 kB, in about 10 days" in visitor.text("#notices")
