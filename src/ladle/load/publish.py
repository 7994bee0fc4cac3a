"""The one transaction in which staged rows become visible."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from ladle.checkpoints import Checkpoint
from ladle.destinations.base import Written
from ladle.destinations.sql.merge import MergeStage
from ladle.errors import Refused
from ladle.load import outcomes, refusals
from ladle.load.checkpointing import give_up_all, supersede
from ladle.load.commit import too_many_rejects
from ladle.load.context import LoadContext
from ladle.load.guard import Guard
from ladle.load.narrowing import Narrowing
from ladle.messages import Way
from ladle.read.converter import Batch, BatchConverter
from ladle.read.survey import described_reject
from ladle.report import Counts, FileSummary
from ladle.schema.columns import Column
from ladle.sources import Source
from ladle.units import counted

_SMALL_TABLE_ROWS = 1000

Files = Mapping[str, Source]
"""The staged files, in their order, by the id of their checkpoint."""


@dataclass
class _Total:
    """What the files come to together."""

    context: LoadContext
    counts: Counts = field(default_factory=Counts)
    first_reject: str = ""
    first_cut: str = ""

    def count(self, checkpoint: Checkpoint) -> Checkpoint:
        self.counts += checkpoint.counts
        if checkpoint.counts.rejected and self.context.options.is_whole and not self.first_reject:
            self.first_reject = self.context.ledger.rejects.first(checkpoint.id) or ""
        if checkpoint.is_cut and not self.first_cut:
            self.first_cut = checkpoint.source
        return checkpoint


def create(context: LoadContext, files: Files) -> dict[Source, FileSummary]:
    """Make the stage the table."""
    ledger, staged = context.ledger, _announce(context, files)
    if context.options.is_whole and (output := context.destination.address.output) and output.exists():
        _check_staged(context, files, staged, count_old_rows(context, staged.counts))
    with ledger.transaction():
        ledger.forget_table()
        context.destination.stage().publish(files)
        context.storage.table_was_made()
        # In an upsert, the records that made no row of their own have updated one.
        rows = staged.counts.written
        rows = context.destination.count_rows(rows) if context.options.mode == "upsert" else rows
        return _finish(context, files, _with_changes(ledger.get_all(files), rows))


def _with_changes(checkpoints: Iterable[Checkpoint], rows: int) -> Iterator[Checkpoint]:
    """Credit the table's rows to the first files as inserted."""
    for checkpoint in checkpoints:
        inserted = min(rows, checkpoint.counts.written)
        rows -= inserted
        counts = replace(checkpoint.counts, inserted=inserted, updated=checkpoint.counts.written - inserted)
        yield replace(checkpoint, counts=counts)


def create_empty(context: LoadContext, files: Files, converter: BatchConverter) -> None:
    """Make the table for sound files whose rows have to be compared on their way in. They are then loaded anew."""
    give_up_all(context, files)
    with context.ledger.transaction():
        context.ledger.forget_table()
        context.destination.merge_stage().create_table(converter.plan.columns, converter.key)
        context.storage.table_was_made()


def merge(context: LoadContext, files: Files, converter: BatchConverter, guard: Guard) -> dict[Source, FileSummary]:
    """Move the staged rows into the existing table."""
    ledger, options, stage = context.ledger, context.options, context.destination.merge_stage()
    staged, narrowing = _announce(context, files), Narrowing(context, converter, stage)
    old_rows = count_old_rows(context, staged.counts) if options.is_whole else 0
    _check_staged(context, files, staged, old_rows)
    narrowing.prepare(files)
    with ledger.transaction():
        guard.alter(converter.plan)
        if options.is_whole:
            for name in [source.name for source in files.values()] if options.within else [None]:
                ledger.mark_replaced(name)
        if (options.mode == "replace" and not options.within) or (options.newer_by and context.storage.was_remade()):
            stage.tombstones.clear()
        kept = apply_mode(context, converter, stage, narrowing, staged.counts.written)

        def moved_files() -> Iterator[Checkpoint]:
            for number, checkpoint in enumerate(ledger.get_all(files)):
                left = checkpoint.counts.written if kept is None else kept.get(number, 0)
                moves = stage.moved(number, left, is_last=number == len(files) - 1)
                if checkpoint.supersedes or not number:  # what else an upsert ends is the same for each file
                    supersede(context, checkpoint)
                yield moved.count(_keep_rejects(context, files[checkpoint.id], checkpoint, converter, moves))

        moved = _Total(context)
        summaries = _finish(context, files, moved_files())
        if options.delete_missing and staged.counts.written:  # keys may repeat, and a row outlives an older record
            rows = old_rows + moved.counts.inserted - moved.counts.deleted
            moved.counts = replace(moved.counts, written=max(1, rows))
        if moved.counts.written < staged.counts.written or moved.counts.rejected > staged.counts.rejected:
            _check_staged(context, files, moved, old_rows)
        guard.check(context.destination)
        stage.drop()
    return summaries


def apply_mode(
    context: LoadContext, converter: BatchConverter, stage: MergeStage, narrowing: Narrowing, staged: int
) -> dict[int, int] | None:
    """Do what the mode asks. If some staged rows were left out, return how many each file has kept."""
    options, columns = context.options, converter.plan.columns
    if not staged:
        if options.replaces_all:
            stage.replace(columns, (), 0)
        else:
            stage.append(columns, 0)
        return None
    if options.delete_missing:
        stage.delete_missing(narrowing.key)
    kept = stage.rows_by_file() if narrowing.narrow() else None
    count = staged if kept is None else sum(kept.values())
    if stage.fill_empty(columns, count):
        return kept
    if options.mode == "replace":
        _check_each_value(context, stage, narrowing.within)
        stage.replace(columns, narrowing.within, count)
    elif options.mode == "upsert":
        stage.upsert(columns, converter.key, count)
    else:
        stage.append(columns, count)
    return kept


def _check_each_value(context: LoadContext, stage: MergeStage, within: Sequence[Column]) -> None:
    if not within or context.options.allow_shrink:
        return
    if shrinking := stage.matcher.shrinking_value(within, _SMALL_TABLE_ROWS):
        names, (new, old) = ", ".join(column.name for column in within), shrinking
        raise _shrinks(f"For one value of {names}, the input has {counted(new, 'row')} and the table {old:,}", context)


def _shrinks(cause: str, context: LoadContext) -> Refused:
    return Refused(
        f"{cause}, so {context.table} was not replaced. Check that it is not cut off; if it is whole, add ",
        Way("allow_shrink", True),
        ".",
    )


def count_old_rows(context: LoadContext, new: Counts) -> int:
    """Count the table's rows, only as far as it takes to tell that it would shrink."""
    return context.destination.count_rows(at_most=max(2 * new.written, _SMALL_TABLE_ROWS) + 1)


def check_replacement(context: LoadContext, name: str, new: Counts, first_reject: str, old_rows: int) -> None:
    options, kept = context.options, f"so {context.table} was not replaced"
    if new.rejected and not options.allow_rejects:
        raise Refused(
            f"{name} has {counted(new.rejected, 'reject')}, {kept}. The first is on ",
            described_reject(first_reject),
            ". Fix the file, or add ",
            Way("allow_rejects", True),
            ".",
        )
    if not new.written and old_rows and not options.allow_empty:
        raise Refused(f"{name} has no rows, {kept}. If it is meant to be empty, add ", Way("allow_empty", True), ".")
    shrinks = options.replaces_all and new.written and old_rows > max(_SMALL_TABLE_ROWS, 2 * new.written)
    if shrinks and not options.allow_shrink:
        raise _shrinks(f"{name} has {counted(new.written, 'row')}, less than half of what is there", context)


def _finish(context: LoadContext, files: Files, checkpoints: Iterable[Checkpoint]) -> dict[Source, FileSummary]:
    return {files[load.id]: outcomes.loaded(files[load.id], load) for load in context.ledger.finish_all(checkpoints)}


def _announce(context: LoadContext, files: Files) -> _Total:
    """Report that publishing begins, and return what is staged."""
    staged, options = _Total(context), context.options
    for checkpoint in context.ledger.get_all(files):
        # Only now is a percentage known for a file that was staged with no survey.
        if checkpoint.counts.rejected > options.reject_limit(checkpoint.counts.rows):
            raise too_many_rejects(checkpoint, context.ledger.rejects.first(checkpoint.id) or "", options)
        staged.count(checkpoint)
    context.tracker.publishing(list(files.values())[-1].name, staged.counts)
    return staged


def _check_staged(context: LoadContext, files: Files, new: _Total, old_rows: int) -> None:
    if not context.options.is_whole:
        return
    if new.first_cut:
        raise refusals.cut(new.first_cut, context.table)
    name = next(iter(files.values())).name if len(files) == 1 else "The input"
    check_replacement(context, name, new.counts, new.first_reject, old_rows)


def _keep_rejects(
    context: LoadContext, source: Source, checkpoint: Checkpoint, converter: BatchConverter, moves: Iterator[Written]
) -> Checkpoint:
    """Count a file's rows as they are moved, and store those that the table rejects."""
    staged, moved = checkpoint.counts, Counts()
    with closing(_reread(context, source, checkpoint, converter)) as batches:
        first, batch = 0, None
        for written in moves:
            context.tracker.publishing(source.name, staged)
            rejects = []
            for row, reason in ((each.row or 0, each.reason) for each in written.rejected):
                while not batch or row >= first + len(batch.values):
                    first, batch = next(batches)
                rejects.append(batch.reject(row - first, reason))
            moved += written.counts
            # Staged rows that the table neither took nor rejected count as skipped.
            skipped = staged.skipped + staged.written - moved.rows
            counts = moved + Counts(rejected=staged.rejected, skipped=skipped, extra_rows=staged.extra_rows)
            checkpoint = replace(checkpoint, counts=counts)
            if rejects and counts.rejected > context.options.reject_limit(counts.rows):
                example = f"line {rejects[0].line}: {rejects[0].reason}"
                raise too_many_rejects(checkpoint, example, context.options, rejects)
            context.ledger.rejects.add(checkpoint, rejects)
    return checkpoint


def _reread(
    context: LoadContext, source: Source, checkpoint: Checkpoint, converter: BatchConverter
) -> Generator[tuple[int, Batch], None, None]:
    """Yield the file's batches, each with its first row's index. A stage holds no record's text, as a reject needs."""
    with context.open(source) as file:
        file.reject_unended_record(checkpoint.is_cut)
        with closing(context.reader.batches(file, converter, checkpoint.start, checkpoint.id)) as batches:
            first = 0
            for batch in batches:
                source.check_unchanged()
                yield first, batch
                first += len(batch.values)
