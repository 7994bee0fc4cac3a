"""The flows of a worker's file, read again whenever it changes. The web pages go by the same judgement."""

import logging
import threading
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ladle.errors import UsageError
from ladle.flows.file import read_sound_flows, salvage_alert
from ladle.flows.flow import Flow
from ladle.flows.secrets import NEEDED_TO_LOAD, refuse_written_secrets, storable
from ladle.runs.alerts.channels import has_channels, urls_of
from ladle.runs.alerts.events import about_flow
from ladle.runs.history import History, Kind, schedules
from ladle.units import DAY

log = logging.getLogger("ladle.worker")


@dataclass(frozen=True)
class Catalog:
    flows: Mapping[str, Flow] = field(default_factory=dict)
    """As they run, which for a faulty one is not as it is written."""
    faults: Mapping[str, str] = field(default_factory=dict)
    """For each faulty flow, what is wrong and what follows from that."""
    error: str | None = None
    """What is wrong with the file as a whole since its last edit."""

    @property
    def unattended(self) -> dict[str, Flow]:
        return {name: flow for name, flow in self.flows.items() if flow.unattended}


class FlowReloader:
    def __init__(self, history: History, find_file: Callable[[], Path | None], *, needs_a_flow: bool = False) -> None:
        """Read the file, if there is one yet. Raise `UsageError` if it is faulty as a whole."""
        self._history, self._find_file, self._lock = history, find_file, threading.Lock()
        self.file, self._catalog = find_file(), Catalog()
        self._version = self._file_version()
        self._read(needs_a_flow)

    def current(self) -> Catalog:
        """Return the flows as they are now. An edit that breaks the whole file leaves them as they were."""
        with self._lock:
            self.file = self.file or self._find_file()
            if (version := self._file_version()) != self._version:
                try:
                    self._read()
                    log.info("Read %s.", self.file)
                except UsageError as error:
                    log.error("%s The flows continue as they were.", error)
                    self._catalog = replace(self._catalog, error=str(error))
                    step = "Fix the file. No worker can start until then."
                    self._announce(self._catalog.unattended, "runs as before a faulty edit", str(error), step)
                self._version = version
            return self._catalog

    def _read(self, needs_a_flow: bool = False) -> None:
        if not self.file:
            return
        before, (flows, errors) = self._catalog, read_sound_flows(self.file)
        errors |= {name: error for name, flow in flows.items() if (error := _why_not_unattended(flow))}
        if needs_a_flow and errors and flows.keys() <= errors.keys():
            raise next(iter(errors.values()))
        faults = {}
        for name, error in errors.items():
            if name in (before.unattended if name in flows else before.flows):
                flows[name], effect = before.flows[name], "It runs as it did before that edit."
            elif name in flows:
                flows[name] = replace(flows[name], schedule=None, watch=False, expect_by=None)
                effect = "Until that is fixed, it runs only when someone starts it."
            else:
                effect = "Until that is fixed, it cannot run."
            faults[name] = f"{error} {effect}"
        catalog = Catalog(flows, faults)
        schedules.register_schedules(self._history, str(self.file), catalog.unattended)
        self._catalog = catalog
        for name, fault in faults.items():
            if before.faults.get(name) != fault:
                log.error("%s", fault)
                self._announce_fault(self.file, name, fault)

    def _announce_fault(self, file: Path, name: str, fault: str) -> None:
        """Tell the flow's own channels, or else those of another flow."""
        alert = flow.alert if (flow := self._catalog.flows.get(name)) else salvage_alert(name, file)
        own = Flow(name=name, file=str(file), destination="", withheld=NEEDED_TO_LOAD, alert=alert)
        step = "Fix the file. The other flows continue."
        if alert != [] and not self._announce({name: own}, "is faulty", fault, step):
            self._announce(self._catalog.unattended, f"has a faulty flow beside it, {name}", fault, step)

    def _announce(self, flows: Mapping[str, Flow], event: str, cause: str, step: str) -> bool:
        """Alert the first flow that has a channel, at most once a day. Return whether one has."""
        for flow in flows.values():
            with suppress(UsageError):
                if urls_of(flow, Kind.ALERT):
                    key = f"fault:{zlib.crc32(ascii(cause).encode())}:{self._history.now() // DAY}"
                    about_flow(self._history, storable(flow), key, event, cause, step)
                    return True
        return False

    def _file_version(self) -> tuple[int, ...] | None:
        with suppress(OSError):
            if self.file:
                status = self.file.stat()
                return status.st_mtime_ns, status.st_ctime_ns, status.st_size
        return None


def _why_not_unattended(flow: Flow) -> UsageError | None:
    """Return what keeps the flow from running by the clock or a watch, if it is meant to."""
    if not flow.unattended:
        return None
    if flow.alert is None and not has_channels(flow):
        return UsageError(
            f"{flow.file}: nobody would hear if the flow {flow.name} failed. Give it a channel, with"
            ' alert = "${VAR}" or LADLE_ALERT, or say that it wants none, with alert = "none".'
        )
    try:
        if flow.schedule or flow.watch:
            refuse_written_secrets(flow)
        for kind in Kind:
            urls_of(flow, kind)
    except UsageError as error:
        return UsageError(f"{flow.file}, flows.{flow.name}: {error}")
    return None
