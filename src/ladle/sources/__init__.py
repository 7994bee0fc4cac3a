"""From a name to bytes: the table of schemes, and which part of a name may be shown. It imports no backend."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ladle.errors import UsageError
from ladle.messages import Way
from ladle.sources.base import Incomplete, NothingMatched, Source, sha256_of

__all__ = ["Incomplete", "NothingMatched", "Source", "sha256_of"]


class Scheme(NamedTuple):
    backend: str
    """Its `Backend` class as `module:name` below this package, imported only when a name needs it."""
    can_list: bool = False
    """A URL may be a folder or a glob, which a flow can watch."""
    library: str | None = None
    """A module that it needs, which comes with the extra of the scheme's name."""
    login_advice: str | None = None
    """How to log in, if its URLs take no user, password or query."""
    is_file_server: bool = False
    """Its files are written in place and can be moved, as on a disk. Each user has others, so the user is shown."""


LOCAL, STDIN = "", "-"
_AWS_LOGIN = (
    "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE;"
    " for a store other than Amazon's, AWS_ENDPOINT_URL too."
)
SCHEMES = {
    LOCAL: Scheme("local:LocalBackend"),
    STDIN: Scheme("local:LocalBackend"),
    "http": Scheme("http:HttpBackend"),
    "https": Scheme("http:HttpBackend"),
    "s3": Scheme("s3:S3Backend", can_list=True, library="botocore", login_advice=_AWS_LOGIN),
    "sftp": Scheme("sftp:SftpBackend", can_list=True, library="asyncssh", is_file_server=True),
}
URL_SCHEMES = [scheme for scheme in SCHEMES if scheme not in (LOCAL, STDIN)]
URL_SCHEMES_IN_WORDS = f"{', '.join(URL_SCHEMES[:-1])} or {URL_SCHEMES[-1]}"

_HIDDEN = "..."
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)
_HOST = r"(?:[^/?#]*@)?(?P<host>(?:\[[0-9a-f:.]+\]|[^/?#@:\[\]]*)(?::\d+)?)"
_URL = re.compile(rf"{_HOST}(?P<path>/[^?#]*)?(?:[?#].*)?", re.IGNORECASE | re.DOTALL)
# In a glob, `#` is a plain character and `?` a wildcard, unless it starts something like a query.
_GLOB_URL = re.compile(rf"{_HOST}(?P<path>/.*?)?(?:\?[\w-]+=.*)?", re.IGNORECASE | re.DOTALL)
_PASSWORD_LIKE_A_PORT = re.compile(r"[^/@]*:\d+/.*@[^/]*/", re.DOTALL)


def scheme_of(name: str) -> str:
    """Return LOCAL, STDIN, or a URL's scheme in lower case, which need not be in the table."""
    if found := _SCHEME.match(name):
        return found[1].lower()
    return STDIN if name == STDIN else LOCAL


def is_url(name: str) -> bool:
    """Return whether the name is a URL, even one whose scheme is unknown or still a `${VARIABLE}`."""
    return "://" in name


def can_list(url: str) -> bool:
    scheme = SCHEMES.get(scheme_of(url))
    return scheme is not None and scheme.can_list


def is_on_file_server(url: str) -> bool:
    scheme = SCHEMES.get(scheme_of(url))
    return scheme is not None and scheme.is_file_server


def can_move(name: str) -> bool:
    return not is_url(name) or is_on_file_server(name)


def secret_login(url: str) -> tuple[int, int]:
    """Return where the part before the host that is not shown starts and ends: the login, or just its password."""
    scheme, separator, rest = url.partition("://")
    start, login = len(scheme + separator), re.match(r"(?:([^/?#:]*)[^/?#]*@)?", rest)
    assert login
    if not (is_on_file_server(url) and login[1]):
        return start, start + login.end()
    return start + min(login.end(1), login.end() - 1), start + login.end() - 1


def public_name(name: str) -> str:
    """Return a source's name as it may be shown and stored: a URL without its login and its query."""
    if not (scheme := _SCHEME.match(name)):
        return name
    found = (_GLOB_URL if can_list(name) else _URL).fullmatch(name, scheme.end())
    # With a bare `/`, `?` or `#` in its password, a URL does not parse, and any part of it may be secret.
    if not found or (is_on_file_server(name) and _PASSWORD_LIKE_A_PORT.match(name, scheme.end())):
        return scheme[0] + _HIDDEN
    start, end = secret_login(name)
    return name[:start] + name[end : max(found.end("host"), found.end("path"))]


def holds_secret(name: str) -> bool:
    return public_name(name) != name


def check_names(names: Sequence[str]) -> None:
    if not names or not all(names):
        raise UsageError("A source's name is empty. Give a file, a folder, a glob, a URL, or - for standard input.")
    for name in names:
        if (scheme := scheme_of(name)).startswith(("postgres", "mysql", "mariadb", "sqlite")):
            raise UsageError("The source is a database. Name the table to read with ", Way("from_table"), ".")
        if scheme not in SCHEMES:
            raise UsageError(
                f"{public_name(name)} is no source that ladle reads. Give a path or an {URL_SCHEMES_IN_WORDS} URL,"
                " or pipe the data in and give - as the source."
            )
        if scheme and public_name(name).endswith(f"://{_HIDDEN}"):
            raise UsageError(
                f"A source's {scheme} URL is malformed. Write it as {scheme}://HOST[:PORT]/PATH and, in a password,"
                " write / ? # as %2F %3F %23."
            )
        if (advice := SCHEMES[scheme].login_advice) and holds_secret(name):
            raise UsageError(f"{public_name(name)} takes no user, password or query. {advice}")
