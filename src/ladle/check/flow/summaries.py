"""Summaries of the project's own functions, so that a call from another file is reported at the call."""

from ladle.check.flow.calls import Flow, helper_calls, is_statement, per_file
from ladle.check.flow.measure import size_of
from ladle.check.flow.size import Level, Reach, Size
from ladle.check.flow.trace import returns
from ladle.check.flow.variables import Path
from ladle.check.tree import Attribute, Await, Call, Function, Module, Node, Yield, pairs_of

_MAX_FIELDS = 6


@per_file
def loaded_by_helpers(flow: Flow, module: Module) -> list[tuple[Node, Size]]:
    """Return the calls and getters that return rows, a whole file or an external call's result, with no bound."""
    used = ((call, function) for call, function in helper_calls(flow, module) if not is_statement(call))
    places: list[tuple[Node, Path]] = [(call, path) for call, code in used for path in _loaded_parts(flow, code)]
    places += [(one.value, ()) for one in module.all(Await) if isinstance(one.value, Attribute)]
    values = ((place, place.parent if isinstance(place.parent, Await) else place, path) for place, path in places)
    sizes = ((place, size_of(flow, value, path, callers=False)) for place, value, path in values)
    loaded = ((place, size) for place, size in sizes if size.form == "loaded" and size.level > Level.BOUNDED)
    return [(place, _at_the_call(flow, place, size)) for place, size in loaded if _is_from_a_source(size)]


def _is_from_a_source(size: Size) -> bool:
    return bool(size.dialect) or size.unit == "bytes" or size.is_external


def _at_the_call(flow: Flow, place: Node, size: Size) -> Size:
    """Return the size to report at the call. A minor fault is only a residual risk there, unless it makes the query."""
    given = place.argument(0) if isinstance(place, Call) and size.dialect and size.level > Level.LIKELY else None
    is_severe = size.level == Level.UNBOUNDED and size.reach != Reach.PARENT
    if is_severe or (given and place.module.language == "python" and size_of(flow, given).form == "lazy"):
        return size
    return size.likely(f"memory may grow with {size.why}" if size.level > Level.UNKNOWN else size.why)


def _loaded_parts(flow: Flow, function: Function) -> list[Path]:
    """Return the parts of the function's result that come from a source, whatever its arguments. Cached."""
    key = (function.module.path, function.start)
    if key not in flow.summaries:
        values = [] if function.own(Yield) else returns(function)
        parts: list[tuple[Path, Node]] = [((), value) for value in values]
        parts += [((field.key,), field.value) for value in values for field in pairs_of(value)[:_MAX_FIELDS]]
        sizes = ((path, size_of(flow, value, callers=False)) for path, value in parts)
        flow.summaries[key] = sorted({path for path, size in sizes if _is_from_a_source(size)})
    return flow.summaries[key]
