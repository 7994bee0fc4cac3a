"""Calls the function of `ladle.Pages`, and checks what it yields."""

import json
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, nullcontext
from itertools import islice
from typing import Any, NamedTuple

from ladle.errors import BadFile, Refused, UsageError
from ladle.read.given import is_arrow
from ladle.read.pages import Pages
from ladle.read.row_lines import RowLines
from ladle.units import KB, format_size

NO_CURSOR = "null"
_MAX_CURSOR_BYTES = 16 * KB
_MAX_IDLE_PAGES = 10
"""After so many empty pages in a row with the same cursor, the feed has nothing new for now."""
_MAX_EMPTY_PAGES = 1000
"""In a row, with other cursors. An API that counts pages gives such ones for ever."""
_YIELDS = "It has to yield a pair for each page: the rows, such as a list of dicts, and the next cursor."


class Fetched(NamedTuple):
    lines: bytes
    """The rows as JSON Lines."""
    cursor: str
    """The next page's, as JSON."""


def fetch(feed: Pages, cursor: str, lines: RowLines, *, must_end: bool) -> Generator[Fetched, None, None]:
    """Yield the pages from that cursor on, but not the empty ones that leave it where it is."""
    pages = feed.pages(json.loads(cursor))
    if not isinstance(pages, Iterable):
        raise UsageError(f"The function of {feed.name} returned {type(pages).__name__}. {_YIELDS}")
    with closing(pages) if hasattr(pages, "close") else nullcontext():  # type: ignore[type-var]
        checked = (_checked(feed, number, given, lines) for number, given in enumerate(pages, 1))
        yield from _without_loops(feed, cursor, _until_the_end(feed, cursor, checked, must_end))


def _until_the_end(feed: Pages, cursor: str, pages: Iterator[Fetched], must_end: bool) -> Iterator[tuple[int, Fetched]]:
    """Yield each page that is not idle, with its number."""
    idle = 0
    for number, page in enumerate(pages, 1):
        if page.cursor == NO_CURSOR:
            if cursor == NO_CURSOR:
                _check_only_page(feed, page, pages)
            yield number, page
            return
        if page.lines or page.cursor != cursor:
            yield number, page
            cursor, idle = page.cursor, 0
        elif (idle := idle + 1) == _MAX_IDLE_PAGES:
            if must_end:
                raise Refused(f"{feed.name} keeps giving empty pages, so it may not be whole. End it with None.")
            return


def _without_loops(feed: Pages, cursor: str, pages: Iterator[tuple[int, Fetched]]) -> Iterator[Fetched]:
    """Raise where the pages would repeat, or never end."""
    landmark = cursor  # that of page 1, 2, 4, 8, ..., which catches a cycle of any length
    before_rows, last_with_rows = None, 0  # a function that ignores its cursor gets back to the one before its rows
    for number, page in pages:
        if page.lines:
            before_rows, last_with_rows = before_rows or cursor, number
        elif number - last_with_rows > _MAX_EMPTY_PAGES:
            raise Refused(
                f"{feed.name} gave over {_MAX_EMPTY_PAGES:,} empty pages in a row. Return after the last page, or, if"
                " rows do follow, leave the empty ones out."
            )
        if page.cursor != NO_CURSOR and page.cursor in (cursor, landmark, before_rows):
            raise Refused(
                f"Page {number:,} of {feed.name} gave a cursor that it had given before, so rows would come twice."
                " Start from the cursor that is given, and yield that of the next page, or None after the last."
            )
        yield page
        cursor = page.cursor
        landmark = cursor if number.bit_count() == 1 else landmark


def _check_only_page(feed: Pages, first: Fetched, later: Iterator[Fetched]) -> None:
    """Raise if the function yields None with every page. One that starts over after None gives the first again."""
    for page in islice(later, _MAX_IDLE_PAGES):
        if page == first:
            return
        if page.lines:
            raise Refused(
                f"The first page of {feed.name} gave the cursor None, which ends a feed, but other rows follow. Yield"
                " the next page's cursor, and return after None. If there is no cursor, load a generator of the rows."
            )


def _checked(feed: Pages, number: int, page: Any, lines: RowLines) -> Fetched:
    place = f"Page {number:,} of {feed.name}"
    rows, cursor = page if isinstance(page, tuple | list) and len(page) == 2 else (None, None)
    if not is_arrow(rows) and (not isinstance(rows, Iterable) or isinstance(rows, str | bytes | Mapping)):
        raise UsageError(f"{place} is not what the function should give. {_YIELDS}")
    text = bytearray()
    for block in lines.blocks(rows):
        text += block
        if len(text) > feed.max_page:
            raise BadFile(f"{place} has over {format_size(feed.max_page)}. Ask for smaller pages, or raise max_page.")
    try:
        stored = json.dumps(cursor, allow_nan=False, sort_keys=True)
    except (TypeError, ValueError, RecursionError):
        raise UsageError(
            f"{place} gave a cursor that JSON cannot hold. Give text, a number, or lists and dicts of them."
        ) from None
    if len(stored) > _MAX_CURSOR_BYTES:
        raise UsageError(f"{place} gave a cursor of over {format_size(_MAX_CURSOR_BYTES)}. Give a shorter one.")
    return Fetched(bytes(text), stored)
