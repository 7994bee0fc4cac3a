"""Reads the values of raw rows, all cells of one type and format at once."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ladle.formats.base import RAISE_MAX_RECORD
from ladle.formats.spans import running_total
from ladle.formats.xlsx.markup import BadWorkbook
from ladle.formats.xlsx.numbers import Kind, Style, read_numbers
from ladle.formats.xlsx.raw import letters_of, unescaped
from ladle.formats.xlsx.strings import TooMuchText
from ladle.formats.xlsx.workbook import Workbook
from ladle.schema.cells import bounds, first_true, matches, per_distinct, try_cast
from ladle.schema.names import MAX_COLUMNS
from ladle.schema.numbers import GROUP_SPACES
from ladle.units import MB, format_size

_CELL = pa.struct({"column": pa.int64(), "text": pa.string(), "kind": pa.int64()})
_ROW = pa.schema(
    {
        "number": pa.int64(),
        "offset": pa.int64(),
        "cells": pa.list_(_CELL),
        "length": pa.int64(),
        "unsaved": pa.int64(),
        "is_blank": pa.bool_(),
    }
)
NO_ROWS = pa.RecordBatch.from_pylist([], _ROW)
_SPACES, _DIGIT = r"[\t-\r\x1c-\x1f\x85\pZ]*", r"\p{Nd}"
_DOTTED_DATE = _SPACES + r"(\d\d?\. ?\d\d?\. ?(\d\d){1,2}|\d{4}\.\d\d?\.\d\d?)".replace(r"\d", _DIGIT) + _SPACES
_NUMBER = rf"[-+(\x{{2212}}]?[$€£]?[.,]?\d[\d.,{GROUP_SPACES}]*(e[-+]?\d+)?[-%)]?".replace(r"\d", _DIGIT)
_LOOKS_TYPED = f"(?i){_SPACES}({_NUMBER}|true|false){_SPACES}"
_MAX_TYPED_LENGTH = 99
_MAX_SHARED_BYTES = 2 * MB
"""The most text that is fetched for several rows at once. A few bytes of XML can stand for a long string."""


@dataclass(frozen=True)
class CellReader:
    workbook: Workbook
    max_record: int
    zero_is_unsaved: bool

    def read(self, raw: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """Yield the rows in batches that have the fields of a `Row` as their columns."""
        try:
            rows = self._read(raw)
        except TooMuchText:
            if len(raw) == 1:
                raise row_too_large(raw["number"][0].as_py(), self.max_record) from None
            yield from self.read(raw[: len(raw) // 2])
            yield from self.read(raw[len(raw) // 2 :])
        else:
            yield rows

    def _read(self, raw: pa.RecordBatch) -> pa.RecordBatch:
        columns, forms, formulas, values = raw["cells"].flatten().flatten()
        row_of, borders = raw["cells"].value_parent_indices(), running_total(raw["cells"].value_lengths())
        columns = _with_implied_columns(columns, borders.take(row_of))
        has_value, is_unsaved = self._presence(forms, formulas, values)
        unsaved = columns.filter(is_unsaved).take(pc.index_in(pa.arange(0, len(raw)), row_of.filter(is_unsaved)))
        if has_value.false_count:
            columns, forms, values, row_of = (field.filter(has_value) for field in (columns, forms, values, row_of))
            borders = running_total(has_value).take(borders)
        _check_columns(raw["number"], row_of, columns, borders)
        texts, kinds, sizes = self._values(forms, values, _MAX_SHARED_BYTES if len(raw) > 1 else self.max_record)
        lengths = _by_row(sizes, borders)
        if (row := first_true(pc.greater(lengths, self.max_record))) >= 0:
            raise row_too_large(raw["number"][row].as_py(), self.max_record)
        cells = pa.StructArray.from_arrays([columns, texts, kinds], fields=_CELL)
        if (has_text := pc.or_(pc.binary_length(texts).cast(pa.bool_()), sizes.cast(pa.bool_()))).false_count:
            cells, borders = cells.filter(has_text), running_total(has_text).take(borders)
        filled = _by_row(pc.invert(pc.utf8_is_space(cells.field("text"))), borders)
        lists = pa.ListArray.from_arrays(borders.cast(pa.int32()), cells)
        is_blank = pc.and_(pc.equal(filled, 0), unsaved.is_null())
        return pa.record_batch([raw["number"], raw["offset"], lists, lengths, unsaved, is_blank], _ROW)

    def _presence(self, forms: pa.Array, formulas: pa.Array, values: pa.Array) -> tuple[pa.Array, pa.Array]:
        """Return which cells have a value, and which have a formula with no saved value."""

        def is_type(kind: str) -> pa.Array:
            return pc.starts_with(forms.dictionary, f"{kind}\0").take(forms.indices)

        if formulas.true_count and self.zero_is_unsaved:
            values = pc.if_else(pc.and_(pc.and_(formulas, is_type("n")), pc.equal(values, "0")), None, values)
        has_value = pc.binary_length(values).cast(pa.bool_()).fill_null(False)
        if not formulas.true_count:
            return has_value, formulas
        return has_value, pc.and_not(formulas, pc.or_(has_value, pc.and_(values.is_valid(), is_type("str"))))

    def _values(self, forms: pa.Array, values: pa.Array, max_shared_bytes: int) -> list[pa.Array]:
        """Return the text, the kind and the size of each cell."""
        groups: dict[tuple[str, Style], int] = {}
        numbers = [groups.setdefault(self._group_of(form), len(groups)) for form in forms.dictionary.to_pylist()]
        group_of = pa.array(numbers, pa.int64()).take(forms.indices)
        parts = [(pa.array([], pa.int64()), values[:0], group_of[:0], group_of[:0])]
        for (kind, style), number in groups.items():
            if places := pc.indices_nonzero(pc.equal(group_of, number)).view(pa.int64()):
                some = values.take(places)
                texts, kinds, sizes = (
                    self._shared(some, max_shared_bytes) if kind == "s" else self._unshared(some, kind, style)
                )
                parts.append((places, texts, kinds, sizes.cast(pa.int64())))
        places, *fields = map(pa.concat_arrays, zip(*parts, strict=True))
        order = pc.inverse_permutation(places)
        return [field.take(order) for field in fields]

    def _group_of(self, form: str) -> tuple[str, Style]:
        kind, style = form.split("\0")
        if kind == "n":
            return kind, self.workbook.styles.get(style, Style())
        return kind if kind in ("s", "b", "d", "str") else "", Style()

    def _unshared(self, values: pa.Array, kind: str, style: Style) -> tuple[pa.Array, pa.Array, pa.Array]:
        if kind == "n":
            return *read_numbers(values, style, self.workbook.from_1904), pc.binary_length(values)
        if kind == "b":
            texts = per_distinct(values, _truth, pa.string())
            return texts, pa.repeat(Kind.BOOLEAN.value, len(values)), pa.repeat(0, len(values))
        if kind == "d":
            texts = per_distinct(values, _timestamp, pa.string())
            return texts, pa.repeat(Kind.DATETIME.value, len(values)), pc.binary_length(values)
        texts = unescaped(values) if kind == "str" else values
        return texts, _kinds_of_text(texts), pc.binary_length(texts)

    def _shared(self, values: pa.Array, max_bytes: int) -> tuple[pa.Array, pa.Array, pa.Array]:
        indexes = try_cast(values, pa.int64()) if pc.ascii_is_decimal(values).false_count == 0 else None
        indexes = per_distinct(values, int, pa.int64()) if indexes is None else indexes
        encoded = indexes.dictionary_encode()
        texts, which = self.workbook.strings.fetch(encoded.dictionary, max_bytes), encoded.indices
        sizes = pc.binary_length(texts).take(which)
        if pc.sum(sizes).as_py() > max_bytes:
            raise TooMuchText
        return texts.take(which), _kinds_of_text(texts).take(which), sizes


def _with_implied_columns(columns: pa.Array, row_starts: pa.Array) -> pa.Array:
    """Return the columns with each null as one more than the column before it, and 0 at the start of a row."""
    if not columns.null_count:
        return columns
    places = pa.arange(0, len(columns))
    known = pc.if_else(pc.equal(row_starts, places), columns.fill_null(0), columns)
    return pc.add(pc.fill_null_forward(pc.subtract(known, places)), places)


def _check_columns(numbers: pa.Array, row_of: pa.Array, columns: pa.Array, borders: pa.Array) -> None:
    places = pc.add(pc.shift_left(row_of, 32), columns)
    if pc.less_equal(places[1:], places[:-1]).true_count:
        places = places.sort()
        if repeats := places[1:].filter(pc.equal(places[1:], places[:-1])):
            row, column = divmod(repeats[0].as_py(), 2**32)
            raise ValueError(f"row {numbers[row]} has two cells in column {letters_of(column)}")
    if bounds(pc.pairwise_diff(borders))[1] > MAX_COLUMNS:
        raise too_wide()


def _by_row(numbers: pa.Array, borders: pa.Array) -> pa.Array:
    return pc.pairwise_diff(running_total(numbers).take(borders))[1:]


def _kinds_of_text(texts: pa.Array) -> pa.Array:
    if (is_code := matches(texts, _LOOKS_TYPED)).true_count:
        is_short = pc.less_equal(pc.utf8_length(texts), _MAX_TYPED_LENGTH)
        is_code = pc.and_not(pc.and_(is_code, is_short), matches(texts, _DOTTED_DATE))
    return pc.if_else(is_code, Kind.CODE.value, Kind.WORDS.value)


def _truth(value: str) -> str:
    if (word := value.strip().lower()) in ("true", "false"):
        return word
    return "true" if int(word) else "false"  # Visual Basic writes -1


def _timestamp(value: str) -> str:
    return value.strip().removeprefix("T").removesuffix("T00:00:00").replace("T", " ")


def row_too_large(number: int, max_record: int) -> BadWorkbook:
    return BadWorkbook(f"has more than {format_size(max_record)} in row {number}. ", RAISE_MAX_RECORD)


def too_wide() -> BadWorkbook:
    return BadWorkbook(f"has over {MAX_COLUMNS:,} columns, the most that ladle reads. Split the sheet by columns")
