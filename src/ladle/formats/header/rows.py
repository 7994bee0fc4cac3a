"""Tells what a row below the header is: a record, another header, a line of dashes, a total or a remark.

A row is judged by its own cells, by whether it is set apart, and by what the first records have in common. Nothing
below it counts, so the verdict is the same wherever chunks end, and in a file that has grown.
"""

import re
from collections.abc import Mapping
from enum import Enum, auto
from functools import cached_property
from itertools import takewhile

from ladle.formats.header.grid import RULE, Grid, Row, filled, is_period, is_rule, is_value, is_word
from ladle.schema.names import loosely

# These patterns suit both Python and RE2.
_TOTAL = (
    r"(?i:\s*(?:.*\b(?:sub-?)?totals?\b.*|sum|average|mean"
    r"|(?:zwischen|gesamt)?summe|(?:ins)?gesamt|totaal|totale|totalt)\s*)"
)
_SURELY_TOTAL = r"(?i)\s*(?:sub-?total|grand total|totals?:)"
_NAME_WITH_TOTAL = r"Total(?: [A-Z].*)?|TOTAL(?: .*)?|Sum|Mean"
_LABEL = r"[^:]{1,30}:\s*|TRAILER|TRL"
WORDS = r"(?s:\D*[^\d\s.,:/-]{3}\D*|[^\d\s.,:/-]{2}.*[\s:].*|.*\s[^\d\s.,:/-]{4}\D*)"
_FOOTNOTES = (
    r"(?s)(?:[*†‡©¹²³]|# |[(\[]\d[)\]] |\d[.)] |[a-z]\) |N\.?B\b).*[a-z ].*",
    r"(?is)(?:\w*notes?|sources?|quelle|fuente|bron|copyright|last updated|applied filters|data from \w+)"
    r"(?: ?[:(©\d].*)?",
    r"(?is)(?:\w+ )?(?:generated|printed|exported|created|downloaded|extracted)(?::| by| on | at | from | \d).*",
    r"(?i)\W*(?:eof|end(?: of \w+)?|page \d+(?: of \d+)?|\d+ (?:rows?|records?)(?: \w+)?)\W*",
    r"(?i)\W*(?:provisional|preliminary|unaudited|confidential|internal use)\b.*",
    r"(?i).*(?:records?|rows?|count|total): ?\d+|.*\s(?:https?://|www\.).*",
)
_SENTENCE = r"(?s)(?:\S+\s+){3,}[a-z\d]\S*\.|[A-Z].*(?:(?: [a-z]+){3}| (?:is|are|was|were) [a-z]).*"
_TRAITS = (
    r"(?s)\W*[A-Z].* (?:[a-z]{4}|(?:in|is|are|as|at|by|for|to|per|not|on) ).*",
    r".*(?:: | = ).*",
    r"\(.*\)",
    r"\D*",
)
"""A phrase, a key with its value, brackets, and no digit. They tell only where no record's text has them."""
_AMOUNT = re.compile(r"[-(]?[$€£]? ?-?[\d.,' ]*\d ?[$€£%]?[-)]?")
_USUAL_NAME = re.compile(
    r"(?:.*_)?(?:account|address|amount|balance|category|city|code|colou?r|company|contact|cost|count|country|currency"
    r"|customer|date|day|department|description|email|id|item|month|name|number|phone|price|product|qty|quantity|rate"
    r"|region|sales|site|size|sku|status|stock|time|title|type|units?|value|year)"
)
_MAX_LENGTH, _MAX_RECORDS = 300, 40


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
        self._grid, self._names, self._is_whole = grid, names, is_whole
        self.numeric = [
            at
            for at, values in grid.value_columns.items()
            if at < len(names) and not any(it[0].isalpha() for it in values)
        ]
        """The columns of numbers, dates and times."""
        self.short = 0 if grid.has_many_gaps else min(grid.usual_fill - 1, max(2, grid.usual_fill // 2))
        """A row is *set apart* if it follows an empty row, with only rows of at most so many cells between."""
        body = [at for at in grid.fill if at >= start and len(grid.rows[at]) == len(names)]
        foot = list(takewhile(self._may_be_foot, reversed(body[1:])))
        self._body = [grid.rows[at] for at in body[: len(body) - len(foot)]]
        inner = body[: len(body) - len(foot)]
        self._records = [grid.rows[at] for at in inner[:_MAX_RECORDS] if self._is_plain(at)]
        several = [row for row in self._records if len(row) == 1 or any(row[1:])]
        always = [at for at, cells in enumerate(zip(*several, strict=True)) if all(cells) and len(cells) > 1]
        self.required = always[:2] + always[2:][-1:]
        """The first two columns that all records fill, and the last. A total or a remark leaves a gap there."""
        self.lead = always[0] if always else 0
        self._has_sections = any(
            grid.fill[at] == 1 and not self._is_plain(at) and at - 1 not in grid.fill for at in inner
        )
        self._are_full = len(several) == len(self._records) and len(always) > 2

    def role(self, row: Row, is_apart: bool) -> Role:
        """Return the role of a row that is not empty."""
        label, has_gap = filled(row)[0][:_MAX_LENGTH], not all(row[at] for at in self.required)
        if len(row) > 1 and row[self.lead] and is_rule(row):
            return Role.RULE
        if self._is_total(row, label, has_gap or is_apart) or (has_gap and self._is_remark(row, label, is_apart)):
            return Role.REMARK
        return self._as_header(row, is_apart) or (Role.REMARK if is_apart and self._is_misplaced(row) else Role.RECORD)

    @cached_property
    def odd_labels(self) -> str:
        """A pattern for the texts with which a total or a remark can start, though it is not set apart."""
        return "|".join((_TOTAL, _LABEL, RULE, "(?i:all .*)", self._footnotes))

    def _as_header(self, row: Row, is_apart: bool) -> Role | None:
        """No one sign is enough, since a record may have words in all columns of numbers."""
        cells = [cell.strip() for cell in filled(row)]
        has_values = any(is_value(cell) and not is_period(cell) for cell in cells)
        if has_values or len(set(cells)) < max(2, len(cells)) or self._grid.is_record(row):
            return None
        own, names = set(map(loosely, self._names)), [loosely(cell[:_MAX_LENGTH]) for cell in cells]
        known = sum(name in own or bool(_USUAL_NAME.fullmatch(name)) for name in names)
        is_in_one_case = len({cell[0].isupper() for cell in cells if cell[0].isalpha()}) == 1
        signs = [is_apart, is_in_one_case, is_apart and known > 1].count(True) + self._grid.header_signs(row)
        if own == set(names) or (signs > 2 and (is_apart or known)):
            return Role.HEADER
        return Role.LIKE_A_HEADER if signs > 2 else None

    def _is_total(self, row: Row, label: str, stands_out: bool) -> bool:
        if not re.fullmatch(_TOTAL, label):
            is_unlabelled = stands_out and not row[self.lead] and not is_word(label)
            return (is_unlabelled or label.startswith("All ")) and self._has_sums(row, is_unlabelled)
        if self._is_misplaced(row) or re.match(_SURELY_TOTAL, label) or self._has_sums(row, may_exceed=False):
            return True
        return stands_out and not (re.fullmatch(_NAME_WITH_TOTAL, label) and self._fits(row))

    def _is_remark(self, row: Row, label: str, is_apart: bool) -> bool:
        count = len(filled(row))
        has_id = self.lead in self.numeric and is_value(row[self.lead])
        lacks_one_word = count + 1 == self._grid.usual_fill and row[self.lead] and all(row[at] for at in self.numeric)
        may_be_record = has_id or (lacks_one_word and self.numeric and not re.fullmatch(self._footnotes, label))
        return (
            (is_apart and count <= self.short and not may_be_record)
            or (self._is_misplaced(row) and bool(re.fullmatch(WORDS, label)))
            or bool(re.fullmatch(_LABEL, label))
            or (count == 1 and bool(re.fullmatch(self._footnotes, label)))
        )

    def _is_misplaced(self, row: Row) -> bool:
        """Return whether the row starts with a word in a column of numbers."""
        at = row.index(filled(row)[0])
        return at in self.numeric and is_word(row[at])

    def _has_sums(self, row: Row, may_exceed: bool) -> bool:
        """Return whether most numbers are their column's sum. In a long file they exceed that of the first records."""
        verdicts = [
            abs(amount - sum(above)) <= abs(amount) / 1e6
            or ((may_exceed or not self._is_whole) and abs(amount) > sum(map(abs, above)))
            for amount, above in self._beside_amounts(row)
        ]
        return 2 * sum(verdicts) > len(verdicts) and not self._has_total_category

    def _fits(self, row: Row) -> bool:
        """Return whether the row's other cells are more like a record's than like a total's."""
        if any(not _AMOUNT.fullmatch(row[at]) for at in self.numeric if is_value(row[at])):
            return True  # a date or a time
        first = next(filter(_is_called_total, self._body), row)
        if len(filled(row)) == 1 or (first != row and self._has_subtotals(first)):
            return False
        return all(
            min(above) >= 0 and 0 <= amount <= min(2 * max(above), 0.9 * sum(above))
            for amount, above in self._beside_amounts(row)
        )

    def _has_subtotals(self, first: Row) -> bool:
        return any(amount >= 0.9 * sum(above) for amount, above in self._beside_amounts(first))

    def _beside_amounts(self, row: Row) -> list[tuple[float, list[float]]]:
        """Return each number of the row, with those that the first records have in its column."""
        found = ((_amount(row[at], mark), above) for at, (mark, above) in self._amounts.items())
        return [(amount, above) for amount, above in found if amount is not None]

    @cached_property
    def _amounts(self) -> Mapping[int, tuple[str, list[float]]]:
        """The decimal mark and the numbers of each column, in the records above the first total."""
        records, found = list(takewhile(lambda row: not _is_called_total(row), self._body)), {}
        for at in self.numeric:
            mark = "," if any(re.search(r",\d\d?\D*$", row[at]) for row in records) else "."
            amounts = [amount for row in records if (amount := _amount(row[at], mark)) is not None]
            if len(amounts) > 1 and any(amounts):
                found[at] = mark, amounts
        return found

    @cached_property
    def _has_total_category(self) -> bool:
        """Whether full rows among the records are called a total, as beside `Men` and `Women`."""
        return any(map(_is_called_total, self._records))

    @cached_property
    def _footnotes(self) -> str:
        """A pattern for the kinds of footnote that no record's text resembles."""
        if self._has_sections:
            return "(?s:.*)"
        labels = {filled(row)[0][:_MAX_LENGTH] for row in self._records}
        kinds = (*_FOOTNOTES, _SENTENCE, *(_TRAITS if self._are_full and self.lead not in self.numeric else ()))
        unlike = (kind for kind in kinds if not any(re.fullmatch(kind, label) for label in labels))
        return "|".join(re.sub(r"^(?:\(\?([is]+)\))?(.*)", r"(?\1:\2)", kind) for kind in unlike) or "$^"

    def _may_be_foot(self, at: int) -> bool:
        row, count = self._grid.rows[at], self._grid.fill[at]
        is_sparse = count < self._grid.usual_fill and (count <= 2 or not row[0] or at - 1 not in self._grid.fill)
        return is_sparse or _is_called_total(row)

    def _is_plain(self, at: int) -> bool:
        """Return whether the row shows no sign of being anything but a record."""
        if all(row := self._grid.rows[at]):
            return True
        is_apart = at - 1 not in self._grid.fill and self._grid.fill[at] == 1
        label = filled(row)[0][:_MAX_LENGTH]
        is_labelled = any(re.fullmatch(pattern, label) for pattern in (_TOTAL, _LABEL, *_FOOTNOTES))
        return not (is_apart or is_labelled or (0 in self.numeric and is_word(row[0])))


def _is_called_total(row: Row) -> bool:
    return bool(re.fullmatch(_TOTAL, filled(row)[0][:_MAX_LENGTH]))


def _amount(cell: str, decimal_mark: str) -> float | None:
    whole, _, fraction = (re.sub(r"\D", "", part) for part in cell.partition(decimal_mark))
    if len(cell) > _MAX_LENGTH or not _AMOUNT.fullmatch(cell.strip()) or cell.count(decimal_mark) > 1:
        return None
    return float(f"{'-' if re.search('[-(]', cell) else ''}0{whole}.{fraction}")
