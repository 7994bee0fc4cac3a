"""Brings a column of a file into the form that a column of a table stores, and finds what does not fit.

The forms: int64, float64 or float32, bool, date32, timestamps in microseconds, binary, and strings for text and
for what the database reads best from text (exact decimals, JSON, its own types).
An infinite date is its type's extreme.
"""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ladle.options import Options
from ladle.schema import datetimes, numbers, patterns
from ladle.schema.amounts import Amounts
from ladle.schema.cells import (
    NAN_WORDS,
    NULL_WORDS,
    keep,
    matches,
    matching,
    may_hold,
    per_distinct,
    tidied,
    try_cast,
    without_words,
)
from ladle.schema.columns import DATETIMES, NUMBERS, Column, Kind, Traits
from ladle.schema.infinities import read_infinities, spell_dates
from ladle.schema.origin import Origin, has_own_nulls, is_of_cells
from ladle.schema.typed_numbers import TypedNumbers
from ladle.spellings import split_type

TRUE_WORDS, _FALSE_WORDS = ("true", "t", "yes", "y", "on", "1"), ("false", "f", "no", "n", "off", "0")
_TYPED_DATETIME = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)?)?"
_NO_FRACTION = {"ms": ".000", "us": ".000000", "ns": ".000000000"}


class Rules(NamedTuple):
    """The options and database traits that a conversion depends on, and what is known of the column besides."""

    options: Options
    traits: Traits
    kind: Kind | None = None
    """The type that the options state."""
    spelling: str = ""
    of_cells: bool = False
    """The column is a workbook's, where dates and numbers stand among text."""
    typed_numbers: TypedNumbers | None = None
    usual_nulls: tuple[str, ...] = NULL_WORDS
    """The words that are NULL in a typed column."""

    def stating(self, stated: str) -> "Rules":
        """Return the rules for a column with that value of the option `type`."""
        base, spelling = split_type(stated)
        return self._replace(kind=Kind(base), spelling=spelling)

    def of(self, field: pa.Field) -> "Rules":
        """Return the rules with what the field tells of its values."""
        if not field.metadata:
            return self
        usual_nulls = ("",) if has_own_nulls(field) else NULL_WORDS
        return self._replace(of_cells=is_of_cells(field), typed_numbers=TypedNumbers.of(field), usual_nulls=usual_nulls)

    @property
    def drops_padding(self) -> bool:
        """Whether the column is a stated number of a fixed-width file, where zeros fill the field."""
        return bool(self.options.widths) and self.kind in NUMBERS

    def written(self, texts: pa.Array) -> pa.Array:
        """Return the values with nulls for the user's words, and without any padding."""
        texts = without_words(texts, tuple(self.options.null_words))
        return numbers.unpadded(texts) if self.drops_padding else texts

    def suits(self, column: Column) -> bool:
        """Return whether the column can hold what the spelling reads, if there is one."""
        family = NUMBERS if self.kind in NUMBERS else DATETIMES
        return not self.spelling or column.kind in family or column.kind in (Kind.TEXT, Kind.OTHER)

    def kind_read(self, column: Column) -> Kind:
        """Return what values are read as. A text column gets the plain text of what a spelling reads."""
        return self.kind if self.kind and self.spelling and column.kind not in NUMBERS | DATETIMES else column.kind


class Converted(NamedTuple):
    values: pa.Array
    plain: bool = False
    """All values fit in the default spelling of the column's kind, so they add no evidence."""
    misfits: pa.Array | None = None


def convert(values: pa.Array, origin: Origin, column: Column, style: str | None, rules: Rules) -> Converted:
    """Convert the values for the column. `style` is its decimal mark or day order, if it has one."""
    kind = rules.kind_read(column)
    if values.type == pa.string():
        values = rules.written(values) if kind in NUMBERS else without_words(values, tuple(rules.options.null_words))
    if rules.typed_numbers and style == numbers.COMMA and origin is not Origin.CANONICAL and kind in NUMBERS:
        values = rules.typed_numbers.with_commas(values)
    if not rules.spelling:
        return _convert(values, origin, column, style, rules)
    present, origin = present_texts(values, origin, rules)
    if kind in NUMBERS:
        read = Amounts(present, rules.spelling, origin is Origin.CANONICAL).read(style or numbers.POINT)
    else:
        read = _spelled_datetimes(present, origin, kind, rules)
        if kind is not column.kind:
            read = as_strings(_convert(read, Origin.CANONICAL, Column("", kind), None, rules).values)
    return _checked(present, _convert(read, Origin.CANONICAL, column, None, rules).values)


def present_texts(values: pa.Array, origin: Origin, rules: Rules) -> tuple[pa.Array, Origin]:
    """Return the values as trimmed text without the usual words for NULL, and the origin of that."""
    if values.type != pa.string():
        values, origin = as_strings(values), Origin.CANONICAL
    return without_words(tidied(values), rules.usual_nulls), origin


def _spelled_datetimes(texts: pa.Array, origin: Origin, kind: Kind, rules: Rules) -> pa.Array:
    """Return what the spelling reads, natively or as ISO text. What the format itself has as a date stays that."""
    is_typed = origin is Origin.CANONICAL or rules.of_cells
    read = patterns.read(texts, rules.spelling)
    if origin is not Origin.WRITTEN and read.null_count > texts.null_count:
        read = pc.coalesce(read, patterns.read(_floats_in_digits(keep(texts, read.is_null())), rules.spelling))
    if patterns.is_in_utc(rules.spelling) and kind is not Kind.TIMESTAMPTZ:
        zone = rules.options.timezone
        read = pc.local_timestamp(read.cast(pa.timestamp("us", zone))) if zone else read.cast(datetimes.NAIVE)
    if is_typed and may_hold(texts, b"-") and (is_iso := matches(texts, _TYPED_DATETIME)).true_count:
        spelled = as_strings(read)
        agrees = pc.equal(*(pc.utf8_slice_codeunits(each, 0, len("2024-01-31")) for each in (spelled, texts)))
        return keep(pc.coalesce(spelled, keep(texts, is_iso)), pc.invert(pc.and_not(is_iso, agrees.fill_null(True))))
    if kind is Kind.DATE and not read.type.tz and (days := read.cast(pa.date32())).cast(read.type).equals(read):
        return days
    return read


def _floats_in_digits(texts: pa.Array) -> pa.Array:
    """A format may hold the number 20240131 as a float, whose text is 20240131.0 or 2.0240131e7."""
    floats = matching(texts, rf"-?\d+(?:\.\d+)?{numbers.ANY_EXPONENT}|\d+\.0")
    return pc.replace_substring_regex(numbers.as_plain(floats, numbers.POINT), r"\.0+$", "")


def _convert(values: pa.Array, origin: Origin, column: Column, style: str | None, rules: Rules) -> Converted:
    if values.type != pa.string():
        if (native := _native(values, column, rules)) is not None:
            return Converted(native, plain=True)
        values, origin = as_strings(values), Origin.CANONICAL
    if column.kind is Kind.TEXT or (column.kind is Kind.JSON and origin is Origin.JSON):  # JSON's null is a value
        return _checked(values, _text(values, column, rules.traits))
    if column.kind in NUMBERS and origin is Origin.CANONICAL:
        style = numbers.POINT
    if (plain := _read_plain(values, column, style, rules.traits)) is not None:
        return Converted(plain, plain=origin is not Origin.LITERAL)
    trimmed = tidied(values)
    holds_nan = column.kind is Kind.FLOAT and rules.traits.holds_nan
    kept = (*column.labels, *(NAN_WORDS if holds_nan else ()))
    present = without_words(trimmed, tuple(word for word in rules.usual_nulls if word not in kept))
    if (plain := _read_plain(present, column, style, rules.traits)) is not None:
        has_nan = present is not trimmed and pc.is_in(trimmed, pa.array(NAN_WORDS)).true_count
        return Converted(plain, plain=origin is not Origin.LITERAL and not has_nan)
    return _checked(present, _read(present, values, column, style, rules))


def as_strings(values: pa.Array) -> pa.Array:
    """Return values of a native type as their exact text."""
    return spell_dates(values, _finite_as_strings)


def _finite_as_strings(values: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(values.type):
        unit = values.type.unit
        text = values.cast(pa.timestamp(unit)).cast(pa.string())  # in UTC; with a zone, Arrow is 20 times slower
        text = pc.replace_substring(text, _NO_FRACTION[unit], "") if unit in _NO_FRACTION else text
        return pc.binary_join_element_wise(text, "Z", "") if values.type.tz else text
    if is_binary(values.type):
        return per_distinct(values.cast(pa.binary()), lambda data: "\\x" + data.hex(), pa.string())
    return values.cast(pa.string())


def is_binary(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.binary(), pa.large_binary()) or bool(pa.types.is_fixed_size_binary(arrow_type))


def misfit_reason(values: pa.Array, row: int, column: Column, cause: str) -> str:
    value = as_strings(values.slice(row, 1))[0].as_py()
    if "\0" in value:
        return f"{column.name}: the value holds a NUL character, which this database cannot store"
    type_name = column.declared or column.kind.value
    return f"{column.name}: {quoted(value)} does not fit {type_name}" + (f" ({cause})" if cause else "")


def quoted(value: str, max_length: int = 60) -> str:
    """Return a value as a message shows it. In an error or a note, wrap it in a `Value`."""
    shown = "".join(c if c.isprintable() and c not in "“”" else ascii(c)[1:-1] for c in value[:max_length])
    return f"“{shown}{'…' if len(value) > max_length else ''}”"


def _checked(present: pa.Array, values: pa.Array) -> Converted:
    """Find the misfits, which are null among the values."""
    if values.null_count == present.null_count:
        return Converted(values)
    return Converted(values, misfits=pc.and_(present.is_valid(), values.is_null()))


def _native(values: pa.Array, column: Column, rules: Rules) -> pa.Array | None:
    """Return the values if a cast is all they need, or else None: they are then checked as text."""
    given, kind, traits = values.type, column.kind, rules.traits
    if kind is Kind.INTEGER and pa.types.is_integer(given) and (wide := try_cast(values, pa.int64())) is not None:
        return wide if numbers.within(wide, column.integers) is wide else None
    if kind is Kind.FLOAT and given == (pa.float32() if column.single else pa.float64()):
        return values if (traits.holds_nan and traits.holds_infinity) or not pc.is_finite(values).false_count else None
    if kind is Kind.BOOLEAN and given == pa.bool_():
        return values
    if kind is Kind.BINARY and is_binary(given):
        return values.cast(pa.binary()) if column.length is None else None
    if kind is Kind.DATE and given == pa.date32():
        typed = values
    elif pa.types.is_timestamp(given) and kind is (Kind.TIMESTAMPTZ if given.tz else Kind.TIMESTAMP):
        typed = try_cast(values, datetimes.INSTANT if given.tz else datetimes.NAIVE)
    else:
        return None
    if typed is None or not datetimes.is_storable(typed, column):
        return None
    return typed if traits.native_datetimes else datetimes.as_text(typed)


def _read_plain(texts: pa.Array, column: Column, style: str | None, traits: Traits) -> pa.Array | None:
    if column.kind is Kind.INTEGER or (column.kind in NUMBERS and style != numbers.COMMA):
        return numbers.read_plain(texts, column, traits)
    if column.kind in DATETIMES:
        return datetimes.read_plain(texts, column, traits)
    if column.kind is Kind.BOOLEAN and not may_hold(texts, b"0") and not may_hold(texts, b"1"):
        return try_cast(texts, pa.bool_())
    return None


def _read(present: pa.Array, written: pa.Array, column: Column, style: str | None, rules: Rules) -> pa.Array:
    options, traits = rules.options, rules.traits
    if column.kind in NUMBERS:
        return numbers.read(present, column, traits, style or numbers.POINT)
    if column.kind in DATETIMES:
        parts = datetimes.DatetimeParts(present, short_years=bool(options.date_order))
        read = parts.read(column, traits, style, options.timezone)
        may_be_infinite = traits.holds_infinite_dates and read.null_count > present.null_count
        return pc.coalesce(read, read_infinities(present, read.type)) if may_be_infinite else read
    if column.kind is Kind.BOOLEAN:
        place = pc.index_in(pc.ascii_lower(present), pa.array(TRUE_WORDS + _FALSE_WORDS))
        return pc.less(place, len(TRUE_WORDS))
    return _text(keep(written, present.is_valid()), column, traits)


def _text(texts: pa.Array, column: Column, traits: Traits) -> pa.Array:
    if not traits.holds_nul and may_hold(texts, b"\0"):
        texts = keep(texts, pc.invert(pc.match_substring(texts, "\0")))
    if column.lossy_pattern:
        texts = keep(texts, pc.invert(matches(texts, column.lossy_pattern)))
    if column.length is not None:
        texts = keep(texts, pc.less_equal(pc.utf8_length(texts), column.length))
    return texts
