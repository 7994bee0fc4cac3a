"""Compares the numbers in a row with those of the first records, to tell a total from a record."""

import re
from collections.abc import Iterator, Sequence

from ladle.formats.header.cells import MAX_LENGTH, Row

_AMOUNT = re.compile(r"[-(]?[$€£]? ?-?[\d.,' ]*\d ?[$€£%]?[-)]?")


class Sums:
    def __init__(self, records: Sequence[Row], columns: Sequence[int]) -> None:
        self._columns: dict[int, tuple[str, list[float]]] = {}
        for at in columns:
            mark = "," if any(re.search(r",\d\d?\D{0,3}$", row[at]) for row in records) else "."
            amounts = [amount for row in records if (amount := _amount(row[at], mark)) is not None]
            if len(amounts) > 1 and any(amounts):
                self._columns[at] = mark, amounts

    def are_in(self, row: Row, may_exceed: bool) -> bool:
        """Return whether most of the row's numbers are their column's sum, or with `may_exceed` at least that."""
        verdicts = [
            abs(amount - sum(above)) <= abs(amount) / 1e6 or (may_exceed and abs(amount) > sum(map(abs, above)))
            for amount, above in self._pairs(row)
        ]
        return 2 * sum(verdicts) > len(verdicts)

    def exceed(self, row: Row) -> bool:
        """Return whether all of the row's numbers are too small for a sum. Numbers of both signs may add up to any."""
        return all(
            min(above) >= 0 and 0 <= amount <= min(2 * max(above), 0.9 * sum(above))
            for amount, above in self._pairs(row)
        )

    def _pairs(self, row: Row) -> Iterator[tuple[float, list[float]]]:
        for at, (mark, above) in self._columns.items():
            if (amount := _amount(row[at], mark)) is not None:
                yield amount, above


def _amount(cell: str, decimal_mark: str) -> float | None:
    if len(cell) > MAX_LENGTH or not _AMOUNT.fullmatch(cell.strip()) or cell.count(decimal_mark) > 1:
        return None
    whole, _, fraction = (re.sub(r"\D", "", part) for part in cell.partition(decimal_mark))
    return float(f"{'-' if re.search('[-(]', cell) else ''}0{whole}.{fraction}")
