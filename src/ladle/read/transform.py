"""Runs a user's function on each row, or on each batch."""

import inspect
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any

import pyarrow as pa

from ladle.bisector import Bisector, RowRejected
from ladle.bounded import TooLarge, read_file
from ladle.checkpoints import digest_of
from ladle.errors import UsageError
from ladle.formats.arrow_values import to_column
from ladle.formats.base import Records
from ladle.messages import Option, Way
from ladle.options import Options
from ladle.read.cuts import TooManyRows
from ladle.read.origins import Filtered, reject_row
from ladle.read.row_transform import Limits, RowTransform, raised
from ladle.read.spelling import spelled
from ladle.schema.infinities import has_far_dates
from ladle.schema.names import header_names
from ladle.schema.origin import Origin
from ladle.user_code import MAX_CODE_BYTES, import_file

_TRIAL_ROWS = 2
_CHUNKS_IN_MEMORY = 32
"""A few chunks are in flight, each in several copies."""

Function = Callable[[Any], Any]


@dataclass
class Transform:
    function: Function
    digest: str
    """A digest of its code, to notice a change under an unfinished load."""
    by_batch: bool
    limits: Limits
    _is_checked: bool = field(default=False, init=False)

    @classmethod
    def of(cls, given: str | Function, options: Options) -> "Transform":
        function, code = _import(given) if isinstance(given, str) else (given, _code_of(given))
        limits = Limits(options.reject_limit(), options.max_record, options.memory // _CHUNKS_IN_MEMORY)
        return cls(function, digest_of(code), bool(options.batch_transform), limits)

    def apply(self, records: Records) -> Records:
        """Raise `TooManyRows` if the chunk has to be cut smaller."""
        return self._checked(records)[0]

    def derived_columns(self, records: Records, *, all_are_loaded: bool) -> set[str]:
        """Return the columns that it adds to these records and that cannot tell one record from another.

        Where the file's own columns all go into the table, a row for a record, those are all that it adds. Otherwise
        they are the ones that come out differently in two calls.
        """
        first = replace(records, rows=records.rows[:_TRIAL_ROWS])  # on all, a slow transform would hold the load up
        for tried in (first, records):
            try:
                result, gave_lists = self._checked(records := tried)
            except TooManyRows as error:
                result, gave_lists = self._checked(records := replace(tried, rows=tried.rows[: error.records]))
            if result.rows:
                break
        given, made = records.rows, result.rows
        added = set(made.schema.names) - set(given.schema.names)

        def is_kept(name: str) -> bool:
            is_empty = given[name].null_count == len(given)
            return name in made.schema.names and (is_empty or made[name].null_count < len(made))

        if all_are_loaded and not gave_lists and all(map(is_kept, given.schema.names)):
            return added
        again = self.apply(records).rows if added else made
        return {name for name in added & set(again.schema.names) if made[name] != again[name]}

    def _checked(self, records: Records) -> tuple[Records, bool]:
        """Like `_run`. The first time that it gives rows, it has to give as many again."""
        result, gave_lists = self._run(records)
        if result.rows and not self._is_checked:
            if len(self._run(records)[0].rows) != len(result.rows):
                raise UsageError(
                    "The transform kept other rows when it got the same records again, as it does in every load. Make"
                    " its result depend on the row alone. To keep only the first record of each key in a table, use ",
                    Way("mode", "add-missing"),
                    " and ",
                    Option("key"),
                    ".",
                )
            self._is_checked = True
        return result, gave_lists

    def _run(self, records: Records) -> tuple[Records, bool]:
        """Return what it makes of the records, and whether it gave any rows in a list."""
        if self.by_batch:
            return self._on_batch(records), False
        transform = RowTransform(self.function, records, self.limits)
        return transform.run(), transform.gave_lists

    def _on_batch(self, records: Records) -> Records:
        parts: list[tuple[range, pa.Table]] = []

        def attempt(start: int, stop: int) -> int:
            parts.append((range(start, stop), self._call(records.rows[start:stop])))
            return 0

        def origin(row: int) -> int:
            """Return a result row's index in the input. Where rows were dropped, search for the shortest prefix."""
            for given, result in parts:
                if row < len(result):
                    if len(result) == len(given):
                        return given[row]
                    return given[
                        bisect_right(given, row, key=lambda at: len(self._call(records.rows[given[0] : at + 1])))
                    ]
                row -= len(result)
            raise IndexError(row)

        bisector = Bisector(attempt, self.limits.rejects)
        bisector.run(0, len(records.rows))
        rows = _as_batch(pa.concat_tables([part for _, part in parts], promote_options="permissive") if parts else None)
        given = records.locations
        rejects = [reject_row(given, each.row or 0, each.reason) for each in bisector.rejected]
        skipped = records.skipped + len(records.rows) - len(rows) - len(rejects)
        locations = given if len(rows) == len(records.rows) else Filtered(given, len(rows), origin)
        return Records(rows, locations, [*records.rejects, *rejects], skipped)

    def _call(self, rows: pa.RecordBatch) -> pa.Table:
        try:
            result = self.function(rows)
        except MemoryError:
            raise
        except Exception as error:
            raise RowRejected(raised(error)) from None
        if not isinstance(result, pa.RecordBatch | pa.Table) or len(result) > len(rows):
            raise UsageError(
                "A batch transform must return an Arrow RecordBatch or Table, with no more rows than it got."
            )
        return pa.table(result)


def _import(name: str) -> tuple[Function, str]:
    """Return the function and the text of its code."""
    file, _, function_name = name.rpartition(":")
    if not file or not function_name.isidentifier():
        raise UsageError(f"A transform is named as FILE.py:FUNCTION, not as {name}.")
    path = Path(file).absolute()
    module, code = import_file(path, "transform")
    if not callable(function := getattr(module, function_name, None)):
        raise UsageError(f"{path} has no function {function_name}.")
    return function, " ".join([function_name, repr(code), *map(repr, _imported_code(path))])


def _imported_code(path: Path) -> list[bytes]:
    """Return the text of the modules beside the file that it imports, directly or not."""
    finder, texts = ModuleFinder([str(path.parent)]), []
    with suppress(ImportError, SyntaxError, OSError, AttributeError):  # the finder fails on some imports that work
        finder.run_script(str(path))
    files = {vars(module)["__file__"] for module in finder.modules.values()} - {None, str(path)}
    for file in sorted(files):
        with suppress(OSError, TooLarge):
            texts.append(read_file(Path(file), MAX_CODE_BYTES))
    return texts


def _code_of(function: Function) -> str:
    if isinstance(function, partial):
        plain = [value for value in (*function.args, *function.keywords.items()) if " at 0x" not in repr(value)]
        return f"{_code_of(function.func)} {plain}"
    try:
        return inspect.getsource(function if inspect.isroutine(function) else type(function))
    except (OSError, TypeError):  # typed at a prompt, or built in
        code = getattr(function, "__code__", None)
        constants = [value for value in code.co_consts if isinstance(value, str | int | float)] if code else []
        return f"{code and (code.co_code, code.co_names)} {constants}"


def _as_batch(table: pa.Table | None) -> pa.RecordBatch:
    """Return the table as one batch, in the column types that a format would give."""
    if table is None:
        return pa.record_batch([], names=[])
    fields, arrays = [], []
    for own, name, column in zip(table.schema, header_names(table.column_names), table.columns, strict=True):
        values = column.combine_chunks()
        values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
        if pa.types.is_nested(values.type):
            own, values = Origin.JSON.field(name), pa.array(map(spelled, values.to_pylist()), pa.string())
        elif values.type in (pa.large_string(), pa.string_view()):
            values = values.cast(pa.string())
        elif has_far_dates(values):
            try:
                own, values = to_column(name, values)
            except ValueError as error:
                raise UsageError(f"The transform's column {name} cannot be loaded: {error}. Fix it.") from None
        fields.append(own.with_name(name).with_type(values.type))
        arrays.append(values)
    return pa.record_batch(arrays, schema=pa.schema(fields))
