"""The write loop, for every destination: while a batch is committed, the next ones are cut, parsed and converted."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, nullcontext, suppress
from itertools import cycle

from msgspec import Struct, field

from ladle.bisector import RowRejected
from ladle.bounded import map_threads
from ladle.checkpoints import Checkpoint
from ladle.destinations.base import Pace, Writer
from ladle.errors import ConnectionLost
from ladle.load.commit import Advance, check_rejects, commit
from ladle.load.context import LoadContext
from ladle.load.guard import Guard
from ladle.load.spans import Span, long_spans, short_spans
from ladle.read.budget import Budget
from ladle.read.converter import BatchConverter
from ladle.read.input import Input
from ladle.report import Phase
from ladle.units import MB

_SMALL_FILE_BYTES = 2 * MB
"""A smaller file is not worth a second connection."""
_STREAM = Pace(inline=True, holds_encoded=False, streams=True)
_MAX_TURN_SECONDS = 60
"""A writer that waits for its turn holds locks, and the database cannot see a deadlock that runs through ladle."""


class _Transaction(Struct, frozen=True):
    """A span with its place in the order of commits."""

    span: Span
    writer: Writer
    may_begin: Future[Checkpoint]
    turn: Future[Checkpoint]
    committing: Future[Checkpoint] = field(default_factory=Future)
    done: Future[Checkpoint] = field(default_factory=Future)

    def await_earlier(self) -> Checkpoint:
        if not wait([self.turn], _MAX_TURN_SECONDS).done:
            raise ConnectionLost("A batch waited too long for the one before it.")
        return self.turn.result()

    def await_turn(self) -> Checkpoint:
        self.committing.set_result(checkpoint := self.await_earlier())
        return checkpoint

    def fail(self, error: BaseException) -> None:
        if not self.committing.done():
            self.committing.set_exception(error)
        self.done.set_exception(error)


class WriteLoop(Struct, frozen=True):
    """Writes one file. A stage is ladle's own, and needs no `guard`."""

    context: LoadContext
    file: Input
    writer: Writer
    guard: Guard | None = None

    def run(self, checkpoint: Checkpoint, converter: BatchConverter, first_ordinal: int = 0) -> Checkpoint:
        """Commit the rest of the file, from the checkpoint's position on."""
        writer, batch_size = self.writer, self.context.options.batch_size
        self._report(checkpoint)
        is_small = (self.file.source.size or 0) < _SMALL_FILE_BYTES and not (batch_size or self.file.is_live)
        latest = deque([checkpoint], maxlen=1)
        if not (is_small or batch_size or self.file.layout.is_tagged) and writer.prefers_stream():
            with suppress(RowRejected):  # the span's batches are gone, so they are read again to find the row
                latest.extend(self._commits(_STREAM, checkpoint, converter, first_ordinal))
                return latest[0]
        latest.extend(self._commits(writer.pace(is_small), latest[0], converter, first_ordinal))
        return latest[0]

    def _commits(
        self, pace: Pace, checkpoint: Checkpoint, converter: BatchConverter, first_ordinal: int
    ) -> Iterator[Checkpoint]:
        """Write at that pace, and yield the checkpoint after each commit and at the end."""
        context, writer, budget = self.context, self.writer, self._budget(pace)
        writer.start(checkpoint, budget.free_bytes)
        checkpoint = self._flush(writer, checkpoint)
        with ExitStack() as stack:
            writers = [writer, *(stack.enter_context(writer.another()) for _ in range(pace.connections - 1))]
            groups = context.reader.map(converter.batch, self.file, checkpoint.position, budget, checkpoint.id)
            for batches, alone in stack.enter_context(closing(groups)):
                single = short_spans(batches, first_ordinal + checkpoint.submitted)
                spans: Generator[Span, None, None] = single
                if pace.rows_per_commit or pace.streams:
                    ahead = min(writer.stream_backlog, budget.backlog) if pace.streams else budget.backlog
                    max_rows, backlog = (1, 1) if alone else (pace.rows_per_commit, ahead)
                    spans = long_spans(single, writer, max_rows, backlog, self._report)
                transactions = _in_turn(spans, checkpoint, writers, pace.staggered)
                commits = self._commit_all(transactions, len(writers), alone or pace.inline)
                with closing(spans), closing(commits):
                    for checkpoint in commits:
                        yield checkpoint
        yield self._flush(writer, checkpoint, final=True)

    def _budget(self, pace: Pace) -> Budget:
        # In a long span, one encodes and one runs the statement.
        threads = 2 if pace.rows_per_commit or pace.streams else pace.connections
        budget = self.file.budget(threads, pace.holds_encoded)
        return budget.at_most(pace.max_batch_bytes) if pace.max_batch_bytes else budget

    def _commit_all(
        self, transactions: Iterator[_Transaction], writers: int, inline: bool
    ) -> Generator[Checkpoint, None, None]:
        if inline:
            yield from map(self._commit, transactions)
        else:  # one more than there are writers, so that it is encoded by the time one of them is free
            yield from map_threads(self._commit, transactions, limit=writers + 1)

    def _commit(self, transaction: _Transaction) -> Checkpoint:
        writer = transaction.writer
        try:
            write = transaction.span.prepare(writer, transaction.await_earlier)
            committed = transaction.may_begin.result()
            self.context.tracker.check_stop()

            def guarded_write() -> Advance:
                with self.guard.around(writer.destination, committed) if self.guard else nullcontext():
                    return write(committed)

            checkpoint = commit(writer.destination, self.file.source, guarded_write, transaction.await_turn)
            self._report(checkpoint)  # here, since after a stop nobody takes the result
            transaction.done.set_result(self._flush(writer, checkpoint))
        except BaseException as error:
            transaction.fail(error)
        return transaction.done.result()

    def _flush(self, writer: Writer, checkpoint: Checkpoint, *, final: bool = False) -> Checkpoint:
        for checkpoint, rejects in writer.flush(checkpoint, final=final):  # noqa: B020
            self._report(checkpoint)
            # Only after the commit, since what has been delivered cannot be undone.
            check_rejects(checkpoint, rejects, self.context.options)
        return checkpoint

    def _report(self, checkpoint: Checkpoint) -> None:
        self.context.tracker.reached(Phase.WRITING, self.file, checkpoint)


def _in_turn(
    spans: Iterator[Span], checkpoint: Checkpoint, writers: list[Writer], staggered: bool
) -> Iterator[_Transaction]:
    """Give the spans to the writers in turn, each to commit after the one before it."""
    start: Future[Checkpoint] = Future()
    start.set_result(checkpoint)
    latest = deque([start] * len(writers), maxlen=len(writers))
    rotation, may_begin = cycle(writers), start
    for span in spans:
        transaction = _Transaction(span, next(rotation), may_begin, latest[-1])
        latest.append(transaction.done)
        may_begin = transaction.committing if staggered else latest[0]
        yield transaction
        del span, transaction
