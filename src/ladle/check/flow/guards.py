"""Size checks that keep a large value from reaching a place."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from ladle.check.flow.calls import is_statement
from ladle.check.flow.variables import assigned_to, last_statement, later_uses, reaching
from ladle.check.library import listed
from ladle.check.tree import Assign, Attribute, Call, Constant, Exit, Function, If, Module, Name, Node, Operation, While

LEAST_BYTES = 10_000  # a smaller limit is about a field or a preview


class Comparison(Struct, frozen=True):
    """A comparison of `measured` with `limit`. Each `<` or `>` in the code gives two, one for each direction."""

    node: Operation
    measured: Node
    limit: Node
    holds_when_over: bool

    @property
    def decision(self) -> If | While | None:
        """The branch or loop whose test this is a part of."""
        node: Node = self.node
        while isinstance(node.parent, Operation):
            node = node.parent
        return node.parent if isinstance(node.parent, If | While) and node.parent.test is node else None

    @property
    def when_over(self) -> Node | None:
        branch = self.decision
        return (branch.then if self.holds_when_over else branch.otherwise) if isinstance(branch, If) else None

    @property
    def stops(self) -> bool:
        """Whether passing the limit ends the work: with an exit, or by aborting a stream or a promise."""
        branch = self.when_over
        return branch is not None and (exits(branch) or any(c.word in listed("aborts") for c in branch.find(Call)))

    def protects(self, place: Node) -> bool:
        """Return whether the place is reached only with the measure under the limit."""
        branch = self.decision
        if not isinstance(branch, If):
            return branch is not None and not self.holds_when_over and branch.contains(place)
        when_under = branch.otherwise if self.holds_when_over else branch.then
        if when_under and when_under.contains(place):
            return True
        return branch.end <= place.start and self.when_over is not None and exits(self.when_over)


def comparisons(within: Node) -> Iterator[Comparison]:
    for node in within.find(Operation):
        if node.operator in ("<", "<=", ">", ">=") and len(node.parts) >= 2:
            small, large = node.parts[-2:] if node.operator[0] == "<" else node.parts[:-3:-1]
            outer = node.parent
            while isinstance(outer, Operation) and outer.operator != "!":
                outer = outer.parent
            is_negated = isinstance(outer, Operation)
            if not _tests_emptiness(small) and not isinstance(large, Constant):
                yield Comparison(node, large, small, not is_negated)
            if not _tests_emptiness(large) and not isinstance(small, Constant):
                yield Comparison(node, small, large, is_negated)


def _tests_emptiness(limit: Node) -> bool:
    return isinstance(limit, Constant) and isinstance(limit.value, float) and limit.value <= 1


def exits(branch: Node) -> bool:
    last = last_statement(branch)
    return isinstance(last, Exit) or (isinstance(last, Call) and last.word in listed("aborts"))


def measured_values(measure: Node) -> list[Node]:
    """Return the `x` of `x.length` or `len(x)`, also within a sum or behind a variable."""
    match measure:
        case Attribute(value, name) if name in listed("lengths"):
            return [value]
        case Call(callee, [value, *_]) if callee.word in listed("measures"):
            return [value]
        case Call(Attribute(value, "count" | "qsize" | "tell"), []):
            return [value]
        case Operation(parts, "+" | "/" | "??" | "||" | "or"):
            return [value for part in parts for value in measured_values(part)]
        case Name():
            values = (found.site.value for found in reaching(measure) if isinstance(found.site, Assign))
            direct = (value for value in values if isinstance(value, Attribute | Call))
            return [value for one in direct for value in measured_values(one)]
    return []


def same_value(one: Node, other: Node) -> bool:
    if isinstance(one, Name) and isinstance(other, Name):  # a field is declared without its `this.`
        return one.id == other.id
    return one.word == other.word and one.text.replace("?.", ".") == other.text.replace("?.", ".")


def outermost_routine(node: Node) -> Node:
    return next((outer for outer in reversed(list(node.ancestors())) if isinstance(outer, Function)), node.module.body)


def _length_tests(module: Module) -> dict[str, list[tuple[Comparison, Node]]]:
    """Return the file's comparisons of lengths, by the last name of what they measure."""
    if module.length_tests is None:
        module.length_tests = defaultdict(list)
        for test in comparisons(module.body):
            for measured in measured_values(test.measured):
                module.length_tests[measured.word].append((test, measured))
    return module.length_tests


def length_guard(value: Node) -> Comparison | None:
    """Return an earlier check of this value's length that rejects a long value or truncates it."""
    for test, measured in _length_tests(value.module).get(value.word, ()):
        is_earlier = test.node.end <= value.start and outermost_routine(value).contains(test.node)
        if is_earlier and same_value(value, measured):
            cuts = test.when_over.find(Assign) if test.when_over and not test.when_over.contains(value) else ()
            if test.protects(value) or any(same_value(cut.target, value) for cut in cuts):
                return test
    return None


def guard_calls(place: Node, value: Node) -> Iterator[Call]:
    """Yield the earlier calls that may check `value`: they get one of its variables, and give no data back."""
    names = {name.id for name in value.find(Name)}
    for name in value.find(Name):
        for found in reaching(name):
            if isinstance(found.site, Assign) and found.site.value and not isinstance(found.site.value, Function):
                names.update(source.id for source in found.site.value.find(Name)[:8])
    for call in outermost_routine(place).find(Call):
        given = (name.id for argument in call.arguments for name in argument.find(Name))
        if call.end <= place.start and not names.isdisjoint(given) and _is_used_as_a_check(call):
            yield call


def _is_used_as_a_check(call: Call) -> bool:
    """Return whether the call is a statement of its own, or its result decides on an early exit."""
    uses = [call, *(use for name in assigned_to(call) for use in later_uses(name)[:1])]
    decides = any((branch := use.enclosing(If)) and branch.test.contains(use) and exits(branch.then) for use in uses)
    return decides or is_statement(call)
