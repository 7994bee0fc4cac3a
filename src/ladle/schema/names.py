"""Column names: kept as the file has them, and changed only as far as a table needs."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence

MAX_COLUMNS = 2000
"""SQLite's limit, and above that of every other database but one."""


def fold(name: str) -> str:
    """Return the name with its case folded. Two names that fold alike are the same column."""
    return unicodedata.normalize("NFC", name).casefold()


def loosely(name: str) -> str:
    """Return a form in which `Order ID` equals `order_id`, for use where no closer name matches."""
    return re.sub(r"[\s_-]+", "_", fold(name).strip())


def header_names(cells: Sequence[str | None]) -> list[str]:
    """Return a distinct, non-empty name for each cell of a header."""
    tidy = [" ".join((cell or "").replace("\0", " ").split()) for cell in cells]
    return distinct(name or f"column_{number}" for number, name in enumerate(tidy, 1))


def distinct(names: Iterable[str]) -> list[str]:
    """Number repeated names, without taking a name that a later column already has."""
    wanted = list(names)
    reserved, taken, result = set(map(fold, wanted)), set(), []
    for name in wanted:
        if fold(name) in taken:
            numbered = (f"{name}_{number}" for number in range(2, len(wanted) + 2))
            name = next(other for other in numbered if fold(other) not in reserved and fold(other) not in taken)
        taken.add(fold(name))
        result.append(name)
    return result


def shorten(name: str, max_bytes: int) -> str:
    """Shorten a name, always in the same way, with a hash that keeps similar long names apart."""
    encoded = name.encode()
    if len(encoded) <= max_bytes:
        return name
    tag = hashlib.sha256(fold(name).encode()).hexdigest()[:6]
    return f"{encoded[: max_bytes - len(tag) - 1].decode(errors='ignore')}_{tag}"
