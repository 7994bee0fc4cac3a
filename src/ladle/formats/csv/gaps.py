"""Finds the lines that are set apart: those below an empty line, with only short lines between.

It goes by the text alone, so that the thread that cuts chunks can tell how each one starts.
"""

import re
from collections.abc import Iterator

from ladle.formats.base import APART, UNENDED
from ladle.formats.csv.grammar import Dialect, count_lines, line_start

_LAST_LINES = 50
_ABOVE = {APART: b"\n\n", UNENDED: b'"'}
"""Text that stands for all above a chunk, by the state of its cursor."""


class Gaps:
    def __init__(self, dialect: Dialect, short: int) -> None:
        """A short line has at most `short` filled fields."""
        sep, quote = re.escape(dialect.separator), re.escape(dialect.quote or '"')
        end = r"(?:\r\n?+|\n)"
        nothing = rf"(?:[{sep} \t]|{quote}{quote}(?!{quote}))*+"
        quoted = rf"{quote}[^{sep}{quote} \r\n](?:[^{quote}\r\n]|{quote}{quote})*+{quote}"
        line = rf"{nothing}(?:(?:{quoted}|[^{sep}{quote}\r\n]++){nothing}){{0,{short}}}+{end}"
        self._short_line = re.compile(line.encode())
        self._block = re.compile(f"{end}{nothing}{end}(?:{line})*+".encode())

    def ends_apart(self, text: bytes, state: str) -> bool:
        """Return whether a line that follows the text is set apart."""
        start = len(text)
        for _ in range(_LAST_LINES):  # a long line among these spares a look at all the others
            end, start = start, line_start(text, 0, start - (2 if text.endswith(b"\r\n", 0, start) else 1))
            if not start or not self._short_line.fullmatch(text, start, end):
                break
        else:
            start = 0
        text = (b"" if start else _ABOVE.get(state, b"\n")) + text[start:]
        return any(block.end() == len(text) for block in self._block.finditer(text))

    def lines(self, text: bytes, state: str) -> Iterator[int]:
        """Yield the lines that are set apart, counted from 0."""
        above = _ABOVE.get(state, b"\n")
        text, line, position = above + text, -count_lines(above), 0
        for block in self._block.finditer(text):
            first = line + count_lines(text[position : block.start()])
            line, position = first + count_lines(block[0]), block.end()
            yield from range(first + 2, line + 1)
