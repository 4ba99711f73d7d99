"""Few probes a query: compare every score with each of them, a vector at a time.

One way reads rows and the other columns. Both fill the three rows of counts that `rank_rows`
describes, and return whether they met a NaN.
"""

from __future__ import annotations

import numpy as np

from .compile import helper, kernel, rows_of
from .simd import (
    LANES,
    Number,
    Pointer,
    above,
    choose,
    equal,
    load,
    pointer,
    prefetch,
    shifted,
    splat,
    store,
    tally,
    total,
    unequal,
)

# Every probe passes over this many scores while they are in the first-level cache.
_CHUNK = 2048
# Columns' counters stay in registers for this many rows.
_ROWS_AT_ONCE = 8


@helper
def _compare(
    row: Pointer, start: int, stop: int, score: Number, ahead: int
) -> tuple[Number, Number]:
    """Count the greater and the equal scores, and fetch those that lie `ahead` of them."""
    greater = same = more_greater = more_same = splat(np.int32(0))
    probe = splat(score)
    whole = stop - (stop - start) % (2 * LANES)
    # Two sets of counters, so that an addition does not wait for the last.
    for at in range(start, whole, 2 * LANES):
        prefetch(row, at + ahead)
        scores, more = load(row, at), load(row, at + LANES)
        greater, same = tally(greater, above(scores, probe)), tally(same, equal(scores, probe))
        more_greater = tally(more_greater, above(more, probe))
        more_same = tally(more_same, equal(more, probe))
    greater_count = np.int64(total(greater) + total(more_greater))
    same_count = np.int64(total(same) + total(more_same))
    for at in range(whole, stop):
        greater_count += row[at] > score
        same_count += row[at] == score
    return greater_count, same_count


@helper
def count_by_comparing(
    row: Pointer, length: int, probes: Pointer, count: int, counts: Pointer, step: int
) -> bool:
    """Count for the `count` probes of one row. The rows of `counts` are `step` apart."""
    nan = False
    for start in range(0, length, _CHUNK):
        stop = min(start + _CHUNK, length)
        for at in range(start, stop):
            nan |= row[at] != row[at]
        for probe in range(count):
            item = np.int64(probes[probe])
            ahead = stop - start + LANES * (probe & 1)  # the next chunk's odd or even lines
            greater, same = _compare(row, start, stop, row[item], ahead)
            before = same if stop <= item else 0
            if start <= item < stop and same > 1:
                for at in range(start, item):
                    before += row[at] == row[item]
            kept = start > 0
            counts[probe] = kept * counts[probe] + greater
            counts[step + probe] = kept * counts[step + probe] + same
            counts[2 * step + probe] = kept * counts[2 * step + probe] + before
    return nan


def layers_of_columns(sizes: np.ndarray) -> np.ndarray:
    """For each group of adjacent columns that share a vector, the most probes that one has."""
    return np.maximum(np.maximum.reduceat(sizes, np.arange(0, sizes.size, LANES)), 1)


def count_in_columns(
    matrix: np.ndarray, offsets: np.ndarray, items: np.ndarray, counts: np.ndarray
) -> bool:
    """Count for the probes of each column, without transposing. There must be a vector of columns.

    A *unit* is one vector of probes: the n-th of each of a group's columns.
    """
    sizes = np.diff(offsets)
    layers = layers_of_columns(sizes)
    # The last group overlaps its neighbour, so that no load passes the end of a row.
    lefts = np.minimum(np.arange(layers.size) * LANES, sizes.size - LANES)
    columns = np.arange(sizes.size).repeat(sizes)
    groups = columns // LANES
    units = (np.cumsum(layers) - layers)[groups] + np.arange(items.size) - offsets[columns]
    lanes = columns - lefts[groups]

    scores = np.zeros((layers.sum(), LANES), matrix.dtype)
    scores[units, lanes] = matrix[items, columns]
    state = np.zeros((len(scores), 4, LANES), np.int32)  # the three counts, and the item
    state[units, 3, lanes] = items
    first, step, length, _ = rows_of(matrix)
    nan = _sweep(first, step, length, lefts.repeat(layers), scores, state)
    counts[:] = state[units, :3, lanes].T

    # The sweep counted the equal scores above a probe only in whole groups of rows.
    tied = np.flatnonzero(counts[1] > 1)
    for back in range(1, _ROWS_AT_ONCE if tied.size else 0):
        tied = tied[items[tied] % _ROWS_AT_ONCE >= back]
        rows, within = items[tied], columns[tied]
        counts[2, tied] += matrix[rows - back, within] == matrix[rows, within]
    return bool(nan)


@kernel
def _sweep(
    first: np.ndarray,
    step: int,
    length: int,
    lefts: np.ndarray,
    scores: np.ndarray,
    state: np.ndarray,
) -> bool:
    """Pass once over the rows, and add to the counts in each unit's `state`."""
    cells, nans = pointer(first), splat(np.int32(0))
    for top in range(0, length, _ROWS_AT_ONCE):
        bottom = min(top + _ROWS_AT_ONCE, length)
        last_row = splat(np.int32(top + _ROWS_AT_ONCE - 1))
        for unit in range(lefts.size):
            probes = load(pointer(scores), unit * LANES)
            counters = shifted(pointer(state), unit * 4 * LANES)
            greater, same = load(counters, 0), load(counters, LANES)
            for row in range(top, bottom):
                values = load(cells, row * step + lefts[unit])
                greater = tally(greater, above(values, probes))
                same = tally(same, equal(values, probes))
                nans = choose(unequal(values, values), splat(np.int32(1)), nans)
            store(counters, 0, greater)
            store(counters, LANES, same)
            is_above_probe = above(load(counters, 3 * LANES), last_row)
            store(counters, 2 * LANES, choose(is_above_probe, same, load(counters, 2 * LANES)))
    return total(nans) > 0
