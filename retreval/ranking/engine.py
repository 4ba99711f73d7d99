"""The choice of backend and ranker, and what they cost in memory."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..backends import Array, Backend, choose_backend
from ..backends.arrays import device_of
from ..backends.budget import MEGABYTE, parse_bytes
from ..choices import KERNELS
from ..errors import InputError, check_choice, option, warn
from ..kernels import cache
from . import sort
from .contract import Keeper, Ranker
from .reductions import Reducer

Done = TypeVar("Done")

# Below this, sorting takes less time than loading the compiled kernels does.
_COUNT_FROM_CELLS = 500_000
# From this many cells a thread, one sort takes longer than compiling the kernels does.
_COMPILE_FROM_CELLS = 500_000_000
# The seconds that calls may lose to sorting before one of them compiles: about half of a compile.
_COMPILE_AFTER_SECONDS = 5.0
_HOST_MEMORY = 512 * MEGABYTE
_GPU_MEMORY = 4000 * MEGABYTE


class Engine(NamedTuple):
    """What ranks one call's scores, where it runs, and what it may use."""

    name: str  # as a result shows it, such as "torch:cpu:count"
    backend: Backend
    rank: Ranker
    reducer: Reducer
    keeper: Callable[[np.ndarray, bool], Keeper]  # from how many to keep, and `lower_is_better`
    keeps_each_count: bool  # the keeper gives each query its own room, and not the largest one's
    active: Callable[[], AbstractContextManager[Any]]  # all work runs in this context
    memory: int  # the budget, in bytes
    threads: int
    # What ranking and the plain reductions take.
    bytes_per_cell: int
    bytes_per_probe: int
    # The engine that takes over if a kernel is not compiled. None: the call waits for the compile.
    stand_in: Engine | None = None
    is_stand_in: bool = False  # its time counts as lost for want of a compile

    def run(self, work: Callable[[Engine], Done]) -> Done:
        """Call `work` with this engine, or with its stand-in if that spares a wait for a compile.

        `work` may be stopped and called again, so it must start afresh each time.
        """
        if self.stand_in is not None:
            try:
                with cache.without_compiling():
                    return work(self)
            except cache.NotCompiled:
                pass
            if not _claim_compile():
                return self.stand_in.run(work)
        with cache.losing_time() if self.is_stand_in else nullcontext():
            return work(self)


def choose_engine(
    sample: Array,
    cells: int,
    backend: str = "auto",
    device: Any = None,
    kernel: str = "auto",
    memory: int | str | None = None,
    threads: int | None = None,
) -> Engine:
    """The engine for one call, from `evaluate`'s arguments of these names.

    `sample` lives where the scores do, and `cells` is how many of them are not in rank order.
    """
    kernel = check_choice("kernel", kernel, KERNELS)
    threads = _thread_count(threads)
    chosen = choose_backend(sample, backend, device)
    budget = _default_memory(chosen) if memory is None else parse_bytes(memory)
    sorting = _sort_engine(chosen, sample, budget, threads)

    if kernel == "sort":
        return sorting
    if chosen.on_gpu:
        return _cuda_engine(sorting, sample, is_asked_for=kernel == "count")
    if kernel == "auto":
        return _automatic_cpu_engine(sorting, sample, cells, threads)
    counting = _compiled_engine(sorting, sample, threads)
    if counting is None:
        warn(
            option("kernel", "count"),
            " needs numba's compiler, which NUMBA_DISABLE_JIT turns off, so the scores are sorted.",
        )
    return counting or sorting


def _automatic_cpu_engine(sorting: Engine, sample: Array, cells: int, threads: int) -> Engine:
    """Count where that pays, but wait for a compile only once sorting has cost a share of one."""
    if cells < _COUNT_FROM_CELLS:
        return sorting
    stand_in = sorting._replace(is_stand_in=True)
    compiles = cells >= _COMPILE_FROM_CELLS * threads
    if not compiles and not cache.has_code():
        compiles = _claim_compile()
        if not compiles:
            return stand_in  # without even importing numba
    counting = _compiled_engine(sorting, sample, threads)
    if counting is None:
        return sorting
    return counting if compiles else counting._replace(stand_in=stand_in)


def _claim_compile() -> bool:
    """Whether enough time has been lost to sorting to compile now. If so, the tally starts anew."""
    setting = os.environ.get("RETREVAL_COMPILE_AFTER") or _COMPILE_AFTER_SECONDS
    try:
        allowed_seconds = float(setting)
    except ValueError:
        raise InputError(
            f"RETREVAL_COMPILE_AFTER is {setting!r:.40}, but must be a number of seconds."
        ) from None
    if cache.lost_seconds() < allowed_seconds:
        return False
    cache.set_lost_seconds(0.0)
    return True


def _sort_engine(backend: Backend, sample: Array, memory: int, threads: int) -> Engine:
    """The sort ranker on this backend. The other engines are made from it."""
    return Engine(
        name=_name(backend, sample, "sort"),
        backend=backend,
        rank=partial(sort.rank_by_sorting, backend),
        reducer=Reducer(),
        keeper=partial(sort.SelectingKeeper, backend),
        keeps_each_count=False,
        active=backend.active,
        memory=memory,
        # torch has threads of its own, and a GPU has one stream.
        threads=threads if backend.name == "numpy" else 1,
        bytes_per_cell=sort.BYTES_PER_CELL,
        bytes_per_probe=sort.BYTES_PER_PROBE,
    )


def _compiled_engine(sorting: Engine, sample: Array, threads: int) -> Engine | None:
    """The CPU's count ranker in place of the sort, or None if numba's compiler is off."""
    from ..kernels.compile import can_compile

    if not can_compile():
        return None
    from ..backends.compiled_backend import COMPILED
    from . import cpu

    return sorting._replace(
        name=_name(sorting.backend, sample, "count"),
        backend=COMPILED,
        rank=cpu.rank_by_counting,
        reducer=cpu.CompiledReducer(),
        keeper=cpu.CompiledKeeper,
        keeps_each_count=True,
        active=COMPILED.active,
        threads=threads,
        bytes_per_cell=0,
        bytes_per_probe=cpu.BYTES_PER_PROBE,
    )


def _cuda_engine(sorting: Engine, sample: Array, is_asked_for: bool) -> Engine:
    """The CUDA count ranker in place of the sort, if it is asked for or proven on this card."""
    from .cuda import BYTES_PER_PROBE
    from .cuda_self_check import checked_kernels, proven_kernels

    kernels = (checked_kernels if is_asked_for else proven_kernels)(sorting.backend)
    if kernels is None:
        return sorting
    is_streamed = device_of(sample) != sorting.backend.device_name
    return sorting._replace(
        name=_name(sorting.backend, sample, "count"),
        rank=kernels.rank if is_asked_for else partial(kernels.rank_or_sort, sorting.memory),
        reducer=kernels,
        active=kernels.active,
        bytes_per_cell=max(sample.dtype.itemsize, 4) if is_streamed else 0,
        bytes_per_probe=BYTES_PER_PROBE,
    )


def _name(backend: Backend, sample: Array, kernel: str) -> str:
    """The engine as a result shows it, with the scores' device if they are copied from it."""
    place = "numpy" if backend.name == "numpy" else f"{backend.name}:{backend.device_name}"
    home = device_of(sample)
    if home.startswith(("cpu", "cuda")):
        return f"{place}:{kernel}"
    return f"{place}:{kernel} (from {home})"


def _default_memory(backend: Backend) -> int:
    """A fixed budget on the host; on a GPU, half of what is free, up to a limit."""
    free = backend.free_memory()
    return _HOST_MEMORY if free is None else max(1, min(_GPU_MEMORY, free // 2))


def _thread_count(threads: object) -> int:
    """The checked argument `threads`; for None, the cores that this process may use."""
    if threads is None:
        allowed = getattr(os, "sched_getaffinity", None)  # Linux only
        return len(allowed(0)) if allowed else os.cpu_count() or 1
    if isinstance(threads, bool) or not isinstance(threads, Integral) or threads < 1:
        raise InputError(f"threads is {threads!r}, but must be a positive integer.")
    return int(threads)
