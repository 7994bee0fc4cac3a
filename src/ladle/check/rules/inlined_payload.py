from collections.abc import Iterator

from ladle.check.flow.calls import Flow
from ladle.check.flow.measure import size_of
from ladle.check.flow.size import Level, Reach
from ladle.check.rules.rule import Rule, Site
from ladle.check.tree import Call, Group, Items, Module, Node, Pair, Record, brief

_MAX_DEPTH = 3
_PARSED_BODIES = ("json", "get_json", "formData")  # of which a message takes only fields


def check(flow: Flow, module: Module) -> Iterator[Site]:
    jobs = (call for call, api in flow.calls("enqueue", module) if api.kind != "bulk")
    for call in (*jobs, *(call for call, _ in flow.calls("message", module))):
        for value in (value for given in call.arguments for value in _fields(flow, given, _MAX_DEPTH)):
            size = size_of(flow, value, callers=False)
            is_whole = size.form == "loaded" and size.origin and size.origin.word not in _PARSED_BODIES
            if is_whole and size.level == Level.UNBOUNDED and size.reach != Reach.PARENT:
                yield Site(call, f"All of {brief(value)} is copied into {brief(call.callee)}", size)
                break


def _fields(flow: Flow, value: Node, depth: int) -> Iterator[Node]:
    """Yield the values in a message, however it is nested or serialized."""
    if isinstance(value, Call) and value.word in ("stringify", "dumps") and value.arguments:
        value = value.arguments[0]
    written = [ref.node for ref in flow.origins(value) if isinstance(ref.node, Record | Items) and not ref.path]
    parts = [part for node in written if isinstance(node, Group) for part in node.parts]
    if not parts or not depth:
        yield value
    for part in parts if depth else ():
        yield from _fields(flow, part.value if isinstance(part, Pair) else part, depth - 1)


RULE = Rule(
    "inlined-payload",
    title="Large value inlined in a message",
    source="payload",
    consequence="The value is copied at each hop and each retry, and can pass the limit of the queue or the store.",
    fix="Store the value, and send a reference to it.",
    check=check,
    grows="the message grows with",
)
