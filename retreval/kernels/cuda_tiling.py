"""How the count kernel cuts a block of scores into tiles, from sizes that the host knows."""

from __future__ import annotations

from typing import NamedTuple

_MAX_SPAN = 2**16 - 1  # bins in shared memory have 16 bits
_BIN_BYTES = 6  # three of them a probe
_WARP = 32
_ITEMS_PER_THREAD = 16  # fewer would not repay a thread's setup
_BLOCKS_PER_MULTIPROCESSOR = 8  # enough that uneven tiles even out
# Small enough for several blocks on a multiprocessor, so it is granted even if few tiles need it.
_MODEST_SHARED_BYTES = 32 * 1024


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


def plan_tiles(
    limits: Limits, queries: int, length: int, probes: int, key_bytes: int, across_queries: bool
) -> Tiling:
    """Tiles for `queries` by `length` scores. Any tiling gives the same ranks; this one is quick.

    `across_queries` says that neighbours in memory belong to different queries, as in columns.
    """
    probe_bytes = key_bytes + _BIN_BYTES
    most_probes = limits.shared_bytes // probe_bytes // 4 * 4
    # The longest list is known only on the device, so leave room for twice the average.
    room_per_query = min(length, divide_up(2 * probes, queries))
    threads = min(256, limits.threads)

    width = max(1, threads // power_of_two(divide_up(length, _ITEMS_PER_THREAD)))
    if across_queries:
        width = max(width, _WARP)
    elif length >= _WARP:
        width = min(width, max(1, threads // _WARP))
    width = min(width, threads, power_of_two(queries))
    fits = room_per_query <= most_probes
    # A narrower tile reads less of each cache line, which costs less than global atomics would.
    while fits and width * room_per_query > most_probes:
        width //= 2

    wanted = max(width * room_per_query if fits else 0, _MODEST_SHARED_BYTES // probe_bytes)
    capacity = min(most_probes, divide_up(min(wanted, width * length, probes), 4) * 4)
    shared_bytes = capacity * probe_bytes
    # Few large tables fit on a multiprocessor, so each needs more threads to keep it busy.
    threads = min(threads * power_of_two(shared_bytes // _MODEST_SHARED_BYTES), limits.threads)

    tiles_across = divide_up(queries, width)
    spans = divide_up(_BLOCKS_PER_MULTIPROCESSOR * limits.multiprocessors, tiles_across)
    # Every span copies its probes in and its bins out, so it should hold more scores than those.
    shortest = max(threads // width * _ITEMS_PER_THREAD, room_per_query if fits else 0)
    spans = max(min(spans, length // shortest), divide_up(length, _MAX_SPAN))
    span = divide_up(length, spans)
    blocks = tiles_across * divide_up(length, span)
    return Tiling(blocks, threads, shared_bytes, width, span, capacity)


def divide_up(total: int, size: int) -> int:
    return -(-total // size)


def power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 0).bit_length()
