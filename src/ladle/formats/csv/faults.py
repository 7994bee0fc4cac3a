"""Says what is wrong with a malformed record, and which option would read it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ladle.errors import BadFile
from ladle.formats.csv.grammar import SEPARATORS, Grammar, as_option, count_lines
from ladle.formats.header.cells import is_word
from ladle.messages import Message, Option, Text, Way
from ladle.units import counted

MAYBE_CUT = str(
    Text(
        "the file ends without a line break, unlike the table's earlier files, so this record may be cut; "
        "load the whole file, or add ",
        Option("last_line", "whole"),
    )
)
ESCAPED = Message("a quote is written with a backslash before it; add ", Way("escape", "\\"))
FOLDED = Message(
    "two stray quotes seem to fold whole records into one field; if quotes are plain text in this file, add ",
    Way("quote", "none"),
)
_UNCLOSED = Message(
    "a quoted field does not close; if quotes are plain text in this file, add ", Option("quote", "none")
)
_TEXT_AFTER = Message(
    "a quoted field has text after its closing quote; double the quotes inside it, or if quotes are plain text in "
    "this file, add ",
    Option("quote", "none"),
)


@dataclass(frozen=True)
class Faults:
    grammar: Grammar
    value_columns: Sequence[int]
    """The columns that hold numbers, dates and the like in the first records."""
    first_records: Sequence[bytes]

    def with_stray_quote(self, record: bytes) -> list[bytes | None] | None:
        """Return the values of a broken record whose one fault is a value that starts with a quote, as `"Heroes` does.

        The next field in quotes on its line shows that the quote opens nothing. Where the first records have that
        column in quotes, a closing quote may be missing instead.
        """
        grammar, quote = self.grammar, self.grammar.quote
        if grammar.escape:
            return None
        start = grammar.sound_fields_end(record)
        fixed = record[:start] + record[start + 1 :]
        before_next, found, _ = fixed[start:].partition(quote)
        opens_a_field = found and before_next[-1:] in (b"", grammar.dialect.separator.encode())
        if not opens_a_field or len(record.splitlines()) > 1 or not grammar.is_sound(fixed):
            return None
        at = len(grammar.fields(record[:start], grammar.width)) - 1
        fields = grammar.fields(fixed, grammar.width)
        above = (grammar.fields(other, at + 1)[at:] for other in self.first_records if grammar.is_sound(other))
        if any(field.startswith(quote) for [field] in above) != fields[at].startswith(quote):
            return None
        values = list(map(grammar.value, fields))
        return [*values[:at], quote + (values[at] or b""), *values[at + 1 :]]

    def of_broken(self, record: bytes) -> str:
        if self._is_escaped(record):
            return str(ESCAPED)
        return str(_UNCLOSED if record.count(self.grammar.quote) % 2 else _TEXT_AFTER)

    def of_ragged(self, record: bytes, fields: int) -> str:
        width, separator = self.grammar.width, self.grammar.dialect.separator
        hint = Message()
        if self._is_escaped(record):
            hint = ESCAPED
        elif width == 1:
            hint = Message("if the file is one column, add ", Option("separator", "," if separator == "\t" else "tab"))
        elif fields > width:
            hint = Message(f"a value that holds {separator!r} needs quotes")
        elif fields == 1 and any(record.count(other.encode()) == width - 1 > 1 for other in SEPARATORS):
            hint = Message("the line has another separator than the header")
        elif fields == 1:
            hint = Message("if it is a footer, ", Option("skip_footer"), " leaves out the last lines")
        return str(Message(f"{counted(fields, 'field')} where the header has {width}", "; " if hint else "", hint))

    def is_folded(self, record: bytes) -> bool:
        """Return whether the record has one quoted field, across lines that would each be a record by itself."""
        grammar, separator = self.grammar, self.grammar.dialect.separator
        if not grammar.quote or record.count(grammar.quote) != 2 or len(lines := record.splitlines()) < 2:
            return False
        rows = [line.replace(grammar.quote, b"").decode(errors="replace").split(separator) for line in lines if line]
        if grammar.width == 1 or any(len(row) != grammar.width for row in rows) or len(rows) < 2:
            return False
        if self.value_columns and len(rows) * grammar.width > 4:
            return not any(is_word(row[at]) for row in rows for at in self.value_columns if at < len(row))
        return (separator == "\t" or len(rows) > 2) and f"{separator} ".encode() not in record

    def check_quoting(self, records: Sequence[bytes], line: int, name: str) -> None:
        """Raise if the first records show that the whole file is quoted in another way."""
        for at, record in enumerate(records):
            if self.grammar.quote in record and ((is_escaped := self._is_escaped(record)) or self.is_folded(record)):
                raise BadFile(
                    f"{name}, line {line + count_lines(b''.join(records[:at]))}: ",
                    ESCAPED if is_escaped else FOLDED,
                    ". To have such records rejected instead, give ",
                    Way("separator", as_option(self.grammar.dialect.separator)),
                    ".",
                )

    def _is_escaped(self, record: bytes) -> bool:
        """Return whether the record is malformed, and would be sound if a backslash escaped the next character."""
        grammar = self.grammar
        if grammar.escape or not grammar.quote or b"\\" + grammar.quote not in record:
            return False
        return not grammar.is_sound(record) and Grammar.of(
            replace(grammar.dialect, escape="\\"), grammar.width
        ).is_sound(record)
