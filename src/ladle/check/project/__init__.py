"""The code under review. Files are parsed on demand, and the most recently used are cached."""

import codecs
import os
import re
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from functools import cached_property
from io import FileIO
from pathlib import Path

from ladle.check.project.files import SUFFIXES, is_test
from ladle.check.project.imports import Imports, index_importers
from ladle.check.project.schema import Schema
from ladle.check.settings import Settings
from ladle.check.syntax import parse
from ladle.check.tree import Module
from ladle.units import MB, format_size

MAX_FILE_BYTES = 1 * MB
# Of source, whose trees take about twenty times as much: what stays from one file's review to the next, and the most
# that one review may hold.
_KEPT_BYTES, _MAX_PARSED_BYTES = 10 * MB, 14 * MB
_MINIFIED_LINE = 500
_FLASK_CAP = re.compile(rb"(?m)^[^#\n]*?\b(MAX_CONTENT_LENGTH)['\"\]]* *[=:] *+(?!None|0\b)")
_IN_CONFIG = re.compile(rb"\.config(\[|\.\w+\((?:[^()]|\([^()]*\))*+)['\"]?\Z")


class Unreadable(Exception):
    """A file cannot be reviewed. The message says why."""


class Project:
    def __init__(self, root: Path, paths: Sequence[str], settings: Settings) -> None:
        self.root, self.paths, self.settings = root, paths, settings
        self.imports = Imports(paths, self.peek)
        self._parsed: OrderedDict[str, Module] = OrderedDict()
        self._parsed_bytes = 0

    def read(self, path: str) -> bytes:
        try:
            with FileIO(f"{self.root}/{path}") as file:  # a search opens thousands, and pathlib would triple its time
                return file.read(min(os.fstat(file.fileno()).st_size, MAX_FILE_BYTES + 1))
        except OSError as error:
            raise Unreadable(f"it cannot be opened ({error.strerror})") from None

    def peek(self, path: str) -> bytes:
        """Return the file's content, or nothing if it cannot be read."""
        try:
            return self.read(path)
        except Unreadable:
            return b""

    def module(self, path: str) -> Module:
        if path in self._parsed:
            self._parsed.move_to_end(path)
            return self._parsed[path]
        source = self.read(path)
        if len(source) > MAX_FILE_BYTES:
            raise Unreadable(f"it is larger than {format_size(MAX_FILE_BYTES)}")
        if source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise Unreadable("it is saved as UTF-16, not UTF-8")
        if path.endswith("js") and len(source) > _MINIFIED_LINE * (source.count(b"\n") + 1):
            raise Unreadable("it is minified")
        try:
            module = self._parsed[path] = parse(path, source.removeprefix(codecs.BOM_UTF8))
        except RecursionError:
            raise Unreadable("it is nested too deeply") from None
        self._parsed_bytes += len(module.source)
        while self._parsed_bytes > _MAX_PARSED_BYTES:
            self._forget_oldest()
        return module

    def trim(self) -> None:
        """Shrink the cache of parsed files. No node may be in use, because the evicted trees are taken apart."""
        while self._parsed_bytes > _KEPT_BYTES:
            self._forget_oldest().release()

    def _forget_oldest(self) -> Module:
        _, module = self._parsed.popitem(last=False)
        self._parsed_bytes -= len(module.source)
        return module

    def try_module(self, path: str | None) -> Module | None:
        """Return the parsed file, or None if it cannot be read."""
        try:
            return self.module(path) if path else None
        except Unreadable:
            return None

    def importers(self, *names: str) -> list[str]:
        return sorted({path for name in names for path in self._importers.get(name.encode(), ())})

    @cached_property
    def _importers(self) -> dict[bytes, list[str]]:
        return index_importers(self.sources(), self.peek)

    @cached_property
    def schema(self) -> Schema:
        paths = (path for path in self.paths if not path.endswith(("sx", ".json")) and not is_test(path))
        return Schema(paths, self.peek)

    @cached_property
    def flask_caps(self) -> list[tuple[str, bool]]:
        """The files that cap Flask's request bodies, each with whether it does so in `config`. Those come first."""
        texts = ((path, self.peek(path)) for path in self.sources() if path.endswith(".py"))
        caps = ((path, cap) for path, text in texts if b"MAX_CONTENT" in text for cap in _FLASK_CAP.finditer(text))
        found = {(path, bool(_IN_CONFIG.search(cap.string[: cap.start(1)][-2000:]))) for path, cap in caps}
        return sorted(found, key=lambda one: (not one[1], one[0]))

    def sources(self) -> Iterator[str]:
        return (path for path in self.paths if path.endswith(SUFFIXES) and not is_test(path))
