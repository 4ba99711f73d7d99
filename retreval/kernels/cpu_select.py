"""Picking out the scores that reach a *floor*, and finding a floor that enough of them reach.

With `flips`, lower is better, and scores are flipped as they are read. Floors are flipped already.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .cpu_compile import helper
from .cpu_simd import (
    LANES,
    above,
    append_marked,
    at_least,
    bits,
    choose,
    flipped,
    from_key,
    integer_key,
    least,
    like,
    load,
    lowest_bit,
    prefetch,
    shifted,
    splat,
    store,
    tally,
    total,
    unequal,
)

EVERY, BEST = 1, 2  # as in the rankers' contract

_FEWEST_GROUPS = 128
_HALVINGS_BY_VALUE = 10


@helper
def count_reaching(scores: Any, length: int, floor: Any, flips: bool) -> Any:
    counts, floors, whole = splat(np.int32(0)), splat(floor), length - length % LANES
    for at in range(0, whole, LANES):
        counts = tally(counts, at_least(flipped(load(scores, at), flips), floors))
    count = np.int64(total(counts))
    while whole < length:
        count += flipped(scores[whole], flips) >= floor
        whole += 1
    return count


@helper
def nth_highest(scores: Any, length: int, wanted: int, slack: int) -> Any:
    """A floor that `wanted` scores reach, and at most `slack` more unless they are tied."""
    example = scores[0]
    low = high = integer_key(example)
    for at in range(length):  # as integers, so that this vectorises
        low, high = min(low, integer_key(scores[at])), max(high, integer_key(scores[at]))
    reaching, halvings = length, 0
    while reaching > wanted + slack and low < high:
        middle = like((low >> 1) + (high >> 1) + ((low | high) & 1), low)
        if halvings < _HALVINGS_BY_VALUE:
            # Half of the keys around 0 are tiny numbers, which few scores are.
            mean = from_key(low, example) / 2 + from_key(high, example) / 2
            key = integer_key(like(mean, example))
            middle = key if low < key <= high else middle
        halvings += 1
        count = count_reaching(scores, length, from_key(middle, example), halvings < 0)
        if count >= wanted:
            low, reaching = middle, count
        else:
            high = like(middle - 1, high)
    return from_key(low, example)


@helper
def floor_for_depth(row: Any, length: int, depth: int, flips: bool, maxima: Any) -> Any:
    """A floor that `depth` scores reach, and not many more.

    The row is folded into groups. A floor that `depth` of their maxima reach cannot be too high.
    """
    groups = min(max(3 * depth, _FEWEST_GROUPS), length // 2) // LANES * LANES
    if groups < depth:
        return least(row[0])
    for at in range(0, groups, LANES):
        store(maxima, at, splat(least(row[0])))
    group = 0
    for at in range(0, length - LANES + 1, LANES):
        scores, held = flipped(load(row, at), flips), load(maxima, group)
        store(maxima, group, choose(above(scores, held), scores, held))
        group = 0 if group + LANES == groups else group + LANES
    return nth_highest(maxima, groups, depth, depth // 8 + 1)


@helper
def floor_for_marks(
    row: Any, step: int, probes: Any, marks: Any, count: int, flips: bool, floor: Any
) -> Any:
    """`floor`, lowered to the probes that the marks ask for. Scores are `step` apart."""
    best, has_best = least(floor), False
    for left in range(0, count, LANES):
        marked = 0
        if left + LANES <= count:
            marked = bits(unequal(load(marks, left), splat(np.uint8(0))))
        for at in range(count - left if left + LANES > count else 0):
            marked |= (marks[left + at] != 0) << at
        while marked:
            probe = left + lowest_bit(marked)
            marked &= marked - 1
            score = flipped(row[probes[probe] * step], flips)
            if marks[probe] & EVERY and score < floor:
                floor = score
            if marks[probe] & BEST:
                best, has_best = score if score > best else best, True
    return best if has_best and best < floor else floor


@helper
def list_reaching(
    row: Any,
    length: int,
    floors: Any,
    is_each: bool,
    flips: bool,
    first: int,
    listed: Any,
    ahead: int,
) -> int:
    """List `first` plus the place of each score that reaches its floor. Returns −1 on a NaN.

    `floors` holds one for each score or, unless `is_each`, a vector of equal ones. Meanwhile
    fetches the scores that lie `ahead` of these.
    """
    count, nans, each = 0, 0, -np.int64(is_each)
    whole = length - length % (4 * LANES)
    for left in range(0, whole, 4 * LANES):
        marks = 0
        for at in range(0, 4 * LANES, LANES):
            prefetch(row, left + at + ahead)
            scores = flipped(load(row, left + at), flips)
            marks |= bits(at_least(scores, load(floors, (left + at) & each))) << at
            nans |= bits(unequal(scores, scores))
        if marks:
            for at in range(0, 4 * LANES, LANES):
                count += append_marked(shifted(listed, count), marks >> at, first + left + at)
    while whole < length:
        score = flipped(row[whole], flips)
        listed[count] = first + whole
        count += score >= floors[whole & each]
        nans |= score != score
        whole += 1
    return -1 if nans else count
