"""The parts of an SFTP URL. A path starts with `/`, or with `/~/` for the user's home."""

from dataclasses import dataclass, field
from urllib.parse import unquote

from ladle.errors import UsageError
from ladle.sources import public_name

_HOME = "/~/"


@dataclass(frozen=True)
class Login:
    shown: str
    """The URL up to its path, without the password."""
    host: str
    port: int | None
    user: str | None
    """This and the port come from ~/.ssh/config where the URL has none."""
    password: str | None = field(repr=False)

    def name_of(self, path: str) -> str:
        """Return the file's URL as text that a database takes, even if its bytes are not UTF-8."""
        return self.shown + path.encode(errors="surrogateescape").decode(errors="backslashreplace")

    def reaches(self, other: "Login") -> bool:
        """Return whether the other is the same server, with the same user or none."""
        is_same_server = (self.host.lower(), self.port or 22) == (other.host.lower(), other.port or 22)
        return is_same_server and other.user in (None, self.user)


def split_url(url: str) -> tuple[Login, str]:
    public, _, path = public_name(url).partition("://")[2].partition("/")
    login, _, place = url.partition("://")[2].partition("/")[0].rpartition("@")
    user, colon, password = login.partition(":")
    host, _, port = place.rpartition(":") if ":" in place.rpartition("]")[2] else (place, "", "")
    if not host or host.startswith("-") or (port and not (port.isdecimal() and 0 < int(port) < 2**16)):
        raise UsageError(f"{public_name(url)} names no server. Write it as sftp://USER@HOST:PORT/PATH.")
    secret = unquote(password) if colon else None
    found = Login(f"sftp://{public}", host.strip("[]"), int(port) if port else None, unquote(user) or None, secret)
    return found, _HOME if path == "~" else f"/{path}"


def as_sent(path: str) -> bytes:
    own = f"./{path.removeprefix(_HOME)}" if path.startswith(_HOME) else path
    return own.encode(errors="surrogateescape")
