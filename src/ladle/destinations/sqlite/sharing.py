"""Notices a program's own connection to a SQLite file.

ADBC brings a second copy of SQLite. A file's locks belong to the process, so neither copy sees the other's, and each
may undo what the other writes.
"""

import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_DESCRIPTORS, _DETAILS = Path("/proc/self/fd"), Path("/proc/self/fdinfo")
_ours, _counting = Counter[Path](), threading.Lock()


@contextmanager
def sharing(database: Path) -> Iterator[bool]:
    """Count a connection through ADBC while it is open. Yield whether another SQLite in this process holds a lock."""
    path = database.resolve()
    with _counting:
        is_held = not _ours[path] and _is_locked_here(path)
        _ours[path] += 1
    try:
        yield is_held
    finally:
        with _counting:
            _ours[path] -= 1
            if not _ours[path]:
                del _ours[path]


def _is_locked_here(path: Path) -> bool:
    """Only Linux tells. Asking through a descriptor of our own would not do, since closing it drops the locks."""
    with suppress(OSError):
        database = path.stat()
        return any(_locks(descriptor, database) for descriptor in _DESCRIPTORS.iterdir())
    return False


def _locks(descriptor: Path, file: os.stat_result) -> bool:
    with suppress(OSError):  # it has been closed meanwhile
        if os.path.samestat(descriptor.stat(), file):
            with (_DETAILS / descriptor.name).open() as lines:
                return any(line.startswith("lock:") for line in lines)
    return False
