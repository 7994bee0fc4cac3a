"""Files on an SFTP server."""

import posixpath
import stat
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache, partial
from itertools import count, takewhile
from typing import NamedTuple, TypeVar
from urllib.parse import unquote

from asyncssh import SFTPAttrs, SFTPClient, SFTPClientFile, SFTPError
from xxhash import xxh3_64_hexdigest

from ladle.bounded import map_threads
from ladle.errors import SourceError
from ladle.messages import Value
from ladle.sources import public_name
from ladle.sources.base import VERSION_BYTES, Backend, NothingMatched, OnSpool, Source, Unreadable, changed
from ladle.sources.naming import NOTE_SUFFIX, numbered_names
from ladle.sources.patterns import (
    ANY_DEPTH,
    in_delta_table,
    is_glob,
    leads_to_matches,
    listed,
    log_folder_of,
    nothing_in_folder,
    nothing_matches,
    path_matches,
)
from ladle.sources.remote import FIRST_CONTACT_TRIES, Movable, TransientError, with_retries
from ladle.sources.sftp_client import BROKEN, Client, Login
from ladle.sources.streams import Blocks
from ladle.units import KB, MB

T = TypeVar("T")

MAX_ENTRIES = 1_000_000
"""The most that one name's folders may list, whether they match or not."""
MAX_MATCHES, MAX_DEPTH = 20_000, 50
_READ_BYTES, _FIRST_READ_BYTES, _IN_FLIGHT = 510 * KB, 32 * KB, 8
"""OpenSSH sends 255 kB for a request."""
_HEADS_IN_FLIGHT = 32
_HOME = "/~/"


class SftpBackend(Backend):
    def __init__(self, max_file: int | None, on_spool: OnSpool) -> None:
        super().__init__(max_file, on_spool)
        self._servers: dict[tuple[Login, str], Server] = {}
        self._lock = threading.Lock()

    def close(self) -> None:
        for server in self._servers.values():
            server.client.close()

    def find(self, url: str, /) -> Iterator[Source]:
        name, login = public_name(url), Login.of(url)
        root, path = _split(name)
        with self._lock:
            if (login, root) not in self._servers:
                self._servers[login, root] = Server(Client(login), root, self.max_file)
        server = self._servers[login, root]
        if unquote(path) != path and not server.has(path, FIRST_CONTACT_TRIES):
            path = unquote(path, errors="surrogateescape")
        try:
            found = server.stat(path, FIRST_CONTACT_TRIES)
        except NothingMatched:
            if not is_glob(path):
                raise
            fixed = [*takewhile(lambda part: not is_glob(part), parts := path.split("/"))]
            patterns = [*filter(None, parts[len(fixed) : -1]), parts[-1] or "*"]
            yield from listed(server.matching("/".join(fixed), patterns), nothing_matches(name))
            return
        if stat.S_ISDIR(found.permissions or 0):
            yield from listed(server.matching(path.rstrip("/"), ["*"]), nothing_in_folder(name))
        else:
            yield server.file(Entry(path, found))


def _split(name: str) -> tuple[str, str]:
    """Return a public name's start, and its path, in which `/~/` stays for the user's home."""
    scheme, _, rest = name.partition("://")
    place, _, path = rest.partition("/")
    return f"{scheme.lower()}://{place}", _HOME if path == "~" else f"/{path}"


def _sent(path: str) -> bytes:
    own = f"./{path.removeprefix(_HOME)}" if path.startswith(_HOME) else path
    return own.encode(errors="surrogateescape")


def _version(found: SFTPAttrs) -> str:
    return f"{found.size}:{found.mtime}"


class Entry(NamedTuple):
    path: str
    found: SFTPAttrs


class Server:
    def __init__(self, client: Client, root: str, max_file: int | None) -> None:
        self.client, self._root, self._max_file = client, root, max_file
        self._seen: dict[str, SftpFile] = {}
        """The files as last listed, since a load lists them again while it waits for one."""

    def name_of(self, path: str) -> str:
        return self._root + path.encode(errors="surrogateescape").decode(errors="backslashreplace")

    def ask(self, path: str, ask: Callable[[SFTPClient], Awaitable[T]], max_tries: int | None = None) -> T:
        return with_retries(self.name_of(path), partial(self.client.call, self.name_of(path), ask), max_tries)

    def stat(self, path: str, max_tries: int | None = None) -> SFTPAttrs:
        return self.ask(path, lambda sftp: sftp.stat(_sent(path)), max_tries)

    def has(self, path: str, max_tries: int | None = None) -> bool:
        return self.ask(path, lambda sftp: sftp.lexists(_sent(path)), max_tries)

    def file(self, entry: Entry) -> "SftpFile":
        async def read_head(sftp: SFTPClient) -> bytes:
            async with sftp.open(_sent(entry.path), "rb") as file:
                return bytes(await file.read(min(VERSION_BYTES, size), 0))

        if (size := entry.found.size or 0) != entry.found.size:
            raise SourceError(f"The server does not tell the size of {self.name_of(entry.path)}. Download it first.")
        seen = self._seen.get(entry.path)
        if seen and not seen.has_version(_version(entry.found)):
            seen = None
        if seen and seen.is_settled:
            return SftpFile(self, entry, seen.head_digest, seen.modified)
        # The server counts whole seconds, and its clock, or the sender's, may be ahead.
        now = time.time()
        modified = seen.modified if seen else min(now, (entry.found.mtime or 0) + 1)
        is_read = size and (self._max_file is None or size <= self._max_file)
        digest = xxh3_64_hexdigest(self.ask(entry.path, read_head) if is_read else b"")
        file = self._seen[entry.path] = SftpFile(self, entry, digest, modified)
        file.is_settled = now >= modified + file.least_settle
        return file

    def matching(self, folder: str, patterns: Sequence[str]) -> Iterator[Source]:
        has_log = lru_cache(_HEADS_IN_FLIGHT)(self.has)

        def listed_file(entry: Entry | Unreadable) -> Source | None:
            if isinstance(entry, Unreadable):
                return entry
            try:
                if (log := log_folder_of(entry.path)) and has_log(log):
                    raise in_delta_table(self.name_of(entry.path))
                return self.file(entry)
            except NothingMatched:  # it was moved away since the listing
                return None
            except SourceError as error:
                return Unreadable(self.name_of(entry.path), error)

        entries = self._walk(folder, [], patterns, count(1))
        with closing(map_threads(listed_file, entries, limit=_HEADS_IN_FLIGHT)) as sources:
            yield from filter(None, sources)

    def _walk(
        self, top: str, below: list[str], patterns: Sequence[str], counter: Iterator[int]
    ) -> Iterator[Entry | Unreadable]:
        folder = "/".join([top, *below, ""])
        too_many = SourceError(f"{self.name_of(top)} holds too many files or folders to list. Give a narrower glob.")

        async def candidates(sftp: SFTPClient) -> list[tuple[str, SFTPAttrs]]:
            kept: list[tuple[str, SFTPAttrs]] = []
            async for entry in sftp.scandir(_sent(folder)):
                parts = [*below, name := entry.filename.decode(errors="surrogateescape")]
                if next(counter) > MAX_ENTRIES or len(kept) > MAX_MATCHES or len(below) > MAX_DEPTH:
                    raise too_many
                is_plain = name not in ("", ".", "..") and "/" not in name
                if is_plain and (path_matches(parts, patterns) or leads_to_matches(parts, patterns)):
                    kept.append((name, entry.attrs))
            return kept

        try:
            entries = self.ask(folder, candidates)
        except NothingMatched:
            return
        except SourceError as error:
            if next(counter) > MAX_ENTRIES:
                raise
            yield Unreadable(self.name_of(folder), error)
            return
        for name, found in entries:
            if is_link := stat.S_ISLNK(found.permissions or 0):
                try:
                    found = self.stat(folder + name)
                except SourceError as error:
                    if path_matches([*below, name], patterns):
                        yield Unreadable(self.name_of(folder + name), error)
                    continue
            if stat.S_ISDIR(found.permissions or 0):
                may_be_a_ring = is_link and ANY_DEPTH in patterns
                if leads_to_matches([*below, name], patterns) and not may_be_a_ring:
                    yield from self._walk(top, [*below, name], patterns, counter)
            elif stat.S_IFMT(found.permissions or 0) in (0, stat.S_IFREG) and path_matches([*below, name], patterns):
                yield Entry(folder + name, found)


class SftpFile(Movable):
    overhead_bytes = 24 * MB
    least_settle = 2
    modified: float
    is_settled = False
    """Its head was read so long after its last change that another would show in its time."""

    def __init__(self, server: Server, entry: Entry, head_digest: str, modified: float) -> None:
        self._server, self._path, self.head_digest, self.modified = server, entry.path, head_digest, modified
        self.name, self.size = server.name_of(entry.path), entry.found.size or 0
        self.version = f"{_version(entry.found)}:{head_digest}"
        self._was_cut = False

    def fetch(self, start: int, stop: int) -> Blocks:
        call = partial(self._server.client.call, self.name)

        def read(offset: int, size: int = _READ_BYTES) -> bytes:
            data, found = call(partial(self._read, file, offset, size := min(size, stop - offset)))
            if len(data) != size or not self.has_version(_version(found)):
                raise changed(self.name)
            return data

        file = call(lambda sftp: sftp.open(_sent(self._path), "rb"))
        try:
            if self._was_cut:  # a little by itself, so that a connection which keeps breaking still gets on
                yield (block := read(start, _FIRST_READ_BYTES))
                start, self._was_cut = start + len(block), False
            yield from map_threads(read, range(start, stop, _READ_BYTES), limit=_IN_FLIGHT)
        except TransientError:
            self._was_cut = True
            raise
        finally:
            self._server.client.forget(file.close)

    async def _read(self, file: SFTPClientFile, offset: int, size: int, sftp: SFTPClient) -> tuple[bytes, SFTPAttrs]:
        """Return the bytes, and the file's state after they were read."""
        return bytes(await file.read(size, offset)), await sftp.stat(_sent(self._path))

    def remove(self) -> None:
        self._check_unchanged_now()
        try:
            self._server.ask(self._path, lambda sftp: sftp.remove(_sent(self._path)))
        except NothingMatched:  # by a try whose answer was lost
            return
        except SourceError:
            raise SourceError(
                f"{self.name} was copied, but cannot be removed. Ask the server's owner for that right."
            ) from None

    def move_into(self, url: str, note: bytes = b"") -> str | None:
        server, login, (_, folder) = self._server, Login.of(url), _split(public_name(url))
        own = server.client.login
        if (login.host.lower(), login.port or 22, login.user or own.user) != (
            own.host.lower(),
            own.port or 22,
            own.user,
        ):
            raise SourceError(
                f"{self.name} cannot be moved to another server or user. Name a folder of {server.name_of('/')}."
            )
        here, filename = posixpath.split(self._path)
        folder = unquote(folder).rstrip("/") + "/"

        async def move(sftp: SFTPClient) -> str | None:
            await sftp.makedirs(_sent(folder).rstrip(b"/") or b"/", exist_ok=True)
            if await sftp.realpath(_sent(folder)) == await sftp.realpath(_sent(here + "/")):
                return None
            for name in numbered_names(filename):
                if not await sftp.lexists(_sent(target := folder + name)):
                    break
            if note:  # first, so that no kill leaves a file there unexplained
                async with sftp.open(
                    _sent(target + NOTE_SUFFIX), "wb", SFTPAttrs(permissions=found.permissions)
                ) as file:
                    await file.write(note)
            await sftp.rename(_sent(self._path), _sent(target))
            return server.name_of(target)

        async def explained(sftp: SFTPClient) -> str | None:
            try:
                return await move(sftp)
            except SFTPError as error:
                if isinstance(error, BROKEN):
                    raise
                if not await sftp.lexists(_sent(self._path)):  # a second copy of this flow has moved it
                    return None
                cause = Value(repr(error.reason[:200]))
            raise SourceError(
                f"{self.name} cannot be moved to {server.name_of(folder)}: ", cause, ". Check both folders."
            )

        found = self._check_unchanged_now()
        return server.ask(self._path, explained)

    def _check_unchanged_now(self) -> SFTPAttrs:
        if not self.has_version(_version(found := self._server.stat(self._path))):
            raise changed(self.name)
        return found
