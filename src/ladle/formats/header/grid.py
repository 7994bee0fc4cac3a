"""The first rows of a file or sheet, and what they show of its table: how wide it is, and which columns hold values."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import dropwhile, pairwise

from ladle.formats.header.cells import NO_VALUE, PERIOD, Row, filled, is_like, is_value, is_word
from ladle.schema.cells import NULL_WORDS

_CODE = re.compile(r"[A-Za-z][\w -]{1,30}\d\d|[A-Za-z]+[ -]\d")
_TYPICAL_ROWS = 20


class Grid:
    def __init__(self, rows: Sequence[Row], width: int = 0) -> None:
        self.rows = rows
        self.fill = {at: count for at, row in enumerate(rows) if (count := len(filled(row)))}
        """The number of filled cells in each row that has any, by the row's index."""
        self.width = width or usual(len(rows[at]) for at in self.fill)
        self.usual_fill = usual(count for at, count in self.fill.items() if len(rows[at]) == self.width)

    @cached_property
    def typical(self) -> list[Row]:
        """Some rows that are likely to be records."""
        wide = (at for at in list(self.fill)[1:] if len(self.rows[at]) >= self.width)
        return [self.rows[at] for at in wide if 2 * self.fill[at] > self.usual_fill][:_TYPICAL_ROWS]

    @cached_property
    def value_columns(self) -> dict[int, list[str]]:
        """The columns that mostly hold values, with some of those."""
        found = {}
        for at, cells in enumerate(zip(*self.typical, strict=False)):
            present = [cell for cell in map(str.strip, cells) if cell not in NULL_WORDS]
            if (values := list(filter(is_value, present))) and 2 * len(values) >= len(present):
                found[at] = values
        return found

    @cached_property
    def has_many_gaps(self) -> bool:
        """Whether an empty row follows most rows, so that it sets nothing apart."""
        return 2 * sum(after > at + 1 for at, after in pairwise(self.fill)) > len(self.fill)

    def above_values(self, row: Row) -> dict[int, str]:
        """Return the row's filled cells in the columns of values."""
        return {at: cell for at in self.value_columns if at < len(row) and (cell := row[at].strip())}

    def headings(self, row: Row) -> list[str]:
        """Return the row's words in the columns of values. They are the surest sign of a header."""
        return list(filter(is_word, self.above_values(row).values()))

    def header_signs(self, row: Row) -> int:
        """Count the row's different names in the columns of values, up to two. A record may say `absent` there."""
        if not self.above_values(row) or self.is_record(row):
            return 0
        names = {cell for cell in self.headings(row) if not is_like(cell, NO_VALUE)}
        values = list(filter(is_value, self.above_values(row).values()))
        return min(2 if _are_periods(values) else 1, len(names) + len(values[:1]))

    def is_record(self, row: Row) -> bool:
        """Return whether the row has values like those below it, which rules it out as a header."""
        if not self.typical:
            found = list(filter(is_value, row))
            return bool(found) and not (len(found) > 1 and _are_periods(found))
        cells, headings = self.above_values(row), set(self.headings(row))
        values = {at: cell for at, cell in cells.items() if is_value(cell) and not self._names_period(cell, at)}
        is_labelled = not row[0] or is_word(cells.get(0, ""))
        heads_row_numbers = row[0].isalpha() and 0 in cells and self.value_columns[0][:2] == ["1", "2"]
        if (is_labelled and heads_row_numbers) or _counts_up(list(values.values()), is_labelled):
            return False
        if not headings:
            return bool(values) or not all(map(is_value, cells.values())) or self._has_code(row)
        alike = sum(_shape(cell) in map(_shape, self.value_columns[at]) for at, cell in values.items())
        return alike > len(headings) if is_labelled else alike >= len(headings)  # a record seldom has a word for its id

    def _has_code(self, row: Row) -> bool:
        """Return whether a cell has digits, and is spelled like all below it, as `NY-4` is above `NV-12`."""
        below = [other for other in self.typical if other is not row]
        codes = ((at, _shape(cell)) for at, cell in enumerate(row[: self.width]) if _CODE.fullmatch(cell))
        return len(below) > 1 and any(all(_shape(other[at]) == shape for other in below) for at, shape in codes)

    def _names_period(self, cell: str, column: int) -> bool:
        """Return whether it is a year, month or day above something else, as in many a report."""
        below = self.value_columns[column]
        return is_like(cell, PERIOD) and 2 * sum(bool(re.match(r"\d{4}\b", it)) for it in below) <= len(below)


def usual(sizes: Iterable[int]) -> int:
    """Return the size that accounts for the most cells. Titles of one cell have no say, however many they are."""
    counts = Counter(dropwhile(lambda size: size == 1, sizes))
    return max(counts, key=lambda size: (counts[size] > 1, counts[size] * size), default=1)


def _are_periods(values: Iterable[str]) -> bool:
    return all(is_like(value, PERIOD) for value in values)


def _counts_up(values: list[str], is_labelled: bool) -> bool:
    """Return whether the values number their columns, as rising years do, or `1,2,3` beside a label."""
    if len(values) < 2 or not all(value.isdecimal() for value in values):
        return False
    steps = [int(after) - int(before) for before, after in pairwise(values)]
    is_rising = min(steps) > 0 and (len(steps) > 1 or steps == [1])
    return is_rising and (is_labelled or _are_periods(values))


def _shape(value: str) -> str:
    return re.sub("[A-Z]", "A", re.sub(r"\d+", "9", value.lstrip("-+")))
