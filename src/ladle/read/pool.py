"""Chooses Arrow's allocator for work in a program's own process, where it is too late for `flows/process.py`."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

_lock = threading.RLock()  # the garbage collector may close a generator that is in such a block
_users = 0


@contextmanager
def frugal_pool() -> Iterator[None]:
    """Use jemalloc while any such block runs, unless the program has chosen. The usual mimalloc keeps 50 MB more."""
    global _users
    with _lock:
        is_usual = pa.default_memory_pool().backend_name == "mimalloc" and "ARROW_DEFAULT_MEMORY_POOL" not in os.environ
        takes_part = _users > 0 or (is_usual and "jemalloc" in pa.supported_memory_backends())
        if takes_part:
            _users += 1
            pa.set_memory_pool(pa.jemalloc_memory_pool())
    try:
        yield
    finally:
        with _lock:
            if takes_part and not (_users := _users - 1):
                pa.set_memory_pool(pa.mimalloc_memory_pool())
