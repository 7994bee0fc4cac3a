"""A table as an input. A cursor counts rows, and its state is a bookmark."""

import json
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

import msgspec

from ladle.checkpoints import Checkpoint, Match, Position, Status, digest_of
from ladle.destinations.base import Table, TableVersion
from ladle.destinations.sql.source import Query, chained
from ladle.errors import ConnectionLost, DestinationError, Refused, SourceError
from ladle.formats.base import Cursor, Layout
from ladle.messages import Message, Option, Text, Way
from ladle.options import Options
from ladle.read.budget import Budget
from ladle.read.input import Input, InputChunk
from ladle.read.live import LiveInput
from ladle.read.table.bookmarks import MAX_TIES, Bookmark, Stretch, is_future
from ladle.read.table.paging import Page, Pager, Place
from ladle.read.table.read_ahead import read_ahead
from ladle.read.table.records import PageParser
from ladle.read.table.source import TableSource, as_source_errors, named_columns, read_columns
from ladle.read.table.stripes import Stripes
from ladle.units import KB, MB

_PEEK_BYTES = 64 * KB
_MAX_CHUNKS_IN_FLIGHT = 32
_KEPT_BYTES = 56 * MB
"""For the supervisor and the batches, before any memory is spare."""
_MAX_SPARE_BYTES = 64 * MB
_MAX_PAGE_BYTES = 4 * MB
"""A server takes longer for each row of a larger page."""


class _TableLayout(Layout):
    fixed_columns = appendable = True


class TableInput(LiveInput):
    def __init__(
        self, source: TableSource, options: Options, resident_bytes: int, reading: Callable[[Input], None]
    ) -> None:
        super().__init__(source, options, resident_bytes, reading)
        self.layout, self._table, self._order, self._done_bytes = _TableLayout(), source.table, source.order, 0
        self._recent = deque[tuple[Position, Page]](maxlen=0)
        with as_source_errors(), ExitStack() as stack:
            self._database = stack.enter_context(closing(source.connect()))
            table = source.describe(self._database)
            self._columns = read_columns(table, options)
            self._pager = Pager(self._database, table.name, list(self._columns.values()), source.order, self.name)
            self._version = self._read_version()
            self.layout.notes = list(self._notes(table))
            self._open = stack.pop_all()
        shown = f"{self.name} in the order of {', '.join(source.order.names)}"
        self._parser = PageParser(self._database, self._columns, list(named_columns(table)), shown)
        self.declared = {name: self._database.declared(column) for name, column in self._columns.items()}

    def _notes(self, table: Table) -> Iterator[str]:
        if self._database.hides_rows(table):
            yield f"Row security is on for {self.name}, so only the rows that this user may see are read."
        if self._options.since and is_future(self._pager.highest()):
            self._refuse_an_append()
            yield Text(self._ahead, ", so each later run has to read all rows.")

    @property
    def _ahead(self) -> Message:
        return Message(f"{self.name} has a date in the future in its column of ", Option("since"))

    def _refuse_an_append(self) -> None:
        if self._options.mode == "append":
            raise Refused(
                self._ahead,
                ", so a later append would miss the rows before it. Fix that date, or use ",
                Way("mode", "add-missing"),
                " with ",
                Option("key"),
                ".",
            )

    def _read_version(self) -> TableVersion | None:
        found = self._database.catalog.version(self._table)
        return found and found._replace(columns=digest_of(found.columns))

    def _is_rebuilt_since(self, version: TableVersion | None) -> bool:
        """Return whether the table may have been truncated or made anew between that version and this reading."""
        return bool(version and self._version and version.storage != self._version.storage)

    def close(self) -> None:
        self._open.close()

    @property
    def overhead_bytes(self) -> int:
        return self._driver_bytes + self._spare_bytes

    @property
    def _driver_bytes(self) -> int:
        return max(self._database.connection.resident_bytes - self._resident_bytes, self._database.held_bytes)

    @property
    def _has_stripes(self) -> bool:
        return bool(self._pager.numbering) and not self._options.since

    @property
    def _spare_bytes(self) -> int:
        """The memory for reading further ahead, of which a tight limit leaves none."""
        free = self._options.memory - self._resident_bytes - self._driver_bytes - _KEPT_BYTES
        return min(max(0, free) // (4 if self._has_stripes else 8), _MAX_SPARE_BYTES)

    def budget(self, writers: int = 1, encoded: bool = True) -> Budget:
        if not self._database.sends_columns:
            return super().budget(writers, encoded)
        budget = Budget.plan(self._options, self._resident_bytes + self.overhead_bytes, writers, encoded, parsed=False)
        return budget.at_most(_MAX_PAGE_BYTES)

    def describe(self) -> Mapping[str, str]:
        return {"format": "table", "order": ", ".join(self._order.names)}

    def fits_declared_types(self) -> bool:
        """The database looks for the few values that do not, which is many times quicker than reading them all."""
        misfits = list(map(self._database.misfit, self._columns.values()))
        if None in misfits:
            return False
        if not (conditions := [f"({each})" for each in misfits if each]):
            return True
        rows = f"from {self._database.quote(self._table)} t where {chained('or', conditions)} limit 1"
        with as_source_errors():
            try:
                return not self._database.query("1", Query(rows, may_sort=True))
            except ConnectionLost:
                raise
            except DestinationError:  # as when it takes longer than a statement may
                return False

    def bytes_done(self, position: Position | None = None) -> int:
        return self._done_bytes

    def track_positions(self) -> Callable[[int], Position]:
        def position_before(line: int) -> Position:
            start, page = next(pair for pair in reversed(self._recent) if pair[0].cursor.line <= line)
            rows = line - start.cursor.line
            return self._position(line - 1, Bookmark(Stretch(page[:rows].end))) if rows else start

        self._recent = deque(maxlen=_MAX_CHUNKS_IN_FLIGHT)
        return position_before

    def chunks(self, start: Position, batch_bytes: int) -> Generator[InputChunk, None, None]:
        with as_source_errors():
            try:
                yield from self._chunks(start, batch_bytes)
            except DestinationError as error:
                if not isinstance(error, ConnectionLost) and self._read_version() != self._version:
                    raise self._changed_meanwhile() from None
                raise

    def _changed_meanwhile(self) -> SourceError:
        return SourceError(
            f"{self.name} was altered, truncated, dropped or made anew while it was read. Run the same command again."
        )

    def _chunks(self, start: Position, batch_bytes: int) -> Iterator[InputChunk]:
        since, mark = bool(self._options.since), self._bookmark(start)
        if since:
            first = Stretch.of(self._pager.first_row(None, _PEEK_BYTES))
            mark = replace(self._rewound(mark, batch_bytes), first=first if first.rows else mark.first)
        pages = self._pages(mark, batch_bytes)
        with closing(pages), closing(read_ahead(pages, batch_bytes + self._spare_bytes)) as ahead:
            for page in ahead if self._database.may_read_ahead else pages:
                before, mark = mark, mark.extended(page, since=since)
                if mark.last and is_future(mark.last.value):
                    self._refuse_an_append()
                if (new_rows := before.new_rows(page) if since else None) != []:
                    chunk = self._chunk(start, page, mark, new_rows)
                    del page
                    yield chunk
                    start = chunk.end
                    del chunk
        if self._is_rebuilt_since(self._read_version()):
            raise self._changed_meanwhile()
        if since:
            mark = mark.at_the_end(self._pager, _PEEK_BYTES)
        if since or not start.offset:  # it marks the end, and gives even an empty table its columns
            yield self._chunk(start, self._pager.no_rows(), mark)

    def _pages(self, mark: Bookmark, batch_bytes: int) -> Generator[Page, None, None]:
        if self._options.since:
            yield from mark.pages_since(self._pager, batch_bytes)
        elif self._has_stripes and (spare_pages := self._spare_bytes // batch_bytes):
            yield from Stripes(self._pager, self._database, batch_bytes, 1 + spare_pages).pages(mark.whole.end)
        else:
            yield from self._pager.pages(mark.whole.end, batch_bytes)

    def _chunk(self, start: Position, page: Page, after: Bookmark, new_rows: list[int] | None = None) -> InputChunk:
        self._recent.append((start, replace(page, values=[])))
        values = [column.take(new_rows) for column in page.values] if new_rows else page.values
        self._done_bytes += (size := page.nbytes)
        parse = partial(self._parser.parse, values, start.cursor.line)
        return InputChunk(start, self._position(start.offset + len(values[0]), after), size, 1, parse)

    def _position(self, rows: int, mark: Bookmark) -> Position:
        state = json.dumps(msgspec.to_builtins(replace(mark, version=self._version)), separators=(",", ":"))
        return Position(Cursor(rows, rows + 1, state), digest=self._order.digest)

    def _bookmark(self, position: Position) -> Bookmark:
        if not position.cursor.state:
            return Bookmark()
        if position.digest != self._order.digest:
            raise Refused(f"The cursor is not from {self.name} in this order. Leave it out, to start over.")
        return msgspec.convert(json.loads(position.cursor.state), Bookmark)

    def _rewound(self, mark: Bookmark, batch_bytes: int) -> Bookmark:
        appends, has_key = self._options.mode == "append", bool(self._options.key)
        if rewound := mark.rewound(self._pager, batch_bytes, appends=appends, has_key=has_key):
            return rewound
        raise Refused(
            f"The rows of {self.name} that have the last run's value of {self._options.since}, or none, have changed."
            f" They are over {MAX_TIES:,} or have no key, so there is no telling which are new. To load them, use ",
            Way("mode", "add-missing"),
            " and ",
            Option("key"),
            ".",
        )

    def compare(self, loads: Sequence[Checkpoint]) -> list[tuple[Checkpoint, Match]]:
        return [
            (self._unended(load) if match is Match.LONGER else load, match) for load, match in super().compare(loads)
        ]

    def _unended(self, load: Checkpoint) -> Checkpoint:
        """A load that was killed after its last row must not take the rows at its end again, as the next run does."""
        if load.status is not Status.OPEN or load.position == load.start or not self._options.since:
            return load
        return replace(
            load, position=self._position(load.position.offset, replace(self._bookmark(load.position), ended=False))
        )

    def match_unfinished(self, load: Checkpoint) -> Match:
        """Rows stay as they were read, unless they would replace a table, had rejects, or may be another table's."""
        if load.position.cursor.state and load.position.digest != self._order.digest:
            return Match.DIFFERENT
        is_doubted = self._options.is_whole or (load.counts.rejected and not load.visible_rows)
        if self._options.since:
            is_same = not is_doubted and not self._has_started_over(load.position)
        else:
            may_have_moved = self._order.is_by_row_id or self._is_rebuilt_since(self._bookmark(load.position).version)
            is_same = not (is_doubted or may_have_moved) or self._still_starts_with(load.position)
        return Match.LONGER if is_same else Match.DIFFERENT

    def match_finished(self, load: Checkpoint) -> Match:
        """Without `since`, an append takes the table for a file that may have grown. Other modes read all again."""
        since, appends = self._options.since, self._options.mode == "append"
        if load.position.digest != self._order.digest or not (since or appends):
            return Match.DIFFERENT
        if not (self._can_continue_since(load.position) if since else self._still_starts_with(load.position)):
            return Match.DIFFERENT
        return Match.SAME if appends and not self.has_more(load.position, _PEEK_BYTES) else Match.LONGER

    def _can_continue_since(self, position: Position) -> bool:
        return not (self._bookmark(position).was_ahead or self._has_started_over(position))

    def _has_started_over(self, position: Position) -> bool:
        with as_source_errors():
            return self._bookmark(position).has_started_over(self._pager, _PEEK_BYTES, self._version)

    def _still_starts_with(self, position: Position) -> bool:
        def pages() -> Iterator[Page]:
            for page in self._pager.pages(Place([]), self.budget().batch_bytes):
                self._reading(self)
                yield page

        with as_source_errors():
            return self._bookmark(position).whole.is_start_of(pages())
