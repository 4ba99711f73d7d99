"""A short row: sort it whole with a network of vector instructions, and read the probes off.

A key has 32 bits: the score, rounded to its place in the row's range; its own place in the row; and
whether it is a probe. Scores that round alike are then put in order by their exact values.
"""

from __future__ import annotations

import numpy as np

from .compile import helper, long_helper
from .simd import (
    LANES,
    Number,
    Pointer,
    append_marked,
    bit_length,
    bits,
    equal,
    extremes,
    from_key,
    integer_key,
    like,
    load,
    lowest_bit,
    masked,
    merged_pair,
    mirrored,
    pointer,
    prefetch,
    shifted,
    shifted_left,
    sorted_pair,
    splat,
    store,
    unequal,
)

# Scores that round alike may take this many steps, for each in the row, to be put in order.
_PATIENCE = 2
_PAIR = 2 * LANES


@helper
def suits_network(length: int, probes: int) -> bool:
    """Whether the network beats the buckets, whose time grows with the probes too."""
    return 0 < length <= 512 or 0 < length <= min(5 * probes, 8192)


@long_helper
def rank_by_network(
    row: Pointer,
    length: int,
    probe_at: Pointer,
    first_probe: int,
    origin: int,
    one: Number,
    keys: Pointer,
    ranked: np.ndarray,
    low: int,
) -> int:
    """Append the probes to `ranked` from `low` on. Returns their number, or −1 if it gave up.

    `probe_at` is `first_probe` or more at a probe, and adding `origin` to it gives its order. The
    row is read several times, so it must be a copy that no other thread writes, without NaN.
    """
    shift = bit_length(np.uint64(length)) + 1
    _make_keys(row, length, probe_at, first_probe, one, shift, keys)
    _sort(keys, (length + _PAIR - 1) // _PAIR * _PAIR)
    tied = _settle(row, length, shift, keys)
    if tied < 0:
        return -1
    total, places = ranked.shape[1], (1 << (shift - 1)) - 1
    order = shifted(pointer(ranked), low)
    ranks, tie_start, tie_size = (
        shifted(order, total),
        shifted(order, 2 * total),
        shifted(order, 3 * total),
    )
    count = 0
    for at in range(0, length, LANES):
        for output in range(4):
            prefetch(order, output * total + count + 8 * LANES)
        is_probe = unequal(masked(load(keys, at), 1), splat(np.int32(0)))
        count += append_marked(shifted(ranks, count), bits(is_probe), at + 1)
    for probe in range(count):
        order[probe] = origin + probe_at[(keys[ranks[probe] - 1] >> 1) & places]
    for probe in range(count):
        tie_start[probe], tie_size[probe] = ranks[probe], 1
    start = stop = 0
    for probe in range(count if tied else 0):
        at = ranks[probe] - 1
        if at >= stop:
            score, start, stop = row[(keys[at] >> 1) & places], at, at + 1
            while start > 0 and row[(keys[start - 1] >> 1) & places] == score:
                start -= 1
            while stop < length and row[(keys[stop] >> 1) & places] == score:
                stop += 1
        tie_start[probe], tie_size[probe] = start + 1, stop - start
    return count


@helper
def _make_keys(
    row: Pointer,
    length: int,
    probe_at: Pointer,
    first_probe: int,
    one: Number,
    shift: int,
    keys: Pointer,
) -> None:
    """Write each score's key, lowest for the best, and two vectors of padding after them."""
    highest = lowest = integer_key(like(row[0], one))
    for at in range(length):  # as integers, so that this vectorises
        key = integer_key(like(row[at], one))
        highest, lowest = max(highest, key), min(lowest, key)
    top, last = from_key(highest, one), like((1 << min(32 - shift, 24)) - 2, one)
    scale = like(min(last / np.float64(top - from_key(lowest, one)), 1e30), one)
    first = np.int32(first_probe)
    for at in range(np.int32(length)):  # in 32 bits, as the vectors' lanes are
        place = (top - like(row[at], one)) * scale
        rounded = np.int32(place if place < last else last)  # with an infinite score, all are last
        key = np.int32(shifted_left(rounded, shift) ^ np.int32(-(2**31)))
        keys[at] = key | np.int32(at + at) | np.int32(probe_at[at] >= first)
    padding = splat(np.int32(2**31 - 2))
    _store_pair(keys, length, length + LANES, (padding, padding))


@helper
def _sort(keys: Pointer, size: int) -> None:
    """Sort bitonically. The lower value always goes first, so any number of pairs will do."""
    for at in range(0, size, _PAIR):
        _store_pair(keys, at, at + LANES, sorted_pair(load(keys, at), load(keys, at + LANES)))
    run = _PAIR
    while run < size:
        for middle in range(run, size, 2 * run):
            for step in range(0, min(run, size - middle), LANES):
                # The upper run's vectors all stay mirrored, which the rounds below do not mind.
                left, right = middle - LANES - step, middle + step
                low, high = extremes(load(keys, left), mirrored(load(keys, right)))
                _store_pair(keys, left, right, (low, high))
        reach = run // 2
        while reach >= _PAIR:
            at = reach
            while at < size:
                for right in (at, at + LANES):
                    left = right - reach
                    _store_pair(keys, left, right, extremes(load(keys, left), load(keys, right)))
                at = (at + _PAIR) | reach
            reach //= 2
        for at in range(0, size, _PAIR):
            _store_pair(keys, at, at + LANES, merged_pair(load(keys, at), load(keys, at + LANES)))
        run *= 2


@helper
def _store_pair(keys: Pointer, left: int, right: int, pair: tuple[Number, Number]) -> None:
    store(keys, left, pair[0])
    store(keys, right, pair[1])


@helper
def _settle(row: Pointer, length: int, shift: int, keys: Pointer) -> int:
    """Order the scores that rounded alike. Returns whether any are equal, or −1 if it gave up."""
    places, upper = (1 << (shift - 1)) - 1, np.int32(-(1 << shift))
    allowance, tied = _PATIENCE * length, 0
    for left in range(0, length - 1, LANES):
        alike = bits(equal(masked(load(keys, left), upper), masked(load(keys, left + 1), upper)))
        alike &= (1 << min(length - 1 - left, LANES)) - 1
        while alike:
            at = left + 1 + lowest_bit(alike)
            alike &= alike - 1
            key = keys[at]
            score = row[(key >> 1) & places]
            while at > 0 and row[(keys[at - 1] >> 1) & places] < score:
                keys[at] = keys[at - 1]
                at, allowance = at - 1, allowance - 1
            keys[at] = key
            tied |= at > 0 and row[(keys[at - 1] >> 1) & places] == score
            if allowance < 0:
                return -1
    return tied
