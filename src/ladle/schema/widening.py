"""Which of a column's wider types a file needs. The evidence is a fact for each type that some value outgrows."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from ladle.schema.cells import bounds, first_true, matches
from ladle.schema.columns import NUMBERS, Column, Kind
from ladle.schema.convert import Rules, as_strings, convert
from ladle.schema.evidence import Example, Facts, example_at
from ladle.schema.numbers import COMMA, POINT
from ladle.schema.origin import Origin

UNFIT = "unfit"
"""The fact of a value that not even the column's widest type holds."""
_MAX_EXACT_FLOAT = 2**53


def observe_outgrown(
    values: pa.Array, origin: Origin, column: Column, seen: Facts, rules: Rules, line_of: Callable[[int], int]
) -> Facts:
    """Return the new facts of these values, under each decimal mark that the file may turn out to have."""

    def misfits(candidate: Column, mark: str) -> pa.Array:
        found = convert(values, origin, candidate, mark, rules).misfits
        found = pa.repeat(False, len(values)) if found is None else found
        if column.kind is Kind.INTEGER and candidate.kind is Kind.DECIMAL:  # a decimal would drop the sign of +4930123
            return pc.or_(found, matches(as_strings(values), r"\s*\+\d+\s*").fill_null(False))
        return found

    if _are_small_integers(values, origin, column, rules):
        return {}
    facts: Facts = {}
    for mark in marks(column, rules):
        narrower = [each for each in (column, *column.wider)[:-1] if _fact(each, mark) not in seen]
        if not narrower:
            continue
        unfit = misfits(column.widest, mark)
        for candidate in narrower:
            if (outgrown := pc.and_not(misfits(candidate, mark), unfit)).true_count:
                facts[_fact(candidate, mark)] = example_at(values, first_true(outgrown), line_of)
    return facts


def narrowest(column: Column, facts: Facts, mark: str | None) -> Column:
    """Return the column itself, or the first of its wider types that no value outgrows."""
    return next((each for each in (column, *column.wider) if not outgrowing(each, facts, mark)), column.widest)


def outgrowing(column: Column, facts: Facts, mark: str | None) -> Example | None:
    return facts.get(_fact(column, mark or POINT))


def marks(column: Column, rules: Rules) -> list[str]:
    if rules.kind_read(column) not in NUMBERS:
        return [POINT]
    return [rules.options.decimal_mark] if rules.options.decimal_mark else [POINT, COMMA]


def _fact(column: Column, mark: str) -> str:
    return f"outgrows {column.declared} {mark}"


def _are_small_integers(values: pa.Array, origin: Origin, column: Column, rules: Rules) -> bool:
    """Return True for the usual batch of an integer column, which each of its types holds, even a float."""
    if column.kind is not Kind.INTEGER:
        return False
    converted = convert(values, origin, column, None, rules)
    return converted.plain and all(abs(end) < _MAX_EXACT_FLOAT for end in bounds(converted.values))
