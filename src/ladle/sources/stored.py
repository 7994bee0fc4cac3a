"""Watches the stored bytes go by, for progress and for their hash."""

import hashlib
import io
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import BinaryIO

from ladle.bounded import map_threads
from ladle.errors import SourceError
from ladle.sources.base import Source, check_size
from ladle.sources.streams import Seekable
from ladle.units import MB

_AHEAD_BYTES, _AHEAD_BLOCK_BYTES = 256 * MB, 2 * MB


class Stored:
    def __init__(self, source: Source, max_file: int | None) -> None:
        self.source = source
        self.position = 0
        self._max_file = max_file
        check_size(source.name, source.size, max_file)

    def open(self) -> BinaryIO:
        stream = _Watched(self, self.source.open())
        check_size(self.source.name, stream.size, self._max_file)
        self.passed(0, b"", stream.size)  # an empty file is never read, yet has a hash
        return stream.binary()

    def passed(self, offset: int, data: bytes, size: int) -> None:
        source = self.source
        if data:
            self.position = offset + len(data)
        if source.sha256 is None:
            source.running_hash.feed(offset, data)
            if source.running_hash.hashed == size:
                source.sha256 = source.running_hash.hexdigest()


class _Watched(Seekable):
    def __init__(self, stored: Stored, stream: BinaryIO) -> None:
        self._stored, self._stream = stored, stream
        super().__init__(stream.seek(0, io.SEEK_END))

    def read_at(self, offset: int, size: int) -> bytes:
        self._stream.seek(offset)
        data = self._stream.read(size)
        self._stored.passed(offset, data, self.size)
        return data

    def close(self) -> None:
        self._stream.close()
        super().close()


@contextmanager
def reading_ahead(source: Source, max_file: int | None) -> Iterator[None]:
    """A load starts up on one core. Meanwhile another hashes the top of its file, and so brings it into the cache."""
    done = threading.Event()

    def read() -> None:
        with suppress(SourceError), Stored(source, max_file).open() as stream:  # the load will meet the same error
            while stream.tell() < _AHEAD_BYTES and not done.is_set() and stream.read(_AHEAD_BLOCK_BYTES):
                pass

    if source.path and not source.listed and (source.size or 0) > 4 * _AHEAD_BLOCK_BYTES:
        threading.Thread(target=read, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def sha256_of(source: Source) -> str:
    """The SHA-256 of the stored bytes. It takes a pass over them, unless reading has already given it."""
    if source.sha256 is None:
        digest = hashlib.sha256()
        with source.open() as stream:  # each block is hashed while the next is read
            blocks = iter(partial(stream.read, 4 * MB), b"")
            deque(map_threads(digest.update, blocks, limit=2, workers=1), maxlen=0)
        source.check_unchanged()
        source.sha256 = digest.hexdigest()
    return source.sha256
