"""Metrics of h(k), the number of relevant items within the cutoff."""

from __future__ import annotations

from ..backends import Array
from ..ranking.ranking import Cutoff, Ranking


def precision(ranking: Ranking, cutoff: Cutoff, norm: str = "k") -> Array:
    """h(k) / k, even where the gallery is shorter than k; or h(k) / min(k, r(R))."""
    hits, depth = ranking.hits(cutoff), ranking.depth(cutoff)
    if norm == "last":
        has_all = hits == ranking.relevant_count
        depth = ranking.backend.xp.where(has_all, ranking.end_rank(is_last=True), depth)
    return hits / depth


def f1(ranking: Ranking, cutoff: Cutoff) -> Array:
    """2 h(k) / (k + R): the harmonic mean of precision and recall."""
    return 2 * ranking.hits(cutoff) / (ranking.depth(cutoff) + ranking.relevant_count)


def recall(ranking: Ranking, cutoff: Cutoff, norm: str = "R") -> Array:
    """h(k) / R, or h(k) / min(k, R)."""
    return ranking.hits(cutoff) / divisor(ranking, cutoff, norm)


def divisor(ranking: Ranking, cutoff: Cutoff, norm: str) -> Array:
    """R or min(k, R)."""
    count = ranking.relevant_count_or_nan
    return ranking.backend.xp.minimum(count, ranking.depth(cutoff)) if norm == "min" else count
