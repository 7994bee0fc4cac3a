"""Signed evidence of a run. Like an alert, a receipt holds no secret and no row data."""

import json
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ladle.bounded import TooLarge, read_capped
from ladle.errors import Refused
from ladle.flows.export import export
from ladle.report import CHANGES, Outcome, Summary, Watcher
from ladle.runs.files import with_hashes
from ladle.runs.history import History
from ladle.runs.history.records import Run, iso
from ladle.runs.history.runs import get_run, summary_of, update_run
from ladle.runs.receipts.signing import Unverified, key_id, own_key, read_public_key, seal, unseal
from ladle.units import MB, format_size

VERSION = 1
PAYLOAD_TYPE = "application/vnd.ladle.receipt+json"
MAX_BYTES = 32 * MB
_COUNTS = ("read", "extra_rows", "written", "rejected", "skipped")
_OF_THE_RUN = ("run", "state", "reason", "origin", "created", "ended", *_COUNTS)


def make_receipt(history: History, run_id: str) -> dict[str, Any]:
    run = get_run(history, run_id)
    if run.ended is None:
        raise Refused(
            f"Run {run.id} is {run.status}. It gets its receipt once it has succeeded, failed or been cancelled."
        )
    summary = _hashed_summary(history, run)
    facts = run.to_json()
    files = summary.reworded(run.public).to_json()["files"] if summary else []
    for entry in (facts, *facts["attempts"]):  # the reasons of version 1 of the history still have their values
        entry["reason"] = entry["reason"] and run.public(entry["reason"])
    statement = {
        "version": VERSION,
        "ladle": version("ladle"),
        "issued": iso(history.now()),
        **{key: facts[key] for key in (*_OF_THE_RUN, *CHANGES, "undo")},
        "flow": export(run.flow),
        "destination": summary and summary.destination,
        "table": summary and summary.table,
        "drift": list(summary.drift) if summary else [],
        "files": [{key: value for key, value in file.items() if key != "stamp"} for file in files],
        **{key: facts[key] for key in ("seconds", "peak_memory", "attempts")},
    }
    return seal(PAYLOAD_TYPE, json.dumps(statement).encode(), own_key(create=True))


def verify(stream: Any, key_files: Sequence[Path] = ()) -> tuple[dict[str, Any], str]:
    """Return what a receipt states and its signer's id. It trusts `key_files`, or with none this installation."""
    try:
        envelope = json.loads(read_capped(stream, MAX_BYTES))
    except TooLarge:
        raise Unverified(f"It is over {format_size(MAX_BYTES)}, which no receipt is. Check the path.") from None
    except (ValueError, RecursionError):
        raise Unverified("It is not JSON, as `ladle receipt` prints. Get the receipt again.") from None
    keys = [read_public_key(path) for path in key_files] or [own_key(create=False).public_key()]
    payload_type, payload, signer = unseal(envelope, keys)
    if payload_type != PAYLOAD_TYPE:
        raise Unverified("Its signature is good, but it is not a receipt of ladle's. Check the path.")
    statement = json.loads(payload)
    if statement["version"] > VERSION:
        raise Unverified(f"A newer ladle wrote it (version {statement['version']}). Upgrade ladle to read it.")
    return statement, key_id(signer)


def _hashed_summary(history: History, run: Run) -> Summary | None:
    """Return the run's summary with its missing hashes, and store them, since a file may be gone next time."""
    if not (summary := summary_of(history, run.id)):
        return None
    # The files that a glob passes over each night would otherwise all be read again.
    of_interest = Outcome.ALREADY_LOADED if len(summary.files) == 1 else Outcome.LOADED
    hashed = with_hashes(run.flow, summary, lambda file: file.outcome in (Outcome.LOADED, of_interest), Watcher())
    if hashed != summary:
        update_run(history, run.id, summary=json.dumps(hashed.pack()))
    return hashed
