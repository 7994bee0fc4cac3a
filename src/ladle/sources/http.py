"""Files on a web server: read by ranges where the server can vouch for the version, and otherwise copied first."""

import hashlib
import re
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from functools import partial
from urllib.parse import unquote, urlsplit

from requests import Response

from ladle.errors import SourceError
from ladle.sources import public_name
from ladle.sources.base import Backend, OnSpool, Source, changed, check_size
from ladle.sources.http_client import HttpClient, body_of, header_time
from ladle.sources.remote import FIRST_CONTACT_TRIES, Remote, TransientError, with_retries
from ladle.sources.spool import Spooled
from ladle.sources.streams import Blocks
from ladle.units import MB

# The first three are common slips that mean no encoding. `Content` takes the others off by their magic bytes.
_ENCODINGS = frozenset({"none", "utf-8", "aws-chunked", "gzip", "x-gzip", "zstd", "bzip2", "xz"})
_VARIANT_HASH_ROUNDS = 50_000
_SETTLED_SECONDS = 2

Get = Callable[[Mapping[str, str]], Response]


class HttpBackend(Backend):
    def __init__(self, max_file: int | None, on_spool: OnSpool) -> None:
        super().__init__(max_file, on_spool)
        self._client = HttpClient()

    def close(self) -> None:
        self._client.close()

    def find(self, url: str, /) -> Iterator[Source]:
        name = public_name(url)
        get = partial(self._client.fetch, name, url)
        probe = partial(with_retries, name, partial(get, {"Range": "bytes=0-0"}), FIRST_CONTACT_TRIES)
        earlier = response = probe()
        if (before := _span(response)) and _may_be_new(response.headers):
            response.close()
            time.sleep(_SETTLED_SECONDS)
            response = probe()
            if (after := _span(response)) and after != before:  # it is still being written
                response.close()
                raise changed(name)
        # Some servers heed a range, and still answer 200.
        if response.status_code == 200 and _length(response) != 1 and "Content-Range" not in response.headers:
            yield self._download(name, get, response)
            return
        if _length(response) == 1:  # once the answer is read, its connection serves the next request
            with suppress(TransientError):
                deque(body_of(response), maxlen=0)
        response.close()
        validator = _validator(response.headers, earlier.headers)
        if (span := _span(response)) and validator and not _encodings(response):
            yield HttpFile(url, get, span[2], validator, response.url)
        else:
            yield self._download(name, get, None)

    def _download(self, name: str, get: Get, first: Response | None) -> Spooled:
        """Copy the file, starting over whenever that breaks: with no validator, two parts may be of two versions."""
        longest = (-1, "")

        def attempt() -> Spooled:
            nonlocal first, longest
            response, first = first or get({}), None
            with response:
                if response.status_code != 200:
                    raise TransientError("the server sent a part of the file where all was asked for")
                if unknown := _encodings(response) - _ENCODINGS:
                    raise SourceError(
                        f"{name} is sent with the Content-Encoding {min(unknown)[:20]!r}, which ladle does not read."
                        " Pipe it in: curl --fail --compressed URL | ladle load - DEST"
                    )
                size = _length(response)
                check_size(name, size, self.max_file)
                with closing(body_of(response)) as body:
                    copy = Spooled(name, _filename(name), body, self)
            copy.overhead_bytes = HttpFile.overhead_bytes
            # With no stated length, a download counts once two copies are equal and none was longer.
            if size is not None or response.raw.chunked or (copy.size, copy.version) == longest:
                return copy
            if copy.size >= longest[0]:
                longest = copy.size, copy.version
            copy.close()
            raise TransientError(
                "the server states no length and the downloads differ, so each may have been cut short"
            )

        return with_retries(name, attempt)


class HttpFile(Remote):
    overhead_bytes = 7 * MB

    def __init__(self, url: str, get: Get, size: int, validator: tuple[str, str], final_url: str) -> None:
        self.name, self.size = public_name(url), size
        self._get = get
        self._header, self._validator = validator
        self.version = f"{size}:{self._validator}{_variant(url, final_url)}"

    @property
    def filename(self) -> str:
        return _filename(self.name)

    def fetch(self, start: int, stop: int) -> Blocks:
        # Redirects are followed anew each time, since they often lead to a URL that soon expires.
        with self._get({"Range": f"bytes={start}-{stop - 1}", "If-Range": self._validator}) as response:
            # The version is compared here too, since some servers ignore If-Range.
            version = response.headers.get(self._header)
            if response.status_code == 200:  # a new version, or a cache that sends the whole file for any range
                offset, end, size = 0, self.size, _length(response) or self.size
            elif response.status_code == 416:
                raise changed(self.name)
            elif (span := _span(response)) and span[0] <= start < span[1] <= span[2]:
                offset, end, size = span
                version = version or self._validator  # an answer to If-Range may leave it out
            else:
                raise TransientError("the server sent another part of the file than was asked for")
            if (version, size) != (self._validator, self.size) or _encodings(response):
                raise changed(self.name)
            for block in body_of(response):
                if offset + len(block) > end:
                    raise changed(self.name)
                if offset + len(block) > start:
                    yield block[max(0, start - offset) :]
                offset += len(block)


def _may_be_new(headers: Mapping[str, str]) -> bool:
    """Return whether the file could change again and keep its date, which counts whole seconds."""
    modified, now = header_time(headers, "Last-Modified"), header_time(headers, "Date")
    return modified is not None and (now is None or now - modified < _SETTLED_SECONDS)


def _validator(headers: Mapping[str, str], earlier: Mapping[str, str]) -> tuple[str, str] | None:
    """Return a header that changes whenever a byte does. A weak ETag need not, nor a date in the present second.

    nginx makes a strong ETag of that date and the size, so a new file's counts only if it has outlasted the wait.
    """
    is_settled = not _may_be_new(headers)
    if (tag := headers.get("ETag", "")) and not tag.startswith("W/") and (is_settled or tag == earlier.get("ETag")):
        return "ETag", tag
    if is_settled and header_time(headers, "Last-Modified") is not None:
        return "Last-Modified", headers["Last-Modified"]
    return None


def _span(response: Response) -> tuple[int, int, int] | None:
    """Return the start and stop of a partial answer, and the size of the whole file."""
    found = re.fullmatch(r"bytes (\d{1,19})-(\d{1,19})/(\d{1,19})", response.headers.get("Content-Range", "").strip())
    return (int(found[1]), int(found[2]) + 1, int(found[3])) if found and response.status_code == 206 else None


def _length(response: Response) -> int | None:
    """Return the stated length of a body that is still unread."""
    return response.raw.length_remaining


def _encodings(response: Response) -> set[str]:
    return {word.strip() for word in response.headers.get("Content-Encoding", "").lower().split(",")} - {"", "identity"}


def _variant(url: str, final_url: str) -> str:
    """Return a suffix that tells apart URLs with one public name. It is stored, so the query is hashed slowly."""
    parts, final_path = urlsplit(url), urlsplit(final_url).path
    if not parts.query and not parts.username and final_path == parts.path:
        return ""
    variant = f"{parts.username}@{final_path}?{parts.query}"
    secret, salt = (text.encode(errors="replace") for text in (variant, public_name(url)))
    return ":" + hashlib.pbkdf2_hmac("sha256", secret, salt, _VARIANT_HASH_ROUNDS, dklen=16).hex()


def _filename(name: str) -> str:
    return unquote(urlsplit(name).path).rstrip("/").rpartition("/")[2] or "download"
