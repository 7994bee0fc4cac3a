"""Where all of a batch's rows came from, for a writer that may reject them after their text is gone."""

from typing import Protocol, runtime_checkable

import pyarrow as pa

from ladle.read.converter import Batch

_TYPES = (pa.int64(), pa.string(), pa.string())


@runtime_checkable
class _QuickLocations(Protocol):
    def lines(self) -> pa.Array: ...

    def raws(self) -> pa.Array:
        """Return each row's `raw`, much sooner than one by one."""


def blank_rejects(batch: Batch) -> list[pa.Array]:
    """Return `batch.reject(row, "")` of all rows, as the columns of lines, reasons and records."""
    if isinstance(batch.locations, _QuickLocations):
        lines, raws = batch.locations.lines(), batch.locations.raws()
        if batch.origins is not None:
            lines, raws = lines.take(batch.origins), raws.take(batch.origins)
        return [lines, pa.repeat("", len(lines)), raws]
    rejects = [batch.reject(row, "") for row in range(len(batch.values))]
    return [pa.array([reject[at] for reject in rejects], kind) for at, kind in enumerate(_TYPES)]
