"""Deciding from the peaks so far whether memory is flat, or which size to try next. No I/O.

Memory is flat if it levels off. A buffer that is still filling looks like growth, and a small file hides growth, so two
sizes often cannot tell.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ladle.units import MB

ENOUGH_BYTES = 32 * MB
"""With less data, memory that grows can hide in what a runtime has reserved anyway."""
HORIZON_BYTES = 256 * MB
"""Memory that still rises steadily at this much data is taken to rise for good."""
LEAST_ROW_BYTES = 32
"""A shorter row counts as this much data, which is less than any program takes to hold one."""
STEP = 4
MAX_TRIALS = 8


@dataclass(frozen=True)
class Trial:
    times: int
    peak_bytes: int
    seconds: float = 0
    over_memory: bool = False
    """It was killed at the cap, so its true peak is unknown."""
    failure: str | None = None
    rows: int = 0
    file_bytes: int = 0

    @property
    def finished(self) -> bool:
        return not self.over_memory and self.failure is None


class _Step(NamedTuple):
    low: Trial
    high: Trial

    @property
    def rise(self) -> int:
        return self.high.peak_bytes - self.low.peak_bytes

    @property
    def slope(self) -> float:
        return self.rise / (self.high.times - self.low.times)

    @property
    def is_noise(self) -> bool:
        return self.rise <= max(MB, 0.03 * self.low.peak_bytes)

    @property
    def is_slight(self) -> bool:
        return self.rise <= max(2 * MB, 0.1 * self.low.peak_bytes)


@dataclass(frozen=True)
class Curve:
    trials: Sequence[Trial]
    """The trials by rising size. The first is of the file as it is."""
    data_bytes: int
    """The uncompressed size of one copy of the records, with at least `LEAST_ROW_BYTES` for each."""
    memory: int

    @property
    def is_large_enough(self) -> bool:
        return self.trials[-1].times * self.data_bytes >= min(ENOUGH_BYTES, self.memory)

    def is_flat(self) -> bool | None:
        """Return whether memory levels off, or None while these sizes cannot tell."""
        if not all(trial.finished for trial in self.trials):
            return False
        if len(self.trials) < 2 or not self.is_large_enough:
            return None
        last = _Step(*self.trials[-2:])
        if last.is_noise:
            return True
        if len(self.trials) < 3:
            return None
        before = _Step(*self.trials[-3:-1])
        if last.is_slight:
            slowed = not before.is_noise and last.slope <= before.slope / 2
            settled = 2 * last.low.times * self.data_bytes >= min(ENOUGH_BYTES, self.memory)
            return True if settled and (slowed or last.slope <= self.data_bytes / 100) else None
        steady = not before.is_noise and last.slope > before.slope / 2
        return False if steady and last.high.times >= self._horizon else None

    def leans_flat(self) -> bool:
        """Return the best guess, for when no further size can be tried."""
        return _Step(*self.trials[-2:]).is_slight

    def next_times(self) -> int | None:
        """Return the next size to try, or None if there is nothing more to learn."""
        if len(self.trials) >= MAX_TRIALS or any(trial.failure for trial in self.trials):
            return None
        if over := self._first_over():
            return self._below(over)
        largest = self.trials[-1].times
        if self.is_flat() is not None:
            return None
        if not self.is_large_enough:
            return max(2 * largest, self._times_for(ENOUGH_BYTES))
        if largest < self._horizon:
            return max(2 * largest, min(STEP * largest, self._horizon))
        if len(self.trials) == 2 and largest >= max(STEP, 2 * self._horizon):
            return largest // 2  # of a large file, a size in between tells as much, and needs no more disk
        beyond = [trial for trial in self.trials[1:] if trial.times >= self._horizon]
        return 2 * largest if len(beyond) < 3 else None

    def passes_memory_at(self) -> float | None:
        """Return the multiple of the file at which the last rise reaches the cap, or None if that is unknown."""
        over, finished = self._first_over(), self._finished()
        step = _Step(*finished[-2:]) if len(finished) > 1 else None
        if step is None or step.is_noise:
            return over.times if over else None
        times = step.high.times + (self.memory - step.high.peak_bytes) / step.slope
        return min(times, over.times) if over else times

    def _below(self, over: Trial) -> int | None:
        """Return a smaller size that should fit, from which to read how fast memory grows."""
        finished = self._finished()
        if not finished or (len(finished) > 1 and not _Step(*finished[-2:]).is_slight):
            return None
        times = max(round(math.sqrt(finished[-1].times * over.times)), over.times // STEP)
        return times if finished[-1].times < times < over.times else None

    def _first_over(self) -> Trial | None:
        return next((trial for trial in self.trials if trial.over_memory), None)

    def _finished(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.finished]

    @property
    def _horizon(self) -> int:
        return self._times_for(HORIZON_BYTES)

    def _times_for(self, data_bytes: int) -> int:
        """Return the copies that make this much data, or fill the cap if that is less, since no buffer holds more."""
        return math.ceil(min(data_bytes, self.memory) / self.data_bytes)
