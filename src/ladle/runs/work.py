"""The work of one attempt, in the process that holds the data: the load, and then the flow's steps."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from ladle.checkpoints.position import digest_of
from ladle.destinations import destination_class
from ladle.destinations.address import Address
from ladle.destinations.locate import locate
from ladle.errors import DestinationError, LadleError
from ladle.flows.flow import Flow
from ladle.load.blame import blames_the_file, partly_loaded
from ladle.load.completion import Completion
from ladle.load.run import FlowSettings, load
from ladle.load.tracker import Tracker
from ladle.messages import Message, Option, Text
from ladle.options import Options
from ladle.report import FileSummary, Outcome, Summary, Watcher, is_template
from ladle.runs.alerts.channels import names
from ladle.runs.files import grown_files, is_local, lone_file, may_have_changed, move_failed, move_files, with_hashes
from ladle.runs.states import Kind
from ladle.sources import NothingMatched
from ladle.units import parse_duration


def import_drivers(flow: Flow) -> None:
    """Import the databases' drivers ahead of the load, which reports any failure."""
    with suppress(LadleError):
        for name in [flow.dest(), *(flow.sources()[:1] if flow.options.get("from_table") else ())]:
            destination_class(Address.parse(name).kind).import_driver()


def do_flow(
    flow: Flow, run_id: str, watcher: Watcher, *, unreported: Sequence[str], source: Any = None, sink: Any = None
) -> Summary:
    """Load, and do the flow's steps. The `unreported` runs may have committed rows and died before their steps.

    A `source` or a `sink` is a program's own object, for which the flow has only a name.
    """
    grown = grown_files(flow)
    summary = _load_with_steps(flow, run_id, watcher, unreported, source, sink)
    return replace(summary, files=[*summary.files, *grown])


def _load_with_steps(
    flow: Flow, run_id: str, watcher: Watcher, unreported: Sequence[str], source: Any, sink: Any
) -> Summary:
    address, options = locate(flow.dest() if sink is None else sink, flow.load_options())
    completion, earlier = None, Summary(address.shown, options.table or "", [], 0)
    if options.again or flow.after_sql or flow.move_to:
        owner = digest_of(flow.name or [flow.folder, *flow.source], options.table, bool(flow.move_to))
        completion = Completion(address, options, watcher, run_id, owner)
        earlier = _finish_earlier(flow, earlier, completion, unreported)
    settle = parse_duration(flow.settle) if flow.folders else 0
    settings = FlowSettings(completion.owner if completion else "", settle, set(flow.only), flow.public_source)
    lone = lone_file(flow) if flow.move_failed_to else None
    try:
        summary = _hashed(flow, load(source or flow.sources(), address, options, watcher, run_id, settings), watcher)
    except NothingMatched as nothing:
        # An empty inbox is the normal state of a flow that moves its files away, or that says when one is due.
        if not (flow.folders or flow.expect_by):
            raise
        if completion and not options.is_whole:  # the file that failed beside loaded ones may have been removed
            _do_steps(flow, earlier, completion, owes_sql=completion.files_are_in(options.table))
        return earlier if earlier.files else replace(earlier, notes=[Text(nothing.message)])
    except LadleError as error:
        # A load of one file, or of one input, raises. Without a bad part, the rest would pass for the whole input.
        if not (lone and blames_the_file(error) and lone == lone_file(flow)):
            raise
        summary = replace(earlier, files=[replace(lone, reason=Text(error.message), at_fault=True)])
        if not (bad := _bad_files(flow, summary, address, options, watcher)):
            raise
    else:
        bad = _bad_files(flow, summary, address, options, watcher)
    is_settled = all(file.source in bad for file in summary.failed)
    # An archive with good and bad members goes first, or the steps of its good ones could move it as loaded.
    mixed = bad & {file.source for file in summary.files if file.outcome is not Outcome.FAILED}
    summary = move_failed(flow, summary, mixed)
    if is_settled:
        tables = [each.table for each in summary.by_table()]
        if completion:
            owing = [table for table in tables if completion.files_are_in(table)]
            _do_steps(flow, summary, completion, owes_sql=bool(owing))
        if flow.keep_rejects and not bad:
            from ladle.load.admin import prune_rejects

            before = datetime.now(UTC) - timedelta(seconds=parse_duration(flow.keep_rejects))
            for table in tables:
                prune_rejects(flow.dest(), table, before, ladle_schema=options.ladle_schema)
    # Last of all, so that a run which is killed before has its successor report the file.
    summary = move_failed(flow, summary, bad - mixed)
    listed = {(file.source, file.stamp) for file in summary.files if file.outcome is Outcome.LOADED}
    return replace(summary, files=[*(f for f in earlier.files if (f.source, f.stamp) not in listed), *summary.files])


def _bad_files(flow: Flow, summary: Summary, address: Address, options: Options, watcher: Watcher) -> set[str]:
    """Return the failed files that are to be moved away. One with rows in the table stays, to be finished or undone."""
    if not flow.move_failed_to or (options.is_whole and _fails_together(summary)):
        return set()
    # Where an option does not fit a file, only another file that it fits shows which of the two is wrong.
    options_fit = any(file.outcome in (Outcome.LOADED, Outcome.ALREADY_LOADED) for file in summary.files)
    blameless = {
        file.source
        for file in summary.failed
        if not file.at_fault or (not options_fit and isinstance(Message(file.reason or "").parts[0], Option))
    }
    bad = {file.source for file in summary.failed} - blameless
    return bad and bad - partly_loaded(address, options, Tracker(watcher).waiting, bad)


def _fails_together(summary: Summary) -> bool:
    """Return whether a failed file shares its table with another."""
    return any(each.failed and len(each.files) > 1 and not is_template(each.table) for each in summary.by_table())


def _finish_earlier(flow: Flow, nothing: Summary, completion: Completion, unreported: Sequence[str]) -> Summary:
    """Do the steps that an earlier run left undone, and return the files that this finishes."""
    # An archive may move only once all its tables are in, which one table's checkpoint cannot tell. So the steps
    # follow this run's load, unless a replace had begun to move its files: the rest would pass for all of them.
    is_per_table, is_whole = is_template(completion.options.table), completion.options.is_whole
    files, owes_sql = completion.take_over(() if is_per_table and flow.move_to else unreported)
    if not files or (is_per_table and (owes_sql or not is_whole)):
        return nothing
    completion.watcher.notice("Finishing the steps that an earlier run left undone.")
    earlier = _hashed(flow, replace(nothing, files=files), completion.watcher)
    # Files that are one input all stay beside one that the sender has corrected.
    is_corrected = is_whole and owes_sql and may_have_changed(flow, files)
    try:
        _do_steps(flow, nothing if is_corrected else earlier, completion, owes_sql=owes_sql)
    except DestinationError:
        if is_whole and not is_corrected:  # newer files would be loaded together with these
            raise
        return nothing  # this run's files may hold what the SQL needs, and it is tried again after them
    return nothing if is_corrected else earlier


def _hashed(flow: Flow, summary: Summary, watcher: Watcher) -> Summary:
    """Add the hashes that a resumed load lacks. A local file may soon be moved or replaced, so it is hashed now."""

    def is_wanted(file: FileSummary) -> bool:
        return file.outcome is Outcome.LOADED and (names(flow, Kind.RECEIPT) or is_local(file))

    return with_hashes(flow, summary, is_wanted, watcher)


def _do_steps(flow: Flow, summary: Summary, completion: Completion, *, owes_sql: bool) -> None:
    if flow.after_sql and owes_sql:
        from ladle.load.admin import run_sql

        completion.watcher.notice("Running the flow's after_sql.")
        try:
            run_sql(flow.dest(), flow.after_sql)
        except DestinationError as error:
            said = "The rows are in, but after_sql failed. The flow's next run tries it again. "
            raise type(error)(said, error.message) from None
    if owes_sql and (flow.after_sql or is_template(completion.options.table)):
        completion.sql_is_done()
    move_files(flow, summary)
    completion.all_is_done()
