"""Parquet, in batches sized by what the rows take once decoded. A cursor counts rows."""

import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial, reduce
from io import SEEK_END
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ladle.errors import BadFile
from ladle.formats.arrow_locations import BatchLocations
from ladle.formats.arrow_values import is_variant, spell_intervals, to_column
from ladle.formats.base import RAISE_MAX_RECORD, Chunk, Content, Cursor, Reader, Records
from ladle.formats.flattening import Flattening
from ladle.formats.parquet.column_groups import needs_nanoseconds, read_row_group
from ladle.formats.parquet.flatten import column_names, leaves, no_rows
from ladle.formats.parquet.footer import column_chunks
from ladle.formats.parquet.plan import Plan, Planner
from ladle.formats.parquet.read_ahead import BUFFER_BYTES, LimitedReadAhead
from ladle.formats.spool import spooling
from ladle.messages import Value, Way
from ladle.options import Options
from ladle.schema.arrow_types import columns_of
from ladle.schema.names import MAX_COLUMNS, fold
from ladle.units import MB, counted, format_size

_BYTES_PER_ARRAY = 500
_KEPT_PLANS = 2
"""Planning reads a row group's pages. The largest group and the first are each asked for more than once."""
_BORDER_OF_FILES = b"PAR1PAR1\x15"
_FOOTER_GROWTH = 10
"""The footer describes every column of every row group, and takes about this many times its size once parsed."""


class ParquetReader(Reader):
    name = "parquet"
    streamed = False
    fixed_columns = True

    def __init__(self, content: Content, options: Options) -> None:
        super().__init__(content, options)
        self._plans: dict[int, Plan] = {}
        with content.file() as file, self._reading():
            footer_bytes = self._footer_bytes(file)
            self.metadata = pq.read_metadata(file)
            parquet = self._open(file)
            self.schema = parquet.schema_arrow
            if not 0 < len(self.schema) <= MAX_COLUMNS:
                raise BadFile(
                    f"{content.name} has {len(self.schema):,} columns, and ladle reads from 1 to {MAX_COLUMNS:,}. "
                    "Export the columns that you need."
                )
            self.intervals = {leaf.path for leaf in parquet.schema if leaf.converted_type == "INTERVAL"}
            self._flattening, empty = Flattening(options) if options.flatten else None, no_rows(self.schema)
            self.names = column_names(self._flattening, empty, content.name)
            self._refuse_variants(flat := self._flat(empty).schema)
            self.declared = columns_of(flat)
            groups = [self.metadata.row_group(number) for number in range(self.metadata.num_row_groups)]
            self.group_rows = [group.num_rows for group in groups]
            self.length = sum(self.group_rows)
            self.overhead_bytes = footer_bytes
            if groups:
                self._refuse_joined(file)
                largest = max(range(len(groups)), key=lambda number: groups[number].total_byte_size)
                self.overhead_bytes += self._plan(Planner(file, parquet, content.name, options), largest).held

    def chunks(self, stream: BinaryIO, start: Cursor, batch_bytes: int) -> Iterator[Chunk]:
        done, size = start.offset, 0.0
        batches: list[pa.RecordBatch] = []
        if not self.length and not start.offset:
            yield self._chunk([no_rows(self.schema)], 0)
        with self._reading():
            for batch, weight in self._batches(stream, start.offset, batch_bytes):
                if batches and batch.schema != batches[0].schema:  # a row group's timestamps need another unit
                    yield self._chunk(batches, done)
                    batches, size = [], 0
                batches.append(batch)
                done, size = done + batch.num_rows, size + weight
                if size + weight > batch_bytes or done == self.length:
                    yield self._chunk(batches, done)
                    batches, size = [], 0
            if done != self.length:
                raise ValueError(f"it holds {done:,} of the {self.length:,} rows that its footer counts")

    def describe(self) -> Mapping[str, str]:
        return {
            "rows": f"{self.length:,} in {counted(len(self.group_rows), 'row group')}",
            "written by": self.metadata.created_by or "unknown",
        }

    def _footer_bytes(self, file: BinaryIO) -> int:
        size = file.seek(0, SEEK_END)
        file.seek(max(0, size - 8))
        tail = file.read(8)
        if not tail.endswith(b"PAR1"):
            raise BadFile(
                f"{self.content.name} is {'cut short, encrypted or not Parquet' if size else 'empty'}: it does not end "
                "as a Parquet file does. Fetch or export it again, or name its ",
                Way("format"),
                ".",
            )
        needed = _FOOTER_GROWTH * min(size, int.from_bytes(tail[:4], "little"))
        if 4 * needed > self.options.memory:
            raise BadFile(
                f"{self.content.name} has so many row groups or columns that their list takes {format_size(needed)}. "
                "Give ",
                Way("memory", f"{4 * needed // MB + 1}MB"),
                ", or write the file with larger row groups.",
            )
        return needed

    def _refuse_joined(self, file: BinaryIO) -> None:
        """Refuse concatenated files. The last one's footer may fit the first one's rows, and so hide the rest."""
        rows_end = max(chunk.end for chunk in column_chunks(file, self.metadata, len(self.group_rows) - 1))
        for start in range(rows_end, file.seek(0, SEEK_END), MB):
            file.seek(start)
            if _BORDER_OF_FILES in file.read(MB + len(_BORDER_OF_FILES)):
                raise BadFile(f"{self.content.name} is several Parquet files joined into one. Load each by itself.")

    def _refuse_variants(self, schema: pa.Schema) -> None:
        excluded = set(map(fold, self.options.exclude))
        for name, kind in zip(schema.names, schema.types, strict=True):
            if is_variant(kind) and fold(name) not in excluded:
                raise BadFile(
                    "Column ",
                    Value(f"“{name}”"),
                    f" of {self.content.name} is a VARIANT, which ladle cannot decode. "
                    "Export it as JSON, or leave it out with ",
                    Way("exclude"),
                    ".",
                )

    def _open(self, file: BinaryIO | LimitedReadAhead, int96_unit: str = "us") -> pq.ParquetFile:
        return pq.ParquetFile(
            file,
            metadata=self.metadata,
            pre_buffer=False,
            buffer_size=BUFFER_BYTES,
            page_checksum_verification=True,
            arrow_extensions_enabled=True,
            coerce_int96_timestamp_unit=int96_unit,
        )

    def _batches(self, file: BinaryIO, skip: int, batch_bytes: int) -> Iterator[tuple[pa.RecordBatch, float]]:
        """Yield each batch with the memory that it will take in a chunk."""
        limited = LimitedReadAhead(file)
        parquet, in_nanos = self._open(limited), self._open(limited, "ns")
        planner = Planner(file, parquet, self.content.name, self.options)
        for group, rows in enumerate(self.group_rows):
            if skip < rows:
                plan = self._plan(planner, group)
                limited.read_limits = plan.read_limits
                step = max(1, int(batch_bytes / plan.most_row_bytes))
                exact = in_nanos if needs_nanoseconds(parquet, in_nanos, group) else parquet
                for batch in read_row_group(exact, group, plan.column_groups, step, range(skip, rows)):
                    values = max(batch.get_total_buffer_size(), batch.num_rows * plan.least_row_bytes)
                    yield batch, values + _BYTES_PER_ARRAY * batch.num_columns
            skip = max(0, skip - rows)

    def _plan(self, planner: Planner, group: int) -> Plan:
        plan = self._plans.get(group) or planner.plan(group)
        if len(self._plans) < _KEPT_PLANS:
            self._plans[group] = plan
        return plan

    def _chunk(self, batches: list[pa.RecordBatch], end: int) -> Chunk:
        size = sum(batch.nbytes for batch in batches)
        return Chunk(Cursor(end, end + 1), partial(self._parse, batches, end), size=size)

    def _parse(self, batches: list[pa.RecordBatch], end: int) -> Records:
        batch = self._flat(pa.concat_batches(batches) if len(batches) > 1 else batches[0])
        with self._reading():
            fields, columns = zip(*map(to_column, self.names, batch.columns), strict=True)
        rows = pa.record_batch(list(columns), schema=pa.schema(fields))
        locations = BatchLocations(batch, end - batch.num_rows + 1, is_flattened=bool(self._flattening))
        if rows.nbytes > self.options.max_record:
            self._check_sizes(rows, locations.first_row)
        return Records(rows, locations)

    def _flat(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Return the batch with the columns that it gives, under their names."""
        found = leaves(self._flattening, batch.schema.names, batch.columns)
        columns = [spell_intervals(values) if ".".join(path) in self.intervals else values for path, values in found]
        return pa.record_batch(columns, names=self.names)

    def _check_sizes(self, rows: pa.RecordBatch, first_row: int) -> None:
        long = [column for column in rows.columns if column.type in (pa.string(), pa.binary())]
        sizes = reduce(pc.add, [pc.binary_length(column).fill_null(0) for column in long], pa.repeat(0, rows.num_rows))
        if (row := pc.index(pc.greater(sizes, self.options.max_record), True).as_py()) >= 0:
            place, limit = f"Row {first_row + row} of {self.content.name}", format_size(self.options.max_record)
            raise BadFile(f"{place} is larger than {limit}. ", RAISE_MAX_RECORD, ".")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with spooling(self.content.name):
                yield
        except (pa.ArrowException, OSError, ValueError, LookupError, TypeError, OverflowError, struct.error) as error:
            if isinstance(error, MemoryError):
                raise
            cause = " ".join(str(error).split())[:200].rstrip(".")
            raise BadFile(
                f"{self.content.name} cannot be read as Parquet: ", Value(cause), ". Fetch or export it again."
            ) from None
