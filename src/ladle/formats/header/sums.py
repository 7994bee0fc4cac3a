"""Compares the numbers in a row with those of the records above it, to tell a total from a record."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from statistics import fmean

from ladle.formats.header.cells import MAX_LENGTH, Row, is_called, is_word
from ladle.formats.header.model import Model

_AMOUNT = re.compile(r"[-(]?[$€£]? ?-?[\d.,' ]*\d ?[$€£%]?[-)]?")


def sums_up(row: Row, nearest: Sequence[Row], model: Model) -> bool:
    """Return whether most of the row's numbers are their columns' sums or means.

    Of a long file only the first records and the `nearest` are known, so there it is enough to exceed their sums.
    """
    if model.has_date(row) or len(set(filter(is_word, row))) > 2:  # a total has its label, and perhaps `All`
        return False
    pairs, has_gap = list(_pairs(row, () if model.is_whole else nearest, model)), model.has_gap(row)
    is_larger = _most([abs(number) > sum(map(abs, above)) for number, above in pairs])
    if not model.is_whole or (is_larger and has_gap):
        return is_larger
    if has_gap or model.is_labelled(row):  # it may be rounded
        return _most([math.isclose(number, sum(above), rel_tol=0.01) for number, above in pairs])
    are_sums = _most([math.isclose(number, sum(above)) for number, above in pairs])
    are_means = len(pairs) > 1 and all(abs(number - fmean(above)) < 0.006 for number, above in pairs)
    is_chance = _most([number in above or len(set(above) - {0}) < 3 for number, above in pairs])  # as 1, 2 and 3 are
    return (are_sums or (are_means and any(number % 1 for number, _ in pairs))) and not is_chance


def has_extremes(row: Row, model: Model) -> bool:
    pairs = list(_pairs(row, (), model))
    return _most([number <= min(above) for number, above in pairs]) or _most(
        [number >= max(above) for number, above in pairs]
    )


def _pairs(row: Row, nearest: Sequence[Row], model: Model) -> Iterator[tuple[float, list[float]]]:
    """Yield each of the row's numbers with those above it."""
    first = takewhile(lambda record: record != row[: len(record)], model.records)
    records = [record for record in (*first, *nearest) if not is_called(record, model.labels)]
    for at in (at for at in model.numeric if row[at]):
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
