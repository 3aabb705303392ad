"""Process-wide settings for a process that does nothing but ingest."""

import ctypes
import gc
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def before_imports() -> None:
    """Each flush frees tens of megabytes that the next one needs. Handing them back costs a page fault apiece."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if platform.libc_ver()[0] == "glibc":
        for setting, value in {_M_ARENA_MAX: 1, _M_TRIM_THRESHOLD: 128 << 20, _M_MMAP_THRESHOLD: 32 << 20}.items():
            ctypes.CDLL(None).mallopt(setting, value)


def before_ingest() -> None:
    # Spans form no cycles, and by default the collector would walk the heap for them many times a second.
    gc.freeze()
    gc.set_threshold(200_000, 20, 20)
