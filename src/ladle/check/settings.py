"""The `[check]` table of ladle.toml."""

import tomllib
from pathlib import Path

import msgspec

from ladle.errors import UsageError
from ladle.units import MB, format_size

FILE_NAME = "ladle.toml"
_MAX_BYTES = 1 * MB


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    exclude: tuple[str, ...] = ()
    bounded_helpers: tuple[str, ...] = ()
    capped_hosts: tuple[str, ...] = ()
    disable: tuple[str, ...] = ()
    baseline: str = "ladle-baseline.json"
    fail_on: str = "P3"


def read_settings(root: Path) -> Settings:
    path = root / FILE_NAME
    if not path.is_file():
        return Settings()
    if path.stat().st_size > _MAX_BYTES:
        raise UsageError(f"{path} is larger than {format_size(_MAX_BYTES)}. Is it the right file?")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("check", {})
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read: {error}. Fix the file and run again.") from None
    try:
        named = {key.replace("-", "_"): value for key, value in msgspec.convert(table, dict[str, object]).items()}
        return msgspec.convert(named, Settings)
    except msgspec.ValidationError as error:
        known = ", ".join(Settings.__struct_fields__)
        advice = f'Its settings are {known}. The last two take text, and the others a list such as ["a", "b"].'
        raise UsageError(f"{path}: [check] is wrong. {str(error).replace('$.', '')}. {advice}") from None
