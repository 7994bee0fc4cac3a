"""Takes a row group's entries out of the footer. Asked for a damaged one directly, pyarrow aborts the process.

Its reader raises instead, and looks at all entries of a row group before it reads a byte. So it is first tried on a
file that gives no bytes.
"""

import io
from contextlib import suppress
from typing import BinaryIO, NoReturn

import pyarrow.parquet as pq

from ladle.formats.parquet.pages import ColumnChunk


def column_chunks(file: BinaryIO, metadata: pq.FileMetaData, group: int) -> list[ColumnChunk]:
    """Return one for each leaf column. Damage raises OSError."""
    # With no buffer, it would read the first column before it looks at the second.
    probe = pq.ParquetFile(_Unreadable(file), metadata=metadata, pre_buffer=False, buffer_size=1)
    with suppress(_Read):
        next(probe.iter_batches(row_groups=[group], use_threads=False), None)
    entries = metadata.row_group(group)
    return [ColumnChunk(file, entries.column(number), leaf) for number, leaf in enumerate(metadata.schema)]


class _Read(Exception):
    """pyarrow has accepted the entries, and asks for their data."""


class _Unreadable(io.RawIOBase):
    """It tells only the file's size."""

    def __init__(self, file: BinaryIO) -> None:
        self._size = file.seek(0, io.SEEK_END)

    def read(self, size: int = -1) -> NoReturn:
        raise _Read

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._size

    def tell(self) -> int:
        return self._size

    def readable(self) -> bool:
        return True
