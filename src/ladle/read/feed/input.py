"""`ladle.Pages` as a source and as an input.

A position's state is the cursor of the page that it lies in or before, and its chain says how far into that page it is.
"""

import secrets
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from io import BytesIO
from itertools import islice
from types import SimpleNamespace
from typing import cast

import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from ladle.checkpoints import Checkpoint, Match, Position, Status, digest_of
from ladle.errors import BadFile, Refused, UsageError
from ladle.formats.arrow_locations import BatchLocations
from ladle.formats.base import Chunk, Content, Cursor, Records
from ladle.formats.flattening import Flattening
from ladle.formats.json import LinesReader
from ladle.home import home
from ladle.messages import Option, Way
from ladle.options import FROM_TABLE, READING, USAGES, Options
from ladle.read.feed.fetching import NO_CURSOR, fetch
from ladle.read.feed.spool import FORMAT, PageSpool, StoredPage
from ladle.read.input import Input, InputChunk, LiveSource
from ladle.read.live import ENDED, LiveInput
from ladle.read.pages import Pages
from ladle.read.row_lines import RowLines
from ladle.sources.base import check_size
from ladle.units import MB

_NO_END = 2**62


@contextmanager
def feed_source(pages: Pages, options: Options, destination: str) -> Iterator["FeedSource"]:
    """Yield the source. Its spool goes once it is loaded, or found at fault: the function may then be fixed."""
    for name in options.given():
        if USAGES[name].group in (READING, FROM_TABLE) and name not in ("columns", "flatten"):
            raise UsageError(Option(name), " is not for Pages. Leave it out.")
    source = FeedSource(pages, digest_of(destination, options.table, pages.name))
    try:
        yield source
    except (BadFile, Refused, UsageError):
        source.remove_spool()
        raise
    source.remove_spool()


class FeedSource(LiveSource):
    spool_name = ""
    fetched_to: Position | None = None
    """Where the pages ended when this run asked for them."""

    def __init__(self, pages: Pages, prefix: str) -> None:
        self.pages, self.name, self._prefix = pages, pages.name, prefix
        self.version = secrets.token_hex(8)  # each run may fetch more, so an earlier one's survey does not hold

    def input(self, options: Options, resident_bytes: int, reading: Callable[[Input], None]) -> Input:
        return FeedInput(self, options, resident_bytes, reading)

    def use_spool_after(self, load: str) -> None:
        """Use the spool of the pages that follow that load, and remove any that a killed run left after its commit."""
        self.spool_name = f"{self._prefix}-{load}-{FORMAT}.db"
        for path in home("pages").glob(f"{self._prefix}-*"):
            if not path.name.startswith(self.spool_name):
                path.unlink(missing_ok=True)

    def remove_spool(self) -> None:
        for path in home("pages").glob(f"{self.spool_name}*") if self.spool_name else ():
            path.unlink(missing_ok=True)


class _TypedLines(RowLines):
    """Its types can be saved beside the lines."""

    def saved_types(self) -> bytes:
        return bytes(pa.schema((name, kind) for name, kinds in self._types.items() for kind in kinds).serialize())

    def add_types(self, saved: bytes) -> None:
        for field in pa.ipc.read_schema(pa.py_buffer(saved)):
            self._types[field.name].add(field.type)


class FeedInput(LiveInput):
    source: FeedSource
    can_reread = False

    def __init__(
        self, source: FeedSource, options: Options, resident_bytes: int, reading: Callable[[Input], None]
    ) -> None:
        super().__init__(source, options, resident_bytes, reading)
        content = cast(Content, SimpleNamespace(name=self.name))
        self.layout = self._reader = LinesReader(content, replace(options, columns=()), b"")
        self._lines = _TypedLines(self.name, options.columns, Flattening(options) if options.flatten else None)
        self.declared, self._fetched_bytes = self._lines.declared, 0

    @cached_property
    def _spool(self) -> PageSpool:
        spool = PageSpool(home("pages") / self.source.spool_name)
        if saved := spool.types():
            self._lines.add_types(saved)
        return spool

    def close(self) -> None:
        if "_spool" in vars(self):
            self._spool.close()

    @property
    def overhead_bytes(self) -> int:
        return 2 * self.source.pages.max_page

    def describe(self) -> Mapping[str, str]:
        return {"format": "pages"}

    def bytes_done(self, position: Position | None = None) -> int:
        return self._fetched_bytes

    def first_records(self) -> Records | None:
        """Which page is the first is not known before the comparison."""
        return None

    def compare(self, loads: Sequence[Checkpoint]) -> list[tuple[Checkpoint, Match]]:
        ended = [load for load in loads if load.head == self.head.digest and load.status is not Status.OPEN]
        self.source.use_spool_after(max(ended, key=lambda load: load.serial).id if ended else "first")
        return super().compare(loads)

    def match_unfinished(self, load: Checkpoint) -> Match:
        """Without its spool, a load continues from its cursor if rows are in, and else starts over."""
        return Match.LONGER if load.visible_rows or self._is_spooled(load.position) else Match.DIFFERENT

    def match_finished(self, load: Checkpoint) -> Match:
        if load.position.cursor.state == ENDED:
            return Match.DIFFERENT
        return Match.LONGER if self.has_more(load.position, MB) else Match.SAME

    def chunks(self, start: Position, batch_bytes: int) -> Generator[InputChunk, None, None]:
        if start.cursor.state == ENDED:
            return
        self._fetch(start)
        if start.chain and not self._is_spooled(start):
            raise Refused(
                f"An unfinished load stopped within a page of {self.name}, whose rows have changed since. To add those"
                " that the table lacks, use ",
                Way("mode", "add-missing"),
                ".",
            )
        for pages in self._groups(start.offset, batch_bytes):
            text = BytesIO(b"".join(page.lines for page in pages))
            for _ in range(start.offset - pages[0].start):
                text.readline()
            chunks = self._reader.chunks(text, Cursor(line=start.cursor.line), batch_bytes)
            for chunk in chunks if text.tell() < len(text.getbuffer()) else [None]:
                end = _position(pages, chunk.end.line if chunk else start.cursor.line)
                size, copies = (len(chunk.data), chunk.copies) if chunk else (0, 1)
                yield InputChunk(start, end, size, copies, partial(self._parse, chunk))
                start = end

    def _parse(self, chunk: Chunk | None) -> Records:
        if not chunk:
            return Records(nothing := pa.record_batch({}), BatchLocations(nothing, 1))
        records = chunk.parse()
        return replace(records, rows=self._lines.restore(records.rows))

    def _fetch(self, start: Position) -> None:
        """See that the spool has all pages from that position on."""
        if not self._is_spooled(start):
            self._spool.clear()
        last = self._spool.holding(_NO_END)
        at = _after(last) if last else _page_start(start)
        if at == self.source.fetched_to or at.cursor.state == ENDED:
            return
        cursor, self._fetched_bytes = at.cursor.state or NO_CURSOR, self._spool.size()
        with closing(fetch(self.source.pages, cursor, self._lines, must_end=self._options.is_whole)) as pages:
            for lines, following in pages:
                check_size(self.name, self._fetched_bytes + len(lines), self._options.max_file)
                page = StoredPage(at.offset, at.cursor.line, at.cursor.state, following, lines)
                self._spool.add(page, self._lines.saved_types())
                at, self._fetched_bytes = _after(page), self._fetched_bytes + len(lines)
                self._reading(self)
        self.source.fetched_to = at

    def _is_spooled(self, position: Position) -> bool:
        if not (page := self._spool.holding(position.offset)):
            return False
        return position in (_within(page, position.offset - page.start), _after(page))

    def _groups(self, offset: int, max_bytes: int) -> Iterator[list[StoredPage]]:
        """Yield the pages that end after the offset, several at a time while they are small."""
        group, size = list[StoredPage](), 0
        while (page := self._spool.holding(offset)) and _after(page).offset > offset:
            if group and size + len(page.lines) > max_bytes // 2:  # the reader counts its text twice
                yield group
                group, size = [], 0
            group.append(page)
            offset, size = _after(page).offset, size + len(page.lines) + len(page.next) + 100
        if group:
            yield group


def _position(pages: Sequence[StoredPage], line: int) -> Position:
    """Return the last position before that line."""
    page = next(page for page in reversed(pages) if page.line <= line)
    return _after(page) if line - page.line == page.rows else _within(page, line - page.line)


def _within(page: StoredPage, rows: int) -> Position:
    done = b"".join(islice(BytesIO(page.lines), rows))
    chain = f"{rows} {xxh3_64_hexdigest(done)}" if rows else ""
    return Position(Cursor(page.start + rows, page.line + rows, page.cursor), chain)


def _after(page: StoredPage) -> Position:
    rows = page.rows
    return Position(Cursor(page.start + rows + 1, page.line + rows, ENDED if page.next == NO_CURSOR else page.next))


def _page_start(position: Position) -> Position:
    rows = int(position.chain.partition(" ")[0] or 0)
    return Position(Cursor(position.offset - rows, position.cursor.line - rows, position.cursor.state))
