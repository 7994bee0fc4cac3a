from collections.abc import Iterator

from ladle.check.flow.calls import Flow, calls_named
from ladle.check.flow.iterations import stride
from ladle.check.flow.measure import size_of
from ladle.check.flow.results import makes_chunks
from ladle.check.flow.size import Level
from ladle.check.rules.rule import Rule, Site
from ladle.check.tree import ForEach, Module, Node, While, brief


def check(flow: Flow, module: Module) -> Iterator[Site]:
    for place, items in _chunkings(module):
        size = size_of(flow, items)
        is_loaded = size.form == "loaded" or (size.form == "lazy" and place.word == "batched")
        if size.level == Level.UNBOUNDED and is_loaded:
            yield Site(place, f"{brief(items)} is cut into chunks once all of it is in memory", size)


def _chunkings(module: Module) -> Iterator[tuple[Node, Node]]:
    calls = (call for call in calls_named(module, "chunks") if len(call.arguments) == 2 and makes_chunks(call))
    yield from ((call, call.arguments[0]) for call in calls)
    loops: list[ForEach | While] = [*module.all(ForEach), *module.all(While)]
    for loop in loops:
        if items := stride(loop):
            yield (loop.over if isinstance(loop, ForEach) else loop.test or loop), items


RULE = Rule(
    "chunk-after-load",
    title="Chunked only after loading",
    source="chunked list",
    consequence="The chunks bound each step, but the peak is still the whole list.",
    fix="Page the source itself, and handle one page before fetching the next.",
    check=check,
)
