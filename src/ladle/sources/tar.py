"""The files of a tar archive.

tarfile reads the headers. It takes a damaged or missing one for the archive's end, so the end is checked here.
"""

import io
import sys
import tarfile
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

from ladle.errors import BadFile
from ladle.sources.compression import cut_short, damaged
from ladle.sources.members import Member
from ladle.sources.streams import BLOCK_BYTES, Blocks, Seekable
from ladle.units import KB, MB, format_size

MAX_ENTRIES = 20_000
MAX_NAMES_BYTES = 4 * MB
MAX_HEADER_BYTES = 256 * KB
"""For one file, with its extended headers, which tarfile reads whole."""


class Place(NamedTuple):
    start: int
    is_sparse: bool


def list_members(name: str, stream: BinaryIO) -> list[Member]:
    """Return the files. A compressed archive is read to its end, which checks it."""
    members, names_bytes = dict[str, Member](), 0
    with stream:
        for number, entry in enumerate(_entries(name, stream)):
            path, names_bytes = entry.name.removeprefix("./"), names_bytes + len(entry.name)
            if number == MAX_ENTRIES or names_bytes > MAX_NAMES_BYTES:
                raise BadFile(
                    f"{name} holds too many files: over {MAX_ENTRIES:,}, or {format_size(MAX_NAMES_BYTES)} of names."
                    " Unpack it, and load the files that you need."
                )
            members.pop(path, None)  # as in tar, a file that was added again takes the earlier one's place
            if entry.isreg():
                members[path] = Member(path, entry.size, Place(entry.offset_data, entry.issparse()))
            elif entry.islnk() and (target := members.get(entry.linkname.removeprefix("./"))):
                members[path] = target._replace(path=path)
    return list(members.values())


def _entries(name: str, stream: BinaryIO) -> Iterator[tarfile.TarInfo]:
    header_bytes, last = 0, b""

    def read_at(offset: int, size: int) -> bytes:
        nonlocal header_bytes, last
        if (header_bytes := header_bytes + size) > MAX_HEADER_BYTES or offset < stream.tell():
            raise damaged(name, "a header in it is too large, or overlaps another")
        _skip_to(stream, offset)
        if len(last := stream.read(size)) < size:
            raise _ends_early(name)
        return last

    try:
        headers = Seekable(sys.maxsize, read_at).binary()
        with tarfile.TarFile(fileobj=headers, encoding="utf-8", errors="backslashreplace") as archive:
            while entry := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                header_bytes = len(str(archive.pax_headers))  # global headers add up
                if entry.size < 0:
                    raise tarfile.ReadError
                yield entry
    except (tarfile.TarError, ValueError, LookupError, OverflowError, RecursionError, OSError):
        raise damaged(name, "a header in it cannot be read") from None
    if last != bytes(tarfile.BLOCKSIZE):
        raise damaged(name, "a header in it fails its checksum")
    while block := stream.read(BLOCK_BYTES):
        if block.count(0) < len(block):
            raise BadFile(f"{name} is several tar archives joined into one file, or damaged. Load each by itself.")


def _skip_to(stream: BinaryIO, offset: int) -> None:
    if stream.seekable():
        stream.seek(offset)
    while stream.tell() < offset and stream.read(min(BLOCK_BYTES, offset - stream.tell())):
        pass


def open_member(name: str, stream: BinaryIO, member: Member, on_read: Callable[[float], None]) -> BinaryIO:
    """Open the file in an archive that can seek. `on_read` is told the share of it that each read reaches."""
    start, size = _span(name, member)
    if start + size > stream.seek(0, io.SEEK_END):
        raise _ends_early(name)

    def read_at(offset: int, size: int) -> bytes:
        on_read((offset + size) / member.size)
        stream.seek(start + offset)
        return stream.read(size)

    return Seekable(size, read_at, stream.close).binary()


def read_member(name: str, stream: BinaryIO, member: Member) -> Blocks:
    with stream:
        start, left = _span(name, member)
        _skip_to(stream, start)
        while left:
            if not (block := stream.read(min(left, BLOCK_BYTES))):
                raise _ends_early(name)
            left -= len(block)
            yield block


def _span(name: str, member: Member) -> tuple[int, int]:
    place: Place = member.entry
    if place.is_sparse:
        raise BadFile(f"{name} holds ", member.shown, " as a sparse file, which ladle does not read. Unpack it first.")
    return place.start, member.size


def _ends_early(name: str) -> BadFile:
    return cut_short(name, "its tar data ends early")
