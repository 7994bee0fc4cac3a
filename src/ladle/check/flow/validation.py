"""The caps that a schema of a request puts on its lists."""

import re
from typing import cast

from msgspec.structs import replace

from ladle.check.flow.calls import Flow, is_called
from ladle.check.flow.size import Level, Reach, Size, bounded
from ladle.check.flow.trace import Ref
from ladle.check.flow.variables import member
from ladle.check.library import has_word, listed
from ladle.check.tree import Call, Class, Name, Node, Pair, Parameter, brief

_MAX_SCHEMAS = 24
# In class-validator, and in pydantic, where a cap inside the type may be that of each item.
_LENGTH_CAP = re.compile(r"(?s)(?:@ArrayMaxSize\(| = Field\(.*?\bmax_(?:length|items)=)(?!None)([\w.]+)")


def validated_size(flow: Flow, ref: Ref, call: Call) -> Size | None:
    """Return the size of a field of `schema.parse(input)`."""
    size = _field_size(flow, ref, [call.receiver]) if call.word in listed("validates") and call.receiver else None
    return replace(size, reach=Reach.OUTSIDE) if size and has_word("from_client", call.text[-200:]) else size


def input_size(flow: Flow, ref: Ref, parameter: Parameter) -> Size | None:
    """Return the cap on a field of a handler's input: from its class, or from a schema earlier in its route."""
    for owner, path, _ in flow.declared(parameter.target, ref.path) if isinstance(parameter.target, Name) else ():
        fields = (name.parent for name in member(cast(Class, owner), ".".join(map(str, path))) if name.parent)
        if cap := next(filter(None, (_LENGTH_CAP.search(field.text) for field in fields)), None):
            return bounded(f"its class allows `{cap[1]}` items", int(cap[1]) if cap[1].isdigit() else None)
    route = parameter.routine.enclosing(Call)
    before = [one for one in (*route.find(Pair), *route.find(Name)) if one.end <= parameter.start] if route else []
    size = _field_size(flow, ref, [one for one in before if not is_called(one)][:_MAX_SCHEMAS])
    return size if size and size.level == Level.BOUNDED else None


def _field_size(flow: Flow, ref: Ref, schemas: list[Node]) -> Size | None:
    """Return the size of the list that a schema in the style of zod declares for the field."""
    name = ref.path[-1]
    pairs = (pair for schema in schemas for found in flow.origins(ref.whole(schema)) for pair in found.node.find(Pair))
    for field in (pair for pair in pairs if pair.key == name):
        calls = [found for found in field.value.find(Call) if found.start == field.value.start]
        for cap in (found for found in calls if found.word in ("max", "length") and found.arguments):
            return bounded(f"its schema allows {brief(cap.arguments[0])} items", flow.number(cap.arguments[0]))
        if any(found.word == "array" for found in calls):
            return Size(Level.OPEN, f"the `{name}` that its schema lets in", field, table=field.key)
    return None
