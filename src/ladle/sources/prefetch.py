"""Fetches the heads of the next remote files while one is loaded, so that a small file costs no round trip."""

import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing, suppress

from ladle.errors import SourceError
from ladle.sources.base import HEAD_BYTES
from ladle.sources.remote import AT_ONCE, Remote, TransientError
from ladle.sources.streams import Sequential


class Prefetcher:
    def __init__(self, files: Sequence[Remote]) -> None:
        self._files = files
        self._places = {(file.name, file.version): at for at, file in enumerate(files)}
        self._window: dict[int, Future[bytes | None]] = {}
        self._pool = ThreadPoolExecutor(AT_ONCE, thread_name_prefix="prefetch")
        self._lock = threading.Lock()

    def head_of(self, file: Remote) -> bytes | None:
        """Return None if that failed, for the caller to try again and tell why."""
        at = self._places[file.name, file.version]
        with self._lock:
            wanted, earlier = range(at, min(at + AT_ONCE, len(self._files))), self._window
            for n in earlier.keys() - wanted:
                earlier[n].cancel()
            # ladle: ignore[unbounded-fanout] there are at most AT_ONCE
            self._window = {n: earlier.get(n) or self._pool.submit(_head, self._files[n]) for n in wanted}
            own = self._window[at]
        with suppress(CancelledError):  # by another thread, which asked for another file
            return own.result()
        return None

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def _head(file: Remote) -> bytes | None:
    size = min(file.size, HEAD_BYTES)
    try:
        with closing(Sequential(file.fetch(0, size))) as stream:
            head = stream.read(size)
            if size == file.size and stream.read(1):  # reading the answer's end also frees its connection
                return None
    except (SourceError, TransientError):
        return None
    return head if len(head) == size else None
