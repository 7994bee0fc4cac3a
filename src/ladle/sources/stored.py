"""A source's bytes as they are stored, for the several streams that one load opens."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from ladle.sources.base import Source, check_size
from ladle.sources.streams import Seekable
from ladle.units import MB


class StoredBytes:
    """Keeps the first bytes, which every step reads, and tracks progress and the hash.

    Any stream that reads past the hashed part extends it.
    """

    def __init__(self, source: Source, max_file: int | None) -> None:
        check_size(source.name, source.size, max_file)
        self.source = source
        self.position = 0
        self._reported: int | None = None
        self._head, self._size = source.head()
        check_size(source.name, self._size, max_file)
        self._digest = hashlib.sha256()
        self._hashed = 0
        self._lock = threading.Lock()
        self._hash(0, self._head)

    def open(self) -> BinaryIO:
        rest: BinaryIO | None = None

        def read_at(offset: int, wanted: int) -> bytes:
            nonlocal rest
            data = self._head[offset : offset + wanted]
            if len(data) < wanted:
                rest = rest or self.source.open()
                rest.seek(offset + len(data))
                data += rest.read(wanted - len(data))
                self._hash(offset, data)
            self.position = offset + wanted
            self._report()
            return data

        def close() -> None:
            if rest:
                rest.close()

        return Seekable(self._size, read_at, close).binary()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Tell of the progress of a pass that gives no rows, so that it shows and can be stopped."""
        self._reported = 0
        try:
            yield
        finally:
            self._reported = None

    def _report(self) -> None:
        if self._reported is not None and self.position >= self._reported + MB and self.source.on_spool:
            self._reported = self.position
            self.source.on_spool(self.source.name, self.position)

    def _hash(self, offset: int, data: bytes) -> None:
        with self._lock:
            if self.source.sha256 is None and offset <= self._hashed <= offset + len(data):
                self._digest.update(memoryview(data)[self._hashed - offset :])
                self._hashed = offset + len(data)
                if self._hashed == self._size:
                    self.source.sha256 = self._digest.hexdigest()
