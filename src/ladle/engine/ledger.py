"""ladle's own tables in the destination: `_ladle_loads` for claims, and `_ladle_rejects`."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from ladle.bounded import keyset_pages
from ladle.destinations.base import STAGE_PREFIX, Database, TableName, Target
from ladle.engine.claim import Claim, Route, Status, Survey
from ladle.engine.position import Position, digest_of
from ladle.engine.report import Counts
from ladle.errors import ConnectionLost, Forbidden, Refused
from ladle.formats.base import Cursor, Reject
from ladle.schema.columns import Column, Kind
from ladle.schema.evidence import Witness
from ladle.schema.names import shorten

FORMAT = 1
_MAX_RELATED = 100
_MAX_REMEMBERED = 20
_MAX_STAGE_NAME_BYTES = 63
_RENAMING = "renaming"
"""The status of an open claim whose stage may have become the table."""

_FIXED = ("id", "format", "target", "head", "serial")
_PROGRESS = ("step", "updated_at", "position", "written", "rejected", "skipped", "offered")
_OTHER = ("source", "place", "stamp", "size", "run", "route", "status", "detail")
_COLUMNS = (*_FIXED, *_PROGRESS, *_OTHER)
_NUMBERS = {"format", "serial", "step", "written", "rejected", "skipped", "offered", "size", "line"}
_INDEXED = {"id", "target", "head", "place", "load_id"}
_DETAILS = ("settings", "part", "long", "group", "plan", "stage", "header", "dialect")
_REJECTS = ("load_id", "target", "source", "line", "reason", "raw")


class Ledger:
    """The methods that write expect a transaction to be open."""

    def __init__(self, db: Database, table: TableName | None) -> None:
        self.db, self.table, self.target = db, table, str(table)
        self.loads_table, self.rejects_table = (
            db.own_table(name, table) for name in ("_ladle_loads", "_ladle_rejects")
        )
        self.loads, self.rejects = db.quote(self.loads_table), db.quote(self.rejects_table)

    def exists(self) -> bool:
        return all(self.db.describe(table) for table in (self.loads_table, self.rejects_table))

    def ensure(self) -> None:
        if self.exists():
            return
        statements = [
            f"create table if not exists {self.loads} ({self._definitions(_COLUMNS)},"
            " primary key (id), unique (target, head, serial), unique (target, place, id))",
            f"create table if not exists {self.rejects} (id {self.db.serial_type}, {self._definitions(_REJECTS)},"
            " unique (load_id, id))",
        ]
        try:
            self.db.create_own_tables(statements)
        except Forbidden:
            grant = f"grant select, insert, update, delete on {{}} to {self.db.user()}"
            script = ";\n".join([*statements, grant.format(self.loads), grant.format(self.rejects)])
            raise Forbidden(
                f"{self.db.address.shown}: this user has no permission to create ladle's own tables. Name a schema "
                f"where it has with --ladle-schema, or have an administrator run:\n\n{script};"
            ) from None

    def stage(self, route: Route) -> TableName:
        """A table has one staging table at most. One that is to become the table is made beside it."""
        assert self.table
        schema = self.table.schema if route is Route.CREATE else self.loads_table.schema
        name = self.table.name if schema == self.table.schema else self.target
        return TableName(shorten(STAGE_PREFIX + name, _MAX_STAGE_NAME_BYTES), schema)

    def rename_stage(self, claim_ids: Iterable[str]) -> None:
        """The stage becomes the table. The same transaction must go on to finish these claims."""
        assert self.table
        # Where renaming commits by itself, it commits this mark first, for `recover` to find after a kill.
        for claim_id in claim_ids:
            self.db.execute(f"update {self.loads} set status = '{_RENAMING}' where id = ?", [claim_id])
        self.db.rename(self.stage(Route.CREATE), self.table)

    def recover(self) -> None:
        """Complete what a kill cut short, where changing a table commits by itself. Needs the table's lock."""
        assert self.table
        db = self.db
        if not db.ddl_commits:
            return
        was_renamed = db.describe(self.table) and not db.describe(self.stage(Route.CREATE))
        with db.transaction():
            sql = f"update {self.loads} set status = ? where target = ? and status = '{_RENAMING}'"
            db.execute(sql, [Status.FINISHED if was_renamed else Status.OPEN, self.target])
        if not self.select("target = ? and status = 'open' and route in ('create', 'merge')", [self.target], limit=1):
            for stage in filter(db.describe, {self.stage(Route.CREATE), self.stage(Route.MERGE)}):
                db.drop(stage)

    # Claims

    def get(self, claim_id: str) -> Claim:
        if not (found := self.select("id = ?", [claim_id], limit=1)):
            raise ConnectionLost("Another program removed this load's record.")
        return found[0]

    def next_serial(self, head: str) -> int:
        sql = f"select coalesce(max(serial), 0) + 1 from {self.loads} where target = ? and head = ?"
        return int(self.db.query(sql, [self.target, head])[0][0])

    def related(self, head: str, source: str, size: int | None) -> list[Claim]:
        """The claims that could be about this file's content, newest first."""
        live, place = "target = ? and status in ('open', 'finished') and route <> 'group'", digest_of(source)
        searches = (("head = ?", head), ("place = ?", place), ("size = ?", size or -1), ("status = ?", "open"))
        found = {
            claim.id: claim
            for condition, value in searches
            for claim in self.select(f"{live} and {condition}", [self.target, value], _MAX_RELATED)
        }
        return sorted(found.values(), key=lambda claim: (claim.head != head, -claim.serial))

    def latest_finished(self, source: str, stamp: str) -> Claim | None:
        condition = "target = ? and place = ? and stamp = ? and status = 'finished'"
        return next(iter(self.select(condition, [self.target, digest_of(source), stamp], limit=1)), None)

    def count_finished(self) -> int:
        sql = f"select count(*) from {self.loads} where target = ? and status = 'finished' and route <> 'group'"
        return int(self.db.query(sql, [self.target])[0][0])

    def unfinished(self) -> Iterator[Claim]:
        def page(after: str | None, limit: int) -> list[Claim]:
            return self.select("target = ? and status = 'open' and id > ?", [self.target, after or ""], limit, "id")

        for found in keyset_pages(page, lambda claim: claim.id, size=20):
            yield from found.rows

    def remembered_styles(self, *current: Claim) -> dict[str, str]:
        """The day orders and decimal marks that the latest loads settled, by column. A current one's come first."""
        latest = self.select("target = ? and status in ('finished', 'replaced')", [self.target], _MAX_REMEMBERED)
        return {column: style for claim in (*reversed(latest), *current) for _, column, _, style in claim.plan if style}

    def select(self, condition: str, values: Sequence[Any], limit: int, order: str = "updated_at desc") -> list[Claim]:
        sql = (
            f"select {self.db.quote_all(_COLUMNS)} from {self.loads} where {condition} order by {order} limit {limit:d}"
        )
        return [_claim(dict(zip(_COLUMNS, row, strict=True))) for row in self.db.query(sql, values)]

    def add(self, claim: Claim) -> None:
        row, marks = _row(claim), ", ".join("?" * len(_COLUMNS))
        if self.next_serial(claim.head) > claim.serial:
            raise ConnectionLost("Another load of the same file started at the same moment.")
        sql = f"insert into {self.loads} ({self.db.quote_all(_COLUMNS)}) values ({marks})"
        self.db.execute(sql, [row[name] for name in _COLUMNS])

    def save(self, claim: Claim) -> Claim:
        return self._compare_and_set(claim, _row(claim))

    def advance(self, claim: Claim) -> Claim:
        """As `save`, where only the position and the counts have changed."""
        return self._compare_and_set(claim, _progress(claim))

    def finish(self, claim: Claim, status: Status = Status.FINISHED) -> Claim:
        return self.save(replace(claim, status=status, survey=replace(claim.survey, evidence={}, first_reject="")))

    def await_commits(self) -> None:
        """A killed load's last commit may still be on its way. Touching its claim waits for that."""
        self.db.execute(f"update {self.loads} set step = step where target = ? and status = 'open'", [self.target])

    def mark_replaced(self) -> None:
        sql = f"update {self.loads} set status = 'replaced', step = step + 1 where target = ? and"
        self.db.execute(f"{sql} (status = 'finished' or (status = 'open' and route = 'direct'))", [self.target])

    def outdate_upserts(self, settings: str) -> None:
        """A new upsert may overwrite what an unfinished one wrote, so that one has to start over if it is to win."""
        for claim in self.unfinished():
            if claim.route is Route.DIRECT and claim.settings == settings and claim.has_progress:
                self.finish(claim, Status.ABANDONED)

    def forget_table(self) -> None:
        """A table that is gone takes its records with it. Those of a load that is yet to create it stay."""
        gone = f"from {self.loads} where target = ? and not (status = 'open' and route = 'create')"
        self.db.execute(f"delete from {self.rejects} where load_id in (select id {gone})", [self.target])
        self.db.execute(f"delete {gone}", [self.target])

    # Rejects

    def add_rejects(self, claim: Claim, rejects: Sequence[Reject]) -> None:
        if not rejects:
            return
        lines, *texts = zip(*sorted(rejects), strict=True)
        if not self.db.traits.holds_nul:
            texts = [tuple(text.replace("\0", "␀") for text in column) for column in texts]
        constants = (pa.repeat(value, len(lines)) for value in (claim.id, self.target, claim.source))
        values = pa.record_batch([*constants, pa.array(lines, pa.int64()), *map(pa.array, texts)], names=_REJECTS)
        self.db.append(Target(self.rejects_table, [_column(name) for name in _REJECTS]), values)

    def first_reject(self, claim_id: str) -> tuple[Any, ...] | None:
        """Its line and reason."""
        sql = f"select line, reason from {self.rejects} where load_id = ? order by id limit 1"
        return next(iter(self.db.query(sql, [claim_id])), None)

    def drop_rejects(self, claim: Claim) -> None:
        self.db.execute(f"delete from {self.rejects} where load_id = ?", [claim.id])

    def _compare_and_set(self, claim: Claim, row: dict[str, Any]) -> Claim:
        changes = {name: value for name, value in row.items() if name not in _FIXED} | {"step": claim.step + 1}
        assignments = ", ".join(f"{self.db.quote(name)} = ?" for name in changes)
        sql = f"update {self.loads} set {assignments} where id = ? and step = ?"
        if not self.db.execute(sql, [*changes.values(), claim.id, claim.step]):
            raise ConnectionLost(f"Another load moved the cursor of {claim.source}.")
        return replace(claim, step=claim.step + 1)

    def _definitions(self, names: Sequence[str]) -> str:
        columns = (replace(_column(name), declared=self.db.key_type * (name in _INDEXED)) for name in names)
        return ", ".join(map(self.db.definition, columns))


def _column(name: str) -> Column:
    return Column(name, Kind.INTEGER if name in _NUMBERS else Kind.TEXT)


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def _progress(claim: Claim) -> dict[str, Any]:
    return {
        "step": claim.step,
        "updated_at": timestamp(datetime.now(UTC)),
        "position": json.dumps(claim.position),
        **vars(claim.counts),
        "offered": claim.offered,
    }


def _row(claim: Claim) -> dict[str, Any]:
    detail = {name: getattr(claim, name) for name in _DETAILS} | {"start": claim.start, "survey": vars(claim.survey)}
    plain = {
        name: getattr(claim, name) for name in ("id", "target", "head", "serial", "source", "stamp", "size", "run")
    }
    return {
        **plain,
        **_progress(claim),
        "format": FORMAT,
        "place": digest_of(claim.source),
        "route": claim.route.value,
        "status": claim.status.value,
        "detail": json.dumps(detail),
    }


def _claim(row: dict[str, Any]) -> Claim:
    if row["format"] > FORMAT:
        raise Refused(f"A newer ladle has loaded {row['target']}. Upgrade this one.")
    detail = json.loads(row["detail"])
    survey = detail["survey"]
    evidence = {
        column: {fact: Witness(*witness) for fact, witness in facts.items()}
        for column, facts in survey["evidence"].items()
    }
    return Claim(
        **{name: row[name] for name in ("id", "target", "head", "serial", "source", "stamp", "size", "run", "step")},
        **{name: detail[name] for name in _DETAILS},
        route=Route(row["route"]),
        status=Status.OPEN if row["status"] == _RENAMING else Status(row["status"]),
        counts=Counts(row["written"], row["rejected"], row["skipped"]),
        offered=row["offered"],
        start=_position(detail["start"]),
        position=_position(json.loads(row["position"])),
        survey=Survey(**survey | {"position": _position(survey["position"]), "evidence": evidence}),
    )


def _position(stored: list[Any]) -> Position:
    cursor, chain, digest, body = stored
    return Position(Cursor(*cursor), chain, digest, body and _position(body))
