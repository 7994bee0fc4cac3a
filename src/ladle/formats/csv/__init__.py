"""CSV, TSV and other delimited text."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import takewhile
from typing import BinaryIO

from ladle.formats.base import APART, CUT, UNENDED, Chunk, Content, Cursor, Reader
from ladle.formats.csv.grammar import count_lines
from ladle.formats.csv.layout import find_layout
from ladle.formats.csv.parser import Parser
from ladle.formats.csv.splitter import Run, Splitter, is_inside_a_record
from ladle.options import Options
from ladle.units import KB, counted

_BYTES_PER_BYTE, _BYTES_PER_FIELD, _BYTES_PER_ROW = 1.2, 6, 12
"""The memory of a parsed row, counted so that a chunk of tiny fields is no larger than another."""


class CsvReader(Reader):
    name = "csv"
    appendable = True
    fixed_columns = True
    guesses_header = True

    def __init__(self, content: Content, options: Options, expected: Sequence[str] = ()) -> None:
        super().__init__(content, options)
        tabs = options.format == "tsv" and not options.separator
        self.layout = layout = find_layout(content, replace(options, separator="\t") if tabs else options, expected)
        self.grammar, self.parser, header = layout.grammar, Parser(layout, content.name), layout.header
        record = layout.header_record or self.grammar.spell([name.encode() for name in header.names])
        self.header = record.decode().rstrip("\r\n")
        self.dialect = asdict(self.grammar.dialect)
        if header.rows and not options.columns:
            unnamed = takewhile(
                lambda pair: not pair[0].strip(), reversed(list(zip(header.cells, header.names, strict=False)))
            )
            self.unnamed = frozenset(name for _, name in unnamed)
        self.comma_separated = self.grammar.dialect.separator == "," and len(header.names) > 1
        self.notes = header.notes("line")

    def chunks(self, stream: BinaryIO, start: Cursor, batch_bytes: int) -> Iterator[Chunk]:
        top = stream.read(self.layout.top_bytes) if not start.offset else b""
        offset, line, state = start.offset + len(top), start.line + count_lines(top), start.state
        row_overhead = _BYTES_PER_ROW + _BYTES_PER_FIELD * len(self.parser.names)
        lines = batch_bytes / (_BYTES_PER_BYTE * self.layout.bytes_per_line + row_overhead)
        max_bytes, max_lines = max(1, int(lines * self.layout.bytes_per_line)), 1 + int(1.5 * lines)
        options, foot_lines = self.options, self.layout.non_records.foot_lines
        splitter = Splitter(
            self.grammar, self.content.name, options.max_record, options.skip_footer, self.rejects_unended, foot_lines
        )
        for run in splitter.runs(stream, line, max_bytes, max_lines):
            if top and run.is_cut:  # apart, so that the whole file can continue below the header
                yield Chunk(Cursor(offset, line), partial(self.parser.parse, Run(b"", 0), line), top)
                top = b""
            parse = partial(self.parser.parse, run, line, state)
            offset, line = offset + len(run.text), line + run.lines
            state = self._state_after(run, state)
            is_trailer = (run.is_footer or run.is_cut) and not top
            yield Chunk(Cursor(offset, line, state), parse, top + run.text, is_trailer)
            top = b""
            del parse, run
        if top:
            yield Chunk(Cursor(offset, line), partial(self.parser.parse, Run(b"", 0), line), top)

    def _state_after(self, run: Run, state: str) -> str:
        if not run.text.endswith((b"\n", b"\r")):
            return CUT if run.is_cut else UNENDED
        return APART if self.parser.ends_with_empty_line(run.text, state) else ""

    def inside_records(self, stream: BinaryIO, offsets: Collection[int]) -> Iterator[Sequence[int]]:
        top = stream.read(self.layout.top_bytes)
        splitter = Splitter(self.grammar, self.content.name, self.options.max_record)
        start = len(top)
        for run in splitter.runs(stream, 1 + count_lines(top), max_bytes=64 * KB, max_lines=64 * KB):
            within = [offset - start for offset in offsets if 0 < offset - start < len(run.text)]
            yield [start + at for at in within if not run.is_footer and is_inside_a_record(self.grammar, run.text, at)]
            if (start := start + len(run.text)) >= max(offsets):
                return

    def describe(self) -> Mapping[str, str]:
        dialect, header = self.grammar.dialect, self.layout.header
        below = f", below {counted(header.titles, 'title line')}" if header.titles else ""
        return {
            "separator": repr(dialect.separator) + (" and a space" if dialect.padded else ""),
            "quote": repr(dialect.quote) if dialect.quote else "none",
            "escape": repr(dialect.escape) if dialect.escape else "none",
            "header": f"yes{below}" if header.rows else "none",
        }
