"""The files of a zip archive.

zipfile reads the directory. The member is unpacked here, since zipfile puts no bound on a step of bzip2 or LZMA.
"""

import io
import struct
from collections.abc import Sequence
from typing import BinaryIO
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_LZMA, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from isal import isal_zlib

from ladle.errors import BadFile
from ladle.messages import Value
from ladle.sources.compression import (
    BZIP2,
    XZ,
    ZSTD,
    Reserve,
    cut_short,
    damaged,
    decompress,
    run_decoder,
    start_deflate,
)
from ladle.sources.members import Member
from ladle.sources.streams import Blocks, Seekable, blocks_of
from ladle.units import MB, format_size

MAX_DIRECTORY_BYTES = 2 * MB  # some 20,000 files; zipfile holds about ten times this
_FRAMED = {ZIP_BZIP2: BZIP2, 93: ZSTD, 95: XZ}
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_END_MAGIC, _MAX_END_BYTES = b"PK\5\6", 22 + 0xFFFF  # the end record, with the longest comment
_ENCRYPTED, _LZMA_HAS_END_MARK = 1, 2


def _slice(name: str, stream: BinaryIO, start: int, size: int) -> BinaryIO:
    def read_at(offset: int, size: int) -> bytes:
        if size > MAX_DIRECTORY_BYTES:  # nothing but the directory is read in so large a step
            raise BadFile(
                f"{name} holds too many files: their list takes over {format_size(MAX_DIRECTORY_BYTES)}."
                " Unpack it, and load the files that you need."
            )
        stream.seek(start + offset)
        if len(data := stream.read(size)) < size:
            raise cut_short(name, "its zip data ends early")
        return data

    return Seekable(size, read_at).binary()


def list_members(name: str, stream: BinaryIO) -> list[Member]:
    try:
        with stream, ZipFile(_slice(name, stream, 0, stream.seek(0, io.SEEK_END))) as archive:
            _refuse_joined(name, stream, archive.infolist())
            members = [Member(entry.filename, entry.file_size, entry) for entry in archive.infolist()]
    except (BadZipFile, NotImplementedError, OSError, ValueError):
        raise cut_short(name, "the list of files at the end of a zip is missing or damaged") from None
    if {"mimetype", "content.xml"} <= {member.path for member in members}:
        raise BadFile(f"{name} is an OpenDocument file, which ladle does not read. Save it as .xlsx or .csv.")
    return [member for member in members if member.filename]


def _refuse_joined(name: str, stream: BinaryIO, members: Sequence[ZipInfo]) -> None:
    """Refuse concatenated archives, of which zipfile would read only the last."""
    if (start := min((member.header_offset for member in members), default=0)) > 0:
        before = stream.seek(max(0, start - _MAX_END_BYTES))
        if _END_MAGIC in stream.read(start - before):
            raise BadFile(f"{name} is several zip archives joined into one file. Load each of them by itself.")


def is_workbook(members: Sequence[Member]) -> bool:
    return any(member.path.lower() in ("[content_types].xml", "xl/workbook.xml") for member in members)


def _shown(member: ZipInfo) -> Value:
    return Value(repr(member.filename))


def read_member(name: str, stream: BinaryIO, member: ZipInfo, reserve: Reserve) -> Blocks:
    with stream:
        archive_bytes = stream.seek(0, io.SEEK_END)
        stream.seek(0)
        crc = size = 0
        for block in _unpack(name, _packed_bytes(name, stream, member), member, reserve):
            crc, size = isal_zlib.crc32(block, crc), size + len(block)
            if size > member.file_size:
                break
            yield block
        if (crc, size) != (member.CRC, member.file_size):
            raise damaged(name, _shown(member), " in it fails its checksum")
        _move_to(stream, archive_bytes)


def _packed_bytes(name: str, stream: BinaryIO, member: ZipInfo) -> BinaryIO:
    _move_to(stream, max(0, member.header_offset))
    header = stream.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size)
    magic, name_bytes, extra_bytes = _LOCAL_HEADER.unpack(header)
    if magic != b"PK\3\4":
        raise damaged(name, _shown(member), " is not where its list of files says")
    stream.read(name_bytes + extra_bytes)
    return _slice(name, stream, stream.tell(), member.compress_size)


def _move_to(stream: BinaryIO, offset: int) -> None:
    """Seek, but read a short gap, so that one pass over the only large member gives the archive's hash."""
    if 0 < (gap := offset - stream.tell()) <= MAX_DIRECTORY_BYTES:
        stream.read(gap)
    stream.seek(offset)


def _unpack(name: str, packed: BinaryIO, member: ZipInfo, reserve: Reserve) -> Blocks:
    method = member.compress_type
    if member.flag_bits & _ENCRYPTED:
        raise BadFile(f"{name} is protected by a password. Unpack it first, and load ", _shown(member), ".")
    if method == ZIP_STORED or not member.compress_size:
        return blocks_of(packed)
    if method == ZIP_DEFLATED:
        return run_decoder(name, "zip", *start_deflate(gzip=False), b"", packed)
    if method in _FRAMED:
        return decompress(name, packed, _FRAMED[method], reserve)
    if method == ZIP_LZMA:
        import lzma

        # A .lzma file's header is these five bytes and the size.
        settings = packed.read(9)[4:]
        reserve(min(int.from_bytes(settings[1:], "little"), member.file_size))
        size = b"\xff" * 8 if member.flag_bits & _LZMA_HAS_END_MARK else member.file_size.to_bytes(8, "little")
        decoder = lzma.LZMADecompressor(lzma.FORMAT_ALONE)
        return run_decoder(name, "zip", decoder, lzma.LZMAError, settings + size, packed)
    raise BadFile(
        f"{name} is packed with {'Deflate64' if method == 9 else f'zip method {method}'}, which ladle does not read."
        " Unpack it first, or pipe it in: unzip -p ARCHIVE MEMBER | ladle load - DEST"
    )
