"""The spellings that a type may name, as in `date:%Y%m%d`. They are checked here; `schema/` reads values by them."""

import re
from functools import lru_cache

from ladle.errors import UsageError
from ladle.messages import Option, Way

MONEY, PERCENT, EPOCH, EPOCH_MS = "money", "percent", "epoch", "epoch-ms"
_DATETIMES = ("date", "timestamp", "timestamptz")
_DIRECTIVES = "aAbBdfGHIjmMpSuUVwWyYzZ%"
_SHORTHANDS = {
    **{f"%-{letter}": f"%{letter}" for letter in "dHIjmMS"},
    "%c": "%a %b %d %H:%M:%S %Y",
    "%D": "%m/%d/%y",
    "%e": "%d",
    "%F": "%Y-%m-%d",
    "%R": "%H:%M",
    "%T": "%H:%M:%S",
    "%x": "%m/%d/%y",
    "%X": "%H:%M:%S",
}
_SAME_FIELD = {"Yy": "year", "mbB": "month", "HI": "hour", "UWV": "week"}
_NEEDS = {
    "d": "mbB",
    "I": "p",
    "p": "I",
    "M": "HI",
    "S": "M",
    "f": "S",
    "G": "V",
    "V": "G",
    "U": "Yy",
    "W": "Yy",
    "j": "Yy",
}
"""Without one of these beside it, strptime ignores a directive or makes up the rest."""
_MAX_PATTERN_LENGTH = 100


def split_type(word: str) -> tuple[str, str]:
    """Return the base type and the spelling, which may be empty."""
    base, _, spelling = word.partition(":")
    return base, spelling if "%" in spelling else spelling.lower()


@lru_cache(maxsize=256)
def tokens_of(pattern: str) -> tuple[str, ...]:
    """Return a pattern's directives and the runs of text between them, with shorthands such as %F written out."""
    written_out = re.sub("%-?.", lambda found: _SHORTHANDS.get(found[0], found[0]), pattern.strip())
    return tuple(re.findall(r"(?s)%.?|[^%]+", written_out))


def check_type(column: str, word: str, timezone: str | None) -> None:
    """Raise `UsageError` if the type names a spelling that is unknown, or that could not read a value exactly."""
    base, spelling = split_type(word)
    given = Option("type", f"{column}={word}")
    if fault := ":" in word and _fault(base, spelling):
        raise UsageError(given, f" {fault}.")
    if "%z" in tokens_of(spelling) and (base == "date" or (base == "timestamp" and not timezone)):
        zoned = Way("type", f"{column}=timestamptz:{spelling}")
        raise UsageError(given, f" reads an offset, which a {base} cannot keep. Give ", zoned, ".")


def _fault(base: str, spelling: str) -> str:
    if base == "decimal":
        return "" if spelling in (MONEY, PERCENT) else f"names no spelling of a decimal. Write {MONEY} or {PERCENT}"
    if base not in _DATETIMES:
        return f"has a spelling, which only decimal, {', '.join(_DATETIMES[:-1])} and {_DATETIMES[-1]} take"
    if spelling in (EPOCH, EPOCH_MS):
        return ""
    if "%" not in spelling or len(spelling) > _MAX_PATTERN_LENGTH:
        return f"names no spelling of a {base}. Write {EPOCH}, {EPOCH_MS} or a pattern of strptime, such as %d/%m/%Y"
    return _pattern_fault([token[1:] for token in tokens_of(spelling) if token[0] == "%" and token != "%%"])


def _pattern_fault(letters: list[str]) -> str:
    for letter in letters:
        if not letter or letter not in _DIRECTIVES:
            return f"has %{letter}, which is no directive. Those are {_listed(_DIRECTIVES, ' ')}"
        if letters.count(letter) > 1:
            return f"has %{letter} twice. Leave one out"
        if letter in _NEEDS and not set(_NEEDS[letter]) & set(letters):
            return f"has %{letter}, which needs {_listed(_NEEDS[letter], ' or ')} beside it"
    for same, field in _SAME_FIELD.items():
        if len(set(same) & set(letters)) > 1:
            return f"has the {field} twice. Leave one out"
    if set("UWV") & set(letters) and not set("aAuw") & set(letters):
        return "has a week but no weekday. Add %a, %A, %u or %w"
    return "" if set("YyG") & set(letters) else "has no year. Add %Y or %y, or load the column as text"


def _listed(letters: str, between: str) -> str:
    return between.join(f"%{letter}" for letter in letters)
