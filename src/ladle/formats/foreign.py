"""Files that are plainly not in a format that ladle reads, and would make nonsense as CSV."""

import re

from ladle.errors import BadFile
from ladle.messages import Message, Way

_EXPORT = "Export its table as CSV or Parquet, and load that."
_CONVERT = "Convert it to CSV or JSON Lines, and load that."
_DATABASE = Message(
    "If it is the destination, name it last. If not, name the table to read with ", Way("from_table"), "."
)
_MARKUP = rb"(?i)(\xef\xbb\xbf)?\s*"

_SIGNATURES = (
    (
        rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",  # Office wraps both in the same container
        "an old .xls workbook, or a workbook that is encrypted with a password",
        "Save it as .xlsx without a password, and load that.",
    ),
    (rb"%PDF-\d", "a PDF document", "Ask for the data as CSV or .xlsx."),
    (rb"SQLite format 3\0", "a SQLite database", _DATABASE),
    (rb".{8}DUCK.\0\0\0", "a DuckDB database", _DATABASE),
    (rb"PGDMP[\x01-\x08]", "a PostgreSQL dump", "Restore it with pg_restore."),
    (rb"PARE.{0,3}\0", "an encrypted Parquet file", "Decrypt it first."),
    (rb"ARROW1\0\0", "an Arrow (Feather) file", _EXPORT),
    (rb"Obj\x01", "an Avro file", _EXPORT),
    (rb"\x89PNG\r\n|\xff\xd8\xff[\xdb\xe0-\xef]", "an image", "Check the path."),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the file itself with `git lfs pull`."),
    (
        _MARKUP + rb"(<\?xml[^>]*>\s*)?<(!doctype\s+html|html|head|body|table)[\s>]",
        "an HTML page",
        "If it was downloaded, check the address and the login. If it shows a table, save that as .xlsx or CSV.",
    ),
    (_MARKUP + rb"<\?xml\s", "an XML document", _CONVERT),
    # A header may be written as <DATE>,<TIME>, so it takes a second tag and a closing one.
    (_MARKUP + rb"(<!--|<!doctype\s|<[a-z][^<>]*>( *[\r\n]\s*| *)<.*(</[a-z]|/>))", "XML or HTML", _CONVERT),
)


def refuse_foreign(name: str, head: bytes) -> None:
    for signature, kind, advice in _SIGNATURES:
        if re.match(signature, head, re.DOTALL):
            raise BadFile(f"{name} is {kind}, which ladle does not read. ", advice)
