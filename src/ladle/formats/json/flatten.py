"""Turns the members of nested objects into members of their record, each keyed by its path."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from ladle.formats.flattening import KEEP_WHOLE, Flattening
from ladle.formats.json.syntax import PastLimit
from ladle.options import Options
from ladle.schema.names import MAX_COLUMNS

STEP = "\ud800"
"""Stands between the keys of a path. It is half of a character, which no key holds."""
_BRACE = ord("{")

Members = Mapping[str, Any]


class Flattener:
    def __init__(self, options: Options) -> None:
        rules = Flattening(options)
        self.opens = lru_cache(MAX_COLUMNS)(lambda path: rules.opens(path.split(STEP)))

    def leaves(self, members: Members, split: Callable[[bytes], Members]) -> dict[str, bytes]:
        """Return the values by path. `split` gives an object's members. An object with none counts as null."""
        flat: dict[str, bytes] = {}
        self._add(flat, members, split, "")
        return flat

    def _add(self, flat: dict[str, bytes], members: Members, split: Callable[[bytes], Members], prefix: str) -> None:
        for key, raw in members.items():
            path, value = prefix + key, bytes(raw)
            if value[0] != _BRACE or not self.opens(path):
                flat[path] = value
            elif inner := split(value):
                self._add(flat, inner, split, path + STEP)
            else:
                flat[path] = b"null"
        if len(flat) > MAX_COLUMNS:
            raise PastLimit(
                f"has over {MAX_COLUMNS:,} paths, the most columns that ladle reads. To load it, ", KEEP_WHOLE
            )
