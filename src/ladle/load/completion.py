"""A load is finished only when the steps after its commit are done, and its run has been told.

Until then its checkpoints have an owner, and say which step is due. So a new run can finish what a killed one began,
and a rerun with `again` can tell that it is one.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice

from msgspec import Struct

from ladle.checkpoints import Due
from ladle.destinations import connect
from ladle.destinations.address import Address
from ladle.destinations.ledger.steps import Steps
from ladle.load.tracker import Tracker
from ladle.options import Options
from ladle.report import FileSummary, Outcome, Watcher, is_template
from ladle.sources.finding import MAX_FILES


class Completion(Struct, frozen=True):
    address: Address
    options: Options
    watcher: Watcher
    run: str
    owner: str

    def take_over(self, unreported: Sequence[str]) -> tuple[list[FileSummary], bool]:
        """Return the files whose steps an earlier run left undone, and whether its SQL is among those steps.

        `unreported` are runs that the history never saw succeed, though the ledger may have let them go.
        """
        files, owes_sql = list[FileSummary](), False
        with self._steps() as steps:
            if steps:  # a replace is whole once it is published
                steps.take_over(unreported, Due.SQL if self.options.is_whole else Due.OTHER_FILES)
                for load in islice(steps.pending(), MAX_FILES):
                    owes_sql = owes_sql or load.due == Due.SQL
                    file = FileSummary(load.source, Outcome.LOADED, load.counts, size=load.size, stamp=load.version)
                    is_per_table = is_template(self.options.table)
                    files.append(replace(file, table=load.target, part=load.part or None) if is_per_table else file)
        return files, owes_sql

    def files_are_in(self, table: str | None) -> bool:
        """Make the steps due, and return whether any rows have yet to be followed by the SQL."""
        with self._steps(table) as steps:
            owes_sql = bool(steps and steps.make_due())
            if steps and self.options.replaces_all:  # files that were passed over move too, and all count as one
                steps.adopt_earlier_loads()
        return owes_sql

    def sql_is_done(self) -> None:
        with self._steps() as steps:
            if steps:
                steps.finish_sql()

    def all_is_done(self) -> None:
        with self._steps() as steps:
            if steps:
                steps.finish_all()

    @contextmanager
    def _steps(self, table: str | None = None) -> Iterator[Steps | None]:
        """Yield the steps in a transaction, or None where nothing has been loaded yet."""
        if self.address.path and not self.address.path.exists():
            yield None
            return
        # Only in a file can the table be unnamed, and that has one ledger.
        self.address.check_table(table := table or self.options.table)
        with connect(self.address, table, self.options, Tracker(self.watcher).waiting, self.run) as destination:
            if not (ledger := destination.ledger).tables.exist():
                yield None
                return
            ledger.tables.ensure()
            with ledger.transaction():
                yield Steps(ledger, self.owner, self.run)
