"""SQLite's types, and what a declared type means for the values that a column should get."""

import re

from ladle.destinations.sql.dialect import SqlDialect, type_sizes
from ladle.schema.columns import DATETIMES, Column, Kind, Traits

TYPES = {
    Kind.INTEGER: "INTEGER",
    Kind.DECIMAL: "REAL",
    Kind.FLOAT: "REAL",
    Kind.BOOLEAN: "BOOLEAN",
    Kind.DATE: "DATE",
    Kind.TIMESTAMP: "TIMESTAMP",
    Kind.TIMESTAMPTZ: "TIMESTAMPTZ",
    Kind.JSON: "TEXT",
    Kind.TEXT: "TEXT",
    Kind.BINARY: "BLOB",
}
STRICT_TYPES = {Kind.BOOLEAN: "INTEGER", **dict.fromkeys(DATETIMES, "TEXT")}
"""The types for a STRICT table, where it does not take the usual name."""
# In the order of SQLite's rules for affinity, with the names that it lumps together as NUMERIC told apart.
_KINDS = (
    ("INTERVAL|POINT", Kind.OTHER),
    ("INT", Kind.INTEGER),
    ("CHAR|CLOB|TEXT|^$|^ANY$", Kind.TEXT),
    ("BLOB", Kind.BINARY),
    ("REAL|FLOA|DOUB", Kind.FLOAT),
    ("BOOL", Kind.BOOLEAN),
    ("TIMESTAMPTZ|WITH TIME ZONE", Kind.TIMESTAMPTZ),
    ("TIMESTAMP|DATETIME", Kind.TIMESTAMP),
    ("DATE", Kind.DATE),
    ("NUM|DEC|MONEY", Kind.DECIMAL),
    ("STRING", Kind.TEXT),
    ("", Kind.OTHER),
)
# In a column of a type that it does not know, SQLite turns text into a number wherever it can.
_NUMBER = r"(?:\d+\.?\d*|\.\d+)"
_RESPELLED = rf"\s*(?:\+{_NUMBER}|[-+]?{_NUMBER}[eE][-+]?\d+|-?(?:0\d+\.?\d*|\d*\.\d*0|\d{{19,}}|\d*\.\d{{12,}}))\s*"


class SQLiteDialect(SqlDialect):
    traits = Traits("SQLite", max_columns=1999, exact_decimals=False, native_datetimes=False, holds_nan=False)
    types = TYPES
    serial_type = "integer primary key autoincrement"
    has_anti_join = False
    has_partial_indexes = True


def commented_types(definition: str) -> dict[str, str]:
    """Return, by quoted name, the types that ladle meant for the columns that it added to a STRICT table."""
    types = "|".join(TYPES[kind] for kind in STRICT_TYPES)
    found = re.findall(rf'("(?:[^"]|"")+")(?: /\* ({types}) \*/)?', definition)
    return {name: meant for name, meant in found if meant}


def parse_column(name: str, declared: str, *, defaulted: bool, required: bool, generated: bool) -> Column:
    kind = next(kind for pattern, kind in _KINDS if re.search(pattern, declared, re.IGNORECASE))
    first, second = type_sizes(declared)
    if kind is Kind.DECIMAL and first and not second:  # whole numbers, which SQLite holds exactly as integers
        bound = min(10**first, 2**63)
        return Column(name, Kind.INTEGER, declared, range(1 - bound, bound), required=required, generated=generated)
    return Column(
        name,
        kind,
        declared or "untyped",
        precision=first if kind is Kind.DECIMAL else None,
        scale=second if kind is Kind.DECIMAL else None,
        length=first if kind is Kind.TEXT else None,
        lossy_pattern=_RESPELLED if kind is Kind.OTHER or declared.upper() == "STRING" else "",
        defaulted=defaulted,
        required=required,
        generated=generated,
    )
