"""The process that does a supervised load.

It takes orders on one pipe, a line each: the flow, then the run, and then "continue" or "stop". It reports on what was
its standard output, a JSON array a line. When the orders end, its parent is gone, and it exits.
"""

import gc

if __name__ == "__main__":
    gc.disable()  # until all is imported: imports make many objects and no garbage

import json
import os
import signal
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn, TextIO

from msgspec import to_builtins

from ladle.errors import LadleError
from ladle.flows.flow import Flow
from ladle.flows.process import prepare
from ladle.report import Progress, Watcher
from ladle.runs.supervisor.endings import Ending
from ladle.runs.supervisor.signals import STOP_SIGNALS


class Reporter(Watcher):
    def __init__(self, reports: TextIO) -> None:
        self.stopping = False
        self._reports, self._lock = reports, threading.Lock()

    def progress(self, progress: Progress) -> None:
        self.send("progress", progress)

    def notice(self, message: str) -> None:
        self.send("notice", message)

    def should_stop(self) -> bool:
        return self.stopping

    def stop(self, *_: object) -> None:
        self.stopping = True

    def send(self, kind: str, content: Any) -> None:
        line = json.dumps([kind, to_builtins(content, enc_hook=lambda text: {"parts": text.message.to_json()})])
        with self._lock, suppress(BrokenPipeError):
            self._reports.write(line + "\n")
            self._reports.flush()


def main(handle: int) -> NoReturn:
    if sys.platform == "win32":
        import msvcrt

        handle = msvcrt.open_osfhandle(handle, os.O_RDONLY)
    os.set_inheritable(handle, False)
    orders, reports = os.fdopen(handle), os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a transform prints is a message, not a result
    flow = Flow.from_json(json.loads(orders.readline() or _leave()))
    reporter = Reporter(reports)
    _take_signals(reporter)
    prepare(flow.folder, runs_user_code=flow.runs_user_code)
    with suppress(OSError):  # if Linux runs out of memory, it should take this process and leave the one that reports
        Path("/proc/self/oom_score_adj").write_text("500")
    try:
        from ladle.runs.work import do_flow, import_drivers  # the slow part, while the parent writes the history

        import_drivers(flow)
        gc.freeze()
        gc.enable()

        run_id, unreported, max_silence = json.loads(orders.readline() or _leave())
        heard = threading.Event()
        threading.Thread(target=_follow_orders, args=(orders, reporter, heard), daemon=True).start()
        if max_silence:
            threading.Thread(target=_leave_on_silence, args=(heard, max_silence), daemon=True).start()
        ending = Ending.of_summary(do_flow(flow, run_id, reporter, unreported=unreported))
    except BaseException as error:
        if not isinstance(error, LadleError | MemoryError):
            frames = "".join(traceback.format_tb(error.__traceback__))  # the error's own text may hold row values
            reporter.notice(f"Traceback (most recent call last):\n{frames}{type(error).__name__}")
        ending = Ending.of_error(error)
    reporter.send("ending", ending.hidden(flow))
    if flow.runs_user_code:  # it may have files to flush
        sys.exit()
    _leave()


def _take_signals(reporter: Reporter) -> None:
    """Stop cleanly on a signal, since a terminal and systemd signal the child along with its parent."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, reporter.stop)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


def _follow_orders(orders: TextIO, reporter: Reporter, heard: threading.Event) -> None:
    while order := orders.readline():
        heard.set()
        if json.loads(order) == "stop":
            reporter.stop()
    _leave()


def _leave_on_silence(heard: threading.Event, max_silence: float) -> None:
    """Exit when the worker freezes. Its run goes to another, which needs the table that this process holds."""
    # In two halves, so that a freeze of both processes together is not taken for the parent's alone.
    while heard.wait(max_silence / 2) or heard.wait(max_silence / 2):
        heard.clear()
    _leave()


def _leave() -> NoReturn:
    """Exit at once. All that matters is committed, and tearing pyarrow down takes time."""
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]))
