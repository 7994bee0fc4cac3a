"""Writes one file's batches into a table or its stage."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from ladle.bisector import RowRejected
from ladle.destinations.base import Pace, Rows, Writer, Written
from ladle.destinations.sql.delta import Delta
from ladle.destinations.sql.dialect import ORDINAL, Target
from ladle.destinations.sql.matching import FILE_BITS
from ladle.report import Counts

if TYPE_CHECKING:
    from ladle.destinations.sql.destination import SqlDestination

_MAX_BATCHES_AHEAD = 8


class SqlWriter(Writer):
    destination: "SqlDestination"

    def __init__(self, destination: "SqlDestination", target: Target) -> None:
        super().__init__(destination)
        self._db, self._target, self._max_rejects = destination.db, target, destination.options.reject_limit()

    def pace(self, is_small: bool) -> Pace:
        return self._db.rows.pace(self._target, is_small)

    def prefers_stream(self) -> bool:
        return self._db.rows.prefers_stream(self._target)

    @contextmanager
    def another(self) -> Iterator[Self]:
        with closing(self.destination.another()) as destination:
            yield type(self)(destination, self._target)

    def encode(self, rows: Rows) -> Rows:
        return self._encode(self._target, rows)

    def write(self, rows: Rows) -> Written:
        written = self._db.rows.write(self._target, rows, self._max_rejects)
        return replace(written, changes=Counts()) if self._target.key else written  # it cannot tell what it updated

    def write_files(self, values: pa.RecordBatch, ordinals: Sequence[range]) -> list[Written]:
        return _split(self.write(self._encode(self._target, Rows(values), ordinals)), ordinals)

    def write_all(self, encoded: Iterator[Any]) -> int:
        return self._db.rows.write_all(self._target, encoded)

    def _encode(self, target: Target, rows: Rows, ordinals: Sequence[range] = ()) -> Rows:
        values = rows.values
        if ORDINAL in target.columns[-1:]:
            numbers = [pa.arange(some.start, some.stop) for some in ordinals or [rows.ordinals]]
            values = values.append_column(ORDINAL.name, pa.concat_arrays(numbers))
        return replace(rows, values=values, encoded=self._db.rows.encode(target, values) if values else None)


class UpsertWriter(SqlWriter):
    """Puts each batch into a temporary table, and from there writes just the rows that differ from the table's."""

    def __init__(self, destination: "SqlDestination", target: Target) -> None:
        super().__init__(destination, target)
        self._batch = Target(self._db.tables.temporary_name("_ladle_rows", target.table), [*target.columns, ORDINAL])
        self._highest_keys = deque[tuple[int, int]](maxlen=_MAX_BATCHES_AHEAD)
        """For the last few batches, the ordinal that follows each, and the highest value of its integer key."""

    def pace(self, is_small: bool) -> Pace:
        """A batch fills its temporary table while the one before it is still being compared."""
        pace = super().pace(is_small)
        return pace._replace(connections=min(2, pace.connections), staggered=False)

    @contextmanager
    def another(self) -> Iterator[Self]:
        with super().another() as other:
            other._highest_keys = self._highest_keys
            yield other

    def encode(self, rows: Rows) -> Rows:
        if keys := self._key_range(rows):
            self._highest_keys.append((rows.first_ordinal + len(rows.values), keys[1]))
        return self._encode(self._batch, rows)

    def write(self, rows: Rows) -> Written:
        [written] = self._upsert(rows, [rows.ordinals])
        return written

    def write_files(self, values: pa.RecordBatch, ordinals: Sequence[range]) -> list[Written]:
        return self._upsert(self._encode(self._batch, Rows(values), ordinals), ordinals)

    def _upsert(self, rows: Rows, ordinals: Sequence[range]) -> list[Written]:
        db, target, batch = self._db, self._target, self._batch.table
        if not rows.values:
            return [Written(0) for _ in ordinals]
        db.tables.create_temporary(batch, db.tables.stage_statement(batch, target.table, target.columns))
        staged = db.rows.write_bisecting(self._batch, rows, self._max_rejects)
        if not self._has_higher_keys(rows):
            rows.await_earlier()
        delta = Delta(db, target, batch, staged.count, rows.values)
        rows.await_earlier()
        delta.try_all()
        return list(map(partial(self._moved, delta), _split(staged, ordinals), ordinals))

    def _moved(self, delta: Delta, staged: Written, ordinals: range) -> Written:
        file, first = divmod(ordinals.start, 1 << FILE_BITS)
        count, rejected, changes = 0, list(staged.rejected), Counts()
        for moved in delta.moved(file, staged.count):
            count, changes = count + moved.count, changes + (moved.changes or Counts())
            rejected += [RowRejected(row.reason, (row.row or 0) - first) for row in moved.rejected]
            if len(rejected) > self._max_rejects:
                break
        return Written(count, rejected, changes=changes)

    def _has_higher_keys(self, rows: Rows) -> bool:
        """Return whether they are all above those of the batch before, the only one that may be uncommitted."""
        keys, before = self._key_range(rows), dict(self._highest_keys.copy()).get(rows.first_ordinal)
        return keys is not None and before is not None and keys[0] > before

    def _key_range(self, rows: Rows) -> tuple[int, int] | None:
        keys = rows.values[self._target.key[0]]
        return (pc.min(keys).as_py(), pc.max(keys).as_py()) if keys and pa.types.is_integer(keys.type) else None


def _split(written: Written, files: Sequence[range]) -> list[Written]:
    """Tell what became of each file's rows, or raise if some are neither written nor rejected."""
    if len(files) == 1:
        return [written]
    *starts, total = accumulate(map(len, files), initial=0)
    if written.count + len(written.rejected) != total:
        raise RowRejected("there is no telling whose rows were left out")
    rejected = [list[RowRejected]() for _ in files]
    for row in written.rejected:
        file = bisect_right(starts, row.row or 0) - 1
        rejected[file].append(RowRejected(row.reason, (row.row or 0) - starts[file]))
    return [
        replace(written, count=len(rows) - len(own), rejected=own) for rows, own in zip(files, rejected, strict=True)
    ]
