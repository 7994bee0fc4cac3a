"""A label that is merged down over several rows belongs to each, though the sheet stores it in the first alone."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ladle.formats.xlsx.cells import NO_ROWS, row_too_large
from ladle.formats.xlsx.markup import BadWorkbook
from ladle.formats.xlsx.numbers import Kind
from ladle.formats.xlsx.raw import column_of
from ladle.formats.xlsx.workbook import Sheet, Workbook
from ladle.units import MB

_MERGE = re.compile(rb"""mergeCell ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})["'][^>]{0,20}>""")
_MAX_TAG_BYTES, _MAX_MERGES = 80, 500_000
_ROWS_AT_ONCE = 200


class Merges:
    """The merged ranges of several rows that start in the label columns, at `first_row` or below."""

    def __init__(self, workbook: Workbook, sheet: Sheet, first_row: int, label_columns: Sequence[int]) -> None:
        self._first_column = label_columns[0]
        tops, columns, bottoms = found = array("i"), array("i"), array("i")
        for letters, top, bottom in _ranges(workbook, sheet):
            if first_row <= int(top) < int(bottom) and (column := column_of(letters.decode())) in label_columns:
                tops.append(int(top))
                columns.append(column)
                bottoms.append(int(bottom))
            if len(tops) > _MAX_MERGES:
                raise BadWorkbook(f"has over {_MAX_MERGES:,} merged cells. Unmerge them, or split the sheet")
        order = pc.sort_indices(pa.array(tops, pa.int32()))
        self._tops, self._columns, self._bottoms = (array("i", (it[at.as_py()] for at in order)) for it in found)

    def __len__(self) -> int:
        return len(self._tops)

    def fill(self, batches: Iterable[pa.RecordBatch], max_record: int) -> Iterator[pa.RecordBatch]:
        """Yield a sheet's rows, from its top, with the labels repeated. An amount stays single, to count once."""
        labels = dict[int, tuple[int, dict[str, Any]]]()  # by column: the last row and the cell
        for batch in batches:
            done, size = [], 0
            for row in _as_dicts(batch):
                number, cells = row["number"], {cell["column"]: cell for cell in row["cells"]}
                labels = {column: label for column, label in labels.items() if label[0] >= number}
                if (added := [cell for at, (_, cell) in labels.items() if at not in cells]) and not row["is_blank"]:
                    row["cells"] = sorted(row["cells"] + added, key=lambda cell: cell["column"])
                    row["length"] += sum(len(cell["text"].encode()) for cell in added)
                if row["length"] > max_record:
                    raise row_too_large(number, max_record)
                for at in range(bisect_left(self._tops, number), bisect_left(self._tops, number + 1)):
                    cell = cells.get(column := self._columns[at])
                    if cell and (column == self._first_column or cell["kind"] not in (Kind.NUMBER, Kind.PERCENT)):
                        labels[column] = self._bottoms[at], cell
                done.append(row)
                if (size := size + row["length"] + 300 * len(row["cells"])) > MB:
                    yield pa.RecordBatch.from_pylist(done, NO_ROWS.schema)
                    done, size = [], 0
            yield pa.RecordBatch.from_pylist(done, NO_ROWS.schema)


def _as_dicts(batch: pa.RecordBatch) -> Iterator[dict[str, Any]]:
    for start in range(0, len(batch), _ROWS_AT_ONCE):
        yield from batch[start : start + _ROWS_AT_ONCE].to_pylist()


def _ranges(workbook: Workbook, sheet: Sheet) -> Iterator[Sequence[bytes]]:
    """Yield each merged range's first column, first row and last row. They follow the cells in the sheet's XML."""
    with workbook.open(sheet.path) as part:
        kept = b""
        while block := part.read(MB):
            text = kept + block
            if b"mergeCell " in text:
                yield from (found.groups() for found in _MERGE.finditer(text) if found.end() > len(kept))
            kept = text[-_MAX_TAG_BYTES:]
