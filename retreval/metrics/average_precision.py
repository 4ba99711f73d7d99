"""The metrics that go by the name mAP."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from ..backends import Array
from ..errors import InputError
from ..ranking.ranking import Cutoff, Ranking
from ..ranking.weights import unit_weight


def average_precision(
    ranking: Ranking, cutoff: Cutoff, norm: str = "R", rule: str = "step"
) -> Array:
    """S(k), the sum of j / r(j) over r(j) ≤ k, divided by R, min(k, R) or h(k)."""
    query_start = ranking.spread(ranking.offsets[:-1])

    def hits_before(entries: Array) -> Array:
        return ranking.floats(entries - query_start)

    total = _sum_precisions(ranking, hits_before, _group_bounds(ranking), cutoff)
    if rule == "trapezoid":
        before = ranking.ratio(hits_before(ranking.entries), ranking.floats(ranking.ranks - 1), 1.0)
        total = (ranking.sum_per_query(before) + total) / 2
    divisor = ranking.relevant_count
    if norm == "min":
        divisor = ranking.backend.xp.minimum(divisor, ranking.depth(cutoff))
    elif norm == "hits":
        divisor = ranking.hits(cutoff)
    return ranking.ratio(total, divisor)


def graded_average_precision(ranking: Ranking, accept_above_one: bool = False) -> Array:
    """The mean, over the ranks i with g(i) = 1, of (g(1) + … + g(i)) / i."""
    backend, grades = ranking.backend, ranking.grades
    if grades is None:
        return average_precision(ranking, None)
    highest = ranking.highest_grade()
    if highest > 1 and not accept_above_one:
        raise InputError(
            f"graded_mAP needs grades of at most 1, but relevance holds {highest:g}. "
            "Ask for mAP, or for mAP(rel=2) to count only grades from 2 up."
        )
    entries = backend.positions(grades == 1)
    hits = ranking.select(entries)
    if ranking.ties is None:
        bounds: tuple[Array, ...] = (entries,)
    else:
        bounds = tuple(backend.take(bound, entries) for bound in ranking.group_bounds)
    total = _sum_precisions(
        hits, lambda at: _grades_before(ranking, hits, at, highest), bounds, None
    )
    wanted = ranking.count_levels(ranking.levels.grades == 1)
    return ranking.ratio(total, wanted, math.nan)


def _group_bounds(ranking: Ranking) -> tuple[Array, ...]:
    return (ranking.entries,) if ranking.ties is None else ranking.group_bounds


def _reciprocal(xp: Any, ranks: Array) -> Array:
    return 1 / ranks


def _sum_precisions(
    hits: Ranking,
    credit_before: Callable[[Array], Array],
    bounds: tuple[Array, ...],
    cutoff: Cutoff,
) -> Array:
    """Per query, the sum over its hits of: 1, plus the credit of the entries above, over the rank.

    `bounds` holds each hit's entry or, with ties averaged, the bounds of its group.
    """
    credit = credit_before(bounds[0]) + 1
    if hits.ties is None:
        return hits.sum_by_rank(_reciprocal, cutoff, credit)
    # Each step down its group puts an equal share of the others' credit above the hit, so at rank
    # i it has (credit + share (i − start)) / i.
    share = hits.ratio(credit_before(bounds[1]) - credit, hits.floats(hits.ties.size - 1))
    at_rank_zero = credit - share * hits.floats(hits.ties.start)
    falling = hits.sum_by_rank(_reciprocal, cutoff, at_rank_zero)
    return falling + hits.sum_by_rank(unit_weight, cutoff, share)


def _grades_before(ranking: Ranking, hits: Ranking, entries: Array, highest: float) -> Array:
    """Per hit, the sum of its query's grades before the given entry."""
    backend, xp = ranking.backend, ranking.backend.xp
    cuts = xp.sort(xp.concat([ranking.offsets, entries]), stable=True)
    # One running total serves all queries. In fixed point it is exact, even if it wraps around,
    # so a query's figure does not depend on which others share its block.
    unit = 2.0 ** (math.frexp(max(highest, 1.0))[1] + ranking.deepest.bit_length() - 62)
    totals = backend.totals(backend.segment_sum(ranking.grades, cuts) / unit + 0.5)
    query_start = backend.take(totals, backend.search(cuts, ranking.offsets[:-1]))
    reached = backend.take(totals, backend.search(cuts, entries))
    return ranking.floats(reached - hits.spread(query_start)) * unit
