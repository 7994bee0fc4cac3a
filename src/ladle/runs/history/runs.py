"""Adding runs to the history, moving them between states, and reading them a page at a time."""

import json
import os
from collections.abc import Mapping
from dataclasses import fields
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any, NamedTuple

from msgspec import convert

from ladle.errors import LadleError, Refused, UsageError
from ladle.flows.flow import Flow
from ladle.report import Outcome, Summary
from ladle.runs.history.database import History, Row
from ladle.runs.history.records import MAX_ATTEMPTS, Attempt, Run, reason_from, reason_to_json, surface_of
from ladle.runs.modes import is_whole
from ladle.runs.settings import keep_history
from ladle.runs.states import OUTCOMES, TRANSITIONS, UNDONE, Origin, State, Success

MAX_RUNS = 200_000
MAX_PAGE = 200
MAX_UNREPORTED = 100
MAX_EARLIER = 3
_SELECTED = {"reason": "message as reason"}
_RUN_COLUMNS = ", ".join(_SELECTED.get(field.name, field.name) for field in fields(Run) if field.name != "attempts")
_ATTEMPT_COLUMNS = ", ".join(_SELECTED.get(field.name, field.name) for field in fields(Attempt))


class UnknownRun(LadleError):
    """The history has no run of that id."""


class RunFilter(NamedTuple):
    flow: str | None = None
    state: State | None = None
    outcome: str | None = None
    since: float | None = None
    until: float | None = None
    sender: str | None = None

    @staticmethod
    def words_in(given: Mapping[str, Any]) -> dict[str, str]:
        """Return those of a command's or a request's words that filter."""
        return {name: given[name] for name in ("flow", "state", "outcome", "since", "until") if given.get(name)}

    @classmethod
    def parse(cls, given: Mapping[str, str | None]) -> "RunFilter":
        """Build it from words. The dates are in the local zone, and both days count."""
        for name, choices in (("state", tuple(State)), ("outcome", OUTCOMES)):
            if given.get(name) and given[name] not in choices:
                raise UsageError(f"{name} takes one of: {', '.join(choices)}.")
        state = given.get("state")
        since, until = _midnight("since", given.get("since"), 0), _midnight("until", given.get("until"), 1)
        return cls(given.get("flow"), State(state) if state else None, given.get("outcome"), since, until)


def _midnight(name: str, day: str | None, days_later: int) -> float | None:
    try:
        return (datetime.strptime(day, "%Y-%m-%d") + timedelta(days_later)).timestamp() if day else None
    except (ValueError, OverflowError, OSError):
        raise UsageError(f"{name} takes a date, such as 2026-03-31.") from None


def add_run(history: History, stored: Flow, origin: Origin, *, queue: str | None = None, **columns: Any) -> Run:
    """Add a queued run of a flow that has been through `storable`."""
    run_id = os.urandom(6).hex()
    columns = {"flow_name": stored.name, "flow": json.dumps(stored.to_json()), "announce": False, **columns}
    with history.transaction():
        columns.update(queue_columns(stored, queue), created=(now := history.now()), due=now)
        history.insert("runs", id=run_id, origin=origin, state=State.QUEUED, **columns)
        return get_run(history, run_id)


def update_run(history: History, run_id: str, **columns: Any) -> None:
    history.update("runs", columns, "id = ?", run_id)


def store_flow(history: History, run_id: str, stored: Flow, queue: str | None) -> None:
    update_run(history, run_id, flow=json.dumps(stored.to_json()), **queue_columns(stored, queue))


def queue_columns(flow: Flow, queue: str | None) -> Row:
    """Return the queue and the lane. Unnamed loads keep their order too, table by table."""
    return {"queue": queue, "lane": flow.subject if queue and flow.ordered else None}


def move(history: History, run: Run, state: State, reason: str | None = None, *, delay: float = 0) -> None:
    """Change a run's state, in the transaction that read `run`. Nothing else changes it."""
    if (run.state, state) not in TRANSITIONS:
        raise Refused(f"Run {run.id} is {run.state}, so it cannot become {state}.")
    now = history.now()
    ended = now if state in (State.SUCCEEDED, State.FAILED, State.CANCELLED) else None
    message, due = reason_to_json(reason), now + delay
    update_run(history, run.id, state=state, message=message, ended=ended, due=due, wanted=None, turn=run.turn + 1)


def store_summary(history: History, run: Run, summary: Summary) -> None:
    packed = json.dumps(summary.reworded(run.public).pack())
    loaded = [file for file in summary.files if file.outcome is Outcome.LOADED]
    too_large = [file for file in summary.files if file.outcome is Outcome.SKIPPED and not file.left]
    figures = {
        "files": len(summary.files),
        "loaded_bytes": summary.loaded_bytes,
        "settled": summary.is_settled,
        "largest_file": max((file.size for file in (*loaded, *too_large) if file.size is not None), default=None),
        "fewest_rows": min((file.counts.read for file in loaded), default=None),
    }
    if loaded and is_whole(run.flow):  # its files are one load
        figures["fewest_rows"] = summary.read
    update_run(history, run.id, summary=packed, **figures)


def prune_runs(history: History, batch: int) -> None:
    """Delete one batch of old runs. A backlog drains over later calls."""
    oldest = (  # by what they are not, so that the scan follows `seq` and stops at the limit
        "select seq, due from runs where state not in ('queued', 'running', 'paused')"
        " and not (state = 'interrupted' and queue is not null) order by seq limit ?"
    )
    expired = f"select seq from ({oldest}) as oldest where due < ? or seq <= (select max(seq) from runs) - ?"
    parameters = batch, history.now() - keep_history(), MAX_RUNS
    if history.value(expired, *parameters):
        history.change(f"delete from runs where seq in ({expired})", *parameters)


def is_asked_to_stop(history: History, run_id: str) -> bool:
    return bool(history.value("select wanted from runs where id = ?", run_id))


def find_run(history: History, **columns: object) -> Run | None:
    """Return the first run that has these values."""
    condition = " and ".join(f"{name} = ?" for name in columns)
    return next(iter(select_runs(history, condition, *columns.values(), limit=1)), None)


def get_run(history: History, run_id: str) -> Run:
    if run := find_run(history, id=run_id):
        return run
    raise UnknownRun(f"The history has no run {run_id}. `ladle runs` lists those that it has.")


def list_runs(
    history: History, *, before: str | None = None, after: str | None = None, limit: int = 20, **filters: Any
) -> list[Run]:
    """Return a page of runs, newest first, by the fields of a `RunFilter`.

    For the older page, pass the last run's id as `before`, and for the newer one, the first run's as `after`.
    """
    if not 1 <= limit <= MAX_PAGE:
        raise UsageError(f"A page holds from 1 to {MAX_PAGE} runs, not {limit}.")
    wanted = RunFilter(**filters)
    conditions = {
        "flow_name = ?": wanted.flow,
        "state = ?": wanted.state,
        _outcome_condition(wanted.outcome): wanted.outcome,
        "sender = ?": wanted.sender,
        "created >= ?": wanted.since,
        "created < ?": wanted.until,
        "seq < ?": before and get_run(history, before).seq,
        "seq > ?": after and get_run(history, after).seq,
    }
    given = {condition: value for condition, value in conditions.items() if value}
    order = "seq" if after else "seq desc"
    found = select_runs(history, " and ".join(given) or "true", *given.values(), limit=limit, order=order)
    return found[::-1] if after else found


def _outcome_condition(outcome: str | None) -> str:
    if outcome == UNDONE:
        return f"undo is not null and ? = '{UNDONE}'"
    return f"{'outcome' if outcome in tuple(Success) else 'state'} = ? and undo is null"


def select_runs(history: History, condition: str, *parameters: object, limit: int, order: str = "seq") -> list[Run]:
    rows = history.rows(
        f"select {_RUN_COLUMNS} from runs where {condition} order by {order} limit ?", *parameters, limit
    )
    return [_run(history, row) for row in rows]


def summary_of(history: History, run_id: str) -> Summary | None:
    """Return the files and notes of a run whose load has come to its end."""
    text = history.value("select summary from runs where id = ?", run_id)
    return Summary.unpack(json.loads(text), get_run(history, run_id).surface) if text else None


def earlier_runs(history: History, summary: Summary) -> list[Run]:
    """Return the runs that loaded the last few of the files that were found already loaded."""
    ids = list(dict.fromkeys(file.loaded_by for file in summary.files if file.loaded_by))[-MAX_EARLIER:]
    return [run for run_id in ids if (run := find_run(history, id=run_id))]


def unreported_runs(history: History, run: Run) -> list[str]:
    """Return the flow's other runs since the last that did its steps, newest first. Each may have committed rows."""
    flow = run.flow
    if not (flow.options.get("again") or flow.after_sql or flow.move_to):
        return []
    same = "flow_name = ?" if flow.name else "flow_name is null and flow = (select flow from runs where id = ?)"
    rows = history.rows(
        "select id, state, settled, (select max(beat) from attempts where run = runs.id) as beat from runs"
        f" where {same} and id <> ? and exists (select 1 from attempts where run = runs.id) order by seq desc limit ?",
        *(flow.name or run.id, run.id, 2 * MAX_UNREPORTED),
    )
    rows.sort(key=lambda row: row["beat"], reverse=True)  # an old run may have been resumed after newer ones
    unreported = takewhile(lambda row: row["state"] != State.SUCCEEDED and not row["settled"], rows)
    return [row["id"] for row in unreported][:MAX_UNREPORTED]


def _run(history: History, row: Row) -> Run:
    flow = Flow.from_json(json.loads(row["flow"]))
    surface = surface_of(flow, Origin(row["origin"]))
    sql = f"select {_ATTEMPT_COLUMNS} from attempts where run = ? order by number desc limit ?"
    attempts = history.rows(sql, row["id"], MAX_ATTEMPTS)[::-1]
    for attempt in attempts:
        attempt.update(process=json.loads(attempt["process"]), progress=json.loads(attempt["progress"] or "null"))
    for each in (row, *attempts):
        each["reason"] = reason_from(each["reason"], surface)
    return convert(
        {**row, "undo": json.loads(row["undo"] or "null"), "flow": flow, "attempts": attempts}, Run, strict=False
    )
