"""The one transaction in which staged rows become visible."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from ladle.bounded import keyset_pages
from ladle.destinations.base import Table, TableName, Target
from ladle.destinations.bisect import Refusal, Sifter
from ladle.engine import outcomes
from ladle.engine.batch import Batch, Typist
from ladle.engine.claim import Claim
from ladle.engine.commit import as_row_data, too_many_rejects
from ladle.engine.job import Job
from ladle.engine.report import Counts, FileSummary
from ladle.errors import Refused
from ladle.sources import Source
from ladle.units import counted

ORDINALS_PER_FILE = 2**44
_ROWS_PER_STATEMENT = 5000
_SMALL_TABLE_ROWS = 1000

Parts = Mapping[str, Source]
"""The files, in their order, by the id of their claim."""


def create(job: Job, parts: Parts) -> dict[Source, FileSummary]:
    _announce(job, parts)
    with job.db.transaction():
        job.ledger.rename_stage(parts)
        return {
            source: outcomes.loaded(source, job.ledger.finish(job.ledger.get(id_))) for id_, source in parts.items()
        }


def merge(job: Job, parts: Parts, typist: Typist, stage: TableName) -> dict[Source, FileSummary]:
    db, ledger, replacing = job.db, job.ledger, job.options.mode == "replace"
    target = Target(job.table, typist.plan.columns, typist.key)
    staged = _announce(job, parts)
    old_rows = count_old_rows(job, staged) if replacing else 0
    if replacing:
        _check_staged(job, parts, staged, old_rows)
    with db.transaction():
        for column in typist.plan.new_columns:
            db.add_column(job.table, column)
        if replacing:
            ledger.mark_replaced()
        all_went_in = _try_all_at_once(job, target, stage, staged.written)
        if not all_went_in:
            db.index_stage(stage)
            if replacing:
                db.empty(job.table)
        files = {}
        for number, (claim_id, source) in enumerate(parts.items()):
            claim = ledger.get(claim_id)
            if not all_went_in:
                claim = _sift(job, source, claim, typist, target, stage, number * ORDINALS_PER_FILE)
            files[source] = outcomes.loaded(source, ledger.finish(claim))
        if replacing and not all_went_in:
            _check_staged(job, parts, sum((file.counts for file in files.values()), Counts()), old_rows)
        db.drop(stage)
    return files


def check_replaceable(job: Job, table: Table) -> None:
    if children := job.db.cascades(table.name):
        raise Refused(
            f"Replacing {table.name} would delete or change rows of {', '.join(children)}, whose foreign key cascades. "
            "Use --mode upsert, or change that key."
        )


def _announce(job: Job, parts: Parts) -> Counts:
    counts = sum((job.ledger.get(claim_id).counts for claim_id in parts), Counts())
    job.tracker.publishing(list(parts.values())[-1].name, counts)
    return counts


def _check_staged(job: Job, parts: Parts, new: Counts, old_rows: int) -> None:
    name = next(iter(parts.values())).name if len(parts) == 1 else "The input"
    line, reason = next(filter(None, map(job.ledger.first_reject, parts)), (0, ""))
    check_replacement(job, name, new, f"line {line}: {as_row_data(reason)}", old_rows)


def count_old_rows(job: Job, new: Counts) -> int:
    """Counted only as far as it takes to tell a shrinking table."""
    return job.db.count_rows(job.table, at_most=max(2 * new.written, _SMALL_TABLE_ROWS) + 1)


def check_replacement(job: Job, name: str, new: Counts, first_reject: str, old_rows: int) -> None:
    options, kept = job.options, f"so {job.table} was not replaced"
    if new.rejected and not options.allow_rejects:
        raise Refused(
            f"{name} has {counted(new.rejected, 'reject')}, {kept}. The first is on {first_reject}. "
            "Mend the file, or add --allow-rejects."
        )
    if not new.written and old_rows and not options.allow_empty:
        raise Refused(f"{name} has no rows, {kept}. If it is meant to be empty, add --allow-empty.")
    if new.written and old_rows > max(_SMALL_TABLE_ROWS, 2 * new.written) and not options.allow_shrink:
        raise Refused(
            f"{name} has {counted(new.written, 'row')}, less than half of what is there, {kept}. Check that it is not "
            "cut off; if it is whole, add --allow-shrink."
        )


def _try_all_at_once(job: Job, target: Target, stage: TableName, staged_rows: int) -> bool:
    """False, with nothing changed, if the table refuses or drops a row: then each file's counts have to be found."""
    db, replacing = job.db, job.options.mode == "replace"
    if not staged_rows:
        return not replacing
    with suppress(Refusal), db.savepoint():
        count = db.replace_with_staged(target, stage) if replacing else db.insert_staged(target, stage, None)
        if count != staged_rows:
            raise Refusal("a trigger dropped rows")
        return True
    return False


def _sift(job: Job, source: Source, claim: Claim, typist: Typist, target: Target, stage: TableName, base: int) -> Claim:
    """Move one file's staged rows a few at a time, and make rejects of those that the table refuses."""
    db, written, rejected = job.db, 0, 0

    def page(after: int | None, limit: int) -> list[int]:
        found = db.staged_ordinals(stage, base - 1 if after is None else after, limit)
        return [ordinal for ordinal in found if ordinal < base + ORDINALS_PER_FILE]

    def move(ordinals: Sequence[int], start: int, stop: int) -> int:
        with db.savepoint():
            return db.insert_staged(target, stage, range(ordinals[start], ordinals[stop - 1] + 1))

    with closing(_reread(job, source, claim, typist)) as batches:
        first, batch = 0, None
        for found in keyset_pages(page, int, size=_ROWS_PER_STATEMENT):
            ordinals = found.rows
            job.tracker.publishing(source.name, claim.counts)
            sifter, rejects = Sifter(partial(move, ordinals), job.options.max_rejects), []
            written += sifter.sift(0, len(ordinals))
            for refusal in sifter.refusals:
                row = ordinals[refusal.row or 0] - base
                while not batch or row >= first + len(batch.values):
                    first, batch = next(batches)
                rejects.append(batch.reject(row - first, refusal.reason))
            if rejects and claim.counts.rejected + (rejected := rejected + len(rejects)) > job.options.max_rejects:
                raise too_many_rejects(source.name, job.options.max_rejects, *rejects[0][:2])
            job.ledger.add_rejects(claim, rejects)
    dropped = claim.counts.written - written - rejected
    return replace(claim, counts=Counts(written, claim.counts.rejected + rejected, claim.counts.skipped + dropped))


def _reread(job: Job, source: Source, claim: Claim, typist: Typist) -> Generator[tuple[int, Batch], None, None]:
    """The batches with the ordinal of their first row. A stage holds no record's text, so a reject's is read again."""
    with (
        job.open(source) as file,
        closing(job.prepared(file, claim.id, claim.start, file.budget(), typist.batch)) as runs,
    ):
        first = 0
        for batches, _ in runs:
            for batch in batches:
                source.check_unchanged()
                yield first, batch
                first += len(batch.values)
