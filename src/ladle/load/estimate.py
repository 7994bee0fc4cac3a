"""How much of a load is done, over all its files and both readings of each, and how long the rest will take."""

import math
import time
from collections.abc import Sequence
from itertools import accumulate

from ladle.checkpoints import Checkpoint, Route
from ladle.report import Phase
from ladle.sources import Source

_SURVEY_WEIGHT = 1 / 3
"""Roughly the share of a surveyed file's time that goes to its survey."""
_MIN_SECONDS = 1


class Estimate:
    def __init__(self, sources: Sequence[Source] = ()) -> None:
        """With no sources, each file counts as the whole load."""
        *starts, self._total = accumulate((source.size or 0 for source in sources), initial=0)
        self._starts = {source.name: start for source, start in zip(sources, starts, strict=True)}
        self.share: float | None = None
        self._first, self._since = 0.0, 0.0

    def advance(self, phase: Phase, source: Source, checkpoint: Checkpoint, bytes_done: int) -> None:
        if not source.size:
            return
        start, total = self._starts.get(source.name, 0), max(self._total, source.size)
        is_direct, reached = checkpoint.route is Route.DIRECT, start + min(bytes_done, source.size)
        # The direct route surveys and writes file by file. The staged one surveys all of them first.
        if phase is Phase.SURVEYING:
            surveyed, written = reached, start if is_direct else 0
        else:
            surveyed, written = start + source.size if is_direct else total, reached
        weight = _SURVEY_WEIGHT if phase is Phase.SURVEYING or checkpoint.survey.done else 0
        share = min(1, (weight * surveyed + (1 - weight) * written) / total)
        if self.share is None or share < self.share:  # a late change of type starts the file over
            self._first, self._since = share, time.monotonic()
        self.share = share

    def seconds_left(self) -> int | None:
        seconds = time.monotonic() - self._since
        if self.share is None or self.share <= self._first or seconds < _MIN_SECONDS:
            return None
        return math.ceil(seconds * (1 - self.share) / (self.share - self._first))
