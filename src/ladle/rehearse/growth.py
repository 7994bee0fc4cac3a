"""The user's file, grown to any size in the same format and compression."""

import io
import shutil
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO, Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile

from ladle.destinations.file.compression import OPENERS
from ladle.errors import BadFile, UsageError
from ladle.formats import FORMATS, open_reader, resolve
from ladle.formats.base import Reader
from ladle.formats.growth import Copier, as_bytes, chunks_of
from ladle.formats.growth.keys import choose_keys
from ladle.options import Options
from ladle.read.file import expected_names
from ladle.schema.names import loosely
from ladle.sources.content import Content
from ladle.units import KB


class Sample:
    """A file to grow. `keys` are the table's, in its own names; `unique` are file columns that the user named."""

    def __init__(
        self,
        content: Content,
        options: Options,
        folder: Path,
        keys: Iterable[Iterable[str]],
        unique: Sequence[str],
        table_columns: Sequence[str] = (),
    ) -> None:
        self.content = content
        with closing(open_reader(content, options, expected_names(table_columns, options))) as reader:
            if not (copier := FORMATS[reader.name].copier):
                others = ", ".join(name for name, known in FORMATS.items() if known.copier)
                raise UsageError(f"A {reader.name} file cannot be grown for a rehearsal. Use one of {others}.")
            columns = _first_rows(content, reader)
            for name in unique:
                if loosely(name) not in map(loosely, columns):
                    raise UsageError(f"--unique {name} is no column of {content.name}. It has {', '.join(columns)}.")
            in_the_file = {loosely(new): old for old, new in options.rename.items()}
            declared = [[in_the_file.get(loosely(name), name) for name in key] for key in keys]
            declared += [[name] for name in unique]
            self.copier: Copier[Any] = resolve(copier)(content, reader, choose_keys(columns, declared), folder)

    def likely_bytes(self, times: int) -> int:
        """Estimate the grown file's size on disk. A small file's own size is mostly overhead, which does not repeat."""
        stored = self.content.source.size or 0
        return stored + times * min(stored, self.copier.data_bytes)

    def write(self, times: int, path: Path) -> None:
        members = [member.path for member in self.content.source.members]
        with path.open("wb") as file:
            if times == 1 and not members:  # still a copy: a program may move or change what it is given
                with self.content.source.open() as original:
                    shutil.copyfileobj(original, file)
                return
            with _packed(file, self.content.packing, iter(members), path.parent) as out:
                self.copier.write(times, out)
        self.content.source.check_unchanged()


def _first_rows(content: Content, reader: Reader) -> dict[str, list[bytes]]:
    for chunk in chunks_of(content, reader):
        if len(rows := chunk.parse().rows):
            return {name: as_bytes(column) for name, column in zip(rows.column_names, rows.columns, strict=True)}
    raise BadFile(f"{content.name} has no rows to copy. Rehearse with a file that has some.")


class _Unseekable(io.RawIOBase):
    """Hides `seek`, which compressors offer but cannot do backwards."""

    def __init__(self, out: Any) -> None:
        self._out = out

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._out.write(data)
        return len(data)


@contextmanager
def _packed(out: BinaryIO, layers: Sequence[str], members: Iterator[str], folder: Path) -> Iterator[BinaryIO]:
    """Yield a stream that writes to `out` through the layers of packing, named from the outside in."""
    with ExitStack() as stack:
        for layer in layers:
            if layer == "zip":
                archive = stack.enter_context(ZipFile(out, "w", ZIP_DEFLATED, compresslevel=1))
                writer = stack.enter_context(archive.open(next(members), "w", force_zip64=True))
            elif layer == "tar":
                writer = stack.enter_context(_tar_member(out, next(members), folder))
            else:
                writer = stack.enter_context(OPENERS[layer](out, "wb"))
            out = stack.enter_context(io.BufferedWriter(_Unseekable(writer), 256 * KB))
        yield out


@contextmanager
def _tar_member(out: BinaryIO, name: str, folder: Path) -> Iterator[IO[bytes]]:
    """A tar gives a member's size before its bytes, so these wait in a file."""
    with tempfile.TemporaryFile(dir=folder) as spool:
        yield spool
        member = tarfile.TarInfo(name)
        member.size = spool.tell()
        spool.seek(0)
        with tarfile.open(fileobj=out, mode="w|") as archive:
            archive.addfile(member, spool)
