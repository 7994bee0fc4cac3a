"""Chooses the order in which a table is read: one in which no two different rows tie."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

from ladle.checkpoints import digest_of
from ladle.destinations.base import Table
from ladle.destinations.sql.source import Field, Query, SortKey, SqlSource
from ladle.errors import Refused, UsageError
from ladle.messages import Message, Option, Way
from ladle.options import Options
from ladle.schema.columns import DATETIMES, Column, Kind
from ladle.schema.names import fold

_SPELLED_ONE_WAY = (Kind.INTEGER, Kind.DECIMAL, Kind.BOOLEAN, Kind.BINARY, *DATETIMES)


class Step(NamedTuple):
    """One expression of an order."""

    key: SortKey
    is_nullable: bool
    nulls_first: bool
    column: str = ""
    """SQL for the one column that it rests on, if it does."""


class Order(NamedTuple):
    names: list[str]
    steps: list[Step]
    """One for each name and, where those may tie, one more that is equal only in identical rows."""
    digest: str
    is_indexed: bool
    """It is the order of a unique index."""
    is_by_row_id: bool
    """Compacting the table may give its rows other ids."""
    has_loose_since: bool
    """The column of `since` may take different texts for equal, as `a` and `A`."""

    @property
    def may_repeat(self) -> bool:
        return len(self.steps) > len(self.names)


def choose_order(source: SqlSource, table: Table, read: Sequence[Column], options: Options, name: str) -> Order:
    """Order by `since`, then by `order_by`, and then by a unique key. `read` are the columns that are loaded."""
    columns, not_null = {column.name: column for column in table.columns}, source.not_null(table)
    usable = columns.keys() - source.forbidden_columns(table)
    keys = [key for key in source.unique_keys(table) if usable.issuperset(key)]
    row_id = None if options.since else _row_id(source, table)
    if row_id and row_id.name in map(fold, options.order_by):
        columns, not_null, keys = {**columns, row_id.name: row_id}, {*not_null, row_id.name}, [[row_id.name]]
    since = [_find("since", options.since, list(columns), name)] if options.since else []
    given = [*since, *(_find("order_by", each, list(columns), name) for each in options.order_by)]
    if not keys and not given:
        raise _no_key(name, row_id)
    key = min(keys, key=lambda key: (not set(key) <= set(given), not set(key) <= not_null), default=[])
    names = list(dict.fromkeys([*given, *key]))
    steps = [
        Step(
            source.sort_key(table, columns[each]),
            each not in not_null,
            source.nulls_first or each in since,
            source.named(columns[each]),
        )
        for each in names
    ]
    # A unique index lets any number of rows have NULL.
    has_null = " or ".join(source.is_null(source.named(columns[each])) for each in key if each not in not_null)
    with_null = Query(f"from {source.quote(table.name)} t where {has_null} limit 1")
    if not key or (has_null and source.query("1", with_null)):
        sql = source.tie_breaker(table, read)
        sql = f"case when {has_null} then {sql} else '' end" if key else sql
        steps.append(Step(SortKey(sql, Field(sql), source.literal), False, False))
    return Order(
        names,
        steps,
        digest=digest_of(name, [(each, columns[each].kind) for each in names], bool(since)),
        is_indexed=names == key,
        is_by_row_id=bool(row_id and row_id.name in names),
        has_loose_since=any(columns[each].kind not in _SPELLED_ONE_WAY for each in since),
    )


def _row_id(source: SqlSource, table: Table) -> Column | None:
    """Return the table's row id, unless a column of its own has that name."""
    found = source.row_id(table)
    return found if found and all(fold(column.name) != found.name for column in table.columns) else None


def _no_key(name: str, row_id: Column | None) -> Refused:
    quickest = row_id and Message(
        " If no row is updated meanwhile, the quickest is ", Way("order_by", row_id.name), "."
    )
    return Refused(
        f"{name} has no primary key and no unique index to read it by. Name a column that has an index, or else "
        "any whose values seldom repeat, with ",
        Way("order_by"),
        ".",
        quickest or "",
    )


def _find(option: str, given: str, names: Sequence[str], table: str) -> str:
    if found := [name for name in names if name == given] or [name for name in names if fold(name) == fold(given)]:
        return found[0]
    hint = "".join(f" Did you mean {near}?" for near in get_close_matches(given, names, n=1))
    listed = f" Its columns are {', '.join(names[:20])}{' and more' if names[20:] else ''}."
    raise UsageError(Option(option), f" names {given}, but {table} has no such column.", hint or listed)
