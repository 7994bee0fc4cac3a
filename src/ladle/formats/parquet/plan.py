"""How to read a row group within memory: how many rows at a time, and which columns together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import BinaryIO

import pyarrow.parquet as pq

from ladle.errors import BadFile
from ladle.formats.base import RAISE_MAX_RECORD
from ladle.formats.parquet.footer import column_chunks
from ladle.formats.parquet.pages import ColumnChunk
from ladle.formats.parquet.read_ahead import BUFFER_BYTES, LIMIT_SPACING
from ladle.messages import Message, Option, Value, Way
from ladle.options import Options
from ladle.units import KB, MB, format_size

BYTES_PER_CELL = 8
_REST_OF_LADLE = 160 * MB
_NESTED_GROWTH = 3
"""A nested value is held as levels, as values and then as JSON."""


@dataclass
class Footprint:
    """The memory that one leaf column of one row group takes."""

    held: int = BUFFER_BYTES
    """Bytes held while it is read: its dictionary, and its largest page before and after unpacking."""
    least: float = 0
    """Bytes of an average row, not counting its strings."""
    most: float = 0
    """An upper bound on the bytes per row in its heaviest run of rows."""
    largest_row: float = 0
    """A lower bound on the bytes of its largest row."""
    read_limits: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
    column_groups: list[list[int]]
    """Groups of leaf columns that fit in memory together."""
    read_limits: Sequence[int]
    held: int
    least_row_bytes: float
    most_row_bytes: float


class Planner:
    def __init__(self, file: BinaryIO, parquet: pq.ParquetFile, name: str, options: Options) -> None:
        self.file, self.parquet, self.name, self.options = file, parquet, name, options
        paths = parquet.reader.column_paths
        self.columns = [(top, list(leaves)) for top, leaves in groupby(range(len(paths)), lambda leaf: paths[leaf][0])]
        self.nested = [len(path) > 1 for path in paths]
        self.max_held = max(options.memory - _REST_OF_LADLE, options.memory // 4)

    def plan(self, group: int) -> Plan:
        column_groups: list[list[int]] = []
        read_limits: list[int] = []
        held, group_held, least, most = 0, 0, 0.0, 0.0
        chunks = column_chunks(self.file, self.parquet.metadata, group)
        rows = self.parquet.metadata.row_group(group).num_rows
        for column, leaves in self.columns:
            footprints = [self._measure(chunks[leaf], rows, self.nested[leaf]) for leaf in leaves]
            self._check(column, group, footprints)
            column_held = sum(footprint.held for footprint in footprints)
            if not column_groups or group_held + column_held > self.options.memory // 8:
                column_groups.append([])
                group_held = 0
            column_groups[-1] += leaves
            group_held += column_held
            held = max(held, group_held)
            least += sum(footprint.least for footprint in footprints)
            most += sum(footprint.most for footprint in footprints)
            read_limits += (limit for footprint in footprints for limit in footprint.read_limits)
        return Plan(column_groups, sorted(read_limits), held, max(1, least), max(1, most))

    def _check(self, column: str, group: int, footprints: list[Footprint]) -> None:
        place = Message("Column ", Value(f"“{column}”"), f" in row group {group + 1} of {self.name}")
        if max(footprint.largest_row for footprint in footprints) > self.options.max_record:
            limit = format_size(self.options.max_record)
            raise BadFile(place, f" has a value larger than {limit}. ", RAISE_MAX_RECORD, ".")
        if (held := sum(footprint.held for footprint in footprints)) > self.max_held:
            raise BadFile(
                place,
                f" is stored in pages that take {format_size(held)} to read. Give ",
                Way("memory", f"{(held + _REST_OF_LADLE) // MB + 1}MB"),
                " (and ",
                Option("max_record"),
                ", if single values are that large), or write the file with smaller pages or row groups.",
            )

    def _measure(self, column_chunk: ColumnChunk, group_rows: int, is_nested: bool) -> Footprint:
        column, footprint = column_chunk.column, Footprint()
        fixed = max(BYTES_PER_CELL, column.length)
        dictionary = largest_page = shortest_entry = longest_entry = open_row = 0
        limit = column_chunk.start
        read_ahead = BUFFER_BYTES + min(2 * LIMIT_SPACING, column_chunk.metadata.total_compressed_size)
        longest, values_per_row = 0.0, column_chunk.metadata.num_values / max(1, group_rows)
        most_values = values_per_row
        for page in column_chunk.pages():
            if page.is_dictionary:
                dictionary = page.size + 2 * BYTES_PER_CELL * page.values
            largest_page = max(largest_page, page.size + page.stored_bytes)
            footprint.held = read_ahead + dictionary + largest_page
            if limit + LIMIT_SPACING < page.end < column_chunk.end - LIMIT_SPACING:
                footprint.read_limits.append(limit := page.end)
            if column.physical_type == "BYTE_ARRAY" and not page.refers_to_dictionary:
                average = page.size / max(1, page.values)
                footprint.largest_row = max(footprint.largest_row, average - KB)
                longest = max(longest, average)
            if footprint.held > self.max_held:
                return footprint
            if column.physical_type == "BYTE_ARRAY" and page.is_dictionary:
                shortest_entry, longest_entry = column_chunk.entry_lengths(page)
            elif column.physical_type == "BYTE_ARRAY" and page.repeats_prefixes:
                longest = max(longest, average + column_chunk.longest_prefix(page))
            if column.max_repetition_level and not page.is_dictionary:
                for values, rows in column_chunk.level_runs(page):
                    most_values = max(most_values, open_row + values / max(1, rows))
                    open_row = 0 if rows else open_row + values
        footprint.largest_row = max(footprint.largest_row, most_values * (fixed + shortest_entry))
        growth, key = (_NESTED_GROWTH, len(column.path)) if is_nested else (1, 0)
        footprint.least = values_per_row * (growth * fixed + key)
        footprint.most = most_values * (growth * (fixed + max(longest, longest_entry)) + key)
        return footprint
