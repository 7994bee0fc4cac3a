"""The cursor of `ladle.read`: a place in an input, with all that a later call needs to continue without a survey."""

import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import NamedTuple, TypeVar

from msgspec import DecodeError, msgpack

from ladle.checkpoints import Position
from ladle.errors import UsageError
from ladle.schema.columns import Kind
from ladle.units import MB

T = TypeVar("T")
_VERSION = "1"
_MAX_BYTES = 16 * MB


class Place(NamedTuple):
    """Where a batch ended."""

    file: int = 0
    start: Position = Position()
    """The start of the chunk that holds the next row."""
    rows: int = 0
    """The rows after `start` that were given."""
    line: int = 0
    """The rejects above this line were given."""
    rejected: int = 0
    """How many those are."""


class ReadColumn(NamedTuple):
    source: str
    name: str
    """Empty if it is the source's."""
    kind: Kind
    style: str | None
    digits: tuple[int, int] | None
    """A decimal's, before and after the point."""


class Surveyed(NamedTuple):
    """What the survey found, and in which input."""

    settings: str
    versions: str
    """A digest of the files' names and versions, and the first records. While it holds, so does their content."""
    files: int
    earlier: str
    """A digest of the content of all files but the last."""
    end: tuple[int, str]
    """The offset and the digest at the last file's last record."""
    records: int
    columns: list[ReadColumn]


def pack(part: Place | Surveyed) -> str:
    return urlsafe_b64encode(zlib.compress(msgpack.encode(part))).decode().rstrip("=")


def cursor_text(place: Place, packed_survey: str) -> str:
    return f"{_VERSION}.{pack(place)}.{packed_survey}"


def parse_cursor(text: str) -> tuple[Place, Surveyed]:
    try:
        version, place, surveyed = text.strip().split(".")
        if version == _VERSION:
            return _unpack(place, Place), _unpack(surveyed, Surveyed)
    except (ValueError, DecodeError, zlib.error):
        pass
    raise UsageError(
        "The text in after is no whole cursor of this ladle. Give a batch's cursor, or None to start over."
    )


def _unpack(text: str, kind: type[T]) -> T:
    inflater = zlib.decompressobj()
    packed = inflater.decompress(urlsafe_b64decode(f"{text}=="), _MAX_BYTES)
    if not inflater.eof:  # so its checksum is unchecked
        raise ValueError("cut short")
    return msgpack.decode(packed, type=kind)
