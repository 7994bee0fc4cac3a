"""Remote files, read by ranges and cached on disk. A broken connection costs only the bytes in flight."""

import io
import socket
import threading
import time
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import BinaryIO, TypeVar

from ladle.errors import SourceError
from ladle.sources.base import Source
from ladle.sources.spool import Spool
from ladle.sources.streams import Blocks, Seekable, Sequential
from ladle.units import KB, MB

T = TypeVar("T")

CONNECT_SECONDS, READ_SECONDS = 15, 60
PAUSES = (0, 0.5, 1, 2, 4, 8, 15, 30)
"""Seconds between tries in a row that bring nothing: a minute in all, enough for a server to restart."""
FIRST_CONTACT_TRIES = 4
"""Fewer tries than later on, since a server that has never answered is most often a mistyped one."""
AT_ONCE = 8
"""The most files that are asked for at a time. The HTTP clients keep ten connections."""
BUSY_STATUSES = frozenset({408, 429, 500, 502, 503, 504})
# Ranges grow while reads run on and shrink at a seek, so that neither a scan nor hopping about wastes much.
_MIN_RANGE_BYTES, _MAX_RANGE_BYTES = 256 * KB, 64 * MB
PART_BYTES = MB
MAX_PARTS = 256


class TransientError(Exception):
    """A failure that another try may fix. Its text is the cause in plain words, with no secret in it."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


def network_failure(error: BaseException | None) -> TransientError | None:
    """Return the failure in plain words, if it is one of a socket."""
    match error:
        case socket.gaierror():
            return TransientError("the host's name is unknown")
        case ConnectionRefusedError():
            return TransientError("the connection was refused")
        case TimeoutError():
            return TransientError("the server did not answer in time")
    return None


def with_retries(name: str, attempt: Callable[[], T], max_tries: int | None = None) -> T:
    """Call `attempt` until it raises no `TransientError`, with a growing pause between tries."""
    pauses = PAUSES[: max_tries and max_tries - 1]
    for pause in (*pauses, None):
        try:
            return attempt()
        except TransientError as error:
            cause, asked = str(error), error.retry_after
        if pause is not None:
            time.sleep(max(pause, min(asked, PAUSES[-1])))
    # Out here, it has no context: a client library's errors quote the whole URL.
    raise SourceError(
        f"Cannot read {name} after {len(pauses) + 1} tries: {cause}."
        " Check the address and the network, and run the same command again."
    )


class Remote(Source):
    size: int
    prefetched: "Callable[[Remote], bytes | None] | None" = None
    """Returns a file's head, where several files are loaded."""

    @abstractmethod
    def fetch(self, start: int, stop: int) -> Blocks:
        """Yield this version's bytes from `start` on, as they arrive. They may end before or after `stop`."""

    def open(self) -> BinaryIO:
        ranges = _RangeReader(self)
        return Seekable(self.size, ranges.read_at, ranges.close).binary()

    def head(self) -> tuple[bytes, int]:
        head = self.prefetched(self) if self.prefetched else None
        return super().head() if head is None else (head, self.size)

    def check_unchanged(self) -> None:
        """Each range is checked as it is fetched."""


class Movable(Remote):
    """A file that a flow can move away. Both methods raise `SourceError` if it is no longer this version."""

    @abstractmethod
    def move_into(self, url: str, below: Sequence[str], note: bytes = b"") -> str | None:
        """Move it to folders below one of its server, with any note, and return its new name. Overwrite nothing."""

    @abstractmethod
    def remove(self) -> None: ...


class _RangeReader:
    def __init__(self, source: Remote) -> None:
        self._source, self.size = source, source.size
        self._run: Sequential | None = None

    def read_at(self, offset: int, size: int) -> bytes:
        if self._run and not 0 <= offset - self._run.offset <= _MIN_RANGE_BYTES:
            self.close()
        self._run = self._run or Sequential(self._blocks_from(offset, size), at=offset)
        self._run.read(offset - self._run.offset)
        return self._run.read(size)

    def _blocks_from(self, offset: int, wanted: int) -> Blocks:
        """Yield the bytes from `offset` to the end. Each request that brings a byte resets the count of tries."""
        span = max(wanted, _MIN_RANGE_BYTES)
        while offset < self.size:
            start = offset
            block, rest = self._request(offset, min(offset + span, self.size))
            with closing(rest), suppress(TransientError):  # the next request starts where this one broke
                while block:
                    offset += len(block)
                    if offset == self.size and offset - start > _MIN_RANGE_BYTES:
                        # A file that is rewritten in place changes under a long answer. Only a later request tells.
                        self._request(0, 1)[1].close()
                    yield block
                    block = next(rest, b"")
            span = min(4 * span, _MAX_RANGE_BYTES)

    def _request(self, start: int, stop: int) -> tuple[bytes, Blocks]:
        def first_block() -> tuple[bytes, Blocks]:
            blocks = self._source.fetch(start, stop)
            if not (block := next(blocks, b"")):
                raise TransientError("the download was cut short")
            return block, blocks

        return with_retries(self._source.name, first_block)

    def close(self) -> None:
        if self._run:
            self._run.close()
        self._run = None


class Cache:
    def __init__(self, name: str, stream: BinaryIO) -> None:
        self._stream = stream
        self._size = stream.seek(0, io.SEEK_END)
        self._spool = Spool(name, ())
        self._places: OrderedDict[int, int] = OrderedDict()
        """Each part's offset in the spool, the least recently used first."""
        self._free = [number * PART_BYTES for number in reversed(range(MAX_PARTS))]
        self._lock = threading.Lock()

    def open(self) -> BinaryIO:
        return Seekable(self._size, self._read_at).binary()

    def close(self) -> None:
        self._stream.close()
        self._spool.close()

    def _read_at(self, offset: int, size: int) -> bytes:
        parts_read = []
        with self._lock:
            while size:
                part, skip = divmod(offset, PART_BYTES)
                taken = min(size, PART_BYTES - skip)
                parts_read.append(self._spool.read_at(self._place_of(part) + skip, taken))
                offset, size = offset + taken, size - taken
        return b"".join(parts_read)

    def _place_of(self, part: int) -> int:
        if part not in self._places:
            self._stream.seek(part * PART_BYTES)
            data = self._stream.read(PART_BYTES)
            if not self._free:
                self._free.append(self._places.popitem(last=False)[1])
            self._spool.write_at(self._free[-1], data)
            self._places[part] = self._free.pop()
        self._places.move_to_end(part)
        return self._places[part]
