"""Copies on disk of what can be read only once, or only from the front."""

import hashlib
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from ladle.errors import SourceError
from ladle.home import home
from ladle.sources.base import Backend, Source, check_size
from ladle.sources.streams import Seekable, blocks_of
from ladle.units import GB

_MAX_KEPT, _MAX_KEPT_BYTES = 100, GB


class Spool:
    """A temporary file with no name, so that not even a kill leaves it behind."""

    def __init__(self, name: str, blocks: Iterable[bytes]) -> None:
        from tempfile import TemporaryFile

        self.name = name
        self.size = 0
        self._lock = threading.Lock()
        with self._explained():
            # Not in the system's temporary folder, which may be memory.
            self._file = TemporaryFile(dir=home("spool"))  # noqa: SIM115 (lives until `close`)
        try:
            for block in blocks:
                self.write_at(self.size, block)
        except BaseException:
            self.close()
            raise

    def open(self) -> BinaryIO:
        return Seekable(self.size, self.read_at).binary()

    def read_at(self, offset: int, size: int) -> bytes:
        with self._lock, self._explained():
            self._file.seek(offset)
            return self._file.read(size)

    def write_at(self, offset: int, data: bytes) -> None:
        with self._lock, self._explained():
            self._file.seek(offset)
            self._file.write(data)
            self._file.flush()
            self.size = max(self.size, offset + len(data))

    def close(self) -> None:
        with suppress(OSError):  # on a full disk, closing tries the failed write again
            self._file.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SourceError(
                f"Cannot keep a temporary copy of {self.name} in ladle's spool folder: {error.strerror}."
                " Make room there, or set LADLE_HOME to a folder that you may write to, on a disk with room."
            ) from None


class SharedSpools:
    """Copies that are asked for in turn, again and again. The first few stay, and of the others only the latest."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Spool] = {}

    def of(self, key: Hashable, name: str, open_original: Callable[[], BinaryIO]) -> Spool:
        if key not in self._kept:
            if len(self._kept) > _MAX_KEPT or sum(spool.size for spool in self._kept.values()) > _MAX_KEPT_BYTES:
                self._kept.popitem()  # it goes when its last reader does
            self._kept[key] = spool = Spool(name, blocks_of(open_original()))
            weakref.finalize(spool, spool._file.close)
        return self._kept[key]


class Spooled(Spool, Source):
    """Standard input, a pipe or a download, copied whole. Its version is its hash, for nothing else tells it apart."""

    size: int

    def __init__(self, name: str, filename: str, blocks: Iterable[bytes], backend: Backend) -> None:
        self._filename = filename
        digest = hashlib.sha256()

        def counted() -> Iterator[bytes]:
            for block in blocks:
                size = self.size + len(block)
                check_size(name, size, backend.max_file)
                digest.update(block)
                backend.on_spool(name, size)
                yield block

        super().__init__(name, counted())
        self.sha256 = digest.hexdigest()
        self.version = f"sha256:{self.sha256}"

    def check_unchanged(self) -> None:
        """No one else can reach the copy."""
