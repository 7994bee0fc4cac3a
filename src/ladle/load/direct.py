"""The direct route, into an existing table: a survey of the whole file, and then batch by batch."""

from collections.abc import Callable

from ladle.checkpoints import Route
from ladle.destinations.base import Table
from ladle.errors import Refused, SourceError
from ladle.load import drift, outcomes
from ladle.load.checkpointing import admit, already_loaded, checkpoint_for, open_group, supersede, surveyed
from ladle.load.comparison import Comparison
from ladle.load.context import LoadContext
from ladle.load.excess import keeping_excess
from ladle.load.guard import Guard
from ladle.load.identity import Done
from ladle.load.write import WriteLoop
from ladle.read.converter import BatchConverter
from ladle.report import FileSummary
from ladle.schema.plan import Plan, Planner
from ladle.sources import Source


def load_each(
    context: LoadContext, sources: list[Source], load_file: Callable[[LoadContext, Source, str], FileSummary]
) -> list[FileSummary]:
    """Load one file after another. Among several, a bad one lets the others load."""
    repeats = context.options.mode == "upsert" and not all(source.listed for source in sources)
    group = open_group(context, sources).id if repeats and len(sources) > 1 else ""
    files, tracker = [], context.tracker
    for source in sources:
        tracker.forget_checkpoint()
        try:
            if (done := already_loaded(context, source)) and done.ours:
                tracker.note_drift(*drift.sentences(done.checkpoint))
            with keeping_excess(context):
                files.append(outcomes.passed_over(source, done) if done else load_file(context, source, group))
        except (SourceError, Refused) as error:
            if context.is_alone:
                raise
            files.append(outcomes.not_loaded(source, error, tracker.checkpoint))
        tracker.file_ended(files[-1].counts)
    tracker.forget_checkpoint()
    if group:
        with context.ledger.transaction():
            context.ledger.finish(context.ledger.get(group))
    return files


def load_direct(context: LoadContext, source: Source, group: str) -> FileSummary:
    destination, ledger = context.destination, context.ledger
    with context.open(source) as file, destination.lock(source.name), destination.lock(file.head.digest):
        context.storage.refresh()
        guard = Guard(context)
        comparison = Comparison(context, file, guard.table, Route.DIRECT, group)
        if isinstance(checkpoint := checkpoint_for(comparison), Done):
            return outcomes.passed_over(source, checkpoint)
        # The rows that are in have settled their day order for the rest.
        planner = context.planner(file, guard.table, context.remembered_styles([file.name], checkpoint))
        checkpoint = surveyed(context, file, checkpoint, planner, comparison.samples)
        plan = planner.plan(checkpoint.survey.evidence) if checkpoint.survey.evidence else Plan([])
        converter = converter_for(context, guard.table, planner, plan)
        with destination.lock("admission"):  # of two loads side by side, the second then sees the first
            admit(comparison, checkpoint, planner)
            with ledger.transaction():
                supersede(context, checkpoint)
                checkpoint = guard.alter_for(checkpoint, plan)
        context.order.note_applied()
        context.tracker.note(*file.layout.notes, *plan.notes)
        context.tracker.note_drift(*drift.sentences(checkpoint))
        writer = destination.writer(plan.columns, converter.key)
        checkpoint = WriteLoop(context, file, writer, guard).run(checkpoint, converter)
        guard.check_rows_stayed(checkpoint)
        with ledger.transaction():
            return outcomes.loaded(source, ledger.finish(checkpoint))


def converter_for(context: LoadContext, table: Table | None, planner: Planner, plan: Plan) -> BatchConverter:
    """Return the converter for a plan, or raise if the table cannot take this load."""
    key, version = (planner.key(plan), planner.version(plan)) if plan.bindings else ([], None)
    if plan.bindings:
        planner.within(plan)
    if table:
        context.destination.check(table, key if context.options.mode == "upsert" else [])
    return BatchConverter(planner, plan, key, version=version)
