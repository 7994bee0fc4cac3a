"""From Arrow's types, as Parquet files, tables and programs hold them, to those that the engine takes.

What is nested becomes JSON.
"""

import struct
from binascii import b2a_base64
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from ladle.schema.cells import as_array, matches, per_distinct, text_of
from ladle.schema.convert import as_strings
from ladle.schema.infinities import DIGITS_OF_A_SECOND, has_far_dates, spell_dates
from ladle.schema.origin import Origin

_WITHOUT_ESCAPES = r'[^"\\\x00-\x1f]*'
_encode_lines = msgspec.json.Encoder().encode_lines


def to_column(name: str, values: pa.Array) -> tuple[pa.Field, pa.Array]:
    is_json, values = isinstance(values.type, pa.JsonType), plain(values)
    if types.is_nested(values.type):
        return Origin.JSON.field(name), to_json(values)
    if has_far_dates(values):
        return Origin.CANONICAL.field(name), as_strings(values)
    if not types.is_string(values.type):
        return pa.field(name, values.type), values
    values.validate(full=True)
    if is_json and pc.all(pc.match_substring_regex(values, r"^\s*[\[{]"), min_count=0).as_py():
        return Origin.JSON.field(name), values
    return Origin.LITERAL.field(name), values


def plain(values: pa.Array) -> pa.Array:
    """Return the same values in the one type that ladle uses for each kind."""
    kind = values.type
    if isinstance(kind, pa.UuidType):
        return pa.array([uuid and str(uuid) for uuid in values.to_pylist()], pa.string())
    if isinstance(kind, pa.BaseExtensionType):
        return plain(values.storage)
    if types.is_dictionary(kind):
        return plain(values.dictionary).take(values.indices)  # Arrow cannot take from views
    if types.is_large_string(kind) or types.is_string_view(kind):
        return values.cast(pa.string())
    if types.is_large_binary(kind) or types.is_binary_view(kind) or types.is_fixed_size_binary(kind):
        return values.cast(pa.binary())
    if types.is_float16(kind):
        return values.cast(pa.float64())
    if types.is_duration(kind):
        return _spell_durations(values)
    return values


def to_json(values: pa.Array) -> pa.Array:
    """Return each value's JSON text. A null stays a null."""
    is_json, values = isinstance(values.type, pa.JsonType), plain(values)
    kind = values.type
    if types.is_struct(kind):
        return _objects(values)
    if types.is_map(kind):
        return _maps(values)
    if types.is_nested(kind):
        return _enclosed("[", values, to_json(values.flatten()).fill_null("null"), "]")
    if types.is_string(kind):
        return values if is_json else _strings(values)
    if types.is_binary(kind):
        present = _lines(b"".join(map(b2a_base64, values.drop_null().to_pylist())))
        return _joined('"', pc.replace_with_mask(pa.nulls(len(values), pa.string()), values.is_valid(), present), '"')
    if types.is_temporal(kind):
        return _joined('"', spell_dates(values, _iso_text), '"')
    text = values.cast(pa.string())
    if types.is_floating(kind) and not pc.all(pc.is_finite(values), min_count=0).as_py():
        for word, spelling in (("nan", '"NaN"'), ("inf", '"Infinity"'), ("-inf", '"-Infinity"')):
            text = pc.if_else(pc.equal(text, word), spelling, text)  # JSON has no number for them
    return text


def is_variant(kind: pa.DataType) -> bool:
    kind = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
    if not types.is_struct(kind) or not {"metadata"} < set(kind.names) <= {"metadata", "value", "typed_value"}:
        return False
    return all(types.is_binary(field.type) for field in kind if field.name != "typed_value")


def _objects(structs: pa.StructArray) -> pa.Array:
    parts: list[Any] = []
    for field, values in zip(structs.type, structs.flatten(), strict=True):
        parts += [("," if parts else "") + _quoted(field.name) + ":", to_json(values).fill_null("null")]
    return pc.if_else(structs.is_valid(), _joined("{", *parts, "}"), None)


def _maps(maps: pa.MapArray) -> pa.Array:
    lists = maps.cast(pa.list_(pa.struct([maps.type.key_field, maps.type.item_field])))
    keys, items = map(to_json, lists.flatten().flatten())
    keys = pc.if_else(pc.starts_with(keys, '"'), keys, _strings(keys))
    return _enclosed("{", lists, _joined(keys, ":", items.fill_null("null")), "}")


def _enclosed(opening: str, lists: pa.Array, items: pa.Array, closing: str) -> pa.Array:
    """Join each list's items between the brackets. `items` holds those of all the lists, end to end."""
    ends = pc.cumulative_sum(pc.list_value_length(lists).fill_null(0).cast(pa.int32()))
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), ends])
    inner = pc.binary_join(pa.ListArray.from_arrays(offsets, items, mask=lists.is_null()), ",")
    return _joined(opening, inner, closing)


def _strings(strings: pa.Array) -> pa.Array:
    strings.validate(full=True)
    quoted = _joined('"', strings, '"')
    if not matches(as_array(bytes(text_of(strings))), _WITHOUT_ESCAPES).true_count:
        special = pc.invert(matches(strings, _WITHOUT_ESCAPES)).fill_null(False)
        return pc.replace_with_mask(quoted, special, _lines(_encode_lines(strings.filter(special).to_pylist())))
    return quoted


def _lines(text: bytes) -> pa.Array:
    return pc.split_pattern(as_array(text), "\n").values[:-1].view(pa.string())


def _quoted(text: str) -> str:
    return msgspec.json.encode(text).decode()


def _joined(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _spell_durations(values: pa.Array) -> pa.Array:
    digits = DIGITS_OF_A_SECOND[values.type.unit]
    return per_distinct(values.view(pa.int64()), lambda ticks: _iso_duration(ticks, digits), pa.string())


def spell_intervals(values: pa.Array) -> pa.Array:
    """Return intervals as ISO text. Arrow gives their months, days and milliseconds as twelve bytes."""

    def spell(packed: bytes) -> str:
        months, days, milliseconds = struct.unpack("<III", packed)
        return f"P{months}M{days}D{_iso_duration(milliseconds, 3).removeprefix('P')}"

    return per_distinct(values, spell, pa.string())


def _iso_text(values: pa.Array) -> pa.Array:
    if not types.is_timestamp(values.type):
        return values.cast(pa.string())
    text = values.cast(pa.timestamp(values.type.unit)).cast(pa.string())
    return _joined(pc.replace_substring(text, " ", "T"), "Z" if values.type.tz else "")


def _iso_duration(ticks: int, digits: int) -> str:
    seconds, fraction = divmod(abs(ticks), 10**digits)
    return f"PT{'-' if ticks < 0 else ''}{seconds}{f'.{fraction:0{digits}}'.rstrip('0').rstrip('.')}S"
