"""What ladle knows of libraries and of the words in names. The facts are in the TOML files beside this one."""

import re
import tomllib
from collections import defaultdict
from collections.abc import KeysView
from dataclasses import dataclass, field
from fnmatch import translate
from functools import cached_property, lru_cache
from importlib.resources import files
from itertools import product
from typing import Any, Generic, TypeVar

from ladle.check.tree import Language

_SHORT, _REMEMBERED_WORDS = 60, 4096
_WORD_BORDER = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|-")


@dataclass(frozen=True)
class Api:
    """Calls that play one role. javascript.toml says what each field means for each role."""

    library: str
    names: str
    kind: str = ""
    argument: int | None = None
    keyword: str = ""
    limits: list[str] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)
    most_arguments: int | None = None
    is_property: bool = False

    @cached_property
    def patterns(self) -> list[str]:
        """The globs in `names`, with each {a,b} expanded."""
        choices = ([part.split(",") for part in re.split(r"[{}]", name)] for name in self.names.split())
        return ["".join(parts) for choice in choices for parts in product(*choice)]

    @cached_property
    def matcher(self) -> re.Pattern[str]:
        return re.compile("|".join(map(translate, self.patterns)))


@dataclass(frozen=True)
class Dialect(Api):
    """A way to write queries. `names` starts one; queries.toml explains the rest."""

    filters: list[str] = field(default_factory=list)
    keeps: list[str] = field(default_factory=list)
    loads: list[str] = field(default_factory=list)
    single: list[str] = field(default_factory=list)
    firsts: list[str] = field(default_factory=list)
    may_load: list[str] = field(default_factory=list)
    streams: list[str] = field(default_factory=list)
    voids: list[str] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    is_buffered: bool = False
    fix: str = ""

    @cached_property
    def methods(self) -> frozenset[str]:
        ends = self.loads + self.may_load + self.single + self.firsts + self.streams
        return frozenset(self.filters + self.keeps + self.limits + ends)


A = TypeVar("A", bound=Api)


class Catalogue(Generic[A]):
    """The entries of one role, found by the last name of a call."""

    def __init__(self, entries: list[A]) -> None:
        self.entries, self.ending_in = entries, lru_cache(_REMEMBERED_WORDS)(self._ending_in)
        self._exact: dict[str, list[A]] = defaultdict(list)
        self._endings: list[tuple[str, A]] = []
        for entry in entries:
            for last in {pattern.rpartition(".")[2] for pattern in entry.patterns}:
                if last.startswith("*"):
                    self._endings.append((last[1:], entry))
                else:
                    self._exact[last].append(entry)

    def _ending_in(self, word: str) -> list[A]:
        return self._exact.get(word, []) + [entry for ending, entry in self._endings if word.endswith(ending)]

    def among(self, words: KeysView[str]) -> list[str]:
        """Return the words that some entry ends in."""
        endings = tuple(ending for ending, _ in self._endings)
        by_ending = [word for word in words if word.endswith(endings)] if endings else []
        return sorted(words & self._exact.keys()) + by_ending

    @cached_property
    def has_properties(self) -> bool:
        return any(entry.is_property for entry in self.entries)


@lru_cache(maxsize=8)
def _table(name: str) -> dict[str, Any]:
    # ladle: ignore[whole-read] the tables are a part of this package
    return tomllib.loads((files(__name__) / f"{name}.toml").read_text(encoding="utf-8"))


@lru_cache(maxsize=64)
def catalogue(language: Language, role: str) -> Catalogue[Api]:
    return Catalogue([Api(**entry) for entry in _table(language).get(role, [])])


@lru_cache(maxsize=2)
def dialects(language: Language) -> Catalogue[Dialect]:
    entries: list[dict[str, Any]] = []
    for entry in _table("queries")[language]:
        first = next((earlier for earlier in entries if earlier["library"] == entry["library"]), {})
        entries.append(entry if "fix" in entry else first | {"is_property": False} | entry)
    return Catalogue([Dialect(**entry) for entry in entries])


def dialect_of(language: Language, library: str) -> Dialect:
    return next(dialect for dialect in dialects(language).entries if dialect.library == library)


@lru_cache(maxsize=2)
def query_methods(language: Language) -> frozenset[str]:
    return frozenset(method for dialect in dialects(language).entries for method in dialect.methods)


@lru_cache(maxsize=64)
def listed(group: str) -> frozenset[str]:
    """Return a group of names from the [exact] table of words.toml."""
    return frozenset(_table("words")["exact"][group].split())


def has_word(meaning: str, text: str) -> bool:
    """Return whether a name or a phrase has a word from the [meaning] table of words.toml, in any spelling style."""
    return _has_word(meaning, text) if len(text) <= _SHORT else _has_word.__wrapped__(meaning, text)


@lru_cache(maxsize=50_000)
def _has_word(meaning: str, text: str) -> bool:
    return bool(_meaning(meaning).search(snake_case(text)))


def snake_case(text: str) -> str:
    return text.replace("-", "_") if text.islower() else _WORD_BORDER.sub("_", text).lower()


@lru_cache(maxsize=64)
def _meaning(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{'|'.join(_table('words')['meaning'][name].split())})(?:e?s)?(?![a-z])")
