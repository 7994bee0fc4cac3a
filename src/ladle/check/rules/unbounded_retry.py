from collections.abc import Iterator
from itertools import takewhile

from ladle.check.flow.calls import Flow
from ladle.check.flow.guards import comparisons, exits
from ladle.check.flow.loops import Loop, counters
from ladle.check.flow.size import Level, Size, bounded
from ladle.check.flow.trace import Ref
from ladle.check.flow.variables import last_statement
from ladle.check.library import has_word, listed
from ladle.check.rules.rule import Rule, Site
from ladle.check.tree import Call, Constant, Exit, Function, If, Module, Name, Node, Operation, Try, While, brief

_ENDLESS = Size(Level.UNBOUNDED, "how long the failure lasts")


def check(flow: Flow, module: Module) -> Iterator[Site]:
    for loop in module.all(While):
        if again := _tries_again(loop):
            yield Site(again, "A loop tries again after a failure", _judged(_attempt_limit(flow, loop)))
    for function in module.all(Function):
        for call in module.calls.get(function.word, ()):
            if function.contains(call) and isinstance(call.callee, Name) and _follows_failure(call, function):
                changes = any(given.find(Operation) or isinstance(given, Constant) for given in call.arguments)
                limit = _attempt_limit(flow, function) or (call if changes or _is_rewritten(call, function) else None)
                yield Site(call, f"`{function.word}` calls itself after a failure", _judged(limit))
    bare = [(found, flow.api("retry", found)) for f in module.all(Function) for found in f.decorators]
    for node, api in [*flow.uses("retry", module), *(pair for pair in bare if not isinstance(pair[0], Call))]:
        if api:
            yield Site(node, f"{brief(node)} tries again after a failure", _judged(flow.limit(node, api)))


def _judged(limit: Node | None) -> Size:
    return bounded(f"{brief(limit)} ends the attempts") if limit else _ENDLESS


def _tries_again(loop: While) -> Node | None:
    """Return the branch that retries after a failure, in a loop that only success ends."""
    is_endless = loop.test is None or (isinstance(loop.test, Constant) and bool(loop.test.value))
    if not is_endless and not ((loop.test and has_word("attempt", loop.test.text)) or _waits_for_flag(loop)):
        return None
    for attempt in loop.body.find(Try):
        succeeds = _ends(attempt.body) or _ends(loop.body) or _waits_for_flag(loop)
        handler = next((handler for handler in attempt.handlers if not _ends(handler)), None)
        if handler and attempt.enclosing(While) is loop and succeeds and not _is_prompt_or_poll(attempt):
            return last_statement(handler)
    for branch in loop.body.find(If):
        if branch.enclosing(While) is loop and has_word("transient", branch.test.text):
            last = last_statement(branch.then)
            if isinstance(last, Exit) and last.how == "continue":
                return branch.test
    ends_on_success = (has_word("succeeded", branch.test.text) and _ends(branch.then) for branch in loop.body.find(If))
    pauses = has_word("waits", last_statement(loop.body).text[:80])
    return loop.test or loop if is_endless and any(ends_on_success) and not _ends(loop.body) and pauses else None


def _waits_for_flag(loop: While) -> bool:
    test = loop.test
    return isinstance(test, Operation) and test.operator == "!" and has_word("success", test.parts[0].word)


def _is_prompt_or_poll(attempt: Try) -> bool:
    """Return whether the attempt is a repeated prompt or a wait in steps, which is not a retry."""
    catches_timeout = any(has_word("idle", handler.text.partition(":")[0]) for handler in attempt.handlers)
    return catches_timeout or any(call.word in ("input", "prompt") for call in attempt.body.find(Call))


def _ends(code: Node) -> bool:
    last = last_statement(code)
    return exits(code) and not (isinstance(last, Exit) and last.how == "continue")


def _attempt_limit(flow: Flow, code: Node) -> Node | None:
    """Return a test that can end the attempts: one of a value that the code counts, or of a clock."""
    counted = {target.word for target in counters(Loop(code, code))}
    tests: list[Node] = [test.node for test in comparisons(code) if test.decision]
    tests += [branch.test for branch in code.find(If) if exits(branch.then)]
    if isinstance(code, While) and code.test:
        tests.append(code.test)
    for test in tests:
        earlier = (ref.node for name in test.find(Name) for ref in flow.step(Ref(name)) or ())
        values = [test, *filter(code.contains, earlier)]
        reads_clock = any(call.word in listed("clocks") for value in values for call in value.find(Call))
        if reads_clock or any(value.words() & counted for value in values):
            return test
    return None


def _follows_failure(call: Call, function: Function) -> bool:
    for outer in takewhile(lambda one: one is not function, call.ancestors()):
        if isinstance(outer, Try) and any(handler.contains(call) for handler in outer.handlers):
            return True
        if isinstance(outer, If) and outer.then.contains(call) and has_word("transient", outer.test.text):
            return True
    return False


def _is_rewritten(call: Call, function: Function) -> bool:
    """Return whether the recursive call has other arguments, which makes it a fallback and not a retry."""
    given = [name.word for part in call.arguments for name in part.find(Name)]
    declared = [name.word for one in function.parameters for name in one.target.find(Name)]
    return given != declared


RULE = Rule(
    "unbounded-retry",
    title="Retries with no end",
    source="retries",
    consequence="A lasting failure holds the work and its memory for ever, and more of the same piles up behind it.",
    fix="Stop after a number of attempts or at a deadline, and report the failure.",
    check=check,
    grows="the attempts grow with",
)
