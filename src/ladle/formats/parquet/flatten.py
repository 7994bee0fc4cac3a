"""Turns the fields of structs into columns. Lists and maps stay whole."""

from collections.abc import Iterator, Sequence
from itertools import islice

import pyarrow as pa

from ladle.errors import BadFile
from ladle.formats.arrow_values import is_variant
from ladle.formats.flattening import KEEP_WHOLE, Flattening, Path, clash, column_name
from ladle.schema.names import MAX_COLUMNS, fold, header_names


def no_rows(schema: pa.Schema) -> pa.RecordBatch:
    return pa.record_batch([pa.nulls(0, kind) for kind in schema.types], schema=schema)


def column_names(rules: Flattening | None, empty: pa.RecordBatch, source: str) -> list[str]:
    """Return the names of the columns that such a batch gives, or raise if they cannot be a table's."""
    paths = [path for path, _ in islice(leaves(rules, empty.schema.names, empty.columns), MAX_COLUMNS + 1)]
    firsts: dict[str, Path] = {}
    for path in paths:
        other = firsts.setdefault(fold(column_name(path)), path)
        if other is not path and max(len(path), len(other)) > 1:
            raise BadFile(f"{source} ", clash(path, other), ".")
    if len(paths) > MAX_COLUMNS:
        too_many = f"{source} has over {MAX_COLUMNS:,} paths, the most columns that ladle reads. To load it, "
        raise BadFile(too_many, KEEP_WHOLE, ".")
    return header_names(["_".join(path) for path in paths])


def leaves(
    rules: Flattening | None, names: Sequence[str], columns: Sequence[pa.Array], above: Path = ()
) -> Iterator[tuple[Path, pa.Array]]:
    """Yield each column with its path. Where a struct is null, so are its fields."""
    for name, values in zip(names, columns, strict=True):
        path = (*above, name)
        if rules and pa.types.is_struct(values.type) and not is_variant(values.type) and rules.opens(path):
            yield from leaves(rules, values.type.names, values.flatten(), path)
        else:
            yield path, values
