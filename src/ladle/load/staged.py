"""The staged route: all files go to a staging table, and one transaction publishes it."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from ladle.checkpoints import Checkpoint, Route, Sample, digest_of
from ladle.checkpoints.checkpoint import HEAD_RECORDS
from ladle.destinations.ledger import MAX_RECENT
from ladle.destinations.sql.merge import MergeStage
from ladle.errors import Ambiguous, BadFile, MixedInput, Oversize, Refused, SourceError, TooManyRejects
from ladle.formats.base import CUT, UNENDED
from ladle.load import drift, outcomes, publish, refusals
from ladle.load.checkpointing import admit, already_loaded, checkpoint_for, give_up, give_up_all, surveyed
from ladle.load.comparison import Comparison, as_if_finished
from ladle.load.context import LoadContext
from ladle.load.direct import converter_for, load_each
from ladle.load.excess import keeping_excess
from ladle.load.guard import Guard
from ladle.load.identity import Done, are_different_tables
from ladle.load.scope import sharing_files
from ladle.load.write import WriteLoop
from ladle.messages import Message
from ladle.read.converter import BatchConverter, SampleMismatch
from ladle.read.input import Input
from ladle.read.sampler import Sampler
from ladle.read.survey import described_reject
from ladle.report import Counts, FileSummary
from ladle.schema.evidence import Evidence, merge
from ladle.schema.plan import Plan, Planner
from ladle.sources import Source
from ladle.units import counted


def load_staged(context: LoadContext, sources: list[Source]) -> list[FileSummary]:
    options, has_table = context.options, context.storage.current is not None
    if options.delete_when and has_table and len(sources) > 1 and not options.atomic:  # each may have other columns
        return load_each(context, sources, lambda context, source, _: load_staged(context, [source])[0])
    loaded = {}
    for source in sources:
        if done := already_loaded(context, source):
            loaded[source] = outcomes.passed_over(source, done)
            if done.ours:
                context.tracker.note_drift(*drift.sentences(done.checkpoint))
    # Where the files are all that the table holds, all are passed over, or none.
    if len(loaded) == len(sources) and not (options.replaces_all and context.ledger.count_finished() > len(loaded)):
        return list(loaded.values())
    guard = Guard(context) if has_table else None
    if guard and (options.is_whole or options.delete_when):
        context.destination.merge_stage().check_deletes()
    with keeping_excess(context):
        return _Staging(context, sources, guard, {} if options.replaces_all else loaded).run()


class _Staging:
    def __init__(
        self, context: LoadContext, sources: list[Source], guard: Guard | None, loaded: dict[Source, FileSummary]
    ) -> None:
        self.context, self.sources, self.guard, self.results = context, sources, guard, loaded
        self.table = guard.table if guard else None
        self.route = Route.MERGE if guard else Route.CREATE
        self.stage = context.destination.merge_stage() if guard else context.destination.stage()
        new = (source.name for source in sources if source not in loaded)
        self.remembered = context.remembered_styles(new) if guard else {}
        self.files: dict[str, Source] = {}
        """The files to stage, by the id of their checkpoint. Checkpoints can be large, and stay in the ledger."""
        self.latest = deque[Checkpoint](maxlen=MAX_RECENT)
        """The checkpoints of the last few files, which the next one is compared with."""
        self.settled = set[str]()
        """The surveyed files that cannot have been cut within their head, so that a longer copy has the same one."""
        self.unwritten = set[str]()
        """The surveyed files that have no part in any stage."""

    def run(self) -> list[FileSummary]:
        context, options, is_one = self.context, self.context.options, len(self.sources) == 1
        compares_rows = options.mode == "add-missing" and (options.key or not is_one)
        needs_table = not self.table and (compares_rows or options.newer_by or options.delete_when)
        has_scopes = options.within and any(source.listed for source in self.sources)
        if is_one and not (needs_table or has_scopes):
            converter = self._fill_from_one(self.sources[0])
        elif converter := self._survey_all():
            if needs_table:
                self._note_plan(converter.plan)
                publish.create_empty(context, self.files, converter)
                return load_staged(context, self.sources)
            if has_scopes and (sharing := sharing_files(context, converter, self.files, self.results.keys())):
                loaded = {source: summary for source, summary in self.results.items() if source not in sharing}
                return _Staging(context, self.sources, self.guard, loaded).run()
            self._fill_from_many(converter)
        if converter:
            self._note_plan(converter.plan)
            files, guard = self.files, self.guard
            self.results |= publish.merge(context, files, converter, guard) if guard else publish.create(context, files)
            counts = sum((self.results[source].counts for source in files.values()), Counts())
            context.tracker.published(list(files.values())[-1].name, counts)
        context.tracker.forget_checkpoint()
        return [self.results[source] for source in self.sources]

    def _fill_from_one(self, source: Source) -> BatchConverter | None:
        """Stage a single file. Where it can, it plans from the first rows, and only a mismatch costs a survey."""
        context = self.context
        with self._catching_bad_file(source), context.open(source) as file:
            comparison = self._compare(file)
            if not (checkpoint := self._checkpoint(comparison)):
                return None
            planner = context.planner(file, self.table, self.remembered)
            # For an existing table too, unless later rows could bring a column, or overlap an earlier load.
            has_known_columns = file.layout.fixed_columns and not context.reader.transform
            if not self.table or (has_known_columns and not comparison.samples and not checkpoint.start.offset):
                checkpoint = surveyed(context, file, checkpoint, planner, {}, first_rows_only=True)
                sample = checkpoint.sample
                was_surveyed = checkpoint.survey.done or (sample and sample.records > checkpoint.counts.read)
                if not was_surveyed and (converter := self._guess(file, planner, checkpoint)):
                    if self.table:
                        admit(comparison, replace(checkpoint, sample=checkpoint.survey.sample), planner)
                    with suppress(SampleMismatch):
                        self._prepare(converter)
                        self._write(file, context.ledger.get(checkpoint.id), converter)
                        return converter
            checkpoint = surveyed(context, file, context.ledger.get(checkpoint.id), planner, comparison.samples)
            self._check_marker(file, planner, checkpoint)
            converter = self._converter(planner, checkpoint.survey.evidence, checkpoint.survey.first_reject)
            admit(comparison, checkpoint, planner)
            self._prepare(converter)
            self._write(file, context.ledger.get(checkpoint.id), converter)
            return converter
        return None

    def _fill_from_many(self, converter: BatchConverter) -> None:
        context = self.context
        self._prepare(converter)
        for number, checkpoint in enumerate(context.ledger.get_all(self.files)):
            with context.open(self.files[checkpoint.id]) as file:
                file.reject_unended_record(checkpoint.survey.position.cursor.state == CUT)
                context.tracker.file_ended(self._write(file, checkpoint, converter, number), is_staged=True)

    def _survey_all(self) -> BatchConverter | None:
        """Survey every file before any is written: they count as one for the types, and a bad one must add no row."""
        evidence: Evidence = {}
        planner, unnamed, filled = None, set[str](), None
        for source in (source for source in self.sources if source not in self.results):
            with self._catching_bad_file(source), self.context.open(source) as file:
                if checkpoint := self._checkpoint(comparison := self._compare(file)):
                    own = self.context.planner(file, self.table, self.remembered)
                    checkpoint = surveyed(self.context, file, checkpoint, own, comparison.samples)
                    filled_now = own.check_beside(found := checkpoint.survey.evidence, filled)
                    self._check_marker(file, own, checkpoint)
                    self._check_same_table(checkpoint)
                    admit(comparison, checkpoint, own)
                    filled, evidence = filled_now, merge(evidence, found, later_has_rows=False)
                    planner = planner if planner and planner.comma_separated else own
                    unnamed.update(own.unnamed)
                    self._note_surveyed(checkpoint)
        if not planner or not self.files:
            return None
        first, *others = self.files.values()
        name = f"{first.name} (with {counted(len(others), 'other file')})" if others else planner.source
        return self._converter(replace(planner, source=name, unnamed=unnamed), evidence)

    def _note_surveyed(self, checkpoint: Checkpoint) -> None:
        survey = checkpoint.survey
        self.latest.append(as_if_finished(replace(checkpoint, survey=replace(survey, evidence={}))))
        if survey.rows != HEAD_RECORDS or survey.position.cursor.state != UNENDED:
            self.settled.add(checkpoint.id)
        if not checkpoint.stage and checkpoint.position == checkpoint.start:
            self.unwritten.add(checkpoint.id)

    def _check_marker(self, file: Input, planner: Planner, checkpoint: Checkpoint) -> None:
        """Raise if the file lacks the column of `--delete-when`. JSON may, once another file has shown its name."""
        if self.context.options.delete_when and (evidence := checkpoint.survey.evidence):
            others = [*self.latest, *self.context.ledger.recently_finished()] if file.layout.keyed else []
            planner.marker(evidence, is_required=all(other.settings != checkpoint.settings for other in others))

    def _check_same_table(self, checkpoint: Checkpoint) -> None:
        before = next((other for other in reversed(self.latest) if other.sample and other.sample.records), None)
        if not self.table and before and are_different_tables(before, checkpoint):
            give_up_all(self.context, self.files)
            raise refusals.different_tables(checkpoint.source, before.source)

    @contextmanager
    def _catching_bad_file(self, source: Source) -> Iterator[None]:
        """A bad file leaves nothing behind. Among many, it lets the others load, unless they replace the table."""
        context, options = self.context, self.context.options
        try:
            with keeping_excess(context):
                yield
        except (SourceError, Refused) as error:
            checkpoint_id = next((id_ for id_, staged in self.files.items() if staged is source), None)
            if checkpoint_id and isinstance(error, BadFile) and not isinstance(error, TooManyRejects):
                give_up_all(context, [checkpoint_id])
            is_all_or_nothing = options.atomic and not isinstance(error, Oversize)
            if context.is_alone or is_all_or_nothing or options.is_whole or isinstance(error, MixedInput):
                raise
            self.files.pop(checkpoint_id or "", None)
            self.results[source] = outcomes.not_loaded(source, error)

    def _compare(self, file: Input) -> Comparison:
        is_staged = self.files.__contains__
        return Comparison(self.context, file, self.table, self.route, "", is_staged, self.latest, self.settled)

    def _checkpoint(self, comparison: Comparison) -> Checkpoint | None:
        checkpoint, file = checkpoint_for(comparison), comparison.file
        if isinstance(checkpoint, Done):
            self.results[file.source] = outcomes.passed_over(file.source, checkpoint)
            return None
        self.files[checkpoint.id] = file.source
        self.context.tracker.note(*file.layout.notes)
        return checkpoint

    def _guess(self, file: Input, planner: Planner, checkpoint: Checkpoint) -> BatchConverter | None:
        """Plan from the first rows. Return None if the rest of the file may fix what is wrong with them."""
        reader = self.context.reader
        try:
            self._check_marker(file, planner, checkpoint)
            converter = self._converter(planner, checkpoint.survey.evidence)
        except BadFile as error:
            if file.layout.fixed_columns and not reader.transform and not isinstance(error, Ambiguous):
                raise
            return None
        sampler = Sampler(partial(reader.sampled_names, planner), checkpoint.sample or Sample(), {})
        return replace(converter, sample=checkpoint.survey.evidence, sampler=sampler)

    def _note_plan(self, plan: Plan) -> None:
        self.context.tracker.note(*plan.notes)
        if not self.table:  # shown, since a first record of words can pass for a header
            self.context.tracker.new_columns = [column.name for column in plan.columns]

    def _converter(self, planner: Planner, evidence: Evidence, first_reject: str = "") -> BatchConverter:
        context = self.context
        if not evidence and not self.table:
            empty = "it is empty, or the transform skips them all" if context.reader.transform else "it is empty"
            rejected = Message("its first record is rejected, on ", described_reject(first_reject))
            lacks = f"{planner.source} has no rows to make the table {context.table} from: "
            raise BadFile(lacks, rejected if first_reject else empty, ".")
        return converter_for(context, self.table, planner, planner.plan(evidence))

    def _prepare(self, converter: BatchConverter) -> None:
        """Keep the staging table if it was made for just this plan and these files, and else start it anew."""
        context, ledger, plan = self.context, self.context.ledger, converter.plan
        signature = digest_of(plan.outline(), plan.columns, converter.key, list(self.files))
        for other in ledger.unfinished():
            if other.route in (Route.CREATE, Route.MERGE) and other.id not in self.files:
                with ledger.transaction():
                    give_up(context.destination, other)
                if other.has_progress:
                    context.tracker.note(f"An unfinished load of {other.source} was given up; none of it was visible.")
        if self.stage.exists() and all(checkpoint.stage == signature for checkpoint in ledger.get_all(self.files)):
            return
        # Two steps, since in some databases making a table commits by itself. Until the second, no load has a stage.
        with ledger.transaction():
            for checkpoint in ledger.get_all(id_ for id_ in self.files if id_ not in self.unwritten):
                ledger.rejects.drop(ledger.save(checkpoint.rewound()))
        with ledger.transaction():
            self.stage.drop()
            self.stage.create(converter.columns, converter.key)
            for checkpoint in ledger.get_all(self.files):
                ledger.save(replace(checkpoint, stage=signature, plan=plan.outline()))

    def _write(self, file: Input, checkpoint: Checkpoint, converter: BatchConverter, number: int = 0) -> Counts:
        loop = WriteLoop(self.context, file, self.stage.writer(converter.columns, converter.key))
        return loop.run(checkpoint, converter, MergeStage.first_ordinal(number)).counts
