"""Which queued runs may start, and which workers there are to take them."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from ladle.runs.history.database import History
from ladle.runs.history.liveness import Process
from ladle.runs.history.records import Run, as_json
from ladle.runs.history.runs import select_runs
from ladle.runs.settings import lost_after
from ladle.units import DAY

COMMON_QUEUE = "loads"
MAX_WORKERS = 1000

_WAITING = "queue is not null and state in ('queued', 'interrupted')"
# A lane keeps its order across queues, retries and pauses: a run goes when none runs and none before it is unfinished.
_MAY_START = f"""{_WAITING} and not exists (
        select 1 from runs as other where other.lane = runs.lane and other.state = 'running'
    ) and not exists (
        select 1 from runs as other
        where other.lane = runs.lane and other.state in ('queued', 'interrupted', 'paused') and other.seq < runs.seq
    )"""


class WorkerEntry(NamedTuple):
    id: str
    queues: Sequence[str]
    alive: bool
    busy: bool
    """Whether it has an attempt that has neither ended nor been found lost."""


def ready(history: History, queue: str, limit: int) -> dict[str, bool]:
    """Return the ids of the runs that are due and may start, oldest first, each with whether it is new."""
    sql = f"select id, turn from runs where queue = ? and due <= ? and {_MAY_START} order by seq limit ?"
    return {row["id"]: row["turn"] == 0 for row in history.rows(sql, queue, history.now(), limit)}


def may_start(history: History, run_id: str) -> bool:
    return bool(history.value(f"select 1 from runs where id = ? and {_MAY_START}", run_id))


def successor(history: History, run: Run) -> str | None:
    """Return the id of the run after this one in its lane, if it may start and no other has waited longer."""
    first = f"select id, lane from runs where queue = ? and due <= ? and {_MAY_START} order by seq limit 1"
    sql = f"select id from ({first}) as first where lane = (select lane from runs where id = ?)"
    following: str | None = history.value(sql, run.queue, history.now(), run.id)
    return following


def next_in_lane(history: History, run: Run) -> Run | None:
    waiting = "lane = (select lane from runs where id = ?) and state = 'queued'"
    return next(iter(select_runs(history, waiting, run.id, limit=1)), None)


def has_work(history: History, queue: str) -> bool:
    """Return whether a run is running or will start soon. One that waits behind a paused run will not."""
    return bool(history.value(f"select 1 from runs where queue = ? and (state = 'running' or ({_MAY_START}))", queue))


def queue_depth(history: History, flow: str | None = None) -> int:
    """Return how many runs wait for a worker."""
    sql = f"select count(*) from runs where {_WAITING}"
    return int(history.value(f"{sql} and flow_name = ?", flow) if flow else history.value(sql))


def longest_waiting(history: History, due_before: float) -> list[Run]:
    """Return the first run of each queue among those that were due before the given time."""
    firsts = f"seq in (select min(seq) from runs where {_WAITING} and due < ? group by queue)"
    return select_runs(history, firsts, due_before, limit=MAX_WORKERS)


def paused_ahead(history: History, run_id: str) -> str | None:
    """Return the id of the paused run that this one waits behind."""
    ahead: str | None = history.value(
        "select other.id from runs, runs as other where runs.id = ? and other.lane = runs.lane"
        " and other.state = 'paused' and other.seq < runs.seq order by other.seq",
        run_id,
    )
    return ahead


def store_worker_beat(history: History, worker_id: str, queues: Sequence[str]) -> None:
    history.change(
        "insert into workers (id, process, queues, beat) values (?, ?, ?, ?)"
        " on conflict (id) do update set beat = excluded.beat",
        *(worker_id, as_json(Process.current()), as_json(queues), history.now()),
    )


def remove_worker(history: History, worker_id: str) -> None:
    history.change("delete from workers where id = ?", worker_id)


def prune_workers(history: History) -> None:
    silent = "select id from workers where beat < ? limit ?"
    history.change(f"delete from workers where id in ({silent})", history.now() - DAY, MAX_WORKERS)


def workers(history: History) -> list[WorkerEntry]:
    # An attempt that beats long after its worker's last beat is another's: a new container may repeat a pid.
    sql = """select *, exists (
            select 1 from attempts where ended is null and process = workers.process and beat < workers.beat + ?
        ) as busy from workers order by beat desc limit ?"""
    rows = history.rows(sql, lost_after(), MAX_WORKERS)
    now, entries = history.now(), []
    for row in rows:
        alive = not Process(*json.loads(row["process"])).why_lost(now - row["beat"])
        entries.append(WorkerEntry(row["id"], json.loads(row["queues"]), alive, bool(row["busy"])))
    return entries


def served_queues(history: History) -> set[str]:
    return {queue for worker in workers(history) if worker.alive for queue in worker.queues}
