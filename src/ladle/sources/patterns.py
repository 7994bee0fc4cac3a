"""Which files a folder, a glob or an archive yields. A glob has one meaning on a disk and in a bucket."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from ladle.errors import SourceError
from ladle.formats import FORMATS
from ladle.sources.base import NothingMatched, Source

ANY_DEPTH = "**"
# These lists name the ignored files, not the data files: one with an odd name must not go missing in silence.
_ENDINGS = (
    "part partial filepart crdownload download opdownload aria2 tmp temp swp lock bak",  # being written, or set aside
    "md5 sha1 sha256 sha512 crc sig",
    "md rst pdf htm html doc docx png jpg jpeg gif svg",
    "py sh sql toml yaml yml ini lnk",
    r"(?:db|sqlite3?|duckdb)(?:-wal|-shm|-journal|\.wal|[-.]ladle.*)?",  # the destination may lie in the same folder
)
_FORMAT_SUFFIXES = {suffix for known in FORMATS.values() for suffix in known.suffixes}
_IGNORED_ENDINGS = [ending for ending in " ".join(_ENDINGS).split() if f".{ending}" not in _FORMAT_SUFFIXES]
_NOT_DATA = re.compile(
    "|".join(
        (
            r"\..*|~\$.*|.*~",  # hidden files, Office's locks, editors' backups
            r"_success|_metadata|_common_metadata|_(?:started|committed)_\d+|.*_\$folder\$",  # Spark and Hadoop
            r"(?:readme|licen[cs]e|copying|(?:md5|sha\d+)sums)(?:\.txt)?",
            rf".*\.(?:{'|'.join(_IGNORED_ENDINGS)})",
        )
    ),
    re.IGNORECASE | re.DOTALL,
)


def is_glob(text: str) -> bool:
    return any(mark in text for mark in "*?[")


def file_matches(name: str, pattern: str) -> bool:
    """Return whether the name matches. A wildcard skips ignored files unless it asks for them, as `*.tmp` does."""
    return name == pattern or (fnmatchcase(name, pattern) and (is_data_file(name) or not is_data_file(pattern)))


def folder_matches(name: str, pattern: str) -> bool:
    return name == pattern or (fnmatchcase(name, pattern) and is_data_folder(name))


def path_matches(parts: Sequence[str], patterns: Sequence[str]) -> bool:
    if not parts or not patterns:
        return False
    if len(parts) == 1:
        return all(pattern == ANY_DEPTH for pattern in patterns[:-1]) and file_matches(parts[0], patterns[-1])
    if patterns[0] == ANY_DEPTH:
        return path_matches(parts, patterns[1:]) or (is_data_folder(parts[0]) and path_matches(parts[1:], patterns))
    return folder_matches(parts[0], patterns[0]) and path_matches(parts[1:], patterns[1:])


def leads_to_matches(folders: Sequence[str], patterns: Sequence[str]) -> bool:
    """Return whether a file in these folders, or below them, could match."""
    if not folders or not patterns:
        return bool(patterns)
    if patterns[0] == ANY_DEPTH:
        is_deeper = is_data_folder(folders[0]) and leads_to_matches(folders[1:], patterns)
        return is_deeper or leads_to_matches(folders, patterns[1:])
    return folder_matches(folders[0], patterns[0]) and leads_to_matches(folders[1:], patterns[1:])


def listed(matches: Iterator[Source], nothing: NothingMatched) -> Iterator[Source]:
    source = None
    for source in matches:
        source.listed = True
        yield source
    if source is None:
        raise nothing


def nothing_in_folder(name: str) -> NothingMatched:
    return NothingMatched(
        f"{name} holds no data file. Check the name or, for the files in its subfolders, load '{name.rstrip('/')}/**'."
    )


def nothing_matches(name: str) -> NothingMatched:
    return NothingMatched(f"No data file matches {name}. Check the pattern; only ** looks into subfolders.")


def is_data_file(filename: str) -> bool:
    return not _NOT_DATA.fullmatch(filename)


def is_data_folder(name: str) -> bool:
    hidden = name.startswith(".") and name not in (".", "..")
    return not hidden and name not in ("__MACOSX", "_temporary", "_delta_log", "_spark_metadata")


def log_folder_of(path: str) -> str | None:
    """Return where the log would lie if this file were part of a Delta Lake table: above any `key=value` folders."""
    if not path.endswith(".parquet"):
        return None
    folders = path.split("/")[:-1]
    while folders and "=" in folders[-1]:
        folders.pop()
    return "/".join([*folders, "_delta_log/"])


def in_delta_table(name: str) -> SourceError:
    return SourceError(
        f"{name} belongs to a Delta Lake table, whose files also hold rows that were since changed or deleted."
        " Export the table as plain Parquet, or name its current files one by one."
    )
