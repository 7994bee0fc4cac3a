"""Opens a compressed stream, to write it or to read it back."""

import bz2
import lzma
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

from isal import igzip

from ladle.sources.compression import zstd_module


def _open_xz(file: BinaryIO, mode: str) -> Any:
    return lzma.open(file, mode, preset=1 if "w" in mode else None)  # the usual preset is ten times slower


OPENERS: Mapping[str, Callable[[BinaryIO, str], Any]] = {
    "gzip": igzip.open,
    "bzip2": bz2.open,
    "xz": _open_xz,
    "zstd": zstd_module().open,
}
"""Closing such a stream leaves the file open."""
