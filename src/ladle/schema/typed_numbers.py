"""Tells a format's own numbers from the strings beside them, in a column that has both as text.

Under a decimal comma the string "1.234" is 1234, but the number 1.234 keeps its point. The numbers are listed in the
field's metadata by their text and not by their row, so the list stays true when rows are dropped or moved.
"""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ladle.schema.cells import joined, matches, may_hold, text_of, translated
from ladle.schema.numbers import Shape

_NUMBERS, _TWINS = b"numbers", b"twins"


def with_typed_numbers(field: pa.Field, texts: pa.Array, numbers: pa.Array) -> pa.Field:
    """Return the field with a list of `numbers`, which are the values among `texts` that the format typed."""
    if not may_hold(numbers, b"."):
        return field
    numbers = numbers.filter(pc.match_substring(numbers, "."))
    doubtful = numbers.filter(matches(numbers, Shape.AMBIGUOUS_POINT.pattern))
    alike = texts.filter(pc.is_in(texts, doubtful))
    twins = alike[:0]
    if len(alike) > len(doubtful):
        (values, in_all), (_, typed) = (some.sort().value_counts().flatten() for some in (alike, doubtful))
        twins = values.filter(pc.greater(in_all, typed))
    metadata = dict(field.metadata or {})
    for key, some in ((_NUMBERS, numbers.unique()), (_TWINS, twins)):
        metadata[key] = metadata.get(key, b"") + b" " + bytes(text_of(joined(some, " ")))
    return field.with_metadata(metadata)


class TypedNumbers(NamedTuple):
    """What `with_typed_numbers` has listed."""

    numbers: bytes
    twins: bytes
    """Those that the column also has as a string, and that a decimal comma would make a thousand times larger."""

    @classmethod
    def of(cls, field: pa.Field) -> "TypedNumbers | None":
        metadata = field.metadata or {}
        return cls(metadata[_NUMBERS], metadata[_TWINS]) if _NUMBERS in metadata and field.type == pa.string() else None

    def among(self, texts: pa.Array) -> pa.Array:
        """Return a mask of the values that are surely numbers."""
        return pc.and_not(_is_listed(texts, self.numbers), self.twins_among(texts))

    def twins_among(self, texts: pa.Array) -> pa.Array:
        return _is_listed(texts, self.twins)

    def with_commas(self, texts: pa.Array) -> pa.Array:
        """Return the values with a decimal comma in each number. A twin becomes a text that no number column takes."""
        respelled = pc.if_else(self.among(texts), translated(texts, b".", b","), texts)
        return pc.if_else(self.twins_among(texts), "?", respelled)


def _is_listed(texts: pa.Array, listed: bytes) -> pa.Array:
    return pc.is_in(texts, pa.array(listed.split(), pa.string()))
