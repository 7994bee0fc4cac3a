"""Tells the lines that describe a fixed-width file from its records: headers, trailers and repeated headings."""

import re
from collections.abc import Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from ladle.formats.fixed.fields import FIGURES, PADDING, Field, figure_fields

_MARKS = r"HDR|HEADER|TRL|TLR|TRAILER|FTR|FOOTER|EOF|TOTAL|(?:H|HD|HEAD|T|TR|TL|TOT|END)(?:[^A-Za-z]|$)"
_DETAIL_MARKS = ("D", "DT", "DTL", "DET")


class Controls:
    def __init__(self, headings: Sequence[str], lines: Sequence[str], fields: Sequence[Field]) -> None:
        """Learn what a record looks like from the file's first lines."""
        records, marks = [line for line in lines if not re.match(_MARKS, line)], [_MARKS]
        if len(lines) - len(records) > max(2, len(lines) // 4):  # so many are records that happen to start so
            records, marks = list(lines), []
        kinds = {fields[0].cell(line) for line in records[1:-1] or records}
        kind = kinds.pop() if len(kinds) == 1 else ""
        if kind.isdigit() and len(kind) <= 2 and len(records) > 3:
            # Where each record starts with the number of its kind, a trailer's is most often 9, and a header's 0 or 1.
            marks += [mark for mark in ("9", "0".zfill(len(kind)), "1".zfill(len(kind))) if not kind.startswith(mark)]
            records = [line for line in records if fields[0].cell(line) == kind]
        self._headings, self._marks = [line.rstrip(PADDING) for line in headings], "|".join(marks)
        self._marks_details = kind in _DETAIL_MARKS
        self._figures = [field for field in figure_fields(records, fields) if all(map(field.cell, records))]
        are_full = len(records) > 1 and all(len(line) == fields[-1].stop for line in records)
        self._least_length = fields[-1].stop if are_full else 0

    def holds(self, line: str) -> bool:
        """Return whether the line repeats a heading, or both starts as such lines do and is unlike the records."""
        if line.rstrip(PADDING) in self._headings:
            return True
        if not (self._marks and re.match(self._marks, line)):
            return False
        has_figures = all(FIGURES.fullmatch(field.cell(line)) for field in self._figures)
        return self._marks_details or len(line) < self._least_length or not has_figures

    def among(self, lines: pa.Array) -> list[int]:
        """Return the places of such lines."""
        masks = [pc.starts_with(lines, heading) for heading in self._headings]
        if self._marks:
            masks.append(pc.match_substring_regex(lines, f"^(?:{self._marks})"))
        if not masks:
            return []
        places = pc.indices_nonzero(reduce(pc.or_, masks))
        pairs = zip(places.to_pylist(), lines.take(places).to_pylist(), strict=True)
        return [at for at, line in pairs if self.holds(line)]
