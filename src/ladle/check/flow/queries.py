"""How many rows a query can give, judged one method of its chain at a time."""

import re

from msgspec.structs import replace

from ladle.check.flow import sql
from ladle.check.flow.calls import Flow, end_of_chain, method_on
from ladle.check.flow.conditions import Condition, conditions
from ladle.check.flow.limits import limit_size
from ladle.check.flow.loops import growths
from ladle.check.flow.size import Level, Reach, Size, SizeOf, bounded
from ladle.check.flow.trace import Ref
from ladle.check.flow.variables import assigned_to, later_uses, variable
from ladle.check.library import Dialect, dialect_of, dialects, has_word, listed, query_methods
from ladle.check.tree import Assign, Attribute, Call, Class, Constant, Function, Items, Name, Node, Pair, brief

_UNBUFFERED = re.compile(rb"sqlite|cursor\(\s*(name|['\"])|SSCursor|stream_results|chunked_cursor")
BUFFERED = "most drivers buffer every row"
_QUOTES = "`'\""


def query_size(flow: Flow, ref: Ref, size_of: SizeOf) -> Size | None:
    """Return the size of the query's result, or None if the node is not part of a query."""
    node = ref.node
    language = node.module.language
    if isinstance(node, Call):
        if node.receiver and node.word in query_methods(language):
            before = size_of(ref.whole(node.receiver))
            if before.dialect and before.form != "loaded" and node.word in before.dialect.methods:
                return _apply(flow, ref, node, before, size_of)
        if (runner := flow.api("runs_query", node)) and (statement := flow.subject(node, runner)):
            rows = size_of(ref.whole(statement))
            is_unclear = rows.is_lost or (rows.dialect and rows.dialect.kind == "guess")
            if is_unclear and not sql.is_sql(flow.text(ref.whole(statement))):
                rows = _made_elsewhere(node, rows, dialect_of(language, runner.library))
            if rows.dialect:
                streams = runner.kind == "stream" or flow.option(node, rows.dialect.streams)
                return replace(rows, form="stream") if streams else rows
    starts = (_start(flow, ref, dialect, size_of) for dialect in flow.candidates(dialects(language), node))
    return next(filter(None, starts), None)


def _made_elsewhere(run: Call, statement: Size, dialect: Dialect) -> Size:
    """Return the size of a statement that could not be traced. It is a query if its result is read as rows."""
    results = [run, *(use for name in assigned_to(run) for use in later_uses(name))]
    methods = {call.word for result in results for call in _statement_calls(result)}
    if not methods & {"scalars", "all", "fetchall"}:
        return statement
    rows = statement if "scalars" in methods or statement.dialect else statement.likely("its text is made elsewhere")
    return replace(rows, dialect=dialect, form="lazy", is_lost=False)


def is_buffered(dialect: Dialect, place: Node) -> bool:
    return dialect.is_buffered and not _UNBUFFERED.search(place.module.source)


def last_executed(cursor: Name) -> Call | None:
    """Return the statement whose rows a DB-API cursor holds where it is fetched from or looped over."""
    if "execute" not in cursor.module.calls or ((asked := method_on(cursor)) and not asked.word.startswith("fetch")):
        return None
    calls = (method_on(use) for use in reversed(variable(cursor).uses) if use.end <= cursor.start)
    runs = (call for call in calls if call and call.word == "execute" and call.end <= cursor.start)
    return next((call for call in runs if call.routine is cursor.routine), None)


def _start(flow: Flow, ref: Ref, dialect: Dialect, size_of: SizeOf) -> Size | None:
    node, chain = ref.node, _chain(ref.node)
    if isinstance(node, Call) and any(isinstance(given, Function) for given in node.arguments):
        return None  # items.find(item => …)
    if isinstance(node, Call) and (isinstance(node.callee, Name) or node.word == "findAll") and flow.functions(node):
        return None  # the project's own `this.find()` or `users.findAll()`
    if dialect.kind == "sql":
        text = flow.text(ref.whole(statement)) if (statement := flow.subject(node, dialect)) else ""
        for more in growths(statement) if isinstance(statement, Name) else ():  # sql += " limit 10"
            text += f" {flow.text(ref.whole(more.node if more.added is None else more.added))}"
        if not sql.is_sql(text):
            return None
        size = sql.rows_of(text, node, flow.project.schema)
    elif dialect.kind == "guess":
        if not isinstance(node, Call) or _is_no_queryset(node) or flow.functions(node):
            return None
        size = _guess(node)
    elif dialect.kind == "relation":
        field = node.parent.target if isinstance(node.parent, Assign) else node
        declared = field.annotation if isinstance(field, Name) else ""
        if (declared and not has_word("many", declared)) or "uselist=False" in node.text:
            return None
        size = Size(Level.UNBOUNDED, f"the rows of `{field.word}`", node, reach=Reach.PARENT, table=field.word)
    elif dialect.kind == "of_models" and not _names_a_model(node):
        return None
    else:
        table = _table(node, _statement_calls(node) if isinstance(node, Call) else chain)
        size = Size(Level.UNBOUNDED, f"the rows of `{table}`", node, table=table)
    size = replace(size, dialect=dialect, form="lazy")
    for call in reversed(chain):
        if call is node or call.word in dialect.filters:
            size = _apply(flow, ref, call, size, size_of)
    return size


def _is_no_queryset(call: Call) -> bool:
    is_imported = isinstance(call.receiver, Name) and call.receiver.id in call.module.imported_as
    is_given_a_value = call.argument(0) is not None and "Q(" not in call.text
    return is_imported or (is_given_a_value and call.word in ("all", "filter"))


def _guess(call: Call) -> Size:
    """Return the size for a queryset method on a value that could not be traced to a model."""
    owner = call.receiver or call
    if has_word("queryset", call.word) or has_word("queryset", owner.word):
        why = f"the rows of {brief(call if has_word('queryset', call.word) else owner)}"
        return Size(Level.UNBOUNDED, why, call, is_certain=False)
    why = f"the rows of {brief(owner)}"
    return Size(Level.UNBOUNDED, why, call, reach=Reach.PARENT, is_certain=False, table=owner.word)


def _names_a_model(call: Node) -> bool:
    given = call.argument(0) if isinstance(call, Call) else None
    return given is not None and any(word[:1].isupper() and not word.isupper() for word in given.words())


def _chain(node: Node | None) -> list[Call]:
    calls = []
    while isinstance(node, Call):
        calls.append(node)
        node = node.receiver
    return calls


def _table(node: Node, chain: list[Call]) -> str:
    """Return the table's name: an argument such as that of `from`, or else the start of the chain."""
    for call in sorted(chain, key=lambda one: (one.word != "from", one.end)):
        if call.word in listed("names_table") and (given := call.argument(0)):
            models = [name.word for name in given.find(Name) if name.word[:1].isupper()]
            is_python = node.module.language == "python"
            return models[0] if models and is_python else given.word or brief(given).strip("`'\"")
    first = chain[-1] if chain else node
    owner = first.value if isinstance(first, Attribute) else first.receiver if isinstance(first, Call) else None
    if owner is None and isinstance(first, Call) and isinstance(name := first.argument(0), Constant | Name):
        return name.text.strip(_QUOTES)
    own_class = node.enclosing(Class)
    holder = own_class.parent if own_class and (owner is None or owner.word in ("self", "cls")) else None
    return holder.target.word if isinstance(holder, Assign) else (owner or node).word


def _apply(flow: Flow, ref: Ref, call: Call, size: Size, size_of: SizeOf) -> Size:
    dialect, method = size.dialect, call.word
    assert dialect
    has_run = any(earlier.word in ("execute", "exec", "scalars") for earlier in _chain(call.receiver))
    if method in dialect.firsts and (has_run or dialect.library != "SQLAlchemy"):  # a Query's `first` has a LIMIT
        return size.likely(f"`{method}` takes the first row, but does not limit the query").loaded(call)
    returns_rows = method in listed("writes") and any(later.word == "returning" for later in _statement_calls(call))
    if method in dialect.single and not returns_rows:
        return size.capped(f"`{method}` gives one row at most", 1).loaded(call)
    limit = (call.argument(0) or call) if method in dialect.limits else flow.limit(ref.whole(call), dialect)
    if method == "fetchmany" and is_buffered(dialect, call):
        return size.likely(BUFFERED).loaded(call)
    if limit and not flow.option(call, dialect.voids) and (limited := limit_size(flow, ref.whole(limit), size)):
        size = limited
    elif method in dialect.filters and size.level != Level.BOUNDED:
        size = _narrowed(flow, ref, call, size, size_of)
    elif method in listed("projections"):
        size = replace(size, unit="columns")
    elif size.unit == "columns" and (method == "distinct" or (method == "annotate" and sql.is_aggregate(call))):
        size = sql.groups_of(size, " ".join(one.text.rpartition(".values")[2] for one in _chain(call.receiver)[:1]))
    if method in dialect.may_load:
        referenced = flow.project.schema.referenced
        is_leaf = bool(referenced) and size.table[:1].isupper() and size.table not in referenced
        is_large = size.level == Level.UNBOUNDED and not is_leaf
        why = f"`{method}` loads the rows if they have signals or cascades"
        size = replace(size, why=f"{size.why}: {why}", is_certain=False) if is_large else size.likely(why)
        return size.loaded(call)
    if method in dialect.streams or flow.option(call, dialect.streams):
        return replace(size, form="stream")
    return size.loaded(call) if method in dialect.loads else size


def _narrowed(flow: Flow, ref: Ref, call: Call, size: Size, size_of: SizeOf) -> Size:
    if call.word in ("groupBy", "group_by"):
        return sql.groups_of(size, " ".join(given.text for given in call.arguments))
    statement = _statement_calls(call)
    if call.word in listed("selects"):
        columns = sql.columns(call)
        grouped = any(later.word in ("groupBy", "group_by") for later in statement)
        if columns and all(map(sql.is_aggregate, columns)) and not grouped:
            return size.capped("an aggregate gives one row", 1)
        return size
    is_joined, tested = any(_joins_many(flow, one) for one in statement), []
    for condition in conditions(flow, ref, call):
        size = _met(flow, condition, size, size_of, is_joined)
        if condition.kind == "equals" or (condition.kind == "in" and size_of(condition.value).level < Level.UNBOUNDED):
            tested.append(condition.column)
        if size.level == Level.BOUNDED:
            break
    is_keyed = not is_joined and flow.project.schema.are_unique_together(size.table, tested)
    return size.likely("it has one row for each unique key that it is given") if is_keyed else size


def _joins_many(flow: Flow, call: Call) -> bool:
    """Return whether the call joins on anything but a key of the joined table, which can multiply the rows."""
    if not call.word.endswith("Join") or len(call.arguments) < 2:
        return False
    table, schema = brief(call.arguments[0]).strip(_QUOTES), flow.project.schema
    columns = re.findall(rf"\b{re.escape(table)}\.(\w+)", call.text)
    return not any(schema.is_unique(table, column) or schema.may_be_unique(table, column) for column in columns)


def _met(flow: Flow, condition: Condition, size: Size, size_of: SizeOf, is_joined: bool) -> Size:
    """Return the size of the rows that meet the condition."""
    assert size.dialect
    if condition.kind == "opaque":
        node, why = condition.value.node, "the query's conditions and options are made elsewhere"
        pairs = node.routine.find(Pair) if not isinstance(node, Call) else ()
        may_hold_a_limit = any(pair.key in size.dialect.limits for pair in pairs)
        return size.likely(why) if may_hold_a_limit else replace(size, is_certain=False)
    if condition.kind == "either":
        return replace(size, reach=Reach.PARENT, is_certain=False)
    column, schema = condition.column.removesuffix("__exact"), flow.project.schema
    table = condition.value.node.module.imported_as.get(size.table, size.table)
    is_own = not is_joined and (condition.table in ("", size.table) or len(condition.table) <= 2)  # or an alias
    is_unique = is_own and (column in size.dialect.keys or schema.is_unique(table, column))
    if is_unique or (is_own and schema.may_be_unique(table, column)):
        keys = size_of(condition.value) if condition.kind == "in" else bounded("one is asked for", 1)
        if keys.level == Level.BOUNDED and not is_unique:
            return size.likely(f"the primary key of `{size.table}` was not found")
        if keys.level == Level.BOUNDED:
            return size.capped(f"one row for each `{column}`, and {keys.why}", keys.most)
        if keys.form == "lazy" or size.level < keys.level:
            return size
        rows = replace(keys, dialect=size.dialect, table=size.table, form=size.form)
        return replace(rows, is_lost=False, is_external=False, is_by_key=True)
    is_fixed = isinstance(condition.value.node, Constant | Items) or has_word("state", column)
    if is_fixed or has_word("tenant", column) or not column.isidentifier():
        return size
    if size.reach == Reach.PARENT or size.level != Level.UNBOUNDED:
        return replace(size, is_certain=False)
    is_one = condition.kind == "equals"
    why = f"{size.why} for {'one' if is_one else 'each'} `{column}`"
    return replace(size, reach=Reach.PARENT, why=why, is_certain=size.is_certain and is_one)


def _statement_calls(call: Node) -> list[Call]:
    return _chain(end_of_chain(call))
