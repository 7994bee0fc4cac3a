"""From bytes to Arrow batches: the table of formats. A format's package is imported only when a file needs it."""

import re
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from ladle.formats.foreign import refuse_foreign

if TYPE_CHECKING:
    from ladle.formats.base import Content, Reader
    from ladle.options import Options

_HEAD_BYTES = 4096
_JSON_START = re.compile(
    rb"""\s* (?: (?:\[\s*)? \{\s*"[^"\r\n]*"\s*:  # an object, or an array of them
               | \[\s* (?:\[\s*)? (?:"[^"\r\n]*"|-?[\d.]+) \s*,  # an array of values, or of such arrays
               | \[\s*\]\s*\Z )""",
    re.VERBOSE,
)


class Format(NamedTuple):
    """`reader` and `copier` are written `module:name`, below this package."""

    reader: str
    """A `Reader` class, or a function that makes one from the content and the options."""
    copier: str | None = None
    """The `Copier` class that grows a file for `ladle rehearse`, which refuses a format without one."""
    suffixes: tuple[str, ...] = ()
    magic: tuple[bytes, ...] = ()
    media_types: tuple[str, ...] = ()
    """The values of an upload's Content-Type that mean this format."""


_JSON_LINES = ("application/jsonl", "application/x-ndjson")
_CSV, _JSON = "csv.copier:CsvCopier", "json.copier:JsonCopier"
FORMATS = {
    "csv": Format("csv:CsvReader", _CSV, media_types=("text/csv",)),
    "tsv": Format("csv:CsvReader", _CSV, (".tsv", ".tab"), media_types=("text/tab-separated-values",)),
    "fixed": Format("fixed:FixedReader", "fixed.copier:FixedCopier"),
    "jsonl": Format("json:open_lines", _JSON, (".jsonl", ".ndjson", ".jsonlines"), media_types=_JSON_LINES),
    "json": Format("json:open_json", _JSON, (".json", ".geojson"), media_types=("application/json",)),
    "parquet": Format("parquet:ParquetReader", "parquet.copier:ParquetCopier", (".parquet", ".parq"), (b"PAR1\x15",)),
    "xlsx": Format("xlsx:XlsxReader", "xlsx.copier:XlsxCopier", (".xlsx", ".xlsm"), (b"PK\x03\x04",)),
}


def resolve(name: str) -> Any:
    return resolve_name(f"{__name__}.{name}")


def open_reader(content: "Content", options: "Options", expected: Sequence[str] = ()) -> "Reader":
    """`expected` has the names of the columns that the file is likely to have."""
    make = resolve(FORMATS[options.format or _recognise(content, options)].reader)
    takes_names = getattr(make, "guesses_header", False)
    reader: Reader = make(content, options, expected) if takes_names else make(content, options)
    return reader


def _recognise(content: "Content", options: "Options") -> str:
    """Return the format's name. A binary one is known by its first bytes, a text one by its suffix if possible."""
    head = content.peek(_HEAD_BYTES)
    for name, known in FORMATS.items():
        if head.startswith(known.magic):
            return name
    refuse_foreign(content.name, head)
    if options.widths:
        return "fixed"
    for name, known in FORMATS.items():
        if content.suffix in known.suffixes:
            return name
    if options.separator:
        return "csv"
    with content.text() as text:
        return "json" if options.json_key or _JSON_START.match(text.read(_HEAD_BYTES)) else "csv"
