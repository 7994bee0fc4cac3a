"""The staged route: all files go to a staging table, and one transaction publishes it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from ladle.checkpoints import Checkpoint, Route, Sample
from ladle.destinations.ledger.relatives import Relatives
from ladle.errors import Ambiguous, BadFile, MixedInput, Oversize, Refused, SourceError, TooManyRejects
from ladle.load import outcomes, publish, refusals
from ladle.load.bundle import in_bundles
from ladle.load.checkpointing import Extent, admit, checkpoint_for, give_up_all, surveyed
from ladle.load.comparison import Comparison, EarlierFiles, relatives_of
from ladle.load.context import LoadContext
from ladle.load.direct import converter_for, load_direct
from ladle.load.each import load_each, passed_over
from ladle.load.excess import keeping_excess
from ladle.load.filling import Filler
from ladle.load.guard import Guard
from ladle.load.identity import Done, are_different_tables
from ladle.load.scope import sharing_files
from ladle.messages import Message
from ladle.read.converter import BatchConverter, SampleMismatch
from ladle.read.input import Input
from ladle.read.sampler import Sampler
from ladle.read.survey import described_reject
from ladle.report import Counts, FileSummary
from ladle.schema.evidence import Evidence, merge
from ladle.schema.plan import Plan, Planner
from ladle.sources import Source
from ladle.units import MB, counted

_STAGED_UPSERT_BYTES = range(16 * MB, 2000 * MB)
"""A smaller file has few batches. A larger one would make the one transaction that publishes it long."""


def load_staged(context: LoadContext, sources: list[Source]) -> list[FileSummary]:
    options, has_table = context.options, context.storage.current is not None
    if options.delete_when and has_table and len(sources) > 1 and not options.atomic:  # each may have other columns
        return load_each(context, sources, lambda context, source, _: load_staged(context, [source])[0])
    loaded = passed_over(context, sources)
    # Where the files are all that the table holds, all are passed over, or none.
    if len(loaded) == len(sources) and not (options.replaces_all and context.ledger.count_finished() > len(loaded)):
        return list(loaded.values())
    guard = Guard(context) if has_table else None
    if guard and (options.is_whole or options.delete_when):
        context.destination.merge_stage().check_deletes()
    with keeping_excess(context):
        return _Staging(context, sources, guard, {} if options.replaces_all else loaded).run()


def load_file(context: LoadContext, source: Source, group: str) -> FileSummary:
    """Load one of the files of the direct route. A late one is staged, to see what it would change before it does."""
    if context.order.is_late(source) or (not group and _upserts_quicker_staged(context, source)):
        return load_staged(context, [source])[0]
    return load_direct(context, source, group)


def _upserts_quicker_staged(context: LoadContext, source: Source) -> bool:
    options = context.options
    if options.mode != "upsert" or options.batch_size or (source.size or 0) not in _STAGED_UPSERT_BYTES:
        return False
    is_begun = (load.route is Route.DIRECT and load.has_progress for load in context.ledger.unfinished())
    return context.destination.merge_stage().upserts_quicker() and not any(is_begun)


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
        self.earlier, self.filler = EarlierFiles(self.files), Filler(context, self.stage, self.files)
        self.evidence: Evidence = {}
        self.planner: Planner | None = None
        self.filled: Mapping[str, str] | None = None
        """This and the two before it are of all surveyed files together, which count as one for the types."""
        self.writes_early = False

    def run(self) -> list[FileSummary]:
        context, options, is_one = self.context, self.context.options, len(self.sources) == 1
        compares_rows = options.mode == "add-missing" and (options.key or not is_one)
        needs_table = not self.table and (compares_rows or options.newer_by or options.delete_when)
        has_scopes = options.within and any(source.listed for source in self.sources)
        if is_one and not (needs_table or has_scopes):
            converter = self._fill_from_one(self.sources[0])
        elif converter := self._survey_all(may_write=not (needs_table or has_scopes)):
            if needs_table:
                self._note_plan(converter.plan)
                publish.create_empty(context, self.files, converter)
                return load_staged(context, self.sources)
            if has_scopes and (sharing := sharing_files(context, converter, self.files, self.results.keys())):
                loaded = {source: summary for source, summary in self.results.items() if source not in sharing}
                return _Staging(context, self.sources, self.guard, loaded).run()
            self.filler.fill(converter)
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
            may_guess = not self.table or (has_known_columns and not comparison.samples and not checkpoint.start.offset)
            if may_guess and (converter := self._fill_by_guess(comparison, planner, checkpoint)):
                return converter
            checkpoint = surveyed(context, file, context.ledger.get(checkpoint.id), planner, comparison.samples)
            self._check_marker(file, planner, checkpoint)
            converter = self._converter(planner, checkpoint.survey.evidence, checkpoint.survey.first_reject)
            admit(comparison, checkpoint, planner)
            self.filler.prepare(converter)
            self.filler.write(file)
            return converter
        return None

    def _fill_by_guess(self, comparison: Comparison, planner: Planner, checkpoint: Checkpoint) -> BatchConverter | None:
        """Plan from the first rows. For a new table, a mismatch adds the rows from there on to them, once."""
        context, file = self.context, comparison.file
        while True:  # a second round has a gap, and is the last
            extent = Extent.REST if checkpoint.has_survey_gap else Extent.FIRST_ROWS
            checkpoint = surveyed(context, file, checkpoint, planner, {}, extent=extent)
            sample = checkpoint.sample
            was_surveyed = checkpoint.survey.done or (sample and sample.records > checkpoint.counts.rows)
            if was_surveyed or not (converter := self._guess(file, planner, checkpoint)):
                return None
            if self.table:
                admit(comparison, replace(checkpoint, sample=checkpoint.survey.sample), planner)
            with suppress(SampleMismatch):
                self.filler.prepare(converter)
                self.filler.write(file)
                return converter
            checkpoint = context.ledger.get(checkpoint.id)
            if self.table or extent is Extent.REST or checkpoint.position.offset <= checkpoint.survey.position.offset:
                return None
            survey = replace(checkpoint.survey, position=checkpoint.position, sample=None)
            checkpoint = replace(checkpoint, survey=survey)

    def _survey_all(self, may_write: bool) -> BatchConverter | None:
        """Survey every file. Small ones are staged as they come, for as long as the plan holds."""
        context, sources = self.context, [source for source in self.sources if source not in self.results]
        is_resumed = any(other.route in (Route.CREATE, Route.MERGE) for other in context.ledger.unfinished())
        self.writes_early = may_write and not is_resumed
        in_bundles(context, sources, self._survey_bundle, self._survey_alone)
        return self._converter_for_all()

    def _survey_alone(self, source: Source) -> None:
        with self._catching_bad_file(source), self.context.open(source) as file:
            self._survey(self._compare(file))

    def _survey_bundle(self, files: Sequence[Input]) -> int:
        taken, checkpoints = list[Input](), list[Checkpoint]()
        for file, relatives in zip(files, relatives_of(self.context, files), strict=True):
            with self._catching_bad_file(file.source):
                if checkpoint := self._survey(self._compare(file, relatives)):
                    taken.append(file)
                    checkpoints.append(checkpoint)
        converter = None
        with suppress(BadFile):  # later files may settle it
            converter = self._converter_for_all() if self.writes_early and taken else None
        if converter:
            self.filler.keep_up(converter, taken, checkpoints)
            if self.filler.is_little_behind(converter):
                self.filler.fill(converter)
        return len(files)

    def _survey(self, comparison: Comparison) -> Checkpoint | None:
        if not (checkpoint := self._checkpoint(comparison)):
            return None
        file = comparison.file
        own = self.context.planner(file, self.table, self.remembered)
        checkpoint = surveyed(self.context, file, checkpoint, own, comparison.samples)
        filled = own.check_beside(found := checkpoint.survey.evidence, self.filled)
        self._check_marker(file, own, checkpoint)
        self._check_same_table(checkpoint)
        admit(comparison, checkpoint, own)
        self.filled, self.evidence = filled, merge(self.evidence, found)
        self.planner = (self.planner or own).joined(own)
        self.earlier.add(checkpoint)
        return checkpoint

    def _converter_for_all(self) -> BatchConverter | None:
        if not (planner := self.planner) or not self.files:
            return None
        first, others = next(iter(self.files.values())), len(self.files) - 1
        name = f"{first.name} (with {counted(others, 'other file')})" if others else planner.source
        return self._converter(replace(planner, source=name), self.evidence)

    def _check_marker(self, file: Input, planner: Planner, checkpoint: Checkpoint) -> None:
        """Raise if the file lacks the column of `--delete-when`. JSON may, once another file has shown its name."""
        if self.context.options.delete_when and (evidence := checkpoint.survey.evidence):
            others = [*self.earlier.latest, *self.context.ledger.recently_finished()] if file.layout.keyed else []
            planner.marker(evidence, is_required=all(other.settings != checkpoint.settings for other in others))

    def _check_same_table(self, checkpoint: Checkpoint) -> None:
        before = next((other for other in reversed(self.earlier.latest) if other.sample and other.sample.records), None)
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
                if self.writes_early and self.stage.exists():
                    with context.ledger.transaction():
                        self.stage.drop()
                raise
            self.files.pop(checkpoint_id or "", None)
            self.results[source] = outcomes.not_loaded(source, error)

    def _compare(self, file: Input, relatives: Relatives | None = None) -> Comparison:
        return Comparison(self.context, file, self.table, self.route, "", self.earlier, relatives)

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
        converter = replace(converter, sample=checkpoint.survey.evidence)
        # The newest rows are the likeliest to differ, and a survey costs less than writing the file twice.
        try:
            for records in () if checkpoint.has_progress or reader.transform else file.last_records():
                converter.batch(records, checkpoint.position)
        except (SampleMismatch, BadFile):
            return None
        if self.context.destination.is_written_once:
            return converter
        sampler = Sampler(partial(reader.sampled_names, planner), checkpoint.sample or Sample(), {})
        return replace(converter, sampler=sampler)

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
