"""Reads the rows of one sheet, from its top or from any row's offset in its XML."""

import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from ladle.bounded import map_threads
from ladle.formats.xlsx.cells import CellReader, row_too_large, too_wide
from ladle.formats.xlsx.markup import STEP, Attributes, blocks
from ladle.formats.xlsx.numbers import Kind
from ladle.formats.xlsx.plain import cut_rows
from ladle.formats.xlsx.raw import RAW_CELL, column_of, form_of, raw_rows
from ladle.formats.xlsx.strings import RichText
from ladle.formats.xlsx.workbook import Sheet, Workbook
from ladle.units import KB, MB

_OTHER_RESULT = re.compile(rb"</f><v>(?!0?<)")
_PARSED_BYTES = 256 * KB
"""How much XML becomes Python objects at a time."""
_MAX_CELLS = 20_000
"""In one row, with the empty ones. Excel stops at 16,384."""


@dataclass(slots=True)
class Row:
    number: int
    offset: int
    """The row's offset in the sheet's XML."""
    cells: dict[int, tuple[str, Kind]]
    """The cells that have a value, by column number from 0."""
    length: int
    unsaved: int | None
    """The column of a formula that has no saved value."""
    is_blank: bool
    is_apart: bool = False
    """It lies below an empty row, as a footnote does. Known only for the rows of a chunk."""


def rows_of(batch: pa.RecordBatch) -> Iterator[Row]:
    for row in batch.to_pylist():
        yield Row(**row | {"cells": {cell["column"]: (cell["text"], Kind(cell["kind"])) for cell in row["cells"]}})


def read_rows(workbook: Workbook, sheet: Sheet, max_record: int) -> Iterator[Row]:
    with closing(read_batches(workbook, sheet, max_record)) as batches:
        for batch in batches:
            yield from rows_of(batch)


def read_batches(
    workbook: Workbook, sheet: Sheet, max_record: int, offset: int = 0, number: int = 1
) -> Generator[pa.RecordBatch, None, None]:
    """Yield the rows from the one with that offset and number. The XML before it is inflated, but not parsed."""
    parser, reader = _SheetParser(max_record), CellReader(workbook, max_record, _zero_is_unsaved(workbook, sheet))
    with workbook.open(sheet.path) as part:
        if offset:
            top = next(read_rows(workbook, sheet, max_record=1 << 62)).offset  # the size of all before the first row
            for start in range(0, top, STEP):
                parser.feed(part.read(min(STEP, top - start)))
            for start in range(top, offset, MB):
                part.read(min(MB, offset - start))
            parser.skipped = offset - top
        parser.number = number - 1
        with closing(parser.read(part)) as batches:
            for raw in filter(len, batches):
                yield from reader.read(raw)


def _zero_is_unsaved(workbook: Workbook, sheet: Sheet) -> bool:
    """Return whether a formula's 0 is a placeholder: XlsxWriter saves that unless it is told the results."""
    if not workbook.is_by_xlsxwriter:
        return False
    with workbook.open(sheet.path) as part:
        return not _OTHER_RESULT.search(part.read(MB))


def _rising(stated: pa.Array, first: int) -> pa.Array:
    """Number rows. One with no number follows the row before it, and so does one that would pass for a row above."""
    places = pa.arange(0, len(stated))
    return pc.add(pc.cumulative_max(pc.subtract(stated.fill_null(0), places), start=first), places)


class _SheetParser(RichText):
    def __init__(self, max_record: int) -> None:
        super().__init__()
        self.max_record = max_record
        self.number = self.skipped = 0
        self.rows: list[tuple[int, int, list[tuple[Any, ...]]]] = []
        """Each finished row's number, offset and raw cells."""
        self.offset = self.length = 0
        self.cells: list[tuple[Any, ...]] = []
        self.cell: Attributes = {}
        self.value: str | None = None
        self.has_formula = False

    def read(self, part: IO[bytes]) -> Generator[pa.RecordBatch, None, None]:
        """Yield the raw rows. Each block is cut ahead of its turn, in the hope that it starts between two rows."""
        cuts = map_threads(lambda block: (block.xml, cut_rows(block)), blocks(part, "row"), limit=2, workers=1)
        with closing(cuts):
            for xml, raw in cuts:
                if raw is not None and self.is_between_items:
                    numbers = _rising(raw["number"], self.number + 1)
                    offsets = pc.add(raw["offset"], self.fed + self.skipped)
                    self.number, self.skipped = numbers[-1].as_py(), self.skipped + len(xml)
                    yield raw.set_column(0, "number", numbers).set_column(1, "offset", offsets)
                    continue
                for start in range(0, len(xml), _PARSED_BYTES):
                    self.feed(xml[start : start + _PARSED_BYTES])
                    yield self._take_rows()
        self.finish()
        yield self._take_rows()

    def start(self, name: str, attributes: Attributes) -> None:
        local = self.local[name]
        if local == "c":
            self.cell, self.value, self.has_formula = attributes, None, False
        elif local == "row" and self.depth == 2:
            self.number = max(int(attributes.get("r") or 0), self.number + 1)  # as in `_rising`
            self.offset, self.cells, self.length = self.parser.CurrentByteIndex + self.skipped, [], 0
        elif local != "v":
            self.has_formula |= local == "f"
            return super().start(name, attributes)
        self.depth += 1
        return self.text.clear()

    def end(self, name: str) -> None:
        local = self.local[name]
        if local == "v":
            self.value = "".join(self.text)
        elif local == "c":
            self._end_cell()
        elif local == "row" and self.depth == 3:
            self.rows.append((self.number, self.offset, self.cells))
            self.end_item(name)
        else:
            return super().end(name)
        self.depth -= 1
        return None

    def found(self, string: str) -> None:
        self.value = string

    def _end_cell(self) -> None:
        place = self.cell.get("r")
        column = column_of(place.rstrip("0123456789")) if place else None
        self.cells.append((column, form_of(self.cell), self.has_formula, self.value))
        self.length += len(self.value or "")
        # These only bound an unfinished row. The exact limits are checked once its values are read.
        if len(self.cells) > _MAX_CELLS:
            raise too_wide()
        if self.length > self.max_record + MB:
            raise row_too_large(self.number, self.max_record)

    def _take_rows(self) -> pa.RecordBatch:
        rows, self.rows = self.rows, []
        numbers, offsets = (pa.array([row[field] for row in rows], pa.int64()) for field in (0, 1))
        cells = pa.array([row[2] for row in rows], pa.list_(RAW_CELL))
        return raw_rows(numbers, offsets, cells.offsets, cells.values.flatten())
