"""The unfinished file, and the ledger's record of how much of it is committed.

A group of rows is written at the file's end and synced, and then the transaction that moves the checkpoint records
that end. Whatever a kill leaves past it is cut off. Rows that are too few for a group wait in the ledger instead.
"""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import pyarrow as pa
from xxhash import xxh3_64

from ladle.bounded import keyset_pages
from ladle.bounded.blobs import sync_folder
from ladle.destinations.base import Stage
from ladle.destinations.file.base import Totals, file_exists
from ladle.destinations.file.writer import FileWriter, schema_for
from ladle.errors import DestinationError
from ladle.schema.columns import Column
from ladle.units import KB

if TYPE_CHECKING:
    from ladle.destinations.file.destination import FileDestination

_TABLES = {  # their version is that of `_ladle_loads`
    "_ladle_stage": "arrow_schema blob",
    "_ladle_groups": "end_offset integer primary key, row_count integer, entry blob",
    "_ladle_waiting": "id integer primary key, arrow blob",
    "_ladle_published": "stamp text",
}
_STAGE_TABLES = ("_ladle_stage", "_ladle_groups", "_ladle_waiting")
_ENTRIES_PER_PAGE = 20
_STAMPED_BYTES = 64 * KB


class FileStage(Stage):
    def __init__(self, destination: "FileDestination") -> None:
        self._destination, self._format, self._ledger = destination, destination.format, destination.ledger
        self._connection, self._output = destination.ledger.connection, destination.output
        self._path = destination.state.with_name("unfinished")

    def exists(self) -> bool:
        return self._path.exists() and self._schema() is not None and self._path.stat().st_size >= self._end()

    def create(self, columns: Sequence[Column], key: Sequence[str]) -> None:
        with self._reporting():
            self._path.touch()
            sync_folder(self._path.parent)
        schema = schema_for(columns, self._format).serialize().to_pybytes()
        self._connection.execute("insert into _ladle_stage values (?)", [schema])

    def drop(self) -> None:
        for table in _STAGE_TABLES:
            self._connection.execute(f"delete from {table}")
        with self._reporting():
            self._path.unlink(missing_ok=True)

    def writer(self, columns: Sequence[Column], key: Sequence[str]) -> FileWriter:
        return FileWriter(self._destination, self, columns, schema_for(columns, self._format))

    def add(self, batches: Iterable[pa.RecordBatch]) -> int:
        """Store the rows durably, in the caller's transaction, and count them."""
        full = self._format.group_bytes(self._destination.options.memory)
        size = self._connection.value("select coalesce(sum(length(arrow)), 0) from _ladle_waiting")
        held, count = list[pa.RecordBatch](), 0
        with self._opened() as file:
            for batch in filter(len, batches):
                if size + batch.nbytes > full:
                    self._append(file, held)
                    held, size = [], 0
                held.append(batch)
                count, size = count + len(batch), size + batch.nbytes
            if size >= full // 8:  # a group that is somewhat small costs less than writing its rows twice
                self._append(file, held)
            elif held:
                waiting = pa.concat_batches(held).serialize().to_pybytes()
                self._connection.execute("insert into _ladle_waiting (arrow) values (?)", [waiting])
        return count

    def publish(self, checkpoint_ids: Iterable[str]) -> None:
        schema = self._schema()
        with self._opened() as file:
            self._append(file, [])
            [totals] = self._connection.query("select count(*), coalesce(sum(row_count), 0) from _ladle_groups")
            self._format.finish(file, schema, Totals(*totals), self._entries())
        self._connection.execute("delete from _ladle_published")
        self._connection.execute("insert into _ladle_published values (?)", [_stamp(self._path)])
        # A rename cannot be rolled back, so the mark is committed first, for `recover` to find after a kill.
        self._ledger.mark_renaming(checkpoint_ids)
        self._connection.end("commit")
        self._connection.begin()
        with self._reporting():
            self._rename()
        self.drop()

    def recover(self) -> None:
        """Make the tables if need be, and settle a rename that a kill came before or after."""
        self._ledger.db.tables.create_own([f"create table if not exists {name} ({of})" for name, of in _TABLES.items()])
        is_linked = self._path.exists() and self._path.stat().st_nlink > 1
        with self._ledger.transaction():
            self._ledger.settle_renaming(was_renamed=self.is_published())
            if is_linked or not any(checkpoint.stage for checkpoint in self._ledger.unfinished()):
                self.drop()

    def is_published(self) -> bool:
        """Return whether the destination is still the file that the last load made."""
        with suppress(OSError):
            return bool(self._connection.value("select stamp from _ladle_published limit 1") == _stamp(self._output))
        return False

    def _rename(self) -> None:
        if self._destination.options.mode == "replace":
            with suppress(FileNotFoundError):
                shutil.copymode(self._output, self._path)
            self._path.replace(self._output)
        else:
            try:
                os.link(self._path, self._output)  # unlike a rename, it never overwrites
            except OSError:  # or else the file system has no links
                if os.path.lexists(self._output):
                    raise file_exists(self._destination.address) from None
                self._path.rename(self._output)
        sync_folder(self._output.parent)

    def _append(self, file: BinaryIO, batches: Sequence[pa.RecordBatch]) -> None:
        """Write the rows that wait, and then these, as one group."""
        schema = self._schema()
        # ladle: ignore[unlimited-query] `add` lets less than a group wait
        stored = self._connection.query("select arrow from _ladle_waiting order by id")
        waiting = [pa.ipc.read_record_batch(arrow, schema) for (arrow,) in stored]
        # ladle: ignore[chunk-after-load] they are one group
        if rows := pa.Table.from_batches([*waiting, *batches], schema):
            start, entry = file.tell(), self._format.append(file, rows)
            if sys.platform == "linux":  # this starts the disk's work, which the commit would else have to wait for
                os.posix_fadvise(file.fileno(), start, 0, os.POSIX_FADV_DONTNEED)
            self._connection.execute("insert into _ladle_groups values (?, ?, ?)", [file.tell(), len(rows), entry])
            self._connection.execute("delete from _ladle_waiting")

    def _entries(self) -> Iterator[bytes]:
        def page(after: int | None, limit: int) -> list[tuple[int, bytes]]:
            sql = "select end_offset, entry from _ladle_groups where end_offset > ? order by end_offset limit ?"
            return self._connection.query(sql, [after or 0, limit])

        for found in keyset_pages(page, lambda row: row[0], size=_ENTRIES_PER_PAGE):
            yield from (entry for _, entry in found.rows)

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        """Yield the file at its committed end, and sync what is written to it."""
        with self._reporting(), self._path.open("r+b") as file:
            file.truncate(end := file.seek(self._end()))
            yield file
            file.flush()
            if file.tell() > end:
                os.fsync(file.fileno())

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise DestinationError(
                f"Cannot write {self._destination.address.shown}: {cause}. Fix that, and run the same command again."
            ) from None

    def _schema(self) -> pa.Schema | None:
        stored = self._connection.value("select arrow_schema from _ladle_stage limit 1")
        return stored and pa.ipc.read_schema(pa.py_buffer(stored))

    def _end(self) -> int:
        return int(self._connection.value("select coalesce(max(end_offset), 0) from _ladle_groups"))


def _stamp(path: Path) -> str:
    """Return a text that differs once the file is changed or replaced, and stays when it is renamed."""
    with path.open("rb") as file:
        status, digest = os.fstat(file.fileno()), xxh3_64(file.read(_STAMPED_BYTES))
        file.seek(max(0, status.st_size - _STAMPED_BYTES))
        digest.update(file.read(_STAMPED_BYTES))
    return f"{status.st_size}:{status.st_mtime_ns}:{digest.hexdigest()}"
