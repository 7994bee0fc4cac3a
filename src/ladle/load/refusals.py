"""The messages with which a load is refused. No next step that they name costs or repeats other files' rows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ladle.checkpoints import Checkpoint, Status
from ladle.errors import MixedInput, Refused
from ladle.messages import Message, Option, Way
from ladle.options import Options
from ladle.units import counted

if TYPE_CHECKING:
    from ladle.load.identity import Candidate

_ADD_MISSING, _UPSERT, _AGAIN = Way("mode", "add-missing"), Way("mode", "upsert"), Way("again", True)
_ONLY_NEW = Message(" Send a file with just the records that have not been loaded.")
"""The advice where the earlier rows cannot be looked up."""


class UnfitFile(Refused):
    """What the file holds is the cause, and not the state of the table or of an earlier load."""


def overlap(file: "Candidate", earlier: Checkpoint, relation: str, options: Options) -> Refused:
    other = "its earlier version" if earlier.source == file.source else earlier.source
    cause = f"{file.source} {relation} {other}, {_when(file, earlier)}."
    if earlier.status is Status.UNDOING:
        return undoing(file, earlier)
    return UnfitFile(cause, _ways_past_overlap(file, earlier.name != file.name, options))


def _when(file: "Candidate", earlier: Checkpoint) -> str:
    if earlier.id in file.staged_with:
        return "which comes before it in this load"
    return f"which was loaded into {file.table} on {earlier.date}"


def in_table(file: "Candidate", options: Options) -> Refused:
    cause = f"Many records of {file.source} are in {file.table} already."
    return UnfitFile(cause, _ways_past_overlap(file, True, options))


def _ways_past_overlap(file: "Candidate", has_new_name: bool, options: Options) -> Message:
    snapshot = Message(" If each file is a snapshot that is to be kept whole, add ", Way("identity", "name"), ".")
    return Message(
        " Appending it would repeat rows.",
        _ONLY_NEW if options.drained else _ways_to_merge(file),
        snapshot if has_new_name and options.identity != "name" else "",
        Message(" If its rows are all new and only look alike, ", _force(file), ".") if not options.again else "",
    )


def _ways_to_merge(file: "Candidate") -> Message:
    if not file.can_merge:
        return _ONLY_NEW
    use = "use" if file.alone else "load it on its own with"
    return Message(
        *(f" If it only brings more records, or fixes rejected ones, {use} ", _ADD_MISSING, "."),
        *(f" If it corrects rows that are in, {use} ", _UPSERT, " and ", Option("key"), "."),
        *(f" If it has all rows of some days, {use} ", Option("mode", "replace"), " and ", Way("within"), "."),
    )


def _force(file: "Candidate") -> Message:
    return Message("add " if file.alone else "load it on its own with ", _AGAIN)


def told_apart(file: "Candidate", earlier: Checkpoint, options: Options) -> Refused:
    return Refused(
        f"{file.source} repeats records of {earlier.source}, {_when(file, earlier)}, but "
        f"the column {options.file_column} would tell their rows apart. If each name is a load of its own, as with "
        "dated snapshots, add ",
        Way("identity", "name"),
        ". If this is the same file under another name, add ",
        Way("identity", "content"),
        ".",
    )


def changed(file: "Candidate", earlier: Checkpoint) -> Refused:
    return Refused(
        f"{file.source} changed since an unfinished load put {counted(earlier.visible_rows, 'row')} of it into "
        f"{file.table}. To finish that load, put the old file back.",
        _ways_to_merge(file),
        " If it is another file altogether, give that load up with `ladle abandon`.",
    )


def options_changed(file: "Candidate", earlier: Checkpoint) -> Refused:
    return Refused(
        f"The options or the transform changed since an unfinished load of {file.source} put "
        f"{counted(earlier.visible_rows, 'row')} into {file.table}. To finish it as it began, change them back. To "
        "keep those rows and load the rest in the new way, add ",
        Way("resume_changed", True),
        ". To start over, delete those rows and ",
        _force(file),
        ".",
    )


def grew_in_a_record(file: "Candidate", earlier: Checkpoint) -> Refused:
    return Refused(
        f"{file.source} has grown, but it ended in the middle of a record when it was loaded, on line "
        f"{earlier.position.cursor.line:,}, and {file.table} may hold a part of that record as a row. Delete any "
        "such row.",
        _ways_to_merge(file),
    )


def undoing(file: "Candidate", earlier: Checkpoint) -> Refused:
    return Refused(
        f"{file.table} may still hold rows of {earlier.source}, whose undo did not finish. First run: ladle undo "
        f"{earlier.writer or earlier.run}"
    )


def lost(file: "Candidate", earlier: Checkpoint) -> Refused:
    return Refused(
        f"{file.source} was loaded into {file.table} on {earlier.date}, but the table has been emptied or made anew "
        "since. To load it once more, add ",
        _AGAIN,
        ". If its rows were taken out on purpose, add ",
        Way("drained", True),
        ".",
    )


def unsure(file: "Candidate", earlier: Checkpoint) -> Refused:
    return Refused(
        f"{file.source} was loaded into {file.table} on {earlier.date}, but not all of its rows can be found there "
        "now. If they were changed or deleted on purpose, add ",
        Way("drained", True),
        ". To bring back those that are missing, load it on its own with ",
        _ADD_MISSING,
        ", and with ",
        Option("key"),
        " if the others have changed. If none of the table's rows is from this file, ",
        _force(file),
        ".",
    )


def deleted(earlier: Checkpoint) -> Refused:
    return Refused(
        f"{earlier.target} was emptied under the load: it holds fewer rows than the {earlier.counts.written:,} that "
        f"came from {earlier.source}. To bring the others back, use ",
        _ADD_MISSING,
        ". If the table is emptied on purpose, add ",
        Way("drained", True),
        ".",
    )


def lacks_column(file: "Candidate", earlier: Checkpoint, column: str) -> Refused:
    return UnfitFile(
        f"{file.source} lacks the column {column}, which {earlier.source} filled in {file.table} on {earlier.date}. "
        "If it has another name now, use ",
        Way("rename"),
        ". To load the rows without it, add ",
        Way("missing_columns", "allow"),
        ".",
    )


def different_tables(source: str, other: str) -> Refused:
    return MixedInput(
        f"{source} and {other} share under half of their columns, so they are different tables. Load each into a "
        "table of its own, by name or with a narrower glob."
    )


def unfilled_rows(table: str, columns: Sequence[str]) -> Refused:
    return Refused(
        f"Some records equal rows of {table} but for {', '.join(columns)}, which earlier loads lacked. Name the "
        "columns that identify a row with ",
        Way("key"),
        ", or leave those out with ",
        Way("exclude", ",".join(columns)),
        ".",
    )


def unordered_versions(table: str, column: str) -> Refused:
    return Refused(
        f"{table} holds {column} as text, and not all of it is an ISO date or a time in UTC, so it cannot tell what is "
        "newer. Give that column a type of its own, or name another with ",
        Way("newer_by"),
        ".",
    )


def cut(source: str, table: str) -> Refused:
    return UnfitFile(
        f"{source} ends without a line break, unlike the earlier files of {table}. It may be cut off, so the table was "
        "not replaced. Load the whole file or, if this one is whole, add ",
        Way("last_line", "whole"),
        ".",
    )


def late(source: str, newest: str, table: str) -> Refused:
    return UnfitFile(
        f"{source} sorts before {newest}, which is in {table} already, and would change rows that are there. If a "
        "column tells which record is newer, name it with ",
        Way("newer_by"),
        ". If the file that comes last is right, whatever its name, add ",
        Way("order", "arrival"),
        ". Or name this file and all later ones outright, which applies them in order.",
    )
