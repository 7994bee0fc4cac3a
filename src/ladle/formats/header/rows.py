"""Tells what a row below the header is: a record, another header, a line of dashes, a total or a remark.

A row is judged by its own cells, by whether it is set apart, and by what the first records have in common. No later
row counts, so the verdict is the same wherever chunks end.
"""

import re
from enum import Enum, auto
from functools import cached_property
from itertools import takewhile

from ladle.formats.header import cells
from ladle.formats.header.cells import Row, filled, is_like, is_rule, is_value, is_word
from ladle.formats.header.grid import Grid
from ladle.formats.header.sums import Sums
from ladle.schema.names import loosely

_FIRST_RECORDS = 40
_NAME_WITH_TOTAL = r"Total(?: [A-Z].*)?|TOTAL(?: .*)?|Sum"
_DATE = re.compile(r"\d[-./ ]\w+[-./ ]\d{2}(?:\d\d)?\b|\d:\d\d")


class Role(Enum):
    RECORD = auto()
    HEADER = auto()
    LIKE_A_HEADER = auto()
    """It may as well be a damaged record."""
    RULE = auto()
    REMARK = auto()


class Classifier:
    def __init__(self, grid: Grid, names: Row, start: int, is_whole: bool) -> None:
        """The rows below the header are those from `start` on. `is_whole` says that they reach the end of the file."""
        self._grid, self._names, self._is_whole = grid, set(map(loosely, names)), is_whole
        self._width = len(names)
        valued = ((at, values) for at, values in grid.value_columns.items() if at < len(names))
        self.numeric = [at for at, values in valued if not any(value[0].isalpha() for value in values)]
        """The columns of numbers, dates and times."""
        body = [at for at in grid.fill if at >= start and len(grid.rows[at]) == len(names)]
        while body[1:] and self._may_be_foot(body[-1]):
            body.pop()
        self._body = [grid.rows[at] for at in body]
        are_gaps_usual = grid.has_many_gaps or sum(grid.fill[at] > 1 and at - 1 not in grid.fill for at in body[1:]) > 2
        self.short = 0 if are_gaps_usual else min(grid.usual_fill - 1, max(2, grid.usual_fill // 2))
        """A row is *set apart* if it follows an empty row, with only rows of at most so many cells between."""
        self._has_sections = self.short and any(grid.fill[at] == 1 and at - 1 not in grid.fill for at in body[1:])
        self._records = [row for row in self._body[:_FIRST_RECORDS] if all(row) or not self._is_labelled(row)]
        several = [row for row in self._records if len(row) == 1 or any(row[1:])]
        always = [at for at, column in enumerate(zip(*several, strict=True)) if all(column) and len(column) > 1]
        self._are_full = len(several) == len(self._records) and len(always) > 2
        self.required = always[:2] + always[2:][-1:]
        """The first two columns that all records fill, and the last. A total or a remark leaves a gap there."""
        self.lead = always[0] if always else 0
        self._footnotes: dict[int, str] = {}

    def role(self, row: Row, is_apart: bool) -> Role:
        """Return the role of a row that is not empty."""
        has_gap = not all(row[at] for at in self.required)
        if self._width > 1 and row[self.lead] and is_rule(row):
            return Role.RULE
        if self._is_total(row, has_gap or is_apart) or (has_gap and self._is_remark(row, is_apart)):
            return Role.REMARK
        return self._as_header(row, is_apart) or (Role.REMARK if is_apart and self._is_misplaced(row) else Role.RECORD)

    def footnotes(self, column: int) -> str:
        """Return a pattern for the kinds of remark that no record's text in this column resembles."""
        if column not in self._footnotes:
            texts = {row[column] for row in self._records if column < len(row) and row[column]}
            kinds = [*cells.FOOTNOTES, cells.SENTENCE]
            if self._are_full and column == self.lead and column not in self.numeric:
                kinds += cells.TRAITS
            unlike = (kind for kind in kinds if not any(is_like(text, kind) for text in texts))
            self._footnotes[column] = "(?s:.*)" if self._has_sections else "|".join((cells.LABEL, *unlike))
        return self._footnotes[column]

    def _is_total(self, row: Row, stands_out: bool) -> bool:
        label, *others = filled(row)
        if not is_like(label, cells.TOTAL):
            is_unlabelled = stands_out and not row[self.lead] and not is_word(label)
            lacks_only_id = self.lead in self.numeric and all(row[at] for at in self.required[1:])
            return is_unlabelled and (self._is_whole or not lacks_only_id) and self._sums.are_in(row, not lacks_only_id)
        is_sure = is_like(label, cells.SURELY_TOTAL) and (stands_out or not self.has_total_category)
        if is_sure or self._is_misplaced(row):
            return True
        if " " in label.strip() and any(map(is_word, others)):  # `Population, total` beside its country
            return self._sums.are_in(row, may_exceed=False)
        if not self.has_total_category and self._sums.are_in(row, may_exceed=not self._is_whole):
            return True
        stands_out |= " " not in label and is_like(label, self.footnotes(self.lead))  # as below codes
        return stands_out and not (others and is_like(label, _NAME_WITH_TOTAL) and self._may_be_named_total(row))

    def _may_be_named_total(self, row: Row) -> bool:
        """Return whether the row has a date, or small numbers in a table that shows no subtotals."""
        first = next(filter(_is_called_total, self._body), row)
        return any(map(_DATE.search, filter(is_value, row))) or all(map(self._sums.exceed, (first, row)))

    def _is_remark(self, row: Row, is_apart: bool) -> bool:
        label, *others = filled(row)
        if is_like(label, cells.LABEL) or (self._is_misplaced(row) and is_like(label, cells.WORDS)):
            return True
        is_unlike = is_like(label, self.footnotes(row.index(label)))
        if not (is_apart and len(others) < self.short):
            return is_unlike and others in ([], self._grid.headings(row)[:1])
        # A record may follow a stray empty line: one with its id, or one that lacks only a word.
        if self.lead in self.numeric:
            return not is_value(row[self.lead])
        has_numbers = self.numeric and all(row[at] for at in (self.lead, *self.numeric))
        return is_unlike or not (has_numbers and len(others) + 2 == self._grid.usual_fill)

    def _as_header(self, row: Row, is_apart: bool) -> Role | None:
        """No one sign is enough, since a record may have words in all columns of numbers."""
        names = [cell.strip() for cell in filled(row)]
        has_values = any(is_value(name) and not is_like(name, cells.PERIOD) for name in names)
        if has_values or len(set(names)) < max(2, len(names)) or self._grid.is_record(row):
            return None
        known = sum(loosely(name) in self._names or is_like(name, cells.USUAL_NAME) for name in names)
        is_in_one_case = len({name[0].isupper() for name in names if name[0].isalpha()}) == 1
        signs = [is_apart, is_in_one_case, is_apart and known > 1].count(True) + self._grid.header_signs(row)
        if self._names == set(map(loosely, names)) or (signs > 2 and (is_apart or known)):
            return Role.HEADER
        return Role.LIKE_A_HEADER if signs > 2 else None

    def _is_misplaced(self, row: Row) -> bool:
        """Return whether the row starts with a word in a column of numbers."""
        at = row.index(filled(row)[0])
        return at in self.numeric and is_word(row[at])

    def _is_labelled(self, row: Row) -> bool:
        patterns = (cells.TOTAL, cells.LABEL, *cells.FOOTNOTES)
        return self._is_misplaced(row) or any(is_like(filled(row)[0], pattern) for pattern in patterns)

    def _may_be_foot(self, at: int) -> bool:
        row, count = self._grid.rows[at], self._grid.fill[at]
        is_sparse = count < self._grid.usual_fill and (count <= 2 or not row[0] or at - 1 not in self._grid.fill)
        return is_sparse or _is_called_total(row)

    @cached_property
    def has_total_category(self) -> bool:
        """Whether several full records are called a total, as beside `Men` and `Women`."""
        return sum(map(_is_called_total, self._records)) > 1

    @cached_property
    def _sums(self) -> Sums:
        return Sums(list(takewhile(lambda row: not _is_called_total(row), self._body)), self.numeric)


def _is_called_total(row: Row) -> bool:
    return is_like(filled(row)[0], cells.TOTAL)
