"""Finds a sink's state, and makes the sink that a flow names as FILE.py:CLASS."""

import inspect
import re
from dataclasses import replace
from pathlib import Path

from ladle.destinations.address import Address, sink_pointer, sink_state
from ladle.destinations.sink import Sink
from ladle.destinations.sink.caller import write_never_runs
from ladle.errors import UsageError
from ladle.home import private_database
from ladle.messages import Option
from ladle.options import Options
from ladle.user_code import described, import_file

MAX_CONCURRENCY = 256
_NOT_FOR_A_SINK = ("table", "mode", "atomic", "new_columns", "ladle_schema", "drained", "missing_columns")


def locate_sink(sink: Sink, options: Options) -> tuple[Address, Options]:
    """Check the sink, and return its address and the options to load with."""
    _check(sink)
    check_options(options)
    path = private_database(sink_state(sink.name))
    return Address("sink", str(path), path, sink=sink), replace(options, table=sink.name)


def check_options(options: Options) -> None:
    if unfit := [option for option in _NOT_FOR_A_SINK if option in options.given()]:
        raise UsageError("A sink has no table, and can only be appended to. Leave out ", Option(unfit[0]), ".")


def locate_named_sink(named: str, options: Options) -> tuple[Address, Options]:
    address, options = locate_sink(_make(named), options)
    sink_pointer(named).write_text(options.table or "")
    return replace(address, shown=named), options


def sink_class(named: str) -> type[Sink]:
    file, _, name = named.rpartition(":")
    module, _ = import_file(Path(file), "sink")
    if not (isinstance(kind := getattr(module, name, None), type) and issubclass(kind, Sink)):
        raise UsageError(f"{file} has no subclass of ladle.Sink that is named {name}.")
    return kind


def _make(named: str) -> Sink:
    kind = sink_class(named)
    try:
        sink = kind()
        _ = getattr(sink, "name", None), sink.batch_size, sink.concurrency  # each may be a property
    except (Exception, SystemExit) as error:
        raise UsageError(f"The sink {named} fails as it is made, with no arguments: ", described(error)) from None
    return sink


def _check(sink: Sink) -> None:
    if not isinstance(sink, Sink):
        raise UsageError("The destination is a path, a URL, or an instance of a subclass of ladle.Sink.")
    kind, name = type(sink).__name__, getattr(sink, "name", None)
    if not isinstance(name, str) or not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,99}", name, re.IGNORECASE | re.ASCII):
        raise UsageError(
            f"Give {kind} a name that says where its rows go, such as crm-contacts: up to 100 letters, digits, dots, "
            "dashes and underscores. ladle remembers under it what it has delivered."
        )
    if type(sink.batch_size) is not int or sink.batch_size < 1:
        raise UsageError(f"The batch_size of {kind} is a number of rows from 1 up, not {sink.batch_size!r}.")
    if type(sink.concurrency) is not int or not 1 <= sink.concurrency <= MAX_CONCURRENCY:
        raise UsageError(
            f"The concurrency of {kind} is a number of calls from 1 to {MAX_CONCURRENCY}, not {sink.concurrency!r}."
        )
    if not callable(sink.write) or inspect.isgeneratorfunction(sink.write) or inspect.isasyncgenfunction(sink.write):
        raise write_never_runs(sink)
