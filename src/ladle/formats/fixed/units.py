"""Widths count characters, but many programs pad to a number of bytes. Such lines are padded anew."""

import re
from collections.abc import Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from ladle.formats.fixed.fields import Field, figure_fields

_TORN = r"\S  +\S+$"
"""A field that ends in the start of the next one."""
_ONE_FIGURE = re.compile(r"[-+.]?\d[-+\d.,:/]*")


class ByteWidths:
    def __init__(self, encoding: str, lines: Sequence[str], fields: Sequence[Field]) -> None:
        """Judge by the file's first lines whether its widths count the bytes of that encoding."""
        self._encoding, self._fields, self._width = encoding, fields, fields[-1].stop
        # The last line may be a trailer, and says nothing of the others.
        sizes = {len(self._encoded(line)) for line in lines[:-1] if line.isascii() or len(line) == self._width}
        self._may_be_full = sizes <= {self._width}
        plain, others = [*filter(str.isascii, lines)], [line for line in lines if not line.isascii()]
        figures = figure_fields(plain, fields) if others else []
        self._is_certain = any(
            self._fixes_a_tear(line) or self._fixes_figures(line, figures) for line in others if len(line) < self._width
        )

    @classmethod
    def of(cls, encoding: str, lines: Sequence[str], fields: Sequence[Field]) -> "ByteWidths | None":
        """Return None for an encoding in which all characters have one size."""
        return (
            cls(encoding, lines, fields) if len("日".encode(encoding, "ignore")) > len(" ".encode(encoding)) else None
        )

    def in_characters(self, lines: pa.Array) -> tuple[pa.Array, dict[int, str]]:
        """Return the lines with each field at its place in characters, and the faults by place."""
        lengths = pc.utf8_length(lines)
        is_short = pc.and_(pc.less(lengths, self._width), pc.less(lengths, pc.binary_length(lines)))
        if is_short.true_count and not (self._is_certain or self._may_be_full):
            cells = (pc.utf8_slice_codeunits(lines.filter(is_short), start, stop) for _, start, stop in self._fields)
            is_torn = reduce(pc.or_, (pc.match_substring_regex(each, _TORN) for each in cells))
            is_short = pc.replace_with_mask(is_short, is_short, is_torn)
        padded, faults = [], {}
        for at, line in zip(pc.indices_nonzero(is_short).to_pylist(), lines.filter(is_short).to_pylist(), strict=True):
            size = len(self._encoded(line))
            is_full = self._may_be_full and size == self._width
            if not (is_full or (size <= self._width and (self._is_certain or self._fixes_a_tear(line)))):
                padded.append(line)
            elif cells_of_line := self._cut(line):
                padded.append("".join(cells_of_line))
            else:
                padded.append(" " * self._width)
                faults[at] = "it fits the widths in bytes, but a field would end inside a character"
        return pc.replace_with_mask(lines, is_short, pa.array(padded, pa.string())), faults

    def _fixes_a_tear(self, line: str) -> bool:
        cells = self._cut(line) if not line.isascii() else []
        return any(
            len(line) >= stop and re.search(_TORN, line[start:stop]) and not re.search(_TORN, cell.rstrip(" "))
            for (_, start, stop), cell in zip(self._fields[:-1], cells, strict=False)
        )

    def _fixes_figures(self, line: str, figures: Sequence[Field]) -> bool:
        """Return whether the fields that hold figures in other lines do so in this one only if it is cut by bytes."""
        readings = (line, "".join(self._cut(line)) or line)
        by_characters, by_bytes = (
            all(_ONE_FIGURE.fullmatch(field.cell(each) or "0") for field in figures) for each in readings
        )
        return by_bytes and not by_characters

    def _cut(self, line: str) -> list[str]:
        """Return the fields by bytes, each padded in characters, or none if one would end inside a character."""
        data = self._encoded(line)
        try:
            return [data[start:stop].decode(self._encoding).ljust(stop - start) for _, start, stop in self._fields]
        except UnicodeDecodeError:
            return []

    def _encoded(self, line: str) -> bytes:
        return line.encode(self._encoding, "replace")
