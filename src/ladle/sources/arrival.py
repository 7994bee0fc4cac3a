"""Tells the files that are complete from those that are still arriving."""

import math
import os
import signal
import sys
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ladle.sources.base import Incomplete, Source, Unreadable

_LOOK_SECONDS = 0.5
_MAX_WATCH_SECONDS = 60
"""The longest that a file on a server is watched for a change, where its own time says that it is old enough."""
_LEASING_FILE_SYSTEMS = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay")
"""Network file systems refuse a lease also where nobody writes."""


def once_complete(
    list_sources: Callable[[], list[Source]], settle: float, patience: float, waiting: Callable[[str], None]
) -> list[Source]:
    """List the files until none is open for writing, or was modified in the last `settle` seconds.

    Those that are not complete within `patience` seconds come back held, with an `Incomplete` error.
    """
    sources = list_sources()
    if watched := [_watch_seconds(file, settle) for file in sources if file.first_seen]:
        patience = max(patience, max(watched) + _LOOK_SECONDS)
    deadline = time.monotonic() + patience
    while True:  # ends at the deadline
        delays = _delays(sources, settle)
        remaining = deadline - time.monotonic()
        if not (awaited := next((file for file, delay in delays.items() if delay.seconds < remaining), None)):
            break
        # A server is not asked again before a file can be complete.
        for _ in range(1 if awaited.path else math.ceil(delays[awaited].seconds / _LOOK_SECONDS)):
            waiting(f"{awaited.name}, which {delays[awaited].cause}")
            time.sleep(_LOOK_SECONDS)
        sources = list_sources()
    return [
        held(each, f"{delays[each].cause}, and may not be complete") if each in delays else each for each in sources
    ]


class _Delay(NamedTuple):
    cause: str
    seconds: float
    """The least time until the file can be complete."""


def _delays(files: Sequence[Source], settle: float) -> dict[Source, _Delay]:
    delays, busy = dict[Source, _Delay](), open_for_writing([file.path for file in files if file.path])
    for file in files:
        quiet = max(settle, file.least_settle)
        seconds = max(0, file.modified + quiet - time.time()) if quiet and file.modified is not None else 0
        if file.path in busy:
            delays[file] = _Delay("is open for writing", seconds)
        elif seconds:
            delays[file] = _Delay(f"was modified less than {quiet:g} s ago", seconds)
        elif file.first_seen and (seconds := file.first_seen + _watch_seconds(file, settle) - time.time()) > 0:
            delays[file] = _Delay(f"has yet to stay the same for {_watch_seconds(file, settle):g} s", seconds)
    return delays


def _watch_seconds(file: Source, settle: float) -> float:
    return min(max(settle, file.least_settle), _MAX_WATCH_SECONDS)


def held(source: Source, cause: str) -> Source:
    """Return a placeholder for a file that is left for the next run."""
    stand_in = Unreadable(source.name, Incomplete(f"{source.name} {cause}. It is left for the next run."))
    stand_in.listed, stand_in.listing = source.listed, source.listing
    return stand_in


def open_for_writing(paths: Collection[Path]) -> set[Path]:
    """Return the paths that another process has open for writing, as far as the system shows."""
    leases = {path: _takes_lease(path) for path in paths}
    doubtful = {os.path.realpath(path): path for path, taken in leases.items() if not taken}
    if not doubtful:
        return set()
    import psutil

    refused = {path for path in doubtful.values() if leases[path] is False and _has_leases(path)}
    seen: set[Path] = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            files = (file for file in process.open_files() if getattr(file, "mode", "r") != "r")
            written = {doubtful[file.path] for file in files if file.path in doubtful}
            if process.pid == os.getpid():
                refused -= written
            else:
                seen |= written
    return seen | refused


def _takes_lease(path: Path) -> bool | None:
    """Return whether Linux grants a read lease, as it does if nobody in any container writes; None if unknown."""
    if sys.platform != "linux":
        return None
    import fcntl

    try:
        with path.open("rb", buffering=0) as file:
            # A writer that comes now is announced by a signal, and the usual one would end this process.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return False
    except OSError:  # only the file's owner may ask
        return None
    return True


def _has_leases(path: Path) -> bool:
    import psutil

    real = path.resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if real.is_relative_to(mount.mountpoint)]
    innermost = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return innermost is not None and innermost.fstype in _LEASING_FILE_SYSTEMS
