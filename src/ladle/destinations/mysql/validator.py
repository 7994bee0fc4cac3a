"""Rejects the values that the server would change without even a warning."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from ladle.bisector import RowRejected
from ladle.destinations.mysql.connection import MySQLConnection
from ladle.destinations.mysql.dialect import base_type, labels
from ladle.destinations.sql.dialect import type_sizes
from ladle.schema.cells import first_true, matches
from ladle.schema.columns import Column
from ladle.schema.convert import misfit_reason, quoted

_AT_RISK = r"[0-9.]{16}|[0-9][eE]"
_STRING_OR_NUMBER = re.compile(r'"(?:[^"\\]++|\\.)*+"|(-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)')
_NUMBERS_PER_QUERY = 500
_MAX_LENGTH = 400


def first_fault(columns: Sequence[Column], values: pa.RecordBatch) -> RowRejected | None:
    for column, cells in zip(columns, values.columns, strict=True):
        if column.declared.endswith(" not null") and cells.null_count:  # it would become the present time
            return RowRejected(f"{column.name}: the column cannot be NULL", first_true(cells.is_null()))
        if (fits := _fits(column, cells)) is not None and fits.false_count:
            row = first_true(pc.invert(fits))
            return RowRejected(misfit_reason(cells, row, column, ""), row)
    return None


def check_json(connection: MySQLConnection, columns: Sequence[Column], values: pa.RecordBatch) -> None:
    for column, cells in zip(columns, values.columns, strict=True):
        if column.declared == "json":
            _check_json_numbers(connection, column, cells)


def _fits(column: Column, cells: pa.Array) -> pa.Array | None:
    match base_type(column):
        case "enum" | "set":  # a number that is no label would pick labels by their place
            is_number = matches(cells, r"\s*[-+]?\d+\s*")
            return pc.or_(pc.invert(is_number), pc.is_in(cells, pa.array(labels(column.declared))))
        case "time":  # 1230 would be twelve and a half minutes, and a longer fraction would be cut
            digits = type_sizes(column.declared)[0] or 0
            return matches(cells, rf"\s*-?\d+:\d\d(:\d\d(\.\d{{0,{digits}}}0*)?)?\s*")
        case "binary":  # it would be padded
            return pc.equal(pc.binary_length(cells), type_sizes(column.declared)[0])
    return None


def _check_json_numbers(connection: MySQLConnection, column: Column, cells: pa.Array) -> None:
    """MySQL's `json` keeps all but 64-bit integers as doubles. Ask the server, as its versions round differently."""
    numbers = _at_risk(cells)
    while found := list(islice(numbers, _NUMBERS_PER_QUERY)):
        listed = ",".join(number if _is_in_range(number) else "null" for _, number in found)
        stored = connection.value("select cast(? as json)", [f"[{listed}]"])
        for (row, number), kept in zip(found, json.loads(stored, parse_float=Decimal), strict=True):
            if kept is None or kept != Decimal(number):
                raise RowRejected(
                    f"{column.name}: a json column would round {quoted(number)}; a longtext keeps it", row
                )


def _at_risk(cells: pa.Array) -> Iterator[tuple[int, str]]:
    for row in pc.indices_nonzero(pc.match_substring_regex(cells, _AT_RISK)):
        for token in _STRING_OR_NUMBER.finditer(cells[row].as_py()):
            if token[1] and re.search(_AT_RISK, token[1]):
                yield row.as_py(), token[1]


def _is_in_range(number: str) -> bool:
    """Return whether the server can read the number at all. Any other would fail the whole query."""
    exponent = number.lower().partition("e")[2]
    return len(number) <= _MAX_LENGTH and -_MAX_LENGTH < int(exponent or 0) <= 308 and math.isfinite(float(number))
