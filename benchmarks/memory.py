"""The peak memory of one call, beyond what was held before it."""

import ctypes
import gc
import re
import sys
import time
import tracemalloc
from pathlib import Path
from typing import NamedTuple

import pyarrow


class Outcome(NamedTuple):
    returned: object
    seconds: float
    bytes: int | None


def watch_host(call):
    """Time a call, with the rise of the resident set. Only Linux tells that."""
    if sys.platform != "linux":
        return _timed(call)
    # Memory that was freed, but that an allocator kept, would hide what the call takes.
    gc.collect()
    pyarrow.default_memory_pool().release_unused()
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _resident_bytes("VmRSS")
    outcome = _timed(call)
    return outcome._replace(bytes=max(0, _resident_bytes("VmHWM") - before))


def traced_peak(call):
    """The most that Python and numpy held. It sees memory that threads kept from earlier calls."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def watch_gpu(call):
    """Time a call, with the most that it took from torch's and cupy's pools."""
    from torch import cuda

    cupy = sys.modules.get("cupy")
    if cupy:
        cupy.get_default_memory_pool().free_all_blocks()

    def cupy_bytes():
        return cupy.get_default_memory_pool().total_bytes() if cupy else 0

    cuda.reset_peak_memory_stats()
    before = cuda.memory_allocated() + cupy_bytes()
    outcome = _timed(call)
    return outcome._replace(bytes=cuda.max_memory_allocated() + cupy_bytes() - before)


def _timed(call):
    started = time.perf_counter()
    returned = call()
    return Outcome(returned, seconds=time.perf_counter() - started, bytes=None)


def _resident_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])
