"""What the values of a column show about its type.

Evidence is a small set of facts, each with the first value that showed it. Facts only add up, so the
evidence of a file is the same however it is cut into batches.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Set
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ladle.errors import BadFile
from ladle.schema import datetimes, numbers, patterns
from ladle.schema.amounts import Amounts
from ladle.schema.cells import (
    NAN_WORDS,
    NULL_WORDS,
    all_match,
    first_true,
    first_valid,
    first_value,
    keep,
    lengths,
    matches,
    may_hold_digit,
    text_of,
    tidied,
    without_words,
)
from ladle.schema.columns import Column, Kind
from ladle.schema.convert import Rules, as_strings, is_binary, present_texts
from ladle.schema.infinities import INFINITIES
from ladle.schema.names import MAX_COLUMNS, fold
from ladle.schema.numbers import Shape
from ladle.schema.origin import Origin
from ladle.spellings import MONEY, PERCENT

# Besides these, each `Shape` is a fact, and so is each day order.
TEXT, BOOLEAN, JSON, BINARY = "text", "boolean", "json", "binary"
DAY, CLOCK, ZONE, EITHER_ORDER = "day", "clock", "zone", "either order"
SHORT_YEAR, INEXACT, TOO_LONG, NAN = "short year", "inexact", "too long", "nan"
LONG_FRACTION, NULL_WORD, STRING = "long fraction", "null word", "string"
NO_BIT = "no bit"
"""A typed integer other than 0 and 1, which is all that a boolean of SQLite or MySQL may hold."""
SCIENTIFIC = "scientific"
"""A value that the format types as a float, an infinity, or an exponent other than a small negative one."""
QUANTITY = "quantity"
"""A number that is not written like a version or a section, as 1.10 is."""
SHORT_CODE, PADDED_CODE = "code .{}", "code .{}0"
"""With a digit filled in: a number such as 1.1, and one such as 1.10."""
NEGATED = "({})"
"""With a `Shape` filled in: a number whose sign is written as in a ledger."""
POINT_IN_STRING = "point in string"
"""A string that is a number only with a decimal point. The format's own numbers tell nothing of its strings' mark."""
NUMBERS_AS_TEXT = "numbers as text"
UNIT_BEHIND = "unit behind"
"""An amount such as 1,799 € or 3,125%, which is as likely to have three decimals as thousands."""
THREE_DIGITS = "1{}200"
"""With a mark filled in: an amount in which that may stand for thousands, whatever other amounts show."""
CURRENCY = "currency "
"""Followed by its sign or code."""

_WORD = re.compile(rf"(?!(?i:true|false|inf|infinity)\Z|{datetimes.LIKE_A_DAY})[^\W\d]")
"""The start of a value that is neither a number, nor a date, nor true or false."""
_ANY_NUMBER = "|".join(shape.pattern for shape in Shape)
_CODE = r"(?:0|[1-9]\d{0,2})\.(?:0|[1-9]\d?)"
_DOLLAR_THOUSANDS = r"[-(]?[$£¥₹₩] ?[-(]?[1-9]\d{0,2},\d{3}\)?"
_UNIT_BEHIND = r"\D*[1-9]\d{0,2},\d{3}[-) ]*[^-)\d].*"
_SHORT_DATE = r"(?:\d\d?[-/ ](?:\d\d?|[A-Za-z]{3})[-/ ]\d\d|\d\d\.\d\d\.\d\d)(?: .*)?"
_ADDED_COLUMNS = 3
"""The columns for each row's file, line and load."""
_AS_TYPED = {
    Shape.AMBIGUOUS_POINT: Shape.POINT_DECIMAL,
    Shape.BARE_EXPONENT: Shape.SIGNED_EXPONENT,
    Shape.INFINITY: Shape.SIGNED_EXPONENT,
}
"""What a doubtful shape counts as where the format says that the value is a number."""
_PREVIEW_ROWS = 32
_MAX_PREVIEW_BYTES = 64 * 1024
_QUIET_NULL_WORDS = tuple(word for word in NULL_WORDS if word not in NAN_WORDS)
_MAX_KEPT = 64
_BOOLEANS = ("true", "false")
_INTEGERS = Column("", Kind.INTEGER)
_ISO_COLUMNS = {DAY: Column("", Kind.DATE), CLOCK: Column("", Kind.TIMESTAMP), ZONE: Column("", Kind.TIMESTAMPTZ)}
_NATIVE_DATETIMES = {datetimes.ARROW_TYPES[column.kind]: fact for fact, column in _ISO_COLUMNS.items()}


class Example(NamedTuple):
    line: int
    value: str


Facts = dict[str, Example]
Evidence = dict[str, Facts]
"""The facts by column, in the order in which the columns appeared."""


def merge(earlier: Evidence, later: Evidence) -> Evidence:
    """Return the evidence of two parts of a file."""
    merged = {name: dict(facts) for name, facts in earlier.items()}
    spellings = {fold(name): name for name in earlier}
    for name, facts in later.items():
        known = spellings.setdefault(fold(name), name)
        merged[known] = facts | merged.get(known, {})
    if len(merged) > MAX_COLUMNS + _ADDED_COLUMNS:
        raise BadFile(f"The input has more than {MAX_COLUMNS:,} columns in all. Load it in parts, into several tables.")
    return merged


def observe(
    values: pa.Array, origin: Origin, rules: Rules, line_of: Callable[[int], int], known: Facts | None = None
) -> Facts:
    """Return the facts of a column. Those that are `known` keep their examples, since finding a line is slow."""
    rows: dict[str, int] = {}
    for fact, row in _facts(values, origin, rules) if values.null_count < len(values) else ():
        rows[fact] = min(row, rows.get(fact, row))
    known = known or {}
    return {str(fact): known.get(fact) or example_at(values, row, line_of) for fact, row in rows.items()}


def example_at(values: pa.Array, row: int, line_of: Callable[[int], int]) -> Example:
    value = values[row] if values.type == pa.string() else as_strings(values.slice(row, 1))[0]
    return Example(line_of(row), (value.as_py() or "")[:_MAX_KEPT])


def observe_new(
    values: pa.Array, origin: Origin, rules: Rules, line_of: Callable[[int], int], known: Facts | None = None
) -> Facts:
    """Return the facts of a column whose type is still open, stopping early once it is known to be text."""
    if origin is Origin.LITERAL and values.type == pa.string() and not rules.kind:
        written = without_words(values, tuple(rules.options.null_words)).is_valid()
        if written.true_count:
            facts = (TEXT, STRING, NUMBERS_AS_TEXT) if rules.of_cells and _are_numbers(values) else (TEXT, STRING)
            return dict.fromkeys(facts, example_at(values, first_true(written), line_of))
    if origin is Origin.WRITTEN and not rules.kind and (row := _first_of_words(values, rules)) is not None:
        return {TEXT: (known or {}).get(TEXT) or example_at(values, row, line_of)}
    if len(values) > 10 * _PREVIEW_ROWS and not rules.kind:
        first = observe(values[:_PREVIEW_ROWS], origin, rules, line_of, known)
        if TEXT in first or only_repeats(values, origin, first.keys(), rules):
            return first
    return observe(values, origin, rules, line_of, known)


def _are_numbers(texts: pa.Array) -> bool:
    present = without_words(tidied(texts), NULL_WORDS)
    return bool(_shape_of(first_value(present))) and all_match(present, _ANY_NUMBER)


def _first_of_words(values: pa.Array, rules: Rules) -> int | None:
    """Return the row of the first value, if the first few are plainly text. That spares a dozen kernels."""
    head = values[:_PREVIEW_ROWS]
    if values.type != pa.string() or len(text_of(head)) > _MAX_PREVIEW_BYTES:
        return None
    rows = []
    for row, text in enumerate(head.to_pylist()):
        if text is None or text in rules.options.null_words or (text := text.strip()) in NULL_WORDS:
            continue
        if not _WORD.match(text):
            return None
        rows.append(row)
    return rows[0] if rows else None


def only_repeats(values: pa.Array, origin: Origin, known: Set[str], rules: Rules) -> bool:
    """Return True if a quick check proves that these are plain numbers which cannot change the column's type."""
    if values.type != pa.string() or origin not in (Origin.WRITTEN, Origin.CANONICAL) or Shape.COMMA_DECIMAL in known:
        return False
    if rules.spelling or QUANTITY not in known:
        return False
    texts, traits = without_words(values, _QUIET_NULL_WORDS), rules.traits
    longest = lengths(texts)[1]
    if Shape.POINT_DECIMAL not in known:
        is_safe = Shape.INTEGER in known and (longest <= 15 or INEXACT in known)
        return is_safe and numbers.read_plain(texts, _INTEGERS, traits) is not None
    has_exponents = bool(known & {Shape.SIGNED_EXPONENT, Shape.POINT_EXPONENT})
    scale = traits.usual_scale if not has_exponents and LONG_FRACTION not in known else None
    if scale and longest > scale and not all_match(texts, rf"-?\d+(?:\.\d{{1,{scale}}})?"):
        return False
    may_be_too_long = longest > min(traits.max_decimal_digits) and TOO_LONG not in known
    if may_be_too_long and numbers.read_plain(texts, Column("", Kind.DECIMAL), traits) is None:
        return False
    exponent = numbers.ANY_EXPONENT if SCIENTIFIC in known else numbers.SMALL_EXPONENT if has_exponents else ""
    return numbers.are_plain(texts, exponent) and (
        INEXACT in known
        or (longest <= 15 and not has_exponents)
        or numbers.as_floats(texts).null_count == texts.null_count
    )


def _facts(values: pa.Array, origin: Origin, rules: Rules) -> Iterator[tuple[str, int]]:
    """Yield each fact with a row that shows it."""
    if rules.typed_numbers:
        is_number, rules = rules.typed_numbers.among(values), rules._replace(typed_numbers=None)
        yield from _facts(keep(values, is_number), Origin.CANONICAL, rules)
        values = keep(values, pc.invert(is_number))
    if rules.spelling:
        yield from _stated_facts(values, origin, rules)
        return
    if values.type != pa.string():
        yield from _native_facts(values, rules)
        return
    written = rules.written(values)
    if origin in (Origin.LITERAL, Origin.JSON):
        yield from _if_any(TEXT if origin is Origin.LITERAL else JSON, written.is_valid())
        yield from _if_any(STRING, pc.and_(written.is_valid(), origin is Origin.LITERAL))
        if origin is Origin.JSON:
            return
    trimmed = tidied(written)
    if (rest := without_words(trimmed, rules.usual_nulls)) is not trimmed:
        yield from _if_any(NAN, pc.and_(rest.is_null(), pc.is_in(trimmed, pa.array(NAN_WORDS))))
    if rest.null_count == len(rest):
        yield from _if_any(NULL_WORD, pc.not_equal(trimmed, ""))
    if origin is Origin.CANONICAL and rules.traits.holds_infinite_dates:  # they fit any kind of datetime
        rest = without_words(rest, INFINITIES)
    yield from _spelling_facts(rest, origin, rules)


def _stated_facts(values: pa.Array, origin: Origin, rules: Rules) -> Iterator[tuple[str, int]]:
    """Yield what a stated spelling leaves open: the zone of datetimes, and the decimal mark and size of amounts."""
    written = rules.written(values) if values.type == pa.string() else values
    texts, origin = present_texts(written, origin, rules)
    if texts.null_count > written.null_count:
        yield from _if_any(NAN, pc.is_in(tidied(as_strings(written)), pa.array(NAN_WORDS)))
    if rules.kind is not Kind.DECIMAL:
        has_zone = patterns.has_zone(rules.spelling) or getattr(values.type, "tz", None)
        yield from _if_any(ZONE if has_zone else CLOCK, texts.is_valid())
        return
    amounts = Amounts(texts, rules.spelling, origin is Origin.CANONICAL)
    if rules.spelling == PERCENT and (scale := rules.traits.usual_scale):
        rules = rules._replace(traits=rules.traits._replace(usual_scale=scale - 2))
    for fact, row in _spelling_facts(amounts.written, Origin.WRITTEN, rules):
        yield fact, row
        if fact is Shape.AMBIGUOUS_COMMA:
            yield from _if_any(Shape.COMMA_THOUSANDS, matches(texts, _DOLLAR_THOUSANDS))
            yield from _if_any(UNIT_BEHIND, matches(texts, _UNIT_BEHIND))
    typed = _spelling_facts(amounts.typed, Origin.CANONICAL, rules)
    yield from ((fact, row) for fact, row in typed if not isinstance(fact, Shape))
    if rules.spelling == MONEY:
        yield from ((CURRENCY + unit, row) for unit, row in amounts.units())
        for mark, shape in ((numbers.POINT, Shape.AMBIGUOUS_POINT), (numbers.COMMA, Shape.AMBIGUOUS_COMMA)):
            yield from _if_any(THREE_DIGITS.format(mark), matches(amounts.written, shape.pattern))


def _spelling_facts(texts: pa.Array, origin: Origin, rules: Rules) -> Iterator[tuple[str, int]]:
    """Yield the facts of trimmed values. Most columns are spelled like their first value, so that is tried first."""
    if texts.null_count == len(texts):
        return
    row = first_valid(texts)
    if (shape := _shape_of(texts[row].as_py())) and _all_have(shape, texts, rules):
        yield from _number_facts(texts, {shape: row}, origin, rules)
        return
    if not shape and (fact := _uniform_fact(texts, rules)):
        yield fact, row
        return
    is_number = matches(texts, _ANY_NUMBER if may_hold_digit(texts) else Shape.INFINITY.pattern)
    if is_number.true_count:
        found = keep(texts, is_number)
        yield from _number_facts(found, dict(_shapes_in(found)), origin, rules)
    if not is_number.false_count:
        return
    others = keep(texts, pc.invert(is_number))
    if (signed := numbers.with_minus(others)) is not others:
        negated = keep(signed, matches(signed, _ANY_NUMBER))
        for fact, row in _number_facts(negated, dict(_shapes_in(negated)), origin, rules):
            yield NEGATED.format(fact) if isinstance(fact, Shape) else fact, row
        others = keep(others, negated.is_null())
    yield from _other_facts(others, rules)


def _all_have(shape: Shape, texts: pa.Array, rules: Rules) -> bool:
    if shape is Shape.INTEGER:
        return numbers.read_plain(texts, _INTEGERS, rules.traits) is not None
    return all_match(texts, shape.pattern)


def _shapes_in(texts: pa.Array) -> Iterator[tuple[Shape, int]]:
    """Yield each shape of these numbers with its first row, removing all values of one shape at a time."""
    while shape := _shape_of(first_value(texts)):
        yield shape, first_valid(texts)
        texts = keep(texts, pc.invert(matches(texts, shape.pattern)))


def _number_facts(texts: pa.Array, shapes: dict[Shape, int], origin: Origin, rules: Rules) -> Iterator[tuple[str, int]]:
    for shape, row in shapes.items():
        yield _AS_TYPED.get(shape, shape) if origin is Origin.CANONICAL else shape, row
        if origin is Origin.LITERAL and not shape.comma:
            yield POINT_IN_STRING, row
    if _has_floats(shapes):
        yield from _if_any(SCIENTIFIC, pc.invert(matches(texts, f"[^a-zA-Z]*(?:{numbers.SMALL_EXPONENT})?")))
    yield from _size_facts(texts, set(shapes), rules)
    if origin is Origin.WRITTEN and shapes.keys() == {Shape.POINT_DECIMAL} and _are_like_codes(texts):
        yield from _code_facts(texts)
    elif shapes:
        yield QUANTITY, min(shapes.values())


def _are_like_codes(texts: pa.Array) -> bool:
    return bool(re.fullmatch(_CODE, first_value(texts))) and all_match(texts, _CODE)


def _code_facts(texts: pa.Array) -> Iterator[tuple[str, int]]:
    endings = pc.utf8_slice_codeunits(texts, -2)
    for ending in endings.drop_null().unique().to_pylist():
        if ending[0] == numbers.POINT or ending[1] == "0":
            fact = SHORT_CODE.format(ending[1]) if ending[0] == numbers.POINT else PADDED_CODE.format(ending[0])
            yield fact, first_true(pc.equal(endings, ending))


def _size_facts(texts: pa.Array, shapes: set[Shape], rules: Rules) -> Iterator[tuple[str, int]]:
    """Yield the facts that tell whether a float, and a new decimal column, can hold every number."""
    if (scale := rules.traits.usual_scale) and (
        shapes - {Shape.INTEGER, Shape.POINT_DECIMAL} or lengths(texts)[1] > scale
    ):
        yield from _if_any(LONG_FRACTION, pc.match_substring_regex(texts, rf"[.,]\d{{{scale},}}[1-9]|[eE]-"))
    if lengths(texts)[1] <= 15 and not _has_floats(shapes):
        return
    marks = [numbers.POINT] if all(shape.point for shape in shapes) else [numbers.POINT, numbers.COMMA]

    def lost(part: pa.Array, kind: Kind) -> pa.Array:
        readings = (numbers.read(part, Column("", kind), rules.traits, mark) for mark in marks)
        return pc.and_(part.is_valid(), pc.coalesce(*readings).is_null())

    # One example is enough, and a column of long ids has one at once.
    yield from list(_if_any(INEXACT, lost(texts[:64], Kind.FLOAT))) or _if_any(INEXACT, lost(texts, Kind.FLOAT))
    if rules.traits.exact_decimals and lengths(texts)[1] > min(rules.traits.max_decimal_digits):
        yield from _if_any(TOO_LONG, lost(texts, Kind.DECIMAL))


def _has_floats(shapes: Iterable[Shape]) -> bool:
    return any(Kind.FLOAT in (shape.point, shape.comma) for shape in shapes)


def _other_facts(texts: pa.Array, rules: Rules) -> Iterator[tuple[str, int]]:
    is_boolean = _are_booleans(texts)
    yield from _if_any(BOOLEAN, is_boolean)
    rest = keep(texts, pc.invert(is_boolean))
    if not may_hold_digit(rest):
        yield from _if_any(TEXT, rest.is_valid())
    elif fact := _uniform_fact(rest, rules):
        yield from _if_any(fact, rest.is_valid())
    else:
        yield from _datetime_facts(rest, rules)


def _uniform_fact(texts: pa.Array, rules: Rules) -> str | None:
    """Return the one fact of the values, if all are true or false, or ISO text of one kind."""
    first = first_value(texts)
    if first.lower() in _BOOLEANS:
        return BOOLEAN if _are_booleans(texts).true_count == len(texts) - texts.null_count else None
    columns = _ISO_COLUMNS.items() if first[:4].isdigit() else ()
    return next((fact for fact, to in columns if datetimes.read_plain(texts, to, rules.traits) is not None), None)


def _are_booleans(texts: pa.Array) -> pa.Array:
    return pc.is_in(pc.ascii_lower(texts), pa.array(_BOOLEANS, pa.string()))


def _datetime_facts(texts: pa.Array, rules: Rules) -> Iterator[tuple[str, int]]:
    parts = datetimes.DatetimeParts(texts, short_years=bool(rules.options.date_order))
    day_first, month_first = map(parts.wall_time, (datetimes.DAY_FIRST, datetimes.MONTH_FIRST))
    is_datetime = pc.or_(day_first.is_valid(), month_first.is_valid())
    yield from _if_any(EITHER_ORDER, pc.not_equal(day_first, month_first))
    yield from _if_any(datetimes.DAY_FIRST, pc.and_(is_datetime, month_first.is_null()))
    yield from _if_any(datetimes.MONTH_FIRST, pc.and_(is_datetime, day_first.is_null()))
    yield from _if_any(DAY, pc.and_not(is_datetime, parts.has_clock))
    yield from _if_any(CLOCK, pc.and_not(pc.and_(is_datetime, parts.has_clock), parts.has_zone))
    yield from _if_any(ZONE, pc.and_(is_datetime, parts.has_zone))
    others = pc.and_not(texts.is_valid(), is_datetime)
    if not others.true_count:
        return
    is_short = pc.and_(others, matches(texts, _SHORT_DATE))
    yield from _if_any(SHORT_YEAR, is_short)
    yield from _if_any(TEXT, pc.and_not(others, is_short))


def _native_facts(values: pa.Array, rules: Rules) -> Iterator[tuple[str, int]]:
    given, first = values.type, first_valid(values)
    if pa.types.is_floating(given) or pa.types.is_decimal(given) or pa.types.is_integer(given):
        yield QUANTITY, first
    if pa.types.is_floating(given):
        yield from ((Shape.POINT_EXPONENT, first), (SCIENTIFIC, first))
        yield from _if_any(NAN, pc.is_nan(values))
        yield from _if_any(INEXACT, pc.and_(pc.is_inf(values), not rules.traits.holds_infinity))
    elif pa.types.is_decimal(given):
        yield Shape.POINT_DECIMAL, first
        if given.precision > 15:
            yield from _size_facts(as_strings(values), {Shape.POINT_DECIMAL}, rules)
    elif pa.types.is_integer(given) and given != pa.uint64():
        yield Shape.INTEGER, first
        yield from _if_any(NO_BIT, pc.or_(pc.less(values, 0), pc.greater(values, 1)))
        yield from _if_any(INEXACT, pc.greater(pc.abs(values.cast(pa.float64(), safe=False)), 2.0**53))
    elif is_binary(given):
        yield BINARY, first
    elif given == pa.bool_():
        yield BOOLEAN, first
    elif (fact := _NATIVE_DATETIMES.get(given)) and datetimes.is_storable(values, _ISO_COLUMNS[fact]):
        yield fact, first
    else:
        yield from _facts(as_strings(values), Origin.CANONICAL, rules)


def _if_any(fact: str, mask: pa.Array) -> Iterator[tuple[str, int]]:
    if mask.true_count:
        yield fact, first_true(mask)


def _shape_of(text: str) -> Shape | None:
    return next((shape for shape in Shape if _compiled(shape).fullmatch(text)), None)


@lru_cache(maxsize=len(Shape))
def _compiled(shape: Shape) -> re.Pattern[str]:
    return re.compile(shape.pattern, re.ASCII)
