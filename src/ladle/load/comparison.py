"""Gathers what `identity.decide` needs to know of a file: from the ledger, the file's survey and the table."""

from collections import deque
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from ladle.checkpoints import Position, Sample
from ladle.checkpoints.checkpoint import (
    HEAD_RECORDS,
    LOST,
    UNSURE,
    Checkpoint,
    Match,
    Route,
    Status,
    Survey,
    name_of,
    timestamp,
)
from ladle.destinations.base import Table
from ladle.destinations.ledger import MAX_RECENT
from ladle.destinations.ledger.relatives import Relatives, Traces, find_relatives
from ladle.formats.base import UNENDED
from ladle.load import drift, lookup, refusals
from ladle.load.context import LoadContext
from ladle.load.identity import Candidate, Contents, Done, Earlier, Resume, Start, decide, expects_line_break
from ladle.load.lookup import Found
from ladle.messages import Way
from ladle.read.input import Input
from ladle.read.survey import survey
from ladle.schema.columns import Column, Kind
from ladle.schema.names import loosely
from ladle.schema.plan import Plan, Planner
from ladle.sources.naming import base_name


class EarlierFiles:
    """The surveyed files that come earlier in the same load, and are not in the table yet. They count as loaded."""

    def __init__(self, ids: Container[str] = ()) -> None:
        self.ids = ids
        self.latest = deque[Checkpoint](maxlen=MAX_RECENT)
        self.cut = deque[Checkpoint](maxlen=MAX_RECENT)
        """Those that may have been cut in the last record of their head, so that a whole copy has another head."""

    def add(self, checkpoint: Checkpoint) -> None:
        self.latest.append(finished := as_if_finished(checkpoint))
        if checkpoint.survey.rows == HEAD_RECORDS and finished.position.cursor.state == UNENDED:
            self.cut.append(finished)


def relatives_of(context: LoadContext, files: Sequence[Input]) -> Iterator[Relatives]:
    traces = [Traces(file.head.digest, file.name, _name(file), file.source.size) for file in files]
    return find_relatives(context.ledger, traces, context.reader.settings)


class Comparison:
    """One file beside the table's earlier loads. Only `save_findings` writes."""

    has_searched_table = False

    def __init__(
        self,
        context: LoadContext,
        file: Input,
        table: Table | None,
        route: Route,
        group: str = "",
        earlier: EarlierFiles | None = None,
        relatives: Relatives | None = None,
        is_empty: bool = False,
    ) -> None:
        """`is_empty` is for a caller that may not note in the ledger that the table is empty."""
        earlier, relatives = earlier or EarlierFiles(), relatives or next(relatives_of(context, [file]))
        self.context, self.file, self.table, self.is_staged = context, file, table, earlier.ids.__contains__
        self.serial, self._namesakes, self._staged = relatives.serial, relatives.namesakes, list(earlier.latest)
        self._is_empty = is_empty
        self._storages: dict[str, str] = {}
        """What has been found out about the rows of loads from before the table was rebuilt."""
        source = file.source
        self.candidate = Candidate(
            source=source.name,
            name=_name(file),
            version=source.version,
            head=file.head.digest,
            table=context.table,
            route=route,
            appendable=file.layout.appendable,
            is_live=file.is_live,
            listed=source.listed,
            alone=context.is_alone,
            forceable=not source.listed and not context.restores,
            can_merge=context.destination.can_merge,
            settings=context.reader.settings,
            run=context.run,
            group=group,
            owner=context.owner,
            overwritten=context.order.is_overwritten(source),
            staged_with=earlier.ids,
        )
        context.reader.find_derived_columns(file)
        self._earlier = self._compare(relatives.loads, earlier.cut)
        self._recent = self._read_recent()
        file.reject_unended_record(expects_line_break(self._recent, context.options))

    @property
    def samples(self) -> Mapping[str, Sample]:
        """The samples that the survey has to look out for, by their load's id."""
        return self._samples_of(self._recent)

    def verdict(self, contents: Contents | None = None) -> Resume | Start | Done:
        """Decide, and announce the drift of the attempts that this one continues or takes the place of."""
        verdict = decide(self.candidate._replace(contents=contents), self._earlier, self.context.options)
        for attempt in _interrupted(verdict):
            drift.recall(self.context, self.table, attempt)
        return verdict

    def save_findings(self) -> None:
        """Note in the ledger which rows a search has found again. For others the table is searched each time."""
        storage = self.context.storage
        if found := [load_id for load_id, where in self._storages.items() if where == (storage.current or "")]:
            storage.save_found(found)

    def contents(self, planner: Planner, state: Survey, sample: Sample, own: Checkpoint | None = None) -> Contents:
        """Gather the facts that the survey of the whole file adds. `own` is the file's checkpoint."""
        reader, options, start = self.context.reader, self.context.options, own.start if own else Position()
        recent = [load for load in self._read_recent() if not own or load.id != own.id]
        samples = self._samples_of(recent)
        if sample.records and not samples.keys() <= set(sample.probed):  # a load came in while the file was read
            [state] = deque(survey(reader, self.file, Survey(start), planner, samples), maxlen=1)
            sample = state.sample or sample
        given = {*reader.sampled_names(planner, list(state.evidence)).values()}
        given.update(map(loosely, (*reader.origin_columns, *options.exclude, *state.evidence)))
        given.update(map(loosely, planner.without_parents(state.evidence)))
        if not self.table:
            return Contents(sample, recent, {name for load in self._staged for name in load.filled} - given)
        if options.widen and self.context.order.is_late(self.file.source):
            self._check_comparable(planner.plan(state.evidence))
        columns = {loosely(column.name) for column in self.table.columns}
        may_overlap = columns and options.mode == "append" and options.identity != "name" and not start.offset
        planner = replace(planner, existing=planner.existing and _as_they_are(planner.existing))
        found = lookup.found_in_table(self.context, self.file, planner, state, sample, recent) if may_overlap else []
        self.has_searched_table = bool(found)
        return Contents(sample, recent, columns - given, found)

    def _check_comparable(self, plan: Plan) -> None:
        """A late file is compared with the table before that is altered, and text cannot be compared with numbers."""
        for old, new in plan.widened:
            if new.kind is Kind.TEXT and old.kind is not Kind.TEXT:
                raise refusals.UnfitFile(
                    f"{self.file.name} sorts before a file that is already applied, and would make {old.name} text, so "
                    "there is no telling whether it would undo newer rows. Say which record wins, with ",
                    Way("newer_by"),
                    " or ",
                    Way("order", "arrival"),
                    ".",
                )

    def _samples_of(self, loads: Sequence[Checkpoint]) -> dict[str, Sample]:
        compared = loads if self.context.options.mode == "append" else ()
        return {load.id: load.sample for load in compared if load.sample and load.is_in_table}

    def _compare(self, stored: Sequence[Checkpoint], cut: Iterable[Checkpoint]) -> Earlier:
        file = self.file
        if not self.table:  # the loads of a table that is gone say nothing
            stored = [load for load in stored if load.route is Route.CREATE and load.status is Status.OPEN]
        related = _distinct([*(as_if_finished(load) if self.is_staged(load.id) else load for load in stored), *cut])
        compared = file.compare([load for load in related if _is_same_part(load, file)])
        if doubted := [load for load, match in compared if match is not Match.DIFFERENT and self._needs_search(load)]:
            self._storages = dict.fromkeys((load.id for load in doubted), self._search(doubted))
        return [(self._as_found(load), match) for load, match in compared]

    def _needs_search(self, load: Checkpoint) -> bool:
        """The table has to be searched for a load's rows if it was rebuilt, or if `again` asks for missing ones."""
        storage, options = self.context.storage, self.context.options
        if options.drained or options.is_whole or self._is_empty or self.is_staged(load.id):
            return False
        if not load.has_rows or load.is_lost:
            return False
        if load.storage not in (None, storage.current):
            return True
        is_asked = options.again and options.mode != "upsert" and not self.candidate.forceable
        return is_asked and load.status is Status.FINISHED and storage.lacks_rows

    def _search(self, loads: Sequence[Checkpoint]) -> str:
        """Return the storage that the rows of this file's earlier loads are in."""
        context, storage = self.context, self.context.storage.current
        assert self.table and storage is not None
        latest = max(loads, key=lambda load: load.position.offset)
        found = lookup.search(context, self.file, replace(self.table, columns=_as_they_are(self.table.columns)), latest)
        # Later files of an upsert change all but the keys. Other options may give other values.
        is_there = found is Found.ALL or (found is Found.SOME and context.options.mode == "upsert")
        is_gone = found is Found.NONE and (latest.settings == context.reader.settings or latest.storage != storage)
        context.storage.note_search(latest.storage or "", is_there)
        return storage if is_there else LOST if is_gone else UNSURE

    def _as_found(self, load: Checkpoint) -> Checkpoint:
        if self.context.options.drained or self.is_staged(load.id):
            return replace(load, storage=self.context.storage.current)
        if self._is_empty and load.has_rows:
            return replace(load, storage=LOST)
        return replace(load, storage=self._storages[load.id]) if load.id in self._storages else load

    def _read_recent(self) -> list[Checkpoint]:
        stored = _distinct([*self.context.ledger.recent(), *self._namesakes]) if self.table else []
        return [*reversed(self._staged), *map(self._as_found, stored)]


def _name(file: Input) -> str:
    return name_of(base_name(file.source.filename), file.partition)


def _distinct(loads: Iterable[Checkpoint]) -> list[Checkpoint]:
    first: dict[str, Checkpoint] = {}
    for load in loads:
        first.setdefault(load.id, load)
    return list(first.values())


def _interrupted(verdict: Resume | Start | Done) -> Sequence[Checkpoint]:
    if isinstance(verdict, Start):
        return verdict.give_up
    return [verdict.checkpoint] if isinstance(verdict, Resume) or verdict.ours else []


def _as_they_are(columns: Sequence[Column]) -> list[Column]:
    """Return the columns with no wider types, for a search of the table before it is altered."""
    return [replace(column, wider=()) if column.wider else column for column in columns]


def as_if_finished(staged: Checkpoint) -> Checkpoint:
    """Return a staged file's checkpoint as its survey says that it will end."""
    survey, now = replace(staged.survey, evidence={}), timestamp(datetime.now(UTC))
    counts = replace(staged.counts, written=survey.rows, rejected=survey.bad_records)
    ended = replace(staged, status=Status.FINISHED, survey=survey, position=survey.position, counts=counts)
    return replace(ended, run="", owner="", updated_at=now)


def _is_same_part(load: Checkpoint, file: Input) -> bool:
    """Another partition, sheet or key is other content, even in the same bytes. So is another member at one path."""
    if load.partition != file.partition and load.source != file.name:
        return False
    if load.part == file.part or not (load.part and file.part):
        return True
    return load.source != file.name and not file.layout.part
