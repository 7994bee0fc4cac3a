"""From JSON values' texts to Arrow columns."""

from collections.abc import Iterable, Sequence
from functools import partial

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ladle.formats.json.keys import ABSENT
from ladle.formats.json.spans import Texts
from ladle.formats.json.syntax import MAX_DEPTH, TooDeep, value_end
from ladle.schema.cells import joined, may_hold, text_of, try_cast
from ladle.schema.origin import Origin

_MISSING = b"n" + ABSENT
_compact = partial(msgspec.json.format, indent=-1)
_decode_strings = msgspec.json.Decoder(list[str]).decode


class TooDeepIn(TooDeep):
    def __init__(self, row: int) -> None:
        super().__init__()
        self.row = row


def to_rows(texts: Iterable[tuple[int, Texts]], names: Sequence[str]) -> pa.RecordBatch:
    """`texts` are each column's number and values."""
    fields, columns = {}, {}
    for number, column in texts:
        columns[number], origin = _typed(column)
        fields[number] = origin.field(names[number]) if origin else pa.field(names[number], columns[number].type)
    order = sorted(columns)
    return pa.record_batch([columns[number] for number in order], pa.schema(fields[number] for number in order))


def _typed(texts: Texts) -> tuple[pa.Array, Origin | None]:
    kinds = texts.heads.translate(None, _MISSING)

    def only(heads: bytes) -> bool:
        return not kinds.translate(None, heads)

    def with_nulls(values: pa.Array) -> pa.Array:
        if len(kinds) == len(values):
            return values.view(pa.string())
        return pc.if_else(texts.where(_MISSING), None, values.view(pa.string()))

    if not kinds:
        return pa.nulls(len(texts.values)), None
    if only(b'"'):
        return with_nulls(_unescaped(texts.values, texts.escaped)), Origin.LITERAL
    if only(b"tf"):
        truths = texts.where(b"t")
        return truths if len(kinds) == len(truths) else pc.if_else(texts.where(_MISSING), None, truths), None
    if only(b"-0123456789NItf"):
        values = with_nulls(texts.values)
        integers = _integers(values) if only(b"-0123456789") else None
        return (values, Origin.CANONICAL) if integers is None else (integers, None)
    values, sound = _compacted(texts)
    if b'"' in kinds and texts.escaped is not None:
        values = _unescaped(values, pc.and_(texts.escaped, texts.where(b'"')))
    return with_nulls(values), Origin.JSON if sound and only(b"[{") else Origin.LITERAL


def _integers(numbers: pa.Array) -> pa.Array | None:
    """None unless each one would be written back as it is."""
    return None if may_hold(numbers, b".") or may_hold(numbers, b"-0") else try_cast(numbers, pa.int64())


def _unescaped(strings: pa.Array, escaped: pa.Array | None) -> pa.Array:
    if escaped is None or not escaped.true_count:
        return strings
    if escaped.false_count:
        return pc.replace_with_mask(strings, escaped, _decoded(strings.filter(escaped)))
    return _decoded(strings)


def _decoded(strings: pa.Array) -> pa.Array:
    return pa.array(_decode_strings(b"".join([b'["', text_of(joined(strings, '","')), b'"]'])), pa.binary())


def _compacted(texts: Texts) -> tuple[pa.Array, bool]:
    """Without the spaces between tokens, and whether all are strict JSON: one that holds NaN is not."""
    values, sound = texts.values.to_pylist(), True
    for row, (head, text) in enumerate(zip(texts.heads, values, strict=True)):
        if head not in b"[{":
            continue
        try:
            if len(text) >= 2 * MAX_DEPTH and text.count(b"[") + text.count(b"{") >= MAX_DEPTH:
                value_end(text, depth=1)
            values[row] = _compact(text)
        except TooDeep:
            raise TooDeepIn(row) from None
        except msgspec.DecodeError:
            sound = False
    return pa.array(values, pa.binary()), sound
