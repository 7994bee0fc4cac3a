"""Show the history, newest first and a page at a time, or one run with its progress and attempts."""

import argparse
import json
import shlex
from collections.abc import Iterator, Sequence

from ladle.cli.history_session import current_history, say_what_it_waits_for
from ladle.cli.progress import amounts, heading
from ladle.cli.summary import accounting, summary_lines
from ladle.cli.text import aligned, say, show
from ladle.report import Summary
from ladle.runs import (
    OUTCOMES,
    History,
    Run,
    RunFilter,
    State,
    earlier_runs,
    get_run,
    how_to_see_values,
    list_runs,
    next_step,
    summary_of,
)
from ladle.units import counted, format_duration, format_size, local_time


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", metavar="RUN", help="show this run in full")
    parser.add_argument("--flow", metavar="NAME", help="only the runs of this flow")
    parser.add_argument("--state", choices=[state.value for state in State], help="only the runs in this state")
    parser.add_argument(
        "--outcome", choices=list(map(str, OUTCOMES)), metavar="WORDS", help="only those that show this"
    )
    parser.add_argument("--since", metavar="DATE", help="only those created on this day or later")
    parser.add_argument("--until", metavar="DATE", help="only those created on this day or earlier")
    parser.add_argument("--before", metavar="RUN", help="the page of runs older than this one")
    parser.add_argument("--after", metavar="RUN", help="the page of runs newer than this one")
    parser.add_argument("--limit", type=int, default=20, metavar="N", help="runs on a page (default: 20)")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> None:
    with current_history() as history:
        if not args.run:
            _show_page(history, args)
            return
        one, summary = get_run(history, args.run), summary_of(history, args.run)
        if args.json:
            print(json.dumps(one.to_json_with(summary)))
        else:
            show(*_details(one, summary))
            for other in earlier_runs(history, summary) if summary else []:
                if other.counts.rejected:
                    show(f"To see the rejects of the earlier load: ladle rejects --run {other.id}")
            say_what_it_waits_for(history, one)


def _show_page(history: History, args: argparse.Namespace) -> None:
    words = RunFilter.words_in(vars(args))
    filters = RunFilter.parse(words)._asdict()
    runs = list_runs(history, **filters, before=args.before, after=args.after, limit=args.limit)
    if args.json:
        print(json.dumps([each.to_json() for each in runs]))
    elif not runs:
        say("There are no such runs." if words or args.before or args.after else "There are no runs yet.")
    else:
        show(*_table(runs))
        if list_runs(history, **filters, before=runs[-1].id, limit=1):
            same = "".join(f" --{name} {shlex.quote(value)}" for name, value in words.items())
            say(f"Older runs: ladle runs{same} --before {runs[-1].id}")


def _table(runs: Sequence[Run]) -> list[str]:
    rows = [["RUN", "CREATED", "STATE", "WRITTEN", "REJECTED", "TIME", "MEMORY", "LOAD", "NOTE"]]
    for each in runs:
        rejected = "too many" if each.has_too_many_rejects else f"{each.counts.rejected:,}"
        figures = [f"{each.visible:,}", rejected, format_duration(each.seconds)]
        memory = format_size(each.peak_memory) if each.peak_memory else ""
        state = each.state if each.status == each.outcome else each.status  # scripts wait for "succeeded"
        if each.progress and each.share is not None:
            state += f", {each.progress.phase} {each.share}%"
        cost = [*figures, memory] if each.attempts else [""] * 4
        rows.append([each.id, local_time(each.created), state, *cost, each.flow.label, _note(each)])
    return list(aligned(rows, max_width=60))


def _note(one: Run) -> str:
    if one.status == one.outcome:
        return one.status.removeprefix(State.SUCCEEDED).strip().replace("kills", counted(one.kills, "kill"))
    return f"{one.staged:,} staged" if one.staged and not one.ended else ""


def _details(one: Run, summary: Summary | None) -> Iterator[str]:
    yield f"Run {one.id}: {one.flow.label}, {one.status}. Created {local_time(one.created)} ({one.origin})."
    if summary:
        yield from summary_lines(summary, one)
    elif one.attempts:
        yield f"So far, {accounting(one.counts)}"
    if one.staged:
        were = "are" if one.state is State.RUNNING else "were left"
        yield f"Of the written rows, {one.staged:,} {were} staged, and not visible in the table."
    if one.has_too_many_rejects:
        yield f"To see a sample of the rejects that stopped it: ladle rejects --run {one.id}"
    if one.state is State.RUNNING:
        last = one.attempts[-1]
        if progress := one.progress:
            yield f"Now {heading(progress)}: {', '.join(amounts(progress))}, memory {format_size(last.memory)}."
        if last.notice:
            yield last.notice
    listed = summary.failed[0].reason if summary and summary.failed else None
    for attempt in one.attempts:
        facts = f"{local_time(attempt.started)}, {format_duration(attempt.seconds)}, {attempt.process}"
        reason = (attempt.reason or "").removesuffix(listed or "")
        yield f"Attempt {attempt.number} ({facts}): {attempt.outcome or 'running'}. {reason}".rstrip()
    if one.reason and one.attempts and one.reason != one.attempts[-1].reason:
        yield one.reason.partition(" The last: ")[0]
    if undo := one.undo:
        rest = "" if undo.finished else f" To finish, run: ladle undo {one.id}"
        yield f"As of {local_time(undo.at)}, ladle undo has taken out {counted(undo.rows, 'row')}.{rest}"
    if "resume" in one.actions:
        yield f"To continue, {next_step(one)}"
    if advice := how_to_see_values(one):
        yield advice
