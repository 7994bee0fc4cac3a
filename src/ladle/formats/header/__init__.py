"""Finds the header among the first rows of a table as people save it: below titles, on two rows, or missing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest

from ladle.errors import BadFile
from ladle.formats.header.grid import Grid, Row, filled, shown
from ladle.formats.header.second_row import check_has_no_rival, is_grouped, is_two_rows
from ladle.formats.header.titles import above_records, below_titles
from ladle.formats.tags import TAG_COLUMN
from ladle.messages import Option, Part, Text, Way
from ladle.options import Options
from ladle.schema.names import MAX_COLUMNS, header_names, loosely
from ladle.units import counted

_NUMBERED = re.compile(r"column_\d+")
"""What a column with no name is called. Such a name is evidence of nothing."""


@dataclass(frozen=True)
class Header:
    cells: Row
    """The headings, one for each column. Some may be empty."""
    names: list[str]
    rows: range
    """The header's indexes in the grid."""
    titles: int = 0
    """The number of filled rows above it."""
    is_certain: bool = False
    """An option, or the names of an existing table, say that it is the header."""

    def notes(self, noun: str) -> list[str]:
        found = [f"{counted(self.titles, noun)} above the header read as a title"] if self.titles else []
        if len(self.rows) > 1:
            found.append(f"The names were joined from a header of two {noun}s")
        return [Text(finding, "; ", Option("skip_lines"), " overrides that.") for finding in found]


def find_header(grid: Grid, options: Options, name: Part, expected: Sequence[str] = ()) -> Header:
    """Return the header of a grid that starts after `skip_lines`. `expected` has an existing table's column names."""
    if not grid.fill and options.skip_lines:
        raise BadFile(name, f" has nothing below its first {options.skip_lines} lines. Check ", Way("skip_lines"), ".")
    if not grid.fill:
        raise BadFile(name, " is empty: it has no header and no rows. Check the export that made it.")
    given = [column for column in expected if not _NUMBERED.fullmatch(column)]
    if options.no_header:
        width = len(options.columns) or grid.width
        are_its_own = len(given) == len(expected) == width
        cells: Row = expected if are_its_own else [""] * width
        return Header(cells, _names(cells, options, name), range(0), is_certain=True)
    first = min(grid.fill)
    if options.skip_lines is not None or TAG_COLUMN in grid.rows[first]:
        rows, is_certain = range(first, first + 1), True
    else:
        rows, is_certain = _locate(grid, name, set() if options.columns else set(map(loosely, given)))
    cells = _fitted(_headings(grid, rows), grid, rows.stop)
    return Header(cells, _names(cells, options, name), rows, list(grid.fill).index(rows.start), is_certain)


def _locate(grid: Grid, name: Part, expected: set[str]) -> tuple[range, bool]:
    """Return the header's rows, and whether most of its names are expected.

    Those overrule the file's looks only where another row has more of them. So a file is read as before, once it has
    made a table.
    """

    @cache
    def matches(rows: range) -> int:
        return len(expected.intersection(map(loosely, header_names(filled(_headings(grid, rows))[:MAX_COLUMNS]))))

    places = above_records(grid) if expected else []
    full = [at for at in places if grid.fill[at] >= grid.usual_fill]
    named = [range(at, at + 1) for at in places if at <= max(full[:2], default=at)]  # more may be records of words
    named = [rows for rows in named if 2 * matches(rows) > max(grid.usual_fill, grid.fill[rows.start])]
    try:
        named.insert(0, _by_looks(grid, name))
    except BadFile:
        if not named:
            raise
    best = max(named, key=matches)
    return best, 2 * matches(best) > len(filled(_headings(grid, best)))


def _by_looks(grid: Grid, name: Part) -> range:
    at = below_titles(grid, name)
    row = grid.rows[at]
    stands_out = len(row) == 1 or " " in filled(row)[0].strip() or grid.is_set_apart(at)
    is_title = grid.fill[at] == 1 and grid.usual_fill > 2 and stands_out
    if is_title or grid.is_record(row):
        record = next((grid.rows[below] for below in grid.fill if below > at), row) if is_title else row
        raise BadFile(
            name,
            " seems to have no header: ",
            shown(record),
            " looks like the rows below it. If it is data, add ",
            Way("no_header", True),
            ", and ",
            Option("columns"),
            " to name the columns. If it is a title or the header, give the number of lines above the header, as in ",
            Way("skip_lines", 0),
            ".",
        )
    rows = range(at, at + 2) if is_two_rows(grid, at) else range(at - 1 if is_grouped(grid, at) else at, at + 1)
    check_has_no_rival(grid, rows[-1], name)
    return rows


def _headings(grid: Grid, rows: range) -> Row:
    """Return the headings of these rows. An upper one also covers the gaps to its right, as a merged cell does."""
    if len(rows) == 1:
        return grid.rows[rows.start]
    joined, group = [], ""
    for upper, lower in zip_longest(*grid.rows[rows.start : rows.stop], fillvalue=""):
        group = upper if upper.strip() or not lower.strip() else group
        joined.append(f"{group} {lower if lower.strip('- ') else ''}".strip())
    return joined


def _fitted(cells: Row, grid: Grid, first_data_row: int) -> Row:
    """Fit the header to the records, where the two differ only by separators that stand beside nothing."""
    if all(len(row) == len(cells) for row in grid.rows[first_data_row:]):
        return cells
    below = Grid(grid.rows[first_data_row:])
    records = [below.rows[at] for at in below.fill]
    if not records:
        return cells
    if len(cells) > below.width and not filled(cells[below.width :]):
        return cells[: below.width]
    if all(len(row) == below.width == len(filled(cells)) for row in records):
        return filled(cells)
    if all(len(row) == below.width and not filled(row[len(cells) :]) for row in records):
        return [*cells, *[""] * (below.width - len(cells))]
    return cells


def _names(cells: Row, options: Options, name: Part) -> list[str]:
    if len(cells) > MAX_COLUMNS:
        raise BadFile(
            name,
            f" has {len(cells):,} columns, and ladle reads at most {MAX_COLUMNS:,}. Check ",
            Way("separator"),
            ", or split the file by columns.",
        )
    if options.columns and len(options.columns) != len(cells):
        raise BadFile(
            name, f" has {len(cells)} columns, but ", Way("columns"), f" names {len(options.columns)}. Name them all."
        )
    return header_names(options.columns or cells)
