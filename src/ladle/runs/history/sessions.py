"""The sign-ins of the web pages. An id opens nothing without the signature that only its cookie has."""

import secrets

from ladle.runs.history.database import History

MAX_SESSIONS = 1000
"""For each token. Beyond that, the oldest ends."""


def begin_session(history: History, sender: str) -> str:
    """Return a new sign-in's id. `sender` is empty for the server's own token."""
    session = secrets.token_hex(16)
    with history.transaction():
        history.insert("sessions", id=session, sender=sender, created=history.now())
        latest = "select id from sessions where sender = ? order by created desc limit ?"
        history.change(f"delete from sessions where sender = ? and id not in ({latest})", sender, sender, MAX_SESSIONS)
    return session


def has_session(history: History, session: str) -> bool:
    return bool(history.value("select 1 from sessions where id = ?", session))


def end_session(history: History, session: str) -> None:
    history.change("delete from sessions where id = ?", session)
