"""Reads inputs on several threads: it parses their chunks, transforms them and hands them on in order."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, TypeVar

import pyarrow as pa

from ladle.bounded import map_threads
from ladle.checkpoints import Position, digest_of
from ladle.errors import BadFile
from ladle.formats.base import Records
from ladle.formats.tags import Tag
from ladle.messages import Way
from ladle.options import COLUMNS, READING, USAGES, VALUES, Options
from ladle.read.budget import Budget, cores
from ladle.read.converter import Batch, BatchConverter
from ladle.read.cuts import Cuts, Recut, TooManyRows
from ladle.read.input import Input, InputChunk
from ladle.schema.columns import Column, Traits
from ladle.schema.convert import Rules
from ladle.schema.names import fold, loosely
from ladle.schema.origin import Origin
from ladle.schema.plan import Plan, Planner

T = TypeVar("T")
_CHUNKS_BETWEEN_RELEASES, _CHUNKS_BETWEEN_LOOKS = 40, 8
_BEARING_TABLE_OPTIONS = ("mode", "key", "newer_by", "within", "delete_missing", "delete_when")


class _Parsed(NamedTuple):
    records: Records
    start: Position
    end: Position


class BatchReader:
    """Reads by one set of options, for a destination with these traits. `check_stop` is called before each chunk."""

    def __init__(self, options: Options, traits: Traits, check_stop: Callable[[], None]) -> None:
        self.options, self.rules, self.transform = options, Rules(options, traits), None
        if given := options.transform or options.batch_transform:
            from ladle.read.transform import Transform

            self.transform = Transform.of(given, options)
        self._check_stop = check_stop
        self.origin_columns = set(options.origin_columns)
        """The columns that say where or when a row came from, and do not count when records are compared."""
        self._exports = set[str]()

    @cached_property
    def settings(self) -> str:
        """A digest of all that decides what becomes of a record."""
        given = {name: value for name, value in self.options.given().items() if not name.endswith("transform")}
        bearing = [
            (name, sorted(value.items()) if isinstance(value, dict) and name != "widths" else value)
            for name, value in sorted(given.items())
            if USAGES[name].group in (COLUMNS, READING, VALUES) or name in _BEARING_TABLE_OPTIONS
        ]
        return digest_of(bearing, self.transform and self.transform.digest)

    def planner(
        self, file: Input, table: str, existing: Sequence[Column] | None, remembered: Mapping[str, str]
    ) -> Planner:
        layout = file.layout
        separated = layout.comma_separated, layout.dialect.get("separator") == ";"
        has_parents = self.options.flatten and layout.keyed
        own = layout.declared if self.rules.traits.keeps_declared_types else {}
        declared = {} if self.transform else {**own, **file.declared}
        return Planner(
            self.rules,
            file.name,
            table,
            existing,
            remembered,
            layout.unnamed,
            *separated,
            has_parents,
            declared=declared,
            guesses_header=layout.guesses_header,
        )

    def find_derived_columns(self, file: Input) -> None:
        """Count among the origin columns those that the transform adds, such as the time of the load."""
        if self.transform and (records := file.first_records()):
            all_are_loaded = not self.options.exclude and self.options.new_columns != "ignore"
            self.origin_columns |= self.transform.derived_columns(records, all_are_loaded=all_are_loaded)

    def own_columns(self, plan: Plan) -> list[Column]:
        """Return the columns that hold the file's values, as against where those came from."""
        return [binding.column for binding in plan.bindings if binding.source not in self.origin_columns]

    def sampled_names(self, planner: Planner, names: Sequence[str]) -> dict[str, str]:
        """Return the file's own columns that are loaded, each with the name that it has in a sample.

        An export of rejects has none: it repeats an earlier file's records, and its tags tell which of them are in.
        """
        if planner.source in self._exports:
            return {}
        wanted = planner.wanted(name for name in names if name not in self.origin_columns)
        matched = planner.match(wanted)
        return {
            name: loosely(matched[name].name if name in matched else self.rules.traits.usable_name(target))
            for name, target in wanted.items()
            if name in matched or planner.existing is None or self.options.new_columns != "ignore"
        }

    def batches(
        self, file: Input, converter: BatchConverter, start: Position, load_id: str = "", chunk_bytes: int | None = None
    ) -> Generator[Batch, None, None]:
        """Yield the typed batches from `start` on. With `chunk_bytes`, read no further ahead than the next."""
        budget = file.budget()._replace(batch_bytes=chunk_bytes, parsers=1) if chunk_bytes else file.budget()
        with closing(self.map(converter.batch, file, start, budget, load_id)) as groups:
            for batches, _ in groups:
                yield from batches

    def map(
        self, function: Callable[[Records, Position], T], file: Input, start: Position, budget: Budget, load_id: str
    ) -> Generator[tuple[Iterator[T], bool], None, None]:
        """Apply a function to each chunk's records and end.

        The results come in groups, each with whether its chunks are so large that only one may be in flight.
        """

        def goes_alone(chunk: InputChunk) -> bool:
            self._check_stop()
            budget.admit(chunk.size, file.name, chunk.start.cursor.line)
            return budget.goes_alone(chunk.size * chunk.copies)

        def finish(records: Records, end: Position) -> T:
            return function(self._with_origins(self._with_tags(records, file), file, load_id), end)

        cuts = Cuts(file, start, budget.batch_bytes)
        while cuts.is_due:
            with closing(cuts.chunks()) as chunks:
                for alone, group in groupby(chunks, goes_alone):
                    released = _releasing_memory(group, budget, every=1 if alone else _CHUNKS_BETWEEN_RELEASES)
                    each = self._each(file, released, finish, 1 if alone else budget.parsers)
                    with closing(cuts.until_recut(each)) as results:
                        yield results, alone
                    if cuts.is_due:
                        break

    def _each(
        self, file: Input, chunks: Iterator[InputChunk], finish: Callable[[Records, Position], T], limit: int
    ) -> Generator[T, None, None]:
        if not (transform := self.transform):
            each = map if limit == 1 else partial(map_threads, limit=limit, workers=min(limit, cores()))
            yield from each(lambda chunk: finish(chunk.parse(), chunk.end), chunks)
        elif transform.by_batch:  # converting may call it again, to find a reject's line
            yield from map_threads(
                lambda chunk: finish(transform.apply(chunk.parse()), chunk.end), chunks, limit=limit, workers=1
            )
        else:  # cutting JSON holds the interpreter as the transform does, so they share this thread and never contend

            def parse(chunk: InputChunk) -> _Parsed:
                return _Parsed(self._with_tags(chunk.parse(), file), chunk.start, chunk.end)

            def change(parsed: _Parsed) -> T:
                try:
                    return finish(transform.apply(parsed.records), parsed.end)
                except TooManyRows as error:
                    raise Recut(parsed.start, error.records / len(parsed.records.rows)) from None

            with closing(map_threads(parse, chunks, limit=limit, workers=1)) as parsed:
                yield from map(change, parsed)

    def _with_tags(self, records: Records, file: Input) -> Records:
        """Read the tags from the records' text, which a transform leaves as it is."""
        if not file.layout.is_tagged:
            return records
        if (column := self.options.file_column) and fold(column) in map(fold, self.options.within):
            raise BadFile(
                f"{file.name} holds fixed rejects, which would take the place of all rows of their file. Load it with ",
                Way("mode", "append"),
                ".",
            )
        self._exports.add(file.name)
        found = (Tag.find(records.locations.raw(row)) for row in range(len(records.rows)))
        return replace(records, tags={row: tag for row, tag in enumerate(found) if tag})

    def _with_origins(self, records: Records, file: Input, load_id: str) -> Records:
        """Add the columns that tell each row's file, line and load, as far as they are asked for."""
        options, rows = self.options, records.rows

        def original(own: pa.Array, part: Callable[[Tag], object]) -> pa.Array:
            if not (tags := records.tags):
                return own
            return pa.array([part(tags[at]) if at in tags else value for at, value in enumerate(own.to_pylist())])

        origins: list[tuple[str | None, Callable[[], pa.Array]]] = [
            (options.file_column, lambda: original(pa.repeat(file.name, len(records.rows)), attrgetter("source"))),
            (options.line_column, lambda: original(records.locations.lines(), attrgetter("line"))),
            (options.load_column, lambda: pa.repeat(load_id, len(records.rows))),
        ]
        for name, make in origins:
            if name and fold(name) in map(fold, rows.schema.names):
                raise BadFile(f"{file.name} already has a column {name}. Give the added column another name.")
            if name and rows.num_columns:
                rows = rows.append_column(Origin.LITERAL.field(name).with_type((values := make()).type), values)
        return replace(records, rows=rows)


def _releasing_memory(chunks: Iterator[InputChunk], budget: Budget, every: int) -> Iterator[InputChunk]:
    """Give freed memory back to the system every few chunks, or the peak would creep up on a long load."""
    while True:  # ends with the chunks
        for pool in (pa.default_memory_pool(), pa.system_memory_pool()):
            pool.release_unused()
        for number in range(1, every + 1):
            try:
                yield next(chunks)
            except StopIteration:
                return
            if not number % _CHUNKS_BETWEEN_LOOKS and budget.is_used_up():
                break
