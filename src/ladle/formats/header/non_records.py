"""Finds the rows of a chunk that are as wide as the table and yet no records.

Arrow picks out the few rows that may be such, and `rows.py` judges them. A clean chunk costs next to nothing.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
import stringzilla

from ladle.errors import BadFile
from ladle.formats.header import Header
from ladle.formats.header.beside import check_ends_together, find_blocks
from ladle.formats.header.cells import (
    NO_VALUE,
    RULE,
    STATISTIC,
    TOTAL,
    USUAL_NAMES,
    WORDS,
    Row,
    filled,
    is_called,
    shown,
)
from ladle.formats.header.foot import foot_start
from ladle.formats.header.grid import Grid
from ladle.formats.header.model import Model
from ladle.formats.header.rows import Role, role_of
from ladle.formats.header.sums import sums_up
from ladle.formats.tags import TAG_COLUMN
from ladle.messages import Message, Option, Part, Text, Way
from ladle.options import Options
from ladle.schema.cells import NULL_WORDS, lengths, matches, may_hold, text_of, without_words
from ladle.schema.names import loosely

_WAYS = Message(Option("skip_footer"), " leaves out the last lines, and ", Option("all_rows"), " loads such rows")
REPEATED = "the header is repeated"
REASONS = {
    Role.RULE: "a line of dashes, not a record",
    Role.REMARK: str(Text("a total or a remark, not a record; ", _WAYS)),
    Role.LIKE_A_HEADER: str(Text("words in the columns of numbers, as in a header; ", _WAYS)),
    Role.HEADER: "a second row of the header, not a record",
}
_PARTS_OF = {TOTAL: ("otal", "OTAL", "umme", "esamt", "verage", "Mean"), RULE: ("--", "==", "__", "***")}
"""A row with no gap is looked at only if its text has one of these."""
_LETTER_BYTES = bytes(range(ord("A"), 256))
_USUAL_NAMES = [spell(name) for name in USUAL_NAMES for spell in (str.lower, str.title, str.upper)]
_ROWS_AT_ONCE, _FOOT_LINES = 200, 30

Columns = Sequence[pa.Array]


class NonRecords:
    def __init__(self, grid: Grid, header: Header, numbers: Sequence[int], options: Options, name: Part) -> None:
        """`numbers` has the place of each column in the file or sheet."""
        self._name, self._names, width = name, header.names, len(header.names)
        self._known = {tuple(grid.rows[at][:width]) for at in header.rows if width > 1}
        self._is_on = not options.all_rows and TAG_COLUMN not in header.names
        self._model = Model(grid, header.names, header.rows.stop)
        self._first_rows = grid.below(header.rows.stop)
        self._first = tuple(self._first_rows[0]) if self._first_rows else ()
        self._blocks = [] if options.exclude or options.no_header else find_blocks(header, self._first_rows, numbers)
        self.heeds_gaps = self._is_on and self._model.heeds_gaps
        self.foot_lines = _FOOT_LINES if self._is_on and width > 1 else 0
        """So many last lines must come in one chunk."""

    def find(
        self, columns: Columns, apart: pa.Array | None, foot_line: int | None, line_of: Callable[[int], int]
    ) -> dict[int, str]:
        """Return the reasons by row, for columns of strings.

        `apart` marks the rows that follow an empty one. The file's last lines start at `foot_line`, if they are here.
        Raises at the header of another table, whose records would pass for this one's.
        """
        masks = [*self._repeats(columns), *(self._suspects(columns) if self._is_on else ())]
        if apart is not None and self.heeds_gaps:
            masks.append(apart)
        found = {}
        for at, row in _rows(columns, pc.indices_nonzero(_any(masks))) if masks else ():
            is_first = row[: len(self._first)] == self._first  # it is set apart from nothing but the header
            is_apart = self.heeds_gaps and apart is not None and apart[at].as_py() and not is_first
            role = role_of(row, is_apart, self._model) if self._is_on else Role.RECORD
            own = row[: len(self._names)]  # a sheet may have gained columns
            if own in self._known or (role is Role.HEADER and [*map(loosely, own)] == [*map(loosely, self._names)]):
                found[at] = REPEATED
            elif role is Role.HEADER and not is_first:
                raise self._second_table(row, line_of(at))
            elif role is not Role.RECORD:
                found[at] = REASONS[role]
        count = len(columns[0]) if self.foot_lines else 0
        if foot_line and count and (found or not self._ends_plainly(columns, line_of)):
            last = dict(_rows(columns, pa.arange(bisect_left(range(count), foot_line, key=line_of), count)))
            rows, ruled_out = list(last.values()), [found.get(at, REPEATED) != REPEATED for at in last]
            start = foot_start(rows, ruled_out, self._model, line_of(count - 1))
            for block in self._blocks:
                check_ends_together(self._names, self._first_rows, rows[:start], block, self._name)
            found = dict.fromkeys(list(last)[start:], REASONS[Role.REMARK]) | found
        return found

    def _ends_plainly(self, columns: Columns, line_of: Callable[[int], int]) -> bool:
        """Return whether the last row is a full record, which spares a look at those above it."""
        row, model = tuple(cells[-1].as_py() or "" for cells in columns), self._model
        if self._blocks or not filled(row) or model.has_gap(row) or is_called(row, f"{TOTAL}|{STATISTIC}"):
            return False
        return model.has_id(row) or model.has_date(row) or not sums_up(row, model, line_of(len(columns[0]) - 1))

    def _repeats(self, columns: Columns) -> Iterator[pa.Array]:
        for row in self._known:
            for cells, text in [pair for pair in zip(columns, row, strict=False) if pair[1]][:1]:
                if may_hold(cells, text.encode()):
                    yield pc.equal(cells, text)

    def _suspects(self, columns: Columns) -> Iterator[pa.Array]:
        """Yield masks of the rows that need a closer look. The quick tests only spare masks that would be all false."""
        model = self._model
        lead = columns[model.lead]
        for pattern, part in ((pattern, part) for pattern, parts in _PARTS_OF.items() for part in parts):
            if may_hold(lead, part.encode()) and (pattern == RULE or TOTAL in model.labels):
                yield pc.and_(pc.match_substring(lead, part), matches(lead, pattern))
        required = [columns[at] for at in model.required[:2] + model.required[2:][-1:]]  # a remark leaves a gap there
        if any(cells.null_count or not lengths(cells)[0] for cells in required):
            has_gap = _any(map(_is_empty, required))
            yield pc.replace_with_mask(has_gap, has_gap, self._starts_oddly(columns, has_gap))
        numeric = [columns[at] for at in model.numeric[:2]]
        if not numeric:
            yield pc.is_in(lead, pa.array([*self._names, *_USUAL_NAMES]))
        elif all(stringzilla.find_first_of(text_of(cells), _LETTER_BYTES) >= 0 for cells in numeric):
            first, *others = (without_words(cells, NULL_WORDS) for cells in numeric)
            are_words = (pc.utf8_is_alpha(pc.utf8_slice_codeunits(cells, 0, 1)) for cells in (first, *others))
            is_varied = reduce(pc.and_, [*are_words, *(pc.not_equal(first, other) for other in others)])
            yield pc.and_not(is_varied, matches(first, f"(?:{NO_VALUE})")) if is_varied.true_count else is_varied

    def _starts_oddly(self, columns: Columns, has_gap: pa.Array) -> pa.Array:
        """Return which of the rows with a gap start like a total or a note."""
        model = self._model
        first = [without_words(cells.filter(has_gap), ("",)) for cells in columns[: model.lead + 2]]
        is_odd = matches(pc.coalesce(*first), "(?s:.*)" if model.has_sections else f"{RULE}|{model.labels}")
        return pc.or_kleene(is_odd, matches(first[model.lead], WORDS)) if model.lead in model.numeric else is_odd

    def _second_table(self, row: Row, line: int) -> BadFile:
        return BadFile(
            self._name,
            f" seems to hold a second table from line {line:,} on, with the header ",
            shown(row),
            ". Split the file there, or leave out one table's lines with ",
            Way("skip_footer"),
            " or ",
            Way("skip_lines"),
            ". If that row is a record, add ",
            Way("all_rows", True),
            ".",
        )


def _rows(columns: Columns, places: pa.Array) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Yield the rows in those places, each with its place, unless they hold only white space."""
    for start in range(0, len(places), _ROWS_AT_ONCE):
        some = places[start : start + _ROWS_AT_ONCE]
        rows = zip(*(cells.take(some).fill_null("").to_pylist() for cells in columns), strict=True)
        yield from ((at, row) for at, row in zip(some.to_pylist(), rows, strict=True) if filled(row))


def _is_empty(cells: pa.Array) -> pa.Array:
    return pc.equal(cells, "").fill_null(True)


def _any(masks: Iterable[pa.Array]) -> pa.Array:
    return reduce(pc.or_kleene, masks)
