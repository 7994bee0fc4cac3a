"""The commit protocol.

A batch's rows, its rejects and the cursor after it commit in one transaction of the destination, so a kill at any
line leaves all three or none. The cursor moves by compare-and-set, so a second or a stalled loader changes nothing.
Batches may be written side by side, but commit in order. If the answer to a commit is lost, the next attempt reads
the cursor again, and that tells.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ladle.checkpoints import Checkpoint, Position, Sample
from ladle.destinations.base import Destination
from ladle.errors import TooManyRejects
from ladle.formats.base import Reject
from ladle.formats.tags import Tag
from ladle.messages import Way
from ladle.options import Options
from ladle.read.survey import described_limit, described_reject
from ladle.report import Counts
from ladle.sources import Source


class Advance(NamedTuple):
    """What became of the records up to `end`."""

    end: Position
    counts: Counts
    submitted: int
    rejects: Sequence[Reject]
    sample: Sample = Sample()
    """Empty unless the file is written with no survey before."""
    tags: Sequence[Tag] = ()
    """Those of the rows that were handed to the writer, in an export of rejects."""

    def then(self, later: "Advance") -> "Advance":
        counts, submitted = self.counts + later.counts, self.submitted + later.submitted
        rejects, tags = [*self.rejects, *later.rejects], [*self.tags, *later.tags]
        return Advance(later.end, counts, submitted, rejects, self.sample + later.sample, tags)


def commit(
    destination: Destination, source: Source, write: Callable[[], Advance], turn: Callable[[], Checkpoint]
) -> Checkpoint:
    """`write` puts the rows in. `turn` waits until those before are committed, and returns their checkpoint."""
    ledger = destination.ledger
    with ledger.transaction():
        advance = write()
        after = ledger.advance(advanced(turn(), advance), with_sample=advance.sample.records > 0)
        if advance.rejects:  # only a cursor that has moved shows that they are no collisions with another loader's rows
            ledger.connection.flush()
        check_rejects(after, advance.rejects, destination.options)
        ledger.rejects.mark_fixed(after, advance.tags)
        ledger.rejects.add(after, advance.rejects)
        source.check_unchanged()
    return after


def advanced(before: Checkpoint, advance: Advance) -> Checkpoint:
    return replace(
        before,
        position=advance.end,
        counts=before.counts + advance.counts,
        submitted=before.submitted + advance.submitted,
        sample=before.sample and before.sample + advance.sample,
    )


def check_rejects(checkpoint: Checkpoint, latest: Sequence[Reject], options: Options) -> None:
    """Raise if the latest rejects, which the checkpoint counts already, take it past the limit."""
    records = checkpoint.survey.records
    if latest and checkpoint.counts.rejected > options.reject_limit(records and max(records, checkpoint.counts.rows)):
        line, reason, *_ = min(latest)
        raise too_many_rejects(checkpoint, f"line {line}: {reason}", options, latest)


def too_many_rejects(
    checkpoint: Checkpoint, example: str, options: Options, unstored: Sequence[Reject] = ()
) -> TooManyRejects:
    return TooManyRejects(
        f"{checkpoint.source} has more than {described_limit(options)} rejects, such as ",
        described_reject(example),
        ". Raise ",
        Way("max_rejects"),
        ", or fix the records from where the load stopped.",
    ).of(checkpoint.source, checkpoint.counts.rejected, unstored)
