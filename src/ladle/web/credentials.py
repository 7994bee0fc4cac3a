"""The tokens, and the signed cookie that a browser gets in exchange for one."""

import os
import re
import secrets
import sys
from collections.abc import Sequence
from typing import NamedTuple

from itsdangerous import BadData, TimestampSigner

from ladle.errors import LadleError, UsageError
from ladle.flows.flow import Flow
from ladle.flows.variables import names_in
from ladle.home import home
from ladle.runs import Run, write_once
from ladle.units import DAY

SESSION_SECONDS = 7 * DAY
MIN_LENGTH, MAX_LENGTH = 20, 500
"""Wrong guesses are not slowed down, so a token has to be beyond guessing."""


class Token:
    def __init__(self, secret: str, place: str, advice: str = "Remove it, and ladle makes one.") -> None:
        if not re.fullmatch(rf"[!-~]{{{MIN_LENGTH},{MAX_LENGTH}}}", secret):
            raise UsageError(
                f"The token in {place} must have {MIN_LENGTH} to {MAX_LENGTH} ASCII characters and no spaces. {advice}"
            )
        self.place = place
        self._secret = secret.encode()
        self._signer = TimestampSigner(secret, salt="ladle session", key_derivation="hmac", digest_method="sha256")

    def matches(self, given: str) -> bool:
        return secrets.compare_digest(given.strip().encode(), self._secret)

    def cookie_for(self, session: str) -> str:
        """Return a signed cookie. Browsers send it to every port of a host, so it must not reveal the token."""
        return self._signer.sign(session).decode()

    def session_in(self, cookie: str) -> str | None:
        try:
            return self._signer.unsign(cookie, max_age=SESSION_SECONDS).decode()
        except BadData:
            return None


class Caller(NamedTuple):
    """Who a request comes from: the operator, or a sender whose token only uploads."""

    token: Token | None = None
    sender: str | None = None
    """The variable that holds a sender's token."""
    flows: Sequence[str] = ()
    """Those that a sender may upload to."""
    session: str | None = None

    def may_see(self, run: Run) -> bool:
        return not self.sender or (run.sender == self.sender and run.flow.name in self.flows)


def upload_tokens(flow: Flow) -> tuple[list[Token], str | None]:
    """Return the flow's usable tokens, and what is wrong with one that is not."""
    tokens, fault = [], None
    for name in (name for written in flow.upload_token for name in names_in(written)):
        try:
            tokens.append(Token(os.environ.get(name, "").strip(), name, "Set it for the server, and start that again."))
        except UsageError as error:
            fault = f"{error} Until then its sender cannot upload."
    return tokens, fault


def load_token() -> Token:
    """Return the token in `LADLE_TOKEN`, or else the one in a file that the first start creates."""
    if secret := os.environ.get("LADLE_TOKEN"):
        return Token(secret.strip(), "LADLE_TOKEN")
    try:
        path = home() / "token"
        if not path.exists():
            write_once(path, f"{secrets.token_hex(32)}\n".encode())
        if sys.platform != "win32" and path.stat().st_mode & 0o077:
            raise LadleError(f"Other users may read {path}. Remove it to get a new token, or run: chmod 600 {path}")
        with path.open(encoding="ascii", errors="replace") as file:
            return Token(file.read(2 * MAX_LENGTH).strip(), str(path))
    except OSError as error:
        raise LadleError(
            f"Cannot keep the token in {error.filename}: {error.strerror}. Set LADLE_HOME to a folder ladle may write."
        ) from None
