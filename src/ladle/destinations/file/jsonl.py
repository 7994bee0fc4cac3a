"""Writes JSON Lines. In a compressed file each group is a stream of its own, which all readers take as one."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import chain
from pathlib import Path, PurePath
from typing import BinaryIO

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ladle.destinations import COMPRESSIONS
from ladle.destinations.file.base import FileFormat, Totals
from ladle.destinations.file.compression import OPENERS
from ladle.destinations.file.destination import FileDestination
from ladle.formats.arrow_values import to_json
from ladle.schema.cells import may_hold, text_of
from ladle.schema.columns import Column, Traits
from ladle.schema.names import MAX_COLUMNS
from ladle.units import MB

_JSON = pa.json_()
_SLICE_BYTES = 2 * MB
_MAX_CELLS = 500_000
"""So many are spelled at once. Each column of a wide table takes the same time for a few rows as for some hundreds."""


class JsonLines(FileFormat):
    traits = Traits("JSON Lines", max_columns=MAX_COLUMNS, free_decimals=True)

    def group_bytes(self, memory: int) -> int:
        return 1 * MB

    def decimal_type(self, column: Column) -> pa.DataType:
        return _JSON  # the digits as they are, with no quotes

    def append(self, file: BinaryIO, rows: pa.Table) -> bytes:
        keys = [
            ("," if at else "{") + msgspec.json.encode(name).decode() + ":" for at, name in enumerate(rows.column_names)
        ]
        # Every line repeats the keys, so a sparse table is many times larger as text.
        step = max(1, _SLICE_BYTES // (rows.nbytes // len(rows) + sum(map(len, keys))))
        before = list(map(pa.scalar, keys))
        with self._through_compression(file, "wb") as out:
            for some in rows.to_batches(max(step, _MAX_CELLS // len(keys))):
                columns = [_spelled(values).fill_null("null") for values in some.columns]
                for start in range(0, len(some), step):
                    parts = chain.from_iterable(zip(before, (each.slice(start, step) for each in columns), strict=True))
                    out.write(text_of(pc.binary_join_element_wise(*parts, "}\n", "")))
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


def _spelled(values: pa.Array) -> pa.Array:
    """Return each value's JSON text, on one line. A whole float is 1.0, so that it is read back as a float."""
    texts = to_json(values)
    if pa.types.is_floating(values.type) and pc.equal(pc.floor(values), values).true_count:
        return pc.replace_substring_regex(texts, r"^-?\d+$", r"\0.0")
    if values.type == _JSON and (may_hold(texts, b"\n") or may_hold(texts, b"\r")):  # only between its tokens
        return pc.replace_substring_regex(texts, r"[\r\n]", " ")
    return texts
