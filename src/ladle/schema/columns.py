"""Columns and tables as every database has them, and what sets the databases apart."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from ladle.schema.names import shorten

INT64 = range(-(2**63), 2**63)


class Kind(StrEnum):
    INTEGER = "integer"
    DECIMAL = "decimal"
    FLOAT = "float"
    BOOLEAN = "boolean"
    DATE = "date"
    TIMESTAMP = "timestamp"
    TIMESTAMPTZ = "timestamptz"
    JSON = "json"
    TEXT = "text"
    BINARY = "binary"
    OTHER = "other"
    """A type of the database's own, such as uuid. It gets text, and judges that itself."""


NUMBERS = frozenset((Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT))
DATETIMES = frozenset((Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ))
_STORED_FIELDS = (
    *("name", "kind", "declared", "integers", "single", "precision", "scale", "length", "labels", "bent"),
    *("defaulted", "required", "generated"),
)


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    declared: str = ""
    """The database's own name for the type; empty for a column that is yet to be made."""
    integers: range = INT64
    single: bool = False
    """A float of 32 bits."""
    precision: int | None = None
    scale: int | None = None
    """Digits after the point, of a decimal or of a timestamp's seconds."""
    length: int | None = None
    labels: Sequence[str] = ()
    """The values of its type, such as an enum, that look like words for NULL."""
    lossy_pattern: str = ""
    """A pattern for the values that the database would take, but change."""
    defaulted: bool = True
    """A row that is inserted without it may get something other than NULL."""
    required: bool = False
    """A row cannot be inserted without it."""
    generated: bool = False
    """A row cannot be inserted with it."""
    wider: Sequence["Column"] = field(default=(), compare=False)
    """Under `--widen`, the column in each type that it may get, narrowest first."""
    limit: str = field(default="", compare=False)
    """Under `--widen`, why it can get no wider than that."""

    @property
    def is_narrow(self) -> bool:
        """Whether it is a number that holds less than the widest of its kind."""
        return self.integers != INT64 or self.single or bool(self.precision)

    @property
    def widest(self) -> "Column":
        return self.wider[-1] if self.wider else self

    def __repr__(self) -> str:
        """Part of the stored format: a staged load resumes only while a digest of this stays the same."""
        return f"Column({', '.join(map('{}={!r}'.format, _STORED_FIELDS, vars(self).values()))})"


class Widened(NamedTuple):
    old: Column
    new: Column


DELETES = Column("_ladle_deletes", Kind.BOOLEAN)
"""The column that a batch gains under `--delete-when`: whether each record deletes its key."""


class Traits(NamedTuple):
    """What a database can hold."""

    name: str
    max_columns: int
    max_name_bytes: int = 1024
    reserved_names: Sequence[str] = ()
    """No column may be called so, even in quotes."""
    exact_decimals: bool = True
    """Otherwise a decimal is stored as a float, if it survives that."""
    max_decimal_digits: tuple[int, int] = (131072, 16383)
    """Before and after the point, in a new column."""
    free_decimals: bool = False
    """A decimal column with no precision holds any number, and takes one that is written with an exponent."""
    usual_scale: int | None = None
    """Where a decimal column needs a scale, a new one gets this unless a value needs more."""
    keeps_declared_types: bool = False
    """A new column gets the type that a file or a table declares, even a narrow integer or float."""
    native_datetimes: bool = True
    """Otherwise dates and timestamps are ISO text, with or without a zone in any column."""
    holds_nan: bool = True
    holds_infinity: bool = True
    holds_infinite_dates: bool = False
    holds_nul: bool = True

    def usable_name(self, name: str) -> str:
        return shorten(f"{name}_" if name in self.reserved_names else name, self.max_name_bytes)
