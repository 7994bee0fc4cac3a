"""Finds the spelling that would read a value, for a note or for a reject's reason."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import product

import pyarrow as pa

from ladle.messages import Message, Way
from ladle.schema import amounts, numbers, patterns
from ladle.schema.columns import Kind
from ladle.spellings import EPOCH, EPOCH_MS, MONEY, PERCENT

_DAYS = (
    *("%Y%m%d", "%Y-%m-%d", "%Y/%m/%d", "%Y_%m_%d", "%Y:%m:%d", "%Y %m %d", "%Y-%b-%d", "%Y %b %d", "%Y年%m月%d日"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d. %m. %Y", "%d-%m-%Y", "%m-%d-%Y", "%d %m %Y", "%m %d %Y"),
    *("%d%m%Y", "%m%d%Y"),
    *("%d/%b/%Y", "%d-%b-%Y", "%d%b%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%d%b%y"),
    *("%a, %d %b %Y", "%a %d %b %Y", "%a %b %d %Y", "%a, %b %d, %Y", "%A, %d %B %Y", "%A %d %B %Y", "%A, %B %d, %Y"),
    *("%G-W%V-%u", "%Y-%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%Y"),
)
_GAPS = ("", " ", "T", ":", "_", "-", ", ", " at ")
_CLOCKS = (
    *("%H:%M:%S.%f", "%H:%M:%S,%f", "%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%I:%M%p"),
    *("%H%M%S", "%H%M", "%H.%M.%S.%f", "%H.%M.%S", "%H-%M-%S"),
)
_ZONES = ("", "%z", " %z", " %Z", " %Z%z")
_YEAR_LAST = ("%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Z %Y")
_EPOCHS = {EPOCH: r"\d{9,10}(?:\.\d+)?", EPOCH_MS: r"\d{12,13}"}
_MAY_BE_A_DATETIME = re.compile(r"(?=.*(?:(?:19|20)\d\d|\d[A-Za-z]{3}\d\d$))(?:\d|[A-Z][a-z]+\b)[\w\s.,/:+-]{5,45}")


@lru_cache(maxsize=256)
def types_reading(text: str) -> tuple[str, ...]:
    """Return the types with a spelling that read the value. There are two where day or month may come first."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    for spelling in (MONEY, PERCENT):
        if amounts.may_read(text, spelling):
            found = amounts.Amounts(pa.array([text]), spelling, is_typed=False)
            is_read = any(not found.read(mark).null_count for mark in (numbers.POINT, numbers.COMMA))
            return (f"{Kind.DECIMAL}:{spelling}",) if is_read else ()
    spellings = _patterns_like(text) if _MAY_BE_A_DATETIME.fullmatch(text) else []
    read = [spelling for spelling in spellings if not patterns.read(pa.array([text]), spelling).null_count]
    read = read or [name for name, regex in _EPOCHS.items() if re.fullmatch(regex, text, re.ASCII)]
    is_in_doubt = len(read) > 1 and {read[0][:2], read[1][:2]} == {"%d", "%m"}
    return tuple(f"{_kind_of(spelling)}:{spelling}" for spelling in read[: 2 if is_in_doubt else 1])


def ways_to_type(column: str, types: tuple[str, ...]) -> Message:
    first, *others = (Way("type", f"{column}={each}") for each in types)
    return Message(first, *(Message(" or ", way) for way in others))


def _patterns_like(text: str) -> list[str]:
    """Return the patterns whose form the value has, put together from its day, its time of day and its zone."""
    found = [pattern for pattern in _YEAR_LAST if _rest(text, pattern) == ""]
    for day in _DAYS:
        if (after_day := _rest(text, day)) == "":
            found.append(day)
        elif after_day and "%d" in day:
            found += [day + time for time in _times_like(after_day)]
    return found


def _times_like(text: str) -> Iterator[str]:
    for gap, clock in product(filter(text.startswith, _GAPS), _CLOCKS):
        if (after_clock := _rest(text[len(gap) :], clock)) is not None:
            yield from (gap + clock + zone for zone in _ZONES if _rest(after_clock, zone) == "")


def _rest(text: str, pattern: str) -> str | None:
    """Return what follows the part of the text that has the pattern's form."""
    regex = rf"\s+{patterns.regex_of(pattern)}" if pattern.startswith(" ") else patterns.regex_of(pattern)
    return text[found.end() :] if (found := re.match(regex, text, re.ASCII)) else None


def _kind_of(spelling: str) -> Kind:
    if patterns.has_zone(spelling):
        return Kind.TIMESTAMPTZ
    return Kind.TIMESTAMP if "%M" in spelling else Kind.DATE
