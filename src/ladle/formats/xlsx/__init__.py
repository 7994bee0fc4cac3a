"""Excel workbooks. A cursor is a row's offset in the sheet's XML, and a line is a row's number."""

import json
import math
import zlib
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import BinaryIO
from zipfile import BadZipFile

import pyarrow as pa
import pyarrow.compute as pc

from ladle.errors import BadFile
from ladle.formats.base import APART, Chunk, Content, Cursor, Reader
from ladle.formats.spans import running_total
from ladle.formats.spool import spooling
from ladle.formats.xlsx.cells import NO_ROWS, too_wide
from ladle.formats.xlsx.layout import choose_sheet, choose_sheets, find_layout, listed, unnamed
from ladle.formats.xlsx.markup import BadWorkbook
from ladle.formats.xlsx.sheet import read_batches
from ladle.formats.xlsx.strings import HELD_BYTES
from ladle.formats.xlsx.table import to_records
from ladle.formats.xlsx.workbook import Workbook
from ladle.messages import Option, Text, Value, Way
from ladle.options import Options
from ladle.schema.cells import first_true
from ladle.schema.names import MAX_COLUMNS, distinct
from ladle.units import KB, MB, format_size

_BYTES_PER_ROW, _BYTES_PER_CELL, _BYTES_PER_COLUMN = 64, 32, 8
"""What a row counts towards a chunk, besides its text."""
_MAX_FOOT_BYTES = 256 * KB
_BLOCKS_BYTES = 32 * MB
"""The memory of the blocks of XML that are being cut and read."""


class XlsxReader(Reader):
    name = "xlsx"
    streamed = False
    guesses_header = True
    overhead_bytes = HELD_BYTES + _BLOCKS_BYTES

    def __init__(self, content: Content, options: Options, expected: Sequence[str] = ()) -> None:
        super().__init__(content, options)
        with content.file() as file, _workbook(content, file) as workbook:
            self.sheet, hidden = choose_sheet(workbook, options)
            self.layout = find_layout(workbook, self.sheet, options, content.name, expected)
            self.length = self._end = workbook.part(self.sheet.path).file_size
            self.from_1904 = workbook.from_1904
        self.part = self.sheet.name
        self.notes = notes = list(self.layout.notes)
        if hidden:
            names = listed(hidden)
            notes.append(Text("Hidden sheets are left out: ", names, ". ", Option("sheet"), " loads one of them."))

    def chunks(self, stream: BinaryIO, start: Cursor, batch_bytes: int) -> Iterator[Chunk]:
        if start.offset >= self._end:
            return
        names = dict(self.layout.names)
        _add_columns(names, json.loads(start.state.removesuffix(APART) or "[]"))
        batches: list[pa.RecordBatch] = []
        size, count, skipped, line = 0, 0, 0, start.line
        # The numbers of the last filled row above this chunk, and of the last so far.
        above = last = 0 if start.state.endswith(APART) else max(self.layout.first_row, start.line) - 1
        foot_row = None

        def chunk(offset: int, line: int) -> Chunk:
            state = json.dumps(list(names)[len(self.layout.names) :]) + (APART if line > last + 1 else "")
            non_records = self.layout.non_records
            parse = partial(to_records, batches, dict(names), non_records, skipped, self.options, above, foot_row)
            return Chunk(Cursor(offset, line, state), parse, size=size)

        with _workbook(self.content, stream) as workbook, closing(self._body(workbook, start)) as body:
            for batch, is_foot in body:
                rows = batch
                while rows:
                    room = batch_bytes - size - count * len(names) * _BYTES_PER_COLUMN
                    if room <= 0 and not foot_row:
                        yield chunk(rows["offset"][0].as_py(), rows["number"][0].as_py())
                        batches, size, count, skipped, room, above = [], 0, 0, 0, batch_bytes, last
                    if is_foot:
                        foot_row, room = batch["number"][0].as_py(), _MAX_FOOT_BYTES
                    taken = _take(rows[: room // _BYTES_PER_ROW + 1], names, room)
                    blank = taken["is_blank"]
                    batches.append(taken.filter(pc.invert(blank)) if blank.true_count else taken)
                    size += pc.sum(_sizes(taken)).as_py()
                    count, skipped = count + blank.false_count, skipped + blank.true_count
                    rows, line = rows[len(taken) :], taken["number"][-1].as_py() + 1
                    last = batches[-1]["number"][-1].as_py() if batches[-1] else last
            workbook.strings.read_past(math.inf)  # its checksum comes at its end
        yield chunk(self._end, line)

    def describe(self) -> Mapping[str, str]:
        header_row = self.layout.header_row
        return {
            "sheet": self.sheet.name,
            "header": f"row {header_row}" if header_row else "none",
            "dates": f"counted from {1904 if self.from_1904 else 1900}",
        }

    def _body(self, workbook: Workbook, start: Cursor) -> Generator[tuple[pa.RecordBatch, bool], None, None]:
        """Yield the rows below the header, and whether they are the last. Those of the footer come as blank ones."""
        waiting = NO_ROWS  # they may turn out to be the last
        merges, max_record = self.layout.merges, self.options.max_record
        begin = Cursor() if merges else start  # a merged label may lie above the cursor
        with closing(read_batches(workbook, self.sheet, max_record, begin.offset, begin.line)) as batches:
            for batch in merges.fill(batches, max_record) if merges else batches:
                is_above = pc.less(batch["number"], max(self.layout.first_row, start.line))
                rows = batch.filter(pc.invert(is_above)) if is_above.true_count else batch
                rows = pa.concat_batches([waiting, rows]) if waiting else rows
                end = self._foot_start(rows[: self._footer_start(rows)])
                waiting = rows[end:]
                yield rows[:end], False
        is_footer = pc.greater_equal(pa.arange(0, len(waiting)), self._footer_start(waiting))
        yield waiting.drop_columns("is_blank").append_column("is_blank", pc.or_(waiting["is_blank"], is_footer)), True

    def _foot_start(self, rows: pa.RecordBatch) -> int:
        """Return where the rows start that are judged together if these are the last."""
        wanted = self.layout.non_records.foot_lines
        if not wanted or not (filled := pc.indices_nonzero(pc.invert(rows["is_blank"]))):
            return len(rows)
        first = filled[max(0, len(filled) - wanted)].as_py()
        totals = pc.cumulative_sum(_sizes(rows[first:]))
        return int(first + pc.greater(pc.subtract(totals[-1], totals), _MAX_FOOT_BYTES).true_count)

    def _footer_start(self, rows: pa.RecordBatch) -> int:
        """Return where the footer starts if these are the last rows. Wherever they end, it must fit in memory."""
        footer = self.options.skip_footer
        if not footer or not (filled := pc.indices_nonzero(pc.invert(rows["is_blank"]))):
            return len(rows)
        totals = running_total(pc.add(rows["length"], _BYTES_PER_ROW))
        ends = pa.concat_arrays([totals.take(filled[footer:]), totals[-1:]])
        if pc.max(pc.subtract(ends, totals.take(filled[: len(ends)]))).as_py() > self.options.max_record:
            limit = format_size(self.options.max_record)
            raise BadWorkbook(
                f"has a footer of over {limit}. Lower ", Way("skip_footer"), ", or raise ", Way("max_record")
            )
        return int(filled[len(ends) - 1].as_py())


def sheet_names(content: Content, options: Options) -> tuple[list[str], list[str]]:
    """Return the names of the sheets to load one by one, and of the hidden ones that are left out."""
    with content.file() as file, _workbook(content, file) as workbook:
        sheets, hidden = choose_sheets(workbook, options)
    return [sheet.name for sheet in sheets], [sheet.name for sheet in hidden]


@contextmanager
def _workbook(content: Content, file: BinaryIO) -> Iterator[Workbook]:
    name = content.name
    try:
        with spooling(name), closing(Workbook(file)) as workbook:
            yield workbook
    except BadWorkbook as fault:
        raise BadFile(f"{name} ", fault.message, ".") from None
    except (
        BadZipFile,
        zlib.error,
        EOFError,
        OverflowError,
        ValueError,
        LookupError,
        RuntimeError,
        OSError,
    ) as error:
        if not content.peek(1):
            raise BadFile(f"{name} is empty: it has no sheets and no rows. Check the export that made it.") from None
        raise BadFile(
            f"{name} is damaged, cut short or no .xlsx workbook: ",
            Value(str(error)[:200]),
            ". Fetch or save it again, or name its ",
            Way("format"),
            ".",
        ) from None


def _sizes(rows: pa.RecordBatch) -> pa.Array:
    return pc.add(pc.add(pc.multiply(rows["cells"].value_lengths(), _BYTES_PER_CELL), rows["length"]), _BYTES_PER_ROW)


def _take(rows: pa.RecordBatch, names: dict[int, str], room: int) -> pa.RecordBatch:
    """Return the first rows, up to one that fills the room or has new columns. Those are added to the names."""
    is_wanted = pc.invert(rows["is_blank"])
    weights = pc.add(_sizes(rows), pc.if_else(is_wanted, len(names) * _BYTES_PER_COLUMN, 0))
    rows = rows[: pc.less(pc.cumulative_sum(weights), room).true_count + 1]
    columns, row_of = rows["cells"].flatten().field("column"), rows["cells"].value_parent_indices()
    is_new = pc.invert(pc.is_in(columns, pa.array(list(names), pa.int64())))
    if not is_new.true_count or (first := first_true(pc.and_(is_new, is_wanted.take(row_of)))) < 0:
        return rows
    _add_columns(names, sorted(columns.filter(pc.and_(is_new, pc.equal(row_of, row_of[first]))).to_pylist()))
    return rows[: row_of[first].as_py() + 1]


def _add_columns(names: dict[int, str], columns: list[int]) -> None:
    """Add a named column for each value that lies beside the table."""
    if len(names) + len(columns) > MAX_COLUMNS:
        raise too_wide()
    for column in columns:
        names[column] = distinct([*names.values(), unnamed(column)])[-1]
