"""Which of an archive's files a load takes. The rules are the same for zip and tar."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from ladle.errors import BadFile
from ladle.messages import Value, Way
from ladle.sources.naming import is_archive_name
from ladle.sources.patterns import is_data_file, is_data_folder

_MAX_SHOWN = 20


class Member(NamedTuple):
    path: str
    size: int
    entry: Any
    """Where the archive holds it, in the terms of the archive's own module."""

    @property
    def filename(self) -> str:
        return self._parts[-1]

    @property
    def shown(self) -> Value:
        return Value(repr(self.path))

    @property
    def is_data(self) -> bool:
        return is_data_file(self.filename) and all(map(is_data_folder, self._parts[:-1]))

    def has_name(self, wanted: str) -> bool:
        """Return whether `wanted` is its path, its file name, or a glob of either, in any letter case."""
        wanted, names = _plain(wanted).lower(), (_plain(self.path).lower(), self.filename.lower())
        return any(name == wanted or fnmatchcase(name, wanted) for name in names)

    @property
    def _parts(self) -> list[str]:
        return _plain(self.path).split("/")


def _plain(path: str) -> str:
    return path.replace("\\", "/").removeprefix("./")  # some Windows tools write backslashes


def matching(name: str, members: Sequence[Member], wanted: str | None) -> list[Member]:
    """Return the data files, or those that `wanted` names. Raise if there is none."""
    found = data = [member for member in members if member.is_data]
    if wanted:
        exact = [member for member in members if member.path == wanted]
        found = exact or [member for member in data if member.has_name(wanted)]
    if not found and len(data) == 1 and is_archive_name(data[0].filename):  # the wanted file may lie inside it
        return data
    if not members:
        raise BadFile(f"{name} is an archive with no file in it. Get a new copy of it.")
    if not found:
        raise _choose_one(name, "no data file", wanted, data or members)
    return found


def only_member(name: str, members: Sequence[Member], wanted: str | None) -> Member:
    if len(found := matching(name, members, wanted)) > 1:
        raise _choose_one(name, f"{len(found):,} data files", wanted, found)
    return found[0]


def _choose_one(name: str, amount: str, wanted: str | None, choices: Sequence[Member]) -> BadFile:
    paths = tuple(member.path for member in choices[:_MAX_SHOWN])
    more = f" and {len(choices) - _MAX_SHOWN:,} more" if len(choices) > _MAX_SHOWN else ""
    named = f" named {wanted!r}" if wanted else ""
    shown = Value(", ".join(map(repr, paths)), paths)
    return BadFile(f"{name} holds {amount}{named}. Choose one with ", Way("member"), ": ", shown, f"{more}.")
