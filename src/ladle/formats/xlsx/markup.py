"""Streams one XML part of a workbook through expat, with a bound on all that the parser holds."""

import re
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple
from xml.parsers import expat

from ladle.errors import LadleError
from ladle.units import KB, MB, format_size

STEP = 16 * KB
MAX_CELL_LENGTH = 1_000_000
"""Thirty times what Excel allows."""
_MAX_BLOCK_BYTES = MB
_MAX_DEPTH = 64
_MAX_TAG_BYTES = 2 * MB
_MAX_NAMES = 2000

Attributes = dict[str, str]


class BadWorkbook(LadleError):
    """A fault that spoils the workbook. Its message continues “stock.xlsx …”."""


class Block(NamedTuple):
    xml: bytes
    prefix: str = ""
    """The namespace prefix of the closing tag at its end, with the colon."""


def blocks(part: IO[bytes], name: str) -> Iterator[Block]:
    """Yield the XML in blocks that end, where they can, with what looks like that element's closing tag.

    The first ones are small, so that a look at the top is quick.
    """
    closing = re.compile(rb"(?s:.*)</([A-Za-z]\w{0,20}:|)%b>" % name.encode())
    size, rest = STEP, b""
    while data := part.read(size):
        if found := closing.match(data):
            yield Block(rest + memoryview(data)[: found.end()], found[1].decode())
            rest = data[found.end() :]
        else:
            yield Block(rest + data)
            rest = b""
        size = min(2 * size, _MAX_BLOCK_BYTES)
    yield Block(rest)


class Markup:
    """An XML parser. Subclasses handle the elements, and find in `text` what was read since it was cleared."""

    def __init__(self) -> None:
        self.text: list[str] = []
        self.depth = 0
        self.local = _LocalNames()
        self.fed = 0
        self._is_utf8, self._ends_with_item = True, False
        self._last_item = (-1, "")
        """The offset and the name of the last tag that closed an item."""
        self._names: dict[str, str] = {}
        self.parser = parser = expat.ParserCreate(intern=self._names)
        parser.buffer_text = True
        parser.StartElementHandler = self.start
        parser.EndElementHandler = self.end
        parser.CharacterDataHandler = self.text.append
        parser.StartDoctypeDeclHandler = _refuse_doctype
        parser.XmlDeclHandler = self._declared

    def start(self, name: str, attributes: Attributes) -> None:
        self.depth += 1

    def end(self, name: str) -> None:
        self.depth -= 1
        self.text.clear()

    def feed(self, data: bytes) -> None:
        """Parse the data in steps, so that the limits are checked often."""
        for start in range(0, len(data), STEP):
            self._step(data[start : start + STEP])

    def finish(self) -> None:
        self._step(b"")

    def end_item(self, name: str) -> None:
        """Note that the closing tag which is being handled ends a row or a shared string."""
        self._last_item = (self.parser.CurrentByteIndex, name)

    @property
    def is_between_items(self) -> bool:
        """Whether all that was fed ends with an item, so that further whole items may be read without this parser."""
        return self._is_utf8 and self._ends_with_item

    def _declared(self, version: str, encoding: str | None, standalone: int) -> None:
        self._is_utf8 = (encoding or "utf-8").lower() == "utf-8"

    def _step(self, data: bytes) -> None:
        try:
            self.parser.Parse(data, not data)
        except expat.ExpatError as error:  # its position leaves out the blocks that were not fed
            raise ValueError(f"its XML is broken ({expat.ErrorString(error.code)})") from None
        self.fed += len(data)
        offset, name = self._last_item
        tag = f"</{name}>".encode()
        self._ends_with_item = data.endswith(tag) and offset == self.fed - len(tag)
        if self.depth > _MAX_DEPTH or len(self._names) > _MAX_NAMES:
            raise BadWorkbook("holds XML that is not a workbook's. Open it in a spreadsheet program and save it again")
        if self.fed - self.parser.CurrentByteIndex > _MAX_TAG_BYTES:
            raise BadWorkbook(f"has an XML tag of over {format_size(_MAX_TAG_BYTES)}. Export it again, or as CSV")
        if sum(map(len, self.text)) > MAX_CELL_LENGTH:
            raise cell_too_long()


class _LocalNames(dict[str, str]):
    def __missing__(self, name: str) -> str:
        return self.setdefault(name, name.rpartition(":")[2])


def visit(part: IO[bytes], handle: Callable[[str, str, Attributes], None]) -> None:
    """Call `handle` with the parent's name, the name and the attributes of each element."""
    path = [""]

    class Visitor(Markup):
        def start(self, name: str, attributes: Attributes) -> None:
            super().start(name, attributes)
            handle(path[-1], self.local[name], {self.local[key]: value for key, value in attributes.items()})
            path.append(self.local[name])

        def end(self, name: str) -> None:
            super().end(name)
            path.pop()

    visitor = Visitor()
    while data := part.read(STEP):
        visitor.feed(data)
    visitor.finish()


def cell_too_long() -> BadWorkbook:
    return BadWorkbook(
        f"has a cell of over {MAX_CELL_LENGTH:,} characters, the most that ladle reads. Export it as CSV"
    )


def _refuse_doctype(*_: object) -> None:
    raise BadWorkbook("holds XML with a DOCTYPE, which no workbook has. Export it again")
