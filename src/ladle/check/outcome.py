"""The result of a review, with the places that share a cause grouped into one finding."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ladle.check.observations import PRIORITIES, Observation, Status

MAX_KEPT = 30_000  # of each status; the rest are only counted
GOOD_TO_GO, WITHHELD, CHANGES_NEEDED, NOTHING = "good to go", "withheld", "changes needed", "nothing to review"
_MAX_GROUP_LINES = 28  # what a reader takes in at once


@dataclass
class Review:
    root: Path
    fail_on: str
    files: int = 0
    passed_over: int = 0  # tests, and files that ladle.toml excludes
    baselined: int = 0
    counts: Counter[Status] = field(default_factory=Counter)
    priorities: Counter[str] = field(default_factory=Counter)
    _kept: dict[Status, list[Observation]] = field(default_factory=dict)

    def add(self, observation: Observation) -> None:
        self.counts[observation.status] += 1
        if observation.status == "finding":
            self.priorities[observation.priority] += 1
        if self.counts[observation.status] <= MAX_KEPT:
            self._kept.setdefault(observation.status, []).append(observation)

    @property
    def places(self) -> list[Observation]:
        """Each place that has no bound, worst first."""
        return sorted(self._kept.get("finding", []), key=_severity)

    @cached_property
    def findings(self) -> list[Observation]:
        """One finding for each cause, worst first. It is cached, so read it only when the review is complete."""
        return sorted(grouped(self.places), key=_severity)

    @property
    def unlisted(self) -> int:
        """The number of places that were counted but not kept."""
        return max(0, self.counts["finding"] - MAX_KEPT)

    @property
    def residual_risk(self) -> list[Observation]:
        """The residual risks, with the files that were not read first."""
        return sorted(self._kept.get("residual", []), key=lambda one: (bool(one.fix), one.priority, one.path, one.line))

    @property
    def good_signals(self) -> list[Observation]:
        return self._kept.get("bounded", [])

    @property
    def inventory(self) -> list[Observation]:
        return sorted((one for kept in self._kept.values() for one in kept), key=lambda one: (one.path, one.line))

    @property
    def fails(self) -> bool:
        return any(self.priorities[priority] for priority in PRIORITIES[: PRIORITIES.index(self.fail_on) + 1])

    @property
    def verdict(self) -> str:
        if self.counts["finding"]:
            return CHANGES_NEEDED
        if self.counts["residual"] or self.baselined:
            return WITHHELD
        return GOOD_TO_GO if self.files else NOTHING


def _severity(one: Observation) -> tuple[str, int, str, int]:
    return one.priority, ("high", "medium", "low").index(one.confidence), one.path, one.line


def grouped(places: Iterable[Observation]) -> list[Observation]:
    """Return one finding for each cause. A place is never listed under a finding of a lower priority."""
    groups: list[list[Observation]] = []
    by_cause: dict[tuple[str, str], list[Observation]] = {}
    for place in sorted(places, key=lambda one: (not one.cause.startswith(f"{one.path}:"), one.path, one.line)):
        group = next((near for near in groups[-3:] if _is_beside(near[0], place)), None)
        group = group or by_cause.get((place.cause, place.kind))
        if group and group[0].priority <= place.priority:
            group.append(place)
        else:
            groups.append(group := [place])
        by_cause.setdefault((place.cause, place.kind), group)
    return [_as_one(*group) for group in groups]


def _is_beside(first: Observation, place: Observation) -> bool:
    """Return whether the place is listed under a finding near it. A proven fault of another kind stands alone."""
    is_proven = place.confidence == "high"
    if first.kind == place.kind:
        return _is_near(first, place) and (first.cause == place.cause or place.priority == "P3" or not is_proven)
    return _is_near(first, place) and first.cause == place.cause and (place.kind == "unchunked-in" or not is_proven)


def _is_near(first: Observation, place: Observation) -> bool:
    is_within = first.line <= place.line and place.end_line <= first.line + _MAX_GROUP_LINES
    return is_within and (first.path, first.function) == (place.path, place.function)


def _as_one(first: Observation, *others: Observation) -> Observation:
    end_line = max(place.end_line for place in (first, *others) if _is_near(first, place))
    return replace(first, end_line=end_line, others=others)
