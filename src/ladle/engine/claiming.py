"""Finds or makes the claim under which a file is loaded."""

import secrets
from collections.abc import Callable
from dataclasses import replace

from ladle.engine.claim import Claim, Route, Status, Survey
from ladle.engine.identity import Candidate, Done, Resume, Start, decide
from ladle.engine.input import Input
from ladle.engine.job import Job
from ladle.engine.ledger import Ledger
from ladle.engine.position import Position, digest_of
from ladle.sources import Source
from ladle.units import counted


def untouched(job: Job, source: Source, group: str = "") -> Done | None:
    """A glob or a folder passes over a file that it has loaded, without opening it."""
    claim = job.ledger.latest_finished(source.name, source.stamp) if source.listed else None
    if not claim or claim.settings != job.settings:
        return None
    if claim.run == job.run or (group and claim.group == group):
        return Done(claim, ours=True)
    is_missed = job.options.mode != "upsert" and claim.counts.written and not job.db.has_rows(job.table)
    return None if job.options.again or is_missed else Done(claim, ours=False)


def verdict(
    job: Job, file: Input, route: Route, group: str = "", is_taken: Callable[[str], bool] = lambda _: False
) -> Resume | Start | Done:
    """`is_taken` tells the claims of files that come earlier in the same staged load. Those count as loaded."""
    head = file.head.digest
    related = [
        replace(claim, status=Status.FINISHED, position=claim.survey.position, run="") if is_taken(claim.id) else claim
        for claim in job.ledger.related(head, file.name, file.source.size)
    ]
    has_rows = route is Route.CREATE or job.db.has_rows(job.table) or any(is_taken(claim.id) for claim in related)
    source, reader = file.source, file.reader
    candidate = Candidate(
        source.name,
        source.stamp,
        head,
        reader.appendable,
        route,
        job.settings,
        job.run,
        group,
        str(job.table),
        has_rows,
    )
    return decide(candidate, file.compare([claim for claim in related if _is_same_part(claim, file)]), job.options)


def claim_for(
    job: Job, file: Input, route: Route, group: str = "", is_taken: Callable[[str], bool] = lambda _: False
) -> Claim | Done:
    head = file.head.digest
    serial = job.ledger.next_serial(head)  # before the claims are read: one that is made in between then collides
    found = verdict(job, file, route, group, is_taken)
    if isinstance(found, Done):
        return found
    source = file.source
    if isinstance(found, Resume):
        claim = found.claim
        if claim.has_progress:
            job.tracker.watcher.notice(f"Resuming {file.name} at line {claim.position.cursor.line:,}.")
        if (claim.source, claim.stamp, claim.settings) != (source.name, source.stamp, job.settings):
            claim = replace(claim, survey=Survey(claim.position if route is Route.DIRECT else claim.start))
        now = replace(claim, source=source.name, stamp=source.stamp, size=source.size, settings=job.settings)
        with job.db.transaction():
            return job.ledger.save(replace(now, run=job.run, group=group))
    start = found.after.position if found.after else file.beginning
    claim = Claim(
        id=secrets.token_hex(8),
        target=str(job.table),
        source=source.name,
        stamp=source.stamp,
        size=source.size,
        head=head,
        serial=serial,
        run=job.run,
        group=group,
        route=route,
        settings=job.settings,
        part=file.part,
        long=file.head.long,
        start=start,
        position=start,
        survey=Survey(start),
        header=file.reader.header,
        dialect=dict(file.reader.dialect),
    )
    with job.db.transaction():
        for stale in found.give_up:
            give_up(job.ledger, stale)
        if job.options.mode == "upsert":
            job.ledger.outdate_upserts(job.settings)
        job.ledger.add(claim)
    if found.after:
        job.tracker.note(f"{file.name} was loaded before up to line {start.cursor.line:,}; this is the rest.")
    if rows := sum(stale.visible_rows for stale in found.give_up if job.options.mode == "append" and not found.after):
        job.tracker.note(f"An unfinished load of {file.name} had written {counted(rows, 'row')}; this started over.")
    return claim


def give_up(ledger: Ledger, claim: Claim) -> None:
    """In a transaction. What readers have seen stays, and all else goes."""
    ledger.finish(claim, Status.ABANDONED)
    if not claim.visible_rows:
        ledger.drop_rejects(claim)
    if claim.stage:
        ledger.db.drop(ledger.stage(claim.route))


def open_group(job: Job, sources: list[Source]) -> Claim:
    """Where every file is loaded whether or not it was before, only this tells a rerun which ones are done."""
    head = digest_of([source.name for source in sources], job.settings)
    if found := job.ledger.select("target = ? and head = ? and status = 'open'", [str(job.table), head], limit=1):
        return found[0]
    nowhere, name = Position(), counted(len(sources), "file")
    claim = Claim(
        secrets.token_hex(8), str(job.table), name, "", None, head, job.ledger.next_serial(head), job.run, Route.GROUP,
        job.settings, part="", long=False, start=nowhere, position=nowhere, survey=Survey(nowhere),
    )  # fmt: skip
    with job.db.transaction():
        job.ledger.add(claim)
    return claim


def _is_same_part(claim: Claim, file: Input) -> bool:
    """Another sheet or key is other content, even in the same bytes. So is another member at the same path."""
    if claim.part == file.part or not (claim.part and file.part):
        return True
    return claim.source != file.name and not file.reader.part
