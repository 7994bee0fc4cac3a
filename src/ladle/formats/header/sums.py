"""Compares the numbers in a row with those of the records above it, to tell a total from a record."""

import math
import re
from collections.abc import Iterator, Sequence
from statistics import fmean

from ladle.formats.header.cells import MAX_LENGTH, Row

_AMOUNT = re.compile(r"[-(]?[$€£]? ?-?[\d.,' ]*\d ?[$€£%]?[-)]?")

Pair = tuple[float, list[float]]
"""A row's number, and those above it."""


def has_sums(found: Sequence[Pair], is_suspect: bool) -> bool:
    """Return whether most numbers are their column's sum or mean.

    Unless the row is suspect anyway, they must be new, and those above too many to add up by chance as 1, 2 and 3 do.
    """
    sums = [math.isclose(number, sum(above), rel_tol=0.01 if is_suspect else 1e-6) for number, above in found]
    means = [len(found) > 1 and number % 1 > 0 and abs(number - fmean(above)) < 0.006 for number, above in found]
    are_new = [number not in above and len(set(above) - {0}) > 2 for number, above in found]
    return (_most(sums) or _most(means)) and (is_suspect or _most(are_new))


def exceeds_sums(found: Sequence[Pair]) -> bool:
    return _most([abs(number) > sum(map(abs, above)) for number, above in found])


def has_extremes(found: Sequence[Pair]) -> bool:
    return all(number <= min(above) for number, above in found) or all(number >= max(above) for number, above in found)


def pairs(row: Row, records: Sequence[Row], columns: Sequence[int]) -> Iterator[Pair]:
    for at in (at for at in columns if row[at]):
        mark = "," if any(re.search(r",\d\d?\D{0,3}$", other[at]) for other in (row, *records)) else "."
        above = [amount for record in records if (amount := _amount(record[at], mark)) is not None]
        if len(above) > 1 and any(above) and (number := _amount(row[at], mark)) is not None:
            yield number, above


def _most(verdicts: Sequence[bool]) -> bool:
    return 2 * verdicts.count(True) > len(verdicts)


def _amount(cell: str, decimal_mark: str) -> float | None:
    if len(cell) > MAX_LENGTH or not _AMOUNT.fullmatch(cell.strip()) or cell.count(decimal_mark) > 1:
        return None
    whole, _, fraction = (re.sub(r"\D", "", part) for part in cell.partition(decimal_mark))
    return float(f"{'-' if re.search('[-(]', cell) else ''}0{whole}.{fraction}")
