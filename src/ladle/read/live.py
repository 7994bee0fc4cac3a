"""An input that has no fixed content, and is known by its name: a table, or the pages of an API."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property

from ladle.checkpoints import Checkpoint, Match, Position, Status, digest_of
from ladle.options import Options
from ladle.read.input import Head, Input, LiveSource

ENDED = "ended"
"""The state of a position after which nothing can ever come."""


class LiveInput(Input):
    """It matches a load as LONGER if it can continue from there, and as SAME if it then has nothing more."""

    is_live = True

    def __init__(
        self, source: LiveSource, options: Options, resident_bytes: int, reading: Callable[[Input], None]
    ) -> None:
        super().__init__(source, options, resident_bytes)
        self._reading = reading

    @cached_property
    def head(self) -> Head:
        return Head(digest_of("live", self.name), False, 0)

    @abstractmethod
    def match_unfinished(self, load: Checkpoint) -> Match: ...

    @abstractmethod
    def match_finished(self, load: Checkpoint) -> Match: ...

    def compare(self, loads: Sequence[Checkpoint]) -> list[tuple[Checkpoint, Match]]:
        own = [load for load in loads if load.head == self.head.digest]
        matches = {load.id: self.match_unfinished(load) for load in own if load.status is Status.OPEN}
        finished, options = finished_in_turn(own), self._options
        if finished and not (options.is_whole or options.again):
            begun = [load.start for load in own if matches.get(load.id) is Match.LONGER and load.has_progress]
            is_continued = finished[0].position in begun
            latest = Match.LONGER if is_continued else self.match_finished(finished[0])
            before = Match.DIFFERENT if latest is Match.DIFFERENT else Match.LONGER
            matches |= {load.id: latest if load is finished[0] else before for load in finished}
        return [(_surveyed_anew(load), matches.get(load.id, Match.DIFFERENT)) for load in loads]

    def has_more(self, position: Position, batch_bytes: int) -> bool:
        with closing(self.chunks(position, batch_bytes)) as chunks:
            return any(chunk.end.offset > position.offset for chunk in chunks)


def finished_in_turn(loads: Iterable[Checkpoint]) -> list[Checkpoint]:
    """Return the latest finished load and those that it continued, newest first.

    A first load that took no row does not count, since the options or the table may have been fixed since.
    """
    found = []
    for load in sorted(loads, key=lambda load: load.serial, reverse=True):
        if load.status is Status.FINISHED and (load.start.cursor.state or not load.is_all_rejected):
            found.append(load)
            if not load.start.cursor.state:
                break
    return found


def _surveyed_anew(load: Checkpoint) -> Checkpoint:
    """Take the version from a load whose survey may have stopped it, since the source may have been fixed."""
    may_have_stopped = load.survey.bad_records or (load.survey.done and not load.has_progress)
    return replace(load, version="") if load.status is Status.OPEN and may_have_stopped else load
