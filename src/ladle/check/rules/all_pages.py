from collections.abc import Iterator

from ladle.check.flow.accumulation import accumulations, collected_streams
from ladle.check.flow.calls import Flow
from ladle.check.flow.iterations import next_page_call
from ladle.check.flow.size import Level, Size, bounded
from ladle.check.rules.rule import Rule, Site
from ladle.check.tree import Module, While, brief


def check(flow: Flow, module: Module) -> Iterator[Site]:
    reported = set()
    for found in accumulations(flow, module):
        node, target = found.loop.node, found.growth.target
        is_capped_paging = found.size.level == Level.BOUNDED and isinstance(node, While) and next_page_call(node)
        is_paged = (found.size.unit == "pages" and found.size.form == "stream") or is_capped_paging
        if is_paged and node not in reported:
            reported.add(node)
            yield Site(found.growth.node, f"{brief(target)} gains from every page", found.size)
    for call, size in collected_streams(flow, module):
        if size.unit == "pages":
            yield Site(call, f"{brief(call)} keeps every page", size)
    for call, api in flow.calls("all_pages", module):
        size = Size(Level.UNBOUNDED, "the number of pages")
        limit = flow.limit(call, api) or flow.limit(call.receiver or call, api)
        yield Site(call, f"{brief(call)} keeps every page", bounded(f"{brief(limit)} ends it") if limit else size)


RULE = Rule(
    "all-pages",
    title="Every page kept",
    source="paged listing",
    consequence="Paging saves nothing: the whole listing is in memory before work begins.",
    fix="Handle each page as it comes, or stop at a budget of pages, items and bytes and say that it was met.",
    check=check,
    replaces=("unbounded-accumulator",),
)
