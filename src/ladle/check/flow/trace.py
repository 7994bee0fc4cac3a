"""Follow a value back through assignments, parameters, helpers and imports."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, cast
from weakref import WeakKeyDictionary

from ladle.check.flow.variables import ITEM, Binding, Path, binding, member, reaching, top_level, variable
from ladle.check.library import listed
from ladle.check.project import Project
from ladle.check.tree import (
    SELF,
    Assign,
    Attribute,
    Await,
    Block,
    Call,
    Class,
    Comprehension,
    Constant,
    Exit,
    ForEach,
    Function,
    If,
    Import,
    Index,
    Items,
    Keywords,
    Module,
    Name,
    Node,
    Operation,
    Pair,
    Parameter,
    Record,
    Spread,
    Yield,
)

_MAX_STEPS = 60  # for one question
_MAX_CALL_DEPTH = 5
_MAX_NESTED_QUESTIONS = 10
_MAX_REEXPORTS = 12
_MAX_PATH = 6
_MAX_BRANCHES = 16
_OPTIONAL = re.compile(r"""(?:Optional|Mapped|Annotated)\[|readonly |["']""")
_DECLARED = re.compile(r"(?:(?P<many>[lL]ist|Sequence|Iterable|Array)[\[<])?(?P<name>[A-Z]\w*)(?P<array>\[\])?")


class Frame(NamedTuple):
    """The call through which a helper was entered, so that its parameters mean that call's arguments."""

    call: Call
    function: Function
    outer: "Frame | None"
    depth: int


class Ref(NamedTuple):
    """The part at `path` of what `node` evaluates to."""

    node: Node
    path: Path = ()
    frame: Frame | None = None

    def to(self, node: Node, *prefix: str | int) -> "Ref":
        return Ref(node, (*prefix, *self.path), self.frame)

    def whole(self, node: Node) -> "Ref":
        return Ref(node, (), self.frame)

    def entering(self, call: Call, function: Function) -> "Ref | None":
        """Return a reference to the inside of a helper, or None if that is too many calls deep."""
        depth = self.frame.depth + 1 if self.frame else 1
        return Ref(function, self.path, Frame(call, function, self.frame, depth)) if depth <= _MAX_CALL_DEPTH else None


class Tracer:
    def __init__(self, project: Project) -> None:
        self.project = project
        # Places, not nodes: an answer must not keep another file's tree alive.
        self._callees: WeakKeyDictionary[Module, dict[tuple[int, int], list[tuple[str, int]]]] = WeakKeyDictionary()
        self._nesting = 0
        self.imported: dict[tuple[Node, Path], list[Ref] | None] = {}  # for one file's review

    def origins(self, start: Node | Ref) -> Iterator[Ref]:
        """Yield where the value comes from: the expressions that make it, or parameters of the starting function."""
        waiting = [start if isinstance(start, Ref) else Ref(start)]
        for _ in range(_MAX_STEPS):
            if not waiting:
                return
            ref = waiting.pop()
            earlier = self.step(ref)
            if earlier is None:
                yield ref
            else:
                waiting += reversed(earlier)
        yield from waiting[:1]

    def step(self, ref: Ref) -> list[Ref] | None:
        """Return the values that this one is a copy of, or None if it is made here or cannot be traced."""
        node, path, _ = ref
        if len(path) > _MAX_PATH:
            return None
        match node:
            case Name():
                return self._name(ref, node)
            case Attribute(value, name):
                return [ref.to(value, name)]
            case Call():
                return self._call(ref, node)
            case Await(value) | Spread(value) | Assign(_, Node() as value):
                return [ref.to(value)]
            case Index(value, key):
                position = int(key.value) if isinstance(key, Constant) and isinstance(key.value, float) else ITEM
                return [ref.to(value, node.word or position)]
            case If(_, then, Node() as otherwise):
                return [ref.to(then), ref.to(otherwise)]
            case Operation(parts, "||" | "??" | "or"):
                return [ref.to(part) for part in parts]
            case Operation(parts, "&&" | "and"):
                return [ref.to(part) for part in parts[-1:]]
            case Import():
                if (node, path) not in self.imported:
                    self.imported[node, path] = self._import(node, path)
                return self.imported[node, path]
            case Parameter():
                return self._parameter(ref, node)
        return self._part(ref) if path else None

    def _part(self, ref: Ref) -> list[Ref] | None:
        node, (key, *others), frame = ref
        rest = tuple(others)
        match node:
            case Record(parts) | Items(parts) if key == ITEM and len(parts) > _MAX_BRANCHES and _is_registry(parts):
                return None
            case Record(parts) if parts:
                named = [part.value for part in parts if isinstance(part, Pair) and key in (part.key, ITEM)]
                spreads = [ref.to(part.value) for part in parts if isinstance(part, Spread)]
                return [Ref(value, rest, frame) for value in named] or spreads
            case Items(parts) if parts and (key == ITEM or isinstance(key, int)):
                chosen = parts if isinstance(key, str) else parts[key : key + 1]
                return [ref.to(part) if isinstance(part, Spread) else Ref(part, rest, frame) for part in chosen]
            case Comprehension(_, element) if key == ITEM:
                return [Ref(element, rest, frame)]
            case Class() if isinstance(key, str):
                fields = member(node, key)
                return self._written(fields, rest) or (fields and self._typed(fields[0], rest)) or _inherited(node, ref)
            case Constant(None):
                return []
        return None

    def _name(self, ref: Ref, name: Name) -> list[Ref] | None:
        if bindings := reaching(name):
            site = bindings[0].site
            if isinstance(site, Assign) and isinstance(site.value, Await) and (typed := self._typed(name, ref.path)):
                return typed
            return [found for one in bindings for found in _values(one, ref)] or self._typed(name, ref.path)
        if (name.id == "cls" or (name.id == "self" and ref.path)) and (owner := name.enclosing(Class)):
            return [Ref(owner, ref.path)]
        if name.id.startswith(SELF) and (owner := name.enclosing(Class)):
            return _inherited(owner, ref.to(owner, name.word))
        return self._exported(name.module, name.id, ref.path) if name.module.reexports else None

    def _written(self, names: list[Name], path: Path) -> list[Ref]:
        return [found for name in names if (one := binding(name)) for found in _values(one, Ref(name, path))]

    def _import(self, node: Import, path: Path) -> list[Ref] | None:
        source, wanted = node.source, (node.member, *path) if node.member else path
        if not wanted or not isinstance(name := wanted[0], str):
            return None
        module = self._module(node.module, source)
        if module and (found := self._exported(module, name, wanted[1:])):
            return found
        if node.module.language == "python":  # from package import module
            package = source if source.endswith(".") else f"{source}."
            for depth in range(1, len(wanted)):
                module = self._module(node.module, package + ".".join(map(str, wanted[:depth])))
                if module and (found := self._exported(module, str(wanted[depth]), wanted[depth + 1 :])):
                    return found
        return None

    def _module(self, importer: Module, source: str) -> Module | None:
        return self.project.try_module(self.project.imports.resolve(importer.path, source))

    def _exported(self, first: Module, name: str, path: Path) -> list[Ref] | None:
        modules = [first]
        for module in islice(modules, _MAX_REEXPORTS):
            if found := self._written(top_level(module, name), path):
                return found
            likely = self.project.imports.may_export(module, name)
            modules += filter(None, map(self.project.try_module, likely[:_MAX_REEXPORTS]))
        return None

    def _call(self, ref: Ref, call: Call) -> list[Ref] | None:
        found: list[Ref] = []
        for target in self.callees(call):
            if isinstance(target, Class):
                return [Ref(target, ref.path)] if ref.path else None
            if not (inside := ref.entering(call, target)):
                return None
            if yields := target.own(Yield):
                if ref.path[:1] != (ITEM,):
                    return None
                for value in (one.value for one in yields):
                    found.append(Ref(value, ref.path if isinstance(value, Spread) else ref.path[1:], inside.frame))
            else:
                found += [inside.to(value) for value in returns(target)]
        return found or None

    def _parameter(self, ref: Ref, parameter: Parameter) -> list[Ref] | None:
        function, frame = parameter.parent, ref.frame
        assert isinstance(function, Function)
        while frame and frame.function is not function:
            frame = frame.outer
        if frame:
            return argument_for(frame.call, function, parameter, Ref(parameter, ref.path, frame.outer))
        call = function.parent
        if isinstance(call, Call) and call.receiver and function.parameters[0] is parameter:
            if call.word in listed("iterates"):
                return [ref.to(call.receiver, ITEM)]
            if call.word == "then":
                return [ref.to(call.receiver)]
        return self._typed(parameter.target, ref.path) if isinstance(parameter.target, Name) else None

    def _typed(self, name: Name, path: Path) -> list[Ref] | None:
        """Return the method or relation of the class that the name, or each of its items, is declared as."""
        return [ref for ref in self.declared(name, path) if _has_code(cast(Class, ref.node), ref.path)] or None

    def declared(self, name: Name, path: Path) -> list[Ref]:
        """Return the part of the class that the name, or each of its items, is declared as."""
        annotation = next((write.annotation for write in variable(name).writes if write.annotation), "") if path else ""
        if not annotation or not (declared := _DECLARED.match(_OPTIONAL.sub("", annotation))):
            return []
        if declared["many"] or declared["array"]:
            path = path[1:] if path[0] == ITEM else ()
        named = self._written(top_level(name.module, declared["name"]), ()) if path else []
        return [Ref(found.node, path) for one in named for found in self.origins(one) if isinstance(found.node, Class)]

    def callees(self, call: Call) -> list[Function | Class]:
        """Return the project's own functions and classes that a call may mean."""
        known, key = self._callees.setdefault(call.module, {}), (call.start, call.end)
        if key not in known:
            if self._nesting >= _MAX_NESTED_QUESTIONS:
                return []
            known[key] = []  # a function may be defined in terms of itself
            self._nesting += 1
            try:
                known[key] = [(found.module.path, found.start) for found in self._definitions(call.callee)]
            finally:
                self._nesting -= 1
        modules = (call.module if path == call.module.path else self.project.module(path) for path, _ in known[key])
        return [_defined_at(module, start) for module, (_, start) in zip(modules, known[key], strict=True)]

    def _definitions(self, callee: Node) -> Iterator[Function | Class]:
        for node, path, _ in self.origins(callee):
            if isinstance(node, Call) and not path:  # const f = decorate(() => …)
                node = next((given for given in node.arguments if isinstance(given, Function)), node)
            if isinstance(node, Function | Class) and not path:
                yield node

    def functions(self, call: Call) -> list[Function]:
        return [target for target in self.callees(call) if isinstance(target, Function)]


def returns(function: Function) -> list[Node]:
    if not isinstance(function.body, Block):
        return [function.body]
    return [leave.value for leave in function.own(Exit) if leave.how == "return" and leave.value]


def _values(found: Binding, ref: Ref) -> list[Ref]:
    site, path = found.site, found.path
    if isinstance(site, ForEach):
        return [ref.to(site.over, ITEM, *path)]
    default = [ref.to(found.default)] if found.default and path else []
    if isinstance(site, Parameter):
        return [ref.to(site, *path), *default]
    if isinstance(site.value, Function) and site.value.is_getter:
        return [Ref(value, ref.path) for value in returns(site.value)]
    return [ref.to(site.value, *path), *default] if site.value else []


def argument_for(call: Call, function: Function, parameter: Parameter, ref: Ref) -> list[Ref]:
    position = function.parameters.index(parameter)
    if isinstance(parameter.target, Spread):
        return [ref.to(given) for given in call.arguments[position:] if isinstance(given, Spread | Keywords)]
    if given := call.argument(position):
        return [ref.to(given, ITEM) if isinstance(given, Spread) else ref.to(given)]
    last = call.arguments[-1] if call.arguments else None
    for part in last.parts if isinstance(last, Keywords) else ():
        if isinstance(part, Pair) and part.key == parameter.target.word:
            return [ref.to(part.value)]
    return [Ref(parameter.default, ref.path)] if parameter.default else []


def _is_registry(parts: list[Node]) -> bool:
    """Return whether the items are imports. Following each would parse a file, and push the others out of memory."""
    item = parts[-1].value if isinstance(parts[-1], Pair) else parts[-1]
    return isinstance(item, Name) and item.id in item.module.imported_as


def _inherited(owner: Class, ref: Ref) -> list[Ref] | None:
    return [ref.to(base.value if isinstance(base, Index) else base) for base in owner.bases] or None


def _has_code(owner: Class, path: Path) -> bool:
    """Return whether the member is a method, a getter or a relation, or leads on to one."""
    values = [write.parent.value for write in member(owner, str(path[0])) if isinstance(write.parent, Assign)]
    if not values:
        return bool(owner.bases)
    return any(isinstance(value, Function) or (value and value.word == "relationship") for value in values)


def _defined_at(module: Module, start: int) -> Function | Class:
    functions = module.all(Function)
    position = bisect_left(functions, start, key=lambda node: node.start)
    if position < len(functions) and functions[position].start == start:
        return functions[position]
    return next(owner for owner in module.all(Class) if owner.start == start)
