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
    separators = options.separator or (SEPARATORS + _RARE_SEPARATORS).replace(usual.quote or "\0", "")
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
    if not tables:
        return _as_one_column(read, text, usual, options, name)
    if _may_be_lists(tables[0]):
        raise BadFile(
            f"{name} may be one column, or a title above two that {tables[0].dialect.separator} separates. Give ",
            Way("separator", "tab"),
            " for one column, or ",
            Way("skip_lines", 1),
            " for two.",
        )
    return tables[0]


def _as_one_column(read: Read, text: bytes, usual: Dialect, options: Options, name: str) -> Sample:
    """Read with a separator that the text lacks, or else with the one that cuts the fewest values."""
    separators = usual.separator + (options.separator or SEPARATORS.replace(usual.quote or "\0", ""))
    marks = next((mark for mark in separators if mark.encode() not in text), separators)
    samples = (read(replace(usual, separator=mark)) for mark in marks)
    column = min(samples, key=lambda sample: sum(map(len, sample.grid.rows)))
    column.grid = Grid(column.grid.rows, width=1)
    if not options.separator:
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
    is_around_names = any(cell[:1] == cell[-1:] == "'" for cell in map(str.strip, sample.top))
    return other if is_around_names or len(other.regular) == len(other.table) > len(sample.regular) else sample


def _is_table(sample: Sample) -> bool:
    """Tell a table, perhaps below titles, from one column whose values hold the separator, as `Doe, Jane` does."""
    grid = sample.grid
    if len(sample.first) != 1:
        return grid.width > 1 or not is_prose(sample.first)
    if 2 * len(sample.regular) <= len(sample.table):
        return False
    stands_out = grid.width > 2 or sample.table[0] - 1 not in grid.fill
    if len(sample.table) == 1:
        return stands_out
    if grid.headings(sample.top):
        return True
    if is_prose(sample.top) or (grid.width == 2 and grid.is_record(sample.top)):
        return False
    return stands_out or len(sample.regular) == len(sample.table)


def _may_be_lists(sample: Sample) -> bool:
    """Return whether two columns of words below a title may as well be one of pairs, as `tags` above `red|blue`."""
    has_name = len(sample.first) == 1 and " " not in sample.first[0] and sample.table[:1] == [1]
    is_words = sample.grid.width == 2 and not sample.grid.value_columns
    return has_name and is_words and sample.dialect.separator not in ",\t"
