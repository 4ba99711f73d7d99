"""The count ranker on a GPU: its scratch arrays, and the launches of its three stages."""

from __future__ import annotations

from typing import Any

from .cuda_program import Program
from .cuda_tiling import divide_up, plan_tiles, power_of_two

# The peak, while the ranks are read: key, three totals and the four results. Only the results
# outlive the call.
BYTES_PER_PROBE = 8 + 12 + 16
MAX_PROBES = 2**29  # in one call, so that an int can index their bins

_BINS_PER_PROBE = 3
_RUNS_PER_MERGE = 16  # one pass then serves most inputs
_INFINITY_BITS = {
    "float16": 0x7C00,
    "bfloat16": 0x7F80,
    "float32": 0x7F80_0000,
    "float64": 0x7FF0_0000_0000_0000,
}


def rank_by_counting(
    program: Program,
    xp: Any,
    scores: Any,
    number_type: str,
    offsets: Any,
    items: Any,
    lower_is_better: bool,
) -> tuple[Any, Any, Any, Any, tuple[int, int] | None]:
    """Order, rank, tie start, tie size and first NaN, for `scores` of shape (queries, items).

    Memory comes from `xp`, the array API namespace of the arrays, so that no second pool grows.
    The launches must go to the stream that `xp` allocates on. The host waits once, to learn of a
    NaN, and not at all for integers.
    """
    queries, length = scores.shape
    probes, key_bytes = items.shape[0], scores.dtype.itemsize
    infinity = _INFINITY_BITS.get(number_type, 0)
    query_stride, item_stride = _element_strides(scores)
    flip = _bits_to_flip(number_type, key_bytes, lower_is_better)
    matrix = (scores, query_stride, item_stride, infinity, flip)

    def empty(dtype: str) -> Any:
        return xp.empty((probes,), dtype=getattr(xp, dtype), device=items.device)

    def empty_keys_and_items() -> tuple[Any, Any]:
        return empty(f"int{8 * key_bytes}"), empty("int32")

    def for_each_probe(kernel: str, threads: int, shared_bytes: int, *args: Any) -> None:
        if probes:
            blocks = divide_up(probes, threads)
            program.launch(kernel, key_bytes, blocks, threads, shared_bytes, *args)

    chunk = min(program.limits.threads, power_of_two(probes))
    threads = min(256, chunk)
    ordered = empty_keys_and_items()
    arguments = (offsets, queries, items, probes)
    for_each_probe("sort_chunks", chunk, 2 * chunk * key_bytes, *matrix, *arguments, *ordered)
    for sizes in _merge_passes(chunk, length, probes):
        runs, ordered = ordered, empty_keys_and_items()
        for_each_probe("merge_runs", threads, 0, *runs, offsets, queries, probes, *sizes, *ordered)
        del runs

    across_queries = queries > 1 and abs(query_stride) < abs(item_stride)
    tiling = plan_tiles(program.limits, queries, length, probes, key_bytes, across_queries)
    counts = xp.zeros((probes * _BINS_PER_PROBE,), dtype=xp.int32, device=items.device)
    cells_from_nan = xp.zeros((1,), dtype=xp.int64, device=items.device)
    program.launch(
        "count_scores",
        key_bytes,
        *(tiling.blocks, tiling.threads, tiling.shared_bytes),
        *(*matrix, offsets, queries, length),
        *(tiling.width, tiling.span, across_queries, tiling.capacity),
        *(*ordered, counts, cells_from_nan),
    )

    totals = _running_total(counts) if probes else counts
    del counts
    rank, tie_start, tie_size = results = [empty("int32") for _ in range(3)]
    for_each_probe("read_ranks", threads, 0, *ordered, totals, *arguments, *results)

    remaining = cells_from_nan.item() if infinity else 0
    first_nan = divmod(queries * length - remaining, length) if remaining else None
    return ordered[1], rank, tie_start, tie_size, first_nan


def _running_total(counts: Any) -> Any:
    """In int32, which may wrap around. CuPy takes its quick scan only where no axis is named."""
    return counts.cumsum_(0) if hasattr(counts, "cumsum_") else counts.cumsum(dtype=counts.dtype)


def _element_strides(scores: Any) -> tuple[int, ...]:
    if hasattr(scores, "stride"):
        return tuple(scores.stride())
    return tuple(stride // scores.dtype.itemsize for stride in scores.strides)


def _bits_to_flip(number_type: str, key_bytes: int, lower_is_better: bool) -> int:
    """As a signed integer, which the kernel cuts to the width of a key."""
    sign = -(1 << 8 * key_bytes - 1) if number_type.startswith("int") else 0
    return sign if lower_is_better else ~sign


def _merge_passes(chunk: int, length: int, probes: int) -> list[tuple[int, int, int]]:
    """For each pass: the size of a chunk, of a sorted run before the pass, and of one after it."""
    # A query's runs are counted from the start of the chunk in which it begins.
    reach = power_of_two(min(probes, chunk - 1 + length))
    passes, run = [], chunk
    while run < reach:
        merged = min(run * _RUNS_PER_MERGE, reach)
        passes.append((chunk, run, merged))
        run = merged
    return passes
