"""Looks a few of a file's records up in the table itself."""

from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from enum import Enum, auto

import pyarrow as pa
import pyarrow.compute as pc

from ladle.checkpoints import Checkpoint, Position, Sample, Survey
from ladle.destinations.base import Table
from ladle.errors import BadFile
from ladle.load.context import LoadContext
from ladle.load.overlap import is_too_small_for
from ladle.read.converter import BatchConverter
from ladle.read.input import Input
from ladle.read.sampler import joined_cells
from ladle.read.survey import survey
from ladle.schema.columns import Column
from ladle.schema.convert import as_strings
from ladle.schema.infinities import has_far_dates
from ladle.schema.plan import Plan, Planner
from ladle.units import KB

MAX_SCANNED_ROWS = 5_000_000
"""A table is searched for a small file only up to this size, which takes about a second."""
_ROWS_PER_RECORD, _FREE_ROWS, _MAX_OTHERWISE = 20, 10_000, 2_000_000
"""Any other file is searched for only where that adds little to its load."""
_MAX_RECORDS, _MAX_VALUES, _MAX_COLUMNS = 64, 2000, 500
_CHUNK_BYTES, _MAX_RECORD_BYTES = 1024 * KB, 64 * KB
_MAX_PARTS, _MAX_TELLING, _NO_END = 8, 3, 2**62
_SHARE_PRESENT = 0.9


class Found(Enum):
    ALL = auto()
    SOME = auto()
    """Some of the rows or, of none in whole, their keys or other telling values."""
    NONE = auto()


def found_in_table(
    context: LoadContext, file: Input, planner: Planner, state: Survey, sample: Sample, recent: Sequence[Checkpoint]
) -> list[int]:
    """Count how often the table holds each of some records from the top of the file, if looking is cheap.

    Unlike a sample, this compares typed values, and so sees through a spreadsheet's new spellings.
    """
    loads = [checkpoint.sample for checkpoint in recent if checkpoint.is_in_table and checkpoint.sample]
    is_small = any(is_too_small_for(sample, load) for load in loads)
    affordable = MAX_SCANNED_ROWS if is_small else min(_ROWS_PER_RECORD * sample.records + _FREE_ROWS, _MAX_OTHERWISE)
    has_loads = any(checkpoint.is_in_table for checkpoint in recent)
    if not has_loads or not sample.records or context.ledger.has_written_over(affordable):
        return []
    if not (plan := _plan(planner, state)) or not (columns := _compared(context, plan)):
        return []
    with closing(_batches(context, file, BatchConverter(planner, plan), _NO_END)) as batches:
        rows = next((values.select([column.name for column in columns]) for values in batches if values), None)
    return _counts(context, _spread(_distinct(rows, singles=True)), columns, affordable) if rows else []


def search(context: LoadContext, file: Input, table: Table, checkpoint: Checkpoint) -> Found | None:
    """Find what has become of a file's rows up to the checkpoint's position. None means there is no telling."""
    if not file.can_reread:
        return None
    planner = context.planner(file, table, context.remembered_styles([file.name], checkpoint))
    start = Survey(Position(), sample=None)
    with closing(survey(context.reader, file, start, planner, {}, checkpoint.id, one_by_one=True)) as states:
        state = next((state for state in states if state.evidence), start)
    if not (plan := _plan(planner, state)) or not (columns := _compared(context, plan)):
        return None
    if checkpoint.source == file.name:  # this tells one snapshot's rows from another's
        labels = (bound.column for bound in plan.bindings if bound.source == context.options.file_column)
        columns += [column for column in labels if column.declared]
    parts, every = list[pa.RecordBatch](), 1
    for number, values in enumerate(_batches(context, file, BatchConverter(planner, plan), checkpoint.position.offset)):
        if number % every == 0 and (some := _spread(_distinct(values.select([column.name for column in columns])))):
            parts.append(some)
        if len(parts) > _MAX_PARTS:
            parts, every = parts[::2], 2 * every
    if not parts or not (whole := _counts(context, rows := _spread(pa.concat_batches(parts)), columns)):
        return None
    if len(whole) - whole.count(0) >= _SHARE_PRESENT * len(whole) - min(checkpoint.counts.rejected, len(whole) / 2):
        return Found.ALL
    key = [column for column in columns if column.name in planner.key(plan)]
    telling = [[column] for column in columns if len(rows[column.name].drop_null().unique()) == len(rows)]
    traces = (_counts(context, rows, some) for some in ([key] if key else telling[:_MAX_TELLING]))
    return Found.SOME if any(whole) or any(map(any, traces)) else Found.NONE


def _plan(planner: Planner, state: Survey) -> Plan | None:
    with suppress(BadFile):
        planner.key(plan := planner.plan(state.evidence))
        return plan
    return None


def _compared(context: LoadContext, plan: Plan) -> list[Column]:
    columns = [column for column in context.reader.own_columns(plan) if column.declared]
    return columns if len(columns) <= _MAX_COLUMNS else []


def _batches(
    context: LoadContext, file: Input, converter: BatchConverter, stop: int
) -> Generator[pa.RecordBatch, None, None]:
    """Yield the typed rows from the top of the file that end by that offset. Chunks shrink so that some do."""
    chunk_bytes = min(_CHUNK_BYTES, max(1, stop // 4)) if file.layout.streamed else _CHUNK_BYTES
    with closing(context.reader.batches(file, converter, Position(), chunk_bytes=chunk_bytes)) as batches:
        for batch in batches:
            if batch.end.offset > stop:
                return
            yield batch.values


def _distinct(rows: pa.RecordBatch, *, singles: bool = False) -> pa.RecordBatch:
    """Return each record once or, with `singles`, just those that do not repeat. Very large ones are left out."""
    if not rows or rows.nbytes > _MAX_RECORD_BYTES * len(rows):
        return rows[:0]
    records = joined_cells(rows.columns)
    distinct, counts = records.value_counts().flatten()
    return rows.take(pc.index_in(distinct.filter(pc.equal(counts, 1)) if singles else distinct, records))


def _spread(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Return as many rows as one query takes, evenly spaced."""
    most = min(_MAX_RECORDS, _MAX_VALUES // rows.num_columns)
    return rows.take(pa.arange(0, len(rows), max(1, -(-len(rows) // most))))


def _counts(
    context: LoadContext, rows: pa.RecordBatch, columns: Sequence[Column], max_scanned: int | None = None
) -> list[int]:
    def selectivity(column: Column) -> tuple[bool, int]:
        return not rows[column.name].null_count, len(rows[column.name].unique())

    columns = sorted(columns, key=selectivity, reverse=True)
    cells = (rows[column.name] for column in columns)
    listed = ((as_strings(each) if has_far_dates(each) else each).to_pylist() for each in cells)
    values = list(zip(*listed, strict=True))
    return context.destination.count_equal(columns, values, max_scanned) if values else []
