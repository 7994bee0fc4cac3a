"""Fits a new table of hundreds of text columns into InnoDB's row.

In strict mode, which only an administrator may turn off in MySQL, InnoDB refuses a table whose longest possible row
would not fit half a page. A column that may be long counts 41 bytes, so from 197 of them on, some must be short.
"""

import math
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ladle.destinations.mysql.catalog import MySQLCatalog
from ladle.destinations.mysql.connection import MySQLConnection
from ladle.destinations.sql.dialect import Target
from ladle.errors import Forbidden
from ladle.messages import Option
from ladle.schema.columns import Column, Kind

MAX_INLINE_BYTES = 40
"""A longer value can move to a page of its own."""
_LONG = MAX_INLINE_BYTES // 4
"""From this many characters on, a column of any length costs the same."""
_ROW_OVERHEAD_BYTES = 108
_FIXED_BYTES = {Kind.INTEGER: 8, Kind.FLOAT: 8, Kind.BOOLEAN: 1, Kind.DATE: 3, Kind.TIMESTAMP: 8, Kind.TIMESTAMPTZ: 8}


def fit_columns(connection: MySQLConnection, columns: Sequence[Column], key: Sequence[str]) -> list[Column]:
    """Return the columns of an empty table, with as many made short as have to be. In most tables that is none."""
    short = _shortened(connection, columns, dict.fromkeys(_flexible(columns, key), 0))
    return [short.get(column.name, column) for column in columns]


def may_need_room(connection: MySQLConnection, target: Target) -> bool:
    return bool(_shortened(connection, target.columns, dict.fromkeys(_flexible(target.columns, target.key), 0)))


def make_room(connection: MySQLConnection, catalog: MySQLCatalog, target: Target, values: pa.RecordBatch) -> None:
    """Size the columns anew if a value is too long for a short one."""
    dialect, names = connection.dialect, _flexible(target.columns, target.key)
    if not may_need_room(connection, target) or not (table := catalog.read(target.table)):
        return
    cells = dict(zip((column.name for column in target.columns), values.columns, strict=True))
    longest = {name: pc.max(pc.utf8_length(cells[name])).as_py() or 0 for name in names}
    if not any(column.length and longest.get(column.name, 0) > column.length for column in table.columns):
        return
    measures = ", ".join(f"coalesce(max(char_length({dialect.quote(name)})), 0)" for name in names)
    [stored] = connection.query(f"select {measures} from {dialect.quote(target.table)}")
    longest = {name: max(longest[name], length) for name, length in zip(names, stored, strict=True)}
    short = _shortened(connection, target.columns, longest)
    changes = (f"modify {dialect.definition(short.get(name, Column(name, Kind.TEXT)))}" for name in names)
    assert not connection.has_changes, "altering the stage would commit them"
    connection.execute(f"alter table {dialect.quote(target.table)} {', '.join(changes)}")


def _shortened(connection: MySQLConnection, columns: Sequence[Column], longest: Mapping[str, int]) -> dict[str, Column]:
    """Return the short columns, given the length of the longest value in each column whose size may be chosen."""
    if not connection.strict_page_bytes:
        return {}
    lengths = {name: min(max(length, 1), _LONG) for name, length in longest.items()}
    room = min(connection.strict_page_bytes // 2, 2**14) - _ROW_OVERHEAD_BYTES - math.ceil(len(columns) / 8)
    room -= sum(4 * lengths[column.name] + 1 if column.name in lengths else _bytes(column) for column in columns)
    if room < 0:
        raise Forbidden(
            f"{connection.address.shown} makes no table with this many wide columns while innodb_strict_mode is on. "
            "Leave some out with ",
            Option("exclude"),
            ", or let ladle turn that mode off for its own session:\n\n"
            f"grant session_variables_admin on *.* to {connection.user()};",
        )
    for _ in range(_LONG):  # spare room is shared out evenly, and its rest goes to the first columns
        for name, length in lengths.items():
            if length < _LONG and room >= 4:
                lengths[name], room = length + 1, room - 4
    varchar = connection.dialect.varchar
    return {name: Column(name, Kind.TEXT, varchar(length)) for name, length in lengths.items() if length < _LONG}


def _flexible(columns: Sequence[Column], key: Sequence[str]) -> list[str]:
    return [
        column.name for column in columns if column.kind is Kind.TEXT and not column.declared and column.name not in key
    ]


def _bytes(column: Column) -> int:
    if column.kind is Kind.DECIMAL:
        return (column.precision or 59) // 2 + 1
    return _FIXED_BYTES.get(column.kind, MAX_INLINE_BYTES + 1)
