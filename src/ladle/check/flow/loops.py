"""Code that runs many times, and the collections that grow while it does."""

from collections.abc import Iterator

from msgspec import Struct

from ladle.check.flow.callers import passed
from ladle.check.flow.calls import Flow, is_no_limit, method_on, per_file
from ladle.check.flow.guards import Comparison, comparisons, measured_values, same_value
from ladle.check.flow.trace import Ref
from ladle.check.flow.variables import later_uses, variable
from ladle.check.library import has_word, listed
from ladle.check.tree import (
    Assign,
    Attribute,
    Call,
    Comprehension,
    Constant,
    ForEach,
    Function,
    Import,
    Index,
    Items,
    Module,
    Name,
    Node,
    Operation,
    Parameter,
    Record,
    Spread,
    Template,
    While,
)


class Loop(Struct, frozen=True):
    """A loop, a callback for each item, or a listener for each piece of a stream."""

    node: Node
    body: Node
    over: Node | None = None
    event: str = ""


def loops_around(node: Node) -> Iterator[Loop]:
    """Yield the loops that contain the node, from the innermost out to its function."""
    for outer in node.ancestors():
        if isinstance(outer, ForEach) and outer.body.contains(node):
            yield Loop(outer, outer.body, outer.over)
        elif isinstance(outer, While) and not any(step.contains(node) for step in outer.steps):
            yield Loop(outer, outer.body)
        elif isinstance(outer, Function):
            if loop := as_callback(outer):
                yield loop
            elif not isinstance(outer.parent, Call):
                return


@per_file
def calls_in_loops(flow: Flow, module: Module) -> dict[Call, Loop]:
    """Return the calls that run many times, each with its innermost loop."""
    loops = [*module.all(ForEach), *module.all(While), *filter(as_callback, module.all(Function))]
    calls = sorted({call for loop in loops for call in loop.find(Call)}, key=lambda call: (call.start, call.end))
    found = ((call, next(loops_around(call), None)) for call in calls)
    return {call: loop for call, loop in found if loop and flow.is_wanted(call)}


def as_callback(function: Function) -> Loop | None:
    holder = function.parent
    name = holder.target if isinstance(holder, Assign) and "on" in function.module.calls else None
    named = later_uses(name) if isinstance(name, Name) else []
    for call in (holder, *(use.parent for use in named)):
        match call:
            case Call(Attribute(over, "on" | "addListener"), [Constant(str(event)), _]) if event in listed("events"):
                return Loop(call if call is holder else function, function.body, over, event)
            case Call(Attribute(over, method)) if method in listed("iterates") and call is holder:
                return Loop(call, function.body, over)
    return None


class Growth(Struct, frozen=True):
    """One place that adds to a collection. `merged` is a whole collection that it adds."""

    node: Node
    target: Name
    added: Node | None
    key: Node | None = None
    merged: Node | None = None


def growth_at(use: Name) -> Growth | None:
    parent = use.parent
    if call := method_on(use):
        if call.word in listed("ambiguous_adds") and not is_collection(use):  # a hash, a session, a progress bar
            return None
        last = call.arguments[-1] if call.arguments else None
        if call.word in listed("merges") or (call.word in listed("adds") and isinstance(last, Spread)):
            return Growth(call, use, last, merged=last)
        if last and (call.word in listed("adds") or (call.word == "write" and starts_empty(use))):
            return Growth(call, use, last, key=call.arguments[0] if call.word in ("add", "set", "setdefault") else None)
    elif isinstance(parent, Index) and parent.value is use and not isinstance(parent.key, Constant):
        if isinstance(site := parent.parent, Assign) and site.target is parent:
            return Growth(site, use, site.value, key=parent.key)
        if (call := method_on(parent)) and call.word in listed("adds") and call.arguments:
            return Growth(call, use, call.arguments[-1], key=parent.key)
    elif isinstance(parent, Assign) and parent.target is use and (value := parent.value):
        if parent.operator in ("+=", "|=") and starts_empty(use):
            return Growth(parent, use, value, merged=value)
        return _rebuilt(parent, use, value)
    return None


def _rebuilt(site: Assign, use: Name, value: Node) -> Growth | None:
    """Return the growth in `x = x.concat(y)`, `x = [...x, ...y]` or `x = x + y`."""
    match value:
        case Call(Attribute(Name(use.id), "concat"), [more]) | Items([Spread(Name(use.id)), more]):
            return Growth(site, use, more, merged=more)
        case Call(Attribute(_, "concat"), [Items([Name(use.id), more])]):
            return Growth(site, use, more, merged=more)
        case Operation([Name(use.id), more], "+") if starts_empty(use):
            return Growth(site, use, more, merged=more)
    return None


def growths(name: Name) -> list[Growth]:
    owner = variable(name)
    if owner.growths is None:
        owner.growths = [growth for use in owner.uses if (growth := growth_at(use))]
    return owner.growths


def is_empty(value: Node | None) -> bool:
    match value:
        case Items([]) | Record([]) | Template([]) | Constant(""):
            return True
        case Call(callee, arguments):
            return callee.word in listed("containers") and (not arguments or callee.word == "defaultdict")
    return False


def starts_empty(name: Name) -> bool:
    sites = (write.parent for write in variable(name).writes)
    return any(isinstance(site, Assign) and is_empty(site.value) for site in sites)


def is_collection(name: Name) -> bool:
    values = [found.site.value for found in variable(name).bindings if isinstance(found.site, Assign)]
    return any(isinstance(v, Items | Record | Comprehension) or (v and v.word in listed("containers")) for v in values)


def is_list(flow: Flow, items: Node) -> bool:
    """Return whether the value is a list, judged by how it is made, declared or named."""
    for node, path, _ in flow.origins(items):
        declared = node.target.annotation if isinstance(node, Parameter) and isinstance(node.target, Name) else ""
        is_made = node.word in listed("list_makers") if isinstance(node, Call) else type(node) in (Comprehension, Items)
        if not path and (is_made or declared.endswith("[]") or has_word("plain_type", declared.partition("[")[0])):
            return True
    return has_word("id_list", items.word)


def removals(name: Name) -> list[Node]:
    """Return the places that take items out of a collection or replace it, its first assignment aside."""
    found: list[Node] = []
    owner = variable(name)
    replaced = [one for one in owner.writes if not isinstance(one.parent, Assign) or one.parent.value][1:]
    for use in owner.uses:
        parent = use.parent
        outer = parent.parent if parent else None
        if isinstance(parent, Attribute) and parent.name in listed("removes"):  # called, or given as a callback
            found.append(method_on(use) or parent)
        elif (isinstance(outer, Operation) and outer.operator == "delete") or (
            isinstance(outer, Assign) and outer.target is parent and parent.word == "length"
        ):
            found.append(outer)
        elif parent and use in replaced and not growth_at(use):
            found.append(parent)
    return found


def counters(loop: Loop) -> list[Node]:
    """Return the variables that the loop increments or decrements."""
    found = []
    for site in loop.node.find(Assign):
        terms = [part for one in site.find(Operation) if one.operator in ("+", "-") for part in one.parts]
        for target in site.target.parts if isinstance(site.target, Items) else [site.target]:
            if site.operator in ("+=", "-=") or any(same_value(term, target) for term in terms):
                found.append(target)
    return found


def loop_cap(flow: Flow, loop: Loop, place: Node | None = None) -> Comparison | None:
    """Return a test that ends the loop, or skips `place`, once a counter or a collection reaches a cap."""
    tests = list(comparisons(loop.node))
    counted = counters(loop) if tests else []
    grown = [use for use in loop.body.find(Name) if growth_at(use)] if tests else []
    for test in tests:
        sums = test.measured.parts if isinstance(test.measured, Operation) else [test.measured]
        is_counter = any(same_value(part, counter) for part in sums for counter in counted)
        rises = is_counter or any(same_value(one, target) for one in measured_values(test.measured) for target in grown)
        stops = test.stops or (test.decision is loop.node and not test.holds_when_over)
        if rises and (stops or (place and test.protects(place))) and _is_fixed(flow, Ref(test.limit), loop):
            return test
    return None


def _is_fixed(flow: Flow, limit: Ref, loop: Loop, depth: int = 4) -> bool:
    """Return whether the limit is a constant, a setting or an argument, and not a total that the data supplies."""
    targets = (site.target for site in loop.body.find(Assign) if same_value(site.target, limit.node))
    is_changed = any(not isinstance(target, Name) or len(variable(target).writes) > 1 for target in targets)
    if not depth or is_changed or "Infinity" in limit.node.text or measured_values(limit.node):
        return False

    def is_fixed(ref: Ref) -> bool:
        match ref.node:
            case Call(callee, parts) if callee.word == "min":
                return any(_is_fixed(flow, ref.whole(part), loop, depth - 1) for part in parts)
            case Operation(parts) | Call(Name("int" | "Number") | Attribute(Name("Math")), parts):
                return all(_is_fixed(flow, ref.whole(part), loop, depth - 1) for part in parts)
            case Parameter():
                given = passed(flow, ref, here_only=True)
                return not ref.frame and not any(measured_values(one.node) for one in given)
        is_set_at_start = not ref.frame and ref.node.enclosing(Function) is None
        return is_set_at_start or isinstance(ref.node, Constant | Import | Name)

    return all(map(is_fixed, flow.origins(limit)))


def is_short_deque(flow: Flow, call: Call) -> bool:
    maxlen = flow.option(call, ["maxlen"])
    return maxlen is not None and not is_no_limit(maxlen)


def looks_like_cap(flow: Flow, limit: Node) -> bool:
    """Return whether the limit is a constant, or is named as a cap. A name is no proof, so this must clear nothing."""
    is_named = has_word("cap", limit.text) or limit.word.isupper()
    return "Infinity" not in limit.text and (is_named or flow.number(limit) is not None)


def growth_cap(flow: Flow, growth: Growth, loop: Loop) -> Node | None:
    """Return the code that keeps a collection small while the loop adds to it."""
    for site in (one.site for one in variable(growth.target).bindings):
        if isinstance(site, Assign) and isinstance(made := site.value, Call) and is_short_deque(flow, made):
            return made
    for removal in removals(growth.target):
        if loop.node.contains(removal) or removal.routine is not variable(growth.target).home:
            return removal
    for test in comparisons(loop.node):
        is_own = any(same_value(value, growth.target) for value in measured_values(test.measured))
        if is_own and test.protects(growth.node):
            return test.node
    found = loop_cap(flow, loop, growth.node)
    return found.node if found else None


def outlives(growth: Growth, loop: Loop) -> bool:
    writes = variable(growth.target).writes
    return bool(writes) and not loop.node.contains(writes[0])
