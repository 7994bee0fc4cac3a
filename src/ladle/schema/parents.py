"""A null where flattened JSON has an object elsewhere stands for that object's columns, and is no column itself."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from ladle.options import Options
from ladle.schema.columns import Column
from ladle.schema.evidence import Evidence
from ladle.schema.names import loosely


def without_null_parents(
    evidence: Evidence, existing: Sequence[Column], declared: Iterable[str], options: Options
) -> Evidence:
    """Leave out each column with no value whose name starts others, unless the table, source or an option names it.

    The table's columns below it take its place, so that an upsert sets them to NULL.
    """
    stored = {loosely(column.name): column.name for column in existing if not column.generated}
    stored |= {loosely(old): old for old, new in options.rename.items() if loosely(new) in stored}
    named = {*stored, *map(loosely, (*declared, *options.exclude, *options.rename, *options.type))}
    given = set(map(loosely, evidence))
    names, result = sorted(given | stored.keys()), dict(evidence)
    for name, facts in evidence.items():
        if not facts and loosely(name) not in named and (children := list(_starting(f"{loosely(name)}_", names))):
            del result[name]
            result |= {stored[child]: {} for child in children if child not in given}
    return result


def _starting(prefix: str, names: Sequence[str]) -> Iterator[str]:
    return takewhile(lambda name: name.startswith(prefix), names[bisect_left(names, prefix) :])
