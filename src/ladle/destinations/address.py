"""Where a load goes. A URL is taken apart here and nowhere else, so that no parser's message can echo a password."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from ladle.errors import UsageError

SCHEMES = {"postgresql": "postgres", "postgres": "postgres", "mysql": "mysql", "mariadb": "mysql"}
SUFFIXES = {".db": "sqlite", ".sqlite": "sqlite", ".sqlite3": "sqlite", ".db3": "sqlite", ".duckdb": "duckdb"}
_FORMS = "Name a database file (.db, .sqlite, .duckdb), or a postgresql:// or mysql:// URL."
# People paste passwords as they are, so one may hold any character: it ends at the last @ before the host.
_WITH_PORT = re.compile(r"(?:[^:@/?]*@)?[\w.-]*:\d{1,5}/[\w.-]*\?(?:user|password|ssl\w*|options|application_name)=")
_URL = re.compile(
    r"(?:(?P<user>[^:@/?]*(?:@[^:@/?]*)?)(?::(?P<password>.*?))?@)?"
    r"(?P<host>\[[^\]]*\]|[^:@/?]*)(?::(?P<port>\d{1,5}))?(?:/(?P<database>[^@?]*))?(?:\?(?P<query>\w+=.*))?",
    re.DOTALL,
)


@dataclass(frozen=True)
class Address:
    kind: str
    shown: str
    """For messages and for storing: with no password and no query."""
    path: Path | None = None
    settings: dict[str, str] = field(default_factory=dict, repr=False)
    """user, password, host, port and database, where the URL has them, and the parameters of its query."""

    @property
    def is_file(self) -> bool:
        return self.path is not None

    @property
    def has_password(self) -> bool:
        return any("password" in name and value for name, value in self.settings.items())

    def check_table(self, table: str | None) -> None:
        """Only in a file is a table named after its source."""
        if not table and not self.is_file:
            raise UsageError(f"Name the table in {self.shown} with --table.")

    @classmethod
    def parse(cls, dest: str) -> "Address":
        scheme, is_url, rest = dest.partition("://")
        if not is_url:
            return cls._file(dest)
        scheme = scheme.lower().partition("+")[0]  # as SQLAlchemy writes them: postgresql+psycopg
        if scheme == "sqlite" and rest.startswith("/"):
            return cls("sqlite", str(path := Path(rest[1:]).absolute()), path)
        if scheme not in SCHEMES:
            raise UsageError(f"The destination is of a kind that ladle does not know. {_FORMS}")
        if plain := _WITH_PORT.match(rest):  # an @ in its query does not make the port a password
            rest = plain[0] + rest[plain.end() :].replace("@", "%40")
        if not (found := _URL.fullmatch(rest)):
            raise UsageError(f"The destination's URL is not of the form {scheme}://user:password@host:port/database.")
        parts = {name: text for name, text in found.groupdict().items() if text}
        query = dict(parse_qsl(parts.pop("query", "").replace("+", "%2B")))
        user, port = f"{found['user']}@" if found["user"] else "", f":{found['port']}" if found["port"] else ""
        shown = f"{scheme}://{user}{found['host']}{port}/{found['database'] or ''}"
        settings = {name: _unquoted(text.strip("[]") if name == "host" else text) for name, text in parts.items()}
        return cls(SCHEMES[scheme], shown, settings=settings | query)

    @classmethod
    def _file(cls, dest: str) -> "Address":
        path = Path(dest).expanduser().absolute()
        if not (kind := SUFFIXES.get(path.suffix.lower())):
            named = "The destination" if re.search(r"[@=]", dest) else dest  # it may be a mistyped URL
            raise UsageError(f"{named} is not a destination. {_FORMS}")
        return cls(kind, str(path), path)


def _unquoted(text: str) -> str:
    """Text with a % that starts no escape was never encoded."""
    if re.search(r"%(?![\da-fA-F]{2})|%00", text):
        return text
    try:
        return unquote(text, errors="strict")
    except UnicodeDecodeError:
        return text
