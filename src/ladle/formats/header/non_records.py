"""Finds the rows that are as wide as a table and yet no records: repeated headers, rules, totals and footnotes."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import dropwhile, islice, takewhile

import pyarrow as pa
import pyarrow.compute as pc

from ladle.formats.header import Header
from ladle.formats.header.grid import Grid, Row, filled, is_value, is_word
from ladle.formats.tags import TAG_COLUMN
from ladle.messages import Option, Text
from ladle.schema.cells import keep, lengths, matches

REPEATED = "the header is repeated"
RULE = "a line of dashes under the header, not a record"
OTHER_HEADER = str(Text("the header of another table; ", Option("skip_footer"), " leaves out the lines from here on"))
REMARK = str(Text("a total or a remark, not a record; ", Option("skip_footer"), " leaves out the last lines"))

# These patterns suit both Python and RE2.
_TOTAL = r"(?i:(?:grand |sub-?)?(?:totals?|sum|summe|gesamt|totaal|totale|totalt))"
_LABEL = rf"\s*(?:{_TOTAL}|[^:]{{1,30}}:)\s*"
_FOOTNOTE = r"(?:[*†‡©¹²³]|# |[(\[]\d[)\]] |(?i:notes?|sources?) ?:).*"
_PHRASE = r".*[^\d\s.,:/-]{2}.*[\s:].*|.*\s.*[^\d\s.,:/-]{4}.*"
_LABEL_COLUMNS, _MAX_NEEDED, _MAX_KNOWN = 3, 2, 30


@dataclass(frozen=True)
class NonRecords:
    """Judges each row by its own cells, so that the result does not depend on where chunks end."""

    known: Mapping[tuple[str, ...], str] = field(default_factory=dict)
    """The rows that their place in the first rows gave away, with the reasons."""
    needed: Sequence[int] = ()
    """The first columns that every record has filled so far. A total or a remark leaves one of them empty."""
    remark: str = _FOOTNOTE
    """A pattern for text that is unlike the first column's."""

    @classmethod
    def learn(cls, grid: Grid, header: Header, is_whole: bool) -> "NonRecords":
        """`is_whole` says that the grid reaches the end of the file."""
        width = len(header.names)
        known = [(grid.rows[at][:width], REPEATED) for at in header.rows if width > 1]
        if width == 1 or TAG_COLUMN in header.names:
            return cls({tuple(row): reason for row, reason in known})
        body = [at for at in grid.fill if at >= header.rows.stop and len(grid.rows[at]) == width]
        if body and header.rows and re.fullmatch(r"[-=+:| ]*(--|==)[-=+:| ]*", "|".join(grid.rows[body[0]])[:4096]):
            known.append((grid.rows[body.pop(0)], RULE))
        foot = list(takewhile(lambda at: _is_footer(grid, at, body), reversed(body[1:])))[::-1]
        records = [grid.rows[at] for at in body[: len(body) - len(foot)]]
        records = [row for row in records if all(row) or not _has_label(row)]
        columns = list(zip(*records, strict=True)) if len(records) > 1 else []
        needed = list(islice((at for at, cells in enumerate(columns) if all(cells)), _MAX_NEEDED))
        if is_whole and needed[1:]:
            known += [(grid.rows[at], REMARK) for at in _set_apart(grid, foot, body)]
        known += [(grid.rows[at], OTHER_HEADER) for at in body[1:] if _starts_a_table(grid, at, header)]
        most_words = max((cell.count(" ") + 1 for cells in columns[:1] for cell in cells), default=0)
        unlike = _PHRASE if 0 in grid.value_columns else rf"(?:\S+\s+){{{min(most_words, 100) + 2}}}\S.*\."
        return cls(
            {tuple(row): reason for row, reason in known[:_MAX_KNOWN][::-1]}, needed, f"(?s:{_FOOTNOTE}|{unlike})"
        )

    def find(self, columns: Sequence[pa.Array]) -> dict[int, str]:
        """Return the reasons by row, for columns of strings."""
        found = dict.fromkeys(self._remarks(columns), REMARK)
        for row, reason in self.known.items():
            found |= dict.fromkeys(_equal_rows(columns, row), reason)
        return found

    def _remarks(self, columns: Sequence[pa.Array]) -> Iterator[int]:
        gaps = [_is_empty(cells) for at in self.needed if (cells := columns[at]).null_count or not lengths(cells)[0]]
        if not gaps:
            return
        places = pc.indices_nonzero(reduce(pc.or_, gaps))
        firsts = (cells.take(places) for cells in columns[:_LABEL_COLUMNS])
        labels = pc.coalesce(*(keep(cells, pc.not_equal(cells, "")) for cells in firsts))
        yield from places.filter(matches(labels, _LABEL)).to_pylist()
        places = places.filter(matches(columns[0].take(places), self.remark))
        for cells in columns[1:] if len(places) else ():
            places = places.filter(_is_empty(cells.take(places)))
        yield from places.to_pylist()


def _has_label(row: Row) -> bool:
    return any(re.fullmatch(_LABEL, cell) for cell in filled(row[:_LABEL_COLUMNS])[:1])


def _is_footer(grid: Grid, at: int, body: list[int]) -> bool:
    row = grid.rows[at]
    text = filled(row)[0].strip()
    return (grid.fill[at] == 1 and " " in text and is_word(text)) or _has_label(row) or _is_total(grid, at, body)


def _is_total(grid: Grid, at: int, body: list[int]) -> bool:
    """Return whether the row says Total where values belong, or has no label and holds its columns' sums."""
    row = grid.rows[at]
    if row[0]:
        return 0 in grid.value_columns and bool(re.search(rf"\b{_TOTAL}\b", row[0]))
    try:
        above = [grid.rows[other] for other in body if other < at]
        sums = ((sum(float(it[column] or 0) for it in above), float(cell)) for column, cell in enumerate(row) if cell)
        return len(above) > 1 and all(stated and math.isclose(found, stated) for found, stated in sums)
    except ValueError:
        return False


def _set_apart(grid: Grid, foot: list[int], body: list[int]) -> list[int]:
    """Return the foot from its first row that is a total, has a label, or follows a gap where records have none."""
    has_gaps = any(at - 1 not in grid.fill for at in body[1:] if at not in foot)

    def is_start(at: int) -> bool:
        is_labelled = bool(re.search(":( |$)", filled(grid.rows[at])[0])) and not all(grid.rows[at])
        return is_labelled or (at - 1 not in grid.fill and not has_gaps) or _is_total(grid, at, body)

    return list(dropwhile(lambda at: not is_start(at), foot))


def _starts_a_table(grid: Grid, at: int, header: Header) -> bool:
    """Return whether the row has names in all columns of values, after a gap or with one in place of an id."""
    row = grid.rows[at]
    follows_gap = at - 1 not in grid.fill or (grid.fill[at - 1] == 1 and at - 2 not in grid.fill)
    if not (follows_gap or 0 in grid.value_columns) or any(is_value(it) or it[:1].isdigit() for it in row):
        return False
    are_names = len(set(grid.headings(row))) > 1 or (follows_gap and not set(header.names).isdisjoint(row))
    return are_names and 0 < len(grid.headings(row)) == len(grid.value_columns)


def _is_empty(cells: pa.Array) -> pa.Array:
    return pc.equal(cells, "").fill_null(True)


def _equal_rows(columns: Sequence[pa.Array], row: Row) -> list[int]:
    is_equal = None
    for cells, text in sorted(zip(columns, row, strict=False), key=lambda pair: not pair[1]):
        same = pc.equal(cells, text).fill_null(not text)
        is_equal = same if is_equal is None else pc.and_(is_equal, same)
        if not is_equal.true_count:
            return []
    places: list[int] = pc.indices_nonzero(is_equal).to_pylist()
    return places
