"""Precision, recall and the metrics that go by the name mAP."""

from __future__ import annotations

from typing import Any

from ..backends import Array
from ..errors import InputError
from ..ranking.ranking import Cutoff, Levels, Ranking, reciprocal
from ..ranking.reductions import Factor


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


def average_precision(
    ranking: Ranking, cutoff: Cutoff, norm: str = "R", rule: str = "step"
) -> Array:
    """S(k), the sum of j / r(j) over r(j) ≤ k, divided by R, min(k, R) or h(k)."""
    if rule == "trapezoid":
        # Half of j / r(j) + (j − 1) / (r(j) − 1), whose second term is taken as 1 at rank 1.
        total = ranking.sum_by_rank(_trapezoid_per_hit, None, Factor.HITS)
        total += ranking.sum_by_rank(_trapezoid_rest, None)
    else:
        total = ranking.sum_by_rank(reciprocal, cutoff, Factor.HITS)
    if norm == "hits":
        return ranking.ratio(total, ranking.hits(cutoff))
    return total / divisor(ranking, cutoff, norm)


def graded_average_precision(ranking: Ranking, accept_above_one: bool = False) -> Array:
    """The mean, over the ranks i with g(i) = 1, of (g(1) + … + g(i)) / i."""
    if ranking.highest_grade > 1 and not accept_above_one:
        raise InputError(
            f"graded_mAP needs grades of at most 1, but relevance holds {ranking.highest_grade:g}. "
            "Ask for mAP, or for mAP(rel=2) to count only grades from 2 up."
        )
    total = ranking.sum_by_rank(reciprocal, None, Factor.GRADES_SO_FAR, only=1.0)
    return total / ranking.known(_count_of_grade_one)


def _count_of_grade_one(levels: Levels) -> Array:
    return levels.or_nan(levels.count(levels.grades == 1))


def _trapezoid_per_hit(xp: Any, ranks: Array) -> Array:
    return xp.where(ranks > 1, (1 / ranks + 1 / (ranks - 1)) / 2, xp.ones_like(ranks))


def _trapezoid_rest(xp: Any, ranks: Array) -> Array:
    return xp.where(ranks > 1, -0.5 / (ranks - 1), xp.zeros_like(ranks))
