"""A load with `{name}` in its table: each file, member or sheet goes into a table of its own, as a load of its own."""

import re
import time
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from ladle.destinations import destination_class
from ladle.destinations.address import Address
from ladle.destinations.sql.destination import SqlDestination
from ladle.errors import ConnectionLost, LadleError, Refused, SourceError, Stopped, UsageError
from ladle.load.outcomes import not_loaded
from ladle.messages import Option, Text, Value, Way
from ladle.options import Options
from ladle.read.input import LiveSource
from ladle.read.parts import Part, columns_among, may_hold_several, parts_of
from ladle.report import PLACEHOLDER, Counts, FileSummary, Progress, Summary, Watcher
from ladle.schema.names import fold, loosely, shorten
from ladle.sources import Source
from ladle.sources.finding import MAX_FILES
from ladle.sources.naming import series_of
from ladle.sources.spool import SharedSpools

_MAX_NAME_BYTES = 63
"""PostgreSQL's limit, which is the lowest."""
_MAX_NOTES = 50
_UNFIT_IN_A_NAME = re.compile(r"""[."`{}\x00-\x1f\x7f]""")
"""A dot or a quote would let a file's name choose the schema."""


class Target(NamedTuple):
    """A table and what goes into it. It has several parts only from a series of files, such as nightly archives."""

    parts: Sequence[Part]
    options: Options

    @property
    def table(self) -> str:
        return self.options.table or ""

    @property
    def sources(self) -> list[Source]:
        return [part.source for part in self.parts]

    def check(self) -> None:
        """Raise if the parts cannot be loaded, or merely have the same name."""
        first, *others = self.parts
        for other in others:
            is_series = series_of(first.source.filename) == series_of(other.source.filename)
            if not (is_series and first.path and other.path and first.sheet == other.sheet):
                raise self._same_name(first, other)
        files = dict[str, Part]()
        for part in self.parts:
            if (earlier := files.setdefault(part.source.name, part)) is not part:
                raise self._same_name(earlier, part)
        if self.options.is_whole or not others:  # otherwise the load reports it, and loads the other files
            for error in filter(None, (part.error for part in self.parts)):
                raise error

    def columns_among(self, names: Set[str]) -> set[str] | None:
        """Return those of the loose names that stand for its columns, or None if a part cannot be read."""
        try:
            own = set[str]().union(*(columns_among(source, self.options, names) for source in self.sources))
        except (SourceError, UsageError):  # its load says why
            return None
        pairs = ({loosely(old), loosely(new)} for old, new in self.options.rename.items())
        return own.union(*(pair for pair in pairs if pair & own))

    def _same_name(self, *parts: Part) -> Refused:
        one, other = (f"{part.source.name} ({part.path})" if part.path else part.source.name for part in parts)
        return Refused(
            f"{one} and {other} would both go into {self.table}, so neither was loaded. Rename one, or load each by"
            " itself and name its ",
            Way("table"),
            ".",
        )


class Split(NamedTuple):
    targets: list[Target]
    unopened: list[tuple[Source, SourceError]]


def split(sources: Sequence[Source], options: Options, address: Address | None = None) -> Split:
    """Find the tables that the files hold."""
    template = _checked_template(sources, options, address)
    tables, unopened, count = dict[str, tuple[str, list[Part]]](), [], 0
    is_alone, unpacked = len(sources) == 1 and not sources[0].listed, SharedSpools()
    for source in sources:
        try:
            for part in parts_of(source, options, unpacked, is_alone=is_alone):
                if (count := count + 1) > MAX_FILES:
                    raise UsageError(
                        f"With {source.name}, this load has more than {MAX_FILES:,} files, members and sheets, the most"
                        " that one can take. Load them in parts, with a narrower glob or ",
                        Way("member"),
                        ".",
                    )
                table = _table_name(template, part.name)
                tables.setdefault(fold(table), (table, []))[1].append(part)
        except SourceError as error:
            # No table may be replaced without the rows that this file may hold for it.
            if is_alone or (options.is_whole and may_hold_several(source.filename) and _has_series(source, sources)):
                raise
            unopened.append((source, error))
    targets = [
        Target(parts, replace(options, table=table, sheet=parts[0].sheet or options.sheet))
        for table, parts in tables.values()
    ]
    return Split(_with_own_columns(targets, options), unopened)


def _with_own_columns(targets: list[Target], options: Options) -> list[Target]:
    """Leave out of each table's options the columns that only other tables have. One that none has is still a fault."""
    named = set(map(loosely, (*options.type, *options.exclude, *options.rename, *options.rename.values())))
    if not named or len(targets) < 2 or options.transform or options.batch_transform:
        return targets
    columns = [target.columns_among(named) for target in targets]
    known = set[str]().union(*filter(None, columns))
    return [
        target if own is None else target._replace(options=_without_columns(target.options, known - own))
        for target, own in zip(targets, columns, strict=True)
    ]


def _without_columns(options: Options, others: Set[str]) -> Options:
    return replace(
        options,
        type={name: kind for name, kind in options.type.items() if loosely(name) not in others},
        exclude=tuple(name for name in options.exclude if loosely(name) not in others),
        rename={old: new for old, new in options.rename.items() if loosely(old) not in others},
    )


def _has_series(source: Source, sources: Sequence[Source]) -> bool:
    series = series_of(source.filename)
    return any(other is not source and series_of(other.filename) == series for other in sources)


def _checked_template(sources: Sequence[Source], options: Options, address: Address | None) -> str:
    template = options.table or ""
    given = Option("table", template)
    if address and not issubclass(destination_class(address.kind), SqlDestination):
        raise UsageError(f"{address.shown} holds one table, and ", given, " makes several. Load into a database.")
    if "." in template.partition(PLACEHOLDER)[2]:
        raise UsageError(given, f" has {PLACEHOLDER} in the schema. Put it after the dot, as in raw.{PLACEHOLDER}.")
    if any(isinstance(source, LiveSource) for source in sources):
        raise UsageError(given, " is for files. For a table or a feed, write the name out.")
    return template


def _table_name(template: str, name: str) -> str:
    schema, dot, table = template.rpartition(".")
    name = _UNFIT_IN_A_NAME.sub("_", name).strip() or "_"
    return schema + dot + shorten(table.replace(PLACEHOLDER, name), _MAX_NAME_BYTES)


def load_per_table(
    sources: Sequence[Source],
    address: Address,
    options: Options,
    watcher: Watcher,
    load: Callable[[list[Source], Options, Watcher], Summary],
) -> Summary:
    """Call `load` for one table after another. One that fails lets the others load."""
    began, (targets, unopened) = time.monotonic(), split(sources, options, address)
    files = [not_loaded(source, error) for source, error in unopened]
    notes, drift, new_tables, overall = list[str](), list[str](), [], _Overall(watcher, len(targets))
    for target in targets:
        try:
            target.check()
            summary = load(target.sources, target.options, overall)
        except (Stopped, ConnectionLost):
            raise
        except LadleError as error:
            summary = Summary(address.shown, target.table, list(_failed(target, error)), 0)
        paths = {part.source.name: part.path for part in target.parts}
        files += [replace(file, table=target.table, part=file.part or paths.get(file.source)) for file in summary.files]
        notes = [*notes, *_left_out(target), *(Text(f"{target.table}: ", note) for note in summary.notes)]
        notes, drift = list(dict.fromkeys(notes))[:_MAX_NOTES], [*drift, *summary.drift][:_MAX_NOTES]
        if summary.new_columns:
            new_tables.append((target.table, summary.new_columns))
        overall.table_ended(summary.counts)
    seconds = time.monotonic() - began
    return Summary(address.shown, options.table or "", files, seconds, notes, drift, new_tables=new_tables)


def _failed(target: Target, error: LadleError) -> Iterator[FileSummary]:
    for part in target.parts:
        file = replace(not_loaded(part.source, error), part=part.path)
        yield file if len(target.parts) == 1 else replace(file, at_fault=False)


def _left_out(target: Target) -> Iterator[Text]:
    if hidden := (part := target.parts[0]).hidden_sheets:
        names = Value(", ".join(f"“{name}”" for name in hidden[:_MAX_NOTES]))
        yield Text(f"Hidden sheets of {part.source.name} are left out: ", names, ". ", Option("sheet"), " loads one.")


class _Overall(Watcher):
    """Passes on each table's progress as that of the whole load."""

    def __init__(self, watcher: Watcher, tables: int) -> None:
        self._watcher, self._counts = watcher, Counts()
        self._tables, self._done = tables, 0

    def table_ended(self, counts: Counts) -> None:
        self._counts, self._done = self._counts + counts, self._done + 1

    def progress(self, progress: Progress) -> None:
        share = (self._done + (progress.share or 0)) / self._tables
        left = progress.seconds_left if self._done == self._tables - 1 else None
        self._watcher.progress(replace(progress, counts=self._counts + progress.counts, share=share, seconds_left=left))

    def notice(self, message: str) -> None:
        self._watcher.notice(message)

    def should_stop(self) -> bool:
        return self._watcher.should_stop()
