"""What a flow's history says is about to go wrong: files or runs that outgrow their limit, and a load that shrank."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from ladle.flows.flow import Flow
from ladle.runs.history.database import History
from ladle.runs.history.schedules import cron_of
from ladle.runs.history.trends import latest_row_counts, trend_of
from ladle.units import DAY, counted, format_duration, format_size, parse_size

MIN_RUNS = 6
LOOK_BACK, LOOK_AHEAD = 60 * DAY, 30 * DAY
USUAL_RUNS, MIN_USUAL_ROWS = 20, 20
_TIMES_COMPARED = 10


class Concern(NamedTuple):
    key: str
    """Tells it from other concerns, so that each is announced once."""
    event: str
    cause: str
    step: str


def concerns_of(history: History, flow: Flow) -> list[Concern]:
    now, name = history.now(), str(flow.name)
    trend = trend_of(history, name, now - LOOK_BACK) if flow.schedule or "max_file" in flow.options else []
    concerns = [
        _outgrows_max_file(flow, [(each.at, each.size) for each in trend if each.size is not None], now),
        _outgrows_schedule(flow, [(each.at, each.seconds) for each in trend if each.seconds is not None], now),
        _has_few_rows(latest_row_counts(history, name, now - 365 * DAY, USUAL_RUNS + 1)),
    ]
    return [concern for concern in concerns if concern]


def seconds_until(points: Sequence[tuple[float, float]], limit: float, now: float) -> float | None:
    """Return how soon the values pass the limit: 0 if they have, and None if that is not in sight.

    The line runs through the medians of the first and the last third, so one odd file makes no trend. It is followed
    for no more than twice the time that it covers.
    """
    if len(points) < MIN_RUNS:
        return None
    third = max(3, len(points) // 3)
    (start, first), (end, last) = (map(median, zip(*part, strict=True)) for part in (points[:third], points[-third:]))
    if median(value for _, value in points[-3:]) > limit:
        return 0
    if last <= first or last > limit:
        return None
    left = end + (limit - last) * (end - start) / (last - first) - now
    return max(left, 1) if left <= min(LOOK_AHEAD, 2 * (points[-1][0] - points[0][0])) else None


def _outgrows_max_file(flow: Flow, sizes: Sequence[tuple[float, float]], now: float) -> Concern | None:
    limit = parse_size(flow.options.get("max_file", 0))
    if not limit or (left := seconds_until(sizes, limit, now)) is None:
        return None
    latest = format_size(sizes[-1][1])
    cause = f"Its files {_course(left)} max_file, which is {format_size(limit)}{_when(left)}. The latest has {latest}."
    step = "Raise max_file, since a larger file is not loaded."
    return Concern(f"size:{limit}:{now // (7 * DAY)}", "is outgrowing max_file", cause, step)


def _outgrows_schedule(flow: Flow, durations: Sequence[tuple[float, float]], now: float) -> Concern | None:
    if not flow.schedule or len(durations) < MIN_RUNS:
        return None
    cron, times = cron_of(flow, "schedule"), [now]
    for _ in range(_TIMES_COMPARED):
        times.append(cron.after(times[-1]))
    gap = min(later - earlier for earlier, later in pairwise(times[1:]))
    if (left := seconds_until(durations, gap, now)) is None:
        return None
    between, latest = f"the {format_duration(gap)} between two of them", format_duration(durations[-1][1])
    cause = f"Its runs {_course(left)} {between}{_when(left)}. The latest took {latest}."
    step = "Schedule it less often, or load less at a time."
    return Concern(f"time:{gap}:{now // (7 * DAY)}", "is outgrowing its schedule", cause, step)


def _has_few_rows(counts: Sequence[tuple[str, int]]) -> Concern | None:
    if len(counts) < MIN_RUNS:
        return None
    (run, rows), earlier = counts[0], sorted(rows for _, rows in counts[1:])
    # The second lowest: quiet weekends are usual once one has passed, and one bad file does not excuse the next.
    if earlier[1] < MIN_USUAL_ROWS or 2 * rows >= earlier[1]:
        return None
    cause = f"Run {run} loaded {counted(rows, 'record')}, where about {median(earlier):,.0f} are usual."
    return Concern(f"rows:{run}", "loaded far fewer rows than usual", cause, "Ask its sender whether that was all.")


def _course(seconds_left: float) -> str:
    return "are on course to pass" if seconds_left else "have passed"


def _when(seconds_left: float) -> str:
    if not seconds_left:
        return ""
    return f", in about {counted(round(seconds_left / DAY), 'day')}" if seconds_left > DAY else ", within a day"
