"""From JSON values' texts to Arrow columns."""

from collections.abc import Iterable, Sequence
from functools import partial

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ladle.formats.json.keys import ABSENT
from ladle.formats.json.syntax import MAX_DEPTH, TooDeep, value_end
from ladle.schema.cells import byte_at, may_hold, try_cast
from ladle.schema.origin import Origin

_NULL = pa.scalar(None, pa.binary())
_compact = partial(msgspec.json.format, indent=-1)
_decode_string = msgspec.json.Decoder(str).decode


class TooDeepIn(TooDeep):
    def __init__(self, row: int) -> None:
        super().__init__()
        self.row = row


def to_rows(texts: Iterable[tuple[int, pa.Array]], names: Sequence[str]) -> pa.RecordBatch:
    """`texts` are each column's number and values."""
    fields, columns = {}, {}
    for number, values in texts:
        columns[number], origin = _typed(values)
        fields[number] = origin.field(names[number]) if origin else pa.field(names[number], columns[number].type)
    order = sorted(columns)
    return pa.record_batch([columns[number] for number in order], pa.schema(fields[number] for number in order))


def _typed(values: pa.Array) -> tuple[pa.Array, Origin | None]:
    """A value's first character tells its kind."""
    heads = kinds = byte_at(values, 0)
    if b"n" in kinds or ABSENT in kinds:
        values = pc.if_else(_is_one_of(heads, b"n" + ABSENT), _NULL, values)
        kinds = kinds.translate(None, b"n" + ABSENT)

    def only(starts: bytes) -> bool:
        return not kinds.translate(None, starts)

    if not kinds:
        return pa.nulls(len(values)), None
    if only(b'"'):
        return _unquoted(values).view(pa.string()), Origin.LITERAL
    if only(b"tf"):
        return pc.equal(values, pa.scalar(b"true")), None
    if only(b"-0123456789") and (integers := _integers(values)) is not None:
        return integers, None
    if only(b"-0123456789NItf"):
        return values.view(pa.string()), Origin.CANONICAL
    values, sound = _compacted(values)
    if b'"' in kinds:
        is_string = _is_one_of(heads, b'"')
        values = pc.replace_with_mask(values, is_string, _unquoted(values.filter(is_string)))
    return values.view(pa.string()), Origin.JSON if sound and only(b"[{") else Origin.LITERAL


def _is_one_of(heads: bytes, starts: bytes) -> pa.Array:
    flags = heads.translate(bytes(byte in starts for byte in range(256)))
    return pa.Array.from_buffers(pa.uint8(), len(flags), [None, pa.py_buffer(flags)]).cast(pa.bool_())


def _integers(numbers: pa.Array) -> pa.Array | None:
    """None unless each one would be written back as it is."""
    if may_hold(numbers, b".") or may_hold(numbers, b"-0"):
        return None
    return try_cast(numbers.view(pa.string()), pa.int64())


def _unquoted(strings: pa.Array) -> pa.Array:
    if not may_hold(strings, b"\\"):
        return pc.binary_slice(strings, 1, -1)
    escaped = pc.match_substring(strings, "\\").fill_null(False)
    decoded = pa.array(map(_decode_string, strings.filter(escaped).to_pylist()), pa.binary())
    if len(decoded) == len(strings):
        return decoded
    return pc.replace_with_mask(pc.binary_slice(strings, 1, -1), escaped, decoded)


def _compacted(values: pa.Array) -> tuple[pa.Array, bool]:
    """Without the spaces between tokens, and whether all are strict JSON: one that holds NaN is not."""
    texts, sound = values.to_pylist(), True
    for row, text in enumerate(texts):
        if not text or text[0] not in b"[{":
            continue
        try:
            if len(text) >= 2 * MAX_DEPTH and text.count(b"[") + text.count(b"{") >= MAX_DEPTH:
                value_end(text, depth=1)
            texts[row] = _compact(text)
        except TooDeep:
            raise TooDeepIn(row) from None
        except msgspec.DecodeError:
            sound = False
    return pa.array(texts, pa.binary()), sound
