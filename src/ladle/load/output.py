"""A load into a file. It is staged like a new table, unless the file is there and may not be replaced."""

from collections.abc import Sequence

from ladle.checkpoints import Route
from ladle.destinations.file.base import file_exists
from ladle.destinations.file.destination import FileDestination
from ladle.errors import Refused, UsageError
from ladle.load import outcomes
from ladle.load.checkpointing import loaded_files
from ladle.load.comparison import Comparison
from ladle.load.context import LoadContext
from ladle.load.identity import Done
from ladle.load.staged import load_staged
from ladle.messages import Way
from ladle.report import FileSummary
from ladle.sources import Source
from ladle.sources.base import check_size


def load_output(context: LoadContext, sources: list[Source]) -> list[FileSummary]:
    for source in sources:  # to skip one would leave the file without its rows for good
        check_size(source.name, source.size, context.options.max_file)
    if written := already_written(context, sources):
        return [outcomes.passed_over(source, done) for source, done in written.items()]
    files = load_staged(context, sources)
    _destination(context).shrink_ledger()
    return files


def already_written(context: LoadContext, sources: Sequence[Source]) -> dict[Source, Done]:
    """Return each source's load if the file holds just these, and nothing if it is to be written. Otherwise raise."""
    destination = _destination(context)
    address, output = destination.address, destination.output
    if output.exists() and any(source.path and source.path.samefile(output) for source in sources):
        raise UsageError(f"{address.shown} is both a source and the destination. Write to a file in another place.")
    if output.exists() and all(source.path and _is_export(context, source) for source in sources):
        raise Refused(
            f"{sources[0].name} holds only fixed rejects, and {address.shown} is never added to. "
            "Write them to a new file, or fix them in the source and load that with ",
            Way("mode", "replace"),
            ".",
        )
    if context.storage.current is None:
        return {}
    if not destination.stage().is_published():
        raise file_exists(address)
    untouched, written = dict(loaded_files(context, sources)), {}
    for source in sources:
        done = untouched.get(source) or _earlier_load(context, source)
        if not done or done.checkpoint.settings != context.reader.settings:
            raise file_exists(address)
        written[source] = done
    if len({done.checkpoint.id for done in written.values()}) < context.ledger.count_finished():
        raise file_exists(address)
    return written


def _is_export(context: LoadContext, source: Source) -> bool:
    with context.open(source) as file:
        return bool(file.first_records()) and file.layout.is_tagged


def _earlier_load(context: LoadContext, source: Source) -> Done | None:
    with context.open(source) as file:
        try:
            verdict = Comparison(context, file, context.destination.describe(), Route.CREATE).verdict()
        except Refused:  # its advice is for a table
            return None
    return verdict if isinstance(verdict, Done) else None


def _destination(context: LoadContext) -> FileDestination:
    assert isinstance(context.destination, FileDestination)
    return context.destination
