"""Decides whether a file is the same load as an earlier one. Content and table decide, and the path is a hint."""

from collections.abc import Collection, Container, Sequence
from dataclasses import replace
from typing import NamedTuple

from ladle.checkpoints import Sample
from ladle.checkpoints.checkpoint import HEAD_RECORDS, Checkpoint, Match, Route, Status
from ladle.errors import Refused
from ladle.load import refusals
from ladle.load.overlap import is_in_table, is_spread_over, is_too_small_for, overlaps
from ladle.messages import Option, Way
from ladle.options import Options
from ladle.read.live import ENDED, finished_in_turn
from ladle.sources.naming import unpacked_name

Earlier = Sequence[tuple[Checkpoint, Match]]


class Contents(NamedTuple):
    """What a survey has found out about a file, and the table's latest loads to hold that against."""

    sample: Sample
    recent: Sequence[Checkpoint] = ()
    unfilled: Collection[str] = ()
    """The table's columns that the file gives nothing to, named as in a sample."""
    found: Sequence[int] = ()
    """How often the table holds each of some records of the file, where looking was cheap."""


class Candidate(NamedTuple):
    """The file that is to be loaded."""

    source: str
    name: str
    version: str
    head: str
    table: str
    route: Route = Route.DIRECT
    appendable: bool = True
    is_live: bool = False
    """It is a table or a feed: see `LiveInput`."""
    listed: bool = False
    alone: bool = True
    """It is the load's only file, and is named outright."""
    forceable: bool = True
    """`again` may repeat its rows: it is named outright, and not beside a file whose rows are to be brought back."""
    can_merge: bool = True
    settings: str = ""
    run: str = ""
    group: str = ""
    owner: str = ""
    overwritten: bool = False
    """An earlier file of this same upsert has just been applied anew."""
    staged_with: Container[str] = ()
    """The ids of the checkpoints of this same load, whose rows are not in the table yet."""
    contents: Contents | None = None
    """None until the file has been read."""


class Resume(NamedTuple):
    checkpoint: Checkpoint


class Start(NamedTuple):
    after: Checkpoint | None = None
    """An earlier load of the file's first part."""
    give_up: Sequence[Checkpoint] = ()
    retried: Checkpoint | None = None
    """An earlier load of the same records with the same options, which rejected them all."""


class Done(NamedTuple):
    checkpoint: Checkpoint
    ours: bool
    """An earlier attempt of this same load finished it."""


def decide(file: Candidate, earlier: Earlier, options: Options) -> Resume | Start | Done:
    """Return what to do with the file, or raise `Refused` where continuing could lose or repeat rows. No I/O.

    A load asks before its survey, and again after.
    """
    if options.identity == "name":
        earlier = [(load, match) for load, match in earlier if load.name == file.name]
    earlier = sorted(earlier, key=lambda pair: pair[0].updated_at, reverse=True)
    verdict = (
        _ours(file, earlier, options)
        or _undone(file, earlier, options)
        or _unfinished(file, earlier, options)
        or _finished(file, earlier, options)
    )
    if isinstance(verdict, Start):
        verdict = verdict._replace(retried=_retried(file, verdict, earlier))
    if file.contents and not isinstance(verdict, Done):
        _check_columns(file, file.contents, options)
        if options.mode == "append" and not _is_forced(file, earlier, options):
            _check_overlap(file, file.contents, earlier, options)
    return verdict


def expects_line_break(recent: Sequence[Checkpoint], options: Options) -> bool:
    """Return whether a CSV that ends without a line break would be the first of the table's files to do so."""
    endings = [load.ends_with_break for load in recent if load.ends_with_break is not None]
    return options.last_line != "whole" and bool(endings) and all(endings)


def are_different_tables(one: Checkpoint, other: Checkpoint) -> bool:
    """Return whether two files of one input share under half of their columns."""
    first, second = set(one.columns), set(other.columns)
    return bool(first and second) and 4 * len(first & second) < len(first) + len(second)


def _ours(file: Candidate, earlier: Earlier, options: Options) -> Done | None:
    if options.is_whole and not file.alone:  # its rows would go if another of the files were new
        return None
    for load, match in _with_status(earlier, Status.FINISHED):
        is_untold = options.again and bool(load.owner) and load.owner == file.owner
        is_ours = load.run == file.run or (bool(file.group) and load.group == file.group) or is_untold
        is_same = match is Match.SAME or file.is_live
        if is_ours and is_same and load.source == file.source and not (load.is_lost or file.overwritten):
            return Done(load, ours=True)
    return None


def _undone(file: Candidate, earlier: Earlier, options: Options) -> Done | None:
    """A folder passes over a file whose load was undone, unless it has changed or been loaded since."""
    for load, match in _with_status(earlier, Status.UNDOING):
        is_related = match is not Match.DIFFERENT or load.source == file.source or load.head == file.head
        if is_related and not load.is_lost and not options.replaces_all:
            raise refusals.undoing(file, load)
    same = [
        load
        for load, match in earlier
        if (match is Match.SAME and (load.status is not Status.OPEN or load.has_progress))
        or (load.source, load.version) == (file.source, file.version)
    ]
    is_undone = same and same[0].status is Status.UNDONE and not any(load.is_in_table for load in same)
    return Done(same[0], ours=False) if is_undone and file.listed and not options.is_whole else None


def _retried(file: Candidate, start: Start, earlier: Earlier) -> Checkpoint | None:
    for load, match in earlier:
        is_same = match is Match.SAME and (load.source, load.settings) == (file.source, file.settings)
        if is_same and load.is_all_rejected and (not start.after or load.start == start.after.position):
            return load
    return None


def _unfinished(file: Candidate, earlier: Earlier, options: Options) -> Resume | Start | None:
    for load, match in sorted(_with_status(earlier, Status.OPEN), key=lambda pair: pair[0].source != file.source):
        if _continues(file, load, match) and _has_base(load, earlier):
            if load.visible_rows and _needs_identity(file, load, options):
                raise refusals.told_apart(file, load, options)
            if verdict := _how_to_continue(file, load, options):
                return verdict
    return None


def _continues(file: Candidate, load: Checkpoint, match: Match) -> bool:
    if not load.has_progress:  # any file starts with nothing
        return (load.source, load.version, load.head) == (file.source, file.version, file.head)
    return match in (Match.SAME, Match.LONGER) and not file.overwritten


def _has_base(load: Checkpoint, earlier: Earlier) -> bool:
    """A tail rests on its first part, which may have been staged beside it and be gone with its file, or be lost."""
    finished = (base for base, _ in _with_status(earlier, Status.FINISHED))
    bases = [base for base in finished if load.start in (base.position, base.position.body)]
    if not load.start.offset or load.visible_rows or (not bases and load.route is not Route.CREATE):
        return True
    return any(not base.is_lost for base in bases)


def _how_to_continue(file: Candidate, load: Checkpoint, options: Options) -> Resume | Start | None:
    """Decide for an unfinished load whose written part is unchanged. None means that it starts over."""
    unchanged = (load.settings, load.route) == (file.settings, file.route)
    if not load.visible_rows:
        is_mislabelled = options.file_column and load.source != file.source
        return Resume(load) if unchanged and not is_mislabelled else None
    if options.is_whole or options.mode == "add-missing" or options.newer_by or options.delete_when:
        return None
    if load.is_unsure and not (options.again and file.forceable):
        raise refusals.unsure(file, load)
    if load.is_lost or load.is_unsure:
        if options.again or options.mode == "upsert":
            return None
        raise refusals.lost(file, load)
    if unchanged or (options.resume_changed and file.route is Route.DIRECT):
        return Resume(load)
    if options.resume_changed:
        return Start(after=load, give_up=[load])
    if options.again and (file.forceable or options.mode == "upsert"):
        return None
    raise refusals.options_changed(file, load)


def _finished(file: Candidate, earlier: Earlier, options: Options) -> Start | Done:
    stale = [
        load
        for load, match in _with_status(earlier, Status.OPEN)
        if load.source == file.source or (load.has_progress and match in (Match.SAME, Match.LONGER))
    ]
    # A load that took no row leaves nothing to repeat, and the options or the table may have been fixed since.
    finished = [
        _with_last_line(load, match, options)
        for load, match in _with_status(earlier, Status.FINISHED)
        if not load.is_all_rejected and (load.has_rows or load.start.offset or load.settings == file.settings)
    ]
    if options.is_whole or (options.again and file.forceable):
        return Start(give_up=stale)
    unfinished = next((load for load in stale if load.visible_rows and not load.is_lost), None)
    if file.is_live:
        return _continued(file, earlier, stale, unfinished, options)
    if options.mode != "append":
        unchanged = None if unfinished else _unchanged(file, finished, options)
        return Done(unchanged, ours=False) if unchanged else Start(give_up=stale)
    if unfinished:
        raise refusals.changed(file, unfinished)
    return _appended(file, finished, earlier, stale, options)


def _continued(
    file: Candidate, earlier: Earlier, stale: Sequence[Checkpoint], unfinished: Checkpoint | None, options: Options
) -> Start | Done:
    """Decide for a table or a feed. Where it cannot continue, an append is refused and the other modes start over."""
    matches = {load.id: match for load, match in earlier}
    loads = finished_in_turn(load for load, _ in earlier if load.head == file.head)
    missing = next((load for load in loads if load.is_lost or load.is_unsure), None)
    can_continue = bool(loads) and matches[loads[0].id] is not Match.DIFFERENT and not missing
    if options.mode == "append":
        if missing:
            raise refusals.lost(file, missing) if missing.is_lost else refusals.unsure(file, missing)
        # A load that left no row and cannot be continued is as good as none.
        if unfinished or (not can_continue and any(load.has_rows for load in loads)):
            raise _cannot_continue(file, unfinished or loads[0])
    if not can_continue:
        return Start(give_up=stale)
    return Done(loads[0], ours=False) if matches[loads[0].id] is Match.SAME else Start(loads[0], stale)


def _cannot_continue(file: Candidate, load: Checkpoint) -> Refused:
    if load.position.cursor.state == ENDED:
        cause = "Its last page had no next cursor, so it would start from the first."
    else:
        cause = "Its rows have changed since, or it is now read in another order."
    ways = (
        *(" To bring them up to date, use ", Way("mode", "upsert"), " and ", Option("key"), "."),
        *(" To add only those that are missing, use ", Way("mode", "add-missing"), "."),
        *(f" If {file.table} is to hold nothing else, use ", Way("mode", "replace"), "."),
    )
    return Refused(
        f"{file.source} was loaded into {file.table} on {load.date}. {cause} Appending it would repeat rows.",
        *(ways if file.can_merge else ()),
        " To append all of it once more, add ",
        Way("again", True),
        ".",
    )


def _unchanged(file: Candidate, finished: Earlier, options: Options) -> Checkpoint | None:
    """Return the load for which an upsert or add-missing of a folder skips the file, compressed since or not."""
    # Only the latest version counts: a file that goes back to what it once held has changed.
    versions = (pair for pair in finished if unpacked_name(pair[0].source) == unpacked_name(file.source))
    load, match = next(versions, (None, None))
    if not (load and file.listed and match is Match.SAME) or load.is_lost or load.is_unsure:
        return None
    may_differ = load.settings != file.settings and (options.mode == "upsert" or load.counts.rejected > 0)
    return None if options.again and may_differ else load


def _with_last_line(load: Checkpoint, match: Match, options: Options) -> tuple[Checkpoint, Match]:
    """A last record that was rejected as maybe cut is a tail, once it is said to be whole."""
    if match is Match.SAME and load.is_cut and options.last_line == "whole" and load.position.body:
        return replace(load, position=load.position.body), Match.LONGER
    return load, match


def _appended(
    file: Candidate, finished: Earlier, earlier: Earlier, stale: Sequence[Checkpoint], options: Options
) -> Start | Done:
    present = [(load, match) for load, match in finished if not load.is_lost]
    same = next((load for load, match in present if _is_same(file, load, match)), None)
    parts = [(load, match) for load, match in finished if _is_same(file, load, match) or _has_grown(file, load, match)]
    base, match = max(parts, key=lambda pair: (not pair[0].is_lost, pair[0].position.offset), default=(None, None))
    if base and base.is_lost:
        if not options.again:
            raise refusals.lost(file, base)
        base = None
    if (other := same or base) and other.is_unsure:
        raise refusals.unsure(file, other)
    if other and _needs_identity(file, other, options):
        raise refusals.told_apart(file, other, options)
    if same:
        return Done(same, ours=False)
    if base and match is Match.LAST_RECORD_GREW:
        raise refusals.grew_in_a_record(file, base)
    for load, _ in earlier:
        is_version = load.has_full_head and load.head == file.head and load.visible_rows and not load.is_lost
        superseded = base and (
            load.position.offset <= base.position.offset
            or (load.is_cut and load.position.body == base.position)
            or (base.has_full_head and load.serial < base.serial)
        )
        if is_version and not superseded:
            raise refusals.overlap(file, load, f"starts with the same {HEAD_RECORDS} records as", options)
    return Start(base, stale)


def _is_same(file: Candidate, load: Checkpoint, match: Match) -> bool:
    # All the records of a short file are in its head, so saving it with other line ends changes nothing.
    has_same_records = (load.source, load.head) == (file.source, file.head) and not load.has_full_head
    is_resaved = has_same_records and not load.counts.rejected
    return match is Match.SAME or (is_resaved and match is Match.DIFFERENT and load.visible_rows > 0)


def _has_grown(file: Candidate, load: Checkpoint, match: Match) -> bool:
    return file.appendable and match is not Match.DIFFERENT and (load.has_full_head or load.source == file.source)


def _needs_identity(file: Candidate, load: Checkpoint, options: Options) -> bool:
    """Return whether the rows that the two share would differ in the file column, and so may be wanted twice."""
    return options.mode == "append" and bool(options.file_column) and not options.identity and load.name != file.name


def _is_forced(file: Candidate, earlier: Earlier, options: Options) -> bool:
    """`again` repeats rows on request. Where it brings back lost ones, it must not repeat those of other files."""
    matching = [load for load, match in earlier if match is not Match.DIFFERENT and load.has_rows]
    restores = bool(matching) and all(load.is_lost for load in matching)
    return options.again and file.forceable and not restores


def _check_overlap(file: Candidate, contents: Contents, earlier: Earlier, options: Options) -> None:
    sample = contents.sample
    # A tail may well repeat records of the file's own first part.
    first_parts = {load.id for load, match in earlier if match is Match.LONGER and _has_grown(file, load, match)}
    others = [
        load
        for load in contents.recent
        if load.is_in_table and load.id not in first_parts and (options.identity != "name" or load.name == file.name)
    ]
    large, judged = [], []
    for load in others:
        if load.sample and is_too_small_for(sample, load.sample) and contents.found:
            large.append(load.sample)
        elif load.sample and overlaps(sample, load.sample):
            raise refusals.overlap(file, load, "shares many of its records with", options)
        elif load.sample:
            judged.append(load.sample)
    if is_spread_over(sample, judged) or (others and is_in_table(contents.found, large)):
        raise refusals.in_table(file, options)


def _check_columns(file: Candidate, contents: Contents, options: Options) -> None:
    if options.mode == "upsert" or options.missing_columns == "allow" or not contents.sample.records:
        return
    loads = [load for load in contents.recent if load.status is Status.FINISHED and load.has_rows]
    for name in sorted(contents.unfilled):
        # A key that only some records had is optional, while a column of a CSV is there even if it is empty.
        fixed = [load for load in loads if not load.keyed and name in load.filled]
        keyed = [load for load in loads if load.keyed]
        filling = fixed or (keyed if all(name in load.filled for load in keyed) else [])
        # A replace reads again the old files of its folder, which never had a newer column.
        never_had = options.mode == "replace" and any(
            load.source == file.source and name not in load.columns for load in loads
        )
        if filling and not never_had:
            raise refusals.lacks_column(file, filling[0], name)


def _with_status(earlier: Earlier, status: Status) -> Earlier:
    return [(load, match) for load, match in earlier if load.status is status]
