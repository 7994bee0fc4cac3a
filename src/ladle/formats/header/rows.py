"""Tells what a row below the header is: a record, another header, a line of dashes, or a total or remark.

A record may be odd in one way, so it takes two signs to rule one out. Only at the table's foot can one be enough.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property
from itertools import dropwhile, takewhile

from ladle.formats.header import cells, sums
from ladle.formats.header.cells import Row, filled, is_called, is_like, is_rule, is_usual_name, is_value, is_word, shape
from ladle.formats.header.grid import Grid
from ladle.schema.names import loosely

_FIRST_RECORDS = 40
_TELLING_CELLS = 10
"""A sparse last row is no accident if the records have filled so many of the cells that it lacks."""
_DATE = re.compile(r"\d[-./ ]\w+[-./ ]\d{2}(?:\d\d)?\b")


class Role(Enum):
    RECORD = auto()
    HEADER = auto()
    LIKE_A_HEADER = auto()
    """It may as well be a damaged record."""
    RULE = auto()
    REMARK = auto()


class Classifier:
    def __init__(self, grid: Grid, names: Row, start: int) -> None:
        """The rows below the header are those from `start` on."""
        self._profile, self._names = grid.profile, set(map(loosely, names))
        valued = ((at, values) for at, values in grid.profile.values.items() if at < len(names))
        self.numeric = [at for at, values in valued if not any(value[0].isalpha() for value in values)]
        """The columns of numbers, dates and times."""
        body = [at for at in grid.fill if at >= start and len(grid.rows[at]) == len(names)]
        while body[1:] and _may_be_foot(grid, body[-1]):
            body.pop()
        apart = [grid.fill[at] for at in body[1:] if at - 1 not in grid.fill]
        self.heeds_gaps = len(names) > 1 and not grid.has_many_gaps and len(apart) - apart.count(1) < 3
        """Whether empty rows are so rare among the records that they set the next row apart."""
        self.has_sections = self.heeds_gaps and 1 in apart
        """Whether rows of one cell are the headings of sections."""
        self._body, self._is_whole = [tuple(grid.rows[at]) for at in body], grid.is_whole
        self._records = [row for row in self._body[:_FIRST_RECORDS] if all(row) or not self._is_no_model(row)]
        several = [row for row in self._records if any(row[1:])]
        self.required = [at for at, column in enumerate(zip(*several, strict=True)) if all(column) and len(column) > 1]
        """The columns that all records fill. A row that does not has a gap."""
        self.lead = self.required[0] if self.required else 0

    def role(self, row: Row, is_apart: bool) -> Role:
        """Return the role of a row that is not empty, wherever it stands."""
        if len(self._names) > 1 and row[self.lead] and is_rule(row):
            return Role.RULE
        if role := self._as_header(row, is_apart):
            return role
        is_labelled, is_misplaced, has_gap = self._is_labelled(row), self._is_misplaced(row), self.has_gap(row)
        if self.has_id_or_date(row) and not is_misplaced:
            return Role.RECORD
        is_total = is_labelled and (is_called(row, cells.SURELY_TOTAL) or self._sums_up(row, ()))
        has_numbers = self.numeric and all(row[at] for at in (self.lead, *self.numeric))  # below a stray empty line
        signs = [is_labelled, is_misplaced, has_gap, is_total, is_apart and (is_labelled or not has_numbers)]
        return Role.REMARK if signs.count(True) > 1 else Role.RECORD

    def is_foot(self, row: Row, above: Sequence[Row]) -> bool:
        """Return whether a row that no full record follows is a remark or a summary. `above` has the last rows."""
        if self.has_id_or_date(row):
            return False
        if self._is_labelled(row) and is_called(row, cells.STATISTIC):
            is_name = is_called(row, "(?i:min|max)") and not sums.has_extremes(self._numbers(row, ()))
            return not is_name
        return self._is_sparse(row, above) or self._sums_up(row, above)

    def has_gap(self, row: Row) -> bool:
        return not all(row[at] for at in self.required)

    def has_id_or_date(self, row: Row) -> bool:
        return self._profile.has_shape(row[self.lead], self.lead) or any(map(_DATE.search, filter(is_value, row)))

    @cached_property
    def labels(self) -> str:
        """A pattern for the labels of totals and notes, less those that records have, as `Total` beside `Men`."""
        unusual = (kind for kind in cells.LABELS if sum(is_called(row, kind) for row in self._records) < 2)
        return "|".join(unusual)

    def _is_labelled(self, row: Row) -> bool:
        label, *others = filled(row)
        may_be_a_name = is_like(label, "(?i)total(?! for) [^:]+|.+, total") and any(
            map(is_word, others)
        )  # Total Gas,Leeds
        return (is_like(label, self.labels) and not may_be_a_name) or (self.has_sections and not others)

    def _is_misplaced(self, row: Row) -> bool:
        """Return whether the row starts with words in a column of numbers."""
        label = filled(row)[0]
        return row.index(label) in self.numeric and is_word(label) and is_like(label, cells.WORDS)

    def _is_no_model(self, row: Row) -> bool:
        """Return whether one of the first rows, which is not full, should not count as what records are like."""
        is_heading = self.has_sections and len(filled(row)) == 1
        return is_heading or self._is_misplaced(row) or is_called(row, "|".join(cells.LABELS))

    def _is_sparse(self, row: Row, above: Sequence[Row]) -> bool:
        """Return whether the row has far fewer cells than any record, and that is unlikely to be chance."""
        label, count = filled(row)[0], len(filled(row))
        nearest = dropwhile(lambda other: len(filled(other)) <= 2 and self.has_gap(other), reversed(above))
        fewest = min((len(filled(record)) for record in (*self._records, *nearest)), default=0)
        if count > (2 if fewest > 4 else 1) or count == fewest or 3 * fewest < 2 * len(self._names):
            return False
        is_phrase = is_like(label, cells.PHRASE) and not any(is_called(it, cells.PHRASE) for it in self._records)
        return is_phrase or (fewest - count) * len(self._records) >= _TELLING_CELLS

    def _sums_up(self, row: Row, above: Sequence[Row]) -> bool:
        """Return whether the row holds the records' sums or means. Where some are unknown, larger numbers must do."""
        if len(set(filter(is_word, row))) > 2:  # a label, and perhaps `All` or a currency
            return False
        has_gap, numbers = self.has_gap(row), self._numbers(row, () if self._is_whole else above)
        if (has_gap or not self._is_whole) and sums.exceeds_sums(numbers):
            return True
        return self._is_whole and sums.has_sums(numbers, is_suspect=has_gap or self._is_labelled(row))

    def _numbers(self, row: Row, above: Sequence[Row]) -> list[sums.Pair]:
        first = takewhile(lambda record: record != row[: len(record)], self._body)
        records = [record for record in (*first, *above) if not is_called(record, self.labels)]
        return list(sums.pairs(row, records, self.numeric))

    def _as_header(self, row: Row, is_apart: bool) -> Role | None:
        """It takes three signs, since a record may have words in all columns of numbers."""
        names = [cell.strip() for cell in filled(row)]
        has_values = any(is_value(name) and not is_like(name, cells.PERIOD) for name in names)
        if has_values or len(set(names)) < max(2, len(names)) or self._profile.is_record(row):
            return None
        known = sum(loosely(name) in self._names or is_usual_name(name) for name in names)
        capitals = {name[0].isupper() for name in names if name[0].isalpha()}
        unlike = len(self._profile.headings(row)) if self.numeric else int(self._is_foreign(row))
        signs = [is_apart, len(capitals) == 1, known > 1, unlike > 0, unlike > 1].count(True)
        if self._names == set(map(loosely, names)) or (signs > 2 and (is_apart or known or capitals == {True})):
            return Role.HEADER
        return Role.LIKE_A_HEADER if signs > 2 else None

    def _is_foreign(self, row: Row) -> bool:
        """Return whether no word recurs in its column, and several break its spelling or its few categories."""
        columns = zip(*takewhile(lambda record: record != row, self._records), strict=True)
        pairs = [(cell, column) for cell, column in zip(row, columns, strict=False) if cell and len(column) > 2]
        odd = [2 * len(set(column)) <= len(column) or shape(cell) not in map(shape, column) for cell, column in pairs]
        return odd.count(True) > 1 and not any(cell in column for cell, column in pairs)


def _may_be_foot(grid: Grid, at: int) -> bool:
    row, count = grid.rows[at], grid.fill[at]
    is_sparse = count < grid.usual_fill and (count <= 2 or not row[0] or at - 1 not in grid.fill)
    return is_sparse or is_called(row, f"{cells.TOTAL}|{cells.STATISTIC}")
