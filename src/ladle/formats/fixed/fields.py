"""The fields of a fixed-width line."""

import re
from collections.abc import Sequence
from typing import NamedTuple

PADDING = " \x1a"
"""Spaces, and the mark that DOS programs end a file with."""
FIGURES = re.compile(r"[-+.]?\d[-+\d.,:/ ]*")
"""A number, a date or a time."""


class Field(NamedTuple):
    name: str
    start: int
    stop: int

    def cell(self, line: str) -> str:
        return line[self.start : self.stop].strip(PADDING)


def figure_fields(lines: Sequence[str], fields: Sequence[Field]) -> list[Field]:
    """Return the fields that hold figures in some of the lines, and nothing else in any."""
    filled = {field: list(filter(None, map(field.cell, lines))) for field in fields}
    return [field for field, cells in filled.items() if cells and all(map(FIGURES.fullmatch, cells))]
