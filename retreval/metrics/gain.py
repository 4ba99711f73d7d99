"""Metrics of the gain that a reader collects down the list: DCG, RBP and ERR."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

from ..backends import Array
from ..errors import InputError
from ..ranking.ranking import Cutoff, Levels, Ranking
from ..ranking.reductions import Factor, Terms, Weight, gains, sum_between

_FACTORS = {"linear": Factor.GRADE, "exp": Factor.EXPONENTIAL}
# Beyond these, a sum of gains overflows float64.
_HIGHEST_GRADES = {"linear": 1e290, "exp": 990}


def discounted_gain(ranking: Ranking, cutoff: Cutoff, gain: str = "linear") -> Array:
    """The sum of gain(g(i)) / log2(i + 1) over i ≤ k."""
    if ranking.highest_grade > _HIGHEST_GRADES[gain]:
        raise InputError(
            f"gain={gain} needs grades of at most {_HIGHEST_GRADES[gain]:g}, but relevance holds "
            f"{ranking.highest_grade:g}. Scale the grades down."
        )
    return ranking.sum_by_rank(discount, cutoff, _FACTORS[gain])


def normalised_gain(ranking: Ranking, cutoff: Cutoff, gain: str = "linear") -> Array:
    """DCG over the DCG of the best order, both cut at k."""
    collected = discounted_gain(ranking, cutoff, gain)
    return collected / ranking.known(_ideal, None if cutoff == "R" else cutoff, gain)


def discount(xp: Any, ranks: Array) -> Array:
    return 1 / xp.log2(ranks + 1)


def _ideal(levels: Levels, cutoff: int | None, gain: str) -> Array:
    """The DCG of the best order, in which each level of grades fills one range of ranks."""
    backend, deepest = levels.backend, min(cutoff or levels.most_relevant, levels.most_relevant)
    level_gains = gains(backend.xp, levels.grades, _FACTORS[gain])
    if levels.counts is None:
        entries = backend.arange(levels.size)
        queries = backend.search(levels.offsets[1:], entries, "right")
        ranks = entries - backend.take(backend.asarray(levels.bounds - 1), queries)
        if deepest < levels.most_relevant:
            ranks = backend.mask(ranks, ranks <= deepest)
        discounts = Terms.of(backend, discount, deepest, None, Factor.ONE).weigh(backend, ranks)
        return backend.segment_sum(discounts * level_gains, levels.offsets)
    filled = backend.totals(levels.counts)
    stop = filled[1:] - levels.spread(backend.take(filled, levels.offsets[:-1]) - 1)
    start = stop - levels.counts
    if deepest < levels.most_relevant:
        limit = backend.constant(deepest + 1, "int64")
        start, stop = backend.xp.minimum(start, limit), backend.xp.minimum(stop, limit)
    discounts = sum_between(backend, discount, start, stop, deepest)
    return backend.segment_sum(discounts * level_gains, levels.offsets)


def rank_biased_precision(ranking: Ranking, cutoff: Cutoff, p: float) -> Array:
    """(1 − p) times the sum of p^(r(j) − 1)."""
    return (1 - p) * ranking.sum_by_rank(_chance_of_reaching(p), cutoff)


def expected_reciprocal_rank(ranking: Ranking, cutoff: Cutoff, max: float) -> Array:
    """The mean of 1 / i for a reader whom rank i satisfies with chance (2^g(i) − 1) / 2^max."""
    if ranking.highest_grade > max:
        raise InputError(
            f"ERR(max={max:g}) needs grades of at most {max:g}, but relevance holds "
            f"{ranking.highest_grade:g}. Ask for ERR(max={ranking.highest_grade:g})."
        )
    xp, grades = ranking.backend.xp, ranking.grades_or_ones()
    if ranking.ties is not None and ranking.grades is not None:
        # Lower grades go first in a tie group, whatever the order of their items.
        order = ranking.backend.order_by(ranking.group_bounds[0], grades)
        grades = ranking.backend.take(grades, order)
    satisfies = gains(xp, grades, Factor.EXPONENTIAL) / 2**max
    # The product over the earlier entries is a running sum of logarithms.
    losses = -xp.log(1 - 2.0 ** (grades - max) + 2**-max)
    losses, unit = ranking.in_fixed_point(losses, max * math.log(2))
    totals = ranking.backend.totals(losses)
    lost = ranking.floats(totals[:-1] - ranking.at_query_start(totals)) * unit
    ranks = ranking.mean_ranks
    is_within = ranks <= ranking.spread(ranking.depth(cutoff))
    return ranking.sum_per_query(ranking.where(is_within, satisfies * xp.exp(-lost) / ranks, 0.0))


@lru_cache(maxsize=64)
def _chance_of_reaching(p: float) -> Weight:
    """RBP's weight: the same function each time, since tables are kept by their function."""
    return lambda xp, ranks: p ** (ranks - 1)
