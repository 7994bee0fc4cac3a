"""The rows that a sink has yet to take, stored beside its ledger."""

from typing import NamedTuple

import pyarrow as pa

from ladle.destinations.sql.database import Database

# Two tables, since SQLite writes a whole row again for any change to it. Their version is that of `_ladle_loads`.
_TABLES = (
    "create table if not exists _ladle_outbox (load_id text primary key, arrow blob)",
    "create table if not exists _ladle_sending (load_id text primary key, unsent integer, size integer)",
)
_HAS_ENDED = "load_id not in (select id from _ladle_loads where status = 'open')"


class Unsent(NamedTuple):
    rows: pa.RecordBatch
    """In case the sink rejects some, three more columns with no name have a blank reject for each."""
    size: int
    """That of each batch. It is stored before a batch is first sent, so that it is sent again just as it was."""


class Outbox:
    def __init__(self, db: Database) -> None:
        self._connection, self._tables = db.connection, db.tables

    def prepare(self) -> None:
        """Make the tables if need be, and forget the rows of loads that have ended."""
        self._connection.query("pragma journal_mode = wal")  # each batch has a commit, and this syncs once for it
        self._tables.create_own(_TABLES)
        for table in ("_ladle_outbox", "_ladle_sending"):
            self._connection.execute(f"delete from {table} where {_HAS_ENDED}")

    def get(self, load_id: str) -> Unsent | None:
        sql = "select arrow, unsent, size from _ladle_outbox join _ladle_sending using (load_id) where load_id = ?"
        for stored, unsent, size in self._connection.query(f"{sql} limit 1", [load_id]):
            rows = pa.ipc.open_stream(stored).read_next_batch()
            if rows.schema.names.count("") == 2:  # as the first release stored them
                rows = rows.add_column(rows.num_columns - 1, "", pa.repeat("", len(rows)))
            return Unsent(rows[len(rows) - unsent :], size)
        return None

    def fill(self, load_id: str, unsent: Unsent) -> None:
        stored = pa.BufferOutputStream()
        with pa.ipc.new_stream(stored, unsent.rows.schema) as stream:
            stream.write_batch(unsent.rows)
        self._connection.execute("replace into _ladle_outbox values (?, ?)", [load_id, stored.getvalue().to_pybytes()])
        self.trim(load_id, unsent)

    def trim(self, load_id: str, unsent: Unsent) -> None:
        """Note that only these, the last of the stored rows, are left."""
        self._connection.execute(
            "replace into _ladle_sending values (?, ?, ?)", [load_id, len(unsent.rows), unsent.size]
        )

    def clear(self, load_id: str) -> None:
        """Forget a load's rows once all are delivered, and those of any load that it took the place of."""
        self._connection.execute(f"delete from _ladle_outbox where load_id = ? or {_HAS_ENDED}", [load_id])
