import base64
import gzip
import hashlib
import json
import shutil
import subprocess

import pytest

from tests.runs.support import until
from tests.web.support import CSV, numbered_rows, reply

ROWS = [(1, "Ada"), (2, "Grace")]


def curl(server, path, *words, **arguments):
    if not shutil.which("curl"):
        pytest.skip("needs curl: apt-get install curl")
    command = ["curl", "-sS", "--noproxy", "*", "-H", f"Authorization: Bearer {server.token}", *words]
    done = subprocess.run([*command, server.url + path], cwd=server.folder, capture_output=True, **arguments)
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("ending", "words", "name"),
    [
        ("/", ["-T", "nightly.csv"], "nightly.csv"),
        ("", ["--data-binary", "@nightly.csv"], "upload"),
        ("/piped.csv", ["-T", "-", "-H", "Content-Encoding: gzip"], "piped.csv"),
    ],
)
def test_curl_loads_a_file(server, ending, words, name):
    flow, before = server.new_flow(), server.spooled()
    accepted = curl(server, f"/api/flows/{flow}/uploads{ending}", *words, input=gzip.compress(CSV))
    run = server.reaches(accepted["run"], "succeeded", "failed")
    assert (run["state"], run["written"], run["url"]) == ("succeeded", 2, accepted["url"])
    assert run["source"][0].endswith(f"/{name}")
    assert server.rows(flow) == ROWS
    until(lambda: server.spooled() <= before)


@pytest.mark.parametrize(("words", "cause"), [(["-F", "f=@nightly.csv"], "multipart"), (["-d", "@nightly.csv"], "-d")])
def test_curl_used_the_wrong_way_is_told_the_right_one(server, words, cause):
    flow = server.new_flow()
    error = curl(server, f"/api/flows/{flow}/uploads", *words)["error"]
    assert cause in error
    assert "curl -T FILE" in error
    assert server.runs(flow) == []


def test_json_on_one_line_is_not_taken_for_a_form(server):
    flow = server.new_flow()
    server.finished(server.upload(flow, b'[{"id": 1}]', name="", Content_Type="application/x-www-form-urlencoded"))
    assert server.rows(flow) == [(1,)]


def test_a_request_names_no_place_and_no_option(server):
    flow, digest = server.new_flow(), hashlib.sha256(CSV)
    accepted = server.upload(
        flow,
        name="..%2F..%2F..%2F*$%7BHOME%7D%00.csv?table=other&destination=other.db",
        Content_Digest=f"sha-256=:{base64.b64encode(digest.digest()).decode()}:",
    )
    run = server.finished(accepted)
    assert accepted.headers["location"] == f"{server.url}/api/runs/{run['run']}"
    assert (accepted.json()["size"], accepted.json()["sha256"]) == (len(CSV), digest.hexdigest())
    assert run["source"][0].startswith(str(server.home / "uploads"))
    assert server.rows(flow) == ROWS
    assert not (server.folder / "other.db").exists()


@pytest.mark.parametrize(
    ("flow", "content", "headers", "status", "words"),
    [
        ("unknown", CSV, {}, 404, "no flow unknown"),
        ("tableless", CSV, {}, 409, "names its table"),
        ("small", b"", {}, 400, "empty"),
        ("small", CSV * 50, {}, 413, "max_file"),
        ("small", [CSV] * 50, {}, 413, "over 1 kB"),
        ("small", CSV, {"Content-Encoding": "br"}, 415, "gzip"),
        ("small", CSV, {"Content-Range": "bytes 100-121/122"}, 400, "no part"),
        ("small", CSV, {"Content-Digest": f"sha-256=:{'A' * 43}=:"}, 400, "does not match"),
        ("small", CSV, {"Content-Digest": "md5=:AAAA:"}, 400, "sha-256"),
        ("small", CSV, {"Idempotency-Key": "k" * 256}, 400, "255"),
        ("small", CSV, {"Idempotency-Key": ""}, 400, "255"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_leaves_no_file_and_no_run(server, flow, content, headers, status, words):
    before = server.spooled()
    refusal = server.upload(flow, content, **headers)
    assert (refusal.status_code, words in refusal.json()["error"]) == (status, True)
    assert server.spooled() <= before
    assert server.runs(flow) == []


def test_a_written_password_is_neither_stored_nor_shown(server):
    with (server.folder / "ladle.toml").open("a") as file:
        file.write('\n[flows.secret]\ndestination = "postgresql://me:hunter2@localhost/db"\ntable = "t"\n')
    refusal = server.upload("secret")
    assert refusal.status_code == 409
    shown = [refusal.text, *(server.client.get(path).text for path in ("/", "/flows/secret", "/api/flows"))]
    assert all("secret" in text and "hunter2" not in text for text in shown)


def test_a_declared_size_over_the_cap_is_refused_before_the_body(server):
    assert reply(server.begin_upload("small", "Content-Length: 1025", "Expect: 100-continue"))[0] == 413


def test_a_client_that_sends_on_regardless_still_gets_its_refusal(server):
    assert server.upload("small", bytes(30_000_000)).status_code == 413


def test_chunks_are_counted_whatever_length_is_declared(server):
    chunks = b"800\r\n" + b"a\n" * 0x400 + b"\r\n0\r\n\r\n"
    status, _ = reply(server.begin_upload("small", "Content-Length: 10", "Transfer-Encoding: chunked", body=chunks))
    assert status in (400, 413)
    assert server.runs("small") == []


@pytest.mark.parametrize("declared", [len(CSV) - 3, len(CSV) + 3])
def test_a_file_that_does_not_match_its_length_is_not_loaded(server, declared):
    flow, before = server.new_flow(), server.spooled()
    with server.begin_upload(flow, f"Content-Length: {declared}", body=CSV) as connection:
        if declared < len(CSV):
            assert "longer than its Content-Length" in reply(connection)[1]
    until(lambda: f"Refused an upload to {flow}:" in server.log())
    assert server.runs(flow) == []
    assert server.spooled() <= before


def test_a_retry_gets_the_first_run_and_another_file_is_refused(server):
    flow = server.new_flow("again = true")
    first = server.finished(server.upload(flow, Idempotency_Key="monday"))
    retry = server.upload(flow, Idempotency_Key="monday")
    assert (retry.status_code, retry.json()["run"], retry.json()["repeated"]) == (202, first["run"], True)
    other = server.upload(flow, CSV.replace(b"Ada", b"Eve"), Idempotency_Key="monday")
    assert (other.status_code, first["run"] in other.text) == (422, True)
    assert (len(server.runs(flow)), server.rows(flow)) == (1, ROWS)


def test_retries_that_race_make_one_run(server):
    flow, content, before = server.new_flow("again = true"), numbered_rows(100), server.spooled()
    headers = f"Content-Length: {len(content)}", "Idempotency-Key: raced"
    racers = [server.begin_upload(flow, *headers, body=content[:-1]) for _ in range(6)]
    until(lambda: len(server.spooled() - before) == len(racers))  # none has found the key
    for racer in racers:
        racer.sendall(content[-1:])
    answers = [json.loads(reply(racer)[1]) for racer in racers]
    assert sorted(answer["repeated"] for answer in answers) == [False] + [True] * 5
    (run,) = {answer["run"] for answer in answers}
    server.reaches(run, "succeeded")
    assert server.rows(flow, "count(*)") == [(100,)]
    until(lambda: server.spooled() <= before)


@pytest.mark.parametrize(("line", "cause"), [("tabel = 1", "Did you mean table?"), ("table =", "not valid TOML")])
def test_an_edit_that_breaks_the_flows_leaves_them_as_they_were(server, line, cause):
    file, flow = server.folder / "ladle.toml", server.new_flow()
    assert flow in server.client.get("/").text
    with server.flows_restored():
        file.write_text(f"{file.read_text()}{line}\n")
        assert cause in server.client.get(f"/flows/{flow}").text
        assert server.stranger.get("/health").json()["status"] == "degraded"
        assert server.finished(server.upload(flow))["written"] == 2
    assert cause not in server.client.get(f"/flows/{flow}").text
