"""Files on an SFTP server."""

import stat
import threading
from collections.abc import Iterator
from itertools import takewhile
from urllib.parse import unquote

from ladle.sources.base import Backend, NothingMatched, OnSpool, Source
from ladle.sources.patterns import is_glob, listed, nothing_in_folder, nothing_matches
from ladle.sources.remote import FIRST_CONTACT_TRIES
from ladle.sources.sftp.client import Client
from ladle.sources.sftp.listing import Entry, Lister
from ladle.sources.sftp.url import Login, split_url


class SftpBackend(Backend):
    def __init__(self, max_file: int | None, on_spool: OnSpool) -> None:
        super().__init__(max_file, on_spool)
        self._listers: dict[Login, Lister] = {}
        self._lock = threading.Lock()

    def close(self) -> None:
        for lister in self._listers.values():
            lister.client.close()

    def find(self, url: str, /) -> Iterator[Source]:
        login, path = split_url(url)
        with self._lock:
            if not (lister := self._listers.get(login)):
                lister = self._listers[login] = Lister(Client(login), self.max_file)
        name = login.name_of(path)
        if unquote(path) != path and not lister.client.has(path, FIRST_CONTACT_TRIES):
            path = unquote(path, errors="surrogateescape")
        try:
            found = lister.client.stat(path, FIRST_CONTACT_TRIES)
        except NothingMatched:
            if not is_glob(path):
                raise
            fixed = [*takewhile(lambda part: not is_glob(part), parts := path.split("/"))]
            patterns = [*filter(None, parts[len(fixed) : -1]), parts[-1] or "*"]
            yield from listed(lister.matching("/".join(fixed), patterns), nothing_matches(name))
            return
        if stat.S_ISDIR(found.permissions or 0):
            yield from listed(lister.matching(path.rstrip("/"), ["*"]), nothing_in_folder(name))
        else:
            yield lister.file(Entry(path, found))
