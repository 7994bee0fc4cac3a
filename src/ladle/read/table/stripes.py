"""Reads a table on two connections, since one server process cannot make pages as fast as ladle takes them.

A page starts where the one before it ends, which is known only once that has come. But where the key's first values
can be numbered, the last page suggests how wide a range of them will fill the next ones. Such a range is a stripe.
"""

from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import islice
from queue import SimpleQueue

import pyarrow.compute as pc

from ladle.bounded import map_threads
from ladle.destinations.sql.source import SqlSource
from ladle.errors import DestinationError
from ladle.read.table.paging import FILL, Page, Pager, Place

_WORTHWHILE_STRIPES, _MAX_PAGES_BETWEEN_TRIES = 4, 256
_MAX_IN_FLIGHT = 4
"""With more stripes than connections, one connection need not wait for the other's earlier stripe."""
_MIN_FIRST_VALUES = 10
"""A stripe takes all rows that share a first value. Where a page has fewer such values, it would seldom fit."""
_FIRST_PAGE_SHARE = 8
"""The first page is small, since all else waits for it."""


class Stripes:
    def __init__(self, pager: Pager, source: SqlSource, max_bytes: int, max_pages: int) -> None:
        self._pager, self._source, self._max_bytes = pager, source, max_bytes
        self._in_flight = min(max_pages, _MAX_IN_FLIGHT)
        self._open, self._has_asked = ExitStack(), False
        self._idle = SimpleQueue[SqlSource]()
        self._idle.put(source)

    def pages(self, after: Place) -> Generator[Page, None, None]:
        """Yield the rows after that place. Plain pages cross what stripes cannot: a gap, a crowd of keys, the end."""
        plain_pages, max_bytes = 1, self._max_bytes // _FIRST_PAGE_SHARE
        with self._open:
            while True:  # ends with the table
                page = None
                for page in islice(self._pager.pages(after, max_bytes), plain_pages):
                    yield page
                if not page or page.is_last:
                    return
                after, taken, max_bytes = page.end, 0, self._max_bytes
                with closing(self._like(page)) as stripes:
                    del page
                    for stripe in stripes:
                        after, taken = stripe.end, taken + 1
                        yield stripe
                # A try that ends early has fetched stripes for nothing.
                plain_pages = 1 if taken >= _WORTHWHILE_STRIPES else min(2 * plain_pages, _MAX_PAGES_BETWEEN_TRIES)

    def _like(self, page: Page) -> Generator[Page, None, None]:
        """Yield the stripes that follow the page, for as long as they are whole and about full."""
        numbering, rows, after = self._pager.numbering, len(page), page.end
        if not numbering or (self._pager.has_ties and pc.count_distinct(page.keys[0]).as_py() < _MIN_FIRST_VALUES):
            return
        first, last = (numbering.number(str(page.keys[0][at])) for at in (0, -1))
        # Beyond the table's present end, a later stripe could have new rows that an earlier one came too soon for.
        end = numbering.number(highest) if (highest := self._pager.highest()) else None
        if first is None or last is None or end is None:
            return
        wanted = max(1, int(FILL * self._max_bytes * rows / page.nbytes))
        del page
        if self._pager.has_ties:  # the page may end among rows that share a first value
            yield from self._pager.pages(after, self._max_bytes, fixed=1)
        width, limit = max(1, (last - first + 1) * wanted // rows), wanted + wanted // 4 + 1
        ranges = (range(start, start + width) for start in range(last + 1, end - width, width))
        with closing(map_threads(partial(self._fetch, limit), ranges, limit=self._in_flight, workers=2)) as stripes:
            for stripe in stripes:
                if stripe:
                    yield stripe
                if not stripe or len(stripe) == limit or stripe.nbytes < self._max_bytes // 2:
                    return

    def _fetch(self, limit: int, keys: range) -> Page | None:
        if self._idle.empty() and not self._has_asked:
            self._has_asked = True
            with suppress(DestinationError):  # the server has no room for it, so the first one does all
                self._idle.put(self._open.enter_context(closing(self._source.sibling())))
        source = self._idle.get()
        try:
            return self._pager.stripe(source, keys, limit, self._max_bytes)
        finally:
            self._idle.put(source)
