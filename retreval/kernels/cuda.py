"""The CUDA kernels: how a block is cut into tiles, and how they are compiled and launched."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib.resources import files
from itertools import product
from typing import Any, NamedTuple

OPTIONS = ("--std=c++17",)

_FILES = ("common.cuh", "rank_probes.cu", "reduce_ranks.cu")
_BITS = {1: "unsigned char", 2: "unsigned short", 4: "unsigned int", 8: "unsigned long long"}

# The shared memory of `rank_probes`, beside its probes' workspace.
_BYTES_PER_THREAD = 8
_BYTES_PER_TEAM = 40

_WARP = 32
_SECTOR_BYTES = 32  # the least that a read of memory fetches
_FEWEST_THREADS = 128  # of a block. Each warp repeats the setup, so more must earn their place
_ITEMS_PER_THREAD = 16  # fewer would not repay a thread's setup
# With more shared memory than this for each thread, too few threads fit on a multiprocessor.
_WORKSPACE_PER_THREAD = 256
_BLOCKS_PER_MULTIPROCESSOR = 16  # enough to fill it, and for uneven tiles to even out
# Each span of a row sorts its probes again, so it should hold far more scores than those.
_ITEMS_PER_PROBE = 64

_SUMMING_THREADS = 128  # fixed, so that a segment's rounding does not depend on its neighbours


def source() -> str:
    """Return the kernels as one text, because CuPy's cache would not notice a changed header."""
    return "\n".join(map(_read, _FILES)).replace('#include "common.cuh"', "")


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


# By the bytes of a score, and whether a tile's probes may overflow shared memory.
RANKERS = {
    (score_bytes, spills): f"rank_probes<{_BITS[score_bytes]}, {str(spills).lower()}>"
    for score_bytes, spills in product(_BITS, (False, True))
}
KERNELS = (*RANKERS.values(), *re.findall(r'extern "C" __global__ void\s+(\w+)', source()))


class Limits(NamedTuple):
    """What a device offers."""

    multiprocessors: int
    shared_bytes: int  # a block's most, at least 48 a thread
    threads: int = 1024  # a block's most, a power of two


class Tiling(NamedTuple):
    """How one launch of `rank_probes` covers a block of scores."""

    blocks: int
    threads: int
    shared_bytes: int
    width: int  # queries in a tile
    span: int  # items in a tile
    capacity: int  # probes that fit in shared memory
    spills: bool  # whether some tile has more, and works in global memory


def workspace_bytes(score_bytes: int) -> int:
    """Return what a probe takes while it is ranked: a key, three bins and a slot."""
    return max(score_bytes, 4) + 16


def plan_tiles(
    limits: Limits,
    queries: int,
    length: int,
    most_probes: Callable[[int], int],
    score_bytes: int,
    across_queries: bool,
) -> Tiling:
    """Cut `queries` by `length` scores into tiles. Any tiling gives the same ranks; this is quick.

    `most_probes(width)` is the most probes in any tile of that many queries. `across_queries` says
    that neighbours in memory belong to different queries, as in columns.
    """
    probe_bytes = workspace_bytes(score_bytes)
    threads = min(_FEWEST_THREADS, limits.threads)
    width = max(1, threads // power_of_two(divide_up(length, _ITEMS_PER_THREAD)))
    if across_queries:
        width = max(width, _SECTOR_BYTES // score_bytes)
    elif length >= _WARP:
        width = min(width, max(1, threads // _WARP))
    width = min(width, threads, power_of_two(queries))

    def room(width: int) -> int:
        fixed_bytes = _BYTES_PER_THREAD * limits.threads + _BYTES_PER_TEAM * width
        return (limits.shared_bytes - fixed_bytes) // probe_bytes

    # A narrower tile reads less of each sector, which costs less than working in global memory.
    while (probes := most_probes(width)) > room(width) and width > 1:
        width //= 2
    capacity = min(probes, room(width))
    spills = probes > capacity
    threads = max(threads, power_of_two(capacity * probe_bytes // _WORKSPACE_PER_THREAD))
    threads = min(threads, limits.threads)

    tiles_across = divide_up(queries, width)
    spans = 1
    if not spills:  # spans could not share one workspace in global memory
        shortest = max(threads * _ITEMS_PER_THREAD, probes * _ITEMS_PER_PROBE) // width
        spans = _BLOCKS_PER_MULTIPROCESSOR * limits.multiprocessors // tiles_across
        spans = max(1, min(spans, length // shortest))
    span = divide_up(length, spans)
    return Tiling(
        blocks=tiles_across * divide_up(length, span),
        threads=threads,
        shared_bytes=_BYTES_PER_THREAD * threads + _BYTES_PER_TEAM * width + capacity * probe_bytes,
        width=width,
        span=span,
        capacity=capacity,
        spills=spills,
    )


def divide_up(total: int, size: int) -> int:
    return -(-total // size)


def power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 0).bit_length()


class Program:
    """The compiled kernels, on one device."""

    def __init__(self, cupy: Any, device: int) -> None:
        self._cuda = cupy.cuda
        self._device = device
        with cupy.cuda.Device(device) as current:
            attributes = current.attributes
            self.limits = Limits(
                multiprocessors=attributes["MultiProcessorCount"],
                shared_bytes=attributes["MaxSharedMemoryPerBlockOptin"],
                threads=min(1024, attributes["MaxThreadsPerBlock"]),
            )
            module = cupy.RawModule(code=source(), options=OPTIONS, name_expressions=KERNELS)
            self._kernels = {name: module.get_function(name) for name in KERNELS}
            for name in RANKERS.values():
                self._kernels[name].max_dynamic_shared_size_bytes = self.limits.shared_bytes

    @contextmanager
    def current(self, stream: int | None) -> Iterator[None]:
        """Launch on this device: on the stream with this handle, or else on CuPy's current one."""
        with (
            self._cuda.Device(self._device),
            nullcontext() if stream is None else self._cuda.Stream.from_external(_Handle(stream)),
        ):
            yield

    def launch(self, kernel: str, blocks: int, threads: int, shared_bytes: int, *args: Any) -> None:
        """Queue a kernel. `args` are numbers, arrays of torch or cupy, and None for no array."""
        self._kernels[kernel](
            (blocks,), (threads,), tuple(map(_word, args)), shared_mem=shared_bytes
        )


class _Handle:
    """The CUDA stream protocol, which older torch streams lack."""

    def __init__(self, stream: int) -> None:
        self._stream = stream

    def __cuda_stream__(self) -> tuple[int, int]:
        # CuPy may read 0 as the thread's own stream. 1 always means torch's default stream.
        return 0, self._stream or 1


def _word(argument: Any) -> int | float:
    if type(argument) in (int, float):
        return argument
    if argument is None or isinstance(argument, int):
        return int(argument or 0)  # CuPy would pass a bool as one byte
    # An address serves for every number type, where DLPack refuses some and may synchronise.
    return argument.data_ptr() if hasattr(argument, "data_ptr") else argument.data.ptr


def segment_sum(cupy: Any, values: Any, offsets: Any) -> Any:
    """The sums of `values` between `offsets`, on the current device and stream."""
    sums = cupy.empty(offsets.size - 1, dtype="float64")
    if sums.size:
        values = cupy.ascontiguousarray(values, dtype="float64")
        offsets = cupy.ascontiguousarray(offsets, dtype="int64")
        threads = _SUMMING_THREADS
        _sum_kernel(cupy)((sums.size,), (threads,), (values, offsets, sums), shared_mem=8 * threads)
    return sums


@cache
def _sum_kernel(cupy: Any) -> Any:
    return cupy.RawKernel(_read("segment_sum.cu"), "segment_sum")
