"""How many items a value can hold. This is the entry point, which dispatches on the kind of expression."""

from functools import partial
from itertools import islice
from typing import cast

from msgspec.structs import replace

from ladle.check.flow.callers import MAX_CALLERS, called_back, has_more_callers, passed
from ladle.check.flow.calls import Flow, is_negative, is_no_limit
from ladle.check.flow.guards import length_guard
from ladle.check.flow.iterations import filled_size, item_size, iterations
from ladle.check.flow.loops import Loop
from ladle.check.flow.queries import last_executed, query_size
from ladle.check.flow.results import makes_chunks, part_of_result, result_size, source_size
from ladle.check.flow.size import NOTHING, Level, Size, bounded, likely, unknown, worst
from ladle.check.flow.trace import Ref, returns
from ladle.check.flow.validation import input_size
from ladle.check.flow.variables import Path, variable
from ladle.check.library import dialect_of, has_word, listed
from ladle.check.tree import (
    SELF,
    Assign,
    Attribute,
    Await,
    Call,
    Class,
    Comprehension,
    Constant,
    ForEach,
    Function,
    Items,
    Name,
    Node,
    Operation,
    Pair,
    Parameter,
    Record,
    Slice,
    Spread,
    Template,
    Yield,
    brief,
)

_MAX_STEPS = 250  # for one question
_MAX_DEPTH = 70
_MAX_CALLER_HOPS = 4


def size_of(flow: Flow, value: Node, path: Path = (), *, callers: bool = True) -> Size:
    """Return the value's size. Without `callers` a parameter's size is unknown, which saves parsing other files."""
    return _ask(flow, callers, Ref(value, path)) if flow.is_wanted(value) else NOTHING


def iterations_of(flow: Flow, loop: Loop, *, callers: bool = True) -> Size:
    ask = partial(_ask, flow, callers)
    return iterations(flow, loop, Ref(loop.node), ask) if flow.is_wanted(loop.node) else NOTHING


def _ask(flow: Flow, callers: bool, ref: Ref) -> Size:
    """Return the size, cached because several rules ask about the same loop."""
    if (ref, callers) not in flow.answers:
        flow.answers[ref, callers] = _Search(flow, callers).size(ref)
    return cast(Size, flow.answers[ref, callers])


class _Search:
    """One walk back from a value. It gives up, with an unknown size, past a fixed number of steps."""

    def __init__(self, flow: Flow, callers: bool) -> None:
        self.flow = flow
        self._steps_left, self._hops_left = _MAX_STEPS, _MAX_CALLER_HOPS if callers else 0
        self._asking: set[tuple[Node, Path, Node | None]] = set()
        self._known: dict[Ref, Size] = {}

    def size(self, ref: Ref) -> Size:
        key = (ref.node, ref.path, ref.frame.call if ref.frame else None)
        if key in self._asking:
            return NOTHING
        if ref in self._known:
            return self._known[ref]
        self._steps_left -= 1
        if self._steps_left < 0 or len(self._asking) > _MAX_DEPTH:
            return unknown(ref.node)
        self._asking.add(key)
        size = (self._part(ref) if ref.path else self._whole(ref)) or self._earlier(ref)
        if size.is_lost and isinstance(ref.node, Call) and (limit := self.flow.option(ref, listed("page_sizes"))):
            size = size if is_no_limit(limit) else size.likely(f"nothing shows that {brief(limit)} limits it")
        self._known[ref] = size
        self._asking.remove(key)
        return size

    def _whole(self, ref: Ref) -> Size | None:
        node, flow = ref.node, self.flow
        if isinstance(node, Name | Attribute) and (guard := length_guard(node)):
            return bounded(f"{brief(guard.node)} is tested first", flow.number(guard.limit))
        match node:
            case Constant(None):
                return NOTHING
            case Constant() | Template():
                return bounded("it is written out in the code")
            case Items([]) if _is_field_of_state(node):
                return unknown(node.parent or node)
            case Function() if any(call.word in ("select", "limit") for call in node.find(Call)):
                return bounded("it is a subquery")
            case Items(parts) | Record(parts):
                spreads = (part.value for part in parts if isinstance(part, Spread))
                sizes = [self.size(ref.whole(value)).loaded(value) for value in spreads]
                return worst([bounded("it is written out in the code", len(parts)), *sizes])
            case Comprehension(loops, element):
                nest = (loop for loop in loops.find(ForEach) if loop.body.contains(element))
                return worst(self._looped(ref, node, loop) for loop in nest)
            case Slice(value, low, high) if (high and not is_negative(high)) or (low and is_negative(low)):
                most = flow.number(ref.whole(high)) if high and not low else None
                return self.size(ref.whole(value)).capped(f"it is the slice {brief(node)}", most)
            case Slice(value):
                return self.size(ref.whole(value))
            case Operation(parts, "+" | "|" | "-" | "&" as operator):
                return worst(self.size(ref.whole(part)) for part in (parts if operator in "+|" else parts[:1]))
            case Await(value):
                size = self.size(ref.whole(value))
                return size.loaded(node) if size.form == "lazy" and node.module.language != "python" else size
            case Name() if statement := last_executed(node):
                return self.size(ref.whole(statement))
            case Name() if added := filled_size(flow, ref, node, self.size):
                return worst([self._earlier(ref), added])
            case Attribute():
                return query_size(flow, ref, self.size) or source_size(flow, ref, self.size)
            case Call():
                return result_size(flow, ref, node, self.size)
        return None

    def _looped(self, ref: Ref, whole: Comprehension, loop: ForEach) -> Size:
        size = self.size(ref.whole(loop.over))
        return size if whole.is_lazy and size.form == "stream" else size.loaded(loop.over)

    def _part(self, ref: Ref) -> Size | None:
        """Return the size of a field or an item of the node's value."""
        match ref.node:
            case Name():
                return item_size(ref, ref.node, self.size)
            case Await() if ref.node.module.language != "python":  # [rows] = await Promise.all([query])
                size = self._earlier(ref)
                return size.loaded(ref.node) if size.form == "lazy" else size
            case Attribute():
                return source_size(self.flow, ref, self.size)
            case Call():
                return part_of_result(self.flow, ref, ref.node, self.size)
        return None

    def _earlier(self, ref: Ref) -> Size:
        node, earlier = ref.node, self.flow.step(ref)
        if earlier is not None:
            size = worst(map(self.size, earlier))
            if isinstance(node, Name) and _is_first_value(node, size):
                return unknown(node)
            if size.is_lost and isinstance(node, Name) and _is_imported_value(node):
                return likely(f"`{node.id}` is imported, and its value was not found", node)
            if size.is_lost and not ref.path and not ref.frame:  # name what the reader sees
                return replace(size, why=unknown(node).why, origin=node)
            return size
        if isinstance(node, Parameter):
            return self._parameter(ref, node)
        if isinstance(node, Class) and not ref.path:
            return bounded("it is a constant")
        size = self._unseen(node) if isinstance(node, Call) else unknown(node)
        return replace(size, form="loaded") if ref.path else size

    def _unseen(self, call: Call) -> Size:
        """Return the size of a call whose code is not at hand: that of an abstract method, or of a library."""
        for function in (one for one in self.flow.functions(call) if not (returns(one) or one.own(Yield))):
            is_list = isinstance(call.parent, Await) or has_word("plain_type", function.text.partition("-> ")[2])
            return replace(unknown(call), is_external=True, form="loaded" if is_list else "stream")
        if not self.flow.is_external(call):
            return unknown(call)
        may_be_lazy = call.receiver and has_word("lists", call.word) and not isinstance(call.parent, Await)
        return replace(unknown(call), is_external=True, form="stream" if may_be_lazy else "loaded")

    def _parameter(self, ref: Ref, parameter: Parameter) -> Size:
        size = self._passed(ref, parameter) if self._hops_left else unknown(parameter)
        if size.is_lost and ref.path:
            size = input_size(self.flow, ref, parameter) or size
        declared = parameter.target.annotation if isinstance(parameter.target, Name) and not ref.path else ""
        if not size.is_lost:
            return size
        if has_word("queryset_type", declared):
            return replace(size, form="lazy", dialect=dialect_of("python", "Django"), is_lost=False)
        return replace(size, form="stream") if has_word("stream_type", declared) else size

    def _passed(self, ref: Ref, parameter: Parameter) -> Size:
        function, caller = parameter.routine, parameter.routine.parent
        is_callback = isinstance(caller, Call) and (not function.word or makes_chunks(caller))
        given = list(islice((called_back if is_callback else passed)(self.flow, ref), MAX_CALLERS + 1))
        self._hops_left -= 1
        size = worst(map(self.size, given))
        self._hops_left += 1
        is_bounded = bool(given) and size.level == Level.BOUNDED
        if is_bounded and (len(given) > MAX_CALLERS or has_more_callers(self.flow, function)):
            return likely(f"only some of the callers of `{function.word}` were followed", parameter)
        return size if given else unknown(parameter)


def _is_imported_value(name: Name) -> bool:
    """Return whether the name is an import that is used as a value, and not as a base class."""
    owner = name.enclosing(Class)
    return name.id in name.module.imported_as and not (owner and any(base.contains(name) for base in owner.bases))


def _is_first_value(name: Name, size: Size) -> bool:
    """Return whether the size is only that of a field's first value. A field can be set from anywhere."""
    if not name.id.startswith(SELF) or size.level != Level.BOUNDED:
        return False
    sites = (found.site for found in variable(name).bindings if isinstance(found.site, Assign))
    lists = [site for site in sites if isinstance(site.value, Items) and site.value.text.startswith("[")]
    writable = (site for site in lists if name.module.language != "python" and "readonly " not in site.text[:40])
    return size.most == 0 or any(writable) or any(site.enclosing(Function) for site in lists)


def _is_field_of_state(empty: Node) -> bool:
    """Return whether the empty list is a field of a stored object, as in `state = { items: [] }`."""
    record = empty.parent.parent if isinstance(empty.parent, Pair) else None
    return isinstance(record, Record) and isinstance(record.parent, Assign | Function)
