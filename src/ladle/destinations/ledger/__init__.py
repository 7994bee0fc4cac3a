"""The ledger: a table's checkpoints and rejects, which are kept in the same database as its rows."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ladle.bounded import chunks
from ladle.checkpoints import digest_of
from ladle.checkpoints.checkpoint import LOST, Checkpoint, Status
from ladle.destinations.address import Address
from ladle.destinations.base import TableName, Waiting
from ladle.destinations.ledger import format as stored
from ladle.destinations.ledger.rejects import Rejects
from ladle.destinations.ledger.store import NEWEST_OF_FEW, CheckpointStore, marks
from ladle.destinations.sql.database import Database
from ladle.options import Options

MAX_RECENT = 20
_IDS_PER_STATEMENT = 500
_MANY_LOADS = 2000
HAS_ROWS = (
    "status not in ('replaced', 'undone')"
    " and ((written > 0 and (route = 'direct' or status in ('finished', 'undoing')))"
    " or (route = 'merge' and status = 'finished' and offered > rejected))"
)
BEGUN = (
    "route <> 'group' and status <> 'undone' and (status in ('finished', 'replaced', 'undoing')"
    " or (route = 'direct' and (status = 'open' or written > 0)))"
)
_IN_TABLE = f"{HAS_ROWS} and coalesce(storage, '') <> '{LOST}'"


class Ledger(CheckpointStore):
    """The checkpoints of one table, and their rejects."""

    def __init__(self, db: Database, table: TableName | None) -> None:
        super().__init__(db, table)
        self.rejects = Rejects(self)

    def close(self) -> None:
        self.db.close()

    # Finding checkpoints

    def recent(self) -> list[Checkpoint]:
        """Return the table's latest loads, newest first."""
        return self._latest(BEGUN, MAX_RECENT + 1)  # one may be the file's own

    def recently_finished(self) -> list[Checkpoint]:
        return self._latest("status in ('finished', 'replaced')", MAX_RECENT)

    def latest_finished(self, versions: Iterable[tuple[str, str]]) -> Iterator[Checkpoint | None]:
        """Yield the latest finished load of each path and version, or else the latest that was undone."""
        for some in chunks(versions, _IDS_PER_STATEMENT):
            places, stamps = [digest_of(source) for source, _ in some], [version for _, version in some]
            ended = f"status in ('finished', 'undone') and place in ({marks(some)}) and stamp in ({marks(some)})"
            sql = self.ranked("place, stamp, id", ended, "place, stamp", "status, updated_at desc", 1)
            ids = {(place, stamp): id_ for place, stamp, id_ in self.query(sql, [self.target, *places, *stamps])}
            keys = list(zip(places, stamps, strict=True))
            found = self.find_all((ids[key] for key in keys if key in ids), sampled=False)
            yield from (next(found) if key in ids else None for key in keys)

    def of_run(self, run: str) -> Iterator[Checkpoint]:
        """Yield the loads that have this `run` or `writer`."""
        condition = "target = ? and route <> 'group' and (run = ? or detail like ?)"
        return self.each(condition, [self.target, run, f'%"writer": "{run}"%'])

    def tails_of(self, base: Checkpoint) -> Iterator[Checkpoint]:
        """Yield the loads that start where this one ended, and have not been given up, replaced or undone."""
        live = "target = ? and status in ('open', 'finished', 'undoing')"
        for condition, value in (("head = ?", base.head), ("place = ?", digest_of(base.source))):
            found = self.each(f"{live} and {condition}", [self.target, value])
            yield from (
                load for load in found if load.start.offset and load.start in (base.position, base.position.body)
            )

    def latest_of_source(self, source: str) -> Checkpoint | None:
        """Return the latest load of that path whose rows are in the table."""
        return self._first(f"place = ? and {_IN_TABLE}", digest_of(source), order=NEWEST_OF_FEW)

    def latest_of_listing(self, listing: str) -> Checkpoint | None:
        """Return the latest load through that folder or glob whose rows are in the table."""
        return self._first(f"listing = ? and {_IN_TABLE}", digest_of(listing))

    def earliest_in_table(self) -> Checkpoint | None:
        return self._first(_IN_TABLE, order="updated_at")

    def open_with_head(self, head: str) -> Checkpoint | None:
        return self._first("head = ? and status = 'open'", head, order=NEWEST_OF_FEW)

    def unfinished(self) -> Iterator[Checkpoint]:
        return self.each("target = ? and status = 'open'", [self.target])

    def may_have_lost_rows(self, storage: str) -> bool:
        """Return whether the table was ever found empty, or had another storage when some load went in."""
        return self._first(f"{HAS_ROWS} and storage <> ?", storage) is not None

    def next_serial(self, head: str) -> int:
        return self._total("coalesce(max(serial), 0) + 1", "head = ?", head)

    def count_finished(self) -> int:
        """Count the finished loads, but not those whose files a flow is just moving away."""
        return self._total("count(*)", "status = 'finished' and route <> 'group' and coalesce(due, 0) = 0")

    def count_unfixed(self, checkpoint: Checkpoint) -> int:
        """Count the load's rejects that are still kept, and that no later load has fixed or tried."""
        sql = f"select count(*) from {self.tables.rejects} where load_id = ? and {self.rejects.is_unfixed}"
        return int(self.connection.value(sql, [checkpoint.id]))

    def rows_written(self) -> int:
        return self._total("coalesce(sum(written), 0)", _IN_TABLE) + self._expected_rows()

    def has_written_over(self, rows: int) -> bool:
        """Return whether `rows_written` is higher. It adds up all loads only if the first few thousand do not tell."""
        some = f"select written from {self.tables.readable_loads} where target = ? and {_IN_TABLE} limit {_MANY_LOADS}"
        sql = f"select count(*), coalesce(sum(written), 0) from ({some}) as part"
        [(loads, written)] = self.query(sql, [self.target])
        written += self._expected_rows()
        return bool(written > rows or (loads == _MANY_LOADS and self.rows_written() > rows))

    def _expected_rows(self) -> int:
        return sum(load.counts.written for load in self._deferred.expected) if self._deferred else 0

    def latest_write(self) -> str | None:
        """Return the time of the latest change to a load whose rows are in the table."""
        sql = f"select updated_at from {self._loads} where target = ? and {_IN_TABLE} order by updated_at desc limit 1"
        return next((latest for (latest,) in self.connection.query(sql, [self.target])), None)

    # Changing one checkpoint

    def finish(self, checkpoint: Checkpoint, status: Status = Status.FINISHED) -> Checkpoint:
        ended = self.save(checkpoint.ended(status))
        if ended.retry_of and status is Status.FINISHED:
            # After a vain retry the first rejects stay, since an export may refer to them.
            gone = ended.id if ended.is_vain_retry else ended.retry_of
            self.connection.send(f"delete from {self.tables.rejects} where load_id = ?", [gone])
            self.connection.send(f"delete from {self._loads} where id = ?", [gone])
        return ended

    def finish_all(self, checkpoints: Iterable[Checkpoint]) -> Iterator[Checkpoint]:
        """Finish checkpoints that were read under the table's exclusive lock, and yield them."""
        for some in self._pages(checkpoints):
            if any(checkpoint.retry_of for checkpoint in some):
                yield from map(self.finish, some)
            else:
                self.save_all(ended := [checkpoint.ended(Status.FINISHED) for checkpoint in some])
                yield from ended

    def set_storage(self, checkpoint_id: str, storage: str) -> None:
        self._update("storage = ?", "id = ?", storage, checkpoint_id)

    # Changing many

    def move_storage(self, before: str, after: str) -> None:
        self._update("storage = ?", "storage = ?", after, before)

    def fill_in_storage(self, storage: str) -> None:
        """Set the storage of the loads that made the table, and of those of the first release."""
        self._update("storage = ?", "storage is null", storage)

    def keep_loaded(self, storage: str) -> None:
        """Take the rows of all loads to have come along into the table's present storage."""
        self._update("storage = ?", f"storage not in (?, '{LOST}')", storage, storage)

    def mark_lost(self, until: str) -> None:
        self._update(f"storage = '{LOST}'", f"{_IN_TABLE} and updated_at <= ?", until)

    def mark_replaced(self, source: str | None = None) -> None:
        """Mark all loads whose rows readers have seen, or only those of one path."""
        visible = "(status in ('finished', 'undoing') or (status = 'open' and route = 'direct'))"
        condition, values = (f"{visible} and place = ?", [digest_of(source)]) if source else (visible, [])
        self._update("status = 'replaced', step = step + 1", condition, *values)

    def mark_renaming(self, checkpoint_ids: Iterable[str]) -> None:
        """After a kill, the mark alone finishes these loads."""
        for some in chunks(checkpoint_ids, _IDS_PER_STATEMENT):
            self._update(f"status = '{stored.RENAMING}'", f"id in ({marks(some)})", *some)

    def settle_renaming(self, was_renamed: bool) -> None:
        status = Status.FINISHED if was_renamed else Status.OPEN
        self._update("status = ?", f"status = '{stored.RENAMING}'", status.value)

    def await_commits(self) -> None:
        """Wait for a killed load's last commit, which may still be on its way, by touching its checkpoint."""
        self._update("step = step", "status = 'open'")

    def hide_source(self, secret: str, public: str) -> None:
        """Rename a URL that the first release stored with its variables filled in."""
        if self._first("place = ?", place := digest_of(secret), order=NEWEST_OF_FEW):
            named = f"select id from {self._loads} where target = ? and place = ?"
            sql = f"update {self.tables.rejects} set source = ? where load_id in ({named})"
            self.connection.send(sql, [public, self.target, place])
            self._update("source = ?, place = ?", "place = ?", public, digest_of(public), place)

    def forget_table(self) -> None:
        """Delete all loads but the one that is just making the table anew."""
        gone = f"from {self._loads} where target = ? and not (status = 'open' and route = 'create')"
        self.connection.send(f"delete from {self.tables.rejects} where load_id in (select id {gone})", [self.target])
        self.connection.send(f"delete {gone}", [self.target])


def local_ledger(path: Path, table: TableName | None, options: Options, waiting: Waiting) -> Ledger:
    """Open a ledger in a SQLite file, for a destination that is no SQL database. The caller closes it."""
    return Ledger(Database.open(Address("sqlite", str(path), path), options, waiting, ""), table)
