"""What a load needs of its input."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from functools import cached_property
from itertools import islice
from types import MappingProxyType
from typing import BinaryIO, NamedTuple

from xxhash import xxh3_128_hexdigest

from ladle.checkpoints import Position, digest_of
from ladle.checkpoints.checkpoint import HEAD_RECORDS, Checkpoint, Match
from ladle.destinations.address import Address
from ladle.errors import SourceError
from ladle.formats.base import Layout, Records
from ladle.options import Options
from ladle.read.budget import Budget
from ladle.read.located import first_raws
from ladle.schema.columns import Column
from ladle.sources import Source
from ladle.units import KB

_HEAD_CHUNK_BYTES, _MAX_HEAD_CHUNKS = 64 * KB, 2 * HEAD_RECORDS


class InputChunk(NamedTuple):
    """The records between two positions, not yet parsed."""

    start: Position
    end: Position
    size: int
    copies: int
    parse: Callable[[], Records]


class Head(NamedTuple):
    """An input's first records."""

    digest: str
    is_full: bool
    """There are enough of them to tell two exports apart."""
    read_to: int
    """They end at this offset or before it."""


class Input(AbstractContextManager["Input", None]):
    """Gives its records in chunks from any position on, and compares itself with earlier checkpoints."""

    layout: Layout
    part = ""
    """Which of the source's tables it is, where that can hold several."""
    partition = ""
    """The `key=value` folders that it lies in."""
    declared: Mapping[str, Column] = MappingProxyType({})
    """The columns' own types, where it has any."""
    is_live = False
    """It may change at any moment, and is known by its name rather than by its content."""
    can_reread = True
    """It can give again what earlier loads took."""

    def __init__(self, source: Source, options: Options, resident_bytes: int) -> None:
        self.source, self.name = source, source.name
        self._options, self._resident_bytes = options, resident_bytes

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def chunks(self, start: Position, batch_bytes: int) -> Generator[InputChunk, None, None]:
        """Yield the chunks from `start` on, each of about `batch_bytes` once parsed."""

    @abstractmethod
    def compare(self, loads: Sequence[Checkpoint]) -> list[tuple[Checkpoint, Match]]:
        """Return each checkpoint with how this input matches what it wrote."""

    @abstractmethod
    def bytes_done(self, position: Position | None = None) -> int:
        """Return how far that position, or else the reading, has come through the stored bytes."""

    @abstractmethod
    def describe(self) -> Mapping[str, str]:
        """Return how it is read, in words, for `ladle inspect`."""

    def reject_unended_record(self, reject: bool) -> None:
        """Say whether a last record with no line break after it is rejected as maybe cut."""

    def fits_declared_types(self) -> bool:
        """Return True if it can tell, without giving its rows, that they all fit the columns in `declared`."""
        return False

    def track_positions(self) -> Callable[[int], Position] | None:
        """Return a function for the position before a line of the latest chunks, if a count of rows would not do."""
        return None

    @cached_property
    def beginning(self) -> Position:
        return Position()

    @property
    def overhead_bytes(self) -> int:
        """The memory that reading holds besides the chunks in flight."""
        return 0

    def budget(self, writers: int = 1, encoded: bool = True) -> Budget:
        return Budget.plan(self._options, self._resident_bytes + self.overhead_bytes, writers, encoded)

    @cached_property
    def head(self) -> Head:
        digests, read_to = list[str](), 0
        with closing(self.chunks(Position(), _HEAD_CHUNK_BYTES)) as chunks:
            for chunk in islice(chunks, _MAX_HEAD_CHUNKS):
                self.budget().admit(chunk.size, self.name, chunk.start.cursor.line)
                records, read_to = chunk.parse(), chunk.end.offset
                wanted = min(len(records.rows), HEAD_RECORDS - len(digests))
                digests += [xxh3_128_hexdigest(raw.encode()) for raw in first_raws(records, wanted)]
                del records, chunk
                if len(digests) == HEAD_RECORDS:
                    break
        is_full = len(digests) == HEAD_RECORDS
        return Head(digest_of(digests, "" if is_full else self.layout.header), is_full, read_to)

    def last_records(self) -> Sequence[Records]:
        """Return some from the end, where they are quick to find. They are only a hint: their lines are unknown."""
        return ()

    def first_records(self) -> Records | None:
        with closing(self.chunks(Position(), _HEAD_CHUNK_BYTES)) as chunks:
            parsed = (chunk.parse() for chunk in islice(chunks, _MAX_HEAD_CHUNKS))
            return next((records for records in parsed if records.rows), None)


class LiveSource(Source):
    """A source that has rows and no bytes, and may change while it is read: a table, or the pages of an API."""

    size, version = None, ""

    @abstractmethod
    def input(self, options: Options, resident_bytes: int, reading: Callable[[Input], None]) -> Input: ...

    def check_destination(self, address: Address, table: str) -> None:
        """Raise if it cannot be loaded there."""

    def open(self) -> BinaryIO:
        raise SourceError(f"{self.name} is no file.")

    def check_unchanged(self) -> None:
        """It is free to change."""
