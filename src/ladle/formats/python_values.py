"""Converted columns as Python's own values."""

import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec
import pyarrow as pa

from ladle.schema.columns import Kind

_decode_quickly = msgspec.json.Decoder(float_hook=Decimal).decode


def python_values(values: pa.Array, kind: Kind) -> list[Any]:
    """`values` are in the form that `convert` gives for a column of that kind."""
    listed: list[Any] = values.to_pylist()
    if values.type != pa.string() or not (read := _FROM_TEXT.get(kind)):
        return listed
    return [None if text is None else read(text) for text in listed] if values.null_count else list(map(read, listed))


def _parsed(text: str) -> Any:
    try:
        return _decode_quickly(text)
    except ValueError:  # msgspec refuses a lone surrogate, and a number of very many digits
        return json.loads(text, parse_float=Decimal)


_FROM_TEXT: dict[Kind, Callable[[str], Any]] = {Kind.DECIMAL: Decimal, Kind.JSON: _parsed}
