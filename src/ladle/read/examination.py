"""What one chunk adds to a survey: the evidence of its columns, and the records that do not fit the table."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from ladle.checkpoints import Position, Survey
from ladle.checkpoints.excess import MAX_SAMPLED, first_few
from ladle.formats.base import Records, Reject
from ladle.schema import evidence as fact
from ladle.schema.causes import misfit_reasons
from ladle.schema.choice import AmbiguousValues, Context, style_for
from ladle.schema.columns import DATETIMES, NUMBERS, Column, Kind
from ladle.schema.convert import Converted, Rules, convert
from ladle.schema.evidence import Evidence, Facts, example_at, observe, observe_new, only_repeats
from ladle.schema.numbers import Shape
from ladle.schema.origin import Origin
from ladle.schema.plan import Planner
from ladle.schema.widening import UNFIT, observe_outgrown

_PLAIN_FACT = {
    Kind.INTEGER: Shape.INTEGER,
    Kind.DECIMAL: Shape.POINT_DECIMAL,
    Kind.FLOAT: Shape.POINT_DECIMAL,
    Kind.DATE: fact.DAY,
    Kind.TIMESTAMP: fact.CLOCK,
    Kind.TIMESTAMPTZ: fact.ZONE,
}


def examine_chunk(records: Records, end: Position, known: Evidence, planner: Planner) -> Survey:
    """Return the survey of one chunk."""
    rows = records.rows
    wanted, stated = planner.wanted(rows.schema.names), planner.stated(rows.schema.names)
    existing = planner.match(wanted)
    new = [name for name in wanted if name not in existing and name not in stated]
    repeating = set(_repeating(rows, new, known, planner.rules))
    evidence: Evidence = {}
    reasons: dict[int, str] = {}
    misfits, rejects = pa.repeat(False, len(rows)), list(records.rejects[:MAX_SAMPLED])
    for field, values in zip(rows.schema, rows.columns, strict=True):
        name, origin, seen = field.name, Origin.of(field), known.get(field.name, {})
        rules = stated.get(name, planner.rules).of(field)
        if name not in existing:
            is_settled = name in repeating or name not in wanted or (fact.TEXT in seen and not rules.kind)
            evidence[name] = {} if is_settled else observe_new(values, origin, rules, records.locations.line)
            continue
        look = partial(observe, values, origin, rules, records.locations.line)
        column = existing[name]
        context = Context(rules, planner.comma_separated)
        evidence[name], style, converted = _fit(values, origin, column, seen, look, context)
        if column.wider:
            evidence[name] |= observe_outgrown(values, origin, column, seen, rules, records.locations.line)
            if converted.misfits is not None:
                _, style, converted = _fit(values, origin, column.widest, seen, look, context)
        if converted.misfits is not None:
            unfit = pc.indices_nonzero(converted.misfits)[:MAX_SAMPLED].to_pylist()
            if column.limit:
                evidence[name][UNFIT] = example_at(values, unfit[0], records.locations.line)
            found = misfit_reasons(values, unfit, origin, column, style, rules)
            reasons = dict(zip(unfit, found, strict=True)) | reasons
            misfits = pc.or_(misfits, converted.misfits)
    good, bad = misfits.false_count, len(records.rejects) + misfits.true_count
    for row in sorted(reasons)[:MAX_SAMPLED]:
        rejects.append(Reject(records.locations.line(row), reasons[row], records.locations.raw(row)))
    first = min(rejects, default=None)
    first_reject = f"line {first.line}: {first.reason}" if first else ""
    return Survey(end, evidence, good, bad, first_reject, rejects=first_few(rejects))


def _repeating(rows: pa.RecordBatch, names: list[str], known: Evidence, rules: Rules) -> Iterator[str]:
    """Yield the columns that tell nothing new. A wide table has few rows in a batch, so like ones share a look."""
    groups = defaultdict(list)
    for name in names:
        facts = known.get(name, {})
        if facts.keys() & {Shape.INTEGER, Shape.POINT_DECIMAL} and fact.TEXT not in facts:
            field = rows.schema.field(name)
            groups[field.type, Origin.of(field), frozenset(facts) - {Shape.AMBIGUOUS_POINT}].append(name)
    for (_, origin, shown), group in groups.items():
        if len(group) > 1 and _all_repeat([rows[name] for name in group], origin, shown, rules):
            yield from group
        else:
            yield from (name for name in group if only_repeats(rows[name], origin, shown, rules))


def _all_repeat(columns: list[pa.Array], origin: Origin, shown: frozenset[str], rules: Rules) -> bool:
    values = pa.concat_arrays(columns).drop_null()
    if values.type == pa.string():
        return only_repeats(values, origin, shown, rules)
    return observe(values, origin, rules, lambda row: row).keys() <= shown


def _fit(
    values: pa.Array, origin: Origin, column: Column, seen: Facts, look: Callable[[], Facts], context: Context
) -> tuple[Facts, str | None, Converted]:
    """Find how values are spelled, the style to read them in and which do not fit, for a column of a given type."""
    rules = context.rules
    kind = rules.kind_read(column)
    told = rules.options.decimal_mark if kind in NUMBERS else rules.options.date_order
    converted = convert(values, origin, column, told, rules)
    if kind not in NUMBERS | DATETIMES or (
        converted.plain and _PLAIN_FACT[kind] in seen and Shape.COMMA_DECIMAL not in seen
    ):
        return {}, told, converted
    facts = look()
    try:
        style = style_for(kind, facts | seen, context)
    except AmbiguousValues:  # the rest of the file may settle it, so these are not counted as bad
        return facts, None, Converted(values)
    if not style and facts.keys() & {Shape.AMBIGUOUS_POINT, Shape.AMBIGUOUS_COMMA}:  # likewise
        return facts, None, Converted(values)
    return facts, style, converted if style == told else convert(values, origin, column, style, rules)
