"""Reads a file's first records in each likely dialect, and chooses the one that gives the tidiest table."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from ladle.errors import BadFile
from ladle.formats.csv.grammar import SEPARATORS, Dialect, Grammar, as_option
from ladle.formats.header import read_top
from ladle.formats.header.cells import Row, is_prose
from ladle.formats.header.grid import Grid
from ladle.messages import Way
from ladle.options import Options
from ladle.schema.names import MAX_COLUMNS
from ladle.units import KB

_RARE_SEPARATORS = "~^\x01\x1f"
_MAX_ROWS, _ENOUGH_ROWS, _SCORED_ROWS = 1000, 40, 20
_MAX_CELL_BYTES = 4 * KB
_CLEAR_LEAD = 0.25
_GAP = re.compile(rb"\n[\t;|,\"]*+\r?\n[\t;|,\"\r\n]*+.")
_ESCAPES_ONLY_QUOTES = re.compile(rb"""[^\\]*+(?:\\["'\\][^\\]*+)++""")
_NUMBER = re.compile(r"[^\w,]*(?:[\d.' ]+,\d+|\d{1,3}(?:,\d\d\d?)+(?:\.\d+)?)[^\w,]*")


class Sample:
    """A file's first records, as one dialect reads them."""

    def __init__(self, text: bytes, final: bool, dialect: Dialect, footer_lines: int) -> None:
        self.dialect, self.grammar = dialect, Grammar.of(dialect)
        self._text, self._borders = text, [0]
        self.broken: set[int] = set()
        """The indexes of the broken records, in whose rows a stray quote is text."""
        rows, position, alike = list[Row](), 0, 0
        stop = len(text) if final else max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
        # The table may lie below a long preamble and an empty line.
        enough, splits = _MAX_ROWS if _GAP.search(text) else _ENOUGH_ROWS, dialect.separator.encode() in text
        while position < stop and len(rows) < _MAX_ROWS and alike < enough:
            # A quote that is still open may close beyond the sample. In the header that would be too late to tell.
            if not (record := self.grammar.record_at(text, position, stop, final or not position)):
                break
            written, position = text[position : record.end], record.end
            if not record.is_regular and self.grammar.is_broken(written):
                self.broken.add(len(rows))
            row = self._cells(written)
            if not splits or (rows and len(row) == len(rows[-1]) > 1 and row[1] and written[:1] != b"#"):
                alike += 1
            rows.append(row)
            self._borders.append(position)
        is_whole = final and position == len(text)
        if is_whole and footer_lines:
            places = [at for at, start in enumerate(self._borders[:-1]) if text[start] not in b"\r\n"][1:]
            rows = rows[: min(places[-footer_lines:], default=None)]
        self.grid = Grid(rows, is_whole)

    @cached_property
    def records(self) -> list[bytes]:
        """As they are written. Only the chosen sample needs this copy of the text."""
        return [self._text[start:end] for start, end in pairwise(self._borders)]

    def _cells(self, record: bytes) -> Row:
        if len(record) <= _MAX_CELL_BYTES and self.grammar.is_plain(record):
            return record.rstrip(b"\r\n").decode(errors="replace").split(self.dialect.separator)
        values = map(self.grammar.value, self.grammar.fields(record, 10 * MAX_COLUMNS))
        return [value[:_MAX_CELL_BYTES].decode(errors="replace") if value else "" for value in values]

    @property
    def is_clean(self) -> bool:
        """Whether all rows are equally wide, and the first shows no sign of another dialect."""
        rows = [self.grid.rows[at] for at in self.grid.fill]
        is_even = len(rows) > 1 and all(len(row) == len(rows[0]) > 1 for row in rows)
        return is_even and not self.broken and not _miscut(rows[0], self.dialect, rows[0])


def choose_dialect(
    text: bytes, final: bool, usual: Dialect, options: Options, name: str, expected: Sequence[str]
) -> Sample:
    """Return the sample in the best dialect, or raise if there is no clear one. `usual` is taken for one column."""
    samples = list[Sample]()
    for sample in _samples(text, final, usual, options):
        is_one_name = len(expected) == 1 and sample.dialect.separator in expected[0]
        if not sample.grid.fill or (sample.is_clean and not is_one_name):
            return sample
        samples.append(sample)
    samples.sort(key=lambda sample: sample.dialect.separator.encode() in text)  # of equals, one that cuts no later line
    scores = {sample: _tidiness(sample, options) for sample in samples}
    best, *others = ranked = sorted(samples, key=lambda sample: -scores[sample])
    known = [read_top(sample.grid, options, expected)[1] for sample in ranked] if expected else []
    if any(known):
        return ranked[known.index(max(known))]
    for rival in (other for other in others if other.dialect.separator != best.dialect.separator):
        if scores[rival] > scores[best] - _CLEAR_LEAD and max(best.grid.width, rival.grid.width) > 1:
            raise BadFile(
                f"{name} makes as good a table with one separator as with another. Give ",
                *_way(best),
                " or ",
                *_way(rival),
                ".",
            )
    return best


def _samples(text: bytes, final: bool, usual: Dialect, options: Options) -> Iterator[Sample]:
    """Yield a sample for each separator in the text, likeliest first, and for one that leaves each line whole."""
    first_line = text[:4096].partition(b"\n")[0]
    marks = options.separator or (usual.separator + SEPARATORS + _RARE_SEPARATORS).replace(usual.quote or "\0", "")
    present = [mark for mark in dict.fromkeys(marks) if mark.encode() in text]
    absent = [mark for mark in marks if mark not in present]
    for separator in sorted(present, key=lambda mark: -first_line.count(mark.encode())) + absent[:1]:
        for quote in _quotes(text, usual.quote, separator):
            dialect = replace(usual, separator=separator, quote=quote)
            yield (sample := Sample(text, final, dialect, options.skip_footer))
            if sample.broken and final and not dialect.escape and _ESCAPES_ONLY_QUOTES.fullmatch(text):
                yield Sample(text, final, replace(dialect, escape="\\"), options.skip_footer)


def _quotes(text: bytes, usual: str, separator: str) -> Iterator[str]:
    yield usual
    starts = (b"\n'", f"{separator}'".encode(), f"{separator} '".encode())
    if usual == '"' and separator != "'" and (text.startswith(b"'") or any(start in text for start in starts)):
        yield "'"


def _tidiness(sample: Sample, options: Options) -> float:
    """Return the share of the records that is cut right, less that of the header that is cut wrongly.

    Names above values add 1, and a header that may be a record below a line of text takes 1 off.
    """
    grid, (reading, _) = sample.grid, read_top(sample.grid, options, ())
    header, places = reading.cells, [at for at in grid.fill if at >= reading.rows.stop][:_SCORED_ROWS]
    is_below_text = grid.fill.get(reading.rows.start - 1) == 1 and not grid.profile.values
    if len(header) == 1 < max(map(len, grid.rows)) or (is_below_text and (is_prose(header) or not places)):
        return -math.inf  # lines of text, cut at their punctuation
    sound = (grid.rows[at] for at in places if at not in sample.broken and len(grid.rows[at]) == len(header))
    tidy = sum(1 - _miscut(row, sample.dialect, header) for row in sound) / len(places) if places else 1
    clarity = 1 if grid.profile.headings(header) else -1 if reading.doubt and is_below_text else 0
    return clarity - _miscut(header, sample.dialect, header) + tidy


def _miscut(row: Row, dialect: Dialect, header: Row) -> float:
    """Return how many signs of another dialect a cell has: single quotes around it, or a separator outside a number.

    One before a space is prose, unless the header has it too. Then it counts half.
    """
    others = (SEPARATORS + _RARE_SEPARATORS).replace(dialect.separator, "")
    bare, in_names = re.compile(f"[{re.escape(others)}](?! )|^ *'.*' *$"), set(others).intersection("".join(header))
    texts = (cell for cell in row if not _NUMBER.fullmatch(cell))
    return sum(min(2, len(bare.findall(cell)) or sum(map(cell.count, in_names)) / 2) for cell in texts) / len(row)


def _way(sample: Sample) -> tuple[Way, str]:
    return Way("separator", as_option(sample.dialect.separator)), " for one column" if sample.grid.width == 1 else ""
