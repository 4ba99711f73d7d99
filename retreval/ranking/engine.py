"""The choice of backend and ranker, and what they cost in memory."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ..backends import Array, Backend, choose_backend
from ..backends.arrays import device_of
from ..backends.budget import MEGABYTE, parse_bytes
from ..choices import KERNELS
from ..errors import InputError, check_choice, option, warn
from . import sort
from .contract import Keeper, Ranker
from .reductions import Reducer
from .sort import SelectingKeeper

# Below this, sorting takes less time than loading the compiled kernels does.
_COUNT_FROM_CELLS = 500_000
_HOST_MEMORY = 512 * MEGABYTE
_GPU_MEMORY = 4000 * MEGABYTE


class Engine(NamedTuple):
    name: str
    backend: Backend
    rank: Ranker
    reducer: Reducer
    keeper: Callable[[np.ndarray, bool], Keeper]  # from how many to keep, and `lower_is_better`
    active: Callable[[], AbstractContextManager[Any]]  # all work runs in this context
    memory: int
    threads: int
    # What ranking and the plain reductions take.
    bytes_per_cell: int
    bytes_per_probe: int


def choose_engine(
    sample: Array,
    cells: int,
    backend: str = "auto",
    device: Any = None,
    kernel: str = "auto",
    memory: int | str | None = None,
    threads: int | None = None,
) -> Engine:
    """`sample` lives where the scores do, and `cells` is how many of them are not in rank order."""
    kernel, threads = check_choice("kernel", kernel, KERNELS), _thread_count(threads)
    chosen, home = choose_backend(sample, backend, device), device_of(sample)
    budget = _default_memory(chosen) if memory is None else parse_bytes(memory)
    counts = _counts(kernel, chosen, cells)
    device_part = [chosen.device_name] * (chosen.name != "numpy")
    name = ":".join([chosen.name, *device_part, "count" if counts else "sort"])
    if not home.startswith(("cpu", "cuda")):
        name += f" (from {home})"

    if counts and not chosen.on_gpu:
        from ..backends.compiled_backend import COMPILED
        from .cpu import BYTES_PER_PROBE, CompiledKeeper, rank_by_counting
        from .cpu_reductions import CompiledReducer

        parts = (rank_by_counting, CompiledReducer(), CompiledKeeper, COMPILED.active)
        return Engine(name, COMPILED, *parts, budget, threads, 0, BYTES_PER_PROBE)
    keeper = partial(SelectingKeeper, chosen)
    if counts:
        from .cuda import BYTES_PER_PROBE
        from .cuda_self_check import checked_kernels

        kernels = checked_kernels(chosen)
        streamed = 0 if home == chosen.device_name else max(sample.dtype.itemsize, 4)
        return Engine(
            name,
            chosen,
            kernels.rank,
            kernels,
            keeper,
            kernels.active,
            budget,
            1,
            streamed,
            BYTES_PER_PROBE,
        )
    return Engine(
        *(
            name,
            chosen,
            partial(sort.rank_by_sorting, chosen),
            Reducer(),
            keeper,
            chosen.active,
        ),
        memory=budget,
        threads=threads if chosen.name == "numpy" else 1,  # torch has its own, and a GPU one stream
        bytes_per_cell=sort.BYTES_PER_CELL,
        bytes_per_probe=sort.BYTES_PER_PROBE,
    )


def _counts(kernel: str, backend: Backend, cells: int) -> bool:
    if backend.on_gpu:
        return kernel == "count"  # the CUDA kernel waits for its first run on a real card
    if kernel == "sort" or (kernel == "auto" and cells < _COUNT_FROM_CELLS):
        return False
    from ..kernels.compile import can_compile

    if kernel == "count" and not can_compile():
        warn(
            option("kernel", "count"),
            " needs numba's compiler, which NUMBA_DISABLE_JIT turns off, so the scores are sorted.",
        )
    return can_compile()


def _default_memory(backend: Backend) -> int:
    free = backend.free_memory()
    return _HOST_MEMORY if free is None else max(1, min(_GPU_MEMORY, free // 2))


def _thread_count(threads: object) -> int:
    if threads is None:
        allowed = getattr(os, "sched_getaffinity", None)  # Linux only
        return len(allowed(0)) if allowed else os.cpu_count() or 1
    if isinstance(threads, bool) or not isinstance(threads, Integral) or threads < 1:
        raise InputError(f"threads is {threads!r}, but must be a positive integer.")
    return int(threads)
