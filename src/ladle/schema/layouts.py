"""Captures the parts of many values quickly.

Capturing is slow, so it is done once for each layout, such as `00.00.0000 00:00`, and the values are cut alike.
"""

import pyarrow as pa
import pyarrow.compute as pc

from ladle.schema.cells import borders_of, keep, lengths, matches, translated

_USUAL_BYTES = 64
"""A longer value seldom matches, and may be too large to copy."""


def capture(texts: pa.Array, pattern: str, *names: str) -> list[pa.Array]:
    """Return those groups of each value, or nulls where it does not match.

    The pattern's named groups must cover all that it matches, and it must take one digit for another.
    """
    if lengths(texts)[1] > _USUAL_BYTES:
        texts = keep(texts, matches(texts, pattern))
    filled = texts.fill_null("") if texts.null_count else texts
    encoded = layouts_of(filled).dictionary_encode()
    layouts = encoded.dictionary
    found = pc.extract_regex(layouts, rf"\A(?:{pattern})\z")
    if found.null_count == len(found):
        return [pa.nulls(len(texts), pa.string())] * len(names)
    first, *others = map(pc.binary_length, found.flatten())
    sizes = [first.fill_null(pc.binary_length(layouts)), *(size.fill_null(0) for size in others)]
    parts = _cut(filled, sizes, encoded.indices)
    starts = pa.arange(0, len(parts), len(sizes))
    starts = keep(starts, pc.and_(found.is_valid().take(encoded.indices), texts.is_valid()))
    return [parts.take(pc.add(starts, found.type.get_field_index(name))) for name in names]


def layouts_of(texts: pa.Array) -> pa.Array:
    return translated(texts, b"123456789", b"0" * 9)


def _cut(texts: pa.Array, sizes: list[pa.Array], layouts: pa.Array) -> pa.Array:
    """Return the parts of all values in turn. `sizes` has each part's size by layout, and `layouts` each value's."""
    parts, count = len(sizes), len(sizes[0])
    places = pa.arange(0, parts * count)
    in_order = pc.add(pc.multiply(pc.remainder(places, parts), count), pc.divide(places, parts))
    by_layout = pa.FixedSizeListArray.from_arrays(pa.concat_arrays(sizes).take(in_order), parts)
    borders = pc.cumulative_sum(pa.concat_arrays([borders_of(texts)[:1], by_layout.take(layouts).values]))
    return pa.Array.from_buffers(pa.string(), parts * len(texts), [None, borders.buffers()[1], texts.buffers()[2]])
