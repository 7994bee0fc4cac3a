"""The pages in Chromium."""

import shlex
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from ladle.units import DAY, MB
from tests.runs.support import ladle, until
from tests.web.support import CSV, MARKUP, Visitor, numbered_rows


def test_signing_in_leads_back_and_leaves_the_token_in_no_address(visitor, server):
    visitor.find("header button").click()
    visitor.sees("h1", "Sign in")
    visitor.open("/runs?state=failed&flow=none")
    visitor.find("#token").send_keys("wrong\n")
    visitor.sees("[role=alert]", "That is not this server's token.")
    visitor.sign_in()
    assert visitor.browser.current_url == f"{server.url}/runs?state=failed&flow=none"
    assert visitor.texts(".empty") == ["No run matches. Show all runs"]
    assert server.token not in str(visitor.browser.execute_cdp_cmd("Page.getNavigationHistory", {}))
    assert visitor.ask("document.cookie") == ""


def test_an_upload_is_followed_live_paused_and_resumed(visitor, server, tmp_path):
    flow, gates = server.gated_flow(), [server.folder / f"gate-{row}" for row in (1000, 5000)]
    for gate in gates:
        gate.touch()
    (tmp_path / "my rows #1.csv").write_bytes(numbered_rows(6000))
    visitor.open(f"/flows/{flow}")
    assert len(visitor.texts(".empty")) == 2
    visitor.find("[type=file]").send_keys(str(tmp_path / "my rows #1.csv"))
    visitor.find(".upload button").click()
    visitor.sees("#status", "running")
    until(lambda: "my rows #1.csv" in "".join(visitor.texts("#progress b")))
    visitor.sees(".actions button", "Pause", "Cancel")

    visitor.find("#pause button").click()
    visitor.sees("#status", "pausing")
    gates[0].unlink()
    visitor.sees("#status", "paused")
    visitor.sees(".actions button", "Resume", "Cancel")
    visitor.find("#resume button").click()
    visitor.sees("#status", "running")

    visitor.ask("document.querySelector('#cancel button').focus()")
    until(lambda: visitor.ask("document.querySelector('#progress progress')?.value > 50"))
    assert visitor.ask("document.activeElement.textContent") == "Cancel"
    visitor.find("#cancel button").click()
    visitor.browser.switch_to.alert.dismiss()
    gates[1].unlink()
    visitor.sees("#status", "succeeded")
    assert visitor.texts("#figures dd")[:3] == ["6,000", "6,000", "0"]
    assert visitor.texts("#attempts .state") == ["stopped", "succeeded"]
    assert visitor.texts(".plot b") == ["Memory", "Rows per second"]
    assert visitor.texts(".actions button") == []
    assert visitor.complaints() == []


def test_a_failed_run_says_why_and_can_be_cancelled(visitor, server):
    visitor.open(f"/flows/{server.new_flow('source = ' + repr('missing.csv'))}")
    visitor.find(".actions button").click()
    visitor.sees("#status", "failed")
    assert "missing.csv" in visitor.texts("#notices")[0]
    visitor.find("#cancel button").click()
    visitor.browser.switch_to.alert.accept()
    visitor.sees("#status", "cancelled")


def test_a_refused_upload_says_why(visitor, server, tmp_path):
    (tmp_path / "empty.csv").touch()
    visitor.open("/flows/small")
    visitor.find("[type=file]").send_keys(str(tmp_path / "empty.csv"))
    visitor.find(".upload button").click()
    until(lambda: "The upload is empty" in visitor.find("[role=alert]").text)


def test_text_from_files_stays_text_and_every_page_fits_a_phone(visitor, server, monkeypatch):
    source, record = server.folder / f"{MARKUP}\u202e.csv", f"<b>{'wide' * 100},</samp><script>alert(1)</script>"
    source.write_bytes(CSV + f"{record}\n".encode() * 60)
    monkeypatch.setenv("LADLE_HOME", str(server.home))
    options = "--table", MARKUP, "--type", "id=integer"
    assert ladle("load", source.name, "marked.db", *options, cwd=server.folder).returncode == 3
    run = server.runs("")[0]["run"]
    phone = {"width": 320, "height": 640, "deviceScaleFactor": 1, "mobile": False}
    visitor.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)

    for path in ("/", "/flows/nightly", "/runs", f"/runs/{run}", f"/runs/{run}/rejects"):
        visitor.open(path)
        assert visitor.texts("main img, main script, samp *") == []
        assert visitor.ask("document.documentElement.scrollWidth <= innerWidth"), path
        assert visitor.ask("performance.getEntriesByType('resource').every(each => each.name.startsWith(origin))")
        assert (f"{MARKUP}\\u202e.csv" in visitor.texts("main")[0]) == path.startswith("/runs")
    assert visitor.texts("samp") == [record] * 50
    ladle(*shlex.split(visitor.texts("pre")[0])[1:], cwd=server.folder)
    assert (server.folder / "FILE").read_text().count(record) == 60
    visitor.find("[rel=next]").click()
    visitor.sees("samp", *[record] * 10)
    assert visitor.complaints() == []


def test_a_flow_shows_its_growth_over_the_months(visitor, server, monkeypatch):
    flow = server.new_flow()
    runs = [server.finished(server.upload(flow))["run"]]
    runs += [server.finished(server.upload(flow, CSV.replace(b"Ada", b"Eve")))["run"]]
    with server.history(monkeypatch) as history:
        history.change("update runs set ended = ended - ?, largest_file = ? where id = ?", 200 * DAY, 10 * MB, runs[0])
        history.change("update runs set largest_file = ? where id = ?", 40 * MB, runs[1])
    visitor.open(f"/flows/{flow}")
    assert visitor.texts(".plot b") == ["File size", "Duration", "Peak memory"]
    assert visitor.texts(".plot:first-child text.y") == ["0", "10 MB", "20 MB", "30 MB", "40 MB"]
    heights = visitor.ask("[...document.querySelectorAll('.plot:first-child circle')].map(c => c.getAttribute('cy'))")
    assert heights == ["75.0%", "0.0%"]
    assert visitor.texts("details a") == ["40 MB", "10 MB"]


def test_a_page_on_another_port_can_neither_act_nor_frame(visitor, server, tmp_path):
    """Another port of this host is the same site to cookies, so the browser does send ours."""
    flow = server.new_flow('source = "nightly.csv"')
    (tmp_path / "index.html").write_text(
        f'<form method="post" action="{server.url}/flows/{flow}/runs"><button>Go</button></form>'
        f'<iframe src="{server.url}/flows/{flow}"></iframe>'
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as other:
        threading.Thread(target=other.serve_forever, args=(0.02,), daemon=True).start()
        visitor.browser.get(f"http://127.0.0.1:{other.server_port}/")
        other.shutdown()
    visitor.browser.execute_async_script(
        "fetch(arguments[0], {method: 'POST', mode: 'no-cors', credentials: 'include', body: 'a\\n1\\n'})"
        ".finally(arguments[1])",
        f"{server.url}/api/flows/{flow}/uploads",
    )
    visitor.browser.switch_to.frame(0)
    assert flow not in visitor.texts("h1")
    visitor.browser.switch_to.default_content()
    visitor.find("button").click()
    visitor.sees("h1", "Forbidden")
    assert server.runs(flow) == []


def test_a_page_says_when_it_is_no_longer_current(browser, serve):
    visitor = Visitor(browser, serve("--no-token"))
    visitor.open("/")
    visitor.server.process.terminate()
    until(lambda: "not current" in visitor.texts("#offline")[0])
    assert "nightly" in visitor.texts("tbody th a")
