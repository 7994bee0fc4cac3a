"""Which sheet of a workbook holds the table, and where on it the table starts."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from ladle.formats.header import SAMPLE_ROWS, find_header
from ladle.formats.xlsx.cells import too_wide
from ladle.formats.xlsx.markup import BadWorkbook
from ladle.formats.xlsx.sheet import read_batches, read_rows
from ladle.formats.xlsx.workbook import Sheet, Workbook
from ladle.messages import Message, Value, Way
from ladle.options import Options
from ladle.schema.names import MAX_COLUMNS, fold, header_names
from ladle.units import MB

_MAX_LISTED = 20
_SAMPLE_BYTES = 4 * MB


@dataclass(frozen=True)
class Layout:
    names: dict[int, str]
    """The column names, by the sheet's column number from 0."""
    header_row: int | None
    first_row: int
    titles: int


def choose_sheet(workbook: Workbook, options: Options) -> tuple[Sheet, list[Sheet]]:
    """Return the sheet to load, and the non-empty hidden sheets that are left out by default."""
    sheets = workbook.sheets
    if wanted := options.sheet:
        exact = [sheet for sheet in sheets if sheet.name == wanted]
        alike = [sheet for sheet in sheets if fold(sheet.name).strip() == fold(wanted).strip()]
        numbered = [sheet for number, sheet in enumerate(sheets, 1) if str(number) == wanted]
        if not (found := exact or alike or numbered):
            raise BadWorkbook(f"has no sheet “{wanted}”. Give ", Way("sheet"), " one of ", listed(sheets))
        return found[0], []
    filled = [sheet for sheet in sheets if not _is_empty(workbook, sheet, options)]
    candidates = [sheet for sheet in filled if not sheet.hidden] or filled or sheets[:1]
    if len(candidates) > 1:
        raise BadWorkbook(
            f"has {len(candidates)} sheets with data: ", listed(candidates), ". Choose one with ", Way("sheet")
        )
    return candidates[0], [sheet for sheet in filled if sheet != candidates[0]]


def listed(sheets: list[Sheet]) -> Value:
    names = ", ".join(f"“{sheet.name[:100]}”" for sheet in sheets[:_MAX_LISTED])
    choices = tuple(sheet.name for sheet in sheets[:_MAX_LISTED])
    return Value(f"{names}, …" if len(sheets) > _MAX_LISTED else names, choices)


def find_layout(workbook: Workbook, sheet: Sheet, options: Options, name: str) -> Layout:
    sample = list(islice(_top_rows(workbook, sheet, options), SAMPLE_ROWS))
    used = sorted({column for _, cells in sample for column in cells})
    if len(used) > MAX_COLUMNS:
        raise too_wide()
    if used and options.columns:  # the names are for adjacent columns, empty ones too
        used = list(range(used[0], max(used[-1] + 1, used[0] + len(options.columns))))
    grid = [[cells.get(column) for column in used] for _, cells in sample]
    header = find_header(grid, options, Message("Sheet ", listed([sheet]), f" of {name}"))
    above, below = sample[: header.first_data_row], sample[header.first_data_row :]
    header_row, headings = above[-1] if above else (None, {})
    if options.columns:
        names = dict(zip(used, header.names, strict=True))
    else:
        filled = sorted({column for cells in (headings, *(cells for _, cells in below)) for column in cells})
        tidy = header_names([headings.get(column) or unnamed(column) for column in filled])
        names = dict(zip(filled, tidy, strict=True))
    return Layout(names, header_row, (header_row or options.skip_lines or 0) + 1, header.titles)


def unnamed(column: int) -> str:
    return f"column_{column + 1}"


def _is_empty(workbook: Workbook, sheet: Sheet, options: Options) -> bool:
    return not any(rows["is_blank"].false_count for rows in read_batches(workbook, sheet, options.max_record))


def _top_rows(workbook: Workbook, sheet: Sheet, options: Options) -> Iterator[tuple[int, dict[int, str]]]:
    """Yield each row's number and texts, with one empty row for each gap."""
    previous, size = None, 0
    for row in read_rows(workbook, sheet, options.max_record):
        if row.number <= (options.skip_lines or 0) or row.is_blank:
            continue
        if previous is not None and row.number > previous + 1:
            yield previous + 1, {}
        cells = {column: text for column, (text, _) in row.cells.items() if not text.isspace()}
        yield row.number, cells
        previous, size = row.number, size + row.length + 50 * len(cells)
        if size > _SAMPLE_BYTES:
            return
