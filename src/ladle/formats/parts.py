"""Tells apart the rows that a transform made of one record, so that a rejected one can be loaded again alone."""

import re
from typing import NamedTuple

_PREFIX = re.compile(r"row (\d{1,9}) of (\d{1,9}) from the transform: ", re.ASCII)


class Part(NamedTuple):
    """A row's place among the several rows of its record, from 1. It is stored as the start of a reject's reason."""

    number: int
    of: int

    def __str__(self) -> str:
        return f"row {self.number} of {self.of} from the transform: "

    @classmethod
    def find(cls, reason: str) -> "Part | None":
        return cls(int(found[1]), int(found[2])) if (found := _PREFIX.match(reason)) else None
