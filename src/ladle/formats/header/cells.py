"""What the text of a cell or a row looks like: a value, a name, a unit, a total's label or a footnote.

The patterns that are plain strings suit both Python and RE2.
"""

import re
from collections.abc import Sequence

from ladle.messages import Value
from ladle.schema.cells import NULL_WORDS

Row = Sequence[str]

MAX_LENGTH = 200
"""No more of a text is looked at."""
_VALUE = re.compile(
    r"\(?[-+]?[$€£]?\.?\d[\d.,:/' -]*([eE][-+]?\d+|T\d[\d:.+Z-]*|[Z%€)]|[AP]M)?|\d\d?[ -][a-z]{3,9}[ -]\d{2,4}"
    r"|true|false|[^@\s]+@[^@\s]+\.\w+|https?://\S+|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}",
    re.IGNORECASE,
)
PERIOD = r"(19|20)\d\d(-\d\d){0,2}"
NO_VALUE = (
    r"(?i)absent|missing|unknown|none|nil|pending|closed|sick|excused|withheld|suppressed|no data|not \w+"
    r"|tb[acd]|n[./ ]*[ad]\.?|[<>]=? ?[\d.,]+"
)
UNIT = (
    r"\(.+\)|\[.+\]|.{0,8}[°%‰$€£¥µμ²³].{0,8}|(?i:(?:yyyy|dd|hh)[-/.:]\S+|int(?:eger)?|float|string|text|units?)"
    r"|(?:[kcdmu]?[gmlL]|[kMGh]?(?:Wh?|Pa|Hz|B)|m?(?:[sVA]|bar)|[thCFK]|min|sec|days?|years?|deg ?[CF]?|dBA?|[Ll]ux"
    r"|psi|pp[mb]|rpm|ft|in|lbs?|oz|mph|pcs|USD|EUR|GBP|CHF|JPY)[23]?(?:/\w+)?"
)
USUAL_NAME = (
    r"(?i)(?:.*[ _])?(?:account|address|amount|balance|category|city|code|colou?r|company|contact|cost|count|country"
    r"|currency|customer|date|day|department|description|email|id|item|month|name|number|phone|price|product|qty"
    r"|quantity|rate|region|sales|site|size|sku|status|stock|time|title|type|units?|value|year)"
)
RULE = r"[-=+:|_* ]*(?:--|==|__|\*\*\*)[-=+:|_* ]*"
LABEL = r"[^:]{1,30}:\s*|TRAILER|TRL"
WORDS = r"(?s:\D*[^\d\s.,:/-]{3}\D*|[^\d\s.,:/-]{2}.*[\s:].*|.*\s[^\d\s.,:/-]{4}\D*)"
"""Unlike a code such as `A17`."""
TOTAL = (
    r"(?i:\s*(?:.*\b(?:sub-?)?totals?\b.*|sum|average|mean|(?:closing|ending) balance|balance [bc]/f"
    r"|(?:zwischen|end)?summe|(?:end|schluss)saldo|(?:ins)?gesamt\w*|totaal|total[et]|summ?a|razem|celkem|toplam"
    r"|итого|всего|合[計计])\s*)"
)
SURELY_TOTAL = r"(?i)\s*(?:sub-?total|grand total|totals?(?::| for )).*"
FOOTNOTES = (
    r"(?s:(?:[*†‡©¹²³]|# |[(\[]\d[)\]] |\d[.)] |[a-z]\) |N\.?B\b).*[a-z ].*)",
    r"(?is:(?:\w*notes?|sources?|quelle|fuente|bron|copyright|last updated|applied filters)"
    r"(?: ?[:(©\d].*)?|data from .*)",
    r"(?is:(?:\w+ )?(?:generated|printed|exported|created|downloaded|extracted)(?::| by| on | at | from | \d).*)",
    r"(?i:\W*(?:eof|end(?: of \w+)?|page \d+(?: of \d+)?|\d+ (?:rows?|records?)(?: \w+)?)\W*)",
    r"(?i:\W*(?:provisional|preliminary|unaudited|confidential|internal use)\b.*)",
    r"(?i:.*(?:records?|rows?|count|total): ?\d+|.*\s(?:https?://|www\.).*)",
)
SENTENCE = r"(?s:(?:\S+\s+){3,}[a-z\d]\S*\.|[A-Z].*(?:(?: [a-z]+){3}| (?:is|are|was|were) [a-z]).*)"
TRAITS = (
    r"(?s:\W*[A-Z].* (?:[a-z]{4}|(?:in|is|are|as|at|by|for|to|per|not|on) ).*)",  # a phrase
    r".*(?:: | = ).*",
    r"\(.*\)",
    r"\D*",  # among codes
)
"""Weak signs of a remark."""


def is_like(cell: str, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, cell[:MAX_LENGTH]))


def is_value(cell: str) -> bool:
    """Return whether it is what no one calls a column: a number, date, time, truth value, address or id."""
    return len(cell) < MAX_LENGTH and bool(_VALUE.fullmatch(cell.strip()))


def is_word(cell: str) -> bool:
    return cell.strip() not in NULL_WORDS and bool(cell.strip("-\N{EN DASH}\N{EM DASH}.?*_= ")) and not is_value(cell)


def filled(row: Row) -> list[str]:
    return list(filter(str.strip, row))


def is_rule(row: Row) -> bool:
    """Return whether the row is a line of dashes or the like."""
    return all(is_like(cell, RULE) for cell in filled(row))


def is_prose(row: Row) -> bool:
    """Return whether the row reads as one text, which was cut at its punctuation."""
    return len(row) > 1 and all(cell.startswith(" ") for cell in row[1:])


def shown(row: Row) -> Value:
    return Value(f"“{', '.join(filled(row))[:80]}”")
