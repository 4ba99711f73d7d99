"""Each query's best scores so far, as its items stream past in ascending order.

Scores above the query's floor are appended to its list. A full list is cut down to the best, and
the floor rises. The list stays in the order of the items, so among equals the first ones stay.
"""

from __future__ import annotations

from typing import Any

from .cpu_compile import kernel
from .cpu_select import count_reaching, list_reaching, nth_highest
from .cpu_simd import flipped, from_key, integer_key, like, pointer, shifted, splat, store

PIECE = 1024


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
