"""A bundle is a run of small files that share one search of the ledger, one batch and one commit.

Each file is compared, surveyed and converted as if it came alone. Only its checkpoint waits in memory meanwhile.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain, islice, repeat
from typing import NamedTuple

import pyarrow as pa

from ladle.bisector import RowRejected
from ladle.checkpoints import Checkpoint
from ladle.destinations.base import Writer, Written
from ladle.destinations.sql.merge import MergeStage
from ladle.errors import Refused, SourceError
from ladle.load.commit import Advance, advanced, check_rejects
from ladle.load.context import LoadContext
from ladle.load.spans import advance_of
from ladle.read.converter import Batch, BatchConverter
from ladle.read.held import HeldInput
from ladle.read.input import Input
from ladle.sources import Source
from ladle.units import MB

MAX_BYTES = 4 * MB
"""Of the files' text together."""
_FIRST_FILES, _MAX_FILES = 8, 100
_MAX_COLUMNS = 20_000
"""Of the files together, since each column takes memory in a file's records and in its checkpoint."""
_MAX_OPENING_SECONDS = 1.5
_MAX_PAUSE = 64
_MAX_BATCHES = 3
"""A file's rows, and what may follow them: a cut record and a footer."""


def in_bundles(
    context: LoadContext,
    sources: Sequence[Source],
    load_bundle: Callable[[list[HeldInput]], int],
    load_file: Callable[[Source], None],
) -> None:
    """Offer runs of small files to `load_bundle`, which returns how many it took. The others go to `load_file`.

    A run is up to twice as long as the last. After each of which nothing was taken, more files go singly.
    """
    may_bundle = context.destination.takes_bundles and not context.options.batch_size and len(sources) > 1
    at, limit, pause, next_try = 0, _FIRST_FILES, 1, 0
    while at < len(sources):
        taken = 0
        if may_bundle and at >= next_try:
            with ExitStack() as stack:
                if files := list(_held(context, sources[at : at + limit], stack)):
                    with context.ledger.deferring():
                        taken = load_bundle(files)
                    limit = max(2, min(2 * taken, _MAX_FILES))
                    next_try, pause = (at, 1) if taken else (at + pause, min(2 * pause, _MAX_PAUSE))
        if not taken:
            load_file(sources[at])
        at += taken or 1


def _held(context: LoadContext, sources: Sequence[Source], stack: ExitStack) -> Iterator[HeldInput]:
    """Read files while they fit in a batch together, and none is bad or starts as an earlier one does."""
    room, overhead, columns, heads = MAX_BYTES, 0, 0, set[str]()
    deadline = time.monotonic() + _MAX_OPENING_SECONDS
    with suppress(SourceError, Refused):  # the file meets that again on its own
        for source in sources:
            if not source.size or source.size > room or columns > _MAX_COLUMNS or time.monotonic() > deadline:
                return
            context.tracker.check_stop()
            file = stack.enter_context(context.open(source))
            budget = file.budget()
            overhead += file.overhead_bytes - source.overhead_bytes  # all share their source's client
            room = min(room, budget.free_bytes // 16)
            held = HeldInput.of(file, room) if overhead < budget.free_bytes // 4 else None
            if not held or held.head.digest in heads:
                return
            room, columns = room - held.held_bytes, columns + held.columns
            heads.add(held.head.digest)
            yield held


class Member(NamedTuple):
    file: Input
    checkpoint: Checkpoint
    batches: Sequence[Batch]


@dataclass
class Bundle:
    """The converted rows of several files."""

    context: LoadContext
    members: list[Member] = field(default_factory=list)
    _bytes: int = 0

    def convert(self, file: Input, checkpoint: Checkpoint, converter: BatchConverter) -> Member | None:
        """Convert the rest of a file. Return None if it cannot join: its rows have to be one batch like the others'."""
        reader, batches = self.context.reader, list[Batch]()
        with (
            suppress(SourceError),
            closing(reader.batches(file, converter, checkpoint.position, checkpoint.id)) as each,
        ):
            batches = list(islice(each, _MAX_BATCHES + 1))
        if not 0 < len(batches) <= _MAX_BATCHES or any(batch.values for batch in batches[1:]):
            return None
        values = batches[0].values
        self._bytes += values.get_total_buffer_size()  # a transform may make much of little
        is_alike = all(values.schema == first.batches[0].values.schema for first in self.members[:1])
        return Member(file, checkpoint, batches) if is_alike and self._bytes <= 4 * MAX_BYTES else None

    def commit(
        self,
        writer: Writer,
        first_file: int = 0,
        guard: Callable[[], AbstractContextManager[None]] = nullcontext,
        finish: Callable[[Checkpoint], Checkpoint] = lambda checkpoint: checkpoint,
    ) -> list[Checkpoint]:
        """Commit the rows, rejects and checkpoints of all members, and return the checkpoints.

        Commit none, and return none, if some file has to be written alone to be counted or refused rightly.
        """
        ledger = self.context.ledger
        if not self.members:
            return []
        try:
            with ledger.transaction_saving() as checkpoints:
                with guard():
                    advances = self._write(writer, first_file)
                for (file, before, _), advance in zip(self.members, advances, strict=True):
                    check_rejects(after := advanced(before, advance), advance.rejects, self.context.options)
                    checkpoints.append(finish(after))
                    ledger.rejects.add(after, advance.rejects)
                    file.source.check_unchanged()
        except (RowRejected, SourceError):
            return []
        return checkpoints

    def _write(self, writer: Writer, first_file: int) -> list[Advance]:
        """Write all batches as one, and return what became of each file."""
        values, ordinals = [member.batches[0].values for member in self.members], []
        for number, (member, rows) in enumerate(zip(self.members, values, strict=True), first_file):
            start = MergeStage.first_ordinal(number) + member.checkpoint.submitted
            ordinals.append(range(start, start + len(rows)))
        written = writer.write_files(pa.concat_batches(values), ordinals)
        return [
            reduce(Advance.then, map(advance_of, member.batches, chain([rows], repeat(Written(0)))))
            for member, rows in zip(self.members, written, strict=True)
        ]
