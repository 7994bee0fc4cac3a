"""A program's rows and open files as sources. Each can be read only once, so it is copied to the spool first."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import IO, Any

import pyarrow as pa

from ladle.checkpoints import Position
from ladle.errors import BadFile, SourceError, UsageError
from ladle.formats.base import Records
from ladle.formats.flattening import Flattening
from ladle.messages import Option
from ladle.options import READING, USAGES, Options
from ladle.read.file import FileInput
from ladle.read.given import OpenFile, Rows
from ladle.read.input import Input, InputChunk
from ladle.schema.arrow_types import columns_of
from ladle.sources.base import Backend, OnSpool
from ladle.sources.local import LocalBackend
from ladle.sources.naming import unpacked_name
from ladle.sources.spool import Spooled
from ladle.sources.streams import BLOCK_BYTES

_FOR_ROWS = ("columns", "flatten")


def spool(given: Rows | OpenFile, options: Options, on_spool: OnSpool) -> Spooled:
    """Copy all of it to a file that has no name, and so goes with the process. The caller closes that."""
    backend, is_rows = LocalBackend(options.max_file, on_spool), isinstance(given, Rows)
    for name in options.given():
        is_for_files = USAGES[name].group == READING and name not in _FOR_ROWS
        if name in ("from_table", "order_by", "since") or (is_rows and is_for_files):
            raise UsageError(Option(name), f" is not for {'rows' if is_rows else 'an open file'}. Leave it out.")
    if isinstance(given, Rows):
        return SpooledRows(given, options, backend)
    return Spooled(given.name, unpacked_name(given.filename), _blocks(given, options), backend)


class SpooledRows(Spooled):
    def __init__(self, given: Rows, options: Options, backend: Backend) -> None:
        from ladle.read.row_lines import RowLines  # it imports Parquet's reader

        self.lines = RowLines(given.name, options.columns, Flattening(options) if options.flatten else None)
        super().__init__(given.name, "rows", self._text(given.rows), backend)

    def _text(self, rows: Iterable[Any]) -> Iterator[bytes]:
        yield from self.lines.blocks(rows)
        if not self.lines.count:
            yield b"[]"  # an empty file would be taken for a failed export


class RowsInput(FileInput):
    def __init__(
        self, source: SpooledRows, options: Options, resident_bytes: int, reading: Callable[[Input], None]
    ) -> None:
        options = replace(options, format="jsonl" if source.lines.count else "json", columns=())
        super().__init__(source, options, resident_bytes, reading)
        self._lines, self.declared = source.lines, source.lines.declared
        if not source.lines.count:
            self.layout.notes = [f"{source.name} has no rows."]
            self.declared = columns_of(source.lines.empty_schema)

    def chunks(self, start: Position, batch_bytes: int) -> Generator[InputChunk, None, None]:
        yield from map(self._typed, super().chunks(start, batch_bytes))

    def _typed(self, chunk: InputChunk) -> InputChunk:
        def parse() -> Records:
            records = chunk.parse()
            if not self._lines.count:
                no_values = dict.fromkeys(self._lines.empty_schema.names, pa.nulls(0, pa.string()))
                return replace(records, rows=pa.record_batch(no_values))
            return replace(records, rows=self._lines.restore(records.rows))

        return chunk._replace(parse=parse)


def _blocks(given: OpenFile, options: Options) -> Iterator[bytes]:
    """Yield the file's bytes from where it stands. A text file's are UTF-8."""
    read = partial(_read, given)
    if not (block := read()) and _is_past_its_start(given.file):
        raise UsageError(f"{given.name} is open at its end, so nothing is left to read. Call seek(0) on it first.")
    if isinstance(block, str) and options.encoding:
        raise UsageError(f'{given.name} is open as text. Open it with "rb", or leave out ', Option("encoding"), ".")
    while block:
        try:
            yield block.encode() if isinstance(block, str) else block
        except UnicodeError:
            raise _undecodable(given) from None
        block = read()
    # A response of urllib ends quietly when its connection breaks, and keeps the number of bytes that it was promised.
    if hasattr(raw := getattr(given.file, "buffer", given.file), "getheader") and getattr(raw, "length", None):
        raise SourceError(f"{given.name} broke off before its Content-Length. Fetch it again, or give ladle the URL.")


def _read(given: OpenFile) -> str | bytes:
    try:
        block = given.file.read(BLOCK_BYTES)
    except UnicodeError:
        raise _undecodable(given) from None
    except TypeError:
        kind = type(given.file).__name__
        raise UsageError(f"The source is a {kind}, whose read takes no size. Give an open file, or a URL.") from None
    except Exception as error:  # each library has its own for a stream that breaks off
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise SourceError(
            f"Cannot read {given.name}: {cause}. Check that it is whole, and open for reading."
        ) from error
    if not isinstance(block, str | bytes):
        raise SourceError(f"{given.name} is set not to wait for data, so its end cannot be told. Make it block.")
    return block


def _is_past_its_start(file: IO[Any]) -> bool:
    with suppress(AttributeError, OSError):
        return file.tell() > 0
    return False


def _undecodable(given: OpenFile) -> BadFile:
    return BadFile(f'{given.name} is not in the encoding that it was opened with. Name another, or open it with "rb".')
