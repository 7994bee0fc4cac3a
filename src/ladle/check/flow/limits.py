"""Whether the limit that a query is given holds."""

from msgspec.structs import replace

from ladle.check.flow.callers import passed
from ladle.check.flow.calls import Flow, is_no_limit
from ladle.check.flow.guards import comparisons
from ladle.check.flow.size import Level, Size
from ladle.check.flow.trace import Ref
from ladle.check.library import has_word
from ladle.check.tree import Operation, Parameter, Record, brief

_NUMBERS = ("parseInt", "Number", "int")


def limit_size(flow: Flow, limit: Ref, rows: Size) -> Size | None:
    """Return the size under the limit, which may be None or a client's choice. Return None if none is set."""
    node, origins = limit.node, list(flow.origins(limit))
    if is_no_limit(node) or all(map(_is_absent, origins)):
        return None
    size = rows.capped(f"a limit of {brief(node)}", flow.number(limit))
    if rows.level == Level.BOUNDED:
        return size
    is_asked_for = any(one.node.word in _NUMBERS and has_word("request_input", one.node.text) for one in origins)
    if is_asked_for and not any(test.measured.word == node.word for test in comparisons(node.routine)):
        return replace(rows, level=Level.OPEN, why=f"the {brief(node)} that a client asks for", is_certain=False)
    defaults = [(one, one.node.default) for one in origins if isinstance(one.node, Parameter)]
    optional = [one for one, value in defaults if value and is_no_limit(value) and not isinstance(node, Operation)]
    given = [value for parameter in optional for value in passed(flow, parameter)]
    if any(all(map(_is_absent, flow.origins(value))) for value in given):
        return replace(rows, why=f"{rows.why}, since a caller sets no {brief(node)}", is_certain=False)
    return replace(size, is_passed_down=bool(given) or any(one.frame is not limit.frame for one in origins))


def _is_absent(value: Ref) -> bool:
    return bool(value.path) if isinstance(value.node, Record) else value.node.text in ("None", "null", "undefined")
