import re
from collections.abc import Iterator

from ladle.check.flow.calls import HOLE, Flow, calls_named, end_of_chain, is_called, is_statement, method_on
from ladle.check.flow.measure import size_of
from ladle.check.flow.queries import BUFFERED, is_buffered
from ladle.check.flow.results import is_named
from ladle.check.flow.size import Level, Size, likely
from ladle.check.flow.sql import rows_of
from ladle.check.flow.summaries import loaded_by_helpers
from ladle.check.flow.variables import later_uses
from ladle.check.library import dialects, has_word, listed, query_methods
from ladle.check.rules.rule import Rule, Site
from ladle.check.tree import (
    Assign,
    Attribute,
    Await,
    Call,
    Constant,
    Exit,
    ForEach,
    Function,
    If,
    Index,
    Items,
    Module,
    Name,
    Node,
    Pair,
    Parameter,
    Record,
    Spread,
    Yield,
    brief,
    pairs_of,
)

_SELECT = re.compile(rf"[\s{HOLE}]*(SELECT|WITH)\s")
_LIST_MEMBERS = ("all", "filter", "find", "flatMap", "forEach", "length", "map", "some")


def check(flow: Flow, module: Module) -> Iterator[Site]:
    seen: set[object] = set()
    for place, runs in sorted(_places(flow, module), key=lambda found: found[0].start):
        size = size_of(flow, place, callers=_may_be_given_a_query(flow, place))
        if size.is_lost and isinstance(place, Attribute) and place.name in flow.project.schema.to_many:
            yield Site(place, f"{brief(place, 60)} is read", likely(f"a model declares `{place.name}` as a relation"))
        if not (dialect := size.dialect) or place.word in listed("subqueries"):
            continue
        if size.form == "loaded" and size.loaded_at and place.contains(size.loaded_at):
            place = size.loaded_at.value if isinstance(size.loaded_at, Await) else size.loaded_at
            place = place.arguments[0] if isinstance(place, Call) and is_named(place, "collects") else place
        elif size.form == "lazy" and not runs and _is_handed_over(place):
            size = size.likely("nothing shows how much of it the code that gets it loads")
        elif size.form == "loaded" or not runs:
            continue
        elif size.form == "stream":
            size = size.likely(BUFFERED) if is_buffered(dialect, place) else size.capped("the rows are streamed")
        key = (place.id, place.routine, size.origin, size.level) if isinstance(place, Name) else place
        if key not in seen and not _is_reported_elsewhere(place, size):
            seen.add(key)
            yield Site(place, f"{brief(place, 60)} is fetched", _adjusted(flow, place, size), dialect.fix)
    for place, size in loaded_by_helpers(flow, module):
        if size.dialect and place not in seen:
            yield Site(
                place,
                f"{brief(place, 60)} runs a query",
                _adjusted(flow, place, size),
                is_in_helper=True,
            )
    for call, size in _statements_sent(flow, module):
        yield Site(call, f"{brief(call.callee)} is given a statement", _adjusted(flow, call, size))


def _is_handed_over(query: Node) -> bool:
    """Return whether a Python function returns the query, or gives it to code that may loop over it."""
    if query.module.language != "python" or not query.enclosing(Function):
        return False
    if isinstance(query.parent, Call | Pair) and (call := query.enclosing(Call)):
        return call.word not in query_methods("python") and not has_word("takes_query", call.word)
    return isinstance(query.parent, Exit)


def _statements_sent(flow: Flow, module: Module) -> Iterator[tuple[Call, Size]]:
    """Yield the calls that pass a SELECT to a client that is not in the library tables."""
    for call in calls_named(module, "runs_sql"):
        named = (one for one in call.arguments if isinstance(one, Name) and has_word("statement", one.id))
        given = flow.option(call, ["query", "sql", "text", "statement"]) or next(named, call.argument(0))
        text = flow.text(given) if given and not is_statement(call) else ""
        if _SELECT.match(text) and not size_of(flow, call, callers=False).dialect:
            rows = rows_of(text, call, flow.project.schema)
            is_generator = any(function.own(Yield) for function in flow.functions(call))
            yield call, rows.likely("nothing shows that its rows are streamed") if is_generator else rows


def _may_be_given_a_query(flow: Flow, place: Node) -> bool:
    """Return whether callers may pass a query here. Following the callers of every loop would be too slow."""
    if ({call.word for call in place.find(Call)} - {"get", "values"}) & query_methods(place.module.language):
        return True
    names = (name for name in place.find(Name) if not isinstance(name.parent, Attribute) and not is_called(name))
    for node, path, _ in (origin for name in names for origin in flow.origins(name)):
        if isinstance(node, Parameter) and isinstance(node.target, Name) and not path:
            if not has_word("plain_type", node.target.annotation.partition("[")[0]):
                return True
        elif isinstance(node, Call) and node.word in query_methods(place.module.language):
            return True
    return False


def _is_reported_elsewhere(place: Node, size: Size) -> bool:
    """Return whether this is a JavaScript query that is reported in the function that returns it."""
    origin = size.origin
    if not origin or place.module.language == "python":
        return False
    return not place.contains(origin) and is_awaited(end_of_chain(origin))


def _places(flow: Flow, module: Module) -> Iterator[tuple[Node, bool]]:
    """Yield the expressions that may be a query, each with whether a lazy query would run there."""
    starts = [end_of_chain(node) for node, _ in flow.matches(dialects(module.language), module)]
    if module.language == "python":
        yield from ((place, True) for place in consumed(module))
        loads = {method for dialect in dialects("python").entries for method in dialect.loads + dialect.may_load}
        yield from ((call, False) for method in (*sorted(loads), "fetchone") for call in module.calls.get(method, ()))
        starts += [end_of_chain(call) for call in module.calls.get("options", ())]
    for place in starts:
        name = place.parent.target if isinstance(place.parent, Assign) else None
        uses = map(end_of_chain, later_uses(name)) if isinstance(name, Name) else ()
        yield from ((use, module.language != "python" and is_awaited(use)) for use in (place, *uses))


def consumed(module: Module) -> Iterator[Node]:
    """Yield the values that are looped over, spread, collected or serialized."""
    yield from (loop.over for loop in module.all(ForEach))
    yield from (spread.value for spread in module.all(Spread) if isinstance(spread.parent, Call | Items))
    for word in sorted(listed("collects") & module.calls.keys()):
        for call in module.calls[word]:
            if word in listed("collecting_methods") or is_named(call, "collects"):
                yield from call.arguments[: 2 if word == "serialize" else 1]
    for call in calls_named(module, "serializer"):
        if "many=True" in call.text and (rows := call.argument(0)):
            yield rows


def is_awaited(node: Node) -> bool:
    holder = node.parent
    while isinstance(holder, If):
        holder = holder.parent
    if isinstance(holder, Exit | Function):
        function = holder if isinstance(holder, Function) else holder.routine
        if not isinstance(function, Function) or function.is_async:
            return True
        is_subquery = any(node.text.split(".")[0].strip() == given.target.word for given in function.parameters)
        calls = node.module.calls.get(function.word, ())  # base().limit(10), exists(base())
        is_extended = any(method_on(call) or isinstance(call.parent, Call) for call in calls)
        return not (is_extended or (is_subquery and isinstance(function.parent, Call)))
    return isinstance(holder, Await) or (isinstance(holder, Items) and isinstance(holder.parent, Call))


def _adjusted(flow: Flow, place: Node, size: Size) -> Size:
    """Return the size, lower if only the first row is used, or higher if relations are loaded along."""
    if size.level > Level.LIKELY and place.word != "delete" and _takes_first_only(place):
        return size.likely("only the first row is used, but the query does not ask for one")
    if size.is_by_key and Level.LIKELY < size.level < Level.UNBOUNDED:  # the list is the fault, if there is one
        return size.likely("it has one row for each key in a list of unknown length")
    relations = _loaded_along(place, size.origin) if size.level <= Level.LIKELY else []
    if relations and place.word not in listed("counts"):
        to_many = [relation for relation in relations if _is_to_many(flow, relation, place)]
        relation = (to_many or relations)[0]
        level = Level.UNKNOWN if size.most == 1 and to_many else Level.LIKELY
        return Size(level, f"nothing limits the rows of `{relation}`, which are loaded along", place, table=relation)
    return size


def _takes_first_only(place: Node) -> bool:
    node = place.parent if isinstance(place.parent, Await) else place
    holder = node.parent
    if isinstance(holder, Assign) and isinstance(holder.target, Items):
        is_pair = isinstance(node, Await) and place.word in ("query", "execute") and not place.text.endswith("()")
        return len(holder.target.parts) == 1 and not is_pair  # mysql2 answers with [rows, metadata]
    uses: list[Node] = [node]
    if isinstance(holder, Assign) and isinstance(holder.target, Name):
        uses = [use for use in later_uses(holder.target) if use.parent and use.parent.word != "length"]
    return bool(uses) and all(isinstance(use.parent, Index) and isinstance(use.parent.key, Constant) for use in uses)


def _is_to_many(flow: Flow, relation: str, place: Node) -> bool:
    """Return whether the schema declares the relation as a list, or the function uses it as one."""
    uses = (use for use in place.module.attributes.get(relation, ()) if place.routine.contains(use))
    is_iterated = any(isinstance(use.parent, ForEach) or use.parent.word in _LIST_MEMBERS for use in uses if use.parent)
    return is_iterated or relation in flow.project.schema.to_many


def _loaded_along(place: Node, origin: Node | None) -> list[str]:
    """Return the relations that the query includes with no limit of their own."""
    calls = (call for statement in (place, end_of_chain(origin or place)) for call in statement.find(Call))
    return [name for call in calls for name in _relations(call)]


def _relations(call: Call) -> Iterator[str]:
    first = call.argument(0)
    if call.word in listed("loads_along"):
        for given in call.arguments:
            if isinstance(given, Constant | Attribute):
                yield given.word or given.text.strip("'\"")
    elif call.word.startswith("find") and first:
        yield from _included(call.arguments[-1])


def _included(options: Node) -> Iterator[str]:
    for option in pairs_of(options):
        if option.key not in listed("includes"):
            continue
        for item in option.value.parts if isinstance(option.value, Items) else ():  # Sequelize and TypeORM
            named = [pair.value for pair in pairs_of(item) if pair.key in ("as", "association")] or [item]
            if isinstance(named[0], Constant) and not _is_limited(item):
                yield str(named[0].value)
        for field in pairs_of(option.value):
            is_relation = option.key != "select" or isinstance(field.value, Record)
            if is_relation and field.key != "_count" and field.value.text != "false":
                if not _is_limited(field.value):
                    yield field.key
                yield from _included(field.value)


def _is_limited(options: Node) -> bool:
    """Return whether the relation has a limit, or a condition, which usually picks one row."""
    return any(pair.key in ("take", "limit", "where") for pair in pairs_of(options))


RULE = Rule(
    "unlimited-query",
    title="Query with no limit",
    source="query",
    consequence="Every matching row is in memory at once, so it works until the data has grown.",
    fix="Add a limit with an order on a unique key and continue after the last key, or stream the rows.",
    check=check,
)
