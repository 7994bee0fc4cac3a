"""The sample that a load keeps of its rejects when there are too many to store."""

from collections.abc import Iterable, Sequence
from heapq import nsmallest
from typing import NamedTuple

from ladle.formats.base import Reject

MAX_SAMPLED = 20
_MAX_LENGTH = 1000


class Excess(NamedTuple):
    at_least: int
    """How many rejects the file has, as far as it was read."""
    rejects: Sequence[Reject]


def first_few(rejects: Iterable[tuple[int, str, str]]) -> list[Reject]:
    """Return the first rejects by line, one for each, with long texts cut short."""
    by_line = {reject[0]: reject for reject in rejects}
    return [Reject(line, _cut(reason), _cut(raw)) for line, reason, raw in nsmallest(MAX_SAMPLED, by_line.values())]


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_LENGTH else text[: _MAX_LENGTH - 1] + "…"
