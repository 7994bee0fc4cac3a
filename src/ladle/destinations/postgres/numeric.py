"""Decimals in the binary form of `numeric`, each with the scale that it was written with: 1.5 is not 1.50.

That form is big-endian shorts: the count of groups, the first one's weight, the sign, the scale, and the digits in
groups of four. The server drops groups of zeros at either end, so all values of an array can have as many.
"""

import pyarrow as pa
import pyarrow.compute as pc

from ladle.schema.cells import bounds, byte_at, first_value, lengths, may_hold, split_evenly

_WORD_DIGITS = 16
"""Four groups, which take 64 bits."""
_MAX_WORDS = 3
_SHORT_BYTES = 14
_FLOAT_DIGITS = 15


def encode_all(columns: list[pa.Array]) -> list[pa.Array | None]:
    """Columns of short values go together, since a wide table has few rows in a batch. None for odd ones."""
    short = [at for at, texts in enumerate(columns) if texts.nbytes <= _SHORT_BYTES * len(texts)]
    together = _encode(pa.concat_arrays([columns[at] for at in short])) if len(short) > 1 else None
    done = {} if together is None else dict(zip(short, split_evenly(together, len(short)), strict=True))
    return [done[at] if at in done else _encode(texts) for at, texts in enumerate(columns)]


def _encode(texts: pa.Array) -> pa.Array | None:
    if may_hold(texts, b"e") or may_hold(texts, b"E"):
        return None
    scale, (shortest, longest) = len(first_value(texts).partition(".")[2]), lengths(texts)
    if shortest > scale > 0 and longest <= 19 and not byte_at(texts.drop_null(), -1 - scale).strip(b"."):
        return _scaled(texts, longest - 1 - scale, scale).view(pa.decimal64(18, scale))  # as pgpq takes them
    point, size = pc.find_substring(texts, "."), pc.binary_length(texts)
    point = pc.if_else(pc.less(point, 0), size, point) if bounds(point)[0] < 0 else point
    scales = pc.max_element_wise(pc.subtract(size, pc.add(point, 1)), 0, skip_nulls=False).cast(pa.int64())
    whole_digits, fraction_digits = bounds(point)[1], -(-bounds(scales)[1] // 4) * 4
    count = -(-(whole_digits + fraction_digits) // _WORD_DIGITS)
    if count > _MAX_WORDS:
        return None
    groups, weight = 4 * count, 4 * count - 1 - fraction_digits // 4
    header = pc.add(scales, groups << 48 | (weight & 0xFFFF) << 32)
    header = pc.add(header, pc.multiply(pc.starts_with(texts, "-").cast(pa.int64()), 0x4000 << 16))
    if count == 1:
        digits = [pc.abs(_scaled(texts, whole_digits, fraction_digits))]
    else:
        digits = _long_digits(texts, scales, fraction_digits, count)
    words = [header, *map(_in_groups, digits)]
    # Reversing the whole turns each little-endian word around, and puts the words back in their order.
    backwards = (word.view(pa.binary(8)).cast(pa.binary()) for word in reversed(words))
    return pc.binary_reverse(pc.binary_join_element_wise(*backwards, b""))


def _scaled(texts: pa.Array, whole_digits: int, scale: int) -> pa.Array:
    """Each value times ten to the scale. Arrow reads floats twice as fast as decimals, and short ones round exactly."""
    if whole_digits + scale > _FLOAT_DIGITS:
        return texts.cast(pa.decimal64(18, scale)).view(pa.int64())
    return pc.round(pc.multiply(texts.cast(pa.float64()), 10.0**scale)).cast(pa.int64(), safe=False)


def _long_digits(texts: pa.Array, scales: pa.Array, fraction_digits: int, count: int) -> list[pa.Array]:
    """Each value's digits with no point, as that many integers of 16 digits."""
    zeros = pc.binary_repeat("0", pc.subtract(fraction_digits, scales.fill_null(0)))
    digits = pc.binary_join_element_wise(pc.replace_substring(pc.ascii_ltrim(texts, "-"), ".", ""), zeros, "")
    digits = pc.ascii_lpad(digits, count * _WORD_DIGITS, "0").cast(pa.binary())
    starts = range(0, count * _WORD_DIGITS, _WORD_DIGITS)
    return [pc.binary_slice(digits, start, start + _WORD_DIGITS).cast(pa.int64()) for start in starts]


def _in_groups(number: pa.Array) -> pa.Array:
    """From base 10,000 to base 65,536: each carry out of a group is worth that much more."""
    word = carry = number
    for place in range(3):
        carry = pc.divide(carry, 10_000)
        word = pc.add(word, pc.multiply(carry, (0x10000 - 10_000) << 16 * place))
    return word
