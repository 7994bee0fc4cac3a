"""The routes of the HTML pages."""

import secrets
import time
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from ladle.errors import LadleError
from ladle.report import FileSummary, Outcome
from ladle.runs import (
    OUTCOMES,
    Run,
    RunFilter,
    State,
    can_choose,
    choosable,
    concerns_of,
    deletes_rows,
    earlier_runs,
    flow_statuses,
    how_to_see_values,
    leftovers_of,
    offers,
    open_choices,
    paused_ahead,
    queue_depth,
    samples_of,
    served_queues,
    summary_of,
    trend_of,
    workers,
)
from ladle.web import destination, queries
from ladle.web.intake import why_no_uploads
from ladle.web.pages import advice, plots
from ladle.web.pages.rendering import render
from ladle.web.site import caller_of, site_of

T = TypeVar("T")
PAGE, PREVIEW = 50, 10
_BY_INTEREST = (Outcome.FAILED, Outcome.SKIPPED, Outcome.LOADED, Outcome.UNDONE, Outcome.ALREADY_LOADED)


def flows(request: Request) -> Response:
    site, caller = site_of(request), caller_of(request)
    if caller.sender:
        return RedirectResponse(f"/flows/{quote(caller.flows[0])}", 303)
    catalog = site.catalog()
    return render(
        request,
        "flows.html",
        statuses=flow_statuses(site.history, catalog.flows.values()),
        catalog=catalog,
        workers=len([worker for worker in workers(site.history) if worker.alive]),
        waiting=queue_depth(site.history),
        now=time.time(),
    )


def flow(request: Request) -> Response:
    site, name, sender = site_of(request), request.path_params["flow"], caller_of(request).sender
    catalog = site.catalog()
    runs = queries.runs(site.history, {"flow": name}, PREVIEW, sender)
    if name in catalog.faults and name not in catalog.flows:
        return render(request, "faulty_flow.html", name=name, fault=catalog.faults[name], runs=runs)
    found = site.flow(name)
    [overview], trend = flow_statuses(site.history, [found]), [] if sender else trend_of(site.history, name)
    no_uploads = why_no_uploads(found)
    return render(
        request,
        "flow.html",
        overview=overview,
        fault=catalog.faults.get(name) or (catalog.error and f"{catalog.error} The flows continue as they were."),
        concerns=[] if sender else concerns_of(site.history, found),
        runs=runs,
        plots=plots.trend_plots(found, trend),
        growth=plots.growth(trend),
        months=plots.months(trend),
        why_no_uploads=no_uploads,
        expected=None if no_uploads else advice.expected(found, overview.last_run),
        deletes_rows=deletes_rows(found),
        max_upload=site.intake.cap(found).max_bytes,
        key=secrets.token_hex(8),  # both halves of a double click send it, and so queue one run
        base_url=request.base_url,
        now=time.time(),
    )


def runs(request: Request) -> Response:
    site, query = site_of(request), request.query_params
    page, catalog = queries.runs(site.history, query, PAGE), site.catalog()
    filters = RunFilter.words_in(query)

    def link(**place: str) -> str:
        return f"/runs?{urlencode({**filters, **place})}"

    return render(
        request,
        "runs.html",
        runs=page.items,
        filters=filters,
        flows=sorted({*catalog.flows, *catalog.faults, *filter(None, [query.get("flow")])}),
        outcomes=OUTCOMES,
        newest=link() if page.has_newer else None,
        newer=link(after=page.items[0].id) if page.has_newer and page.items else None,
        older=link(before=page.items[-1].id) if page.has_older else None,
    )


def run(request: Request) -> Response:
    site, found = site_of(request), queries.run_of(request)
    is_live, summary = found.state is State.RUNNING or found.waiting, summary_of(site.history, found.id)
    earlier = earlier_runs(site.history, summary) if summary else []
    return render(
        request,
        "run.html",
        run=found,
        is_live=is_live,
        has_flow_page=found.flow.name in site.catalog().flows,
        summary=summary,
        files=sorted(summary.files, key=_interest) if summary else [],
        earlier=[each for each in earlier if caller_of(request).may_see(each)],
        plots=plots.run_plots(found, samples_of(site.history, found.id)),
        how_to_see_values="" if open_choices(found) else how_to_see_values(found),
        resuming=advice.resuming(found),
        expected=advice.expected(found.flow, found) if advice.is_about_the_file(found) else None,
        paused_ahead=paused_ahead(site.history, found.id) if found.waiting else None,
        is_served=not found.waiting or found.queue in served_queues(site.history),
        **_choices(request, found),
        **_from_destination(found, is_live),
    )


def rejects(request: Request) -> Response:
    found, after = queries.run_of(request), queries.after(request.query_params)
    page, trouble = _tried(lambda: destination.rejects(found, after, PAGE))
    return render(request, "rejects.html", run=found, after=after, rejects=page, trouble=trouble)


def act(request: Request) -> Response:
    return RedirectResponse(f"/runs/{queries.act(request).id}", 303)


def start(request: Request) -> Response:
    return RedirectResponse(f"/runs/{queries.start(request).id}", 303)


def _interest(file: FileSummary) -> tuple[int, bool]:
    """Sort first what a person looks for in a long list."""
    return _BY_INTEREST.index(file.outcome), not file.counts.rejected


def _choices(request: Request, found: Run) -> dict[str, Any]:
    if not can_choose(found):
        return {"choosable": []}
    query = request.query_params
    tried = {query["option"]: query.get("value", "")} if "option" in query else {}
    offered, trouble = _tried(lambda: offers(found, tried))
    return {
        "choosable": choosable(found.flow),
        "asked": open_choices(found),
        "tried": tried,
        "offers": offered or [],
        "offers_trouble": trouble,
    }


def _from_destination(found: Run, is_live: bool) -> dict[str, Any]:
    left = page = trouble = None
    if found.is_stopped and found.progress:
        left, trouble = _tried(lambda: destination.ask(lambda: leftovers_of(found)))
    if not (is_live or trouble):  # a live page is drawn every second, which is too often to ask
        page, trouble = _tried(lambda: destination.rejects(found, 0, PREVIEW))
    return {"left": left, "rejects": page, "trouble": trouble}


def _tried(read: Callable[[], T]) -> tuple[T | None, str | None]:
    """Return a part of a page, or else why it is missing."""
    try:
        return read(), None
    except LadleError as error:
        return None, str(error)


ROUTES = [
    Route("/", flows),
    Route("/flows/{flow}", flow),
    Route("/flows/{flow}/runs", start, methods=["POST"]),
    Route("/runs", runs),
    Route("/runs/{run}", run),
    Route("/runs/{run}/rejects", rejects),
    Route("/runs/{run}/{action}", act, methods=["POST"]),
    Mount("/static", StaticFiles(packages=[("ladle.web.pages", "static")])),
]
