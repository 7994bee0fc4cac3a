"""Match calls against the library tables, and read their arguments."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import wraps
from itertools import islice
from typing import Any, TypeVar, cast

from ladle.check.flow.trace import Ref, Tracer, returns
from ladle.check.flow.variables import Path, reaching
from ladle.check.library import A, Api, Catalogue, catalogue, has_word, listed, query_methods
from ladle.check.project import Project
from ladle.check.project.files import in_browser
from ladle.check.tree import (
    Assign,
    Attribute,
    Await,
    Block,
    Call,
    Comprehension,
    Constant,
    Exit,
    ForEach,
    Function,
    If,
    Import,
    Index,
    Module,
    Name,
    Node,
    Operation,
    Pair,
    Parameter,
    Record,
    Spread,
    Template,
)

T = TypeVar("T")
HOLE = "\N{OBJECT REPLACEMENT CHARACTER}"  # in a text: a part that is known only when the code runs
_MAX_ALIASES = 16
_MAX_DEPTH = 12
_MAX_TEXT = 4000
_MAX_SUMMARIES = 50_000
_TYPE = re.compile(r"(?:Annotated\[|Optional\[|['\"])?(?:\w+\.)*(\w+)")


class Flow(Tracer):
    """A tracer that also knows the library tables. Rules use it to identify calls and to evaluate constants."""

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        self.summaries: dict[tuple[str, int], list[Path]] = {}
        self.begin()

    def begin(self, skipped: Sequence[Node] = ()) -> None:
        """Start on a file, leaving out some of its functions."""
        self._skipped, self.imported = skipped, {}
        if len(self.summaries) > _MAX_SUMMARIES:
            self.summaries.clear()
        self.answers: dict[object, Any] = {}

    def is_wanted(self, node: Node) -> bool:
        return not any(function.contains(node) for function in self._skipped)

    def api(self, role: str, node: Node) -> Api | None:
        return self.match(catalogue(node.module.language, role), node)

    def uses(self, role: str, module: Module) -> Iterator[tuple[Node, Api]]:
        return self.matches(catalogue(module.language, role), module)

    def calls(self, role: str, module: Module) -> Iterator[tuple[Call, Api]]:
        return ((node, api) for node, api in self.uses(role, module) if isinstance(node, Call))

    def matches(self, entries: Catalogue[A], module: Module) -> Iterator[tuple[Node, A]]:
        nodes: list[Node] = [call for word in entries.among(module.calls.keys()) for call in module.calls[word]]
        if entries.has_properties:
            for word in entries.among(module.attributes.keys()):
                nodes += (attribute for attribute in module.attributes[word] if not is_called(attribute))
        for node in dict.fromkeys(nodes):
            if self.is_wanted(node) and (api := self.match(entries, node)):
                yield node, api

    def match(self, entries: Catalogue[A], node: Node) -> A | None:
        return next(self.candidates(entries, node), None)

    def candidates(self, entries: Catalogue[A], node: Node) -> Iterator[A]:
        word = node.word
        original = node.module.imported_as.get(word, word)
        for api in entries.ending_in(word) + (entries.ending_in(original) if original != word else []):
            is_call = isinstance(node, Call) or (isinstance(node.parent, Function) and node in node.parent.decorators)
            has_its_shape = api.is_property != is_call and _takes(api, node)
            if has_its_shape and self.has_alias(api, node) and self._has_needs(api, node):
                yield api

    def has_alias(self, api: Api, node: Node) -> bool:
        return any(map(api.matcher.match, islice(self.aliases(node), _MAX_ALIASES)))

    def _has_needs(self, api: Api, node: Node) -> bool:
        for name, _, value in (need.partition("=") for need in api.needs):
            given = (
                self.option(node, [name]) if isinstance(node, Call) and name.encode() in node.module.source else None
            )
            if given and value in ("", given.text.strip("'\"")):
                return True
        return not api.needs

    def aliases(self, node: Node, depth: int = _MAX_DEPTH) -> Iterator[str]:
        """Yield the dotted names that an expression is known by, the nearest first."""
        match node:
            case _ if not depth:
                return
            case Attribute(value) | Index(value):
                suffix = f".{node.word}" if node.word else ""
                yield from (alias + suffix for alias in self.aliases(value, depth - 1))
            case Await(value):
                yield from self.aliases(value, depth)
            case Call(callee, [Name() | Attribute() as wrapped]) if callee.word == "promisify":
                yield from self.aliases(wrapped, depth - 1)
            case Call(callee):
                yield from self.aliases(callee, depth - 1)
                if depth < _MAX_DEPTH and isinstance(callee, Name):  # a factory: the call under test is not one
                    for value in (value for function in self.functions(node) for value in returns(function)):
                        yield from self.aliases(value, depth // 2)
            case Import(source, member):
                yield source if member in ("", "default") else f"{source}.{member}"
                for found in self.step(Ref(node)) or ():
                    yield from self.aliases(found.node, depth - 1)
            case Name():
                yield from self._variable_aliases(node, depth)
            case If() | Operation():
                for found in self.step(Ref(node)) or ():
                    yield from self.aliases(found.node, depth - 1)
                yield "?"
            case _:
                yield "?"

    def _variable_aliases(self, name: Name, depth: int) -> Iterator[str]:
        yield name.id
        for found in reaching(name):
            site = found.site
            suffix = "".join(f".{key}" for key in found.path if isinstance(key, str) and key != "default")
            if isinstance(site.target, Name) and (typed := _TYPE.match(site.target.annotation)):
                yield typed[1]
            if isinstance(site, Parameter):  # a callback's item goes by the name of its list
                for items in self.step(Ref(site)) or ():
                    yield from self.aliases(items.node, depth - 1)
            elif value := site.over if isinstance(site, ForEach) else site.value if isinstance(site, Assign) else None:
                for alias in self.aliases(value, depth - 1):
                    yield alias.removesuffix(".default") + suffix

    def is_trusted(self, call: Call) -> bool:
        """Return whether ladle.toml names the callee as a bounded helper."""
        helpers = self.project.settings.bounded_helpers
        if not helpers:
            return False
        aliases = [call.word, *islice(self.aliases(call), _MAX_ALIASES)]
        return any(fnmatchcase(s, name) or s.endswith(f".{name}") for name in helpers for s in aliases)

    def is_external(self, call: Call) -> bool:
        """Return whether the call may reach outside the process. In JavaScript, only an awaited call can."""
        if call.module.language != "python":
            holder = end_of_chain(call).parent if has_word("builds_query", call.word) else call.parent
            is_awaited = isinstance(holder, Await) or (isinstance(holder, ForEach) and holder.is_async)
            return is_awaited and not self.callees(call)
        if (
            call.word in listed("in_memory")
            or call.word[:1].isupper()
            or self.callees(call)
            or self.api("chunks", call)
        ):
            return False
        packages = {alias.partition(".")[0] for alias in islice(self.aliases(call), _MAX_ALIASES)}
        return not packages & sys.stdlib_module_names & set(call.module.imported_as.values())

    def subject(self, node: Node, api: Api) -> Node | None:
        """Return the argument or the receiver that an API's role is about."""
        if not isinstance(node, Call):
            return node.value if isinstance(node, Attribute) else None
        if api.argument is None:
            return node.receiver
        return node.argument(api.argument) or self.option(node, [api.keyword])

    def options(self, call: Call | Ref) -> Iterator[Pair]:
        """Yield the keyword arguments and the fields of option objects, nested and spread ones included."""
        ref = call if isinstance(call, Ref) else Ref(call)
        assert isinstance(ref.node, Call)
        waiting = [ref.whole(given) for given in ref.node.arguments]
        for given in islice(waiting, _MAX_ALIASES):
            is_made = isinstance(given.node, Call) and not given.node.receiver and ref.node.module.language != "python"
            may_be_options = is_made or isinstance(given.node, Name | Record | If | Operation)
            for found in self.origins(given) if may_be_options or isinstance(given.node.parent, Spread) else ():
                for part in found.node.parts if isinstance(found.node, Record) and not found.path else ():
                    if isinstance(part, Pair):
                        yield part
                    if isinstance(part, Spread) or (isinstance(part, Pair) and part.key in _OPTION_GROUPS):
                        waiting.append(found.whole(part.value))

    def option(self, call: Call | Ref, names: Iterable[str]) -> Node | None:
        return next((pair.value for pair in self.options(call) if pair.key in names), None) if names else None

    def limit(self, call: Node | Ref, api: Api) -> Node | None:
        """Return the value of an option that bounds the call."""
        ref = call if isinstance(call, Ref) else Ref(call)
        given = self.option(ref, api.limits) if isinstance(ref.node, Call) else None
        return given if given and not is_no_limit(given) else None

    def number(self, value: Node | Ref, depth: int = 4) -> float | None:
        """Return the greatest value, if every origin is a constant."""
        values = []
        for found in self.origins(value) if depth else ():
            match found.node:
                case Constant(float(number)):
                    values.append(number)
                case Operation([left, right], "*" | "+" | "**" | "<<" as operator):
                    a, b = (self.number(found.whole(part), depth - 1) for part in (left, right))
                    if a is None or b is None:
                        return None
                    power = min(b, 64)
                    values.append({"*": a * b, "+": a + b, "**": min(a, 1024) ** power, "<<": a * 2**power}[operator])
                case _:
                    return None
        return max(values, default=None)

    def text(self, value: Node | Ref, depth: int = 4) -> str:
        """Return the string's first possible value, with a HOLE for each part that is not known."""
        found = next(self.origins(value), None) if depth else None
        match found.node if found and not found.path else None:
            case Constant(str(text)):
                return text
            case Template(parts) | Operation(parts, "+" | "/"):
                pass
            case Operation(parts, "%"):
                parts = parts[:1]
            case Call(Attribute(owner, "format" | "toString" | "strip" | "trim" | "rstrip" | "replace")):
                parts = [owner]
            case Call(callee, parts) if callee.word in _TEXT_WRAPPERS:
                parts = parts[::-1] if callee.word == "URL" else parts
            case _:
                return HOLE
        assert found
        return "".join(self.text(found.whole(part), depth - 1) for part in parts)[:_MAX_TEXT]

    def names_behind(self, value: Node) -> set[str]:
        """Return the variables in the value, and those in what they were assigned."""
        nodes = [value, *(ref.node for name in value.find(Name) for ref in self.step(Ref(name)) or ())]
        made_here = (node for node in nodes if isinstance(node, Name | Attribute | Call | Await | Operation | If))
        return {name.id for node in made_here for name in node.find(Name) if name.id not in node.module.imported_as}

    def nearby(self, node: Node, depth: int) -> Iterator[Node]:
        """Yield the node, and then the project's functions that it calls, to the given depth."""
        waiting = [(node, depth)]
        for code, left in islice(waiting, _MAX_ALIASES):
            yield code
            for call in code.find(Call)[: 4 * _MAX_ALIASES] if left else ():
                if isinstance(call.callee, Name) or call is node:
                    seen = {one for one, _ in waiting}
                    waiting += [(function, left - 1) for function in self.functions(call) if function not in seen]


_OPTION_GROUPS = frozenset({"options", "opts", "limits", "PaginationConfig", "pagination", "retry_kwargs"})
_TEXT_WRAPPERS = frozenset({"SQL", "URL", "dedent", "sql", "str", "text", "urljoin"})


def per_file(compute: Callable[[Flow, Module], T]) -> Callable[[Flow, Module], T]:
    """Cache the function's result for the file under review, because several rules need it."""

    @wraps(compute)
    def answer(flow: Flow, module: Module) -> T:
        if compute not in flow.answers:
            flow.answers[compute] = compute(flow, module)
        return cast(T, flow.answers[compute])

    return answer


@per_file
def helper_calls(flow: Flow, module: Module) -> list[tuple[Call, Function]]:
    """Return the calls of functions in other files. In JavaScript, only an awaited call can load anything."""
    if module.language == "python":
        calls = [call for call in module.all(Call) if _may_be_own(call)]
    else:
        calls = [] if in_browser(module) else [one.value for one in module.all(Await) if isinstance(one.value, Call)]
    found = ((call, function) for call in calls if flow.is_wanted(call) for function in flow.functions(call)[:1])
    return [(call, function) for call, function in found if function.module is not module]


def _may_be_own(call: Call) -> bool:
    """Return whether the call may be of a helper that loads data. This spares most of the slow callee lookups."""
    callee, word, holder = call.callee, call.word, call.parent
    is_local = isinstance(callee, Name) and callee.id == word and word not in call.module.imported_as
    if is_local or word[:1].isupper() or word in query_methods("python") or word in listed("keeps"):
        return False
    is_kept = isinstance(holder, Assign | Await | Exit | ForEach) or bool(holder and holder.word in listed("wraps"))
    return (is_kept or isinstance(call.argument(0), Comprehension)) and call.enclosing(Function) is not None


def _takes(api: Api, node: Node) -> bool:
    extra = node.argument(api.most_arguments) if isinstance(node, Call) and api.most_arguments is not None else None
    return extra is None or (is_no_limit(extra) and not (node.word == "read" and extra.text == "0"))


def calls_named(module: Module, meaning: str) -> list[Call]:
    """Return the calls whose last name has a word of that meaning."""
    return [call for word, calls in module.calls.items() if has_word(meaning, word) for call in calls]


def is_called(node: Node) -> bool:
    return isinstance(node.parent, Call) and node.parent.callee is node


def is_statement(call: Node) -> bool:
    """Return whether the call's result is not used."""
    outer = call.parent if isinstance(call.parent, Await) else call
    return isinstance(outer.parent, Block)


def is_no_limit(value: Node) -> bool:
    return value.text in listed("no_limit") or (is_negative(value) and value.text[1:].isdigit())


def is_negative(node: Node) -> bool:
    return isinstance(node, Operation) and node.operator == "-" and len(node.parts) == 1


def method_on(node: Node) -> Call | None:
    """Return the call `node.f()`, if that is how the node is used."""
    call = node.parent.parent if isinstance(node.parent, Attribute) else None
    return call if isinstance(call, Call) and call.callee is node.parent else None


def end_of_chain(node: Node) -> Node:
    while call := method_on(node):
        node = call
    return node
