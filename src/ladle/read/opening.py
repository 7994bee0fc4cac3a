"""From what a user names to its sources, and from a source to its `Input`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager

from msgspec import Struct

from ladle.options import Options
from ladle.read.file import FileInput
from ladle.read.given import OpenFile, Rows
from ladle.read.input import Input, LiveSource
from ladle.read.pages import Pages
from ladle.read.spooled import RowsInput, SpooledRows, spool
from ladle.sources import Source
from ladle.sources.base import OnSpool
from ladle.sources.finding import Finder
from ladle.units import MB

RESIDENT_BYTES = 76 * MB
"""What a process holds once pyarrow is loaded, with no database's driver."""


class Found(Struct, frozen=True):
    """Sources that have been found already, and that their finder closes."""

    sources: list[Source]


Given = Sequence[str] | Source | Found | Rows | OpenFile | Pages
"""Paths and URLs, or a program's object."""


@contextmanager
def finding(
    given: Given,
    options: Options,
    on_spool: OnSpool = lambda name, size: None,
    hide: Callable[[str], str] = str,
    destination: str = "",
    waiting: Callable[[str], None] = lambda what: None,
    *,
    for_a_program: bool = False,
) -> Iterator[Callable[[], list[Source]]]:
    """Yield a function that lists the sources. `hide` takes the secrets out of a name.

    The `destination` tells one load's fetched pages from another's. `waiting` is called while a table is slow.
    """
    if isinstance(given, Source):
        yield lambda: [given]
    elif isinstance(given, Found):
        yield lambda: given.sources
    elif isinstance(given, Rows | OpenFile):
        with closing(spool(given, options, on_spool)) as copy:
            yield lambda: [copy]
    elif isinstance(given, Pages):
        from ladle.read.feed.input import feed_source

        with feed_source(given, options, destination) as feed:
            yield lambda: [feed]
    elif options.from_table:
        from ladle.read.table.source import TableSource

        with closing(TableSource(given, options, waiting, for_a_program=for_a_program)) as table:
            yield lambda: [table]
    else:
        with closing(Finder(given, options, on_spool, hide)) as finder:
            yield finder.sources


def open_input(
    source: Source,
    options: Options,
    resident_bytes: int,
    reading: Callable[[Input], None],
    table_columns: Sequence[str] = (),
) -> Input:
    """`reading` is called again and again while the input is read without giving chunks. It may raise to stop that."""
    if isinstance(source, LiveSource):
        return source.input(options, resident_bytes, reading)
    if isinstance(source, SpooledRows):
        return RowsInput(source, options, resident_bytes, reading)
    return FileInput(source, options, resident_bytes, reading, table_columns)
