"""The tag that an export of rejects gives each record, so that a load of that export knows what it fixes."""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote

from ladle.formats.parts import Part

TAG_COLUMN = "_ladle_line"
_TAG = re.compile(r"reject-(\d{1,18})-([0-9a-f]{16})-(\d{1,18})(?:\.(\d{1,9})of(\d{1,9}))?-([\w.%/-]*)~", re.ASCII)


class Tag(NamedTuple):
    """A record's first reject, and where that came from. Its text is a word that no spreadsheet takes for a value."""

    id: int
    load: str
    line: int
    source: str
    part: Part | None = None
    """The row that was rejected, if a transform made several of the record."""

    def __str__(self) -> str:
        place = f"{self.line}.{self.part.number}of{self.part.of}" if self.part else self.line
        return f"reject-{self.id}-{self.load}-{place}-{quote(self.source, errors='replace').replace('~', '%7E')}~"

    @property
    def key(self) -> str:
        """An id alone may be another ledger's, or have been used again."""
        return f"{self.id}-{self.load}"

    @classmethod
    def find(cls, record: str) -> "Tag | None":
        """Return the tag in a record's text, which need not be well-formed."""
        if not (found := _TAG.search(record)):
            return None
        part = Part(int(found[4]), int(found[5])) if found[4] else None
        return cls(int(found[1]), found[2], int(found[3]), unquote(found[6]), part)


def tagged_json(record: str, tag: Tag) -> str:
    """Return one line of JSON with the tag as its first key. Any other text goes into an object, to be fixed there."""
    # A line break in JSON is only ever white space, and JSON Lines allow none.
    line = record.replace("\n", " ").replace("\r", " ").strip()
    if Tag.find(line):
        return _TAG.sub(str(tag), line, count=1)
    rest = line[1:].lstrip() if line.startswith("{") else f"{line}}}"
    return f'{{"{TAG_COLUMN}": "{tag}"{"" if rest.startswith("}") else ", "}{rest}'
