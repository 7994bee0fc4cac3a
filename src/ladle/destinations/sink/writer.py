"""Delivers rows to a sink through its outbox.

Rows enter the outbox in the transaction that moves the checkpoint past them, and leave it, in their order, in one that
follows the sink's answer. So a batch that was sent but not recorded is still there, whatever became of the file or of
a transform's results, and is sent again with the same key.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from ladle.checkpoints import Checkpoint, digest_of
from ladle.destinations.base import Destination, Pace, Rows, Writer, Written
from ladle.destinations.sink import Sink, SinkBatch
from ladle.destinations.sink.caller import Caller
from ladle.destinations.sink.outbox import Outbox, Unsent
from ladle.errors import Refused, Stopped
from ladle.formats.base import Reject
from ladle.messages import Way
from ladle.report import Counts
from ladle.schema.columns import Column
from ladle.units import MB, format_size

_COPIES = 6
"""How many times over the outbox is held, while it is joined, stored and turned into Python's objects."""
_BYTES_PER_OBJECT = 100
"""What a row's dict, and each of its values, takes besides."""


class _Call(NamedTuple):
    rejections: dict[int, str]
    """Filled in by the sink. The batch itself is freed as soon as the call ends."""
    ended: Future[None]


class SinkWriter(Writer):
    def __init__(
        self, destination: Destination, sink: Sink, caller: Caller, outbox: Outbox, columns: Sequence[Column]
    ) -> None:
        super().__init__(destination)
        self._sink, self._caller, self._outbox = sink, caller, outbox
        self._kinds = [(column.name, {b"kind": column.kind.encode()}) for column in columns]
        self._calls = deque[_Call]()
        """Those for the outbox's first batches: begun, and not yet recorded."""

    def pace(self, is_small: bool) -> Pace:
        """A sink is slower than the reader, so the memory is better spent on its own batches."""
        return Pace(inline=True, max_batch_bytes=MB)

    def start(self, checkpoint: Checkpoint, free_bytes: int) -> None:
        self._load_id, self._source, self._free_bytes = checkpoint.id, checkpoint.source, free_bytes
        self._unsent = self._outbox.get(checkpoint.id) or Unsent(pa.record_batch([], names=[]), self._sink.batch_size)
        if self.destination.options.resume_changed:
            self._resize(self._sink.batch_size)

    def write(self, rows: Rows) -> Written:
        waiting = self._unsent.rows
        if waiting.nbytes * _COPIES > self._free_bytes:
            raise Refused(
                f"{self._source}: {len(waiting):,} rows take {format_size(waiting.nbytes)}, so a batch of "
                f"{self._unsent.size:,} does not fit in memory. Lower the sink's batch_size, or raise ",
                Way("memory"),
                ".",
            )
        if rows.values:
            located = self._with_locations(rows)
            self._unsent = self._unsent._replace(rows=pa.concat_batches([waiting, located]) if waiting else located)
            self._outbox.fill(self._load_id, self._unsent)
        return Written(0, queued=len(rows.values))

    def flush(self, checkpoint: Checkpoint, *, final: bool) -> Iterator[tuple[Checkpoint, Sequence[Reject]]]:
        """Unless it is `final`, it may return with calls in flight, to be given the rows for more."""
        # Rows from before the file was fixed may have other columns, and then share no batch with later ones.
        is_outdated = [(field.name, field.metadata) for field in self._unsent.rows.schema if field.name] != self._kinds
        try:
            yield from self._deliver(checkpoint, is_last=final or is_outdated)
        except Stopped:
            while self._calls:
                yield self._record_first(self.destination.ledger.get(checkpoint.id))
            raise
        if final:
            self._outbox.clear(self._load_id)

    def _deliver(self, checkpoint: Checkpoint, *, is_last: bool) -> Iterator[tuple[Checkpoint, Sequence[Reject]]]:
        while self._unsent.rows:
            self._start_calls(checkpoint)
            if self._calls and (is_last or self._has_to_wait()):
                checkpoint, rejects = self._record_first(checkpoint)
                yield checkpoint, rejects
            elif self._calls:
                return
            elif self._unsent.size != self._sink.batch_size:  # what is left was no full batch, so it was never sent
                self._resize(self._sink.batch_size)
            elif is_last:  # only now, since all batches in doubt have one size
                self._resize(len(self._unsent.rows))
            else:
                return
        self._unsent = self._unsent._replace(size=self._sink.batch_size)

    def _start_calls(self, checkpoint: Checkpoint) -> None:
        """Send the full batches that there is room for. After a failure, nothing new is sent."""
        unsent, size = self._unsent
        for start in range(len(self._calls) * size, min(len(unsent) // size, self._most_calls()) * size, size):
            if self._has_failed():
                return
            self.destination.waiting("")  # a chance to stop
            key = digest_of(checkpoint.id, checkpoint.submitted - len(unsent) + start, size)
            rows = unsent[start : start + size].select(range(unsent.num_columns - 3))
            batch = SinkBatch(key, self._source, pa.concat_batches([rows]))  # a slice would hold on to all the outbox
            self._calls.append(_Call(batch.rejections, self._caller.start(batch)))

    def _has_to_wait(self) -> bool:
        """Return whether the first call has to be recorded before more rows are taken."""
        has_news = self._calls[0].ended.done() or self._has_failed()
        return has_news or len(self._calls) >= self._most_calls() or self._unsent.size != self._sink.batch_size

    def _most_calls(self) -> int:
        """Return how many calls may be in flight: the concurrency, if their rows fit in memory."""
        rows, size = self._unsent
        row_bytes = _COPIES * rows.nbytes // len(rows) + _BYTES_PER_OBJECT * rows.num_columns
        return max(1, min(self._sink.concurrency, self._free_bytes // 2 // (row_bytes * size)))

    def _has_failed(self) -> bool:
        return any(call.ended.done() and call.ended.exception() for call in self._calls)

    def _record_first(self, checkpoint: Checkpoint) -> tuple[Checkpoint, list[Reject]]:
        rejections, ended = self._calls.popleft()
        ended.result()
        (unsent, size), ledger = self._unsent, self.destination.ledger
        lines, starts, raws = unsent.columns[-3:]
        rejects = [
            Reject(lines[row].as_py(), f"{starts[row]}{why}", raws[row].as_py()) for row, why in rejections.items()
        ]
        counts = Counts(size - len(rejects), len(rejects), inserted=size - len(rejects))
        self._unsent = Unsent(unsent[size:], size)
        with ledger.transaction():
            self._outbox.trim(self._load_id, self._unsent)
            ledger.rejects.add(checkpoint, rejects)
            return ledger.advance(replace(checkpoint, counts=checkpoint.counts + counts)), rejects

    def _resize(self, size: int) -> None:
        self._unsent = self._unsent._replace(size=size)
        self._outbox.trim(self._load_id, self._unsent)

    def _with_locations(self, rows: Rows) -> pa.RecordBatch:
        assert rows.blank_rejects
        fields = (field.with_metadata(kind) for field, (_, kind) in zip(rows.values.schema, self._kinds, strict=True))
        located = pa.record_batch(rows.values.columns, schema=pa.schema(fields))
        for column in rows.blank_rejects():
            located = located.append_column("", column)
        return located
