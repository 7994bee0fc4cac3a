"""What a file destination needs of its format."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, ClassVar, NamedTuple

import pyarrow as pa

from ladle.destinations.address import Address
from ladle.errors import Refused
from ladle.messages import Way
from ladle.schema.columns import Column, Traits


class Totals(NamedTuple):
    groups: int
    rows: int


class FileFormat(ABC):
    """Writes a file one group of rows at a time, and keeps nothing in memory between two groups."""

    traits: ClassVar[Traits]

    def __init__(self, name: str) -> None:
        """`name` is the file's."""
        self.name = name

    @abstractmethod
    def group_bytes(self, memory: int) -> int:
        """Return the size in memory at which a group is full."""

    @abstractmethod
    def decimal_type(self, column: Column) -> pa.DataType: ...

    @abstractmethod
    def append(self, file: BinaryIO, rows: pa.Table) -> bytes:
        """Write a group at the file's position, which is its end, and return what `finish` needs to know of it."""

    @abstractmethod
    def finish(self, file: BinaryIO, schema: pa.Schema, totals: Totals, entries: Iterable[bytes]) -> None:
        """Write the file's end. `entries` are what `append` returned."""

    @abstractmethod
    def count_rows(self, path: Path, at_most: int) -> int | None:
        """Count the rows of a file that any program may have written. Return None if that cannot be done."""


def file_exists(address: Address) -> Refused:
    return Refused(
        f"{address.shown} exists, and is not what just these sources and options give. A file is never added to. "
        "Name a new one or, to overwrite all that this one holds, add ",
        Way("mode", "replace"),
        ".",
    )
