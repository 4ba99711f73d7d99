"""Ranking the probes of one row after another: select if that pays, count, and put in order.

Every way of counting fills three rows of *counts*, with an entry for each probe: how many scores
are greater, how many are equal, and how many of the equal ones have a lower index.
"""

from __future__ import annotations

import numpy as np

from .compile import helper, kernel, long_helper
from .count_buckets import count_by_value, count_in_buckets, value_grid
from .count_pairwise import count_by_comparing
from .select import count_reaching, floor_for_depth, floor_for_marks, list_reaching
from .simd import (
    LANES,
    Number,
    Pointer,
    above,
    bits,
    count_bits,
    equal,
    flipped,
    least,
    load,
    lowest_bit,
    pointer,
    prefetch,
    shifted,
    splat,
    store,
    unequal,
)
from .sort_network import rank_by_network, suits_network

# Up to this many probes, comparing with each beats dealing the row into buckets.
FEW = 24
# Up to this many, it also beats selecting first.
_VERY_FEW = 3
_SHORTEST_SELECTED = 256
# Whether selecting pays is judged by this many of a row's scores.
_GLIMPSE = 128
_MOST_SELECTED_SHARE = 0.6
# A way of counting that did not suit one row is not tried on this many after it.
_ROWS_AFTER_GIVING_UP = 32
# A search of a query's probes costs as much as entering this many of them in a table.
_PROBES_A_SEARCH = 16


@kernel
def rank_rows(
    first: np.ndarray,
    spans: np.ndarray,
    listed: np.ndarray,
    probes: tuple[np.ndarray, ...],
    flips: bool,
    one: Number,
    reals: np.ndarray,
    tables: np.ndarray,
    histogram: np.ndarray,
    per_probe: np.ndarray,
    words: np.ndarray,
    ranked: np.ndarray,
    bounds: np.ndarray,
) -> int:
    """Append each row's probes to `ranked`, from `bounds[0]` on. Returns a row with a NaN, or −1.

    Row q lies between `spans[0, q]` and `spans[1, q]`, counted from `first`. If `listed` is not
    empty, the rows are selected and flipped already, and it holds the item of each score.
    `one` to `words` are scratch, which `rank.Counter` makes. Unless it has room for a row, no
    query may have more than `FEW` probes.
    """
    offsets, starts, items, depths, marks = probes
    room, queries = tables.shape[1], spans.shape[1]
    copied, dealt = pointer(reals), shifted(pointer(reals), room)
    # The first three tables are done with before any dealing. The last outlives a row: it holds
    # the number, among all the block's, of the latest probe at each item.
    chosen, probe_of = pointer(tables), shifted(pointer(tables), 6 * room)
    keys, probe_of_chosen = shifted(chosen, room), shifted(chosen, 2 * room)
    counts, step = pointer(per_probe), per_probe.shape[1]
    places, origins = shifted(counts, 3 * step), shifted(counts, 4 * step)
    scratch = (dealt, pointer(tables), room, pointer(words))
    # The next row is probably like this one. A literal would have the helpers compiled twice.
    logarithmic: Number = np.bool_(False)
    next_network = next_histogram = 0
    for query in range(queries):
        row, length = shifted(pointer(first), spans[0, query]), spans[1, query] - spans[0, query]
        to_next = spans[0, min(query + 1, queries - 1)] - spans[0, query]
        upcoming, first_probe = shifted(row, to_next), offsets[query]
        row_probes, count = shifted(pointer(items), starts[query]), offsets[query + 1] - first_probe
        for at in range(0, count, LANES):
            prefetch(row_probes, at)

        is_selected, row_items = listed.size > 0, chosen
        if is_selected:
            row_items = shifted(pointer(listed), spans[0, query])
        elif count > _VERY_FEW and _SHORTEST_SELECTED <= length < room:
            floor = flipped(least(row[0]), np.bool_(True))  # the highest number
            if not depths.size:
                is_sparse = 32 * count < length
                floor = _worst(row, row_probes, count, flips) if is_sparse else least(floor)
            if marks.size:
                marked = shifted(pointer(marks), starts[query])
                floor = floor_for_marks(row, np.int64(1), row_probes, marked, count, flips, floor)
            pays = _few_reach(row, floor, count, flips)
            if pays and depths.size and depths[query]:
                deep = floor_for_depth(row, length, depths[query], flips, dealt, upcoming)
                floor = min(floor, deep)
                pays = _few_reach(row, floor, count, flips)
            if pays:
                store(dealt, 0, splat(floor))
                length = list_reaching(
                    row, length, dealt, np.bool_(False), flips, np.int64(0), chosen, to_next
                )
                if length < 0:
                    return query
                is_selected = True

        if is_selected or count > FEW:
            if not listed.size:
                if _copy(row, chosen, is_selected, length, flips, copied):
                    return query
                row = copied
            probe_at = probe_of_chosen if is_selected else probe_of
            if is_selected and max(_PROBES_A_SEARCH * length, LANES) < count:
                _search_probes(row_items, length, row_probes, count, first_probe, probe_at)
            else:
                for probe in range(count):
                    probe_of[row_probes[probe]] = first_probe + probe
                for at in range(length if is_selected else 0):
                    probe_at[at] = probe_of[row_items[at]]

            top = shift = values = 0
            if length and query >= next_histogram:
                top, shift, values = value_grid(row, length)
                next_histogram = query if values else query + _ROWS_AFTER_GIVING_UP
            if not values and suits_network(length, count) and query >= next_network:
                origin = starts[query] - first_probe
                kept = rank_by_network(
                    row, length, probe_at, first_probe, origin, one, keys, ranked, bounds[query]
                )
                if kept >= 0:
                    bounds[query + 1] = bounds[query] + kept
                    continue
                next_network = query + _ROWS_AFTER_GIVING_UP
            if is_selected:
                row_probes, count = places, 0
                for at in range(length):
                    places[count], origins[count] = at, probe_at[at] - first_probe
                    count += probe_at[at] >= first_probe
            if values:
                grid = (top, shift, values)
                count_by_value(
                    row, length, row_probes, count, counts, step, grid, pointer(histogram), keys
                )
            else:
                logarithmic ^= count_in_buckets(
                    row,
                    length,
                    row_probes,
                    count,
                    counts,
                    step,
                    logarithmic,
                    one,
                    scratch,
                    upcoming,
                )
            reverses = False
        else:
            if count_by_comparing(row, length, row_probes, count, counts, step):
                return query
            reverses = flips

        for probe in range(0 if is_selected else count):
            origins[probe] = probe
        _put_in_order(
            counts,
            step,
            count,
            length,
            reverses,
            origins,
            starts[query],
            pointer(words),
            ranked,
            bounds[query],
        )
        bounds[query + 1] = bounds[query] + count
    return -1


@helper
def _few_reach(row: Pointer, floor: Number, probes: int, flips: bool) -> bool:
    """Whether selecting above this floor would pay."""
    share = count_reaching(row, np.int64(_GLIMPSE), floor, flips) / _GLIMPSE
    return share < min(_MOST_SELECTED_SHARE, probes / FEW / 2)


@helper
def _worst(row: Pointer, probes: Pointer, count: int, flips: bool) -> Number:
    """The lowest of the probes' flipped scores."""
    worst = flipped(row[probes[0]], flips)
    for probe in range(1, count):
        score = flipped(row[probes[probe]], flips)
        worst = score if score < worst else worst
    return worst


@helper
def _copy(
    row: Pointer, chosen: Pointer, is_selected: bool, count: int, flips: bool, copied: Pointer
) -> bool:
    """Flip the row, or its chosen scores, into a copy. Returns whether that holds a NaN."""
    for at in range(count if is_selected else 0):
        copied[at] = row[chosen[at]]
    source, nans = copied if is_selected else row, 0
    for at in range(0, count - count % LANES, LANES):
        scores = flipped(load(source, at), flips)
        store(copied, at, scores)
        nans |= bits(unequal(scores, scores))
    for at in range(count - count % LANES, count):
        copied[at] = flipped(source[at], flips)
        nans |= copied[at] != copied[at]
    return nans != 0


@helper
def _search_probes(
    items: Pointer, length: int, probes: Pointer, count: int, first_probe: int, probe_at: Pointer
) -> None:
    """Set `probe_at` to `first_probe` plus each item's place among `probes`, or to −1.

    There must be a vector of probes. They are cut into as many stretches as it has lanes. Vector
    comparisons find an item's stretch and its place in it, since a search by halves would branch.
    """
    stretch = (count + LANES - 1) // LANES
    for lane in range(LANES):
        probe_at[lane] = probes[min((lane + 1) * stretch, count) - 1]
    stretch_ends = load(probe_at, 0)
    for at in range(length):
        item = splat(items[at])
        start, size = stretch * count_bits(bits(above(item, stretch_ends))), stretch
        while size > 2 * LANES:
            half = size >> 1
            start += half * (probes[min(start + half, count - 1)] <= items[at])
            size -= half
        found = -1
        for left in (min(start, count - LANES), min(start + LANES, count - LANES)):
            matches = bits(equal(item, load(probes, left)))
            unless_none = (matches - 1) >> 63  # all ones, which is −1, if nothing matches
            found = max(found, (first_probe + left + lowest_bit(matches)) | unless_none)
        probe_at[at] = found


@long_helper
def _put_in_order(
    counts: Pointer,
    step: int,
    count: int,
    length: int,
    reverses: bool,
    origins: Pointer,
    origin: int,
    marked: Pointer,
    ranked: np.ndarray,
    low: int,
) -> None:
    """Turn the probes' counts into entries of `ranked`, best first, from `low` on.

    Ranks are distinct, so a probe's place is the number of ranks before its own that are set in
    the bitmap `marked`. Its order is `origin` plus its entry in `origins`.
    """
    better, same, ahead = counts, shifted(counts, step), shifted(counts, 2 * step)
    words, total = length // 64 + 1, ranked.shape[1]
    marked_earlier, order = shifted(marked, words), shifted(pointer(ranked), low)
    ranks = shifted(order, total)
    tie_start = shifted(order, 2 * total)
    tie_size = shifted(order, 3 * total)
    tied = 0
    for probe in range(count):
        better[probe] = length - better[probe] - same[probe] if reverses else better[probe]
        ahead[probe] = min(max(ahead[probe] + better[probe], 0), length - 1)
        tied |= same[probe] - 1
    for word in range(words):
        marked[word] = 0
    for place in range(0, count + LANES, LANES):
        for output in range(4):
            prefetch(order, output * total + place)  # they are written out of order
    for probe in range(count):
        rank: Number = np.int64(ahead[probe])
        # Two ranks meet only if another thread wrote the scores. Every place must still be filled.
        while marked[rank >> 6] >> (rank & 63) & 1:
            rank = rank + 1 if rank + 1 < length else 0
            ahead[probe] = rank
        marked[rank >> 6] |= 1 << (rank & 63)
    place = 0
    for word in range(words):
        marked_earlier[word] = place
        place += count_bits(marked[word])
    for probe in range(count):
        rank = ahead[probe]
        place = marked_earlier[rank >> 6] + count_bits(marked[rank >> 6] & ((1 << (rank & 63)) - 1))
        order[place], ranks[place] = origin + origins[probe], rank + 1
        if tied:
            start = min(max(better[probe], 0), rank)
            tie_start[place] = start + 1
            tie_size[place] = min(max(same[probe], rank + 1 - start), length - start)
    # Most queries have no tie, and then these are filled a vector at a time.
    for place in range(0 if tied else count):
        tie_start[place], tie_size[place] = ranks[place], 1


@kernel
def order_counted(
    counts: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    length: int,
    reverses: bool,
    origins: np.ndarray,
    words: np.ndarray,
    ranked: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """As `rank_rows`, for probes that have their counts already. `origins` counts from 0."""
    for query in range(starts.size):
        count = offsets[query + 1] - offsets[query]
        _put_in_order(
            shifted(pointer(counts), offsets[query]),
            counts.shape[1],
            count,
            length,
            reverses,
            pointer(origins),
            starts[query],
            pointer(words),
            ranked,
            bounds[query],
        )
        bounds[query + 1] = bounds[query] + count
