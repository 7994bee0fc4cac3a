"""Finds the rows that are as wide as a table and yet no records: headers, rules, totals and footnotes.

A row is judged by its own cells against the table's first records, so the result does not depend on where chunks end.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, reduce
from itertools import dropwhile, takewhile

import pyarrow as pa
import pyarrow.compute as pc
import stringzilla

from ladle.errors import BadFile
from ladle.formats.header import Header
from ladle.formats.header.grid import Grid, Row, filled, is_word, shown
from ladle.formats.tags import TAG_COLUMN
from ladle.messages import Message, Option, Part, Text, Way
from ladle.options import Options
from ladle.schema.cells import NULL_WORDS, lengths, matches, matching, may_hold, text_of, without_words

_WAYS = Message(Option("skip_footer"), " leaves out the last lines, and ", Option("all_rows"), " loads such rows")
REPEATED = "the header is repeated"
RULE = "a line of dashes, not a record"
OTHER_HEADER = str(Text("the header of another table; ", _WAYS))
REMARK = str(Text("a total or a remark, not a record; ", _WAYS))

# These patterns suit both Python and RE2.
_TOTAL = r"(?i)\s*(?:(?:.* |sub-?)?totals?(?: (?:for|of) .*)?|sum|summe|gesamt|totaal|totale|totalt)\s*"
_HAS_TOTAL = r"(?i).*\btotals?\b.*|all\b.*"
_LABEL = r"[^:]{1,30}:\s*"
_RULE = r"[-=+:| ]*(?:--|==)[-=+:| ]*"
_WORDS = r"(?s)\D*[^\d\s.,:/-]{3}\D*|[^\d\s.,:/-]{2}.*[\s:].*|.*\s[^\d\s.,:/-]{4}\D*"
_FOOTNOTES = (
    r"(?s)(?:[*†‡©¹²³]|# |[(\[]\d[)\]] |\d\. |[a-z]\) |N\.?B\b).*[a-z ].*",
    r"(?is)(?:notes?|sources?|quelle|fuente|bron|copyright|last updated|applied filters|data from \w+)(?: ?[:(©\d].*)?",
    r"(?is)(?:\w+ )?(?:generated|printed|exported|created|downloaded|extracted)(?::| by| on | at | from | \d).*",
    r"(?i)\W*(?:end of (?:file|report|data)|page \d+(?: of \d+)?|\d+ (?:rows?|records?)(?: \w+)?)\W*",
    r"(?i).*(?:records?|rows?|count|total): ?\d+|.*\s(?:https?://|www\.).*",
    r"(?s)(?:\S+\s+){3,}[a-z\d]\S*\.|[A-Z].*(?: [a-z]+){3}.*",  # a sentence
)
_TELLTALES = ("otal", "OTAL", "All ", "--", "==")
"""A total or a rule with no gap has one of these."""
_LETTER_BYTES = bytes(range(ord("A"), 256))
_MAX_SET_APART, _MAX_LENGTH = 30, 300

Columns = Sequence[pa.Array]


class NonRecords:
    def __init__(self, grid: Grid, header: Header, is_whole: bool, options: Options, name: Part) -> None:
        """`is_whole` says that the grid reaches the end of the file."""
        width = len(header.names)
        self._known = {tuple(grid.rows[at][:width]): REPEATED for at in header.rows if width > 1}
        self._is_whole, self._is_on = is_whole, width > 1 and not options.all_rows and TAG_COLUMN not in header.names
        if not self._is_on:
            return
        body = [at for at in grid.fill if at >= header.rows.stop and len(grid.rows[at]) == width]
        if not options.skip_footer:
            _check_is_one_table(grid, body, name)
        valued = [(at, values) for at, values in grid.value_columns.items() if at < width]
        self._numeric = [at for at, values in valued if not any(value[0].isalpha() for value in values)]
        """The columns of numbers, dates and times."""
        foot = list(takewhile(lambda at: _may_be_foot(grid, at), reversed(body[1:])))[::-1]
        body = body[: len(body) - len(foot)]
        self._records = [row for at in body if all(row := grid.rows[at]) or not self._is_labelled(row)]
        always = [at for at, cells in enumerate(zip(*self._records, strict=True)) if all(cells) and len(cells) > 1]
        self._needed = always[:2] + always[2:][-1:]
        """The first two columns that all records fill, and the last. A total or a remark leaves a gap there."""
        self._lead = always[0] if always else 0
        if is_whole and always[1:] and body[-1] - body[0] < len(body):  # else empty lines are usual here
            set_apart = list(dropwhile(lambda at: at - 1 in grid.fill, foot))[:_MAX_SET_APART]
            self._known = {tuple(grid.rows[at]): REMARK for at in set_apart} | self._known

    def find(self, columns: Columns) -> dict[int, str]:
        """Return the reasons by row, for columns of strings."""
        found = dict[int, str]()
        if self._is_on and (places := self._suspects(columns)):
            rows = [without_words(cells.take(places), ("",)) for cells in columns]
            is_rule = _all(matches(cells, _RULE).fill_null(True) for cells in rows)
            verdicts = {
                OTHER_HEADER: self._is_header(rows),
                REMARK: _any([self._is_total(rows), self._is_remark(rows)]),
                RULE: _all([is_rule, rows[self._lead].is_valid()]),
            }
            for reason, mask in verdicts.items():
                found |= dict.fromkeys(places.filter(mask).to_pylist(), reason)
        for row, reason in self._known.items():
            found |= dict.fromkeys(_equal_rows(columns, row), reason)
        return found

    def _is_labelled(self, row: Row) -> bool:
        label = filled(row)[0][:_MAX_LENGTH]
        is_misplaced = 0 in self._numeric and is_word(row[0])
        return is_misplaced or any(re.fullmatch(pattern, label) for pattern in (_TOTAL, _LABEL, *_FOOTNOTES[:-1]))

    def _suspects(self, columns: Columns) -> pa.Array | None:
        """Return the places of the rows that need a closer look. A clean chunk has none, and costs next to nothing."""
        needed, lead = [columns[at] for at in self._needed], columns[self._lead]
        masks = []
        if any(cells.null_count or not lengths(cells)[0] for cells in needed):
            gaps = list(map(_is_empty, needed))
            masks += [gaps[0], _all(gaps[1:] or gaps), _all([_any(gaps), matches(lead, f"{_LABEL}|{_TOTAL}")])]
        for cells in (columns[at] for at in self._numeric[:1]):
            if stringzilla.find_first_of(text_of(cells), _LETTER_BYTES) >= 0:
                masks.append(pc.utf8_is_alpha(pc.utf8_slice_codeunits(cells, 0, 1)))
        masks += [pc.match_substring(lead, part) for part in _TELLTALES if may_hold(lead, part.encode())]
        return pc.indices_nonzero(_any(masks)) if masks else None

    def _is_header(self, rows: Columns) -> pa.Array:
        """Words in all columns of numbers. A record may say `absent` in each, but hardly has different words there."""
        cells = [rows[at] for at in self._numeric]
        if len(cells) < 2:
            return pa.repeat(False, len(rows[0]))
        are_names = (matches(without_words(texts, NULL_WORDS), r"\D*\pL\D*") for texts in cells)
        differ = _any(pc.not_equal(cells[0], other) for other in cells[1:])
        return _all([*are_names, differ, _any(map(_has_words, cells))])

    def _is_total(self, rows: Columns) -> pa.Array:
        """`Total` beside a gap or where a number belongs, or sums that are called so or have no label."""
        label, lead = pc.coalesce(*rows), rows[self._lead]
        is_total = _all([matches(label, _TOTAL), self._has_gap(rows, self._needed[:2])])
        if self._lead in self._numeric:
            is_total = _any([is_total, matches(lead, _HAS_TOTAL)])
        is_unlabelled = _all([self._has_gap(rows, self._needed[:1]), matches(label, r"\PL*")])
        may_be_sums = _any([is_unlabelled, matches(label, _HAS_TOTAL)])
        return _any([is_total, _all([may_be_sums, self._has_sums(rows)])]) if may_be_sums.true_count else is_total

    def _is_remark(self, rows: Columns) -> pa.Array:
        """A footnote on its own, or a row with a gap that starts with `Label:` or with words where a number belongs."""
        label = pc.coalesce(*rows)
        is_alone = pc.equal(_count(cells.is_valid() for cells in rows), 1)
        is_misplaced = _any(_all([pc.equal(rows[at], label), _has_words(rows[at])]) for at in self._numeric[:2])
        signs = [is_misplaced, matches(label, _LABEL), _all([is_alone, matches(label, self._footnote)])]
        return _all([self._has_gap(rows, self._needed), _any(signs)])

    def _has_gap(self, rows: Columns, among: Sequence[int]) -> pa.Array:
        return _any([pa.repeat(False, len(rows[0])), *(rows[at].is_null() for at in among)])

    def _has_sums(self, rows: Columns) -> pa.Array:
        """Most numbers are their column's sum. In a file that is longer than its first records, they exceed it."""
        numbers, sums = [pa.repeat(False, len(rows[0]))], []
        for at, (total, mark) in self._sums.items():
            excess = pc.subtract(pc.abs(_amounts(rows[at], mark)), total)
            numbers.append(excess.is_valid())
            sums.append(pc.less(pc.abs(excess), total / 1e6) if self._is_whole else pc.greater(excess, 0))
        return pc.greater(_count(sums + sums), _count(numbers))

    @cached_property
    def _sums(self) -> Mapping[int, tuple[float, str]]:
        """The size of each column's sum over the first records, and its decimal mark."""
        if len(self._records) < 2 or any(
            re.fullmatch(_HAS_TOTAL, row[self._lead][:_MAX_LENGTH]) for row in self._records
        ):
            return {}  # `Total` is then a category like any other
        sums = {}
        for at in self._numeric:
            cells = pa.array([row[at] for row in self._records])
            mark = "," if matches(cells, r".*,\d\d?\D*").true_count else "."
            amounts = _amounts(cells, mark)
            if total := pc.sum(amounts if self._is_whole else pc.abs(amounts)).as_py():
                sums[at] = abs(total), mark
        return sums

    @cached_property
    def _footnote(self) -> str:
        """A pattern for the kinds of footnote that no record's text resembles."""
        labels = pa.array([filled(row)[0] for row in self._records], pa.string())
        return "|".join(f"(?:{kind})" for kind in _FOOTNOTES if not matches(labels, kind).true_count)


def _may_be_foot(grid: Grid, at: int) -> bool:
    label = filled(grid.rows[at])[0][:_MAX_LENGTH]
    is_sparse = grid.fill[at] < grid.usual_fill and (grid.fill[at] <= 2 or not grid.rows[at][0])
    return is_sparse or bool(re.fullmatch(_HAS_TOTAL, label))


def _check_is_one_table(grid: Grid, body: Sequence[int], name: Part) -> None:
    """Raise if an empty line, perhaps a title, another header and a record follow the first records."""
    for at in body[1:-1]:
        row = grid.rows[at]
        follows_gap = at - 1 not in grid.fill or (grid.fill[at - 1] == 1 and at - 2 not in grid.fill)
        if not follows_gap or at + 1 not in grid.fill or grid.is_record(row) or row in grid.rows[: body[0]]:
            continue
        if len(grid.value_columns) == len(set(grid.headings(row))) > 1 and grid.is_record(grid.rows[at + 1]):
            raise BadFile(
                name,
                " seems to hold a second table, with the header ",
                shown(row),
                ". Leave out its lines with ",
                Way("skip_footer"),
                ", or if they are records, add ",
                Way("all_rows", True),
                ".",
            )


def _amounts(cells: pa.Array, decimal_mark: str) -> pa.Array:
    bare = pc.replace_substring_regex(cells, "[$€£%' ,.]".replace(decimal_mark, ""), "")
    return matching(pc.replace_substring(bare, ",", "."), r"-?\d{0,30}\.?\d{1,30}").cast(pa.float64())


def _has_words(cells: pa.Array) -> pa.Array:
    return matches(without_words(cells, NULL_WORDS), _WORDS)


def _is_empty(cells: pa.Array) -> pa.Array:
    return pc.equal(cells, "").fill_null(True)


def _any(masks: Iterable[pa.Array]) -> pa.Array:
    return reduce(pc.or_kleene, masks, pa.scalar(False))


def _all(masks: Iterable[pa.Array]) -> pa.Array:
    return reduce(pc.and_kleene, masks)


def _count(masks: Iterable[pa.Array]) -> pa.Array:
    return reduce(pc.add, (pc.if_else(mask.fill_null(False), 1, 0) for mask in masks), pa.scalar(0))


def _equal_rows(columns: Columns, row: Row) -> list[int]:
    is_equal = None
    for cells, text in sorted(zip(columns, row, strict=False), key=lambda pair: not pair[1]):
        if text and not may_hold(cells, text.encode()):
            return []
        same = pc.equal(cells, text).fill_null(not text)
        is_equal = same if is_equal is None else pc.and_(is_equal, same)
    places: list[int] = pc.indices_nonzero(is_equal).to_pylist()
    return places
