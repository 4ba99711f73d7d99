"""Count scores between and at thresholds.

One vector comparison passes over the scores below the lowest threshold. The range of the thresholds
is cut into equal *slots*, and most of the other scores fall into a slot that holds no threshold, so
they are only tallied there. The rest are compared with their slot's thresholds.
"""

from __future__ import annotations

import numpy as np

from .compile import helper, kernel, rows_of
from .simd import (
    LANES,
    Number,
    Pointer,
    above,
    append_marked,
    bits,
    count_bits,
    flipped,
    load,
    not_below,
    pointer,
    prefetch,
    shifted,
    splat,
)

_CHUNK = 1024  # scores that are sifted at once
_SLOTS_PER_THRESHOLD = 64
_MOST_SLOTS = 2**18  # so that those in use stay in the cache


class ThresholdTable:
    """Ascending float32 or float64 thresholds, ready to be counted against."""

    def __init__(self, thresholds: np.ndarray) -> None:
        self._count = thresholds.size
        # No score is above these, so a search needs no test for the end.
        self._thresholds = np.append(thresholds, [np.inf] * (LANES + 1)).astype(thresholds.dtype)
        finite = thresholds[np.isfinite(thresholds)].astype(np.float64)
        slots = min(_MOST_SLOTS, _SLOTS_PER_THRESHOLD * (self._count + 1))
        self._origin = float(finite[0]) if finite.size else 0.0
        with np.errstate(all="ignore"):
            scale = slots / (finite[-1] - finite[0]) if finite.size else np.inf
        self._scale = float(scale) if 0 < scale < np.inf else 1.0
        self._firsts = np.empty(slots + 2, np.int32)  # for each slot, its first threshold
        _fill_table(self._thresholds, self._count, self._origin, self._scale, self._firsts)
        self._is_occupied = np.diff(self._firsts) > 0
        self._is_occupied[-1] = True  # where +inf falls

    def new_bins(self) -> np.ndarray:
        """Return empty bins: one for each slot, and then those that `by_threshold` describes."""
        return np.zeros(self._is_occupied.size + 2 * self._count + 2, np.int64)

    def by_threshold(self, bins: np.ndarray) -> np.ndarray:
        """Return, for each threshold, how many scores lie just below it and how many at it.

        Two more entries count those above the highest.
        """
        in_slots, counts = bins[: self._is_occupied.size], bins[self._is_occupied.size :].copy()
        free = np.flatnonzero(~self._is_occupied)
        np.add.at(counts, 2 * self._firsts[free].astype(np.int64), in_slots[free])
        return counts

    def count(self, scores: np.ndarray, flips: bool, step: int, bins: np.ndarray) -> bool:
        """Add `step` to the bin of each score of a matrix, negated if `flips`.

        Its rows must be dense. Return whether it holds a NaN.
        """
        scratch = np.empty(3 * _CHUNK + LANES, np.int32)
        table = (self._thresholds, self._origin, self._scale, self._firsts, self._is_occupied)
        return _count(*rows_of(scores), flips, *table, scratch, step, bins)


@helper
def _slot(score: Number, origin: float, scale: float, slots: int) -> Number:
    """A number from 0 to `slots` that never falls as the score rises."""
    place: Number = (np.float64(score) - origin) * scale
    place = place if place > 0 else 0.0
    return np.int32(place if place < slots else slots)


@helper
def _bin(score: Number, slot: int, thresholds: Pointer, firsts: Pointer) -> Number:
    """Twice the number of thresholds below a score, plus 1 if it equals the next."""
    place = np.int64(firsts[slot])
    if thresholds[place + LANES] < score:  # a crowded slot
        end = np.int64(firsts[slot + 1])
        while place < end:
            middle = (place + end) >> 1
            if thresholds[middle] < score:
                place = middle + 1
            else:
                end = middle
    # Without a branch, since the processor could not guess it.
    place += count_bits(bits(above(splat(score), load(thresholds, place))))
    return 2 * place + (thresholds[place] == score)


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
    occupied_array: np.ndarray,
    scratch: np.ndarray,
    step: int,
    bin_array: np.ndarray,
) -> bool:
    thresholds, firsts = pointer(threshold_array), pointer(first_array)
    is_occupied, slots = pointer(occupied_array), occupied_array.size - 1
    slot_of, compared = pointer(scratch), shifted(pointer(scratch), _CHUNK)
    listed = shifted(compared, _CHUNK)
    in_slots, bins = pointer(bin_array), shifted(pointer(bin_array), occupied_array.size)
    lowest = thresholds[0]
    has_nan = False
    for row_number in range(height):
        for start in range(0, width, _CHUNK):
            row = shifted(pointer(first_cell), row_number * row_step + start)
            length = min(_CHUNK, width - start)
            whole, count = length - length % LANES, 0
            for at in range(0, whole, LANES):
                marks = bits(not_below(flipped(load(row, at), flips), splat(lowest)))
                count += append_marked(shifted(listed, count), marks, np.int32(at))
            for at in range(whole, length):
                listed[count] = at
                count += not flipped(row[at], flips) < lowest

            doubtful, places = count, listed
            # Finding every slot, in vectors, pays unless few scores have passed.
            if count > length // 16:
                for at in range(length):
                    has_nan |= row[at] != row[at]
                    slot_of[at] = _slot(flipped(row[at], flips), origin, scale, slots)
                doubtful, places = 0, compared
                for entry in range(count):
                    in_slots[np.uint32(slot_of[listed[entry]])] += step
                for entry in range(count):
                    compared[doubtful] = listed[entry]
                    doubtful += is_occupied[np.uint32(slot_of[listed[entry]])]
            # A loop for each step, so that the cache misses of many scores overlap.
            for entry in range(doubtful):
                slot_of[entry] = _slot(flipped(row[places[entry]], flips), origin, scale, slots)
            for entry in range(doubtful):
                first = np.int64(firsts[slot_of[entry]])
                prefetch(thresholds, first)
                prefetch(bins, 2 * first)
            for entry in range(doubtful):
                score = flipped(row[places[entry]], flips)
                has_nan |= score != score
                compared[entry] = _bin(score, slot_of[entry], thresholds, firsts)
            for entry in range(doubtful):
                bins[np.uint32(compared[entry])] += step
    return has_nan
