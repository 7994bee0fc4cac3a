import os
import re
import select
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from ladle.units import KB, MB
from ladle.web.server import MAX_CONNECTIONS
from tests.runs.support import until
from tests.web.support import CSV, numbered_rows, reply

LARGE_UPLOAD_MB = int(os.environ.get("LADLE_TEST_UPLOAD_MB", 300))


def test_a_full_spool_queue_or_intake_says_when_to_come_back(serve):
    # With a beat this slow the worker takes nothing, so what is queued stays.
    server = serve("--max-spool", "100kB", "--max-waiting", "3", "--max-at-once", "2", LADLE_BEAT="1h")
    flow, third = server.new_flow(), b"a\n" * 17 * KB

    def refusal(response):
        assert response.headers["retry-after"]
        return response.status_code, response.json()["error"].partition("(")[2].partition(")")[0]

    assert server.upload(flow, third * 3).status_code == 413
    arriving = [server.begin_upload(flow, f"Content-Length: {len(third)}") for _ in range(2)]
    until(lambda: len(list(server.home.glob("uploads/*/*"))) == 2)
    assert refusal(server.upload(flow)) == (429, "--max-at-once")
    arriving[0].sendall(third)
    assert reply(arriving[0])[0] == 202
    assert refusal(server.upload(flow, third)) == (507, "--max-spool")  # the one on its way has its room
    arriving[1].sendall(third)
    assert reply(arriving[1])[0] == 202
    assert refusal(server.upload(flow, [third])) == (507, "--max-spool")
    assert len(server.spooled()) == 2

    server.client.post(f"/api/runs/{server.runs(flow)[0]['run']}/cancel")
    assert server.upload(flow, third).status_code == 202
    assert server.upload(flow, Idempotency_Key="last").status_code == 202
    assert refusal(server.upload(flow)) == (429, "--max-waiting")
    assert server.upload(flow, Idempotency_Key="last").json()["repeated"]


def test_what_stalls_is_dropped(serve):
    server = serve("--timeout", "1s")
    silent, half_a_head = server.connect(), server.connect()
    half_a_head.sendall(b"GET /health HTTP/1.1\r\n")
    stalled = server.begin_upload("nightly", "Content-Length: 1000", body=CSV)
    trickling = server.begin_upload("nightly", "Content-Length: 100000")
    until(lambda: select.select([trickling], [], [], 0.1)[0] or trickling.sendall(b"a"))
    assert [reply(connection)[0] for connection in (stalled, trickling)] == [408, 408]
    for connection in (silent, half_a_head):
        with connection, suppress(ConnectionResetError):
            assert connection.recv(1) == b""
    assert (server.spooled(), server.runs("nightly")) == (set(), [])


def test_connections_and_heads_are_bounded(server):
    with ExitStack() as held:
        *_, last = [held.enter_context(server.connect()) for _ in range(MAX_CONNECTIONS + 1)]
        assert select.select([last], [], [], 30)[0]

    def answers():
        with server.connect() as connection, suppress(OSError):
            connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\nPadding: " + b"a" * 30 * KB)
            return reply(connection)[0]

    assert until(answers) == 400


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits of another process")
def test_a_disk_that_takes_no_more_is_a_507(serve):
    server = serve()
    psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_FSIZE, (8 * MB, 8 * MB))
    refusal = server.upload("nightly", bytes(9 * MB))
    assert (refusal.status_code, server.spooled()) == (507, set())
    assert server.finished(server.upload("nightly"))["written"] == 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's record of a process's peak")
def test_memory_stays_flat_during_a_large_upload_and_twenty_at_once(serve):
    server, block = serve(), numbered_rows(100_000)[:MB]
    flow = server.new_flow('format = "parquet"')  # its loads fail at once

    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / KB

    def send(megabytes):
        return server.upload(flow, (block for _ in range(megabytes))).json()["size"]

    idle = peak()
    assert send(LARGE_UPLOAD_MB) == LARGE_UPLOAD_MB * MB
    one = peak()
    with ThreadPoolExecutor(20) as pool:
        assert sum(pool.map(send, [LARGE_UPLOAD_MB // 20] * 20)) == LARGE_UPLOAD_MB // 20 * 20 * MB
    print(f"peak MB: {idle:.0f} idle, {one:.0f} after {LARGE_UPLOAD_MB} MB, {peak():.0f} after 20 at once")
    assert one < idle + 25
    assert peak() < 200

    def is_cleared():  # a run may fail while it is being cancelled, and then keeps its file
        for run in server.runs(flow):
            server.client.post(f"/api/runs/{run['run']}/cancel")
        return not server.spooled()

    until(is_cleared)
