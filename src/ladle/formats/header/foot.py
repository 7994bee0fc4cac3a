"""Finds the table's foot among its last rows. There one sign can rule a record out, and all below it go with it."""

from collections.abc import Sequence
from itertools import dropwhile

from ladle.formats.header.cells import PHRASE, STATISTIC, Row, filled, is_called
from ladle.formats.header.model import Model
from ladle.formats.header.sums import has_extremes, sums_up

_TELLING_CELLS = 10
"""A sparse last row is no accident if the records have filled so many of the cells that it lacks."""


def foot_start(rows: Sequence[Row], ruled_out: Sequence[bool], model: Model) -> int:
    """Return the index of the first row that is no record, and has no sure record below it."""
    start = len(rows)
    for at in reversed(range(len(rows))):
        row = rows[at]
        if ruled_out[at] or (not model.has_id(row) and _ends_table(row, rows[:at], model)):
            start = at
        elif model.has_id(row) or not (model.has_gap(row) or is_called(row, STATISTIC)):
            break
    return start


def _ends_table(row: Row, above: Sequence[Row], model: Model) -> bool:
    if is_called(row, STATISTIC) and not model.is_usual(STATISTIC):
        return not is_called(row, "(?i)min|max|sd") or has_extremes(row, model)  # Max may be a name
    return _is_sparse(row, above, model) or sums_up(row, above, model)


def _is_sparse(row: Row, above: Sequence[Row], model: Model) -> bool:
    """Return whether the row has one cell, or two in a wide table, where all records fill most columns."""
    nearest = dropwhile(lambda other: len(filled(other)) <= 2 and model.has_gap(other), reversed(above))
    count, fewest = len(filled(row)), min((len(filled(record)) for record in (*model.records, *nearest)), default=0)
    if count > (2 if fewest > 4 else 1) or count == fewest or 3 * fewest < 2 * len(model.names):
        return False
    is_worded_oddly = is_called(row, PHRASE) and not any(is_called(record, PHRASE) for record in model.first_records)
    return is_worded_oddly or (fewest - count) * len(model.records) >= _TELLING_CELLS
