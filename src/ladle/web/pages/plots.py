"""The data of the plots, which a template draws as SVG."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import groupby
from statistics import median
from typing import NamedTuple

from ladle.flows.flow import Flow
from ladle.options import Options
from ladle.runs import Run, Sample, Trend
from ladle.units import DAY, format_duration, format_size, parse_size
from ladle.web.pages import axes
from ladle.web.pages.axes import Axis

MAX_DOTS = 40
NEAR_LIMIT = 4
"""A limit that is over this many times the highest value would squash the line, and is left out."""
MIN_RUNS_FOR_GROWTH, MIN_SECONDS_FOR_GROWTH = 6, 14 * DAY

Line = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Plot:
    title: str
    x_title: str
    x: Axis
    units: axes.Units
    lines: Sequence[Line]
    show: Callable[[float], str]
    limit: int | None = None
    breaks: Sequence[tuple[float, int]] = ()
    """Where a new attempt starts, and its number."""

    @property
    def highest(self) -> float:
        return max(y for line in self.lines for _, y in line)

    @cached_property
    def y(self) -> Axis:
        limit = self.limit if self.limit and self.limit <= NEAR_LIMIT * self.highest else 0
        return axes.from_zero(max(self.highest, limit), self.units)

    @property
    def dots(self) -> Line:
        """Every point where there are few, and otherwise those that no line would show."""
        is_sparse = sum(map(len, self.lines)) <= MAX_DOTS
        return [point for line in self.lines if is_sparse or len(line) == 1 for point in line]

    def path(self, line: Line) -> str:
        return " ".join(f"{self.x.percent(x):g},{100 - self.y.percent(y):g}" for x, y in line)


class Month(NamedTuple):
    name: str
    largest: Trend
    seconds: float
    peak_memory: int


def run_plots(run: Run, samples: Mapping[int, Sequence[Sample]]) -> list[Plot]:
    """Plot a run's memory and rate. Attempts stand side by side, so that a long pause does not squeeze them."""
    timed: list[list[tuple[float, Sample]]] = []
    starts, elapsed = [], 0.0
    for attempt in run.attempts:
        if taken := samples.get(attempt.number):
            starts.append((elapsed, attempt.number))
            timed.append([(elapsed + max(0, sample.at - attempt.started), sample) for sample in taken])
            elapsed = timed[-1][-1][0]
    if sum(map(len, timed)) < 2:
        return []
    x = axes.from_zero(elapsed, axes.SECONDS, round_up=False)

    def plot(title: str, field: str, units: axes.Units, show: Callable[[float], str], limit: int | None = None) -> Plot:
        lines = [[(at, getattr(sample, field)) for at, sample in line] for line in timed]
        return Plot(title, "time in attempts", x, units, lines, show, limit, starts[1:])

    rate = plot("Rows per second", "rows_per_second", axes.COUNT, lambda rate: f"{rate:,.0f}")
    if not rate.highest:  # a survey reads the file, and commits no rows
        rate = plot("Input per second", "bytes_per_second", axes.BYTES, format_size)
    memory = plot("Memory", "memory", axes.BYTES, format_size, _memory_limit(run.flow))
    return [each for each in (memory, rate) if each.highest]


def trend_plots(flow: Flow, trend: Sequence[Trend]) -> list[Plot]:
    if not trend:
        return []
    x = axes.calendar(trend[0].at, trend[-1].at)
    span = " to ".join(dict.fromkeys(_date(each.at) for each in (trend[0], trend[-1])))

    def plot(title: str, field: str, units: axes.Units, show: Callable[[float], str], limit: int | None = None) -> Plot:
        lines = [[(each.at, getattr(each, field)) for each in trend if getattr(each, field) is not None]]
        return Plot(title, span, x, units, lines, show, limit)

    max_file = flow.options.get("max_file")
    plots = [
        plot("File size", "size", axes.BYTES, format_size, max_file and parse_size(max_file)),
        plot("Duration", "seconds", axes.SECONDS, format_duration),
        plot("Peak memory", "peak_memory", axes.BYTES, format_size, _memory_limit(flow)),
    ]
    return [each for each in plots if each.lines[0]]


def growth(trend: Sequence[Trend]) -> str | None:
    """Compare the first runs with the latest in a sentence, by medians, so that one odd file makes no trend."""
    trend = [each for each in trend if each.size is not None and each.seconds is not None]
    if len(trend) < MIN_RUNS_FOR_GROWTH or trend[-1].at - trend[0].at < MIN_SECONDS_FOR_GROWTH:
        return None
    some = min(7, len(trend) // 2)
    ends = trend[:some], trend[-some:]
    sizes = [format_size(median(each.size or 0 for each in end)) for end in ends]
    times = [format_duration(median(each.seconds or 0 for each in end)) for end in ends]
    return (
        f"Since {_date(trend[0].at)}, a typical run has gone from {sizes[0]} in {times[0]} to {sizes[1]} in {times[1]}."
    )


def months(trend: Sequence[Trend]) -> list[Month]:
    """Return the highest figures of each month, newest first."""
    found = []
    for name, group in groupby(reversed(trend), lambda each: f"{datetime.fromtimestamp(each.at):%B %Y}"):
        runs = list(group)
        longest, peak = max(each.seconds or 0 for each in runs), max(each.peak_memory or 0 for each in runs)
        found.append(Month(name, max(runs, key=lambda each: each.size or 0), longest, peak))
    return found


def _memory_limit(flow: Flow) -> int:
    return parse_size(flow.options.get("memory") or Options.memory)


def _date(timestamp: float) -> str:
    day = datetime.fromtimestamp(timestamp)
    return f"{day.day} {day:%b %Y}"
