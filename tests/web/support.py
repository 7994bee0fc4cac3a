"""For tests of the server: `ladle serve` in a process of its own, requests by hand, and a browser."""

import json
import os
import re
import shutil
import socket
import subprocess
import tomllib
from contextlib import contextmanager
from http.client import HTTPResponse

import httpx
import pytest
import tomli_w

from ladle.runs import Origin
from ladle.runs.history.database import SQLiteHistory
from ladle.runs.history.runs import add_run, update_run
from tests.runs.support import LADLE, a_flow, power_cut, query, until

CSV = b"id,name\n1,Ada\n2,Grace\n"
MARKUP = "<img src=x onerror=\"document.title='ran'\">"
FLOWS = """
[flows.small]
destination = "out.db"
table = "small"
max_file = "1kB"

[flows.nightly]
source = "nightly.csv"
destination = "out.db"
table = "nightly"
schedule = "0 0 29 2 *"
schedule_zone = "UTC"
alert = "none"

[flows.tableless]
source = "nightly.csv"
destination = "out.db"
"""
SENDERS = {"ACME": "a-token-that-only-uploads-1", "BOLT": "a-token-that-only-uploads-2"}
GATE = """
import os, time

def row(row):
    if row["id"] == "die":
        if not os.path.exists("died"):
            open("died", "w").close()
            os.kill(os.getpid(), 9)
        return None
    while os.path.exists(f"gate-{row['id']}"):
        time.sleep(0.02)
    return row

passes = []

def written(row):
    # Waits at row 2000 while the file hold-N is there, in the Nth reading of that row.
    if row["id"] == "2000":
        passes.append(1)
        while os.path.exists(f"hold-{len(passes)}"):
            time.sleep(0.02)
    return row
"""


class Server:
    def __init__(self, folder, *options, flows=FLOWS, **variables):
        self.folder, self.home = folder, folder / "home"
        if flows is not None:
            (folder / "ladle.toml").write_text(flows)
        (folder / "nightly.csv").write_bytes(CSV)
        (folder / "gate.py").write_text(GATE)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("LADLE_")}
        environment = {**inherited, "LADLE_HOME": str(self.home), "LADLE_BEAT": "0.1s", **SENDERS, **variables}
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [*LADLE, "serve", "--port", "0", *options], cwd=folder, env=environment, stdout=log, stderr=log
            )
        until(lambda: "Serving" in self.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        self.url, port = re.search(r"Serving (http://\S+:(\d+))", self.log()).groups()
        self.port = int(port)
        made = self.home / "token"
        self.token = made.read_text().strip() if made.exists() else variables.get("LADLE_TOKEN", "none")
        self.stranger = httpx.Client(base_url=self.url, timeout=90, trust_env=False)
        self.client = httpx.Client(
            base_url=self.url, timeout=90, trust_env=False, headers={"Authorization": f"Bearer {self.token}"}
        )
        self._flows = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self.stranger.close()
        if self.process.poll() is None:
            power_cut(self.process)

    def log(self):
        return (self.folder / "log").read_text()

    def new_flow(self, *lines, destination=None, sink=None):
        """With a database of its own, so that tests which share the server do not meet."""
        self._flows += 1
        name = f"flow{self._flows}"
        with (self.folder / "ladle.toml").open("a") as file:
            table = f'destination = {json.dumps(destination or f"{name}.db")}\ntable = "t"'
            file.write("\n".join([f"\n[flows.{name}]", f'sink = "{sink}"' if sink else table, *lines, ""]))
        return name

    def edit(self, flow, line):
        """Set a key of a flow."""
        file = self.folder / "ladle.toml"
        document = tomllib.loads(file.read_text())
        document["flows"][flow].update(tomllib.loads(line))
        (self.folder / "draft").write_text(tomli_w.dumps(document))
        (self.folder / "draft").replace(file)

    @contextmanager
    def flows_restored(self):
        sound = (self.folder / "ladle.toml").read_text()
        try:
            yield
        finally:
            (self.folder / "ladle.toml").write_text(sound)

    def stopped_midway(self, flow, action, content=None, *, surveys=False):
        """Upload to a flow whose transform is `written`, and stop the run once it has committed rows."""
        (hold := self.folder / f"hold-{2 if surveys else 1}").touch()
        run = self.upload(flow, content or numbered_rows(3000)).json()["run"]
        until(lambda: self.run(run)["written"])
        self.client.post(f"/api/runs/{run}/{action}")
        until(lambda: f"Run {run}: Stopping" in self.log())
        hold.unlink()
        self.reaches(run, "paused", "cancelled")
        return run

    def add_run(self, history, flow, seconds_ago, **columns):
        """Put a run that succeeded into the history, and return its id."""
        run, at = add_run(history, a_flow(flow), Origin.UPLOAD), history.now() - seconds_ago
        update_run(history, run.id, state="succeeded", created=at, ended=at, **columns)
        return run.id

    def sql(self, flow, statement):
        return query(statement, self.folder / f"{flow}.db")

    def gated_flow(self):
        """Its loads wait at the row whose id is N for as long as the file gate-N is there."""
        return self.new_flow('transform = "gate.py:row"', 'batch_size = "4kB"')

    def upload(self, flow, content=CSV, name="in.csv", **headers):
        headers = {key.replace("_", "-"): value for key, value in headers.items()}
        return self.client.put(f"/api/flows/{flow}/uploads/{name}", content=content, headers=headers)

    def begin_upload(self, flow, *headers, body=b""):
        """The socket of a request that the test finishes, or does not."""
        lines = [f"PUT /api/flows/{flow}/uploads/in.csv HTTP/1.1", "Host: localhost", *headers]
        connection = self.connect()
        connection.sendall("\r\n".join([*lines, f"Authorization: Bearer {self.token}", "", ""]).encode() + body)
        return connection

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=90)

    def run(self, run_id):
        return self.client.get(f"/api/runs/{run_id}").json()

    def reaches(self, run_id, *states):
        return until(lambda: (run := self.run(run_id))["state"] in states and run)

    def finished(self, accepted):
        assert accepted.status_code == 202, accepted.text
        return self.reaches(accepted.json()["run"], "succeeded", "failed")

    def runs(self, flow):
        return self.client.get("/api/runs", params={"flow": flow, "limit": 100}).json()["runs"]

    def rows(self, flow, columns="*"):
        return query(f"select {columns} from t", self.folder / f"{flow}.db")

    def spooled(self):
        return set((self.home / "uploads").iterdir())

    def history(self, monkeypatch):
        monkeypatch.setenv("LADLE_HOME", str(self.home))
        return SQLiteHistory()


def numbered_rows(count):
    return b"id,name\n" + b"".join(b"%d,name %d\n" % (number, number) for number in range(1, count + 1))


def reply(connection):
    """The status and the body. The connection is closed."""
    with connection, HTTPResponse(connection) as response:
        response.begin()
        return response.status, response.read().decode()


def open_browser(profile):
    from selenium import webdriver

    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser and driver):
        pytest.skip("needs Chromium and its driver: apt-get install chromium chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in (
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-dev-shm-usage",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
        f"--user-data-dir={profile}",
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ):
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


class Visitor:
    def __init__(self, browser, server):
        self.browser, self.server = browser, server

    def open(self, path):
        self.browser.get(self.server.url + path)

    def ask(self, expression, *arguments):
        return self.browser.execute_script(f"return {expression}", *arguments)

    def texts(self, selector):
        return self.ask("[...document.querySelectorAll(arguments[0])].map(each => each.textContent.trim())", selector)

    def sees(self, selector, *texts):
        until(lambda: self.texts(selector) == list(texts))

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def sign_in(self, token=None):
        self.find("#token").send_keys((token or self.server.token) + "\n")
        self.sees("header button", "Sign out")

    def complaints(self):
        return [entry["message"] for entry in self.browser.get_log("browser") if entry["level"] == "SEVERE"]

    def press(self, selector, confirm=None):
        """Click, and accept or dismiss the question that must follow. Return that question."""
        self.find(selector).click()
        if confirm is None:
            return None
        question = self.browser.switch_to.alert
        text = question.text
        question.accept() if confirm else question.dismiss()
        return text

    def upload(self, flow, path):
        """Send a file with the flow's form, and return its run's id."""
        self.open(f"/flows/{flow}")
        self.find("[type=file]").send_keys(str(path))
        self.press(".upload button")
        return until(lambda: self.browser.current_url.partition("/runs/")[2])

    def text(self, selector="main"):
        return " ".join(" ".join(self.texts(selector)).split())
