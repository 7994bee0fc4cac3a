"""A load in the foreground: its progress, its summary or error, and its exit status."""

import json
from collections.abc import Callable
from contextlib import closing

from ladle.cli import DONE, FAILED, LOADED_WITH_REJECTS, WRONG_USAGE
from ladle.cli.progress import open_display
from ladle.cli.summary import failure_lines, summary_lines
from ladle.cli.text import say, show
from ladle.errors import UsageError
from ladle.flows.flow import Flow
from ladle.flows.paths import TypedPaths
from ladle.runs import AttemptOutcome, Display, Ending, History, Result, Run, State, history_session, next_step
from ladle.units import counted


def run_in_foreground(flow: Flow, load: Callable[[History, Display], Result], *, as_json: bool) -> int:
    paths = TypedPaths.of(flow)
    with history_session() as history:
        with closing(open_display(paths)) as display:
            run, ending = load(history, display)
        _report(run, ending, paths, as_json=as_json)
    if ending.outcome is AttemptOutcome.SUCCEEDED:
        return LOADED_WITH_REJECTS if ending.summary and ending.summary.rejected else DONE
    return WRONG_USAGE if ending.error == UsageError.__name__ else FAILED


def _report(run: Run, ending: Ending, paths: TypedPaths, *, as_json: bool) -> None:
    shown = ending.summary and paths.in_summary(ending.summary)
    if as_json:
        facts, summary = run.to_json(), ending.summary.to_json() if ending.summary else {}
        # As `ladle runs` will give it, but with the values that the history leaves out.
        reason = ending.reason if ending.outcome is AttemptOutcome.FAILED else run.reason
        print(json.dumps({**facts, **summary, "seconds": facts["seconds"], "reason": reason}), flush=True)
    elif shown:
        show(*summary_lines(shown, run, list_failed=False))
    if ending.outcome is AttemptOutcome.SUCCEEDED:
        return
    if ending.outcome is AttemptOutcome.FAILED:
        lines = failure_lines(shown, run) if shown and shown.failed else [paths.restore(ending.reason or "")]
        say("ladle: " + "\n".join(lines))
        return
    kept = f"{counted(run.counts.read, 'record')} committed so far" if run.counts.read else "nothing committed yet"
    if run.staged:
        kept += f", {run.staged:,} of them staged and not visible in the table"
    if run.state is State.CANCELLED:
        say(f"ladle: Run {run.id} was cancelled, with {kept}. The same command continues; ladle abandon gives it up.")
    elif ending.outcome is AttemptOutcome.KILLED:
        say(f"ladle: Run {run.id} died. {ending.reason} Nothing is lost: to continue, {next_step(run)}")
    else:
        why = "It was paused." if run.state is State.PAUSED else ending.reason
        say(f"ladle: Run {run.id} is not finished, with {kept}. {why} To continue, {next_step(run)}")
