"""Writes a Parquet file that can be continued after any row group, by another process.

pyarrow holds a file's footer in memory until it closes the file, and cannot append. So it writes each row group as if
it were a file's only one, at the right offset. The group's entry is cut out of that footer and stored, and the real
footer is put together from the entries at the end.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ladle.destinations.file.base import FileFormat, Totals
from ladle.destinations.file.destination import FileDestination
from ladle.errors import DestinationError
from ladle.messages import Way
from ladle.schema.columns import Column, Traits
from ladle.schema.names import MAX_COLUMNS
from ladle.units import KB, MB

_MAGIC = b"PAR1"
_TRAILER_BYTES = 8
"""The footer's length, and the magic."""
_MAX_FOOTER_BYTES = 2**31 - 1
_MAX_PARSED_FOOTER_BYTES = 4 * MB
_MAX_GROUP_BYTES = 128 * MB
_WIDEST_DECIMAL, _MAX_DECIMAL128_DIGITS = (38, 18), 38
_SAMPLED_ROWS, _MAX_DISTINCT_SHARE = 2048, 0.95
_SETTINGS = {
    "compression": "snappy",
    "store_schema": False,  # Parquet's own types say it all
    "write_batch_size": 8192,
    "store_decimal_as_integer": True,
    "dictionary_pagesize_limit": 256 * KB,  # a column of many values gives up its dictionary early
}


class Parquet(FileFormat):
    traits = Traits("Parquet", MAX_COLUMNS, max_decimal_digits=(20, 18), usual_scale=9, keeps_declared_types=True)

    def group_bytes(self, memory: int) -> int:
        return min(memory // 16, _MAX_GROUP_BYTES)

    def decimal_type(self, column: Column) -> pa.DataType:
        precision, scale = (column.precision, column.scale or 0) if column.precision else _WIDEST_DECIMAL
        return (pa.decimal128 if precision <= _MAX_DECIMAL128_DIGITS else pa.decimal256)(precision, scale)

    def append(self, file: BinaryIO, rows: pa.Table) -> bytes:
        sink = pa.OSFile(os.open(file.name, os.O_WRONLY | getattr(os, "O_BINARY", 0)), "wb")
        with sink, pq.ParquetWriter(sink, rows.schema, **_encodings(rows), **_SETTINGS) as writer:
            # pyarrow starts at 0, with the magic. From then on it takes its offsets from the file's position.
            os.lseek(sink.fileno(), max(file.tell(), len(_MAGIC)), os.SEEK_SET)
            writer.write_table(rows, row_group_size=len(rows))
        file.seek(-_TRAILER_BYTES, os.SEEK_END)
        length = int.from_bytes(file.read(4), "little")
        end = file.seek(-_TRAILER_BYTES - length, os.SEEK_END)
        footer, (before, after) = file.read(length), _around_entries(rows.schema, Totals(1, len(rows)))
        assert footer.startswith(before) and footer.endswith(after)
        file.truncate(file.seek(end))
        return footer.removeprefix(before).removesuffix(after)

    def finish(self, file: BinaryIO, schema: pa.Schema, totals: Totals, entries: Iterable[bytes]) -> None:
        if not totals.groups:
            file.write(_MAGIC)
        start, (before, after) = file.tell(), _around_entries(schema, totals)
        file.write(before)
        file.writelines(entries)
        file.write(after)
        if (length := file.tell() - start) > _MAX_FOOTER_BYTES:
            raise DestinationError(
                f"{self.name} would have more row groups than Parquet can list. Write several files, or raise ",
                Way("memory"),
                ", which makes the groups larger.",
            )
        file.write(length.to_bytes(4, "little") + _MAGIC)

    def count_rows(self, path: Path, at_most: int) -> int | None:
        try:
            with path.open("rb") as file:
                file.seek(-_TRAILER_BYTES, os.SEEK_END)
                # ladle: ignore[silent-skip] the caller then takes the ledger's count
                if int.from_bytes(file.read(4), "little") > _MAX_PARSED_FOOTER_BYTES:
                    return None
                return min(int(pq.read_metadata(file).num_rows), at_most)
        except (OSError, pa.ArrowException):
            return None


class ParquetDestination(FileDestination):
    format_class, traits = Parquet, Parquet.traits


def _encodings(rows: pa.Table) -> dict[str, Any]:
    """Booleans as plain bits are written twice as fast as in runs, which the compression finds anyway."""
    plain = {field.name: "PLAIN" for field in rows.schema if field.type == pa.bool_()}
    repeating = [name for name in rows.column_names if name not in plain and _repeats(rows[name])]
    return {"use_dictionary": repeating, "column_encoding": plain}


def _repeats(values: pa.ChunkedArray) -> bool:
    """Return whether a dictionary may pay. For ids and the like, it takes a fifth of the time and adds to the file."""
    some = values[:_SAMPLED_ROWS].drop_null()
    return bool(some.type == pa.json_() or pc.count_distinct(some).as_py() <= _MAX_DISTINCT_SHARE * len(some))


def _around_entries(schema: pa.Schema, totals: Totals) -> tuple[bytes, bytes]:
    """Return what a footer has before and after its row groups. Both are taken from that of a file with none."""
    empty = pa.BufferOutputStream()
    pq.ParquetWriter(empty, schema, **_SETTINGS).close()
    footer = empty.getvalue().to_pybytes()[len(_MAGIC) : -_TRAILER_BYTES]
    before, _, after = footer.rpartition(_counts(Totals(0, 0)))
    return before + _counts(totals), after


def _counts(totals: Totals) -> bytes:
    """Return the footer's `num_rows` field and the head of its `row_groups` list, in Thrift's compact encoding."""
    is_short = totals.groups < 15
    list_head = bytes([totals.groups << 4 | 0x0C]) if is_short else b"\xfc" + _varint(totals.groups)
    return b"\x16" + _varint(totals.rows << 1) + b"\x19" + list_head


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
