import os

import psutil
import pytest

from ladle import processes
from ladle.processes import own_memory, usable_cores


def test_a_process_measures_itself_as_others_would():
    assert own_memory(os.getpid()) == pytest.approx(psutil.Process().memory_info().rss, rel=0.05)


def version_1(folder, quota):
    return {f"cpu/{folder}/cpu.cfs_quota_us": f"{quota}\n", f"cpu/{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_cores_follow_the_affinity_mask():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert usable_cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize(
    ("own", "files", "cores"),
    [
        ("0::/", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/", {"cpu.max": "5000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, 64),
        ("0::/", {"cpu.max": "9900000 100000\n"}, 64),
        ("0::/pod/a:b", {"pod/cpu.max": "400000 100000\n", "pod/a:b/cpu.max": "max 100000\n"}, 4),
        ("0::/pod/a", {"pod/cpu.max": "400000 100000\n", "pod/a/cpu.max": "300000 100000\n"}, 3),
        ("0::/pod/a", {"pod/other/cpu.max": "100000 100000\n"}, 64),
        ("3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n0::/", version_1(".", 200000), 2),
        ("1:cpu:/job", version_1(".", -1) | version_1("job", 150000), 2),
        ("1:cpu:/", version_1(".", -1), 64),
        (None, {}, 64),
    ],
)
def test_cores_follow_a_containers_limit(tmp_path, monkeypatch, own, files, cores):
    for name, text in (files | ({"own": own} if own else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(processes, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(processes, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)), raising=False)
    assert usable_cores() == cores
