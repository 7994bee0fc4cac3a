"""A user's `Sink` as a destination. It cannot keep a checkpoint, so a SQLite file beside it does."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from ladle.destinations import SINK_CLASS
from ladle.destinations.address import Address
from ladle.destinations.base import Destination, Table, TableName, Waiting
from ladle.destinations.ledger import local_ledger
from ladle.destinations.sink.caller import Caller
from ladle.destinations.sink.outbox import Outbox
from ladle.destinations.sink.scratch import SinkScratch
from ladle.destinations.sink.writer import SinkWriter
from ladle.options import Options
from ladle.schema.columns import Column, Traits
from ladle.schema.names import MAX_COLUMNS


class SinkDestination(Destination):
    """Without the sink itself in its address, it gives only the ledger."""

    traits = Traits("a sink", max_columns=MAX_COLUMNS)

    def __init__(self, address: Address, table: str | None, options: Options, waiting: Waiting, run: str) -> None:
        super().__init__(address, table, options, waiting, run)
        assert address.path
        self.table = TableName(table or "")
        self.ledger = local_ledger(address.path, self.table if table else None, options, waiting)
        self.resident_bytes = self.ledger.db.connection.resident_bytes
        self._outbox, self._caller = Outbox(self.ledger.db), None
        if address.sink:
            self._caller = Caller(address.sink, reports_errors=bool(SINK_CLASS.fullmatch(address.shown)))

    def close(self) -> None:
        try:
            if self._caller:
                self._caller.close()
        finally:
            self.ledger.close()

    def describe(self) -> Table:
        return Table(self.table, (), is_schemaless=True)

    def has_rows(self) -> bool:
        return True  # there is no looking

    def lock(self, file: str | None = None, shared: bool = False) -> AbstractContextManager[None]:
        return self.ledger.db.tables.lock(self.table, file)

    def writer(self, columns: Sequence[Column], key: Sequence[str]) -> SinkWriter:
        assert self.address.sink and self._caller
        return SinkWriter(self, self.address.sink, self._caller, self._outbox, columns)

    def recover(self) -> None:
        self._outbox.prepare()

    @classmethod
    def scratch(cls, dest: str, options: Options, folder: Path) -> SinkScratch:
        return SinkScratch(dest, options, folder)
