"""For tests of the server: `ladle serve` in a process of its own, requests by hand, and a browser."""

import os
import re
import shutil
import socket
import subprocess
from http.client import HTTPResponse

import httpx
import pytest

from ladle.runs.history.database import SQLiteHistory
from tests.runs.support import LADLE, power_cut, query, until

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
GATE = """
import os, time

def row(row):
    while os.path.exists(f"gate-{row['id']}"):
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
        environment = {**inherited, "LADLE_HOME": str(self.home), "LADLE_BEAT": "0.1s", **variables}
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

    def new_flow(self, *lines):
        """With a database of its own, so that tests which share the server do not meet."""
        self._flows += 1
        name = f"flow{self._flows}"
        with (self.folder / "ladle.toml").open("a") as file:
            file.write("\n".join([f"\n[flows.{name}]", f'destination = "{name}.db"', 'table = "t"', *lines, ""]))
        return name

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
