"""Signing in: a form exchanges the token for a cookie, so that the token is never part of a URL."""

import asyncio
import re
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from ladle.bounded import TooLarge, aread_capped
from ladle.runs import begin_session, end_session
from ladle.units import KB
from ladle.web.credentials import SESSION_SECONDS
from ladle.web.guard import cookie_name
from ladle.web.pages.rendering import render
from ladle.web.site import caller_of, site_of

MAX_FORM_BYTES = 8 * KB
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


async def sign_in(request: Request) -> Response:
    if not (site := site_of(request)).token:
        return RedirectResponse("/", 303)
    form = await _read_form(request)
    following = path if _OWN_PATH.fullmatch(path := form.get("next", "")) else "/"
    if request.method != "POST":
        return render(request, "sign_in.html", wrong=False, next=following)
    caller = await run_in_threadpool(site.holder, lambda token: token.matches(form.get("token", "")))
    if not (caller and caller.token):
        return render(request, "sign_in.html", 401, {"WWW-Authenticate": "Bearer"}, wrong=True, next=following)
    session = await run_in_threadpool(begin_session, site.history, caller.sender or "")
    response = RedirectResponse(following, 303)
    # Lax, so that a link from elsewhere arrives signed in. Following a link changes nothing.
    response.set_cookie(
        cookie_name(request),
        caller.token.cookie_for(session),
        max_age=SESSION_SECONDS,
        secure=request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:"),
        httponly=True,
        samesite="lax",
    )
    return response


def sign_out(request: Request) -> Response:
    if session := caller_of(request).session:
        end_session(site_of(request).history, session)
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(cookie_name(request))
    return response


async def _read_form(request: Request) -> dict[str, str]:
    try:
        async with asyncio.timeout(site_of(request).settings.limits.timeout):
            body = await aread_capped(request.stream(), MAX_FORM_BYTES)
    except TooLarge:
        raise HTTPException(413, "That is too long for a token.") from None
    except TimeoutError:
        raise HTTPException(408, "The form stalled. Send it again.") from None
    return dict(parse_qsl(body.decode(errors="replace")))


ROUTES = [Route("/sign-in", sign_in, methods=["GET", "POST"]), Route("/sign-out", sign_out, methods=["POST"])]
