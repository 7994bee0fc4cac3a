from collections.abc import Iterator

from ladle.check.flow.callers import passed
from ladle.check.flow.calls import Flow, end_of_chain, helper_calls, is_no_limit
from ladle.check.flow.guards import measured_values
from ladle.check.flow.loops import Loop, calls_in_loops, growths
from ladle.check.flow.measure import iterations_of, size_of
from ladle.check.flow.size import Level, Size, bounded
from ladle.check.flow.trace import Ref, argument_for
from ladle.check.library import Api
from ladle.check.rules.rule import Rule, Site
from ladle.check.tree import (
    Attribute,
    Await,
    Block,
    Call,
    Comprehension,
    ForEach,
    Function,
    If,
    Items,
    Module,
    Name,
    Node,
    Operation,
    Record,
    Spread,
    While,
    With,
    brief,
)

MOST_AT_ONCE = 1000
_PROMISE_METHODS = ("then", "catch", "finally")


def check(flow: Flow, module: Module) -> Iterator[Site]:
    gathered = set()
    for call, api in flow.calls("gather", module):
        given = next((part for part in call.arguments if isinstance(part, Spread)), flow.subject(call, api))
        if not given or isinstance(given, Function) or (call.word == "gather" and not isinstance(given, Spread)):
            continue
        gathered.add(call.routine)
        items = given.value if isinstance(given, Spread) else given
        limited = _limits(flow.limit(call, api)) or (api.kind != "queue" and _limiter(flow, _work(flow, items)))
        size = limited or size_of(flow, items).held_to(MOST_AT_ONCE)
        if not (isinstance(items, Items) and size.level == Level.BOUNDED):
            verb = "is queued" if api.kind == "queue" else "starts"
            yield Site(call, f"All the work of {brief(items)} {verb} at once", size)
    for call, loop in _unawaited(flow, module):
        if module.language == "python" and call.routine in gathered:
            continue
        size = _limiter(flow, [loop.body]) or _limits(_window(loop)) or iterations_of(flow, loop).held_to(MOST_AT_ONCE)
        yield Site(call, f"A loop starts {brief(call.callee)} and does not wait for it", size)
    for call, function in helper_calls(flow, module):
        if call.arguments and (tasks := _started_for(flow, call, function)):
            size = size_of(flow, tasks).held_to(MOST_AT_ONCE)
            yield Site(call, f"{brief(call.callee)} starts work for all of {brief(tasks)} at once", size)


def _started_for(flow: Flow, call: Call, helper: Function) -> Node | None:
    """Return the argument whose items each get a task in the helper, unless a number of workers is set."""
    loops = [one.over for one in helper.find(ForEach) if any(_spawns(flow, inner) for inner in one.body.find(Call))]
    loops += [one.arguments[0] for one in helper.find(Call) if one.arguments and flow.api("gather", one)]
    if not loops or _limiter(flow, [helper.body]):
        return None
    given = {p.target.word: argument_for(call, helper, p, Ref(p)) for p in helper.parameters}
    walked = [name.word for over in loops if (name := _walked(over))]
    pools = (one for one in helper.find(Call) if one.word.endswith(("Executor", "Pool")))
    sizing = {name for pool in pools for name in flow.names_behind(pool)}.difference(walked)
    if any(not is_no_limit(ref.node) for name in sizing for ref in given.get(name, ())):
        return None
    refs = (ref for name in walked for ref in given.get(name, ()))
    return next((ref.node for ref in refs if call.contains(ref.node)), None)


def _spawns(flow: Flow, call: Call) -> bool:
    return flow.api("spawn", call) is not None and not isinstance(call.parent, Await)


def _walked(items: Node) -> Name | None:
    """Return the `x` of `x.map(…)`, `enumerate(x)` or `*(… for item in x)`."""
    match items:
        case Spread(inner) | Call(Attribute(inner, "map")) | Call(Name("enumerate"), [inner]):
            return _walked(inner)
        case Comprehension(ForEach(_, inner)):
            return _walked(inner)
    return items if isinstance(items, Name) else None


def _work(flow: Flow, items: Node) -> list[Node]:
    """Return the code that makes the tasks."""
    added = [growth.node for growth in growths(items)] if isinstance(items, Name) else []
    return [items, *added, *(ref.node for ref in flow.origins(items))]


def _limits(limit: Node | None) -> Size | None:
    return bounded(f"{brief(limit)} limits how many run at once") if limit else None


def _limiter(flow: Flow, work: list[Node]) -> Size | None:
    for code in (code for node in work for code in flow.nearby(node, 1)):
        gates = [call.receiver or call.callee for call in code.find(Call) if takes_work(call)]
        for gate in gates + [context for block in code.find(With) for context in block.contexts]:
            origins = list(flow.origins(gate))
            given = [one for ref in origins for one in passed(flow, ref, here_only=True)]
            origins += [ref for one in given for ref in flow.origins(one)]
            if any((api := flow.api("limiter", ref.node)) and _has_a_size(flow, ref.node, api) for ref in origins):
                return _limits(gate)
    return None


def takes_work(call: Call) -> bool:
    return call.word == "acquire" or any(isinstance(given, Function) for given in call.arguments)


def _has_a_size(flow: Flow, maker: Node, api: Api) -> bool:
    if not api.limits or not isinstance(maker, Call):
        return True
    given = maker.argument(0)
    return bool(flow.limit(maker, api) or (given and not isinstance(given, Record) and not is_no_limit(given)))


def _window(loop: Loop) -> Node | None:
    """Return the test of a sliding window in the loop, such as `if (running.length >= N) await …`."""
    branches: list[If | While] = [*loop.body.find(If), *loop.body.find(While)]
    tests = (branch.test for branch in branches if _waits(branch))
    return next((test for test in tests if isinstance(test, Operation) and any(map(measured_values, test.parts))), None)


def _waits(code: Node) -> bool:
    return bool(code.find(Await)) or any(call.word in ("wait", "result", "join") for call in code.find(Call))


def _unawaited(flow: Flow, module: Module) -> Iterator[tuple[Call, Loop]]:
    for call in module.calls.get("forEach", ()):
        if call.receiver and isinstance(each := call.argument(0), Function) and each.own(Await):
            yield call, Loop(call, each.body, call.receiver)
    for call, loop in calls_in_loops(flow, module).items():
        if not loop.over or loop.event:
            continue
        if _spawns(flow, call) or (_is_dropped(flow, call) and not _waits(loop.body)):
            yield call, loop


def _is_dropped(flow: Flow, call: Call) -> bool:
    """Return whether the call gives a promise that nothing keeps or awaits."""
    top = end_of_chain(call)
    holder = top.parent
    is_void = isinstance(holder, Operation) and holder.operator == "void"
    is_unused = is_void or isinstance(holder, Block) or (isinstance(holder, ForEach) and holder.body is top)
    if not is_unused or call.word in _PROMISE_METHODS or call.module.language == "python":
        return False
    is_own = isinstance(call.callee, Name)
    return top.word in _PROMISE_METHODS or (is_own and any(function.is_async for function in flow.functions(call)))


RULE = Rule(
    "unbounded-fanout",
    title="Fan-out with no limit",
    source="concurrent work",
    consequence="Every task holds its memory and its connection at the same time, and the pool or the API gives way.",
    fix="Run the work through a limiter of a fixed size, or page the input.",
    check=check,
    grows="the work in flight grows with",
)
