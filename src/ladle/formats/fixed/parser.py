"""Cuts whole lines into Arrow strings by position."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ladle.formats.base import Records, Reject, check_utf8
from ladle.formats.csv.faults import MAYBE_CUT
from ladle.formats.csv.splitter import Run
from ladle.formats.fixed.fields import PADDING
from ladle.formats.fixed.layout import Layout
from ladle.formats.tags import TAG_COLUMN
from ladle.messages import Message, Option
from ladle.schema.cells import keep
from ladle.units import counted

_LIKE_A_FORMULA = r"'*[^\S\t]*[-=+@]"
_NO_RECORD = str(
    Message(
        Message("it looks like a header or a trailer; pass over one with ", Option("skip_lines"), " or "),
        Message(Option("skip_footer"), ", or give ", Option("no_header", True), " if every line is a record"),
    )
)


@dataclass(frozen=True)
class LineLocations:
    texts: pa.Array
    first_line: int
    numbers: pa.Array
    """The rows' places among the texts."""

    def lines(self) -> pa.Array:
        return pc.add(self.numbers, self.first_line)

    def line(self, row: int) -> int:
        return self.first_line + int(self.numbers[row].as_py())

    def raw(self, row: int) -> str:
        return str(self.texts[self.numbers[row].as_py()].as_py())


def parse(layout: Layout, name: str, run: Run, first_line: int) -> Records:
    check_utf8(run.text, first_line, name)
    texts = lines = pa.array(run.text.splitlines(), pa.binary()).view(pa.string())
    if layout.is_export:
        tags, lines = _untagged(texts)
    is_blank, faults = pc.equal(pc.ascii_trim(lines, f"{PADDING}\t\f"), ""), dict[int, str]()
    if run.is_footer or run.is_cut:
        faults = dict.fromkeys(pc.indices_nonzero(pc.invert(is_blank)).to_pylist(), MAYBE_CUT) if run.is_cut else {}
        is_blank = pa.repeat(True, len(lines))
    else:
        if layout.units and not run.text.isascii():
            lines, faults = layout.units.in_characters(lines)
        faults |= _misfits(layout, lines, is_blank)
        faults |= dict.fromkeys(layout.controls.among(lines) if layout.controls else (), _NO_RECORD)
    is_rejected = pc.is_in(pa.arange(0, len(lines)), pa.array(list(faults), pa.int64()))
    numbers = pc.indices_nonzero(pc.invert(pc.or_(is_blank, is_rejected))).cast(pa.int64())
    columns = _cut(layout, lines if len(numbers) == len(lines) else lines.take(numbers), run.text.isascii())
    if layout.is_export:  # the cells of an export lose one apostrophe later, as those of a CSV do
        guarded = {
            key: pc.replace_substring_regex(cells, rf"^'{_LIKE_A_FORMULA}", r"'\0") for key, cells in columns.items()
        }
        columns = {TAG_COLUMN: tags.take(numbers), **guarded}
    rejects = [Reject(first_line + at, reason, texts[at].as_py()) for at, reason in sorted(faults.items())]
    skipped = len(texts) - len(numbers) - len(rejects)
    return Records(pa.record_batch(columns), LineLocations(texts, first_line, numbers), rejects, skipped)


def _untagged(texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return the tags of an export's lines, and the records without the apostrophes that guard them."""
    parts = pc.extract_regex(texts, r"(?s)^(?:(?P<tag>[^\t]*)\t)?(?P<record>.*)")
    return parts.field("tag"), pc.replace_substring_regex(
        parts.field("record"), rf"(^|\t)'({_LIKE_A_FORMULA})", r"\1\2"
    )


def _misfits(layout: Layout, lines: pa.Array, is_blank: pa.Array) -> dict[int, str]:
    """Return why the lines that are too long, or have lost their end, do not fit, by place."""
    lengths = pc.utf8_length(lines)
    if not pc.not_equal(lengths, layout.width).true_count:
        return {}
    filled = pc.utf8_length(pc.ascii_rtrim(lines, PADDING))
    misfit = pc.greater(filled, layout.width)
    if layout.is_padded:
        misfit = pc.or_(misfit, pc.less(lengths, layout.width))
    for _, start, stop in layout.right_aligned:
        misfit = pc.or_(misfit, pc.and_(pc.greater(filled, start), pc.less(lengths, stop)))
    return {
        at: f"{counted(lengths[at].as_py(), 'character')} where the widths add up to {layout.width:,}"
        for at in pc.indices_nonzero(pc.and_not(misfit, is_blank)).to_pylist()
    }


def _cut(layout: Layout, lines: pa.Array, is_ascii: bool) -> dict[str, pa.Array]:
    columns = {}
    for name, start, stop in layout.fields:
        if is_ascii:  # finding a character's place takes a scan from the line's start
            cells = pc.binary_slice(lines.view(pa.binary()), start, stop).view(pa.string())
        else:
            cells = pc.utf8_slice_codeunits(lines, start, stop)
        cells = pc.ascii_trim(cells, PADDING)
        columns[name] = keep(cells, pc.not_equal(cells, ""))
    return columns
