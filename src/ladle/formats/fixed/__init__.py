"""Fixed-width text: each line is a record, cut by position."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import partial
from typing import BinaryIO

from ladle.formats.base import CUT, UNENDED, Chunk, Content, Cursor, Reader
from ladle.formats.csv.grammar import Dialect, Grammar, count_lines
from ladle.formats.csv.splitter import Run, Splitter
from ladle.formats.fixed.layout import EXPORT_HEADER, find_layout
from ladle.formats.fixed.parser import parse
from ladle.options import Options

_LINES = Dialect(separator="\t", quote="")
"""To the splitter, and in an export of rejects, a line is one field with no quoting."""
_BYTES_PER_BYTE, _BYTES_PER_FIELD, _BYTES_PER_ROW = 3, 6, 70
"""The memory of a row while it is parsed."""


class FixedReader(Reader):
    name = "fixed"
    appendable = True
    fixed_columns = True

    def __init__(self, content: Content, options: Options) -> None:
        super().__init__(content, options)
        self.layout = layout = find_layout(content, options)
        self.header, self.dialect = EXPORT_HEADER if layout.is_export else "record", asdict(_LINES)
        if layout.has_header:
            self.notes = ["The first line holds the names of the columns, so it is no record."]

    def chunks(self, stream: BinaryIO, start: Cursor, batch_bytes: int) -> Iterator[Chunk]:
        layout, options, name = self.layout, self.options, self.content.name
        offset, line = start.offset, start.line
        if not offset and (top := stream.read(layout.top_bytes)):
            offset, line = len(top), line + count_lines(top)
            yield Chunk(Cursor(offset, line), partial(parse, layout, name, Run(b"", 0), line), top)
        row_bytes = _BYTES_PER_BYTE * layout.width + _BYTES_PER_FIELD * len(layout.fields) + _BYTES_PER_ROW
        max_lines = max(1, batch_bytes // row_bytes)
        splitter = Splitter(Grammar(_LINES), name, options.max_record, options.skip_footer, self.rejects_unended)
        for run in splitter.runs(stream, line, max_lines * (layout.width + 1), max_lines):
            parse_run = partial(parse, layout, name, run, line)
            offset, line = offset + len(run.text), line + run.lines
            ending = CUT if run.is_cut else "" if run.text.endswith((b"\n", b"\r")) else UNENDED
            yield Chunk(Cursor(offset, line, ending), parse_run, run.text, run.is_footer or run.is_cut)
            del parse_run, run
        if not offset:
            yield Chunk(start, partial(parse, layout, name, Run(b"", 0), line))

    def describe(self) -> Mapping[str, str]:
        return {
            "positions": ", ".join(f"{field.name} {field.start + 1}-{field.stop}" for field in self.layout.fields),
            "short lines": "rejected" if self.layout.is_padded else "padded with spaces",
        }
