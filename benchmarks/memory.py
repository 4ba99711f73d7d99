"""Peak memory of one call, beyond what was held before it."""

import ctypes
import gc
import re
import sys
import time
import tracemalloc
from pathlib import Path

# Tracing would slow the slowest contenders tenfold, and they take too much for it to matter.
_SECONDS_WORTH_TRACING = 2


def _resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def on_host(function):
    """The rise of the resident set, or the most that Python and numpy held, whichever is more.

    The first misses memory that threads keep from earlier calls, and the second misses torch's.
    Only Linux tells the first.
    """
    try:
        gc.collect()
        ctypes.CDLL("libc.so.6").malloc_trim(0)  # or freed memory would hide what the call takes
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    except OSError:
        return None
    before, started = _resident("VmRSS"), time.perf_counter()
    function()
    rise = max(0, _resident("VmHWM") - before)
    if time.perf_counter() - started > _SECONDS_WORTH_TRACING:
        return rise
    tracemalloc.start()
    try:
        function()
        return max(rise, tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()


def on_gpu(function):
    """The most that the call took from torch's and cupy's pools."""
    cuda, cupy = sys.modules["torch"].cuda, sys.modules.get("cupy")
    pool = cupy and cupy.get_default_memory_pool()
    if pool:
        pool.free_all_blocks()
    cuda.reset_peak_memory_stats()
    before = cuda.memory_allocated() + (pool.total_bytes() if pool else 0)
    function()
    return cuda.max_memory_allocated() + (pool.total_bytes() if pool else 0) - before
