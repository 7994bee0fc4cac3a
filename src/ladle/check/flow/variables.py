"""Which uses of a name belong together, and which assignments may reach a use."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

from msgspec import Struct

from ladle.check.tree import (
    SELF,
    Assign,
    Block,
    Class,
    Comprehension,
    Exit,
    ForEach,
    Function,
    Group,
    If,
    Items,
    Module,
    Name,
    Node,
    Pair,
    Parameter,
    Spread,
    While,
    With,
)

ITEM = "[]"  # in a path: any item of a collection
Path = tuple[str | int, ...]


@dataclass(eq=False)
class Variable:
    scope: Node | None  # None for a built-in, or a name that the file never declares
    uses: list[Name] = field(default_factory=list)
    writes: list[Name] = field(default_factory=list)
    growths: list[Any] | None = None  # filled by `flow.loops`

    @cached_property
    def bindings(self) -> "list[Binding]":
        return [found for write in self.writes if (found := binding(write))]

    @property
    def home(self) -> Node | None:
        """The function that first assigns it."""
        return self.writes[0].routine if self.writes else None


class Binding(Struct, frozen=True):
    """The assignment of a name: it takes the part at `path` of what `site` receives."""

    site: Assign | ForEach | Parameter
    path: Path
    default: Node | None = None


def variable(name: Name) -> Variable:
    return _variables(name.module, name.id)[name]


def top_level(module: Module, identifier: str) -> list[Name]:
    return _written_in(module.body, identifier)


def member(owner: Class, name: str) -> list[Name]:
    return _written_in(owner, SELF + name)


def _written_in(scope: Node, identifier: str) -> list[Name]:
    if identifier not in scope.module.names:
        return []
    found = _variables(scope.module, identifier).get(scope)
    return found.writes if found else []


def _variables(module: Module, identifier: str) -> dict[Node, Variable]:
    """Return the identifier's variables, keyed by each use and by each scope that declares it."""
    if identifier not in module.variables:
        names = module.names[identifier]
        by_scope = {scope: Variable(scope) for scope in (_scope(name) for name in names if _declares(name))}
        undeclared, owners = Variable(None), dict(by_scope)
        for name in names:
            node = name.parent
            while node and node not in by_scope:
                node = node.parent
            owner = owners[name] = by_scope[node] if node else undeclared
            owner.uses.append(name)
            if name.use != "read":
                owner.writes.append(name)
        module.variables[identifier] = owners
    return cast("dict[Node, Variable]", module.variables[identifier])


def _declares(name: Name) -> bool:
    return name.use == "declare" or name.id.startswith(SELF)


def _scope(name: Name) -> Node:
    if name.id.startswith(SELF):
        return name.enclosing(Class) or name.module.body
    kinds = (Function, Comprehension) if name.module.language == "python" else (Function, Block, ForEach, While)
    return next((node for node in name.ancestors() if isinstance(node, kinds)), name.module.body)


def binding(name: Name) -> Binding | None:
    node: Node = name
    path: Path = ()
    default = None
    while parent := node.parent:
        match parent:
            case Assign() | ForEach():
                return Binding(parent, path, default)
            case Parameter() if isinstance(parent.parent, Function):
                return Binding(parent, path, default or parent.default)
            case Parameter():
                default = parent.default
            case Pair():
                path = (parent.key, *path)
            case Items() if not isinstance(node, Spread):
                path = (parent.parts.index(node), *path)
        node = parent
    return None


def reaching(use: Name) -> list[Binding]:
    """Return the bindings whose value the name may have here, the latest first."""
    bindings = variable(use).bindings
    if len(bindings) < 2:
        return bindings
    routine = use.routine
    earlier: list[Binding] = []
    for found in reversed(bindings):
        site = found.site
        if isinstance(site, ForEach) and site.body.contains(use):
            return [*earlier, found]
        if site.routine is routine and site.end <= use.start and not _excludes(site, use):
            earlier.append(found)
            if _always_precedes(site, use):
                return earlier
    return earlier + [found for found in bindings if found.site.routine is not routine] or bindings


def _always_precedes(site: Node, use: Node) -> bool:
    holder = site.parent
    while holder and (type(holder) in (Group, With) or isinstance(holder.parent, With)) and not holder.contains(use):
        holder = holder.parent
    return holder is not None and holder.contains(use)


def _excludes(site: Node, use: Node) -> bool:
    """Return whether the two are in branches that rule each other out, or the first one's branch leaves."""
    for node in site.ancestors():
        if node.contains(use):
            return isinstance(node, If) and not node.test.contains(site)
        if isinstance(node.parent, If) and isinstance(last := last_statement(node), Exit) and last.how != "break":
            return True
    return False


def last_statement(node: Node) -> Node:
    while isinstance(node, Block) and node.parts:
        node = node.parts[-1]
    return node


def assigned_to(value: Node) -> Iterator[Name]:
    """Yield the names that are assigned this expression, or a value made from it in the same statement."""
    for node in value.ancestors():
        if isinstance(node, Assign):
            yield from (name for name in node.target.find(Name) if name.use != "read" or name is node.target)
        if isinstance(node, Assign | Block | Function):
            return


def later_uses(name: Name) -> list[Name]:
    return [use for use in variable(name).uses if use.use == "read" and use.start >= name.end]
