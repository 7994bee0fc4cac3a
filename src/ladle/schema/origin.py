"""What a format knows about a column of strings, carried in the Arrow field's metadata."""

from enum import Enum

import pyarrow as pa

from ladle.schema.cells import as_bytes, every_byte


class Origin(Enum):
    WRITTEN = b""
    """Untyped text, as in CSV: the spelling tells the type."""
    LITERAL = b"literal"
    """The format types at least one value as a string, so a new column is text whatever it looks like."""
    CANONICAL = b"canonical"
    """Numbers, booleans or ISO dates that the format typed, as exact text. A point is always the decimal mark."""
    JSON = b"json"
    """Every value is a JSON object or array or, from a table's JSON column, any JSON text."""

    def field(self, name: str, like: pa.Field | None = None) -> pa.Field:
        """`like` is the field that the values were made from. All else that is known of that is kept."""
        known = like and like.metadata
        return pa.field(name, pa.string(), metadata={**(known or {}), b"ladle": self.value})

    @classmethod
    def of(cls, field: pa.Field) -> "Origin":
        return cls((field.metadata or {}).get(b"ladle", b""))


def of_cells(field: pa.Field) -> pa.Field:
    """Return the field marked as a workbook's, or that of an export of rejects: its dates stand among text, as ISO."""
    return field.with_metadata({**(field.metadata or {}), b"cells": b""})


def is_of_cells(field: pa.Field) -> bool:
    return b"cells" in (field.metadata or {})


def with_non_strings(field: pa.Field, mask: pa.Array) -> pa.Field:
    """Return the field with a mask of the values that the format typed, in a column that has strings too.

    It is for a transform, and holds only as long as no row is dropped or moved.
    """
    flags = as_bytes(mask.fill_null(False).cast(pa.uint8()))
    return field.with_metadata({**(field.metadata or {}), b"non-strings": flags})


def non_strings(field: pa.Field) -> pa.Array | None:
    flags = (field.metadata or {}).get(b"non-strings")
    return None if flags is None else every_byte(flags).cast(pa.bool_())


def with_own_nulls(field: pa.Field) -> pa.Field:
    """Return the field marked as a table's typed column, where `NA` or `NaN` is a value and no word for NULL."""
    return field.with_metadata({**(field.metadata or {}), b"nulls": b""})


def has_own_nulls(field: pa.Field) -> bool:
    return b"nulls" in (field.metadata or {})
