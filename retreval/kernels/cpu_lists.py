"""Compiled forms of the list operations that would otherwise take longer than the ranking.

Each is as the `Backend` method of its name. Arrays are flat and contiguous.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .cpu_compile import kernel, summing_kernel
from .cpu_simd import LANES, load, pointer, prefetch, shifted, store

_MOST_DISTINCT = 64
_VALUES_AHEAD = 2048
_ALL_ONES = np.empty(0)


def take(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Only for values of 8 bytes."""
    taken = np.empty(positions.size, values.dtype)
    _take(values.view(np.int64), positions, taken.view(np.int64))
    return taken


@kernel
def _take(values: Any, positions: Any, taken: Any) -> None:
    for at in range(taken.size):
        # A ranker's order stays near its own place, but jumps too much for the processor to see.
        prefetch(pointer(values), at + _VALUES_AHEAD)
        pointer(taken)[at] = pointer(values)[pointer(positions)[at]]


def segment_sum(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    sums = np.empty(offsets.size - 1)
    _segment_sum(values, offsets, sums)
    return sums


@summing_kernel
def _segment_sum(values: Any, offsets: Any, sums: Any) -> None:
    for segment in range(sums.size):
        total = 0.0
        for at in range(offsets[segment], offsets[segment + 1]):
            total += pointer(values)[at]
        sums[segment] = total


def weighted_sums(
    weights: np.ndarray,
    ranks: np.ndarray,
    factors: np.ndarray | None,
    offsets: np.ndarray,
    last: np.ndarray,
) -> np.ndarray:
    sums = np.empty(offsets.size - 1)
    _weighted_sums(weights, ranks, _ALL_ONES if factors is None else factors, offsets, last, sums)
    return sums


@summing_kernel
def _weighted_sums(
    weights: Any, ranks: Any, factors: Any, offsets: Any, last: Any, sums: Any
) -> None:
    weight_of, rank_of, factor_of = pointer(weights), pointer(ranks), pointer(factors)
    for segment in range(sums.size):
        start, stop, inside = offsets[segment], offsets[segment + 1], 0
        for at in range(start, stop):
            inside += rank_of[at] <= last[segment]
        total = 0.0
        for at in range(start, start + inside):
            total += weight_of[rank_of[at]] * (factor_of[at] if factors.size else 1.0)
        sums[segment] = total


def root_sums(items: np.ndarray, factors: np.ndarray | None, offsets: np.ndarray) -> np.ndarray:
    sums = np.empty(offsets.size - 1)
    _root_sums(items, _ALL_ONES if factors is None else factors, offsets, sums)
    return sums


@summing_kernel
def _root_sums(items: Any, factors: Any, offsets: Any, sums: Any) -> None:
    for segment in range(sums.size):
        total = 0.0
        for at in range(offsets[segment], offsets[segment + 1]):
            root = math.sqrt(pointer(items)[at] + math.pi)
            total += root * (pointer(factors)[at] if factors.size else 1.0)
        sums[segment] = total


def distinct_in_segments(
    values: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """None if a segment has many distinct values."""
    counts, found = np.empty((2, min(values.size, (offsets.size - 1) * _MOST_DISTINCT)), np.int64)
    bounds = np.zeros_like(offsets)
    # Positive floats order as their bits do.
    if not _distinct(values.view(np.int64), offsets, bounds, counts, found):
        return None
    return bounds, counts[: bounds[-1]], found[: bounds[-1]].view(np.float64)


@kernel
def _distinct(values: Any, offsets: Any, bounds: Any, counts: Any, found: Any) -> bool:
    """Each pass over a segment counts one value and finds the next lower one."""
    end = 0
    for segment in range(offsets.size - 1):
        key = 2**63 - 1
        while key:
            count = lower = 0
            for at in range(offsets[segment], offsets[segment + 1]):
                value = pointer(values)[at]
                count += value == key
                lower = max(lower, value if value < key else 0)
            if count:
                if end - bounds[segment] == _MOST_DISTINCT:
                    return False
                found[end], counts[end] = key, count
                end += 1
            key = lower
        bounds[segment + 1] = end
    return True


def copy_segments(values: np.ndarray, starts: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The segments of `values` that begin at `starts`, laid end to end at `bounds`."""
    copied = np.empty(bounds[-1], values.dtype)
    words = values.itemsize // 4
    _copy(values.view(np.int32), starts * words, bounds * words, copied.view(np.int32))
    return copied


@kernel
def _copy(values: Any, starts: Any, bounds: Any, copied: Any) -> None:
    for segment in range(starts.size):
        source = shifted(pointer(values), starts[segment])
        target = shifted(pointer(copied), bounds[segment])
        size = bounds[segment + 1] - bounds[segment]
        whole = size - size % LANES
        for at in range(0, whole, LANES):
            store(target, at, load(source, at))
        for at in range(whole, size):
            target[at] = source[at]
