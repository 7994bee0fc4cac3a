"""A workbook stores dates and times as numbers. Only a cell's format tells them apart."""

import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum, IntEnum, auto

import pyarrow as pa
import pyarrow.compute as pc

from ladle.schema.cells import matches, per_distinct, try_cast

_MS_PER_HOUR, _MS_PER_DAY = 3_600_000, 86_400_000
_MAX_DAYS = 3e6
_SHORT = r"0|-?[1-9]\d*|-?(?:0|[1-9]\d{0,8})\.\d{0,5}[1-9]"
"""Integers, and fractions of so few digits that they are their own shortest text."""
_DECORATION = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|general|e[-+]|am/pm|a/p')
_NUMBER_PLACES = re.compile(r"#|(?<![:0])0+\.0|^[^ymdhs]*0|^[a-z]{3} ?0+$")
_DIGIT_MASK = re.compile(r"0[0 -]*0")


class Kind(IntEnum):
    """What a cell holds, as far as its column's type goes."""

    NUMBER = auto()
    BOOLEAN = auto()
    DATETIME = auto()
    WORDS = auto()
    CODE = auto()
    """Text that looks like a number or a truth value, and that the workbook says is text."""
    PERCENT = auto()
    """A number that is shown as a hundred times what it is."""


class Shows(Enum):
    NUMBER = auto()
    DATE = auto()
    TIMESTAMP = auto()
    TIME = auto()
    DURATION = auto()
    DIGITS = auto()
    PERCENT = auto()


@dataclass(frozen=True)
class Style:
    shows: Shows = Shows.NUMBER
    mask: str = ""
    """A digit mask such as 00000, which gives a postcode its leading zeros."""


BUILT_IN_FORMATS = {
    **dict.fromkeys((9, 10, 67, 68), Shows.PERCENT),
    **dict.fromkeys((14, 15, 16, 17, 27, 28, 29, 30, 31, 36, 50, 51, 52, 53, 54, 57, 58), Shows.DATE),
    **dict.fromkeys((34, 35, 55, 56, 71, 72, 73, 74, 81), Shows.DATE),
    **dict.fromkeys((18, 19, 20, 21, 32, 33, 45, 47, 75, 76, 78, 80), Shows.TIME),
    **dict.fromkeys((22, 77), Shows.TIMESTAMP),
    **dict.fromkeys((46, 79), Shows.DURATION),
}


def style_of(code: str) -> Style:
    if _DIGIT_MASK.fullmatch(mask := code.replace("\\", "")):
        return Style(Shows.DIGITS, mask)
    letters = _DECORATION.sub("", code.lower()).partition(";")[0]
    if "%" in letters:
        return Style(Shows.PERCENT)
    if _NUMBER_PLACES.search(letters):  # its letters are a unit that lacks quotes, as in 0.00 USD
        return Style()
    if "[" in letters:
        return Style(Shows.DURATION)
    time = "h" in letters or "s" in letters
    if "y" in letters or "d" in letters or ("m" in letters and not time):
        return Style(Shows.TIMESTAMP if time else Shows.DATE)
    return Style(Shows.TIME if time else Shows.NUMBER)


def read_numbers(values: pa.Array, style: Style, from_1904: bool) -> tuple[pa.Array, pa.Array]:
    """Return numeric cells' texts and kinds. A format hides nothing: a date with a time of day is a timestamp."""
    texts = pc.utf8_trim_whitespace(values)
    if style.shows in (Shows.NUMBER, Shows.PERCENT):
        return _shortened(texts), pa.repeat(Kind[style.shows.name].value, len(texts))
    if style.shows is Shows.DIGITS:
        codes = per_distinct(texts := _shortened(texts), lambda text: _masked(text, style.mask), pa.string())
        return codes, pc.if_else(pc.equal(codes, texts), Kind.NUMBER.value, Kind.CODE.value)
    days = _floats(texts)
    days = pc.if_else(pc.less(pc.abs(days), _MAX_DAYS), days, None)
    ms = pc.round(pc.multiply(days, float(_MS_PER_DAY))).cast(pa.int64())
    moments, kinds = _moments(ms, style.shows, from_1904)
    filled = pc.coalesce(moments, _shortened(texts)) if moments.null_count else moments
    return filled, pc.if_else(moments.is_valid(), kinds, Kind.NUMBER.value)


def _shortened(texts: pa.Array) -> pa.Array:
    if not (others := pc.invert(matches(texts, _SHORT))).true_count:
        return texts
    return pc.replace_with_mask(texts, others, _shortest(_floats(texts.filter(others))))


def _floats(texts: pa.Array) -> pa.Array:
    numbers = try_cast(texts, pa.float64())
    is_sure = numbers is not None and not pc.is_nan(numbers).true_count  # Arrow takes nan(…) for a number
    return numbers if is_sure else per_distinct(texts, float, pa.float64())


def _shortest(numbers: pa.Array) -> pa.Array:
    """Return each number's shortest text. Excel saves 0.1 as 0.10000000000000001."""

    def with_fewer_exponents(number: str) -> str:
        text = repr(float(number)).removesuffix(".0")
        return f"{Decimal(text):f}" if "e-0" in text else text

    texts = pc.add(numbers, 0.0).cast(pa.string())
    mask = pc.match_substring(texts, "e")
    return pc.replace_with_mask(texts, mask, per_distinct(texts.filter(mask), with_fewer_exponents, pa.string()))


def _masked(text: str, mask: str) -> str:
    if not text.isdigit() or len(text) > mask.count("0"):
        return text
    digits = iter(text.zfill(mask.count("0")))
    return "".join(next(digits) if place == "0" else place for place in mask)


def _moments(ms: pa.Array, shows: Shows, from_1904: bool) -> tuple[pa.Array, pa.Array | int]:
    """Return the texts and kinds of counts of milliseconds. The text is null for a day that no calendar has."""
    if shows is Shows.DURATION:
        return _durations(ms), Kind.WORDS.value
    day = pc.floor(pc.divide(ms, float(_MS_PER_DAY))).cast(pa.int64())
    ms = pc.subtract(ms, pc.multiply(day, _MS_PER_DAY))
    dates, clocks = _dates(day, from_1904), _clocks(ms)
    texts = pc.binary_join_element_wise(dates, clocks, " ")
    if shows is Shows.DATE:
        texts = pc.if_else(pc.equal(ms, 0), dates, texts)
    if from_1904 and shows is not Shows.TIME:
        return texts, Kind.DATETIME.value
    is_time = pc.equal(day, 0)
    return pc.if_else(is_time, clocks, texts), pc.if_else(is_time, Kind.WORDS.value, Kind.DATETIME.value)


def _dates(day: pa.Array, from_1904: bool) -> pa.Array:
    def since_1970(when: date) -> int:
        return (when - date(1970, 1, 1)).days

    if not from_1904:  # Excel counts a 29 February 1900
        is_early = pc.and_(pc.greater(day, 0), pc.less(day, 60))
        day = pc.if_else(pc.equal(day, 60), None, pc.if_else(is_early, pc.add(day, 1), day))
    day = pc.add(day, since_1970(date(1904, 1, 1) if from_1904 else date(1899, 12, 30)))
    exists = pc.and_(pc.greater_equal(day, since_1970(date.min)), pc.less_equal(day, since_1970(date.max)))
    return pc.if_else(exists, day, None).cast(pa.int32()).view(pa.date32()).cast(pa.string())


def _clocks(ms: pa.Array) -> pa.Array:
    return pc.replace_substring(ms.cast(pa.int32()).view(pa.time32("ms")).cast(pa.string()), ".000", "")


def _durations(ms: pa.Array) -> pa.Array:
    hours = pc.divide(pc.abs(ms), _MS_PER_HOUR)
    rest = pc.utf8_slice_codeunits(_clocks(pc.subtract(pc.abs(ms), pc.multiply(hours, _MS_PER_HOUR))), len("00"))
    sign = pc.if_else(pc.less(ms, 0), "-", "")
    return pc.binary_join_element_wise(sign, pc.ascii_lpad(hours.cast(pa.string()), 2, "0"), rest, "")
