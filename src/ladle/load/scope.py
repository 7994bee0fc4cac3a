"""Under `--within`, finds the loaded files of a folder that share a value with new ones, and so go in again too."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh32_intdigest

from ladle.checkpoints import Checkpoint
from ladle.load.context import LoadContext
from ladle.read.converter import BatchConverter
from ladle.read.sampler import joined_cells
from ladle.schema.columns import Column, Kind
from ladle.sources import Source

MAX_VALUES, _MAX_ALL_VALUES = 1000, 200_000
"""A file with more, or a load's files together, are taken to share one with every other."""


def sharing_files(
    context: LoadContext, converter: BatchConverter, taken: Mapping[str, Source], loaded: Collection[Source]
) -> set[Source]:
    """Return those of the loaded files that share a value with a taken one, or with one that does."""
    ledger, values, is_unknown = context.ledger, set[int](), False
    for checkpoint_id, source in taken.items():
        checkpoint = ledger.get(checkpoint_id)
        if checkpoint.scope is None:
            checkpoint = replace(checkpoint, scope=_scope_of(context, converter, checkpoint, source))
            with ledger.transaction():
                ledger.save(checkpoint)
        is_unknown = is_unknown or checkpoint.scope is None or len(values) > _MAX_ALL_VALUES
        if not is_unknown:  # a value that the file no longer has may be another file's too
            earlier = ledger.latest_of_source(source.name)
            values.update(checkpoint.scope or (), (earlier and earlier.scope) or ())
    sharing, before = set[Source](), None
    while len(values) != before:  # each round but the last adds a value
        before = len(values)
        others = [source for source in loaded if source not in sharing]
        for source, load in zip(others, ledger.latest_finished((s.name, s.version) for s in others), strict=True):
            if is_unknown or not load or load.scope is None or len(values) > _MAX_ALL_VALUES:
                return set(loaded)
            if not values.isdisjoint(load.scope):
                values.update(load.scope)
                sharing.add(source)
    return sharing


def _scope_of(
    context: LoadContext, converter: BatchConverter, checkpoint: Checkpoint, source: Source
) -> Sequence[int] | None:
    names = converter.planner.within(converter.plan) if converter.plan.bindings else []
    columns, values = [column for column in converter.plan.columns if column.name in names], set[int]()
    if any(column.kind in (Kind.JSON, Kind.OTHER) for column in columns):  # only the database knows which are equal
        return None
    columns.sort(key=lambda column: column.name)
    with context.open(source) as file, closing(context.reader.batches(file, converter, checkpoint.start)) as batches:
        for rows in (batch.values for batch in batches if batch.values):
            context.tracker.comparing(file)
            distinct = distinct_rows(rows, columns)
            values.update(map(xxh32_intdigest, distinct[: MAX_VALUES + 1].to_pylist()))
            if len(values) > MAX_VALUES:
                return None
    return sorted(values)


def distinct_rows(rows: pa.RecordBatch, columns: Sequence[Column]) -> pa.Array:
    """Return one value for each row that a database would tell from the others in these columns."""
    return joined_cells(_normalised(column, rows[column.name]) for column in columns).unique()


def _normalised(column: Column, cells: pa.Array) -> pa.Array:
    """Spell alike the values that a database may store alike. Taking too many for equal costs only time."""
    if column.kind is Kind.DECIMAL:
        return cells.cast(pa.float64())
    return pc.utf8_rtrim_whitespace(cells) if column.kind is Kind.TEXT else cells
