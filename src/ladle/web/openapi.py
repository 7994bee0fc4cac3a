"""The OpenAPI description. A test checks it against the routes and their real answers."""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

from ladle.report import CHANGES, Outcome, Phase
from ladle.runs import CHOICES, MAX_KEY_LENGTH, OUTCOMES, AttemptOutcome, Origin, State
from ladle.web.queries import ACTIONS, MAX_LIMIT

Schema = dict[str, Any]
TEXT, COUNT, NUMBER, FLAG = ({"type": name} for name in ("string", "integer", "number", "boolean"))
DATE, TIME, URL = ({**TEXT, "format": name} for name in ("date", "date-time", "uri"))
_FAILURES = {
    400: "A parameter, a header or the body is wrong.",
    401: "The token is missing or wrong.",
    403: "The request came from another site's page, or its token only uploads.",
    404: "There is no such flow or run.",
    408: "The upload stalled.",
    409: "The flow, or the state of the run, does not allow this.",
    413: "The upload is over the cap.",
    415: "The body is a form, or has an unknown encoding.",
    421: "The server does not answer to this host name.",
    422: "The Idempotency-Key was used for another file.",
    429: "The queue is full, or too many uploads are arriving. See Retry-After.",
    503: "A database is down, or the server is stopping. See Retry-After.",
    507: "The spool or its disk is full. See Retry-After.",
}


def description() -> Schema:
    return {
        "openapi": "3.1.0",
        "info": {"title": "ladle", "version": version("ladle"), "summary": "Upload files to flows, and follow runs."},
        "security": [{"token": []}],
        "paths": _paths(),
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}, "schemas": _schemas()},
    }


def _paths() -> Schema:
    flow, run = _parameter("flow", "path", "A flow's name."), _parameter("run", "path", "A run's id.")
    filename = _parameter("filename", "path", "A label, whose ending hints at the format. It names no place.")
    limit = _parameter("limit", "query", "Entries on a page.", {**COUNT, "minimum": 1, "maximum": MAX_LIMIT})
    health = _operation("health", "Whether the worker and its history are well.", 200, _named("Health"))
    health["responses"]["503"] = _response("They are not.", _object(status=_one_of(["unwell"])))
    filters = [
        _parameter("flow", "query", "Only the runs of this flow."),
        _parameter("state", "query", "Only the runs in this state.", _one_of(State)),
        _parameter("outcome", "query", "Only the runs with this outcome.", _one_of(OUTCOMES)),
        _parameter("since", "query", "Only the runs created on this day or later, in the server's zone.", DATE),
        _parameter("until", "query", "Only the runs created on this day or earlier.", DATE),
        _parameter("before", "query", "Only the runs older than this one."),
        _parameter("after", "query", "The page before this run, or the newest page if that is not full."),
    ]
    after = _parameter("after", "query", "Where the page starts, as `next` gives it.", COUNT)
    action = _parameter("action", "path", "A running load stops at its next batch boundary.", _one_of(ACTIONS))
    flows = _object(flows=_list(_named("Flow")), faults={"type": "object", "additionalProperties": TEXT})
    failures, queued = (401, 404, 409, 503), _named("Queued")
    starting = [flow, _mode(), _key("A retry with this key gets the first run.")]
    start = _operation("startRun", "Queue a flow with its own source.", 202, queued, starting, *failures, 400, 429)
    acts = "Pause, resume, cancel, or cancel and give up what is unfinished. An upload is resumed with any choices."
    act = _operation("actOnRun", acts, 200, _named("Run"), [run, action, *_choices()], *failures, 400)
    download = _operation("downloadRejects", "All of a run's rejects, whole.", 200, TEXT, [run], 401, 404, 503)
    download["responses"]["200"]["content"] = {"text/csv": {"schema": TEXT}}
    return {
        "/health": {"get": {**health, "security": []}},
        "/openapi.json": {"get": {**_operation("describe", "This description.", 200, _object()), "security": []}},
        "/api/flows": {"get": _operation("listFlows", "The flows.", 200, flows, [], 401, 503)},
        "/api/flows/{flow}/uploads": {method: _upload(f"{method}Upload", [flow]) for method in ("post", "put")},
        "/api/flows/{flow}/uploads/{filename}": {
            method: _upload(f"{method}NamedUpload", [flow, filename]) for method in ("post", "put")
        },
        "/api/flows/{flow}/runs": {"post": start},
        "/api/runs": {"get": _listing("runs", "The runs, newest first.", "Run", [*filters, limit])},
        "/api/runs/{run}": {
            "get": _operation("getRun", "A run, with its files.", 200, _named("RunInFull"), [run], 401, 404, 503)
        },
        "/api/runs/{run}/rejects": {
            "get": _listing(
                "rejects",
                "A run's rejects, oldest first.",
                "Reject",
                [run, after, limit],
                over_limit=_list(_named("Reject")),
            )
        },
        "/api/runs/{run}/rejects.csv": {"get": download},
        "/api/runs/{run}/{action}": {"post": act},
    }


def _schemas() -> Schema:
    counts = dict.fromkeys(("read", "written", "rejected", "skipped", "extra_rows"), COUNT)
    counts |= dict.fromkeys(CHANGES, _or_null(COUNT))
    queued = _object(run=TEXT, state=_one_of(State), url=URL, page=URL)
    run = _object(
        **queued["properties"],
        outcome=_one_of(OUTCOMES),
        reason=_or_null(TEXT),
        ways=_list(_object(option=TEXT, value={"type": ["string", "integer", "boolean", "null"]})),
        flow=_or_null(TEXT),
        source=_list(TEXT),
        destination=TEXT,
        origin=_one_of(Origin),
        created=TIME,
        ended=_or_null(TIME),
        undo=_or_null(_object(at=TIME, rows=COUNT, finished=FLAG)),
        **counts,
        staged=COUNT,
        seconds=NUMBER,
        peak_memory=COUNT,
        progress=_or_null(
            _object(
                phase=_one_of(Phase),
                source=TEXT,
                line=COUNT,
                bytes_done=COUNT,
                bytes_total=_or_null(COUNT),
                share=_or_null(NUMBER),
                seconds_left=_or_null(COUNT),
            )
        ),
        attempts=_list(_named("Attempt")),
        actions=_list(_one_of(ACTIONS)),
    )
    return {
        "Error": _object(error=TEXT),
        "Health": {
            **_object(status=_one_of(["ok", "degraded"]), faulty_flows=_list(TEXT), faulty_file=FLAG),
            "required": ["status"],
        },
        "Queued": queued,
        "Uploaded": _object(**queued["properties"], size=COUNT, sha256=TEXT, repeated=FLAG),
        "Flow": _object(
            name=TEXT,
            uploads=_or_null(URL),
            max_upload=COUNT,
            last_run=_or_null(_named("Run")),
            next_run=_or_null(TIME),
            mode=TEXT,
        ),
        "Run": run,
        "RunInFull": {
            "allOf": [_named("Run"), _object(files=_list(_named("File")), notes=_list(TEXT), drift=_list(TEXT))]
        },
        "Attempt": _object(
            number=COUNT,
            outcome=_or_null(_one_of(AttemptOutcome)),
            reason=_or_null(TEXT),
            started=TIME,
            ended=_or_null(TIME),
            peak_memory=COUNT,
        ),
        "File": _object(
            source=TEXT,
            outcome=_one_of(Outcome),
            reason=_or_null(TEXT),
            size=_or_null(COUNT),
            copy_of=_or_null(TEXT),
            loaded_by=_or_null(TEXT),
            left=FLAG,
            is_cut=FLAG,
            at_fault=FLAG,
            moved_to=_or_null(TEXT),
            **counts,
        ),
        "Reject": _object(source=TEXT, line=COUNT, reason=TEXT, raw=TEXT),
    }


def _upload(name: str, parameters: list[Schema]) -> Schema:
    headers = [
        _key("A retry with this key and the same file gets the first run."),
        _parameter("Content-Digest", "header", "sha-256=:BASE64:, which the body has to match."),
    ]
    summary = "Queue a flow for the file in the body. The answer comes once both are durable."
    operation = _operation(
        name, summary, 202, _named("Uploaded"), [*parameters, *headers, _mode(), *_choices()], *_FAILURES
    )
    file = {"application/octet-stream": {"schema": {**TEXT, "format": "binary"}}}
    return {**operation, "requestBody": {"required": True, "content": file}}


def _key(meaning: str) -> Schema:
    return _parameter("Idempotency-Key", "header", meaning, {**TEXT, "minLength": 1, "maxLength": MAX_KEY_LENGTH})


def _mode() -> Schema:
    return _parameter("mode", "query", "The request is refused unless this is the flow's mode, as listFlows gives it.")


def _choices() -> list[Schema]:
    return [_parameter(name, "query", "How to read the file, unless the flow sets this.") for name in CHOICES]


def _listing(key: str, summary: str, item: str, parameters: list[Schema], **more: Schema) -> Schema:
    page = _object(**{key: _list(_named(item))}, **more, next=_or_null(URL))
    return _operation(f"list{key.title()}", summary, 200, page, parameters, 400, 401, 404, 503)


def _operation(
    name: str, summary: str, status: int, result: Schema, parameters: Iterable[Schema] = (), *failures: int
) -> Schema:
    responses = {str(code): _response(_FAILURES[code], _named("Error")) for code in sorted({*failures, 403, 421})}
    success = _response("Done." if status == 200 else "Queued.", result)
    if status == 202:
        success["headers"] = {"Location": {"description": "The run's URL.", "schema": URL}}
    responses = {str(status): success, **responses}
    return {"operationId": name, "summary": summary, "parameters": list(parameters), "responses": responses}


def _response(meaning: str, schema: Schema) -> Schema:
    return {"description": meaning, "content": {"application/json": {"schema": schema}}}


def _parameter(name: str, place: str, meaning: str, schema: Schema = TEXT) -> Schema:
    return {"name": name, "in": place, "required": place == "path", "description": meaning, "schema": schema}


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _named(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _list(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _one_of(words: Iterable[str]) -> Schema:
    return {**TEXT, "enum": list(words)}


def _or_null(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "null"}]}
