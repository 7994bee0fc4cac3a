"""How large an HTTP response can be."""

import re
from fnmatch import fnmatchcase

from ladle.check.flow.callers import passed
from ladle.check.flow.calls import HOLE, Flow, is_no_limit
from ladle.check.flow.guards import comparisons, measured_values
from ladle.check.flow.size import Level, Reach, Size, bounded, likely
from ladle.check.flow.trace import Ref
from ladle.check.flow.variables import assigned_to, last_statement, later_uses, variable
from ladle.check.library import has_word, listed
from ladle.check.tree import Assign, Block, Call, Exit, If, Name, Node, Pair, Parameter, Try, brief

DOWNLOAD = "the size of the download"
_HOST = re.compile(rf"[a-z]+://([^/?#]*[^/?#{HOLE}])")
_FAILED = re.compile(
    r"(!|not )\s*\(?[\w.?]+\.(ok|is_success)\b|\.status(_code|Code)?\s*(!==?\s*20|>=?\s*[34]|===?\s*[45])"
)


def response_size(flow: Flow, node: Node, form: str, ref: Ref, address: Node | None) -> Size:
    calls = [ref.node] if isinstance(ref.node, Call) else []
    frame = ref.frame
    while frame:
        calls.append(frame.call)
        frame = frame.outer
    if address and not flow.text(ref.whole(address)).strip(HOLE) and ref.frame and ref.frame.depth:
        address, ref = calls[-1].argument(0) or address, Ref(calls[-1])
    url = flow.text(ref.whole(address)) if address else HOLE
    host = found[1] if (found := _HOST.match(url)) else ""
    if any(fnmatchcase(host, capped) for capped in flow.project.settings.capped_hosts):
        return bounded(f"{host} is a capped host")
    if node.word == "content" and _is_parsed_as_json(node):
        form = "json"
    if _is_error_body(node):
        return bounded("it is the body of an error reply")
    is_chosen = url == HOLE and address is not None and _is_chosen_by_user(flow, ref.whole(address))
    is_json = form == "json" or (form == "text" and _is_parsed_as_json(node))
    if is_json and (url.strip(HOLE) or address is None):  # not if the whole URL is left to a caller
        return bounded("it is one structured reply of an API")
    for call in calls:
        if cap := byte_cap(flow, call):
            return bounded(cap)
    if url.startswith(("data:", "blob:")) or (url.startswith("/") and HOLE not in url):
        return bounded("it is an asset of the application")
    is_answer = node.word == "content" and any(call.word in ("post", "put", "patch", "delete") for call in calls)
    if (form == "binary" and not is_answer) or is_chosen:
        return Size(Level.UNBOUNDED, DOWNLOAD, reach=Reach.OUTSIDE if is_chosen else Reach.STORED)
    return likely(f"nothing caps the reply that {host or 'the server'} sends".replace(HOLE, "…"))


def _is_chosen_by_user(flow: Flow, address: Ref) -> bool:
    if has_word("user_url", address.node.word):
        return True
    for node, path, _ in flow.origins(address):
        fields, owner = ".".join(map(str, path)), node.routine.word if isinstance(node, Parameter) else ""
        is_named_so = has_word("user_url", f"{node.word} {fields} {owner}")
        if is_named_so or has_word("request_input", f"{node.text[:80]}.{fields}"):
            return True
    return False


def byte_cap(flow: Flow, call: Call) -> str | None:
    """Describe the cap: a library's option, or a limit that the project's own wrapper counts the bytes against."""
    if flow.is_trusted(call):
        return f"{brief(call.callee)} is a bounded helper"
    wrappers = [code for code in flow.nearby(call, 3) if code is not call]
    tests = (test for code in wrappers for test in comparisons(code) if test.stops and _is_running_total(test.measured))
    limits = [ref for test in tests for ref in flow.origins(test.limit)]
    given = (one for ref in limits for one in passed(flow, ref, here_only=True) if one.node.routine in wrappers)
    limits += [ref for one in given for ref in flow.origins(one)]
    enforced = {"size", "Range", *(ref.path[-1] for ref in limits if ref.path)}
    enforced.update(ref.node.target.word for ref in limits if isinstance(ref.node, Parameter))
    if pair := next((one for one in flow.options(call) if one.key in enforced and not is_no_limit(one.value)), None):
        return f"it is fetched with {brief(pair)}"
    passed_on = [pair.value for code in wrappers for pair in code.find(Pair) if limits and pair.key in enforced]
    has_default = any(map(flow.number, [*limits, *(ref for value in passed_on for ref in flow.origins(value))]))
    return f"{brief(call.callee)} counts the bytes against a default cap" if has_default else None


def _is_running_total(value: Node) -> bool:
    sites = (use.parent for name in value.find(Name) for use in variable(name).uses)
    sums = (site.value for site in sites if isinstance(site, Assign) and site.operator == "+=")
    return any(added and measured_values(added) for added in sums)


def _is_error_body(node: Node) -> bool:
    for outer in node.ancestors():
        if isinstance(outer, If) and outer.then.contains(node) and _FAILED.search(outer.test.text):
            return True
        if isinstance(outer, If) and outer.otherwise and outer.otherwise.contains(node) and outer.test.word == "ok":
            return True
        is_handler = isinstance(outer.parent, Try) and outer in outer.parent.handlers
        if (is_handler and not any(assigned_to(node))) or (isinstance(outer, Exit) and outer.how == "raise"):
            return True
        is_branch = isinstance(outer, Block) and isinstance(outer.parent, If)
        if is_branch and isinstance(last := last_statement(outer), Exit) and last.how == "raise":
            return True
    return False


def _is_parsed_as_json(node: Node) -> bool:
    places = [node, *(use for name in assigned_to(node) for use in later_uses(name))]
    calls = filter(None, (place.enclosing(Call) for place in places))
    return any(listed("json_parsers") & {call.word, call.callee.text} for call in calls)
