"""Review one file with every rule."""

from collections.abc import Set

from msgspec.structs import replace

from ladle.check.flow.calls import Flow
from ladle.check.observations import Observation, observe
from ladle.check.project import Project, Unreadable
from ladle.check.rules import RULES, unjudged_source
from ladle.check.rules.rule import Rule, Site
from ladle.check.suppression import apply_comments
from ladle.check.tree import Function, Module

UNREAD = "unread-file"
_MAX_HELPER_DEPTH = 3


class Reviewer:
    """`lists_unjudged` asks for unjudged sources even in a file whose verdict other findings or risks have settled."""

    def __init__(self, project: Project, *, lists_unjudged: bool = False) -> None:
        self.project, self.flow, self._lists_unjudged = project, Flow(project), lists_unjudged
        self._rules = [rule for rule in RULES.values() if rule is not unjudged_source.RULE]

    def review(self, path: str, about: Set[str] | None = None) -> list[Observation]:
        """Review the file. With `about`, review only those functions and the ones that exchange values with them."""
        self.project.trim()
        try:
            module = self.project.module(path)
            self.flow.begin(() if about is None else _unrelated(module, about))
            found = self._observe(module, self._rules)
            judged = {one.line for one in found}
            if self._lists_unjudged or all(one.status == "bounded" for one in found):
                found += [one for one in self._observe(module, [unjudged_source.RULE]) if one.line not in judged]
        except Unreadable as error:
            return [_unread(path, 1, f"The file was not reviewed: {error}.")]
        except RecursionError:
            return [_unread(path, 1, "The file was not reviewed: it is nested too deeply.")]
        except Exception as error:  # one odd file must not cost the review of all the others
            return [_unread(path, 1, f"The file was not reviewed: ladle failed on it ({error!r}). Please report this.")]
        finally:
            self.flow.begin()
        if line := module.broken_line:
            found.append(_unread(path, line, "The file cannot be parsed here, so only the rest of it was reviewed."))
        return sorted(found, key=lambda one: (one.line, one.kind))

    def _observe(self, module: Module, rules: list[Rule]) -> list[Observation]:
        enabled = (rule for rule in rules if rule.id not in self.project.settings.disable)
        sites = ((rule, site) for rule in enabled for site in rule.check(self.flow, module))
        wanted = (pair for pair in sites if self.flow.is_wanted(pair[1].node) and not _is_suppressed_in_helper(*pair))
        return apply_comments(module, _distinct([observe(rule, site) for rule, site in wanted]))


def _is_suppressed_in_helper(rule: Rule, site: Site) -> bool:
    """Return whether a comment in the helper suppresses the finding, which then holds for its calls too."""
    size = site.size
    places = filter(None, (size.origin, size.loaded_at)) if site.is_in_helper else ()
    reported = (apply_comments(place.module, [observe(rule, replace(site, node=place))]) for place in places)
    return any(one.status == "bounded" for (one,) in reported)


def _unrelated(module: Module, names: Set[str]) -> list[Function]:
    functions = [function for function in module.all(Function) if not function.enclosing(Function)]
    mentions = {function: function.words() for function in functions}
    callers, callees = set(names), set(names)
    for _ in range(_MAX_HELPER_DEPTH):
        callers |= {function.word for function in functions if mentions[function] & callers}
        callees |= {word for function in functions if function.word in callees for word in mentions[function]}
    callees |= {word for function in functions if mentions[function] & names for word in mentions[function]}
    return [function for function in functions if function.word not in callers | callees]


def _unread(path: str, line: int, message: str) -> Observation:
    return Observation("residual", UNREAD, path, line, line, message, fingerprint=UNREAD)


def _distinct(found: list[Observation]) -> list[Observation]:
    """Return the worst observation for each line and rule, without those that a more exact rule has reported."""
    order = ("bounded", "residual", "finding")
    worst = {(one.kind, one.line): one for one in sorted(found, key=lambda one: order.index(one.status))}
    for exact in [one for one in worst.values() if RULES[one.kind].replaces]:
        for key, other in list(worst.items()):
            is_same_fault = other.kind in RULES[exact.kind].replaces and other.line <= exact.line <= other.end_line
            if is_same_fault and order.index(exact.status) >= order.index(other.status):
                del worst[key]
    return list(worst.values())
