"""An uploader or an operator can finish the job in the browser."""

import csv
import io
import os
from datetime import date, timedelta

import openpyxl
from selenium.webdriver import ActionChains

from ladle.units import DAY
from tests.runs.support import ladle, until
from tests.web.support import CSV, numbered_rows

DATES = b"id,day\n1,01/02/2024\n2,03/04/2024\n"


def previews(visitor):
    cells = "[...offer.querySelectorAll('td')].map(cell => cell.textContent)"
    offers = (
        f"[...document.querySelectorAll('.offer')].map(offer => [offer.querySelector('code').textContent, {cells}])"
    )
    return dict(visitor.ask(offers))


def test_the_encoding_and_then_the_day_order_are_chosen_under_previews(visitor, server, tmp_path):
    flow, file = server.new_flow(), tmp_path / "in.csv"
    server.sql(flow, "create table t (name text, day date)")
    file.write_bytes("name,day\nZoë,01/02/2024\n".encode("cp1252"))
    visitor.upload(flow, file)
    until(lambda: previews(visitor))
    assert (previews(visitor)["cp1252"], previews(visitor)["cp1251"][0]) == (["Zoë", "01/02/2024"], "Zoл")
    assert "--" not in visitor.text()
    visitor.press("[action$=cp1252] button")
    until(lambda: previews(visitor) == {"dmy": ["Zoë", "2024-02-01"], "mdy": ["Zoë", "2024-01-02"]})
    visitor.press("[action$=mdy] button")
    visitor.sees("#status", "succeeded")
    assert server.rows(flow) == [("Zoë", "2024-01-02")]
    assert visitor.complaints() == []


def test_a_sheet_is_chosen_under_previews(visitor, server, tmp_path):
    flow, book = server.new_flow(), openpyxl.Workbook()
    for sheet, name in ((book.active, "Ada"), (book.create_sheet("Q2 & <more>"), "Grace")):
        sheet.append(["id", "name"])
        sheet.append([1, name])
    book.save(tmp_path / "two.xlsx")
    run = visitor.upload(flow, tmp_path / "two.xlsx")
    until(lambda: previews(visitor) == {"Sheet": ["1", "Ada"], "Q2 & <more>": ["1", "Grace"]})
    visitor.open(f"/runs/{run}?option=sheet&value=none")
    assert "has no sheet" in visitor.text(".offer")
    visitor.open(f"/runs/{run}")
    visitor.press(".offer:nth-of-type(2) button")
    visitor.sees("#status", "succeeded")
    assert server.rows(flow) == [(1, "Grace")]


def test_an_upload_settles_only_what_the_flow_leaves_open(server):
    flow = server.new_flow('separator = ","')
    run = server.finished(server.upload(flow, b"id\n\xff\n"))["run"]
    for query, words in (
        *(({name: "x"}, "only how its file is read") for name in ("table", "mode", "transform", "max_rejects")),
        ({"separator": ";"}, "sets separator itself"),
        ({"date_order": "ymd"}, "date_order takes"),
    ):
        refusal = server.client.post(f"/api/runs/{run}/resume", params=query)
        assert refusal.status_code == 400 and words in refusal.json()["error"], query
    assert server.run(run)["state"] == "failed"


def test_a_file_that_no_option_reads_is_not_asked_for_again(server):
    run = server.finished(server.upload(server.new_flow(), b"%PDF-1.4\n\0", "in.pdf"))["run"]
    assert "Upload a sound file" in server.client.get(f"/runs/{run}").text


def test_an_overlap_says_which_ways_on_need_more_than_resume(server):
    flow = server.new_flow()
    server.upload(flow, numbered_rows(50))
    run = server.finished(server.upload(flow, numbered_rows(50).replace(b"name 7", b"fixed"), "b.csv"))["run"]
    page = server.client.get(f"/runs/{run}").text
    assert "after that, upload the file again" in page and "If <code>--again</code> fits" in page


def test_a_choice_can_come_with_the_upload_and_names_no_variable(visitor, server, tmp_path):
    flow = server.new_flow()
    (tmp_path / "in.csv").write_bytes(DATES)
    visitor.open(f"/flows/{flow}")
    visitor.find("[type=file]").send_keys(str(tmp_path / "in.csv"))
    visitor.press("[value=dmy]")
    visitor.press(".upload button")
    visitor.sees("#status", "succeeded")
    assert server.rows(flow, "day") == [("2024-02-01",), ("2024-04-03",)]
    openpyxl.Workbook().save(book := io.BytesIO())
    run = server.finished(server.upload(flow, book.getvalue(), "in.xlsx?sheet=${LADLE_HOME}"))
    assert "no sheet “${LADLE_HOME}”" in run["reason"]


def test_the_form_comes_first_and_a_failure_says_what_the_flow_expects(visitor, server, tmp_path):
    flow, file = server.new_flow('rename = { Name = "name" }', 'file_column = "file"'), tmp_path / "in.csv"
    server.sql(flow, "create table t (id integer not null, name text, file text)")
    visitor.open(f"/flows/{flow}")
    assert visitor.ask("document.querySelector('main .card').id") == "upload"
    assert visitor.texts(".columns li") == ["id integer, required", "Name text"]
    file.write_text("id,Name,extra\n1,a,b\n")
    visitor.upload(flow, file)
    visitor.sees("#status", "failed")
    assert visitor.texts(".columns code") == ["id", "Name"] and "new_columns" in visitor.text("#keys")
    server.edit(flow, 'new_columns = "ignore"')
    visitor.press("#resume button")
    visitor.sees("#status", "succeeded")


def test_rejects_of_several_files_download_whole_and_safe(visitor, server, tmp_path):
    (folder := server.folder / "mixed").mkdir()
    long = "x," + "é" * 5000
    (folder / "a.csv").write_text(f"id,name\n1,a\n{long}\n", encoding="utf-8")
    (folder / "b.csv").write_text("name;id\nb;2\n=1+1;@x\n")
    flow = server.new_flow('source = "mixed"', 'type = { id = "integer" }')
    run = server.finished(server.client.post(f"/api/flows/{flow}/runs"))["run"]
    visitor.browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    visitor.open(f"/runs/{run}")
    visitor.press("#download")
    until((saved := tmp_path / f"rejects-{run}.csv").exists)
    with saved.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    found = [(row["file"], row["line"], row["record"]) for row in rows]
    assert found == [(str(folder / "a.csv"), "3", long), (str(folder / "b.csv"), "3", "'=1+1;'@x")]
    assert all("does not fit" in row["reason"] for row in rows)
    for words in ([flow], ["--run", run]):
        (tmp_path / "out.csv").unlink(missing_ok=True)
        environment = {**os.environ, "LADLE_HOME": str(server.home)}
        ladle("rejects", *words, "--csv", tmp_path / "out.csv", cwd=server.folder, env=environment)
        assert (tmp_path / "out.csv").read_bytes() == saved.read_bytes()


def test_runs_are_filtered_and_paged_and_back_keeps_the_place(visitor, server, monkeypatch):
    flow, day = server.new_flow(), date.today() - timedelta(days=10)
    with server.history(monkeypatch) as history:
        server.add_run(history, flow, 20 * DAY, outcome="skipped")
        wanted = [server.add_run(history, flow, 10 * DAY, outcome="skipped") for _ in range(120)][::-1]
        server.add_run(history, flow, 10 * DAY, outcome="succeeded")
        server.add_run(history, flow, 0, outcome="skipped")
    visitor.open(f"/runs?flow={flow}")
    form = {"outcome": "skipped", "since": str(day - timedelta(days=1)), "until": str(day + timedelta(days=1))}
    for name, value in form.items():
        visitor.ask("document.querySelector('#filter').elements[arguments[0]].value = arguments[1]", name, value)
    for control, page in (("#filter button", 0), ("#older", 1), ("#older", 2), ("#newer", 1), ("#newer", 0)):
        visitor.press(control)
        visitor.sees("tbody code", *wanted[50 * page : 50 * page + 50])
    assert not visitor.texts("#newer") and visitor.texts("tbody time")[0].count(":") == 2

    visitor.find(f"#run-{wanted[40]} a").send_keys("")
    top = visitor.ask("scrollY")
    visitor.find(f"#run-{wanted[40]} a").send_keys("\n")
    visitor.sees("h1 code", wanted[40])
    visitor.browser.back()
    until(lambda: visitor.ask("document.activeElement.pathname") == f"/runs/{wanted[40]}")
    assert visitor.ask("scrollY") == top > 0
    assert visitor.ask("Object.fromEntries(new FormData(document.querySelector('#filter')))") == {"flow": flow, **form}


def test_a_double_click_queues_one_run(visitor, server, tmp_path):
    flow = server.new_flow('source = "nightly.csv"')
    visitor.open(f"/flows/{flow}")
    address = visitor.find("#start").get_attribute("action")
    ActionChains(visitor.browser).double_click(visitor.find("#start button")).perform()
    visitor.sees("#status", "succeeded")
    server.client.post(address)  # as a browser without scripts would
    assert len(server.runs(flow)) == 1

    (tmp_path / "in.csv").write_bytes(CSV)
    visitor.open(f"/flows/{flow}")
    visitor.find("[type=file]").send_keys(str(tmp_path / "in.csv"))
    ActionChains(visitor.browser).double_click(visitor.find(".upload button")).perform()
    visitor.sees("#status", "already loaded")
    assert len(server.runs(flow)) == 2
