"""Finds or makes the checkpoint under which a file is loaded, saves its survey, and gives up others."""

import secrets
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from enum import Enum, auto

from ladle.checkpoints import Checkpoint, Due, Position, Route, Sample, Status, Survey, digest_of
from ladle.destinations.base import Destination
from ladle.errors import Refused
from ladle.load.comparison import Comparison
from ladle.load.context import LoadContext
from ladle.load.identity import Done, Resume, Start
from ladle.read.input import Input
from ladle.read.survey import check_bad_records, survey
from ladle.report import Phase
from ladle.schema.plan import Planner
from ladle.sources import Source
from ladle.sources.naming import natural_order
from ladle.units import counted

_SAVE_EVERY_SECONDS = 0.2
_MAX_RUNS = 100


class Extent(Enum):
    """How much of a file a survey reads."""

    FIRST_ROWS = auto()
    REST = auto()
    """To the end, from wherever it stands. Its evidence is for a plan that is checked again as the rows are written."""
    WHOLE = auto()


def loaded_files(context: LoadContext, sources: Sequence[Source]) -> Iterator[tuple[Source, Done]]:
    """Yield, without reading them, the files of a folder or glob that are loaded and have not been touched since."""
    listed = [source for source in sources if source.listed and context.storage.current is not None]
    loads = context.ledger.latest_finished((source.name, source.version) for source in listed)
    for source, load in zip(listed, loads, strict=True):
        if load and (done := _still_loaded(context, source, load)):
            yield source, done


def _still_loaded(context: LoadContext, source: Source, load: Checkpoint) -> Done | None:
    options, storage = context.options, context.storage.current
    if load.settings != context.reader.settings or (load.is_cut and options.last_line == "whole"):
        return None
    if load.is_all_rejected and load.run != context.run and not (options.is_whole or context.order.is_late(source)):
        return None  # the table may have been fixed
    may_be_lost = load.has_rows and (options.again or load.storage != storage) and not options.drained
    return None if may_be_lost else Done(load, ours=load.run == context.run and load.status is Status.FINISHED)


def checkpoint_for(comparison: Comparison) -> Checkpoint | Done:
    ledger, source = comparison.context.ledger, comparison.file.source
    comparison.save_findings()
    match comparison.verdict():
        case Resume(checkpoint):
            return _resume(comparison, checkpoint)
        case Start(retried=Checkpoint() as load) if not _may_retry(comparison, load):
            return Done(load, ours=False)
        case Start() as start:
            return _start(comparison, start)
        case Done(load) as done:
            if load.source == source.name and load.version != source.version and not comparison.is_staged(load.id):
                ledger.record_version(load, source.version)
            return done


def surveyed(
    context: LoadContext,
    file: Input,
    checkpoint: Checkpoint,
    planner: Planner,
    earlier: Mapping[str, Sample],
    *,
    extent: Extent = Extent.WHOLE,
) -> Checkpoint:
    """Continue the checkpoint's survey, and save it along the way."""

    def save(state: Survey) -> Checkpoint:
        file.source.check_unchanged()
        sample = state.sample if state.done and state.sample else checkpoint.sample
        state = replace(state, sample=None) if state.done else state
        return context.ledger.record(replace(checkpoint, survey=state, sample=sample))

    state, saved_at = checkpoint.survey, time.monotonic()
    first_rows_only = extent is Extent.FIRST_ROWS
    if extent is Extent.WHOLE and checkpoint.has_survey_gap:
        state = Survey(checkpoint.start)
    if state.done or (first_rows_only and state.evidence):
        check_bad_records(file.name, state, context.options)
        return checkpoint
    sampled = not (first_rows_only and context.destination.is_written_once)
    states = survey(
        context.reader, file, state, planner, earlier, checkpoint.id, one_by_one=first_rows_only, sampled=sampled
    )
    with closing(states):
        for state in states:
            check_bad_records(file.name, state, context.options)
            if first_rows_only and state.evidence:
                return save(state)
            if time.monotonic() - saved_at > _SAVE_EVERY_SECONDS:
                checkpoint, saved_at = save(state), time.monotonic()
            context.tracker.reached(Phase.SURVEYING, file, checkpoint, state.position)
    check_bad_records(file.name, state := replace(state, done=extent is not Extent.REST), context.options)
    return save(state)


def admit(comparison: Comparison, checkpoint: Checkpoint, planner: Planner) -> None:
    """Decide again, now that the survey has read the file. A refusal ends the checkpoint."""
    try:
        if checkpoint.sample and not checkpoint.visible_rows:
            comparison.verdict(comparison.contents(planner, checkpoint.survey, checkpoint.sample, checkpoint))
    except Refused:
        give_up_all(comparison.context, [checkpoint.id])
        raise


def supersede(context: LoadContext, newer: Checkpoint) -> None:
    """End the unfinished loads that this one takes the place of, in the transaction after which its rows show."""
    ledger = context.ledger
    for stale in map(ledger.get, newer.supersedes):
        if stale.status is Status.OPEN:
            give_up(context.destination, stale)
    # A new upsert may overwrite what an unfinished one wrote, so that one has to start over if it is to win.
    for other in ledger.unfinished() if context.options.mode == "upsert" else ():
        is_begun = other.route is Route.GROUP or (other.route is Route.DIRECT and other.has_progress)
        if is_begun and other.id not in (newer.id, newer.group) and other.settings == newer.settings:
            ledger.finish(other, Status.ABANDONED)


def give_up(destination: Destination, checkpoint: Checkpoint) -> None:
    """End an unfinished load, in the caller's transaction. What readers have seen stays, and all else goes."""
    destination.ledger.finish(checkpoint, Status.ABANDONED)
    if not checkpoint.visible_rows:
        destination.ledger.rejects.drop(checkpoint)
    if checkpoint.stage:
        (destination.stage() if checkpoint.route is Route.CREATE else destination.merge_stage()).drop()


def give_up_all(context: LoadContext, checkpoint_ids: Iterable[str]) -> None:
    """End these loads, in a transaction of its own."""
    with context.ledger.transaction():
        for checkpoint_id in checkpoint_ids:
            give_up(context.destination, context.ledger.get(checkpoint_id))
    context.tracker.forget_checkpoint()


def open_group(context: LoadContext, sources: list[Source]) -> Checkpoint:
    """Find or make the checkpoint that tells a rerun which files are done, where all are loaded even if unchanged."""
    ledger, head = context.ledger, digest_of([source.name for source in sources], context.reader.settings)
    if found := ledger.open_with_head(head):
        return found
    group = new_checkpoint(
        context, counted(len(sources), "file"), head, ledger.next_serial(head), Route.GROUP, Position()
    )
    return ledger.record(group, is_new=True)


def _may_retry(comparison: Comparison, load: Checkpoint) -> bool:
    """Records that were fixed and loaded from an export would land twice, so only an explicit request repeats them."""
    options, is_named = comparison.context.options, not comparison.file.source.listed
    is_asked = options.is_whole or (is_named and (options.again or options.mode != "append"))
    return is_asked or comparison.context.ledger.count_unfixed(load) == load.counts.rejected


def _resume(comparison: Comparison, checkpoint: Checkpoint) -> Checkpoint:
    context, source = comparison.context, comparison.file.source
    if checkpoint.has_progress and (context.is_alone or checkpoint.position != checkpoint.survey.position):
        place = f"at line {checkpoint.position.cursor.line:,}"
        if context.destination.address.sink:  # its position is past the rows that wait to be sent
            place = f"with {checkpoint.counts.written:,} of its rows delivered"
        context.tracker.notice(f"Resuming {source.name} {place}.")
    now = source.name, source.version, context.reader.settings
    if (checkpoint.source, checkpoint.version, checkpoint.settings) != now:
        is_partly_in = checkpoint.route is Route.DIRECT and checkpoint.has_progress
        state = Survey(checkpoint.position, sample=None) if is_partly_in else Survey(checkpoint.start)
        checkpoint = replace(checkpoint, survey=state)
    if (storage := context.storage.current) not in (None, checkpoint.storage):
        with context.ledger.transaction():
            context.ledger.set_storage(checkpoint.id, storage or "")
        checkpoint = replace(checkpoint, storage=storage)
    return context.ledger.record(_of_this_run(comparison, checkpoint))


def _start(comparison: Comparison, start: Start) -> Checkpoint:
    context, file = comparison.context, comparison.file
    position = start.after.position if start.after else file.beginning
    blank = new_checkpoint(
        context, file.name, file.head.digest, comparison.serial, comparison.candidate.route, position
    )
    checkpoint = replace(
        _of_this_run(comparison, blank),
        part=file.part,
        partition=file.partition,
        has_full_head=file.head.is_full,
        header=file.layout.header,
        dialect=dict(file.layout.dialect),
        keyed=file.layout.keyed,
        sample=Sample(),
        supersedes=[stale.id for stale in start.give_up if stale.visible_rows],
        retry_of=start.retried.id if start.retried else "",
    )
    if unseen := [stale for stale in start.give_up if not stale.visible_rows]:
        with context.ledger.transaction():
            for stale in unseen:
                give_up(context.destination, stale)
    checkpoint = context.ledger.record(checkpoint, is_new=True)
    if start.after and context.options.since:
        context.tracker.note(f"{file.name} is read from the last run's value of {context.options.since} on.")
    elif start.after:
        context.tracker.note(
            f"{file.name} was loaded before in part. This is the rest, from line {position.cursor.line:,}."
        )
    elif context.options.mode == "append" and (rows := sum(stale.visible_rows for stale in start.give_up)):
        written = counted(rows, "row")
        context.tracker.note(f"An unfinished load of {file.name} had written {written}; this started over.")
    return checkpoint


def _of_this_run(comparison: Comparison, checkpoint: Checkpoint) -> Checkpoint:
    context, source = comparison.context, comparison.file.source
    return replace(
        checkpoint,
        source=source.name,
        name=comparison.candidate.name,
        version=source.version,
        size=source.size,
        listing=digest_of(source.listing) if source.listed else "",
        newest=max(source.name, context.order.newest(source), key=natural_order),
        end_vouched=context.options.last_line == "whole",
        settings=context.reader.settings,
        run=context.run,
        writer=context.run,
        runs=list(dict.fromkeys([checkpoint.run, *checkpoint.runs]))[:_MAX_RUNS],
        excess=None,
        owner=context.owner,
        # A replace is whole once it is published, so its steps are then due before any newer file may be listed.
        due=(Due.SQL if context.options.is_whole and context.owner else Due.OTHER_FILES).value,
        group=comparison.candidate.group,
    )


def new_checkpoint(
    context: LoadContext, source: str, head: str, serial: int, route: Route, start: Position
) -> Checkpoint:
    return Checkpoint(
        id=secrets.token_hex(8),
        target=context.table,
        source=source,
        head=head,
        serial=serial,
        run=context.run,
        route=route,
        settings=context.reader.settings,
        start=start,
        position=start,
        survey=Survey(start),
        storage=context.storage.current,
    )
