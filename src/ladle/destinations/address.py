"""Where a load goes. A URL is taken apart here and nowhere else, so that no parser's message can echo a password."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from xxhash import xxh64_hexdigest

from ladle.bounded import read_file
from ladle.destinations import COMPRESSIONS, DESTINATIONS, SINK_CLASS
from ladle.destinations.sink import Sink
from ladle.errors import UsageError
from ladle.home import home
from ladle.messages import Way
from ladle.units import KB

SCHEMES = {scheme: kind for kind, entry in DESTINATIONS.items() for scheme in entry.schemes}
_SUFFIXES = {suffix: kind for kind, entry in DESTINATIONS.items() for suffix in entry.suffixes}
_DATABASE_SUFFIXES = [suffix for suffix, kind in _SUFFIXES.items() if not DESTINATIONS[kind].is_output]
_FORMS = (
    f"Name a database file ({', '.join(_DATABASE_SUFFIXES)}), a URL ({'://, '.join(SCHEMES)}://), or a file to write "
    f"(.parquet, or .jsonl with or without {', '.join(COMPRESSIONS)})."
)
_PUBLIC = re.compile(
    r"user|host|hostaddr|port|database|dbname|service|passfile|options|charset|unix.socket|replication|requirepeer"
    r"|connect.timeout|tcp_user_timeout|keepalives(_idle|_interval|_count)?|client_encoding|(fallback_)?application_name"
    r"|target_session_attrs|load_balance_hosts|channel_binding|require_auth|(min|max)_protocol_version"
    r"|ssl.?(mode|ca|cert|key)|ssl(certmode|rootcert|crl|crldir|sni|negotiation|compression)"
    r"|ssl_(min|max)_protocol_version|gss(encmode|lib|delegation)|krbsrvname|oauth_(issuer|client_id|scope)"
)
"""The settings that hold no secret. Any other may be a password under a mistyped name."""
_SECRET_WORDS = r"(?i:pass|pw|secret|token)"
_HOST = re.compile(r"(\[[^\]]*\]|[^:@/?,=]*)(?::(\d{1,5}))?")
_HOSTS = rf"{_HOST.pattern}(?:,{_HOST.pattern})*"
# People paste passwords as they are, so one may hold any character: it ends at the last @ before the host.
_URL = re.compile(
    r"(?:(?P<user>[^:@/?=]*(?:@[^:@/?=]*)?)(?::(?P<password>.*?))?@)?"
    rf"(?P<hosts>{_HOSTS})(?:/(?P<database>[^@?=]*))?(?:\?(?P<query>[\w-]+=.*))?",
    re.DOTALL,
)
# With a port and an @ in its query, a URL could also be read as user:password@host.
_UP_TO_QUERY = rf"{_HOSTS}(?:/[\w.-]*)?\?"
_WITH_PORT = re.compile(
    rf"[^:@/?]*@{_UP_TO_QUERY}[\w-]+="
    rf"|{_UP_TO_QUERY}(?:(?:{_PUBLIC.pattern}|\w*{_SECRET_WORDS}\w*)=|[\w-]+=(?=[^/]*$))"
)


@dataclass(frozen=True)
class Address:
    kind: str
    shown: str
    """For messages and for storing: with no password and no query."""
    path: Path | None = None
    """The local database that has the ledger."""
    settings: dict[str, str] = field(default_factory=dict, repr=False)
    """user, password, host, port and database, where the URL has them, and the parameters of its query."""
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """The parts of the URL that are, or may be, a password."""
    sink: Sink | None = None
    """The user's own destination."""
    output: Path | None = None
    """The file to write, with links followed."""

    @property
    def is_file(self) -> bool:
        return self.path is not None

    @property
    def has_password(self) -> bool:
        return bool(self.secrets)

    def check_table(self, table: str | None) -> None:
        """Raise if the table's name is missing or reserved. Only in a file is a table named after its source."""
        if not table and not self.is_file:
            raise UsageError(f"Name the table in {self.shown} with ", Way("table"), ".")
        if table and self.kind == "sqlite" and table.lower().startswith("sqlite_"):
            reserved = f"{table!r} cannot be a table's name: those that start with sqlite_ are SQLite's own."
            raise UsageError(reserved, " Give another with ", Way("table"), ".")

    @classmethod
    def parse(cls, dest: str) -> "Address":
        scheme, is_url, rest = dest.partition("://")
        if not is_url:
            return cls._named_sink(dest) if SINK_CLASS.fullmatch(dest) else cls._file(dest)
        scheme = scheme.lower().partition("+")[0]  # as SQLAlchemy writes them: postgresql+psycopg
        if scheme == "sqlite" and rest.startswith("/"):
            return cls("sqlite", str(path := Path(rest[1:]).absolute()), path)
        if scheme not in SCHEMES:
            raise UsageError(f"The destination is of a kind that ladle does not know. {_FORMS}")
        if plain := _WITH_PORT.match(rest):  # an @ in its query does not make the port a password
            rest = plain[0] + rest[plain.end() :].replace("@", "%40")
        if not (found := _URL.fullmatch(rest)):
            raise UsageError(f"The destination's URL is not of the form {scheme}://user:password@host:port/database.")
        query = parse_qsl((found["query"] or "").replace("+", "%2B"))
        user = f"{found['user']}@" if found["user"] else ""
        shown = f"{scheme}://{user}{found['hosts']}/{found['database'] or ''}"
        hosts, ports = zip(*(_HOST.findall(host)[0] for host in found["hosts"].split(",")), strict=True)
        parts = {
            **{name: found[name] for name in ("user", "password", "database")},
            "host": ",".join(host.strip("[]") for host in hosts),
            "port": ",".join(ports) if any(ports) else "",
        }
        settings = {name: _unquoted(text) for name, text in parts.items() if text}
        # What follows a bare & may be the rest of a password.
        strays = [part for part in (found["query"] or "").split("&") if part and "=" not in part]
        secrets = [value for name, value in (*settings.items(), *query) if _may_be_secret(name, value)]
        return cls(SCHEMES[scheme], shown, settings=settings | dict(query), secrets=(*secrets, *strays))

    @classmethod
    def _named_sink(cls, dest: str) -> "Address":
        """Return it without the sink. Only a load runs the user's code, and it leaves a pointer to the state."""
        named = str(Path(dest).expanduser().absolute())
        try:
            return cls("sink", named, sink_state(read_file(sink_pointer(named), KB).decode()))
        except OSError:
            return cls("sink", named, sink_state(""))

    @classmethod
    def _file(cls, dest: str) -> "Address":
        path = Path(dest).expanduser().absolute()
        if not (kind := _SUFFIXES.get("".join(path.suffixes[-2:]).lower()) or _SUFFIXES.get(path.suffix.lower())):
            named = "The destination" if re.search(r"[@=]", dest) else dest  # it may be a mistyped URL
            forms = "Name a sink with its class, as in crm.py:Contacts." if path.suffix == ".py" else _FORMS
            raise UsageError(f"{named} is not a destination. {forms}")
        if DESTINATIONS[kind].is_output:
            output = Path(os.path.realpath(path))
            return cls(kind, str(path), output.parent / f".{output.name}.ladle" / "ledger.db", output=output)
        return cls(kind, str(path), path)


def sink_state(name: str) -> Path:
    """Return the ledger of the sink with that name. The digest keeps Crm from crm where file names have no case."""
    return home("sinks") / f"{name}-{xxh64_hexdigest(name.encode())[:8]}.db"


def sink_pointer(named: str) -> Path:
    """Return the file that holds the name which that FILE.py:CLASS had in its last load."""
    return home("sinks") / f"{xxh64_hexdigest(os.fsencode(os.path.realpath(named)))}.name"


def _may_be_secret(name: str, value: str) -> bool:
    if name == "options":
        return bool(re.search(_SECRET_WORDS, value))
    return not _PUBLIC.fullmatch(name) or "=" in value  # as in sslmode=require;password=...


def _unquoted(text: str) -> str:
    """Decode %-escapes, unless a % that starts none shows that the text was never encoded."""
    if re.search(r"%(?![\da-fA-F]{2})|%00", text):
        return text
    try:
        return unquote(text, errors="strict")
    except UnicodeDecodeError:
        return text
