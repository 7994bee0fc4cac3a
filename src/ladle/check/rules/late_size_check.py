from collections.abc import Iterator
from itertools import islice

from ladle.check.flow.calls import Flow
from ladle.check.flow.guards import LEAST_BYTES, Comparison, comparisons, exits, measured_values
from ladle.check.flow.reads import expansion_size, read_size
from ladle.check.flow.size import Level, Size
from ladle.check.flow.variables import assigned_to, later_uses
from ladle.check.library import has_word
from ladle.check.rules.rule import Rule, Site
from ladle.check.tree import Attribute, Module, Node, brief

_MAX_USES = 200


def check(flow: Flow, module: Module) -> Iterator[Site]:
    loads = [(one, read_size(flow, one, api)) for one, api in flow.uses("read", module) if _later_test(flow, one)]
    loads += [(call, expansion_size(flow, call, api)) for call, api in flow.calls("expand", module) if api.kind]
    for node, size in loads:
        if size and size.level != Level.BOUNDED and "json" not in node.word and (test := _later_test(flow, node)):
            action = f"{brief(node)} is loaded before {brief(test.node)} on line {test.node.line} tests its size"
            why = size.why if size.level == Level.UNBOUNDED else "the size of the input"
            yield Site(node, action, Size(Level.UNBOUNDED, why, reach=size.reach))


def _later_test(flow: Flow, load: Node) -> Comparison | None:
    uses = [load]
    for use in islice(uses, _MAX_USES):
        if not (isinstance(use.parent, Attribute) and use.parent.name in ("json", "split", "splitlines")):
            uses += [later for name in assigned_to(use) for later in later_uses(name) if later not in uses]
    for test in comparisons(load.routine):
        is_about_it = any(value.contains(use) for value in measured_values(test.measured) for use in uses)
        if is_about_it and test.when_over and exits(test.when_over) and _is_byte_cap(flow, test.limit):
            return test
    return None


def _is_byte_cap(flow: Flow, limit: Node) -> bool:
    if number := flow.number(limit):
        return number >= LEAST_BYTES
    return has_word("byte_cap", limit.text) or (limit.word.isupper() and has_word("bytes", limit.word))


RULE = Rule(
    "late-size-check",
    title="Size tested after loading",
    source="file or body",
    consequence="The limit refuses a large input only after that input has filled memory.",
    fix="Count the bytes while reading, and stop at the limit. A declared size is only a claim.",
    check=check,
    replaces=("whole-read", "uncapped-expansion"),
)
