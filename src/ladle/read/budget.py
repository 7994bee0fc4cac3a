"""Works out from `--memory` how large a batch is, and how many are in flight."""

import math
import os
from functools import cache
from typing import NamedTuple

from ladle.errors import BadFile, Refused
from ladle.messages import Way
from ladle.options import Options
from ladle.processes import own_memory, usable_cores
from ladle.units import KB, MB, format_size

SUPERVISOR_BYTES = 22 * MB
_HISTORY_DRIVER_BYTES = 26 * MB
"""What the supervisor takes besides, for a history in PostgreSQL."""
_SHARE = 0.76
"""The part of the memory that ladle plans for. The rest is the user's, for a transform."""
_ARROW_COPIES = 1.2
"""A batch in flight is held as Arrow columns. Its text, and the form that the database takes, may each be one more."""
_CUTTING_COPIES, _PARSING_COPIES = 2, 2.5
"""The copies that the splitter and each parser make and drop again, and the gaps that they leave."""
_COPIES_OF_A_LARGE_RECORD = 6
_MIN_BATCH_BYTES, _MAX_BATCH_BYTES = 128 * KB, 24 * MB
_MAX_PARSERS, _WAITING_CHUNKS = 8, 2
_MAX_BACKLOG_BYTES = 64 * MB


@cache  # counting them reads several files, and each input plans a few times
def cores() -> int:
    """Return how many threads may be busy at once. On one core too, a second fills the first one's waits."""
    return max(2, usable_cores())


class Budget(NamedTuple):
    batch_bytes: int
    parsers: int
    free_bytes: int
    """All that is not taken before the first batch is read."""
    memory: int

    @classmethod
    def plan(
        cls, options: Options, fixed_bytes: int, writers: int = 1, encoded: bool = True, parsed: bool = True
    ) -> "Budget":
        """An input that is not `parsed` comes as columns, so its batches have no text."""
        fixed_bytes += SUPERVISOR_BYTES + (_HISTORY_DRIVER_BYTES if os.environ.get("LADLE_DATABASE_URL") else 0)
        free = options.memory - fixed_bytes
        if free < (least := 128 * _MIN_BATCH_BYTES):
            raise Refused(
                f"This load needs {format_size(fixed_bytes + least)} of memory, and its limit is "
                f"{format_size(options.memory)}. Raise it to ",
                _memory_for(fixed_bytes + least),
                " or more.",
            )
        usable = max(options.memory * _SHARE - fixed_bytes, free / 3)
        # A writer does its own encoding. With none, a few chunks wait, so that no core does.
        wanted = cores() + (1 - writers if writers else _WAITING_CHUNKS)
        parsers = max(1, min(wanted, _MAX_PARSERS, int(usable // (24 * MB)) + 1))
        held = _ARROW_COPIES + (1 if parsed else 0) + (1 if encoded and writers else 0)
        at_work = min(parsers, cores()) * (_PARSING_COPIES if parsed else 1)
        copies = (parsers + max(writers, 1)) * held + _CUTTING_COPIES + at_work
        batch = max(_MIN_BATCH_BYTES, min(int(usable / copies), _MAX_BATCH_BYTES))
        return cls(min(batch, options.batch_size or batch), parsers, free, options.memory)

    def at_most(self, batch_bytes: int) -> "Budget":
        return self._replace(batch_bytes=min(self.batch_bytes, batch_bytes))

    @property
    def backlog(self) -> int:
        """How many batches, rid of their text, may wait for a database that stops now and then."""
        return max(2, min(self.free_bytes // 3, _MAX_BACKLOG_BYTES) // self.batch_bytes)

    def is_used_up(self) -> bool:
        """Return whether this process now holds all that was planned for."""
        return own_memory(os.getpid()) + SUPERVISOR_BYTES > self.memory * _SHARE

    def admit(self, chunk_bytes: int, source: str, line: int) -> None:
        if (needed := chunk_bytes * _COPIES_OF_A_LARGE_RECORD) > self.free_bytes and chunk_bytes > 2 * self.batch_bytes:
            total = self.memory - self.free_bytes + needed
            raise BadFile(
                f"{source}, line {line}: a record of {format_size(chunk_bytes)} does not fit in memory. "
                "Raise the limit to ",
                _memory_for(total),
                " or more.",
            )

    def goes_alone(self, chunk_bytes: int) -> bool:
        """Return whether a chunk is so large, for one record in it, that no other may be in flight beside it."""
        return chunk_bytes > max(1.1 * self.batch_bytes, MB)


def _memory_for(size: int) -> Way:
    return Way("memory", f"{math.ceil(size / MB)}MB")
