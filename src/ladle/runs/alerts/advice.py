"""The commands that a message recommends as the next step."""

import shlex

from ladle.flows.flow import Flow
from ladle.flows.secrets import NEEDED_TO_LOAD
from ladle.flows.variables import names_in
from ladle.report import Summary
from ladle.runs.choices import open_choices
from ladle.runs.history import Run


def can_resume(run: Run) -> bool:
    """Return whether the history, with the flow's file, holds all that the load needs."""
    lacking = not run.flow.file and any(key in NEEDED_TO_LOAD for key in run.flow.withheld)
    return bool(run.flow.destination) and not lacking and not run.flow.reads_a_pipe


def next_step(run: Run) -> str:
    """Return how to continue the run, as the end of a sentence."""
    if run.upload and run.needs_another_file:
        return "upload the file again."
    if open_choices(run):
        return f"choose how to read the file on the run's page, or run: ladle resume {run.id}"
    if run.queue:
        return f"run: ladle resume {run.id}"
    return f"run the same command again, or: ladle resume {run.id}" if can_resume(run) else "run the same load again."


def how_to_see_values(run: Run) -> str:
    """Return a sentence on how to see what the stored reason leaves out, or nothing if it leaves out nothing."""
    if "resume" not in run.actions or not run.reason or not run.reason.message.values:
        return ""
    start = "Values and a database's own words are shown only in the foreground"
    if run.upload and run.needs_another_file:
        return f"{start}: try the file with ladle inspect."
    if can_resume(run):
        return f"{start}: ladle resume {run.id}{' --here' if run.queue else ''}"
    return f"{start}, where the load was started."


def rejects_command(stored: Flow, summary: Summary) -> str:
    dest = summary.destination if "destination" in stored.withheld else stored.destination
    tables = [each.table for each in summary.by_table() if each.rejected]
    words = ["--table", tables[0] if len(tables) == 1 else summary.table]
    if schema := stored.options.get("ladle_schema"):
        words += ["--ladle-schema", schema]
    # In double quotes, the user's shell fills the variables in.
    shown = f'"{dest}"' if names_in(dest) else shlex.quote(summary.destination if "://" not in dest else dest)
    return f"ladle rejects {shown} {shlex.join(words)}"
