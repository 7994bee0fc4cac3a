"""The direct route, into an existing table: a survey of the whole file, and then batch by batch."""

from ladle.checkpoints import Checkpoint, Route
from ladle.destinations.base import Table
from ladle.load import drift, outcomes
from ladle.load.checkpointing import admit, checkpoint_for, supersede, surveyed
from ladle.load.comparison import Comparison
from ladle.load.context import LoadContext
from ladle.load.guard import Guard
from ladle.load.identity import Done
from ladle.load.write import WriteLoop
from ladle.read.converter import BatchConverter
from ladle.read.input import Input
from ladle.report import FileSummary
from ladle.schema.plan import Plan, Planner
from ladle.sources import Source


def load_direct(context: LoadContext, source: Source, group: str) -> FileSummary:
    destination, ledger = context.destination, context.ledger
    with context.open(source) as file, destination.lock(source.name), destination.lock(file.head.digest):
        context.storage.refresh()
        guard = Guard(context)
        comparison = Comparison(context, file, guard.table, Route.DIRECT, group)
        if isinstance(checkpoint := checkpoint_for(comparison), Done):
            return outcomes.passed_over(source, checkpoint)
        checkpoint, planner, plan = planned(comparison, checkpoint)
        converter = converter_for(context, guard.table, planner, plan)
        with destination.lock("admission"):  # of two loads side by side, the second then sees the first
            admit(comparison, checkpoint, planner)
            with ledger.transaction():
                supersede(context, checkpoint)
                checkpoint = guard.alter_for(checkpoint, plan)
        announce(context, file, checkpoint, plan)
        writer = destination.writer(plan.columns, converter.key)
        checkpoint = WriteLoop(context, file, writer, guard).run(checkpoint, converter)
        guard.check_rows_stayed(checkpoint)
        with ledger.transaction():
            return outcomes.loaded(source, ledger.finish(checkpoint))


def planned(comparison: Comparison, checkpoint: Checkpoint) -> tuple[Checkpoint, Planner, Plan]:
    """Survey the file, and plan its columns."""
    context, file = comparison.context, comparison.file
    # The rows that are in have settled their day order for the rest.
    planner = context.planner(file, comparison.table, context.remembered_styles([file.name], checkpoint))
    checkpoint = surveyed(context, file, checkpoint, planner, comparison.samples)
    return checkpoint, planner, planner.plan(checkpoint.survey.evidence) if checkpoint.survey.evidence else Plan([])


def announce(context: LoadContext, file: Input, checkpoint: Checkpoint, plan: Plan) -> None:
    context.order.note_applied()
    context.tracker.note(*file.layout.notes, *plan.notes)
    context.tracker.note_drift(*drift.sentences(checkpoint))


def converter_for(context: LoadContext, table: Table | None, planner: Planner, plan: Plan) -> BatchConverter:
    """Return the converter for a plan, or raise if the table cannot take this load."""
    key, version = (planner.key(plan), planner.version(plan)) if plan.bindings else ([], None)
    if plan.bindings:
        planner.within(plan)
    if table:
        context.destination.check(table, key if context.options.mode == "upsert" else [])
    return BatchConverter(planner, plan, key, version=version)
