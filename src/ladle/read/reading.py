"""The work of `ladle.read`: a survey for the types, unless a cursor has them, and then batch after batch."""

import logging
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import cached_property, partial

from ladle.checkpoints import Checkpoint, Match, Position, Route, Survey, digest_of
from ladle.errors import Refused
from ladle.formats.base import Cursor
from ladle.messages import Surface, Text
from ladle.options import Options
from ladle.read import converter
from ladle.read.batches import BatchReader
from ladle.read.common_types import plan_of, planner_for, survey_all
from ladle.read.cursor import Place, Surveyed, cursor_text, pack
from ladle.read.input import Input, LiveSource
from ladle.read.opening import RESIDENT_BYTES, Given, finding, open_input
from ladle.read.pool import frugal_pool
from ladle.read.read_batch import MAX_DIGITS, Batch
from ladle.read.rebatching import Limits, cut
from ladle.schema.columns import Traits
from ladle.schema.names import MAX_COLUMNS
from ladle.sources import Source
from ladle.sources.arrival import once_complete
from ladle.units import MB

_TRAITS = Traits("Arrow", max_columns=MAX_COLUMNS, max_decimal_digits=(MAX_DIGITS, MAX_DIGITS))
_MAX_CHUNK_BYTES = 4 * MB
"""A resume parses the chunk that it stopped in again."""
_BATCH_SHARE = 8
"""A batch may take one part in so many of the memory."""
_HEAP_HINT_BYTES = 16 * MB
"""Once it has freed so large a block, glibc reuses the pages of each chunk's text, and faults no new ones in."""
_DIGEST_LENGTH = 16
log = logging.getLogger("ladle")


def read_batches(
    given: Given, options: Options, batch_size: int, after: tuple[Place, Surveyed] | None
) -> Generator[Batch, None, None]:
    bytes(_HEAP_HINT_BYTES)
    with frugal_pool(), finding(given, options, for_a_program=True) as list_sources:
        sources = once_complete(list_sources, 0, options.lock_timeout, lambda what: None)
        for source in sources:
            source.sha256 = ""  # only a receipt wants it, and taking it would slow the survey by a tenth
        with closing(_Reading(BatchReader(options, _TRAITS, lambda: None), sources)) as reading:
            place, surveyed = (after[0], reading.resumed(after[1])) if after else (Place(), reading.surveyed())
            for number in range(place.file, len(sources)):
                yield from reading.batches(surveyed, place if number == place.file else Place(number), batch_size)


class _Reading:
    def __init__(self, reader: BatchReader, sources: Sequence[Source]) -> None:
        self._reader, self._options, self._sources = reader, reader.options, sources
        self._settings = _short_digest(reader.settings)
        self._file: Input | None = None

    @cached_property
    def _versions(self) -> str:
        """Two URLs may differ only in their query, and have one size and time. So the first records count too."""
        head = self._open(self._sources[0]).head.digest
        return _short_digest([head, *((source.name, source.version) for source in self._sources)])

    def close(self) -> None:
        if file := self._file:
            self._file = None
            file.close()

    def surveyed(self, before: Surveyed | None = None) -> Surveyed:
        found = survey_all(self._reader, lambda: map(self._open, self._sources))
        digests = [end.digest for end in found.ends]
        if before and before.earlier != _digest_of_files(digests[: before.files - 1]):
            raise self._another_input()
        for note in found.notes:
            log.info(Text(note, surface=Surface.PYTHON).message.worded(Surface.PYTHON, with_values=False))
        end = found.ends[-1].offset, digests[-1]
        earlier = _digest_of_files(digests[:-1])
        return Surveyed(self._settings, self._versions, len(digests), earlier, end, found.records, found.columns)

    def resumed(self, before: Surveyed) -> Surveyed:
        """Return the survey to continue with, or raise unless the input is the cursor's, or that with more after it."""
        if before.settings != self._settings:
            raise Refused(
                "The cursor was made with other options or another transform, so its place may be wrong for these."
                " Use the same ones, or leave out after to start over."
            )
        if before.versions == self._versions:
            return before
        can_match = before.files <= len(self._sources) and not isinstance(self._sources[0], LiveSource)
        match = self._match(before) if can_match else Match.DIFFERENT
        if match not in (Match.SAME, Match.LONGER):
            raise self._another_input()
        is_copy = match is Match.SAME and len(self._sources) == 1
        return before._replace(versions=self._versions) if is_copy else self.surveyed(before)

    def batches(self, surveyed: Surveyed, place: Place, batch_size: int) -> Iterator[Batch]:
        options, packed = self._options, pack(surveyed)
        limits = Limits(batch_size, options.memory // _BATCH_SHARE, options.reject_limit(surveyed.records))
        file = self._open(self._sources[place.file])
        with closing(self._chunks(file, surveyed, place.start)) as chunks:
            for values, rejects, end in cut(file.name, chunks, place, limits, file.track_positions()):
                yield Batch(values, surveyed.columns, file.name, rejects, partial(cursor_text, end, packed))

    def _chunks(self, file: Input, surveyed: Surveyed, start: Position) -> Generator[converter.Batch, None, None]:
        convert = converter.BatchConverter(planner_for(self._reader, file), plan_of(surveyed.columns)).batch
        budget = file.budget(writers=0).at_most(_MAX_CHUNK_BYTES)
        with closing(self._reader.map(convert, file, start, budget, "")) as groups:
            for chunks, _ in groups:
                for chunk in chunks:
                    file.source.check_unchanged()
                    yield chunk

    def _match(self, before: Surveyed) -> Match:
        """Compare the last file that the cursor knew with what it held, as a load does with its checkpoint."""
        file, end = self._open(self._sources[before.files - 1]), Position(Cursor(before.end[0]), digest=before.end[1])
        checkpoint = Checkpoint(
            id="",
            target="",
            source="",
            run="",
            settings="",
            serial=0,
            route=Route.DIRECT,
            head=file.head.digest,
            start=Position(),
            position=end,
            survey=Survey(end),
        )
        return file.compare([checkpoint])[0][1]

    def _open(self, source: Source) -> Input:
        """Return its input, which stays open until another is asked for, since a workbook is slow to open."""
        if not self._file or self._file.source is not source:
            self.close()
            self._file = open_input(source, self._options, RESIDENT_BYTES, lambda file: None)
        return self._file

    def _another_input(self) -> Refused:
        name = self._sources[0].listing or self._sources[0].name
        return Refused(
            f"The cursor is not from {name}, or that has changed since. To continue could lose or repeat rows."
            " Give the input that it came from, or leave out after to start over."
        )


def _digest_of_files(digests: Sequence[str]) -> str:
    return _short_digest(digests) if digests else ""


def _short_digest(value: object) -> str:
    return digest_of(value)[:_DIGEST_LENGTH]
