"""What a review says about one place, as plain data, and how it is made from a rule's site."""

import hashlib
import re
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ladle.check.flow.size import Level, Reach, Size
from ladle.check.flow.variables import variable
from ladle.check.library import has_word, snake_case
from ladle.check.project.files import in_browser, is_script, is_shared
from ladle.check.rules.rule import Rule, Site
from ladle.check.tree import Block, Name, Node

Status = Literal["finding", "residual", "bounded"]
PRIORITIES = ("P1", "P2", "P3")
_MAX_SPAN = 20
_EXCERPT_LINES, _EXCERPT_WIDTH = 4, 160


class Observation(Struct, frozen=True):
    status: Status
    kind: str
    path: str  # relative to the project's root
    line: int
    end_line: int
    message: str
    priority: str = "P3"
    confidence: str = "low"
    fix: str = ""
    excerpt: tuple[str, ...] = ()
    fingerprint: str = ""  # the same for as long as the code at the place stays the same, wherever it moves in the file
    statement_line: int = 0  # where a comment above the place would stand
    cause: str = ""  # where the data comes from
    function: str = ""
    subject: str = ""  # the table or the call, which stays the same when the place is edited
    code: str = ""  # like `fingerprint`, but also the same in another function, file or layout
    others: tuple["Observation", ...] = ()  # further places that are reported under this one


def observe(rule: Rule, site: Site) -> Observation:
    node, size = site.node, site.size
    module, line = node.module, node.line
    end_line = min(module.line_at(node.end), line + _MAX_SPAN)
    action, why = site.action, size.seen_from(node)
    text, routine = node.text[:400], node.routine.word
    place = Observation(
        "bounded",
        rule.id,
        module.path,
        line,
        end_line,
        f"{action}: {why}.",
        confidence="high",
        fingerprint=_digest(rule.id, routine, "".join(text.split())),
    )
    if size.level == Level.BOUNDED:
        return place
    is_traced = size.level > Level.UNKNOWN and size.is_certain
    is_minor = in_browser(module) and not (is_traced and size.reach == Reach.OUTSIDE)
    is_doubt = size.level == Level.LIKELY or is_minor or (not is_traced and is_script(module))
    grows = f"{rule.grows} ".lstrip() if size.level > Level.UNKNOWN else ""
    statement = next((outer for outer in (node, *node.ancestors()) if isinstance(outer.parent, Block)), node)
    return replace(
        place,
        status="residual" if is_doubt else "finding",
        message=f"{action}, and {grows}{why}.",
        priority=_priority(size, is_shared(module)),
        confidence="low" if is_doubt or size.level == Level.UNKNOWN else "high" if size.is_certain else "medium",
        fix=site.fix or rule.fix,
        excerpt=_excerpt(node),
        statement_line=max(statement.line, line - _MAX_SPAN),
        cause=_cause(size, node),
        code=_digest(rule.id, re.sub(r"\W", "", node.text[:4000])),
        function=routine,
        subject=size.table or node.word,
    )


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:16]


def _cause(size: Size, place: Node) -> str:
    origin = size.origin or place
    if size.dialect and size.dialect.kind == "guess" and "." in size.why:
        return size.why  # a relation, whose declaration was not found
    if isinstance(origin, Name):
        origin = next(iter(variable(origin).writes), origin)
    return f"{origin.module.path}:{origin.line}"


def _priority(size: Size, harms_others: bool) -> str:
    """Return P1, less a step each if one input cannot grow it, if it is one parent's rows, and if one user suffers."""
    seems_small = has_word("small_table", snake_case(size.table).removesuffix("_table").rpartition("_")[2])
    if size.level <= Level.UNKNOWN or seems_small:
        return PRIORITIES[-1]
    steps = Reach.OUTSIDE - size.reach + (0 if harms_others else 1)
    return PRIORITIES[min(steps, len(PRIORITIES) - 1)]


def _excerpt(node: Node) -> tuple[str, ...]:
    source = node.module.source
    start, end = source.rfind(b"\n", 0, node.start) + 1, source.find(b"\n", node.end)
    lines = source[start : end if end >= 0 else None].split(b"\n", _EXCERPT_LINES)[:_EXCERPT_LINES]
    return tuple(line.decode(errors="replace").rstrip().expandtabs(4)[:_EXCERPT_WIDTH] for line in lines)
