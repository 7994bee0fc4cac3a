"""Traces the rows that a transform gave back to their records."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate

import pyarrow as pa
from msgspec import Struct

from ladle.formats.base import Reject, RowLocations
from ladle.formats.parts import Part


class Filtered(Struct, frozen=True):
    """The locations of the rows that a batch transform left."""

    records: RowLocations
    rows: int
    origin: Callable[[int], int]

    def lines(self) -> pa.Array:
        return self.records.lines().take(pa.array(map(self.origin, range(self.rows)), pa.int64()))

    def line(self, row: int) -> int:
        return self.records.line(self.origin(row))

    def raw(self, row: int) -> str:
        return self.records.raw(self.origin(row))


class Expanded(Struct, frozen=True, dict=True):
    """The locations of the rows that a row transform gave."""

    records: RowLocations
    sizes: Sequence[int]
    """The number of rows that each record gave."""

    def lines(self) -> pa.Array:
        groups = pa.ListArray.from_arrays(self._starts, pa.nulls(self._starts[-1]))
        return self.records.lines().take(groups.value_parent_indices())

    def line(self, row: int) -> int:
        return self.records.line(self._origin(row))

    def raw(self, row: int) -> str:
        return self.records.raw(self._origin(row))

    def part(self, row: int) -> Part | None:
        record = self._origin(row)
        return Part(row - self._starts[record] + 1, self.sizes[record]) if self.sizes[record] > 1 else None

    def _origin(self, row: int) -> int:
        return bisect_right(self._starts, row) - 1

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate(self.sizes, initial=0))


def reject_row(locations: RowLocations, row: int, reason: str) -> Reject:
    """Return the reject of a row. If its record gave several, the reason starts with which of them it is."""
    part = locations.part(row) if isinstance(locations, Expanded) else None
    return Reject(locations.line(row), f"{part or ''}{reason}", locations.raw(row))
