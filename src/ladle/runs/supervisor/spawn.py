"""The parent's end of the child and of the watchdog. It imports little, so that the child gets an early start."""

import os
import select
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from subprocess import DEVNULL, PIPE, Popen

from ladle.runs.supervisor.signals import stop_signals_blocked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ladle.flows.flow import Flow

MAX_REPORT_BYTES = 64 * 2**20
"""The longest is the summary, with up to 10,000 files and a reason for each."""


class Child(AbstractContextManager["Child"]):
    """The process of a load. It imports the engine upon `prepare`, and touches no data before `start`."""

    def __init__(self, *, share_input: bool) -> None:
        reading, writing = os.pipe()
        try:
            self.process = _spawn(reading, share_input)
        except OSError as error:
            from ladle.errors import LadleError

            os.close(writing)
            raise LadleError(f"Cannot start the load's process: {error.strerror}. Check the system's limits.") from None
        finally:
            os.close(reading)
        self.pid = self.process.pid
        self._orders = os.fdopen(writing, "w")

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._orders.close()
        self.process.kill()
        self.process.wait()
        assert self.process.stdout
        self.process.stdout.close()

    def prepare(self, flow: "Flow") -> None:
        self.order(flow.to_json())

    def start(self, run_id: str, *, unreported: Sequence[str], max_silence: float | None) -> None:
        """With `max_silence`, the child ends itself after that many seconds without a `keep_alive`."""
        self.order([run_id, unreported, max_silence])

    def keep_alive(self) -> None:
        # A child that is frozen reads nothing, and its full pipe must not hold the parent up.
        if sys.platform == "win32" or select.select([], [self._orders], [], 0)[1]:
            self.order("continue")

    def reports(self) -> "Iterator[tuple[str, Any]]":
        """Yield each report's kind and content until the child is gone. A line that a kill has cut short is dropped."""
        import json

        assert self.process.stdout
        while (line := self.process.stdout.readline(MAX_REPORT_BYTES)).endswith(b"\n"):
            with suppress(ValueError):  # something printed it as the interpreter started
                kind, content = json.loads(line, object_hook=_text_or_fields)
                yield kind, content

    def order(self, content: object) -> None:
        import json

        with suppress(OSError):  # it is dead, which `status` will tell
            self._orders.write(json.dumps(content) + "\n")
            self._orders.flush()


@contextmanager
def watchdog(warn: Callable[[str], None]) -> Iterator[None]:
    """Have this process's attempts recorded as lost, and announced, if it dies within the block."""
    from pathlib import Path

    command = [sys.executable, "-P", "-S", str(Path(__file__).with_name("watchdog.py")), str(os.getpid())]
    process = None
    try:
        try:
            if sys.executable and not hasattr(sys, "frozen"):  # a frozen program would start itself again
                # It must outlive a kill of the program's process group, and the SIGTERM with which systemd cleans up.
                with stop_signals_blocked():
                    process = Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)
        except OSError as error:
            warn(f"Cannot start the load's watchdog: {error.strerror}. Only a later command will notice a kill.")
        yield
    finally:
        if process and process.stdin:
            with suppress(OSError), process:
                os.write(process.stdin.fileno(), b"goodbye")
                process.kill()  # a short load need not wait for an interpreter to start


def _text_or_fields(fields: "dict[str, Any]") -> object:
    from ladle.messages import Message, Text

    return Text(Message.from_json(fields["parts"])) if "parts" in fields else fields


def _spawn(orders: int, share_input: bool) -> Popen[bytes]:
    # -P: a user's own csv.py in the current folder must not stand in for a library.
    command = [sys.executable, "-P", "-m", "ladle.runs.supervisor.child"]
    stdin = None if share_input else DEVNULL
    if sys.platform == "win32":
        import msvcrt

        handle = msvcrt.get_osfhandle(orders)
        os.set_handle_inheritable(handle, True)
        inherited = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})
        return Popen([*command, str(handle)], stdin=stdin, stdout=PIPE, startupinfo=inherited)
    with stop_signals_blocked():  # a Ctrl-C waits until the child has its handlers
        if share_input:  # which includes the pipes that a shell hands over for <(...)
            os.set_inheritable(orders, True)
            return Popen([*command, str(orders)], stdout=PIPE, close_fds=False)
        return Popen([*command, str(orders)], stdin=stdin, stdout=PIPE, pass_fds=[orders])
