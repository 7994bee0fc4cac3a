"""A sample of a file's records, of fixed size and chosen by their content, to tell when two files overlap."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from operator import countOf
from typing import NamedTuple

SAMPLE_SIZE = 1024
MAX_COUNT = 3


class Window(NamedTuple):
    """The first or the last bytes of a column's values."""

    column: str
    at_end: bool


class Recipe(NamedTuple):
    """How keys are made. Only keys of one recipe can be compared."""

    windows: tuple[Window, ...] = ()
    columns: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Sample:
    """The lowest keys of a file's records. It holds hashes and column names, never values."""

    recipe: Recipe = field(default_factory=Recipe)
    records: int = 0
    counts: Mapping[int, int] = field(default_factory=dict)
    """The lowest keys, each with how often it occurs, up to three."""
    sometimes_filled: frozenset[str] = frozenset()
    always_filled: frozenset[str] = frozenset()
    hits: Mapping[int, int] = field(default_factory=dict)
    """The keys of earlier loads' samples that occur anywhere in this file, and how often."""
    probed: Collection[str] = ()
    """The ids of those loads."""

    def __add__(self, later: "Sample") -> "Sample":
        if not (self.records and later.records):
            return self if self.records else later
        return Sample(
            Recipe(self.recipe.windows, self.recipe.columns | later.recipe.columns),
            self.records + later.records,
            lowest(_added(self.counts, later.counts)),
            self.sometimes_filled | later.sometimes_filled,
            self.always_filled & later.always_filled,
            _added(self.hits, later.hits),
            [load for load in self.probed if load in later.probed],
        )

    @cached_property
    def scale(self) -> float:
        """How many distinct records each key stands for."""
        if len(self.counts) < SAMPLE_SIZE:
            return 1
        return min(2**32 / ((max(self.counts) >> 32) + 1), self.records / SAMPLE_SIZE)

    def occurring(self, times: int) -> float:
        """Estimate how many distinct records occur just that often."""
        return countOf(self.counts.values(), times) * self.scale

    def shared_with(self, earlier: "Sample") -> float:
        """Estimate how many records occur just once here and just once in a load that was probed for."""
        if not self.hits:
            return 0
        shared = self.hits.keys() & earlier.counts.keys()
        return sum(1 for key in shared if self.hits[key] == earlier.counts[key] == 1) * earlier.scale


def _added(first: Mapping[int, int], second: Mapping[int, int]) -> dict[int, int]:
    return {**first, **{key: min(first.get(key, 0) + count, MAX_COUNT) for key, count in second.items()}}


def lowest(counts: Mapping[int, int]) -> dict[int, int]:
    keys = sorted(counts)[:SAMPLE_SIZE] if len(counts) > SAMPLE_SIZE else counts
    return {key: count if (count := counts[key]) < MAX_COUNT else MAX_COUNT for key in keys}
