"""The stage for an existing table, and what its rows do to that table in each mode."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from ladle.bisector import RowRejected
from ladle.destinations.base import Written
from ladle.destinations.sql.delta import Delta, Move, Replacement
from ladle.destinations.sql.dialect import ORDINAL, STAGE_PREFIX, Target
from ladle.destinations.sql.matching import FILE_BITS, Matcher, by_file
from ladle.destinations.sql.stage import SideTable, Tombstones
from ladle.destinations.sql.writer import SqlWriter
from ladle.errors import Refused
from ladle.messages import Message, Option, Way
from ladle.report import Counts
from ladle.schema.columns import DELETES, Column

if TYPE_CHECKING:
    from ladle.destinations.sql.destination import SqlDestination

_MANY_ROWS = 10_000


class MergeStage(SideTable):
    """Its rows have ordinals, which tell their file and their order.

    In the transaction that publishes it, call `fill_empty`, `append`, `upsert` or `replace`, and then `moved`.
    """

    def __init__(self, destination: "SqlDestination") -> None:
        super().__init__(destination, STAGE_PREFIX, destination.ledger.tables.loads_name.schema)
        self.matcher, self.tombstones = Matcher(self._db, self._table, self.name), Tombstones(destination)
        self._delete_records: Mapping[int, int] = {}
        """By file, the records that have deleted their key."""
        self._deleted = 0
        """The deleted rows that no file has been credited with yet."""

    @staticmethod
    def first_ordinal(file: int) -> int:
        return file << FILE_BITS

    def create(self, columns: Sequence[Column], key: Sequence[str]) -> None:
        self._db.tables.create_merge_stage(self.name, self._table, columns)

    def writer(self, columns: Sequence[Column], key: Sequence[str]) -> SqlWriter:
        return SqlWriter(self._destination, Target(self.name, [*columns, ORDINAL]))

    def create_table(self, columns: Sequence[Column], key: Sequence[str]) -> None:
        """Make the table itself, empty, for rows that have to be compared on their way in."""
        self.tombstones.drop()
        self._db.tables.create(self._table, columns, key)

    def check_deletes(self) -> None:
        """Refuse a load whose deletes would cascade to rows that it is not meant to touch."""
        catalog, options = self._db.catalog, self._destination.options
        if options.is_whole and (children := catalog.cascades(self._table)):
            without_deletes = Message("Leave out ", Option("delete_missing"))
            raise Refused(
                f"Replacing {self._table} would delete or change rows of {', '.join(children)}, whose foreign key "
                "cascades. ",
                without_deletes if options.delete_missing else Message("Use ", Way("mode", "upsert")),
                ", or change that key.",
            )
        deletes_some = options.within or options.delete_missing or options.delete_when
        if deletes_some and catalog.cascades_to_itself(self._table):
            raise Refused(
                f"{self._table} has a foreign key to itself that cascades, so deleting some of its rows could delete "
                "or change others that should stay. Change that key, or replace the whole table."
            )

    def fills_quicker(self) -> bool:
        """Return whether a large input would get into the table sooner through this stage than batch by batch."""
        return self._db.tables.can_defer_indexes(self._table, self.name)

    def upserts_quicker(self) -> bool:
        return self._db.tables.compares_quicker_staged(self.name)

    def fill_empty(self, columns: Sequence[Column], staged: int) -> bool:
        """Move many rows into an empty table and build its indexes afterwards. If that will not do, change nothing."""
        db, target = self._db, Target(self._table, columns)
        if staged >= _MANY_ROWS and self.fills_quicker():
            with suppress(RowRejected), db.connection.attempt():
                with db.tables.indexes_deferred(self._table):
                    if db.catalog.has_rows(self._table) or db.rows.fill(target, self.name) != staged:
                        raise RowRejected("the table is in use")
                self._move = Move(db, target, self.name, 0)
                return True
        return False

    def rows_by_file(self, where: str = "true") -> dict[int, int]:
        return {file: rows for file, (rows,) in by_file(self._db, self.name, "count(*)", where=where).items()}

    def delete_marked(self, key: Sequence[Column], version: Column | None) -> None:
        """Delete the keys of the records that say so, and take those records out. Each key must be staged only once."""
        db, marked = self._db, self._db.dialect.quote(DELETES.name)
        self._delete_records = self.rows_by_file(marked)
        if not self._delete_records:
            return
        self._delete(self.matcher.has_key(key, self._table, self.name, marked))
        if version:
            names, stage = db.dialect.quote_all(kept := [*key, version]), db.dialect.quote(self.name)
            is_new = self.matcher.lacks_key(kept, self.name, self.tombstones.name)
            into = db.dialect.into(Target(self.tombstones.name, kept))
            db.connection.execute(f"insert {into} select {names} from {stage} where {marked} and {is_new}")
        db.connection.execute(db.dialect.delete_statement(self.name, marked))

    def delete_missing(self, key: Sequence[Column]) -> None:
        """Delete the rows whose key is not staged."""
        self._db.rows.begin_replacing(self._table)
        self._delete(self.matcher.lacks_key(key, self._table, self.name))

    def append(self, columns: Sequence[Column], staged: int) -> None:
        self._move = Move(self._db, Target(self._table, columns), self.name, staged)
        self._move.try_all()

    def upsert(self, columns: Sequence[Column], key: Sequence[str], staged: int) -> None:
        db, target = self._db, Target(self._table, columns, key)
        compares = staged and db.rows.may_compare(self._table)
        self._move = Delta(db, target, self.name, staged) if compares else Move(db, target, self.name, staged)
        self._move.try_all()

    def replace(self, columns: Sequence[Column], within: Sequence[Column], staged: int) -> None:
        """Put the staged rows in place of the table's, or of those that share their values in some columns."""
        db, scope = self._db, self.matcher.scope(within) if within else "true"
        db.rows.begin_replacing(self._table)
        if staged and (key := self._diff_key(columns)):
            with suppress(RowRejected), db.connection.attempt():
                self._replace_changed(Target(self._table, columns, [column.name for column in key], scope), key, staged)
                return
        self._deleted = self._count(scope)
        self._move = Replacement(db, Target(self._table, columns, scope=scope), self.name, staged)
        self._move.try_all()

    def moved(self, file: int, staged: int, is_last: bool) -> Iterator[Written]:
        """Tell what became of one file's rows, `staged` of which are left in the stage."""
        yield from self._move.moved(file, staged)
        records = self._delete_records.get(file, 0)
        deleted = self._deleted if is_last else min(records, self._deleted)
        self._deleted -= deleted
        yield Written(records, changes=Counts(unchanged=max(0, records - deleted), deleted=deleted))

    def _diff_key(self, columns: Sequence[Column]) -> list[Column]:
        """Return a key by which only the changed rows can be written, if nobody could tell that from a full replace."""
        catalog, given = self._db.catalog, {column.name for column in columns}
        table = catalog.known(self._table)
        keys = [key for key in table.unique_keys if key and key <= given]
        has_own_values = any(column.name not in given and not column.generated for column in table.columns)
        if not keys or has_own_values or catalog.has_triggers(self._table) or not catalog.has_rows(self._table):
            return []
        # An update of a referenced column, or a delete, must not reach further than a full replace would.
        referenced = catalog.referenced_columns(self._table)
        keys = [key for key in keys if key >= referenced]
        if not keys or (referenced and catalog.cascades_to_itself(self._table)):
            return []
        return [column for column in columns if column.name in min(keys, key=len)]

    def _replace_changed(self, target: Target, key: Sequence[Column], staged: int) -> None:
        """Raise `RowRejected` for whatever only a full replace can handle, or report in its own words."""
        db, matcher, table = self._db, self.matcher, self._db.dialect.quote(self._table)
        db.rows.prepare(self._table, target.key)
        if matcher.has_null(key) or (delta := Delta(db, target, self.name, staged)).has_repeats:
            raise RowRejected("a key is NULL or repeats")
        outside = f"{target.scope} is not true and {matcher.has_key(key, self._table, delta.source)}"
        if target.scope != "true" and db.connection.query(f"select 1 from {table} where {outside} limit 1"):
            raise RowRejected("a key belongs to a row that stays")
        if self._count(target.scope) > staged - sum(changes.inserted for changes in delta.changes.values()):
            # Only then, since counting is much quicker than looking for the rows that the stage lacks.
            self._delete(f"{target.scope} and {matcher.lacks_key(key, self._table, self.name)}")
        delta.try_all()
        if not delta.is_done:
            raise RowRejected("the table rejects a row")
        self._move = delta

    def _count(self, condition: str) -> int:
        sql = f"select count(*) from {self._db.dialect.quote(self._table)} where {condition}"
        return int(self._db.connection.value(sql))

    def _delete(self, condition: str) -> None:
        db, table = self._db, self._table
        self._deleted = db.connection.execute(db.dialect.delete_statement(table, condition))
        left = f"select 1 from {db.dialect.quote(table)} where {condition} limit 1"
        if db.catalog.has_triggers(table) and db.connection.query(left):
            raise Refused(f"A trigger keeps rows of {table} from being deleted, so nothing was changed. Disable it.")
