"""Tells what a program gave as its source: names, rows or an open file. Importing this costs no heavy library."""

import os
import re
from collections.abc import AsyncIterable, Iterable, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, Protocol, TypeGuard

from msgspec import Struct

from ladle.errors import UsageError
from ladle.read.pages import Pages
from ladle.sources import STDIN, is_url
from ladle.sources.finding import MAX_FILES
from ladle.sources.local import name_of

PathLike = str | os.PathLike[str]
_CONTENT = re.compile(r'[\r\n]|^[\s\[]*\{\s*"')
_LIKE_A_PATH = re.compile(r'(?=.*[./\\*])[^,;|@"\t]+')
_TAKEN = (
    "A source is a path or a URL, a list of them, an open file, an iterable of dicts, Arrow data, a DataFrame,"
    " or ladle.Pages."
)


class ArrowStream(Protocol):
    """An Arrow table, batch or reader, or a DataFrame of pandas or polars."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class Readable(Protocol):
    def read(self, size: int, /) -> str | bytes: ...


AnySource = PathLike | Iterable[Any] | ArrowStream | Readable | Pages


class Rows(Struct, frozen=True):
    rows: Any
    name = "Python data"


class OpenFile(Struct, frozen=True):
    file: IO[Any]

    @property
    def name(self) -> str:
        return name_of(path.absolute()) if (path := self._path) and os.path.exists(path) else "the open file"  # noqa: PTH110

    @property
    def filename(self) -> str:
        """The name that tells its format."""
        return path.name if (path := self._path) else "file"

    @property
    def _path(self) -> Path | None:
        name = getattr(self.file, "name", None)
        return Path(name) if is_name(name) and name and not is_url(os.fspath(name)) else None


def is_arrow(data: object) -> bool:
    return hasattr(type(data), "__arrow_c_stream__") and getattr(data, "ndim", 2) == 2  # a Series is no table


def recognise(source: Any) -> list[str] | Rows | OpenFile | Pages:
    """Return the source as names, rows or an open file. An iterable is told by its first item."""
    if is_name(source):
        return [_checked(source)]
    if isinstance(source, Pages):
        return source
    if hasattr(type(source), "to_frame"):
        raise UsageError(
            f"The source is one column, of type {type(source).__name__}. Give its to_frame(), or a list of paths."
        )
    if is_arrow(source):
        return Rows(source)
    if hasattr(source, "read") and (hasattr(source, "readline") or not _has_batches(source)):
        return OpenFile(source)
    if isinstance(source, Mapping | bytes | bytearray | memoryview) or not isinstance(source, Iterable):
        raise UsageError(f"The source is of type {type(source).__name__}. {_TAKEN}{_advice(source)}")
    if isinstance(source, list | tuple | set) and not source:
        raise UsageError(
            f"The source is an empty {type(source).__name__}. {_TAKEN} If rows may be none, give iter(rows)."
        )
    items = iter(source)
    if not (first := list(islice(items, 1))) or not is_name(first[0]):
        return Rows(chain(first, items))
    names = [*first, *islice(items, 2 * MAX_FILES)]
    if not all(map(is_name, names)) or len(names) > 2 * MAX_FILES:
        raise UsageError(
            f"The source starts with a name, so it has to be a list of up to {MAX_FILES:,} names. {_TAKEN}"
        )
    if len(names) > 1 and not _LIKE_A_PATH.fullmatch(os.fspath(names[0])) and not any(map(_is_somewhere, names)):
        raise UsageError(
            f"None of the source's {len(names):,} texts names a file. If they are a file's lines, give that file or"
            f" io.StringIO(text). If they are values, put each in a dict. {_TAKEN}"
        )
    return list(map(_checked, names))


def is_name(source: object) -> TypeGuard[PathLike]:
    return isinstance(source, str | os.PathLike)


def _checked(name: PathLike) -> str:
    """Return the name as text. A name is stored in the history, so a file's content must not pass for one."""
    text = os.fspath(name)
    if _CONTENT.search(text) and not os.path.exists(text):  # noqa: PTH110 (it does not raise for a long name)
        raise UsageError(f"The source looks like a file's text. Give that as io.StringIO(text). {_TAKEN}")
    return text


def _is_somewhere(name: PathLike) -> bool:
    return not isinstance(name, str) or name == STDIN or is_url(name) or os.path.exists(name)  # noqa: PTH110


def _has_batches(reader: object) -> bool:
    """Return whether it is pandas' reader of chunks or a Parquet file, whose `read` gives a table."""
    return hasattr(reader, "get_chunk") or hasattr(reader, "chunksize") or hasattr(reader, "iter_batches")


def _advice(source: object) -> str:
    if isinstance(source, Mapping):
        return " Put one row in a list, or give columns as pyarrow.table(columns)."
    if isinstance(source, bytes | bytearray | memoryview):
        return " Give a file's content as io.BytesIO(content)."
    if isinstance(source, AsyncIterable):
        return " An async iterable is not taken: write a plain generator around it."
    if hasattr(source, "collect") or hasattr(source, "to_batches") or hasattr(source, "iter_batches"):
        return " Give its batches, or the table that it makes."
    return " Call the function, and give what it returns." if callable(source) else ""
