"""Ranking the probes of one row after another: select if that pays, count, and put in order."""

from __future__ import annotations

from typing import Any

import numpy as np

from .compile import helper, kernel
from .count_buckets import count_in_buckets
from .count_pairwise import count_by_comparing
from .select import count_reaching, floor_for_depth, floor_for_marks, list_reaching
from .simd import (
    LANES,
    bits,
    count_bits,
    flipped,
    least,
    load,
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
_ROWS_AFTER_GIVING_UP = 32


@kernel
def rank_rows(
    first: Any,
    spans: Any,
    listed: Any,
    probes: Any,
    flips: bool,
    one: Any,
    reals: Any,
    tables: Any,
    per_probe: Any,
    words: Any,
    ranked: Any,
    bounds: Any,
) -> int:
    """Append each row's probes to `ranked`, from `bounds[0]` on. Returns a row with a NaN, or −1.

    Row q lies between `spans[0, q]` and `spans[1, q]`, counted from `first`. If `listed` is not
    empty, the rows are selected and flipped already, and it holds the item of each score.
    Unless the scratch has room for a row, no query may have more than a few probes.
    """
    offsets, starts, items, depths, marks = probes
    room, queries = tables.shape[1], spans.shape[1]
    copied, dealt = pointer(reals), shifted(pointer(reals), room)
    # The first three tables are done with before any dealing. The last outlives a row: it holds
    # the number, among all the block's, of the latest probe at each item.
    chosen, probe_of = pointer(tables), shifted(pointer(tables), 6 * room)
    keys, probe_of_chosen = shifted(chosen, room), shifted(chosen, 2 * room)
    found, step = pointer(per_probe), per_probe.shape[1]
    places, origins = shifted(found, 3 * step), shifted(found, 4 * step)
    scratch = (dealt, pointer(tables), room, pointer(words))
    # The next row is probably like this one. A literal would have the helpers compiled twice.
    logarithmic: Any = np.bool_(False)
    next_network = 0
    for query in range(queries):
        row, length = shifted(pointer(first), spans[0, query]), spans[1, query] - spans[0, query]
        to_next = spans[0, min(query + 1, queries - 1)] - spans[0, query]
        upcoming, first_probe = shifted(row, to_next), offsets[query]
        own, count = shifted(pointer(items), starts[query]), offsets[query + 1] - first_probe
        for at in range(0, count, LANES):
            prefetch(own, at)
        is_selected, row_items = listed.size > 0, chosen
        if is_selected:
            row_items = shifted(pointer(listed), spans[0, query])
        elif count > _VERY_FEW and _SHORTEST_SELECTED <= length < room:
            floor = flipped(least(row[0]), count > 0)  # the highest number
            if not depths.size:
                floor = _worst(row, own, count, flips) if 32 * count < length else least(floor)
            if marks.size:
                marked = shifted(pointer(marks), starts[query])
                floor = floor_for_marks(row, np.int64(1), own, marked, count, flips, floor)
            pays = _few_reach(row, floor, count, flips)
            if pays and depths.size and depths[query]:
                floor = min(floor, floor_for_depth(row, length, depths[query], flips, dealt))
                pays = _few_reach(row, floor, count, flips)
            if pays:
                store(dealt, 0, splat(floor))
                length = list_reaching(
                    row, length, dealt, count < 0, flips, count - count, chosen, to_next
                )
                if length < 0:
                    return query
                is_selected = True

        if is_selected or count > FEW:
            if not listed.size:
                if _copy(row, chosen, is_selected, length, flips, copied):
                    return query
                row = copied
            for probe in range(count):
                probe_of[own[probe]] = first_probe + probe
            probe_at = probe_of
            if is_selected:
                probe_at = probe_of_chosen
                for at in range(length):
                    probe_at[at] = probe_of[row_items[at]]
            if suits_network(length, count) and query >= next_network:
                origin = starts[query] - first_probe
                kept = rank_by_network(
                    row, length, probe_at, first_probe, origin, one, keys, ranked, bounds[query]
                )
                if kept >= 0:
                    bounds[query + 1] = bounds[query] + kept
                    continue
                next_network = query + _ROWS_AFTER_GIVING_UP
            if is_selected:
                own, count = places, 0
                for at in range(length):
                    places[count], origins[count] = at, probe_at[at] - first_probe
                    count += probe_at[at] >= first_probe
            logarithmic ^= count_in_buckets(
                row, length, own, count, found, step, logarithmic, one, scratch, upcoming
            )
            reverses = False
        else:
            if count_by_comparing(row, length, own, count, found, step):
                return query
            reverses = flips
        for probe in range(0 if is_selected else count):
            origins[probe] = probe
        put_in_order(
            found,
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
def _few_reach(row: Any, floor: Any, probes: int, flips: bool) -> bool:
    """Whether selecting above this floor would pay."""
    share = count_reaching(row, np.int64(_GLIMPSE), floor, flips) / _GLIMPSE
    return share < min(_MOST_SELECTED_SHARE, probes / FEW / 2)


@helper
def _worst(row: Any, probes: Any, count: int, flips: bool) -> Any:
    worst = flipped(row[probes[0]], flips)
    for probe in range(1, count):
        score = flipped(row[probes[probe]], flips)
        worst = score if score < worst else worst
    return worst


@helper
def _copy(row: Any, chosen: Any, is_selected: bool, count: int, flips: bool, copied: Any) -> bool:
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
def put_in_order(
    found: Any,
    step: int,
    count: int,
    length: int,
    reverses: bool,
    origins: Any,
    origin: int,
    marked: Any,
    ranked: Any,
    low: int,
) -> None:
    """Ranks are distinct, so a probe's place is the number of marked ranks before its own."""
    better, same, ahead = found, shifted(found, step), shifted(found, 2 * step)
    words, total = length // 64 + 1, ranked.shape[1]
    marked_earlier, order = shifted(marked, words), shifted(pointer(ranked), low)
    ranks, tie_start, tie_size = (
        shifted(order, total),
        shifted(order, 2 * total),
        shifted(order, 3 * total),
    )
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
        rank: Any = np.int64(ahead[probe])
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
    counts: Any,
    offsets: Any,
    starts: Any,
    length: int,
    reverses: bool,
    origins: Any,
    words: Any,
    ranked: Any,
    bounds: Any,
) -> None:
    """As `rank_rows`, for probes that have their counts already. `origins` counts from 0."""
    for query in range(starts.size):
        found, count = shifted(pointer(counts), offsets[query]), offsets[query + 1] - offsets[query]
        put_in_order(
            found,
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
