from collections.abc import Iterator

from ladle.check.flow.calls import Flow, calls_named, end_of_chain, is_statement
from ladle.check.flow.iterations import next_page_call
from ladle.check.flow.loops import as_callback
from ladle.check.flow.measure import size_of
from ladle.check.flow.size import Level, likely
from ladle.check.flow.summaries import loaded_by_helpers
from ladle.check.flow.variables import variable
from ladle.check.library import has_word
from ladle.check.rules.rule import Rule, Site
from ladle.check.rules.unbounded_cache import other_stores
from ladle.check.rules.unlimited_query import consumed, is_awaited
from ladle.check.tree import SELF, Await, Call, ForEach, Function, Module, Name, Node, While, brief


def check(flow: Flow, module: Module) -> Iterator[Site]:
    for items in _used_whole(module) if module.language == "python" or module.all(Await) else ():
        size = size_of(flow, items, callers=False)
        is_field = module.language == "python" and items.text.startswith(SELF)  # it may be a query that has not run
        is_from_elsewhere = size.origin is not None and size.origin.module is not module and not size.is_lost
        if size.level > Level.BOUNDED and size.form != "stream" and (size.is_external or is_field or is_from_elsewhere):
            yield Site(items, f"All of {brief(items)} is used", likely("nothing shows a bound on it", size.origin))
    passed_on = (call for call, size in loaded_by_helpers(flow, module) if size.is_external)
    for call in (*_fetches(flow, module), *(call for call in passed_on if isinstance(call.parent, Await))):
        yield Site(call, f"{brief(call)} fetches data", likely("nothing shows how much"))
    for store in other_stores(flow, module):
        yield Site(store, f"{brief(store)} stores an entry", likely("nothing shows how long it is kept"))


def _used_whole(module: Module) -> list[Node]:
    callbacks = (loop.over for function in module.all(Function) if (loop := as_callback(function)) and loop.over)
    streamed = {loop.over for loop in module.all(ForEach) if loop.is_async}
    measured = {call.argument(0) for word in ("len", "max", "min", "sum") for call in module.calls.get(word, ())}
    return [items for items in (*consumed(module), *callbacks) if items not in streamed and items not in measured]


def _fetches(flow: Flow, module: Module) -> Iterator[Node]:
    """Yield the external calls whose result is used: those with a verb such as `list`, and most awaited ones."""
    calls = [one.value for one in module.all(Await) if isinstance(one.value, Call) and not has_word("acts", one.word)]
    for call in calls + calls_named(module, "fetches_data"):
        end, loop = end_of_chain(call), call.enclosing(While)
        is_built_in = isinstance(call.callee, Name) and not variable(call.callee).writes and SELF not in call.callee.id
        if is_statement(end) or is_built_in or (loop and next_page_call(loop) is call) or flow.api("body", call):
            continue
        is_promise = module.language != "python" and (end.word in ("then", "catch") or is_awaited(end))
        if flow.is_external(call) or (is_promise and not flow.callees(call)):
            size = size_of(flow, end, callers=False)
            if size.level > Level.BOUNDED and (size.is_lost or size.is_external):
                yield end


RULE = Rule(
    "unjudged-source",
    title="Source that cannot be judged",
    source="other source",
    consequence="It may give any amount of data.",
    fix="Name the function in `bounded_helpers`, or name its bound in a comment.",
    check=check,
)
