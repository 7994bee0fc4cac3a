"""The process that does a rehearsed load: the engine alone, so that there is no history entry and no alert."""

import json
import os
import signal
from pathlib import Path
from typing import Any

import msgspec

from ladle.errors import LadleError
from ladle.flows.process import prepare
from ladle.options import Options
from ladle.report import Phase, Progress, Watcher

VARIABLE = "LADLE_REHEARSAL"
"""Holds the request, since anyone can read a command line, and the destination may have a password."""


class Reply(msgspec.Struct):
    summary: dict[str, Any] | None = None
    error: list[Any] | None = None
    killed_at: int | None = None


class Request(msgspec.Struct):
    file: str
    dest: str
    options: dict[str, Any]
    folder: str
    """The folder in which a transform runs."""
    reply_file: str
    partition: list[tuple[str, str | None]]
    """The `key=value` folders that the user's file lies in."""
    kill_between: tuple[int, int] | None
    """It is killed once it has committed at least the first number of records, if that is fewer than the second."""

    def reply(self, reply: Reply) -> None:
        Path(self.reply_file).write_text(encode(reply))


def encode(struct: Request | Reply) -> str:
    return json.dumps(msgspec.to_builtins(struct))  # msgspec's own encoder refuses a path that is not UTF-8


class Killer(Watcher):
    """Kills the load from inside, since a kill from outside might come when a quick load is already done."""

    def __init__(self, request: Request) -> None:
        self.request, self.parent = request, os.getppid()

    def progress(self, progress: Progress) -> None:
        if progress.phase is Phase.WRITING and progress.counts.read in range(*self.request.kill_between or (0, 0)):
            self.request.reply(Reply(killed_at=progress.counts.written))
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))

    def should_stop(self) -> bool:
        return os.getppid() != self.parent


def main() -> None:
    request = Request(**json.loads(os.environ.pop(VARIABLE)))
    options, watcher = Options.parse(request.options), Killer(request)
    prepare(request.folder, runs_user_code=bool(options.transform or options.batch_transform))
    from ladle.load.run import load
    from ladle.sources.finding import find_sources

    try:
        with find_sources([request.file], options) as [source]:
            source.partition = tuple((key, value) for key, value in request.partition)
            request.reply(Reply(summary=load(source, request.dest, options, watcher).pack()))
    except LadleError as error:
        request.reply(Reply(error=error.message.to_json()))


if __name__ == "__main__":
    main()
