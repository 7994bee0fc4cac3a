"""Submit, pause, resume and cancel. Each writes one row of the history, so the answer comes at once.

A running load hears of a request at its next beat, and stops at a batch boundary.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ladle.bounded.blobs import sync_folder
from ladle.destinations.address import SCHEMES
from ladle.errors import Refused, UsageError
from ladle.flows.flow import Flow
from ladle.flows.secrets import NEEDED_TO_LOAD, refuse_written_secrets, storable
from ladle.flows.variables import escape
from ladle.messages import Way
from ladle.runs.alerts.advice import can_resume
from ladle.runs.alerts.channels import has_channels
from ladle.runs.durable import sync_file
from ladle.runs.history import History, Origin, Run, State
from ladle.runs.history.queue import COMMON_QUEUE, queue_depth
from ladle.runs.history.runs import add_run, find_run, get_run, move, store_flow, update_run
from ladle.runs.revision import revised
from ladle.runs.worker import spool

MAX_WAITING = 10_000
MAX_KEY_LENGTH = 255


class QueueFull(Refused):
    """Too many runs wait for a worker."""


def submit(history: History, flow: Flow, origin: Origin = Origin.SUBMIT, *, idempotency_key: str | None = None) -> Run:
    """Queue the flow. A key that it has seen gives that earlier run."""
    if flow.reads_a_pipe:
        raise UsageError("A worker cannot read what is piped to this command. Save it to a file, or use ladle load.")
    with history.transaction():
        earlier = run_with_key(history, flow, idempotency_key)
        return earlier or _enqueue(history, flow, origin, COMMON_QUEUE, MAX_WAITING, idempotency_key=idempotency_key)


def submit_upload(
    history: History,
    flow: Flow,
    path: Path,
    *,
    idempotency_key: str | None = None,
    sha256: str | None = None,
    sender: str | None = None,
    max_waiting: int = MAX_WAITING,
) -> Run:
    """Queue the flow for a file written at `new_upload_path`. When this returns, file and run are durable.

    A key that the flow has seen gives that earlier run. Then, and after a refusal, the file is removed.
    """
    sync_file(path)
    sync_folder(spool.spool_folder())
    uploaded = replace(flow, source=[escape(str(path))], move_to=None, move_failed_to=None)
    columns = {
        "upload": path.parent.name,
        "upload_sha256": sha256,
        "idempotency_key": idempotency_key,
        "sender": sender,
    }
    try:
        with history.transaction():
            if not (run := run_with_key(history, flow, idempotency_key)):
                limit = min(max_waiting, MAX_WAITING)
                run = _enqueue(history, uploaded, Origin.UPLOAD, spool.upload_queue(history), limit, **columns)
    except (Refused, UsageError):  # after any other error the commit may have landed, so the sweep decides
        spool.discard_upload(path)
        raise
    if run.upload != path.parent.name:
        spool.discard_upload(path)
    return run


def run_with_key(history: History, flow: Flow, idempotency_key: str | None) -> Run | None:
    if idempotency_key is None:
        return None
    if not 0 < len(idempotency_key) <= MAX_KEY_LENGTH:
        raise UsageError(f"An idempotency key has from 1 to {MAX_KEY_LENGTH} characters.")
    return find_run(history, flow_name=flow.name, idempotency_key=idempotency_key)


def _enqueue(history: History, flow: Flow, origin: Origin, queue: str, max_waiting: int, **columns: str | None) -> Run:
    refuse_written_secrets(flow)
    if flow.destination.partition("://")[0] in SCHEMES and not flow.options.get("table"):
        raise UsageError("A database server needs the table's name. Give ", Way("table"), ".").reword(flow.surface)
    stored = storable(flow)
    with history.transaction():
        if queue_depth(history) < max_waiting:
            return add_run(history, stored, origin, queue=queue, announce=has_channels(stored), **columns)
    raise QueueFull(f"The queue is full: {max_waiting:,} runs are waiting. Start a worker, or cancel some runs.")


def pause(history: History, run_id: str) -> Run:
    return _halt(history, run_id, State.PAUSED)


def cancel(history: History, run_id: str) -> Run:
    run = _halt(history, run_id, State.CANCELLED)
    spool.release(run)
    return run


def resume(history: History, run_id: str, given: Mapping[str, Any] | None = None) -> Run:
    """Put the run in the queue, also if it began in the foreground, with its flow as it is now and these options."""
    with history.transaction():
        run = get_run(history, run_id)
        if run.waiting and not given:
            return run
        if run.wanted is State.PAUSED and not given:  # a stop that is under way still happens, and the run continues
            update_run(history, run.id, wanted=None)
            return get_run(history, run_id)
        check_resumable(run)
        stored = storable(revised(run, given or {}))
        if any(key in NEEDED_TO_LOAD for key in stored.withheld):
            raise Refused(f"A worker would lack this run's password. On its machine, run: ladle resume {run.id} --here")
        store_flow(history, run.id, stored, run.queue or COMMON_QUEUE)
        move(history, run, State.QUEUED)
        return get_run(history, run_id)


def check_resumable(run: Run) -> None:
    if "resume" not in run.actions:
        raise Refused(f"Run {run.id} is {run.status}. Only a paused, interrupted or failed run can be resumed.")
    if not run.flow.destination:
        raise Refused(f"Run {run.id} could not start, so there is nothing to resume. Run the same load again.")
    if not can_resume(run):
        raise Refused(
            f"The history cannot repeat run {run.id}: it keeps no password, standard input or object of a program."
            " Run the same command or program again, and the load continues."
        )
    if run.upload and run.needs_another_file:
        raise Refused(f"No option gets run {run.id} past this, so its upload was not kept. Upload a sound file.")
    if run.upload and spool.is_released(run):
        raise Refused(f"The upload of run {run.id} is no longer kept. Upload the file again, and the load continues.")


def _halt(history: History, run_id: str, state: State) -> Run:
    with history.transaction():
        run = get_run(history, run_id)
        if state in (run.state, run.wanted):
            return run
        if run.state is State.RUNNING and run.wanted is not State.CANCELLED:
            update_run(history, run.id, wanted=state)
        elif run.state is State.RUNNING:
            raise Refused(f"Run {run.id} is being cancelled, so it cannot become {state}.")
        else:
            move(history, run, state)
        return get_run(history, run_id)
