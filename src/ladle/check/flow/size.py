"""An estimate of how large a value can get, with the reason for it."""

from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ladle.check.flow.trace import Ref
from ladle.check.library import Dialect
from ladle.check.tree import Node, brief


class Level(IntEnum):
    BOUNDED = 0
    LIKELY = 1  # there is a sign of a bound, but no proof
    UNKNOWN = 2  # nothing shows a bound, and the trail was lost
    OPEN = 3  # whoever calls decides, and nothing on the way objects
    UNBOUNDED = 4


class Reach(IntEnum):
    """Who can make a value grow."""

    PARENT = 0  # the children of one row
    STORED = 1  # the data of a tenant, or of the whole system
    OUTSIDE = 2  # one request, file or reply


Form = Literal["loaded", "lazy", "stream"]


class Size(Struct, frozen=True):
    level: Level
    why: str  # the bound, or what the value grows with, or where the trail was lost
    origin: Node | None = None
    most: float | None = None
    reach: Reach = Reach.STORED
    form: Form = "loaded"
    unit: str = "rows"
    is_certain: bool = True
    is_lost: bool = False
    is_external: bool = False  # the trail ends at a call of code that is not at hand
    is_by_key: bool = False  # the rows of a query that has one for each key in a list
    is_passed_down: bool = False  # the limit is one that the callers give, so `if limit:` around it holds
    dialect: Dialect | None = None  # for the rows of a query
    table: str = ""  # or whatever else names the items
    loaded_at: Node | None = None

    def loaded(self, place: Node) -> "Size":
        return self if self.form == "loaded" else replace(self, form="loaded", loaded_at=place)

    def capped(self, why: str, most: float | None = None) -> "Size":
        return replace(self, level=Level.BOUNDED, why=why, most=most)

    def likely(self, why: str) -> "Size":
        return self if self.level == Level.BOUNDED else replace(self, level=Level.LIKELY, why=why, is_lost=False)

    def unproven(self, why: str) -> "Size":
        return self if self.level <= Level.LIKELY else replace(self, level=Level.UNKNOWN, why=why, is_lost=False)

    def held_to(self, most: int) -> "Size":
        """Return the size, as unbounded if its bound is too high to help."""
        is_too_high = self.most and self.most > most
        return Size(Level.UNBOUNDED, f"a list of up to {self.most:,.0f} items", self.origin) if is_too_high else self

    def in_chunks(self) -> "Size":
        return replace(self, unit="chunks", most=None)

    def seen_from(self, place: Node) -> str:
        """Return `why`, with the origin's file and line if that is not at `place`."""
        origin = self.origin
        if not origin or self.level == Level.BOUNDED or place.contains(origin) or origin.contains(place):
            return self.why
        file = "line " if origin.module.path == place.module.path else f"{origin.module.path}:"
        return f"{self.why} ({file}{origin.line})"


SizeOf = Callable[[Ref], Size]
NOTHING = Size(Level.BOUNDED, "it is empty", most=0)


def bounded(why: str, most: float | None = None) -> Size:
    return Size(Level.BOUNDED, why, most=most)


def likely(why: str, origin: Node | None = None) -> Size:
    return Size(Level.LIKELY, why, origin)


def unknown(node: Node) -> Size:
    return Size(Level.UNKNOWN, f"nothing shows how large {brief(node)} can be", node, is_lost=True)


def worst(sizes: Iterable[Size]) -> Size:
    """Return the size of a value that may be any of these."""
    found: Size | None = None
    limited: dict[Node | None, Size] = {}
    for size in sizes:
        if size.level == Level.BOUNDED and size.form == "lazy":
            limited[size.origin] = size
        if found is None or _rank(size) > _rank(found):
            found = size
        if found.level == Level.UNBOUNDED and found.form == "loaded":
            break
    if found and found.form == "lazy" and (cap := limited.get(found.origin)):
        return cap if cap.is_passed_down else found.unproven("the query is limited on some paths only")
    return found or NOTHING


def _rank(size: Size) -> tuple[int, bool, int, float]:
    return size.level, size.form == "lazy", size.reach, 0.5 if size.most is None else size.most
