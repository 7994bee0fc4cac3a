"""The tables that a file holds: the members of an archive, the sheets of a workbook, or just one."""

import re
from collections.abc import Iterator, Sequence, Set
from contextlib import closing
from copy import copy
from typing import NamedTuple

from ladle.checkpoints import Position
from ladle.errors import SourceError
from ladle.options import Options
from ladle.read.file import FileInput
from ladle.read.input import Input
from ladle.read.opening import RESIDENT_BYTES
from ladle.schema.names import loosely
from ladle.sources import Source
from ladle.sources.base import Unreadable, check_size
from ladle.sources.content import Content
from ladle.sources.naming import is_archive_name, split_name
from ladle.sources.spool import SharedSpools
from ladle.units import MB

_ONE_TABLE = re.compile(r"\.(csv|tsv|tab|txt|json|jsonl|ndjson|parquet)")


class Part(NamedTuple):
    source: Source
    """The file, with its `members` chosen."""
    name: str
    sheet: str | None = None
    hidden_sheets: Sequence[str] = ()
    """Those of its workbook that are left out."""
    error: SourceError | None = None
    """Why the member cannot be opened to see what it holds."""

    @property
    def path(self) -> str | None:
        """Where it lies in its file, or None if it is all of that."""
        return "/".join(filter(None, [*(member.path for member in self.source.members), self.sheet])) or None


def may_hold_several(filename: str) -> bool:
    """Return whether only its content can tell. A folder's other files stay unopened, as most are loaded already."""
    return is_archive_name(filename) or not _ONE_TABLE.fullmatch(split_name(filename)[1])


def parts_of(source: Source, options: Options, unpacked: SharedSpools, *, is_alone: bool) -> Iterator[Part]:
    """Yield the file's parts, or raise `SourceError`. It `is_alone` if it is all that the user named."""
    if isinstance(source, Unreadable):
        raise source.error
    check_size(source.name, source.size, options.max_file)
    filename = source.members[-1].filename if source.members else source.filename
    whole = Part(source, split_name(filename)[0])
    if not (is_alone or may_hold_several(filename)):
        yield whole
        return
    with closing(Content(source, options, chooses=False)) as content:
        members, sheets = content.choices, _sheets(whole, content, options, is_alone)
    if not members:
        yield from sheets or [whole]
    for member in members:
        inner = copy(source)
        inner.members = (*source.members, member)
        if len(members) > 1:
            inner.unpacked = unpacked
        try:
            yield from parts_of(inner, options, unpacked, is_alone=False)
        except SourceError as error:
            yield Part(inner, split_name(member.filename)[0], error=error)


def columns_among(source: Source, options: Options, wanted: Set[str]) -> set[str]:
    """Return those of the loose names that the file has as columns. In JSON, that may take a pass over all of it."""
    found = set[str]()

    def report(file: Input) -> None:
        if source.on_spool:
            source.on_spool(source.name, file.bytes_done())

    with FileInput(source, options, RESIDENT_BYTES, report) as file, closing(file.chunks(Position(), MB)) as chunks:
        for chunk in chunks:
            rows = chunk.parse().rows
            found |= wanted & set(map(loosely, rows.schema.names))
            if found == wanted or (rows and not file.layout.keyed):
                break
            report(file)
    return found


def _sheets(whole: Part, content: Content, options: Options, is_alone: bool) -> list[Part]:
    """Among other files, a workbook with one sheet is named as they are: that sheet is most often called Sheet1."""
    if content.choices or content.suffix not in (".xlsx", ".xlsm") or options.format not in (None, "xlsx"):
        return []
    from ladle.formats.xlsx import sheet_names

    names, hidden = sheet_names(content, options)
    if len(names) == 1 and not is_alone:
        return []
    return [Part(whole.source, name, name, hidden) for name in names]
