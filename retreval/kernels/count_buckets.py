"""Many probes a query: deal the row into buckets of falling score, and look only within each.

A probe's rank is the start of its bucket plus what one vector comparison finds there. Buckets are
equally wide in the score or, for heavy tails and outliers, in its logarithm. Where they are crowded
all the same, each is split and the row is dealt again, so no input is quadratic.

Scores of few bits, such as float16, get a bucket for each value. Counting them is then enough.
"""

from __future__ import annotations

import numpy as np

from .compile import helper, long_helper
from .simd import (
    LANES,
    Number,
    Pointer,
    above,
    bit_length,
    bits,
    count_bits,
    equal,
    from_key,
    integer_key,
    like,
    load,
    lowest_bit,
    prefetch,
    running_total,
    shifted,
    splat,
    store,
)

_CELLS_PER_BUCKET = 3
_MOST_BUCKETS = 2**22  # float32 still tells them apart
# Scores below every probe need no order. Several buckets keep them from queueing on one counter.
_SPARE_BUCKETS = 16
_EXTRA_BUCKETS = 4 + _SPARE_BUCKETS
# Probes in large buckets may compare this many rows' worth of scores before the buckets are split.
_PATIENCE = 16
SPARE_ROOM = _EXTRA_BUCKETS + 2 * LANES  # what each scratch array holds beyond a row's length
# Clearing and summing this many counters takes about as long as sorting one score does.
VALUES_PER_CELL = 12
MOST_VALUES = 2**16


@helper
def value_grid(row: Pointer, length: int) -> tuple[int, int, int]:
    """Return `(top, shift, values)`: a score's bucket is `top - (integer_key(score) >> shift)`.

    `values` is the number of buckets, or 0 if `count_by_value` would need too many. The shift drops
    the bits that are 0 in every score, as they are in float32 that was bfloat16 before.
    """
    highest = lowest = used_bits = integer_key(row[0])
    for at in range(length):
        key = integer_key(row[at])
        highest, lowest = max(highest, key), min(lowest, key)
        used_bits = like(used_bits | key, key)
    shift = lowest_bit(np.int64(used_bits) | (1 << 62))
    top = np.int64(highest) >> shift
    width = np.uint64(top) - np.uint64(np.int64(lowest) >> shift)
    is_narrow = width < np.uint64(min(VALUES_PER_CELL * length, MOST_VALUES))
    return top, shift, int(np.int64(width)) + 1 if is_narrow else 0


@long_helper
def count_by_value(
    row: Pointer,
    length: int,
    probes: Pointer,
    count: int,
    counts: Pointer,
    step: int,
    grid: tuple[int, int, int],
    starts: Pointer,
    place_of: Pointer,
) -> None:
    """Fill the three rows of `counts` from a histogram of the row, on the grid of `value_grid`.

    The row must be a copy that no other thread writes. `starts` and `place_of` are scratch.
    """
    top, shift, values = grid
    _clear(starts, values)
    sizes = shifted(starts, 1)
    for at in range(length):
        bucket = top - (integer_key(row[at]) >> shift)
        place = sizes[bucket]
        place_of[at], sizes[bucket] = place, place + 1
    _accumulate(starts, values)
    for probe in range(count):
        item = probes[probe]
        bucket = top - (integer_key(row[item]) >> shift)
        counts[probe] = starts[bucket]
        counts[step + probe] = starts[bucket + 1] - starts[bucket]
        counts[2 * step + probe] = place_of[item]


@helper
def _clear(table: Pointer, buckets: int) -> None:
    """Zero an entry for each bucket, and one more."""
    for left in range(0, buckets + 1, LANES):
        store(table, left, splat(np.int32(0)))


@helper
def _accumulate(starts: Pointer, buckets: int) -> None:
    """Turn a 0 followed by the buckets' sizes into their starts, and the end of the last."""
    filled = splat(np.int32(0))
    for left in range(0, buckets + 1, LANES):
        totals, filled = running_total(load(starts, left), filled)
        store(starts, left, totals)


@helper
def count_in_buckets(
    row: Pointer,
    length: int,
    probes: Pointer,
    count: int,
    counts: Pointer,
    step: int,
    logarithmic: bool,
    one: Number,
    scratch: tuple[Pointer, Pointer, int, Pointer],
    upcoming: Pointer,
) -> bool:
    """Fill the three rows of `counts`, and return whether the buckets were crowded.

    The row is read several times, so it must be a copy that no other thread writes, without NaN.
    `one` is 1 in the float type to compute in. `upcoming` is fetched meanwhile.
    """
    dealt, tables, room, tops = scratch
    bucket_of, place_of = tables, shifted(tables, room)
    starts, is_uniform = shifted(tables, 2 * room), shifted(tables, 3 * room)
    firsts, shifts = shifted(tables, 4 * room), shifted(tables, 5 * room)
    buckets = min(length // _CELLS_PER_BUCKET + 1, _MOST_BUCKETS)
    _choose_buckets(row, length, probes, count, buckets, one, logarithmic, dealt, bucket_of)
    buckets += _EXTRA_BUCKETS
    crowded = False
    while True:
        _deal(row, length, upcoming, buckets, bucket_of, place_of, starts, is_uniform, dealt)
        layout = (bucket_of, place_of, starts, is_uniform, dealt)
        if _count_probes(row, length, probes, count, layout, counts, step):
            return crowded
        crowded = True
        buckets = _split(row, length, buckets, layout, tops, firsts, shifts)


@helper
def _position(score: Number, one: Number, logarithmic: bool) -> Number:
    """Place a score on the buckets' axis. To be right, this need only never fall as it rises."""
    real = like(score, one)
    return like(integer_key(real), one) if logarithmic else real


@helper
def _bucket(position: Number, top: Number, scale: Number, last: Number) -> Number:
    """Return the bucket of a position, from 0 for those above `top` to `last`."""
    place = (top - position) * scale + like(1.5, top)
    place = place if place > like(0, top) else like(0, top)
    return np.int32(place if place < last else last)


@helper
def _choose_buckets(
    row: Pointer,
    length: int,
    probes: Pointer,
    count: int,
    buckets: int,
    one: Number,
    logarithmic: bool,
    gathered: Pointer,
    bucket_of: Pointer,
) -> None:
    """Spread the buckets over the range of the finite probes."""
    for probe in range(count):
        gathered[probe] = row[probes[probe]]
    # As integers, so that the search for the extremes vectorises.
    infinity = integer_key(like(np.inf, one))
    highest, lowest, worst = like(-infinity, infinity), infinity, infinity
    for probe in range(count):
        key = integer_key(_position(gathered[probe], one, logarithmic))
        highest = max(highest, key if key < infinity else like(-infinity, key))
        lowest = min(lowest, key if key > like(-infinity, key) else infinity)
        worst = min(worst, key)
    top, bottom = from_key(highest, one), from_key(lowest, one)
    if not top >= bottom:
        top = bottom = like(0, one)
    scale = like(min(max(buckets / np.float64(top - bottom), 1e-30), 1e30), one)
    last, last_bucket = like(buckets + 3, one), np.int32(buckets + 3)
    has_spare = _bucket(from_key(worst, one), top, scale, last) < last_bucket
    spare = np.int32(_SPARE_BUCKETS - 1 if has_spare else 0)
    for at in range(np.int32(length)):  # in 32 bits, as the vectors' lanes are
        bucket = _bucket(_position(row[at], one, logarithmic), top, scale, last)
        bucket_of[at] = np.int32(bucket + (at & spare)) if bucket == last_bucket else bucket


@long_helper
def _deal(
    row: Pointer,
    length: int,
    upcoming: Pointer,
    buckets: int,
    bucket_of: Pointer,
    place_of: Pointer,
    starts: Pointer,
    is_uniform: Pointer,
    dealt: Pointer,
) -> None:
    """A stable counting sort by bucket. `place_of` ends as each score's index in `dealt`."""
    _clear(starts, buckets)
    _clear(is_uniform, buckets)
    sizes = shifted(starts, 1)
    for at in range(length):
        bucket = bucket_of[at]
        place = sizes[bucket]
        place_of[at], sizes[bucket] = place, place + 1
    _accumulate(starts, buckets)
    whole = length - length % LANES
    for left in range(0, whole, LANES):
        prefetch(upcoming, left)  # while memory is idle
        # Places first: a load may wait until the address of every earlier store is known.
        for lane in range(LANES):
            place_of[left + lane] += starts[bucket_of[left + lane]]
        for lane in range(LANES):
            dealt[place_of[left + lane]] = row[left + lane]
    for at in range(whole, length):
        place_of[at] += starts[bucket_of[at]]
        dealt[place_of[at]] = row[at]


@long_helper
def _count_probes(
    row: Pointer,
    length: int,
    probes: Pointer,
    count: int,
    layout: tuple[Pointer, ...],
    counts: Pointer,
    step: int,
) -> bool:
    """Fill the three rows of `counts`, which are `step` apart, unless the buckets are crowded."""
    bucket_of, place_of, starts, is_uniform, dealt = layout
    allowance = _PATIENCE * length
    for probe in range(count):
        item = probes[probe]
        bucket, score = bucket_of[item], splat(row[item])
        start = starts[bucket]
        place, size = place_of[item] - start, starts[bucket + 1] - start
        if size <= LANES:
            # What follows the bucket is lower, but for the padding after the last one.
            window, within = load(dealt, start), (1 << size) - 1
            same_bits = bits(equal(window, score)) & within
            greater = count_bits(bits(above(window, score)) & within)
            same, before = count_bits(same_bits), count_bits(same_bits & ((1 << place) - 1))
        elif is_uniform[bucket]:
            greater, same, before = 0, size, place
        else:
            allowance -= size
            if allowance < 0:
                return False
            greater = same = before = 0
            for done in range(0, size, LANES):
                window = load(dealt, start + done)
                within = (1 << min(size - done, LANES)) - 1
                same_bits = bits(equal(window, score)) & within
                greater += count_bits(bits(above(window, score)) & within)
                same += count_bits(same_bits)
                before += count_bits(same_bits & ((1 << min(max(place - done, 0), LANES)) - 1))
            is_uniform[bucket] = same == size
        counts[probe], counts[step + probe], counts[2 * step + probe] = (
            start + greater,
            same,
            before,
        )
    return True


@long_helper
def _split(
    row: Pointer,
    length: int,
    buckets: int,
    layout: tuple[Pointer, ...],
    tops: Pointer,
    firsts: Pointer,
    shifts: Pointer,
) -> int:
    """Cut each bucket's own range of keys into at most as many parts as it has scores.

    That narrows a crowded bucket at least eightfold, so few rounds are ever needed.
    """
    bucket_of, _, starts, _, dealt = layout
    parts = 0
    for bucket in range(buckets):
        start, stop = starts[bucket], starts[bucket + 1]
        if start == stop:
            continue
        top = bottom = integer_key(dealt[start])
        for at in range(start, stop):
            top, bottom = max(top, integer_key(dealt[at])), min(bottom, integer_key(dealt[at]))
        width, most = np.uint64(np.int64(top) - bottom), np.uint64(stop - start)
        shift = bit_length(width // most)
        tops[bucket], firsts[bucket], shifts[bucket] = top, parts, shift
        parts += int(np.int64(width >> np.uint64(shift))) + 1
    for at in range(length):
        bucket = bucket_of[at]
        depth = np.uint64(tops[bucket] - integer_key(row[at]))
        bucket_of[at] = firsts[bucket] + np.int64(depth >> np.uint64(shifts[bucket]))
    return parts
