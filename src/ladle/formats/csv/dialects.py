"""Chooses a file's dialect: the one that reads its first records as the most consistent table."""

from collections.abc import Callable
from dataclasses import replace

from ladle.errors import BadFile
from ladle.formats.csv.grammar import Dialect, as_option
from ladle.formats.csv.one_column import check_is_one_column
from ladle.formats.csv.sample import SEPARATORS, Sample
from ladle.formats.header.grid import Grid, is_prose
from ladle.messages import Way
from ladle.options import Options

_RARE_SEPARATORS = "~^\x01\x1f"
_CLEAR_LEAD = 0.02

Read = Callable[[Dialect], Sample]


def choose_dialect(read: Read, text: bytes, usual: Dialect, options: Options, name: str) -> Sample:
    """Return the sample in the best dialect, or raise if there is no clear one. `usual` is taken for one column."""
    first_line = text[:4096].partition(b"\n")[0]
    separators = options.separator or SEPARATORS.replace(usual.quote or "\0", "")
    samples = []
    for separator in sorted(separators, key=lambda mark: -first_line.count(mark.encode())):
        if separator.encode() in text:
            samples.append(sample := _in_best_quotes(read, replace(usual, separator=separator)))
            if sample.is_clean:
                return sample
    tables = sorted(filter(_is_table, samples), key=lambda sample: sample.score, reverse=True)
    if tables[1:] and tables[0].score < tables[1].score + _CLEAR_LEAD:
        one, other = (Way("separator", as_option(sample.dialect.separator)) for sample in tables[:2])
        raise BadFile(
            f"{name} makes as good a table with one separator as with another. Give ", one, " or ", other, "."
        )
    if tables:
        return tables[0]
    if doubtful := [sample.dialect.separator for sample in samples if _is_table(sample) is None]:
        raise BadFile(
            f"{name} may be one column, or a title above two columns that are separated by {doubtful[0]}. Give ",
            Way("separator", "tab"),
            " for one column, or ",
            Way("skip_lines", 1),
            " for two.",
        )
    # One column. A separator that its values lack cuts none of them.
    absent = (mark for mark in usual.separator + separators if mark.encode() not in text)
    dialects = [replace(usual, separator=mark) for mark in next(absent, separators)]
    column = min(map(read, dialects), key=lambda sample: sum(map(len, sample.grid.rows)))
    column.grid = Grid(column.grid.rows, width=1)
    if options.separator:
        return column
    if rare := _with_rare_separator(read, text, usual):
        return rare
    check_is_one_column(column.grid, name, has_header=not options.no_header)
    return column


def _in_best_quotes(read: Read, dialect: Dialect) -> Sample:
    """Read with single quotes where they are around the names, or make the rows equally wide."""
    sample = read(dialect)
    if sample.is_clean or dialect.quote != '"' or dialect.separator == "'" or not sample.table:
        return sample
    if not any(cell.lstrip().startswith("'") for row in sample.grid.rows for cell in row):
        return sample
    other = read(replace(dialect, quote="'"))
    is_around_names = any(len(cell) > 2 and cell[0] == cell[-1] == "'" for cell in map(str.strip, sample.top))
    is_more_regular = len(other.regular) == len(other.table) > len(sample.regular) and not other.broken
    return other if other.regular and (is_around_names or is_more_regular) else sample


def _is_table(sample: Sample) -> bool | None:
    """Tell a table, perhaps below titles, from one column whose values hold the separator, as `Doe, Jane` does.

    Return None if it may be either.
    """
    grid = sample.grid
    if len(sample.first) != 1:
        return grid.width > 1 or not is_prose(sample.first)
    if 2 * len(sample.regular) <= len(sample.table):
        return False
    top, start, title = sample.top, sample.table[0], sample.first[0]
    is_set_apart = start - 1 not in grid.fill
    if len(sample.table) == 1:
        return grid.width > 2 or is_set_apart
    if grid.headings(top) and not grid.is_record(top):
        return True
    if is_prose(top) or (grid.width == 2 and grid.is_record(top)):
        return False
    if grid.width > 2 or is_set_apart or title.startswith("#"):
        return True
    if len(sample.regular) < len(sample.table):
        return False
    return start > 1 or sample.dialect.separator in ",\t" or " " in title or None


def _with_rare_separator(read: Read, text: bytes, usual: Dialect) -> Sample | None:
    """Return the table that a mark which is seldom text makes, if it cuts the lines evenly and they have a header."""
    for mark in (mark for mark in _RARE_SEPARATORS if mark.encode() in text and mark != usual.quote):
        sample = read(replace(usual, separator=mark))
        is_even = len(sample.regular) > 1 and 10 * len(sample.regular) >= 9 * len(sample.table)
        if is_even and (sample.top is sample.first or sample.grid.value_columns):
            return sample
    return None
