"""Reads datetimes by a pattern of strptime, or as a count since 1970.

A pattern has Python's meaning, in English, but numbers that touch need all their digits, and a written Z means UTC.
Python reads 202411 by `%Y%m%d` as 1 January. Arrow's own strptime lacks `%f` and takes 31 February for a day in March.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from ladle.schema.cells import keep, matching, per_distinct
from ladle.schema.datetimes import DAY, EPOCH_DAY, INSTANT, MONTHS, NAIVE, SECOND, in_range
from ladle.schema.layouts import capture
from ladle.spellings import EPOCH, EPOCH_MS, tokens_of

_EPOCH_DECIMALS = {EPOCH: 6, EPOCH_MS: 3}
"""The digits after the point that a count has down to a microsecond."""
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NAMES = {
    "a": [name[:3] for name in _WEEKDAYS],
    "A": list(_WEEKDAYS),
    "b": [name[:3] for name in MONTHS],
    "B": MONTHS,
    "p": ["am", "pm"],
    "Z": ["utc", "gmt"],
}
_DIGITS = {**dict.fromkeys("dHImMSUVWy", 2), "f": 6, "G": 4, "j": 3, "u": 1, "w": 1, "Y": 4}
_OFFSET = r"(?-i:Z)|[-+]\d\d(?::?\d\d(?::?\d\d(?:\.\d{1,6})?)?)?"
_WRITTEN_UTC = re.compile(r"(?=.*%[HI]).*(?:%.|[^%A-Za-z])(?:Z|UTC|GMT|\+00:?00)(?![A-Za-z])")
"""A pattern whose times say that they are in UTC, as in `%FT%TZ`. To strptime that is only text."""
_SPACES = "[ \t\n\r\f\v\u00a0\u202f]+"
_CLOCK = {"H": (range(24), 3600), "I": (range(1, 13), 3600), "M": (range(60), 60), "S": (range(60), 1)}
"""The values that each part may have, and the seconds that one counts for."""
_FINEST_DIGITS = 9
"""SQL Server and Java write a second's fraction with more digits than Python reads. Those beyond six must be zeros."""
_REMEMBERED_DAYS = 8192


def read(texts: pa.Array, spelling: str) -> pa.Array:
    """Return timestamps, with a zone if the spelling has one, or null for a value that it does not read exactly."""
    if spelling in _EPOCH_DECIMALS:
        return in_range(_since_1970(texts, _EPOCH_DECIMALS[spelling])).cast(INSTANT)
    groups = _groups(spelling)
    names = [name for name, _ in groups if not name.startswith("_")]
    parts = dict(zip(names, capture(texts, regex_of(spelling), *names), strict=True))
    micros = pc.add(pc.multiply(_days(parts), DAY), _time_of_day(parts))
    for name in names:
        if name.startswith("digits"):
            micros = keep(micros, pc.equal(parts[name], name.rpartition("_")[2]))
    if "z" in parts:
        micros = in_range(pc.subtract(micros, per_distinct(parts["z"], _offset, pa.int64())))
    return micros.cast(INSTANT if has_zone(spelling) else NAIVE)


def has_zone(spelling: str) -> bool:
    return is_in_utc(spelling) or "%z" in tokens_of(spelling)


def is_in_utc(spelling: str) -> bool:
    tokens = tokens_of(spelling)
    says_utc = "%Z" in tokens or _WRITTEN_UTC.search("".join(tokens))
    return spelling in _EPOCH_DECIMALS or bool(says_utc and "%z" not in tokens)


def regex_of(spelling: str) -> str:
    """Return a regex, for RE2 and for Python, of the values that have the spelling's form. Not all are real days."""
    if spelling in _EPOCH_DECIMALS:
        return r"-?\d+(?:\.\d+)?"
    return "(?i:" + "".join(f"(?P<{name}>{regex})" for name, regex in _groups(spelling)) + ")"


@lru_cache(maxsize=256)
def _groups(pattern: str) -> list[tuple[str, str]]:
    """Return a name and a regex for each part of a value. A directive's name is its letter."""
    tokens = list(_with_digits_apart(tokens_of(pattern)))
    is_number = [False, *(token[1:] in _DIGITS if token[0] == "%" else _are_digits(token) for token in tokens), False]
    groups = []
    for at, token in enumerate(tokens):
        letter = token[1] if token[0] == "%" else ""
        if letter in _DIGITS:
            groups.append((letter, _number_regex(letter, *is_number[at : at + 3 : 2])))
        elif letter in _NAMES or letter == "z":
            groups.append((letter, _OFFSET if letter == "z" else "|".join(_NAMES[letter])))
        elif _are_digits(token):  # a layout hides digits, so these are compared afterwards
            groups.append((f"digits_{at}_{token}", rf"\d{{{len(token)}}}"))
        else:
            groups.append((f"_{at}", _SPACES.join(map(re.escape, re.split(r"\s+", letter or token)))))
    return groups


def _with_digits_apart(tokens: tuple[str, ...]) -> Iterator[str]:
    for token in tokens:
        yield from [token] if token[0] == "%" else filter(None, re.split("([0-9]+)", token))


def _are_digits(text: str) -> bool:
    return text.isascii() and text.isdigit()


def _number_regex(letter: str, follows_number: bool, precedes_number: bool) -> str:
    is_full = letter in "GyY" or precedes_number or (follows_number and letter != "f")
    most = _FINEST_DIGITS if letter == "f" else _DIGITS[letter]
    return rf"\d{{{_DIGITS[letter]}}}" if is_full else rf"\d{{1,{most}}}"


def _since_1970(texts: pa.Array, decimals: int) -> pa.Array:
    exact = matching(texts, rf"-?\d{{1,{18 - decimals}}}(?:\.\d{{1,{decimals}}}0{{0,9}})?")
    if not pc.match_substring(exact, ".").true_count:
        return pc.multiply(exact.cast(pa.int64()), 10**decimals)
    return exact.cast(pa.decimal128(38, decimals)).cast(pa.decimal64(18, decimals)).view(pa.int64())


def _number(parts: Mapping[str, pa.Array], letter: str) -> pa.Array:
    """Return a part as a number. Names count from 1."""
    if letter not in _NAMES:
        return parts[letter].cast(pa.int64())
    return pc.add(pc.index_in(pc.ascii_lower(parts[letter]), pa.array(_NAMES[letter])).cast(pa.int64()), 1)


def _days(parts: Mapping[str, pa.Array]) -> pa.Array:
    """Return the days since 1970."""
    if parts.keys() & set("jUVW"):
        letters = [letter for letter in "YyGmbBdjUVWaAuw" if letter in parts]
        days = pc.binary_join_element_wise(*(parts[letter] for letter in letters), " ")
        return per_distinct(days, partial(_counted_day, pattern=" ".join(f"%{c}" for c in letters)), pa.int64())
    year = _number(parts, "Y" if "Y" in parts else "y")
    if "y" in parts:
        year = pc.add(year, pc.if_else(pc.less(year, 69), 2000, 1900))
    month = next((_number(parts, letter) for letter in "mbB" if letter in parts), 1)
    firsts = per_distinct(pc.add(pc.multiply(year, 100), month), _first_of_month, pa.int64())
    if "d" not in parts:
        return firsts
    days = pc.add(firsts, pc.subtract(day := _number(parts, "d"), 1))
    return keep(days, pc.equal(pc.day(days.cast(pa.int32()).view(pa.date32())), day))


def _first_of_month(year_and_month: int) -> int | None:
    with suppress(ValueError):
        return date(*divmod(year_and_month, 100), 1).toordinal() - EPOCH_DAY
    return None


@lru_cache(maxsize=_REMEMBERED_DAYS)
def _counted_day(text: str, pattern: str) -> int | None:
    """Return a day that is given by its week or its number in the year. Python runs day 366 into the next year."""
    with suppress(ValueError):
        day = datetime.strptime(text, pattern)
        pairs = zip(text.lower().split(), day.strftime(pattern).lower().split(), strict=True)
        if all(given.lstrip("0") == found.lstrip("0") for given, found in pairs):
            return day.toordinal() - EPOCH_DAY
    return None


def _time_of_day(parts: Mapping[str, pa.Array]) -> pa.Array | int:
    micros = 0
    if "f" in parts:
        nanos = pc.ascii_rpad(parts["f"], _FINEST_DIGITS, "0").cast(pa.int64())
        micros = keep(pc.divide(nanos, 1000), pc.equal(pc.remainder(nanos, 1000), 0))
    for letter in _CLOCK.keys() & parts.keys():
        (allowed, seconds), count = _CLOCK[letter], _number(parts, letter)
        count = keep(count, pc.and_(pc.greater_equal(count, allowed.start), pc.less(count, allowed.stop)))
        if letter == "I":
            count = pc.add(pc.remainder(count, 12), pc.if_else(pc.equal(_number(parts, "p"), 2), 12, 0))
        micros = pc.add(micros, pc.multiply(count, seconds * SECOND))
    return micros


def _offset(text: str) -> int | None:
    with suppress(ValueError):
        text = text.ljust(len("+0100"), "0") if text != "Z" else text  # PostgreSQL writes +01
        return (datetime.strptime(text, "%z").utcoffset() or timedelta()) // timedelta(microseconds=1)
    return None
