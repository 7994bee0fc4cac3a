"""A table that is read, over a connection that cannot write. Each database has a subclass in its `source.py`."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple, Self

import pyarrow as pa

from ladle.destinations import destination_class
from ladle.destinations.address import Address
from ladle.destinations.base import Table, TableName, Waiting
from ladle.destinations.sql.catalog import SqlCatalog
from ladle.destinations.sql.connection import Row, SqlConnection
from ladle.destinations.sql.database import part
from ladle.options import Options
from ladle.schema.cells import try_cast
from ladle.schema.columns import Column, Kind
from ladle.schema.origin import Origin
from ladle.units import MB


class Field(NamedTuple):
    """An expression over the table `t`, with the type in which its values arrive."""

    sql: str
    type: pa.DataType = pa.string()
    is_short: bool = False
    """It arrives as text, but in a few characters, as a number or a UUID does."""

    @property
    def is_text(self) -> bool:
        """Whether it arrives as text or bytes, and so with no fixed size."""
        return self.type in (pa.string(), pa.binary())

    @property
    def has_any_length(self) -> bool:
        return self.is_text and not self.is_short


class Typed(NamedTuple):
    """A column's values, as a format would hand them over."""

    origin: Origin
    values: pa.Array
    numbers: pa.Array | None = None
    """Those that the database holds as numbers, in a column that has text too."""


class Numbering(NamedTuple):
    """Turns the text of a key's values into integers that have the same order, and back."""

    number: Callable[[str], int | None]
    """Gives None for a value that has no number."""
    text: Callable[[int], str]


class SortKey(NamedTuple):
    """An expression that sorts just as it compares."""

    sql: str
    field: Field
    """Its exact value, as text or as an integer."""
    literal: Callable[[str], str]
    """Turns that value's text into SQL."""
    numbering: Numbering | None = None
    """It is given where reading ranges of the key on a second connection is quicker."""
    near_end: str = ""
    """In a physical order, a query for about the highest value, which would else take a scan."""

    @property
    def is_physical(self) -> bool:
        """Whether a scan gives the rows in this order, though the database does not know that, and would sort."""
        return bool(self.near_end)


class Query(NamedTuple):
    """Some rows of the table `t`."""

    rows: str
    """SQL from FROM to LIMIT."""
    may_sort: bool = False
    """The index that finds them may not give their order."""


class SqlSource(ABC):
    """Raises what its connection raises."""

    connection_class: ClassVar[type[SqlConnection]]
    nulls_first: ClassVar[bool]
    """Where the database's indexes have NULL."""
    sorts_by_index: ClassVar[bool] = True
    may_read_ahead: ClassVar[bool] = True
    sends_columns: ClassVar[bool] = False
    """Rows never become Python objects, so pages can be larger."""
    max_page_rows: ClassVar[int] = sys.maxsize
    held_bytes = 16 * MB
    """The memory that it takes in a process which has another database's driver already."""

    def __init__(self, address: Address, options: Options, waiting: Waiting) -> None:
        self.connection = self.connection_class(address, options, waiting, "source")
        self.catalog: SqlCatalog[Any] = part(destination_class(address.kind), "catalog")(self.connection)
        self.quote = self.connection.dialect.quote

    @classmethod
    def beside_a_program(cls) -> "type[SqlSource]":
        """Return the class to read with while a user's code, in this process, may work on the same database."""
        return cls

    def sibling(self) -> Self:
        """Return another connection that reads the same table."""
        return type(self)(self.connection.address, self.connection.options, self.connection.waiting)

    def close(self) -> None:
        self.connection.close()

    def describe(self, name: TableName) -> Table | None:
        table: Table | None = self.catalog.describe(name)
        return table

    def named(self, column: Column) -> str:
        return f"t.{self.quote(column.name)}"

    @abstractmethod
    def unique_keys(self, table: Any) -> list[list[str]]:
        """Return the columns of each unique index in its order, the primary key first."""

    @abstractmethod
    def not_null(self, table: Any) -> set[str]: ...

    def row_id(self, table: Any) -> Column | None:
        """Return the hidden column that says where a row is, if the table can be read by one."""
        return None

    def forbidden_columns(self, table: Any) -> list[str]:
        """Return the columns that the catalog lists, but that this user may not read."""
        return []

    def hides_rows(self, table: Any) -> bool:
        """Return whether row security keeps some rows from this user."""
        return False

    @abstractmethod
    def field(self, column: Column) -> Field: ...

    @abstractmethod
    def sort_key(self, table: Any, column: Column) -> SortKey: ...

    @abstractmethod
    def tie_breaker(self, table: Any, columns: Sequence[Column]) -> str:
        """Return an expression of text that is equal in two rows only if their values in those columns are."""

    def is_null(self, sql: str) -> str:
        return f"({sql} is null)"

    def declared(self, column: Column) -> Column:
        """Return the column's kind, with its size as a number if the database holds its values to that."""
        kind = Kind.TEXT if column.kind is Kind.OTHER else column.kind
        if not self.connection.dialect.traits.exact_decimals:  # SQLite heeds no size
            return Column(column.name, kind, column.declared)
        if kind is Kind.DECIMAL and not column.declared.lower().startswith(("float", "double", "hugeint", "uhugeint")):
            return Column(column.name, kind, column.declared, precision=column.precision, scale=column.scale or 0)
        return Column(column.name, kind, column.declared, integers=column.integers, single=column.single)

    def misfit(self, column: Column) -> str | None:
        """Return a condition for the values that the declared kind cannot hold.

        It is empty if there can be none, and None if only reading the values tells.
        """
        return None

    def size_of(self, column: Column) -> str:
        """Return SQL for the bytes of a value whose field has any length."""
        return f"octet_length({self.field(column).sql})"

    def literal(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def query(self, values: str, query: Query) -> list[Row]:
        return self.connection.query(f"select {values} {query.rows}")

    @abstractmethod
    def fetch(self, fields: Sequence[Field], query: Query) -> list[pa.Array]: ...

    def fetch_if_small(self, fields: Sequence[Field], query: Query, max_row_bytes: int) -> list[pa.Array] | None:
        """Return None if the rows may be larger on average. A server that can tell spares a query for the sizes."""
        return None

    def typed(self, column: Column, values: pa.Array) -> Typed:
        if values.type != pa.string() or column.kind in (Kind.TEXT, Kind.OTHER):
            return Typed(Origin.LITERAL, values)
        if column.kind in (Kind.INTEGER, Kind.BOOLEAN) and (numbers := try_cast(values, pa.int64())) is not None:
            return Typed(Origin.CANONICAL, numbers)
        return Typed(Origin.JSON if column.kind is Kind.JSON else Origin.CANONICAL, values)


def grouped(parts: Sequence[Row]) -> list[list[str]]:
    """Return the columns of each index, given pairs of an index and a column. Those on an expression are left out."""
    keys = ([name for _, name in group] for _, group in groupby(parts, itemgetter(0)))
    return [key for key in keys if all(key)]


def outside_the_calendar(sql: str) -> str:
    """Return a condition for dates that are infinite or may have no year of four digits."""
    return f"{sql} < '0001-01-03' or {sql} > '9999-12-31 23:59:59.999999+00'"


def chained(operator: str, terms: Sequence[str]) -> str:
    """Join the terms as a balanced tree, since databases limit the depth of an expression."""
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    return f"({chained(operator, terms[:half])} {operator} {chained(operator, terms[half:])})"
