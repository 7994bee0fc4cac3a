"""Grows a Parquet file for a rehearsal, with its own schema and codec."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ladle.formats.base import Reader
from ladle.formats.flattening import Flattening, Path
from ladle.formats.growth import Copier, as_bytes
from ladle.formats.growth.keys import Numbered, Series
from ladle.formats.parquet.flatten import column_names, leaves, no_rows
from ladle.units import MB

_BATCH_BYTES = 4 * MB
_MAX_GROUP_BYTES = 64 * MB  # a row group is built in memory
_USUAL_GROUP_ROWS = 2**20
_CODECS = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}


class ParquetCopier(Copier[Reader]):
    def prepare(self, reader: Reader) -> None:
        with self.content.file() as stream:
            file = pq.ParquetFile(stream)
            self._metadata, self._schema = file.metadata, file.schema_arrow
        rules = Flattening(reader.options) if reader.options.flatten else None
        empty = no_rows(self._schema)
        paths = (path for path, _ in leaves(rules, empty.schema.names, empty.columns))
        named = zip(paths, column_names(rules, empty, self.content.name), strict=True)
        self._series = {path: self.keys[name] for path, name in named if name in self.keys}
        self._batch_rows = 256  # until the width of a row is known
        for batch in self._batches():
            self.rows += len(batch)
            self.data_bytes += batch.nbytes
            for path, values in leaves(rules, batch.schema.names, batch.columns):
                for value in as_bytes(values) if path in self._series else ():
                    self._series[path].format_of(value)
        self._batch_rows = self._rows_in(_BATCH_BYTES)

    def write(self, times: int, out: BinaryIO) -> None:
        first, schema = self._metadata.row_group(0), self._schema_for(times)
        # A single group says only that the file is smaller than its writer's groups.
        usual = first.num_rows if self._metadata.num_row_groups > 1 else max(first.num_rows, _USUAL_GROUP_ROWS)
        group_rows = max(1, min(usual, self._rows_in(_MAX_GROUP_BYTES)))
        codec = first.column(0).compression
        with pq.ParquetWriter(out, schema, compression=_CODECS.get(codec, codec)) as writer:
            waiting = schema.empty_table()
            for batch in self._copies(times, schema):
                waiting = pa.concat_tables([waiting, pa.table(batch)])
                if whole := len(waiting) - len(waiting) % group_rows:
                    writer.write_table(waiting[:whole], group_rows)
                    waiting = waiting[whole:]
            if len(waiting):
                writer.write_table(waiting, group_rows)

    def _copies(self, times: int, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        for batch in self._batches():
            yield batch.cast(schema)
        number, at_once = 0, max(1, self._batch_rows // self.rows)  # a tiny file is copied many times in one batch
        for done in range(1, times, at_once):
            for batch in self._batches():
                if at_once > 1:
                    batch = batch.take(pa.array(list(range(len(batch))) * min(at_once, times - done)))
                for path, series in self._series.items():
                    batch = _changed(batch, path, partial(_renewed, series=series, first=number))
                yield batch.cast(schema)
                number += len(batch)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        with self.content.file() as stream:
            file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=MB)
            yield from file.iter_batches(self._batch_rows, use_threads=False)

    def _rows_in(self, size: int) -> int:
        return max(1, size * self.rows // max(1, self.data_bytes))

    def _schema_for(self, times: int) -> pa.Schema:
        """Return the schema, with each key's type widened if its new values need that."""
        empty = no_rows(self._schema)
        for path, series in self._series.items():
            empty = _changed(empty, path, partial(_widened, series=series, rows=times * self.rows))
        return empty.schema.with_metadata(self._schema.metadata or {})


def _changed(rows: pa.RecordBatch, path: Path, change: Callable[[pa.Array], pa.Array]) -> pa.RecordBatch:
    """Return the rows with other values in one column, which may be the field of a struct."""

    def changed(values: pa.Array, path: Path) -> pa.Array:
        if not path:
            return change(values)
        columns, at = list(map(values.field, range(values.type.num_fields))), values.type.names.index(path[0])
        columns[at] = changed(columns[at], path[1:])
        fields = [field.with_type(column.type) for field, column in zip(values.type, columns, strict=True)]
        return pa.StructArray.from_arrays(columns, fields=fields, mask=values.is_null())

    return pa.RecordBatch.from_struct_array(changed(rows.to_struct_array(), path))


def _widened(column: pa.Array, series: Series, rows: int) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return column.dictionary_decode()
    if pa.types.is_integer(column.type) and isinstance(series, Numbered):
        return column.cast(pa.int64()) if column.type.bit_width <= min(32, series[rows].bit_length()) else column
    return column


def _renewed(column: pa.Array, series: Series, first: int) -> pa.Array:
    if pa.types.is_integer(column.type) and isinstance(series, Numbered) and series[first + len(column)] < 2**63:
        return pc.if_else(column.is_null(), None, pa.arange(series[first], series[first + len(column)]))
    patterns = ((value, series.format_of(value)) for value in as_bytes(column))
    values = [pattern % series[number] if pattern else value for number, (value, pattern) in enumerate(patterns, first)]
    return pc.if_else(column.is_null(), None, pa.array(values, pa.string()))
