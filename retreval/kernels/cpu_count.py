"""The count ranker on the CPU: choose a kernel for each tile, then put the probes in rank order."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .cpu_compile import has_dense_rows, kernel, rows_of
from .cpu_few import count_in_columns, count_in_rows, layers_of_columns
from .cpu_many import count_in_buckets
from .cpu_simd import LANES, count_bits, pointer, prefetch, shifted
from .cpu_tiles import is_ready, made_ready, transposed

# Up to this many probes, comparing with each beats dealing the row into buckets.
_FEW_IN_A_ROW = 24
# Up to this many, sweeping the rows beats transposing the columns.
_FEW_IN_A_COLUMN = 6
_TILE_CELLS = 2**19
_TILE_COLUMNS = 64
_MOST_TILE_CELLS = 2**22


def rank_by_counting(
    scores: Any,
    to_host: Callable[[Any], np.ndarray],
    offsets: np.ndarray,
    items: np.ndarray,
    lower_is_better: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, tuple[int, int] | None]:
    """The ranker's five outputs for (queries, items) scores, which `to_host` takes tile by tile."""
    queries, length = scores.shape
    ranked = np.empty((4, items.size), np.int32)
    order, ranks, tie_start, tie_size = ranked
    marks = np.empty((2, length // 64 + 1), np.int64)
    size = _tile_size(scores, offsets)
    for start in range(0, queries, size):
        tile = made_ready(to_host(scores[start : start + size]))
        bounds = offsets[start : start + size + 1]
        base, own_offsets = int(bounds[0]), bounds - bounds[0]
        counts = np.empty((3, own_offsets[-1]), np.int32)
        if _count(tile, own_offsets, items[base : bounds[-1]], counts):
            query = next(at for at, row in enumerate(tile) if np.isnan(row).any())
            first_nan = (start + query, int(np.isnan(tile[query]).argmax()))
            return order, ranks, tie_start, tie_size, first_nan
        _put_in_order(counts, own_offsets, length, lower_is_better, marks, base, ranked)
    return order, ranks, tie_start, tie_size, None


def _tile_size(scores: Any, offsets: np.ndarray) -> int:
    """How many queries to take at once: all, if they are read where they lie."""
    queries, length = scores.shape
    if is_ready(scores) and (has_dense_rows(scores) or _sweeps(offsets)):
        return int(queries)
    # Columns come in whole cache lines, unless they are very long.
    size = max(_TILE_CELLS // length, min(_TILE_COLUMNS, _MOST_TILE_CELLS // length), 1)
    return -(-queries // -(-queries // size))


def _sweeps(offsets: np.ndarray) -> bool:
    sizes = np.diff(offsets)
    return sizes.size >= LANES and layers_of_columns(sizes).mean() <= _FEW_IN_A_COLUMN


def _count(tile: np.ndarray, offsets: np.ndarray, items: np.ndarray, counts: np.ndarray) -> bool:
    if not has_dense_rows(tile):
        if _sweeps(offsets):
            return count_in_columns(tile.T, offsets, items, counts)
        tile = transposed(tile.T)
    has_few = np.diff(offsets) <= _FEW_IN_A_ROW
    few, many = np.flatnonzero(has_few), np.flatnonzero(~has_few)
    first, step, _, length = rows_of(tile)
    return bool(
        (few.size and count_in_rows(first, step, length, few, offsets, items, counts))
        or (many.size and count_in_buckets(tile, many, offsets, items, counts))
    )


@kernel
def _put_in_order(
    counts: Any,
    offsets: Any,
    length: int,
    lower_is_better: bool,
    marks: Any,
    base: int,
    ranked: Any,
) -> None:
    """Ranks are distinct, so a probe's place is the number of marked ranks before its own."""
    probes, words = counts.shape[1], marks.shape[1]
    better = pointer(counts)
    same, before = shifted(better, probes), shifted(better, 2 * probes)
    marked, marked_earlier = pointer(marks), shifted(pointer(marks), words)
    order, step = pointer(ranked), ranked.shape[1]
    ranks, tie_start = shifted(order, step), shifted(order, 2 * step)
    tie_size = shifted(order, 3 * step)
    if lower_is_better:
        for probe in range(probes):
            better[probe] = length - better[probe] - same[probe]
    for query in range(offsets.size - 1):
        low, high = offsets[query], offsets[query + 1]
        for word in range(words):
            marked[word] = 0
        for place in range(base + low, base + high + LANES, LANES):
            for output in range(4):
                prefetch(order, output * step + place)  # they are written out of order
        for probe in range(low, high):
            rank = better[probe] + before[probe]
            marked[rank >> 6] |= 1 << (rank & 63)
        place = base + low
        for word in range(words):
            marked_earlier[word] = place
            place += count_bits(marked[word])
        for probe in range(low, high):
            rank = better[probe] + before[probe]
            word = rank >> 6
            place = marked_earlier[word] + count_bits(marked[word] & ((1 << (rank & 63)) - 1))
            order[place], ranks[place] = base + probe, rank + 1
        # Most queries have no tie, and then these are filled a vector at a time.
        tied = 0
        for probe in range(low, high):
            tied |= same[probe] - 1
            tie_start[base + probe], tie_size[base + probe] = ranks[base + probe], 1
        for place in range(base + low, base + high if tied else 0):
            probe = order[place] - base
            tie_start[place], tie_size[place] = better[probe] + 1, same[probe]
