"""Is this the same load? Content and table decide, and the path is a hint. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from ladle.engine.claim import Claim, Route, Status
from ladle.errors import Refused
from ladle.options import Options
from ladle.units import counted

HEAD_RECORDS = 100
"""Two files that share so many first records are versions of one export."""


class Match(Enum):
    """How a file compares with what a claim has written."""

    DIFFERENT = auto()
    SAME = auto()
    LONGER = auto()
    LAST_RECORD_GREW = auto()


@dataclass(frozen=True)
class Candidate:
    source: str
    stamp: str
    head: str
    appendable: bool
    route: Route
    settings: str
    run: str
    group: str
    table: str
    table_has_rows: bool


@dataclass(frozen=True)
class Resume:
    claim: Claim


@dataclass(frozen=True)
class Start:
    after: Claim | None = None
    """An earlier load of the file's first part."""
    give_up: Sequence[Claim] = ()


@dataclass(frozen=True)
class Done:
    claim: Claim
    ours: bool
    """An earlier attempt of this same load finished it."""


def decide(file: Candidate, earlier: Sequence[tuple[Claim, Match]], options: Options) -> Resume | Start | Done:
    """`earlier` is newest first. Raises `Refused` where any way on could lose or repeat rows."""
    finished = [(claim, match) for claim, match in earlier if claim.status is Status.FINISHED]
    unfinished = [(claim, match) for claim, match in earlier if claim.status is Status.OPEN]
    unfinished.sort(key=lambda pair: pair[0].source != file.source)
    repeats_are_wanted = options.again or options.mode != "append"

    for claim, match in finished:
        ours = claim.run == file.run or (file.group and claim.group == file.group)
        if ours and match is Match.SAME and claim.source == file.source:
            return Done(claim, ours=True)

    stale = [claim for claim, _ in unfinished if claim.source == file.source]
    for claim, match in unfinished:
        if _continues(file, claim, match):
            # A staged tail rests on its first part, which may have been staged too, and is gone with its file.
            has_base = (
                claim.route is not Route.CREATE
                or not claim.start.offset
                or any(_ends_at(other, claim) for other, _ in finished)
            )
            if has_base and (way_on := _way_on(file, claim, options)) is not None:
                return way_on
            stale += [claim] * (claim not in stale)
    if repeats_are_wanted:
        return Start(give_up=stale)

    for claim in stale:
        if claim.visible_rows:
            raise _changed(file, claim)
    # A load that took no row leaves nothing to repeat, once the options that rejected them all are mended.
    finished = [
        (claim, match)
        for claim, match in finished
        if claim.counts.written or claim.start.offset or claim.settings == file.settings
    ]
    for claim, match in finished:
        # All the records of a short file are in its head, so saving it with other line ends changes nothing.
        resaved = (claim.source, claim.head, claim.long, claim.counts.rejected) == (file.source, file.head, False, 0)
        if match is Match.SAME or (resaved and match is Match.DIFFERENT and claim.visible_rows):
            if claim.visible_rows and not file.table_has_rows:
                raise _emptied(file, claim)
            return Done(claim, ours=False)
    versions = [(claim, match) for claim, match in earlier if claim.long and claim.head == file.head]
    return Start(_first_part(file, finished, versions), stale)


def _continues(file: Candidate, claim: Claim, match: Match) -> bool:
    if not claim.has_progress:  # any file starts with nothing
        return (claim.source, claim.stamp, claim.head) == (file.source, file.stamp, file.head)
    return match in (Match.SAME, Match.LONGER)


def _ends_at(first_part: Claim, tail: Claim) -> bool:
    return tail.start in (first_part.position, first_part.position.body)


def _way_on(file: Candidate, claim: Claim, options: Options) -> Resume | Start | None:
    """For an unfinished load whose written part is unchanged. None means that it starts over."""
    unchanged = (claim.settings, claim.route) == (file.settings, file.route)
    if not claim.visible_rows:
        return Resume(claim) if unchanged else None
    if options.mode == "replace":
        return None
    if not file.table_has_rows:
        if options.again or options.mode == "upsert":
            return None
        raise _emptied(file, claim)
    if unchanged or (options.resume_changed and file.route is Route.DIRECT):
        return Resume(claim)
    if options.resume_changed:
        return Start(after=claim, give_up=[claim])
    if options.again:
        return None
    raise Refused(
        f"The options or the transform changed since an unfinished load of {file.source} put "
        f"{counted(claim.visible_rows, 'row')} into {file.table}. To finish it as it began, change them back. To keep "
        "those rows and load the rest in the new way, add --resume-changed. To start over, delete those rows and add "
        "--again."
    )


def _first_part(
    file: Candidate, finished: Sequence[tuple[Claim, Match]], versions: Sequence[tuple[Claim, Match]]
) -> Claim | None:
    """The finished load that this file has grown from, if any."""
    grown = [
        (claim, match)
        for claim, match in finished
        if file.appendable and match is not Match.DIFFERENT and (claim.long or claim.source == file.source)
    ]
    base, match = max(grown, key=lambda pair: pair[0].position.offset, default=(None, None))
    if base and match is Match.LAST_RECORD_GREW:
        raise Refused(
            f"{file.source} has grown, but it ended in the middle of a record when it was loaded, on line "
            f"{base.position.cursor.line:,}: {file.table} may hold a part of that record as a row. Use --mode replace "
            "or --mode upsert, or empty the table and add --again."
        )
    for claim, _ in versions:
        superseded = base and (
            claim.position.offset <= base.position.offset or (base.long and claim.serial < base.serial)
        )
        if not superseded and (claim.visible_rows or claim.status is Status.FINISHED):
            raise Refused(
                f"{file.source} starts with the same {HEAD_RECORDS} records as {claim.source} had when it was loaded "
                f"into {file.table}, and then differs. It looks like a corrected export, and appending it would repeat "
                "rows. Use --mode replace, or --mode upsert with --key; or add --again to append it all the same."
            )
    return base


def _changed(file: Candidate, claim: Claim) -> Refused:
    return Refused(
        f"{file.source} changed since an unfinished load put {counted(claim.visible_rows, 'row')} of it into "
        f"{file.table}. To finish that load, put the old file back. To keep those rows and load this file whole, add "
        "--again. Or use --mode replace or --mode upsert, or give the load up with `ladle abandon`."
    )


def _emptied(file: Candidate, claim: Claim) -> Refused:
    return Refused(
        f"{counted(claim.visible_rows, 'row')} of {file.source} went into {file.table} before, but the table is empty "
        "now. If it was not drained on purpose, add --again to load the file once more."
    )
