"""Setting up a process that exists to do one load."""

import gc
import os
import sys
from contextlib import suppress

from ladle.units import MB

_JEMALLOC = "narenas:1,tcache:false,dirty_decay_ms:-1,muzzy_decay_ms:0,background_thread:false"
"""One arena, which keeps its freed pages for the next batch. The load decides when to release them."""
_UNUSED_MODULES = ("numpy", "pandas", "pyarrow._azurefs", "pyarrow._gcsfs", "pyarrow._hdfs", "pyarrow._s3fs")
"""pyarrow imports these where it finds them, at a cost in time and memory."""
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def prepare(folder: str, *, runs_user_code: bool) -> None:
    """Tune the process, before pyarrow is imported. A transform runs in `folder`, if this machine has it."""
    if sys.platform == "linux":
        _tune_allocators()
        with suppress(OSError):  # under SCHED_BATCH, a thread that wakes up does not preempt a server on the same cores
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    gc.set_threshold(10_000)  # records become Python objects some thousands at a time, and are freed before this
    if runs_user_code:
        sys.setswitchinterval(0.0001)  # a transform holds the interpreter, and the writer needs it often and briefly
        with suppress(OSError):
            os.chdir(folder)
    else:
        sys.modules.update(dict.fromkeys(_UNUSED_MODULES))  # type: ignore[arg-type]


def _tune_allocators() -> None:
    import ctypes

    # glibc cannot reuse the gaps between Arrow's aligned buffers, so that its heap grows with the file.
    # Arrow's default, mimalloc, stays flat too but keeps about 30 MB more; not every wheel has jemalloc.
    if os.uname().machine == "x86_64":
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "jemalloc")
        os.environ.setdefault("JE_ARROW_MALLOC_CONF", _JEMALLOC)
    # By default, glibc keeps a heap per thread, and releases pages only to fault them in again.
    libc = ctypes.CDLL(None)
    if hasattr(libc, "gnu_get_libc_version"):  # musl has none of this
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_MMAP_THRESHOLD, 12 * MB)
        libc.mallopt(_M_TRIM_THRESHOLD, 64 * MB)
