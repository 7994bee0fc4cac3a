"""Reads a row group. If its columns do not fit in memory together, groups of them are spilled to disk in turn."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ladle.formats.arrow_values import plain
from ladle.formats.spool import spool

_TOP_ROWS = 256
"""The rows that are read first by themselves, so that a look at the top of a file waits for no spill."""
_ROWS_AT_ONCE = 8192
_PACKED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


def read_row_group(
    parquet: pq.ParquetFile, row_group: int, column_groups: Sequence[list[int]], step: int, rows: range
) -> Iterator[pa.RecordBatch]:
    """Yield those rows of the row group, `step` at a time. Each column group is read to its end before the next."""
    top = max(step, _TOP_ROWS) if len(column_groups) > 1 and not rows.start else 0
    for part in filter(None, (rows[:top], rows[top:])):
        with ExitStack() as files:
            readers = [_read(parquet, row_group, leaves, step, part) for leaves in column_groups]
            spilled = [_spill(reader, files.enter_context(spool())) for reader in readers[:-1]]
            yield from _zipped([*spilled, readers[-1]])


def _read(
    parquet: pq.ParquetFile, row_group: int, leaves: list[int], step: int, rows: range
) -> Iterator[pa.RecordBatch]:
    passed = 0
    for batch in parquet.reader.iter_batches(step, [row_group], leaves, use_threads=False):
        if wanted := batch[max(0, rows.start - passed) : rows.stop - passed]:
            columns = [plain(column) if pa.types.is_dictionary(column.type) else column for column in wanted.columns]
            yield pa.record_batch(columns, names=batch.schema.names)
        if (passed := passed + batch.num_rows) >= rows.stop:
            return


def _zipped(streams: Sequence[Iterator[pa.RecordBatch]]) -> Iterator[pa.RecordBatch]:
    """Join streams that hold different columns of the same rows, in batches whose lengths may differ."""
    heads = [next(stream, None) for stream in streams]
    while present := [head for head in heads if head is not None]:
        if len(present) < len(streams):
            raise ValueError("its columns differ in length")
        rows = min(head.num_rows for head in present)
        columns = [column[:rows] for head in present for column in head.columns]
        yield pa.record_batch(columns, names=[name for head in present for name in head.schema.names])
        pairs = zip(present, streams, strict=True)
        heads = [head[rows:] if head.num_rows > rows else next(stream, None) for head, stream in pairs]


def _spill(batches: Iterator[pa.RecordBatch], file: IO[bytes]) -> Iterator[pa.RecordBatch]:
    if (first := next(batches, None)) is None:
        return iter(())
    with pa.ipc.new_stream(file, first.schema, options=_PACKED) as writer:
        writer.write_batch(first)
        for batch in batches:
            writer.write_batch(batch)
    file.seek(0)
    return (batch for batch in pa.ipc.open_stream(file, options=_ONE_THREAD))


def needs_nanoseconds(in_micros: pq.ParquetFile, in_nanos: pq.ParquetFile, group: int) -> bool:
    """Return whether a row group's INT96 timestamps have nanoseconds. Arrow keeps either those or distant years."""
    has_nanos = has_far_years = False
    for leaf in (number for number, column in enumerate(in_micros.schema) if column.physical_type == "INT96"):
        readers = (file.reader.iter_batches(_ROWS_AT_ONCE, [group], [leaf], False) for file in (in_micros, in_nanos))
        for batches in zip(*readers, strict=True):
            micros, nanos = (_ticks(batch.column(0)) for batch in batches)
            has_nanos |= bool(pc.not_equal(pc.multiply(micros, 1000), nanos).true_count)  # both wrap around alike
            has_far_years |= bool(pc.greater_equal(pc.abs(micros), 2**63 // 1000).true_count)
    if has_nanos and has_far_years:
        raise ValueError("its INT96 timestamps have both nanoseconds and years outside 1678 to 2262")
    return has_nanos


def _ticks(values: pa.Array) -> pa.Array:
    while pa.types.is_nested(values.type):
        values = values.field(0) if pa.types.is_struct(values.type) else values.values
    return values.view(pa.int64())
