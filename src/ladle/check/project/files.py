"""Which files make up a project, and what each is for."""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from pathspec import GitIgnoreSpec

from ladle.check.library import has_word, listed
from ladle.check.settings import FILE_NAME
from ladle.check.syntax import GRAMMARS
from ladle.check.tree import Module
from ladle.errors import UsageError

MAX_FILES = 200_000
_MAX_IGNORE_BYTES = 10_000_000
SUFFIXES = tuple(GRAMMARS)
_MANIFEST = re.compile(r"(^|/)(package|[tj]sconfig[^/]*)\.json$|\.(prisma|sql)$")
_FOREIGN = re.compile(
    r"(^|/)(node_modules|bower_components|site-packages|__pycache__|\.(git|venv|tox|next|nuxt|yarn))(/|$)"
    r"|(^|/)(_?vendored|_vendor|third[_-]party|(static|public|assets)/(.*/)?(vendor|dist|libs?))/"
    r"|[.-](min|bundle)\.[cm]?js$|\.d\.[cm]?ts$"
)
_TEST = re.compile(
    r"(^|/)((unit)?tests?|__tests__|__mocks__|__fixtures__|e2e|cypress|playwright|test[_-]utils|testing)/"
    r"|(^|/)(test_[^/]*|[^/]*_tests?|tests|conftest|pytest_plugin)\.py$"
    r"|([.-](test|spec|e2e|stories|bench)|(vitest|jest)\.setup)\.[cm]?[jt]sx?$"
)
# With fsmonitor on, git would start a program of the repository's choosing.
_GIT = ("git", "-c", "core.fsmonitor=false", "-c", "core.quotePath=false", "--literal-pathspecs")
_SERVES = re.compile(rb"""['"]use server|export (const|(async )?function) (loader|action|getServerSideProps)\b""")


class GitError(UsageError):
    """git is missing, or it failed."""


def git(root: Path, *words: str) -> bytes:
    try:
        # ladle: ignore[whole-read] git prints a listing or one file of the user's own checkout
        done = subprocess.run([*_GIT, *words], cwd=root, capture_output=True, check=False)
    except OSError as error:
        raise GitError(f"git cannot be started ({error.strerror})") from None
    if done.returncode:
        raise GitError(done.stderr.decode(errors="replace").strip().partition("\n")[0] or "git found no answer")
    return done.stdout


def git_paths(root: Path, command: str, *words: str) -> list[str]:
    return git(root, command, "-z", *words).decode(errors="surrogateescape").split("\0")[:-1]


def find_root(paths: Sequence[Path]) -> Path:
    """Return the nearest folder with ladle.toml or .git that holds every path, or else the working directory."""
    common = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in paths]))
    for folder in (common, *common.parents):
        if (folder / FILE_NAME).is_file() or (folder / ".git").exists():
            return folder
    here = Path.cwd()
    return here if common.is_relative_to(here) and here not in (Path.home(), *Path.home().parents) else common


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def list_files(root: Path) -> list[str]:
    """Return the sources, manifests and schemas that no .gitignore excludes, relative to the root."""
    try:
        listed = iter(git_paths(root, "ls-files", "--cached", "--others", "--exclude-standard"))
    except GitError:
        listed = _walk(root, "", [])
    wanted = (path for path in listed if path.endswith(SUFFIXES) or _MANIFEST.search(path))
    found = sorted(set(islice((path for path in wanted if not _FOREIGN.search(path)), MAX_FILES + 1)))
    if len(found) > MAX_FILES:
        raise UsageError(f"{root} holds over {MAX_FILES:,} source files. Put a {FILE_NAME} in the part to review.")
    return found


def _walk(root: Path, folder: str, ignores: list[tuple[str, GitIgnoreSpec]]) -> Iterator[str]:
    """Yield what `git ls-files` would list, for a tree that git does not manage."""
    here = root / folder
    if not os.access(here, os.R_OK | os.X_OK) or (here / "pyvenv.cfg").is_file():
        return
    if (rules := here / ".gitignore").is_file() and rules.stat().st_size <= _MAX_IGNORE_BYTES:
        lines = rules.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        ignores = [(folder, GitIgnoreSpec.from_lines(lines)), *ignores]
    with os.scandir(here) as entries:
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            path = f"{folder}{entry.name}/" if is_folder else folder + entry.name
            verdicts = (spec.check_file(path.removeprefix(base)).include for base, spec in ignores)
            if next((ignored for ignored in verdicts if ignored is not None), False):
                continue
            if not is_folder:
                yield path
            elif not _FOREIGN.search(path):
                yield from _walk(root, path, ignores)


def in_browser(module: Module) -> bool:
    if module.language == "python":
        return False
    if b"use client" in module.source[:400] or module.calls.keys() & listed("browser_calls"):
        return True
    is_component = module.path.endswith("sx") and not has_word("server_page", module.path)
    return (is_component or bool(module.calls.keys() & listed("hooks"))) and not _SERVES.search(module.source)


def is_script(module: Module) -> bool:
    """Return whether someone runs the file by hand. A worker has an entry point too, so the folder must agree."""
    source = module.source
    is_entry_point = b"__main__" in source if module.language == "python" else b"export" not in source
    is_migration = module.language == "python" and ("down_revision" in module.names or "RunPython" in module.calls)
    return source.startswith(b"#!") or is_migration or (is_entry_point and has_word("one_off_path", module.path))


def is_shared(module: Module) -> bool:
    """Return whether the file runs in a server or a worker, and not in a script, a migration or a browser."""
    return not (is_script(module) or in_browser(module) or has_word("one_off_path", module.path))
