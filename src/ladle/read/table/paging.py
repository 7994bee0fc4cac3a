"""Reads a table in keyset pages, each bounded in bytes. No statement outlasts its page."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ladle.bounded import StuckCursor, keyset_pages
from ladle.destinations.base import Table
from ladle.destinations.sql.source import Fetched, SqlSource, chained
from ladle.errors import BadFile
from ladle.formats.base import RAISE_MAX_RECORD
from ladle.messages import Way
from ladle.read.table.order import Order, Step
from ladle.units import KB, format_size

_CELL_BYTES = 8
"""What a value takes besides its text: its offset, or all of a number."""
_FIRST_TEXT_BYTES = 24
_MAX_GROWTH = 8
_MAX_OVERSHOOT = 2
"""A page that is fetched unmeasured may be so many times too large."""
_MAX_TRIES = 10
_MAX_KEY_BYTES = 4 * KB


class Place(NamedTuple):
    """Where in its order a row is. With only the first values, it stands for all rows that have those."""

    key: list[str | None]
    repeats: int = 0
    """How many rows that are identical to it have been read, itself included."""
    ends_ties: bool = False
    """When it was read, no later row had its values in the order's named columns."""


@dataclass(frozen=True)
class Page:
    columns: list[Fetched]
    keys: list[pa.Array]
    """By step of the order."""
    after: Place
    may_repeat: bool
    ends_ties: bool = False

    def __len__(self) -> int:
        return len(self.keys[0])

    def __getitem__(self, rows: slice) -> "Page":
        after = self[: rows.start].end if rows.start else self.after
        ends_ties = self.ends_ties
        if self.may_repeat and rows.stop is not None and 0 < rows.stop < len(self):
            ends_ties = self._named_values(rows.stop - 1) != self._named_values(rows.stop)
        columns, keys = [Fetched.of(each[rows]) for each in self.values], [each[rows] for each in self.keys]
        return Page(columns, keys, after, self.may_repeat, ends_ties)

    def _named_values(self, row: int) -> list[object]:
        return [each[row].as_py() for each in self.keys[:-1]]

    def without_last_ties(self) -> "Page":
        """Leave out the rows that tie with the last one, since more of them may follow, unless they are all."""
        last = self._named_values(len(self) - 1)
        first = bisect_left(range(len(self)), True, key=lambda row: self._named_values(row) == last)
        return self[:first] if first else self

    @cached_property
    def values(self) -> list[pa.Array]:
        return [column.array() for column in self.columns]

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.columns) + len(self) * len(self.columns) * _CELL_BYTES // 2

    @property
    def end(self) -> Place:
        key = [None if (value := each[-1].as_py()) is None else str(value) for each in self.keys]
        if not (self.may_repeat and key[-1]):
            return Place(key)
        earlier = self.after.repeats if self.after.key == key else 0
        return Place(key, earlier + pc.equal(self.keys[-1], key[-1]).true_count, self.ends_ties)


class _Range(NamedTuple):
    """Rows that an index finds in one sweep."""

    condition: str
    leading: Step | None = None
    """The first expression in which they differ, if it is never NULL here."""
    most: int | None = None


class Pager:
    def __init__(self, source: SqlSource, table: Table, order: Order, name: str) -> None:
        self._source, self._order, self._name = source, order, name
        self._from = f"from {source.quote(table.name)} t"
        self._sorted = f"order by {', '.join(step.key.sql for step in order.steps)}"
        self._fields = [source.field(column) for column in table.columns]
        long = (column for column, field in zip(table.columns, self._fields, strict=True) if field.has_any_length)
        self._sizes = [f"coalesce({source.size_of(column)}, 0)" for column in long]
        self._least_row_bytes = _CELL_BYTES * len(self._fields)
        self._row_bytes: float = self._least_row_bytes + _FIRST_TEXT_BYTES * len(self._sizes)
        """A guess for the next rows."""
        self._widest_bytes, self._max_record = 0, source.connection.options.max_record

    @property
    def has_ties(self) -> bool:
        """Whether two rows may share their first value."""
        return len(self._order.steps) > 1

    @property
    def may_repeat(self) -> bool:
        return self._order.may_repeat

    def pages(self, after: Place, max_bytes: int, *, fixed: int = 0) -> Iterator[Page]:
        """Yield the rows after that place which share its first `fixed` values. If it has no more, those are all."""

        def fetch(after: Place | None, _: int) -> list[Page]:
            page = self._filled(after or Place([]), max_bytes, fixed)
            return [page] if page else []

        try:
            for found in keyset_pages(fetch, lambda page: page.end, size=1, after=after):
                yield from found.rows
                del found
        except StuckCursor:
            raise self._unfit_order("the database does not compare their values as it sorts them") from None

    def no_rows(self) -> Page:
        """Return an empty page. That takes a query, which shows that the table may be read in this order."""
        return self._fetch("1 = 1", 0, Place([]))

    def _filled(self, after: Place, max_bytes: int, fixed: int) -> Page | None:
        """Return the next rows. A range may hold just a few, so they are gathered from one range after another."""
        parts, room, has_more = list[Page](), max_bytes, False
        for rows in self._ranges(after, fixed):
            for _ in range(_MAX_TRIES):  # the rows that one query sees may be gone by the next
                page, is_all = self._top(rows, room, after)
                if page or is_all:
                    break
            else:
                raise StuckCursor
            if page:
                parts.append(page)
                room -= page.nbytes
            if has_more := not is_all or room < max_bytes // 2:
                break
        if not parts:
            return None
        page = parts[0] if len(parts) == 1 else _joined(parts)
        if page.may_repeat and not page.ends_ties:
            page = page.without_last_ties() if has_more else replace(page, ends_ties=True)
        if sum(len(value or "") for value in page.end.key) > _MAX_KEY_BYTES:
            raise self._unfit_order(f"they hold over {format_size(_MAX_KEY_BYTES)} in one row")
        return page

    def _ranges(self, after: Place, fixed: int) -> Iterator[_Range]:
        """Yield, in order, what comes after (a, b): the rows with that a and a higher b, then those with a higher a."""
        steps = self._order.steps
        values = after.key[: len(steps)]
        equal = [_compared(step, "=", value) for step, value in zip(steps, values, strict=False)]
        if len(values) == fixed:
            yield from _split_at_null(equal, steps[fixed])
            return
        if after.repeats and len(values) == len(after.key):  # identical rows have no order, and any of them will do
            [(count,)] = self._source.query(f"select count(*) {self._from} where {' and '.join(equal)}")
            if count > after.repeats:
                yield _Range(" and ".join(equal), most=count - after.repeats)
            # The row has changed, as each does in a view with now(). Under its new hash it could come again.
            if not count and after.ends_ties:
                values = values[:-1]
        for at in reversed(range(fixed, len(values))):
            step, value = steps[at], values[at]
            if value is not None or step.nulls_first:
                yield _Range(" and ".join([*equal[:at], _compared(step, ">", value)]), step)
            if value is not None and step.is_nullable and not step.nulls_first:
                yield _Range(" and ".join([*equal[:at], _compared(step, "=", None)]))

    def _top(self, rows: _Range, room: int, after: Place) -> tuple[Page | None, bool]:
        """Return as many of the range's first rows as fit, but at least one, and whether it has no others."""
        limit = max(1, int(0.9 * room / self._row_bytes))
        limit = min(limit, rows.most or limit)
        max_row_bytes = min(_MAX_OVERSHOOT * room // limit, self._max_record)
        condition = self._narrowed(rows, limit)
        if self._source.can_leave_out_rows and self._widest_bytes < max_row_bytes:
            page = self._fetch(condition, limit, after, max_row_bytes)
            if len(page) == limit:  # so none was left out
                self._row_bytes = max(page.nbytes / limit, self._row_bytes / _MAX_GROWTH)
                return page, False
            del page
        while True:  # the limit halves in each round
            count, size, self._widest_bytes = self._measure(condition, limit)
            if size <= room or count <= 1:
                break
            limit = max(1, min(count * room // size, count // 2))
        if not count:
            return None, condition == rows.condition
        if self._widest_bytes > self._max_record:
            raise BadFile(f"{self._name} has a row of over {format_size(self._max_record)}. ", RAISE_MAX_RECORD, ".")
        page = self._fetch(condition, limit, after)
        self._row_bytes = max(size / count, self._row_bytes / _MAX_GROWTH)
        ends_ties = len(page) < limit and bool(rows.leading and rows.leading.column)
        return replace(page, ends_ties=ends_ties), len(page) < limit and condition == rows.condition

    def _narrowed(self, rows: _Range, limit: int) -> str:
        """Return a condition for little more than the first rows, where sorting all that follow would cost too much."""
        step = rows.leading
        if not (step and step.column) or (self._source.sorts_by_index and not self._order.may_repeat):
            return rows.condition
        top = f"select {step.column} {self._from} where {rows.condition} order by {step.key.sql} limit {limit:d}"
        [last] = self._source.fetch([step.key.field], f"from ({top}) t order by {step.key.sql} desc limit 1")
        return " and ".join([rows.condition, *(_compared(step, "<=", str(end)) for end in last.array().to_pylist())])

    def _measure(self, condition: str, limit: int) -> tuple[int, int, int]:
        """Return how many rows a page would have, their bytes, and those of the widest."""
        size = chained("+", self._sizes or ["0"])
        page = f"select {size} as size {self._from} where {condition} {self._sorted} limit {limit:d}"
        [(count, total, most)] = self._source.query(f"select count(*), sum(size), max(size) from ({page}) page")
        return count, int(total or 0) + count * self._least_row_bytes, int(most or 0)

    def _fetch(self, condition: str, limit: int, after: Place, max_row_bytes: int | None = None) -> Page:
        keys = [step.key.field for step in self._order.steps]
        fields = list(dict.fromkeys([*self._fields, *keys]))
        arrays = self._source.fetch(
            fields, f"{self._from} where {condition} {self._sorted} limit {limit:d}", max_row_bytes
        )
        found = dict(zip(fields, arrays, strict=True))
        columns = [found[field] for field in self._fields]
        return Page(columns, [found[field].array() for field in keys], after, self._order.may_repeat)

    def _unfit_order(self, cause: str) -> BadFile:
        names = ", ".join(self._order.names)
        return BadFile(
            f"{self._name} cannot be read by {names}: {cause}. Name other columns with ", Way("order_by"), "."
        )


def _split_at_null(equal: Sequence[str], step: Step) -> list[_Range]:
    present = _Range(" and ".join([*equal, _compared(step, ">", None)]), step)
    if not step.is_nullable:
        return [present]
    absent = _Range(" and ".join([*equal, _compared(step, "=", None)]))
    return [absent, present] if step.nulls_first else [present, absent]


def _compared(step: Step, operator: str, value: str | None) -> str:
    if value is None and not step.is_nullable:  # in such a column, MySQL takes a zero date for NULL
        return "1 = 0" if operator == "=" else "1 = 1"
    if value is None:  # for a composite type, PostgreSQL's IS NOT NULL is not the opposite
        return f"({step.key.sql} is null)" if operator == "=" else f"not ({step.key.sql} is null)"
    return f"{step.key.sql} {operator} {step.key.literal(value)}"


def _joined(parts: Sequence[Page]) -> Page:
    values = [Fetched.of(pa.concat_arrays(arrays)) for arrays in zip(*(part.values for part in parts), strict=True)]
    keys = [pa.concat_arrays(arrays) for arrays in zip(*(part.keys for part in parts), strict=True)]
    return Page(values, keys, parts[0].after, parts[0].may_repeat, parts[-1].ends_ties)
