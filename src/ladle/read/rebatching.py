"""Cuts typed chunks into batches of so many rows, each with the place after it."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import pyarrow as pa

from ladle.checkpoints import Position
from ladle.errors import TooManyRejects
from ladle.formats.base import Reject
from ladle.messages import Way
from ladle.read.converter import Batch
from ladle.read.cursor import Place
from ladle.read.survey import described_reject

_LINE = attrgetter("line")


class Limits(NamedTuple):
    rows: int
    bytes: int
    """A batch that has passed this ends with its chunk, whatever its rows."""
    rejects: int
    """In the whole file."""


class Cut(NamedTuple):
    values: pa.RecordBatch
    rejects: list[Reject]
    place: Place


def cut(
    source: str,
    chunks: Iterable[Batch],
    place: Place,
    limits: Limits,
    position_before: Callable[[int], Position] | None = None,
) -> Iterator[Cut]:
    """Yield what follows `place`, from the chunks that follow its start. They need not be those that it was cut in."""
    parts, rejects, rows, size = list[pa.RecordBatch](), list[Reject](), 0, 0

    def finished(given: int) -> Cut:
        nonlocal place, parts, rejects, rows, size
        place = place._replace(rows=given, rejected=place.rejected + len(rejects))
        batch = Cut(parts[0] if len(parts) == 1 else pa.concat_batches(parts), rejects, place)
        parts, rejects, rows, size = [], [], 0, 0
        return batch

    to_skip = place.rows
    for chunk in chunks:
        values, waiting = chunk.values, sorted((each for each in chunk.rejects if each.line >= place.line), key=_LINE)
        if place.rejected + len(rejects) + len(waiting) > limits.rejects:
            raise _too_many(source, limits.rejects, waiting[0] if waiting else None)
        at = min(to_skip, len(values))
        to_skip -= at
        while (stop := at + limits.rows - rows) < len(values):
            parts.append(values[at:stop])
            if waiting:  # finding a line takes time
                place = place._replace(line=max(place.line, chunk.reject(stop, "").line))
                above = bisect_left(waiting, place.line, key=_LINE)
                rejects += waiting[:above]
                del waiting[:above]
            at = given = stop
            if position_before:  # a table may gain or lose rows before this one
                line = _line_of(chunk, stop)
                place = place._replace(start=position_before(line))
                given -= bisect_left(range(stop), line, key=partial(_line_of, chunk))
            yield finished(given)
        if at < len(values) or not parts:
            parts.append(values[at:])
        rejects += waiting
        rows += len(values) - at
        size += values[at:].nbytes + sum(len(reject.raw) + len(reject.reason) for reject in waiting)
        place = place._replace(start=chunk.end.body or chunk.end)  # a footer moves when its file grows
        if rows == limits.rows or size > limits.bytes:
            yield finished(to_skip)
    if rows or rejects:
        yield finished(to_skip)


def _line_of(chunk: Batch, row: int) -> int:
    return chunk.locations.line(row if chunk.origins is None else chunk.origins[row].as_py())


def _too_many(source: str, limit: int, example: Reject | None) -> TooManyRejects:
    one = (" One is on ", described_reject(f"line {example.line}: {example.reason}"), ".") if example else ()
    return TooManyRejects(
        f"{source} has more than {limit:,} rejects.",
        *one,
        " To continue from the last cursor, raise ",
        Way("max_rejects"),
        ".",
    )
