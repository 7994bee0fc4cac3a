"""How many times a loop can run, and how large that makes the variables that it fills."""

from msgspec.structs import replace

from ladle.check.flow.calls import Flow, is_called, is_statement, method_on
from ladle.check.flow.guards import comparisons, measured_values
from ladle.check.flow.loops import Growth, Loop, growth_cap, growths, loop_cap, loops_around, outlives, starts_empty
from ladle.check.flow.size import Level, Size, SizeOf, bounded, likely, unknown, worst
from ladle.check.flow.trace import Ref
from ladle.check.flow.variables import ITEM, assigned_to, variable
from ladle.check.library import has_word, listed
from ladle.check.tree import Assign, Attribute, Await, Call, Constant, ForEach, Index, Name, Node, While, brief


def iterations(flow: Flow, loop: Loop, ref: Ref, size_of: SizeOf) -> Size:
    node, over = loop.node, loop.over
    if cap := loop_cap(flow, loop):
        return bounded(f"{brief(cap.node)} ends the loop", flow.number(cap.limit))
    if chunked := stride(node):
        return size_of(ref.whole(chunked)).in_chunks()
    if over is None:
        assert isinstance(node, While)
        return _while(node, ref, size_of)
    if loop.event:
        return _stream(over, "bytes" if loop.event == "data" else "lines")
    size = size_of(ref.whole(over))
    if isinstance(node, ForEach) and over.word in ("count", "range") and size.level != Level.BOUNDED:
        fetch = next_page_call(node) if has_word("page", node.target.word) else None
        if fetch:
            return _pages(fetch)
    is_awaited = isinstance(node, ForEach) and node.is_async
    if size.level in (Level.UNKNOWN, Level.OPEN) and is_awaited and has_word("stream", over.word):
        return _stream(over, "bytes", is_certain=False)
    if size.level == Level.UNKNOWN and is_awaited:
        return replace(size, form="stream")
    return size


def _while(loop: While, ref: Ref, size_of: SizeOf) -> Size:
    for test in comparisons(loop.test) if loop.test else ():
        if not test.holds_when_over and (walked := measured_values(test.limit)):
            return size_of(ref.whole(walked[0]))
    for call in loop.find(Call):
        if call.word in listed("pulls") and call.receiver and call.enclosing(While) is loop:
            source = size_of(ref.whole(call.receiver))
            is_capped = source.level == Level.BOUNDED and source.origin
            return source if is_capped else _stream(call.receiver, "rows" if "fetch" in call.word else "bytes")
    if fetch := next_page_call(loop):
        return _pages(fetch)
    return likely("nothing shows how often the loop runs", loop)


def _pages(fetch: Call) -> Size:
    return Size(Level.UNBOUNDED, f"the pages of {brief(fetch.callee)}", fetch, form="stream", unit="pages")


def _stream(source: Node, unit: str, *, is_certain: bool = True) -> Size:
    return Size(Level.UNBOUNDED, f"what {brief(source)} sends", source, form="stream", unit=unit, is_certain=is_certain)


def stride(loop: Node) -> Node | None:
    """Return the list that a loop steps through more than one item at a time."""
    match loop:
        case ForEach(_, Call(Name("range"), [_, stop, step])) if not step.text.startswith("-"):
            return next(iter(measured_values(stop)), None)
        case While(Node() as test, _, [*_, Assign(_, Node() as step, "+=")]) if step.text != "1":
            return next((value for found in comparisons(test) for value in measured_values(found.limit)), None)
    return None


def next_page_call(loop: While | ForEach) -> Call | None:
    """Return the call that fetches the next page: it takes a position that the loop advances."""
    moved = {name.id for site in loop.find(Assign) if _moves(site, loop) for name in site.target.find(Name)}
    if isinstance(loop, ForEach):
        moved.add(loop.target.word)
    elif loop.test and has_word("next_page", loop.test.text):  # while "next" in reply
        moved.update(name.id for name in loop.test.find(Name))
    if not moved:
        return None
    for site in loop.body.find(Assign):  # params.cursor = cursor, url = `…${cursor}`
        if site.value and not _fetches(site.value) and any(name.id in moved for name in site.value.find(Name)):
            moved.update(name.id for name in site.target.find(Name))
    for call in loop.body.find(Call):
        if call.word in ("set", "append", "update") and call.receiver and _takes(call, moved):
            moved.update(name.id for name in call.receiver.find(Name))
    nested = {call for inner in loop.body.find(While) for call in inner.find(Call)}
    calls = (call for call in loop.body.find(Call) if call not in nested and _takes(call, moved))
    fetches = (call for call in calls if _fetches(call) and any(assigned_to(call)))
    is_counted = isinstance(loop, ForEach) or bool(loop.steps)
    return next((call for call in fetches if not is_counted or has_word("fetches", call.word)), None)


def _moves(site: Assign, loop: While | ForEach) -> bool:
    is_local = site.module.language != "python" and isinstance(site.target, Name) and site.target.use == "declare"
    if site.value is None or (is_local and loop.body.contains(site)) or _fetches(site.value):
        return False
    return has_word("page", site.target.text) or has_word("next_page", site.value.text[:120])


def _takes(call: Call, moved: set[str]) -> bool:
    return any(name.id in moved for name in call.find(Name))


def _fetches(value: Node) -> bool:
    if value.module.language != "python":
        return isinstance(value, Await) or isinstance(value.parent, Await)
    call = value.value if isinstance(value, Await) else value
    if not isinstance(call, Call) or not has_word("fetches", call.word):
        return False
    return not (call.word == "get" and isinstance(call.argument(0), Constant) and "/" not in call.arguments[0].text)


def filled_size(flow: Flow, ref: Ref, name: Name, size_of: SizeOf) -> Size | None:
    """Return the size of what is added to the variable, or None if nothing is."""
    if added := [growth for growth in growths(name) if not growth.node.contains(name)]:
        return worst(_grown(flow, ref, growth, size_of) for growth in added)
    earlier = (use.parent for use in variable(name).uses if use.end <= name.start and not is_called(use))
    may_be_filled = any(isinstance(call, Call) and is_statement(call) for call in earlier)  # collect(found)
    return unknown(name) if may_be_filled and starts_empty(name) else None


def _grown(flow: Flow, ref: Ref, growth: Growth, size_of: SizeOf) -> Size:
    merged, routine = growth.merged, growth.node.routine
    sizes = [size_of(ref.whole(merged)).loaded(merged) if merged else bounded("it is filled item by item", 1)]
    loops = [loop for loop in loops_around(growth.node) if outlives(growth, loop)]
    is_filled_elsewhere = not loops and routine is not variable(growth.target).home
    for loop in [Loop(routine, routine)] if is_filled_elsewhere else loops:
        if cap := growth_cap(flow, growth, loop):
            return bounded(f"{brief(cap)} keeps it short")
        sizes.append(unknown(growth.target) if is_filled_elsewhere else iterations(flow, loop, ref, size_of))
    return replace(worst(sizes), form="loaded")


def item_size(ref: Ref, name: Name, size_of: SizeOf) -> Size | None:
    """Return the size of an item or a field that is put into the variable later, or None if there is none."""
    key, rest = ref.path[0], ref.path[1:]
    if key != ITEM:
        fields = [use.parent for use in variable(name).uses if isinstance(use.parent, Attribute | Index)]
        return unknown(name) if any(field.word == key and _is_changed(field) for field in fields) else None
    added = [growth for growth in growths(name) if growth.added and not growth.merged]
    if not added:
        return None
    size = worst(size_of(Ref(growth.added, rest, ref.frame)) for growth in added if growth.added)
    is_grouping = size.most == 0 or any(isinstance(g.node, Call) and isinstance(g.target.parent, Index) for g in added)
    return unknown(name) if is_grouping else size


def _is_changed(field: Node) -> bool:
    call = method_on(field)
    is_assigned = isinstance(field.parent, Assign) and field.parent.target is field
    return is_assigned or (call is not None and call.word in listed("adds") | listed("merges"))
