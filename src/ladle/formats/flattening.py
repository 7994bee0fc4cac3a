"""The rules of `--flatten`, for every format with nested objects: which are opened, and what their fields are named."""

from collections.abc import Sequence

from ladle.messages import Message, Option, Value, Way
from ladle.options import Options
from ladle.schema.convert import quoted
from ladle.schema.names import header_names, loosely

MAX_LEVELS = 10
"""The most keys in a path. An object below that stays JSON."""
KEEP_WHOLE = Message("keep an object as one column with ", Way("type"), " COL=json")

Path = Sequence[str]


class Flattening:
    def __init__(self, options: Options) -> None:
        as_json = (name for name, kind in options.type.items() if kind == "json")
        self._whole = set(map(loosely, (*as_json, *options.exclude)))
        self._whole |= {loosely(old) for old, new in options.rename.items() if loosely(new) in self._whole}

    def opens(self, path: Path) -> bool:
        """Return whether the fields of an object there become columns."""
        return len(path) < MAX_LEVELS and loosely(column_name(path)) not in self._whole


def column_name(path: Path) -> str:
    return header_names(["_".join(path)])[0]


def clash(first: Path, second: Path) -> Message:
    """Say that two paths give one name, and what to do. It continues “The record on line 7 …”."""
    one, other = (Value(quoted(".".join(path), 200)) for path in (first, second))
    return Message(
        Message("has the path ", one, ", to which ", Option("flatten"), " gives the same name as to ", other, ". "),
        "Rename one in the file, or keep its object as one column with ",
        Way("type", f"{column_name(max(first, second, key=len)[:-1])}=json"),
    )
