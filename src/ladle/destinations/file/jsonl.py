"""Writes JSON Lines. In a compressed file each group is a stream of its own, which all readers take as one."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path, PurePath
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from ladle.destinations import COMPRESSIONS
from ladle.destinations.file.base import FileFormat, Totals
from ladle.destinations.file.compression import OPENERS
from ladle.destinations.file.destination import FileDestination
from ladle.formats.parquet.values import to_json
from ladle.schema.cells import may_hold, text_of
from ladle.schema.columns import Column, Traits
from ladle.schema.names import MAX_COLUMNS
from ladle.units import MB

_SLICE_BYTES = 1 * MB
_BYTES_PER_KEY = 8
"""The quotes, the colon, the comma and a null."""


class JsonLines(FileFormat):
    traits = Traits("JSON Lines", max_columns=MAX_COLUMNS, free_decimals=True)

    def group_bytes(self, memory: int) -> int:
        return 1 * MB

    def decimal_type(self, column: Column) -> pa.DataType:
        return pa.json_()  # the digits as they are, with no quotes

    def append(self, file: BinaryIO, rows: pa.Table) -> bytes:
        # Every line repeats the keys, so a sparse table is many times larger as text.
        row_bytes = rows.nbytes // len(rows) + sum(len(name) + _BYTES_PER_KEY for name in rows.column_names)
        with self._through_compression(file, "wb") as out:
            for some in rows.to_batches(max(1, _SLICE_BYTES // row_bytes)):
                out.write(_lines(some))
        return b""

    def finish(self, file: BinaryIO, schema: pa.Schema, totals: Totals, entries: Iterable[bytes]) -> None:
        if not totals.groups:
            with self._through_compression(file, "wb") as out:
                out.write(b"")

    def count_rows(self, path: Path, at_most: int) -> int | None:
        lines, last = 0, b"\n"
        try:
            with path.open("rb") as file, self._through_compression(file, "rb") as text:
                for last in iter(partial(text.read, _SLICE_BYTES), b""):
                    if (lines := lines + last.count(b"\n")) >= at_most:
                        return at_most
        except Exception:  # each library has errors of its own for a damaged file
            return None
        return lines if last.endswith(b"\n") else lines + 1

    def _through_compression(self, file: BinaryIO, mode: str) -> AbstractContextManager[BinaryIO]:
        packing = COMPRESSIONS.get(PurePath(self.name).suffix.lower())
        return OPENERS[packing](file, mode) if packing else nullcontext(file)


class JsonLinesDestination(FileDestination):
    format_class, traits = JsonLines, JsonLines.traits


def _lines(rows: pa.RecordBatch) -> memoryview:
    objects = to_json(pa.StructArray.from_arrays(list(map(_with_point, rows.columns)), rows.schema.names))
    if may_hold(objects, b"\n") or may_hold(objects, b"\r"):  # only between the tokens of a JSON value
        objects = pc.replace_substring_regex(objects, r"[\r\n]", " ")
    return memoryview(text_of(pc.binary_join_element_wise(objects, "\n", "")))


def _with_point(values: pa.Array) -> pa.Array:
    """Spell a whole float as 1.0, so that it is read back as a float."""
    if not pa.types.is_floating(values.type) or not pc.equal(pc.floor(values), values).true_count:
        return values
    return pc.replace_substring_regex(to_json(values), r"^-?\d+$", r"\0.0").cast(pa.json_())
