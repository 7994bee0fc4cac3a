"""As much of JSON's grammar as it takes to find values. They stay as they are written; msgspec validates them."""

import re
from collections.abc import Iterator

import msgspec

from ladle.errors import LadleError

MAX_DEPTH = 256

STRING = rb'"(?:[^"\\]++|\\.)*+"'
_SCALAR = re.compile(STRING + rb'|[^\s,:"\[\]{}]++(?=.)', re.DOTALL)
_FLAT = rb'[^"\[\]{}]++|' + STRING
_NEXT_BRACKET = re.compile(rb"(?:%b)*+[\[\]{}]" % _FLAT, re.DOTALL)
_PAST_INNERMOST = re.compile(rb"(?:%b|[\[{](?:%b)*+[\]}])*+[\[\]{}]" % (_FLAT, _FLAT), re.DOTALL)
_KEY = re.compile(rb"\s*[{,]\s*(" + STRING + rb")\s*:\s*")
_NOT_FINITE = re.compile(rb"NaN|-?Infinity")
_HALF_A_CHARACTER = re.compile(rb"(?i)(?:[^\\]++|\\ud[89ab]..\\ud[c-f]..|\\(?!ud[89a-f]).)*+\\ud[89a-f]..")
_OTHER_KINDS = {b"[": "an array", b'"': "a string", b"t": "a boolean", b"f": "a boolean", b"n": "null"}
_validate = msgspec.json.Decoder(msgspec.Raw).decode


class BadRecord(Exception):
    """A record is rejected. The message is the reason."""


class PastLimit(LadleError):
    """A record exceeds a limit, which spoils the file. Its message continues “The record on line 7 …”."""


class TooDeep(PastLimit):
    def __init__(self, row: int = 0) -> None:
        self.row = row
        super().__init__(f"is nested more than {MAX_DEPTH} levels deep, which is ladle's limit. Flatten it first")


def value_end(text: bytes, start: int = 0, depth: int = 0) -> int | None:
    """Return the end of the value at `start`, going by quotes and brackets alone, or None if the text ends first."""
    if not text.startswith((b"{", b"["), start):
        return scalar.end() if (scalar := _SCALAR.match(text, start)) else None
    outside, at = depth, start
    while found := (_PAST_INNERMOST if outside < depth < MAX_DEPTH else _NEXT_BRACKET).match(text, at):
        at = found.end()
        depth += 1 if text[at - 1] in b"[{" else -1
        if depth == outside:
            return at
        if depth > MAX_DEPTH:
            raise TooDeep
    return None


def members(record: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield each key of an object with its value's text, repeats too. NaN and Infinity are accepted."""
    _check(record)
    if not record.startswith(b"{"):
        raise BadRecord(f"{_OTHER_KINDS.get(record[:1], 'a number')}, where a JSON object was expected")
    at: int | None = 0
    while at is not None and (key := _KEY.match(record, at)):
        at = value_end(record, key.end(), depth=1)
        yield unquote(key[1]), record[key.end() : at]


def compact(text: bytes) -> bytes:
    """Return valid JSON without the spaces between its tokens, or raise ValueError."""
    return msgspec.json.format(text, indent=-1)


def unquote(string: bytes) -> str:
    try:
        return msgspec.json.decode(string, type=str)
    except ValueError:
        raise BadRecord("not valid JSON: a key is no proper string") from None


def _check(record: bytes) -> None:
    try:
        # `[]` is valid exactly where a value or plain text is, and the padding keeps the positions in messages right.
        _validate(_NOT_FINITE.sub(lambda word: b"[]".ljust(len(word[0])), record))
    except RecursionError:
        raise TooDeep from None
    except ValueError as error:
        if half := _HALF_A_CHARACTER.match(record):
            escape = record[half.end() - 6 : half.end()].decode(errors="replace")
            raise BadRecord(f"{escape} is half of a character (a lone surrogate), which UTF-8 cannot hold") from None
        cause = str(error).removeprefix("JSON is malformed: ").replace("Input data was truncated", "it ends too early")
        raise BadRecord(f"not valid JSON: {cause}") from None
