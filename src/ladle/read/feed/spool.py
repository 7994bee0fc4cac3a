"""Keeps fetched pages, each with its cursor, in a SQLite file below `LADLE_HOME` until they are loaded."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ladle.errors import SourceError
from ladle.home import private_database

FORMAT = 1
"""In the file's name, so that a spool of another version is fetched again."""
# A loss of power may cost the last pages, which are then fetched again.
_SETUP = """
    pragma journal_mode = wal; pragma synchronous = normal;
    create table if not exists pages (start integer primary key, line integer, cursor text, next text, lines blob);
    create table if not exists types (id integer primary key, schema blob)"""


class StoredPage(NamedTuple):
    start: int
    """The offset before it. Each row counts 1, and so does the end of each page."""
    line: int
    cursor: str
    next: str
    lines: bytes

    @property
    def rows(self) -> int:
        return self.lines.count(b"\n")


class PageSpool:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._explained():
            self._db = sqlite3.connect(private_database(path), check_same_thread=False)
            self._db.executescript(_SETUP)

    def close(self) -> None:
        self._db.close()

    def holding(self, offset: int) -> StoredPage | None:
        """Return the last page that starts at the offset or before it."""
        with self._explained():
            found = self._db.execute("select * from pages where start <= ? order by start desc limit 1", [offset])
            return next(map(StoredPage._make, found), None)

    def size(self) -> int:
        with self._explained():
            return int(self._db.execute("select total(length(lines)) from pages").fetchone()[0])

    def types(self) -> bytes | None:
        with self._explained():
            return next((schema for (schema,) in self._db.execute("select schema from types limit 1")), None)

    def add(self, page: StoredPage, types: bytes) -> None:
        with self._explained(), self._db:
            self._db.execute("insert into pages values (?, ?, ?, ?, ?)", page)
            self._db.execute("replace into types values (1, ?)", [types])

    def clear(self) -> None:
        with self._explained():
            self._db.executescript("begin; delete from pages; delete from types; commit")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise SourceError(
                f"Cannot keep the fetched pages in {self.path}: {error}. Make room there, or delete that file."
            ) from None
