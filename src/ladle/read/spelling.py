"""The text of the Python values that a transform returns."""

import json
import math
import re
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from typing import Any

_MAX_PLAIN_DIGITS = 18
"""Every database's decimal holds so many, on either side of the point."""
LONG_FRACTION = r"[\d.]{16}|\d[eE][+-]?\d{3}"
"""JSON without a match has no number that a float would round."""
_is_long = re.compile(LONG_FRACTION).search


def spelled(value: Any) -> str | None:
    match value:
        case None | str():
            return value
        case bool():
            return "true" if value else "false"
        case int() | float():  # as the last case, without the slow test for a Mapping
            return str(value)
        case Decimal():
            return _without_exponent(value) if "E" in (text := str(value)) else text
        case date() | time():
            return value.isoformat()
        case dict() | list() | tuple() | Mapping():
            return _as_json(value)
        case bytes():
            return "\\x" + value.hex()
        case _:
            return str(value)


class LongFractions:
    """Makes floats of JSON's fractions, and gives its digits back to each long one that a transform returns.

    They are known by identity, so they are plain floats, and one that is computed from them is not mistaken for them.
    """

    def __init__(self) -> None:
        self._texts: dict[int, str] = {}
        self._alive: list[float] = []
        """Or another value could get the identity of one that the transform dropped."""

    def __bool__(self) -> bool:
        return bool(self._texts)

    def read(self, text: str) -> float:
        number = float(text)
        if _is_long(text):
            self._texts[id(number)] = text
            self._alive.append(number)
        return number

    def spelled(self, value: Any) -> str | None:
        if isinstance(value, list | tuple | Mapping):
            return _exact_json(value, self._texts)
        return self._texts.get(id(value)) or spelled(value)


def _without_exponent(value: Decimal) -> str:
    """A zero with ten places prints as 0E-10, which would make its column one of floats."""
    places = -int(value.as_tuple().exponent)
    if not value:
        return f"{value:.{max(0, min(places, _MAX_PLAIN_DIGITS))}f}"
    return f"{value:f}" if max(places, value.adjusted() + 1) <= _MAX_PLAIN_DIGITS else str(value)


class _HasDecimal(Exception):
    """Python's encoder could write it only as a string or as a float."""


def _as_json(value: Any) -> str:
    try:
        return _encode(value)
    except _HasDecimal:
        return _exact_json(value, {})


def _exact_json(value: Any, texts: Mapping[int, str]) -> str:
    """The slow way, in which a number keeps all its digits. `texts` has those of some floats, by their identity."""
    if type(value) is float:
        return texts.get(id(value)) or (repr(value) if math.isfinite(value) else _encode(value))
    if isinstance(value, list | tuple):
        return "[" + ",".join([_exact_json(item, texts) for item in value]) + "]"
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{_as_key(key)}:{_exact_json(item, texts)}" for key, item in value.items()) + "}"
    return str(value) if _is_finite_decimal(value) else _encode(value)


def _as_key(key: Any) -> str:
    return _encode(key) if isinstance(key, str) else _encode({key: None})[1 : -len(":null}")]


def _is_finite_decimal(value: Any) -> bool:
    return isinstance(value, Decimal) and value.is_finite()


def _within_json(value: Any) -> Any:
    if _is_finite_decimal(value):
        raise _HasDecimal
    return dict(value) if isinstance(value, Mapping) else spelled(value)


_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_within_json).encode
