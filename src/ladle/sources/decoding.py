"""From a file's encoding to UTF-8. Nothing is guessed: it is a byte-order mark, `--encoding`, or UTF-8."""

import codecs
from typing import BinaryIO

from ladle.errors import BadFile
from ladle.messages import Value, Way
from ladle.sources.streams import BLOCK_BYTES, Blocks

_MARKS = {  # UTF-32's little-endian mark begins with UTF-16's, so it comes first
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_EBCDIC_NEW_LINE = b"\x15"
"""A mainframe ends its lines with this, which Python decodes as a character that is no line break to a parser."""


def encoding_of(head: bytes, declared: str | None) -> tuple[str, int]:
    """Return the encoding and the length of its mark. A mark wins, so that one `--encoding` serves a mixed folder."""
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding, len(mark)
    return codecs.lookup(declared or "utf-8").name.removesuffix("-sig"), 0


def to_utf8(name: str, stream: BinaryIO, encoding: str) -> Blocks:
    decoder = codecs.getincrementaldecoder(encoding)()
    lines, is_ebcdic = _LineCount(), "\x85".encode(encoding, "ignore") == _EBCDIC_NEW_LINE
    with stream:
        at_end = False
        while not at_end:
            data = stream.read(BLOCK_BYTES)
            data = data.replace(_EBCDIC_NEW_LINE, "\n".encode(encoding)) if is_ebcdic else data
            at_end, state = not data, decoder.getstate()
            try:
                block = decoder.decode(data, at_end).encode()
            except UnicodeDecodeError as error:
                # The error's bytes end with `data`, and may start with some held over from the block before.
                decoder.setstate(state)
                lines.add(decoder.decode(data[: max(0, error.start - len(error.object) + len(data))]).encode())
                bad = error.object[error.start : error.end].hex(" ").upper()
                raise _undecodable(name, lines.line, encoding, f"{error.reason}: {bad}") from None
            except UnicodeError as error:
                raise _undecodable(name, lines.line, encoding, str(error)) from None
            lines.add(block)
            yield block


class _LineCount:
    def __init__(self) -> None:
        self.line = 1
        self._after_return = False

    def add(self, text: bytes) -> None:
        self.line += text.count(b"\n", 1 if self._after_return else 0)  # the feed of a split CRLF is counted already
        if b"\r" in text:
            self.line += text.count(b"\r") - text.count(b"\r\n")
        if text:
            self._after_return = text.endswith(b"\r")


def _undecodable(name: str, line: int, encoding: str, cause: str) -> BadFile:
    examples = f"{encoding}-le or {encoding}-be" if encoding in ("utf-16", "utf-32") else "utf-8, cp1252 or latin-1"
    return BadFile(
        f"{name}, line {line:,}: this is not {encoding} text (",
        Value(cause),
        "). Give the file's encoding with ",
        Way("encoding"),
        f", such as {examples}.",
    )
