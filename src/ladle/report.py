"""What a load tells of itself, while it runs and when it is done. Importing this costs no heavy library."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Any

from msgspec import convert, to_builtins

from ladle.messages import Message, Part, Surface, Text, Value

CHANGES = ("inserted", "updated", "unchanged", "deleted")
PLACEHOLDER = "{name}"
"""In a table's name, it stands for that of each file, member or sheet."""


def is_template(table: str | None) -> bool:
    return PLACEHOLDER in (table or "")


@dataclass(frozen=True)
class Counts:
    written: int = 0
    rejected: int = 0
    skipped: int = 0
    inserted: int = 0
    """This and the next three say what became of the table's rows. All are 0 where that is not known."""
    updated: int = 0
    unchanged: int = 0
    deleted: int = 0
    extra_rows: int = 0
    """The rows that a transform made beyond the first of each record."""

    @property
    def rows(self) -> int:
        return self.written + self.rejected + self.skipped

    @property
    def read(self) -> int:
        """The number of records. While rows wait for a sink, it lags behind."""
        return max(0, self.rows - self.extra_rows)

    def changes(self) -> dict[str, int]:
        """Return the four by name, or nothing if they miss some rows, as where an earlier release began the load."""
        changes = {name: getattr(self, name) for name in CHANGES}
        return changes if sum(changes.values()) >= self.written else {}

    def to_json(self, *, knows_changes: bool) -> dict[str, int | None]:
        changes = self.changes() if knows_changes else {}
        return {"read": self.read, **asdict(self), **dict.fromkeys(CHANGES), **changes}

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*(getattr(self, name) + getattr(other, name) for name in self.__dataclass_fields__))


class Phase(StrEnum):
    COMPARING = "comparing"
    SURVEYING = "surveying"
    WRITING = "writing"
    PUBLISHING = "publishing"
    HASHING = "hashing"


@dataclass(frozen=True)
class Progress:
    phase: Phase
    source: str
    counts: Counts
    """What is committed, for the whole load over all its attempts."""
    line: int
    """In `source`, the line that this phase has reached."""
    bytes_done: int
    """How far this phase has come through `source`, in stored bytes."""
    bytes_total: int | None
    staged: int = 0
    """Of the written rows, those that readers cannot see yet."""
    share: float | None = None
    """How much of the whole load is done, from 0 to 1, over all its files and phases. None if that is unknown."""
    seconds_left: int | None = field(default=None, compare=False)


class Watcher:
    """Follows a load. Its methods may be called from any thread, and should be quick."""

    def progress(self, progress: Progress) -> None:
        """Receive the progress after each batch."""

    def notice(self, message: str) -> None:
        """Tell the user something now, such as a wait for a lock. One with values or options is a `Text`."""

    def should_stop(self) -> bool:
        """Return True to end the load with `Stopped`. It is asked at each batch boundary and during waits."""
        return False


class Outcome(StrEnum):
    LOADED = "loaded"
    ALREADY_LOADED = "already loaded"
    SKIPPED = "skipped"
    FAILED = "failed"
    UNDONE = "undone"
    """A folder or glob passed over it, since its load was undone."""


@dataclass(frozen=True)
class FileSummary:
    source: str
    outcome: Outcome
    counts: Counts = Counts()
    reason: str | None = None
    """A `Text`, if it has values or options."""
    size: int | None = None
    sha256: str | None = None
    """The hash of the stored bytes, or None unless this attempt read all of them in order."""
    stamp: str | None = None
    """The version of the source that this is about."""
    copy_of: str | None = None
    """The name under which this content was loaded before, if that is another name."""
    loaded_by: str | None = None
    """If it was already loaded, the run that did so."""
    left: bool = False
    """It was skipped because it may not be complete yet, and is left for the next run."""
    is_cut: bool = False
    """Its last record was rejected as maybe cut, so more of it may yet arrive."""
    at_fault: bool = False
    """It failed for what it holds."""
    moved_to: str | None = None
    """Where a flow's `move_failed_to` has put it."""
    table: str | None = None
    """Its own table, in a load with `{name}`. A file is then listed once for each of its parts."""
    part: str | None = None
    """In such a load, the member of the archive or the sheet of the workbook."""

    @property
    def label(self) -> str:
        return f"{self.source} ({self.part})" if self.part else self.source


@dataclass(frozen=True)
class Summary:
    destination: str
    """Its address, with no password."""
    table: str
    """With `{name}`, the name as it was given: see `by_table`."""
    files: Sequence[FileSummary]
    seconds: float
    notes: Sequence[str] = ()
    """Decisions that the user should know of, such as the line that made a column text. Each may be a `Text`."""
    drift: Sequence[str] = ()
    """A sentence for each column that was added, widened or missing. It holds no row's value."""
    knows_changes: bool = True
    """False if it was stored by a release that did not count `inserted` and the like."""
    new_columns: Sequence[str] = ()
    """The names of the table's columns, if this load made it."""
    new_tables: Sequence[tuple[str, Sequence[str]]] = ()
    """With `{name}`, each table that this load made, with its `new_columns`."""
    run: str = ""
    """The id of its run in the history."""

    @property
    def counts(self) -> Counts:
        return sum((file.counts for file in self.files), Counts())

    @property
    def read(self) -> int:
        return self.counts.read

    @property
    def written(self) -> int:
        return self.counts.written

    @property
    def rejected(self) -> int:
        return self.counts.rejected

    @property
    def skipped(self) -> int:
        return self.counts.skipped

    @property
    def extra_rows(self) -> int:
        return self.counts.extra_rows

    @property
    def changes(self) -> dict[str, int]:
        return self.counts.changes() if self.knows_changes else {}

    @property
    def inserted(self) -> int | None:
        return self.changes.get("inserted")

    @property
    def updated(self) -> int | None:
        return self.changes.get("updated")

    @property
    def unchanged(self) -> int | None:
        return self.changes.get("unchanged")

    @property
    def deleted(self) -> int | None:
        return self.changes.get("deleted")

    @property
    def is_settled(self) -> bool:
        """Whether no failed file is left to hold up a flow's steps."""
        return all(file.moved_to for file in self.failed)

    @property
    def failed(self) -> list[FileSummary]:
        """The bad files among many."""
        return [file for file in self.files if file.outcome is Outcome.FAILED]

    @property
    def loaded_bytes(self) -> int | None:
        """The size of the files that were loaded, or None if there are none."""
        sizes = {(file.source, file.stamp): file.size or 0 for file in self.files if file.outcome is Outcome.LOADED}
        return sum(sizes.values()) if sizes else None

    def by_table(self) -> list["Summary"]:
        """Return a summary for each table. Only a load with `{name}` has several, and its notes stay with the whole."""
        if not any(file.table for file in self.files):
            return [self]
        groups: dict[str, list[FileSummary]] = {}
        for file in self.files:
            groups.setdefault(file.table or self.table, []).append(file)
        rest, made = replace(self, notes=(), drift=(), new_tables=()), dict(self.new_tables)
        return [
            replace(rest, table=table, files=files, new_columns=made.get(table, ())) for table, files in groups.items()
        ]

    def reworded(self, word: Callable[[Part], Text]) -> "Summary":
        """Return it with each reason and note passed through `word`."""
        files = [replace(file, reason=word(file.reason) if file.reason else None) for file in self.files]
        return replace(self, files=files, notes=list(map(word, self.notes)))

    def to_json(self) -> dict[str, Any]:
        """Return it as users get it, with reasons and notes as strings."""
        data = self._json(str)
        data.pop("new_tables", None)
        if is_template(self.table):
            data["tables"] = {
                each.table: {**each.counts.to_json(knows_changes=self.knows_changes), "new_columns": each.new_columns}
                for each in self.by_table()
                if each.table != self.table
            }
        return data

    def pack(self) -> dict[str, Any]:
        """Return it as it is stored, with the parts of reasons and notes."""
        return self.reworded(Text)._json(lambda text: text.message.to_json())

    @classmethod
    def unpack(cls, data: dict[str, Any], surface: Surface = Surface.TERMINAL) -> "Summary":
        def text(packed: str | list[Any], may_hold_values: bool) -> Text:
            if isinstance(packed, str):  # as version 1 of the history has it, with its values unmarked
                return Text(Value(packed) if may_hold_values else packed)
            return Text(Message.from_json(packed), surface=surface)

        files = [
            {
                **file,
                "counts": {name: value for name, value in file.items() if value is not None},
                "reason": file["reason"] and text(file["reason"], file["outcome"] == "failed"),
            }
            for file in data["files"]
        ]
        notes = [text(note, may_hold_values=True) for note in data["notes"]]
        return convert({**data, "files": files, "notes": notes, "knows_changes": data.get("inserted") is not None}, cls)

    def _json(self, encode: Callable[[Text], Any]) -> dict[str, Any]:
        data = to_builtins(self, enc_hook=encode)
        knows_changes = data.pop("knows_changes")
        if not self.run:
            data.pop("run", None)  # msgspec leaves out a default that `unpack` did not set
        for file, fields in zip(self.files, data["files"], strict=True):
            del fields["counts"]
            fields.update(file.counts.to_json(knows_changes=knows_changes), reason=fields["reason"] or None)
        return {**self.counts.to_json(knows_changes=knows_changes), **data}
