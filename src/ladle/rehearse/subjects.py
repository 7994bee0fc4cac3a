"""The subject of a rehearsal: any command, or the user's own load."""

import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from operator import methodcaller
from pathlib import Path

import msgspec

from ladle.bounded import read_file
from ladle.destinations import destination_class
from ladle.destinations.address import Address
from ladle.destinations.scratch import Copy
from ladle.errors import UsageError
from ladle.flows.flow import Flow
from ladle.messages import Message, Option, Text
from ladle.read.budget import SUPERVISOR_BYTES
from ladle.rehearse import child
from ladle.rehearse.child import Reply, Request
from ladle.rehearse.habits import latest_loads, remember
from ladle.rehearse.measure import Measured, measure
from ladle.rehearse.report import Kill
from ladle.rehearse.verdict import Trial
from ladle.report import Counts, Summary
from ladle.sources.naming import Partition
from ladle.units import MB, counted, format_size

_COMMITS = 8
"""A load that is to be killed has at least this many, so that one falls near its middle."""


class Subject(ABC):
    keys: Sequence[Iterable[str]] = ()
    """The sets of columns that it needs to be unique."""
    columns: Sequence[str] = ()
    """Those of the table that it loads into, which help to find the file's header."""
    disk_per_byte = 0.0
    """The bytes that it writes into the rehearsal's folder, for each byte of data."""

    def __init__(self, memory: int) -> None:
        self.memory = memory
        self.kills: list[Kill] = []
        self.notes: list[str] = []

    @abstractmethod
    def run(self, file: Path, times: int, file_rows: int) -> Trial: ...

    def trial(self, times: int, measured: Measured, failure: str | None) -> Trial:
        over = measured.peak_bytes > self.memory
        return Trial(times, measured.peak_bytes, round(measured.seconds, 3), over, None if over else failure)


class Command(Subject):
    def __init__(self, words: Sequence[str], memory: int) -> None:
        super().__init__(memory)
        if not any("{}" in word for word in words):
            raise UsageError("Put {} where the command takes its file, as in: -- python import.py {}")
        self.words = words

    def run(self, file: Path, times: int, file_rows: int) -> Trial:
        # Where {} is a word of its own, those in other words are left alone: they may be code.
        if "{}" in self.words:
            command = [str(file) if word == "{}" else word for word in self.words]
        else:
            command = [word.replace("{}", str(file)) for word in self.words]
        measured = measure(command, self.memory)
        return self.trial(times, measured, measured.failure)


class Load(Subject):
    """One run is measured from start to end; another is killed on the way and resumed."""

    def __init__(self, flow: Flow, table: str | None, times: int, folder: Path, partition: Partition = ()) -> None:
        dest, options = flow.dest(), flow.load_options()
        super().__init__(options.memory)
        address = Address.parse(dest)
        self.options, self.partition = replace(options, table=table), partition
        self.times, self.folder, self.home = times, folder, flow.folder
        self.surface = flow.surface
        self.scratch = destination_class(address.kind).scratch(dest, self.options, folder)
        with self.scratch.copy() as copy:
            found = copy.describe()
        self.keys = [options.key, *(found.unique_keys if found else ())]
        self.columns = [column.name for column in found.columns] if found else ()
        self._earlier_loads = latest_loads(Copy(dest, self.options)) if found else ()
        self.notes += self.scratch.notes
        if flow.after_sql:
            self.notes.append("The flow's after_sql was not run.")
        # The table, its indexes, staged rows and the journal.
        self.disk_per_byte = 4.0 if address.is_file else 0.0
        self._original = Counts()

    def run(self, file: Path, times: int, file_rows: int) -> Trial:
        with self._copy() as copy:
            trial, reply = self._attempt(file, times, copy)
            if not trial.finished or not reply.summary:
                return trial
            counts, rows = Summary.unpack(reply.summary).counts, copy.count_rows()
        if times == 1:
            self._original = counts
        if times in (1, self.times):
            self._note_limits(file, times, counts)
            if kill := self._kill_inside(file, times, counts, rows):
                self.kills.append(kill)
            else:
                self.notes.append(f"At {times:,}x, all rows go in at once, so the load could not be killed on the way.")
        return replace(trial, failure=self._miscount(counts, rows, file_rows))

    @contextmanager
    def _copy(self) -> Iterator[Copy]:
        with self.scratch.copy() as copy:
            if self._earlier_loads:
                remember(copy, self._earlier_loads)
            yield copy

    def _kill_inside(self, file: Path, times: int, expected: Counts, expected_rows: int) -> Kill | None:
        """Kill the load between two of its commits, near the middle or else after the first, and run it again."""
        share = max(1, file.stat().st_size // _COMMITS)
        for batch_size, first in ((min(share, self.options.batch_size or share), expected.read // 2), (1, 1)):
            with self._copy() as copy:
                in_steps = copy._replace(options=replace(copy.options, batch_size=batch_size))
                trial, reply = self._attempt(file, times, in_steps, kill_between=(max(first, 1), expected.read))
                if reply.killed_at is not None:
                    return self._resume(file, times, copy, reply.killed_at, expected, expected_rows)
                if not reply.summary:
                    return Kill(times, 0, 0, f"it ended before the kill. {self._cause(trial)}")
        return None

    def _resume(self, file: Path, times: int, copy: Copy, killed_at: int, expected: Counts, expected_rows: int) -> Kill:
        trial, reply = self._attempt(file, times, copy)
        if trial.failure or not reply.summary:
            return Kill(times, killed_at, 0, f"it failed. {self._cause(trial)}")
        counts, rows = Summary.unpack(reply.summary).counts, copy.count_rows()
        if (counts, rows) == (expected, expected_rows):
            return Kill(times, killed_at, rows, None)
        fault = f"{_in_words(counts, rows)}; without the kill, {_in_words(expected, expected_rows)}."
        if self.options.transform or self.options.batch_transform:
            fault += " Does the transform depend on the rows that it saw before?"
        return Kill(times, killed_at, rows, fault)

    def _cause(self, trial: Trial) -> str:
        return trial.failure or f"It passed its limit of {format_size(self.memory)}."

    def _attempt(
        self, file: Path, times: int, copy: Copy, kill_between: tuple[int, int] | None = None
    ) -> tuple[Trial, Reply]:
        # Rejects are copied along with the rest, and these limits would hide how memory grows. They get a note.
        limit = copy.options.max_rejects
        options = replace(copy.options, max_file=None, max_rejects=limit * times if isinstance(limit, int) else limit)
        reply_file = self.folder / "reply"
        reply_file.write_text("{}")
        request = Request(
            str(file), copy.dest, options.given(), self.home, str(reply_file), list(self.partition), kill_between
        )
        variables = {child.VARIABLE: child.encode(request), "LADLE_HOME": str(self.folder)}
        # A real load runs under a supervisor, whose memory counts too.
        measured = measure([sys.executable, "-P", "-m", child.__name__], self.memory - SUPERVISOR_BYTES, variables)
        measured = replace(measured, peak_bytes=measured.peak_bytes + SUPERVISOR_BYTES)
        reply = msgspec.convert(json.loads(read_file(reply_file, 16 * MB) or b"{}"), Reply)
        failure = measured.failure if reply.summary else measured.failure or "It ended early."
        if reply.error:  # the user knows neither the grown file nor the scratch table
            error = Message.from_json(reply.error).map_text(lambda text: text.replace(str(file), file.name))
            if options.table and self.options.table:
                error = error.map_text(methodcaller("replace", options.table, self.options.table))
            failure = Text(error, surface=self.surface)
        return self.trial(times, measured, failure), reply

    def _miscount(self, counts: Counts, rows: int, file_rows: int) -> str | None:
        may_replace = self.options.mode == "upsert" or self.scratch.replaces_rows
        if rows > counts.written or (rows < counts.written and not may_replace):
            return f"The counts are wrong: {_in_words(counts, rows)}."
        if counts.read < file_rows:
            return f"The counts are wrong: the file has {file_rows:,} rows, and {counts.read:,} were read."
        return None

    def _note_limits(self, file: Path, times: int, counts: Counts) -> None:
        if times > 1 and counts.rejected > times * self._original.rejected:
            self.notes.append(
                f"There were {counted(counts.rejected, 'reject')} at {times:,}x, and {self._original.rejected:,} at 1x."
                " If a key repeats in the copies, name its column with --unique."
            )
        if counts.rejected > (allowed := self.options.reject_limit(counts.read)):
            self.notes.append(
                f"At {times:,}x, {counted(counts.rejected, 'reject')} would stop the load:"
                f" {Option('max_rejects').spelled(self.surface)} is {allowed:,}."
            )
        if self.options.max_file is not None and file.stat().st_size > self.options.max_file:
            limit = f"{Option('max_file').spelled(self.surface)} is {format_size(self.options.max_file)}"
            self.notes.append(f"At {times:,}x, the file would be skipped: {limit}.")


def _in_words(counts: Counts, rows: int) -> str:
    written, rejected, skipped = counts.written, counts.rejected, counts.skipped
    return f"{written:,} written, {rejected:,} rejected, {skipped:,} skipped, {rows:,} in the table"
