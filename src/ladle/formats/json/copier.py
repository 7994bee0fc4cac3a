"""Grows a JSON or JSON Lines file for a rehearsal."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache

from ladle.formats.flattening import MAX_LEVELS, column_name
from ladle.formats.growth import TextCopier
from ladle.formats.growth.keys import Series
from ladle.formats.json import DocumentReader
from ladle.formats.json.reader import JsonReader
from ladle.formats.json.syntax import STRING
from ladle.schema.names import loosely

_TOKEN = re.compile(rb"(%s)\s*+:\s*+(%s|[-\d.eE+]++)?|%s|([{\[])|([}\]])" % (STRING, STRING, STRING))


class JsonCopier(TextCopier[JsonReader]):
    def prepare(self, reader: JsonReader) -> None:
        self._levels = MAX_LEVELS if reader.options.flatten else 1
        self._series = {loosely(name): series for name, series in self.keys.items()}
        if isinstance(reader, DocumentReader) and reader.key is not None:
            self.between = b","
        super().prepare(reader)

    def key_spans(self, record: bytes) -> Iterator[tuple[Series, int, int]]:
        above: list[bytes | None] = []  # the key of each object or array that is open, if it has one
        last = None
        for token in _TOKEN.finditer(record):
            name, value, opens, closes = token.groups()
            key, last = last, None if value else name
            if opens:
                above.append(key)
            elif closes:
                above.pop()
            elif value and len(above) <= self._levels and (series := self._series.get(_column_name(*above[1:], name))):
                margin = 1 if value.startswith(b'"') else 0
                yield series, token.start(2) + margin, token.end(2) - margin


@lru_cache(maxsize=4096)
def _column_name(*path: bytes | None) -> str:
    """Return the column of a path of keys. What lies in an array has none."""
    return "" if None in path else loosely(column_name([json.loads(key) for key in path if key]))
