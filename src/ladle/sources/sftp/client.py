"""One SFTP connection for any thread, made again when it breaks. Its failures are in plain words."""

import asyncio
import os
import shlex
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import asyncssh
from asyncssh import SFTPAttrs, SFTPClient

from ladle.errors import SourceError
from ladle.messages import Value
from ladle.sources.base import NothingMatched
from ladle.sources.remote import CONNECT_SECONDS, READ_SECONDS, TransientError, network_failure, with_retries
from ladle.sources.sftp.url import Login, as_sent

T = TypeVar("T")

CALL_SECONDS = 300
"""For a server that keeps the connection alive and does not answer. A silent one is given up after `READ_SECONDS`."""
_KEEPALIVES = 4
_WINDOW_BYTES = 2**22
_KNOWN_HOSTS = ("~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts")
BROKEN = (asyncssh.SFTPConnectionLost, asyncssh.SFTPNoConnection, asyncssh.SFTPBadMessage)


def words_of(error: asyncssh.Error) -> Value:
    return Value(repr(error.reason[:200]))


class Client:
    def __init__(self, login: Login) -> None:
        self.login = login
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="sftp", daemon=True)
        self._thread.start()
        self._connecting = asyncio.Lock()
        self._open: tuple[asyncssh.SSHClientConnection, SFTPClient] | None = None
        self._refusal: Exception | None = None
        """A login is not tried again once it is refused: that could lock the account."""

    def ask(self, path: str, ask: Callable[[SFTPClient], Awaitable[T]], max_tries: int | None = None) -> T:
        """Return the answer to a request about that path, trying again where that may help."""
        name = self.login.name_of(path)
        return with_retries(name, partial(self.call, name, ask), max_tries)

    def stat(self, path: str, max_tries: int | None = None) -> SFTPAttrs:
        return self.ask(path, lambda sftp: sftp.stat(as_sent(path)), max_tries)

    def has(self, path: str, max_tries: int | None = None) -> bool:
        return self.ask(path, lambda sftp: sftp.lexists(as_sent(path)), max_tries)

    def call(self, name: str, ask: Callable[[SFTPClient], Awaitable[T]]) -> T:
        """Try a request once. Raise `TransientError` if another try may help."""
        try:
            return asyncio.run_coroutine_threadsafe(self._call(ask), self._loop).result()
        except (asyncssh.Error, OSError, ValueError, CancelledError) as error:
            failure = self._failure(name, error)
        raise failure  # outside the handler, so that the library's error is not its context

    def send(self, ask: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Send a request whose answer does not matter, without waiting for it."""

        async def quietly() -> None:
            with suppress(asyncssh.Error, OSError):
                await ask()

        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(quietly(), self._loop)

    def close(self) -> None:
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(self._end(), self._loop).result(CONNECT_SECONDS)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _call(self, ask: Callable[[SFTPClient], Awaitable[T]]) -> T:
        async with self._connecting:
            if self._refusal:
                raise self._refusal.with_traceback(None)
            try:
                if not self._open or self._open[0].is_closed():
                    self._open = await self._connect()
            except asyncssh.PermissionDenied as refusal:
                self._refusal = refusal
                raise
            connection, sftp = self._open
        try:
            async with asyncio.timeout(CALL_SECONDS):
                return await ask(sftp)
        except (*BROKEN, OSError):
            connection.abort()
            raise

    async def _connect(self) -> tuple[asyncssh.SSHClientConnection, SFTPClient]:
        login = self.login
        place: dict[str, Any] = {"host": login.host, "port": login.port or (), "username": login.user or ()}
        # Always named, since asyncssh would take `UserKnownHostsFile none` to mean that any key will do.
        configured = asyncssh.SSHClientConnectionOptions(config=(), client_keys=None, **place).known_hosts
        usual = [file for file in map(os.path.expanduser, _KNOWN_HOSTS) if os.access(file, os.R_OK)]
        connection = await asyncssh.connect(
            **place,
            known_hosts=configured or usual or ([], [], []),
            password=login.password,
            # With a password, that comes first: a server hangs up after a few keys that it does not know.
            preferred_auth=() if login.password is None else "password,keyboard-interactive,publickey",
            ignore_encrypted=True,
            agent_forwarding=False,
            gss_host=None,
            compression_algs=["none", "zlib@openssh.com", "zlib"],
            encryption_algs="^aes128-gcm@openssh.com,aes256-gcm@openssh.com",  # several times the quickest here
            connect_timeout=2 * CONNECT_SECONDS,
            keepalive_interval=READ_SECONDS / _KEEPALIVES,
            keepalive_count_max=_KEEPALIVES - 1,
            window=_WINDOW_BYTES,
        )
        try:
            async with asyncio.timeout(READ_SECONDS):
                return connection, await connection.start_sftp_client(path_encoding=None)
        except BaseException:
            connection.abort()
            raise

    async def _end(self) -> None:
        if self._open:
            self._open[0].close()
            await self._open[0].wait_closed()
        for task in (others := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        if others:
            await asyncio.wait(others)  # ladle: ignore[unbounded-fanout] they have been cancelled

    def _failure(self, name: str, error: BaseException) -> Exception:
        cannot = f"Cannot read {name}"
        match error:
            case asyncssh.HostKeyNotVerifiable():
                port = f"-p {self.login.port} " if self.login.port else ""
                return SourceError(
                    f"Cannot trust the server of {name}: its key is not in ~/.ssh/known_hosts, or differs from the one"
                    " there. Ask its owner for the key's fingerprint and, if it is the same, add the key:"
                    f" ssh-keyscan {port}{shlex.quote(self.login.host)} >> ~/.ssh/known_hosts"
                )
            case asyncssh.PermissionDenied():
                return SourceError(
                    f"{cannot}: the server refused the login. Check the user, and the password or the key. Keys come"
                    " from ssh-agent, ~/.ssh, or an IdentityFile in ~/.ssh/config. A passphrase needs the agent."
                )
            case asyncssh.SFTPNoSuchFile() | asyncssh.SFTPNoSuchPath() | asyncssh.SFTPNotADirectory():
                return NothingMatched(
                    f"{cannot}: there is no such file. Check the path. For one in the user's home, start it with /~/."
                )
            case asyncssh.SFTPPermissionDenied():
                return SourceError(f"{cannot}: permission denied. Ask the server's owner for the right to it.")
            case asyncssh.SFTPError() if not isinstance(error, BROKEN):
                return SourceError(f"{cannot}: the server answered ", words_of(error), ". Ask its owner.")
            case asyncssh.ChannelOpenError() if not self._open:
                return TransientError("the server offers no SFTP to this user")
            case asyncssh.KeyExchangeFailed():
                return SourceError(
                    f"{cannot}: the server has no method of encryption in common with ladle, or no key of the kind that"
                    " ~/.ssh/known_hosts has for it. Check that file, and the server's entry in ~/.ssh/config."
                )
            case OSError(filename=str() as path):
                return SourceError(f"{cannot}: {path} cannot be read ({os.strerror(error.errno or 0)}). Check ~/.ssh.")
            case ValueError():
                return SourceError(f"{cannot}: a file in ~/.ssh is malformed (", Value(str(error)[:200]), "). Fix it.")
        return network_failure(error) or TransientError("the connection broke")
