"""Find the calls of a function, and the arguments that they give for a parameter."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import PurePosixPath

from ladle.check.flow.trace import Ref, Tracer, argument_for
from ladle.check.tree import Assign, Call, Class, Function, Node, Parameter

MAX_CALLERS = 8
_MAX_FILES = 6


def passed(tracer: Tracer, ref: Ref, *, here_only: bool = False) -> Iterator[Ref]:
    """Yield the arguments that callers give for a parameter."""
    parameter, function = ref.node, ref.node.parent
    if isinstance(parameter, Parameter) and isinstance(function, Function):
        for call in calls_of(tracer, function, here_only=here_only):
            yield from argument_for(call, function, parameter, Ref(parameter, ref.path))


def called_back(tracer: Tracer, ref: Ref) -> Iterator[Ref]:
    """Yield the arguments for a callback's parameter, from the helper that the callback is given to."""
    parameter, callback = ref.node, ref.node.routine
    call = callback.parent
    assert isinstance(parameter, Parameter) and isinstance(callback, Function) and isinstance(call, Call)
    for helper in tracer.functions(call):
        if inside := ref.entering(call, helper):
            for inner in helper.find(Call):
                if any(found.node is callback for found in tracer.origins(inside.whole(inner.callee))):
                    yield from argument_for(inner, callback, parameter, inside)


def calls_of(tracer: Tracer, function: Function, *, here_only: bool = False) -> Iterator[Call]:
    """Yield the function's first few calls: those in its own file, and then those in files that import it."""
    others = () if here_only or not function.word else islice(calling_files(tracer, function), _MAX_FILES)
    modules = chain([function.module], filter(None, map(tracer.project.try_module, others)))
    calls = (call for module in modules for call in module.calls.get(function.word, ()))
    own = (call for call in calls if _resolves_to(tracer, call, function) and not function.contains(call))
    return islice(own, MAX_CALLERS + 1)  # the last shows that there are more


def _resolves_to(tracer: Tracer, call: Call, function: Function) -> bool:
    return any((one.module.path, one.start) == (function.module.path, function.start) for one in tracer.callees(call))


def has_more_callers(tracer: Tracer, function: Node) -> bool:
    return isinstance(function, Function) and any(islice(calling_files(tracer, function), _MAX_FILES, None))


def calling_files(tracer: Tracer, function: Function) -> Iterator[str]:
    """Yield the other files that import the function, its class or its module, and that mention its name."""
    if function.enclosing(Function) or not _is_exported(function):
        return
    home, project = function.module, tracer.project
    outermost = [node.target.word for node in function.ancestors() if isinstance(node, Assign)][-1:]
    instances = [call.parent for word in outermost for call in home.calls.get(word, ())]
    singletons = [site.target.word for site in instances if isinstance(site, Assign) and function.enclosing(Class)]
    for path in project.importers(*outermost, *singletons, PurePosixPath(home.path).stem):
        if path != home.path and project.imports.has_text(path, function.word):
            yield path


def _is_exported(function: Function) -> bool:
    if function.module.language == "python":
        return not function.word.startswith("_")
    holders = [node for node in function.ancestors() if isinstance(node, Assign)]
    start, source = holders[-1].start if holders else function.start, function.module.source
    is_listed = b"export {" in source or b"exports" in source or b"export default" in source
    return is_listed or function.enclosing(Class) is not None or b"export" in source[max(0, start - 20) : start]
