"""Results and messages. Names and reasons come from files, so nothing in them may act on a terminal."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress


def printable(text: str) -> str:
    """With no character that a terminal would act on."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def aligned(rows: Iterable[Sequence[object]], max_width: int = 40, last_width: int | None = None) -> Iterator[str]:
    """Lines with the cells in columns, each cut to a width."""
    table = [[printable(str(cell)) for cell in row] for row in rows]
    limits = [max_width] * (len(table[0]) - 1) + [last_width or max_width]
    widths = [min(limit, max(map(len, column))) for limit, column in zip(limits, zip(*table, strict=True), strict=True)]
    for row in table:
        cells = zip(row, widths, strict=True)
        yield "  ".join(
            cell.ljust(width) if len(cell) <= width else cell[: width - 1] + "…" for cell, width in cells
        ).rstrip()


def show(*lines: str) -> None:
    """A result, on standard output."""
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(map(printable, lines)).encode(encoding, "backslashreplace").decode(encoding))


def say(message: str) -> None:
    """A message, on standard error. A closed terminal stops no load."""
    with suppress(OSError):
        print(printable_lines(message), file=sys.stderr, flush=True)


def printable_lines(text: str) -> str:
    """A message may hold statements to run, or a traceback."""
    return "\n".join(map(printable, text.split("\n")))
