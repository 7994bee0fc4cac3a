"""Collections that outlive a loop and grow on each iteration."""

from msgspec import Struct

from ladle.check.flow.calls import Flow, per_file
from ladle.check.flow.loops import Growth, Loop, growth_at, growth_cap, loops_around, outlives
from ladle.check.flow.measure import iterations_of, size_of
from ladle.check.flow.results import is_named
from ladle.check.flow.size import Level, Size
from ladle.check.library import listed
from ladle.check.tree import Assign, Await, Comprehension, ForEach, Index, Module, Name, Node, Try, brief


class Accumulation(Struct, frozen=True):
    growth: Growth
    loop: Loop
    size: Size


@per_file
def accumulations(flow: Flow, module: Module) -> list[Accumulation]:
    """Return one for each collection and loop. Of nested loops, the one with the largest size is kept."""
    gathered: dict[tuple[str, Node], Accumulation] = {}
    for growth in growths_in(flow, module):
        loops = [loop for loop in loops_around(growth.node) if outlives(growth, loop)]
        if loops and (key := (growth.target.id, loops[-1].node)) not in gathered:
            found = (Accumulation(growth, loop, _size(flow, growth, loop)) for loop in loops)
            gathered[key] = max(found, key=lambda one: (one.size.level, one.size.form == "stream"))
    return list(gathered.values())


@per_file
def growths_in(flow: Flow, module: Module) -> list[Growth]:
    methods = (listed("adds") | listed("merges") | {"write"}) & module.calls.keys()
    changed = [call.receiver for method in methods for call in module.calls[method]]
    changed += [site.target for site in module.all(Assign)]
    names = (node.value if isinstance(node, Index) else node for node in changed)
    found = filter(None, (growth_at(name) for name in names if isinstance(name, Name)))
    return sorted(found, key=lambda growth: growth.node.start)


def _size(flow: Flow, growth: Growth, loop: Loop) -> Size:
    size = iterations_of(flow, loop, callers=does_work(loop))
    if size.level != Level.BOUNDED and (cap := growth_cap(flow, growth, loop)):
        return size.capped(f"{brief(cap)} keeps it short")
    return size


def does_work(loop: Loop) -> bool:
    """Return whether an iteration does more than transform an item that is in memory already."""
    return bool(loop.body.find(Await) or loop.body.find(Try))


@per_file
def collected_streams(flow: Flow, module: Module) -> list[tuple[Node, Size]]:
    """Return the places that collect a stream, such as `list(stream)` and `[x for x in stream]`."""
    places: list[tuple[Node, Node]] = [
        (call, call.arguments[0])
        for word in sorted(listed("keeps_all"))
        for call in module.calls.get(word, ())
        if call.arguments and ((word == "join" and module.language == "python") or is_named(call, "collects"))
    ]
    for whole in module.all(Comprehension):
        if not whole.is_lazy:
            places += [(whole, loop.over) for loop in whole.find(ForEach) if loop.enclosing(Comprehension) is whole]
    sizes = ((place, size_of(flow, items, callers=False)) for place, items in places)
    return [(place, size) for place, size in sizes if size.form == "stream"]
