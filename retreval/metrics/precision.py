"""Precision, recall and the metrics that go by the name mAP."""

from __future__ import annotations

from typing import Any

from ..backends import Array
from ..errors import InputError
from ..ranking.ranking import Cutoff, Ranking, count_of_grade
from ..ranking.reductions import Factor, Weight, reciprocal, sum_between
from .ranks import last_rank


def precision(ranking: Ranking, cutoff: Cutoff, norm: str = "k") -> Array:
    """h(k) / k, even where the gallery is shorter than k; or h(k) / min(k, r(R))."""
    hits, depth = ranking.hits(cutoff), ranking.depth(cutoff)
    if norm == "last":
        depth = ranking.backend.xp.minimum(last_rank(ranking), depth)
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
    if norm != "hits":
        return total / divisor(ranking, cutoff, norm)
    per_hit = ranking.ratio(total, ranking.hits(cutoff))
    if ranking.ties is None or cutoff is None:
        return per_hit
    return _mean_per_hit(ranking.dense(), cutoff, total, per_hit)


def _mean_per_hit(ranking: Ranking, cutoff: Cutoff, total: Array, per_hit: Array) -> Array:
    """The exact mean of S(k) / h(k) over the orders within ties.

    `total` is the mean of S(k). `per_hit` is right for a query unless k cuts through a tie group
    that holds relevant items. Then h(k) depends on how many of them are drawn into the group's
    ranks up to k, so each such number is weighed by its chance.
    """
    assert ranking.ties is not None
    backend, xp, last = ranking.backend, ranking.backend.xp, ranking.depth(cutoff)

    def is_cut(entries: Ranking) -> Array:
        assert entries.ties is not None
        limit = entries.spread(last)
        start, stop = entries.floats(entries.tie_starts), entries.floats(entries.group_stops)
        return (start <= limit) & (limit + 1 < stop)

    cut, places = ranking, ranking.places()
    if backend.has_cheap_reads:
        chosen = backend.positions(is_cut(ranking))
        cut, places = ranking.select(chosen), backend.take(places, chosen)
    if not cut.size:
        return per_hit

    # From here on, every array has one value for each entry of `cut`.
    assert cut.ties is not None
    start, size = map(cut.floats, cut.ties)
    first, after_last = cut.group_bounds
    counts = is_cut(cut)
    slots = cut.where(counts, cut.spread(last) - start + 1, 1.0)
    relevant, place = cut.floats(after_last - first), cut.floats(cut.entries - first)
    earlier = cut.floats(places) - place

    def sum_of(weight: Weight, after: Array, through: Array) -> Array:
        zero = backend.constant(0.0)
        edges = [backend.cast(xp.maximum(edge, zero) + 1, "int64") for edge in (after, through)]
        return sum_between(backend, weight, edges[0], edges[1], ranking.deepest)

    def log_falling(top: Array, count: Array) -> Array:
        return sum_of(_logarithm, top - count, top)

    def chance_of(drawn: Array) -> Array:
        """The hypergeometric chance that just so many relevant items fall into the slots."""
        ways = log_falling(relevant, drawn) - log_falling(drawn, drawn)
        ways += log_falling(slots, drawn) + log_falling(size - slots, relevant - drawn)
        is_possible = counts & (drawn <= slots) & (relevant - drawn <= size - slots)
        return cut.where(is_possible, xp.exp(ways - log_falling(size, relevant)), 0.0)

    # A relevant item at rank i adds (earlier + 1) / i, and 1 / i for each other one above it.
    reciprocals = sum_of(reciprocal, start - 1, start - 1 + slots)
    alone = (earlier + 1) * reciprocals
    paired = slots - start * reciprocals

    def group_sum(count: Array, among: Array) -> Array:
        """The group's mean part of S(k), with `count` relevant items in `among` ranks."""
        return count / among * (alone + cut.ratio(count - 1, among - 1) * paired)

    earlier_sum = cut.spread(total) - group_sum(relevant, size)
    # The group's j-th entry stands for j drawn items, and its first also for none.
    drawn = place + 1
    some = chance_of(drawn)
    none = backend.mask(chance_of(0 * drawn), place == 0)
    values = some * (earlier_sum + group_sum(drawn, slots)) / (earlier + drawn)
    values += none * cut.ratio(earlier_sum, earlier)
    chances = cut.sum_per_query(some + none)
    return xp.where(chances > 0, cut.sum_per_query(values) / chances, per_hit)


def _logarithm(xp: Any, ranks: Array) -> Array:
    return xp.log(ranks)


def graded_average_precision(ranking: Ranking, accept_above_one: bool = False) -> Array:
    """The mean, over the ranks i with g(i) = 1, of (g(1) + … + g(i)) / i."""
    if ranking.highest_grade > 1 and not accept_above_one:
        raise InputError(
            f"graded_mAP needs grades of at most 1, but relevance holds {ranking.highest_grade:g}. "
            "Ask for mAP, or for mAP(rel=2) to count only grades from 2 up."
        )
    total = ranking.sum_by_rank(reciprocal, None, Factor.GRADES_SO_FAR, only=1.0)
    return total / ranking.known(count_of_grade, 1.0)  # 0 / 0 marks an empty query


def _trapezoid_per_hit(xp: Any, ranks: Array) -> Array:
    return xp.where(ranks > 1, (1 / ranks + 1 / (ranks - 1)) / 2, xp.ones_like(ranks))


def _trapezoid_rest(xp: Any, ranks: Array) -> Array:
    return xp.where(ranks > 1, -0.5 / (ranks - 1), xp.zeros_like(ranks))
