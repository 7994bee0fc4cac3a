"""Turning an upload into a queued run. A refusal at any step leaves neither a file nor a run."""

import asyncio
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import NamedTuple

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from ladle.errors import UsageError
from ladle.flows.flow import Flow
from ladle.flows.secrets import refuse_written_secrets
from ladle.report import is_template
from ladle.runs import History, Run, discard_upload, new_upload_path, queue_depth, run_with_key, submit_upload
from ladle.units import counted, parse_size
from ladle.web.intake.quota import RETRY_LATER, SpoolQuota, no_room
from ladle.web.intake.upload import Body, Cap, UploadHeaders
from ladle.web.settings import Limits


class Accepted(NamedTuple):
    run: Run
    size: int
    sha256: str
    repeated: bool


def why_no_uploads(flow: Flow) -> str | None:
    if "from_table" in flow.options:
        return f"The flow {flow.name} copies a table, so it takes no uploads."
    table = flow.options.get("table")
    if flow.has_tables and (not table or is_template(table)):  # or the sender would name it
        return f'The flow {flow.name} takes no uploads until it names its table, as in table = "orders".'
    try:
        refuse_written_secrets(flow)
    except UsageError as error:
        return str(error)
    return None


class Intake:
    def __init__(self, history: History, limits: Limits) -> None:
        self._history, self._limits = history, limits
        self._quota = SpoolQuota(limits.max_spool)
        self._at_once = 0
        self._deadlines: set[asyncio.Timeout] = set()
        self._closes_at: float | None = None

    def cap(self, flow: Flow) -> Cap:
        caps = [Cap(self._limits.max_upload, "--max-upload"), Cap(self._limits.max_spool, "--max-spool")]
        if "max_file" in flow.options:
            caps.append(Cap(parse_size(flow.options["max_file"]), "the flow's max_file"))
        return min(caps, key=lambda cap: cap.max_bytes)

    def close_in(self, seconds: float) -> None:
        """Set a deadline, after which unfinished uploads are told to try again."""
        self._closes_at = asyncio.get_running_loop().time() + seconds
        for deadline in self._deadlines:
            deadline.reschedule(self._closes_at)

    async def accept(self, flow: Flow, declared: UploadHeaders, chunks: AsyncIterator[bytes]) -> Accepted:
        if problem := why_no_uploads(flow):
            raise HTTPException(409, problem)
        body = Body(declared, self.cap(flow))
        if self._at_once >= self._limits.max_at_once:
            cause = f"The server takes {counted(self._limits.max_at_once, 'upload')} at a time (--max-at-once)."
            raise HTTPException(429, f"{cause} Send this one again soon.", {"Retry-After": "5"})
        self._at_once += 1
        try:
            if run := await run_in_threadpool(run_with_key, self._history, flow, declared.idempotency_key):
                await self._read(body, chunks, keep=lambda _: None)  # its hash tells a retry from another file
                repeated = True
            else:
                run, repeated = await self._queue(flow, body, chunks)
        finally:
            self._at_once -= 1
        if run.upload_sha256 != body.sha256:
            raise HTTPException(
                422, f"This Idempotency-Key came with another file, for run {run.id}. Give each file its own key."
            )
        return Accepted(run, body.size, body.sha256, repeated)

    async def _queue(self, flow: Flow, body: Body, chunks: AsyncIterator[bytes]) -> tuple[Run, bool]:
        """Return the run, and whether it is a repeat: of two requests with one key, the second gets the first's run."""
        most = self._limits.max_waiting
        if await run_in_threadpool(queue_depth, self._history) >= most:
            cause = f"The queue is full at {counted(most, 'run')} (--max-waiting)."
            raise HTTPException(429, f"{cause} Send this upload again later.", RETRY_LATER)
        path = None
        try:
            path = await run_in_threadpool(new_upload_path, body.declared.filename)
            await self._store(path, body, chunks)
            run = await run_in_threadpool(
                submit_upload,
                *(self._history, flow, path),
                idempotency_key=body.declared.idempotency_key,
                sha256=body.sha256,
                sender=body.declared.sender,
                max_waiting=most,
            )
        except OSError as error:
            if path:  # a full disk may show only when the file is synced
                await run_in_threadpool(discard_upload, path)
            raise no_room(f"The server cannot write it: {error.strerror}") from None
        return run, run.upload != path.parent.name

    async def _store(self, path: Path, body: Body, chunks: AsyncIterator[bytes]) -> None:
        def keep(chunk: bytes) -> None:
            self._quota.reserve(path, body.size)
            file.write(chunk)

        try:
            await run_in_threadpool(self._quota.reserve, path, body.declared.size or 0)
            with path.open("wb") as file:
                await self._read(body, chunks, keep)
        except BaseException:
            await run_in_threadpool(discard_upload, path)
            raise
        finally:
            await run_in_threadpool(self._quota.finish, path)

    async def _read(self, body: Body, chunks: AsyncIterator[bytes], keep: Callable[[bytes], object]) -> None:
        deadline = asyncio.timeout_at(self._closes_at)
        self._deadlines.add(deadline)
        try:
            async with deadline:
                await body.read(chunks, self._limits.timeout, keep)
        except TimeoutError:
            raise HTTPException(503, "The server is stopping. Send the upload again.", {"Retry-After": "5"}) from None
        finally:
            self._deadlines.discard(deadline)
