"""One process: the HTTP server on the main thread, and a worker beside it."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from ipaddress import ip_address

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.errors import ServerErrorMiddleware
from starlette.requests import ClientDisconnect
from uvicorn.protocols.http.h11_impl import H11Protocol

from ladle.errors import LadleError, UsageError
from ladle.flows.file import locate
from ladle.runs import Stop, open_history, running_worker, stop_within
from ladle.web import api
from ladle.web.credentials import load_token, upload_tokens
from ladle.web.guard import Guard
from ladle.web.intake import Intake, why_no_uploads
from ladle.web.pages import sign_in, views
from ladle.web.responses import error_response
from ladle.web.settings import Settings
from ladle.web.site import Site

log = logging.getLogger("ladle.web")
MAX_CONNECTIONS = 200
"""Well under the usual limit on open files, which the worker shares."""


def serve(settings: Settings, stop: Stop) -> None:
    """Serve until `stop` is set. The worker then hands its loads back while the last uploads arrive."""
    token = load_token() if settings.needs_token else None
    find_flows = partial(locate, settings.flows_file)
    with _listen(settings) as listener, open_history() as history, running_worker(find_flows, stop) as worker:
        site = Site(settings, token, history, Intake(history, settings.limits), worker)
        _announce(site, listener)
        _Server(site, stop).run([listener])


def application(site: Site) -> Starlette:
    app = Starlette(
        routes=[*api.ROUTES, *views.ROUTES, *sign_in.ROUTES],
        # An unexpected error is answered inside the guard, so that its page too has the guard's headers.
        middleware=[Middleware(Guard), Middleware(ServerErrorMiddleware, handler=error_response)],
        exception_handlers=dict.fromkeys((HTTPException, LadleError, ClientDisconnect), error_response),
    )
    app.state.site = site
    return app


class _Server(uvicorn.Server):
    def __init__(self, site: Site, stop: Stop) -> None:
        self._intake, self._stop = site.intake, stop
        super().__init__(
            uvicorn.Config(
                application(site),
                http=_Connection,
                ws="none",
                lifespan="off",
                log_config=None,
                log_level="error",
                access_log=False,  # someone may put the token in a URL by mistake
                server_header=False,
                timeout_keep_alive=max(1, round(site.settings.limits.timeout)),
                timeout_graceful_shutdown=max(1, round(stop_within())),
            )
        )

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave the signals to `stop`, which the worker follows too."""
        yield

    async def on_tick(self, counter: int) -> bool:
        if not self._stop:
            return await super().on_tick(counter)
        log.info("Stopping. Running loads go back to the queue.")
        self._intake.close_in(stop_within() / 2)
        return True


def _listen(settings: Settings) -> socket.socket:
    place = f"{settings.host}, port {settings.port}"
    try:
        found = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda entry: entry[0])  # IPv4 first
        if not (settings.needs_token or ip_address(address[0]).is_loopback):
            raise UsageError("With --no-token, the server listens on loopback only. Leave out that or --host.")
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise LadleError(f"Cannot listen on {place}: {cause}. Choose another --host or --port.") from None


def _announce(site: Site, listener: socket.socket) -> None:
    host, port = listener.getsockname()[:2]
    for flow in site.catalog().flows.values():
        if fault := upload_tokens(flow)[1]:
            log.error("%s", fault)
        if not flow.source and (problem := why_no_uploads(flow)):
            log.warning("%s", problem)
    if not ip_address(host).is_loopback:
        log.warning("Other machines can connect, and HTTP is not encrypted. Put a proxy with TLS in front.")
    access = f"with the token in {site.token.place}" if site.token else "with no token"
    log.info("Serving http://%s:%s %s", f"[{host}]" if ":" in host else host, port, access)


class _Connection(H11Protocol):
    """uvicorn's HTTP connection, with the bounds that it leaves to a proxy."""

    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_request()
        if len(self.connections) > MAX_CONNECTIONS:
            transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        arrived = self.cycle if self.cycle and not self.cycle.more_body else None
        super().data_received(data)
        cycle = self.cycle
        has_just_arrived = cycle and cycle is not arrived and not (cycle.more_body or cycle.response_started)
        # What follows an upload at once is no next request, but the rest of a file that would load cut short.
        if has_just_arrived and cycle.scope["method"] in ("POST", "PUT") and self.conn.trailing_data[0].strip():
            cycle.disconnected = True
            self.send_400_response("The body is longer than its Content-Length says. Count bytes, not characters.\n")

    def on_response_complete(self) -> None:
        self._await_request()
        super().on_response_complete()

    def _await_request(self) -> None:
        """Limit the time spent waiting for a request's headers, or discarding the rest of a refused upload.

        To close at once would reset the connection, and a client that is still sending would miss the refusal.
        """
        last = self.cycle

        def give_up() -> None:
            if self.cycle is last:
                self.transport.abort()

        if self._timer:
            self._timer.cancel()
        self._timer = self.loop.call_later(self.timeout_keep_alive, give_up)
