"""What raises an alert, and its words: the flow, the run, the cause, the next step, and no row data."""

from ladle.flows.flow import Flow
from ladle.messages import Message, Part, Surface
from ladle.report import Outcome, Summary
from ladle.runs.alerts.advice import how_to_see_values, next_step, rejects_command
from ladle.runs.alerts.channels import has_channels, names
from ladle.runs.history import AttemptOutcome, History, Kind, Run, State, outbox, schedules
from ladle.runs.history.queue import longest_waiting, served_queues
from ladle.runs.history.seen_files import newsworthy
from ladle.runs.outlook import concerns_of
from ladle.runs.settings import stall_after
from ladle.units import MINUTE, counted, format_duration, format_size


def attempt_ended(history: History, run: Run, summary: Summary | None) -> None:
    last = run.attempts[-1]
    if run.state is State.FAILED:
        is_moved = summary and summary.is_settled
        step = "Fix the file, and put it back." if is_moved else f"Once that is fixed, {next_step(run)}"
        event = "failed" if run.flow.destination else "could not start"
        _about_run(history, run, f"failed:{last.number}", event, run.reason or "", step, how_to_see_values(run))
    elif last.outcome in (AttemptOutcome.KILLED, AttemptOutcome.LOST):
        event = "was killed" if last.outcome is AttemptOutcome.KILLED else "was lost"
        # A worker tries again by itself, so only its first such death is news.
        key = last.outcome if run.queue else f"{last.outcome}:{last.number}"
        step = "A worker will resume it." if run.waiting else f"To continue, {next_step(run)}"
        _about_run(history, run, key, event, last.reason or "", step)
    if summary:
        _about_files(history, run, summary)
    if summary and summary.loaded_bytes is not None and run.flow.name and (run.announce or has_channels(run.flow)):
        for concern in concerns_of(history, run.flow):
            about_flow(history, run.flow, *concern)


def stalled(history: History, run: Run, seconds: float) -> None:
    last = run.attempts[-1]
    cause = f"It has made no progress for {format_duration(seconds)}, in {last.process}. {last.notice or ''}"
    step = f"Look for a lock on the table or a transform that hangs. To end it: ladle cancel {run.id}"
    _about_run(history, run, f"stalled:{last.number}", "has stalled", cause, step)


def about_flow(history: History, flow: Flow, key: str, event: str, cause: Part, step: str) -> None:
    """Raise an alert that has no run. `flow` is storable, and `key` tells one event of the flow from another."""
    if flow.alert is None or has_channels(flow):
        public = Message(cause).worded(Surface.FLOW, with_values=False)
        _add(history, flow, f"{flow.name}:{key}", event, [f"Cause: {public}", f"Next: {step}"])


def _about_files(history: History, run: Run, summary: Summary) -> None:
    loaded = [file for file in summary.files if file.outcome is Outcome.LOADED]
    if rejected := sum(file.counts.rejected for file in loaded):
        tables = ", ".join([each.table for each in summary.by_table() if each.rejected][:10])
        cause = f"{rejected:,} of {counted(summary.read, 'record')} did not fit {tables}. The others are in."
        step = f"See them with: {rejects_command(run.flow, summary)}"
        _about_run(history, run, "rejects", f"has {counted(rejected, 'reject')}", cause, step)
    if summary.drift:
        step = f"If that is not expected, ask the sender. The rows are in: ladle runs {run.id}"
        _about_run(history, run, "drift", "met a change of columns", " ".join(summary.drift), step)
    see = f"See which with: ladle runs {run.id}"
    if skipped := [file for file in summary.files if file.outcome is Outcome.SKIPPED and not file.left]:
        _about_run(history, run, "skipped", f"skipped {counted(len(skipped), 'file')}", skipped[0].reason or "", see)
    if run.flow.name:
        news = newsworthy(history, run, summary.files)
        if copies := [file for file in news if file.copy_of]:
            cause = f"{copies[0].source} has the content of {copies[0].copy_of}, so none of its rows were added."
            step = f"Ask its sender whether it was meant to hold new rows. {see}"
            event = f"got {counted(len(copies), 'file')} that it had loaded"
            _about_run(history, run, f"copies:{len(run.attempts)}", event, cause, step)
        if stuck := [file for file in news if file.left]:
            first = Message(f"{stuck[0].source} has not changed since an earlier run left it. ", stuck[0].reason or "")
            event, step = f"still waits for {counted(len(stuck), 'file')}", f"Look for an upload that hangs. {see}"
            _about_run(history, run, f"left:{len(run.attempts)}", event, first, step)
    if summary.is_settled and loaded:
        if names(run.flow, Kind.PING) and summary.written:
            outbox.add(history, f"{run.id}:ping", Kind.PING, run.flow, f"ping for run {run.id}", run.id)
        if names(run.flow, Kind.RECEIPT):
            outbox.add(history, f"{run.id}:receipt", Kind.RECEIPT, run.flow, f"receipt of run {run.id}", run.id)


def _about_run(history: History, run: Run, key: str, event: str, cause: Part, step: str, *more: str) -> None:
    # Whoever notices a loss may have no channel, and then leaves the alert for a process that has.
    if not (run.announce or has_channels(run.flow)):
        return
    facts = [f"attempt {run.attempts[-1].number} on {run.attempts[-1].process.host}"] if run.attempts else []
    if run.peak_memory:
        facts.append(f"peak memory {format_size(run.peak_memory)}")
    facts.append(f"{counted(run.counts.read, 'record')} committed")
    if run.staged:
        facts.append(f"{run.staged:,} of them only staged")
    lines = [f"Run: {run.id} ({', '.join(facts)})", f"Cause: {run.public(cause).strip()}", f"Next: {step}"]
    _add(history, run.flow, f"{run.id}:{key}", event, [*lines, *filter(None, more)])


def _add(history: History, flow: Flow, key: str, event: str, lines: list[str]) -> None:
    body = "\n".join([f"{'Flow' if flow.name else 'Load'}: {flow.label}", *lines])
    outbox.add(history, key, Kind.ALERT, flow, f"ladle: {flow.label} {event}", body)


def announce_overdue(history: History) -> None:
    """Raise an alert for each queued run, scheduled run and expected file that is long overdue."""
    now = history.now()
    for run in longest_waiting(history, now - stall_after()):
        if run.queue not in served_queues(history):
            waited = format_duration(now - run.created)
            cause = f"It has waited for {waited}, and no worker that can take it is running."
            _about_run(history, run, f"unserved:{run.turn}", "has no worker", cause, "Start one: ladle worker")
    for flow, kind, due in schedules.due_schedules(history, now - stall_after()):
        if kind == "schedule":
            announce_missed(history, flow, due)
        else:
            check_arrival(history, flow, due)


def announce_missed(history: History, flow: Flow, due: float) -> None:
    shown = schedules.cron_of(flow, "schedule").format(due)
    cause = f"It was due at {shown}, and no worker with this flow was running."
    step = f"A worker runs it once as it starts. If none is running: ladle worker --flows {flow.file}"
    about_flow(history, flow, f"missed:{due}", "missed its schedule", cause, step)


def check_arrival(history: History, flow: Flow, due: float) -> bool:
    """Raise an alert if the expected file has not loaded. Return False while a run may yet bring it."""
    cron = schedules.cron_of(flow, "expect_by")
    since = cron.before(due)
    # A run that is scheduled for the very time counts for that time, and not for the next.
    grace = min(MINUTE, (due - since) / 4)
    if schedules.has_loaded(history, flow, since + grace):
        return True
    if schedules.is_under_way(history, flow, due + grace):
        return False
    cause = f"A new file was expected by {cron.format(due)}, and none has loaded since {cron.format(since)}."
    step = f"Ask its sender, and look at the latest runs: ladle runs --flow {flow.name}"
    about_flow(history, flow, f"no file:{due}", "got no new file", cause, step)
    return True
