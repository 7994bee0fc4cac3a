"""DuckDB's types, and what a declared type means for the values that a column should get."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ladle.destinations.base import TableName
from ladle.destinations.sql.dialect import SqlDialect, Target, split_name, type_sizes
from ladle.schema.cells import NULL_WORDS
from ladle.schema.columns import Column, Kind, Traits
from ladle.schema.names import MAX_COLUMNS

CAST_KINDS = (Kind.JSON, Kind.OTHER)
"""These are sent as text, and only DuckDB's cast can tell whether a value is valid."""
WIDEST_DECIMAL = (38, 18)
TYPES = {
    Kind.INTEGER: "BIGINT",
    Kind.DECIMAL: f"DECIMAL{WIDEST_DECIMAL}",
    Kind.FLOAT: "DOUBLE",
    Kind.BOOLEAN: "BOOLEAN",
    Kind.DATE: "DATE",
    Kind.TIMESTAMP: "TIMESTAMP",
    Kind.TIMESTAMPTZ: "TIMESTAMP WITH TIME ZONE",
    Kind.JSON: "JSON",
    Kind.TEXT: "VARCHAR",
    Kind.BINARY: "BLOB",
}
_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32}
_COLUMNS_BY_TYPE = {
    **{declared: Column("", kind) for kind, declared in TYPES.items() if kind is not Kind.DECIMAL},
    **{name: Column("", Kind.INTEGER, integers=range(-(2**n) // 2, 2**n // 2)) for name, n in _BITS.items()},
    **{f"U{name}": Column("", Kind.INTEGER, integers=range(2**n)) for name, n in _BITS.items()},
    **dict.fromkeys(("UBIGINT", "HUGEINT", "UHUGEINT"), Column("", Kind.DECIMAL, precision=38, scale=0)),
    **{f"TIMESTAMP_{unit}": Column("", Kind.TIMESTAMP, scale=n) for unit, n in (("S", 0), ("MS", 3), ("NS", 9))},
    "FLOAT": Column("", Kind.FLOAT, single=True),
}


@dataclass(frozen=True)
class DuckDBDialect(SqlDialect):
    database: str = ""
    """The name that DuckDB gives the open file."""

    traits = Traits("DuckDB", MAX_COLUMNS, max_decimal_digits=(20, 18), usual_scale=9, holds_infinite_dates=True)
    types = TYPES
    serial_type = "bigint default nextval('_ladle_reject_ids')"

    def quote(self, name: str | TableName) -> str:
        if isinstance(name, TableName) and name.schema and name.schema.lower() == self.database.lower():
            return f"{self.quote(self.database)}.{super().quote(name)}"  # or the schema's name would be ambiguous
        return super().quote(name)

    def table_in_new_database(self, name: str) -> TableName:
        schema, table = split_name(name)
        return TableName(table if (schema or "main").lower() == "main" else name)

    def upsert_clause(self, target: Target, updated: Sequence[Column]) -> str:
        # To set a key, even to itself, is to delete the row, which another table's foreign key may forbid.
        return super().upsert_clause(target, updated) if updated else " on conflict do nothing"


def parse_column(name: str, declared: str) -> Column:
    if declared.startswith("DECIMAL(") and declared.endswith(")"):
        precision, scale = type_sizes(declared)
        return Column(name, Kind.DECIMAL, declared, precision=precision, scale=scale)
    labels = tuple(word for word in NULL_WORDS if declared.startswith("ENUM") and f"'{word}'" in declared)
    return replace(_COLUMNS_BY_TYPE.get(declared, Column("", Kind.OTHER)), name=name, declared=declared, labels=labels)
