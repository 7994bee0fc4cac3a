import re
from collections.abc import Iterator

from ladle.check.flow.calls import Flow
from ladle.check.flow.loops import is_list
from ladle.check.flow.measure import size_of
from ladle.check.flow.size import Size, bounded
from ladle.check.library import catalogue
from ladle.check.rules.rule import Rule, Site
from ladle.check.tree import Call, Constant, Module, Node, Pair, Record, Template, brief

MOST_PARAMETERS = 32_766  # SQLite's limit, and about half of PostgreSQL's and MySQL's
_PLACEHOLDER = re.compile(r"""["'`](\?|%s|\$\$?\{|:\w*\{)""")
_IN_CLAUSE = re.compile(r"\b(IN|in) ?\(\s*([\"'`]|\$?\{|%s)")


def check(flow: Flow, module: Module) -> Iterator[Site]:
    for call, api in flow.calls("in_list", module):
        items = (flow.option(call, ["values"]) if call.word == "insert" else None) or flow.subject(call, api)
        if items and api.kind != "key" and (api.kind != "row_or_rows" or is_list(flow, items)):
            if limit := flow.limit(call, api):
                yield _site(call, items, bounded(f"it is sent with {brief(limit.parent or limit)}"))
            elif api.kind == "rows":
                yield _site(call, items, size_of(flow, items), "Pass `batch_size`.")
            else:
                yield _site(call, items, _judged(flow, items))
    keys = catalogue(module.language, "in_list")
    named = set(keys.among(dict.fromkeys(pair.key for pair in module.all(Pair)).keys()))
    for pair in module.all(Pair):
        is_in = pair.key in named and any(api.kind == "key" for api in keys.ending_in(pair.key))
        may_be_list = not isinstance(pair.value, Constant | Template | Record)  # `in` is a key of OpenAPI, too
        if (is_in and may_be_list) or (module.language != "python" and _is_shorthand(flow, pair)):
            yield _site(pair, pair.value, _judged(flow, pair.value))
    for call in module.calls.get("join", ()):
        if _PLACEHOLDER.search(call.text) and _IN_CLAUSE.search(call.routine.text) and (items := _joined(call)):
            yield _site(call, items, _judged(flow, items))
    for call in module.calls.get("where", ()):
        if len(call.arguments) == 3 and call.arguments[1].text.strip("'\"") in ("in", "not in"):
            yield _site(call.arguments[2], call.arguments[2], _judged(flow, call.arguments[2]))


def _site(place: Node, items: Node, size: Size, fix: str = "") -> Site:
    return Site(place, f"One statement carries all of {brief(items)}", size, fix)


def _is_shorthand(flow: Flow, pair: Pair) -> bool:
    """Return whether the pair is `where: { id: list }`, which Sequelize reads as IN."""
    holder = pair.parent.parent if pair.parent else None
    return isinstance(holder, Pair) and holder.key == "where" and is_list(flow, pair.value)


def _joined(call: Call) -> Node | None:
    """Return the list that gets a placeholder for each item."""
    made = call.arguments[0] if call.module.language == "python" and call.arguments else call.receiver
    lengths = (found for found in (made.find(Call) if made else ()) if found.word == "len")
    return next((found.argument(0) for found in lengths), made)


def _judged(flow: Flow, items: Node) -> Size:
    size = size_of(flow, items)
    if size.form == "lazy":
        return bounded("it is a subquery")
    if size.is_lost and items.module.language == "python" and not is_list(flow, items):
        return size.likely(f"{brief(items)} may be a subquery")
    return size.held_to(MOST_PARAMETERS)


RULE = Rule(
    "unchunked-in",
    title="One statement for a list of any length",
    source="list in a statement",
    consequence="A long list passes the database's limit on parameters, or makes a statement too large to plan.",
    fix="Send the list in chunks of a fixed size, or use a subquery.",
    check=check,
    grows="the statement grows with",
)
