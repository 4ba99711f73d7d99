"""Compiled forms of the list operations that would otherwise take longer than the ranking.

Each is as the `Backend` method of its name. Arrays are flat and contiguous.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .cpu_compile import kernel, summing_kernel
from .cpu_simd import pointer

_MOST_DISTINCT = 64
_ALL_ONES = np.empty(0)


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


def position_checksums(
    items: np.ndarray, factors: np.ndarray | None, offsets: np.ndarray
) -> np.ndarray:
    sums = np.empty(offsets.size - 1)
    _position_checksums(items, _ALL_ONES if factors is None else factors, offsets, sums)
    return sums


@summing_kernel
def _position_checksums(items: Any, factors: Any, offsets: Any, sums: Any) -> None:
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
