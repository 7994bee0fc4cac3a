"""The event loop on which async sinks run."""

import asyncio
import os
import threading
from collections.abc import Awaitable
from functools import lru_cache
from typing import TypeVar

from ladle.errors import UsageError

T = TypeVar("T")

_THREAD = "ladle-sink-loop"
_starting = threading.Lock()


def wait_for(call: Awaitable[T]) -> T:
    """Run the call on the loop, and return its result or raise its exception here."""

    async def guarded() -> tuple[T] | BaseException:
        try:
            return (await call,)
        except BaseException as error:  # SystemExit would end the loop
            return error

    if threading.current_thread().name == _THREAD:
        raise UsageError("An async write that loads into an async sink would wait for itself. Use asyncio.to_thread.")
    with _starting:
        loop = _loop_of(os.getpid())
    future = asyncio.run_coroutine_threadsafe(guarded(), loop)
    try:
        outcome = future.result()
    finally:
        future.cancel()  # after Ctrl-C
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome[0]


@lru_cache(maxsize=1)
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """It lasts as long as the process, since a sink's client is bound to the loop on which it was first used."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=_THREAD, daemon=True).start()
    return loop
