"""Measures the decoded size of a column's pages without decoding them, which pyarrow cannot.

It knows the few Parquet encodings that this takes. Damage raises ValueError or IndexError.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from io import SEEK_CUR, BytesIO
from itertools import accumulate
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from ladle.schema.cells import as_array, matches

_DATA, _DICTIONARY, _DATA_V2 = 0, 2, 3
_FROM_DICTIONARY, _FROM_PREVIOUS = (2, 8), (7,)
_CODECS = {"LZ4": "lz4_raw"}
_SHORT, _MANY = 100, 2000
_SHORT_ENTRY = reduce(lambda longer, size: rf"(?:{longer}.|\x{size:02x}\0\0\0)", range(_SHORT, -1, -1), r"\z.")
"""A pattern for a dictionary entry: a four-byte length of up to _SHORT, and that many bytes."""
_TRUE, _FALSE, _INTEGERS, _BINARY, _STRUCT = 1, 2, (4, 5, 6), 8, 12
_MAX_BLOCK_VALUES = 1 << 16
_UNCOUNTED_BYTES = 100
"""Early writers left a dictionary's header out of a column's size. pyarrow allows this much for it."""


@dataclass(frozen=True)
class Page:
    start: int
    stored_bytes: int
    size: int
    values: int
    encoding: int
    is_dictionary: bool
    level_bytes: tuple[int, int] | None = None
    """In a version 2 page, the sizes of the repetition and definition levels, which are not compressed."""
    is_compressed: bool = True

    def __post_init__(self) -> None:
        levels = self.level_bytes or (0, 0)
        if min(self.values, *levels) < 0 or sum(levels) > self.size:
            raise ValueError("a page's sizes make no sense")

    @property
    def end(self) -> int:
        return self.start + self.stored_bytes

    @property
    def refers_to_dictionary(self) -> bool:
        return not self.is_dictionary and self.encoding in _FROM_DICTIONARY

    @property
    def repeats_prefixes(self) -> bool:
        return self.encoding in _FROM_PREVIOUS


class ColumnChunk:
    """Parquet's column chunk: one leaf column of one row group. It is unrelated to a reader's `Chunk`."""

    def __init__(self, file: BinaryIO, metadata: pq.ColumnChunkMetaData, column: pq.ColumnSchema) -> None:
        self.file, self.metadata, self.column = file, metadata, column
        self.start: int = min(filter(None, (metadata.dictionary_page_offset, metadata.data_page_offset)), default=0)
        self.end: int = self.start + metadata.total_compressed_size

    def pages(self) -> Iterator[Page]:
        at, values = self.start, 0
        while at < self.end and values < self.metadata.num_values:
            header, start = self._header(at)
            kind, size, stored_bytes = header[1], header[2], header[3]
            if min(size, stored_bytes) < 0:
                raise ValueError("a page has a negative size")
            if (at := start + stored_bytes) > self.end + _UNCOUNTED_BYTES:
                raise ValueError("a page runs past the end of its column")
            if kind not in (_DATA, _DICTIONARY, _DATA_V2):
                continue
            detail = header[5 + kind]
            values += detail[1] if kind != _DICTIONARY else 0
            page = partial(Page, start, stored_bytes, size, detail[1])
            if kind == _DATA_V2:
                yield page(detail[4], False, (detail[6], detail[5]), detail.get(7, True))
            else:
                yield page(detail[2], kind == _DICTIONARY)

    def entry_lengths(self, dictionary: Page) -> tuple[int, int]:
        """Return bounds on the lengths of the dictionary's shortest and longest string."""
        if (entries := self._unpacked(dictionary)) is None:
            return 0, dictionary.size
        if dictionary.values > _MANY and matches(as_array(entries), f"(?s){_SHORT_ENTRY}*").true_count:
            return 0, _SHORT
        lengths, at, length_at = set(), 0, struct.Struct("<I").unpack_from
        for _ in range(dictionary.values):
            (length,) = length_at(entries, at)
            lengths.add(length)
            at += 4 + length
        return min(lengths, default=0), max(lengths, default=0)

    def level_runs(self, page: Page) -> Iterator[tuple[int, int]]:
        """For each run of repetition levels, yield how many values it covers and how many rows start in it."""
        if (body := self._unpacked(page)) is None:
            return iter(())
        levels = BytesIO(body)
        levels.seek(0 if page.level_bytes else 4)
        return _level_runs(levels, page.values, self.column.max_repetition_level.bit_length())

    def longest_prefix(self, page: Page) -> int:
        """Return the most bytes that a string shares with the one before it."""
        if (body := self._unpacked(page)) is None:
            return page.size
        values = BytesIO(body)
        if page.level_bytes:
            values.seek(sum(page.level_bytes))
        else:
            for _ in filter(None, (self.column.max_repetition_level, self.column.max_definition_level)):
                values.seek(int.from_bytes(values.read(4), "little"), SEEK_CUR)
        return min(page.size, _largest_of_deltas(values))

    def _header(self, at: int) -> tuple[dict[int, Any], int]:
        """Return the page header and the offset of its data. Statistics can make a header long."""
        self.file.seek(at)
        try:
            return _read_struct(usual := BytesIO(self.file.read(512))), at + usual.tell()
        except IndexError:
            self.file.seek(at)
            return _read_struct(self.file), self.file.tell()

    def _unpacked(self, page: Page) -> bytes | None:
        """Return the page's bytes, or None if only pyarrow's reader knows the codec, or will report damage."""
        self.file.seek(page.start)
        stored, codec = self.file.read(page.stored_bytes), self.metadata.compression
        if codec == "UNCOMPRESSED" or not page.is_compressed:
            return stored
        plain, codec = sum(page.level_bytes or ()), _CODECS.get(codec, codec.lower())
        try:
            return stored[:plain] + bytes(pa.decompress(stored[plain:], page.size - plain, codec, asbytes=True))
        except (ValueError, OSError, pa.ArrowException):
            return None


def _read_struct(file: BinaryIO, depth: int = 0) -> dict[int, Any]:
    """Return a page header's fields by number, without its strings. It is in Thrift's compact encoding."""
    fields: dict[int, Any] = {}
    number = 0
    for _ in range(64):
        step, kind = divmod(file.read(1)[0], 16)
        if not kind:
            return fields
        number = number + step if step else _signed(file)
        if kind in _INTEGERS:
            fields[number] = _signed(file)
        elif kind in (_TRUE, _FALSE):
            fields[number] = kind == _TRUE
        elif kind == _BINARY:
            file.seek(_unsigned(file), SEEK_CUR)
        elif kind == _STRUCT and depth < 4:
            fields[number] = _read_struct(file, depth + 1)
        else:
            break
    raise ValueError("a page header makes no sense")


def _level_runs(levels: BinaryIO, left: int, bits: int) -> Iterator[tuple[int, int]]:
    """Yield the length and the number of zeros of each repeated or packed run, for `left` levels in all."""
    while left > 0:
        count, is_packed = divmod(_unsigned(levels), 2)
        if is_packed:
            packed = levels.read(count * bits)
            count = min(8 * len(packed) // bits, left)
            yield count, _zeros(int.from_bytes(packed, "little"), count, bits)
        else:
            yield count, 0 if any(levels.read(-(-bits // 8))) else count
        left -= count


def _largest_of_deltas(file: BinaryIO) -> int:
    """Return the largest of the numbers that are stored as blocks of bit-packed differences."""
    block, parts, left = _unsigned(file), _unsigned(file), _unsigned(file) - 1
    if not 0 < parts <= block <= _MAX_BLOCK_VALUES:
        raise ValueError("a page's blocks make no sense")
    largest = last = _signed(file)
    while left > 0:
        least = _signed(file)
        for bits in file.read(parts):
            if (count := min(block // parts, left)) > 0 and not bits:  # these take no room, so there may be any number
                last, left = last + least * count, left - count
                largest = max(largest, last)
            elif count > 0:
                packed, mask = int.from_bytes(file.read(block // parts * bits // 8), "little"), (1 << bits) - 1
                numbers = list(accumulate([least + (packed >> bits * n & mask) for n in range(count)], initial=last))
                largest, last, left = max(largest, *numbers), numbers[-1], left - count
    return largest


def _zeros(packed: int, count: int, bits: int) -> int:
    lowest_bits, any_bit = ((1 << count * bits) - 1) // ((1 << bits) - 1), 0
    for shift in range(bits):
        any_bit |= packed >> shift
    return count - (any_bit & lowest_bits).bit_count()


def _signed(file: BinaryIO) -> int:
    zigzag = _unsigned(file)
    return (zigzag >> 1) ^ -(zigzag & 1)


def _unsigned(file: BinaryIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)[0]
        number |= (byte & 127) << shift
        if byte < 128:
            return number
    raise ValueError("a number in a page has no end")
