"""What a format knows about a column of strings, carried in the Arrow field's metadata."""

from enum import Enum

import pyarrow as pa


class Origin(Enum):
    WRITTEN = b""
    """Untyped text, as in CSV: the spelling tells the type."""
    LITERAL = b"literal"
    """The format types at least one value as a string, so a new column is text whatever it looks like."""
    CANONICAL = b"canonical"
    """Numbers, booleans or ISO dates that the format typed, as exact text. A point is always the decimal mark."""
    JSON = b"json"
    """Every value is a JSON object or array or, from a table's JSON column, any JSON text."""

    def field(self, name: str, *, of_cells: bool = False) -> pa.Field:
        """With `of_cells`, each value had a type of its own, as in a workbook."""
        return pa.field(name, pa.string(), metadata={b"ladle": self.value} | ({b"cells": b""} if of_cells else {}))

    @classmethod
    def of(cls, field: pa.Field) -> "Origin":
        return cls((field.metadata or {}).get(b"ladle", b""))


def is_of_cells(field: pa.Field) -> bool:
    return b"cells" in (field.metadata or {})
