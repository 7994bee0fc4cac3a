import re
from collections.abc import Iterator

from ladle.check.flow.calls import HOLE, Flow
from ladle.check.flow.loops import Loop, calls_in_loops, counters, loop_cap, loops_around
from ladle.check.flow.measure import size_of
from ladle.check.flow.size import Level, Size, bounded
from ladle.check.flow.trace import Ref
from ladle.check.library import dialects, has_word
from ladle.check.rules.rule import Rule, Site
from ladle.check.tree import Assign, ForEach, Module, Name, Node, Pair, Slice, brief

_MENTIONS = (b"offset", b"OFFSET", b"skip", b".page(")
_OFFSET = re.compile(rf"(?is)\bselect\b.*\boffset\s+[?$:%{{{HOLE}]")
_GROWING = Size(Level.UNBOUNDED, "the rows that are skipped")


def check(flow: Flow, module: Module) -> Iterator[Site]:
    for place, offset in _offsets(flow, module):
        if loop := next((one for one in loops_around(place) if _advances(flow, offset, one)), None):
            size = bounded(f"{brief(cap.node)} ends the loop") if (cap := loop_cap(flow, loop)) else _GROWING
            yield Site(place, f"{brief(place)} starts further in on each iteration of a loop", size)


def _offsets(flow: Flow, module: Module) -> Iterator[tuple[Node, Node]]:
    """Yield the places where a query is told how many rows to skip, each with that number's expression."""
    for call in calls_in_loops(flow, module) if any(word in module.source for word in _MENTIONS) else ():
        turns_a_page = call.word == "page" and has_word("paginator", call.callee.text)
        if call.receiver and call.arguments and (turns_a_page or call.word in ("offset", "skip")):
            yield call, call.arguments[0]
        elif dialect := flow.match(dialects(module.language), call):
            if offset := flow.option(call, ["offset", "skip"]):
                yield call, offset
            elif dialect.kind == "sql" and call.arguments and _OFFSET.search(flow.text(call.arguments[0])):
                yield call, call
    for cut in module.all(Slice):
        if cut.low and any(loops_around(cut)) and size_of(flow, cut.value).form == "lazy":
            yield cut, cut.low


def _advances(flow: Flow, offset: Node, loop: Loop) -> bool:
    moving = {target.word for target in counters(loop)}
    if isinstance(statement := loop.node, ForEach) and statement.over.word in ("range", "count", "page_range"):
        moving.add(statement.target.word)
    earlier = (ref.node for name in offset.find(Name) for ref in flow.step(Ref(name)) or ())
    made_in_loop = [node for node in earlier if loop.body.contains(node) and isinstance(node.parent, Assign)]
    words = {name.word for node in (offset, *made_in_loop) for name in node.find(Name)}
    if isinstance(offset.parent, Pair):  # options.offset += n
        words.add(offset.parent.key)
    return bool(words & moving)


RULE = Rule(
    "offset-paging",
    title="Paging by a growing offset",
    source="paged query",
    consequence="Each page is slower than the last, and rows that change meanwhile are missed or seen twice.",
    fix="Order by a unique key, and ask for the rows after the last key seen.",
    check=check,
    grows="the work for each page grows with",
)
