"""Count the usable cores, and measure or kill a process with its descendants."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ladle.bounded import read_file

if TYPE_CHECKING:  # a load's own process only counts cores, and starts sooner without it
    import psutil

_OWN_CGROUPS = Path("/proc/self/cgroup")
_OWN_PAGES = Path("/proc/self/statm")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_MAX_SETTING_BYTES = 100


def usable_cores() -> int:
    """Return the number of cores that this process may run on, or fewer if a container limits its CPU time."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *filter(None, map(_cpu_limit, _cpu_cgroups()))])


def _cpu_cgroups() -> Iterator[Path]:
    """Yield this process's cgroups and their parents. In a container, the root folder is often its own."""
    try:
        lines = os.fsdecode(_OWN_CGROUPS.read_bytes()).splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            root = _CGROUP_ROOT / "cpu" if controllers else _CGROUP_ROOT  # version 1 mounts each controller apart
            own = Path(path.lstrip("/"))
            yield from (root / group for group in (own, *own.parents))


def _cpu_limit(cgroup: Path) -> int | None:
    """Return the CPU limit in cores, rounded up. With no limit, the quota is "max" in version 2 and -1 in version 1."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            settings = b" ".join(read_file(cgroup / name, _MAX_SETTING_BYTES) for name in names)
            quota, period = map(int, settings.split())
            return math.ceil(quota / period) if quota > 0 else None
    return None


def tree_memory(pid: int) -> int:
    """Return the resident bytes of the process and its descendants, or 0 once it is gone."""
    return sum(own_memory(process.pid) for process in _tree(pid))


def own_memory(pid: int) -> int:
    """Return the resident bytes of the process alone. Finding its descendants takes much longer."""
    if sys.platform == "linux" and pid == os.getpid():  # to import psutil would cost each load a hundredth of a second
        return int(read_file(_OWN_PAGES, _MAX_SETTING_BYTES).split()[1]) * os.sysconf("SC_PAGE_SIZE")
    import psutil

    try:
        return int(psutil.Process(pid).memory_info().rss)
    except psutil.Error:
        return 0


def kill_tree(pid: int) -> None:
    """Kill the process and its descendants, with no chance to clean up. Reaping a child is left to the caller."""
    import psutil

    for process in _tree(pid):  # the parent goes first, so that it cannot replace a child
        with suppress(psutil.Error):
            process.kill()


def _tree(pid: int) -> list["psutil.Process"]:
    import psutil

    try:
        root = psutil.Process(pid)
        return [root, *root.children(recursive=True)]
    except psutil.Error:
        return []
