"""The states of a run, every transition between them, and the other enums that the history stores."""

from collections.abc import Mapping
from enum import StrEnum


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    PAUSED = "paused"
    INTERRUPTED = "interrupted"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SUCCEEDED = "succeeded"


class Success(StrEnum):
    """What a run that succeeded has done. The first that fits is the one."""

    SKIPPED = "skipped"
    ALREADY_LOADED = "already loaded"
    NOTHING = "nothing to load"
    ALL_REJECTED = "all rejected"
    WITH_SKIPS = "succeeded with skipped files"
    WITH_REJECTS = "succeeded with rejects"
    AFTER_KILLS = "succeeded after kills"
    CLEAN = "succeeded"


UNDONE = "undone"
OUTCOMES = (*reversed(Success), *(state for state in State if state is not State.SUCCEEDED), UNDONE)
"""What lists of runs show, and can be filtered by."""


class AttemptOutcome(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"
    KILLED = "killed"
    LOST = "lost"


class Origin(StrEnum):
    COMMAND = "command"
    LIBRARY = "library"
    SUBMIT = "submit"
    SCHEDULE = "schedule"
    WATCH = "watch"
    UPLOAD = "upload"


class Kind(StrEnum):
    """A kind of outgoing message. Its value is also the flow's key that names its URLs."""

    ALERT = "alert"
    PING = "ping"
    RECEIPT = "receipt_url"


TRANSITIONS: Mapping[tuple[State, State], str] = {
    (State.QUEUED, State.RUNNING): "an attempt starts",
    (State.QUEUED, State.PAUSED): "ladle pause",
    (State.QUEUED, State.CANCELLED): "ladle cancel",
    (State.RUNNING, State.SUCCEEDED): "every record is accounted for",
    (State.RUNNING, State.FAILED): "an error, or three deaths in a row with no progress",
    (State.RUNNING, State.INTERRUPTED): "a kill, a lost process, or a signal to the command",
    (State.RUNNING, State.QUEUED): "its worker stops and hands it over",
    (State.RUNNING, State.PAUSED): "ladle pause, at the next batch boundary",
    (State.RUNNING, State.CANCELLED): "ladle cancel, at the next batch boundary",
    (State.INTERRUPTED, State.RUNNING): "the next attempt starts, or a command that seemed lost wakes up",
    (State.INTERRUPTED, State.QUEUED): "ladle resume",
    (State.INTERRUPTED, State.PAUSED): "ladle pause",
    (State.INTERRUPTED, State.CANCELLED): "ladle cancel",
    (State.PAUSED, State.QUEUED): "ladle resume",
    (State.PAUSED, State.CANCELLED): "ladle cancel",
    (State.FAILED, State.QUEUED): "ladle resume",
    (State.FAILED, State.CANCELLED): "ladle cancel",
}
