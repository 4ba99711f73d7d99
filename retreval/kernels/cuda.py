"""The CUDA kernels: how a block is cut into tiles, and how they are compiled and launched."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, NamedTuple

SPILLED_BYTES = 24  # a probe's workspace in global memory

_WORKSPACE_BYTES = 16  # a probe's, beside its key
_ITEMS_PER_THREAD = 16  # fewer would not repay a thread's setup
_WARP = 32
_SECTOR_BYTES = 32  # the least that a read of memory fetches
_BLOCKS_PER_MULTIPROCESSOR = 4  # enough that uneven tiles even out
# With no more than this, several blocks fit on a multiprocessor.
_MODEST_SHARED_BYTES = 32 * 1024
# Each span of a row sorts its probes again, so it should hold far more scores than those.
_ITEMS_PER_PROBE = 64


_FILES = ("common.cuh", "rank_probes.cu", "reduce_ranks.cu")
_KEY_TYPES = {1: "unsigned char", 2: "unsigned short", 4: "unsigned int", 8: "unsigned long long"}

OPTIONS = ("--std=c++17",)
RANKERS = {key_bytes: f"rank_probes<{key_type}>" for key_bytes, key_type in _KEY_TYPES.items()}
KERNELS = (*RANKERS.values(), "sum_entries", "end_ranks", "count_tied")

_THREADS = 128  # fixed, so that a segment's rounding does not depend on its neighbours


class Limits(NamedTuple):
    """What a device offers."""

    multiprocessors: int
    shared_bytes: int  # a block's most, at least 16 a thread
    threads: int = 1024  # a block's most, a power of two


class Tiling(NamedTuple):
    blocks: int
    threads: int
    shared_bytes: int
    width: int  # queries in a tile
    span: int  # items in a tile
    capacity: int  # probes that fit in shared memory


@lru_cache(maxsize=64)
def plan_tiles(
    limits: Limits, queries: int, length: int, longest: int, key_bytes: int, across_queries: bool
) -> Tiling:
    """Tiles for `queries` by `length` scores. Any tiling gives the same ranks; this one is quick.

    No query has more than `longest` probes. `across_queries` says that neighbours in memory belong
    to different queries, as in columns.
    """
    probe_bytes, threads = key_bytes + _WORKSPACE_BYTES, min(256, limits.threads)
    width = max(1, threads // power_of_two(divide_up(length, _ITEMS_PER_THREAD)))
    if across_queries:
        width = max(width, _SECTOR_BYTES // key_bytes)
    elif length >= _WARP:
        width = min(width, max(1, threads // _WARP))
    width = min(width, threads, power_of_two(queries))

    def fixed_bytes(threads: int) -> int:
        return 8 * threads + 16 * width

    # A narrower tile reads less of each sector, which costs less than working in global memory.
    while (
        width > 1
        and fixed_bytes(limits.threads) + width * longest * probe_bytes > limits.shared_bytes
    ):
        width //= 2
    capacity = min(
        width * longest, (limits.shared_bytes - fixed_bytes(limits.threads)) // probe_bytes
    )
    # Few large tables fit on a multiprocessor, so each needs more threads to keep it busy.
    threads = min(
        threads * power_of_two(capacity * probe_bytes // _MODEST_SHARED_BYTES), limits.threads
    )

    tiles_across, spans = divide_up(queries, width), 1
    if capacity == width * longest:  # spans could not share one workspace in global memory
        shortest = max(threads // width * _ITEMS_PER_THREAD, longest * _ITEMS_PER_PROBE)
        spans = _BLOCKS_PER_MULTIPROCESSOR * limits.multiprocessors // tiles_across
        spans = max(1, min(spans, length // shortest))
    span = divide_up(length, spans)
    shared_bytes = fixed_bytes(threads) + capacity * probe_bytes
    return Tiling(
        tiles_across * divide_up(length, span), threads, shared_bytes, width, span, capacity
    )


def divide_up(total: int, size: int) -> int:
    return -(-total // size)


def power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 0).bit_length()


def source() -> str:
    """All the files as one text, because CuPy's disk cache would not notice a changed header."""
    texts = (files(__package__).joinpath(name).read_text(encoding="utf-8") for name in _FILES)
    return "\n".join(texts).replace('#include "common.cuh"', "")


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
        _kernel(cupy)((sums.size,), (_THREADS,), (values, offsets, sums), shared_mem=8 * _THREADS)
    return sums


@cache
def _kernel(cupy: Any) -> Any:
    source = files(__package__).joinpath("segment_sum.cu").read_text(encoding="utf-8")
    return cupy.RawKernel(source, "segment_sum")
