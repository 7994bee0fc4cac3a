from collections.abc import Iterator
from itertools import islice

from ladle.check.flow.accumulation import growths_in
from ladle.check.flow.callers import MAX_CALLERS, calls_of
from ladle.check.flow.calls import Flow, is_called, is_no_limit, method_on
from ladle.check.flow.guards import comparisons, measured_values, outermost_routine, same_value
from ladle.check.flow.loops import Growth, growths, is_empty, loops_around, removals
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
        name = site.target
        if not isinstance(name, Name) or name.use == "read" or name.id not in changed:
            continue
        if is_empty(site.value) and not isinstance(site.value, Constant) and _is_long_lived(name):
            yield from _collection(flow, site, name)
        elif name.id.startswith(SELF) and variable(name).writes[0] is name:
            is_emptied = any(removal.routine.word not in _CONSTRUCTORS for removal in removals(name))
            for growth in () if is_emptied else _added_later(name)[:1]:
                yield Site(growth.node, f"{brief(name)} grows", likely("nothing shows how long its object lives"))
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


def _added_later(name: Name) -> list[Growth]:
    return [one for one in growths(name) if one.node.routine is not name.routine and one.node.enclosing(Function)]


def _collection(flow: Flow, site: Assign, name: Name) -> Iterator[Site]:
    if not (added := _added_later(name)):
        return
    action = f"{brief(name)} lives as long as the process, and line {added[0].node.line} adds to it"
    if evicts := _eviction(flow, name, added):
        size = bounded(f"{brief(evicts)} takes entries out")
    else:
        size = worst(_key_space(flow, one) for one in added)
        for removal in removals(name)[:1]:
            size = size.unproven(f"nothing shows that {brief(removal)} runs for every entry")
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
    runs_on = any(member(owner, method) for method in ("stop", "listen", "shutdown", "run_forever"))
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
            return test.node
    for removal in removals(name):
        is_sweep = any(loop.over and name.word in loop.over.text for loop in loops_around(removal))
        is_timed = is_sweep and any(call.word in listed("clocks") for call in removal.routine.find(Call))
        if is_timed or removal.word in ("shift", "popleft", "popitem", "splice") or _is_release(flow, removal, added):
            return removal
    passed_on = (use.parent for use in variable(name).uses if isinstance(use.parent, Call) and not method_on(use))
    return next((call for call in passed_on if isinstance(call, Call) and _removes(flow, call)), None)


def _removes(flow: Flow, call: Call) -> bool:
    given = (name for function in flow.functions(call) for one in function.parameters for name in one.find(Name))
    return any(map(removals, given))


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
            is_handed_over = any(isinstance(use.parent, Call | Exit) and not is_called(use) for use in _uses(outer))
            calls = islice(calls_of(flow, outer), MAX_CALLERS) if depth and removal.word != "clear" else ()
            return is_handed_over or any(_is_release(flow, call, added, depth - 1) for call in calls)
    return False


def _uses(function: Function) -> list[Name]:
    holder = function.parent
    return variable(holder.target).uses if isinstance(holder, Assign) and isinstance(holder.target, Name) else []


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
    if calls := list(islice(calls_of(flow, function), MAX_CALLERS)):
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
