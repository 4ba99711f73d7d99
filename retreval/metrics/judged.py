"""Metrics for incomplete judgments, which tell a non-relevant item from an unjudged one."""

from __future__ import annotations

from ..backends import Array
from ..ranking.ranking import Cutoff, Ranking, reciprocal, unit_weight

_SMOOTHING = 1e-5  # trec_eval's


def binary_preference(ranking: Ranking) -> Array:
    """The sum of 1 − min(b, R) / min(N, R), over R. Of N non-relevant items, b stand above."""
    ranking, xp, count = ranking.dense(), ranking.backend.xp, ranking.relevant_count_or_nan
    assert ranking.surroundings is not None
    relevant, judged, _ = _above(ranking)
    most = ranking.spread(xp.minimum(ranking.surroundings.judged_counts - count, count))
    terms = 1 - ranking.ratio(xp.minimum(judged - relevant, ranking.spread(count)), most)
    return ranking.sum_by_rank(unit_weight, None, terms) / count


def inferred_average_precision(ranking: Ranking) -> Array:
    """mAP, with the pooled items above a hit taken to be relevant as often as the judged are."""
    ranking = ranking.dense()
    relevant, judged, pooled = _above(ranking)
    hits = 1 + (judged + pooled) * (relevant + _SMOOTHING) / (judged + 2 * _SMOOTHING)
    return ranking.sum_by_rank(reciprocal, None, hits) / ranking.relevant_count_or_nan


def judged_share(ranking: Ranking, cutoff: Cutoff) -> Array:
    """Of the first k items, or of all if there are fewer."""
    assert ranking.surroundings is not None
    lengths, _, judged, pooled = ranking.surroundings
    seen = ranking.backend.xp.minimum(lengths, ranking.depth(cutoff))
    if judged is not None:
        return ranking.ratio(judged.hits(cutoff), seen)
    return ranking.ratio(seen if pooled is None else seen - pooled.hits(cutoff), seen)


def _above(ranking: Ranking) -> tuple[Array, Array, Array]:
    """For each entry, how many relevant, judged (relevant or not) and pooled items are above."""
    assert ranking.surroundings is not None
    _, _, judged, pooled = ranking.surroundings
    unjudged = ranking.backend.constant(0.0) if pooled is None else ranking.count_above(pooled)
    if judged is None:
        above = ranking.floats(ranking.ranks) - 1 - unjudged
    else:
        above = ranking.count_above(judged)
    return ranking.floats(ranking.places()), above, unjudged
