"""A batch as the data of a COPY. The binary form checks no types, so it is used only where they are known to match."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pgpq
import pyarrow as pa
import pyarrow.csv as arrow_csv

from ladle.destinations.postgres import numeric
from ladle.schema.columns import Column, Kind
from ladle.schema.convert import as_strings

_INTEGERS = {2**15: pa.int16(), 2**31: pa.int32(), 2**63: pa.int64()}
_MAX_DECIMAL_SHARE = 0.4
"""Of the columns. The server reads a decimal's text faster than ladle can encode it."""


class CopyData(NamedTuple):
    format: str
    parts: Sequence[Any]


def encode(columns: Sequence[Column], values: pa.RecordBatch) -> CopyData:
    decimals = [at for at, column in enumerate(columns) if column.kind is Kind.DECIMAL]
    if len(decimals) > len(columns) * _MAX_DECIMAL_SHARE:
        return as_csv(values)
    wire = list(map(_for_binary, columns, values.columns))
    for at, numerics in zip(decimals, numeric.encode_all([values[at] for at in decimals]), strict=True):
        wire[at] = numerics
    if any(cells is None for cells in wire):
        return as_csv(values)
    batch = pa.record_batch(wire, names=[str(number) for number in range(len(wire))])
    encoder = pgpq.ArrowToPostgresBinaryEncoder(batch.schema)
    return CopyData("binary", [encoder.write_header(), encoder.write_batch(batch), encoder.finish()])


def _for_binary(column: Column, cells: pa.Array) -> pa.Array | None:
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), pa.bool_())
    match column.kind:
        case Kind.INTEGER:
            return cells.cast(_INTEGERS[column.integers.stop])
        case Kind.TIMESTAMPTZ:
            return cells.cast(pa.timestamp("us"))
        case Kind.DECIMAL | Kind.JSON | Kind.OTHER:
            return None
        case Kind.BINARY:
            return cells if cells.type == pa.binary() else None
        case _:
            return cells


def as_csv(values: pa.RecordBatch) -> CopyData:
    columns = [as_strings(cells) if cells.type == pa.binary() else cells for cells in values.columns]
    sink = pa.BufferOutputStream()
    # Arrow quotes every string and leaves a null empty, which is just how COPY tells them apart.
    arrow_csv.write_csv(
        pa.record_batch(columns, values.schema.names), sink, arrow_csv.WriteOptions(include_header=False)
    )
    return CopyData("csv", [sink.getvalue()])
