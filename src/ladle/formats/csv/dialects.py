"""Reads a file's first records in each likely dialect, and chooses the one whose best reading has the fewest doubts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from ladle.errors import BadFile
from ladle.formats.csv.grammar import SEPARATORS, Dialect, Grammar, as_option
from ladle.formats.header import leading
from ladle.formats.header.cells import Row, is_prose, is_value
from ladle.formats.header.grid import Grid
from ladle.formats.header.score import Reading, readings
from ladle.messages import Way
from ladle.options import Options
from ladle.schema.names import MAX_COLUMNS
from ladle.units import KB

_RARE_SEPARATORS = "~^\x01\x1f"
_MAX_ROWS, _ENOUGH_ROWS, _SCORED_ROWS = 1000, 40, 20
_MAX_CELL_BYTES = 4 * KB
_MAX_DOUBTS = 3
"""Any more doubts about the header say nothing of the dialect."""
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
        self.is_whole = final and position == len(text)
        if self.is_whole and footer_lines:
            places = [at for at, start in enumerate(self._borders[:-1]) if text[start] not in b"\r\n"][1:]
            rows = rows[: min(places[-footer_lines:], default=None)]
        self.grid = Grid(rows)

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
        return (
            is_even and not self.broken and not (_miscut(rows[0], self.dialect, rows[0]) or _count_in_quotes(rows[0]))
        )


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
    found = [_best_reading(sample, options, expected) for sample in samples]
    sample_of = {sample.grid: sample for sample in samples}
    (best, *rivals), _ = leading(found, options, expected)
    chosen = sample_of[best.grid]
    for rival in rivals:
        other = sample_of[rival.grid]
        if other.dialect.separator != chosen.dialect.separator and max(len(best.cells), len(rival.cells)) > 1:
            one, two = (_way(sample_of[reading.grid], reading) for reading in (best, rival))
            raise BadFile(
                f"{name} makes as good a table with one separator as with another. Give ", *one, " or ", *two, "."
            )
    return chosen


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


def _best_reading(sample: Sample, options: Options, expected: Sequence[str]) -> Reading:
    """Return it with the dialect's doubts, which the table's names do not change."""
    found = list(readings(sample.grid, options))
    (best, *_), _ = leading(found, options, expected)
    return replace(best, doubts=_doubts(sample, min(found, key=lambda reading: reading.doubts)))


def _doubts(sample: Sample, reading: Reading) -> float:
    """Add those about the dialect to the reading's. Equal widths are not enough: a column of `1,5` has them too."""
    grid, dialect, header = sample.grid, sample.dialect, reading.cells
    places = [at for at in grid.fill if at >= reading.rows.stop]
    records = [grid.rows[at] for at in places[:_SCORED_ROWS]]
    first, follows_title = grid.rows[min(grid.fill)], reading.rows.start - 1 in grid.fill
    may_be_lists = follows_title and len(first) == 1 and " " not in first[0] and dialect.separator not in ",\t"
    doubts = (
        (1, _miscut(header, dialect, header)),
        (1, sum(_miscut(row, dialect, header) for row in records) / (len(records) or 1)),
        (1, _count_in_quotes(header)),
        (2, len(sample.broken.intersection(places)) / (len(places) or 1)),
        (-1, any(is_value(cell) for row in (header, *records) for cell in row)),
        (-1, bool(grid.headings(header)) and len(header) == grid.width),
        (-1, dialect.separator == "\t" and len(header) > 1 and bool(records)),  # it is seldom there as text
        # One column, or a table below titles?
        (4, len(header) == 1 and any(len(row) > 1 for row in grid.rows)),
        (0.5, len(header) == 1 and not reading.rows),
        (1, len(header) > len(first) and is_prose(header)),  # `name` above `Doe, Jane`
        (2, len(header) == 2 and may_be_lists),  # `tags` above `red|blue`
        (3, len(header) > len(first) and follows_title and not records),
    )
    return min(reading.doubts, _MAX_DOUBTS) + sum(weight * share for weight, share in doubts)


def _miscut(row: Row, dialect: Dialect, header: Row) -> float:
    """Return the doubts for other separators in the row's cells. One before a space is prose, unless a name has it."""
    others = (SEPARATORS + _RARE_SEPARATORS).replace(dialect.separator, "")
    in_names = "".join(sorted(set(others).intersection("".join(header))))
    sign = re.compile(f"[{re.escape(others)}](?! )" + (f"|[{re.escape(in_names)}] " if in_names else ""))
    signs = (sign.findall(cell)[:2] for cell in row if not _NUMBER.fullmatch(cell))
    return sum(1 if found.endswith(" ") else 2 for some in signs for found in some) / len(row)


def _count_in_quotes(row: Row) -> int:
    return sum(cell[:1] == cell[-1:] == "'" for cell in map(str.strip, row))


def _way(sample: Sample, reading: Reading) -> tuple[Way, str]:
    return Way("separator", as_option(sample.dialect.separator)), " for one column" if len(reading.cells) == 1 else ""
