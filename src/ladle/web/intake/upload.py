"""Reading an upload: its headers, and then its body, which is counted, hashed and never held whole."""

import asyncio
import hashlib
import re
from base64 import b64decode
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from ladle.formats import FORMATS
from ladle.runs import MAX_KEY_LENGTH
from ladle.units import KB, format_duration, format_size

HOW_TO_SEND = "Send the file itself as the body, as curl -T FILE or curl --data-binary @FILE does."
_ENCODINGS = ("identity", "gzip", "x-gzip", "zstd")
"""A load knows these by their first bytes, so the body is stored as it comes."""
_SUFFIXES = {media_type: f".{name}" for name, known in FORMATS.items() for media_type in known.media_types}
MIN_PROGRESS_BYTES = 16 * KB
"""Less than this within the timeout is a stall, so that a trickle cannot keep its place for ever."""


@dataclass(frozen=True)
class UploadHeaders:
    """What a request declares of its body. None of it is trusted, but it allows a refusal before the first byte."""

    filename: str
    size: int | None
    sha256: str | None
    idempotency_key: str | None
    sender: str | None
    is_form: bool
    """Whether it has curl's default type, sent by --data-binary and also by -d, which strips line breaks."""

    @classmethod
    def of(cls, headers: Headers, filename: str, sender: str | None) -> "UploadHeaders":
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if media_type.startswith("multipart/"):
            raise HTTPException(415, f"This is a multipart form, which would be loaded as data. {HOW_TO_SEND}")
        if headers.get("content-encoding", "identity").lower() not in _ENCODINGS:
            raise HTTPException(415, "ladle does not know this Content-Encoding. Use gzip, zstd or none.")
        if "content-range" in headers:
            raise HTTPException(400, "ladle takes no part of a file. Send all of it, with no Content-Range.")
        key = headers.get("idempotency-key")
        if sender and key and len(key) <= MAX_KEY_LENGTH:  # each sender has keys of its own
            key = hashlib.sha256(f"{sender} {key}".encode()).hexdigest()
        sized = "content-length" in headers and "transfer-encoding" not in headers
        return cls(
            filename=filename or "upload" + _SUFFIXES.get(media_type, ""),
            size=int(headers["content-length"]) if sized else None,
            sha256=_sha256(headers.get("content-digest")),
            idempotency_key=key,
            sender=sender,
            is_form=media_type == "application/x-www-form-urlencoded",
        )


def _sha256(content_digest: str | None) -> str | None:
    if content_digest is None:
        return None
    if not (found := re.search(r"(?:^|,)\s*sha-256=:([A-Za-z0-9+/]{43}=):", content_digest)):
        raise HTTPException(400, "Write Content-Digest as sha-256=:BASE64:, or leave it out.")
    return b64decode(found[1]).hex()


@dataclass(frozen=True)
class Cap:
    max_bytes: int
    raised_by: str

    def check(self, size: int) -> None:
        if size > self.max_bytes:
            cause = f"The upload is over {format_size(self.max_bytes)}."
            raise HTTPException(413, f"{cause} Compress it, or raise {self.raised_by}.")


class Body:
    def __init__(self, declared: UploadHeaders, cap: Cap) -> None:
        cap.check(declared.size or 0)
        self.size = 0
        self.declared, self._cap = declared, cap
        self._hash = hashlib.sha256()
        self._is_one_line = declared.is_form

    @property
    def sha256(self) -> str:
        return self._hash.hexdigest()

    async def read(self, chunks: AsyncIterator[bytes], timeout: float, keep: Callable[[bytes], object]) -> None:
        """Read the body, passing each chunk to `keep` on a thread while the sender waits."""
        time_left, moved = timeout, 0
        clock = asyncio.get_running_loop().time
        while True:
            since = clock()
            try:
                chunk = await asyncio.wait_for(anext(chunks, b""), time_left)
            except TimeoutError:
                cause = f"The upload stalled for {format_duration(timeout)}."
                raise HTTPException(408, f"{cause} Send it again, or raise --timeout.") from None
            if not chunk:
                return self._check_whole()
            time_left, moved = time_left - (clock() - since), moved + len(chunk)
            if moved >= MIN_PROGRESS_BYTES:
                time_left, moved = timeout, 0
            await run_in_threadpool(self._take, chunk, keep)

    def _take(self, chunk: bytes, keep: Callable[[bytes], object]) -> None:
        if self._is_one_line:
            is_json = not self.size and chunk.removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"[", b"{"))
            self._is_one_line = not (is_json or any(mark in chunk for mark in (b"\n", b"\r", b"\0")))
        self.size += len(chunk)
        self._cap.check(self.size)
        self._hash.update(chunk)
        keep(chunk)

    def _check_whole(self) -> None:
        if not self.size:
            raise HTTPException(400, f"The upload is empty. {HOW_TO_SEND}")
        if self._is_one_line:
            raise HTTPException(415, f"The upload is a form with no line break, as curl -d sends. {HOW_TO_SEND}")
        if self.declared.sha256 not in (None, self.sha256):
            raise HTTPException(400, "The upload does not match its Content-Digest. Send it again.")
