"""How the queries are cut to fit the memory budget. Any cut gives the same figures.

The caller's thread reads a *strip* of queries, where the threads cannot read for themselves. They
share out its *blocks*. A block whose relevant items are not known beforehand may hold far more of
them than usual, and is then ranked in *pieces*.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ..backends.budget import MEGABYTE, cut, cut_evenly

Span: TypeAlias = tuple[int, int]

# A block on the CPU is large enough to hide Python's overhead, and small enough for the cache.
_HOST_BLOCK_BYTES = 48 * MEGABYTE
# Listing unknown probes is costed at its worst, and seldom touches half of that.
_HOST_LISTED_BLOCK_BYTES = 2 * _HOST_BLOCK_BYTES
# More threads than blocks of this size would only wait for each other.
_LEAST_THREAD_BYTES = 2 * MEGABYTE
# A tiled product reads the whole gallery for each block, so its blocks stay between these sizes.
_FEWEST_TILED_QUERIES, _MOST_TILED_QUERIES = 32, 2048
# Blocks are cut to an equal cost, and may exceed it by one query. Pieces leave that much slack.
_PIECE_SLACK = 1.25


class Costs(NamedTuple):
    """Working memory, in bytes."""

    per_query: int  # while its block is ranked
    # For things of which queries have different numbers: their running count, and the cost of one.
    counted: Sequence[tuple[np.ndarray, float]] = ()
    per_strip_query: int = 0  # for as long as its strip is held; 0 where there are no strips
    per_unknown_probe: int = 0  # 0 where all probes are in `counted`
    reserved: int = 0  # whatever the cut
    in_tiles: bool = False


class Plan(NamedTuple):
    strips: list[list[Span]]  # each strip's blocks, in order
    piece_probes: float  # how many probes to rank at once


def plan(queries: range, costs: Costs, memory: int, threads: int, on_gpu: bool) -> Plan:
    memory = max(memory - costs.reserved, memory // 4)
    strips = [(0, len(queries))]
    if costs.per_strip_query:
        memory //= 2  # half for the strip, and half for ranking it
        strips = cut_evenly(len(queries), costs.per_strip_query, memory)
    if costs.per_unknown_probe:
        memory //= 2  # half for a block's lists, and half for a piece
    limit = memory / threads
    if not on_gpu and not costs.in_tiles:
        limit = min(
            limit, _HOST_LISTED_BLOCK_BYTES if costs.per_unknown_probe else _HOST_BLOCK_BYTES
        )
    first = queries.start
    blocks = [_blocks(first + low, first + high, costs, limit, threads) for low, high in strips]
    pieces = _PIECE_SLACK * limit / costs.per_unknown_probe if costs.per_unknown_probe else math.inf
    return Plan(blocks, pieces)


def _blocks(start: int, stop: int, costs: Costs, limit: float, threads: int) -> list[Span]:
    count = stop - start
    total = count * costs.per_query + sum(
        int(of[stop] - of[start]) * each for of, each in costs.counted
    )
    least = _LEAST_THREAD_BYTES
    if costs.in_tiles:
        least = math.ceil(_FEWEST_TILED_QUERIES * total / count)
        limit = min(limit, _MOST_TILED_QUERIES * total / count)
    limit = min(limit, max(total / threads + 1, least))
    if total <= limit:
        return [(start, stop)]
    totals = np.arange(count + 1) * float(costs.per_query)
    for bounds, each in costs.counted:
        totals += bounds[start : stop + 1] * each
    return [(start + low, start + high) for low, high in cut(totals, limit, threads)]
