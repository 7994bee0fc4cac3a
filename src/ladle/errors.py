"""Expected failures. Each message names the place, the cause and the next step, and holds no secret."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from ladle.messages import Message, Part, Surface, Text, Way

if TYPE_CHECKING:
    from ladle.report import Summary


class LadleError(Exception):
    """The base of every failure that ladle expects."""

    summary: "Summary | None" = None
    """The outcome of each file, if the load got through all of them."""

    def __init__(self, *parts: Part) -> None:
        super().__init__(Text(*parts))
        self.message, self._surface = Message(*parts), Surface.TERMINAL

    def __str__(self) -> str:
        return self.message.worded(self._surface)

    def reword(self, surface: Surface) -> Self:
        """Make `str(error)` name options as that surface has them."""
        self._surface, self.args = surface, (Text(self.message, surface=surface),)
        return self

    @property
    def values(self) -> list[str]:
        """The parts of the message that may hold a row's values."""
        return self.message.values

    @property
    def ways(self) -> list[Way]:
        """The options that would let the load continue."""
        return self.message.ways


class UsageError(LadleError):
    """The arguments or options are wrong, whatever the data."""


class SourceError(LadleError):
    """A source cannot be reached or read."""


class BadFile(SourceError):
    """The content is damaged, ambiguous or past a limit. Among many files, the others still load."""


class Ambiguous(BadFile):
    """A column's values can be read in more than one way, and an option has to settle it."""


class TooManyRejects(BadFile):
    """The file has more than `max_rejects`. With a higher limit, the load continues where it stopped."""

    source, count = "", 0
    """The file, and how many rejects it has at least."""
    rejects: Sequence[tuple[int, str, str]] = ()
    """The line, reason and text of some that were not stored."""

    def of(self, source: str, count: int, rejects: Sequence[tuple[int, str, str]]) -> Self:
        self.source, self.count, self.rejects = source, count, rejects
        return self


class Oversize(SourceError):
    """The file is larger than `max_file`. Among many files, it is skipped with this reason."""


class DestinationError(LadleError):
    """The database cannot be reached or will not take the load, for a reason that is not in the rows."""


class Forbidden(DestinationError):
    """The database's user lacks a permission."""


class ConnectionLost(DestinationError):
    """The connection broke, or the database undid the transaction. A new attempt may succeed."""


class LostRace(ConnectionLost):
    """Another load changed this one's checkpoint first. A new attempt reads it again."""


class TableChanged(ConnectionLost):
    """The table was altered, emptied or made anew under the load. A new attempt plans for it as it is now."""


class Refused(LadleError):
    """To continue could lose or repeat rows, so someone has to decide."""


class MixedInput(Refused):
    """The files of one load are different tables."""


class Stopped(LadleError):
    """The load was asked to stop, and did so between two batches."""
