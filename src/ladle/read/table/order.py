"""Chooses the order in which a table is read: one in which no two different rows tie."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

from ladle.checkpoints import digest_of
from ladle.destinations.base import Table
from ladle.destinations.sql.source import Field, SortKey, SqlSource
from ladle.errors import Refused, UsageError
from ladle.messages import Option, Way
from ladle.options import Options
from ladle.schema.columns import Column
from ladle.schema.names import fold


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

    @property
    def may_repeat(self) -> bool:
        return len(self.steps) > len(self.names)


def choose_order(source: SqlSource, table: Table, options: Options, name: str) -> Order:
    """Order by `since`, then by `order_by`, and then by a unique key."""
    columns, not_null = {column.name: column for column in table.columns}, source.not_null(table)
    since = [_find("since", options.since, table.columns, name)] if options.since else []
    given = [*since, *(_find("order_by", each, table.columns, name) for each in options.order_by)]
    keys = source.unique_keys(table)
    if not keys and not given:
        raise Refused(
            f"{name} has no primary key and no unique index to read it by. Name a column that has an index, or else "
            "any whose values seldom repeat, with ",
            Way("order_by"),
            ".",
        )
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
    has_null = " or ".join(f"{source.named(columns[each])} is null" for each in key if each not in not_null)
    if not key or (has_null and source.query(f"select 1 from {source.quote(table.name)} t where {has_null} limit 1")):
        sql = f"case when {has_null} then {source.tie_breaker(table)} else '' end" if key else source.tie_breaker(table)
        steps.append(Step(SortKey(sql, Field(sql), source.literal), False, False))
    return Order(names, steps, digest_of(name, names, bool(since)))


def _find(option: str, given: str, columns: Sequence[Column], table: str) -> str:
    names = [column.name for column in columns]
    if found := [name for name in names if name == given] or [name for name in names if fold(name) == fold(given)]:
        return found[0]
    hint = "".join(f" Did you mean {near}?" for near in get_close_matches(given, names, n=1))
    listed = f" Its columns are {', '.join(names[:20])}{' and more' if names[20:] else ''}."
    raise UsageError(Option(option), f" names {given}, but {table} has no such column.", hint or listed)
