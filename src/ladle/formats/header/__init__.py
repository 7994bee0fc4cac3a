"""Finds the header among the first rows of a table as people save it: below titles, on several rows, or missing.

Of all readings of those rows (`score.py`), the one with clearly the fewest doubts wins. Else the file is refused.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ladle.errors import BadFile
from ladle.formats.header.cells import Row, shown
from ladle.formats.header.grid import Grid
from ladle.formats.header.score import MAX_LOSS, Reading, readings
from ladle.formats.tags import TAG_COLUMN
from ladle.messages import Option, Part, Text, Way
from ladle.options import Options
from ladle.schema.names import MAX_COLUMNS, header_names, loosely
from ladle.units import counted

_CLEAR_LEAD = 0.5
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
            found.append(f"The names were joined from a header of {counted(len(self.rows), noun)}")
        return [Text(finding, "; ", Option("skip_lines"), " overrides that.") for finding in found]


def find_header(grid: Grid, options: Options, name: Part, expected: Sequence[str] = ()) -> Header:
    """Return the header of a grid that starts after `skip_lines`. `expected` has an existing table's column names."""
    if not grid.fill and options.skip_lines:
        raise BadFile(name, f" has nothing below its first {options.skip_lines} lines. Check ", Way("skip_lines"), ".")
    if not grid.fill:
        raise BadFile(name, " is empty: it has no header and no rows. Check the export that made it.")
    (best, *rivals), is_expected = leading(readings(grid, options), options, expected)
    is_certain = is_expected or options.no_header or options.skip_lines is not None or TAG_COLUMN in best.cells
    if not is_certain:
        _check_is_clear(best, rivals, name)
    is_its_own = options.no_header and len(best.cells) == len(expected) and not any(map(_NUMBERED.fullmatch, expected))
    cells = expected if is_its_own else best.cells
    titles = sum(at < best.rows.start for at in grid.fill)
    return Header(cells, _names(cells, options, name), best.rows, titles, is_certain)


def leading(found: Iterable[Reading], options: Options, expected: Sequence[str]) -> tuple[list[Reading], bool]:
    """Return the best reading followed by those that are about as good, and whether the table has most of its names.

    Those names overrule the doubts only where another header has more of them. So a file is read as before, once it
    has made a table.
    """
    ranked = sorted(found, key=lambda reading: reading.doubts)
    known = {loosely(name) for name in expected if not _NUMBERED.fullmatch(name) and not options.columns}
    safe = [reading for reading in ranked if reading.loss < MAX_LOSS or reading is ranked[0]]
    counts = [_count_known(reading, known) for reading in safe] if known else []
    if any(counts):
        return [safe[counts.index(max(counts))]], True
    return [reading for reading in ranked if reading.doubts < ranked[0].doubts + _CLEAR_LEAD], False


def _count_known(reading: Reading, known: set[str]) -> int:
    """Return how many of the header's names are known, or 0 if that is not most of them."""
    names = [name for name in header_names(reading.cells[:MAX_COLUMNS]) if not _NUMBERED.fullmatch(name)]
    count = len(known.intersection(map(loosely, names)))
    return count if 2 * count > len(names) else 0


def _check_is_clear(best: Reading, rivals: Sequence[Reading], name: Part) -> None:
    grid = best.grid
    rows = [
        grid.rows[reading.rows[-1]] for reading in (best, *rivals) if reading is best or reading.cells != best.cells
    ]
    if record := next(filter(grid.is_record, rows), None):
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
    if rows[1:] or best.doubts >= MAX_LOSS:
        raise BadFile(
            name,
            " has ",
            shown(rows[0]),
            " near its top, which may be a title, the header, its second row or a record. Give the number of lines "
            "above the header's last with ",
            Way("skip_lines"),
            " (0 if there are none), and if need be the names with ",
            Option("columns"),
            ". If there is no header, add ",
            Option("no_header"),
            ".",
        )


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
