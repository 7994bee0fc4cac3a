"""Reads a table in keyset pages, each bounded in bytes. No statement outlasts its page."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ladle.bounded import StuckCursor, keyset_pages
from ladle.destinations.base import TableName
from ladle.destinations.sql.source import Numbering, Query, SqlSource, chained
from ladle.errors import BadFile
from ladle.formats.base import RAISE_MAX_RECORD
from ladle.messages import Way
from ladle.read.table.order import Order, Step
from ladle.schema.cells import first_true
from ladle.schema.columns import Column
from ladle.units import KB, format_size

FILL = 0.9
"""The share of its room that a page is meant to fill, since rows differ in size."""
_CELL_BYTES = 8
"""What a value takes besides its text: its offset, or all of a number."""
_FIRST_TEXT_BYTES = 24
_MAX_GROWTH = 8
_MAX_OVERSHOOT = 2
"""A page that is fetched unmeasured may be so many times too large."""
_MAX_SIZES = 30_000
"""So many rows are measured one by one, at most."""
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
    values: list[pa.Array]
    keys: list[pa.Array]
    """By step of the order."""
    after: Place
    may_repeat: bool
    ends_ties: bool = False
    is_last: bool = False
    """No row followed it when it was read. To ask again until none comes would never end on a busy table."""

    def __len__(self) -> int:
        return len(self.keys[0])

    def __getitem__(self, rows: slice) -> "Page":
        after = self[: rows.start].end if rows.start else self.after
        ends_ties = self.ends_ties
        if self.may_repeat and rows.stop is not None and 0 < rows.stop < len(self):
            ends_ties = self._named_values(rows.stop - 1) != self._named_values(rows.stop)
        values, keys = [each[rows] for each in self.values], [each[rows] for each in self.keys]
        return Page(values, keys, after, self.may_repeat, ends_ties)

    def _named_values(self, row: int) -> list[object]:
        return [each[row].as_py() for each in self.keys[:-1]]

    def without_last_ties(self) -> "Page":
        """Leave out the rows that tie with the last one, since more of them may follow, unless they are all."""
        last = self._named_values(len(self) - 1)
        first = bisect_left(range(len(self)), True, key=lambda row: self._named_values(row) == last)
        return self[:first] if first else self

    @cached_property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.values)

    @property
    def end(self) -> Place:
        key = [None if (value := each[-1].as_py()) is None else str(value) for each in self.keys]
        if not (self.may_repeat and key[-1]):
            return Place(key)
        earlier = self.after.repeats if self.after.key == key else 0
        return Place(key, earlier + pc.equal(self.keys[-1], key[-1]).true_count, self.ends_ties)


class _Range(NamedTuple):
    """Rows that an index finds in one sweep."""

    equal: Sequence[str]
    """A condition for each of the first steps, in which they do not differ."""
    further: str = "1 = 1"
    leading: Step | None = None
    """The first expression in which they differ, if it is never NULL here."""
    most: int | None = None

    @property
    def condition(self) -> str:
        return " and ".join([*self.equal, self.further])


class Pager:
    def __init__(self, source: SqlSource, table: TableName, columns: Sequence[Column], order: Order, name: str) -> None:
        self._source, self._order, self._name = source, order, name
        self._from = f"from {source.quote(table)} t"
        self._fields = [source.field(column) for column in columns]
        self._all_fields = list(dict.fromkeys([*self._fields, *(step.key.field for step in order.steps)]))
        long = (column for column, field in zip(columns, self._fields, strict=True) if field.has_any_length)
        self._sizes = [f"coalesce({source.size_of(column)}, 0)" for column in long]
        self._least_row_bytes = sum(_FIRST_TEXT_BYTES if field.is_short else _CELL_BYTES for field in self._fields)
        self._row_bytes: float = self._least_row_bytes + _FIRST_TEXT_BYTES * len(self._sizes)
        """A guess for the next rows."""
        self._widest_bytes, options = 0, source.connection.options
        self._max_record, self._has_since = options.max_record, bool(options.since)

    @property
    def has_ties(self) -> bool:
        """Whether two rows may share their first value."""
        return len(self._order.steps) > 1

    @property
    def may_repeat(self) -> bool:
        return self._order.may_repeat

    @property
    def numbering(self) -> Numbering | None:
        """That of the order's first column, if an index finds any range of it and each row has its own key."""
        first = self._order.steps[0]
        return first.key.numbering if self._order.is_indexed and not (first.is_nullable or self.may_repeat) else None

    def pages(self, after: Place, max_bytes: int, *, fixed: int = 0) -> Iterator[Page]:
        """Yield the rows after that place which share its first `fixed` values. If it has no more, those are all."""

        def fetch(after: Place | None, _: int) -> list[Page]:
            page = self._filled(after or Place([]), max_bytes, fixed)
            return [page] if page else []

        try:
            for found in keyset_pages(fetch, lambda page: page.end, size=1, after=after):
                yield from found.rows
                if found.rows[0].is_last:
                    return
                del found
        except StuckCursor:
            raise self._unfit_order("the database does not compare their values as it sorts them") from None

    def stripe(self, source: SqlSource, keys: range, limit: int, room: int) -> Page | None:
        """Return the first rows in that range of the numbering, over any connection, or None if they may not fit."""
        assert self.numbering
        step, (before, last) = self._order.steps[0], map(self.numbering.text, (keys[0] - 1, keys[-1]))
        within = _Range([], f"{self._compared(step, '>', before)} and {self._compared(step, '<=', last)}")
        may_be_more = self.has_ties or keys[limit:]  # to count rows costs the server a twentieth
        query = self._query(within, limit if may_be_more else None)
        found = source.fetch_if_small(self._all_fields, query, self._max_row_bytes(room, limit))
        return self._page(found, Place([before])) if found else None

    def no_rows(self) -> Page:
        """Return an empty page. That takes a query, which shows that the table may be read in this order."""
        return self._page(self._source.fetch(self._all_fields, self._query(_Range([]), 0)), Place([]))

    def has_rows(self, operator: str, value: str) -> bool:
        """Return whether a row's first value in the order compares so with that one."""
        step = self._order.steps[0]
        rows = f"{self._from} where {self._compared(step, operator, value)} order by {step.key.sql} limit 1"
        return bool(self._source.query("1", Query(rows)))

    def first_row(self, least: str | None, max_bytes: int) -> Page | None:
        """Return the first row whose first value in the order is that one or higher, or is any but NULL."""
        step = self._order.steps[0]
        page, _ = self._top(_Range([], self._compared(step, ">=", least), step, most=1), max_bytes, Place([]))
        return page

    def highest(self) -> str | None:
        """Return the first value of the order's last row, or one near it in a physical order."""
        step = self._order.steps[0]
        if step.key.is_physical:
            near: str | None = self._source.connection.value(step.key.near_end)
            return near
        rows = f"{self._from} where {self._compared(step, '>', None)} order by {step.key.sql} desc limit 1"
        return self._value(step, Query(rows))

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
        page = replace(page, is_last=not has_more)
        if sum(len(value or "") for value in page.end.key) > _MAX_KEY_BYTES:
            raise self._unfit_order(f"they hold over {format_size(_MAX_KEY_BYTES)} in one row")
        return page

    def _ranges(self, after: Place, fixed: int) -> Iterator[_Range]:
        """Yield, in order, what comes after (a, b): the rows with that a and a higher b, then those with a higher a."""
        steps = self._order.steps
        values = after.key[: len(steps)]
        equal = [self._compared(step, "=", value) for step, value in zip(steps, values, strict=False)]
        if len(values) == fixed:
            step = steps[fixed]
            if step.is_nullable and step.nulls_first:
                yield _Range([*equal, self._compared(step, "=", None)])
            yield from self._beyond(equal, step, None)
            return
        if after.repeats and len(values) == len(after.key):  # identical rows have no order, and any of them will do
            [(count,)] = self._source.query("count(*)", Query(f"{self._from} where {' and '.join(equal)}"))
            if count > after.repeats:
                yield _Range(equal, most=count - after.repeats)
            # The row has changed, as each does in a view with now(). Under its new hash it could come again.
            if not count and after.ends_ties:
                values = values[:-1]
        for at in reversed(range(fixed, len(values))):
            if values[at] is not None or steps[at].nulls_first:
                yield from self._beyond(equal[:at], steps[at], values[at])

    def _beyond(self, equal: Sequence[str], step: Step, value: str | None) -> Iterator[_Range]:
        """Yield the rows with a higher value, or with any for None, and then those with a NULL that sorts last."""
        yield _Range(equal, self._compared(step, ">", value), step)
        if step.is_nullable and not step.nulls_first:
            yield _Range([*equal, self._compared(step, "=", None)])

    def _top(self, rows: _Range, room: int, after: Place) -> tuple[Page | None, bool]:
        """Return as many of the range's first rows as fit, but at least one, and whether it has no others."""
        limit = max(1, min(int(FILL * room / self._row_bytes), self._source.max_page_rows))
        limit = min(limit, rows.most or limit)
        first = self._narrowed(rows, limit)
        max_row_bytes = self._max_row_bytes(room, limit)
        found = None
        if self._widest_bytes < max_row_bytes:
            found = self._source.fetch_if_small(self._all_fields, self._query(first, limit), max_row_bytes)
        if not found:
            if not (limit := self._measured(first, limit, room)):
                return None, first == rows
            found = self._source.fetch(self._all_fields, self._query(first, limit))
        if not (page := self._page(found, after)):
            return None, first == rows
        self._row_bytes = max(page.nbytes / len(page), self._row_bytes / _MAX_GROWTH)
        ends_ties = len(page) < limit and bool(rows.leading and rows.leading.column)
        return replace(self._respelled(page, rows), ends_ties=ends_ties), len(page) < limit and first == rows

    def _max_row_bytes(self, room: int, limit: int) -> int:
        return min(_MAX_OVERSHOOT * room // limit, self._max_record)

    def _narrowed(self, rows: _Range, limit: int) -> _Range:
        """Return little more than the first rows, where sorting all that follow would cost too much."""
        step = rows.leading
        if not (step and step.column):
            return rows
        last = f"select {step.column} {self._from} where {rows.condition}"
        if not step.key.is_physical:
            if self._source.sorts_by_index and not self._order.may_repeat:
                return rows
            last += f" order by {step.key.sql}"
        end = self._value(step, Query(f"from ({last} limit 1 offset {limit - 1:d}) t"))
        return rows if end is None else rows._replace(further=f"{rows.further} and {self._compared(step, '<=', end)}")

    def _measured(self, rows: _Range, limit: int, room: int) -> int:
        """Return a limit under which the first rows fit, or 0 if there are none."""
        size, query = chained("+", self._sizes or ["0"]), self._query(rows, limit)
        sizes = query._replace(rows=f"from (select {size} as size {query.rows}) page")
        [(count, total, widest)] = self._source.query("count(*), sum(size), max(size)", sizes)
        if not count:
            return 0
        self._widest_bytes = widest = int(widest)
        if int(total) + count * self._least_row_bytes > room:
            each = [int(found) for (found,) in self._source.query(size, self._query(rows, min(limit, _MAX_SIZES)))]
            limit = max(1, bisect_right(list(accumulate(found + self._least_row_bytes for found in each)), room))
            widest = max(each[:limit], default=0)
        if widest > self._max_record:
            raise BadFile(f"{self._name} has a row of over {format_size(self._max_record)}. ", RAISE_MAX_RECORD, ".")
        return limit

    def _query(self, rows: _Range, limit: int | None) -> Query:
        """A step in which the rows do not differ is left out of the order, or a NULL there would make servers sort."""
        steps = self._order.steps[len(rows.equal) :] or self._order.steps
        order = ", ".join(step.key.sql for step in steps)
        may_sort = bool(rows.equal) and not self._order.is_indexed
        at_most = "" if limit is None else f" limit {limit:d}"
        return Query(f"{self._from} where {rows.condition} order by {order}{at_most}", may_sort)

    def _page(self, fetched: Sequence[pa.Array], after: Place) -> Page:
        found = dict(zip(self._all_fields, fetched, strict=True))
        keys = [self._valid(found[step.key.field]) for step in self._order.steps]
        return Page([found[field] for field in self._fields], keys, after, self._order.may_repeat)

    def _respelled(self, page: Page, rows: _Range) -> Page:
        """Spell the value of `since` one way in all rows that tie with the last, since a bookmark knows them by it."""
        step, values = self._order.steps[0], page.keys[0]
        if not self._has_since or values.type != pa.string() or values.null_count:
            return page
        if rows.equal:
            spelling, start = page.after.key[0], 0
        elif self._order.has_loose_since:
            last = values[-1].as_py()
            first = self._value(step, self._query(_Range([self._compared(step, "=", last)]), 1))
            spelling = first if first is not None and pc.equal(values, first).true_count else last
            start = first_true(pc.equal(values, spelling))
        else:
            return page
        ties = pa.repeat(pa.scalar(spelling, pa.string()), len(page) - start)
        return replace(page, keys=[pa.concat_arrays([values[:start], ties]), *page.keys[1:]])

    def _value(self, step: Step, query: Query) -> str | None:
        """Return the step's value in the query's only row, if it has one."""
        [found] = self._source.fetch([step.key.field], query)
        return next((str(value) for value in self._valid(found).to_pylist()), None)

    def _valid(self, values: pa.Array) -> pa.Array:
        try:
            values.validate(full=True)
        except pa.ArrowInvalid:
            raise self._unfit_order("one of their values is not valid UTF-8") from None
        return values

    def _compared(self, step: Step, operator: str, value: str | None) -> str:
        if value is not None:
            return f"{step.key.sql} {operator} {step.key.literal(value)}"
        if not step.is_nullable:  # in such a column, MySQL takes a zero date for NULL
            return "1 = 0" if operator == "=" else "1 = 1"
        is_null = self._source.is_null(step.key.sql)
        return is_null if operator == "=" else f"not {is_null}"

    def _unfit_order(self, cause: str) -> BadFile:
        names = ", ".join(self._order.names)
        return BadFile(
            f"{self._name} cannot be read by {names}: {cause}. Name other columns with ", Way("order_by"), "."
        )


def _joined(parts: Sequence[Page]) -> Page:
    values = [pa.concat_arrays(arrays) for arrays in zip(*(part.values for part in parts), strict=True)]
    keys = [pa.concat_arrays(arrays) for arrays in zip(*(part.keys for part in parts), strict=True)]
    return Page(values, keys, parts[0].after, parts[0].may_repeat, parts[-1].ends_ties)
