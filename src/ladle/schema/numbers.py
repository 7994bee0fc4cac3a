"""Reads numbers exactly: a value either means what its text says, or does not fit."""

import math
import re
import struct
from decimal import Decimal
from enum import StrEnum

import pyarrow as pa
import pyarrow.compute as pc

from ladle.schema.cells import (
    NAN_WORDS,
    all_match,
    bounds,
    keep,
    lengths,
    matches,
    matching,
    may_hold,
    per_distinct,
    translated,
    try_cast,
)
from ladle.schema.columns import INT64, Column, Kind, Traits

POINT, COMMA = ".", ","
MAX_EXPONENT = 400
_WHOLE = r"(?:0|[1-9]\d*)"
GROUP_SPACES = " '\u00a0\u202f\u2019"
_INFINITY = "(?:inf|Inf|Infinity|INF)"
_PLAIN = rf"-?{_WHOLE}(?:\.\d+)?"
_USUAL_DIGITS = 38
_FIGURE = rf"(?:[\d.,{GROUP_SPACES}]*\d)"
_LEDGER = rf"\({_FIGURE}\)|{_FIGURE}-"
_PADDED = r"^(?:\+|(-))? *0*(\d[\d.,]*)(?:\+|(-))?$"
PADDED_NUMBER = r"(?:[-+]?0|\+)\d+(?:[.,]\d+)?[-+]?"
ANY_EXPONENT = r"[eE][-+]?\d+"
SMALL_EXPONENT = r"[eE]-\d\d?"
"""The exponent with which programs print a small fraction among plain ones: 0.25, 5e-05."""


def _at_most(digits: str) -> str:
    """Return a pattern for the numbers from 0 to that one."""
    same_length = (
        rf"{digits[:place]}[{0 if place else 1}-{int(digit) - 1}]\d{{{len(digits) - place - 1}}}"
        for place, digit in enumerate(digits)
        if digit != "0"
    )
    return "|".join(("0", rf"[1-9]\d{{0,{len(digits) - 2}}}", *same_length, digits))


_I, _D, _F = Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT
_WEAK = True
"""Codes have this shape too, so it takes a value of another shape to make the column a number."""
_INT64 = rf"-?(?:{_at_most(str(2**63 - 1))})|{-(2**63)}"


def _grouped(mark: str) -> str:
    """Return a pattern for whole numbers with the thousands separators that go with that decimal mark."""
    other = r"\." if mark == COMMA else ","
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if mark == POINT else ""
    return rf"(?:[1-9]\d{{0,2}}(?:(?:{other}\d{{3}})+|(?:[{GROUP_SPACES}]\d{{3}})+){lakhs})"


class Shape(StrEnum):
    """A way to write a number, with its kind under a decimal point and under a decimal comma. The values are stored.

    A number has the first shape that matches. A pattern matches earlier shapes only if they tell no more than it does.
    """

    INTEGER = "1", _INT64, _I, _I
    HUGE_INTEGER = "huge", r"-?[1-9]\d{18,}", _D, _D, _WEAK
    AMBIGUOUS_POINT = "1.234", r"-?[1-9]\d{0,2}\.\d{3}", _D, _I
    AMBIGUOUS_COMMA = "1,234", r"-?[1-9]\d{0,2},\d{3}", _I, _D
    SPACED_THOUSANDS = "1 234", rf"-?[1-9]\d{{0,2}}(?:[{GROUP_SPACES}]\d{{3}}){{1,5}}", _I, _I, _WEAK
    LIKE_AN_IP = "1.234.567.890", r"[1-9]\d{0,2}(?:\.\d{3}){3}", None, _I, _WEAK
    COMMA_THOUSANDS = "1,234,567", r"-?(?:[1-9]\d{0,2}(?:,\d{3}){1,5}|[1-9]\d?(?:,\d\d){1,6},\d{3})", _I, None
    POINT_THOUSANDS = "1.234.567", r"-?[1-9]\d{0,2}(?:\.\d{3}){1,5}", None, _I
    POINT_DECIMAL = "1.5", rf"-?(?:{_WHOLE}|{_grouped(POINT)})?\.\d+", _D, None
    COMMA_DECIMAL = "1,5", rf"-?(?:{_WHOLE}|{_grouped(COMMA)}),\d+", None, _D
    BARE_EXPONENT = "1E5", rf"-?{_WHOLE}[eE]\d+", _F, _F, _WEAK
    SIGNED_EXPONENT = "1e-5", rf"-?{_WHOLE}[eE][-+]\d+", _F, _F
    INFINITY = "inf", f"-?{_INFINITY}", _F, _F, _WEAK
    POINT_EXPONENT = "1.5e5", rf"-?{_WHOLE}\.\d+[eE][-+]?\d+", _F, None
    COMMA_EXPONENT = "1,5e5", rf"-?{_WHOLE},\d+[eE][-+]?\d+", None, _F

    def __new__(cls, value: str, *_: object) -> "Shape":
        shape = str.__new__(cls, value)
        shape._value_ = value
        return shape

    def __init__(self, value: str, pattern: str, point: Kind | None, comma: Kind | None, weak: bool = False) -> None:
        self.pattern, self.point, self.comma, self.weak = pattern, point, comma, weak


def read_plain(texts: pa.Array, column: Column, traits: Traits) -> pa.Array | None:
    """The fast path: return the values if all are written as programs write them and fit, or else None."""
    if column.kind is Kind.INTEGER:
        values = _plain_integers(texts)
        return values if values is not None and within(values, column.integers) is values else None
    if traits.exact_decimals and (fitting := _fitting_pattern(column)) and all_match(texts, fitting):
        return texts
    if not are_plain(texts, _exponent_taken(column, traits)):
        return None
    values = _fit(texts, column, traits)
    return values if values.null_count == texts.null_count else None


def _fitting_pattern(column: Column) -> str | None:
    """Return a pattern for plain numbers that surely fit a decimal column of a usual size. It spares a second look."""
    before, after = (column.precision or 0) - (column.scale or 0), column.scale or 0
    if column.kind is not Kind.DECIMAL or not (0 < before <= _USUAL_DIGITS and 0 <= after <= _USUAL_DIGITS):
        return None
    return rf"-?(?:0|[1-9]\d{{0,{before - 1}}})" + (rf"(?:\.\d{{1,{after}}})?" if after else "")


def are_plain(texts: pa.Array, exponent: str) -> bool:
    return all_match(texts, f"{_PLAIN}(?:{exponent})?")


def read(texts: pa.Array, column: Column, traits: Traits, mark: str) -> pa.Array:
    """Read numbers in any spelling that the decimal mark allows."""
    if column.kind is Kind.INTEGER:
        plain = as_plain(texts, mark, sign="-?")  # +4930123 is a phone number, not a quantity
        plain = pc.replace_substring_regex(plain, r"\.0+$", "") if may_hold(plain, b".") else plain
        return within(matching(plain, _INT64).cast(pa.int64()), column.integers)
    if column.kind is Kind.DECIMAL:
        return _fit(as_plain(with_minus(texts), mark, _exponent_taken(column, traits)), column, traits)
    infinities = [f"[-+]?{_INFINITY}"] if traits.holds_infinity else []
    pattern = "|".join([_number(mark, "[-+]?"), *infinities, *(NAN_WORDS if traits.holds_nan else ())])
    return _fit(_respelled(matching(with_minus(texts), pattern), mark), column, traits)


def as_plain(texts: pa.Array, mark: str, exponent: str = "", sign: str = "[-+]?") -> pa.Array:
    """Return numbers as programs write them, with no exponent but that one, and null for other values."""
    plain = _respelled(matching(texts, _number(mark, sign)), mark)
    if (usual := matching(plain, f"{_PLAIN}(?:{exponent})?")) is plain:
        return plain
    return pc.coalesce(usual, per_distinct(keep(plain, usual.is_null()), _written_out, pa.string()))


def with_minus(texts: pa.Array) -> pa.Array:
    """Return the values with `(1.75)` and `1.75-`, as ledgers have it, as `-1.75`; the same array if there are none."""
    if not may_hold(texts, b")") and not (may_hold(texts, b"-") and pc.ends_with(texts, "-").true_count):
        return texts
    if not (is_ledger := matches(texts, _LEDGER)).true_count:
        return texts
    return pc.if_else(is_ledger, pc.binary_join_element_wise("-", pc.ascii_trim(texts, "()-"), ""), texts)


def unpadded(texts: pa.Array) -> pa.Array:
    """Return the values with numbers such as `+00120` and `0012.50-` as `120` and `-12.50`."""
    bare = pc.ascii_ltrim(texts, "0")
    is_plain = matches(bare, r"[1-9][\d.,]*")
    if not is_plain.false_count:
        return bare
    others = pc.replace_substring_regex(keep(texts, pc.invert(is_plain)), _PADDED, r"\1\2\3")
    return pc.coalesce(with_minus(others), bare)


def shifted(plain: pa.Array, places: int) -> pa.Array:
    """Return plain numbers with the point moved that many places to the right, so that no digit changes."""
    concat, cut = pc.binary_join_element_wise, pc.utf8_slice_codeunits
    sign = pc.if_else(pc.starts_with(plain, "-"), "-", "")
    halves = pc.split_pattern(concat(pc.ascii_ltrim(plain, "-"), POINT, ""), POINT)
    whole, fraction = pc.list_element(halves, 0), pc.list_element(halves, 1)
    if places < 0:
        whole = pc.ascii_lpad(whole, 1 - places, "0")
        return concat(sign, cut(whole, 0, places), POINT, cut(whole, places), fraction, "")
    fraction = pc.ascii_rpad(fraction, places, "0")
    whole = pc.ascii_lpad(pc.ascii_ltrim(concat(whole, cut(fraction, 0, places), ""), "0"), 1, "0")
    return pc.ascii_rtrim(concat(sign, whole, POINT, cut(fraction, places), ""), POINT)


def within(integers: pa.Array, allowed: range) -> pa.Array:
    if allowed == INT64 or all(end in allowed for end in bounds(integers)):
        return integers
    return keep(integers, pc.and_(pc.greater_equal(integers, allowed[0]), pc.less_equal(integers, allowed[-1])))


def as_floats(plain: pa.Array, single: bool = False) -> pa.Array:
    """Return floats, with null where one cannot give back as many digits as the number was written with."""
    floats = plain.cast(pa.float32() if single else pa.float64())
    safe_digits, smallest = (6, 1.2e-38) if single else (15, 2.3e-308)
    if lengths(plain)[1] <= safe_digits and not may_hold(plain, b"e") and not may_hold(plain, b"E"):
        return floats
    in_range = pc.and_(pc.is_finite(floats), pc.greater_equal(pc.abs(floats), smallest))
    sure = pc.and_(in_range, pc.less_equal(pc.binary_length(plain), safe_digits))
    unsure = plain.filter(pc.invert(sure))
    # Most are as a program prints them, which is the shortest text that gives the float back.
    odd = unsure.filter(pc.not_equal(unsure, floats.filter(pc.invert(sure)).cast(pa.string()))).unique()
    lost = [text for text in odd.to_pylist() if not _survives(text, single)]
    return keep(floats, pc.invert(pc.is_in(plain, pa.array(lost, pa.string())))) if lost else floats


def _number(mark: str, sign: str) -> str:
    point = re.escape(mark)
    return rf"{sign}(?:(?:{_WHOLE}|{_grouped(mark)})(?:{point}\d*)?|{point}\d+)(?:{ANY_EXPONENT})?"


def _respelled(numbers: pa.Array, mark: str) -> pa.Array:
    """Return the numbers with a decimal point, and with no plus sign or thousands separators."""
    for separator in (POINT if mark == COMMA else COMMA, *GROUP_SPACES):
        if may_hold(numbers, separator.encode()):
            numbers = pc.replace_substring(numbers, separator, "")
    if may_hold(numbers, b"+"):
        numbers = pc.ascii_ltrim(numbers, "+")
    return translated(numbers, b",", b".") if mark == COMMA else numbers


def _exponent_taken(column: Column, traits: Traits) -> str:
    """Return a pattern for the exponents that the column takes as they are."""
    is_free = column.kind is Kind.DECIMAL and traits.free_decimals and column.precision is None
    return ANY_EXPONENT if column.kind is Kind.FLOAT else SMALL_EXPONENT if is_free else ""


def _plain_integers(texts: pa.Array) -> pa.Array | None:
    """Return the values as int64, or None unless all are plain. Arrow's cast alone also takes 007 and 0x1F."""
    zeros = pc.starts_with(texts, "0")
    if zeros.true_count and pc.and_(zeros, pc.greater(pc.binary_length(texts), 1)).true_count:
        return None
    if may_hold(texts, b"+") or (may_hold(texts, b"-") and pc.starts_with(texts, "-0").true_count):
        return None
    return try_cast(texts, pa.int64())


def _fit(plain: pa.Array, column: Column, traits: Traits) -> pa.Array:
    if column.kind is Kind.FLOAT:
        return as_floats(plain, column.single)
    before, after = traits.max_decimal_digits
    if column.precision is not None:
        before, after = column.precision - (column.scale or 0), column.scale or 0
    if lengths(plain)[1] > min(before, after + 2) or after < 0:
        plain = keep(plain, _has_room(plain, before, after))
    return plain if traits.exact_decimals else as_floats(plain)


def _has_room(plain: pa.Array, before: int, after: int) -> pa.Array:
    """Return a mask of the values that lose no digit with that many before and after the point."""
    digits = pc.ascii_ltrim(plain, "-0")
    point, size = pc.find_substring(digits, POINT), pc.binary_length(digits)
    if before < 0 or after < 0:  # as PostgreSQL's numeric(2, 5) and numeric(2, -3) have it
        unit, limit = Decimal(10) ** -after, Decimal(10) ** before
        return per_distinct(plain, lambda text: abs(n := Decimal(text)) < limit and not n % unit, pa.bool_())
    whole = pc.if_else(pc.less(point, 0), size, point)
    significant = pc.binary_length(pc.ascii_rtrim(digits, "0"))
    return pc.and_(pc.less_equal(whole, before), pc.less_equal(pc.subtract(significant, whole), after + 1))


def _written_out(text: str) -> str | None:
    _, _, exponent = text.lower().partition("e")
    return None if len(exponent) > 5 or abs(int(exponent or 0)) > MAX_EXPONENT else f"{Decimal(text):f}"


def _survives(text: str, single: bool) -> bool:
    if text.lstrip("-")[0].isalpha():
        return True
    number, _, exponent = text.lower().partition("e")
    digits = len(number.replace(POINT, "").strip("-0"))
    nearest = float(text)
    if not digits or len(exponent) > 5 or not math.isfinite(nearest) or (single and abs(nearest) > 3.4028235e38):
        return not digits
    if single:
        [nearest] = struct.unpack("f", struct.pack("f", nearest))
    return Decimal(text) in (Decimal(f"{nearest:.{digits - 1}e}"), Decimal(repr(nearest)))
