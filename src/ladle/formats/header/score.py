"""Lists the places where a table's header may be, and scores each by the doubts that it leaves.

A doubt is a sign that some row is not what the reading takes it for: a title, the header or a record.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise, zip_longest

from ladle.formats.header.cells import UNIT, Row, filled, is_like, is_prose, is_rule, is_value, is_word
from ladle.formats.header.grid import Grid, usual
from ladle.formats.tags import TAG_COLUMN
from ladle.options import Options

_STRONG = 2
"""The weight of a sign that settles a doubt by itself."""
MAX_LOSS = 2 * _STRONG
"""The doubts for passing over two rows that are no titles. More add none, so a table above a table stays a tie."""
_MAX_FULL_ROWS, _MAX_PLACES, _MAX_HEADER_ROWS = 5, 40, 3


@dataclass(frozen=True)
class Reading:
    grid: Grid
    rows: range
    """The header's indexes in the grid."""
    cells: Row
    """The headings, one for each column. Some may be empty."""
    doubts: float = 0
    loss: float = 0
    """The part of the doubts that is about the rows above the header."""


def readings(grid: Grid, options: Options) -> Iterator[Reading]:
    """Yield the readings that the options allow, from the top down."""
    first = min(grid.fill)
    if options.no_header:
        yield _reading(grid, range(0), [""] * (len(options.columns) or grid.width))
    elif options.skip_lines is not None or TAG_COLUMN in grid.rows[first]:
        yield _reading(grid, range(first, first + 1), grid.rows[first])
    else:
        yield from _by_looks(grid)


def _by_looks(grid: Grid) -> Iterator[Reading]:
    top, record = _top(grid)
    most = max([grid.usual_fill, *(grid.fill[at] for at in top if len(grid.rows[at]) == grid.width)])
    as_title = {at: _title_signs(grid, at, most) for at in top}
    as_header = {at: grid.header_signs(grid.rows[at]) for at in top[1:] if grid.rows[at] != grid.rows[top[0]]}
    joins = {lower: _second_row_signs(grid, upper) for upper, lower in pairwise(top) if lower == upper + 1}
    for at in sorted(sorted(top, key=as_title.__getitem__)[:_MAX_PLACES] + record):
        loss = min(MAX_LOSS, sum(max(0, -signs) for above, signs in as_title.items() if above < at))
        for stop in range(at + 1, at + 1 + _MAX_HEADER_ROWS):
            rows, below = range(at, stop), [signs for row, signs in as_header.items() if row >= stop]
            doubts = (
                loss,
                _STRONG if grid.is_record(grid.rows[at]) else 0,
                max(0, min(as_title.get(row, 0) for row in rows)),
                1 if len(rows) > 1 else 0,
                joins.get(at, 0) + joins.get(stop, 0),  # rows that belong together are parted
                min(MAX_LOSS, _STRONG * below.count(_STRONG) + max(set(below) - {_STRONG}, default=0)),
            )
            yield _reading(grid, rows, reduce(_joined, grid.rows[at:stop]), sum(doubts), loss)
            if not joins.get(stop):
                break


def _reading(grid: Grid, rows: range, cells: Row, doubts: float = 0, loss: float = 0) -> Reading:
    """Return the reading, with further doubts for the records that are not as wide as the header."""
    records = [grid.rows[at] for at in grid.fill if at >= rows.stop]
    if any(len(row) != len(cells) for row in records):
        cells = _fitted(cells, records) if rows else cells
        doubts += _STRONG * sum(len(row) != len(cells) for row in records) / len(records)
    return Reading(grid, rows, cells, doubts, loss)


def _top(grid: Grid) -> tuple[list[int], list[int]]:
    """Return the indexes of the rows above the first that is surely a record, and its own if there is one."""
    top, full_rows = list[int](), 0
    for at, count in grid.fill.items():
        if count >= grid.usual_fill and len(grid.rows[at]) >= grid.width and not is_rule(grid.rows[at]):
            if grid.is_record(grid.rows[at]):
                return top, [at]
            if (full_rows := full_rows + 1) > (_MAX_PLACES if grid.value_columns else _MAX_FULL_ROWS):
                break
        top.append(at)
    return top, []


def _title_signs(grid: Grid, at: int, most: int) -> float:
    """Return the signs that the row is a title, less those that it is part of a table. A full row has `most` cells."""
    row, count = grid.rows[at], grid.fill[at]
    if (len(row) != grid.width and (len(row) == 1 or row[0].startswith("#"))) or is_rule(row):
        return MAX_LOSS
    is_phrase, is_remark = count == 1 and " " in filled(row)[0].strip(), _is_remark(grid, row)
    full = next((below for below in range(at + 1, len(grid.rows)) if grid.fill.get(below, 0) >= most), at)
    is_apart = not grid.has_many_gaps and any(below not in grid.fill for below in range(at, full))
    if most == 1 and is_apart:
        return 1 if is_phrase else -0.5
    has_twin = count in (grid.fill.get(at - 1), grid.fill.get(at + 1))
    # pandas and R leave the index without a name.
    lacks_only_index = count == most - 1 and (not row[0] or len(row) == count) and full == at + 1 and not has_twin
    if count >= most or lacks_only_index:
        return 0 if is_remark else -_STRONG
    if (has_twin or (3 * count > 2 * most and 3 * sum(map(is_value, row)) < count)) and count > 2 and not is_remark:
        return -_STRONG  # a narrower table, or a header with gaps
    recurs = has_twin and not grid.value_columns and count in map(grid.fill.get, range(full + 1, full + 4))
    signs = (
        (_STRONG, is_remark),
        (1, 2 * count <= most),
        (1, 3 * count <= most or (count == 1 and len(row) > 2)),
        (1, is_phrase),
        (1, len(row) != grid.width),
        (1, is_apart),
        (-3, recurs),  # a table with gaps
    )
    return sum(weight for weight, is_shown in signs if is_shown) - 1


def _is_remark(grid: Grid, row: Row) -> bool:
    """Return whether the row is a sentence or a label with its value."""
    cells = filled(row)
    is_pair = len(cells) == 2 and is_value(cells[0]) != is_value(cells[1]) and not is_like(cells[1], r"\d{4}")
    is_label = cells[0].endswith(":") and not cells[-1].endswith(":")
    return is_pair or is_label or (is_prose(row) and not all(map(is_prose, grid.typical[-1:])))


def _second_row_signs(grid: Grid, at: int) -> int:
    """Count the signs that the row below this one holds its units or sub-headings."""
    upper, lower = grid.rows[at : at + 2]
    if len(lower) != len(upper) or lower == upper or grid.fill[at] < 2 or grid.is_record(lower):
        return 0
    units = {at: is_like(cell.strip(), UNIT) for at, cell in enumerate(lower) if is_word(cell)}
    has_label = not units.get(0, True) and 0 not in grid.value_columns
    if grid.headings(lower) and 2 * sum(units.values()) > len(units) and not has_label:
        return _STRONG
    # A merged cell is saved with gaps to its right, or repeated there.
    begun, has_names = upper.index(filled(upper)[0]), grid.header_signs(lower) > 0 or _has_own_word(grid, lower)
    spans = any(lower[it] and upper[it] in ("", has_names and upper[it - 1]) for it in range(begun + 1, len(upper)))
    repeats = 4 * len(set(filled(lower))) <= 3 * grid.fill[at + 1]
    records = (row for row in grid.typical if row is not lower and not grid.header_signs(row))
    lacks_label = bool(upper[0]) and not lower[0] and (spans or all(row[0] for row in records))
    if not (lacks_label or (spans and repeats)):
        return 0
    return (spans, repeats, lacks_label, has_names).count(True) - 1


def _has_own_word(grid: Grid, row: Row) -> bool:
    """Return whether the row repeats a word that no record has, such as `Response` below a survey's questions."""
    others = {cell for other in grid.typical if other is not row for cell in other}
    return len(grid.typical) > 3 and any(row.count(cell) > 2 for cell in set(filter(is_word, row)) - others)


def _joined(upper: Row, lower: Row) -> Row:
    """Return the headings of two rows. An upper one also covers the gaps to its right, as a merged cell does."""
    joined, group = [], ""
    for above, below in zip_longest(upper, lower, fillvalue=""):
        group = above if above.strip() else group
        joined.append(f"{group} {below}".strip() if below.strip("- ") and below != group else above)
    return joined


def _fitted(cells: Row, records: list[Row]) -> Row:
    """Fit the header to the records, where the two differ only by separators that stand beside nothing."""
    width = usual(map(len, records))
    if len(cells) > width and not filled(cells[width:]):
        return cells[:width]
    if all(len(row) == width == len(filled(cells)) for row in records):
        return filled(cells)
    if all(len(row) == width and not filled(row[len(cells) :]) for row in records):
        return [*cells, *[""] * (width - len(cells))]
    return cells
