"""Takes the files of a load one after another, each with a commit of its own or of its bundle."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ladle.checkpoints import Checkpoint, Route, Status
from ladle.destinations.ledger.relatives import Relatives
from ladle.errors import Refused, SourceError
from ladle.load import drift, outcomes
from ladle.load.bundle import Bundle, Member, in_bundles
from ladle.load.checkpointing import admit, checkpoint_for, loaded_files, open_group, supersede
from ladle.load.comparison import Comparison, as_if_finished, relatives_of
from ladle.load.context import LoadContext
from ladle.load.direct import announce, converter_for, planned
from ladle.load.excess import keeping_excess
from ladle.load.guard import Guard
from ladle.load.identity import Done
from ladle.load.scope import distinct_rows
from ladle.read.converter import BatchConverter
from ladle.read.input import Input
from ladle.report import Counts, FileSummary, Phase
from ladle.schema.plan import Plan
from ladle.sources import Source


def passed_over(context: LoadContext, sources: Sequence[Source]) -> dict[Source, FileSummary]:
    """Return the summaries of the files that need not be read."""
    summaries = {}
    for source, done in loaded_files(context, sources):
        summaries[source] = outcomes.passed_over(source, done)
        if done.ours:
            context.tracker.note_drift(*drift.sentences(done.checkpoint))
    return summaries


def load_each(
    context: LoadContext, sources: list[Source], load_file: Callable[[LoadContext, Source, str], FileSummary]
) -> list[FileSummary]:
    """Load one file after another. Among several, a bad one lets the others load."""
    repeats = context.options.mode == "upsert" and not all(source.listed for source in sources)
    group = open_group(context, sources).id if repeats and len(sources) > 1 else ""
    files = _Files(context, group, load_file, passed_over(context, sources))
    context.tracker.file_ended(sum((file.counts for file in files.results.values()), Counts()))
    in_bundles(context, [source for source in sources if source not in files.results], files.bundle, files.alone)
    context.tracker.forget_checkpoint()
    if group:
        with context.ledger.transaction():
            context.ledger.finish(context.ledger.get(group))
    return [files.results[source] for source in sources]


@dataclass
class _Files:
    """Loads files, alone or in bundles, and keeps their summaries."""

    context: LoadContext
    group: str
    load_file: Callable[[LoadContext, Source, str], FileSummary]
    results: dict[Source, FileSummary]

    def alone(self, source: Source) -> None:
        if source not in self.results:
            with self._catching_bad_file(source):
                self._end(source, self.load_file(self.context, source, self.group))

    def bundle(self, files: Sequence[Input]) -> int:
        """Load the first few files with one commit, and return how many are dealt with."""
        context, taken = self.context, 0
        if context.options.delete_when:  # each is staged
            return 0
        with context.destination.lock("admission"):  # it stands for each file's own locks
            context.storage.refresh()
            bundle = _DirectBundle(context, Guard(context), self.group)
            for file, relatives in zip(files, relatives_of(context, files), strict=True):
                if file.source not in self.results:
                    with self._catching_bad_file(file.source):
                        if not (verdict := bundle.offer(file, relatives)):
                            break
                        if isinstance(verdict, Done):
                            self._end(file.source, outcomes.passed_over(file.source, verdict))
                taken += 1
            finished = bundle.write()
        for member, checkpoint in zip(bundle.members, finished, strict=False):
            context.tracker.reached(Phase.WRITING, member.file, checkpoint)
            self._end(member.file.source, outcomes.loaded(member.file.source, checkpoint))
        context.tracker.forget_checkpoint()
        return taken if len(finished) == len(bundle.members) else 0

    def _end(self, source: Source, summary: FileSummary) -> None:
        self.results[source] = summary
        self.context.tracker.file_ended(summary.counts)

    @contextmanager
    def _catching_bad_file(self, source: Source) -> Iterator[None]:
        self.context.tracker.forget_checkpoint()
        try:
            with keeping_excess(self.context):
                yield
        except (SourceError, Refused) as error:
            if self.context.is_alone:
                raise
            self._end(source, outcomes.not_loaded(source, error, self.context.tracker.checkpoint))


class _DirectBundle(Bundle):
    """Files that fill the same columns, and change nothing else in the table."""

    def __init__(self, context: LoadContext, guard: Guard, group: str) -> None:
        super().__init__(context)
        self._guard, self._group = guard, group
        self._converter: BatchConverter | None = None
        self._rows = list[set[bytes]]()
        """Those of the first members, as far as they were needed."""

    def offer(self, file: Input, relatives: Relatives) -> Member | Done | None:
        """Admit a file, or find that it is loaded. None means that it has to go alone, from what is recorded of it."""
        context, table = self.context, self._guard.table
        is_begun = any(load.status is Status.OPEN and load.has_progress for load in _own(file, relatives))
        if is_begun or context.order.is_late(file.source):
            return None
        comparison = Comparison(context, file, table, Route.DIRECT, self._group, relatives=relatives)
        if isinstance(checkpoint := checkpoint_for(comparison), Done):
            return checkpoint
        checkpoint, planner, plan = planned(comparison, checkpoint)
        first = self._converter or converter_for(context, table, planner, plan)
        is_plain = plan.columns and not (
            plan.new_columns or plan.widened or checkpoint.retry_of or checkpoint.supersedes
        )
        if not is_plain or plan.columns != first.plan.columns:
            return None
        admit(comparison, checkpoint, planner)
        checkpoint = drift.with_drift(context, table, plan, checkpoint)
        member = self.convert(file, checkpoint, replace(first, planner=planner, plan=plan))
        if not member or (comparison.has_searched_table and self._repeats_rows(member, plan)):
            return None
        self._converter = first
        self.members.append(member)
        context.ledger.expect(as_if_finished(checkpoint))
        announce(context, file, checkpoint, plan)
        return member

    def write(self) -> list[Checkpoint]:
        """Return the members' finished checkpoints, or none if each has to go alone."""
        if not (converter := self._converter):
            return []
        destination, first = self.context.destination, self.members[0].checkpoint

        @contextmanager
        def guard() -> Iterator[None]:
            with self._guard.around(destination, first):
                yield
            supersede(self.context, first)

        writer = destination.writer(converter.plan.columns, converter.key)
        return self.commit(writer, guard=guard, finish=lambda checkpoint: checkpoint.ended(Status.FINISHED))

    def _repeats_rows(self, member: Member, plan: Plan) -> bool:
        """A search of the table misses the rows of this bundle, so a file that repeats some waits until they are in."""
        own = self.context.reader.own_columns(plan)

        def rows_of(member: Member) -> set[bytes]:
            return set(distinct_rows(member.batches[0].values, own).to_pylist())

        self._rows += map(rows_of, self.members[len(self._rows) :])
        return not all(map(rows_of(member).isdisjoint, self._rows))


def _own(file: Input, relatives: Relatives) -> Iterator[Checkpoint]:
    return (load for load in relatives.loads if load.source == file.name or load.head == file.head.digest)
