"""What an upload's sender may settle: how the file is read, where the flow leaves that open."""

import json
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import convert

from ladle.errors import LadleError, UsageError
from ladle.flows.flow import Flow
from ladle.flows.variables import escape
from ladle.messages import Surface
from ladle.options import READING, USAGES, VALUES, Form, Options
from ladle.runs.history import Run, State
from ladle.runs.worker import spool

CHOICES = (
    *("encoding", "separator", "quote", "no_header", "skip_lines", "skip_footer", "format"),
    *("sheet", "member", "json_key", "date_order", "decimal_mark", "timezone"),
)
"""Listed one by one, so that a new option is closed to senders."""
MAX_VALUE_LENGTH = 200
PREVIEW_SECONDS = 20
_USUAL = {"encoding": ("cp1252", "cp1250", "cp1251"), "separator": (",", ";", "tab"), "timezone": ("UTC",)}
_FOR_PREVIEWS = ("type", "memory", "max_record")
_one_preview = threading.Lock()


class Offer(NamedTuple):
    """One value of an option, with the first rows as it reads them."""

    option: str
    value: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | None]]
    problem: str
    """Why there are no rows. It may hold row values."""


def choosable(flow: Flow) -> list[str]:
    return [name for name in CHOICES if name not in flow.options or name in (flow.overridden or ())]


def checked_choices(flow: Flow, words: Mapping[str, str]) -> dict[str, Any]:
    """Return the words of a request as options, or raise unless a sender may set each."""
    chosen: dict[str, Any] = {}
    for name, word in words.items():
        if name not in CHOICES:
            raise UsageError(f"An upload may settle only how its file is read: {', '.join(CHOICES)}.")
        if name not in choosable(flow):
            raise UsageError(f"The flow {flow.name} sets {name} itself. Send a file that fits, or ask its operator.")
        if len(word) > MAX_VALUE_LENGTH or "\0" in word:
            raise UsageError(f"{name} takes at most {MAX_VALUE_LENGTH} characters of text.")
        is_flag = USAGES[name].form is Form.FLAG
        chosen[name] = {"true": True, "false": False}.get(word, word) if is_flag else escape(word)
    try:
        Options.parse({**flow.options, **chosen})
    except UsageError as error:
        raise error.reword(Surface.FLOW) from None
    return chosen


def can_choose(run: Run) -> bool:
    return bool(run.upload) and run.state is State.FAILED and not spool.is_released(run)


def open_choices(run: Run) -> list[str]:
    """Return the options that a failed upload's error names, and that its sender may set."""
    named = dict.fromkeys(way.name for way in run.ways) if can_choose(run) else ()
    return [name for name in named if name in choosable(run.flow)]


def offers(run: Run, tried: Mapping[str, str]) -> list[Offer]:
    """Return the readings that the error leaves open, or the one that is `tried`, each with a preview."""
    candidates = {name: [word] for name, word in tried.items() if checked_choices(run.flow, {name: word})}
    for name in () if tried else open_choices(run):
        named = [
            "true" if way.value is True else str(way.value)
            for way in run.ways
            if way.name == name and way.value is not None
        ]
        candidates[name] = list(dict.fromkeys([*named, *_USUAL.get(name, ())])) or list(USAGES[name].choices)
    if not candidates:
        return []
    # No code of the flow runs for a preview.
    kept = [name for name in run.flow.options if USAGES[name].group in (READING, VALUES) or name in _FOR_PREVIEWS]
    flow = Flow(destination="", options={name: run.flow.options[name] for name in kept})
    return _previews(json.dumps([str(spool.path_of(run)), flow.to_json(), candidates]))


@lru_cache(maxsize=16)
def _previews(request: str) -> list[Offer]:
    """Ask a process of its own, one at a time, so that no file's content takes the caller's memory or time."""
    if not _one_preview.acquire(timeout=PREVIEW_SECONDS):
        raise LadleError("Other previews are being made. Try again soon.")
    try:
        command = [sys.executable, "-P", "-m", "ladle.runs.preview"]
        # ladle: ignore[whole-read] our own process prints a few preview rows for each choice
        done = subprocess.run(command, input=request.encode(), capture_output=True, timeout=PREVIEW_SECONDS, check=True)
    except (subprocess.SubprocessError, OSError):
        raise LadleError("No preview could be made of this file. It can still be loaded with a choice.") from None
    finally:
        _one_preview.release()
    return convert(json.loads(done.stdout), list[Offer])
