"""Discounted cumulative gain."""

from __future__ import annotations

from typing import Any

from ..backends import Array
from ..errors import InputError
from ..ranking.ranking import Cutoff, Ranking
from ..ranking.weights import sum_between

# Beyond this, a sum of gains of 2^g overflows float64.
_HIGHEST_EXPONENT = 990


def discounted_gain(ranking: Ranking, cutoff: Cutoff, gain: str = "linear") -> Array:
    """The sum of gain(g(i)) / log2(i + 1) over i ≤ k."""
    gains = None if ranking.grades is None else _gains(ranking, ranking.grades, gain)
    return ranking.sum_by_rank(discount, cutoff, gains)


def normalised_gain(ranking: Ranking, cutoff: Cutoff, gain: str = "linear") -> Array:
    """DCG over the DCG of the best order, both cut at k."""
    share = ranking.ratio(discounted_gain(ranking, cutoff, gain), _ideal(ranking, cutoff, gain))
    # The two sums round differently, which must not show on a perfect ranking.
    return ranking.where(share < 1 - 1e-13, share, 1.0)


def discount(xp: Any, ranks: Array) -> Array:
    return 1 / xp.log2(ranks + 1)


def _ideal(ranking: Ranking, cutoff: Cutoff, gain: str) -> Array:
    """In the best order, each level of grades fills one range of ranks."""
    backend, levels, minimum = ranking.backend, ranking.levels, ranking.backend.xp.minimum
    filled = backend.totals(levels.items)
    through = filled[1:] - levels.spread(backend.take(filled, levels.offsets[:-1]))
    after = through - backend.cast(levels.items, "int64")
    if cutoff != "R":  # which the best order never passes
        after, through = (minimum(edge, ranking.last_rank(cutoff)) for edge in (after, through))
    discounts = sum_between(backend, discount, after, through, ranking.deepest)
    return backend.segment_sum(discounts * _gains(ranking, levels.grades, gain), levels.offsets)


def _gains(ranking: Ranking, grades: Array, gain: str) -> Array:
    if gain == "linear":
        return grades
    if (highest := ranking.highest_grade()) > _HIGHEST_EXPONENT:
        raise InputError(
            f"gain=exp needs grades of at most {_HIGHEST_EXPONENT}, but relevance holds "
            f"{highest:g}. Leave gain out, or scale the grades down."
        )
    return 2.0**grades - 1
