"""Decodes a run of records in a few calls to msgspec, with no Python for each value."""

import re
from array import array
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from secrets import randbelow
from typing import Any

import msgspec

from ladle.formats.json.batch import ABSENT, END_OF_VALUE, Rows
from ladle.formats.json.flatten import Flattener
from ladle.formats.json.structs import ObjectType
from ladle.formats.json.syntax import PastLimit, compact

_BORDER = 10**8 + randbelow(9 * 10**8)
"""Stands between the records of a run. Being random, it is in none of them, and so shows that each is one value."""
_BETWEEN = b"\n,%d," % _BORDER
_encode = msgspec.json.Encoder().encode
_DICTS = msgspec.json.Decoder(list[dict[str, msgspec.Raw] | int])
_decode_dict = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_NEEDS_ESCAPE = re.compile(r'["\\\x00-\x1f]')
_MAX_KEYS_PER_MEMBER = 3
"""A key that a record lacks costs a struct about a third of what one that it has costs a dict."""
_MAX_KEYS = 200_000
"""A record that may have more is left to be read member by member, which stops at the limit on columns."""
_MIN_STRUCTS = 64
"""Runs are short while new keys still turn up, each of which would need a new type."""


class RunDecoder:
    def __init__(self, columns: Mapping[str, int], flattener: Flattener | None) -> None:
        """`columns` has one key for each column, in their order, and grows as the file is read."""
        self._columns, self._flattener = columns, flattener
        self._is_dense = False
        self._type: ObjectType | None = None
        self._typed_keys, self._decoder = 0, _DICTS

    def decode(self, records: Sequence[Any]) -> Rows | None:
        """Return the records' rows, or None unless each is valid and has some known keys, none of them twice."""
        return self._decode(_BETWEEN.join([b"[0", *records, b"0]"]), len(records))

    def decode_lines(self, lines: bytes, count: int) -> Rows | None:
        """Like `decode`, for that many lines that each end in a line feed."""
        return self._decode(b"[0%b%b0]" % (_BETWEEN, lines.replace(b"\n", _BETWEEN)), count)

    def _decode(self, text: bytes, count: int) -> Rows | None:
        as_structs = self._is_dense and count >= _MIN_STRUCTS and self._make_type()
        rows = self._decode_as(text, count, as_structs)
        if not rows and as_structs and self._flattener:  # a key that has both objects and other values fits no struct
            return self._decode_as(text, count, as_structs=False)
        return rows

    def _decode_as(self, text: bytes, count: int, as_structs: bool) -> Rows | None:
        try:
            text = compact(text)
            if len(text) > 5 * _MAX_KEYS and text.count(b'":') > _MAX_KEYS:
                return None
            items = (self._decoder if as_structs else _DICTS).decode(text)
            if len(items) != 2 * count + 3 or items[1::2].count(_BORDER) != count + 1:
                return None
            _check_no_key_repeats(items, text)
            rows, values = (self._of_structs if as_structs else self._of_dicts)(items[2:-1:2])
        except (ValueError, KeyError, TypeError, RecursionError, PastLimit):
            return None
        self._is_dense = count * len(self._columns) < _MAX_KEYS_PER_MEMBER * values
        return rows

    def _of_dicts(self, records: list[Any]) -> tuple[Rows, int]:
        """Return the rows, and the number of values that they have."""
        sizes = array("I", map(len, records))
        if 0 in sizes:
            raise ValueError("an empty record")
        if self._flattener:
            records = [self._flattener.leaves(record, _split) for record in records]
            sizes = array("I", map(len, records))
        columns = array("I", list(map(self._columns.__getitem__, chain.from_iterable(records))))
        values = END_OF_VALUE.join(chain.from_iterable(map(dict.values, records)))
        return Rows(sizes, columns, values), len(columns)

    def _of_structs(self, records: list[Any]) -> tuple[Rows, int]:
        assert self._type
        rows: Iterable[Sequence[Any]]
        if self._flattener:
            found = dict(self._type.columns(records))
            numbers, rows = array("I", found), zip(*found.values(), strict=True)
        else:
            numbers, rows = array("I", self._columns.values()), map(msgspec.structs.astuple, records)
        values = END_OF_VALUE.join(chain.from_iterable(rows))
        absent = values.count(ABSENT) if ABSENT in values else 0
        if absent and self._type.empty in records:
            raise ValueError("an empty record")
        if self._flattener and _has_object(values):
            opened = (found.get(column, ()) for path, column in self._columns.items() if self._flattener.opens(path))
            if _has_object(END_OF_VALUE.join(chain.from_iterable(opened))):
                raise ValueError("an object is yet to be flattened")
        sizes = array("I", [len(numbers)]) * len(records)
        return Rows(sizes, numbers * len(records), values), len(numbers) * len(records) - absent

    def _make_type(self) -> bool:
        """Make a type with a field for each key, and return whether that could be done."""
        if self._typed_keys != len(self._columns):
            self._type, self._typed_keys = None, len(self._columns)
            if not any(map(_NEEDS_ESCAPE.search, self._columns)):  # msgspec refuses those
                self._type = ObjectType(self._columns)
                self._decoder = msgspec.json.Decoder(list[self._type.struct | int])  # type: ignore[name-defined]
        return self._type is not None


def _has_object(values: bytes) -> bool:
    return values.startswith(b"{") or END_OF_VALUE + b"{" in values


def _split(text: bytes) -> dict[str, Any]:
    _check_no_key_repeats(members := _decode_dict(text), text)
    return members


def _check_no_key_repeats(decoded: Any, compact_text: bytes) -> None:
    """msgspec keeps only the last value of a repeated key, and so writes fewer quotes back."""
    again = _encode(decoded)  # the lengths are quicker to compare, but also differ where a key has a needless escape
    if len(again) != len(compact_text) and again.count(b'"') != compact_text.count(b'"'):
        raise ValueError("a key repeats")
