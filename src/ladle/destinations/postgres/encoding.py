"""A batch as the data of a COPY. The binary form checks no types, so it is used only where they are known to match."""

import binascii
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import stringzilla

from ladle.destinations.postgres import numeric
from ladle.destinations.postgres.dialect import is_very_wide
from ladle.schema.cells import lengths, text_of
from ladle.schema.columns import Column, Kind
from ladle.schema.convert import as_strings
from ladle.schema.infinities import has_far_dates
from ladle.units import KB

try:
    import pgpq
except ImportError:  # it has no wheel for Linux on Arm, where all goes as text
    pgpq = None

_INTEGERS = {2**15: pa.int16(), 2**31: pa.int32(), 2**63: pa.int64()}
_MAX_DECIMAL_SHARE = 0.4
"""With a larger share of decimal columns, encoding them takes longer than the server takes to read their text."""
_PART_BYTES, _PART_BYTES_PER_COLUMN = 512 * KB, 8 * KB
"""A small share of a batch, yet enough to be worth a call for each column."""
_BINARY_HEADER, _BINARY_TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_JSONB_VERSION = "\x01"
_NIL_UUID, _UUID_HYPHENS = "00000000-0000-0000-0000-000000000000", (8, 13, 18, 23)
_SPELLINGS = {
    "text": {"delimiter": "\t", "null_string": "\\N", "quoting_style": "none"},
    "csv": {},  # Arrow quotes every string and leaves a null empty, which is just how COPY tells them apart
}


class CopyData(NamedTuple):
    format: str
    values: pa.RecordBatch

    def parts(self) -> Iterator[bytes | pa.Buffer]:
        """Encode each part once the one before is sent, so that a batch is never held whole in this form."""
        values = self.values
        size = max(_PART_BYTES, _PART_BYTES_PER_COLUMN * values.num_columns)
        rows = max(1, len(values) * size // max(1, values.nbytes))
        slices = (values.slice(start, rows) for start in range(0, len(values), rows))
        if self.format == "binary":
            encoder = pgpq.ArrowToPostgresBinaryEncoder(values.schema)
            encoder.write_header()  # required, though `joined` sends one header for many batches
            yield from map(encoder.write_batch, slices)
            yield encoder.finish().removesuffix(_BINARY_TRAILER)  # it holds the last rows back
            return
        options = arrow_csv.WriteOptions(include_header=False, batch_size=rows, **_SPELLINGS[self.format])
        for part in slices:
            arrow_csv.write_csv(part, sink := pa.BufferOutputStream(), options)
            yield sink.getvalue()


def joined(form: str, batches: Iterable[CopyData]) -> Iterator[bytes | pa.Buffer]:
    """Return the data of one COPY, for batches that all have that format."""
    parts = chain.from_iterable(map(CopyData.parts, batches))
    return chain([_BINARY_HEADER], parts, [_BINARY_TRAILER]) if form == "binary" else parts


def encode(columns: Sequence[Column], values: pa.RecordBatch) -> CopyData:
    if not pgpq or is_very_wide(columns) or any(map(has_far_dates, values.columns)):
        return as_text(values)
    decimals = {at: values[at] for at, column in enumerate(columns) if column.kind is Kind.DECIMAL}
    if len(decimals) > len(columns) * _MAX_DECIMAL_SHARE:
        return as_text(values)
    wire = list(map(_for_binary, columns, values.columns))
    if any(cells is None for cells in wire) or (numerics := numeric.encode_all(decimals)) is None:
        return as_text(values)
    wire = [numerics.get(at, cells) for at, cells in enumerate(wire)]
    return CopyData("binary", pa.record_batch(wire, names=[str(number) for number in range(len(wire))]))


def _for_binary(column: Column, cells: pa.Array) -> pa.Array | None:
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), pa.bool_())
    match column.kind:
        case Kind.INTEGER if cells.type != (narrow := _INTEGERS[column.integers.stop]):
            return cells.cast(narrow)
        case Kind.TIMESTAMPTZ:
            return cells.cast(pa.timestamp("us"))
        case Kind.JSON if column.declared in ("", "jsonb"):
            return pc.binary_join_element_wise(_JSONB_VERSION, cells, "")
        case Kind.OTHER if column.declared == "uuid":
            return _uuids(cells)
        case Kind.JSON | Kind.OTHER:
            return cells if column.declared == "json" else None
        case Kind.BINARY:
            return cells if cells.type == pa.binary() else None
        case _:
            return cells


def _uuids(texts: pa.Array) -> pa.Array | None:
    """Return the 16 bytes of each, or None unless all have the usual spelling. The server judges any other."""
    filled = texts.fill_null(_NIL_UUID) if texts.null_count else texts
    text, size = bytes(text_of(filled)), len(_NIL_UUID)
    if lengths(filled) != (size, size) or any(text[at::size].strip(b"-") for at in _UUID_HYPHENS):
        return None
    with suppress(binascii.Error):
        if len(data := binascii.unhexlify(text.translate(None, b"-"))) == 16 * len(texts):
            return pa.Array.from_buffers(pa.binary(16), len(texts), [texts.is_valid().buffers()[1], pa.py_buffer(data)])
    return None


def as_text(values: pa.RecordBatch) -> CopyData:
    """Use COPY's text form, which the server reads faster, or CSV if a value needs escaping."""
    spelled = (pa.binary(), pa.timestamp("us", "UTC"))  # Arrow's own way with a time zone is slow
    columns = [
        as_strings(cells) if cells.type in spelled or has_far_dates(cells) else cells for cells in values.columns
    ]
    texts = (text_of(cells) for cells in columns if cells.type == pa.string())
    is_plain = all(stringzilla.find_first_of(text, b'\\"\t\r\n') < 0 for text in texts)
    return CopyData("text" if is_plain else "csv", pa.record_batch(columns, values.schema.names))
