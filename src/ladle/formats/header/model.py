"""What the first records below the header have in common, and the ways in which a row can differ from them."""

import re
from functools import cached_property
from itertools import pairwise

from ladle.formats.header.cells import (
    NOTE,
    STATISTIC,
    TOTAL,
    TRAILER,
    WORDS,
    Row,
    filled,
    is_called,
    is_like,
    is_value,
    is_word,
)
from ladle.formats.header.grid import Grid
from ladle.schema.names import loosely

_FIRST_RECORDS = 40
_DATE = re.compile(r"\d[-./ ]\w+[-./ ]\d{2}(?:\d\d)?\b")
_MAY_BE_A_NAME = r"(?i)sum|total(?! for)(?: [^:]+)?|.+, total"


class Model:
    def __init__(self, grid: Grid, names: Row, start: int) -> None:
        """The rows below the header are those from `start` on."""
        self.profile, self.names, self.is_whole, width = grid.profile, names, grid.is_whole, len(names)
        self.start, self.loose_names = start, set(map(loosely, names))
        valued = ((at, values) for at, values in grid.profile.values.items() if at < width)
        self.numeric = [at for at, values in valued if not any(value[0].isalpha() for value in values)]
        """The columns of numbers, dates and times."""
        body = [at for at in grid.fill if at >= start and len(grid.rows[at]) == width]
        while body[1:] and _may_be_foot(grid, body[-1]):
            body.pop()
        apart = [at for at in body[1:] if at - 1 not in grid.fill]
        lone = {at for at in body if grid.fill[at] == 1 and is_word(grid.rows[at][0])}
        headings = len(lone.intersection(apart))
        self.heeds_gaps = width > 1 and not grid.has_many_gaps and len(apart) - headings < 3
        """Whether empty rows are so rare among the records that they set the next row apart."""
        are_apart = self.heeds_gaps and 2 * headings > sum(grid.fill[at] == 1 for at in body[1:])
        self.has_sections = are_apart or _heads_full_rows(grid, body, lone)
        """Whether rows of one cell are the headings of sections."""
        rows, marks = (tuple(grid.rows[at]) for at in body), f"{TOTAL}|{NOTE}"
        self.records = [row for row in rows if all(row) or not (self.is_misplaced(row) or is_called(row, marks))]
        self.first_records = self.records[:_FIRST_RECORDS]
        columns = zip(*(row for row in self.first_records if any(row[1:])), strict=True)
        self.required = [at for at, column in enumerate(columns) if all(column) and len(column) > 1]
        """The columns that all records fill."""
        self.lead = self.required[0] if self.required else 0

    @cached_property
    def cell_counts(self) -> list[int]:
        """How many cells each record fills, the fewest first."""
        return sorted(len(filled(row)) for row in self.records)

    @cached_property
    def labels(self) -> str:
        """A pattern for the labels of totals and notes, unless records have them too."""
        return "|".join(pattern for pattern in (TOTAL, NOTE) if not self.is_usual(pattern))

    def is_usual(self, pattern: str) -> bool:
        """Return whether several records have such a label, as `Total` is beside `Men` and `Women`."""
        return sum(is_called(row, pattern) for row in self.first_records) > 1

    def has_gap(self, row: Row) -> bool:
        return not all(row[at] for at in self.required)

    def has_id(self, row: Row) -> bool:
        return self.profile.has_shape(row[self.lead], self.lead)

    def has_date(self, row: Row) -> bool:
        return any(_DATE.search(cell) and is_value(cell) for cell in row)

    def is_labelled(self, row: Row) -> bool:
        """Return whether the row is called a total or a note, unlike `Total` with a date or `Total Gas` in Leeds."""
        label, *others = filled(row)
        is_name = is_like(label, _MAY_BE_A_NAME) and (
            self.has_date(row) or (" " in label.strip() and any(map(is_word, others)))
        )
        return is_like(label, self.labels) and (not is_name or self.is_misplaced(row))

    def is_misplaced(self, row: Row) -> bool:
        """Return whether the row starts with words in a column of numbers, or is a section's heading."""
        label, *others = filled(row)
        is_among_numbers = row.index(label) in self.numeric and is_word(label) and is_like(label, WORDS)
        return is_among_numbers or (self.has_sections and not others)


def _heads_full_rows(grid: Grid, body: list[int], lone: set[int]) -> bool:
    """Return whether the body starts with a row of one word, and each such row stands above records with no gaps."""
    if len(body) - len(lone) <= 3 or body[0] not in lone or any(map(lone.issuperset, pairwise(body))):
        return False
    full = {grid.fill[at] for at in body if at not in lone and not is_called(grid.rows[at], TOTAL)}
    return full == {max(3, grid.usual_fill)}


def _may_be_foot(grid: Grid, at: int) -> bool:
    row, count = grid.rows[at], grid.fill[at]
    is_odd = count <= 2 or not row[0] or at - 1 not in grid.fill or is_called(row, TRAILER)
    return (count < grid.usual_fill and is_odd) or is_called(row, f"{TOTAL}|{STATISTIC}")
