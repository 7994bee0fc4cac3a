"""Where many rows came from, all at once."""

from collections.abc import Iterable
from typing import Protocol, TypeGuard

import pyarrow as pa

from ladle.formats.base import Records, RowLocations
from ladle.read.converter import Batch
from ladle.units import KB

_SMALL_BYTES = 256 * KB
_TYPES = (pa.int64(), pa.string(), pa.string())


class _QuickLocations(RowLocations, Protocol):
    def raws(self) -> pa.Array:
        """Return each row's `raw`, much sooner than one by one."""


def _are_quick(locations: RowLocations) -> TypeGuard[_QuickLocations]:
    return hasattr(locations, "raws")


def first_raws(records: Records, rows: int) -> Iterable[str]:
    """Return the text of the first few rows' records."""
    is_small = 0 < len(records.rows) <= 4 * rows and records.rows.get_total_buffer_size() < _SMALL_BYTES
    if is_small and _are_quick(records.locations):
        return list(records.locations.raws()[:rows].to_pylist())
    return map(records.locations.raw, range(rows))


def blank_rejects(batch: Batch) -> list[pa.Array]:
    """Return `batch.reject(row, "")` of all rows, as the columns of lines, reasons and records."""
    if _are_quick(batch.locations):
        lines, raws = batch.locations.lines(), batch.locations.raws()
        if batch.origins is not None:
            lines, raws = lines.take(batch.origins), raws.take(batch.origins)
        return [lines, pa.repeat("", len(lines)), raws]
    rejects = [batch.reject(row, "") for row in range(len(batch.values))]
    return [pa.array([reject[at] for reject in rejects], kind) for at, kind in enumerate(_TYPES)]
