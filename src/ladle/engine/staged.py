"""The staged route: all files go to a staging table, and one transaction publishes it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from ladle.destinations.base import ORDINAL, Table, Target
from ladle.engine import outcomes
from ladle.engine.batch import Surprise, Typist
from ladle.engine.claim import Claim, Route
from ladle.engine.claiming import claim_for, give_up, untouched
from ladle.engine.direct import upsert_key
from ladle.engine.identity import Done
from ladle.engine.input import Input
from ladle.engine.job import Job
from ladle.engine.pipeline import write
from ladle.engine.position import digest_of
from ladle.engine.publish import ORDINALS_PER_FILE, check_replaceable, create, merge
from ladle.engine.report import Counts, FileSummary
from ladle.engine.survey import survey
from ladle.errors import Ambiguous, BadFile, Oversize, Refused, SourceError, TooManyRejects
from ladle.schema.evidence import Evidence
from ladle.schema.evidence import merge as merge_evidence
from ladle.schema.plan import Planner
from ladle.sources import Source
from ladle.units import counted


def load_staged(job: Job, sources: list[Source], table: Table | None) -> list[FileSummary]:
    # For `replace` the files count as one input: all are passed over, or none.
    passed = [outcomes.passed_over(source, done) for source in sources if (done := untouched(job, source))]
    has_lost_files = job.options.mode == "replace" and job.ledger.count_finished() > len(passed)
    if len(passed) == len(sources) and not has_lost_files:
        return passed
    if table and job.options.mode == "replace":
        check_replaceable(job, table)
    return _Staging(job, sources, table).run()


class _Staging:
    def __init__(self, job: Job, sources: list[Source], table: Table | None) -> None:
        self.job, self.sources, self.table = job, sources, table
        self.route = Route.MERGE if table else Route.CREATE
        self.stage = job.ledger.stage(self.route)
        self.remembered = job.ledger.remembered_styles()
        self.parts: dict[str, Source] = {}
        """By the id of its claim. The claims themselves can be large, and stay in the database."""
        self.results: dict[Source, FileSummary] = {}

    def run(self) -> list[FileSummary]:
        job, table = self.job, self.table
        typist = self._fill_from_one(self.sources[0]) if len(self.sources) == 1 else self._fill_from_many()
        if typist:
            job.tracker.note(*typist.plan.notes)
            published = merge(job, self.parts, typist, self.stage) if table else create(job, self.parts)
            self.results |= published
        job.tracker.claim = None
        return [self.results[source] for source in self.sources]

    def _fill_from_one(self, source: Source) -> Typist | None:
        """A new table's types start from a sample. Only a batch that does not bear them out costs a survey."""
        with self._judging(source), self.job.open(source) as file:
            if not (claim := self._claim(file)):
                return None
            planner = self.job.planner(file, self.table, self.remembered)
            if not self.table:
                claim = survey(self.job, file, claim, planner, sample_only=True)
                if not claim.survey.done and (typist := self._guess(file, planner, claim)):
                    with suppress(Surprise):
                        self._prepare(typist)
                        self._write(file, claim.id, typist)
                        return typist
            claim = survey(self.job, file, self.job.ledger.get(claim.id), planner)
            typist = self._typist(planner, claim.survey.evidence, claim.survey.first_reject)
            self._prepare(typist)
            self._write(file, claim.id, typist)
            return typist
        return None

    def _fill_from_many(self) -> Typist | None:
        """All are surveyed first: they count as one for the types, and a bad one must put no row in the stage."""
        evidence: Evidence = {}
        planner, nameless, filled = None, set[str](), None
        for source in self.sources:
            if self.job.options.mode != "replace" and (done := untouched(self.job, source)):
                self.results[source] = outcomes.passed_over(source, done)
                continue
            with self._judging(source), self.job.open(source) as file:
                if claim := self._claim(file):
                    own = self.job.planner(file, self.table, self.remembered)
                    found = survey(self.job, file, claim, own).survey.evidence
                    filled = own.check_beside(found, filled)
                    evidence = merge_evidence(evidence, found, later_has_rows=False)
                    planner = planner if planner and planner.comma_separated else own
                    nameless.update(own.nameless)
        if not planner or not self.parts:
            return None
        name = planner.source if len(self.parts) == 1 else f"The input of {counted(len(self.parts), 'file')}"
        typist = self._typist(replace(planner, source=name, nameless=nameless), evidence)
        self._prepare(typist)
        for claim_id, source in self.parts.items():
            with self.job.open(source) as file:
                self._write(file, claim_id, typist)
        return typist

    @contextmanager
    def _judging(self, source: Source) -> Iterator[None]:
        """A bad file leaves nothing behind. Among many, it lets the others load, unless they replace the table."""
        job = self.job
        try:
            yield
        except (SourceError, Refused) as error:
            claim_id = next((claim_id for claim_id, taken in self.parts.items() if taken is source), None)
            if claim_id and isinstance(error, BadFile) and not isinstance(error, TooManyRejects):
                with job.db.transaction():
                    give_up(job.ledger, job.ledger.get(claim_id))
                job.tracker.claim = None
            is_alone = len(self.sources) == 1 and not source.listed
            is_all_or_nothing = job.options.atomic and not isinstance(error, Oversize)
            if is_alone or is_all_or_nothing or job.options.mode == "replace":
                raise
            self.parts.pop(claim_id or "", None)
            self.results[source] = outcomes.not_loaded(source, error)

    def _claim(self, file: Input) -> Claim | None:
        claim = claim_for(self.job, file, self.route, is_taken=self.parts.__contains__)
        if isinstance(claim, Done):
            self.results[file.source] = outcomes.passed_over(file.source, claim)
            return None
        self.parts[claim.id] = file.source
        self.job.tracker.note(*file.reader.notes)
        return claim

    def _guess(self, file: Input, planner: Planner, claim: Claim) -> Typist | None:
        """None if the rest of the file may mend what is wrong with the sample."""
        try:
            return replace(self._typist(planner, claim.survey.evidence), sample=claim.survey.evidence)
        except BadFile as error:
            if file.reader.fixed_columns and not self.job.transform and not isinstance(error, Ambiguous):
                raise
            return None

    def _typist(self, planner: Planner, evidence: Evidence, first_reject: str = "") -> Typist:
        if not evidence and not self.table:
            cause = (
                f"its first record is rejected, on {first_reject}"
                if first_reject
                else "it is empty" + ", or the transform skips them all" * bool(self.job.transform)
            )
            raise BadFile(f"{planner.source} has no rows to make the table {self.job.table} from: {cause}.")
        plan = planner.plan(evidence)
        key = planner.key(plan) if plan.bindings else []
        if self.table:
            self.job.db.check_target(self.table, upsert_key(self.job, self.table, key))
        return Typist(planner, plan, key)

    def _prepare(self, typist: Typist) -> None:
        """Keep the staging table if it was made for just this plan and these files, and else start it anew."""
        job, db, ledger = self.job, self.job.db, self.job.ledger
        signature = digest_of(typist.plan.outline(), typist.plan.columns, typist.key, list(self.parts))
        for other in ledger.unfinished():
            if other.route in (Route.CREATE, Route.MERGE) and other.id not in self.parts:
                with db.transaction():
                    give_up(job.ledger, other)
                if other.has_progress:
                    job.tracker.note(f"An unfinished load of {other.source} was given up; none of it was visible.")
        if db.describe(self.stage) and all(ledger.get(claim_id).stage == signature for claim_id in self.parts):
            return
        # Two steps, since in some databases making a table commits by itself. Until the second, no claim has a stage.
        with db.transaction():
            for claim_id in self.parts:
                ledger.drop_rejects(ledger.save(ledger.get(claim_id).rewound()))
        with db.transaction():
            db.drop(self.stage)
            if self.table:
                db.create_stage(self.stage, self.table, typist.plan.columns)
            else:
                db.execute(db.create_statement(self.stage, typist.plan.columns, typist.key))
            db.put_off_upkeep(self.stage)
            for claim_id in self.parts:
                ledger.save(replace(ledger.get(claim_id), stage=signature, plan=typist.plan.outline()))
        job.tracker.earlier_files = Counts()

    def _write(self, file: Input, claim_id: str, typist: Typist) -> None:
        job, columns = self.job, typist.plan.columns
        target = Target(self.stage, [*columns, ORDINAL]) if self.table else Target(self.stage, columns, typist.key)
        base = list(self.parts).index(claim_id) * ORDINALS_PER_FILE
        job.tracker.earlier_files += write(job, file, job.ledger.get(claim_id), typist, target, base).counts
