"""The closing summary, which accounts for every record and every file."""

from collections.abc import Iterator, Sequence

from ladle.cli.tables import table_lines
from ladle.cli.text import printable
from ladle.destinations import is_output
from ladle.report import Counts, FileSummary, Outcome, Summary, is_template
from ladle.runs import Run, rejects_command
from ladle.units import counted, format_duration, format_size

MAX_LISTED = 10
_MAX_COLUMNS_SHOWN, _MAX_NAME_LENGTH = 20, 63


def summary_lines(summary: Summary, run: Run, *, list_failed: bool = True) -> Iterator[str]:
    files = {outcome: [file for file in summary.files if file.outcome is outcome] for outcome in Outcome}
    loaded, earlier = files[Outcome.LOADED], files[Outcome.ALREADY_LOADED]
    is_file = is_output(summary.destination)
    has_table = summary.table and not (is_file or run.flow.has_sink)
    place = f"{summary.table} in {summary.destination}" if has_table else summary.destination
    if is_per_table := is_template(summary.table):
        yield from table_lines(summary, run.id)
        loaded = earlier = []
    if loaded:
        sizes = [file.size for file in loaded if file.size is not None]
        size = f" ({format_size(sum(sizes))})" if sizes else ""
        yield f"Loaded {_named(loaded)}{size} into {place}."
        yield f"  {accounting(sum((file.counts for file in loaded), Counts()))}"
        # An append inserts what it writes.
        if summary.changes and not is_file and run.flow.options.get("mode", "append") != "append":
            changes = ", ".join(f"{count:,} {name}" for name, count in summary.changes.items())
            yield f"  In the table: {changes}."
        if summary.new_columns and has_table:  # a first record of words can pass for a header
            yield f"  The new table's columns: {_columns(summary.new_columns)}."
    if earlier:
        verb = "was" if len(earlier) == 1 else "were"
        if len(earlier) == 1 and earlier[0].reason:
            yield f"{earlier[0].source} was already loaded, {earlier[0].reason}, into {place}."
        else:
            yield f"{_named(earlier)} {verb} already loaded into {place}."
            copies = [f"{file.source}: already loaded, {file.reason}" for file in earlier if file.reason]
            yield from _listed(copies, run)
        if is_file:
            yield "  Nothing was written. To write the file anew, add --mode replace."
        elif run.flow.options.get("from_table"):
            yield "  It has no new rows. To load all of them once more, add --again."
        elif not loaded:
            yield "  Nothing was written. To load the same rows once more, name the file and add --again."
    if undone := files[Outcome.UNDONE]:
        yield f"Passed over {_named(undone)}, whose load was undone. To load such a file as it is, name it outright."
    if not (loaded or earlier or is_per_table):
        yield f"Nothing was loaded into {place}."
    for title, is_left in (("Left for the next run", True), ("Skipped", False)):
        if group := [file for file in files[Outcome.SKIPPED] if file.left == is_left]:
            yield f"{title}: {counted(len(group), 'file')}."
            yield from _listed([_with_reason(file) for file in group], run)
    if summary.failed:
        yield f"Failed: {counted(len(summary.failed), 'file')}."
    if list_failed:
        yield from _listed([_with_reason(file) for file in summary.failed], run)
    if (partial := sum((file.counts for file in summary.failed), Counts())).read:
        yield f"  Of the failed files, {accounting(partial)}"
    yield from summary.drift
    yield from (f"Note: {note}" for note in summary.notes)
    if summary.rejected:
        yield f"To see the rejects: {rejects_command(run.flow, summary)}"
    attempts = f" in {len(run.attempts)} attempts" if len(run.attempts) > 1 else ""
    memory = f", with a peak of {format_size(run.peak_memory)}" if run.peak_memory else ""
    yield f"Run {run.id} took {format_duration(run.seconds)}{attempts}{memory}."


def failure_lines(summary: Summary, run: Run) -> Iterator[str]:
    yield f"{len(summary.failed):,} of {counted(len(summary.files), 'file')} failed."
    yield from map(printable, _listed([_with_reason(file) for file in summary.failed], run))


def accounting(counts: Counts) -> str:
    parts = f"{counts.written:,} written, {counts.rejected:,} rejected, {counts.skipped:,} skipped"
    made = f", and the transform made {counted(counts.extra_rows, 'extra row')} of them" if counts.extra_rows else ""
    return f"{counted(counts.read, 'record')} read{made}: {parts}."


def _named(files: Sequence[FileSummary]) -> str:
    return files[0].source if len(files) == 1 else counted(len(files), "file")


def _columns(names: Sequence[str]) -> str:
    shown = ", ".join(name[:_MAX_NAME_LENGTH] for name in names[:_MAX_COLUMNS_SHOWN])
    return f"{shown}, and {len(names) - _MAX_COLUMNS_SHOWN:,} more" if names[_MAX_COLUMNS_SHOWN:] else shown


def _with_reason(file: FileSummary) -> str:
    reason = file.reason or ""
    return reason if file.label in reason else f"{file.label}: {reason}"


def _listed(items: Sequence[str], run: Run) -> Iterator[str]:
    yield from (f"  {item}" for item in items[:MAX_LISTED])
    if len(items) > MAX_LISTED:
        yield f"  ... and {len(items) - MAX_LISTED:,} more: ladle runs {run.id} --json"
