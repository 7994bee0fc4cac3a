from collections.abc import Iterator

from ladle.check.flow.calls import Flow, calls_named, end_of_chain, is_statement
from ladle.check.flow.guards import comparisons
from ladle.check.flow.reads import read_size
from ladle.check.flow.responses import byte_cap
from ladle.check.flow.size import Level, Size, bounded, unknown
from ladle.check.flow.summaries import loaded_by_helpers
from ladle.check.flow.variables import assigned_to, later_uses
from ladle.check.library import has_word, listed
from ladle.check.rules.rule import Rule, Site
from ladle.check.tree import Call, Module, While, brief


def check(flow: Flow, module: Module) -> Iterator[Site]:
    for node, api in flow.uses("read", module):
        if size := read_size(flow, node, api):
            yield Site(node, f"{brief(node)} is read{'' if size.level == Level.BOUNDED else ' whole'}", size)
    helpers = flow.project.settings.bounded_helpers
    for call in (call for word, calls in module.calls.items() if helpers or "read" in word for call in calls):
        if flow.is_trusted(call) or ("read" in call.word and flow.api("bounded", call)):
            yield Site(call, f"{brief(call)} is read", bounded(f"{brief(call.callee)} is a bounded helper"))
    for call, size in _unknown_downloads(flow, module):
        yield Site(call, f"{brief(call)} fetches through code that ladle does not know", size)
    for place, size in loaded_by_helpers(flow, module):
        if size.unit == "bytes" and not (isinstance(place, Call) and byte_cap(flow, place)):
            yield Site(place, f"{brief(place)} reads it whole", size, is_in_helper=True)


def _unknown_downloads(flow: Flow, module: Module) -> Iterator[tuple[Call, Size]]:
    """Yield the external calls that fetch content, judged by their verb or by a buffer that they fill."""
    for call in calls_named(module, "downloads"):
        is_used = call.receiver and not is_statement(end := end_of_chain(call)) and end.word not in listed("bounding")
        if is_used and not (flow.api("read", call) or flow.is_trusted(call)) and flow.is_external(call):
            yield call, unknown(call)
    for buffer in module.calls.get("BytesIO", ()):
        for use in (use for name in assigned_to(buffer) for use in later_uses(name)) if not buffer.arguments else ():
            filler = use.enclosing(Call)
            is_counted = any(test.stops and test.node.enclosing(While) for test in comparisons(use.routine))
            if filler and has_word("fills", filler.word) and not flow.callees(filler) and not is_counted:
                yield filler, Size(Level.UNBOUNDED, "the size of the download", filler, is_certain=False)


RULE = Rule(
    "whole-read",
    title="Whole read with no cap",
    source="file or body",
    consequence="One large input exhausts the process's memory.",
    fix="Process it as a stream, or count the bytes while reading and stop past a cap.",
    check=check,
)
