"""Tells the titles above a table from its header, by counting the signs that a row shows of being one."""

from itertools import pairwise, takewhile

from ladle.errors import BadFile
from ladle.formats.header.grid import Grid, Row, filled, is_dated, is_prose, shown
from ladle.messages import Option, Part, Way

_MAX_RIVALS = 30


def below_titles(grid: Grid, name: Part) -> int:
    """Return the index of the first row that is no title. Two signs make a title, and one leaves it in doubt."""
    likeliest = _likeliest_header(grid)
    for at in takewhile(lambda at: at < likeliest, grid.fill):
        signs = _signs_of_a_title(grid, at, likeliest)
        if signs < 1:
            return at
        if signs == 1:
            raise in_doubt(grid.rows[at], name)
    return likeliest


def in_doubt(row: Row, name: Part) -> BadFile:
    return BadFile(
        name,
        " has ",
        shown(row),
        " near its top, which may be a title, the header, its second row or a record. Give the number of lines above "
        "the header's last with ",
        Way("skip_lines"),
        " (0 if there are none), and if need be the names with ",
        Option("columns"),
        ". If there is no header, add ",
        Option("no_header"),
        ".",
    )


def above_records(grid: Grid) -> list[int]:
    """Return the indexes of the rows that could be the header: those before the first that is surely a record."""
    found, rivals = list[int](), 0
    for at, count in grid.fill.items():
        is_full = count >= grid.usual_fill and len(grid.rows[at]) >= grid.width
        if is_full and ((rivals := rivals + 1) > _MAX_RIVALS or grid.is_record(grid.rows[at])):
            break
        found.append(at)
    return found


def _likeliest_header(grid: Grid) -> int:
    """Return the first row that fills about as many cells as any above the records, and is no remark."""
    if not (places := above_records(grid)):
        return min(grid.fill)
    places = [at for at in places if len(grid.rows[at]) == grid.width] or places
    most = max(grid.fill[at] for at in places)
    full = [at for at in places if 3 * grid.fill[at] > 2 * most]
    for at, following in pairwise(full):
        row = grid.rows[at]
        is_caption = (
            most == 1 and grid.is_set_apart(at) and (grid.headings(grid.rows[following]) or " " in filled(row)[0])
        )
        if not (is_caption or _is_remark(row, grid.rows[full[-1]])):
            return at
    return full[-1]


def _signs_of_a_title(grid: Grid, at: int, header_at: int) -> int:
    row, header, count = grid.rows[at], grid.rows[header_at], grid.fill[at]
    if len(row) == 1 or (row[0].startswith("#") and len(row) != len(header)):
        return 2
    share, headings = count / grid.fill[header_at], len(grid.names(header))
    following = grid.fill.get(at + 1, 0) if at + 1 < header_at else 0
    recurs = following == count and count in (grid.fill.get(header_at + step) for step in (1, 2, 3))
    signs = (
        (2, _is_remark(row, header)),
        (1, share <= 1 / 2),
        (1, share <= 1 / 3 or (count == 1 and len(row) > 2)),
        (1, count == 1 and " " in filled(row)[0].strip()),
        (1, len(row) != len(header)),
        (1, grid.is_set_apart(at)),
        (1, headings > 0),
        (1, headings > 1),
        (-1, share >= 1),
        (-1, not row[0] and count == len(row) - 1),  # pandas leaves its index without a name
        (-3, recurs and not headings),  # a table with gaps
    )
    total = sum(weight for weight, is_shown in signs if is_shown)
    may_be_a_table = min(count, following) > 2 and not is_prose(row)
    return min(total, 1) if may_be_a_table else total


def _is_remark(row: Row, header: Row) -> bool:
    """Return whether the row is a comment, a sentence or a label with its value, and the header is not."""
    marks = (is_prose, lambda row: row[0].startswith("# "), lambda row: row[0].endswith(":") and row[-1][-1:] != ":")
    return is_dated(row) or any(has_mark(row) and not has_mark(header) for has_mark in marks)
