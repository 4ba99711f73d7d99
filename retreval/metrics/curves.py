"""Curves for plots, on fixed grids so that the blocks' sums add up."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..backends import Array
from ..ranking.ranking import Ranking
from .ranks import hit, rank_of

_RECALL_STEPS = 20


class Curves(NamedTuple):
    """Means over the queries that have a relevant item."""

    cutoffs: np.ndarray
    hit: np.ndarray  # hit@k at each cutoff
    recall: np.ndarray  # recall@k at each cutoff
    recall_levels: np.ndarray
    precision: np.ndarray  # j / r(j) at the first j that reaches each level; not interpolated


def cutoff_grid(length: int) -> list[int]:
    steps = (lead * 10**power for power in range(10) for lead in (1, 2, 3, 5, 7))
    return [*(step for step in steps if step < length), length]


def sum_curves(ranking: Ranking, cutoffs: list[int]) -> Array:
    """The count of queries with a relevant item, and then their sum at each point."""
    backend, xp, count = ranking.backend, ranking.backend.xp, ranking.relevant_count
    points = [ranking.floats(count > 0)]
    points += [hit(ranking, cutoff) for cutoff in cutoffs]
    points += [ranking.ratio(ranking.hits(cutoff), count) for cutoff in cutoffs]
    for step in range(1, _RECALL_STEPS + 1):
        needed = xp.ceil(count * step / _RECALL_STEPS)
        points.append(needed / rank_of(ranking, backend.cast(needed, "int64")))
    return xp.stack([xp.sum(values) for values in points])


def mean_curves(sums: np.ndarray, cutoffs: list[int]) -> Curves:
    hits, recalls, precisions = np.split(sums[1:] / sums[0], [len(cutoffs), 2 * len(cutoffs)])
    levels = np.arange(1, _RECALL_STEPS + 1) / _RECALL_STEPS
    return Curves(np.array(cutoffs), hits, recalls, levels, precisions)
