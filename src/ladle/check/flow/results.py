"""The size of a call's result: a query, an input, a slice, a transformation, or the project's own helper."""

from msgspec.structs import replace

from ladle.check.flow.calls import Flow, is_negative, is_no_limit
from ladle.check.flow.guards import comparisons, measured_values
from ladle.check.flow.iterations import iterations
from ladle.check.flow.loops import is_short_deque, loops_around
from ladle.check.flow.paths import file_size
from ladle.check.flow.queries import query_size
from ladle.check.flow.reads import read_size
from ladle.check.flow.size import Level, Reach, Size, SizeOf, bounded, likely, unknown, worst
from ladle.check.flow.trace import Ref, returns
from ladle.check.flow.validation import validated_size
from ladle.check.flow.variables import ITEM
from ladle.check.library import Api, has_word, listed
from ladle.check.tree import Call, Constant, Function, Keywords, Name, Slice, Spread, Yield, brief


def result_size(flow: Flow, ref: Ref, call: Call, size_of: SizeOf) -> Size | None:
    """Return the size, or None for an unknown call and for a plain helper, which the tracer follows."""
    if flow.is_trusted(call):
        return bounded(f"{brief(call.callee)} is a bounded helper")
    size = query_size(flow, ref, size_of) or source_size(flow, ref, size_of) or _cut(flow, ref, call, size_of)
    if size:
        return size
    if makes_chunks(call) and call.arguments and (whole := size_of(ref.whole(call.arguments[0]))).level >= Level.OPEN:
        whole = whole if whole.form == "loaded" else replace(whole, form="stream", dialect=None)
        return whole.in_chunks() if _cuts_chunks(flow, call) else whole
    is_transform = is_named(call, "wraps") or (call.receiver and call.word in listed("keeps"))
    for target in flow.callees(call) if not is_transform or call.receiver is None else ():
        if isinstance(target, Function) and _is_generator(target) and (inside := ref.entering(call, target)):
            return _generated(flow, inside, target, size_of)
        is_chained = isinstance(target, Function) and any(value.text == "this" for value in returns(target))
        return _unknown_call(ref, call, size_of) if is_chained else None
    return _transformed(ref, call, size_of) if is_transform else _unknown_call(ref, call, size_of)


def _cut(flow: Flow, ref: Ref, call: Call, size_of: SizeOf) -> Size | None:
    match call.word, call.arguments:
        case "range", [stop] | [_, stop, *_]:
            if counted := measured_values(stop):
                return replace(size_of(ref.whole(counted[0])), form="loaded", dialect=None, loaded_at=None)
            if most := flow.number(ref.whole(stop)):
                return bounded(f"it counts to {brief(stop)}", most)
            return None
        case "islice", [_, stop] | [_, _, stop, *_] if stop.text == "None":
            return size_of(ref.whole(call.arguments[0]))
        case "deque", _:
            is_cut = is_short_deque(flow, call)
        case "slice" | "splice" | "subarray" | "substring", [_, end]:
            is_cut = not is_negative(end)
        case "limit" | "read", [count] if call.receiver and (call.word == "limit" or flow.number(count)):
            is_cut = not is_no_limit(count)
        case "slice", [start]:
            is_cut = is_negative(start)
        case _:
            is_endless = any(is_negative(one) or (is_no_limit(one) and one.text != "0") for one in call.arguments[-1:])
            is_cut = flow.api("bounded", call) is not None and not is_endless
    most = flow.number(ref.whole(call.arguments[-1])) if is_cut and call.arguments else None
    return bounded(f"it is cut by {brief(call)}", most) if is_cut else None


def _transformed(ref: Ref, call: Call, size_of: SizeOf) -> Size:
    given = [part for part in call.arguments if not isinstance(part, Function | Keywords)]
    if not is_named(call, "wraps") and call.receiver:
        given = [call.receiver, *(given if call.word in ("concat", "union") else ())]
    elif call.word not in ("chain", "zip"):
        given = given[-1:] if call.word in ("cast", "map", "filter") else given[:1]
    size = worst(size_of(ref.whole(part)) for part in given)
    return size.loaded(call) if is_named(call, "collects") else size


def _is_generator(function: Function) -> bool:
    return bool(function.own(Yield)) and not any("contextmanager" in one.word for one in function.decorators)


def _generated(flow: Flow, inside: Ref, generator: Function, size_of: SizeOf) -> Size:
    yields = generator.own(Yield)
    delegated = [one.value.value for one in yields if isinstance(one.value, Spread)]
    loops = [loop for one in yields for loop in loops_around(one)]
    sizes = [iterations(flow, loop, inside, size_of) for loop in loops]
    size = worst([*sizes, *(size_of(inside.whole(value)) for value in delegated)])
    if size.unit == "bytes" and (stage := next((value for value in delegated if any(loops_around(value))), None)):
        size = size.likely(f"the stream passes through {brief(stage)}, which may or may not cap it")
    has_no_end = size.is_lost and any(loop.over is None for loop in loops)
    return replace(size, form="stream", dialect=None) if size.form != "loaded" or has_no_end else size


def _unknown_call(ref: Ref, call: Call, size_of: SizeOf) -> Size | None:
    owner, given = call.receiver, call.argument(0)
    if call.word == "get" and owner and isinstance(given, Constant):
        return size_of(ref.to(owner, str(given.value)))
    may_be_query = owner and (call.module.language == "python" or isinstance(owner, Call))
    if owner and may_be_query and (query := size_of(ref.whole(owner))).form == "lazy":
        return replace(query, is_certain=False)
    if given and has_word("wraps_iterable", call.word):  # a progress bar, say
        return size_of(ref.whole(given))
    return None


def part_of_result(flow: Flow, ref: Ref, call: Call, size_of: SizeOf) -> Size | None:
    """Return the size of a field or an item of a call's result."""
    path, owner, given = ref.path, call.receiver, call.argument(0)
    if flow.is_trusted(call) or flow.api("bounded", call):
        return bounded(f"{brief(call.callee)} is a bounded helper")
    if path[0] == ITEM and (((api := flow.api("stream", call)) and api.kind == "pages") or _cuts_chunks(flow, call)):
        return bounded(f"it is one chunk from {brief(call.callee)}")
    if path[0] == ITEM and makes_chunks(call) and any(map(flow.number, call.arguments[1:2])):
        return likely(f"nothing shows how large a chunk from {brief(call.callee)} is")
    if size := validated_size(flow, ref, call) or source_size(flow, ref, size_of):
        return size
    if path in (("rows",), (0,)) and (rows := query_size(flow, ref.whole(call), size_of)):  # pg, mysql2, findAndCount
        return rows.loaded(call) if rows.dialect and (rows.dialect.kind == "sql" or "Count" in call.word) else None
    if call.word in ("entries", "enumerate", "items") and path[:2] == (ITEM, 1) and (pairs := given or owner):
        return size_of(Ref(pairs, (ITEM, *path[2:]), ref.frame))
    if call.word == "map" and owner:
        values = returns(given) if isinstance(given, Function) and path[0] == ITEM else []
        return worst(size_of(Ref(value, path[1:], ref.frame)) for value in values) if values else None
    if is_named(call, "wraps") and given:
        return size_of(ref.to(given))
    return size_of(ref.to(owner)) if owner and call.word in listed("keeps") else None


def is_named(call: Call, group: str) -> bool:
    """Return whether the call is one of a group of plain functions in words.toml."""
    owner = call.receiver
    if owner is None or (isinstance(owner, Name) and owner.id in listed("namespaces")):
        return call.word in listed(group) or call.callee.text in listed(group)
    return False


def makes_chunks(call: Call) -> bool:
    return has_word("chunks", call.word) and not has_word("acts", call.word)


def _cuts_chunks(flow: Flow, call: Call) -> bool:
    """Return whether the call is a library's chunker, or one of the project's own that slices or counts."""
    own = flow.functions(call) if makes_chunks(call) else []
    cuts = (code.find(Slice) or any(one.word in listed("cuts") for one in code.find(Call)) for code in own)
    return flow.api("chunks", call) is not None or any(cuts) or any(next(comparisons(code), None) for code in own)


def source_size(flow: Flow, ref: Ref, size_of: SizeOf) -> Size | None:
    node = ref.node
    if not ref.path and isinstance(node, Call) and (stream := flow.api("stream", node)):
        return replace(_streamed(flow, ref, node, stream, size_of), origin=node, form="stream", unit=stream.kind)
    read = flow.api("read", node)
    size = read_size(flow, node, read) if read and read.kind != "capped" else None
    if size and (size.level == Level.BOUNDED or ref.path in ((), ("data",), ("Body",))):
        return size
    if (size and size.reach == Reach.OUTSIDE) or flow.api("input", node):
        if ref.frame:  # a helper that parses requests is likely to validate them
            return unknown(node)
        return Size(Level.OPEN, "what the client sends", node, reach=Reach.OUTSIDE, is_certain=False)
    return None


def _streamed(flow: Flow, ref: Ref, call: Call, api: Api, size_of: SizeOf) -> Size:
    if limit := flow.limit(call, api) or flow.limit(call.receiver or call, api):
        return bounded(f"it is capped by {brief(limit)}")
    size = Size(Level.UNBOUNDED, f"the {api.kind} of {brief(call)}")
    if call.word == "open" and (path := flow.subject(call, api) or call.receiver):
        file = file_size(flow, ref.whole(path))
        return replace(size, is_certain=file.is_certain) if file.level == Level.UNBOUNDED else file
    if api.argument is not None and (given := call.argument(api.argument)):  # a parser of lines
        lines = size_of(ref.whole(given))
        if lines.form == "stream" or lines.level == Level.BOUNDED:
            return lines
        is_in_memory = any(found.node.word in ("StringIO", "splitlines", "split") for found in flow.origins(given))
        return bounded("its text is in memory already") if is_in_memory else replace(size, is_certain=False)
    return size
