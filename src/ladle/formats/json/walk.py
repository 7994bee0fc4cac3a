"""Walks a document's outer structure, in steps small enough to end a chunk after any of them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from enum import StrEnum, auto
from typing import Any

import msgspec

from ladle.formats.json.builder import BatchBuilder
from ladle.formats.json.reader import Malformed, Splitter
from ladle.formats.json.syntax import MAX_DEPTH, BadRecord, TooDeep, unquote, value_end
from ladle.formats.json.window import Window
from ladle.messages import Message, Option, Value, Way
from ladle.schema.convert import quoted

GAP = re.compile(rb"[ \t\r\n,]*")
_SPACE = re.compile(rb"[ \t\r\n]*")
_MAX_NAMES = 10
COMMA = re.compile(rb"[ \t\r\n]*,[ \t\r\n]*")
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


class ObjectSplitter(Splitter):
    """Splits objects that follow one another with nothing around them, as jq prints them."""

    def step(self) -> None:
        window = self.window
        if not (_skip(window, GAP) or self.builder.fill_uniformly(window, GAP, window.ahead(4096))):
            record = _value(window)
            self.builder.add(window, [record], lambda taken: taken * len(record))


class Next(StrEnum):
    DOCUMENT = auto()
    VALUE = auto()
    KEY = auto()
    COLON = auto()
    AFTER_MEMBER = auto()
    FIRST_ELEMENT = auto()
    ELEMENT = auto()
    AFTER_ELEMENT = auto()


class Walk(Splitter):
    """Walks objects token by token, and arrays a block of elements at a time."""

    def __init__(self, window: Window, builder: BatchBuilder, key: str | None, chosen: bool, state: Any = None) -> None:
        super().__init__(window, builder)
        self.key, self.chosen = key, chosen
        self.next: Next = Next(state[0]) if state else Next.DOCUMENT
        self.path: list[str] = state[1] if state else []
        self.arrays: list[str] = state[2] if state else []
        """The wanted array and the first few other arrays of objects, once met."""
        self.empty_array: str | None = None
        self.grid: str | None = None
        """The key of an array of arrays, which may hold the rows while an array of objects only describes them."""
        self.members = self.plain_members = 0
        """The member counts of the outermost object. A plain member is neither an object nor an array."""

    def state(self) -> Any:
        return [self.next, self.path, self.arrays]

    def step(self) -> None:
        if _skip(self.window, _SPACE):
            return
        match self.next, self.window.ahead(1):
            case Next.DOCUMENT, b"{" if self.arrays and not self.chosen:
                raise Malformed(
                    "continues after its first document, on line {line}. If it is JSON Lines, add ",
                    Way("format", "jsonl"),
                )
            case Next.DOCUMENT | Next.VALUE, b"{":
                self._open_object()
            case Next.DOCUMENT | Next.VALUE, b"[":
                self._pass(1, Next.FIRST_ELEMENT)
            case Next.VALUE, _:
                if len(self.path) == 1:
                    self.plain_members += 1
                self._pass(len(_value(self.window)), Next.AFTER_MEMBER)
            case Next.KEY, b'"':
                self._read_key()
            case Next.COLON, b":":
                self._pass(1, Next.VALUE)
            case Next.AFTER_MEMBER, b",":
                self._pass(1, Next.KEY)
            case Next.KEY | Next.AFTER_MEMBER, b"}":
                self.path.pop()
                self._close()
            case Next.FIRST_ELEMENT, first:
                self._open_array(first)
            case Next.ELEMENT | Next.AFTER_ELEMENT, b"]":
                self._close()
            case Next.ELEMENT, _:
                self._read_elements()
            case Next.AFTER_ELEMENT, b",":
                self._pass(1, Next.ELEMENT)
            case _:
                raise _unexpected(self.window)

    def finish(self) -> None:
        if self.next is not Next.DOCUMENT:
            raise _cut_short()
        if self.key is not None and self.key not in self.arrays:
            others = Message("arrays of objects at ", listed(self.arrays)) if self.arrays else "no other either"
            raise Malformed(
                "has no array of objects at ", listed([self.key]), ". It has ", others, ". Check ", Way("json_key")
            )

    def _pass(self, size: int, then: Next) -> None:
        self.window.advance(size)
        self.next = then

    def _close(self) -> None:
        self._pass(1, Next.AFTER_MEMBER if self.path else Next.DOCUMENT)

    def _open_object(self) -> None:
        if len(self.path) == MAX_DEPTH:
            raise TooDeep
        self.path.append("")
        self._pass(1, Next.KEY)

    def _read_key(self) -> None:
        key = _value(self.window)
        try:
            self.path[-1] = unquote(key)[:200]
        except BadRecord:
            raise _unexpected(self.window) from None
        if len(self.path) == 1:
            self.members += 1
        self._pass(len(key), Next.COLON)

    def _open_array(self, first: bytes) -> None:
        here = ".".join(self.path)
        if first == b"]":
            self.empty_array = here
        if first == b"[" and here != self.key:
            self.grid = here
        if here not in self.arrays and (here == self.key or (first == b"{" and len(self.arrays) < _MAX_NAMES)):
            self.arrays.append(here)
        if len(self.arrays) > 1 and not self.chosen:
            raise Malformed(
                "has several arrays of objects, among them ", listed(self.arrays), ". Choose with ", Way("json_key")
            )
        if self.grid is not None and self.arrays and not self.chosen:
            raise Malformed(
                "has an array of arrays at ",
                listed([self.grid]),
                " beside the objects at ",
                listed(self.arrays),
                ". If those objects are the rows, name them with ",
                Way("json_key"),
                ". If the arrays are, export them as objects or as CSV",
            )
        self.next = Next.ELEMENT

    def _read_elements(self) -> None:
        block, wanted = self.window.block(), ".".join(self.path) == self.key
        if wanted and self.builder.fill_uniformly(self.window, COMMA, block):
            return
        elements, end = whole_elements(block)
        if not elements:
            elements = [_value(self.window)]
            end = len(elements[0])

        def size_of(taken: int) -> int:
            return end if taken == len(elements) else start_after(elements[:taken], block)

        if not wanted:
            self._pass(end, Next.AFTER_ELEMENT)
        elif self.builder.add(self.window, elements, size_of) == len(elements):
            self.next = Next.AFTER_ELEMENT


def _skip(window: Window, filler: re.Pattern[bytes]) -> int:
    size = found.end() if (found := filler.match(window.ahead(1024))) else 0
    window.advance(size)
    return size


def _value(window: Window) -> bytes:
    if window.ahead(1) in b",:]}":
        raise _unexpected(window)
    if (value := window.record(value_end)) is None:
        raise _cut_short()
    return value


def _unexpected(window: Window) -> Malformed:
    shown = window.ahead(30).decode(errors="replace")
    return Malformed(
        "is not valid JSON on line {line}, at ", Value(quoted(shown)), ". Fix it there, or check its ", Option("format")
    )


def _cut_short() -> Malformed:
    return Malformed("ends before its JSON does, after line {line}: it is cut short. Fetch or export it again")


def listed(keys: list[str]) -> Value:
    return Value(" and ".join(f"“{key}”" for key in keys), tuple(keys))


def whole_elements(block: bytes) -> tuple[list[Any], int]:
    """Return the whole elements at the start of the block, and the end of the last one."""
    # The block starts at an element, so a guess at a border is right if what comes before it parses.
    for end in _likely_borders(block):
        with suppress(ValueError, RecursionError):
            return _split_array(b"[%b]" % block[:end]), end
    elements, start, end = [], 0, 0
    with suppress(TooDeep):  # raised again, with the right line, once that element comes first
        while after := value_end(block, start):
            elements.append(block[start:after])
            end = after
            if not (comma := COMMA.match(block, end)):
                break
            start = comma.end()
    return elements, end


def _likely_borders(block: bytes) -> Iterator[int]:
    """Yield the offset after the last closing brace, then after earlier ones that leave no brace open."""
    if end := block.rfind(b"}") + 1:
        yield end
    depth = block.count(b"{", 0, end) - block.count(b"}", 0, end)
    while depth and (before := block.rfind(b"}", 0, end - 1) + 1):
        depth += 1 - block.count(b"{", before, end)
        end = before
        if not depth:
            yield end


def start_after(elements: list[Any], block: bytes) -> int:
    """Return the start of the element that follows these."""
    end = 0
    for element in elements:
        end = block.index(element, end) + len(element)
    return comma.end() if (comma := COMMA.match(block, end)) and end else end
