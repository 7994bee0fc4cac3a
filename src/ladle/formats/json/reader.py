"""The base of the JSON readers. They differ only in how they find the records."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, BinaryIO, ClassVar

import stringzilla

from ladle.errors import BadFile, LadleError
from ladle.formats.base import Chunk, Cursor, Reader, Records, check_utf8
from ladle.formats.json.batch import Batch, TextLocations
from ladle.formats.json.builder import BatchBuilder
from ladle.formats.json.columns import to_rows
from ladle.formats.json.flatten import Flattener
from ladle.formats.json.keys import Keys
from ladle.formats.json.syntax import PastLimit, TooDeep
from ladle.formats.json.window import Window, read_pieces


class Splitter(ABC):
    """Moves a window over the text, and hands the records that it meets to a builder."""

    def __init__(self, window: Window, builder: BatchBuilder) -> None:
        self.window, self.builder = window, builder

    @abstractmethod
    def step(self) -> None:
        """Advance by at most one block or one record."""

    def state(self) -> Any:
        """Return what another splitter needs to continue from here, in JSON's types."""
        return None

    def finish(self) -> None:  # noqa: B027 (lines can end anywhere)
        """Raise `Malformed` if the text may not end here."""


class Malformed(LadleError):
    """A fault that spoils the file. Its message continues “orders.json …”, with `{line}` to be filled in."""


def refusal(name: str, fault: PastLimit | Malformed, line: int) -> BadFile:
    if isinstance(fault, PastLimit):
        return BadFile(f"The record on line {line} of {name} ", fault.message, ".")
    parts = (part.replace("{line}", str(line)) if isinstance(part, str) else part for part in fault.message.parts)
    return BadFile(f"{name} ", *parts, ".")


class JsonReader(Reader):
    keyed = True
    gap: ClassVar[re.Pattern[bytes]]
    """The text between adjacent records."""
    line_break = b"\n"

    @abstractmethod
    def splitter(self, window: Window, builder: BatchBuilder, state: Any) -> Splitter: ...

    def chunks(self, stream: BinaryIO, start: Cursor, batch_bytes: int) -> Iterator[Chunk]:
        with closing(read_pieces(stream)) as pieces:
            yield from self._chunks(Window(pieces, self.options.max_record), start, batch_bytes)

    def _chunks(self, window: Window, start: Cursor, batch_bytes: int) -> Iterator[Chunk]:
        known_keys, state = json.loads(start.state) if start.state else ((), None)
        keys = Keys(known_keys)
        builder = BatchBuilder(keys, batch_bytes, Flattener(self.options) if self.options.flatten else None)
        splitter = self.splitter(window, builder, state)
        cursor, more = start, bool(window.ahead(1))
        while more:
            try:
                while more and Batch.copies * window.passed < batch_bytes and builder.room():
                    splitter.step()
                    more = bool(window.ahead(1))
                if not more:
                    splitter.finish()
            except (PastLimit, Malformed) as fault:
                raise refusal(self.content.name, fault, cursor.line + window.cut().count(self.line_break)) from None
            locations = TextLocations(window.cut(), cursor.line, builder.finish(), self.gap, self.line_break)
            cursor = Cursor(
                cursor.offset + len(locations.text),
                cursor.line + stringzilla.count(locations.text, self.line_break),
                json.dumps([list(keys.columns.items()), splitter.state()], separators=(",", ":")),
            )
            parse = partial(self._parse, locations, tuple(keys.names))
            yield Chunk(cursor, parse, locations.text, copies=locations.batch.copies)
            del locations, parse

    def _parse(self, locations: TextLocations, names: Sequence[str]) -> Records:
        check_utf8(locations.text, locations.first_line, self.content.name)
        try:
            rows = to_rows(locations.batch.columns(), names, locations.batch.rows)
        except TooDeep as fault:
            raise refusal(self.content.name, fault, locations.line(fault.row)) from None
        locations.rows, left_out = rows.num_rows, locations.batch.left_out
        rejects = [locations.reject(record, reason) for record, reason in left_out.items() if reason]
        return Records(rows, locations, rejects, skipped=len(left_out) - len(rejects))
