"""Finds the offsets that lie inside a record. Only reading from the top can tell, as a field may hold line breaks."""

import re
from collections.abc import Collection, Iterable, Iterator

from ladle.formats.csv.grammar import Grammar
from ladle.formats.csv.splitter import Run

_LINE_ENDS = re.compile(rb"[\r\n]*")


def inside_records(grammar: Grammar, runs: Iterable[Run], start: int, offsets: Collection[int]) -> Iterator[list[int]]:
    """For each run up to the last offset, those that have more of their record after them. Runs begin at `start`."""
    for run in runs:
        within = [offset - start for offset in offsets if 0 < offset - start < len(run.text)]
        yield [start + at for at in within if not run.is_footer and _is_inside(grammar, run.text, at)]
        if (start := start + len(run.text)) >= max(offsets):
            return


def _is_inside(grammar: Grammar, text: bytes, at: int) -> bool:
    end = 0
    while end < at and (record := grammar.record_at(text, end, len(text), final=True)):
        end = record.end
    return end > at and not _LINE_ENDS.fullmatch(text, at, end)
