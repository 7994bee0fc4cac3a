"""Takes the DataFrames of pandas and polars apart, without importing either.

Their own conversion to Arrow changes a column of Python objects. A datetime among dates loses its time, a period
becomes its number, and polars gives an address in memory. So such a column is handed on as a list.
"""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ladle.schema.names import header_names

_PART_CELLS = 200_000
_NOT_FOR_ARROW = ("object", "period", "interval", "Sparse", "complex", "Object", "Int128", "UInt128")

Columns = dict[str, pa.Array | pa.ChunkedArray | list[Any]]


def is_frame(data: object) -> bool:
    return hasattr(type(data), "iloc") or hasattr(type(data), "iter_slices")


def frame_parts(frame: Any) -> Iterator[Columns]:
    """Yield the columns of one run of rows after another, and of an empty frame once."""
    step = max(1, _PART_CELLS // max(1, len(frame.columns)))
    if not hasattr(type(frame), "iloc"):
        for part in frame.iter_slices(step) if len(frame) else [frame]:
            yield {each.name: _polars_values(each) for each in part.get_columns()}
        return
    levels = _index_levels(frame)
    # The columns come first, to keep their names.
    names = header_names([*map(_name, frame.columns), *levels.values()])
    own, of_levels = names[: len(frame.columns)], names[len(frame.columns) :]
    for start in range(0, max(1, len(frame)), step):
        part = frame.iloc[start : start + step]
        columns = [*map(part.index.get_level_values, levels), *(column for _, column in part.items())]
        yield dict(zip([*of_levels, *own], map(_pandas_values, columns), strict=True))


def _index_levels(frame: Any) -> dict[int, str]:
    """Return the names of the index's levels by their number, but not of row numbers, nor of a copy of a column."""
    levels = {}
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name is None and values.dtype.kind not in "iu":
            levels[level] = "index" if frame.index.nlevels == 1 else f"level_{level}"
        elif name is not None and not any(
            own == name and values.array.equals(each.array) for own, each in frame.items()
        ):
            levels[level] = _name(name)
    return levels


def _name(label: object) -> str:
    return "_".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)


def _pandas_values(column: Any) -> pa.Array | pa.ChunkedArray | list[Any]:
    kind = column.dtype.categories.dtype if column.dtype.name == "category" else column.dtype
    if not kind.name.startswith(_NOT_FOR_ARROW):
        return pa.array(column)
    values = [None if is_missing else value for value, is_missing in zip(column, column.isna(), strict=True)]
    return pa.array(values, pa.string()) if set(map(type, values)) - {type(None)} == {str} else values


def _polars_values(column: Any) -> pa.ChunkedArray | list[Any]:
    return list(column) if str(column.dtype).startswith(_NOT_FOR_ARROW) else pa.chunked_array(column)
