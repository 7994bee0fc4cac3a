from collections.abc import Iterator
from itertools import islice

from ladle.check.flow.accumulation import growths_in
from ladle.check.flow.callers import calls_of
from ladle.check.flow.calls import Flow, is_called, is_no_limit
from ladle.check.flow.guards import comparisons, measured_values, outermost_routine, same_value
from ladle.check.flow.loops import Growth, Loop, counters, growths, is_empty, is_short_deque, loops_around, removals
from ladle.check.flow.measure import iterations_of
from ladle.check.flow.size import Level, Size, bounded, likely, worst
from ladle.check.flow.trace import Ref, returns
from ladle.check.flow.variables import member, variable
from ladle.check.library import Api, has_word, listed, snake_case
from ladle.check.rules.rule import Rule, Site
from ladle.check.tree import (
    SELF,
    Assign,
    Attribute,
    Call,
    Class,
    Constant,
    Exit,
    Function,
    Index,
    Module,
    Name,
    Node,
    Pair,
    Parameter,
    Record,
    Try,
    brief,
)

_CONSTRUCTORS = ("__init__", "constructor")
_MAX_PARTS = 16
_MAX_RELEASE_DEPTH = 2  # calls between a delete and what sets it off


def check(flow: Flow, module: Module) -> Iterator[Site]:
    changed = {growth.target.id for growth in growths_in(flow, module)}
    for site in module.all(Assign):
        if isinstance(name := site.target, Name) and name.id in changed and _declares_state(name):
            yield from _collection(flow, site, name)
    for call, api in flow.calls("cache", module):
        limit = flow.limit(call, api) or (api.argument is not None and call.argument(api.argument))
        grows = Size(Level.UNBOUNDED, "the keys that it has seen")
        size = bounded(f"it evicts by {brief(limit)}") if limit and not is_no_limit(limit) else grows
        yield Site(call, f"{brief(call.callee)} is a cache", size)
    for function in module.all(Function):
        for decorator in () if function.enclosing(Function) else function.decorators:  # an inner one's cache is local
            yield from _memoized(flow, decorator, function)
    for call, _ in flow.calls("memoize", module) if module.language != "python" else ():
        if isinstance(wrapped := call.argument(0), Function) and not call.enclosing(Function):
            yield from _memoized(flow, call, wrapped)


def other_stores(flow: Flow, module: Module) -> Iterator[Node]:
    """Yield the places that add an entry to something that outlives the call, and that this rule cannot judge."""
    adds = (call for word in sorted(listed("adds") - {"insert"} | {"extend"}) for call in module.calls.get(word, ()))
    places = [(call, call.receiver, call.argument(0)) for call in adds]
    slots = [(site, site.target, site.target.key) for site in module.all(Assign) if isinstance(site.target, Index)]
    joined = [(one.node, one.target, one.merged) for one in growths_in(flow, module) if isinstance(one.node, Assign)]
    for store, holder, key in (*places, *slots, *joined):
        while isinstance(holder, Attribute | Index):
            holder = holder.value
        if isinstance(holder, Name) and key and not isinstance(key, Constant) and _outlives_the_call(store, holder):
            made = (ref.node for ref in flow.origins(holder) if isinstance(ref.node, Call))
            is_capped = any(flow.api("cache", call) or is_short_deque(flow, call) for call in made)
            is_judged = growths(holder) and any(map(_declares_state, variable(holder).writes))
            if not (is_capped or is_judged or _eviction(flow, holder, growths(holder))):
                yield store


def _outlives_the_call(store: Node, name: Name) -> bool:
    function, home = store.enclosing(Function), variable(name).home
    if function is None or function.word in _CONSTRUCTORS:
        return False
    if name.id.startswith(SELF) or not isinstance(home, Function):
        return True
    if not home.body.contains(variable(name).writes[0]):  # a parameter: the caller's collection
        return any(loops_around(store))
    return home is not function and (isinstance(function.parent, Pair | Exit) or _is_handed_over(function))


def _declares_state(name: Name) -> bool:
    """Return whether this assigns an empty collection that lives as long as the process."""
    value = name.parent.value if isinstance(name.parent, Assign) and name.use != "read" else None
    return is_empty(value) and not isinstance(value, Constant) and _is_long_lived(name)


def _collection(flow: Flow, site: Assign, name: Name) -> Iterator[Site]:
    added = [one for one in growths(name) if one.node.routine is not name.routine and one.node.enclosing(Function)]
    if not added:
        return
    action = f"{brief(name)} lives as long as the process, and line {added[0].node.line} adds to it"
    if evicts := _eviction(flow, name, added):
        size = bounded(f"{brief(evicts)} takes entries out")
    else:
        size = worst(_key_space(flow, one) for one in added)
        for removal in removals(name):
            why = f"nothing shows that {brief(removal)} runs for every entry"
            is_reset = removal.word == "clear" or isinstance(removal, Assign)
            is_rebuilt = is_reset and any(outermost_routine(one.node).contains(removal) for one in added)
            size = size.likely(why) if is_rebuilt else size.unproven(why)
    yield Site(site, action, size)


def _memoized(flow: Flow, wrapper: Node, function: Function) -> Iterator[Site]:
    named = wrapper if isinstance(wrapper, Call) else None
    api = flow.api("memoize", wrapper)
    if not api:
        return
    parameters = " ".join(parameter.target.text for parameter in function.parameters)
    if _has_cap(flow, named, api):
        size = bounded("it keeps a fixed number of results")
    elif not parameters:
        size = bounded("the function takes no arguments")
    else:
        why = f"the values of `{parameters.replace(' ', '`, `')}`"
        size = Size(Level.UNBOUNDED, why, is_certain=has_word("per_entity", parameters))
    yield Site(wrapper, f"`{function.word}` keeps its results", size)


def _has_cap(flow: Flow, call: Call | None, api: Api) -> bool:
    if api.kind == "capped":
        given = flow.subject(call, api) if call else None
        return given is None or not is_no_limit(given) or given.text == "0"
    return call is not None and flow.limit(call, api) is not None


def _is_long_lived(name: Name) -> bool:
    """Return whether the name is a module variable, a class variable, or a field of a class with one instance."""
    scope, function = variable(name).scope, name.enclosing(Function)
    if not isinstance(scope, Class):
        return scope is name.module.body and function is None
    if function and function.word not in _CONSTRUCTORS:
        return False
    source = name.module.source
    if name.module.language == "python" and function is None:
        return all(write.enclosing(Function) is None for write in variable(name).writes)
    return b"static" in source[max(0, name.start - 20) : name.start] or _is_singleton(scope)


def _is_singleton(owner: Class) -> bool:
    holder, module = owner.parent, owner.module
    if not isinstance(holder, Assign):
        return False
    is_injected = b"@Injectable()" in module.source[max(0, holder.start - 40) : holder.start + 40]
    runs_on = any(member(owner, method) for method in ("stop", "listen", "shutdown", "run_forever", "__new__"))
    if is_injected or runs_on or has_word("long_lived_class", snake_case(holder.target.word).rpartition("_")[2]):
        return True
    for call in module.calls.get(holder.target.word, ()):
        site = call.parent
        if isinstance(site, Assign):
            is_global = isinstance(site.target, Name) and variable(site.target).scope is module.body
            if is_global or not call.enclosing(Function) or has_word("singleton", site.target.word):
                return True
    return False


def _eviction(flow: Flow, name: Name, added: list[Growth]) -> Node | None:
    """Return a size test, a sweep or a release. A delete that nothing is shown to run is none of these."""
    for test in comparisons(name.module.body):
        if test.decision and any(same_value(value, name) for value in measured_values(test.measured)):
            is_walk = any(test.limit.word == one.word for one in counters(Loop(test.decision, test.decision)))
            if not is_walk and (removals(name) or test.stops or any(test.protects(one.node) for one in added)):
                return test.node
    for removal in removals(name):
        is_sweep = any(loop.over and name.word in loop.over.text for loop in loops_around(removal))
        is_timed = is_sweep and any(call.word in listed("clocks") for call in removal.routine.find(Call))
        is_automatic = isinstance(removal, Attribute) or removal.word in ("shift", "popleft", "popitem", "splice")
        if is_timed or is_automatic or _is_release(flow, removal, added):
            return removal
    return None


def _is_release(flow: Flow, removal: Node, added: list[Growth], depth: int = _MAX_RELEASE_DEPTH) -> bool:
    """Return whether it runs when an entry's work ends: in `finally`, in a callback, or after the entry is added."""
    for outer in removal.ancestors():
        if isinstance(outer, Try) and any(handler.contains(removal) for handler in outer.handlers):
            return False
        if isinstance(outer, Try) and outer.final and outer.final.contains(removal):
            return True
        if isinstance(outer, Function):
            given_to = outer.parent.word if isinstance(outer.parent, Call) else ""
            if given_to or (not outer.word and outer.enclosing(Function)):
                return given_to != "catch" if depth == _MAX_RELEASE_DEPTH else given_to in listed("listens")
            if any(growth.node.routine is outer and growth.node.end <= removal.start for growth in added):
                return True
            calls = calls_of(flow, outer) if depth and removal.word != "clear" else ()
            return _is_handed_over(outer) or any(_is_release(flow, call, added, depth - 1) for call in calls)
    return False


def _is_handed_over(function: Function) -> bool:
    holder = function.parent
    uses = variable(holder.target).uses if isinstance(holder, Assign) and isinstance(holder.target, Name) else []
    return any(isinstance(use.parent, Call | Exit | Pair) and not is_called(use) for use in uses)


def _key_space(flow: Flow, growth: Growth) -> Size:
    """Return how many entries one place can add to a collection."""
    if _runs_at_import(flow, growth.node):
        return likely("it seems to be filled only when modules are imported")
    loop = next(loops_around(growth.node), None)
    if loop and loop.over and (iterations := iterations_of(flow, loop)).level <= Level.LIKELY:
        return iterations.likely(iterations.why)
    if growth.key is None:
        return Size(Level.UNKNOWN, f"nothing shows how often {brief(growth.node)} runs")
    parts = _parts(flow, growth.key)
    names = [part for part in parts if isinstance(part, Name)]
    if isinstance(growth.key, Constant) or any(_has_few_values(name) for name in names[:1]):
        return bounded("its keys come from a fixed set")
    tables = (one.value for one in growth.node.routine.find(Index) if one.key.text == growth.key.text)
    is_looked_up = any(isinstance(ref.node, Record) and ref.node.parts for one in tables for ref in flow.origins(one))
    if is_looked_up or (names and all(name.id.startswith(SELF) for name in names)):
        return likely(f"{brief(growth.key)} may have few values")
    if has_word("per_entity", " ".join(part.word for part in parts)):
        return Size(Level.UNBOUNDED, f"the values of {brief(growth.key)}")
    return Size(Level.UNKNOWN, f"nothing shows how many values {brief(growth.key)} can have")


def _runs_at_import(flow: Flow, node: Node) -> bool:
    """Return whether the node is in a decorator, or in a function that is only called outside of any other."""
    function = outermost_routine(node)
    assert isinstance(function, Function)
    if calls := list(calls_of(flow, function)):
        return all(not (caller := call.enclosing(Function)) or call in caller.decorators for call in calls)
    given = {parameter.target.word for parameter in node.routine.find(Parameter)}
    returned = {value.id for value in returns(node.enclosing(Function) or function) if isinstance(value, Name)}
    return node.module.language == "python" and (function.word == "__init_subclass__" or not given.isdisjoint(returned))


def _parts(flow: Flow, key: Node) -> list[Node]:
    """Return the key, and the names and fields that it is made of within its function."""
    parts = [key]
    for part in islice(parts, _MAX_PARTS):
        if isinstance(part, Name):
            earlier = (ref.node for ref in flow.step(Ref(part)) or ())
            parts += [node for node in earlier if key.routine.contains(node) and not isinstance(node, Parameter)]
        elif isinstance(part, Call):
            parts += [*part.arguments, *filter(None, [part.receiver])]
        elif not part.word:
            parts += [*part.find(Name), *part.find(Attribute)]
    return parts


def _has_few_values(name: Name) -> bool:
    """Return whether the name's type is a union of literals, a boolean or a class."""
    declared = (found for found in name.routine.find(Name) if found.id == name.id and found.annotation)
    return any(found.annotation.startswith(("'", '"', "Literal[", "bool", "type[", "keyof ")) for found in declared)


RULE = Rule(
    "unbounded-cache",
    title="Long-lived state with no eviction",
    source="long-lived state",
    consequence="The process leaks until it is restarted. Expiry that is tested only on a read frees nothing.",
    fix="Use an LRU cache with a maximum, or delete each entry when its work ends.",
    check=check,
)
