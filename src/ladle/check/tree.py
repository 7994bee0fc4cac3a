"""The small tree that Python, JavaScript and TypeScript are all lowered to.

Only what bears on the flow of values survives. Imports and function declarations become assignments, keyword
arguments become a trailing record, and `self.x` or `this.x` becomes one name, so that later layers need one case each.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from operator import attrgetter
from typing import Any, ClassVar, Literal, TypeVar, cast, dataclass_transform

N = TypeVar("N", bound="Node")
Language = Literal["python", "javascript"]
SELF = "self."
_start = attrgetter("start")
_GETTER = re.compile(rb"(?:(?:public|private|protected|static|override) )*get \w")


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def _node(cls: type[N]) -> type[N]:
    cls = dataclass(slots=True, eq=False, repr=False)(cls)
    types = {one.name: str(one.type) for one in fields(cast(Any, cls)) if one.init}
    cls.child_fields = tuple(name for name, declared in types.items() if declared.startswith("Node"))
    cls.list_fields = tuple(name for name, declared in types.items() if declared.startswith("list"))
    return cls


@_node
class Node:
    child_fields: ClassVar[tuple[str, ...]]  # the fields that hold a node or None
    list_fields: ClassVar[tuple[str, ...]]  # the fields that hold a list of nodes
    start: int = field(init=False)
    end: int = field(init=False)
    parent: Node | None = field(init=False)
    module: Module = field(init=False)

    def contains(self, other: Node) -> bool:
        return self.start <= other.start and other.end <= self.end and self.module is other.module

    def ancestors(self) -> Iterator[Node]:
        node = self.parent
        while node:
            yield node
            node = node.parent

    def enclosing(self, kind: type[N]) -> N | None:
        node = self.parent
        while node:
            if isinstance(node, kind):
                return node
            node = node.parent
        return None

    def find(self, kind: type[N]) -> list[N]:
        """Return this node and its descendants that are of one kind, in source order."""
        nodes = self.module.all(kind)
        within = nodes[bisect_left(nodes, self.start, key=_start) : bisect_left(nodes, self.end, key=_start)]
        return [node for node in within if node.end <= self.end]

    def words(self) -> set[str]:
        """Return the names of the variables, fields and functions that the code mentions."""
        return {node.word for node in (*self.find(Name), *self.find(Attribute))}

    @property
    def routine(self) -> Node:
        """The function that this node runs in, or the whole file."""
        return self.enclosing(Function) or self.module.body

    @property
    def text(self) -> str:
        return self.module.source[self.start : self.end].decode(errors="replace")

    @property
    def line(self) -> int:
        return self.module.line_at(self.start)

    @property
    def word(self) -> str:
        """The last name in the expression: `c` for `a.b.c`, and for `a.b.c()`."""
        return ""


@_node
class Name(Node):
    id: str
    use: Literal["read", "write", "declare"] = "read"
    annotation: str = ""

    @property
    def word(self) -> str:
        return self.id.removeprefix(SELF)


@_node
class Constant(Node):
    value: str | float | bool | None


@_node
class Import(Node):
    source: str
    member: str = ""


@_node
class Group(Node):
    """Syntax with no meaning of its own here, kept for what is inside it."""

    parts: list[Node]


@_node
class Block(Group):
    """Statements in order."""


@_node
class Template(Group):
    """A string with expressions in it."""


@_node
class Items(Group):
    """A list, tuple or set that is written out."""


@_node
class Record(Group):
    """An object or dict that is written out: pairs and spreads."""


@_node
class Keywords(Record):
    """Python's keyword arguments."""


@_node
class Operation(Group):
    operator: str


@_node
class Wrapper(Node):
    value: Node


@_node
class Pair(Wrapper):
    key: str


@_node
class Spread(Wrapper):
    pass


@_node
class Await(Wrapper):
    @property
    def word(self) -> str:
        return self.value.word


@_node
class Yield(Wrapper):
    """A `yield`. For `yield from x` and `yield* x`, the value is a spread."""


@_node
class Attribute(Wrapper):
    name: str

    @property
    def word(self) -> str:
        return self.name


@_node
class Index(Node):
    value: Node
    key: Node

    @property
    def word(self) -> str:
        return self.key.value if isinstance(self.key, Constant) and isinstance(self.key.value, str) else ""


@_node
class Slice(Node):
    value: Node
    low: Node | None
    high: Node | None


@_node
class Call(Node):
    callee: Node
    arguments: list[Node]

    @property
    def word(self) -> str:
        return self.callee.word

    @property
    def receiver(self) -> Node | None:
        return self.callee.value if isinstance(self.callee, Attribute) else None

    def argument(self, position: int) -> Node | None:
        found = self.arguments[position] if position < len(self.arguments) else None
        return None if isinstance(found, Keywords) else found


@_node
class Assign(Node):
    target: Node
    value: Node | None
    operator: str = "="


@_node
class Parameter(Node):
    """A function's parameter, or a part of a pattern that has a default."""

    target: Node
    default: Node | None


@_node
class If(Node):
    """An `if` statement or a conditional expression."""

    test: Node
    then: Node
    otherwise: Node | None


@_node
class ForEach(Node):
    target: Node
    over: Node
    body: Node
    is_async: bool = False


@_node
class While(Node):
    """A `while`, a `do … while`, or a three-part `for`, whose first and last parts are `steps`."""

    test: Node | None
    body: Node
    steps: list[Node]


@_node
class Comprehension(Node):
    """A comprehension or a generator expression. `loops` nests its loops and tests, with `element` innermost."""

    loops: Node
    element: Node
    is_lazy: bool


@_node
class With(Node):
    contexts: list[Node]
    body: Node


@_node
class Try(Node):
    body: Node
    handlers: list[Node]
    final: Node | None


@_node
class Exit(Node):
    how: Literal["return", "raise", "break", "continue"]
    value: Node | None


@_node
class Function(Node):
    parameters: list[Parameter]
    body: Node
    is_async: bool
    decorators: list[Node]

    @property
    def word(self) -> str:
        holder = self.parent
        if isinstance(holder, Call):  # const handler = decorate(() => …)
            holder = holder.parent if holder.receiver is None else None
        if isinstance(holder, Pair):
            return holder.key
        return holder.target.word if isinstance(holder, Assign) else ""

    @property
    def is_getter(self) -> bool:
        if self.decorators:
            return any(decorator.word.endswith("property") for decorator in self.decorators)
        return _GETTER.match(self.module.source, self.start) is not None

    def own(self, kind: type[N]) -> list[N]:
        """Return the nodes of one kind in the body, without those in nested functions."""
        return [node for node in self.body.find(kind) if node.enclosing(Function) is self]


@_node
class Class(Node):
    bases: list[Node]
    body: Node


class Module:
    """One file, with its nodes indexed by kind and by name."""

    body: Node

    def __init__(self, path: str, source: bytes, language: Language) -> None:
        self.path, self.source, self.language = path, source, language
        self.nodes: defaultdict[type, list[Any]] = defaultdict(list)
        self.reexports: list[str] = []
        self.imported_as: dict[str, str] = {}
        self.broken_line: int | None = None
        self.variables: dict[str, Any] = {}  # filled by `flow.variables`, one identifier at a time
        self.length_tests: dict[str, Any] | None = None  # filled by `flow.guards`

    def finish(self, body: Node) -> None:
        self.body = body
        for nodes in self.nodes.values():
            nodes.sort(key=_start)

    def release(self) -> None:
        """Break the tree's reference cycles, so that it is freed at once and not by the garbage collector."""
        for nodes in self.nodes.values():
            for node in nodes:
                node.parent = None
        vars(self).clear()

    def all(self, kind: type[N]) -> list[N]:
        return self.nodes.get(kind, [])

    def line_at(self, offset: int) -> int:
        return self.source.count(b"\n", 0, offset) + 1

    @cached_property
    def names(self) -> dict[str, list[Name]]:
        found = defaultdict(list)
        for name in self.all(Name):
            found[name.id].append(name)
        return dict(found)

    @cached_property
    def attributes(self) -> dict[str, list[Attribute]]:
        found = defaultdict(list)
        for attribute in self.all(Attribute):
            found[attribute.name].append(attribute)
        return dict(found)

    @cached_property
    def calls(self) -> dict[str, list[Call]]:
        """Calls by their last name, and also by the name that it was imported from."""
        found = defaultdict(list)
        for call in self.all(Call):
            found[word := call.word].append(call)
            if isinstance(call.callee, Name) and (original := self.imported_as.get(word, word)) != word:
                found[original].append(call)
        return dict(found)


def pairs_of(record: Node) -> list[Pair]:
    return [part for part in record.parts if isinstance(part, Pair)] if isinstance(record, Record) else []


def brief(node: Node, most: int = 48) -> str:
    """Return the node's code, short enough for a sentence."""
    text = " ".join(node.text[: 8 * most].split()).replace(" .", ".").replace("( ", "(").replace("`", "'")
    return f"`{text if len(text) <= most else text[: most - 1] + '…'}`"
