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
        separator, quote = (re.escape(mark).encode() for mark in (dialect.separator, dialect.quote or '"'))
        nothing = rb"(?:[%s \t]|%s%s(?!%s))*+" % (separator, quote, quote, quote)
        quoted = rb"%s[^%s%s \r\n](?:[^%s\r\n]|%s%s)*+%s" % (quote, separator, quote, quote, quote, quote, quote)
        line = rb"%s(?:(?:%s|[^%s%s\r\n]++)%s){0,%d}+(?:\r\n?+|\n)" % (
            nothing,
            quoted,
            separator,
            quote,
            nothing,
            short,
        )
        self._short_line = re.compile(line)
        self._block = re.compile(rb"(?:\r\n?+|\n)%s(?:\r\n?+|\n)(?:%s)*+" % (nothing, line))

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
