"""Pages, selects by id and chunked deletes, ready for SQLAlchemy. Each query runs in a transaction of its own."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnElement, Engine, Executable, FromClause, Grouping, Row, Select, Table

from ladle.bounded import pages, sqlite_times
from ladle.bounded.delete import Deletion, delete_in_chunks
from ladle.bounded.limits import at_least
from ladle.bounded.pages import Page, Selection, StuckCursor

AnyRow = Row[*tuple[Any, ...]]
AnySelect = Select[*tuple[Any, ...]]
Columns = Sequence[ColumnElement[Any]]


def reflect(engine: Engine, name: str, schema: str | None = None) -> Table:
    """Return a table that ladle made. In SQLite, conditions on its times then compare them as ladle stores them."""
    table = Table(name, sa.MetaData(), schema=schema, autoload_with=engine)
    for column in table.c:
        if engine.dialect.name == "sqlite" and sqlite_times.may_hold_times(column.type):
            column.type = sqlite_times.StoredTime(column.type)
    return table


def keyset_pages(
    engine: Engine, query: AnySelect, key: str | Sequence[str], *, size: int = 500, after: Any = None
) -> Iterator[Page[AnyRow, Any]]:
    """Yield pages of the query's rows, ordered by `key`: the name of a unique result column, or several names."""
    at_least(1, size=size)
    rows = sa.select(*_readable(engine, query.subquery().c)).subquery()
    columns = _named(rows, key)
    _refuse_nulls(engine, sa.select(*columns), columns)
    if after is not None:
        values = map(partial(_as_stored, engine), columns, after if len(columns) > 1 else [after])
        after = tuple(values) if len(columns) > 1 else next(values)
    values_of = itemgetter(*columns)

    def key_of(row: AnyRow) -> Any:
        return values_of(row._mapping)

    def fetch(after: Any, limit: int) -> Sequence[AnyRow]:
        """One more row shows a key that repeats across the page's end, whose other rows no later page would have."""
        found = _page(engine, sa.select(rows), columns, after, limit + 1)
        if len(found) > limit and key_of(found[-1]) == key_of(found[-2]):
            raise _repeated(key)
        return found

    return pages.keyset_pages(fetch, key_of, size=size, after=after)


def select_by_ids(
    engine: Engine,
    query: AnySelect,
    column: str,
    ids: Iterable[Hashable],
    *,
    size: int = 50,
    max_rows: int = 100_000,
    max_ids: int = 100_000,
) -> Selection[AnyRow]:
    """Return the query's rows whose `column`, a name in its result, is one of `ids`."""
    rows = query.subquery()
    [chosen], selected = _named(rows, column), sa.select(*_readable(engine, rows.c))

    def fetch(chunk: list[Hashable], limit: int) -> Sequence[AnyRow]:
        # ladle: ignore[unchunked-in] select_by_ids gives `size` ids at a time
        return _rows(engine, selected.where(chosen.in_(chunk)).limit(limit))

    return pages.select_by_ids(fetch, ids, size=size, max_rows=max_rows, max_ids=max_ids)


def delete_where(
    engine: Engine,
    table: Table,
    eligible: ColumnElement[bool],
    *,
    key: str | Sequence[str] | None = None,
    side_effect: Callable[[list[AnyRow]], object] | None = None,
    columns: Columns = (),
    size: int = 2000,
    max_rows: int = 100_000,
    max_batches: int | None = None,
) -> Deletion:
    """Delete the eligible rows in the order of `key`, or of the table's own. The side effect also sees `columns`."""
    key_columns = _own_key(table) if key is None else _named(table, key)
    by = _readable(engine, key_columns)
    eligible = Grouping(eligible)  # an OR in a condition given as text would otherwise reach past the batch
    if any(getattr(column, "nullable", True) for column in key_columns):
        _refuse_nulls(engine, sa.select(*by).where(eligible), by)

    def remove(keys: list[Any]) -> int:
        if engine.dialect.name == "postgresql" and len(by) == 1 and isinstance(by[0].type, sa.Integer):
            # One array binds several times faster than a parameter for each key.
            chosen = by[0] == sa.any_(sa.literal(keys, sa.ARRAY(by[0].type)))
        else:
            chosen = _as_one(by).in_(keys)  # ladle: ignore[unchunked-in] one batch, of `size` keys
        with engine.begin() as connection:
            deleted = connection.execute(sa.delete(table).where(chosen, eligible)).rowcount
            if deleted > len(keys):  # which undoes the delete: the side effect has not seen them all
                raise _repeated(key or [column.name for column in by])
            return deleted

    return delete_in_chunks(
        partial(_page, engine, sa.select(*by, *_readable(engine, columns)).where(eligible), by),
        remove,
        key=itemgetter(*range(len(by))),
        side_effect=side_effect,
        size=size,
        max_rows=max_rows,
        max_batches=max_batches,
    )


def _repeated(key: str | Sequence[str]) -> StuckCursor:
    return StuckCursor(f"the key {key} is the same in several rows. Give columns that are unique.")


def _named(rows: FromClause, key: str | Sequence[str]) -> list[ColumnElement[Any]]:
    names = [key] if isinstance(key, str) else list(key)
    if not names or not all(isinstance(name, str) and name in rows.c for name in names):
        raise ValueError(f"give the name of a column, or a list of names, from {rows.c.keys()}; not {key!r}")
    return [rows.c[name] for name in names]


def _own_key(table: Table) -> list[ColumnElement[Any]]:
    """Return the primary key, or else the shortest unique constraint, such as an upsert by ladle makes."""
    unique = [each.columns for each in table.constraints if isinstance(each, sa.UniqueConstraint)]
    unique += [
        index.columns for index in table.indexes if index.unique and len(index.columns) == len(index.expressions)
    ]
    unique.sort(key=lambda columns: (len(columns), columns.keys()))
    if not (key := next(filter(len, [table.primary_key.columns, *unique]), None)):
        raise ValueError(f"the table {table.name} has no primary key. Name its unique columns with key=")
    return list(key)


def _refuse_nulls(engine: Engine, query: AnySelect, key: Columns) -> None:
    """No comparison finds a null, so such rows would be skipped silently."""
    if _rows(engine, query.where(sa.or_(*(column.is_(None) for column in key))).limit(1)):
        names = ", ".join(column.name for column in key)
        raise StuckCursor(f"the key {names} is null in some rows. Page by columns that are never null.")


def _readable(engine: Engine, columns: Iterable[ColumnElement[Any]]) -> list[ColumnElement[Any]]:
    return list(map(sqlite_times.as_stored if engine.dialect.name == "sqlite" else _unrounded, columns))


def _unrounded(column: ColumnElement[Any]) -> ColumnElement[Any]:
    """SQLAlchemy gives MySQL's DOUBLE as a decimal of ten places, which would not find its own row again."""
    is_rounded = isinstance(column.type, sa.Float) and column.type.asdecimal
    return sa.type_coerce(column, sa.Double()).label(column.name) if is_rounded else column


def _as_stored(engine: Engine, column: ColumnElement[Any], value: Any) -> Any:
    """Return a saved cursor's time in the spelling that the table has for it."""
    if not (isinstance(column.type, sqlite_times.StoredTime) and isinstance(value, datetime)):
        return value
    # ladle: ignore[unchunked-in] there are two spellings
    found = _rows(engine, sa.select(column).where(column.in_(sqlite_times.spellings(value))).order_by(column).limit(1))
    return found[0][0] if found else value


def _page(engine: Engine, query: AnySelect, key: Columns, after: Any, limit: int) -> Sequence[AnyRow]:
    if after is not None:
        given = zip(key, after if len(key) > 1 else [after], strict=True)
        query = query.where(_beyond(engine, key, [sa.literal(value, column.type) for column, value in given]))
    return _rows(engine, query.order_by(*key).limit(limit))


def _beyond(engine: Engine, key: Columns, values: Columns) -> ColumnElement[bool]:
    if len(key) == 1 or engine.dialect.name not in ("mysql", "mariadb"):
        return _as_one(key) > _as_one(values)
    # For (a, b) > (1, 2), MySQL reads its index from the start.
    return (key[0] > values[0]) | ((key[0] == values[0]) & _beyond(engine, key[1:], values[1:]))


def _rows(engine: Engine, query: Executable) -> Sequence[AnyRow]:
    with engine.connect() as connection:
        return connection.execute(query).all()


def _as_one(key: Columns) -> ColumnElement[Any]:
    return sa.tuple_(*key) if len(key) > 1 else key[0]
