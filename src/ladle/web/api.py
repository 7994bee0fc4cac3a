"""The routes of the JSON API. `openapi.py` describes each of them."""

import logging
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from ladle.runs import (
    CHOICES,
    HistoryUnavailable,
    Run,
    check_mode,
    checked_choices,
    flow_statuses,
    iso,
    mode_of,
    summary_of,
)
from ladle.units import format_size
from ladle.web import destination, openapi, queries
from ladle.web.intake import why_no_uploads
from ladle.web.intake.upload import UploadHeaders
from ladle.web.responses import Json, as_http
from ladle.web.site import caller_of, site_of

log = logging.getLogger("ladle.web")


def health(request: Request) -> Response:
    site = site_of(request)
    with suppress(HistoryUnavailable):
        if site.worker.is_sound() and site.history.now():
            known = site.catalog()
            if known.faults or known.error:  # still 200, so that no proxy takes the sound flows down with it
                return Json(
                    {"status": "degraded", "faulty_flows": sorted(known.faults), "faulty_file": bool(known.error)}
                )
            return Json({"status": "ok"})
    return Json({"status": "unwell"}, 503)


def flows(request: Request) -> Response:
    site = site_of(request)
    known = site.catalog()
    statuses = flow_statuses(site.history, known.flows.values())
    listed = [
        {
            "name": name,
            "uploads": None if why_no_uploads(flow) else f"{request.base_url}api/flows/{quote(name)}/uploads/",
            "max_upload": site.intake.cap(flow).max_bytes,
            "last_run": status.last_run and _run(request, status.last_run),
            "next_run": iso(status.next_run),
            "mode": mode_of(flow),
        }
        for (name, flow), status in zip(known.flows.items(), statuses, strict=True)
    ]
    return Json({"flows": listed, "faults": known.faults})


async def upload(request: Request) -> Response:
    site = site_of(request)
    flow = await run_in_threadpool(site.flow, request.path_params["flow"])
    try:
        query = request.query_params
        check_mode(flow, query.get("mode"))
        chosen = checked_choices(flow, {name: query[name] for name in CHOICES if name in query})
        flow = replace(flow, options={**flow.options, **chosen}, overridden=list(chosen))
        declared = UploadHeaders.of(request.headers, request.path_params.get("filename", ""), caller_of(request).sender)
        run, size, sha256, repeated = await site.intake.accept(flow, declared, request.stream())
    except Exception as error:  # it gets no run, so only the log can tell the operator
        log.warning("Refused an upload to %s: %s", flow.name, as_http(error).detail)
        raise
    log.info("Run %s of %s: an upload of %s%s.", run.id, flow.name, format_size(size), ", repeated" if repeated else "")
    return _accepted(request, run, size=size, sha256=sha256, repeated=repeated)


def start(request: Request) -> Response:
    return _accepted(request, queries.start(request))


def runs(request: Request) -> Response:
    query = request.query_params
    page = queries.runs(site_of(request).history, query, queries.number(query, "limit", 20))
    url = request.url.remove_query_params("after")
    following = str(url.include_query_params(before=page.items[-1].id)) if page.has_older else None
    return Json({"runs": [_run(request, run) for run in page.items], "next": following})


def run(request: Request) -> Response:
    found = queries.run_of(request)
    return Json(_run(request, found) | found.to_json_with(summary_of(site_of(request).history, found.id)))


def rejects(request: Request) -> Response:
    query = request.query_params
    page = destination.rejects(queries.run_of(request), queries.after(query), queries.number(query, "limit", 20))
    following = str(request.url.include_query_params(after=page.items[-1].id)) if page.has_more else None
    shown = [{"source": each.source, "line": each.line, "reason": each.reason, "raw": each.raw} for each in page.items]
    sample = [{"source": source, **each._asdict()} for source, excess in page.excess for each in excess.rejects]
    return Json({"rejects": shown, "over_limit": sample, "next": following})


def download_rejects(request: Request) -> Response:
    found = queries.run_of(request)
    pieces = (text.encode(errors="backslashreplace") for text in destination.reject_report(found))
    headers = {"Content-Disposition": f'attachment; filename="rejects-{found.id}.csv"'}
    return StreamingResponse(pieces, headers=headers, media_type="text/csv")


def act(request: Request) -> Response:
    return Json(_run(request, queries.act(request)))


def _accepted(request: Request, found: Run, **more: Any) -> Response:
    links = _links(request, found)
    return Json({"run": found.id, "state": found.state, **links, **more}, 202, {"Location": links["url"]})


def _run(request: Request, found: Run) -> dict[str, Any]:
    return {**found.to_json(), **_links(request, found), "actions": found.actions}


def _links(request: Request, found: Run) -> dict[str, str]:
    return {"url": f"{request.base_url}api/runs/{found.id}", "page": f"{request.base_url}runs/{found.id}"}


ROUTES = [
    Route("/health", health),
    Route("/openapi.json", lambda request: Json(openapi.description())),
    Route("/api/flows", flows),
    Route("/api/flows/{flow}/uploads", upload, methods=["POST", "PUT"]),
    Route("/api/flows/{flow}/uploads/{filename:path}", upload, methods=["POST", "PUT"]),
    Route("/api/flows/{flow}/runs", start, methods=["POST"]),
    Route("/api/runs", runs),
    Route("/api/runs/{run}", run),
    Route("/api/runs/{run}/rejects", rejects),
    Route("/api/runs/{run}/rejects.csv", download_rejects),
    Route("/api/runs/{run}/{action}", act, methods=["POST"]),
]
