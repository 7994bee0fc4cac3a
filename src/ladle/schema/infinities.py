"""Infinite dates and timestamps. Arrow holds each as its type's extreme, as PostgreSQL and DuckDB do."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from ladle.schema.cells import bounds

INFINITIES = ("infinity", "-infinity")
DIGITS_OF_A_SECOND = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_MAX_DAYS = 11_000_000
"""Days from 1970. Arrow cannot format dates much further away."""


def read_infinities(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    """Return the type's extremes for the words that they stand for, and null for all else."""
    return pa.array([_most(kind), -_most(kind)], kind).take(pc.index_in(pc.ascii_lower(texts), pa.array(INFINITIES)))


def has_far_dates(values: pa.Array) -> bool:
    """Return whether the values are dates or timestamps of which Arrow cannot format some, as an infinite one."""
    kind = values.type
    if not (pa.types.is_timestamp(kind) or pa.types.is_date32(kind)):
        return False
    per_day = 1 if pa.types.is_date32(kind) else 86_400 * 10 ** DIGITS_OF_A_SECOND[kind.unit]
    furthest = max(map(abs, bounds(values.view(_ticks(kind)))))
    return bool(furthest > _MAX_DAYS * per_day or furthest >= _most(kind))


def spell_dates(values: pa.Array, spell: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Return the word for each infinite value, and what `spell` makes of the others."""
    if not has_far_dates(values):
        return spell(values)
    ticks, most = values.view(_ticks(values.type)), _most(values.type)
    words = pc.if_else(pc.equal(ticks, most), "infinity", pc.if_else(pc.less_equal(ticks, -most), "-infinity", None))
    finite = pc.if_else(words.is_valid(), None, ticks).view(values.type)
    if has_far_dates(finite):
        raise ValueError("it has a date that is over 30,000 years away")
    return pc.coalesce(words, spell(finite))


def _ticks(kind: pa.DataType) -> pa.DataType:
    return pa.int32() if pa.types.is_date32(kind) else pa.int64()


def _most(kind: pa.DataType) -> int:
    return int(2 ** (kind.bit_width - 1) - 1)
