"""What a file's name says: its place among other files, and the columns that its folders give it."""

import os
import re
from collections.abc import Iterator
from itertools import count
from pathlib import PurePosixPath
from urllib.parse import unquote

_ARCHIVES, _COMPRESSIONS = "zip|tar|tgz|tbz2?|txz|tzst", "gz|gzip|bgz|zst|zstd|bz2|bzip2|xz"
PACKED_ENDINGS = re.compile(rf"(?<=.)(?:\.(?:{_COMPRESSIONS}|{_ARCHIVES}))+\Z", re.IGNORECASE)
_ARCHIVE_ENDINGS = re.compile(rf"\.(?:{_ARCHIVES})(?:\.(?:{_COMPRESSIONS}))*\Z", re.IGNORECASE)
NOTE_SUFFIX = ".reason.txt"
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"

Partition = tuple[tuple[str, str | None], ...]
"""The `key=value` folders that a file lies in, from the outside in."""


def natural_order(name: str) -> tuple[list[str | int], str]:
    """Return a sort key that puts `day-9` before `day-10`."""
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], name


def unpacked_name(name: str) -> str:
    return PACKED_ENDINGS.sub("", name)


def split_name(filename: str) -> tuple[str, str]:
    """Return the stem and the suffix of the innermost file: `Orders` and `.csv` for `Orders.CSV.GZ`."""
    inner = PurePosixPath(unpacked_name(filename))
    return inner.stem, inner.suffix.lower()


def is_archive_name(name: str) -> bool:
    return bool(_ARCHIVE_ENDINGS.search(name))


def base_name(name: str) -> str:
    """Return the name without its folders and its compression: `orders.csv` for `/in/orders.csv.gz`."""
    return unpacked_name(_parts(name)[-1])


def numbered_names(filename: str) -> Iterator[str]:
    """Yield the names to try in a folder that may hold one already: `a.csv.gz`, `a-2.csv.gz` and so on."""
    yield filename
    stem, dot, endings = filename.partition(".")
    for number in count(2):
        yield f"{stem}-{number}{dot}{endings}"


def series_of(name: str) -> str:
    """Return what one sender's files have in common: the base name without its digits."""
    return re.sub(r"[0-9]+", "", base_name(name))


def partition_of(name: str, listing: str) -> Partition:
    named = {unquote(key): value for key, value in (each.split("=", 1) for each in partition_folders(name, listing))}
    return tuple((key, None if value in ("", _HIVE_NULL) else unquote(value)) for key, value in named.items())


def partition_folders(name: str, listing: str) -> list[str]:
    """Return the file's `key=value` folders below the last plain folder of `listing`, which found it."""
    given, folders = _parts(listing), _parts(name)[:-1]
    root = next((at for at, pair in enumerate(zip(given, folders, strict=False)) if pair[0] != pair[1]), len(given))
    return [folder for folder in folders[root:] if folder.find("=") > 0]


def _parts(name: str) -> list[str]:
    return name.replace(os.sep, "/").split("/")
