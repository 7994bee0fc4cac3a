"""Calls a transform on each record of a chunk, which may give a row, none or several."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from ladle.errors import UsageError
from ladle.formats.base import Records, Reject
from ladle.formats.python_values import Row
from ladle.read.collector import Collector
from ladle.read.cuts import TooManyRows
from ladle.read.origins import Expanded
from ladle.read.python_rows import Slice, slices
from ladle.units import counted, format_size
from ladle.user_code import described

MAX_ROWS_PER_RECORD = 100_000
_MAX_PENDING_ROWS = 2000
_BYTES_PER_CELL = 4
"""What a row takes for each column, even one that it lacks."""
_encode = msgspec.json.Encoder(enc_hook=str).encode


class _Unfit(Exception):
    """What a record gave cannot be loaded. The message is the reason."""


class Limits(NamedTuple):
    rejects: int
    record_bytes: int
    """The most that the list of one record may take."""
    chunk_bytes: int
    """The most that the lists of one chunk may take, besides the largest."""


class RowTransform:
    """One use of the function, on one chunk."""

    def __init__(self, function: Callable[[Row], Any], records: Records, limits: Limits) -> None:
        self._function, self._records, self._limits = function, records, limits
        self._parts = {number: tag.part for number, tag in records.tags.items() if tag.part}
        self._columns = Collector(records.rows)
        self._sizes = array("I", [1]) * len(records.rows)
        self._rejects: list[Reject] = []
        self._list_rows = self._list_bytes = self._largest_list = 0
        self._list_keys = set[str]()
        self.gave_lists = False

    def run(self) -> Records:
        records, sizes = self._records, self._sizes
        for given in slices(records.rows):
            self._call_each(given)
            if len(self._rejects) > self._limits.rejects:  # the load fails, so the rest is not worth the calls
                sizes[given.numbers.stop :] = array("I", [0]) * (len(sizes) - given.numbers.stop)
                break
        rows, without_rows = self._columns.batch(), sizes.count(0)
        return Records(
            rows,
            Expanded(records.locations, sizes),
            [*records.rejects, *self._rejects],
            records.skipped + without_rows - len(self._rejects),
            extra_rows=len(rows) + without_rows - len(sizes),
        )

    def _call_each(self, given: Slice) -> None:
        function, parts, pending = self._function, self._parts, list[Row]()
        for number, row in enumerate(given.rows(), given.numbers.start):
            try:
                result = function(row)
                if type(result) is dict and number not in parts:
                    # ladle: ignore[unbounded-accumulator] the rows are one slice of a batch
                    pending.append(result if result is row else result.copy())  # it may fill one dict again
                    continue
                rows = self._rows_of(result)
                rows = self._rejected_row(number, rows) if number in parts else rows
            except (MemoryError, UsageError):
                raise
            except Exception as error:
                reason, locations = str(error) if isinstance(error, _Unfit) else raised(error), self._records.locations
                self._rejects.append(Reject(locations.line(number), reason, locations.raw(number)))
                rows = []
            self._sizes[number] = len(rows)
            if self._is_too_large():
                raise TooManyRows(number)
            pending += rows
            if len(pending) > _MAX_PENDING_ROWS:
                self._columns.add(pending, given)
                pending = []
        self._columns.add(pending, given)

    def _is_too_large(self) -> bool:
        size = self._list_bytes + _BYTES_PER_CELL * self._list_rows * len(self._list_keys)
        return size - self._largest_list > self._limits.chunk_bytes

    def _rows_of(self, result: object) -> list[Row]:
        if isinstance(result, list | tuple | Iterator):
            return self._measured(result)
        return [] if result is None else [_as_row(result)]

    def _measured(self, results: Iterable[object]) -> list[Row]:
        self.gave_lists = True
        rows, keys, size = list[Row](), set[str](), 0
        for result in results:
            rows.append(row := _as_row(result, "a list with "))
            keys.update(row)
            try:
                size += len(_encode(row))
            except (TypeError, ValueError, RecursionError):
                size += len(repr(row))
            if len(rows) > MAX_ROWS_PER_RECORD:
                raise _Unfit(f"the transform gave more than {MAX_ROWS_PER_RECORD:,} rows, the limit for one record")
            if size > self._limits.record_bytes:
                break
        if (with_cells := size + _BYTES_PER_CELL * len(rows) * len(keys)) > self._limits.record_bytes:
            limit = format_size(self._limits.record_bytes)
            raise _Unfit(f"the transform gave more than {limit} of rows, the limit on a record's size")
        self._list_rows += len(rows)
        self._list_bytes += size
        self._list_keys |= keys
        self._largest_list = max(self._largest_list, with_cells)
        return rows

    def _rejected_row(self, number: int, rows: list[Row]) -> list[Row]:
        """Return the one row that a record in an export of rejects stands for. The others were loaded before."""
        part = self._parts[number]
        if len(rows) != part.of:
            raise _Unfit(
                f"this record stands for row {part.number} of the {part.of} that the transform gave, but it now gives "
                f"{counted(len(rows), 'row')}; fix that row in its place, or delete the record to leave the row out"
            )
        return [rows[part.number - 1]]


def raised(error: Exception) -> str:
    return f"the transform raised {described(error)}"


def _as_row(result: object, within: str = "") -> Row:
    """Return a copy, since a generator may change one dict and yield it again."""
    if not isinstance(result, dict | Mapping):
        kind = within + type(result).__name__
        raise UsageError(f"A transform must return a dict, a list of dicts or None, but it gave {kind}. Fix it.")
    return dict(result)
