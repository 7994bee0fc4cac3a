from collections.abc import Iterator

from msgspec.structs import replace

from ladle.check.flow.calls import Flow
from ladle.check.flow.guards import Comparison, comparisons, measured_values
from ladle.check.flow.loops import is_empty, looks_like_cap, loops_around
from ladle.check.flow.size import Level, Reach, Size, bounded
from ladle.check.flow.variables import last_statement
from ladle.check.library import has_word
from ladle.check.rules.rule import Rule, Site
from ladle.check.tree import Block, Call, Comprehension, Exit, Function, If, Module, brief

_LEAST_BYTES = 100_000
_UNRECORDED = Size(Level.UNBOUNDED, "nothing records it", reach=Reach.PARENT)


def check(flow: Flow, module: Module) -> Iterator[Site]:
    for test in comparisons(module.body):
        if _is_file_size_test(flow, test) and (size := _skip_size(test)):
            yield Site(test.node, f"A file that fails {brief(test.node)} is skipped", size)


def _is_file_size_test(flow: Flow, test: Comparison) -> bool:
    measured = test.measured.text
    if not (has_word("bytes", measured) or measured_values(test.measured)) or has_word("cap", measured):
        return False
    is_file = has_word("file", measured) or has_word("file", test.limit.text) or has_word("file_size", measured)
    if not is_file or has_word("total", measured) or not looks_like_cap(flow, test.limit):
        return False
    number = flow.number(test.limit)
    return number >= _LEAST_BYTES if number else has_word("bytes", f"{measured} {test.limit.text}")


def _skip_size(test: Comparison) -> Size | None:
    """Return whether and how the skip is recorded, or None if the branch raises or takes another path."""
    branch, decision = test.when_over, test.decision
    if branch is None:
        function = test.node.enclosing(Function)
        in_filter = function and isinstance(function.parent, Call) and function.parent.word == "filter"
        in_comprehension = isinstance(decision, If) and decision.enclosing(Comprehension)
        same_limit = [other for other in comparisons(test.node.module.body) if other.limit.text == test.limit.text]
        is_filter = (in_filter or in_comprehension) and not test.holds_when_over
        return _UNRECORDED if is_filter and len(same_limit) == 1 else None
    last = last_statement(branch)
    if not isinstance(last, Exit) or last.how in ("raise", "break"):
        return None
    if last.value and not is_empty(last.value) and last.value.text not in ("None", "null", "undefined"):
        return None
    others = [part for part in branch.parts if part is not last] if isinstance(branch, Block) else []
    if last.how == "return" and last.value is None and others and not any(loops_around(last)):
        return None
    records = (part for part in others if not (isinstance(part, Call) and has_word("logs", part.callee.text)))
    if record := next(records, None):
        return bounded(f"{brief(record)} records it")
    return replace(_UNRECORDED, why="only a log line says so", is_certain=False) if others else _UNRECORDED


RULE = Rule(
    "silent-skip",
    title="Oversize file skipped in silence",
    source="size limit",
    consequence="The result looks complete, and the user never learns that a file is missing from it.",
    fix="Keep an entry for the file with its name and a reason that names the cap, and show it to the user.",
    check=check,
    grows="",
)
