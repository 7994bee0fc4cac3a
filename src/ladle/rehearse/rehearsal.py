"""One rehearsal: grow the file in a temporary folder, and run the subject on it until the peaks give a verdict."""

import os
import re
import shutil
import socket
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path

import psutil

from ladle.destinations.address import Address
from ladle.errors import LadleError, UsageError
from ladle.flows.flow import Flow
from ladle.flows.variables import escape
from ladle.home import home
from ladle.load.per_table import split
from ladle.load.run import table_name
from ladle.messages import Option
from ladle.rehearse.growth import Sample
from ladle.rehearse.report import Report
from ladle.rehearse.subjects import Command, Load, Subject
from ladle.rehearse.verdict import LEAST_ROW_BYTES, Curve, Trial
from ladle.report import is_template
from ladle.sources import Source
from ladle.sources.content import Content
from ladle.sources.finding import find_sources
from ladle.units import MB, counted, format_size

_SPARE_BYTES = 100 * MB
_ELSEWHERE = "or name a folder on another disk with --scratch"


@dataclass(frozen=True)
class Plan:
    flow: Flow
    command: Sequence[str] | None = None
    """A program to run in place of the flow's load."""
    times: int = 10
    unique: Sequence[str] = ()
    scratch: Path | None = None


def rehearse(plan: Plan, notify: Callable[[str], None]) -> Report:
    if plan.times < 2:
        raise UsageError("--times takes a whole number from 2 up.")
    options = plan.flow.load_options()
    if options.from_table:
        raise _not_a_file(options.from_table)
    with workspace(plan.scratch) as folder, find_sources(plan.flow.sources(), options) as sources:
        notes = [f"This is the largest of {len(sources):,} files."] if len(sources) > 1 else []
        if is_template(options.table):
            plan, sources = _of_one_table(plan, sources)
            options = plan.flow.load_options()
            notes.append(f"Of this load's tables, only {options.table} was rehearsed.")
        source = max(sources, key=_size)
        with closing(Content(source, replace(options, max_file=None))) as content:
            check_room(folder, (plan.times + 2) * min(_size(source), source.size or 0), plan.times)
            if plan.command is None:
                subject: Subject = Load(plan.flow, _table(plan.flow, sources), plan.times, folder, source.partition)
            else:
                subject = Command(plan.command, options.memory)
            subject.notes += notes
            notify(f"Reading {source.name}")
            sample = Sample(content, options, folder, subject.keys, plan.unique, subject.columns)
            return _Trials(sample, subject, folder, notify).report(plan.times)


def _of_one_table(plan: Plan, sources: list[Source]) -> tuple[Plan, list[Source]]:
    """Return the plan and the file for one table of a load with `{name}`: that of the largest file or member."""
    address = Address.parse(plan.flow.dest()) if plan.command is None else None
    targets, unopened = split(sources, replace(plan.flow.load_options(), max_file=None), address)
    if not targets:
        raise unopened[0][1]
    target = max(targets, key=lambda target: max(map(_size, target.sources)))
    target.check()
    chosen = {name: escape(value) for name in ("table", "sheet") if (value := getattr(target.options, name))}
    options = {**plan.flow.options, **chosen}
    options |= {name: getattr(target.options, name) for name in ("type", "exclude", "rename")}
    if members := (source := max(target.sources, key=_size)).members:
        options["member"] = escape(members[-1].path)
    return replace(plan, flow=replace(plan.flow, options=options)), [source]


def _size(source: Source) -> int:
    return source.members[-1].size if source.members else source.size or 0


def _table(flow: Flow, sources: list[Source]) -> str | None:
    """Return the name that a load would give the table. A file has none, and a sink refuses one."""
    address, options = Address.parse(flow.dest()), flow.load_options()
    if address.output:
        return None
    if flow.has_sink:
        return options.table
    address.check_table(options.table)
    return table_name(flow.sources(), sources, options)


def _not_a_file(table: str) -> UsageError:
    return UsageError(
        f"A rehearsal grows a file, and {table} is a table, which a load reads a page at a time at any size. To "
        "rehearse the rest of the load, first load the table into a .parquet file, and rehearse with that, without ",
        Option("from_table"),
        ".",
    )


class _Trials:
    def __init__(self, sample: Sample, subject: Subject, folder: Path, notify: Callable[[str], None]) -> None:
        self.sample, self.subject, self.folder, self.notify = sample, subject, folder, notify
        self.curve = Curve([], max(sample.copier.data_bytes, LEAST_ROW_BYTES * sample.copier.rows), subject.memory)

    def report(self, times: int) -> Report:
        copier, name = self.sample.copier, self.sample.content.name
        self._check_room(times)
        first = self._try(1)
        if first.failure:
            raise LadleError(f"The rehearsal fails on {name} as it is. ", first.failure)
        upcoming = times if first.finished else None
        while upcoming:
            try:
                self._check_room(upcoming)
            except NoRoom as error:
                if not self.curve.is_large_enough:
                    raise
                self.subject.notes.append(f"A larger size would have made the verdict surer. {error}")
                break
            self._try(upcoming)
            upcoming = self._cap_to_format(self.curve.next_times())
        return Report(name, list(copier.keys), self.curve, self.subject.kills, self.subject.notes)

    def _try(self, times: int) -> Trial:
        rows = times * self.sample.copier.rows
        self.notify(f"Trying {times:,}x ({counted(rows, 'row')})")
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            file = Path(folder, self.sample.content.source.filename)
            self.sample.write(times, file)
            file_bytes = file.stat().st_size
            trial = replace(self.subject.run(file, times, rows), rows=rows, file_bytes=file_bytes)
        self.curve = replace(self.curve, trials=sorted([*self.curve.trials, trial], key=attrgetter("times")))
        return trial

    def _cap_to_format(self, times: int | None) -> int | None:
        most = self.sample.copier.max_times
        if times is None or times <= most:
            return times
        return most if most >= 1.5 * self.curve.trials[-1].times else None

    def _check_room(self, times: int) -> None:
        copier = self.sample.copier
        if times > copier.max_times:
            raise UsageError(
                f"This format cannot hold {times * copier.rows:,} rows. The most is --times {copier.max_times}."
            )
        database_bytes = self.subject.disk_per_byte * times * copier.data_bytes
        check_room(self.folder, self.sample.likely_bytes(times) + database_bytes, times)


class NoRoom(LadleError):
    """The disk cannot take a file of that size."""


@contextmanager
def workspace(parent: Path | None) -> Iterator[Path]:
    """Yield a temporary folder, after removing those that killed rehearsals left behind."""
    parent = (parent or home()).absolute()  # not the system's temporary folder, which may be memory
    prefix = f"ladle-rehearsal-{zlib.crc32(socket.gethostname().encode()):08x}-"
    for old in parent.glob(f"{prefix}*"):
        if (owner := re.fullmatch(rf"{prefix}(\d+)-\w+", old.name)) and not psutil.pid_exists(int(owner[1])):
            shutil.rmtree(old, ignore_errors=True)
    try:
        with tempfile.TemporaryDirectory(prefix=f"{prefix}{os.getpid()}-", dir=parent) as folder:
            yield Path(folder)
    except OSError as error:
        raise LadleError(
            f"Cannot write the rehearsal's files in {parent}: {error.strerror}. Fix that, {_ELSEWHERE}."
        ) from error


def check_room(folder: Path, size: float, times: int) -> None:
    needed, free = size + _SPARE_BYTES, shutil.disk_usage(folder).free
    if needed > free:
        raise NoRoom(
            f"A rehearsal at {times:,} times the size needs about {format_size(needed)} in {folder.parent}, where"
            f" {format_size(free)} are free. Make room, lower --times, {_ELSEWHERE}."
        )
