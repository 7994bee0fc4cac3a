"""PostgreSQL's types, and what a declared type means for the values that a column should get."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ladle.destinations.base import TableName
from ladle.destinations.sql.dialect import SqlDialect, type_sizes
from ladle.schema.cells import NULL_WORDS
from ladle.schema.columns import INT64, Column, Kind, Traits

MAX_NAME_BYTES = 63
TYPES = {
    Kind.INTEGER: "bigint",
    Kind.DECIMAL: "numeric",
    Kind.FLOAT: "double precision",
    Kind.BOOLEAN: "boolean",
    Kind.DATE: "date",
    Kind.TIMESTAMP: "timestamp",
    Kind.TIMESTAMPTZ: "timestamptz",
    Kind.JSON: "jsonb",
    Kind.TEXT: "text",
    Kind.BINARY: "bytea",
}
_KINDS = {
    **dict.fromkeys(("int2", "int4", "int8"), Kind.INTEGER),
    **dict.fromkeys(("float4", "float8"), Kind.FLOAT),
    **dict.fromkeys(("text", "varchar", "bpchar"), Kind.TEXT),
    **dict.fromkeys(("json", "jsonb"), Kind.JSON),
    "numeric": Kind.DECIMAL,
    "bool": Kind.BOOLEAN,
    "date": Kind.DATE,
    "timestamp": Kind.TIMESTAMP,
    "timestamptz": Kind.TIMESTAMPTZ,
    "bytea": Kind.BINARY,
}
_INTEGERS = {"int2": range(-(2**15), 2**15), "int4": range(-(2**31), 2**31)}
_LENGTHS = {"name": MAX_NAME_BYTES, "char": 1}
_MAY_BE_EMPTY = ("tsvector", "tsquery", "hstore", "ltree", "xml", "varbit")
_MAX_BIGINTS = 990
"""These fill a page, with a row's header and its bit for each NULL. Unlike long text, numbers must stay in it."""


class PostgresDialect(SqlDialect):
    traits = Traits(
        "PostgreSQL",
        max_columns=1600,
        max_name_bytes=MAX_NAME_BYTES,
        reserved_names=("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"),
        free_decimals=True,
        holds_infinite_dates=True,
        holds_nul=False,
    )
    types = TYPES
    has_partial_indexes = True

    def create_statement(self, table: TableName, columns: Sequence[Column], key: Sequence[str] = ()) -> str:
        return super().create_statement(table, fit_in_page(columns), key)


def is_very_wide(columns: Sequence[Column]) -> bool:
    return len(columns) > _MAX_BIGINTS and any(map(_is_new_integer, columns))


def fit_in_page(columns: Sequence[Column]) -> Sequence[Column]:
    """Make a very wide new table's integers `numeric`: it holds as much, and a small value takes fewer bytes."""
    if not is_very_wide(columns):
        return columns
    return [replace(column, declared="numeric(19)") if _is_new_integer(column) else column for column in columns]


def _is_new_integer(column: Column) -> bool:
    return column.kind is Kind.INTEGER and not column.declared


class Attribute(NamedTuple):
    """A column as the catalog lists it."""

    name: str
    declared: str
    base: str
    base_declared: str
    is_text: bool
    labels: list[str]
    refuses_null: bool
    has_default: bool
    generated: bool
    collation: str | None


def parse_column(attribute: Attribute, changes_rows: bool) -> Column:
    base = attribute.base
    kind = _KINDS.get(base, Kind.OTHER)
    first, second = type_sizes(attribute.base_declared)
    return Column(
        attribute.name,
        kind,
        attribute.declared,
        integers=_INTEGERS.get(base, INT64),
        single=base == "float4",
        precision=first if kind is Kind.DECIMAL else None,
        scale={Kind.DECIMAL: second, Kind.TIMESTAMP: first, Kind.TIMESTAMPTZ: first}.get(kind),
        length=first if kind is Kind.TEXT else _LENGTHS.get(base),
        lossy_pattern=_lossy_pattern(base, first, second),
        defaulted=attribute.has_default,
        labels=_labels(attribute),
        required=attribute.refuses_null and not attribute.has_default and not changes_rows,
        generated=attribute.generated,
    )


def _labels(attribute: Attribute) -> tuple[str, ...]:
    if attribute.is_text:
        return NULL_WORDS
    return ("",) if attribute.base in _MAY_BE_EMPTY else tuple(attribute.labels)


def _lossy_pattern(base: str, first: int | None, second: int | None) -> str:
    """Return a pattern for the text that the server would round, or from which it would drop a date or a zone."""
    digits = {"time": 6 if first is None else first, "money": 2, "_numeric": second}.get(base)
    if digits is None or digits < 0:
        return ""
    too_fine = rf"(?s:.*\.\d{{{digits},}}[1-9].*)"
    return too_fine + r"|.*[^\d:. APMapm].*" if base == "time" else too_fine
