"""SQLite keeps a time as text, and compares it as text. ladle spells it in another way than SQLAlchemy does."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnElement, Dialect
from sqlalchemy.types import TypeEngine, UserDefinedType


class _Read(datetime):
    """A time that remembers its text, and so finds its own row again."""

    text = ""


class StoredTime(UserDefinedType[Any]):
    """Reads any ISO spelling, and writes ladle's. A value that is no text is left to the type that it stands in for."""

    cache_ok = True

    def __init__(self, instead_of: TypeEngine[Any]) -> None:
        self.instead_of = instead_of

    def bind_processor(self, dialect: Dialect) -> Callable[[Any], Any]:
        other = self.instead_of.dialect_impl(dialect).bind_processor(dialect) or _same
        return lambda value: spellings(value)[0] if isinstance(value, datetime | str) else other(value)

    def result_processor(self, dialect: Dialect, coltype: object) -> Callable[[Any], Any]:
        other = self.instead_of.dialect_impl(dialect).result_processor(dialect, coltype) or _same
        return lambda value: _read(value) if isinstance(value, str) else other(value)


def may_hold_times(kind: TypeEngine[Any]) -> bool:
    """SQLAlchemy takes the type TIMESTAMPTZ for a number."""
    return isinstance(kind, sa.TIMESTAMP | sa.DATETIME | sa.NUMERIC) or type(kind) is sa.DateTime


def as_stored(column: ColumnElement[Any]) -> ColumnElement[Any]:
    return sa.type_coerce(column, StoredTime(column.type)).label(column.name) if may_hold_times(column.type) else column


def spellings(moment: datetime | str) -> list[str]:
    """Return the text that a time was read from, or else how ladle and how SQLAlchemy would store it."""
    if isinstance(moment, str):
        return [moment]
    if text := getattr(moment, "text", ""):
        return [text]
    own = moment.astimezone(UTC) if moment.tzinfo else moment
    return [own.isoformat(" "), moment.replace(tzinfo=None).isoformat(" ", "microseconds")]


def _read(text: str) -> datetime | str:
    try:
        moment = _Read.fromisoformat(text)
    except ValueError:
        return text
    moment.text = text
    return moment


def _same(value: Any) -> Any:
    return value
