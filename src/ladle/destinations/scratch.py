"""Empty copies of a user's table that share nothing with it, for a rehearsal."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from ladle.destinations import connect
from ladle.destinations.address import Address
from ladle.destinations.base import Destination, Table
from ladle.options import Options


class Copy(NamedTuple):
    """A load with this destination and these options goes into the copy, and so do ladle's own tables."""

    dest: str
    options: Options

    def describe(self) -> Table | None:
        with self.open() as destination:
            return destination.describe()

    def count_rows(self) -> int:
        with self.open() as destination:
            return destination.count_rows(2**62) if destination.describe() else 0

    def open(self) -> Destination:
        return connect(Address.parse(self.dest), self.options.table, self.options, lambda _: None, "rehearsal")


class Scratch(ABC):
    notes: Sequence[str] = ()
    """What the user should know about the copies."""
    replaces_rows = False
    """Whether the table itself lets a row take the place of another."""

    def __init__(self, dest: str, options: Options, folder: Path) -> None:
        self.dest, self.options, self.folder = dest, options, folder
        self.address, self.table = Address.parse(dest), options.table or ""

    @abstractmethod
    def copy(self) -> AbstractContextManager[Copy]:
        """Make a copy with the table's columns, checks and indexes, which is gone when the block ends.

        It has no triggers and no foreign keys, and sequences of its own. If there is no such table, it has none either.
        """


class EmptyScratch(Scratch):
    """For a file that a load makes anew, whatever is there."""

    @contextmanager
    def copy(self) -> Iterator[Copy]:
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            yield Copy(str(Path(folder, Path(self.dest).name)), self.options)
