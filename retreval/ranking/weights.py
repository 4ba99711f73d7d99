"""Weights that depend on the rank alone, and their sums over ranges of ranks."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..backends import Array, Backend

# Takes an array API namespace and float64 ranks.
Weight: TypeAlias = Callable[[Any, Array], Array]

# Up to this rank, a table of every weight is small, and quicker than the formula.
MOST_TABLED = 2**18


class WeightTable(NamedTuple):
    """Indexed by rank; entry 0 is 0."""

    weights: Array
    totals: Array
    # What rounding took from `totals`. Without it, a short range far down the list loses digits.
    remainders: Array


def unit_weight(xp: Any, ranks: Array) -> Array:
    return xp.ones_like(ranks)


def reciprocal(xp: Any, ranks: Array) -> Array:
    return 1 / ranks


@cache
def times_rank(weight: Weight) -> Weight:
    """The same function each time, since tables are kept by their function."""
    return unit_weight if weight is reciprocal else lambda xp, ranks: ranks * weight(xp, ranks)


def sum_between(
    backend: Backend, weight: Weight, after: Array, through: Array, deepest: int
) -> Array:
    """The sum of the weights of the ranks in each range. None is past `deepest`."""
    if weight is unit_weight:
        return backend.cast(through - after, "float64")
    if deepest > MOST_TABLED:
        deepest = int(backend.xp.max(through)) if through.shape[0] else 0
    take, (_, totals, remainders) = backend.take, weight_table(backend, weight, deepest)
    rough = take(totals, through) - take(totals, after)
    return rough + (take(remainders, through) - take(remainders, after))


def weight_table(backend: Backend, weight: Weight, deepest: int) -> WeightTable:
    # Rounded up, so that the blocks of one evaluation share a table.
    return _table(backend, weight, 1 << max(deepest, 1024).bit_length())


@lru_cache(maxsize=64)
def _table(backend: Backend, weight: Weight, size: int) -> WeightTable:
    weights = np.concatenate([[0.0], weight(np, np.arange(1.0, size + 1))])
    totals = np.cumsum(weights)
    remainders = np.cumsum(weights - np.diff(totals, prepend=0.0))
    return WeightTable(*map(backend.asarray, (weights, totals, remainders)))
