"""Makes and upgrades ladle's own tables in a destination: `_ladle_loads` for checkpoints, and `_ladle_rejects`."""

from functools import cached_property

from ladle.destinations.base import TableName
from ladle.destinations.ledger import format as stored
from ladle.destinations.sql.database import Database
from ladle.errors import Forbidden
from ladle.messages import Way


class LedgerTables:
    def __init__(self, db: Database, beside: TableName | None) -> None:
        self._db = db
        self.loads_name = db.catalog.own_table("_ladle_loads", beside)
        self.rejects_name = db.catalog.own_table("_ladle_rejects", beside)
        self.loads, self.rejects = db.dialect.quote(self.loads_name), db.dialect.quote(self.rejects_name)

    def exist(self) -> bool:
        return bool(self._columns and self._reject_columns)

    def ensure(self) -> None:
        """Make the tables, or upgrade those of an earlier release."""
        if not self._columns and not self._reject_columns:  # two loads may make them at once
            self._change()
            self._columns, self._reject_columns = set(stored.COLUMNS), {*stored.REJECT_COLUMNS, *stored.FIX_COLUMNS}
        elif self._changes_needed():
            with self._db.tables.lock(self.loads_name):
                del self._columns, self._reject_columns  # another load may have had the lock first
                self._change()
            del self._columns, self._reject_columns

    @property
    def readable_loads(self) -> str:
        """`_ladle_loads` with today's columns. A command that only looks leaves an older table as it is."""
        missing = [
            f"nullif('', '') as {self._db.dialect.quote(name)}" for name in stored.COLUMNS if name not in self._columns
        ]
        if not missing:
            return self.loads
        return f"(select older.*, {', '.join(missing)} from {self.loads} as older) as loads"

    @cached_property
    def _columns(self) -> set[str]:
        return self._columns_of(self.loads_name)

    @cached_property
    def _reject_columns(self) -> set[str]:
        return self._columns_of(self.rejects_name)

    def _columns_of(self, table: TableName) -> set[str]:
        found = self._db.catalog.describe(table)
        return {column.name for column in found.columns} if found else set()

    def _changes_needed(self) -> list[str]:
        dialect = self._db.dialect
        statements = [] if self.exist() else stored.create_statements(dialect, self.loads_name, self.rejects_name)
        if self._reject_columns:
            statements += stored.upgrade_statements(
                dialect, self.rejects_name, self._reject_columns, stored.FIX_COLUMNS
            )
        if self._columns:
            statements += stored.upgrade_statements(dialect, self.loads_name, self._columns)
        return statements and [*statements, *stored.index_statements(dialect, self.loads_name)]

    def _change(self) -> None:
        if not (statements := self._changes_needed()):
            return
        statements += self._db.tables.revoke_statements((self.loads_name, self.rejects_name))
        try:
            self._db.tables.create_own(statements)
        except Forbidden:
            lacks = f"{self._db.connection.address.shown}: this user has no permission to"
            if self.exist():
                script = ";\n".join(statements)
                raise Forbidden(
                    f"{lacks} upgrade ladle's own tables. Have their owner or an administrator run:\n\n{script};"
                ) from None
            grant = f"grant select, insert, update, delete on {{}} to {self._db.connection.user()}"
            script = ";\n".join([*statements, grant.format(self.loads), grant.format(self.rejects)])
            raise Forbidden(
                f"{lacks} create ladle's own tables. Name a schema where it has with ",
                Way("ladle_schema"),
                f", or have an administrator run:\n\n{script};",
            ) from None
