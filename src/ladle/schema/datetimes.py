"""Reads dates and timestamps as people and programs spell them."""

import re
from datetime import date
from functools import cached_property, lru_cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from ladle.schema.cells import (
    bounds,
    keep,
    lengths,
    may_hold,
    per_distinct,
    try_cast,
)
from ladle.schema.columns import Column, Kind, Traits
from ladle.schema.layouts import capture

DAY_FIRST, MONTH_FIRST = "dmy", "mdy"
NAIVE, INSTANT = pa.timestamp("us"), pa.timestamp("us", "UTC")
ARROW_TYPES = {Kind.DATE: pa.date32(), Kind.TIMESTAMP: NAIVE, Kind.TIMESTAMPTZ: INSTANT}
_ISO_BYTES = {Kind.DATE: 10, Kind.TIMESTAMP: 19, Kind.TIMESTAMPTZ: 20}

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name: number for number, full in enumerate(MONTHS, 1) for name in (full, full[:3])} | {"sept": 9}
_DAYS = [
    re.compile(pattern, re.ASCII | re.IGNORECASE)
    for pattern in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        r"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark)(?P<year>\d\d|\d{4})",
        r"(?P<day>\d\d?)\.?[- /]?(?P<month>[a-z]{3,9})[.,]?[- /]?(?P<year>\d\d|\d{4})",
        r"(?P<month>[a-z]{3,9})\.?[- ](?P<day>\d\d?)(?:st|nd|rd|th)?,?[- ](?P<year>\d{4})",
    )
]
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_CLOCK = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,6})0*)?)? ?([AP]M)?", re.ASCII | re.IGNORECASE)
_ZONE = r"Z|UTC|GMT|(?:UTC|GMT)?[-+](?:[01]\d|2[0-3])(?::?[0-5]\d)?"
LIKE_A_DAY = (
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|(?:\d\d?[-./ ]{0,2}[A-Za-z]{3,9}|[A-Za-z.]{3,9}[- ]\w{1,4})[-.,/ ]{0,2}\d{2,4}"
)
_LIKE_A_CLOCK = r"\d\d?:[\d:.,]+(?: ?[AaPp][Mm])?"
LIKE_A_DATETIME = rf"(?P<day>{LIKE_A_DAY})(?:(?P<gap>T|,? +)(?P<clock>{_LIKE_A_CLOCK})(?P<space> ?)(?P<zone>{_ZONE})?)?"
_REMEMBERED_DAYS = 8192
EPOCH_DAY = date(1970, 1, 1).toordinal()
SECOND, DAY = 10**6, 86400 * 10**6
_YEARS_1_TO_9999 = range((date.min.toordinal() - EPOCH_DAY) * DAY, (date.max.toordinal() + 1 - EPOCH_DAY) * DAY)


def read_plain(texts: pa.Array, column: Column, traits: Traits) -> pa.Array | None:
    """The fast path: return the values if all are ISO text of exactly the column's kind and fit, or else None."""
    shortest, longest = lengths(texts)
    # Arrow's cast takes shorter forms too, down to a bare hour.
    if shortest < _ISO_BYTES[column.kind] or (column.kind is Kind.DATE and longest > _ISO_BYTES[Kind.DATE]):
        return None
    typed = try_cast(texts, ARROW_TYPES[column.kind])
    if typed is None or not is_storable(typed, column):
        return None
    if traits.native_datetimes:
        return typed
    as_stored = column.kind is Kind.DATE or (longest == 19 and not may_hold(texts, b"T"))
    return texts if as_stored else as_text(typed)


def is_storable(typed: pa.Array, column: Column) -> bool:
    micros = (typed.cast(NAIVE) if typed.type == pa.date32() else typed).cast(pa.int64())
    return all(end in _YEARS_1_TO_9999 for end in bounds(micros)) and _at_scale(micros, column) is micros


def as_text(typed: pa.Array) -> pa.Array:
    """Return ISO text, as SQLite's date functions read it; in UTC if there is a zone."""
    if typed.type == pa.date32():
        return typed.cast(pa.string())
    naive = typed.cast(NAIVE)
    if (seconds := try_cast(naive, pa.timestamp("s"))) is not None:
        text = seconds.cast(pa.string())
    else:
        text = pc.replace_substring(naive.cast(pa.string()), ".000000", "")
    return pc.binary_join_element_wise(text, "+00:00", "") if typed.type.tz else text


class DatetimeParts:
    """A column of datetimes as text, each split into its day, its time of day and its zone."""

    def __init__(self, texts: pa.Array, short_years: bool) -> None:
        day, self._clock, self._zone = _split(texts)
        self._day = day.dictionary_encode()  # once, for either order
        self._short_years = short_years
        self.has_clock, self.has_zone = pc.not_equal(self._clock, ""), pc.not_equal(self._zone, "")

    def wall_time(self, order: str | None) -> pa.Array:
        """Return local time in microseconds since 1970. With no `order`, a day that needs one is null."""
        days = per_distinct(self._day, partial(_read_day, order=order, short_years=self._short_years), pa.int64())
        return pc.add(pc.multiply(days, DAY), self._time_of_day)

    def read(self, column: Column, traits: Traits, order: str | None, timezone: str | None) -> pa.Array:
        wall = _at_scale(self.wall_time(order), column)
        naive = keep(wall, pc.invert(self.has_zone))
        if column.kind is Kind.DATE:
            days = keep(naive, pc.equal(self._time_of_day, 0)).cast(NAIVE).cast(pa.date32())
            return days if traits.native_datetimes else as_text(days)
        offsets = per_distinct(keep(self._zone, self.has_zone), _read_zone, pa.int64())
        instants, local = in_range(pc.subtract(wall, offsets)).cast(INSTANT), naive.cast(NAIVE)
        if timezone and column.kind is Kind.TIMESTAMPTZ:
            instants, local = pc.coalesce(instants, _in_zone(local, timezone)), pa.nulls(len(local), NAIVE)
        elif timezone:
            local = pc.coalesce(local, pc.local_timestamp(instants.cast(pa.timestamp("us", timezone))))
        if not traits.native_datetimes:
            return pc.coalesce(as_text(local), as_text(instants))
        return instants if column.kind is Kind.TIMESTAMPTZ else local

    @cached_property
    def _time_of_day(self) -> pa.Array:
        iso = pc.binary_join_element_wise("1970-01-01 ", self._clock, "")
        if lengths(self._clock)[0] >= len("00:00") and (typed := try_cast(iso, NAIVE)) is not None:
            return typed.cast(pa.int64())
        return per_distinct(self._clock, _read_clock, pa.int64())


def _split(texts: pa.Array) -> list[pa.Array]:
    """Return each value's day, time of day and zone, or nulls if it is no datetime."""
    *_, zone = parts = capture(texts, LIKE_A_DATETIME, "day", "clock", "zone")
    if not may_hold(zone, b"+") and not may_hold(zone, b"-"):
        return parts
    is_zone = per_distinct(zone, _is_zone_or_empty, pa.bool_())  # a layout does not tell +02:00 from +29:00
    return [keep(part, is_zone) for part in parts]


def _is_zone_or_empty(text: str) -> bool:
    return not text or bool(re.fullmatch(_ZONE, text))


@lru_cache(maxsize=_REMEMBERED_DAYS)
def _read_day(text: str, order: str | None, short_years: bool) -> int | None:
    parts = next((found.groupdict() for spelling in _DAYS if (found := spelling.fullmatch(text))), None)
    if not parts or (len(parts["year"]) == 2 and not short_years):
        return None
    if "first" in parts:
        pair = int(parts["first"]), int(parts["second"])
        if not order and pair[0] != pair[1]:
            return None
        day, month = pair if order == DAY_FIRST else pair[::-1]
    else:
        name = parts["month"].lower()
        day, month = int(parts["day"]), int(name) if name.isdigit() else _MONTH_NUMBERS.get(name, 0)
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 1900 if year >= 69 else 2000  # as POSIX has it
    if not (1700 <= year <= 2200 or year == 9999 or _ISO_DAY.fullmatch(text) or "first" in parts):
        return None  # 1234-5-6 and 12MAR1234 are more likely codes
    try:
        return date(year, month, day).toordinal() - EPOCH_DAY
    except ValueError:
        return None


def _read_clock(text: str) -> int | None:
    if not (found := _CLOCK.fullmatch(text)):
        return None if text else 0
    hour, minute, second, fraction, half = found.groups("")
    if int(hour) not in (range(1, 13) if half else range(24)):
        return None
    hours = int(hour) % 12 + (12 if half.upper() == "PM" else 0) if half else int(hour)
    return (hours * 3600 + int(minute) * 60 + int(second or 0)) * SECOND + int(fraction.ljust(6, "0"))


def _read_zone(text: str) -> int:
    digits = re.sub(r"\D", "", text).ljust(4, "0")
    return (-1 if "-" in text else 1) * (int(digits[:2]) * 3600 + int(digits[2:]) * 60) * SECOND


def _in_zone(local: pa.Array, timezone: str) -> pa.Array:
    """Return local times as instants; null for a time that the zone's clocks skipped or showed twice."""
    early, late = (
        pc.assume_timezone(local, timezone, ambiguous=end, nonexistent=end) for end in ("earliest", "latest")
    )
    return in_range(keep(early, pc.equal(early, late)).cast(pa.int64())).cast(INSTANT)


def in_range(micros: pa.Array) -> pa.Array:
    return keep(micros, pc.and_(pc.greater_equal(micros, _YEARS_1_TO_9999[0]), pc.less(micros, _YEARS_1_TO_9999.stop)))


def _at_scale(micros: pa.Array, column: Column) -> pa.Array:
    if column.scale is None or column.scale >= 6:
        return micros
    return keep(micros, pc.equal(pc.remainder(micros, 10 ** (6 - column.scale)), 0))
