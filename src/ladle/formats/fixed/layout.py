"""Where a fixed-width file's records start, and what its first lines say about one of another length."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from ladle.errors import BadFile, UsageError
from ladle.formats.base import RAISE_MAX_RECORD, Content, check_utf8
from ladle.formats.fixed.controls import Controls
from ladle.formats.fixed.fields import PADDING, Field, figure_fields
from ladle.formats.fixed.units import Units, has_one_size
from ladle.formats.tags import TAG_COLUMN
from ladle.messages import Message, Option, Way
from ladle.options import Options
from ladle.schema.names import MAX_COLUMNS, header_names, loosely
from ladle.units import KB, format_size

EXPORT_HEADER = f"{TAG_COLUMN}\trecord"
_SAMPLE_BYTES, _SAMPLE_LINES = 64 * KB, 200
_FEW_LINES = 3
_RULER = re.compile(r"[-= ]*[-=][-= ]*")
_PADDED_NUMBER = re.compile(r"(?: +[-+]?|0)[\d.,]*\d")
_SURELY_PADDED = re.compile(r"(?: +[-+]?|00)[\d.,]*\d|0\d+[.,]\d\d?")
"""Unlike a date that starts with a zero."""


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
    units: Units | None = None
    controls: Controls | None = None

    @property
    def width(self) -> int:
        return self.fields[-1].stop


def find_layout(content: Content, options: Options) -> Layout:
    fields = _fields(options)
    width, (top_bytes, lines) = fields[-1].stop, _first_lines(content, options)
    check_utf8(b"".join(lines), 1 + (options.skip_lines or 0), content.name)
    texts = [line.rstrip(b"\r\n").decode() for line in lines]
    if texts and texts[0] == EXPORT_HEADER:
        units = _units(fields, options.encoding or "utf-8", (), options)
        return Layout(fields, top_bytes + len(lines[0]), is_export=True, units=units)
    heading = 0 if options.no_header else _heading_lines(texts, fields)
    sample = [text for text in texts[heading:] if text.strip(PADDING)]
    if not options.format:
        _check_is_not_delimited(content, sample, fields)
    _check_widths(content.name, sample, fields)
    controls = None if options.no_header else Controls(texts[:heading], sample, fields)
    if controls and not heading and _starts_with_a_header(sample, fields, controls):
        header_lines = (options.skip_lines or 0) + texts.index(sample[0]) + (2 if _RULER.fullmatch(sample[1]) else 1)
        raise BadFile(
            f"{content.name} seems to start with a header, in other words than the names in ",
            Option("widths"),
            ". If it does, pass over that with ",
            Way("skip_lines", header_lines),
            ", and over any trailer with ",
            Option("skip_footer"),
            ". If that line is a record, add ",
            Way("no_header", True),
            ".",
        )
    full, plain = [text for text in sample if len(text) >= width], [text for text in sample if text.isascii()]
    return Layout(
        fields,
        top_bytes + sum(map(len, lines[:heading])),
        has_header=heading > 0,
        is_padded=2 * len(full) > len(sample) and any(text.endswith(" ") for text in full),
        right_aligned=[field for field in fields if _is_right_aligned(field, plain or sample)],
        units=_units(fields, content.encoding, sample, options),
        controls=controls,
    )


def _units(fields: Sequence[Field], encoding: str, lines: Sequence[str], options: Options) -> Units | None:
    return None if has_one_size(encoding) else Units(fields, encoding, lines, options.width_unit)


def _check_widths(name: str, lines: Sequence[str], fields: Sequence[Field]) -> None:
    """Refuse a file whose lines show that the widths are not its own."""
    width, lengths = fields[-1].stop, set(map(len, lines))
    adds_up = Message(", and ", Way("widths"), f" adds up to {width:,}. ")
    if len(lines) == 1 and len(lines[0]) > width and not len(lines[0]) % width:
        raise BadFile(f"{name} has no line breaks between its records. Add them, as `fold -w {width}` does.")
    if 2 * len(longer := [line for line in lines if len(line.rstrip(PADDING)) > width]) > len(lines):
        raise BadFile(
            Message(f"The lines of {name} have up to {max(map(len, longer)):,} characters", adds_up),
            Message("Give every field its width. To leave one out, also name it in ", Option("exclude"), "."),
        )
    if len(lines) < _FEW_LINES or len(lengths) > 1 or not all(map(str.isascii, lines)):
        return
    for _, start, stop in fields:
        # Lines that have lost their last spaces end neither in a space nor in a number that is padded on the left.
        is_padded = any(line.endswith(" ") or _SURELY_PADDED.fullmatch(line, start) for line in lines)
        if start < len(lines[0]) < stop and is_padded:
            raise BadFile(f"The lines of {name} all have {len(lines[0]):,} characters", adds_up, "Check each width.")


def _check_is_not_delimited(content: Content, lines: Sequence[str], fields: Sequence[Field]) -> None:
    for separator in ",;|\t" if content.suffix in (".csv", ".tsv") and len(fields) > 1 else "":
        is_ragged = len({line.find(separator) for line in lines}) > 1 and len(set(map(len, lines))) > 1
        if is_ragged and all(line.count(separator) >= len(fields) - 1 for line in lines):
            raise BadFile(
                Message(f"{content.name} seems to have {separator!r} between its fields. Load it without "),
                Message(
                    Option("widths"), " or, if its fields do have fixed widths, with ", Way("format", "fixed"), "."
                ),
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
    if not lines:
        return 0
    is_aligned = all(loosely(lines[0][start:stop]) == loosely(name[: stop - start]) for name, start, stop in fields)
    if not is_aligned and loosely(lines[0]) != loosely(" ".join(field.name for field in fields)):
        return 0
    return 2 if len(lines) > 1 and _RULER.fullmatch(lines[1]) else 1


def _starts_with_a_header(lines: Sequence[str], fields: Sequence[Field], controls: Controls) -> bool:
    """Return whether the first line is underlined, is a header record, or has words above the columns of figures."""
    if len(lines) < _FEW_LINES:
        return False
    tops = [field.cell(lines[0]) for field in figure_fields(lines[1:], fields)]
    has_words = tops and all(re.match(r"[^\W\d]", top) for top in tops)
    return bool(_RULER.fullmatch(lines[1]) or has_words or controls.holds(lines[0]))


def _is_right_aligned(field: Field, lines: Sequence[str]) -> bool:
    cells = [line[field.start : field.stop].ljust(field.stop - field.start) for line in lines]
    padded = sum(1 for cell in cells if _PADDED_NUMBER.fullmatch(cell))
    return padded > sum(1 for cell in cells if cell.endswith(" ") and not cell.isspace())
