"""Expanding `${VAR}` in a flow's text, and hiding the values again: only the variables' names are stored."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from urllib.parse import quote

from ladle.errors import UsageError
from ladle.sources import can_list, is_url, public_name, secret_login

_NAME = r"[A-Za-z_]\w*"
_VARIABLE = re.compile(rf"\$(\$?)\{{({_NAME})\}}", re.ASCII)
_WHOLE = rf"\$\{{{_NAME}\}}"
_BEFORE_A_PASSWORD = re.compile(r"://[^/@:]*:$|[?&]password=$")
# The parts of a URL that can hold a secret, where a variable is all that they hold.
_NAMED_SECRET = re.compile(rf"(?<=://)(?:[^/:@]*:)?{_WHOLE}@|(?<=[?&])(?:[\w.-]+=)?{_WHOLE}(?:&|$)")
MIN_HIDDEN_LENGTH = 6
"""A shorter value, such as a port, would also match unrelated words and numbers."""
_WILDCARD = re.compile(r"(\*\*/?|\*|\?|\[[^\]]+\])")
_MATCHES = {"**/": "(?:[^/]*/)*?", "**": ".*?", "*": "[^/]*?"}
_quoted = partial(quote, safe="")


class _Span(NamedTuple):
    """Where a variable's value stands in the expanded text."""

    name: str
    start: int
    end: int


def expand(text: str) -> str:
    """Replace each variable by its value. A URL's password is percent-encoded, so it may hold any character."""
    return _VARIABLE.sub(_value, text)


def escape(text: str) -> str:
    """Escape the variables in `text`, so that `expand` restores it."""
    return re.sub(_WHOLE, lambda found: "$" + found[0], text, flags=re.ASCII)


def names_in(text: str) -> list[str]:
    return [name for escaped, name in _VARIABLE.findall(text) if not escaped]


def written_part(url: str) -> str:
    """Return the URL without its variables, so that it still parses and holds a secret only if one is written out."""
    return _VARIABLE.sub("1", _NAMED_SECRET.sub("", url)).rstrip("?&")


def hide_values(text: str, names: Iterable[str]) -> str:
    """Replace the values of these variables by their names."""
    values = {form: name for name in names if (value := os.environ.get(name)) for form in (value, _quoted(value))}
    long = [re.escape(value) for value in sorted(values, key=len, reverse=True) if len(value) >= MIN_HIDDEN_LENGTH]
    # In one pass, and past the names that are there, since a value may look like a part of one.
    pattern = "|".join([*long, _WHOLE])
    return re.sub(pattern, lambda found: f"${{{values[found[0]]}}}" if found[0] in values else found[0], text)


def _value(found: re.Match[str]) -> str:
    escaped, name = found.groups()
    if escaped:
        return found[0][1:]
    if not (given := os.environ.get(name)):
        raise UsageError(f"The variable {name} is empty or not set. Set it for the process that runs the load.")
    return _quoted(given) if _BEFORE_A_PASSWORD.search(found.string, 0, found.start()) else given


def hide_tokens(text: str, urls: Iterable[str]) -> str:
    """Wherever `text` names a file of these URLs, replace each value by its variable, by position at any length."""
    for written in urls:
        with suppress(UsageError):  # a variable is not set, so its value cannot have got into the text
            url, spans = _shown(written)
            if spans:
                text = re.sub(_pattern(url, spans), partial(_with_names, spans), text)
    return text


def _shown(written: str) -> tuple[str, list[_Span]]:
    """Return the URL as messages show it, with no login and no query, and the spans of its variables."""
    full = expand(written)
    url = public_name(full)
    if not is_url(full):
        return url, []
    cut, kept = secret_login(full)

    def moved(offset: int) -> int:
        return min(offset if offset <= cut else max(cut, offset - (kept - cut)), len(url))

    spans, growth = [], 0
    for found in _VARIABLE.finditer(written):
        at, length = found.start() + growth, len(_value(found))
        growth += length - len(found[0])
        escaped, name = found.groups()
        start, end = moved(at), moved(at + length)
        if can_list(url) and (wildcard := _WILDCARD.search(url, start, end)):  # the rest tells its files apart
            end = wildcard.start()
        if start < end and not escaped:
            spans.append(_Span(name, start, end))
    return url, spans


def _pattern(url: str, spans: list[_Span]) -> str:
    """Return a regex for the URL up to the end of the last variable's folder, grouping the text around variables."""

    def group(text: str) -> str:
        pieces = _WILDCARD.split(text) if can_list(url) else [text]
        pieces[::2] = map(re.escape, pieces[::2])
        pieces[1::2] = (_MATCHES.get(wildcard, "[^/]") for wildcard in pieces[1::2])
        return f"({''.join(pieces)})"

    pattern, at = "", 0
    for span in spans:
        pattern += group(url[at : span.start]) + re.escape(url[span.start : span.end])
        at = span.end
    rest, slash, _ = url[at:].partition("/")
    ends_in_a_word = at == len(url) and not url.endswith("/")
    return pattern + group(rest + slash) + (r"(?![\w-])" if ends_in_a_word else "")


def _with_names(spans: list[_Span], found: re.Match[str]) -> str:
    first, *others = found.groups()
    return first + "".join(f"${{{span.name}}}{after}" for span, after in zip(spans, others, strict=True))
