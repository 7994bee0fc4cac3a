"""Turns the results of one run into the table of docs/benchmarks.md and its plot."""

import datetime as dt
import os
import platform
import re
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks import plot, tools

DOCS = Path(__file__).resolve().parents[1] / "docs"
HEADER = ("work", "seconds", "MB", "over the quickest other way", "over the others")


class Result(NamedTuple):
    title: str
    runs: dict
    """The median run of ladle and of each other way, by name."""

    @property
    def ratios(self):
        """ladle's time over that of each way which gave the right table, or was cut off. The quickest is first."""
        ours, timed = self.runs["ladle"], {name: run for name, run in self.runs.items() if run.killed or not run.fault}
        ratios = {name: ours.seconds / run.seconds for name, run in timed.items() if name != "ladle"}
        return sorted(ratios.items(), key=lambda pair: -pair[1])


def table(results):
    return "\n".join([row(HEADER), "|" + "---|" * len(HEADER), *(row(_cells(result)) for result in results)])


def row(cells):
    return "| " + " | ".join(str(cell).replace("|", r"\|") for cell in cells) + " |"


def publish(results):
    if faulty := [result.title for result in results if result.runs["ladle"].fault or not result.ratios]:
        raise SystemExit(f"Nothing was published, since these have no ratio: {'; '.join(faulty)}")
    (DOCS / "images/benchmark.svg").write_text(plot.draw([(result.title, *result.ratios[0]) for result in results]))
    fill("races", f"{table(results)}\n\n{machine()} {tools.versions()}.")


def fill(section, text):
    """Replace what stands between a section's two marks in the page."""
    page, marked = DOCS / "benchmarks.md", re.compile(f"(?<=<!-- {section} -->\n).*?(?=<!-- /{section} -->)", re.DOTALL)
    page.write_text(marked.sub(lambda _: f"{text}\n", page.read_text()))


def machine():
    memory = f"{psutil.virtual_memory().total / 2**30:.0f} GiB"
    system = f"{platform.system()} on {platform.machine()} with {os.cpu_count()} cores and {memory}"
    return f"Measured on {dt.date.today()}: {system}, Python {platform.python_version()}."


def _cells(result):
    if (ours := result.runs["ladle"]).fault:
        return result.title, "", "", ours.fault, ""
    ratios = [f"{'under ' if result.runs[name].killed else ''}{ratio:.2f} of {name}" for name, ratio in result.ratios]
    failed = [f"{name} failed" for name, run in result.runs.items() if run.fault and not run.killed]
    return (
        result.title,
        f"{ours.seconds:.2f}",
        f"{ours.megabytes:.0f}",
        "".join(ratios[:1]),
        ", ".join(ratios[1:] + failed),
    )
