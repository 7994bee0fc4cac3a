"""JSON Lines and JSON documents. Either is found under the other's name, so the top of the file decides."""

import re
from collections.abc import Mapping
from contextlib import closing, suppress
from io import BytesIO
from typing import Any

from ladle.errors import BadFile
from ladle.formats.base import Content, Reader
from ladle.formats.json.builder import BatchBuilder
from ladle.formats.json.keys import Keys
from ladle.formats.json.reader import JsonReader, Malformed, Splitter, refusal
from ladle.formats.json.syntax import PastLimit, value_end
from ladle.formats.json.walk import GAP, ObjectSplitter, Walk, listed
from ladle.formats.json.window import Window, read_pieces
from ladle.messages import Option, Way
from ladle.options import Options
from ladle.units import KB, format_size

_HEAD_BYTES = 256 * KB
_TWO_LINES = re.compile(rb'\}[ \t]*+[\r\n]\s*+\{[ \t]*+"')
"""Two objects on consecutive lines, which no valid JSON document holds."""
_ARRAY = re.compile(rb"\s*\[\s*\{")
_SELDOM_ROWS = frozenset({"errors", "warnings", "links", "columns", "fields"})
"""Keys of arrays that rarely hold the rows, but are the only arrays of objects in an export without rows."""
_INDENTED = re.compile(rb'\s*\{[ \t\r]*\n\s*"[^"\n]*"\s*:')
_LINE_END = re.compile(rb"[ \t\r\n]+\Z")


def open_lines(content: Content, options: Options) -> Reader:
    head = _head(content)
    if options.json_key or _ARRAY.match(head):
        return open_json(content, options)
    if _INDENTED.match(head):
        return DocumentReader(content, options, key=None)
    return LinesReader(content, options, head)


def open_json(content: Content, options: Options) -> Reader:
    head = _head(content).lstrip()
    if options.json_key:
        return DocumentReader(content, options, options.json_key)
    if head.startswith(b"["):
        return DocumentReader(content, options, key="")
    if _TWO_LINES.search(head) and not _INDENTED.match(head):
        return LinesReader(content, options, head)
    first = None
    with suppress(PastLimit):
        first = head[: value_end(head) or 0]
    if first and head.startswith(b"{") and head[len(first) :].strip():
        return DocumentReader(content, options, key=None)
    key = _find_array(content, options)
    if key is None and first and b"\n" not in first:
        return LinesReader(content, options, head)  # more lines may follow one day
    return DocumentReader(content, options, key)


def _head(content: Content) -> bytes:
    with content.text() as text:
        head = text.read(_HEAD_BYTES)
    if not head.strip() and len(head) < _HEAD_BYTES:
        raise BadFile(f"{content.name} is empty: it has no records. Check the export that made it.")
    if b"{" not in head and head.translate(None, b"[] \t\r\n"):
        raise BadFile(
            f"{content.name} has no JSON objects at its start, and ladle makes each row from an object's keys. "
            "Export it as objects or as CSV, or check its ",
            Option("format"),
            " and ",
            Option("encoding"),
            ".",
        )
    return head


def _find_array(content: Content, options: Options) -> str | None:
    """Return the key of the first array of objects, or None if there is none and the document is one record."""
    with content.text() as text, closing(read_pieces(text)) as pieces:
        window = Window(pieces, options.max_record)
        walk = Walk(window, BatchBuilder(Keys(), 0), key=None, chosen=False)
        try:
            while not walk.arrays and window.ahead(1):
                walk.step()
                if window.passed > options.max_record and not walk.arrays:
                    raise Malformed(
                        f"has no array of objects in its first {format_size(options.max_record)}. "
                        "Name a later one with ",
                        Way("json_key"),
                        ". If the whole document is one record, raise ",
                        Way("max_record"),
                    )
            if not walk.arrays:
                walk.finish()
        except (PastLimit, Malformed) as fault:
            raise refusal(content.name, fault, 1 + window.cut().count(b"\n")) from None
    if not walk.arrays:
        _check_is_one_record(content.name, walk)
        return None
    key = walk.arrays[0]
    if key.rpartition(".")[2].lower() in _SELDOM_ROWS:
        raise BadFile(
            f"The first array of objects in {content.name} is ",
            listed([key]),
            ", which seldom holds the data. Check the export, and name the array of rows with ",
            Way("json_key"),
            ".",
        )
    return key


def _check_is_one_record(name: str, walk: Walk) -> None:
    """Refuse a lone object that may as well be a table, or the wrapper of one."""
    if walk.empty_array is not None:
        raise BadFile(
            f"{name} is one object whose array ",
            listed([walk.empty_array]),
            " is empty. If that array holds the rows, name it with ",
            Way("json_key"),
            ". If the object is itself the only row, add ",
            Way("format", "jsonl"),
            ".",
        )
    if (walk.members and not walk.plain_members) or (walk.grid is not None and "." not in walk.grid):
        raise BadFile(
            f"{name} is one object that may hold a table, by columns, by keys or as arrays. "
            "Export that as an array of objects, or as CSV. If the object is itself the only row, add ",
            Way("format", "jsonl"),
            ".",
        )


class DocumentReader(JsonReader):
    name = "json"
    gap = GAP

    def __init__(self, content: Content, options: Options, key: str | None) -> None:
        """`key` names the array of records. It is empty for one at the top, and None if each document is a record."""
        super().__init__(content, options)
        self.key = key
        self.part = key or ""
        if key and not options.json_key:
            self.notes = [f"The rows are the elements of “{key}”; the rest of the document is left out."]

    def splitter(self, window: Window, builder: BatchBuilder, state: Any) -> Splitter:
        if self.key is None:
            return ObjectSplitter(window, builder)
        return Walk(window, builder, self.key, chosen=bool(self.options.json_key), state=state)

    def describe(self) -> Mapping[str, str]:
        if self.key is None:
            return {"records": "one object after another"}
        return {"records": f"the elements of the array {f'“{self.key}”' if self.key else 'at the top'}"}


class LinesReader(JsonReader):
    name = "jsonl"
    appendable = True
    gap = re.compile(b"")

    def __init__(self, content: Content, options: Options, head: bytes) -> None:
        super().__init__(content, options)
        if b"\r" in head[:-1] and b"\n" not in head:
            self.line_break = b"\r"

    def splitter(self, window: Window, builder: BatchBuilder, state: Any) -> Splitter:
        return LineSplitter(window, builder, self.line_break)

    def describe(self) -> Mapping[str, str]:
        return {"records": "one on each line"}


class LineSplitter(Splitter):
    def __init__(self, window: Window, builder: BatchBuilder, line_break: bytes) -> None:
        super().__init__(window, builder)
        self.line_break = line_break

    def step(self) -> None:
        window = self.window
        block = window.block()
        first_line = block[: self._line_end(block) or 0]
        if self.builder.fill_uniformly(window, _LINE_END, first_line):
            return
        if self.line_break == b"\n" and self.builder.add_lines(window, block[: block.rfind(b"\n") + 1]):
            return
        lines = BytesIO(block if self.line_break == b"\n" else block.replace(b"\r", b"\n")).readlines()
        if not lines[-1].endswith(b"\n"):
            lines.pop()
        if not lines:
            lines = [window.record(self._line_end) or window.ahead(window.max_record)]
        self.builder.add(window, lines, lambda taken: sum(map(len, lines[:taken])))

    def _line_end(self, text: bytes) -> int | None:
        return text.find(self.line_break) + 1 or None
