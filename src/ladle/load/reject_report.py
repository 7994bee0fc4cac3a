"""Rejects as one CSV for people to read: the file, line, reason and whole record of each, safe in a spreadsheet."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from ladle.load.reject_wording import worded
from ladle.messages import Surface

if TYPE_CHECKING:
    from ladle.checkpoints.excess import Excess
    from ladle.destinations.ledger.rejects import StoredReject

# A spreadsheet that expects another separator starts a cell after each of these too, whatever the quotes say.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[ "]*[-=+@])(?![-+]?\d[\d.,]*(?:$|[;\t\r\n]))""")


def report(
    page_after: Callable[[int], Sequence["StoredReject"]],
    excess: Iterable[tuple[str, "Excess"]],
    surface: Surface,
    shown: Callable[[str], str] = str,
) -> Iterator[str]:
    """Yield the text, a page at a time: the stored rejects, and then the samples of those that stopped a load."""
    sampled = {(source, reject.line): reject for source, each in excess for reject in each.rejects}
    yield "\ufeff" + _lines([("file", "line", "reason", "record")])  # the mark tells Excel that this is UTF-8
    after = 0
    while page := page_after(after):
        yield _lines((shown(each.source), each.line, worded(each.reason, surface), each.raw) for each in page)
        for each in page:
            sampled.pop((each.source, each.line), None)
        after = page[-1].id
    yield _lines(
        (shown(source), line, worded(each.reason, surface), each.raw) for (source, line), each in sampled.items()
    )


def _lines(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    guarded = ([_FORMULA.sub("'", cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(guarded)
    return text.getvalue()
