"""A source is one file's bytes as they are stored, wherever that is."""

from abc import ABC, abstractmethod
from pathlib import Path, PurePath
from typing import BinaryIO

from ladle import bounded
from ladle.errors import Oversize, SourceError
from ladle.units import format_size


class NothingMatched(SourceError):
    """There is no such file, or no data file in the folder, glob or prefix. One may yet come."""


class Source(ABC):
    name: str
    """An absolute path, or a URL without its secrets. It is shown and stored."""
    size: int | None
    stamp: str
    """Differs whenever the bytes may differ: size and modification time, or a validator."""
    listed: bool = False
    """Found through a glob, a folder or a prefix, rather than named outright."""
    path: Path | None = None
    """Where it lies, if it is an ordinary local file."""
    sha256: str | None = None
    """Of the stored bytes, if they have all been hashed already."""
    overhead_bytes: int = 0
    """Memory that its client library holds."""

    @property
    def filename(self) -> str:
        return PurePath(self.name).name

    @abstractmethod
    def open(self) -> BinaryIO:
        """A seekable stream of its own. A read never ends early: it raises `SourceError` instead."""

    @abstractmethod
    def check_unchanged(self) -> None:
        """Raise `SourceError` if what has been read may not all be of the version in `stamp`. Called per batch."""


class Unreadable(Source):
    """Holds the place of a file that failed at listing, so that it fails in its turn and the others load."""

    def __init__(self, name: str, error: SourceError) -> None:
        self.name, self.error = name, error
        self.size, self.stamp = None, ""

    def open(self) -> BinaryIO:
        raise self.error

    def check_unchanged(self) -> None:
        raise self.error


def check_size(name: str, seen: int | None, max_file: int | None) -> None:
    try:
        if max_file is not None:
            bounded.check_size(seen, max_file, name)
    except bounded.TooLarge as error:
        raise Oversize(
            f"{name} has at least {error.seen:,} bytes, over --max-file {format_size(error.max_bytes)}."
            " Raise that to load it."
        ) from None


def changed(name: str) -> SourceError:
    return SourceError(f"{name} changed while it was being read. Run the load again once it is complete.")
