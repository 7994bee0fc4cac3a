"""A span is the batches that share a transaction: one as a rule, and many for a writer to which a commit is dear."""

import math
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

from ladle.bisector import RowRejected
from ladle.bounded import chunks, map_threads
from ladle.checkpoints import Checkpoint, Route
from ladle.destinations.base import Destination, Rows, Writer, Written
from ladle.errors import ConnectionLost
from ladle.formats.tags import Tag
from ladle.load.commit import Advance
from ladle.read.converter import Batch
from ladle.read.located import blank_rejects
from ladle.report import Counts
from ladle.units import MB

_MAX_SECONDS, _MAX_GROWTHS = 5, 16
_ORDINALS_PER_STATEMENT = 1000
_MAX_REJECT_BYTES, _BYTES_PER_REJECT = 2 * MB, 400


class ShortSpan(NamedTuple):
    """One batch."""

    batch: Batch
    first_ordinal: int

    def prepare(self, writer: Writer, await_earlier: Callable[[], object]) -> Callable[[Checkpoint], Advance]:
        """Encode the rows, and return the function that writes them."""
        if self.batch.chunk_tags:
            return partial(self._write_fixes, writer, await_earlier)
        rows = replace(self._encoded(writer, self.batch), await_earlier=await_earlier)
        return lambda _: advance_of(self.batch, writer.write(rows))

    def _encoded(self, writer: Writer, batch: Batch) -> Rows:
        return writer.encode(Rows(batch.values, None, self.first_ordinal, partial(blank_rejects, batch)))

    def _write_fixes(self, writer: Writer, await_earlier: Callable[[], object], committed: Checkpoint) -> Advance:
        """Write a batch of an export of rejects. An append skips the records that an earlier load has fixed."""
        destination, batch = writer.destination, self.batch
        await_earlier()
        repeats = _repeats(destination, committed, batch.tags)
        if committed.route is Route.DIRECT:
            batch = batch.without(repeats)._replace(skipped=batch.skipped + len(repeats))
            return advance_of(batch, writer.write(self._encoded(writer, batch)))
        advance = advance_of(batch, writer.write(self._encoded(writer, batch)))
        return _unstage(destination, advance, [self.first_ordinal + row for row in repeats])


class _Encoded(NamedTuple):
    """A batch without its text, which no reject will call for."""

    data: Any
    advance: Advance
    tags: Mapping[int, Tag]
    """By ordinal."""


@dataclass
class LongSpan:
    """As many batches as are worth a commit, which are taken as the writer asks for them."""

    batches: Iterator[_Encoded]
    max_rows: float
    on_batch: Callable[[Checkpoint], None]
    failure: BaseException | None = None
    """What kept the next batch from being read. The batches before it are sound, and are committed first."""

    def prepare(self, writer: Writer, await_earlier: Callable[[], object]) -> Callable[[Checkpoint], Advance]:
        def write(committed: Checkpoint) -> Advance:
            self._sum, self._tags = Advance(committed.position, Counts(), 0, []), dict[int, Tag]()
            allowed_rejects = writer.destination.options.reject_limit() - committed.counts.rejected
            if writer.write_all(self._take(committed, allowed_rejects)) != self._sum.submitted:  # as after Ctrl-C
                cause = f"{committed.target} did not take all the rows that it was given."
                raise self.failure or (RowRejected(cause) if self.max_rows == math.inf else ConnectionLost(cause))
            return _unstage(writer.destination, self._sum, _repeats(writer.destination, committed, self._tags))

        return write

    def _take(self, committed: Checkpoint, allowed_rejects: int) -> Iterator[Any]:
        deadline, reject_bytes = time.monotonic() + _MAX_SECONDS, 0
        try:
            for data, advance, tags in self.batches:
                self._sum = self._sum.then(advance)
                self._tags.update(tags)
                if data is not None:
                    yield data
                reject_bytes += sum(len(reject.raw) + _BYTES_PER_REJECT for reject in advance.rejects)
                if (
                    self._sum.submitted >= self.max_rows
                    or time.monotonic() > deadline
                    or reject_bytes + len(self._tags) * _BYTES_PER_REJECT > _MAX_REJECT_BYTES
                    or self._sum.counts.rejected > allowed_rejects
                ):
                    return
                self.on_batch(committed)
        except BaseException as error:  # the driver calls this, and would turn an exception into text
            self.failure = error


Span = ShortSpan | LongSpan


def short_spans(batches: Iterator[Batch], ordinal: int) -> Generator[ShortSpan, None, None]:
    for batch in batches:
        yield ShortSpan(batch, ordinal)
        ordinal += len(batch.values)
        del batch


def long_spans(
    spans: Iterator[ShortSpan], writer: Writer, max_rows: int, backlog: int, on_batch: Callable[[Checkpoint], None]
) -> Generator[LongSpan, None, None]:
    """Join short spans. Another thread reads and encodes up to `backlog` ahead, also while the database pauses.

    With no `max_rows`, spans start at one batch and grow, so that a load that keeps being killed still gets on.
    """

    def encode_next(_: None) -> _Encoded | None:
        for batch, ordinal in spans:
            rows = writer.encode(Rows(batch.values, None, ordinal))
            tags = {ordinal + row: tag for row, tag in batch.tags.items()}
            return _Encoded(rows.encoded, advance_of(batch, Written(len(batch.values))), tags)
        return None

    with closing(map_threads(encode_next, repeat(None), limit=backlog, workers=1)) as results:
        encoded = iter(results.__next__, None)
        for number, first in enumerate(encoded):
            max_batches = None if max_rows else writer.stream_growth ** min(number, _MAX_GROWTHS)
            batches = islice(chain([first], encoded), max_batches)
            yield (span := LongSpan(batches, max_rows or math.inf, on_batch))
            if span.failure:
                raise span.failure
            del first, batches, span


def advance_of(batch: Batch, written: Written) -> Advance:
    """Rows that the writer neither took nor rejected count as skipped."""
    rejects = [*batch.rejects, *(batch.reject(row.row or 0, row.reason) for row in written.rejected)]
    dropped = len(batch.values) - written.count - written.queued - len(written.rejected)
    counts = Counts(rejected=len(batch.rejects), skipped=batch.skipped + dropped, extra_rows=batch.extra_rows)
    return Advance(
        batch.end, written.counts + counts, len(batch.values), rejects, batch.sample, list(batch.tags.values())
    )


def _repeats(destination: Destination, committed: Checkpoint, tags: Mapping[int, Tag]) -> list[int]:
    """Return the places of the tagged rows that an append would add for the second time."""
    options = destination.options
    if not tags or options.mode != "append" or options.again or committed.route is Route.CREATE:
        return []
    fixed = destination.ledger.rejects.fixed_elsewhere(committed, tags.values())
    return [at for at, tag in tags.items() if tag.key in fixed]


def _unstage(destination: Destination, advance: Advance, ordinals: Sequence[int]) -> Advance:
    """Skip rows that are staged already. They could not be left out, since an ordinal is a place in the file."""
    db, gone = destination.ledger.db, 0
    for some in chunks(ordinals, _ORDINALS_PER_STATEMENT):
        stage, ordinal = destination.merge_stage().name, db.rows.ordinal
        listed = ", ".join(map(str, some))
        gone += db.rows.delete_staged(
            stage, f"select {ordinal} from {db.rows.quote(stage)} where {ordinal} in ({listed})"
        )
    return advance._replace(counts=advance.counts + Counts(written=-gone, skipped=gone, inserted=-gone))
