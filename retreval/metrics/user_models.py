"""Metrics of a reader who goes down the list, and stops at random or once satisfied."""

from __future__ import annotations

import math
from functools import lru_cache

from ..backends import Array
from ..errors import InputError
from ..ranking.ranking import Cutoff, Ranking
from ..ranking.reductions import Factor, gains
from ..ranking.weights import Weight, reciprocal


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
    satisfies = gains(xp, grades, Factor.EXPONENTIAL) / 2**max
    # The product over the earlier entries is a running sum of logarithms.
    losses = -xp.log(1 - 2.0 ** (grades - max) + 2**-max)
    of_losses = ranking.changed(listed_grades=losses, order=ranking.entries)
    lost = of_losses.grades_before(ranking.entries, ranking.offsets, max * math.log(2))
    return ranking.sum_by_rank(reciprocal, cutoff, satisfies * xp.exp(-lost))


@lru_cache(maxsize=64)
def _chance_of_reaching(p: float) -> Weight:
    """The same function each time, since tables are kept by their function."""
    return lambda xp, ranks: p ** (ranks - 1)
