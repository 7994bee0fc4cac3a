"""Tells whether a header takes two rows: names above units, or groups above their sub-headings."""

import re

from ladle.formats.header.grid import Grid, Row, filled, is_value, is_word
from ladle.formats.header.titles import above_records, in_doubt
from ladle.messages import Part

_UNIT = re.compile(
    r"\(.+\)|\[.+\]|.{0,8}[°%‰$€£¥µμ²³].{0,8}|(?i:(?:yyyy|dd|hh)[-/.:]\S+|int(?:eger)?|float|string|text)"
    r"|(?:[kcdmu]?[gmlL]|[kMGh]?(?:Wh?|Pa|Hz|B)|m?(?:[sVA]|bar)|[thCFK]|min|sec|days?|years?|deg ?[CF]?|dBA?|[Ll]ux"
    r"|psi|pp[mb]|rpm|ft|in|lbs?|oz|mph|pcs|USD|EUR|GBP|CHF|JPY)[23]?(?:/\w+)?"
)
_MAX_RIVALS = 5


def is_two_rows(grid: Grid, at: int) -> bool:
    """Return whether the row below this one surely holds its units or sub-headings."""
    if at + 1 not in grid.fill or grid.width == 1:
        return False
    upper, lower = grid.rows[at : at + 2]
    if len(lower) != len(upper) or lower == upper or grid.is_record(lower):
        return False
    words = [cell.strip() for cell in lower if is_word(cell)]
    units = list(filter(_UNIT.fullmatch, words))
    if grid.headings(lower) and 2 * len(units) > len(words):
        return True
    is_varied = len(set(grid.names(lower))) > 1
    return bool(_spanned(upper, lower)) and is_varied and (_repeats_names(lower) or not lower[0])


def is_grouped(grid: Grid, at: int) -> bool:
    """Return whether the header needs the sparse row above it, to name a column or to tell columns apart."""
    if grid.fill.get(at - 1, 0) < 2:
        return False
    upper, lower = grid.rows[at - 1 : at + 1]
    if len(upper) != len(lower) or not _spanned(upper, lower):
        return False
    unnamed = [column for column, cell in enumerate(lower) if upper[column] and not cell]
    return _repeats_names(lower) or any(row[column] for row in grid.typical[1:] for column in unnamed)


def check_has_no_rival(grid: Grid, at: int, name: Part) -> None:
    """Raise if a row below may be the header, or part of it, and may as well be a record."""
    header, below = grid.rows[at], [other for other in above_records(grid) if other > at][:_MAX_RIVALS]
    for other in below:
        row, is_next = grid.rows[other], other == below[0]
        if row == header or not (is_next or grid.fill[other] > grid.fill[at]):
            continue
        if _heads_all_values(grid, row) or (is_next and _may_be_second_row(grid, header, row)):
            raise in_doubt(row, name)


def _heads_all_values(grid: Grid, row: Row) -> bool:
    """A record may have a word such as `absent` in all columns of values, but hardly several words."""
    headings = grid.headings(row)
    return len(set(headings)) > 1 and len(headings) == len(grid.above_values(row)) and not any(map(is_value, row))


def _may_be_second_row(grid: Grid, header: Row, row: Row) -> bool:
    if not row[0] and grid.names(row) and not grid.is_record(row):
        return all(record[0] for record in grid.typical if record is not row)  # only it lacks a label
    is_monotonous = 3 * len(set(filled(row))) <= len(filled(row))
    return len(_spanned(header, row)) >= (1 if is_monotonous else 2) and not any(map(is_value, row))


def _spanned(upper: Row, lower: Row) -> list[str]:
    """Return the lower cells that lie under a gap to the right of an upper one, as under a merged cell."""
    first = upper.index(filled(upper)[0])
    return filled([below for above, below in zip(upper[first:], lower[first:], strict=False) if not above.strip()])


def _repeats_names(row: Row) -> bool:
    return 4 * len(set(filled(row))) <= 3 * len(filled(row))
