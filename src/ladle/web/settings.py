"""The server's settings. Importing this needs none of the web's libraries."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from ladle.errors import UsageError
from ladle.runs import MAX_WAITING

MAX_AT_ONCE = 100
"""Each upload holds up to a megabyte of buffers."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    max_upload: int
    max_spool: int
    max_at_once: int
    max_waiting: int
    timeout: float

    def __post_init__(self) -> None:
        ceilings = {"max_at_once": MAX_AT_ONCE, "max_waiting": MAX_WAITING}
        for name, value in asdict(self).items():
            if not 0 < value <= ceilings.get(name, value):
                most = f" and at most {ceilings[name]:,}" if name in ceilings else ""
                raise UsageError(f"--{name.replace('_', '-')} must be above 0{most}.")


@dataclass(frozen=True)
class Settings:
    flows_file: str | None
    """As it was given. Without one, the server looks for the usual file until that is there."""
    host: str
    port: int
    allowed_hosts: Sequence[str]
    needs_token: bool
    limits: Limits

    def __post_init__(self) -> None:
        if not 0 <= self.port < 2**16:
            raise UsageError(f"--port takes a number from 0 to 65535, not {self.port}.")
        if any(character in name for name in self.allowed_hosts for character in ":/*"):
            raise UsageError("--allow-host takes one whole name, such as ladle.example.org, with no scheme or port.")
