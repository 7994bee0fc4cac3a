"""Makes each file's summary, by how its load ended."""

from dataclasses import replace

from ladle.checkpoints import Checkpoint, Status
from ladle.errors import LadleError, Oversize
from ladle.load.blame import blames_the_file
from ladle.load.identity import Done
from ladle.messages import Text
from ladle.report import Counts, FileSummary, Outcome
from ladle.sources import Incomplete, Source
from ladle.units import counted


def loaded(source: Source, checkpoint: Checkpoint) -> FileSummary:
    if checkpoint.is_vain_retry:
        return _summary(source, Outcome.ALREADY_LOADED, Counts(), "with every record rejected")
    return replace(_summary(source, Outcome.LOADED, checkpoint.counts), is_cut=checkpoint.is_cut)


def passed_over(source: Source, done: Done) -> FileSummary:
    if done.ours:
        return loaded(source, done.checkpoint)
    if (checkpoint := done.checkpoint).status is Status.UNDONE:
        return _summary(source, Outcome.UNDONE, Counts(), f"Its load was undone on {checkpoint.date}.")
    summary = _summary(source, Outcome.ALREADY_LOADED, Counts())
    summary = replace(summary, loaded_by=checkpoint.writer or checkpoint.run or None)
    if checkpoint.source == source.name:
        return summary
    return replace(summary, reason=f"as {checkpoint.source} on {checkpoint.date}", copy_of=checkpoint.source)


def not_loaded(source: Source, error: LadleError, checkpoint: Checkpoint | None = None) -> FileSummary:
    is_left = isinstance(error, Incomplete) and source.listed
    outcome = Outcome.SKIPPED if is_left or isinstance(error, Oversize) else Outcome.FAILED
    counts = checkpoint.counts if checkpoint and checkpoint.visible_rows else Counts()
    summary = _summary(source, outcome, counts, Text(error.message, what_is_in(checkpoint)))
    return replace(summary, left=is_left, at_fault=outcome is Outcome.FAILED and blames_the_file(error))


def what_is_in(checkpoint: Checkpoint | None) -> str:
    """Return the last part of a message about a load that did not finish: what it has left in the table."""
    if not checkpoint or not checkpoint.counts.written:
        return ""
    rows = counted(checkpoint.counts.written, "row")
    if checkpoint.visible_rows:
        if checkpoint.submitted > checkpoint.counts.rows:  # the position is past the rows that wait for a sink
            return f" {checkpoint.target} has taken {rows} of this file, and the next run continues after them."
        line = checkpoint.position.cursor.line
        return f" {checkpoint.target} holds {rows} of this file, and the next run continues from line {line:,}."
    return f" {checkpoint.target} is untouched; the next run keeps the {rows} staged so far."


def _summary(source: Source, outcome: Outcome, counts: Counts, reason: str | None = None) -> FileSummary:
    return FileSummary(source.name, outcome, counts, reason, source.size, source.sha256, source.version)
