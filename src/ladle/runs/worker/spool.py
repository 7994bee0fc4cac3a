"""Uploads, from their arrival until their run is done. Each has a folder of its own, and so keeps its name."""

import os
import re
import shutil
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ladle.home import home
from ladle.runs.durable import write_once
from ladle.runs.history import History, Run, State, find_run
from ladle.runs.history.queue import COMMON_QUEUE
from ladle.units import DAY

KEEP_FAILED_SECONDS = 7 * DAY
"""A failed run can be resumed, and its sender may not have the file any more."""
ABANDONED_AFTER_SECONDS = DAY
MAX_UPLOADS = 20_000
_MAX_NAME_BYTES = 200
_SPECIAL = '*?[]{}<>:"|'
"""They would make a source a pattern, or Windows refuses them."""


def spool_folder() -> Path:
    return home("uploads")


def upload_queue(history: History) -> str:
    """Return the queue of the workers that can reach this spool. All that share a SQLite history can."""
    if not history.shared:
        return COMMON_QUEUE
    mark = home() / "uploads.id"  # the same for every process that sees this folder, wherever it is mounted
    if not mark.exists():
        write_once(mark, os.urandom(6).hex().encode())
    # ladle: ignore[whole-read] ladle writes twelve characters there
    return f"uploads-{mark.read_text()}"


def new_upload_path(filename: str) -> Path:
    """Return where to write an upload. It keeps its sender's name as far as that can lead nowhere else."""
    name = "".join(c if c.isprintable() and c not in _SPECIAL else "_" for c in re.split(r"[/\\]", filename)[-1])
    name = name.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore").strip(". ") or "upload"
    (own := spool_folder() / os.urandom(8).hex()).mkdir()
    return own / name


def discard_upload(path: Path) -> None:
    """Remove what `new_upload_path` began."""
    shutil.rmtree(spool_folder() / path.parent.name, ignore_errors=True)


def path_of(run: Run) -> Path:
    return spool_folder() / str(run.upload) / Path(run.flow.source[0]).name


def is_released(run: Run) -> bool:
    if run.state is not State.FAILED:
        return run.state in (State.SUCCEEDED, State.CANCELLED)
    return run.needs_another_file or time.time() - (run.ended or 0) > KEEP_FAILED_SECONDS


def release(run: Run) -> None:
    """Remove the run's upload, if it has one and no further attempt can need it."""
    if run.upload and is_released(run):
        discard_upload(path_of(run))


def sweep(history: History) -> None:
    """Remove what a kill has left behind: uploads whose run is done, and those that never got one."""
    with os.scandir(spool_folder()) as entries:
        for entry in islice(entries, MAX_UPLOADS):
            if run := find_run(history, upload=entry.name):
                release(run)
                continue
            with suppress(OSError):
                own = Path(entry.path)
                touched = max(path.stat().st_mtime for path in (own, *islice(own.iterdir(), 2)))
                if time.time() - touched > ABANDONED_AFTER_SECONDS:
                    shutil.rmtree(own)
