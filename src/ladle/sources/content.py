"""What a source holds, once it is unpacked and decoded."""

import os
import re
from collections.abc import Callable
from functools import partial
from typing import BinaryIO

from ladle.errors import BadFile
from ladle.options import Options
from ladle.sources.base import Source
from ladle.sources.compression import Reserve, Windows, compression_of, cut_short, decompress
from ladle.sources.decoding import encoding_of, to_utf8
from ladle.sources.members import Member, matching, only_member
from ladle.sources.naming import PACKED_ENDINGS, is_archive_name, split_name
from ladle.sources.patterns import in_delta_table, log_folder_of
from ladle.sources.remote import Cache, Remote
from ladle.sources.spool import Spool
from ladle.sources.stored import StoredBytes
from ladle.sources.streams import Blocks, Sequential, blocks_of
from ladle.units import MB

MAX_LAYERS = 4
_HEAD_BYTES = 512
_LONGEST_MAGIC_BYTES = 10
_ZIP = re.compile(rb"PK(?:\x03\x04|\x05\x06|\x07\x08)")
_TAR = re.compile(rb".{257}ustar(?:\x0000|  \0)|.{99}\0(?:[0-7 ]{7}\0){3}", re.DOTALL)  # the oldest kind has no magic
_NEAR_BYTES = 4 * MB
_OTHER_PACKINGS = {
    "a 7z archive": re.compile(rb"7z\xbc\xaf\x27\x1c"),
    "a RAR archive": re.compile(rb"Rar!\x1a\x07"),
    "compressed with LZ4": re.compile(rb"\x04\x22\x4d\x18"),
    "compressed with Snappy": re.compile(rb"\xff\x06\0\0sNaPpY"),
    "compressed with Unix compress": re.compile(rb"\x1f\x9d"),
}


class Content:
    """A source's unpacked content. The constructor reads its top. Close it to remove any temporary copy."""

    def __init__(self, source: Source, options: Options, *, chooses: bool = True) -> None:
        """Unless it `chooses`, it stops at an archive for which the source has no member, and lists the `choices`."""
        if source.listed and source.path and (log := log_folder_of(source.path.as_posix())) and os.path.lexists(log):
            raise in_delta_table(source.name)
        self.source = source
        self.name = source.name
        self.stem, self.suffix = split_name(source.filename)
        """The innermost file's name: `.csv` for `Orders.CSV.GZ`. A member gives the stem only with `--member`."""
        self.member = ""
        """Which file of an archive this is. Two members have the same `source.version` and `sha256`."""
        self.packing: list[str] = []
        """The layers around it, from the outside in, such as `["zip", "gzip"]`."""
        self.choices: list[Member] = []
        self._chooses, self._wanted, self._filename = chooses, options.member, source.filename
        self._stored = StoredBytes(source, options.max_file)
        self._windows = Windows(self.name, options.memory)
        self._open: Callable[[], BinaryIO] = self._stored.open
        self._seekable = True
        self._share_read: float | None = None
        self._copies: list[Spool | Cache] = []
        try:
            head = self._unpack()
        except BaseException:
            self.close()
            raise
        self.encoding, self._mark_bytes = encoding_of(head, options.encoding)

    @property
    def position(self) -> int:
        """How far into the stored bytes the latest read has come, for progress. A tar's member counts as all."""
        return self._stored.position if self._share_read is None else int(self._share_read * (self.source.size or 0))

    @property
    def overhead_bytes(self) -> int:
        """Memory that reading one stream holds: the decoders' windows, and the source's client."""
        return self._windows.held_bytes + self.source.overhead_bytes

    def peek(self, max_bytes: int) -> bytes:
        """Return the first bytes, unpacked but not decoded."""
        with self._open() as stream:
            return stream.read(max_bytes)

    def text(self, offset: int = 0) -> BinaryIO:
        """Open the text as UTF-8 with no byte-order mark, at that offset; past its end, the stream is empty.

        `read(n)` gives fewer than n bytes only at the true end, and raises `BadFile` for damage.
        """
        if self.encoding == "utf-8":
            return self._open_at(self._mark_bytes + offset)
        return Sequential(to_utf8(self.name, self._open_at(self._mark_bytes), self.encoding), offset).binary()

    def file(self) -> BinaryIO:
        """Open the unpacked bytes with random access, for formats that need it."""
        if isinstance(self.source, Remote) and self.packing in ([], ["tar"]) and not self._copies:
            self._read_from(Cache(self.name, self._open()))
        return self._open_seekable()

    def close(self) -> None:
        for copy in self._copies:
            copy.close()

    def _read_from(self, copy: Spool | Cache) -> None:
        self._copies.append(copy)
        self._open, self._seekable = copy.open, True

    def _make_seekable(self) -> None:
        if not self._seekable:
            with self._stored.reporting():
                self._read_from(Spool(self.name, blocks_of(self._open())))

    def _open_seekable(self) -> BinaryIO:
        self._make_seekable()
        return self._open()

    def _open_at(self, offset: int) -> BinaryIO:
        stream = self._open()
        if self._seekable:
            stream.seek(offset)
            return stream
        return Sequential(blocks_of(stream), offset).binary() if offset else stream

    def _unpack(self) -> bytes:
        """Remove each layer of packing that the first bytes show, and return the first bytes of what is left."""
        for layer in range(MAX_LAYERS + 1):
            head = self.peek(_HEAD_BYTES)
            reserve = partial(self._windows.reserve, layer)
            if self._is_tar(head):  # first, since a tar starts with a file's name, which may be any bytes
                if not (member := self._choose(self._list_tar)):
                    return head
                self._add_tar_layer(member)
            elif kind := compression_of(head):
                self._add_layer(kind.name, partial(decompress, self.name, kind=kind, reserve=reserve))
            elif _ZIP.match(head):
                if not (member := self._choose(self._list_zip)):
                    return head
                self._add_zip_layer(member, reserve)
            else:
                self._check_plain(head)
                return head
        raise BadFile(f"{self.name} is packed more than {MAX_LAYERS} times over. Unpack it first.")

    def _choose(self, list_members: Callable[[], list[Member] | None]) -> Member | None:
        """Return the file to take from the next archive, or None if that is to stay closed."""
        depth = self.packing.count("zip") + self.packing.count("tar")
        if depth == len(self.source.members):
            if (members := list_members()) is None:
                return None
            if not self._chooses:
                self.choices = matching(self.name, members, self._wanted)
                return None
            self.source.members += (only_member(self.name, members, self._wanted),)
        member = self.source.members[depth]
        self._filename = member.filename
        stem, self.suffix = split_name(member.filename)
        if self._wanted and member.has_name(self._wanted):
            self.stem, self._wanted = stem, None
        self.member = self.member or member.path
        return member

    def _is_tar(self, head: bytes) -> bool:
        is_empty_tar = head == bytes(_HEAD_BYTES) and is_archive_name(self._filename)
        return is_empty_tar or bool(_TAR.match(head))

    def _list_tar(self) -> list[Member]:
        from ladle.sources import tar

        with self._stored.reporting():
            return tar.list_members(self.name, self._open())

    def _list_zip(self) -> list[Member] | None:
        from ladle.sources import zip

        members = zip.list_members(self.name, self._open_seekable())
        if zip.is_workbook(members):
            self.suffix = ".xlsx"
            return None
        return members

    def _add_zip_layer(self, member: Member, reserve: Reserve) -> None:
        from ladle.sources import zip

        self._make_seekable()
        self._add_layer("zip", partial(zip.read_member, self.name, member=member.entry, reserve=reserve))

    def _add_tar_layer(self, member: Member) -> None:
        from ladle.sources import tar

        # A file is opened several times, and in a compressed tar each would unpack all that lies before it.
        if not self._seekable and (unpacked := self.source.unpacked):
            outer = self.source.members[: self.source.members.index(member)]
            key = (self.name, self.source.version, *(each.path for each in outer))
            with self._stored.reporting():
                self._open, self._seekable = unpacked.of(key, self.name, self._open).open, True
        if self._seekable:
            open_archive = self._open
            self._open = lambda: tar.open_member(self.name, open_archive(), member, self._note_share)
            self.packing.append("tar")
            return
        self._add_layer("tar", partial(tar.read_member, self.name, member=member))
        if member.entry.start > _NEAR_BYTES:
            self._make_seekable()

    def _note_share(self, share: float) -> None:
        self._share_read = share

    def _add_layer(self, kind: str, unpack: Callable[[BinaryIO], Blocks]) -> None:
        open_packed = self._open
        self._open, self._seekable = lambda: Sequential(unpack(open_packed())).binary(), False
        self.packing.append(kind)

    def _check_plain(self, head: bytes) -> None:
        for packing, magic in _OTHER_PACKINGS.items():
            if magic.match(head):
                raise BadFile(
                    f"{self.name} is {packing}, which ladle does not read. Unpack it first, and load what it holds."
                )
        if len(head) < _LONGEST_MAGIC_BYTES and not self.packing and PACKED_ENDINGS.search(self.source.filename):
            raise cut_short(self.name, "it is too small to be the compressed file that its name says")
