"""The `Reader` interface that every format implements, and the checks that readers share.

A reader cuts its file into chunks, in order and cheaply. Each chunk is then parsed on its own, on any thread.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, BinaryIO, ClassVar, NamedTuple, Protocol

import pyarrow as pa

from ladle.errors import BadFile
from ladle.formats.tags import Tag
from ladle.messages import Message, Option, Value, Way
from ladle.options import Options
from ladle.schema.cells import as_array
from ladle.schema.columns import Column

RAISE_MAX_RECORD = Message("To load it, raise ", Way("max_record"), ", and ", Option("memory"), " with it")


class Content(Protocol):
    """A source's unpacked content, as much of it as a format needs."""

    name: str
    suffix: str
    encoding: str

    def peek(self, max_bytes: int) -> bytes: ...
    def text(self, offset: int = 0) -> BinaryIO: ...
    def file(self) -> BinaryIO: ...


class Cursor(NamedTuple):
    """A position between two records, from which a reader can continue."""

    offset: int = 0
    """Bytes of text before it, or rows if the reader is not `streamed`. Each record counts at least 1."""
    line: int = 1
    state: str = ""
    """Any other state that the reader needs to continue."""


UNENDED, CUT = "unended", "cut"
"""The state of a CSV's last cursor if the final line break is missing: the last record was loaded, or rejected."""
APART = "apart"
"""The state of a cursor directly below an empty line. A footnote or another table may follow."""


class Reject(NamedTuple):
    line: int
    reason: str
    raw: str


class RowLocations(Protocol):
    """Where the rows of a chunk came from. Asked only for rejects and line columns, so worked out lazily."""

    def lines(self) -> pa.Array:
        """Return each row's first line, as int64. A format without lines gives the row's number."""

    def line(self, row: int) -> int: ...

    def raw(self, row: int) -> str:
        """Return the record as the file has it. A binary format gives a JSON object."""


@dataclass(frozen=True)
class Records:
    rows: pa.RecordBatch
    """Columns of native Arrow types, or of strings with an `Origin`. Names are distinct, also when folded.

    The columns and their types may differ from chunk to chunk.
    """
    locations: RowLocations
    rejects: Sequence[Reject] = ()
    skipped: int = 0
    """The number of empty records."""
    tags: Mapping[int, Tag] = field(default_factory=dict)
    """By row, in an export of rejects."""
    extra_rows: int = 0
    """How many rows a transform made beyond the first of each record."""


class Chunk(NamedTuple):
    end: Cursor
    parse: Callable[[], Records]
    """Parses the chunk. Raises `BadFile` for a fault that spoils the whole file."""
    data: bytes = b""
    """For a `streamed` reader, exactly the text between the previous cursor and `end`."""
    is_trailer: bool = False
    """The chunk holds only what follows the last record, which moves when the file grows."""
    size: int = 0
    """For a reader that is not `streamed`, the bytes of memory that the chunk holds."""
    copies: int = 1
    """How many copies of `data` the chunk holds in memory."""


class Layout:
    """What a load needs to know about how an input's records are arranged."""

    streamed: ClassVar[bool] = True
    """It reads `Content.text` from front to back, rather than `Content.file` in any order."""
    appendable: ClassVar[bool] = False
    """A file can grow by records at its end, with all earlier bytes unchanged."""
    fixed_columns: ClassVar[bool] = False
    """The first chunk has all the columns that there are."""
    keyed: ClassVar[bool] = False
    """Each record names its own columns, and may leave some out."""
    guesses_header: ClassVar[bool] = False
    """The names come from a row that may in truth be a record. Its reader takes the expected ones too."""

    part = ""
    """Which of the file's tables is read, if it can hold several."""
    header = ""
    """The text that makes a file of rejected records loadable, when put above them."""
    dialect: Mapping[str, Any] = MappingProxyType({})
    """The CSV dialect of the rejected records, if they are CSV."""
    notes: Sequence[str] = ()
    """What the user should be told about how the file was read."""
    unnamed: frozenset[str] = frozenset()
    """Trailing columns that have no name in the file. They are dropped if they hold no value."""
    declared: Mapping[str, Column] = MappingProxyType({})
    """The columns whose type the file declares."""
    comma_separated = False
    is_tagged = False
    """It is an export of rejects. That is known once a chunk with a tag is parsed."""


class Reader(Layout, ABC):
    """Reads one file. The constructor reads its top, and raises `BadFile` if it is not in this format."""

    name: ClassVar[str]
    length: int | None = None
    """The last cursor's offset, if the reader is not `streamed` and knows it."""
    rejects_unended = False
    """Set by the caller to reject a last record with no line break, if the format cannot tell that it is whole."""
    overhead_bytes = 0
    """Memory that reading holds besides the chunks in flight."""

    def __init__(self, content: Content, options: Options) -> None:
        self.content = content
        self.options = options

    @abstractmethod
    def chunks(self, stream: BinaryIO, start: Cursor, batch_bytes: int) -> Iterator[Chunk]:
        """Yield the chunks from `start` on, each about `batch_bytes` once parsed; from `Cursor()`, at least one.

        A streamed reader gets its text from `start.offset` on, and its chunks cover that to the last byte.
        The rows, rejects and skips are the same for any `batch_bytes`.
        """

    def inside_records(self, stream: BinaryIO, offsets: Collection[int]) -> Iterator[Sequence[int]]:
        """Yield those offsets that lie inside a multi-line record, in small groups so that progress can be shown."""
        return iter(())

    @abstractmethod
    def describe(self) -> Mapping[str, str]:
        """Return the file's layout in words, for `ladle inspect`."""

    def close(self) -> None:
        """Remove any temporary file."""


def check_utf8(text: bytes, first_line: int, name: str) -> None:
    try:
        as_array(text).cast(pa.string())  # many times quicker than decoding, but does not say where
    except pa.ArrowInvalid:
        try:
            text.decode()
        except UnicodeDecodeError as error:
            line = first_line + len(text[: error.start + 1].splitlines()) - 1
            raise BadFile(
                f"{name}, line {line}: the byte ",
                Value(f"0x{text[error.start]:02X}"),
                " is not UTF-8. Name the file's encoding, as in ",
                Way("encoding", "cp1252"),
                ".",
            ) from None
