from collections.abc import Iterator

from ladle.check.flow.calls import Flow, end_of_chain
from ladle.check.flow.external import unknown_sources
from ladle.check.flow.measure import size_of
from ladle.check.flow.reads import read_size
from ladle.check.flow.responses import DOWNLOAD, byte_cap, omitted_cap
from ladle.check.flow.size import Level, Size, bounded, unknown
from ladle.check.flow.summaries import loaded_by_helpers
from ladle.check.rules.rule import Rule, Site
from ladle.check.tree import Call, Module, brief


def check(flow: Flow, module: Module) -> Iterator[Site]:
    for node, api in flow.uses("read", module):
        if size := read_size(flow, node, api):
            yield Site(node, f"{brief(node)} is read{'' if size.level == Level.BOUNDED else ' whole'}", size)
    helpers = flow.project.settings.bounded_helpers
    words = (word for word in module.calls if helpers or "read" in word or "download" in word.lower())
    for call in (call for word in words for call in module.calls[word]):
        if flow.is_trusted(call) or ("read" in call.word and flow.api("bounded", call)):
            yield Site(call, f"{brief(call)} is read", bounded(f"{brief(call.callee)} is a bounded helper"))
        elif cap := omitted_cap(flow, call):
            size = Size(Level.UNBOUNDED, DOWNLOAD, is_certain=False)
            yield Site(call, f"{brief(call.callee)} is called without its `{cap}`", size, f"Pass `{cap}`.")
    for call, size in unknown_sources(flow, module):
        if size.level > Level.LIKELY or not size_of(flow, end_of_chain(call), callers=False).dialect:
            yield Site(call, f"{brief(call)} fetches through code that ladle does not know", size)
    for place, size in loaded_by_helpers(flow, module):
        if size.unit == "bytes" and not (isinstance(place, Call) and byte_cap(flow, place)):
            yield Site(place, f"{brief(place)} reads it whole", size, is_in_helper=True)
    for call, api in flow.calls("sized_read", module):
        if count := flow.subject(call, api):
            size = unknown(call) if count.text in ("-1", "None") else bounded(f"it takes {brief(count)} at most")
            yield Site(call, f"{brief(call)} is read", size)


RULE = Rule(
    "whole-read",
    title="Whole read with no cap",
    source="file or body",
    consequence="One large input exhausts the process's memory.",
    fix="Process it as a stream, or count the bytes while reading and stop past a cap.",
    check=check,
)
