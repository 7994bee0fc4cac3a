"""Writes surveyed files into the stage, in their order. It keeps what an earlier attempt staged by the same plan."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from ladle.checkpoints import Checkpoint, Route, digest_of
from ladle.destinations.base import Stage
from ladle.destinations.sql.merge import MergeStage
from ladle.formats.base import CUT
from ladle.load.bundle import MAX_BYTES, Bundle, in_bundles
from ladle.load.checkpointing import give_up
from ladle.load.context import LoadContext
from ladle.load.write import WriteLoop
from ladle.read.converter import BatchConverter
from ladle.read.input import Input
from ladle.report import Counts, Phase
from ladle.sources import Source


class Filler:
    converter: BatchConverter
    """The one that the stage is prepared for."""

    def __init__(self, context: LoadContext, stage: Stage | MergeStage, files: Mapping[str, Source]) -> None:
        """`files` are by the id of their checkpoint. The caller may add more."""
        self._context, self._stage, self._files = context, stage, files
        self._shape: tuple[object, ...] | None = None
        self._written = 0
        """How many of the files are in the stage."""
        self._first: Checkpoint | None = None
        """The first file's checkpoint as `prepare` left it, until that file is written."""

    def prepare(self, converter: BatchConverter) -> None:
        """Keep the stage if all that it holds came by this plan and in this order, and else start it anew."""
        context, ledger = self._context, self._context.ledger
        self.converter, self._shape, self._written = converter, _shape(converter), 0
        self._give_up_others()
        ids, begun, is_kept, whole, counts = list(self._files), 0, True, 0, Counts()
        for number, checkpoint in enumerate(ledger.get_all(ids)):
            self._first = self._first if number else checkpoint
            if checkpoint.stage or checkpoint.has_progress:
                begun, is_kept = number + 1, is_kept and checkpoint.stage == self._signature(ids, number)
            is_whole = checkpoint.stage and checkpoint.survey.done and checkpoint.position == checkpoint.survey.position
            if is_whole and whole == number < len(ids) - 1:  # the last is opened anyway, to report its progress
                whole, counts = whole + 1, counts + checkpoint.counts
        if begun and is_kept and self._stage.exists():
            self._written, context.tracker.staged_files = whole, counts
            return
        context.tracker.staged_files = Counts()
        # Two steps, since in some databases making a table commits by itself. Until the second, no load has a stage.
        if begun:
            with ledger.transaction():
                ledger.save_all(self._rewound(ledger.get_all(ids[:begun])))
        with ledger.transaction():
            self._stage.drop()
            self._stage.create(converter.columns, converter.key)
            first = ledger.get(ids[0]) if begun or not self._first else self._first
            self._first = ledger.save(self._marked(first, ids, 0))

    def write(self, file: Input) -> None:
        """Write the next file."""
        context, ids, number = self._context, list(self._files), self._written
        checkpoint = self._first if self._first and not number else context.ledger.get(ids[number])
        self._first = None
        if not checkpoint.stage:
            checkpoint = context.ledger.record(self._marked(checkpoint, ids, number))
        if checkpoint.survey.done:
            file.reject_unended_record(checkpoint.survey.position.cursor.state == CUT)
        loop = WriteLoop(context, file, self._stage.writer(self.converter.columns, self.converter.key))
        self._note_written(loop.run(checkpoint, self.converter, MergeStage.first_ordinal(number)))

    def fill(self, converter: BatchConverter) -> None:
        """Write all files that are not in the stage yet."""
        if _shape(converter) != self._shape:
            self.prepare(converter)
        self.converter = converter
        in_bundles(self._context, list(self._files.values())[self._written :], self._write_bundle, self._reopen)

    def keep_up(self, converter: BatchConverter, files: Sequence[Input], checkpoints: Sequence[Checkpoint]) -> None:
        """Write the last few files while they are open, if all before them are written by this plan."""
        if _shape(converter) == self._shape and self._written + len(files) == len(self._files):
            self._write_bundle(files, checkpoints)

    def is_little_behind(self, converter: BatchConverter) -> bool:
        """Return whether to `fill` now would cost little, should a later file change the plan."""
        first = self._written if _shape(converter) == self._shape else 0
        return sum(source.size or MAX_BYTES for source in islice(self._files.values(), first, None)) < MAX_BYTES // 2

    def _reopen(self, source: Source) -> None:
        with self._context.open(source) as file:
            self.write(file)

    def _write_bundle(self, files: Sequence[Input], checkpoints: Sequence[Checkpoint] = ()) -> int:
        context, ids, first = self._context, list(self._files), self._written
        bundle, stored = Bundle(context), checkpoints or context.ledger.get_all(ids[first : first + len(files)])
        for number, (file, checkpoint) in enumerate(zip(files, stored, strict=True), first):
            file.reject_unended_record(checkpoint.survey.position.cursor.state == CUT)
            if not (member := bundle.convert(file, self._marked(checkpoint, ids, number), self.converter)):
                break
            bundle.members.append(member)
        written = bundle.commit(self._stage.writer(self.converter.columns, self.converter.key), first)
        for file, checkpoint in zip(files, written, strict=False):
            context.tracker.reached(Phase.WRITING, file, checkpoint)
            self._note_written(checkpoint)
        return len(written)

    def _note_written(self, checkpoint: Checkpoint) -> None:
        self._written += 1
        self._context.tracker.staged_files += checkpoint.counts

    def _marked(self, checkpoint: Checkpoint, ids: Sequence[str], number: int) -> Checkpoint:
        return replace(checkpoint, stage=self._signature(ids, number), plan=self.converter.plan.outline())

    def _signature(self, ids: Sequence[str], number: int) -> str:
        """Return a digest of all that a file's staged rows depend on. Each vouches for the file before it."""
        return digest_of(*self._shape or (), ids[max(0, number - 1) : number + 1])

    def _rewound(self, checkpoints: Iterator[Checkpoint]) -> Iterator[Checkpoint]:
        for checkpoint in checkpoints:
            if checkpoint.counts.rejected:
                self._context.ledger.rejects.drop(checkpoint)
            yield checkpoint.rewound()

    def _give_up_others(self) -> None:
        context = self._context
        for other in context.ledger.unfinished():
            if other.route in (Route.CREATE, Route.MERGE) and other.id not in self._files:
                with context.ledger.transaction():
                    give_up(context.destination, other)
                if other.has_progress:
                    context.tracker.note(f"An unfinished load of {other.source} was given up; none of it was visible.")


def _shape(converter: BatchConverter) -> tuple[object, ...]:
    return converter.plan.outline(), converter.plan.columns, converter.key
