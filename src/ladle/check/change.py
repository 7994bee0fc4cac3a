"""Review a change: what it touches, and what it makes worse elsewhere."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from itertools import islice
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from ladle.check.flow.callers import calling_files
from ladle.check.flow.calls import Flow
from ladle.check.flow.measure import size_of
from ladle.check.flow.size import Level, Size
from ladle.check.flow.trace import returns
from ladle.check.library import has_word
from ladle.check.observations import Observation, observe
from ladle.check.project import Project, Unreadable
from ladle.check.project.files import SUFFIXES, GitError, git, git_paths, is_test
from ladle.check.project.schema import Schema
from ladle.check.reviewer import UNREAD, Reviewer
from ladle.check.rules import removed_bound
from ladle.check.rules.rule import Site
from ladle.check.suppression import apply_comments
from ladle.check.tree import Assign, Call, Function, Module, Name, Node, Pair, Record, brief
from ladle.errors import UsageError

MAX_NEIGHBOURS = 40
_REMEMBERED = 64
_SLICE = re.compile(r"\[[^\]\n]*:")
_DIFF = ("--relative", "--find-renames", "--no-ext-diff", "--no-textconv")


class Hunk(Struct, frozen=True):
    first: int
    last: int  # before `first` if lines were only removed
    removed: str

    def adds_to(self, one: Observation) -> bool:
        return max(self.first, one.line) <= min(self.last, one.end_line)

    def is_within(self, node: Node) -> bool:
        return self.first <= node.module.line_at(node.end) + 1 and node.line <= max(self.last, self.first)


class _BaseProject(Project):
    """The project as it was at the base. Files that the change leaves alone are shared with the present."""

    def __init__(self, present: Project, commit: str, old_paths: dict[str, str | None]) -> None:
        super().__init__(present.root, [*present.paths, *old_paths], present.settings)  # with the deleted files
        self._present, self._commit, self._old_paths = present, commit, old_paths

    def read(self, path: str) -> bytes:
        if path not in self._old_paths:
            return super().read(path)
        if (old := self._old_paths[path]) is None:
            raise Unreadable("it is new")
        return git(self.root, "cat-file", "blob", f"{self._commit}:./{old}")

    def module(self, path: str) -> Module:
        return super().module(path) if path in self._old_paths else self._present.module(path)

    def importers(self, *names: str) -> list[str]:
        return self._present.importers(*names)

    @cached_property
    def schema(self) -> Schema:
        return self._present.schema


class Change:
    """The difference between the working tree, untracked files included, and the commit where it left `base`."""

    def __init__(self, reviewer: Reviewer, base: str) -> None:
        self._now, root = reviewer, reviewer.project.root
        try:
            self._commit = git(root, "merge-base", "--end-of-options", base, "HEAD").decode().strip()
            words = iter(git_paths(root, "diff", *_DIFF, "--name-status", self._commit))
            untracked = git_paths(root, "ls-files", "-o", "--exclude-standard")
        except GitError as error:
            advice = "It needs a git repository whose history reaches that commit; in CI, fetch with depth 0."
            raise UsageError(f"--diff {base} cannot be compared in {root}: {error}. {advice}") from None
        self.old_paths: dict[str, str | None] = dict.fromkeys(untracked)
        for status in words:
            old = next(words)
            self.old_paths[next(words) if status[0] in "RC" else old] = None if status[0] in "AC" else old
        self._deleted = [path for path in self.old_paths if not (root / path).exists()]
        self._before = Reviewer(_BaseProject(reviewer.project, self._commit, self.old_paths), lists_unjudged=True)
        self._hunks = lru_cache(_REMEMBERED)(self._compare)

    def review(self, paths: list[str], is_excluded: Callable[[str], bool]) -> Iterator[Observation]:
        """Yield the observations on the change. A finding that the base had too becomes a residual risk."""
        about: dict[str, set[str] | None] = {path: self._touched_names(path) for path in paths}
        for path in paths:
            pairs = [(other, name) for other, name in self._neighbours(path) if not is_test(other)]
            others = sorted({other for other, _ in pairs if not is_excluded(other)}.difference(paths))
            for other, name in pairs:  # a bound that is removed in one file may have protected a place in another
                is_reviewed = other in others[:MAX_NEIGHBOURS] or other in paths
                if is_reviewed and (names := about.setdefault(other, set())) is not None:
                    names.add(name)
            if len(others) > MAX_NEIGHBOURS:
                message = f"Only {MAX_NEIGHBOURS} of the {len(others):,} files that this change affects were reviewed."
                yield Observation("residual", UNREAD, path, 1, 1, f"{message} Run the check without --diff.")
        found = [one for path, names in about.items() for one in self._now.review(path, names)]
        risks = [one for one in found if one.status != "bounded" and one.kind != UNREAD]
        deleted = (path for path in self._deleted if path.endswith(SUFFIXES) and not is_test(path))
        compared = [*about, *islice(deleted, MAX_NEIGHBOURS)] if risks else []
        earlier = [one for path in compared for one in self._before.review(path, about.get(path))]
        new = set(_unmatched(risks, earlier))
        was_bounded = {(one.path, one.fingerprint) for one in earlier if one.status == "bounded"}
        for one in found:
            if one in new and one.status == "residual" and (one.path, one.fingerprint) in was_bounded:
                yield replace(one, status="finding")
            elif one in new or (one.kind == UNREAD and one.path in self.old_paths):
                yield one
            elif any(hunk.adds_to(one) for hunk in self._hunks(one.path)):
                old = replace(one, status="residual", message=f"{one.message} It was so before this change.")
                yield old if one.status == "finding" else one
        reported = {(one.path, one.function) for one in new if one.status == "finding"}
        for path in paths if removed_bound.RULE.id not in self._now.project.settings.disable else ():
            yield from (one for one in self._removed_bounds(path) if (path, one.function) not in reported)

    def _removed_bounds(self, path: str) -> Iterator[Observation]:
        module, earlier = self._now.project.try_module(path), self._before.project.try_module(path)
        if not module or not earlier:
            return
        flow, hunks, olds = self._now.flow, self._hunks(path), _definitions(earlier)
        for name, new in _definitions(module).items():
            if name not in olds or not any(hunk.is_within(new) for hunk in hunks):
                continue
            lost = removed_bound.lost_bounds(self._before.flow, olds[name], flow, new)
            for bound in lost[:1] if lost and not _has_moved(olds[name], flow, new) else ():
                uses = (one for one in (*new.find(Call), *new.find(Name)) if one.word == bound.subject.word)
                size = Size(Level.UNKNOWN, f"nothing in `{name}` takes its place")
                site = Site(next(uses, new), f"The change removes {brief(bound.node, 60)}", size)
                found = replace(observe(removed_bound.RULE, site), status="finding")
                yield from apply_comments(module, [replace(found, priority="P2", confidence="medium")])

    def _compare(self, path: str) -> list[Hunk]:
        earlier, module = self._before.project.try_module(path), self._now.project.try_module(path)
        old, new = ((one.source if one else b"").splitlines() for one in (earlier, module))
        return [
            Hunk(new_start + 1, new_end, b"\n".join(old[start:end]).decode(errors="replace"))
            for action, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes()
            if action != "equal"
        ]

    def _touched_names(self, path: str) -> set[str] | None:
        """Return the names of the changed functions, or None if the change may affect the whole file."""
        module, earlier = self._now.project.try_module(path), self._before.project.try_module(path)
        if not module or not earlier or _definitions(earlier).keys() - _definitions(module).keys():
            return None
        functions = _touched_functions(module, self._hunks(path))
        if any(hunk.removed and not any(map(hunk.is_within, functions)) for hunk in self._hunks(path)):
            return None
        return {function.word for function in functions}

    def _neighbours(self, path: str) -> Iterator[tuple[str, str]]:
        """Yield the other files that a changed function's values reach, each with the name that leads there."""
        if not (module := self._now.project.try_module(path)):
            return
        flow, hunks = self._now.flow, self._hunks(path)
        for function in _touched_functions(module, hunks):
            removed = " ".join(hunk.removed for hunk in hunks if hunk.is_within(function))
            lost_a_bound = has_word("bound", removed) or _SLICE.search(removed)
            least = Level.UNKNOWN if lost_a_bound else Level.OPEN
            gives_more = lost_a_bound and any(self._is_large(value, Level.OPEN) for value in returns(function))
            if function.word and (gives_more or has_word("byte_cap", removed)):
                yield from ((other, function.word) for other in calling_files(flow, function))
            for call in function.find(Call):
                is_changed = lost_a_bound or any(hunk.is_within(call) for hunk in hunks)
                if is_changed and any(self._is_large(given, least) for given in call.arguments):
                    yield from ((f.module.path, f.word) for f in flow.functions(call) if f.module.path != path)
        for site in module.all(Assign):
            is_cap = site.parent is module.body and site.target.word.isupper() and has_word("bound", site.target.word)
            if is_cap and any(hunk.removed and hunk.is_within(site) for hunk in hunks):
                yield from ((other, site.target.word) for other in self._now.project.importers(site.target.word))

    def _is_large(self, value: Node, least: Level) -> bool:
        if isinstance(value, Record):
            return any(isinstance(part, Pair) and self._is_large(part.value, least) for part in value.parts)
        with suppress(RecursionError):  # the file's own review has said that it is nested too deeply
            return size_of(self._now.flow, value, callers=False).level >= least
        return False


def _touched_functions(module: Module, hunks: list[Hunk]) -> list[Function]:
    outermost = (function for function in module.all(Function) if not function.enclosing(Function))
    return [function for function in outermost if any(hunk.is_within(function) for hunk in hunks)]


def _definitions(module: Module) -> dict[str, Node]:
    """Return the outermost functions and the module-level calls, by a name that an edit does not change."""
    sites = [site for site in module.all(Assign) if isinstance(site.value, Call) and not site.value.find(Function)]
    nodes = [node for node in (*sites, *module.all(Function)) if not node.enclosing(Function)]
    names = [node.target.word if isinstance(node, Assign) else node.word or _label(node) for node in nodes]
    counts = Counter(names)
    return {name: node for name, node in zip(names, nodes, strict=True) if counts[name] == 1}


def _label(handler: Node) -> str:
    """Return the key or the route that identifies an anonymous function."""
    pair, call = handler.enclosing(Pair), handler.enclosing(Call)
    return pair.key if pair else f"{call.word} {call.arguments[0].text[:60]}" if call and call.arguments[1:] else ""


def _has_moved(old: Node, flow: Flow, new: Node) -> bool:
    """Return whether the code now calls a helper that has a bound."""
    known = {call.word for call in old.find(Call)}
    helpers = (code for call in new.find(Call) if call.word not in known for code in flow.nearby(call, 2))
    return any(any(removed_bound.bounds_in(flow, code)) for code in helpers if isinstance(code, Function))


def _unmatched(risks: list[Observation], earlier: list[Observation]) -> list[Observation]:
    """Return the risks that the base did not have, even moved or edited. Each old one matches one new one."""
    left = [one for one in earlier if one.status != "bounded"]
    for fields in (("path", "fingerprint"), ("code",), ("path", "kind", "function", "subject")):
        key, waiting, unmatched = attrgetter(*fields), defaultdict(list), []
        for old in sorted(left, key=lambda one: one.status == "finding"):
            waiting[key(old)].append(old)
        for one in risks:
            olds = waiting[key(one)]
            if olds and (olds[-1].status == "finding" or one.status == "residual"):
                olds.pop()
            else:
                unmatched.append(one)
        risks, left = unmatched, [old for olds in waiting.values() for old in olds]
    return risks
