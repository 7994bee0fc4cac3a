"""Where a fixed-width file's records start, and what its first lines say about one of another length."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from ladle.errors import BadFile, UsageError
from ladle.formats.base import RAISE_MAX_RECORD, Content
from ladle.formats.tags import TAG_COLUMN
from ladle.messages import Option, Way
from ladle.options import Options
from ladle.schema.names import MAX_COLUMNS, header_names, loosely
from ladle.units import KB, format_size

EXPORT_HEADER = f"{TAG_COLUMN}\trecord"
PADDING = " \x1a"
"""Spaces, and the mark that DOS programs end a file with."""
_SAMPLE_BYTES, _SAMPLE_LINES = 64 * KB, 200
_RULER = re.compile(r"[-= ]*[-=][-= ]*")
_FIGURES = re.compile(r"[-+.]?\d[-+\d.,:/ ]*")
_PADDED_NUMBER = re.compile(r"(?: +[-+]?|0)[\d.,]*\d")


class Field(NamedTuple):
    name: str
    start: int
    stop: int


@dataclass(frozen=True)
class Layout:
    fields: Sequence[Field]
    top_bytes: int = 0
    has_header: bool = False
    is_export: bool = False
    """It is an export of rejects, in which a tag and a tab come before each record."""
    is_padded: bool = False
    """Its lines keep their last spaces, so a short one has lost something."""
    right_aligned: Sequence[Field] = ()
    """The numbers that are padded on the left, so that a line cannot end inside one."""
    may_count_bytes: bool = False
    """Nothing speaks against widths that count the bytes of UTF-8."""

    @property
    def width(self) -> int:
        return self.fields[-1].stop


def find_layout(content: Content, options: Options) -> Layout:
    fields = _fields(options)
    width, (top_bytes, lines) = fields[-1].stop, _first_lines(content, options)
    texts = [line.rstrip(b"\r\n").decode(errors="replace") for line in lines]
    if texts and texts[0] == EXPORT_HEADER:
        return Layout(fields, top_bytes + len(lines[0]), is_export=True, may_count_bytes=True)
    heading = 0 if options.no_header else _heading_lines(texts, fields)
    sample = [text for text in texts[heading:] if text.strip(PADDING)]
    if 2 * len(longer := [text for text in sample if len(text.rstrip(PADDING)) > width]) > len(sample):
        raise BadFile(
            f"The lines of {content.name} have up to {max(map(len, longer)):,} characters, and ",
            Way("widths"),
            f" adds up to {width:,}. Give every field its width. To leave one out, also name it in ",
            Option("exclude"),
            ".",
        )
    if not (heading or options.no_header) and _starts_with_a_header(sample, fields):
        header_lines = (options.skip_lines or 0) + texts.index(sample[0]) + (2 if _RULER.fullmatch(sample[1]) else 1)
        raise BadFile(
            f"{content.name} seems to start with a header, in other words than the names in ",
            Option("widths"),
            ". If it does, pass over that with ",
            Way("skip_lines", header_lines),
            ". If that line is a record, add ",
            Way("no_header", True),
            ".",
        )
    full = [text for text in sample if len(text) >= width]
    # The last line may be a trailer, and says nothing of the others.
    against_bytes = any(len(text.encode()) != width for text in sample[:-1] if text.isascii() or len(text) == width)
    return Layout(
        fields,
        top_bytes + sum(map(len, lines[:heading])),
        has_header=heading > 0,
        is_padded=2 * len(full) > len(sample) and any(text.endswith(" ") for text in full),
        right_aligned=[field for field in fields if _is_right_aligned(field, sample)],
        may_count_bytes=content.encoding == "utf-8" and not against_bytes,
    )


def _fields(options: Options) -> list[Field]:
    widths = options.widths
    if not widths:
        raise UsageError("A fixed-width file needs ", Way("widths"), ", with the name and the width of each column.")
    if len(widths) > MAX_COLUMNS:
        raise UsageError(Option("widths"), f" names over {MAX_COLUMNS:,} columns, the most that ladle takes.")
    if sum(widths.values()) > options.max_record:
        raise UsageError(
            Option("widths"), f" adds up to over {format_size(options.max_record)}. ", RAISE_MAX_RECORD, "."
        )
    for name in ("columns", "separator", "escape"):
        if getattr(options, name):
            raise UsageError(Option("widths"), " names and places the columns. Leave out ", Option(name), ".")
    places = pairwise(accumulate(widths.values(), initial=0))
    return [Field(name, *place) for name, place in zip(header_names(list(widths)), places, strict=True)]


def _first_lines(content: Content, options: Options) -> tuple[int, list[bytes]]:
    """Return the size of the lines that are to be skipped, and some whole lines below them, without any footer."""
    skipped, top_bytes, rest = options.skip_lines or 0, 0, b""
    with content.text() as text:
        while top_bytes + len(rest) <= options.max_record:
            block = text.read(_SAMPLE_BYTES + len(rest))
            lines = (rest + block).splitlines(keepends=True)
            is_all = len(block) < _SAMPLE_BYTES + len(rest)
            rest = b"" if is_all else lines.pop()
            top_bytes += sum(map(len, lines[:skipped]))
            lines, skipped = lines[skipped:], max(0, skipped - len(lines))
            if is_all:
                lines = lines[: max(0, len(lines) - options.skip_footer)]
            if is_all or lines:
                return top_bytes, lines[:_SAMPLE_LINES]
    raise BadFile(
        f"{content.name} has no end of a record in its first {format_size(options.max_record)}."
        " If its records have no line breaks between them, add those, as `fold -w` does. If they are so long, raise ",
        Way("max_record"),
        ".",
    )


def _heading_lines(lines: Sequence[str], fields: Sequence[Field]) -> int:
    """Return how many lines at the top only repeat the columns' names, and underline them."""
    if not lines or any(loosely(lines[0][start:stop]) != loosely(name[: stop - start]) for name, start, stop in fields):
        return 0
    return 2 if len(lines) > 1 and _RULER.fullmatch(lines[1]) else 1


def _starts_with_a_header(lines: Sequence[str], fields: Sequence[Field]) -> bool:
    """Return whether the first line is underlined, or has a word in each column that holds numbers or dates below."""
    if len(lines) < 3:
        return False
    columns = ([line[start:stop].strip(PADDING) for line in lines] for _, start, stop in fields)
    tops = [top for top, *cells in columns if any(cells) and all(_FIGURES.fullmatch(cell) for cell in cells if cell)]
    return bool(_RULER.fullmatch(lines[1]) or (tops and all(re.match(r"[^\W\d]", top) for top in tops)))


def _is_right_aligned(field: Field, lines: Sequence[str]) -> bool:
    cells = [line[field.start : field.stop].ljust(field.stop - field.start) for line in lines]
    padded = sum(1 for cell in cells if _PADDED_NUMBER.fullmatch(cell))
    return padded > sum(1 for cell in cells if cell.endswith(" ") and not cell.isspace())
