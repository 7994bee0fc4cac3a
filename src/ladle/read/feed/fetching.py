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
    # Remembering the cursor of pages 1, 2, 4, 8, ... catches a cycle of any length.
    landmark, idle, before_rows = cursor, 0, None
    with closing(pages) if hasattr(pages, "close") else nullcontext():  # type: ignore[type-var]
        checked = (_checked(feed, number, given, lines) for number, given in enumerate(pages, 1))
        for number, page in enumerate(checked, 1):
            if page.cursor == NO_CURSOR:
                if cursor == NO_CURSOR:
                    _check_only_page(feed, page, checked)
                yield page
                return
            if page.cursor == cursor and not page.lines:
                if (idle := idle + 1) < _MAX_IDLE_PAGES:
                    continue
                if must_end:
                    raise Refused(f"{feed.name} keeps giving empty pages, so it may not be whole. End it with None.")
                return
            if page.lines and before_rows is None:  # a function that ignores its cursor gets back to this one
                before_rows = cursor
            if page.cursor in (cursor, landmark, before_rows):
                raise Refused(
                    f"Page {number:,} of {feed.name} gave a cursor that it had given before, so rows would come twice."
                    " Start from the cursor that is given, and yield that of the next page, or None after the last."
                )
            yield page
            cursor, idle = page.cursor, 0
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
