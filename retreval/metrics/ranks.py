"""Metrics of the ranks themselves: the first, the last, or their sum."""

from __future__ import annotations

import math
from typing import Any

from ..backends import Array
from ..ranking.ranking import Cutoff, Ranking

# How many ranks of tie groups, over all of a block's queries, the averaged MRR holds at once.
_RANKS_AT_ONCE = 8192


def hit(ranking: Ranking, cutoff: Cutoff) -> Array:
    """1 if r(1) ≤ k."""
    xp, last = ranking.backend.xp, ranking.depth(cutoff)
    if ranking.takes_middle:
        rank = first_rank(ranking)
        return ranking.floats(rank <= last)
    if ranking.ties is None:
        return xp.minimum(ranking.hits(cutoff), ranking.backend.constant(1.0))
    # The query misses if each relevant item of its first group, in turn, draws a rank past k.
    query_start = ranking.spread(ranking.offsets[:-1])
    leading = ranking.select(ranking.backend.positions(ranking.group_bounds[0] == query_start))
    start, size, _ = _first_group(ranking)
    drawn = leading.floats(leading.places())
    past_cutoff = leading.spread(xp.minimum(start + size - 1 - last, size)) - drawn
    miss = past_cutoff / (leading.spread(size) - drawn)
    return 1 - xp.exp(leading.sum_per_query(xp.log(leading.where(miss > 0, miss, 1e-300))))


def reciprocal_rank(ranking: Ranking, cutoff: Cutoff) -> Array:
    """1 / r(1), and 0 if r(1) > k."""
    backend, xp = ranking.backend, ranking.backend.xp
    last = ranking.depth(cutoff)
    if ranking.ties is None or ranking.takes_middle:
        rank = first_rank(ranking)
        return ranking.where(rank <= last, 1 / rank, 0.0)
    start, size, relevant = _first_group(ranking)
    last_step = ranking.where(relevant > 0, xp.minimum(size - relevant, last - start), -1)
    steps, width = int(xp.max(last_step)) + 1, max(1, _RANKS_AT_ONCE // ranking.queries)
    start, size, relevant, last_step = (of[:, None] for of in (start, size, relevant, last_step))
    total, none_yet = backend.full(ranking.queries, 0.0), xp.ones_like(start)
    for done in range(0, steps, width):
        step = ranking.floats(backend.arange(min(width, steps - done)) + done)
        chance = ranking.where(step <= last_step, relevant / (size - step), 0.0)
        none_yet = xp.cumulative_prod(xp.concat([none_yet[:, -1:], 1 - chance], axis=1), axis=1)
        total += xp.sum(none_yet[:, :-1] * chance / (start + step), axis=1)
    return total


def first_rank(ranking: Ranking) -> Array:
    """r(1); infinite where no relevant item was retrieved."""
    if ranking.ties is not None:
        return rank_of(ranking, 1)
    rank = ranking.end_rank(is_last=False)
    return ranking.where(rank > 0, rank, math.inf)


def inverse_negative_penalty(ranking: Ranking) -> Array:
    """R / r(R), and 0 if a relevant item was not retrieved."""
    return ranking.relevant_count / last_rank(ranking)


def area_under_roc(ranking: Ranking) -> Array:
    """The share of (relevant, other) pairs in the right order."""
    assert ranking.surroundings is not None
    lengths, hits = ranking.surroundings.lengths, ranking.hits(None)
    others = lengths - hits
    # The j-th relevant item stands below r(j) − j others, and one that has no score below all.
    wrong = ranking.sum_by_rank(_rank_itself, None) - hits * (hits + 1) / 2
    share = ranking.ratio(hits * others - wrong, ranking.relevant_count * others, math.nan)
    return ranking.where(lengths > 0, share, 0.0)


def _rank_itself(xp: Any, ranks: Array) -> Array:
    return ranks


def rank_of(ranking: Ranking, number: Array | int) -> Array:
    """r(number), infinite if it was not retrieved. With ties averaged, its mean."""
    ranking = ranking.dense()
    return ranking.nth(ranking.mean_ranks(), number, math.inf)


def last_rank(ranking: Ranking) -> Array:
    """r(R), infinite if it was not retrieved. With ties averaged, its mean."""
    count = ranking.relevant_count
    if ranking.ties is not None:
        return rank_of(ranking, ranking.backend.cast(count, "int64"))
    return ranking.where(ranking.hits(None) == count, ranking.end_rank(is_last=True), math.inf)


def _first_group(ranking: Ranking) -> tuple[Array, Array, Array]:
    """Per query, the first rank, the size and the relevant count of its first hit's tie group."""
    assert ranking.ties is not None
    first, stop = ranking.group_bounds
    start, size = (ranking.nth(values, 1, 1.0) for values in ranking.ties)
    return start, size, ranking.nth(stop - first, 1, 0.0)
