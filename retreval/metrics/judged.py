"""Metrics for incomplete judgments, which tell a non-relevant item from an unjudged one."""

from __future__ import annotations

from ..backends import Array
from ..ranking.ranking import Cutoff, Ranking

_SMOOTHING = 1e-5  # trec_eval's


def binary_preference(ranking: Ranking) -> Array:
    """The sum of 1 − min(b, R) / min(N, R), over R. Of N non-relevant items, b stand above."""
    ranking, xp, count = ranking.dense(), ranking.backend.xp, ranking.relevant_count_or_nan
    assert ranking.surroundings is not None
    above, level = _non_relevant_around(ranking)
    most = ranking.spread(xp.minimum(ranking.surroundings.judged_counts - count, count))
    limit = ranking.spread(count)
    above = xp.minimum(above, limit)
    # Any number of the level ones, from none to all, is equally likely to stand above an entry,
    # and at most `room` of them count.
    room = xp.minimum(limit - above, level)
    above += room - room * (room + 1) / (2 * (level + 1))
    return ranking.sum_per_query(1 - ranking.ratio(above, most)) / count


def inferred_average_precision(ranking: Ranking) -> Array:
    """mAP, with the pooled items above a hit taken to be relevant as often as the judged are."""
    ranking = ranking.dense()
    share = 0.0 if ranking.ties is None else ranking.shares_above()
    relevant = ranking.floats(ranking.places())
    above, level = _non_relevant_around(ranking)
    judged = relevant + above + share * level
    above, level = _pooled_around(ranking)
    pooled = above + share * level
    hits = 1 + (judged + pooled) * (relevant + _SMOOTHING) / (judged + 2 * _SMOOTHING)
    return ranking.sum_per_query(hits / ranking.mean_ranks) / ranking.relevant_count_or_nan


def judged_share(ranking: Ranking, cutoff: Cutoff) -> Array:
    """The judged share of the first k items, or of all if there are fewer."""
    assert ranking.surroundings is not None
    lengths, _, judged, pooled = ranking.surroundings
    seen = ranking.backend.xp.minimum(lengths, ranking.depth(cutoff))
    if judged is not None:
        return ranking.ratio(judged.hits(cutoff), seen)
    return ranking.ratio(seen if pooled is None else seen - pooled.hits(cutoff), seen)


def _non_relevant_around(ranking: Ranking) -> tuple[Array, Array]:
    """For each entry, how many judged non-relevant items are above it, and level with it."""
    assert ranking.surroundings is not None
    judged = ranking.surroundings.judged
    if judged is not None:
        above, level = ranking.count_around(judged)
    else:
        start, size = ranking.ties or (ranking.ranks, ranking.backend.constant(1.0))
        pooled_above, pooled_level = _pooled_around(ranking)
        above = ranking.floats(start) - 1 - pooled_above
        level = ranking.floats(size) - pooled_level
    relevant_above, relevant_level = ranking.count_around(ranking)
    return above - relevant_above, level - relevant_level


def _pooled_around(ranking: Ranking) -> tuple[Array, Array]:
    """For each entry, how many pooled items are above it, and level with it."""
    assert ranking.surroundings is not None
    pooled = ranking.surroundings.pooled
    if pooled is None:
        return ranking.backend.constant(0.0), ranking.backend.constant(0.0)
    return ranking.count_around(pooled)
