"""How many bytes a whole read or a decompression can produce, and what caps it."""

from msgspec.structs import replace

from ladle.check.flow.callers import passed
from ladle.check.flow.calls import Flow, end_of_chain, is_no_limit
from ladle.check.flow.guards import LEAST_BYTES, comparisons, guard_calls, measured_values, outermost_routine
from ladle.check.flow.paths import BUNDLED, file_size
from ladle.check.flow.responses import DOWNLOAD, response_size
from ladle.check.flow.size import Level, Reach, Size, bounded, likely, unknown, worst
from ladle.check.flow.trace import Ref
from ladle.check.library import Api, catalogue, has_word, listed
from ladle.check.project.files import in_browser, is_script
from ladle.check.tree import Assign, Attribute, Await, Call, Class, Exit, Function, Name, Node, Pair, Parameter, brief

_REQUEST_BODY, _UPLOAD = "the request's body", "the size of the file that a user picks"


def read_size(flow: Flow, node: Node, api: Api) -> Size | None:
    """Return the size of the read, or None if the call is not a read, such as `.text()` on an element."""
    subject = flow.subject(node, api)
    if limit := flow.limit(node, api):
        size: Size | None = bounded(f"it is capped by {brief(limit.parent or limit)}")
    elif api.kind == "capped":
        size = bounded("the framework caps request bodies by default")
    elif api.kind == "request":
        size = _request(flow, node, api)
    elif api.kind == "object":
        is_part = any(pair.key == "Range" for pair in node.routine.find(Pair))
        size = bounded("only a range is fetched") if is_part else Size(Level.UNBOUNDED, "the stored object's size")
    elif api.kind == "output":
        is_given_data = bool((subject or node).find(Name))
        size = Size(Level.UNKNOWN if is_given_data else Level.LIKELY, "nothing caps what the process prints")
    elif not subject or any(pair.value.text.strip("'\"") == "stream" for pair in node.find(Pair)):
        return None
    elif api.keyword == "url":
        size = response_size(flow, node, api.kind, Ref(node), subject)
    else:
        size = _body(flow, node, api, subject)
    if size and size.level != Level.BOUNDED and subject and (guard := _guard(flow, node, subject, size)):
        size = bounded(f"{brief(guard)} comes first")
    elif size and (size.is_lost or size.why == _UPLOAD) and subject and (test := _test_nearby(flow, node, subject)):
        size = size.likely(f"nothing shows that {brief(test)} caps it")
    origin = node.module.body if api.library == "Flask" else node  # one setting caps them all: they share a cause
    return replace(size, origin=origin, unit="bytes") if size else None


def _request(flow: Flow, node: Node, api: Api) -> Size:
    if api.library == "Flask" and (size := _flask_cap(flow, node)):
        return size
    if b"bodyLimit(" in node.module.source or any(call.word == "diskStorage" for call in node.find(Call)):
        return bounded("middleware caps the request's body")
    return Size(Level.UNBOUNDED, _REQUEST_BODY, reach=Reach.OUTSIDE)


def _flask_cap(flow: Flow, read: Node) -> Size | None:
    """Return the cap that the view or the app's config sets. A bare constant of that name may never be loaded."""
    sites = (site for site in read.routine.find(Assign) if site.target.word == "max_content_length")
    if any(site.value and not is_no_limit(site.value) for site in sites):
        return bounded("the view sets `max_content_length`")
    for path, is_in_config in flow.project.flask_caps:
        why = f"{path} sets MAX_CONTENT_LENGTH"
        return bounded(why) if is_in_config else likely(f"{why}, but nothing shows that the app loads it")
    return None


def _body(flow: Flow, node: Node, api: Api, subject: Node) -> Size | None:
    sizes = [size for ref in flow.origins(subject) if (size := _from(flow, node, api, subject, ref))]
    return worst(sizes) if sizes else None


def _from(flow: Flow, node: Node, api: Api, subject: Node, ref: Ref) -> Size | None:
    origin = ref.node
    if isinstance(origin, Call) and (flow.is_trusted(origin) or flow.api("bounded", origin)):
        return bounded(f"{brief(origin.callee)} is a bounded helper")
    if api.argument is not None and flow.api("read", origin):  # it parses what another read has loaded
        return None
    if api.kind == "file":
        return file_size(flow, Ref(subject))
    bodies = catalogue(node.module.language, "body").entries
    source = next((body for body in bodies if flow.has_alias(body, subject)), None)
    opener = origin if isinstance(origin, Call) else None
    match source.kind if source else "":
        case "memory" if not (opener and opener.word == "slice" and len(opener.arguments) < 2):  # to the end
            return bounded("it is a slice, or is in memory already")
        case "part":
            return bounded("it is a part of a form that was read earlier")
        case "request":
            return _request(flow, node, api)
        case "upload":
            return _upload(flow, ref)
        case "file" if source:
            path = flow.subject(opener, source) if opener and flow.has_alias(source, opener) else None
            return file_size(flow, ref.whole(path) if path else Ref(subject))
        case "response" if source:
            return response_size(flow, node, api.kind, ref, flow.subject(opener, source) if opener else None)
    is_fetched = opener and (ref.frame or has_word("fetches_url", opener.word)) and _is_response(node)
    if is_fetched or has_word("response", subject.word):
        return response_size(flow, node, api.kind, ref, opener.argument(0) if opener else None)
    if api.library == "Node streams":
        return Size(Level.UNBOUNDED, f"what {brief(subject)} sends", is_certain=False)
    is_unawaited = node.word in ("bytes", "buffer", "blob") and not isinstance(node.parent, Await)
    if api.kind != "binary" or api.is_property or is_unawaited:
        return None
    is_blob = node.module.language != "python" and (not _is_response(node) or "blob" in subject.word.lower())
    is_in_memory = is_blob or node.word == "safe_load"  # which also takes text
    return unknown(subject).likely(f"{brief(subject)} may be in memory already") if is_in_memory else unknown(subject)


def _is_response(node: Node) -> bool:
    """Return whether the call's result is awaited or returned, as that of a fetch body's method is."""
    return node.module.language != "python" and isinstance(end_of_chain(node).parent, Await | Exit | Function)


def _upload(flow: Flow, ref: Ref) -> Size:
    """Return an upload's size. A browser reads a File from disk; a JavaScript server has it in memory already."""
    size = Size(Level.UNBOUNDED, _UPLOAD, reach=Reach.OUTSIDE)
    if ref.node.module.language == "python" or in_browser(ref.node.module):
        return size
    callers = [given.node.module for given in passed(flow, ref)]
    if any(map(in_browser, callers)) or (not callers and isinstance(ref.node, Parameter)):
        return size
    return size.likely("nothing here caps the file, which may be a part of a form that was read earlier")


def _guard(flow: Flow, node: Node, subject: Node, size: Size) -> Node | None:
    """Return an earlier check of the size. For a request or a download, a header is only a claim and does not count."""
    if size.why in (_REQUEST_BODY, DOWNLOAD):
        return next((call for call in guard_calls(node, subject) if flow.is_trusted(call)), None)
    names = flow.names_behind(subject)
    for test in comparisons(outermost_routine(node)):
        if test.protects(node) and _tests_bytes(flow, test.measured, test.limit):
            measures = measured_values(test.measured) or [test.measured]
            if any(names & flow.names_behind(measure) for measure in measures):
                return test.node
    return next((call for call in guard_calls(node, subject) if _refuses_large(flow, call)), None)


def _test_nearby(flow: Flow, read: Node, upload: Node) -> Node | None:
    """Return a refusal of large files in a validator of the read's class, or in a caller or what that calls."""
    owner = read.enclosing(Class)
    codes: list[Node] = [one for one in owner.find(Function) if has_word("validator", one.word)] if owner else []
    for given in (given for ref in flow.origins(upload) for given in passed(flow, ref)):
        codes += flow.nearby(given.node.routine, 1)
    tests = (test for code in codes if not code.contains(read) for test in comparisons(code))
    return next((test.node for test in tests if test.stops and _is_byte_count(flow, test.measured)), None)


def _tests_bytes(flow: Flow, measured: Node, limit: Node) -> bool:
    """Return whether the test is of a size that a library reports, or of a length against a large number."""
    is_long = (flow.number(limit) or 0) >= LEAST_BYTES
    return _is_byte_count(flow, measured) or (is_long and bool(measured_values(measured)))


def _is_byte_count(flow: Flow, value: Node) -> bool:
    names = (ref.path[-1] if ref.path else ref.node.word for ref in flow.origins(value))
    return not listed("byte_counts").isdisjoint(names) or (isinstance(value, Attribute) and value.name == "size")


def _refuses_large(flow: Flow, call: Call) -> bool:
    """Return whether the callee, or one that it calls, gives up when a number of bytes passes a limit."""
    is_given_a_size = any(_is_byte_count(flow, given) for given in call.arguments)
    tests = (test for code in flow.nearby(call, 2) for test in comparisons(code) if test.stops)
    return flow.is_trusted(call) or any(
        is_given_a_size or _tests_bytes(flow, test.measured, test.limit) for test in tests
    )


def expansion_size(flow: Flow, call: Call, api: Api) -> Size | None:
    subject = flow.subject(call, api)
    if subject is None:  # a new, empty document
        return None
    if limit := flow.limit(call, api):
        return bounded(f"it is opened with {brief(limit.parent or limit)}")
    guards = list(guard_calls(call, subject))
    if trusted := next(filter(flow.is_trusted, guards), None):
        return bounded(f"{brief(trusted)} comes first")
    if api.kind != "entry" and file_size(flow, Ref(subject)) is BUNDLED:
        return BUNDLED
    size = Size(Level.UNBOUNDED, "the expanded size, which a small input can make huge", call, reach=Reach.OUTSIDE)
    tests = (guard for guard in guards if any(_declared_size_test(code) for code in flow.nearby(guard, 3)))
    if test := _declared_size_test(outermost_routine(call), before=call) or next(tests, None):
        # Python's zipfile, too, inflates an entry before it cuts the result to the declared size.
        return size.likely(f"{brief(test)} tests a declared size, which is only a claim")
    return replace(size, is_certain=not is_script(call.module))


def _declared_size_test(code: Node, before: Node | None = None) -> Node | None:
    """Return the first comparison that follows a read of an entry's declared size."""
    reads = [field for field in code.find(Attribute) if field.name in listed("declared_sizes")]
    tests = (test.node for test in comparisons(code) if reads and test.decision and reads[0].start < test.node.end)
    return next((test for test in tests if before is None or test.end <= before.start), None)
