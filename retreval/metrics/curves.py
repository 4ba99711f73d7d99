"""Curves for plots, on fixed grids so that the blocks' sums add up."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..backends import Array
from ..ranking.ranking import Ranking
from .ranks import FirstGroup, hit

_RECALL_STEPS = 20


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
