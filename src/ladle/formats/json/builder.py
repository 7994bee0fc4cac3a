"""Collects records until a batch is full. Only irregular records are handled one by one in Python."""

import codecs
import re
from array import array
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import stringzilla

from ladle.formats.json.batch import END_OF_VALUE, Batch, Block, Rows, UniformBatch
from ladle.formats.json.decoding import RunDecoder
from ladle.formats.json.flatten import Flattener
from ladle.formats.json.keys import Keys, without_repeats
from ladle.formats.json.syntax import BadRecord, compact, members
from ladle.formats.json.uniform import Template
from ladle.formats.json.window import Window

_BYTES_PER_CELL, _BYTES_PER_VALUE = 4, 12
"""The memory besides the text: of each cell, even an absent one, and of each value while the columns are made.

An absent integer takes twice that, in the room that the budget has for text, of which sparse records have little.
"""
_MAX_RUN = 512


class BatchBuilder:
    def __init__(self, keys: Keys, batch_bytes: int, flattener: Flattener | None = None) -> None:
        self.keys = keys
        self.batch = Batch()
        self._uniform: UniformBatch | None = None
        self._batch_bytes, self._flattener = batch_bytes, flattener
        self._decoder = RunDecoder(keys.first_spellings, flattener)
        self._run = 1
        """How many records to decode at once. It shrinks to find an irregular one, and grows again."""

    def room(self) -> int:
        """Return how many more records fit."""
        if self._uniform:
            return 0
        batch, free = self.batch, self._batch_bytes - _BYTES_PER_VALUE * len(self.batch.value_columns)
        most = free // (_BYTES_PER_CELL * (len(self.keys.names) + 5)) - 8 * len(batch.left_out)
        return max(0, most - batch.records) if batch.records else max(1, most)

    def fill_uniformly(self, window: Window, gap: re.Pattern[bytes], first: bytes) -> bool:
        """Take a whole batch at once, if the records ahead are all written like the one at the start of `first`.

        It is half as large again as another, since no Python objects are made for it.
        """
        if self.batch.records or not (template := Template.of(first, gap)):
            return False
        row_bytes = (_BYTES_PER_CELL + _BYTES_PER_VALUE) * (max(len(self.keys.names), len(template.keys)) + 2)
        size = self._batch_bytes * 3 // 2 * template.size // max(row_bytes, Batch.copies * template.size)
        size = min(size, window.max_record)
        if len(text := window.ahead(size)) < size or not (fit := template.fit(text)):
            return False
        try:  # the values differ, so that a repeated key shows
            self.keys.place(without_repeats((key, b"%d" % number) for number, key in enumerate(template.keys)))
        except BadRecord:
            return False
        columns = {self.keys.columns[key]: texts for key, texts in fit.columns}
        self._uniform = UniformBatch(window.passed, columns, len(fit.columns[0][1].values))
        window.advance(fit.size)
        return True

    def add_lines(self, window: Window, lines: bytes) -> bool:
        """Add whole lines and advance the window past them, if all are regular and fit. Return whether it did."""
        count = stringzilla.count(lines, b"\n")
        if self._run < _MAX_RUN or not 0 < count <= self.room():
            return False
        if not (rows := self._decoder.decode_lines(lines, count)):
            self._run = _MAX_RUN // 4
            return False
        self.batch.blocks.append(Block(self.batch.records, window.passed, len(lines)))
        self.batch.add(rows)
        self.batch.records += count
        window.advance(len(lines))
        return True

    def add(self, window: Window, records: Sequence[Any], size_of: Callable[[int], int]) -> int:
        """Add as many records as fit, advance the window by `size_of` that number, and return the number."""
        taken = 0
        try:
            while taken < len(records) and (room := self.room()):
                run = records[taken : taken + min(room, self._run)]
                if rows := self._decoder.decode(run):
                    self.batch.add(rows)
                    self.batch.records += len(run)
                    self._run, taken = min(2 * self._run, _MAX_RUN), taken + len(run)
                elif len(run) > 1:
                    self._run = max(1, len(run) // 4)
                else:
                    self._add_irregular(bytes(run[0]))
                    self._run, taken = 1, taken + 1
        finally:  # also for a refusal, which names the line where the window stands
            self.batch.blocks.append(
                Block(self.batch.records - taken, window.passed, array("Q", map(len, records[:taken])))
            )
            window.advance(size_of(taken))
        return taken

    def finish(self) -> Batch | UniformBatch:
        batch, self.batch, self._uniform = self._uniform or self.batch, Batch(), None
        return batch

    def _values(self, record: bytes) -> dict[str, bytes]:
        return self._flattener.leaves(_split(record), _split) if self._flattener else _split(record)

    def _add_irregular(self, record: bytes) -> None:
        batch = self.batch
        record = record.removeprefix(codecs.BOM_UTF8).strip(b" \t\r\n\x1e")  # left by `cat` and by RFC 7464
        try:
            row = self.keys.place(self._values(record)) if record else {}
        except BadRecord as reason:
            batch.left_out[batch.records] = str(reason)
        else:
            if row:
                batch.add(Rows([len(row)], list(row), END_OF_VALUE.join(map(_compacted, row.values()))))
            else:
                batch.left_out[batch.records] = None
        batch.records += 1


def _split(text: bytes) -> dict[str, bytes]:
    return without_repeats(members(text))


def _compacted(value: bytes) -> bytes:
    """An object or array that holds NaN is not JSON, and becomes a string."""
    try:
        return compact(value) if value.startswith((b"{", b"[")) else value
    except ValueError:
        return msgspec.json.encode(value.decode(errors="replace"))
