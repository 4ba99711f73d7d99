"""The process that makes one workload's inputs at a time, and times calls on them.

Nothing here imports retreval before `start`, which decides whose retreval it is.
"""

import gc
import sys
import tempfile
import timeit
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

from . import memory

# A first call that takes longer than this, and compiles nothing, needs no warm-up.
_LONG_SECONDS = 2
# Tracing allocations takes a call of its own, which can be ten times slower.
_SECONDS_WORTH_TRACING = 0.5
_MOST_CALLS = 200

_current = SimpleNamespace(workload=None, folder=None, inputs=None, calls={})


class Unavailable(Exception):
    """A peer or a GPU is missing, so a contender is left out."""


def start(checkout):
    """Import retreval from this checkout and warm it up. Returns its version."""
    sys.path.insert(0, str(checkout))
    import retreval

    sys.path.pop(0)
    from . import data, ours

    import_module("pandas")
    ours.evaluate(data.uniform((1000, 1000), 50))()
    return retreval.__version__


def make_inputs(name, scale, epic):
    """Make the inputs of the workload of this name, in place of the last one's."""
    from .workloads import WORKLOADS, Setup

    drop_inputs()
    _current.workload = next(workload for workload in WORKLOADS if workload.name == name)
    _current.folder = tempfile.TemporaryDirectory()
    _current.inputs = _current.workload.make(Setup(Path(_current.folder.name), scale, epic))


def drop_inputs():
    _current.inputs = None
    _current.calls.clear()
    gc.unfreeze()
    gc.collect()
    if _current.folder:
        _current.folder.cleanup()


def measure(contender, seconds):
    """A contender's values, and its least time and peak memory."""
    from numba.core.event import install_recorder

    try:
        call = _current.calls[contender] = _current.workload.contenders[contender](_current.inputs)
    except ModuleNotFoundError as error:
        raise Unavailable(f"{error.name} is not installed") from None

    # Or each collection would walk through all that the libraries have imported.
    gc.freeze()
    where = _current.workload.memory
    watch = memory.watch_gpu if where == "gpu" else memory.watch_host
    with install_recorder("numba:compile") as compiles:
        outcome = watch(call)
    if outcome.seconds < _LONG_SECONDS or compiles.buffer:
        outcome = watch(call)

    least, peak = outcome.seconds, outcome.bytes
    if least < seconds:
        least = min(least, time_again(contender, seconds - least))
    if where == "host" and peak is not None and least < _SECONDS_WORTH_TRACING:
        peak = max(peak, memory.traced_peak(call))

    measurement = {"seconds": least, "bytes": peak if where else None}
    if hasattr(call, "state_bytes"):
        measurement["state_bytes"] = call.state_bytes()
    # A search gives a function, so that working out values from its lists is not timed.
    values = outcome.returned() if callable(outcome.returned) else outcome.returned
    return {key: float(value) for key, value in (values or {}).items()}, measurement


def time_again(contender, seconds):
    """The least time of a measured contender's call, repeated for about this long."""
    times = []
    while not times or (sum(times) < seconds and len(times) < _MOST_CALLS):
        times.append(timeit.timeit(_current.calls[contender], number=1))
    return min(times)
