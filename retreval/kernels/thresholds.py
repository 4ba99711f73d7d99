"""Count scores between and at thresholds.

Most scores lie below the lowest threshold, and one vector comparison passes over those. A table
then takes each of the others to within a step or two of its place.
"""

from __future__ import annotations

import numpy as np

from .compile import helper, kernel, rows_of
from .simd import (
    LANES,
    Number,
    append_marked,
    bits,
    flipped,
    load,
    not_below,
    pointer,
    shifted,
    splat,
)

_CHUNK = 1024  # scores that are sifted at once
_SLOTS_PER_THRESHOLD = 4
_LEAST_SLOTS = 4096


class ThresholdTable:
    """Ascending float32 or float64 thresholds, ready to be counted against."""

    def __init__(self, thresholds: np.ndarray) -> None:
        self._count = thresholds.size
        # No score is above these, so a search needs no test for the end.
        self._thresholds = np.append(thresholds, [np.inf] * 3).astype(thresholds.dtype)
        finite = thresholds[np.isfinite(thresholds)].astype(np.float64)
        slots = max(_LEAST_SLOTS, _SLOTS_PER_THRESHOLD * thresholds.size)
        self._origin = float(finite[0]) if finite.size else 0.0
        with np.errstate(all="ignore"):
            scale = slots / (finite[-1] - finite[0]) if finite.size else np.inf
        self._scale = float(scale) if 0 < scale < np.inf else 1.0
        self._firsts = np.empty(slots + 2, np.int32)  # for each slot, its first threshold
        _fill_table(self._thresholds, self._count, self._origin, self._scale, self._firsts)

    def new_bins(self) -> np.ndarray:
        """Return empty bins: for each threshold, that of the scores just below, and at it."""
        return np.zeros(2 * self._count + 2, np.int64)

    def count(self, scores: np.ndarray, flips: bool, step: int, bins: np.ndarray) -> bool:
        """Add `step` to the bin of each score of a matrix, negated if `flips`.

        Its rows must be dense. Return whether it holds a NaN.
        """
        listed = np.empty(_CHUNK + LANES, np.int32)
        table = (self._thresholds, self._origin, self._scale, self._firsts)
        return _count(*rows_of(scores), flips, *table, listed, step, bins)


@helper
def _slot(score: Number, origin: float, scale: float, slots: int) -> Number:
    """A number from 0 to `slots` that never falls as the score rises."""
    place: Number = (np.float64(score) - origin) * scale
    place = place if place > 0 else 0.0
    return np.int64(place if place < slots else slots)


@kernel
def _fill_table(
    thresholds: np.ndarray, count: int, origin: float, scale: float, firsts: np.ndarray
) -> None:
    slot = 0
    for at in range(count):
        last = _slot(thresholds[at], origin, scale, firsts.size - 2)
        while slot <= last:
            firsts[slot] = at
            slot += 1
    for rest in range(slot, firsts.size):
        firsts[rest] = count


@kernel
def _count(
    first_cell: np.ndarray,
    row_step: int,
    height: int,
    width: int,
    flips: bool,
    threshold_array: np.ndarray,
    origin: float,
    scale: float,
    first_array: np.ndarray,
    listed_array: np.ndarray,
    step: int,
    bin_array: np.ndarray,
) -> bool:
    thresholds, firsts = pointer(threshold_array), pointer(first_array)
    listed, bins = pointer(listed_array), pointer(bin_array)
    lowest, slots = thresholds[0], first_array.size - 2
    has_nan = False
    for row_number in range(height):
        for start in range(0, width, _CHUNK):
            row = shifted(pointer(first_cell), row_number * row_step + start)
            length = min(_CHUNK, width - start)
            whole, count = length - length % LANES, 0
            for at in range(0, whole, LANES):
                reaching = not_below(flipped(load(row, at), flips), splat(lowest))
                count += append_marked(shifted(listed, count), bits(reaching), np.int32(at))
            for at in range(whole, length):
                listed[count] = at
                count += not flipped(row[at], flips) < lowest

            for entry in range(count):
                score = flipped(row[listed[entry]], flips)
                has_nan |= score != score
                slot = _slot(score, origin, scale, slots)
                place = np.int64(firsts[slot])
                # Without a branch, since the processor could not guess it.
                place += np.int64(thresholds[place] < score) + (thresholds[place + 1] < score)
                if thresholds[place] < score:  # a crowded slot
                    end = np.int64(firsts[slot + 1])
                    while place < end:
                        middle = (place + end) >> 1
                        if thresholds[middle] < score:
                            place = middle + 1
                        else:
                            end = middle
                bins[2 * place + (thresholds[place] == score)] += step
    return has_nan
