"""Says why values do not fit a column, and which option would have them fit. Most causes are found by trying one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ladle.messages import Message, Option, Part, Way
from ladle.schema import datetimes, numbers, patterns
from ladle.schema.advice import types_reading, ways_to_type
from ladle.schema.cells import keep, matches, tidied
from ladle.schema.columns import DATETIMES, NUMBERS, Column, Kind
from ladle.schema.convert import Rules, as_strings, convert, misfit_reason
from ladle.schema.layouts import layouts_of
from ladle.schema.origin import Origin
from ladle.spellings import MONEY, PERCENT

_Causes = Iterator[tuple[pa.Array, Part]]
"""Masks of the values, each with its cause. A value gets the first that it has."""
_MAX_EXAMPLES = 12
"""A spelling is sought for so many values, each of another layout."""
_MAX_EXAMPLE_LENGTH = 64
_NOUNS = {MONEY: "amount of money", PERCENT: "percentage"}
_STAND_IN = r"[^\d,]{1,20}|0+(?:[-./]0+){2}(?: [0:]+)?|0+"
_FIRST_OR_LAST_YEAR, _PLAIN_YEAR = r"\b(?:0001(-01-01)|9999)\b", r"2001\1"
_ANY_TEXT, _ANY_DECIMAL = Column("", Kind.TEXT), Column("", Kind.DECIMAL)


def misfit_reasons(
    values: pa.Array, rows: Sequence[int], origin: Origin, column: Column, style: str | None, rules: Rules
) -> list[str]:
    """Return the reason for which each of those rows is rejected."""
    misfits = values.take(pa.array(rows, pa.int64()))
    causes = [""] * len(rows)
    for mask, cause in _Misfits(misfits, origin, column, style, rules).causes():
        worded = str(Message(cause))
        for row in pc.indices_nonzero(mask).to_pylist():
            causes[row] = causes[row] or worded
        if all(causes):
            break
    stated = replace(column, kind=rules.kind or column.kind)  # a new decimal may be stored as a float
    return [misfit_reason(misfits, row, stated, cause) for row, cause in enumerate(causes)]


class _Misfits(NamedTuple):
    values: pa.Array
    origin: Origin
    column: Column
    style: str | None
    rules: Rules

    def causes(self) -> _Causes:
        kind = self.rules.kind_read(self.column)
        if self.rules.spelling and kind is not self.column.kind:
            yield from ((pc.and_(self._fit(_ANY_TEXT), mask), cause) for mask, cause in self._of_text())
        if kind in NUMBERS:
            yield from self._of_numbers()
        elif kind in DATETIMES:
            yield from self._of_datetimes()
        elif kind is Kind.BOOLEAN:
            yield from self._unread("it is neither true nor false")
        else:
            yield from self._of_text()

    def _of_numbers(self) -> _Causes:
        column, spelling = self.column, self.rules.spelling
        widen = self._widening()
        if self.rules.typed_numbers and self.style == numbers.COMMA:
            twins = self.rules.typed_numbers.twins_among(self.values)
            yield twins, "the column has it both as a number and as text, where its point stands for thousands"
        if self.rules.options.widths and not self.rules.drops_padding:
            stated = ways_to_type(column.name, (column.kind,))
            yield self._like(numbers.PADDED_NUMBER), Message("it may be a code; ", stated, " drops its padding")
        if not (spelling or self.rules.drops_padding):
            as_text = widen if column.declared else Message("; ", ways_to_type(column.name, (Kind.TEXT,)), " keeps it")
            yield self._like(r"\+\d+|-?0\d[\d.]*"), Message("as a number it would lose its first character", as_text)
        exact = self.rules.traits._replace(exact_decimals=True, max_decimal_digits=(2**16, 2**16))
        any_number = self._replace(rules=self.rules._replace(traits=exact))
        plain = any_number._converted(_ANY_DECIMAL)
        if column.kind is Kind.INTEGER:
            plain = plain if spelling else keep(plain, pc.invert(self._like(r"\(.*|.*-")))  # only a decimal takes these
            yield matches(plain, r".*\.\d*[1-9]\d*"), Message("it has a fraction", widen)
            yield plain.is_valid(), Message(f"it is outside {column.integers[0]} to {column.integers[-1]}", widen)
        yield plain.is_valid(), Message("it has more digits than the column keeps", widen)
        mark = numbers.POINT if self.style == numbers.COMMA else numbers.COMMA
        is_read = pc.and_not(any_number._replace(style=mark)._fit(_ANY_DECIMAL), any_number._fit(_ANY_DECIMAL))
        yield is_read, Message("it has another decimal mark than the column was read with; see ", Way("decimal_mark"))
        yield from self._other_spellings(NUMBERS)
        yield from self._unread(f"it is no {_NOUNS.get(spelling, 'number')}")

    def _of_datetimes(self) -> _Causes:
        column, spelling, timezone = self.column, self.rules.spelling, self.rules.options.timezone
        if column.scale is not None:
            yield self._fit(replace(column, scale=None)), "it has a finer fraction of a second than the column keeps"
        if self.rules.kind_read(column) is Kind.DATE:
            yield self._with(timezone="UTC")._fit(Column("", Kind.TIMESTAMP)), "it has a time of day or a zone"
        in_a_plain_year = self._in_a_plain_year()
        yield in_a_plain_year._fit(column), "in another time zone it falls outside the years 1 to 9999"
        fits_in_utc = in_a_plain_year._with(timezone="UTC")._fit(column)
        if timezone:
            yield fits_in_utc, f"the clocks of {timezone} skipped that time, or showed it twice"
        has = "no zone" if column.kind is Kind.TIMESTAMPTZ else "a zone, and the column has none"
        yield fits_in_utc, Message(f"it has {has}; give ", Way("timezone"))
        for order in () if spelling else (datetimes.DAY_FIRST, datetimes.MONTH_FIRST):
            if self.style in (None, order):
                is_read = self._with(date_order=order)._replace(style=order)._fit(column)
                yield is_read, Message("its year has two digits, which ", Option("date_order"), " allows")
            else:
                is_read = self._replace(style=order)._fit(column)
                yield is_read, Message(f"the column is read as {self.style}, and it needs ", Way("date_order", order))
        yield from self._other_spellings(DATETIMES)
        yield self._like(r".*(?::\d\d|^-?\d+)\.\d{6,}[1-9][^eE]*"), "it has a fraction of a microsecond"
        form = patterns.regex_of(spelling) if spelling else datetimes.LIKE_A_DATETIME
        yield pc.and_not(self._like(form), self._like(_STAND_IN)), "there is no such day or time"
        yield from self._unread(f"it is not spelled as {spelling}" if spelling else "it is no date")

    def _of_text(self) -> _Causes:
        if self.column.length is not None:
            is_too_long = self._fit(replace(self.column, length=None))
            yield is_too_long, Message(f"its length is over {self.column.length}", self._widening())
        yield self.values.is_valid(), "the database would change it"

    def _other_spellings(self, kinds: frozenset[Kind]) -> _Causes:
        texts = pc.utf8_slice_codeunits(as_strings(self.values), 0, _MAX_EXAMPLE_LENGTH)
        layouts = layouts_of(texts)
        examples = texts.take(pc.index_in(layouts.unique()[:_MAX_EXAMPLES], layouts))
        for types in dict.fromkeys(map(types_reading, examples.to_pylist())):
            rules = self.rules.stating(types[0]) if types else self.rules
            if rules.kind in kinds and rules.spelling != self.rules.spelling:
                is_read = self._replace(rules=rules)._fit(_ANY_TEXT)
                yield is_read, Message(ways_to_type(self.column.name, types), " reads it")

    def _unread(self, cause: str) -> _Causes:
        yield self._like(_STAND_IN), Message(cause, "; if it stands for no value, list it in ", Way("null_words"))
        yield self.values.is_valid(), cause

    def _widening(self) -> Message:
        """Return the advice for a value that a wider type would hold."""
        column = self.column
        if (
            not column.declared
            or self.rules.options.widen
            or column.kind not in (Kind.INTEGER, Kind.DECIMAL, Kind.TEXT)
        ):
            return Message()
        return Message("; ", Way("widen", True), " widens the column")

    def _like(self, pattern: str) -> pa.Array:
        return matches(tidied(as_strings(self.values)), pattern)

    def _in_a_plain_year(self) -> "_Misfits":
        texts = pc.replace_substring_regex(as_strings(self.values), _FIRST_OR_LAST_YEAR, _PLAIN_YEAR)
        return self._replace(values=texts, origin=self.origin if self.values.type == pa.string() else Origin.CANONICAL)

    def _with(self, **options: Any) -> "_Misfits":
        return self._replace(rules=self.rules._replace(options=replace(self.rules.options, **options)))

    def _fit(self, column: Column) -> pa.Array:
        return self._converted(column).is_valid()

    def _converted(self, column: Column) -> pa.Array:
        return convert(self.values, self.origin, column, self.style, self.rules).values
