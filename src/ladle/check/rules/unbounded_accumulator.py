from collections.abc import Iterator

from ladle.check.flow.accumulation import Accumulation, accumulations, collected_streams, does_work
from ladle.check.flow.calls import Flow, is_called
from ladle.check.flow.loops import loops_around
from ladle.check.flow.size import Level, Reach
from ladle.check.library import has_word
from ladle.check.rules.rule import Rule, Site
from ladle.check.tree import Attribute, Module, brief


def check(flow: Flow, module: Module) -> Iterator[Site]:
    reported = set()
    for found in accumulations(flow, module):
        size, growth = found.size, found.growth
        if found.loop.node in reported or not (size.form == "stream" or _keeps_outcomes(found)):
            continue
        if size.unit == "bytes" and (growth.key or not _keeps_the_piece(found)):
            size = size.likely(f"nothing shows how much of {size.why} is kept")
        elif growth.key and not has_word("per_entity", growth.key.text):
            size = size.unproven(f"nothing shows how many values {brief(growth.key)} can have")
        if size.level > Level.LIKELY:
            reported.add(found.loop.node)
        yield Site(growth.node, f"{brief(growth.target)} gains an item on every iteration", size)
    for place, size in collected_streams(flow, module):
        yield Site(place, f"{brief(place)} keeps every item", size)


def _keeps_the_piece(found: Accumulation) -> bool:
    """Return whether the bytes themselves are kept, and not a field of an event that was parsed from them."""
    added = found.growth.added
    fields = [one for one in added.find(Attribute) if not is_called(one) and one.name != "value"] if added else []
    return not fields and not any(loop.over and loop != found.loop for loop in loops_around(found.growth.node))


def _keeps_outcomes(found: Accumulation) -> bool:
    """Return whether the outcome of work on each row is kept. Only transforming loaded rows is no new fault."""
    return found.size.level == Level.UNBOUNDED and found.size.reach != Reach.PARENT and does_work(found.loop)


RULE = Rule(
    "unbounded-accumulator",
    title="Collection with no ceiling",
    source="collection",
    consequence="The input is taken piece by piece, but all of it ends up in memory.",
    fix="Write each piece out or keep a count; or keep a running total, and stop at a cap.",
    check=check,
)
