"""A run and its attempts, as the history gives them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from msgspec import to_builtins

from ladle.errors import BadFile, TooManyRejects
from ladle.flows.flow import Flow
from ladle.messages import Message, Part, Surface, Text, Way
from ladle.report import Counts, Outcome, Progress, Summary
from ladle.runs.history.liveness import Process
from ladle.runs.states import TRANSITIONS, UNDONE, AttemptOutcome, Origin, State, Success

MAX_ATTEMPTS = 1000


class Sample(NamedTuple):
    at: float
    memory: int
    """The most since the sample before, in bytes."""
    rows_per_second: float
    bytes_per_second: float


@dataclass(frozen=True)
class Attempt:
    number: int
    process: Process
    started: float
    beat: float
    ended: float | None
    outcome: AttemptOutcome | None
    reason: Text | None
    error: str | None
    """The name of the error's class."""
    progress: Progress | None
    """The run's latest, which an earlier attempt may have made."""
    notice: str | None
    memory: int
    peak_memory: int

    @property
    def seconds(self) -> float:
        return (self.ended or self.beat) - self.started

    def to_json(self) -> dict[str, Any]:
        return {
            "number": self.number,
            "outcome": self.outcome,
            "reason": self.reason,
            "host": self.process.host,
            "pid": self.process.pid,
            "started": iso(self.started),
            "ended": iso(self.ended),
            "peak_memory": self.peak_memory,
            "committed": self.progress.counts.read if self.progress else 0,
            "line": (self.progress and self.progress.line) or None,
        }


@dataclass(frozen=True)
class Undo:
    """How far `ladle undo` has come with a run."""

    at: float
    rows: int
    finished: bool


@dataclass(frozen=True)
class Run:
    id: str
    seq: int
    flow: Flow
    """With no secret in it."""
    origin: Origin
    state: State
    outcome: Success | None
    wanted: State | None
    """The state that someone has asked for, while the load is still on its way to a batch boundary."""
    reason: Text | None
    created: float
    ended: float | None
    announce: bool
    queue: str | None
    turn: int
    """How often its state has changed."""
    upload: str | None
    upload_sha256: str | None
    """Tells a retry from another file under the same idempotency key."""
    sender: str | None
    """The variable of the upload-only token that it came with."""
    settled: bool | None
    """As its summary has it. None if it has none, or an earlier release's: then only `read` and its parts are known."""
    undo: Undo | None
    attempts: Sequence[Attempt]

    @property
    def progress(self) -> Progress | None:
        return self.attempts[-1].progress if self.attempts else None

    @property
    def share(self) -> int | None:
        """The percentage of a running load that is done, over all its files and phases."""
        live = self.progress if self.state is State.RUNNING else None
        return int(100 * live.share) if live and live.share is not None else None

    @property
    def surface(self) -> Surface:
        return surface_of(self.flow, self.origin)

    def public(self, message: Part) -> Text:
        """Return a message about this run as it may be stored, logged and sent."""
        return Text(Message(message).without_values(), surface=self.surface)

    @property
    def counts(self) -> Counts:
        return self.progress.counts if self.progress else Counts()

    @property
    def staged(self) -> int:
        """The written rows that readers could not see yet, when it last reported."""
        return self.progress.staged if self.progress else 0

    @property
    def visible(self) -> int:
        return self.counts.written - self.staged

    @property
    def kills(self) -> int:
        return sum(1 for attempt in self.attempts if attempt.outcome in (AttemptOutcome.KILLED, AttemptOutcome.LOST))

    @property
    def ways(self) -> list[Way]:
        return Message(self.reason or "").ways

    @property
    def needs_another_file(self) -> bool:
        """Whether it failed for what its file holds, and no option would help."""
        return self.state is State.FAILED and self.attempts[-1].error == BadFile.__name__ and not self.ways

    @property
    def has_too_many_rejects(self) -> bool:
        """Whether it failed on `max_rejects`. Those that stopped it are not among its counts."""
        return self.state is State.FAILED and self.attempts[-1].error == TooManyRejects.__name__

    @property
    def seconds(self) -> float:
        """The time spent in attempts, not in waiting."""
        return sum(attempt.seconds for attempt in self.attempts)

    @property
    def peak_memory(self) -> int:
        return max((attempt.peak_memory for attempt in self.attempts), default=0)

    @property
    def waiting(self) -> bool:
        """Whether a worker will take it without anyone asking."""
        return self.queue is not None and self.state in (State.QUEUED, State.INTERRUPTED)

    @property
    def is_stopped(self) -> bool:
        """Whether it began, did not succeed, and will not continue unless someone asks."""
        is_over = self.state not in (State.QUEUED, State.RUNNING, State.SUCCEEDED) and not self.waiting
        return is_over and bool(self.attempts and self.flow.destination) and not self.undo

    @property
    def status(self) -> str:
        """The state, with what else a person wants to know at a glance."""
        if self.undo:
            return UNDONE if self.undo.finished else "partly undone"
        if self.state is State.RUNNING and self.wanted:
            return "pausing" if self.wanted is State.PAUSED else "cancelling"
        return self.outcome or self.state

    @property
    def actions(self) -> list[str]:
        """Those of pause, resume and cancel that fit its state."""
        fits = {
            "pause": (self.state, State.PAUSED) in TRANSITIONS and not self.wanted,
            "resume": (self.state, State.QUEUED) in TRANSITIONS and self.state != State.RUNNING and not self.waiting,
            "cancel": (self.state, State.CANCELLED) in TRANSITIONS and self.wanted is not State.CANCELLED,
        }
        return [action for action, fit in fits.items() if fit and not self.undo]

    def to_json(self) -> dict[str, Any]:
        live = self.progress if self.state is State.RUNNING else None
        return {
            "run": self.id,
            "state": self.state,
            "outcome": UNDONE if self.undo else self.outcome or self.state,
            "reason": self.reason,
            "ways": [{"option": way.name, "value": way.value} for way in self.ways],
            "flow": self.flow.name,
            "source": list(self.flow.shown_sources),
            "destination": self.flow.destination,
            "origin": self.origin,
            "created": iso(self.created),
            "ended": iso(self.ended),
            "undo": self.undo and {**to_builtins(self.undo), "at": iso(self.undo.at)},
            **self.counts.to_json(knows_changes=self.settled is not None),
            "staged": self.staged,
            "seconds": round(self.seconds, 3),
            "peak_memory": self.peak_memory,
            "progress": live
            and {key: value for key, value in to_builtins(live).items() if key not in ("counts", "staged")},
            "attempts": [attempt.to_json() for attempt in self.attempts],
        }

    def to_json_with(self, summary: Summary | None) -> dict[str, Any]:
        details = summary.to_json() if summary else {}
        return {**self.to_json(), **{key: details.get(key, []) for key in ("files", "notes", "drift")}}


def success_of(run: Run, summary: Summary) -> Success:
    outcomes = {file.outcome for file in summary.files}
    if Outcome.LOADED not in outcomes:
        if Outcome.SKIPPED in outcomes:
            return Success.SKIPPED
        return Success.ALREADY_LOADED if Outcome.ALREADY_LOADED in outcomes else Success.NOTHING
    if summary.counts == Counts() and outcomes <= {Outcome.LOADED, Outcome.ALREADY_LOADED}:
        return Success.NOTHING
    if summary.rejected and not summary.written:
        return Success.ALL_REJECTED
    if Outcome.SKIPPED in outcomes:
        return Success.WITH_SKIPS
    if summary.rejected:
        return Success.WITH_REJECTS
    return Success.AFTER_KILLS if run.kills else Success.CLEAN


def surface_of(flow: Flow, origin: Origin) -> Surface:
    """Return where a run's options were given."""
    return Surface.PYTHON if origin is Origin.LIBRARY and not flow.name else flow.surface


def reason_to_json(reason: str | None) -> str | None:
    return json.dumps(Message(reason).without_values().to_json()) if reason else None


def reason_from(stored: str | None, surface: Surface) -> Text | None:
    return Text(Message.from_json(json.loads(stored)), surface=surface) if stored else None


def iso(moment: float | None) -> str | None:
    return None if moment is None else datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")


def as_json(value: object) -> str | None:
    """Return a value as it is stored. msgspec's own encoder refuses the lone surrogates that a file's name may hold."""
    return None if value is None else json.dumps(to_builtins(value))
