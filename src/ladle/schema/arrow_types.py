"""Arrow's types as columns, and back."""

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
_KINDS = {
    pa.types.is_integer: Kind.INTEGER,
    pa.types.is_floating: Kind.FLOAT,
    pa.types.is_decimal: Kind.DECIMAL,
    pa.types.is_boolean: Kind.BOOLEAN,
    pa.types.is_date: Kind.DATE,
    pa.types.is_binary: Kind.BINARY,
    pa.types.is_nested: Kind.JSON,
}


def kind_of(arrow_type: pa.DataType) -> Kind | None:
    """Return the kind of such values, or None if they are loaded as text."""
    if pa.types.is_timestamp(arrow_type):
        return Kind.TIMESTAMPTZ if arrow_type.tz else Kind.TIMESTAMP
    return next((kind for is_it, kind in _KINDS.items() if is_it(arrow_type)), None)


def columns_of(schema: pa.Schema) -> dict[str, Column]:
    """Return a column for each field that is not text, with its size if it is a number."""
    columns = {}
    for name, given in zip(schema.names, schema.types, strict=True):
        if (kind := kind_of(given)) is Kind.DECIMAL:
            columns[name] = Column(name, kind, str(given), precision=given.precision, scale=given.scale)
        elif kind:
            integers = _INTEGERS.get(given, INT64) if kind is Kind.INTEGER else INT64
            columns[name] = Column(name, kind, str(given), integers, single=given == pa.float32())
    return columns


def in_arrow_type(column: Column) -> Column:
    """Return a new integer or float column that holds all that this one's Arrow type does."""
    return Column("", column.kind, integers=_INTEGERS.get(arrow_number_type(column), INT64), single=column.single)


def arrow_number_type(column: Column) -> pa.DataType:
    """Return the narrowest type that holds all that an integer or a float column can."""
    if column.kind is Kind.FLOAT:
        return pa.float32() if column.single else pa.float64()
    return next(kind for kind, held in _INTEGERS.items() if column.integers[0] in held and column.integers[-1] in held)
