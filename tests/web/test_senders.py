"""Tokens that only upload, and signing out."""

import httpx
import pytest

from ladle.web.guard import OPEN_PATHS
from tests.web.support import CSV, SENDERS
from tests.web.test_access import ROUTES

TOKENS = 'upload_token = ["${ACME}", "${BOLT}"]'


@pytest.fixture
def acme(server):
    headers = {"Authorization": f"Bearer {SENDERS['ACME']}"}
    with httpx.Client(base_url=server.url, headers=headers, trust_env=False, timeout=90) as client:
        yield client


def test_a_sender_uploads_and_follows_only_its_own_runs(server, acme):
    flow, content = server.new_flow(TOKENS, 'type = { id = "integer" }'), CSV + b"x,misfit\n"
    keyed, secret = {"Idempotency-Key": "monday"}, b"id,name\nsecret,b\n5,c\n"
    bolts = server.upload(flow, secret, Authorization=f"Bearer {SENDERS['BOLT']}", **keyed)
    own = server.finished(acme.put(f"/api/flows/{flow}/uploads/in.csv", content=content, headers=keyed))["run"]
    other = server.finished(bolts)["run"]
    for path in ("/runs/{}", "/runs/{}/rejects", "/api/runs/{}/rejects", "/api/runs/{}/rejects.csv"):
        assert "x,misfit" in acme.get(path.format(own)).text and "secret" not in acme.get(path.format(own)).text
        assert acme.get(path.format(other)).status_code == 404
    page = acme.get(f"/flows/{flow}").text
    assert own in page and other not in page and f"{flow}.db" not in page
    copy = server.finished(acme.put(f"/api/flows/{flow}/uploads/in.csv", content=secret))["run"]
    assert other in server.client.get(f"/runs/{copy}").text and other not in acme.get(f"/runs/{copy}").text
    for action in ("pause", "cancel", "abandon"):
        assert acme.post(f"/api/runs/{own}/{action}").status_code == 403
    for method, path in ROUTES:  # they name the flow and the run "nightly", which are not its own
        if path not in (*OPEN_PATHS, "/", "/sign-out"):
            assert acme.request(method, path).status_code in (403, 404), path
    assert SENDERS["ACME"] not in server.log()


def test_a_token_that_cannot_be_used_is_a_fault_of_its_flow(server):
    with server.flows_restored():
        unset, written = server.new_flow('upload_token = "${UNSET}"'), server.new_flow(f'upload_token = "{"x" * 30}"')
        faults = server.client.get("/api/flows").json()["faults"]
        assert "UNSET" in faults[unset] and "not written out" in faults[written] and "xxx" not in faults[written]
        assert (
            server.stranger.put(f"/api/flows/{unset}/uploads", headers={"Authorization": "Bearer"}).status_code == 401
        )


def test_a_sender_signs_in_settles_its_upload_and_signs_out_for_good(visitor, server, tmp_path):
    flow = server.new_flow(TOKENS)
    visitor.press("header button")
    visitor.sees("h1", "Sign in")
    visitor.sign_in(SENDERS["BOLT"])
    assert flow in visitor.texts("nav a") and "Runs" not in visitor.texts("nav a")
    (tmp_path / "in.csv").write_bytes("id,name\n1,Zoë\n".encode("cp1252"))
    visitor.upload(flow, tmp_path / "in.csv")
    visitor.sees("#status", "failed")
    assert not visitor.texts("#cancel")
    visitor.press("[action$=cp1252] button")
    visitor.sees("#status", "succeeded")

    copied = {"Cookie": "{name}={value}".format(**visitor.browser.get_cookie(f"ladle-{server.port}"))}
    assert server.stranger.get(f"/flows/{flow}", headers=copied).status_code == 200
    visitor.press("header button")
    visitor.sees("h1", "Sign in")
    assert server.stranger.get(f"/flows/{flow}", headers=copied).status_code == 401
