"""The options as keyword arguments, for editors and type checkers.

Generated from `options.py` by `python -m tests.library.keywords`. Do not edit.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict


class ReadOptions(TypedDict, total=False):
    """The options of `ladle.read`. None stands for the default."""

    type: Mapping[str, str] | None
    """One of integer, decimal, float, boolean, date, timestamp, timestamptz, json, text; also TYPE:SPELLING."""
    all_text: bool | None
    """Make every new column text."""
    rename: Mapping[str, str] | None
    """Load a column under another name."""
    exclude: Sequence[str] | None
    """Leave columns out."""
    file_column: str | None
    """Add a column with each row's file."""
    line_column: str | None
    """Add a column with each row's line."""
    transform: Callable[[Any], Any] | str | None
    """A function from a row to a row, or to None to skip it."""
    batch_transform: Callable[[Any], Any] | str | None
    """A function from an Arrow batch to an Arrow batch."""
    format: Literal["csv", "tsv", "fixed", "jsonl", "json", "parquet", "xlsx"] | None
    """The format, where name and content do not tell."""
    encoding: str | None
    """The text encoding, if it is not UTF-8."""
    separator: str | None
    """Between fields; also `tab` or `space`."""
    quote: str | None
    """Around fields; `none` for no quoting."""
    escape: str | None
    """Makes the next character plain text."""
    no_header: bool | None
    """The first row is data."""
    columns: Sequence[str] | None
    """Column names, in place of a header's."""
    skip_lines: int | None
    """Lines above the header; 0 if it is the first."""
    skip_footer: int | None
    """Lines to leave out at the end."""
    all_rows: bool | None
    """Also load rows that look like totals, footnotes or another table."""
    sheet: str | int | None
    """The sheet of a workbook."""
    member: str | None
    """The file inside a zip archive."""
    json_key: str | None
    """Where a JSON document holds its array."""
    flatten: bool | None
    """Make a column of each field of a nested object, in JSON and Parquet."""
    widths: Mapping[str, int] | str | None
    """The columns of a fixed-width file, in order, with their widths."""
    width_unit: Literal["characters", "bytes"] | None
    """What those widths count."""
    from_table: str | None
    """The source is a database: read this table."""
    order_by: Sequence[str] | None
    """The columns to read it by, in place of its key."""
    null_words: Sequence[str] | None
    """Words for NULL, in text columns too."""
    date_order: Literal["dmy", "mdy"] | None
    """How to read 01/02/2024."""
    decimal_mark: Literal[".", ","] | None
    """How to read 1,250 and 1.250."""
    timezone: str | None
    """The zone of timestamps that name none."""
    memory: int | str | None
    """For the whole load, a transform included."""
    max_record: int | str | None
    """Refuse a file with a larger record."""
    max_file: int | str | None
    """Skip a larger file."""
    max_rejects: int | str | None
    """Stop at more rejects than this in one file; also a percentage."""
    lock_timeout: int | None
    """How long to wait for a locked database file, or a file that is being written."""


class LoadOptions(ReadOptions, total=False):
    """The options of `ladle.load`. None stands for the default."""

    table: str | None
    """The table (in a database file: the source's stem)."""
    mode: Literal["append", "add-missing", "replace", "upsert"] | None
    """What becomes of the rows that are there."""
    key: Sequence[str] | None
    """The columns that identify a row, for upsert and add-missing."""
    newer_by: str | None
    """In an upsert, a record loses to a row with a higher value here."""
    within: Sequence[str] | None
    """Replace only the rows whose values here occur in the input."""
    delete_missing: bool | None
    """In an upsert, the input is a full snapshot: delete the other keys."""
    delete_when: Mapping[str, str] | None
    """In an upsert, such a record deletes its key."""
    order: Literal["name", "arrival"] | None
    """In an upsert of a folder, which of two files is newer."""
    identity: Literal["content", "name"] | None
    """What makes a file a new load."""
    drained: bool | None
    """The table is emptied on purpose, so loaded files stay loaded."""
    missing_columns: Literal["refuse", "allow"] | None
    """For a file that lacks a column which earlier loads filled."""
    last_line: Literal["check", "whole"] | None
    """Whether a CSV that ends without a line break may have been cut."""
    atomic: bool | None
    """Show no row until all are in."""
    again: bool | None
    """Load the file even if it, or a part of it, was loaded before."""
    resume_changed: bool | None
    """Continue an unfinished load although its options or transform changed."""
    allow_empty: bool | None
    """Let a file with no rows replace the table."""
    allow_shrink: bool | None
    """Let replace take away more than half of a table of over 1,000 rows."""
    allow_rejects: bool | None
    """Let a file with rejects replace the table."""
    ladle_schema: str | None
    """Where ladle keeps its own tables."""
    new_columns: Literal["add", "ignore"] | None
    """For columns that only the file has."""
    widen: bool | None
    """Widen a column whose type cannot hold a value."""
    load_column: str | None
    """Add a column with the id of each row's load."""
    since: str | None
    """Take only the rows beyond the last run's in this column."""
    batch_size: int | str | None
    """Input per commit, if less than --memory allows."""
