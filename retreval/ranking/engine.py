"""The choice of backend and ranker, and what they cost in memory."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

from ..backends import Array, Backend, choose_backend
from ..backends.arrays import device_of
from ..backends.budget import MEGABYTE, parse_bytes
from ..choices import KERNELS
from ..errors import InputError, check_choice
from . import sort_ranker as sort
from .contract import Ranker, Ranks

# Below this, sorting takes less time than loading the compiled kernels does.
_COUNT_FROM_CELLS = 500_000
_HOST_MEMORY = 512 * MEGABYTE
_GPU_MEMORY = 2000 * MEGABYTE
_LEAST_GPU_MEMORY = 64 * MEGABYTE


@dataclass(frozen=True)
class Engine:
    name: str
    backend: Backend
    rank: Ranker  # takes any library's block
    bytes_per_cell: int
    bytes_per_probe: int
    memory: int
    threads: int


def choose_engine(
    sample: Array,
    cells: int,
    *,
    backend: str = "auto",
    device: Any = None,
    kernel: str = "auto",
    memory: int | str | None = None,
    threads: int | None = None,
) -> Engine:
    """`sample` lives where the scores do, and `cells` is how many of them are not in rank order."""
    kernel = check_choice("kernel", kernel, KERNELS)
    threads = _thread_count(threads)
    chosen = choose_backend(sample, backend, device)
    if kernel == "auto":
        # The CUDA kernel waits for its first run on a real card.
        kernel = "count" if not chosen.on_gpu and cells >= _COUNT_FROM_CELLS else "sort"
    name = ":".join([chosen.name, *[chosen.device_name] * (chosen.name != "numpy"), kernel])
    budget = _default_memory(chosen) if memory is None else parse_bytes(memory)

    if kernel == "sort":
        # Torch has its own threads, and a GPU one stream.
        threads = threads if chosen.name == "numpy" else 1
        rank = partial(_on_device, chosen, partial(sort.rank_by_sorting, chosen))
        return Engine(name, chosen, rank, sort.BYTES_PER_CELL, 0, budget, threads)
    if not chosen.on_gpu:
        from ..backends.compiled_backend import COMPILED
        from .cpu_ranker import rank_by_counting

        return Engine(name, COMPILED, rank_by_counting, 0, 0, budget, threads)

    from . import cuda_ranker as cuda

    size = sample.dtype.itemsize
    if memory is None:
        budget = min(budget, max(_LEAST_GPU_MEMORY, int(0.9 * cells * size)))
    streamed = 0 if device_of(sample) == chosen.device_name else max(size, 4)
    rank = partial(_on_device, chosen, cuda.cuda_ranker(chosen))
    return Engine(name, chosen, rank, streamed, cuda.BYTES_PER_PROBE, budget, 1)


def _on_device(
    backend: Backend,
    ranker: Ranker,
    block: Array,
    offsets: Array,
    items: Array,
    axis: int,
    lower_is_better: bool,
) -> Ranks:
    return ranker(backend.asarray(block), offsets, items, axis, lower_is_better)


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
