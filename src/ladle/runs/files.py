"""A run's files after their load. One that has changed since is another file, and is left alone."""

import errno
import os
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from ladle.bounded.blobs import sync_folder
from ladle.errors import LadleError, SourceError
from ladle.flows.flow import Flow
from ladle.flows.variables import expand
from ladle.messages import Message, Part, Surface, Text
from ladle.options import Options
from ladle.report import FileSummary, Outcome, Phase, Progress, Summary, Watcher
from ladle.runs.durable import sync_file
from ladle.sources import is_url, public_name, sha256_of
from ladle.sources.finding import find_sources
from ladle.sources.local import LocalFile, name_of


def is_local(file: FileSummary) -> bool:
    path = Path(file.source)
    return path.is_absolute() and path.is_file()


def may_have_changed(file: FileSummary) -> bool:
    """Return whether the source may differ from what was loaded. A local file that is gone was perhaps only moved."""
    with suppress(SourceError):
        return is_url(file.source) or (is_local(file) and not LocalFile(Path(file.source)).has_version(file.stamp))
    return True


def with_hashes(flow: Flow, summary: Summary, wanted: Callable[[FileSummary], bool], watcher: Watcher) -> Summary:
    """Return the summary with the hashes of the wanted files that lack one and can still be read."""
    known: dict[tuple[str, str | None], str | None] = {(f.source, f.stamp): f.sha256 for f in summary.files if f.sha256}

    def hashed(file: FileSummary) -> FileSummary:
        def on_read(offset: int) -> None:
            watcher.progress(Progress(Phase.HASHING, file.source, summary.counts, 0, offset, file.size))

        is_due = file.sha256 is None and file.stamp and wanted(file)
        if is_due and (file.source, file.stamp) not in known:
            known[file.source, file.stamp] = _sha256(flow, file, on_read)
        return replace(file, sha256=known[file.source, file.stamp]) if is_due else file

    return replace(summary, files=list(map(hashed, summary.files)))


def _sha256(flow: Flow, file: FileSummary, on_read: Callable[[int], None]) -> str | None:
    with suppress(LadleError):
        if is_url(file.source):  # the flow has the URL's secrets
            shown = flow.public_source(file.source)
            names = [name for name in flow.sources() if flow.public_source(public_name(name)) == shown] or [file.source]
        elif is_local(file):
            names = [file.source]
        else:
            return None
        with find_sources(names, Options()) as sources:
            return next((sha256_of(source, on_read) for source in sources if source.has_version(file.stamp)), None)
    return None


def move_files(flow: Flow, summary: Summary) -> None:
    """Move the files whose parts are all loaded to `move_to`. It is safe to repeat, and overwrites nothing."""
    staying = {file.source for file in summary.files if file.outcome not in (Outcome.LOADED, Outcome.ALREADY_LOADED)}
    for file in {file.source: file for file in summary.files if flow.move_to and file.source not in staying}.values():
        try:
            _move_into(Path(flow.anchor(expand(flow.move_to or ""))), file)
        except SourceError as error:
            raise SourceError("The rows are in, but ", error.message) from None


def move_failed(flow: Flow, summary: Summary, bad: Collection[str]) -> Summary:
    """Move the bad files to `move_failed_to`, each with its reasons beside it, and say what became of them."""
    by_source: dict[str, list[FileSummary]] = {}
    for file in summary.failed:
        if file.source in bad:
            by_source.setdefault(file.source, []).append(file)
    endings: dict[str, tuple[Part, str | None]] = {}
    for source, parts in by_source.items():
        reasons = (Message(f"{part.part}: " if part.part else "", part.reason or "") for part in parts)
        note = "\n".join(reason.worded(Surface.FLOW) for reason in reasons)
        try:
            if target := _move_into(Path(flow.anchor(expand(flow.move_failed_to or ""))), parts[0], note):
                endings[source] = f"It was moved to {target}.", target
        except SourceError as error:
            endings[source] = error.message, None

    def ended(file: FileSummary) -> FileSummary:
        if file.outcome is not Outcome.FAILED or file.source not in endings:
            return file
        sentence, target = endings[file.source]
        return replace(file, reason=Text(file.reason or "", " ", sentence), moved_to=target)

    return replace(summary, files=list(map(ended, summary.files)))


def lone_file(flow: Flow) -> FileSummary | None:
    """Return the flow's file, as a failed one, if it has just one and that is a local file."""
    if flow.reads_a_pipe or any(is_url(name) or Path(name).is_fifo() for name in flow.sources()):
        return None
    with suppress(LadleError), find_sources(flow.sources(), Options()) as sources:
        match [source for source in sources if not flow.only or source.name in flow.only]:
            case [LocalFile() as file]:
                return FileSummary(file.name, Outcome.FAILED, size=file.size, stamp=file.version)
    return None


def _move_into(folder: Path, file: FileSummary, reason: str = "") -> str | None:
    """Move the file if it is still the version that was read, and return its new path."""
    path = Path(file.source)
    if not is_local(file):
        return None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not LocalFile(path).has_version(file.stamp) or folder.samefile(path.parent):
            return None
        target = _free_name(folder, path.name)
        if reason:  # first, so that no kill leaves a file there unexplained
            note = target.with_name(f"{target.name}.reason.txt")
            note.unlink(missing_ok=True)
            note.touch(mode=0o600)
            note.write_text(f"{reason}\n", encoding="utf-8", errors="backslashreplace")
            sync_file(note)
            shutil.copymode(path, note)  # it may quote the file
        _move(path, target)
    except (OSError, SourceError) as error:
        if not path.exists():  # a second copy of this flow has moved it
            return None
        cause = error.strerror if isinstance(error, OSError) else "it cannot be read"
        raise SourceError(f"{path} cannot be moved to {folder}: {cause}. Check both folders.") from None
    return name_of(target)


def _free_name(folder: Path, name: str) -> Path:
    stem, dot, endings = name.partition(".")
    names = (f"{stem}-{number}{dot}{endings}" if number > 1 else name for number in count(1))
    return next(folder / name for name in names if not os.path.lexists(folder / name))


def _move(path: Path, target: Path) -> None:
    try:
        path.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        # To another disk. The original goes only once a whole copy is safe there.
        partial = target.with_name(f".{target.name}.part")
        shutil.copyfile(path, partial)
        sync_file(partial)
        shutil.copystat(path, partial)
        partial.rename(target)
        sync_folder(target.parent)
        path.unlink()
