"""How the count kernel cuts a block of scores into tiles, from sizes that the host knows."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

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
