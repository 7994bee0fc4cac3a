"""The queries and actions that the API and the pages share."""

from collections.abc import Mapping
from typing import NamedTuple

from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request

from ladle.errors import Refused, UsageError
from ladle.runs import (
    History,
    Run,
    RunFilter,
    State,
    cancel,
    check_mode,
    checked_choices,
    get_run,
    give_up,
    list_runs,
    pause,
    resume,
    revised,
    submit,
)
from ladle.web import destination
from ladle.web.site import caller_of, site_of

MAX_LIMIT = 100
ACTIONS = ("pause", "resume", "cancel", "abandon")


class Page(NamedTuple):
    items: list[Run]
    has_newer: bool
    has_older: bool


def runs(history: History, query: Mapping[str, str], limit: int, sender: str | None = None) -> Page:
    filters = RunFilter.parse(query)._replace(sender=sender)._asdict()
    before, after = query.get("before"), query.get("after")
    found = list_runs(history, **filters, before=before, after=after, limit=limit + 1)
    if not after:
        return Page(found[:limit], bool(before), len(found) > limit)
    if len(found) <= limit:  # the newest page is always a full one
        return runs(history, {**query, "after": "", "before": ""}, limit, sender)
    return Page(found[1:], True, True)


def run_of(request: Request) -> Run:
    return get_run(site_of(request).history, request.path_params["run"])


def start(request: Request) -> Run:
    site, query = site_of(request), request.query_params
    flow = site.flow(request.path_params["flow"])
    if not flow.source:
        raise Refused(f"The flow {flow.name} has no source of its own. Upload a file to it.")
    check_mode(flow, query.get("mode"))
    return submit(site.history, flow, idempotency_key=request.headers.get("idempotency-key", query.get("key")))


def act(request: Request) -> Run:
    history, action = site_of(request).history, request.path_params["action"]
    if action not in ACTIONS:
        raise HTTPException(404, f"A run's actions are {', '.join(ACTIONS)}.")
    run = run_of(request)
    if action == "abandon":
        return destination.ask(lambda: give_up(history, run.id))
    if action != "resume":
        return (pause if action == "pause" else cancel)(history, run.id)
    if request.query_params and not run.upload:
        raise UsageError("Only an upload is resumed with choices. Set the options in the flow.")
    chosen = checked_choices(revised(run, {}), request.query_params) if request.query_params else {}
    with history.transaction():
        if caller_of(request).sender and get_run(history, run.id).state is not State.FAILED:
            raise Refused(f"Run {run.id} has not failed, so only the server's operator can resume it.")
        return resume(history, run.id, chosen)


def number(query: QueryParams, name: str, default: int, least: int = 1, most: int = MAX_LIMIT) -> int:
    text = query.get(name, str(default))
    if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
        raise UsageError(f"{name} takes a whole number from {least} to {most}.")
    return int(text)


def after(query: QueryParams) -> int:
    return number(query, "after", 0, least=0, most=2**63 - 1)
