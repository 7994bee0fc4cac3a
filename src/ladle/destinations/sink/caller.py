"""Calls a sink's `write`, plain or async, with up to `concurrency` calls in flight."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import cast

from ladle.destinations.sink import Sink, SinkBatch
from ladle.errors import ConnectionLost, DestinationError, UsageError
from ladle.messages import Value
from ladle.user_code import described


class Caller:
    def __init__(self, sink: Sink, *, reports_errors: bool) -> None:
        """With `reports_errors`, what `write` raises becomes a `DestinationError`: no program is there to catch it."""
        self._sink, self._reports_errors = sink, reports_errors
        self._pool = ThreadPoolExecutor(sink.concurrency, "ladle-sink") if sink.concurrency > 1 else None

    def start(self, batch: SinkBatch) -> Future[None]:
        """Begin a call. With a concurrency of 1, it is made here and now."""
        if self._pool:
            return self._pool.submit(self._call, batch)
        self._call(batch)
        (done := Future[None]()).set_result(None)
        return done

    def close(self) -> None:
        """Wait for the calls in flight, so that no batch is sent again while it is still on its way."""
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def _call(self, batch: SinkBatch) -> None:
        try:
            result = cast(Callable[[SinkBatch], object], self._sink.write)(batch)
            if isinstance(result, Awaitable):
                from ladle.destinations.sink.loop import wait_for

                result = wait_for(result)
            if isinstance(result, Future):  # the rows are not stored until it is done
                result = result.result()
        except ConnectionLost as error:
            raise ConnectionLost(
                f"The sink {self._sink.name} asks for a batch again: ", Value(str(error)), "."
            ) from error
        except BaseException as error:
            if not self._reports_errors or isinstance(error, KeyboardInterrupt):
                raise
            raise DestinationError(
                f"The sink {self._sink.name} raised ", described(error), ". Fix that, and run the load again."
            ) from error
        if isinstance(result, Generator | AsyncGenerator | Awaitable):
            raise write_never_runs(self._sink)


def write_never_runs(sink: Sink) -> UsageError:
    return UsageError(
        f"Calling the write of {type(sink).__name__} does not run it, as with yield or a missing await. Make it a "
        "plain or async method that returns once the rows are stored."
    )
