"""Refuses a file that no likely separator cuts right. Most such files would pass for one column."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile

from ladle.errors import BadFile
from ladle.formats.csv.dialects import Sample
from ladle.formats.csv.grammar import SEPARATORS, as_option
from ladle.formats.header.cells import filled, is_prose, is_value
from ladle.formats.header.grid import Grid
from ladle.messages import Message, Option, Way

_MARK = re.compile(r"[^\w\"'()\[\]{}<>.-]")
_COMMON_IN_TEXT = " /@&+?"
_PADDING = re.compile(r"\S {2,}\S")
_WORD_EDGE = re.compile(r"(?<= )\S|\S(?= )")
_LEAST_PACKED_LENGTH = 10
_MAX_TITLES, _MAX_LINES, _MAX_LENGTH = 4, 40, 1000
_IF_ONE_COLUMN = Message("If it is one column, give ", Way("separator", "tab"), ".")


def check_is_delimited(sample: Sample, name: str, has_header: bool) -> None:
    """Raise if the lines look like a fixed-width table, like a preamble, or like fields with another mark between."""
    grid, separator = sample.grid, sample.dialect.separator
    if grid.width > 1 and len(set(map(len, sample.records))) > 1:
        return
    lines = [separator.join(grid.rows[at])[:_MAX_LENGTH] for at in grid.fill]
    is_padded = len({line.find(separator) for line in lines}) == 1 or any(f"{separator}  " in line for line in lines)
    if len(lines) < 2 or (grid.width > 1 and is_padded):
        return
    if _line_up(lines[-_MAX_LINES:]) or (has_header and grid.width == 1 and _are_packed(lines)):
        raise BadFile(
            f"{name} has columns that line up, with no separator between them. Give their names and widths with ",
            Way("widths"),
            ", and ",
            Option("no_header"),
            " if the first line is a record. ",
            _IF_ONE_COLUMN,
        )
    if not has_header or grid.width > 1:
        return
    if all(line.startswith("#") for line in lines[:2]):
        raise BadFile(
            f"{name} starts with comments, and no table follows them soon. Give their number with ",
            Way("skip_lines"),
            ". ",
            _IF_ONE_COLUMN,
        )
    for titles, line in enumerate(lines[:_MAX_TITLES]):
        for mark in dict.fromkeys(_MARK.findall(line)):
            if _is_separator(mark, lines[titles:_MAX_LINES], needs_headings=titles > 0 or mark in _COMMON_IN_TEXT):
                raise BadFile(
                    f"{name} has {mark!r} between the parts of each line. ", _way_to_split(mark), _IF_ONE_COLUMN
                )


def _line_up(lines: Sequence[str]) -> bool:
    """Return whether the lines are padded with spaces, so that they are equally long or their words are in line."""
    table = list(dropwhile(lambda line: not _PADDING.search(line), lines))
    if len(table) < 2 or 2 * sum(bool(_PADDING.search(line)) for line in table) < max(len(table), len(lines) / 2):
        return False
    edges = Counter(edge.start() for line in table for edge in _WORD_EDGE.finditer(line.rstrip()) if edge.start())
    return len(set(map(len, table))) == 1 or 5 * max(edges.values()) >= 4 * len(table)


def _are_packed(lines: Sequence[str]) -> bool:
    """Return whether the first line is no name, but digits and letters of just the length of all the others."""
    first = lines[0]
    is_code = len(first) >= _LEAST_PACKED_LENGTH and len(re.findall(r"\d", first)) > 4 and not is_value(first)
    return is_code and len(set(map(len, lines))) == 1


def _is_separator(mark: str, lines: Sequence[str], needs_headings: bool) -> bool:
    header, *records = rows = [line.split(mark) for line in lines]
    grid = Grid(rows)
    is_one_value = is_value(lines[-1]) and not (mark == " " and re.fullmatch(r"[-\d. ]+", lines[-1]))
    if is_one_value or is_prose(header) or len(filled(header)) < 2 or grid.usual_fill < 2:
        return False
    is_even = 10 * sum(len(row) == len(header) for row in records) >= 9 * len(records)
    if not needs_headings:
        return is_even
    headings = len(grid.profile.headings(header))
    if len(header) == 2:
        return is_even and headings == 2
    return headings > 1 or (is_even and headings > 0 and len(records) > 5)


def _way_to_split(mark: str) -> Message:
    if mark in SEPARATORS:
        return Message("Each whole line is in quotes, so export the file again with its fields in columns. ")
    if not mark.isascii():
        return Message("A separator must be an ASCII character, so replace it with one. ")
    return Message("To split them there, give ", Way("separator", as_option(mark)), ". ")
