"""Arrow's number types as columns, and back."""

import pyarrow as pa

from ladle.schema.columns import INT64, Column, Kind

_INTEGERS = {
    pa.int8(): range(-(2**7), 2**7),
    pa.uint8(): range(2**8),
    pa.int16(): range(-(2**15), 2**15),
    pa.uint16(): range(2**16),
    pa.int32(): range(-(2**31), 2**31),
    pa.uint32(): range(2**32),
    pa.int64(): INT64,
}
"""Narrowest first. A uint64 may not fit an integer column, so its values decide."""


def number_columns(schema: pa.Schema) -> dict[str, Column]:
    """Return a column for each field that is a number."""
    columns = {}
    for name, kind in zip(schema.names, schema.types, strict=True):
        if kind in (pa.float32(), pa.float64()):
            columns[name] = Column(name, Kind.FLOAT, str(kind), single=kind == pa.float32())
        elif pa.types.is_decimal(kind):
            columns[name] = Column(name, Kind.DECIMAL, str(kind), precision=kind.precision, scale=kind.scale)
        elif pa.types.is_integer(kind) and kind in _INTEGERS:
            columns[name] = Column(name, Kind.INTEGER, str(kind), integers=_INTEGERS[kind])
    return columns


def in_arrow_type(column: Column) -> Column:
    """Return a new integer or float column that holds all that this one's Arrow type does."""
    return Column("", column.kind, integers=_INTEGERS.get(arrow_number_type(column), INT64), single=column.single)


def arrow_number_type(column: Column) -> pa.DataType:
    """Return the narrowest type that holds all that an integer or a float column can."""
    if column.kind is Kind.FLOAT:
        return pa.float32() if column.single else pa.float64()
    return next(kind for kind, held in _INTEGERS.items() if column.integers[0] in held and column.integers[-1] in held)
