"""Where the rows of an Arrow batch came from: their numbers, and each as a JSON object."""

import pyarrow as pa

from ladle.formats.arrow_values import to_json

_JSON_ROWS = 128
"""Rows that are converted to JSON at once, which costs little more than one row."""


class BatchLocations:
    def __init__(self, rows: pa.RecordBatch, first_row: int, *, is_flattened: bool = False) -> None:
        self.rows, self.first_row, self._is_flattened = rows, first_row, is_flattened
        self._spelled: tuple[int, pa.Array] = (-1, None)

    def lines(self) -> pa.Array:
        return pa.arange(self.first_row, self.first_row + self.rows.num_rows)

    def line(self, row: int) -> int:
        return self.first_row + row

    def raws(self) -> pa.Array:
        return self._as_json(self.rows)

    def raw(self, row: int) -> str:
        wanted, (start, texts) = row - row % _JSON_ROWS, self._spelled
        if start != wanted:
            texts = self._as_json(self.rows.slice(wanted, _JSON_ROWS))
            self._spelled = (wanted, texts)
        return str(texts[row - wanted].as_py())

    def _as_json(self, rows: pa.RecordBatch) -> pa.Array:
        if self._is_flattened:  # an object that stayed whole becomes a string, or loading a reject would flatten it
            columns = [to_json(values) if _holds_objects(values.type) else values for values in rows.columns]
            rows = pa.record_batch(columns, names=rows.schema.names)
        return to_json(rows.to_struct_array())


def _holds_objects(kind: pa.DataType) -> bool:
    return pa.types.is_map(kind) or pa.types.is_struct(kind) or isinstance(kind, pa.JsonType)
