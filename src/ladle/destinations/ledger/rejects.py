"""The rejected records that a ledger keeps.

A load of an export marks the rejects that it fixes, or rejects again, with its id in the transaction of their batch.
A mark counts only while that load's rows are visible, so publishing, giving up or undoing it has nothing to update.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cached_property, partial
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from ladle.bounded import chunks, delete_in_chunks
from ladle.checkpoints.checkpoint import Checkpoint, timestamp
from ladle.destinations.ledger.format import FIX_COLUMNS, REJECT_COLUMNS, column
from ladle.destinations.sql.dialect import Target
from ladle.formats.base import Reject
from ladle.formats.parts import Part
from ladle.formats.tags import Tag
from ladle.report import is_template

if TYPE_CHECKING:
    from ladle.destinations.ledger import Ledger

_SHORT_RECORDS_PER_PAGE, _SHORT_LENGTH, _MAX_PAGE_LENGTH = 2000, 2000, 2_000_000
"""A longer record is read by itself, since it may be as large as `max_record`."""
_HAS_EXCESS = "(status = 'open' and replace(detail, '\"excess\": [', '') <> detail)"
_MAX_EXCESS_LOADS = 5
_MAX_PRUNED = 1_000_000
_TAGS_PER_STATEMENT = 1000


class StoredReject(NamedTuple):
    id: int
    load: str
    table: str
    source: str
    line: int
    reason: str
    raw: str


class Rejects:
    def __init__(self, ledger: "Ledger") -> None:
        self._ledger, self._connection, self._tables = ledger, ledger.connection, ledger.tables

    def add(self, checkpoint: Checkpoint, rejects: Sequence[Reject]) -> None:
        if not rejects:
            return
        rejects, tags = zip(*self._with_retried_tags(checkpoint, sorted(rejects)), strict=True)
        lines, *texts = zip(*rejects, strict=True)
        if not self._ledger.db.dialect.traits.holds_nul:
            texts = [tuple(text.replace("\0", "␀") for text in values) for values in texts]
        constants = (pa.repeat(value, len(lines)) for value in (checkpoint.id, checkpoint.target, checkpoint.source))
        columns = dict(
            zip(REJECT_COLUMNS, [*constants, pa.array(lines, pa.int64()), *map(pa.array, texts)], strict=True)
        )
        if any(tags) and self._has_marks:
            self._mark("retried_by", checkpoint, filter(None, tags))
            for condition, values in self._of_records(filter(None, tags)):  # the row was handed over, but not taken
                sql = f"update {self._tables.rejects} set fixed_by = null where {condition} and fixed_by = ?"
                self._connection.execute(sql, [*values, checkpoint.id])
            columns["retry_of"] = pa.array([tag and tag.key for tag in tags], pa.string())
        target = Target(self._tables.rejects_name, list(map(column, columns)))
        self._ledger.db.rows.append(target, pa.record_batch(columns))

    def _with_retried_tags(self, checkpoint: Checkpoint, rejects: list[Reject]) -> Iterator[tuple[Reject, Tag | None]]:
        """Yield each reject with the tag of the earlier one that it repeats, if it does.

        A record of an export whose rows are rejected singly is done with, and each such row is a first reject.
        """
        tags = [Tag.find(reject.raw) for reject in rejects]
        split = [tag for reject, tag in zip(rejects, tags, strict=True) if tag and Part.find(reject.reason)]
        done_before = self.fixed_elsewhere(checkpoint, split) if split else set()
        self.mark_fixed(checkpoint, split)
        for reject, tag in zip(rejects, tags, strict=True):
            if not (tag and (part := Part.find(reject.reason))):
                yield reject, tag
            elif tag.key in done_before:  # the row has its own reject already
                yield reject._replace(reason=reject.reason.removeprefix(str(part))), tag
            else:
                yield reject, None

    def mark_fixed(self, checkpoint: Checkpoint, tags: Sequence[Tag]) -> None:
        """Note that the load has written these records. Call `add` afterwards, for any that were not taken."""
        if tags and self._has_marks:
            self._mark("fixed_by", checkpoint, tags)

    def fixed_elsewhere(self, checkpoint: Checkpoint, tags: Iterable[Tag]) -> set[str]:
        """Return the keys of the tags whose rows another load has put in the table."""
        fixed = set[str]()
        for condition, values in self._of_records(tags) if self._has_marks else ():
            is_fixed = f"{condition} and fixed_by <> ? and {self._is_visible('fixed_by')}"
            rejects, limit = f"from {self._tables.rejects} where {is_fixed}", f"limit {_TAGS_PER_STATEMENT}"
            query = partial(self._connection.query, parameters=[*values, checkpoint.id])
            firsts = query(f"select id, load_id {rejects} and retry_of is null {limit}")
            retries = query(f"select distinct retry_of {rejects} and retry_of is not null {limit}")
            fixed.update((Tag(id_, load, 0, "").key for id_, load in firsts), (key for (key,) in retries))
        return fixed

    @property
    def is_unfixed(self) -> str:
        """The condition for the latest reject of each record that is still missing from its table."""
        if not self._has_marks:
            return "true"
        fixed, retried, counts = map(self._is_visible, ("fixed_by", "retried_by", "load_id"))
        return f"not {fixed} and not {retried} and (retry_of is null or {counts})"

    def first(self, checkpoint_id: str) -> str | None:
        """Return a load's first reject, as `line N: reason`."""
        sql = f"select line, reason from {self._tables.rejects} where load_id = ? order by id limit 1"
        return next((f"line {line}: {reason}" for line, reason in self._connection.query(sql, [checkpoint_id])), None)

    def drop(self, checkpoint: Checkpoint) -> None:
        self._connection.execute(f"delete from {self._tables.rejects} where load_id = ?", [checkpoint.id])

    def prune(self, before: datetime) -> int:
        """Delete the rejects of loads that ended before then. A large backlog drains over several calls."""
        ended = f"select id from {self._tables.loads} where target = ? and status <> 'open' and updated_at < ?"
        old = f"from {self._tables.rejects} where load_id in ({ended})"
        values = [self._ledger.target, timestamp(before)]

        def select(after: int | None, limit: int) -> list[int]:
            found = self._connection.query(
                f"select id {old} and id > ? order by id limit {limit:d}", [*values, after or 0]
            )
            return [id_ for (id_,) in found]

        def delete(ids: list[int]) -> int:
            with self._connection.transaction():
                return self._connection.execute(f"delete {old} and id between ? and ?", [*values, ids[0], ids[-1]])

        deletion = delete_in_chunks(select, delete, max_rows=_MAX_PRUNED)
        if deletion.errors:
            raise deletion.errors[0]
        return deletion.deleted

    @cached_property
    def _has_marks(self) -> bool:
        """A command that only looks leaves a table of version 1 as it is."""
        table = self._ledger.db.catalog.known(self._tables.rejects_name, refresh=True)
        return {each.name for each in table.columns} >= set(FIX_COLUMNS)

    @cached_property
    def _has_outbox(self) -> bool:
        """A sink's rows are committed before they are delivered, so only a finished load is sure to have sent them."""
        catalog = self._ledger.db.catalog
        return catalog.describe(catalog.own_table("_ladle_outbox", self._tables.loads_name)) is not None

    def _is_visible(self, load_id: str) -> str:
        """Return the condition, never NULL, that readers have seen the rows of the load in that column."""
        partly = "false" if self._has_outbox else "route = 'direct' and status in ('open', 'abandoned')"
        loads = f"from {self._tables.loads} where status in ('finished', 'replaced') or ({partly})"
        # In MySQL, a column that an upgrade has added may have another collation than the older ones.
        return f"({load_id} is not null and cast({load_id} as char(64)) in (select cast(id as char(64)) {loads}))"

    def _mark(self, mark: str, checkpoint: Checkpoint, tags: Iterable[Tag]) -> None:
        for condition, values in self._of_records(tags):
            unmarked = f"load_id <> ? and not {self._is_visible(mark)}"
            sql = f"update {self._tables.rejects} set {mark} = ? where {condition} and {unmarked}"
            self._connection.execute(sql, [checkpoint.id, *values, checkpoint.id])

    def _of_records(self, tags: Iterable[Tag]) -> Iterator[tuple[str, list[str]]]:
        """Yield conditions, with their values, for all rejects of these records. A tag's key needs no escaping."""
        for load, of_load in groupby(sorted(tags, key=attrgetter("load")), attrgetter("load")):
            for some in chunks(of_load, _TAGS_PER_STATEMENT):
                ids, keys = ", ".join(f"{tag.id:d}" for tag in some), ", ".join(f"'{tag.key}'" for tag in some)
                yield (
                    f"target = ? and ((load_id = ? and id in ({ids})) or retry_of in ({keys}))",
                    [self._ledger.target, load],
                )


class RejectSelection:
    """The unfixed rejects of the ledger's table, if it has one, and of a run or a load. `load` is an id, or `last`."""

    def __init__(self, ledger: "Ledger", run: str | None, load: str | None) -> None:
        self._ledger, self._tables = ledger, ledger.tables
        wanted = {
            "target": None if is_template(ledger.target) else ledger.target,
            "id": load if load != "last" else None,
        }
        conditions = [f"{name} = ?" for name, value in wanted.items() if value]
        self._values: list[Any] = [value for value in wanted.values() if value]
        if run:  # the earlier runs of a load are among its details
            conditions.append("(run = ? or detail like ?)")
            self._values += [run, f'%"{run}"%']
        self._condition = " and ".join([f"(rejected > 0 or {_HAS_EXCESS})", *conditions])
        if load == "last":
            latest = ledger.select(self._condition, self._values, limit=1)
            self._condition, self._values = "id = ?", [latest[0].id if latest else ""]

    def __iter__(self) -> Iterator[StoredReject]:
        after = 0
        while page := self.whole_page(after):
            yield from page
            after = page[-1].id

    def page(self, after: int | None, limit: int, max_length: int | None = None) -> list[StoredReject]:
        raw = f"substr(raw, 1, {max_length:d})" if max_length else "raw"
        loads = f"select id from {self._tables.loads} where {self._condition}"
        sql = (
            f"select id, load_id, target, source, line, reason, {raw} from {self._tables.rejects}"
            f" where load_id in ({loads}) and {self._ledger.rejects.is_unfixed} and id > ? order by id limit {limit:d}"
        )
        return [StoredReject(*row) for row in self._ledger.connection.query(sql, [*self._values, after])]

    def whole_page(self, after: int) -> list[StoredReject]:
        """Return the next rejects with their whole records: many short ones, or a few long ones. None are left out."""
        page, length = [], 0
        for reject in self.page(after, _SHORT_RECORDS_PER_PAGE, _SHORT_LENGTH):
            if len(reject.raw) >= _SHORT_LENGTH:
                sql = f"select raw from {self._tables.rejects} where id = ?"
                reject = reject._replace(raw=self._ledger.connection.value(sql, [reject.id]) or reject.raw)
            page.append(reject)
            if (length := length + len(reject.raw)) > _MAX_PAGE_LENGTH:
                break
        return page

    def excess(self) -> list[Checkpoint]:
        """Return the first few loads that stopped at too many rejects."""
        return self._ledger.select(f"{self._condition} and {_HAS_EXCESS}", self._values, _MAX_EXCESS_LOADS)

    def checkpoints(self) -> Iterator[Checkpoint]:
        """Yield the loads that these rejects come from."""
        loads = f"select load_id from {self._tables.rejects} where {self._ledger.rejects.is_unfixed}"
        return self._ledger.each(f"{self._condition} and id in ({loads})", self._values)
