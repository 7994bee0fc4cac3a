"""Integers for the values of a key, from PostgreSQL's text for them, so that a range of keys can be divided."""

from datetime import UTC, datetime, timedelta

from ladle.destinations.sql.source import Numbering

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_TID_OFFSETS = 2**16


def _microseconds(text: str) -> int | None:
    try:
        moment = datetime.fromisoformat(text)
        return (moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC) - _EPOCH) // _MICROSECOND
    except (ValueError, OverflowError):  # infinity, or a year outside 1 to 9999
        return None


def _tid_number(text: str) -> int:
    block, offset = map(int, text.strip("()").split(","))
    return block * _TID_OFFSETS + offset


INTEGERS = Numbering(int, str)
UUIDS = Numbering(lambda text: int(text.replace("-", ""), 16), "{:032x}".format)
TIDS = Numbering(_tid_number, lambda number: "({},{})".format(*divmod(number, _TID_OFFSETS)))
MOMENTS = Numbering(_microseconds, lambda number: (_EPOCH + number * _MICROSECOND).isoformat())
"""Also for dates and for timestamps with no zone: their literals may have parts that PostgreSQL ignores."""
