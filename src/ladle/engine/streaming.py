"""Writes one file to a database that wants long statements: many batches flow through each, and share its commit."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import chain, repeat
from typing import NamedTuple

import pyarrow as pa

from ladle.bounded import map_threads
from ladle.destinations.base import Stream, Target, Written
from ladle.engine.batch import Batch, Typist
from ladle.engine.claim import Claim
from ladle.engine.commit import Advance, commit
from ladle.engine.input import Input
from ladle.engine.job import Job
from ladle.engine.report import Counts, Phase
from ladle.errors import ConnectionLost
from ladle.units import MB

_MAX_SECONDS = 5
_MAX_REJECT_BYTES, _BYTES_PER_REJECT = 2 * MB, 400


class _Ready(NamedTuple):
    """A batch without its text, which no refusal will call for."""

    encoded: pa.RecordBatch
    advance: Advance


def write_streamed(
    job: Job, file: Input, claim: Claim, typist: Typist, target: Target, stream: Stream, ordinal_base: int
) -> Claim:
    budget = file.budget(writers=2)  # one encodes, and one runs the statement
    with closing(job.prepared(file, claim.id, claim.position, budget, typist.batch)) as stretches:
        for batches, alone in stretches:
            encoded = _encoded(job, target, batches, ordinal_base + claim.offered)
            with closing(_ahead(encoded, 1 if alone else budget.backlog)) as ready:
                for first in ready:
                    statement = _Statement(job, file, claim, stream._replace(rows=1) if alone else stream)
                    claim = statement.commit(chain([first], ready))
                    del first
    return claim


def _encoded(job: Job, target: Target, batches: Iterator[Batch], ordinal: int) -> Iterator[_Ready]:
    for batch in batches:
        encoded = job.db.encode(target, target.numbered(batch.values, ordinal))
        yield _Ready(encoded, batch.advance(Written(len(batch.values))))
        ordinal += len(batch.values)
        del batch, encoded


def _ahead(items: Iterator[_Ready], limit: int) -> Generator[_Ready, None, None]:
    """Made on another thread, which goes on while the database stops to compress."""
    with closing(map_threads(lambda source: next(source, None), repeat(items), limit=limit, workers=1)) as results:
        yield from iter(results.__next__, None)


class _Statement:
    def __init__(self, job: Job, file: Input, claim: Claim, stream: Stream) -> None:
        self.job, self.file, self.claim, self.stream = job, file, claim, stream
        self._sum = Advance(claim.position, Counts(), 0, [])
        self._failure: BaseException | None = None

    def commit(self, ready: Iterator[_Ready]) -> Claim:
        """What came before a failure is sound, and is committed first."""

        def write() -> Advance:
            if self.stream.write(self._taken(ready)) != self._sum.offered:  # an interrupt can come at any line
                raise self._failure or ConnectionLost(f"{self.job.table} did not take all the rows that it was given.")
            return self._sum

        claim = commit(self.job.ledger, self.file.source, write, lambda: self.claim)
        self.job.tracker.reached(Phase.WRITING, self.file, claim, claim.position)
        if self._failure:
            raise self._failure
        return claim

    def _taken(self, ready: Iterator[_Ready]) -> Iterator[pa.RecordBatch]:
        """The driver calls this, and would turn an exception into text."""
        deadline, reject_bytes = time.monotonic() + _MAX_SECONDS, 0
        try:
            for encoded, advance in ready:
                self._sum = self._sum.then(advance)
                yield encoded
                reject_bytes += sum(len(reject.raw) + _BYTES_PER_REJECT for reject in advance.rejects)
                if (
                    self._sum.offered >= self.stream.rows
                    or time.monotonic() > deadline
                    or reject_bytes > _MAX_REJECT_BYTES
                    or self.claim.counts.rejected + self._sum.counts.rejected > self.job.options.max_rejects
                ):
                    return
                self.job.tracker.reached(Phase.WRITING, self.file, self.claim, self.claim.position)
        except BaseException as error:
            self._failure = error
