"""From a sheet's rows to Arrow columns."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ladle.formats.base import Records, Reject
from ladle.formats.header.non_records import NonRecords
from ladle.formats.xlsx.cells import NO_ROWS
from ladle.formats.xlsx.numbers import Kind
from ladle.formats.xlsx.percentages import with_percentages_as_numbers
from ladle.formats.xlsx.raw import letters_of
from ladle.formats.xlsx.sheet import Row, rows_of
from ladle.options import Options
from ladle.schema.cells import split_evenly
from ladle.schema.origin import Origin, of_cells, with_non_strings
from ladle.schema.typed_numbers import with_typed_numbers

_STRINGS = frozenset((Kind.WORDS, Kind.CODE))
_JSON_TOKEN = re.compile(r"true|false|-?\d[\d.e+-]*")


def to_records(
    batches: Sequence[pa.RecordBatch],
    names: Mapping[int, str],
    non_records: NonRecords,
    skipped: int,
    options: Options,
    above: int,
    foot_row: int | None,
) -> Records:
    """Return the rows as records.

    `names` has the name of each column, in the table's order. `above` is the number of the last filled row before
    these, and the sheet's last rows start at number `foot_row` if they are here.
    """
    rows = with_percentages_as_numbers(pa.concat_batches([NO_ROWS, *batches]), names, options)
    unsaved = rows["unsaved"].is_valid()
    rejects = [Reject(row.number, _unsaved(row), _raw(row, names)) for row in rows_of(rows.filter(unsaved))]
    rows = rows.filter(pc.invert(unsaved)) if rejects else rows
    cells = list(_by_column(rows["cells"], list(names)))
    columns, numbers = [texts for texts, _ in cells], rows["number"]
    apart = pc.greater(pc.pairwise_diff(pa.concat_arrays([pa.array([above]), numbers]))[1:], 1)
    if unfit := non_records.find(columns, apart, foot_row, lambda row: numbers[row].as_py()):
        found = zip(rows_of(rows.take(list(unfit))), unfit.values(), strict=True)
        rejects = sorted(rejects + [Reject(row.number, reason, _raw(row, names)) for row, reason in found])
        rows = rows.filter(pc.invert(pc.is_in(pa.arange(0, len(rows)), pa.array(list(unfit)))))
        cells = list(_by_column(rows["cells"], list(names)))
    fields, columns = [], []
    for name, (texts, kinds) in zip(names.values(), cells, strict=True):
        fields.append(field := _field(name, texts, kinds))
        columns.append(pa.nulls(len(texts)) if field.type == pa.null() else texts)
    return Records(pa.record_batch(columns, schema=pa.schema(fields)), SheetLocations(rows, names), rejects, skipped)


def _by_column(cells: pa.ListArray, wanted: list[int]) -> Iterator[tuple[pa.Array, pa.Array]]:
    """Yield each column's texts and kinds, with a null for each row that has no cell there."""
    columns, texts, kinds = cells.flatten().flatten()
    slots = pc.index_in(columns, pa.array(wanted, pa.int64()))
    places = pc.add(pc.multiply(slots, len(cells)), cells.value_parent_indices())
    order = pc.inverse_permutation(places, max_index=len(wanted) * len(cells) - 1)
    for part in split_evenly(order, len(wanted)) if wanted else ():
        yield texts.take(part), kinds.take(part)


def _field(name: str, texts: pa.Array, kinds: pa.Array) -> pa.Field:
    if not (found := kinds.unique().drop_null().to_pylist()):
        return pa.field(name, pa.null())
    if Kind.CODE in found:
        field = with_typed_numbers(Origin.LITERAL.field(name), texts, texts.filter(pc.equal(kinds, Kind.NUMBER.value)))
    else:
        field = (Origin.WRITTEN if Kind.WORDS in found and Kind.NUMBER not in found else Origin.CANONICAL).field(name)
    if _STRINGS.intersection(found) and not _STRINGS.issuperset(found):
        field = with_non_strings(field, pc.invert(pc.is_in(kinds, pa.array(_STRINGS, kinds.type))))
    return of_cells(field)


def _unsaved(row: Row) -> str:
    cell = f"{letters_of(row.unsaved or 0)}{row.number}"
    return f"the formula in {cell} has no saved value; open the workbook in a spreadsheet program and save it"


def _raw(row: Row, names: Mapping[int, str]) -> str:
    def spelled(text: str, kind: Kind) -> str:
        bare = kind in (Kind.NUMBER, Kind.BOOLEAN) and _JSON_TOKEN.fullmatch(text)
        return text if bare else json.dumps(text, ensure_ascii=False)

    cells = ((name, row.cells[column]) for column, name in names.items() if column in row.cells)
    return "{" + ",".join(f"{spelled(name, Kind.WORDS)}:{spelled(*cell)}" for name, cell in cells) + "}"


@dataclass(frozen=True)
class SheetLocations:
    rows: pa.RecordBatch
    names: Mapping[int, str]

    def lines(self) -> pa.Array:
        return self.rows["number"]

    def line(self, row: int) -> int:
        return int(self.rows["number"][row].as_py())

    def raw(self, row: int) -> str:
        return _raw(next(rows_of(self.rows.slice(row, 1))), self.names)
