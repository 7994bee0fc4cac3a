import re
import time

import pytest

from ladle.web import api
from ladle.web.credentials import SESSION_SECONDS, Token
from ladle.web.guard import OPEN_PATHS
from ladle.web.pages import sign_in, views
from tests.web.support import CSV

ROUTES = [
    (method, re.sub(r"\{.*?\}", "nightly", route.path))
    for route in (*api.ROUTES, *views.ROUTES, *sign_in.ROUTES)
    for method in sorted(getattr(route, "methods", ()))
]


def sign_in_with(server, token, **form):
    response = server.stranger.post("/sign-in", data={"token": token, **form})
    server.stranger.cookies.clear()
    return response


def test_the_token_is_private_and_the_address_is_loopback(server):
    assert (server.home / "token").stat().st_mode & 0o777 == 0o600
    assert len(server.token) == 64
    assert server.url.startswith("http://127.0.0.1:")


def test_only_the_open_routes_answer_without_the_token(server):
    wrong = [{}, {"Authorization": f"Bearer {server.token[:-1]}"}, {"Authorization": b"Bearer \xff"}]
    for method, path in ROUTES:
        for headers in wrong if path not in OPEN_PATHS else []:
            response = server.stranger.request(method, path, params={"token": server.token}, headers=headers)
            assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), (method, path)
    assert server.stranger.get("/health").json() == {"status": "ok"}
    assert server.stranger.get("/static/ladle.css").status_code == 200
    assert server.stranger.get("/static/%2e%2e/views.py").status_code == 404
    assert server.token not in server.log()


def test_signing_in_gives_a_cookie_that_is_not_the_token(server):
    assert "set-cookie" not in sign_in_with(server, "wrong").headers
    cookie, *attributes = sign_in_with(server, f" {server.token}\n").headers["set-cookie"].split("; ")
    assert {"HttpOnly", "SameSite=lax"} <= set(attributes)
    assert server.token not in cookie
    assert server.stranger.get("/runs", headers={"Cookie": cookie}).status_code == 200
    for forged in (cookie.replace("=", "=0"), f"ladle-{server.port}={server.token}", b"ladle-%d=\xff.." % server.port):
        assert server.stranger.get("/runs", headers={"Cookie": forged}).status_code == 401
    assert sign_in_with(server, "a" * 100_000).status_code == 413


def test_a_session_ends_with_its_time_or_its_token(monkeypatch):
    token, now = Token("a" * 20, "here"), time.time()
    cookie = token.cookie_for("session")
    assert token.session_in(cookie) == "session"
    assert not Token("b" * 20, "here").session_in(cookie)
    monkeypatch.setattr(time, "time", lambda: now + SESSION_SECONDS + 60)
    assert not token.session_in(cookie)


@pytest.mark.parametrize("following", ["//other.example", "/\\other.example", "https://other.example", "/\t/other"])
def test_signing_in_leads_to_no_other_site(server, following):
    assert sign_in_with(server, server.token, next=following).headers["location"] == "/"


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_another_site_cannot_act_even_with_credentials(server, headers):
    for method, path in ROUTES:
        if method in ("POST", "PUT"):
            assert server.client.request(method, path, content=CSV, headers=headers).status_code == 403, path


def test_another_site_may_link_but_not_read(server):
    def status(destination):
        headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}
        return server.client.get("/runs", headers=headers).status_code

    assert [status(each) for each in ("document", "iframe", "script", "empty")] == [200, 403, 403, 403]
    assert server.client.post("/sign-out", headers={"Origin": server.url}).status_code == 303


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost:1", "[::1]:8420", "192.0.2.1", "LADLE.example.")),
        *((host, 421) for host in ("other.example", "127.0.0.1.other.example", "localhost.other.example", "[", "")),
    ],
)
def test_a_name_that_was_not_allowed_is_refused(server, host, status):
    assert server.client.get("/api/flows", headers={"Host": host}).status_code == status


def test_every_answer_forbids_framing_and_foreign_content(server):
    for client in (server.client, server.stranger):
        for path in ("/", "/nothing", "/api/runs", "/static/icon.svg"):
            headers = client.get(path, headers={"Accept": "text/html"}).headers
            policy = headers["content-security-policy"]
            assert "default-src 'none'" in policy
            assert "frame-ancestors 'none'" in policy
            assert "unsafe" not in policy
            assert headers["x-content-type-options"] == "nosniff"


def test_with_no_token_other_sites_are_still_kept_out(serve):
    server = serve("--no-token", flows=None)
    assert "No flows yet" in server.stranger.get("/").text
    assert "No runs yet" in server.stranger.get("/runs").text
    assert server.stranger.post("/api/runs/any/cancel", headers={"Origin": "null"}).status_code == 403
    assert server.stranger.get("/", headers={"Host": "other.example"}).status_code == 421
    assert not (server.home / "token").exists()
