"""A file as a destination. Its ledger and its unfinished copy are in a hidden folder beside it."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, NoReturn

from ladle.destinations.address import Address
from ladle.destinations.base import Destination, Table, TableName, Waiting
from ladle.destinations.file.base import FileFormat, file_exists
from ladle.destinations.file.stage import FileStage
from ladle.destinations.ledger import local_ledger
from ladle.destinations.scratch import EmptyScratch, Scratch
from ladle.errors import DestinationError, UsageError
from ladle.messages import Option, Way
from ladle.options import Options
from ladle.report import is_template
from ladle.schema.columns import Column

_NOT_FOR_A_FILE = ("within", "since", "new_columns", "widen", "drained", "ladle_schema")


class FileDestination(Destination):
    """It has one table, whatever that is called. A load always makes that anew, through the stage."""

    format_class: ClassVar[type[FileFormat]]
    takes_bundles = is_written_once = True

    def __init__(self, address: Address, table: str | None, options: Options, waiting: Waiting, run: str) -> None:
        super().__init__(address, table, options, waiting, run)
        assert address.path and address.output
        self.state, self.output, self.table = address.path, address.output, TableName(address.output.name)
        self.format = self.format_class(Path(address.shown).name)
        try:
            self.state.parent.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise DestinationError(f"Cannot make {self.state.parent}: {error.strerror}. Check the path.") from None
        self.ledger = local_ledger(self.state, self.table, options, waiting)
        group_bytes = self.format.group_bytes(options.memory)  # held as rows, and perhaps once more as it is written
        self.resident_bytes = self.ledger.connection.resident_bytes + 2 * group_bytes

    def close(self) -> None:
        self.ledger.close()

    def describe(self) -> Table | None:
        """A file that is to be replaced has no say in what takes its place."""
        is_kept = self.options.mode != "replace" and self.output.exists()
        return Table(self.table, (), is_schemaless=True) if is_kept else None

    def has_rows(self) -> bool:
        return True

    def count_rows(self, at_most: int) -> int:
        counted = self.format.count_rows(self.output, at_most)
        return min(self.ledger.rows_written() or 1, at_most) if counted is None else counted

    def lock(self, file: str | None = None, shared: bool = False) -> AbstractContextManager[None]:
        return self.ledger.db.tables.lock(self.table, file)

    def writer(self, columns: Sequence[Column], key: Sequence[str]) -> NoReturn:
        raise file_exists(self.address)

    def stage(self) -> FileStage:
        return FileStage(self)

    def recover(self) -> None:
        self.stage().recover()

    def shrink_ledger(self) -> None:
        """Free the space of the rows that waited in the ledger. A failure does no harm."""
        with suppress(DestinationError):
            self.ledger.connection.execute("vacuum")

    @classmethod
    def scratch(cls, dest: str, options: Options, folder: Path) -> Scratch:
        _check_options(options)
        return EmptyScratch(dest, replace(options, mode="append") if options.mode == "replace" else options, folder)


def options_for_file(address: Address, options: Options) -> Options:
    """Check that the load may write that file, and return the options to load with."""
    assert address.path and address.output
    _check_options(options)
    if os.path.exists(address.output) and not os.path.isfile(address.output):  # noqa: PTH110, PTH113 (never raise)
        raise UsageError(f"{address.shown} is a folder or a device. Name a file.")
    if options.mode != "replace" and os.path.exists(address.output) and not os.path.exists(address.path):  # noqa: PTH110
        raise file_exists(address)
    table = options.table if is_template(options.table) else Path(address.shown).name  # the load refuses a template
    return replace(options, table=table, atomic=True)


def _check_options(options: Options) -> None:
    if options.mode not in ("append", "replace"):
        raise UsageError(
            "A file is written whole, so it takes no ",
            Option("mode", options.mode),
            ". Leave that out for a new file, or use ",
            Way("mode", "replace"),
            ".",
        )
    if unfit := [option for option in _NOT_FOR_A_FILE if option in options.given()]:
        raise UsageError("A file is written whole, and is never added to. Leave out ", Option(unfit[0]), ".")
