"""Cuts blocks of plain XML with Arrow, which is many times quicker than a call from expat for each element.

A pattern proves that a block has only the simplest markup. Each distinct set of attributes, and any text with an
entity, still goes through expat. So does every block that is not plain.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from ladle.formats.spans import running_total, take_spans
from ladle.formats.xlsx.markup import MAX_CELL_LENGTH, Attributes, Block, Markup
from ladle.formats.xlsx.raw import column_of, form_of, raw_rows, unescaped
from ladle.schema.cells import as_array, borders_of, joined, keep, lengths, matches, may_hold, per_distinct, text_of

_SPACE = r"[ \t\r\n]*"
_TEXT = r"[^<>\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]*"
_PRESERVE = ' xml:space="preserve"'
_STRING = f"<@t(?:{_PRESERVE})?>{_TEXT}</@t>"
_FORMULA_TEXT = rf"(?:{_TEXT.replace('<', '<&')[:-1]}|&(?:amp|lt|gt|quot|apos);)*"
_FORMULA_ATTRIBUTES = "".join(f'(?: {name}="[\\w:]*")?' for name in ("aca", "t", "ref", "ca", "si"))
_FORMULA = f"<@f{_FORMULA_ATTRIBUTES}(?: ?/>|>{_FORMULA_TEXT}</@f>)"
_CONTENT = f"(?:{_FORMULA}~)?(?:<@v>{_TEXT}</@v>|<@v ?/>|<@is>~{_STRING}~</@is>)?"
_CELL = rf'<@c(?: r="[A-Z]{{1,3}}\d+")?(?: (?:s|t|cm|vm|ph)="\w*")* ?(?:/>|>~{_CONTENT}~</@c>)'
_ROW = rf'<@row(?: r="\d{{1,9}}")?(?: [a-qs-z][\w:]*="[\w:. ]*")* ?(?:/>|>~(?:{_CELL}~)*</@row>)'
"""In these patterns, @ stands for the namespace's prefix and ~ for white space."""
_PLACE = re.compile(' r="([A-Z]+)')
_NUMBER_LETTERS = ' r="0123456789'
_PLACE_LETTERS = f"{_NUMBER_LETTERS}ABCDEFGHIJKLMNOPQRSTUVWXYZ"


def cut_rows(block: Block) -> pa.RecordBatch | None:
    """Return the block's raw rows, with offsets from its start, or None unless it is plain and sound."""
    with suppress(ValueError):
        rows = _split(block, "row", _ROW)
        pieces = pc.split_pattern(rows, f"<{block.prefix}c")
        numbers = _row_numbers(pc.list_element(pieces, 0))
        sizes = pc.add(pc.binary_length(rows), len(f"<{block.prefix}row"))
        offsets = pc.add(running_total(sizes)[:-1], block.xml.index(b"<"))
        cells = pc.list_slice(pieces, 1)
        return raw_rows(numbers, offsets, cells.offsets, _cut_cells(cells.values, block.prefix))
    return None


def cut_strings(block: Block) -> pa.Array | None:
    """Return the block's shared strings, or None unless it is plain and sound."""
    with suppress(ValueError):
        return unescaped(_contents(_split(block, "si", f"<@si>~{_STRING}~</@si>"), block.prefix))
    return None


def _split(block: Block, name: str, pattern: str) -> pa.Array:
    """Return what follows the name of each such element. Raises `ValueError` unless they all match the pattern."""
    xml = as_array(block.xml).cast(pa.string())
    if not matches(xml, f"(?:~{pattern})+".replace("~", _SPACE).replace("@", block.prefix)).true_count:
        raise ValueError("not plain")
    items = pc.split_pattern(xml, f"<{block.prefix}{name}").values[1:]
    if lengths(items)[1] > MAX_CELL_LENGTH:
        raise ValueError("it may be past a limit")
    return items


def _row_numbers(tags: pa.Array) -> pa.Array:
    """Return the number that each row's tag states, or null."""
    others = pc.ascii_ltrim(tags, _NUMBER_LETTERS)
    _attributes(tag.partition(">")[0] for tag in others.unique().to_pylist())  # expat refuses repeated ones
    ends = pc.subtract(pc.binary_length(tags), pc.binary_length(others))
    digits = pc.ascii_trim(_between(tags, pc.subtract(ends, ends), ends), ' r="')
    return keep(digits, pc.ascii_is_decimal(digits)).cast(pa.int64())


def _cut_cells(cells: pa.Array, prefix: str) -> list[pa.Array]:
    def column(start: bytes) -> int | None:
        return column_of(place[1]) if (place := _PLACE.match(start.decode("latin-1"))) else None

    columns = per_distinct(pc.binary_slice(cells.view(pa.binary()), 0, len(' r="XFD')), column, pa.int64())
    cells = pc.ascii_ltrim(cells, _PLACE_LETTERS)
    tag_ends = pc.find_substring(cells, ">")
    tags = _between(cells, pc.subtract(tag_ends, tag_ends), tag_ends).dictionary_encode()
    forms = pa.array(map(form_of, _attributes(tags.dictionary.to_pylist())), pa.string())
    return [
        columns,
        pa.DictionaryArray.from_arrays(tags.indices, forms),
        _find(cells, f"<{prefix}f").is_valid(),
        unescaped(_contents(cells, prefix), _find(cells, f"<{prefix}is>").is_valid()),
    ]


def _contents(items: pa.Array, prefix: str) -> pa.Array:
    """Return the text of each item's `v` or `t` element, or null if it has neither."""
    empty = pc.coalesce(_find(items, f"<{prefix}v/>"), _find(items, f"<{prefix}v />"))
    openings = (f"<{prefix}v>", f"<{prefix}t>", f"<{prefix}t{_PRESERVE}>")
    starts = pc.coalesce(*(_find(items, tag, len(tag)) for tag in openings), empty)
    ends = pc.coalesce(_find(items, f"</{prefix}v>"), _find(items, f"</{prefix}t>"), empty)
    texts = _between(items, starts.fill_null(0), ends.fill_null(0))
    if marks := [pc.match_substring(texts, mark) for mark in "&\r" if may_hold(texts, mark.encode())]:
        encoded = reduce(pc.or_, marks)
        decoded = _Elements(b"<t>%b</t>" % bytes(text_of(joined(texts.filter(encoded), "</t><t>")))).texts
        texts = pc.replace_with_mask(texts, encoded, pa.array(decoded, pa.string()))
    return pc.if_else(starts.is_valid(), texts, None) if starts.null_count else texts


def _find(items: pa.Array, tag: str, past: int = 0) -> pa.Array:
    """Return the offset of the tag in each item, plus `past`, or null."""
    if not may_hold(items, tag.encode()):
        return pa.nulls(len(items), pa.int32())
    found = pc.find_substring(items, tag)
    return pc.if_else(pc.less(found, pa.scalar(0, pa.int32())), None, pc.add(found, pa.scalar(past, pa.int32())))


def _between(items: pa.Array, starts: pa.Array, ends: pa.Array) -> pa.Array:
    borders = borders_of(items)[:-1]
    return take_spans(items.buffers()[2], pc.add(borders, starts), pc.add(borders, ends)).view(pa.string())


def _attributes(tags: Iterable[str]) -> list[Attributes]:
    return _Elements("".join(f"<t {tag.rstrip('/')}/>" for tag in tags).encode()).attributes


class _Elements(Markup):
    """The attributes and texts of elements that hold no others."""

    def __init__(self, xml: bytes) -> None:
        super().__init__()
        self.attributes: list[Attributes] = []
        self.texts: list[str] = []
        self.feed(b"<all>%b</all>" % xml)
        self.finish()

    def start(self, name: str, attributes: Attributes) -> None:
        if name == "t":
            self.attributes.append(attributes)

    def end(self, name: str) -> None:
        if name == "t":
            self.texts.append("".join(self.text))
        self.text.clear()
