"""A table in a SQL database."""

import copy
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar, Self

from ladle.checkpoints import Route
from ladle.destinations.address import Address
from ladle.destinations.base import Destination, Table, TableName, TableVersion, Waiting
from ladle.destinations.ledger import Ledger
from ladle.destinations.scratch import Scratch
from ladle.destinations.sql.database import Database, part
from ladle.destinations.sql.dialect import SqlDialect, Target
from ladle.destinations.sql.matching import count_equal
from ladle.destinations.sql.merge import MergeStage
from ladle.destinations.sql.stage import NewTableStage, Tombstones
from ladle.destinations.sql.widening import SqlWidening
from ladle.destinations.sql.writer import SqlWriter, UpsertWriter
from ladle.errors import ConnectionLost, DestinationError, Refused
from ladle.options import Options
from ladle.schema.columns import Column, Widened


class SqlDestination(Destination):
    can_merge = takes_bundles = True
    dialect: ClassVar[SqlDialect]
    """The one to use without a connection."""

    def __init__(self, address: Address, table: str | None, options: Options, waiting: Waiting, run: str) -> None:
        super().__init__(address, table, options, waiting, run)
        self.db = Database.open(address, options, waiting, run)
        try:
            self.table = self.db.catalog.resolve(table) if table else TableName("")
            self.ledger = Ledger(self.db, self.table if table else None)
        except BaseException:
            self.close()
            raise
        self.resident_bytes = self.db.connection.resident_bytes

    @classmethod
    def import_driver(cls) -> None:
        part(cls, "connection")

    def close(self) -> None:
        self.db.close()

    def another(self) -> Self:
        """Open the same table on a second connection."""
        other = copy.copy(self)
        other.db = Database(self.db.connection.another())
        other.db.catalog.cache.update(self.db.catalog.cache)
        other.ledger = Ledger(other.db, self.table)
        return other

    def describe(self) -> Table | None:
        table = self.db.catalog.describe(self.table)
        return self._widening().with_wider_types(table) if table and self.options.widen else table

    def lock(self, file: str | None = None, shared: bool = False) -> AbstractContextManager[None]:
        return self.db.tables.lock(self.table, file, shared)

    def writer(self, columns: Sequence[Column], key: Sequence[str]) -> SqlWriter:
        kind = UpsertWriter if key and self.db.rows.may_compare(self.table) else SqlWriter
        return kind(self, Target(self.table, columns, key))

    def stage(self) -> NewTableStage:
        return NewTableStage(self)

    def merge_stage(self) -> MergeStage:
        return MergeStage(self)

    def recover(self) -> None:
        """Where changing a table commits by itself, a kill can leave a stage renamed, or one that no load has."""
        if not self.db.dialect.ddl_commits:
            return
        was_renamed = bool(self.describe()) and not self.stage().exists()
        with self.ledger.transaction():
            self.ledger.settle_renaming(was_renamed)
        if not any(checkpoint.route in (Route.CREATE, Route.MERGE) for checkpoint in self.ledger.unfinished()):
            for stage in (self.stage(), self.merge_stage()):
                if stage.exists():
                    stage.drop()

    def version(self) -> TableVersion | None:
        return self.db.catalog.version(self.table)

    def has_rows(self) -> bool:
        return self.db.catalog.has_rows(self.table)

    def count_rows(self, at_most: int) -> int:
        return self.db.catalog.count_rows(self.table, at_most)

    def has_fewer_rows(self, rows: int) -> bool:
        return self.db.catalog.has_fewer_rows(self.table, rows)

    def count_equal(
        self, columns: Sequence[Column], rows: Sequence[Sequence[Any]], max_scanned: int | None
    ) -> list[int]:
        try:
            return count_equal(self.db, self.table, columns, rows, max_scanned)
        except ConnectionLost:
            raise
        except DestinationError:  # this user may not read the table, or the server refuses one of the values
            return []

    def check(self, table: Table, upsert_key: Sequence[str]) -> None:
        if upsert_key and frozenset(upsert_key) not in table.unique_keys:
            statement = self.db.tables.unique_index_statement(table, upsert_key)
            raise Refused(
                f"An upsert needs a unique index on its key, and {table.name} has none on {', '.join(upsert_key)}. "
                f"Run this, and then the same command again:\n\n{statement};"
            )
        self.db.rows.prepare(table.name, upsert_key)

    def add_column(self, column: Column) -> None:
        self.db.tables.add_column(self.table, column)

    def widen(self, changes: Sequence[Widened]) -> None:
        """The deleted keys come first: after a kill, only the table tells that there is something left to do."""
        tombstones = self.db.catalog.describe(Tombstones(self).name)
        kept = {column.name for column in tombstones.columns} if tombstones else set()
        if tombstones and (shared := [change for change in changes if change.old.name in kept]):
            self._widening().widen(tombstones.name, shared)
        self._widening().widen(self.table, changes)

    def _widening(self) -> SqlWidening:
        widening: SqlWidening = part(type(self), "widening")(self.db)
        return widening

    def analyze(self, new_rows: int) -> None:
        self.db.tables.analyze(self.table, new_rows)

    def run_script(self, statements: Sequence[str]) -> None:
        with self.db.connection.transaction():
            for statement in statements:
                self.db.connection.execute_script(statement)

    def definition(self, columns: Sequence[Column], key: Sequence[str]) -> str:
        return self.db.dialect.create_statement(self.table, columns, key)

    @classmethod
    def offline_definition(cls, table: str, columns: Sequence[Column], key: Sequence[str]) -> str:
        return cls.dialect.create_statement(cls.dialect.table_in_new_database(table), columns, key)

    @classmethod
    def scratch(cls, dest: str, options: Options, folder: Path) -> Scratch:
        scratch: Scratch = part(cls, "scratch")(dest, options, folder)
        return scratch
