"""A whole run: choose the files, review each, and set the baseline aside."""

import gc
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from pathspec import GitIgnoreSpec

from ladle.check.baseline import Key, key_of, read_baseline, write_baseline
from ladle.check.change import Change
from ladle.check.observations import PRIORITIES
from ladle.check.outcome import MAX_KEPT, Review
from ladle.check.project import Project
from ladle.check.project.files import SUFFIXES, find_root, is_test, list_files
from ladle.check.reviewer import Reviewer
from ladle.check.rules import RULES
from ladle.check.settings import FILE_NAME, Settings, read_settings
from ladle.errors import UsageError


def review(
    paths: Sequence[Path],
    *,
    diff: str | None = None,
    fail_on: str | None = None,
    baseline: Path | bool = True,
) -> Review:
    """Review the paths. `baseline` is a file, True for the project's own if there is one, or False for none."""
    project, chosen = _open(paths)
    result = Review(project.root, fail_on or project.settings.fail_on)
    own = project.root / project.settings.baseline
    stored = baseline if isinstance(baseline, Path) else own if baseline and own.exists() else None
    known = read_baseline(stored) if stored else Counter()
    reviewer = Reviewer(project, lists_unjudged=diff is not None)
    change = Change(reviewer, diff) if diff is not None else None
    if change:
        chosen = [path for path in chosen if path in change.old_paths]
    chosen = [path for path in chosen if (project.root / path).is_file()]  # git still lists a file that was deleted
    excluded = GitIgnoreSpec.from_lines(project.settings.exclude)
    files = [path for path in chosen if not is_test(path) and not excluded.match_file(path)]
    result.files, result.passed_over = len(files), len(chosen) - len(files)
    found = change.review(files, excluded.match_file) if change else chain.from_iterable(map(reviewer.review, files))
    with _rare_gc():
        for observation in found:
            if observation.status == "finding" and known[key_of(observation)]:
                known[key_of(observation)] -= 1
                result.baselined += 1
            else:
                result.add(observation)
    return result


def adopt(paths: Sequence[Path], baseline: Path | None = None) -> tuple[Path, int]:
    """Record the present findings under `paths`, and keep the baseline's entries for other files."""
    result = review(paths, baseline=False)
    if result.counts["finding"] > MAX_KEPT:
        raise UsageError(f"There are over {MAX_KEPT:,} findings. Write the baseline one folder at a time.")
    target = baseline or result.root / read_settings(result.root).baseline
    places = [path.resolve() for path in paths]
    keeps_others = target.exists() and result.root not in places
    others: list[Key] = list(read_baseline(target).elements()) if keeps_others else []
    kept = (key for key in others if not any((result.root / key.path).is_relative_to(place) for place in places))
    write_baseline(target, [*kept, *map(key_of, result.places)])
    return target, result.counts["finding"]


def _open(paths: Sequence[Path]) -> tuple[Project, list[str]]:
    """Return the project around the paths and its source files under them. A named file counts even if ignored."""
    if missing := next((path for path in paths if not path.exists()), None):
        raise UsageError(f"{missing} does not exist. Name files or folders to review.")
    places = [path.resolve() for path in paths]
    root = find_root(places)
    settings = read_settings(root)
    _validate(settings, root)
    relative = {place: place.relative_to(root).as_posix() for place in places}
    named = {path for place, path in relative.items() if place.is_file() and path.endswith(SUFFIXES)}
    folders = tuple(f"{path}/".removeprefix("./") for place, path in relative.items() if place.is_dir())
    listed = list_files(root)
    inside = (path for path in listed if path.startswith(folders) and path.endswith(SUFFIXES))
    return Project(root, sorted(named.union(listed)), settings), sorted(named.union(inside))


def _validate(settings: Settings, root: Path) -> None:
    if unknown := next((kind for kind in settings.disable if kind not in RULES), None):
        raise UsageError(f"{root / FILE_NAME}: [check] disable names no rule `{unknown}`. They are {', '.join(RULES)}.")
    if settings.fail_on not in PRIORITIES:
        raise UsageError(f"{root / FILE_NAME}: [check] fail_on is `{settings.fail_on}`. Write P1, P2 or P3.")


@contextmanager
def _rare_gc() -> Iterator[None]:
    """Collect garbage rarely. Trees are millions of small objects, and the default thresholds double the time."""
    usual = gc.get_threshold()
    gc.set_threshold(3_000_000, 10, 10)  # about what the kept trees hold
    try:
        yield
    finally:
        gc.freeze()  # with the thaw, this counts them as old, so the next allocation does not start a search
        gc.unfreeze()
        gc.set_threshold(*usual)
