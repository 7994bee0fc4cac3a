"""The server's state, which every request may use."""

from collections.abc import Callable
from dataclasses import dataclass

from starlette.requests import Request

from ladle.errors import LadleError, Refused
from ladle.flows.flow import Flow
from ladle.runs import Catalog, History, Worker
from ladle.web.credentials import Caller, Token, upload_tokens
from ladle.web.intake import Intake
from ladle.web.settings import Settings


class UnknownFlow(LadleError):
    """The server has no flow of that name."""


@dataclass(frozen=True)
class Site:
    settings: Settings
    token: Token | None
    history: History
    intake: Intake
    worker: Worker

    def catalog(self) -> Catalog:
        """Return the flows as the worker runs them. A token that cannot be used is a fault of the server's own."""
        known = self.worker.reloader.current()
        faults = {name: fault for name, flow in known.flows.items() if (fault := upload_tokens(flow)[1])}
        return Catalog(known.flows, {**faults, **known.faults}, known.error)

    def flow(self, name: str) -> Flow:
        known, file = self.catalog(), self.worker.reloader.file
        if name in known.flows:
            return known.flows[name]
        if name in known.faults:
            raise Refused(known.faults[name])
        step = f"Add [flows.NAME] to {file.name}." if file else "Write a ladle.toml, or start the server with --flows."
        raise UnknownFlow(f"There is no flow {name[:100]}. {known.error or step}")

    def holder(self, fits: Callable[[Token], object]) -> Caller | None:
        """Return who holds the token that fits, if any does."""
        if self.token and fits(self.token):
            return Caller(self.token)
        flows = self.worker.reloader.current().flows
        held = [(token, name) for name, flow in flows.items() for token in upload_tokens(flow)[0] if fits(token)]
        return Caller(held[0][0], held[0][0].place, [name for _, name in held]) if held else None


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


def caller_of(request: Request) -> Caller:
    """Return whom the guard has let in. On an open route that is nobody in particular, with no token."""
    caller: Caller = request.scope.get("ladle.caller", Caller())
    return caller
