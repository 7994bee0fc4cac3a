"""Rows in a SQLite file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import compress, groupby, islice

import pyarrow as pa

from ladle.bisector import RowRejected
from ladle.destinations.base import Rows, TableName, Written
from ladle.destinations.sql.catalog import is_a_view
from ladle.destinations.sql.dialect import Target
from ladle.destinations.sql.rows import SqlRows
from ladle.destinations.sqlite.catalog import SQLiteCatalog
from ladle.destinations.sqlite.connection import SQLiteConnection
from ladle.schema.columns import Column, Kind

_ROWS_PER_STATEMENT = 8
"""Running a statement costs SQLite about as much as storing a row, so several rows share one."""
_MAX_PARAMETERS = 256
_DEFINITION = "select type, lower(sql) from sqlite_master where name = ? and type in ('table', 'view')"
_INDEXED = (
    "select distinct info.name from pragma_index_list(?) as list, pragma_index_info(list.name) as info limit 2000"
)
_FOREIGN_KEYS = """
    select link.id, link."table", link."from",
        coalesce(link."to", (select name from pragma_table_info(link."table") where pk = link.seq + 1))
    from pragma_foreign_key_list(?) as link order by 1"""


class SQLiteRows(SqlRows):
    connection: SQLiteConnection
    catalog: SQLiteCatalog
    _verb = "insert"
    _has_side_effects = False
    _collations: Mapping[str, str] = {}

    def prepare(self, table: TableName, key: Sequence[str]) -> None:
        [(kind, sql)] = self.connection.query(_DEFINITION, [table.name])
        if kind == "view":
            raise is_a_view(table)
        rules = set(re.findall(r"\bon\s+conflict\s+(\w+)", sql))
        self._verb = "insert or abort" if rules & {"rollback", "fail"} else "insert"
        self._has_side_effects = bool(rules or self.catalog.has_triggers(table) or key or "using" in sql)
        self._collations = self.catalog.key_collations(table) if key else {}
        if "deferrable" in sql or self.connection.options.mode == "replace":
            self._check_foreign_keys_at_once(table)

    def encode(self, target: Target, values: pa.RecordBatch) -> pa.RecordBatch:
        """Put the rows of each statement side by side, in their order. The few that are left over are left out."""
        together = max(1, min(_ROWS_PER_STATEMENT, _MAX_PARAMETERS // values.num_columns))
        if together == 1 or len(values) < 8 * together:
            return values
        each = len(values) // together
        by_place = values.take(pa.concat_arrays([pa.arange(at, each * together, together) for at in range(together)]))
        columns = [column for at in range(together) for column in by_place.slice(at * each, each).columns]
        return pa.record_batch(columns, names=[""] * len(columns))

    def write(self, target: Target, rows: Rows, max_rejects: int) -> Written:
        if rows.values and not self._has_side_effects:
            with suppress(RowRejected), self.connection.savepoint():
                rejected = list(islice(self._insert_or_skip(target, rows.values, rows.encoded, 0), max_rejects + 1))
                return Written(len(rows.values) - len(rejected), rejected)
        return super().write(target, rows, max_rejects)

    def insert(self, target: Target, rows: Rows) -> int:
        grouped = self.encode(target, rows.values) if rows.encoded is None else rows.encoded
        left_over = rows.values[len(grouped) * grouped.num_columns // len(target.columns) :]
        return sum(self._insert_grouped(target, part) for part in (grouped, left_over) if part)

    def insert_staged(self, target: Target, stage: TableName, ordinals: range | None) -> int:
        return self._run(target, self._staged(target, stage, ordinals))

    def write_changes(self, target: Target, delta: TableName, count: int, staged: int) -> int:
        """SQLite rewrites the indexes of each column that is set, so leave out those in which no row changes."""
        indexed = {name for (name,) in self.connection.query(_INDEXED, [target.table.name])}
        updated = self.updated_columns(target)
        if (costly := [each for each in updated if each.name in indexed]) and not self.catalog.has_triggers(
            target.table
        ):
            same = ", ".join(f"min({self.same_values([column], 'ours', 'theirs')})" for column in costly)
            pairs = f"{self.quote(delta)} as theirs cross join {self.quote(target.table)} as ours"
            same_key = self.same_key(target.key_columns, "ours", "theirs")
            [stays] = self.connection.query(f"select {same} from {pairs} on {same_key}")
            unchanged = set(compress(costly, stays))
            updated = [column for column in updated if column not in unchanged]
        rows = f"{self._staged(target, delta, None)}{self.dialect.upsert_clause(target, updated)}"
        return self.connection.run(f"{self._verb} {self.dialect.into(target)} {rows}", None, writes_rows=True)

    def delete_all(self, target: Target) -> None:
        self.connection.execute("pragma defer_foreign_keys = on")  # until this transaction has put the rows back
        super().delete_all(target)

    def comparable(self, column: Column, value: str) -> str:
        return f"{self.key_value(column, value)} collate binary"

    def key_value(self, column: Column, value: str) -> str:
        """A stage has no affinity, while the table turns text into a number in a column of an unknown type."""
        is_unknown = column.kind is Kind.OTHER or column.declared.upper() == "STRING"
        return self.index_value(column, f"cast({value} as text)" if is_unknown else value)

    def index_value(self, column: Column, value: str) -> str:
        """An index may have a collation that its column has not."""
        return f"{value} collate {self._collations[column.name]}" if column.name in self._collations else value

    def same_values(self, columns: Sequence[Column], ours: str, theirs: str) -> str:
        """Compare two rows of values, since a long chain of ANDs would be too deep for SQLite."""
        names = [self.quote(column.name) for column in columns]
        rows = (", ".join(f"{side}.{name} collate binary" for name in names) for side in (ours, theirs))
        return "({}) is ({})".format(*rows)

    def updated_columns(self, target: Target) -> list[Column]:
        return [column for column in target.columns if column.name not in target.key or column.kind is Kind.TEXT]

    def _staged(self, target: Target, stage: TableName, ordinals: range | None) -> str:
        staged = self.dialect.from_stage(stage, ordinals)
        return f"select {self.quote_all(target.columns)} {staged} order by {self.ordinal}"

    def _insert_or_skip(
        self, target: Target, values: pa.RecordBatch, grouped: pa.RecordBatch, first: int
    ) -> Iterator[RowRejected]:
        """Yield the rejected rows. Each undoes just its own statement, and the count of changes tells which."""
        together, done = grouped.num_columns // len(target.columns), 0
        while done < len(grouped):
            changes = self.connection.value("select total_changes()")
            try:
                self._insert_grouped(target, grouped[done:])
                break
            except RowRejected as rejected:
                if "constraint failed" not in rejected.reason:
                    raise
                done += (self.connection.value("select total_changes()") - changes) // together
                if together == 1:
                    yield RowRejected(rejected.reason, first + done)
                else:
                    group = values.slice(done * together, together)
                    yield from self._insert_or_skip(target, group, group, first + done * together)
                done += 1
        if left_over := values[len(grouped) * together :]:
            yield from self._insert_or_skip(target, left_over, left_over, first + len(grouped) * together)

    def _insert_grouped(self, target: Target, grouped: pa.RecordBatch) -> int:
        rows = [f"({', '.join('?' * len(target.columns))})"] * (grouped.num_columns // len(target.columns))
        return self._run(target, f"values {', '.join(rows)}", grouped)

    def _run(self, target: Target, rows: str, values: pa.RecordBatch | None = None) -> int:
        sql = f"{self._verb} {self.dialect.into(target)} {rows}{self.upsert_clause(target)}"
        return self.connection.run(sql, values, writes_rows=True)

    def _check_foreign_keys_at_once(self, table: TableName) -> None:
        """Add temporary triggers that fail the row, since a deferred key would fail the commit and name no row."""
        links = self.connection.query(_FOREIGN_KEYS, [table.name])
        for (number, parent), parts in groupby(links, lambda link: link[:2]):
            if parent.lower() == table.name.lower() and self.connection.options.mode == "replace":
                continue  # its parent may be further down in the file
            pairs = [(f"new.{self.quote(ours)}", self.quote(theirs or "rowid")) for *_, ours, theirs in parts]
            given = " and ".join(f"{ours} is not null" for ours, _ in pairs)
            same = " and ".join(f"{theirs} = {ours}" for ours, theirs in pairs)
            for event in ("insert", "update"):
                self.connection.execute(
                    f"create temp trigger if not exists _ladle_{event}_{number} after {event} on {self.quote(table)}"
                    f" when {given} and not exists (select 1 from {self.quote(parent)} where {same})"
                    " begin select raise(abort, 'FOREIGN KEY constraint failed'); end"
                )
