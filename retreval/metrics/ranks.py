"""Metrics of the ranks themselves: the first, the last, or their sum; and the curves.

Those of r(1) need only a few numbers a query. A device gives these, and the host does the rest, in
as many steps as the ties ask for.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ..backends import HOST, Array
from ..backends.csr import bounds_of
from ..ranking.ranking import Cutoff, Ranking
from ..ranking.reductions import reciprocal, sum_between

# How many ranks of tie groups, over all of a block's queries, the averaged MRR holds at once.
_RANKS_AT_ONCE = 2**15
_NEGLIGIBLE_CHANCE = 1e-17

_RECALL_STEPS = 20


class FirstGroup(NamedTuple):
    """The tie group of each query's best relevant item. Each array is float64, (queries,).

    Unless ties are averaged, the group is that item alone.
    """

    start: np.ndarray  # its first rank; infinite where no relevant item was retrieved
    size: np.ndarray  # how many items it has
    relevant: np.ndarray  # how many of those are relevant
    relevant_count: np.ndarray  # R

    @staticmethod
    def pack(ranking: Ranking) -> Array:
        """The groups as one flat array on the ranking's device, for `unpack`."""
        if ranking.ties is None or ranking.takes_middle:
            ones = ranking.backend.full(ranking.queries, 1.0)
            group = (ranking.end_rank(is_last=False), ones, ones)
        else:
            group = ranking.reducer.end_group(ranking, is_last=False)
        return ranking.backend.concat_as_floats([*group, ranking.relevant_count])

    @staticmethod
    def unpack(packed: np.ndarray) -> FirstGroup:
        start, size, relevant, relevant_count = packed.reshape(4, -1)
        return FirstGroup(np.where(start > 0, start, math.inf), size, relevant, relevant_count)

    def depth(self, cutoff: Cutoff) -> np.ndarray | float:
        """k: each query's own under "R", and infinite without a cutoff."""
        return self.relevant_count if cutoff == "R" else float(cutoff or math.inf)

    def uncertain(self, cutoff: Cutoff) -> tuple[np.ndarray, np.ndarray]:
        """The queries whose r(1) depends on the order within the group, and may be k or better.

        Also, for each of them, how many of the group's ranks are k or better.
        """
        last = self.depth(cutoff)
        queries = np.flatnonzero((self.size > self.relevant) & (self.start <= last))
        last = last[queries] if isinstance(last, np.ndarray) else last
        return queries, np.minimum(last - self.start[queries] + 1, self.size[queries])


def hit(group: FirstGroup, cutoff: Cutoff) -> np.ndarray:
    """1 if r(1) ≤ k."""
    values = (group.start <= group.depth(cutoff)).astype(float)
    queries, slots = group.uncertain(cutoff)
    if queries.size:
        # With m relevant items among n, all miss t slots with chance C(n − t, m) / C(n, m). That
        # is symmetric in t and m, so the product runs over the smaller.
        size, relevant = group.size[queries], group.relevant[queries]
        draws = np.minimum(slots, relevant).astype(np.int64)
        bounds = bounds_of(draws)
        left = (size + bounds[:-1]).repeat(draws) - np.arange(bounds[-1])
        misses = np.maximum(left - np.maximum(slots, relevant).repeat(draws), 0) / left
        values[queries] = 1 - np.multiply.reduceat(misses, bounds[:-1])
    return values


def reciprocal_rank(group: FirstGroup, cutoff: Cutoff) -> np.ndarray:
    """1 / r(1), and 0 if r(1) > k."""
    values = np.where(group.start <= group.depth(cutoff), 1 / group.start, 0.0)
    queries, slots = group.uncertain(cutoff)
    if not queries.size:
        return values
    start, size, relevant = group.start[queries], group.size[queries], group.relevant[queries]
    # A lone relevant item is equally likely at every rank of its group.
    first, stop = start.astype(np.int64), (start + slots).astype(np.int64)
    values[queries] = sum_between(HOST, reciprocal, first, stop, int(stop.max()) - 1) / size
    if (several := np.flatnonzero(relevant > 1)).size:
        cases = np.stack([start, size, relevant, slots])[:, several]
        cases, case_of_query = np.unique(cases, axis=1, return_inverse=True)
        values[queries[several]] = _mean_reciprocal(*cases)[case_of_query.ravel()]
    return values


def _mean_reciprocal(
    start: np.ndarray, size: np.ndarray, relevant: np.ndarray, slots: np.ndarray
) -> np.ndarray:
    """The mean of 1 / r(1) over a tie group's orders, counting only its first `slots` ranks.

    It steps down each group until a relevant item has all but surely come.
    """
    steps = np.minimum(slots, size - relevant + 1)
    means, none_yet = np.zeros(start.size), np.ones(start.size)
    cases, done = np.arange(start.size), 0
    while cases.size:
        width = min(max(_RANKS_AT_ONCE // cases.size, 1), int(steps[cases].max()) - done)
        step = np.arange(done, done + width)
        left = np.maximum(size[cases, None] - step, 1)
        chance = np.where(step < steps[cases, None], relevant[cases, None] / left, 0.0)
        none_before = np.cumprod(np.column_stack([none_yet, 1 - chance]), axis=1)
        means[cases] += (none_before[:, :-1] * chance / (start[cases, None] + step)).sum(axis=1)
        done += width
        goes_on = (steps[cases] > done) & (none_before[:, -1] > _NEGLIGIBLE_CHANCE)
        cases, none_yet = cases[goes_on], none_before[goes_on, -1]
    return means


def first_rank(group: FirstGroup) -> np.ndarray:
    """r(1); infinite where no relevant item was retrieved."""
    return group.start - 1 + (group.size + 1) / (group.relevant + 1)


def inverse_negative_penalty(ranking: Ranking) -> Array:
    """R / r(R), and 0 if a relevant item was not retrieved."""
    return ranking.relevant_count / last_rank(ranking)


def last_rank(ranking: Ranking) -> Array:
    """r(R), infinite if it was not retrieved. With ties averaged, its expected value."""
    has_all = ranking.hits(None) == ranking.relevant_count
    return ranking.where(has_all, ranking.end_rank(is_last=True), math.inf)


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


class Curves(NamedTuple):
    """Means over the queries that have a relevant item."""

    cutoffs: np.ndarray
    hit: np.ndarray  # hit@k at each cutoff
    recall: np.ndarray  # recall@k at each cutoff
    recall_levels: np.ndarray
    precision: np.ndarray  # j / r(j) at the first j that reaches each level; not interpolated


def cutoff_grid(length: int) -> list[int]:
    """1, 2, 3, 5, 7, 10, 20, … below `length`, and then `length`."""
    steps = (lead * 10**power for power in range(10) for lead in (1, 2, 3, 5, 7))
    return [*(step for step in steps if step < length), length]


def sum_curves(ranking: Ranking, cutoffs: list[int]) -> Array:
    """The count of queries with a relevant item, and then their sum at each point."""
    backend, xp, count = ranking.backend, ranking.backend.xp, ranking.relevant_count
    group = FirstGroup.unpack(backend.to_numpy(FirstGroup.pack(ranking)))
    on_host = [np.count_nonzero(group.relevant_count)]
    on_host += [hit(group, cutoff).sum() for cutoff in cutoffs]
    points = [ranking.ratio(ranking.hits(cutoff), count) for cutoff in cutoffs]
    for step in range(1, _RECALL_STEPS + 1):
        needed = xp.ceil(count * step / _RECALL_STEPS)
        ranks = ranking.nth(ranking.mean_ranks, backend.cast(needed, "int64"), math.inf)
        points.append(needed / ranks)
    sums = xp.stack([xp.sum(values) for values in points])
    return xp.concat([backend.asarray(np.array(on_host, float)), sums])


def mean_curves(sums: np.ndarray, cutoffs: list[int]) -> Curves:
    """The curves, from the total of every block's `sum_curves`."""
    hits, recalls, precisions = np.split(sums[1:] / sums[0], [len(cutoffs), 2 * len(cutoffs)])
    levels = np.arange(1, _RECALL_STEPS + 1) / _RECALL_STEPS
    return Curves(np.array(cutoffs), hits, recalls, levels, precisions)
