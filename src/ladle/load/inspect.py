"""The survey of a load, with nothing written: how a file is read, and what a load would do."""

import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from ladle.checkpoints import Position, Route, Survey
from ladle.destinations import connect, destination_class
from ladle.destinations.base import Table
from ladle.destinations.locate import locate
from ladle.errors import BadFile, Refused, SourceError, UsageError
from ladle.formats.base import CUT
from ladle.load import refusals
from ladle.load.checkpointing import loaded_files
from ladle.load.comparison import Comparison
from ladle.load.context import LoadContext
from ladle.load.direct import converter_for
from ladle.load.forecast import Forecast, Part
from ladle.load.identity import Done, Resume, Start
from ladle.load.ordering import UpsertOrder
from ladle.load.output import already_written
from ladle.load.per_table import Split, split
from ladle.load.run import route_for, table_name
from ladle.load.storage import TableStorage
from ladle.load.tracker import Tracker
from ladle.messages import Text
from ladle.options import Options
from ladle.read.batches import BatchReader
from ladle.read.converter import BatchConverter
from ladle.read.input import Input
from ladle.read.opening import RESIDENT_BYTES, Found, finding, open_input
from ladle.read.survey import check_bad_records, survey
from ladle.report import Counts, Watcher, is_template
from ladle.schema.columns import Column
from ladle.schema.convert import as_strings
from ladle.schema.plan import Planner
from ladle.sources import STDIN, Source
from ladle.units import KB, counted

_PREVIEW_CHUNK_BYTES, _MAX_PREVIEW_CHUNKS, _MAX_PREVIEW_LENGTH = 64 * KB, 100, 200


@dataclass(frozen=True)
class InspectedColumn:
    source: str
    name: str
    type: str
    reason: str


@dataclass(frozen=True)
class Inspection:
    source: str
    size: int | None
    layout: Mapping[str, str]
    rows: int
    bad_records: int
    first_reject: str
    columns: Sequence[InspectedColumn]
    first_rows: Sequence[Sequence[str | None]]
    create_table: str | None
    """None where the table exists."""
    notes: Sequence[str]
    would: str | None
    """What a load would do, given a destination."""
    refused: bool
    inserted: int | None = None
    """This and the next three are what the load would report, if that is known. The last file has those of all."""
    updated: int | None = None
    unchanged: int | None = None
    deleted: int | None = None


@dataclass(frozen=True)
class _Inspector:
    reader: BatchReader
    tracker: Tracker
    table_name: str
    definition: Callable[[Sequence[Column], Sequence[str]], str | None]
    preview_rows: int
    forecast: Forecast
    context: LoadContext | None = None
    """None unless the destination exists."""
    max_chunks: int | None = None

    def inspect_all(self, sources: Sequence[Source], has_dest: bool) -> Iterator[Inspection]:
        options, loaded, is_refused = self.reader.options, self._loaded(sources), False
        for source in sources:
            found = self._inspect(source, has_dest, loaded.get(source))
            is_refused |= found.refused and (len(sources) == 1 or options.is_whole or options.atomic)
            is_last = source is sources[-1]
            yield self._with_counts(found, len(sources)) if is_last and has_dest and not is_refused else found

    def _loaded(self, sources: Sequence[Source]) -> dict[Source, Done]:
        """Return the files of a folder that a load would pass over unread."""
        if not (context := self.context) or not context.ledger.tables.exist():
            return {}
        if context.destination.address.output:
            return already_written(context, sources)
        loaded = dict(loaded_files(context, sources))
        reads_all = context.options.replaces_all and max(len(sources), context.ledger.count_finished()) > len(loaded)
        return {} if reads_all else loaded

    def _with_counts(self, found: Inspection, files: int) -> Inspection:
        try:
            counts = self.forecast.counts()
        except (BadFile, Refused) as refusal:
            return replace(found, would=Text("refuse: ", refusal.message), refused=True)
        if counts is None:
            return found
        figures = {name: getattr(counts, name) for name in ("inserted", "updated", "unchanged", "deleted")}
        listed = ", ".join(f"{rows:,} {name}" for name, rows in figures.items())
        if files > 1:
            found = replace(found, would=Text(found.would or "", f" All {files:,} files together: {listed}."))
        elif counts != Counts() and not (found.create_table and counts.inserted == found.rows):
            found = replace(found, would=f"{(found.would or '').removesuffix('.')}: {listed}.")
        return replace(found, **figures)

    def _inspect(self, source: Source, has_dest: bool, loaded: Done | None) -> Inspection:
        context, reader = self.context, self.reader
        opened = (
            context.open(source)
            if context
            else open_input(source, reader.options, RESIDENT_BYTES, self.tracker.comparing)
        )
        with opened as file:
            table = context.destination.describe() if context else None
            planner, comparison = self._compare(file, table)
            state = Survey(Position())
            with closing(survey(reader, file, state, planner, comparison.samples if comparison else {})) as states:
                for state in islice(states, self.max_chunks):
                    self.tracker.surveying(file, state.position)
            try:
                would, refused = self._would(file, table, comparison, planner, state, loaded), False
            except (BadFile, Refused) as refusal:
                would, refused = Text("refuse: ", refusal.message), True
                planner = replace(planner, existing=None)
            plan = planner.plan(state.evidence)
            key = planner.key(plan) if plan.bindings else []
            return Inspection(
                source=file.name,
                size=source.size,
                layout=file.describe(),
                rows=state.rows,
                bad_records=state.bad_records,
                first_reject=state.first_reject,
                columns=[
                    InspectedColumn(bound.source, bound.column.name, bound.found or bound.column.declared, bound.reason)
                    for bound in plan.bindings
                ],
                first_rows=list(islice(self._preview(file, BatchConverter(planner, plan, key)), self.preview_rows)),
                create_table=None if table else self.definition(plan.columns, key),
                notes=[*file.layout.notes, *plan.notes],
                would=would if has_dest or refused else None,
                refused=refused,
            )

    def _compare(self, file: Input, table: Table | None) -> tuple[Planner, Comparison | None]:
        if not (context := self.context):
            return self.reader.planner(file, self.table_name, None, {}), None
        if not context.ledger.tables.exist():
            return context.planner(file, table, {}), None
        is_empty = bool(table) and not context.destination.has_rows()
        comparison = Comparison(context, file, table, route_for(table, context.options), is_empty=is_empty)
        return context.planner(file, table, context.remembered_styles([file.name]) if table else {}), comparison

    def _would(
        self,
        file: Input,
        table: Table | None,
        comparison: Comparison | None,
        planner: Planner,
        state: Survey,
        loaded: Done | None,
    ) -> str:
        """Say what a load would do with the file and add it to the forecast, or raise what the load would raise."""
        context, options, part = self.context, self.reader.options, Part(file.beginning, state)
        plan = planner.plan(state.evidence)
        verdict = loaded or (comparison.verdict() if comparison else None)
        if table and isinstance(verdict, Done):
            before = f"do nothing: this was loaded into {self.table_name} before, as {verdict.checkpoint.source}"
            if not options.within:
                return f"{before}."
            self.forecast.add(file.source, part._replace(is_taken=False), planner)
            return f"{before}. It goes in again if it shares a value of {', '.join(options.within)} with a new file."
        check_bad_records(file.name, replace(state, done=True), options)
        if plan.bindings:
            for find_columns in (planner.key, planner.version, planner.within):
                find_columns(plan)
        if options.delete_when and state.evidence:
            planner.marker(state.evidence, is_required=not file.layout.keyed)
        if context and table:
            converter_for(context, table, planner, plan)
        rows = counted(state.rows, "row")
        if isinstance(verdict, Resume) and (begun := verdict.checkpoint).has_progress:
            is_partly_in = begun.route is Route.DIRECT
            part = Part(begun.position, state, before=begun.counts) if is_partly_in else Part(begun.start, state)
            would = (
                f"resume at line {begun.position.cursor.line:,}, with {counted(begun.counts.written, 'row')} written."
            )
        elif not (context and table):
            would = f"create {self.table_name}, with {rows}."
        else:
            if isinstance(verdict, Start) and verdict.after:
                part = Part(verdict.after.position, state)
                rows = f"the rows from line {part.start.cursor.line:,} on"
            elif comparison and state.sample:
                comparison.verdict(comparison.contents(planner, state, state.sample))
            if options.is_whole or options.delete_when:
                context.destination.merge_stage().check_deletes()
                if options.is_whole and state.position.cursor.state == CUT:
                    raise refusals.cut(file.name, self.table_name)
            would = _action(options, rows, self.table_name, [] if table.is_schemaless else plan.new_columns)
        self.forecast.add(file.source, part, planner)
        return would

    def _preview(self, file: Input, converter: BatchConverter) -> Iterator[list[str | None]]:
        with closing(self.reader.batches(file, converter, Position(), chunk_bytes=_PREVIEW_CHUNK_BYTES)) as batches:
            for batch in islice(batches, _MAX_PREVIEW_CHUNKS):
                for row in range(len(batch.values)):
                    texts = (as_strings(column.slice(row, 1))[0].as_py() for column in batch.values.columns)
                    yield [text and text[:_MAX_PREVIEW_LENGTH] for text in texts]


def _action(options: Options, rows: str, table: str, new_columns: Sequence[Column]) -> str:
    within, adding = ", ".join(options.within), ", ".join(column.name for column in new_columns)
    actions = {
        "append": f"append {rows} to {table}",
        "add-missing": f"add those of these {rows} that are missing to {table}",
        "upsert": f"upsert {rows} into {table}",
        "replace": f"put {rows} in place of those in {table} with the same {within}"
        if within
        else f"leave just these {rows} in {table}",
    }
    clauses = [
        actions[options.mode],
        options.newer_by and f"unless a row has a higher {options.newer_by}",
        *(f"deleting the keys of records whose {name} is {value}" for name, value in options.delete_when.items()),
        options.delete_missing and "deleting the keys that the input lacks",
        adding and f"adding {adding}",
    ]
    return ", ".join(clause for clause in clauses if clause) + "."


def _per_table(tables: Split, inspect_one: Callable[..., Iterator[Inspection]]) -> Iterator[Inspection]:
    """As in a load, a table that fails lets the others have their turn. The first failure is raised at the end."""
    failure: Exception | None = next((error for _, error in tables.unopened), None)
    for target in tables.targets:
        paths = {part.source.name: part.path for part in target.parts}
        try:
            target.check()
            for found in inspect_one(Found(target.sources), options=target.options):
                place = {"part": path} if (path := paths.get(found.source)) else {}
                yield replace(found, layout={"table": target.table, **place, **found.layout})
        except (SourceError, Refused, UsageError) as error:
            failure = failure or error
    if failure:
        raise failure


def inspect(
    name: str | Sequence[str] | Found,
    dest: str | None,
    options: Options,
    watcher: Watcher,
    rows: int = 5,
    *,
    max_chunks: int | None = None,
) -> Iterator[Inspection]:
    """Inspect each file that the names stand for.

    With no destination, the types are those for SQLite, and `max_chunks` limits the survey to a file's top.
    """
    names = [name] if isinstance(name, str) else name
    address, options = locate(dest, options) if dest else (None, options)
    tracker = Tracker(watcher)
    kind = destination_class(address.kind if address else "sqlite")
    reader = BatchReader(options, kind.traits, tracker.check_stop)
    if address:
        address.check_table(options.table)
    with finding(names, options) as list_sources:
        sources = list_sources()
        if is_template(options.table):
            each = partial(inspect, dest=dest, watcher=watcher, rows=rows, max_chunks=max_chunks)
            yield from _per_table(split(sources, options, address), each)
            return
        is_named = dest or (names != [STDIN] and not sources[0].listed)
        table = table_name(names, sources, options) if is_named else options.table or "data"
        if not address or (address.path and not address.path.exists()):  # connecting would create the file
            definition, forecast = partial(kind.offline_definition, table), Forecast(options, tracker, table, None)
            inspector = _Inspector(reader, tracker, table, definition, rows, forecast, max_chunks=max_chunks)
            yield from inspector.inspect_all(sources, bool(dest))
            return
        with connect(address, table, options, tracker.waiting, f"inspect-{secrets.token_hex(4)}") as destination:
            is_ordered = options.mode == "upsert" and not options.is_whole and destination.ledger.tables.exist()
            storage = TableStorage(destination)
            order = UpsertOrder(
                destination.ledger, reader, sources if is_ordered and storage.current is not None else ()
            )
            is_alone, existing = len(sources) == 1 and not sources[0].listed, destination.describe()
            context = LoadContext(destination, reader, tracker, storage, order, "inspect", "", is_alone, found=existing)
            forecast = Forecast(options, tracker, context.table, context)
            inspector = _Inspector(reader, tracker, context.table, destination.definition, rows, forecast, context)
            yield from inspector.inspect_all(sources, has_dest=True)
