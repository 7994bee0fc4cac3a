"""`ladle.Pages`. Importing this costs no heavy library."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from ladle.errors import UsageError
from ladle.units import parse_size

Fetch = Callable[[Any], Iterable[tuple[Any, Any]]]


class Pages:
    """A paged API as a source. Its cursor is stored with the rows, so a rerun asks only for the pages after it.

    `pages(cursor)` yields `(rows, next_cursor)` for each page from that cursor on. A cursor is any JSON value. The
    first is None, and a page whose next cursor is None ends the feed. A page of over `max_page` is refused.
    """

    def __init__(self, name: str, pages: Fetch, *, max_page: int | str = "16MB") -> None:
        if not isinstance(name, str) or not name.strip() or not name.isprintable() or "://" in name:
            raise UsageError("Pages takes a name first, such as 'crm', which is shown and stored. It is no URL.")
        if not callable(pages) or inspect.iscoroutinefunction(pages) or inspect.isasyncgenfunction(pages):
            raise UsageError(
                "Pages takes a plain function, not yet called, that gets a cursor and yields (rows, next cursor)."
            )
        if type(max_page) not in (int, str) or (size := parse_size(max_page)) <= 0:
            raise UsageError(f"max_page takes a size above 0, such as '16MB', not {max_page!r}.")
        self.name, self.pages, self.max_page = name, pages, size

    def __repr__(self) -> str:
        return f"Pages({self.name!r})"
