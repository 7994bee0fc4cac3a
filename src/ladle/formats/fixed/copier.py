"""Grows a fixed-width file for a rehearsal."""

import re
from collections.abc import Iterator

from ladle.formats.fixed import FixedReader
from ladle.formats.growth import TextCopier
from ladle.formats.growth.keys import Series

_NUMBER_FIELD = re.compile(rb"((?:[^%]|%%)*)%0?(\d*)d(.*)", re.DOTALL)


class FixedCopier(TextCopier[FixedReader]):
    def prepare(self, reader: FixedReader) -> None:
        self._layout, self.header_bytes = reader.layout, reader.layout.top_bytes
        self._series = {name: Fitted(series) for name, series in self.keys.items()}
        super().prepare(reader)

    def key_spans(self, record: bytes) -> Iterator[tuple[Series, int, int]]:
        text = record.decode()
        for name, start, stop in self._layout.fields:
            if name in self._series and len(record) == self._layout.width:
                yield self._series[name], start, stop
            elif name in self._series:
                yield self._series[name], len(text[:start].encode()), len(text[:stop].encode())


class Fitted(Series):
    """A series whose values fill their field exactly. When the field has no room for more, they start over."""

    def __init__(self, series: Series) -> None:
        self._series, self._digits = series, 99

    def format_of(self, cell: bytes) -> bytes | None:
        value = cell.strip(b" ")
        if not (pattern := self._series.format_of(value)):
            return None
        if not (found := _NUMBER_FIELD.fullmatch(pattern)):  # a date, which keeps its length
            return pattern + b" " * (len(cell) - len(value))
        if not (digits := int(found[2] or 0) + len(cell) - len(value)):
            return None
        self._digits = min(self._digits, digits)
        zeros = b"0" if found[1] or value.startswith(b"0") else b""
        return b"%s%%%s%dd%s" % (found[1], zeros, digits, found[3])

    def __getitem__(self, number: int) -> int | bytes:
        value = self._series[number]
        return value % int(10**self._digits) if isinstance(value, int) else value
