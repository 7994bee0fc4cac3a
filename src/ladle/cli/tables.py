"""The start of the summary of a load with `{name}`: a line for each table."""

from collections.abc import Iterator

from ladle.cli.text import aligned
from ladle.report import Outcome, Summary
from ladle.units import counted

_MAX_TABLES, _MAX_COLUMNS = 50, 8


def table_lines(summary: Summary, run_id: str) -> Iterator[str]:
    tables = [table for table in summary.by_table() if table.files[0].table]
    loaded = [table for table in tables if _has(table, Outcome.LOADED)]
    if loaded:
        yield f"Loaded {counted(len(loaded), 'table')} in {summary.destination}."
        headings = ("table", "read", "written", "rejected", "skipped", "from")
        yield from (f"  {line}" for line in aligned([headings, *map(_row, loaded[:_MAX_TABLES])], 63, 200))
    else:
        yield f"Nothing was loaded into {summary.destination}."
    for table in loaded[:_MAX_TABLES]:
        if columns := table.new_columns:
            more = f" and {len(columns) - _MAX_COLUMNS:,} more" if len(columns) > _MAX_COLUMNS else ""
            yield f"  {table.table} is new, with the columns {', '.join(columns[:_MAX_COLUMNS])}{more}."
    earlier = [table for table in tables if _has(table, Outcome.ALREADY_LOADED) and not _has(table, Outcome.LOADED)]
    if earlier:
        yield f"Already loaded: {', '.join(table.table for table in earlier[:_MAX_TABLES])}."
    copies = [file for file in summary.files if file.outcome is Outcome.ALREADY_LOADED and file.reason]
    yield from (f"  {file.label}: already loaded, {file.reason}" for file in copies[:_MAX_TABLES])
    if max(len(loaded), len(earlier), len(copies)) > _MAX_TABLES:
        yield f"  For all {counted(len(tables), 'table')}: ladle runs {run_id} --json"


def _has(table: Summary, outcome: Outcome) -> bool:
    return any(file.outcome is outcome for file in table.files)


def _row(table: Summary) -> list[str]:
    files = [file for file in table.files if file.outcome is Outcome.LOADED]
    counts = (table.read, table.written, table.rejected, table.skipped)
    source = files[0].label if len(files) == 1 else counted(len(files), "file")
    return [table.table, *(f"{count:,}" for count in counts), source]
