"""Selecting the best scores of rows, of columns and of tiles that stream past.

With `flips`, lower is better, and scores are flipped as they are read. Floors are flipped already.

A second sweep would cost as much as the first, so the floors are guessed from a sample of the rows.
A column whose guess was wrong is copied whole.

Scores above the query's floor are appended to its list. A full list is cut down to the best, and
the floor rises. The list stays in the order of the items, so among equals the first ones stay.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .compile import helper, kernel
from .simd import (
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
    pointer,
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

ROWS_AT_ONCE = 8
_ROWS_AHEAD = 16
_ENTRIES_AHEAD = 32
_COLUMN_BITS = 20

PIECE = 1024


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


@kernel
def guess_floors(
    first: Any,
    step: int,
    length: int,
    sample: Any,
    sample_step: int,
    width: int,
    sampled: int,
    probes: Any,
    flips: bool,
    floors: Any,
    rooms: Any,
) -> None:
    """Each column's floor, and room for the scores that should reach it.

    A row of `sample` holds `sampled` scores of one column, flipped.
    """
    offsets, starts, items, depths, marks = probes
    for column in range(width):
        seen, count = (
            shifted(pointer(sample), column * sample_step),
            offsets[column + 1] - offsets[column],
        )
        floor = flipped(least(seen[0]), count >= 0)  # the highest number
        if depths[column] and count:
            expected = depths[column] * sampled / length
            wanted = int(expected + 2.3 * math.sqrt(expected)) + 3
            floor = (
                nth_highest(seen, sampled, wanted, wanted // 32)
                if wanted < sampled
                else least(floor)
            )
        if marks.size:
            own, marked = (
                shifted(pointer(items), starts[column]),
                shifted(pointer(marks), starts[column]),
            )
            floor = floor_for_marks(
                shifted(pointer(first), column), step, own, marked, count, flips, floor
            )
        reaching = count_reaching(seen, sampled, floor, count < 0)
        floors[column] = floor
        rooms[column] = (
            min(int((reaching + 4 * math.sqrt(reaching) + 8) * length / sampled), length) + 1
        )


@kernel
def select_in_columns(
    first: Any,
    step: int,
    length: int,
    floors: Any,
    bounds: Any,
    needed: Any,
    flips: bool,
    scores: Any,
    items: Any,
    spans: Any,
    found: Any,
) -> bool:
    """List each column's scores that reach its floor, with their rows, within its `bounds`.

    `spans` gets where each list starts and ends. Gives up on a NaN, or on many wrong guesses.
    """
    width, cells, listed = floors.size, pointer(first), pointer(found)
    score_at, item_at, limits = pointer(scores), pointer(items), shifted(pointer(bounds), 1)
    starts, ends = pointer(spans), shifted(pointer(spans), width)
    for column in range(width):
        starts[column] = ends[column] = bounds[column]
    for top in range(0, length, ROWS_AT_ONCE):
        count, rows = 0, shifted(cells, top * step)
        for row in range(min(ROWS_AT_ONCE, length - top)):
            more = list_reaching(
                shifted(rows, row * step),
                width,
                pointer(floors),
                width > 0,
                flips,
                row << _COLUMN_BITS,
                shifted(listed, count),
                _ROWS_AHEAD * step,
            )
            if more < 0:
                return False
            prefetch(rows, (row + _ROWS_AHEAD) * step + width - 1)
            count += more
        for at in range(count):
            row, column = listed[at] >> _COLUMN_BITS, listed[at] & (2**_COLUMN_BITS - 1)
            end = ends[column]
            # The processor cannot follow this many lists by itself.
            prefetch(score_at, end + _ENTRIES_AHEAD)
            prefetch(item_at, end + _ENTRIES_AHEAD)
            score_at[end], item_at[end] = flipped(rows[row * step + column], flips), top + row
            ends[column] = min(end + 1, limits[column] - 1)
    spare = bounds[width]
    for column in range(width):
        if ends[column] == limits[column] - 1 or ends[column] - starts[column] < needed[column]:
            if ends[column] - starts[column] == length:
                continue
            if spare + length > scores.size:
                return False
            for row in range(length):
                score_at[spare + row] = flipped(cells[row * step + column], flips)
                item_at[spare + row] = row
            starts[column], ends[column] = spare, spare + length
            spare += length
    return True


@kernel
def keep_best(
    first: Any,
    step: int,
    rows: int,
    width: int,
    first_item: int,
    is_last: bool,
    flips: bool,
    state: Any,
    scores: Any,
    items: Any,
    floors: Any,
    vector: Any,
    found: Any,
) -> int:
    """Offer a tile. Returns the first row with a NaN, or −1.

    A row of `state` holds where its list starts, its room, how many to keep and how many it has.
    """
    listed = pointer(found)
    for query in range(rows):
        row, floor = shifted(pointer(first), query * step), floors[query]
        room, wanted, held = state[query, 1], state[query, 2], state[query, 3]
        kept, kept_items = (
            shifted(pointer(scores), state[query, 0]),
            shifted(pointer(items), state[query, 0]),
        )
        left = at = count = 0
        while True:
            while at < count and held < room:
                score = flipped(row[listed[at]], flips)
                kept[held], kept_items[held] = score, first_item + listed[at]
                held += score >= floor
                at += 1
            is_done = at == count and left == width
            if held == room or (is_done and is_last and held > wanted):
                edge = nth_highest(kept, held, wanted, held - held)
                surplus = count_reaching(kept, held, edge, held < 0) - wanted
                # What ties with the edge goes from the back; a later item must then beat it.
                for back in range(held - 1, -1, -1):
                    if surplus == 0:
                        break
                    if kept[back] == edge:
                        kept_items[back] = -1
                        surplus -= 1
                staying = 0
                for entry in range(held):
                    score, item = kept[entry], kept_items[entry]
                    kept[staying], kept_items[staying] = score, item
                    staying += (score >= edge) & (item >= 0)
                key = integer_key(edge)
                held, floor = staying, from_key(max(like(key + 1, key), key), edge)
            if is_done:
                break
            if at == count:
                size = min(PIECE, width - left)
                store(pointer(vector), 0, splat(floor))
                count = list_reaching(
                    shifted(row, left), size, pointer(vector), size < 0, flips, left, listed, size
                )
                if count < 0:
                    return query
                left, at = left + size, 0
        state[query, 3], floors[query] = held, floor
    return -1
