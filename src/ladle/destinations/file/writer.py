"""Gives batches the types that a file stores, and hands them to its stage."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ladle.bisector import RowRejected
from ladle.destinations.base import Destination, Pace, Rows, Writer, Written
from ladle.destinations.file.base import FileFormat
from ladle.schema import datetimes
from ladle.schema.arrow_types import arrow_number_type
from ladle.schema.cells import per_distinct
from ladle.schema.columns import Column, Kind
from ladle.schema.convert import misfit_reason

if TYPE_CHECKING:
    from ladle.destinations.file.stage import FileStage

_TYPES = {
    Kind.BOOLEAN: pa.bool_(),
    **datetimes.ARROW_TYPES,
    Kind.JSON: pa.json_(),
    Kind.TEXT: pa.string(),
    Kind.BINARY: pa.binary(),
}
_skip_json = msgspec.json.Decoder(msgspec.Raw).decode


class _Encoded(NamedTuple):
    rows: pa.RecordBatch
    rejected: Sequence[RowRejected]


class FileWriter(Writer):
    stream_backlog = 6  # reading goes on while a group is compressed
    stream_growth = 8  # each commit ends a group early

    def __init__(self, destination: Destination, stage: "FileStage", columns: Sequence[Column], schema: pa.Schema):
        super().__init__(destination)
        self._stage, self._columns, self._schema = stage, columns, schema

    def prefers_stream(self) -> bool:
        """Batches that share a commit can share a group."""
        return True

    def pace(self, is_small: bool) -> Pace:
        return Pace(holds_encoded=False)

    def encode(self, rows: Rows) -> Rows:
        values, faults = rows.values, self._invalid_json(rows.values)
        if faults:
            values = values.filter(pc.invert(pc.is_in(pa.arange(0, len(values)), pa.array(list(faults)))))
        typed = pa.record_batch(list(map(_cast, values.columns, self._schema.types)), schema=self._schema)
        return replace(rows, encoded=_Encoded(typed, [RowRejected(reason, row) for row, reason in faults.items()]))

    def write(self, rows: Rows) -> Written:
        return Written(self._stage.add([rows.encoded.rows]), rows.encoded.rejected)

    def write_files(self, values: pa.RecordBatch, ordinals: Sequence[range]) -> list[Written]:
        self._stage.add([_all_rows(self.encode(Rows(values)).encoded)])
        return [Written(len(rows)) for rows in ordinals]

    def write_all(self, encoded: Iterator[_Encoded]) -> int:
        return self._stage.add(map(_all_rows, encoded))

    def _invalid_json(self, rows: pa.RecordBatch) -> dict[int, str]:
        """Return the reason for each row that has a JSON column with something else in it."""
        faults = dict[int, str]()
        for column, values in zip(self._columns, rows.columns, strict=True):
            if column.kind is Kind.JSON:
                is_invalid = pc.invert(per_distinct(values, _is_json, pa.bool_()))
                for row in pc.indices_nonzero(is_invalid).to_pylist() if is_invalid.true_count else ():
                    faults.setdefault(row, misfit_reason(values, row, column, ""))
        return faults


def schema_for(columns: Sequence[Column], file_format: FileFormat) -> pa.Schema:
    def type_of(column: Column) -> pa.DataType:
        if column.kind is Kind.DECIMAL:
            return file_format.decimal_type(column)
        return _TYPES.get(column.kind) or arrow_number_type(column)

    return pa.schema((column.name, type_of(column)) for column in columns)


def _cast(values: pa.Array, wanted: pa.DataType) -> pa.Array:
    try:
        return values.cast(wanted)
    except pa.ArrowInvalid:  # a decimal fits, but is written with more zeros at its end than Arrow reads
        return pc.replace_substring_regex(values, r"(\.\d+?)0+$", r"\1").cast(wanted)


def _all_rows(encoded: _Encoded) -> pa.RecordBatch:
    if encoded.rejected:
        raise encoded.rejected[0]
    return encoded.rows


def _is_json(text: str) -> bool:
    try:
        _skip_json(text)
    except (ValueError, RecursionError):
        return False
    return True
