"""What PostgreSQL's catalog says of a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ladle.destinations.base import Table, TableName, TableVersion
from ladle.destinations.postgres.connection import PostgresConnection, Statement, Undefined
from ladle.destinations.postgres.dialect import MAX_NAME_BYTES, Attribute, PostgresDialect, fit_in_page, parse_column
from ladle.destinations.postgres.sequences import ColumnSequence, find_sequences
from ladle.destinations.sql.catalog import SqlCatalog
from ladle.destinations.sql.dialect import STAGE_PREFIX, split_name
from ladle.errors import Forbidden, TableChanged, UsageError
from ladle.messages import Option
from ladle.schema.cells import NULL_WORDS
from ladle.schema.columns import Column

_DIALECT = PostgresDialect()
NAMED = "pg_class join pg_namespace on pg_namespace.oid = relnamespace"
TREE = """
    with recursive tree (oid) as (
        select cast(? as oid) union select inhrelid from pg_inherits join tree on inhparent = tree.oid)"""
"""The start of a query, in which `tree` is a table with all its partitions and the tables that inherit from it."""
# The column came with version 18.
_ENFORCED = "to_jsonb(pg_constraint) ->> 'conenforced' is distinct from 'false'"
_FIND = """
    with found as (
        select relname, nspname from pg_class join pg_namespace on pg_namespace.oid = relnamespace
        where relkind in ('r', 'p', 'v', 'f', 'm') and lower(relname) = lower(?)
            and lower(nspname) = lower(coalesce(?, nspname)) and (? or nspname = any(current_schemas(false)))
        order by array_position(current_schemas(false), nspname), nspname <> ?, relname <> ?, relname desc limit 1)
    select (select relname from found), coalesce(
        (select nspname from found),
        (select nspname from pg_namespace where lower(nspname) = lower(?) order by nspname <> ? limit 1),
        ?, current_schema(), 'public')"""
_RELATION = """
    with found as (
        select pg_class.oid, relnamespace, relpersistence, relispartition, relkind, relhasindex, relhasrules,
            reltuples, reloptions
        from pg_class join pg_namespace on pg_namespace.oid = relnamespace where nspname = ? and relname = ?
    ), triggers as (
        select tgtype from found, pg_trigger where tgrelid = found.oid
            or tgrelid in (select relid from pg_partition_tree(found.oid))
    )
    select exists (select from triggers where tgtype & 3 = 3) as changes_rows, relispartition,
        oid, relkind::text as kind, relkind in ('r', 'p', 'm') and has_table_privilege(oid, 'select')
            and not exists (select from pg_partition_tree(oid) join pg_foreign_table on ftrelid = relid) as has_ctid,
        relkind <> 'r' or relhasindex or exists (table triggers)
            or exists (select from pg_attrdef where adrelid = found.oid)
            or exists (select from pg_attribute where attrelid = found.oid and attidentity <> '') as order_matters,
        relkind <> 'r' or exists (table triggers) or exists (
            select from pg_depend where refclassid = 'pg_proc'::regclass and (classid, objid) in (
                select tableoid, oid from pg_attrdef where adrelid = found.oid
                union all select tableoid, oid from pg_constraint where conrelid = found.oid)) as may_read_rows,
        relhasrules or row_security_active(oid) as forbids_copy, relpersistence = 'u' as is_unlogged,
        has_any_column_privilege(oid, 'select') and has_schema_privilege(relnamespace, 'usage')
            and not row_security_active(oid) as readable,
        has_database_privilege(current_database(), 'temp') as may_create_temp,
        relkind = 'r' and reltuples < 0 and reloptions is null
            and current_setting('autovacuum')::bool and current_setting('track_counts')::bool as awaits_autovacuum
    from found where relkind in ('r', 'p', 'v', 'f', 'm')"""
# The table's own file and not its partitions', since those come and go.
_VERSION = """
    select pg_class.oid || ' ' || relfilenode, (
        select coalesce(string_agg(format('%I %s %s', attname, atttypid, atttypmod), ', ' order by attnum), '')
        from pg_attribute where attrelid = pg_class.oid and attnum > 0 and not attisdropped)
    from pg_class join pg_namespace on pg_namespace.oid = relnamespace
    where nspname = ? and relname = ? and relkind in ('r', 'p', 'v', 'f', 'm')"""
_OID = f"(select pg_class.oid from {NAMED} where nspname = ? and relname = ?)"
# A domain is followed down to the type that it rests on.
_COLUMNS = f"""
    with recursive typed as (
        select attnum, atttypid as type, atttypmod as modifier, false as has_default from pg_attribute
        where attrelid = {_OID} and attnum > 0 and not attisdropped
        union all
        select attnum, typbasetype, greatest(modifier, typtypmod), has_default or typdefault is not null
        from typed join pg_type on pg_type.oid = type where typtype = 'd'
    )
    select attname, format_type(atttypid, atttypmod), typname, format_type(type, modifier), typcategory = 'S',
        array(select enumlabel::text from pg_enum where enumtypid = type and enumlabel = any(?)), attnotnull,
        atthasdef or has_default or attidentity <> '', attgenerated <> '',
        (select format('%s.%I', collnamespace::regnamespace, collname) from pg_collation
            where oid = attcollation and collname <> 'default')
    from typed join pg_type on pg_type.oid = type and typtype <> 'd'
    join pg_attribute on attrelid = {_OID} and pg_attribute.attnum = typed.attnum order by typed.attnum"""
_UNIQUE_KEYS = f"""
    select array(select attname::text from pg_attribute
            where attrelid = indrelid and attnum = any(indkey[0:indnkeyatts - 1])),
        conname, regexp_replace(pg_get_constraintdef(pg_constraint.oid), ' DEFERRABLE( INITIALLY DEFERRED)*$', '')
    from pg_index left join pg_constraint on conindid = indexrelid and conrelid = indrelid and not indimmediate
    where indrelid = {_OID} and indisunique and indisvalid and indpred is null and indexprs is null"""
# Not those with a function that may look at the table, whose earlier rows may still be in the stage.
_CHECKS = f"""
    select conname, pg_get_expr(conbin, conrelid),
        array(select attname::text from pg_attribute where attrelid = conrelid and attnum = any(conkey))
    from pg_constraint where conrelid = {_OID} and contype = 'c' and 0 <> all(conkey) and {_ENFORCED} and not exists (
        select from pg_depend join pg_proc on refclassid = pg_proc.tableoid and refobjid = pg_proc.oid
        where classid = pg_constraint.tableoid and objid = pg_constraint.oid and provolatile <> 'i')"""
_FOREIGN_KEYS = f"""
    with names as not materialized (select attrelid, attnum, attname::text from pg_attribute)
    select relname, nspname,
        array(select attname from unnest(conkey) with ordinality as k (attnum, n) natural join names
            where attrelid = conrelid order by n),
        array(select attname from unnest(confkey) with ordinality as k (attnum, n) natural join names
            where attrelid = confrelid order by n)
    from pg_constraint join pg_class on pg_class.oid = confrelid join pg_namespace on pg_namespace.oid = relnamespace
    where conrelid = {_OID} and contype = 'f' and conparentid = 0 and confrelid <> conrelid and {_ENFORCED}
        and has_table_privilege(confrelid, 'select') and has_schema_privilege(relnamespace, 'usage')"""
_TRIGGERS = f"""{TREE}
    select from pg_class where oid in (table tree) and (relhasrules
        or exists (select from pg_trigger where tgrelid = pg_class.oid and not tgisinternal)) limit 1"""
TEMPORARY = "pg_temp"
MAX_TABLES = 1000
CASCADES = "contype = 'f' and confrelid in (table tree) and confdeltype in ('c', 'n', 'd')"
# A key of a partitioned table is listed again for each of its partitions.
_CASCADING = f"""{TREE}
    select distinct relname, nspname from {NAMED} join pg_constraint as link on conrelid = pg_class.oid
    where {CASCADES} and conrelid not in (table tree)
        and not exists (select from pg_constraint where oid = link.conparentid and conrelid <> link.conrelid)
    limit {MAX_TABLES}"""
_SELF_CASCADES = f"{TREE} select 1 from pg_constraint where {CASCADES} and conrelid in (table tree) limit 1"
_REFERENCED = f"""{TREE}
    select distinct attname from pg_constraint join pg_attribute on attrelid = confrelid and attnum = any(confkey)
    where contype = 'f' and confrelid in (table tree) limit 1600"""
_VIEW_SOURCES = """
    select distinct relname, nspname from pg_rewrite
    join pg_depend on classid = 'pg_rewrite'::regclass and objid = pg_rewrite.oid and refclassid = 'pg_class'::regclass
    join pg_class on pg_class.oid = refobjid join pg_namespace on pg_namespace.oid = relnamespace
    where ev_class = ? and ev_type = '1' and refobjid <> ev_class limit 2"""
_MAX_VIEW_DEPTH = 10


class ForeignKey(NamedTuple):
    """A foreign key to another table, which this user may read."""

    parent: TableName
    columns: list[str]
    keys: list[str]


class Check(NamedTuple):
    name: str
    condition: str
    columns: list[str]


class DeferrableKey(NamedTuple):
    """ON CONFLICT fails on its columns, even if another index has them too."""

    columns: frozenset[str]
    name: str
    definition: str
    """Without the DEFERRABLE."""


@dataclass(frozen=True, kw_only=True)
class Relation(Table):
    oid: int
    kind: str
    """As `pg_class.relkind` has it."""
    has_ctid: bool
    """This user may look a row up by its `ctid`."""
    order_matters: bool
    """It has an index, a trigger or a default, so two transactions could block each other or mix their rows."""
    may_read_rows: bool
    """A trigger, a foreign key or a user's function may look for earlier rows, so those must be committed."""
    forbids_copy: bool
    readable: bool
    may_create_temp: bool
    is_unlogged: bool
    awaits_autovacuum: bool
    """It has no statistics yet, and autovacuum is going to gather them."""
    sequences: list[ColumnSequence]
    collations: dict[str, str]
    """By column, where it is not the default."""
    deferrable_keys: list[DeferrableKey]
    base_types: dict[str, str]
    """The type that each declared type rests on, which differs only for a domain."""
    foreign_keys: list[ForeignKey]
    not_null: frozenset[str]
    checks: list[Check]
    """This and `not_null` are empty where a trigger may change a row before it is checked."""

    def with_collation(self, column: Column) -> Column:
        """Return the column, declared with the collation that it has here."""
        collation = self.collations.get(column.name)
        return replace(column, declared=f"{column.declared} collate {collation}") if collation else column

    def collated(self, column: Column) -> str:
        return _DIALECT.definition(self.with_collation(column))

    def like(self, columns: Sequence[Column]) -> list[str]:
        """Return the definitions of those columns, and of the constraints that one row of them decides."""
        names = {column.name for column in columns}
        parts = [self.collated(c) + (" not null" if c.name in self.not_null else "") for c in fit_in_page(columns)]
        checks = (check for check in self.checks if names.issuperset(check.columns))
        return [*parts, *(f"constraint {_DIALECT.quote(check.name)} check ({check.condition})" for check in checks)]


class PostgresCatalog(SqlCatalog[Relation]):
    connection: PostgresConnection
    new_stage: TableName | None = None
    """The stage that this attempt has created for an existing table."""
    _last_resolved: tuple[str, TableName] | None = None
    _last_seen: tuple[int, str] | None = None
    """The partition and the address of a row. It is tried first, as a scan may start with millions of dead rows."""

    def resolve(self, name: str) -> TableName:
        """An existing table is found in any letter case; a new one is spelled as given."""
        if not self._last_resolved or self._last_resolved[0] != name:
            self._last_resolved = name, self._resolve(name)
        return self._last_resolved[1]

    def _resolve(self, name: str) -> TableName:
        schema, name = split_name(name)
        if len(name.encode()) > MAX_NAME_BYTES:
            raise UsageError(
                f"PostgreSQL takes names of up to {MAX_NAME_BYTES} bytes. Give a shorter ", Option("table"), "."
            )
        [(found, schema)] = self.connection.run(_FIND, [name, schema, bool(schema), schema, name, *[schema] * 3])
        return TableName(found or name, schema)

    def describe(self, table: TableName) -> Relation | None:
        found = super().describe(table)
        # A crash of the server empties an unlogged stage, whatever the ledger says is in it. It has to be made anew.
        is_left_over = table.name.startswith(STAGE_PREFIX) and table != self.new_stage
        return None if found and is_left_over and found.is_unlogged and not self.has_rows(table) else found

    def read(self, table: TableName) -> Relation | None:
        named = [table.schema, table.name]
        cursor, *details = self.connection.run_all([(_RELATION, named), *_details(named)])
        if not (found := cursor.fetchone()):
            return None
        facts = dict(zip((column.name for column in cursor.description or ()), found, strict=True))
        oid, changes_rows, is_partition = facts["oid"], facts.pop("changes_rows"), facts.pop("relispartition")
        columns, keys, links, checks = map(list, details)
        attributes = [Attribute(*row) for row in columns]
        deferrable = [DeferrableKey(frozenset(names), name, definition) for names, name, definition in keys if name]
        may_count = facts["kind"] == "v" or is_partition or any(each.has_default for each in attributes)
        is_own = table.name.startswith("_ladle_")
        return Relation(
            table,
            [parse_column(attribute, changes_rows) for attribute in attributes],
            [frozenset(names) for names, *_ in keys if all(key.columns != set(names) for key in deferrable)],
            **facts,
            sequences=find_sequences(self.connection, oid) if may_count and not is_own else [],
            collations={each.name: each.collation for each in attributes if each.collation},
            deferrable_keys=deferrable,
            base_types={each.declared: each.base_declared for each in attributes},
            foreign_keys=[ForeignKey(TableName(*link[:2]), *link[2:]) for link in links],
            not_null=frozenset(each.name for each in attributes if each.refuses_null and not changes_rows),
            checks=[] if changes_rows else [Check(*check) for check in checks],
        )

    def version(self, table: TableName) -> TableVersion | None:
        found = self.connection.run(_VERSION, [table.schema, table.name]).fetchone()
        return TableVersion(*found) if found else None

    def has_fewer_rows(self, table: TableName, rows: int) -> bool:
        relation = self.known(table)
        shows_all = relation.readable and relation.kind in ("r", "p") and not relation.forbids_copy
        return shows_all and self.count_rows(table, rows) < rows

    def has_triggers(self, table: TableName) -> bool:
        return bool(self.connection.query(_TRIGGERS, [self.known(table).oid]))

    def cascades(self, table: TableName) -> list[str]:
        return self.tables_with_rows(_CASCADING, table)

    def cascades_to_itself(self, table: TableName) -> bool:
        return bool(self.connection.query(_SELF_CASCADES, [self.known(table).oid]))

    def referenced_columns(self, table: TableName) -> set[str]:
        return {name for (name,) in self.connection.query(_REFERENCED, [self.known(table).oid])}

    def tables_with_rows(self, query: str, table: TableName) -> list[str]:
        """Return those of the tables that have rows, given a query for them that takes this table's oid."""
        others = (TableName(*found) for found in self.connection.query(query, [self.known(table).oid]))
        return [str(other) for other in others if self.has_rows(other)]

    def has_rows(self, table: TableName) -> bool:
        """Return True too where this user may not look. It is quick enough to be asked before each batch."""
        if not (relation := self.known(table)).readable:
            return True
        try:
            return self._view_has_rows(relation) if relation.kind == "v" else self._finds_row(relation)
        except Undefined:
            raise TableChanged(f"{table} was dropped under the load.") from None

    def _finds_row(self, relation: Relation) -> bool:
        table, run = self.quote(relation.name), self.connection.run
        if not relation.has_ctid:
            return bool(run(f"select 1 from {table} limit 1").fetchall())
        again = f"select 1 from {table} where tableoid = ? and ctid = cast(? as tid) limit 1"
        if self._last_seen and run(again, self._last_seen).fetchall():
            return True
        self._last_seen = run(f"select tableoid, ctid::text from {table} limit 1").fetchone()
        return self._last_seen is not None

    def _view_has_rows(self, view: Relation) -> bool:
        """A view may filter out the rows that went in through it, so the table under it counts too."""
        relation = view
        for _ in range(_MAX_VIEW_DEPTH):
            try:
                with self.connection.guard():
                    if self._finds_row(relation):
                        return True
            except Forbidden:  # it runs with the rights of its reader
                return True
            sources = self.connection.run(_VIEW_SOURCES, [relation.oid]).fetchall()
            if len(sources) != 1:
                return relation.kind == "v" and not sources  # a view of no table can only be written to
            source = self.read(TableName(*sources[0]))
            if not source or not source.readable:
                return False
            relation = source
        return False


def _details(named: Sequence[str | None]) -> list[Statement]:
    columns = (_COLUMNS, [*named, list(NULL_WORDS), *named])
    return [columns, *((query, named) for query in (_UNIQUE_KEYS, _FOREIGN_KEYS, _CHECKS))]
