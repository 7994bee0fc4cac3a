"""The direct route, into an existing table: a survey of the whole file, and then batch by batch."""

from collections.abc import Callable
from dataclasses import replace

from ladle.destinations.base import Table, Target
from ladle.engine import outcomes
from ladle.engine.batch import Typist
from ladle.engine.claim import Route
from ladle.engine.claiming import claim_for, open_group, untouched
from ladle.engine.identity import Done
from ladle.engine.job import Job
from ladle.engine.pipeline import write
from ladle.engine.report import FileSummary
from ladle.engine.survey import survey
from ladle.errors import ConnectionLost, Refused, SourceError
from ladle.sources import Source


def load_direct(
    job: Job, sources: list[Source], load_file: Callable[[Job, Source, str], FileSummary] | None = None
) -> list[FileSummary]:
    repeats = job.options.again or (job.options.mode == "upsert" and not all(source.listed for source in sources))
    group = open_group(job, sources) if repeats and len(sources) > 1 else None
    files = []
    for source in sources:
        job.tracker.claim = None
        try:
            files.append((load_file or _load_file)(job, source, group.id if group else ""))
        except (SourceError, Refused) as error:
            if len(sources) == 1 and not source.listed:
                raise
            files.append(outcomes.not_loaded(source, error, job.tracker.claim))
        job.tracker.earlier_files += files[-1].counts
    job.tracker.claim = None
    if group:
        with job.db.transaction():
            job.ledger.finish(group)
    return files


def _load_file(job: Job, source: Source, group: str) -> FileSummary:
    if done := untouched(job, source, group):
        return outcomes.passed_over(source, done)
    db = job.db
    with job.open(source) as file, db.lock(job.table, file=source.name), db.lock(job.table, file=file.head.digest):
        claim = claim_for(job, file, Route.DIRECT, group)
        if isinstance(claim, Done):
            return outcomes.passed_over(source, claim)
        table = existing(job)
        # The rows that are in have settled their day order for the rest.
        remembered = job.ledger.remembered_styles(claim)
        planner = job.planner(file, table, remembered)
        claim = survey(job, file, claim, planner)
        plan = planner.plan(claim.survey.evidence)
        key = upsert_key(job, table, planner.key(plan)) if plan.bindings else []
        db.check_target(table, key)
        with db.transaction():
            for column in plan.new_columns:
                db.add_column(job.table, column)
            claim = job.ledger.save(replace(claim, plan=plan.outline()))
        job.tracker.note(*file.reader.notes, *plan.notes)
        claim = write(job, file, claim, Typist(planner, plan, key), Target(job.table, plan.columns, key))
        with db.transaction():
            return outcomes.loaded(source, job.ledger.finish(claim))


def existing(job: Job) -> Table:
    if not (table := job.db.describe(job.table)):
        raise ConnectionLost(f"{job.table} was dropped under the load.")
    return table


def upsert_key(job: Job, table: Table, key: list[str]) -> list[str]:
    if key and frozenset(key) not in table.unique_keys:
        raise Refused(
            f"An upsert needs a unique index on its key, and {table.name} has none on {', '.join(key)}. Run this, and "
            f"then the same command again:\n\n{job.db.unique_index_statement(table, key)};"
        )
    return key
