"""The local backend: a file, a folder, a glob, a pipe or standard input."""

import errno
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from xxhash import xxh3_64_hexdigest

from ladle.errors import SourceError
from ladle.sources import STDIN
from ladle.sources.base import VERSION_BYTES, Backend, NothingMatched, Source, Unreadable, changed
from ladle.sources.patterns import (
    ANY_DEPTH,
    file_matches,
    folder_matches,
    is_data_folder,
    is_glob,
    listed,
    nothing_in_folder,
    nothing_matches,
)
from ladle.sources.spool import Spooled
from ladle.sources.streams import BLOCK_BYTES, Blocks, Seekable

_STDIN_NAME = "standard input"
_NEXT_STEPS = {
    errno.EACCES: "Give this user the right to read it, and to enter the folders above it.",
    errno.EMFILE: "Raise the limit on open files (ulimit -n).",
    errno.EIO: "Check the disk or the mount, and run the load again.",
    errno.ESTALE: "Check the mount, and run the load again.",
}


class LocalBackend(Backend):
    def find(self, name: str) -> Iterator[Source]:
        if name == STDIN:
            if sys.stdin is None:
                raise SourceError("Standard input is closed. Pipe the data in, or name a file.")
            yield Spooled(_STDIN_NAME, "stdin", _drain(_STDIN_NAME, sys.stdin.buffer), self)
            return
        path = _absolute(name)
        shown = name_of(path)
        with _reading(shown):
            if path.is_dir():
                yield from listed(_walk(path, ["*"]), nothing_in_folder(shown))
            elif is_glob(name) and not os.path.lexists(path):
                yield from listed(_walk(Path(path.anchor), path.parts[1:]), nothing_matches(shown))
            elif path.exists() and not path.is_file():
                with path.open("rb") as pipe:
                    yield Spooled(shown, path.name, _drain(shown, pipe), self)
            else:
                yield LocalFile(path)


def local_name(name: str) -> str:
    return _STDIN_NAME if name == STDIN else name_of(_absolute(name))


def _absolute(name: str) -> Path:
    path = Path(name if os.path.lexists(name) else os.path.expanduser(name)).absolute()  # noqa: PTH111 (never raises)
    return Path(os.path.realpath(path.parent), path.name) if ".." in path.parts else path


def _drain(name: str, pipe: BinaryIO) -> Blocks:
    with _reading(name):
        while block := pipe.read(BLOCK_BYTES):
            yield block
    if block is None:
        raise SourceError(f"{name} is set not to wait for data, so its end cannot be told. Pipe it through cat.")


def _walk(folder: Path, patterns: Sequence[str]) -> Iterator[Source]:
    """Yield the matching files. Unlike `glob`, this lists no folder whole, and reports one that it may not read."""
    pattern, rest = patterns[0], patterns[1:]
    if pattern == ANY_DEPTH:
        yield from _walk(folder, rest or ["*"])
    try:
        if rest and pattern != ANY_DEPTH and os.path.lexists(folder / pattern):
            yield from _walk(folder / pattern, rest)
            return
        with os.scandir(folder) as entries:
            for entry in entries:
                path = folder / entry.name
                if pattern == ANY_DEPTH:
                    if entry.is_dir(follow_symlinks=False) and is_data_folder(entry.name):  # links can form a ring
                        yield from _walk(path, patterns)
                elif rest:
                    if folder_matches(entry.name, pattern):
                        yield from _walk(path, rest)
                elif file_matches(entry.name, pattern):
                    yield from _listed_file(path)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        yield Unreadable(name_of(folder), cannot_read(name_of(folder), error))


def _listed_file(path: Path) -> Iterator[Source]:
    try:
        source = LocalFile(path)
    except SourceError as error:
        if os.path.lexists(path):  # or else it was moved away since the listing
            yield Unreadable(name_of(path), error)
    else:
        if path.is_file():
            yield source


class LocalFile(Source):
    path: Path
    size: int

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.name = name_of(self.path)
        with _reading(self.name):
            status = self.path.stat()
            head = b""
            if stat.S_ISREG(status.st_mode):
                with self.path.open("rb") as file:
                    head = file.read(VERSION_BYTES)
        self.size, self.version = status.st_size, f"{_version(status)}:{xxh3_64_hexdigest(head)}"
        self.modified = min(status.st_mtime, status.st_ctime)  # a sender can set the first to the future

    def open(self) -> BinaryIO:
        with _reading(self.name):
            file = self.path.open("rb")
        return Seekable(self.size, partial(self._read_at, file), file.close).binary()

    def check_unchanged(self) -> None:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            raise SourceError(
                f"{self.name} was moved or removed while it was being read. Run the load again on its new path."
            ) from None
        except OSError as error:
            raise cannot_read(self.name, error) from None
        if not self.has_version(_version(status)):
            raise changed(self.name)

    def remove(self) -> None:
        self.path.unlink()

    def _read_at(self, file: BinaryIO, offset: int, size: int) -> bytes:
        with _reading(self.name):
            file.seek(offset)
            data = file.read(size)
        if len(data) < size:
            raise changed(self.name)
        if offset + size == self.size:  # if the file has grown, this is not its end
            self.check_unchanged()
        return data


def _version(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def name_of(path: Path) -> str:
    """Return the path as text that a database takes, even if its bytes are not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cannot_read(name, error) from None


def cannot_read(name: str, error: OSError) -> SourceError:
    kind = NothingMatched if isinstance(error, FileNotFoundError) else SourceError
    return kind(f"Cannot read {name}: {error.strerror}. {_NEXT_STEPS.get(error.errno or 0, 'Check the path.')}")
