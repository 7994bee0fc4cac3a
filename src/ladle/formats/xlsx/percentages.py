"""A cell that shows 12% holds 0.12, which the spelling `percent` must not divide a second time."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from ladle.formats.xlsx.numbers import Kind
from ladle.options import Options
from ladle.schema.cells import keep
from ladle.schema.names import loosely
from ladle.schema.numbers import POINT, as_plain, shifted
from ladle.spellings import PERCENT, split_type


def with_percentages_as_numbers(rows: pa.RecordBatch, names: Mapping[int, str], options: Options) -> pa.RecordBatch:
    """Return the rows with each such cell as a plain number: 12 in a column of that spelling, and else 0.12."""
    cells = rows["cells"]
    columns, texts, kinds = cells.values.flatten()
    if not (is_percent := pc.equal(kinds, Kind.PERCENT.value)).true_count:
        return rows
    if spelled := _spelled_columns(names, options):
        fractions = keep(texts, pc.and_(is_percent, pc.is_in(columns, pa.array(spelled, pa.int64()))))
        texts = pc.coalesce(shifted(as_plain(fractions, POINT), 2), texts)
    fields = [columns, texts, pc.if_else(is_percent, Kind.NUMBER.value, kinds)]
    changed = pa.ListArray.from_arrays(cells.offsets, pa.StructArray.from_arrays(fields, type=cells.type.value_type))
    return rows.set_column(rows.schema.get_field_index("cells"), "cells", changed)


def _spelled_columns(names: Mapping[int, str], options: Options) -> list[int]:
    spelled = {loosely(name) for name, word in options.type.items() if split_type(word)[1] == PERCENT}
    spelled |= {loosely(old) for old, new in options.rename.items() if loosely(new) in spelled}
    return [column for column, name in names.items() if loosely(name) in spelled]
