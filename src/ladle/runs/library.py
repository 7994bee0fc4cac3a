"""`ladle.load`: a load in the caller's own process, with its entry in the history and a watchdog beside it."""

import inspect
import logging
import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Unpack

from ladle.errors import LadleError, UsageError
from ladle.flows.flow import Flow
from ladle.flows.paths import TypedPaths
from ladle.flows.request import named_flow
from ladle.flows.variables import escape
from ladle.keywords import LoadOptions
from ladle.messages import Surface
from ladle.options import Options, listing_options
from ladle.processes import own_memory
from ladle.read.given import AnySource, OpenFile, PathLike, Rows, is_name, recognise
from ladle.read.pages import Pages
from ladle.report import Progress, Summary
from ladle.runs.alerts.sender import history_session
from ladle.runs.foreground import begin_run, record_startup_failure
from ladle.runs.history import Origin, Run
from ladle.runs.history.runs import unreported_runs
from ladle.runs.supervisor.endings import Ending, failure_of
from ladle.runs.supervisor.heartbeat import Heartbeat, LogDisplay
from ladle.runs.supervisor.lifecycle import run_attempt
from ladle.runs.supervisor.maintenance import maintain_and_send
from ladle.runs.supervisor.spawn import watchdog

if TYPE_CHECKING:
    from ladle.destinations.sink import Sink

MEASURE_SECONDS = 0.25
log = logging.getLogger("ladle")


@listing_options
def load(
    source: AnySource,
    dest: "PathLike | Sink | None" = None,
    *,
    on_progress: Callable[[Progress], object] | None = None,
    **options: Unpack[LoadOptions],
) -> Summary:
    """Load files or a program's rows into a table, each row exactly once. With no `dest`, run the flow that is named.

    The options are those of `ladle load`, with underscores for dashes. A failure raises a `LadleError`, and the same
    call continues from where it stopped. A bad file among many raises once the others are loaded.
    """
    flow = None
    try:
        if not (on_progress is None or callable(on_progress)) or inspect.iscoroutinefunction(on_progress):
            raise UsageError("on_progress takes a function of one ladle.Progress, and not an async one.")
        if dest is None:
            return _load(flow := _named_flow(source, options), on_progress)
        parsed, given = Options.parse(options), recognise(source)
        flow = _unnamed_flow(given, dest, parsed)
        return _load(flow, on_progress, None if isinstance(given, list) else given, None if is_name(dest) else dest)
    except LadleError as error:
        paths = TypedPaths.of(flow) if flow else TypedPaths([os.environ.get("LADLE_FLOWS", "ladle.toml")])
        error.message = paths.restore(error.message).message
        error.reword(Surface.PYTHON)
        raise


class _CallerDisplay(LogDisplay):
    """Hands the progress to the caller's function, one call at a time."""

    def __init__(self, run: Run, on_progress: Callable[[Progress], object] | None) -> None:
        super().__init__(run, log.info)
        self._on_progress, self._lock = on_progress, threading.Lock()

    def show(self, progress: Progress, memory: int) -> None:
        if self._on_progress:
            with self._lock:
                self._on_progress(progress)


def _load(
    flow: Flow, on_progress: Callable[[Progress], object] | None, source: object = None, sink: object = None
) -> Summary:
    def work(heartbeat: Heartbeat) -> Ending:
        from ladle.read.pool import frugal_pool
        from ladle.runs.work import do_flow

        # The caller's own memory is in the figure, so it is recorded and never judged.
        heartbeat.measured(own_memory(os.getpid()))
        heartbeat.every(MEASURE_SECONDS, lambda: heartbeat.measured(own_memory(os.getpid())))
        maintain_and_send(history)
        with frugal_pool():
            unreported = unreported_runs(history, run)
            summary = do_flow(flow, run.id, heartbeat, unreported=unreported, source=source, sink=sink)
        summary = replace(summary, run=run.id)
        if failure := failure_of(summary):
            raise failure
        return Ending.of_summary(summary).hidden(flow, Surface.PYTHON)

    try:
        # The watchdog comes first, so that the run is never in the history without it.
        with history_session() as history, watchdog(log.warning):
            run = begin_run(history, flow, Origin.LIBRARY)
            _, ending = run_attempt(history, run, flow, work, _CallerDisplay(run, on_progress))
    except LadleError as error:
        error.summary = Ending.of_error(error).hidden(flow, Surface.PYTHON).summary
        error.message = flow.without_secrets(error.message)
        raise
    assert ending.summary
    return ending.summary


def _named_flow(name: object, options: Mapping[str, object]) -> Flow:
    if not isinstance(name, str):
        raise UsageError("Give a source and a destination, or the name of a flow.")
    try:
        return named_flow(name, None, options)
    except UsageError as error:
        record_startup_failure(name, None, Origin.LIBRARY, error)
        raise


def _unnamed_flow(given: list[str] | Rows | OpenFile | Pages, dest: object, options: Options) -> Flow:
    """Return the flow of a call. It has only a name for each of the program's own objects."""
    objects = {"source": not isinstance(given, list), "destination": not is_name(dest)}
    return Flow(
        source=list(map(escape, given if isinstance(given, list) else [given.name])),
        destination=escape(os.fspath(dest)) if is_name(dest) else type(dest).__name__,
        options={name: escape(value) if isinstance(value, str) else value for name, value in options.given().items()},
        withheld=[key for key, is_object in objects.items() if is_object],
    )
