"""Access control. Every request passes here first, so a new route is closed until it is listed as open."""

import re
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ladle.errors import LadleError
from ladle.runs import find_run, has_session
from ladle.web.credentials import Caller
from ladle.web.responses import error_response
from ladle.web.site import site_of

OPEN_PATHS = ("/health", "/openapi.json", "/sign-in")
FOR_SENDERS = re.compile(
    r"GET /|POST /sign-out|GET /flows/(?P<flow>[^/]+)|(?:PUT|POST) /api/flows/(?P<to>[^/]+)/uploads(?:/.*)?"
    r"|GET (?:/api)?/runs/(?P<run>\w+)(?:/rejects|/rejects\.csv)?|POST (?:/api)?/runs/(?P<resumed>\w+)/resume"
)
"""All that a token which only uploads may ask for."""
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with no-referrer, the pages' own forms would send "Origin: null"
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = "no-cache" if _is_static(request) else "no-store"
                MutableHeaders(scope=message).update({**HEADERS, "Cache-Control": caching})
            await send(message)

        request, app = Request(scope), self._app
        try:
            _check_host(request)
            _check_origin(request)
            if site_of(request).token and scope["path"] not in OPEN_PATHS and not _is_static(request):
                await run_in_threadpool(_admit, request)
        except (HTTPException, LadleError) as refusal:
            app = await error_response(request, refusal)
        await app(scope, receive, send_guarded)


def cookie_name(request: Request) -> str:
    """Return a name with the port in it, since two servers on one machine share the browser's cookies."""
    return f"ladle-{request.scope['server'][1]}"


def _check_host(request: Request) -> None:
    """Refuse DNS rebinding, where another site points its name at this address to pass its pages off as ours."""
    settings = site_of(request).settings
    try:
        name = (urlsplit("//" + request.headers.get("host", "localhost")).hostname or "").removesuffix(".")
        if name not in (known.lower() for known in ("localhost", settings.host, *settings.allowed_hosts)):
            ip_address(name)
    except ValueError:
        raise HTTPException(
            421, "The server does not answer to this name. If the name is yours, start it with --allow-host NAME."
        ) from None


def _check_origin(request: Request) -> None:
    """Refuse cross-site requests, except links. Programs send neither header, and no page can forge or drop them."""
    headers = request.headers
    if "sec-fetch-site" in headers:
        is_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
        is_foreign = headers["sec-fetch-site"] not in ("same-origin", "none") and not is_link
    else:  # browsers send that header only over HTTPS and to loopback
        is_foreign = "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
    if is_foreign:
        raise HTTPException(403, "This request came from another site's page. Use ladle's own pages.")


def _identify(request: Request) -> Caller:
    site, cookie = site_of(request), request.cookies.get(cookie_name(request), "")
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and (caller := site.holder(lambda token: token.matches(given))):
        return caller
    if cookie and (caller := site.holder(lambda token: token.session_in(cookie))):
        session = caller.token and caller.token.session_in(cookie)
        if session and has_session(site.history, session):
            return caller._replace(session=session)
    cause = "The token is wrong." if scheme.lower() == "bearer" else "This needs the server's token."
    step = "Send it as the header Authorization: Bearer TOKEN. The server says at its start where it is."
    raise HTTPException(401, f"{cause} {step}", {"WWW-Authenticate": "Bearer"})


def _check_sender(request: Request, caller: Caller) -> None:
    """Keep a sender to its own flows and its own uploads."""
    found = FOR_SENDERS.fullmatch(f"{request.method} {request.scope['path']}")
    flow, run_id = (found["flow"] or found["to"], found["run"] or found["resumed"]) if found else (None, None)
    if not found or (flow and flow not in caller.flows):
        raise HTTPException(403, f"This token only uploads to {', '.join(caller.flows)}, and follows those uploads.")
    if run_id and not ((run := find_run(site_of(request).history, id=run_id)) and caller.may_see(run)):
        raise HTTPException(404, "This token has made no such run.")


def _admit(request: Request) -> None:
    caller = request.scope["ladle.caller"] = _identify(request)
    if caller.sender:
        _check_sender(request, caller)


def _is_static(request: Request) -> bool:
    return str(request.scope["path"]).startswith("/static/")
