"""Calls that leave the file: of the project's helpers, and of external code such as a vendor's client."""

import sys
from collections.abc import Iterator
from itertools import islice

from ladle.check.flow.calls import Flow, end_of_chain, is_statement, per_file
from ladle.check.flow.guards import comparisons
from ladle.check.flow.size import Level, Size, unknown
from ladle.check.flow.variables import assigned_to, later_uses
from ladle.check.library import dialects, has_word, listed, query_methods
from ladle.check.project.files import in_browser
from ladle.check.tree import Assign, Await, Call, Comprehension, Exit, ForEach, Function, Module, Name, While

_MAX_ALIASES = 8


def is_external(flow: Flow, call: Call) -> bool:
    """Return whether the call may reach outside the process. In JavaScript, only an awaited call can."""
    if call.module.language != "python":
        holder = end_of_chain(call).parent if has_word("builds_query", call.word) else call.parent
        is_awaited = isinstance(holder, Await) or (isinstance(holder, ForEach) and holder.is_async)
        return is_awaited and not flow.callees(call)
    if call.word in listed("in_memory") or call.word[:1].isupper() or flow.callees(call):
        return False
    packages = {alias.partition(".")[0] for alias in islice(flow.aliases(call), _MAX_ALIASES)}
    return not packages & sys.stdlib_module_names & set(call.module.imported_as.values())


def unknown_sources(flow: Flow, module: Module) -> Iterator[tuple[Call, Size]]:
    """Yield the external calls that fetch content or a listing, judged by their verb or by a buffer that they fill."""
    for word in module.calls:
        is_download = has_word("downloads", word)
        is_query = word == "fetchall" if module.language == "python" else has_word("builds_query", word)
        for call in module.calls[word] if is_download or is_query or has_word("lists", word) else ():
            is_used = call.receiver and not is_statement(end_of_chain(call))
            if is_used and not _fetches_a_page(call) and _is_unknown(flow, call):
                yield call, unknown(call) if is_download else unknown(call).likely("nothing shows how much it gives")
    for buffer in module.calls.get("BytesIO", ()):
        for use in (use for name in assigned_to(buffer) for use in later_uses(name)) if not buffer.arguments else ():
            filler = use.enclosing(Call)
            is_counted = any(test.stops and test.node.enclosing(While) for test in comparisons(use.routine))
            if filler and has_word("fills", filler.word) and not flow.callees(filler) and not is_counted:
                yield filler, Size(Level.UNBOUNDED, "the size of the download", filler, is_certain=False)


def _fetches_a_page(call: Call) -> bool:
    """Return whether a loop feeds a part of the call's result into its next call."""
    loop, results = call.enclosing(While), {name.id for name in assigned_to(call)}
    sites = (site for site in (loop.find(Assign) if loop else ()) if site.value and not site.contains(call))
    fed = {site.target.word for site in sites if any(name.id in results for name in site.find(Name))}
    return any(name.word in fed for name in call.find(Name))


def _is_unknown(flow: Flow, call: Call) -> bool:
    is_listed = flow.api("read", call) or flow.api("stream", call) or flow.match(dialects(call.module.language), call)
    return not (is_listed or flow.is_trusted(call)) and is_external(flow, call)


@per_file
def helper_calls(flow: Flow, module: Module) -> list[tuple[Call, Function]]:
    """Return the calls of functions in other files. In JavaScript, only an awaited call can load anything."""
    if module.language == "python":
        calls = [call for call in module.all(Call) if _may_be_own(call)]
    else:
        calls = [] if in_browser(module) else [one.value for one in module.all(Await) if isinstance(one.value, Call)]
    found = ((call, function) for call in calls if flow.is_wanted(call) for function in flow.functions(call)[:1])
    return [(call, function) for call, function in found if function.module is not module]


def _may_be_own(call: Call) -> bool:
    """Return whether the call may be of a helper that loads data. This spares most of the slow callee lookups."""
    callee, word, holder = call.callee, call.word, call.parent
    is_local = isinstance(callee, Name) and callee.id == word and word not in call.module.imported_as
    if is_local or word[:1].isupper() or word in query_methods("python") or word in listed("keeps"):
        return False
    is_kept = isinstance(holder, Assign | Await | Exit | ForEach) or bool(holder and holder.word in listed("wraps"))
    return (is_kept or isinstance(call.argument(0), Comprehension)) and call.enclosing(Function) is not None
