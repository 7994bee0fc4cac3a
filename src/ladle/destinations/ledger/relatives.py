"""Finds the loads that may be about the same content as a file, for many files with one search."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from ladle.checkpoints import Checkpoint, Status, digest_of
from ladle.destinations.ledger import BEGUN, HAS_ROWS, Ledger
from ladle.destinations.ledger.format import FORMAT
from ladle.destinations.ledger.store import NEWEST_OF_FEW, marks

_MAX_RELATED = 100
_LIVE = "route <> 'group' and status in ('open', 'finished', 'undoing', 'undone')"
_ENDED = (Status.ABANDONED, Status.REPLACED)


class Traces(NamedTuple):
    """What the ledger may know a file by."""

    head: str
    source: str
    name: str
    size: int | None


class Relatives(NamedTuple):
    serial: int
    """The next one for the file's head. A checkpoint that another load makes after the search collides with it."""
    loads: Sequence[Checkpoint]
    """Those of its head, path or size, and any that has left rows half loaded. Ended ones lack their samples."""
    namesakes: Sequence[Checkpoint]
    """The latest and the largest load of its name."""


class _Search(NamedTuple):
    column: str
    condition: str
    order: str = NEWEST_OF_FEW
    limit: int = _MAX_RELATED


def find_relatives(ledger: Ledger, files: Sequence[Traces], settings: str) -> Iterator[Relatives]:
    """Yield each file's relatives. `settings` is the digest of the options that the files are read with."""
    # Many small files share their sizes by chance. A copy has the same head too, unless it was read in another way.
    read_otherwise = f"""(format < {FORMAT} or detail not like '%"settings": "{settings}"%')"""
    serials = _Search("head", "true", "serial desc", 1)
    related = [
        _Search("head", _LIVE),
        _Search("place", _LIVE),
        _Search("size", f"{_LIVE} and {read_otherwise}" if len(files) > 1 else _LIVE),
        _Search("route", "status = 'open'"),
    ]
    named = [
        _Search("name", f"{BEGUN} and {HAS_ROWS}", limit=1),
        _Search("name", f"{BEGUN} and {HAS_ROWS}", "written desc", 1),
        _Search("place", f"{BEGUN} and {HAS_ROWS} and name is null", limit=1),  # the first release kept no name
    ]
    keys = [
        {
            "head": file.head,
            "place": digest_of(file.source),
            "name": file.name,
            "size": file.size or -1,
            "route": "direct",
        }
        for file in files
    ]
    found = _search(ledger, [serials, *related, *named], keys)

    def ids(searches: Sequence[_Search], key: dict[str, Any]) -> list[str]:
        return list(dict.fromkeys(id_ for search in searches for id_, _ in found[search, key[search.column]]))

    loads = ledger.find_all(chain.from_iterable(ids(related, key) for key in keys), sampled=False)
    namesakes = ledger.find_all(chain.from_iterable(ids(named, key) for key in keys), sampled=True)
    for key in keys:  # another load may have ended one of them meanwhile
        yield Relatives(
            max((serial for _, serial in found[serials, key["head"]]), default=0) + 1,
            [load for load in islice(loads, len(ids(related, key))) if load and load.status not in _ENDED],
            [load for load in islice(namesakes, len(ids(named, key))) if load],
        )


def _search(
    ledger: Ledger, searches: Sequence[_Search], keys: Sequence[dict[str, Any]]
) -> dict[tuple[_Search, Any], list[tuple[str, int]]]:
    """Return the ids and serials that each search finds for each value of its column, in the search's order."""
    columns, selects, values = list(keys[0]), [], list[Any]()
    for way, (column, condition, order, limit) in enumerate(searches):
        sought = {key[column] for key in keys}
        listed = f"{way} as way, standing, id, serial, {', '.join(columns)}"
        selects.append(ledger.ranked(listed, f"{column} in ({marks(sought)}) and {condition}", column, order, limit))
        values += [ledger.target, *sought]
    found = defaultdict(list)
    for way, _, id_, serial, *own in ledger.connection.query(f"{' union all '.join(selects)} order by 1, 2", values):
        search = searches[way]
        # ladle: ignore[unbounded-accumulator] each search has a limit
        found[search, own[columns.index(search.column)]].append((id_, serial))
    return found
