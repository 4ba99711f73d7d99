"""Selecting the best scores of rows, of columns and of tiles that stream past.

A *floor* is a score that the selected ones reach. With `flips`, lower is better, and scores are
flipped as they are read. Floors are flipped already.

Helpers get constants as `np.bool_` and `np.int64`, since a literal would compile another copy.
"""

from __future__ import annotations

import math

import numpy as np

from .compile import helper, kernel
from .simd import (
    LANES,
    Number,
    Pointer,
    above,
    append_marked,
    at_least,
    bits,
    choose,
    count_bits,
    either,
    either_nan,
    flipped,
    from_key,
    higher,
    integer_key,
    least,
    like,
    load,
    lowest_bit,
    not_below,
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

# Up to this depth, two vectors of maxima give a floor that few other scores reach.
_SHALLOW = 20
_FEWEST_GROUPS = 128
_HALVINGS_BY_VALUE = 10

ROWS_AT_ONCE = 8  # that `select_in_columns` lists before it moves their scores
_ROWS_AHEAD = 16
_ENTRIES_AHEAD = 32
_COLUMN_BITS = 20

PIECE = 1024  # how many scores `keep_best` compares with one floor


@helper
def count_reaching(scores: Pointer, length: int, floor: Number, flips: bool) -> int:
    """How many of the scores reach the floor."""
    counts, floors, whole = splat(np.int32(0)), splat(floor), length - length % LANES
    for at in range(0, whole, LANES):
        counts = tally(counts, at_least(flipped(load(scores, at), flips), floors))
    count = np.int64(total(counts))
    while whole < length:
        count += flipped(scores[whole], flips) >= floor
        whole += 1
    return int(count)


@helper
def nth_highest(scores: Pointer, length: int, wanted: int, slack: int) -> Number:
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
        count = count_reaching(scores, length, from_key(middle, example), np.bool_(False))
        if count >= wanted:
            low, reaching = middle, count
        else:
            high = like(middle - 1, high)
    return from_key(low, example)


@helper
def floor_for_depth(
    row: Pointer, length: int, depth: int, flips: bool, maxima: Pointer, upcoming: Pointer
) -> Number:
    """A floor that `depth` scores reach, and not many more.

    The row is folded into groups. A floor that `depth` of their maxima reach cannot be too high.
    `maxima` is scratch, and the start of `upcoming` may be fetched meanwhile.
    """
    if depth <= _SHALLOW:
        return _shallow_floor(row, length, depth, flips, maxima, upcoming)
    groups = min(max(3 * depth, _FEWEST_GROUPS), length // 2) // LANES * LANES
    if groups < depth:
        return least(row[0])
    for at in range(0, groups, LANES):
        store(maxima, at, splat(least(row[0])))
    group = 0
    for at in range(0, length - LANES + 1, LANES):
        store(maxima, group, higher(load(maxima, group), flipped(load(row, at), flips)))
        group = 0 if group + LANES == groups else group + LANES
    return nth_highest(maxima, groups, depth, depth // 8 + 1)


@helper
def _shallow_floor(
    row: Pointer, length: int, depth: int, flips: bool, maxima: Pointer, upcoming: Pointer
) -> Number:
    """`floor_for_depth` with so few groups that their maxima stay in registers."""
    floor = least(row[0])
    even = odd = splat(floor)
    for at in range(0, length - 2 * LANES + 1, 2 * LANES):
        prefetch(upcoming, at >> 1)
        scores, more = flipped(load(row, at), flips), flipped(load(row, at + LANES), flips)
        even = choose(above(scores, even), scores, even)
        odd = choose(above(more, odd), more, odd)
    store(maxima, 0, even)
    store(maxima, LANES, odd)
    # Trying every maximum takes more steps than a search would, but none is a guessed branch.
    for group in range(2 * LANES):
        trial = splat(maxima[group])
        reaching = count_bits(bits(at_least(even, trial)) | bits(at_least(odd, trial)) << LANES)
        candidate = maxima[group] if reaching >= depth else least(floor)
        floor = candidate if candidate > floor else floor
    return floor


@helper
def floor_for_marks(
    row: Pointer, step: int, probes: Pointer, marks: Pointer, count: int, flips: bool, floor: Number
) -> Number:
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
    row: Pointer,
    length: int,
    floors: Pointer,
    is_each: bool,
    flips: bool,
    first: int,
    listed: Pointer,
    ahead: int,
) -> int:
    """List `first` plus the place of each score that reaches its floor. Returns −1 on a NaN.

    `floors` holds one for each score or, unless `is_each`, a vector of equal ones. Meanwhile
    fetches the scores that lie `ahead` of these.
    """
    count, nans, each = 0, 0, -np.int64(is_each)
    whole = length - length % (4 * LANES)
    for left in range(0, whole, 4 * LANES):
        cells, limits = shifted(row, left), shifted(floors, left & each)
        first_pair, first_nans = _reaching_pair(cells, limits, each, flips, ahead)
        cells, limits = shifted(cells, 2 * LANES), shifted(limits, 2 * LANES & each)
        last_pair, last_nans = _reaching_pair(cells, limits, each, flips, ahead)
        masks = first_pair + last_pair
        # A NaN counts as reaching, so one test passes over most of a shallow selection.
        if bits(either(either(masks[0], masks[1]), either(masks[2], masks[3]))):
            nans |= bits(either(first_nans, last_nans))
            for vector in range(4):
                at = first + left + vector * LANES
                count += append_marked(shifted(listed, count), bits(masks[vector]), at)
    while whole < length and length >= LANES:
        window = min(whole, length - LANES)  # the last vector overlaps the one before
        prefetch(row, window + ahead)
        scores = flipped(load(row, window), flips)
        marks = bits(at_least(scores, load(floors, window & each))) >> (whole - window)
        nans |= bits(unequal(scores, scores))
        count += append_marked(shifted(listed, count), marks, first + whole)
        whole += LANES
    while whole < length:
        score = flipped(row[whole], flips)
        listed[count] = first + whole
        count += score >= floors[whole & each]
        nans |= score != score
        whole += 1
    return -1 if nans else count


@helper
def _reaching_pair(
    cells: Pointer, floors: Pointer, each: int, flips: bool, ahead: int
) -> tuple[tuple[Number, Number], Number]:
    """Masks of the scores in two vectors that are not below their floors, and one of NaN."""
    prefetch(cells, ahead)
    prefetch(cells, ahead + LANES)
    scores, more = flipped(load(cells, 0), flips), flipped(load(cells, LANES), flips)
    masks = not_below(scores, load(floors, 0)), not_below(more, load(floors, LANES & each))
    return masks, either_nan(scores, more)


@kernel
def guess_floors(
    first: np.ndarray,
    step: int,
    length: int,
    sample: np.ndarray,
    sample_step: int,
    width: int,
    sampled: int,
    probes: tuple[np.ndarray, ...],
    flips: bool,
    floors: np.ndarray,
    rooms: np.ndarray,
) -> None:
    """Fill in each column's floor, and the room for the scores that should reach it.

    A second sweep would cost as much as the first, so the floors are guessed. A row of `sample`
    holds `sampled` scores of one column, flipped.
    """
    offsets, starts, items, depths, marks = probes
    for column in range(width):
        seen = shifted(pointer(sample), column * sample_step)
        count = offsets[column + 1] - offsets[column]
        floor = flipped(least(seen[0]), np.bool_(True))  # the highest number
        if depths[column] and count:
            expected = depths[column] * sampled / length
            wanted = int(expected + 2.3 * math.sqrt(expected)) + 3
            floor = least(floor)
            if wanted < sampled:
                floor = nth_highest(seen, sampled, wanted, wanted // 32)
        if marks.size:
            cells = shifted(pointer(first), column)
            column_probes = shifted(pointer(items), starts[column])
            marked = shifted(pointer(marks), starts[column])
            floor = floor_for_marks(cells, step, column_probes, marked, count, flips, floor)
        reaching = count_reaching(seen, sampled, floor, np.bool_(False))
        floors[column] = floor
        expected = (reaching + 4 * math.sqrt(reaching) + 8) * length / sampled
        rooms[column] = min(int(expected), length) + 1


@kernel
def select_in_columns(
    first: np.ndarray,
    step: int,
    length: int,
    floors: np.ndarray,
    bounds: np.ndarray,
    needed: np.ndarray,
    flips: bool,
    scores: np.ndarray,
    items: np.ndarray,
    spans: np.ndarray,
    reaching: np.ndarray,
) -> bool:
    """List each column's scores that reach its floor, with their rows, within its `bounds`.

    `spans` gets where each list starts and ends. A column whose floor was guessed wrong is copied
    whole. Returns False if it gives up, on a NaN or on many wrong guesses.
    """
    width, cells, listed = floors.size, pointer(first), pointer(reaching)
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
                np.bool_(True),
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
    first: np.ndarray,
    step: int,
    rows: int,
    width: int,
    first_item: int,
    is_last: bool,
    flips: bool,
    state: np.ndarray,
    scores: np.ndarray,
    items: np.ndarray,
    floors: np.ndarray,
    vector: np.ndarray,
    reaching: np.ndarray,
) -> int:
    """Offer a tile. Returns the first row with a NaN, or −1.

    Scores that reach the query's floor are appended to its list. A full list is cut down to the
    best, and the floor rises. The list stays in the order of the items, so among equals the first
    ones stay.

    A row of `state` holds where its list starts, its room, how many to keep and how many it has.
    """
    listed = pointer(reaching)
    for query in range(rows):
        row, floor = shifted(pointer(first), query * step), floors[query]
        room, wanted, held = state[query, 1], state[query, 2], state[query, 3]
        kept = shifted(pointer(scores), state[query, 0])
        kept_items = shifted(pointer(items), state[query, 0])
        left = at = count = 0
        while True:
            while at < count and held < room:
                score = flipped(row[listed[at]], flips)
                kept[held], kept_items[held] = score, first_item + listed[at]
                held += score >= floor
                at += 1
            is_done = at == count and left == width
            if held == room or (is_done and is_last and held > wanted):
                edge = nth_highest(kept, held, wanted, np.int64(0))
                surplus = count_reaching(kept, held, edge, np.bool_(False)) - wanted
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
                    shifted(row, left),
                    size,
                    pointer(vector),
                    np.bool_(False),
                    flips,
                    left,
                    listed,
                    size,
                )
                if count < 0:
                    return query
                left, at = left + size, 0
        state[query, 3], floors[query] = held, floor
    return -1
