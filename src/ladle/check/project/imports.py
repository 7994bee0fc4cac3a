"""Resolve imports to files, and find the files that import a name."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache

from ladle.check.syntax import parse
from ladle.check.tree import Constant, Module, Pair

Reader = Callable[[str], bytes]
_ENDINGS = ("", ".ts", ".tsx", ".js", ".jsx", ".mjs", ".mts", ".cjs", ".cts", "/index.ts", "/index.tsx", "/index.js")
_MAX_EXTENDS = 4
_REMEMBERED = 20_000
_PYTHON_IMPORT = re.compile(rb"import (\([^)]*\)|[^\n]*)")
_SCRIPT_IMPORT = re.compile(rb"import(?: \* as \w+ from |\()['\"][^'\"]*|import [^'\"(;]{1,2000}")
_REQUIRE = re.compile(rb"require\(['\"][^'\"]*")
_IDENTIFIER = re.compile(rb"[\w-]+")


class Imports:
    def __init__(self, paths: Iterable[str], read: Reader) -> None:
        self._paths, self._read = frozenset(paths), read
        self._aliases: dict[str, list[tuple[str, str]]] = {}
        self.resolve = lru_cache(_REMEMBERED)(self._resolve)
        self.has_text = lru_cache(_REMEMBERED)(self._has_text)

    def _has_text(self, path: str, text: str) -> bool:
        return text.encode() in self._read(path)

    def may_export(self, barrel: Module, name: str) -> list[str]:
        """Return the files that the barrel exports whole and that mention the name, or else those that are barrels."""
        paths = [path for source in barrel.reexports if (path := self.resolve(barrel.path, source))]
        barrels = (path for path in paths if self.has_text(path, "export *") or self.has_text(path, "import *"))
        return [path for path in paths if self.has_text(path, name)] or list(barrels)

    def _resolve(self, importer: str, source: str) -> str | None:
        candidates = self._python(importer, source) if importer.endswith(".py") else self._script(importer, source)
        return next((path for path in candidates if path in self._paths), None)

    def _python(self, importer: str, source: str) -> Iterator[str]:
        folders = _folders(importer)
        if dots := len(source) - len(source.lstrip(".")):
            roots = folders[dots - 1 : dots]
        else:
            roots = [folder for folder in folders if f"{folder}__init__.py" not in self._paths] + ["src/", ""]
        for root in roots:
            stem = posixpath.normpath(root + source.lstrip(".").replace(".", "/"))
            yield from (f"{stem}.py", f"{stem}/__init__.py".removeprefix("./"))

    def _script(self, importer: str, source: str) -> Iterator[str]:
        for stem in self._stems(importer, source):
            stem = posixpath.normpath(stem)
            for bare in (stem, re.sub(r"\.[cm]?jsx?$", "", stem)):  # TypeScript imports x.ts as "./x.js"
                yield from (path for ending in _ENDINGS if not (path := bare + ending).endswith(".json"))

    def _stems(self, importer: str, source: str) -> Iterator[str]:
        folders = _folders(importer)
        if source.startswith("."):
            yield folders[0] + source
            return
        configs = (f"{folder}{kind}config.json" for folder in folders for kind in ("ts", "js"))
        if config := next((path for path in configs if path in self._paths), None):
            if config not in self._aliases:
                self._aliases[config] = list(self._read_aliases(config, _MAX_EXTENDS))
            for pattern, target in self._aliases[config]:
                if source == pattern or (pattern.endswith("*") and source.startswith(pattern[:-1])):
                    yield target.replace("*", source[len(pattern) - 1 :])
        parts = source.split("/")
        depth = 2 if source.startswith("@") else 1
        if (package := self._packages.get("/".join(parts[:depth]))) is not None:
            yield from (f"{package}{inner}{'/'.join(parts[depth:]) or 'index'}" for inner in ("", "src/"))

    def _read_aliases(self, config: str, extends_left: int) -> Iterator[tuple[str, str]]:
        pairs, folder = self._pairs(config), _folders(config)[0]
        base = f"{folder}{_first_text(pairs['baseUrl'])}/" if "baseUrl" in pairs else folder
        for alias in pairs["paths"].value.find(Pair) if "paths" in pairs else ():
            yield alias.key, base + _first_text(alias)
        if "baseUrl" in pairs:
            yield "*", f"{base}*"
        if "extends" in pairs and extends_left:
            parent = posixpath.normpath(folder + _first_text(pairs["extends"]))
            if parent in self._paths:
                yield from self._read_aliases(parent, extends_left - 1)

    def _pairs(self, path: str) -> dict[str, Pair]:
        """Return a manifest's first pair for each key, at any depth. It is parsed as JavaScript, to allow comments."""
        module = parse("manifest.js", b"(" + self._read(path) + b"\n)")
        return {pair.key: pair for pair in reversed(module.all(Pair))}

    @cached_property
    def _packages(self) -> dict[str, str]:
        manifests = sorted(path for path in self._paths if posixpath.basename(path) == "package.json")
        names = ((re.search(rb'"name"\s*:\s*"([^"]+)"', self._read(path)), path) for path in manifests)
        return {name[1].decode(errors="replace"): _folders(path)[0] for name, path in names if name}


def index_importers(paths: Iterable[str], read: Reader) -> dict[bytes, list[str]]:
    """Return the files by each word of their imports. This is a text search, so callers must confirm a hit."""
    index = defaultdict(list)
    for path in paths:
        source, patterns = read(path), [_PYTHON_IMPORT] if path.endswith(".py") else [_SCRIPT_IMPORT, _REQUIRE]
        clauses = [clause for pattern in patterns for clause in pattern.findall(source)]
        for word in set(_IDENTIFIER.findall(b" ".join(clauses))):
            index[word].append(path)
    return dict(index)


def _folders(path: str) -> list[str]:
    """Return the file's folders from its own up to the root, each with a trailing slash."""
    return [path[: slash.end()] for slash in re.finditer("^|/", path)][::-1]


def _first_text(pair: Pair) -> str:
    return next((node.value for node in pair.value.find(Constant) if isinstance(node.value, str)), "")
