"""A file's first records as one dialect reads them, and how consistent a table that gives."""

import re
from collections.abc import Iterator
from functools import cached_property

from ladle.formats.csv.grammar import Dialect, Grammar
from ladle.formats.header.grid import Grid, Row, filled, is_prose, is_value
from ladle.schema.names import MAX_COLUMNS
from ladle.units import KB

SEPARATORS = "\t;|,"
_MAX_ROWS, _ENOUGH_ROWS = 1000, 40
_MAX_CELL_BYTES = 4 * KB
_GAP = re.compile(rb"\n[\t;|,\"]*+\r?\n[\t;|,\"\r\n]*+.")


class Sample:
    def __init__(self, text: bytes, final: bool, dialect: Dialect) -> None:
        self.dialect, self.grammar = dialect, Grammar.of(dialect)
        self.records: list[bytes] = []
        self.broken: set[int] = set()
        """The indexes of the broken records, in whose rows a stray quote is text."""
        rows, position, alike = list[Row](), 0, 0
        stop = len(text) if final else max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
        # An empty line may set a footer or another table apart, so it is worth reading on.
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
            self.records.append(written)
        self.is_whole = final and position == len(text)
        self.grid = Grid(rows)

    def _cells(self, record: bytes) -> Row:
        if len(record) <= _MAX_CELL_BYTES and self.grammar.is_plain(record):
            return record.rstrip(b"\r\n").decode(errors="replace").split(self.dialect.separator)
        values = map(self.grammar.value, self.grammar.fields(record, 10 * MAX_COLUMNS))
        return [value[:_MAX_CELL_BYTES].decode(errors="replace") if value else "" for value in values]

    @cached_property
    def table(self) -> list[int]:
        """The indexes of the filled rows, from the first that has the usual width and is no comment."""
        grid = self.grid
        places = [at for at in grid.fill if not grid.rows[at][0].startswith("# ")] or list(grid.fill)
        start = next((at for at in places if len(grid.rows[at]) == grid.width), 0)
        return [at for at in places if at >= start]

    @cached_property
    def regular(self) -> list[int]:
        """Those of them that have the usual width, if that is more than one field."""
        return [at for at in self.table if len(self.grid.rows[at]) == self.grid.width > 1 and at not in self.broken]

    @property
    def first(self) -> Row:
        """The first row that is filled, if there is one."""
        return next((self.grid.rows[at] for at in self.grid.fill), [])

    @property
    def top(self) -> Row:
        """The table's first row."""
        return self.grid.rows[self.table[0]]

    @property
    def is_clean(self) -> bool:
        """Whether all rows are equally wide, and the first shows no sign of another dialect."""
        return len(self.regular) == len(self.grid.fill) > 1 and not any(self._miscut(self.top))

    @cached_property
    def score(self) -> float:
        """How consistent the table is. Equal widths are not enough: a column of lists or of `1,5` has them too."""
        if not self.regular:
            return 1 if len(self.first) > 1 else 0
        grid, top = self.grid, self.top
        cells = [cell for at in self.regular[:20] for cell in filled(grid.rows[at])]
        return (
            len(self.regular) / len(grid.fill)
            + len(self.regular) / len(self.table)
            + sum(map(len, filter(is_value, cells))) / sum(map(len, cells))
            - sum(self._miscut(top)) / len(top)
            - sum(self._miscut(cells)) / len(cells) / 4
            + (0.5 if len(self.first) > 1 else 0)
            - (0.25 if is_prose(top) or grid.is_record(top) else 0)
            + (0.1 if self.dialect.separator == "\t" else 0)  # it is seldom there as text
        )

    def _miscut(self, cells: Row) -> Iterator[bool]:
        """Yield whether each cell holds a separator or starts with a quote that another dialect would take out."""
        others = re.escape(SEPARATORS.replace(self.dialect.separator, ""))
        sign = re.compile(rf"""[{others}](?! )|^['"]""")
        return (bool(sign.search(cell)) and not is_value(cell) for cell in cells)
