"""k-reciprocal re-ranking (Zhong et al., 2017), from neighbour lists in place of N × N matrices."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..backends import Array
from ..errors import Hint, InputError, check_count
from ..evaluation.top_k import best_in
from ..inputs.embeddings import Embeddings
from ..inputs.scores import ReadPlan, Scores
from ..ranking.blocks import HeldBlock
from .rescored import Chosen, Formula, Rescored, check_number, sweep

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def k_reciprocal(embeddings: Embeddings, k1: int = 20, k2: int = 6, weight: float = 0.3) -> Scores:
    """The negated distance of k-reciprocal re-ranking, as torchreid computes it.

    `k1` sizes each vector's set of mutual neighbours, `k2` is how many neighbours' sets are
    averaged, and `weight` is the share of the original distance beside the sets' Jaccard distance.
    """
    if not isinstance(embeddings, Embeddings):
        raise InputError(
            "k_reciprocal also measures queries against queries and items against items, so it "
            "needs their vectors. Pass ",
            Hint("Embeddings(queries, items, similarity).", "--queries and --items."),
        )
    weight = check_number("weight", weight, lambda of: 0 <= of <= 1, "from 0 to 1")
    return _KReciprocal(embeddings, check_count("k1", k1), check_count("k2", k2), weight)


class _Encoded(NamedTuple):
    """For the queries and for the items."""

    distances: Embeddings  # between the two
    farthest: list[np.ndarray]  # each one's greatest squared distance to any vector
    sets: list[csr_array]  # each one's weights over all the vectors


class _KReciprocal(Rescored):
    def __init__(self, source: Embeddings, k1: int, k2: int, weight: float) -> None:
        super().__init__(source, "k_reciprocal", k1=k1, k2=k2, weight=weight)
        self._embeddings, self._k1, self._k2, self._weight = source, k1, k2, weight

    def _formula(self, axis: int, read_plan: ReadPlan, items: Chosen) -> Formula:
        from .reciprocal_sets import Overlaps

        backend, weight = read_plan.engine.backend, self._weight
        encoded = self._once_a_call(read_plan, "sets", lambda: self._encode(read_plan))
        overlaps = Overlaps(encoded.sets[axis], encoded.sets[1 - axis][items])
        scales = weight / encoded.farthest[axis]

        def apply(negated_squares: Array, queries: Chosen) -> Array:
            shared = backend.asarray(overlaps.of(queries))
            scores = negated_squares * backend.asarray(scales[queries, None])
            scores -= (1 - weight) * (1 - shared / (2 - shared))
            return scores

        return Formula(encoded.distances, apply, overlaps.bytes_per_query * backend.on_gpu)

    def _encode(self, read_plan: ReadPlan) -> _Encoded:
        from .reciprocal_sets import squared_distances, weighted_sets

        pool = np.concatenate(self._embeddings.selected.as_points())
        count = self._embeddings.shape[0]
        sides = [slice(0, count), slice(0 if self.one_set else count, len(pool))]
        nearest, last = _neighbours(pool, min(max(self._k1 + 1, self._k2), len(pool)), read_plan)
        farthest = squared_distances(pool, np.arange(len(pool)), last)
        farthest[farthest == 0] = 1  # all the vectors are equal
        sets = weighted_sets(pool, nearest, farthest, self._k1, self._k2)
        return _Encoded(
            Embeddings(pool[sides[0]], pool[sides[1]], "euclidean"),
            [farthest[side] for side in sides],
            [sets[side] for side in sides],
        )


def _neighbours(pool: np.ndarray, count: int, read_plan: ReadPlan) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's `count` nearest, itself first, and its farthest: all from one product."""
    engine, backend = read_plan.engine, read_plan.engine.backend

    def work(block: HeldBlock, first: int) -> tuple[np.ndarray, np.ndarray]:
        rows = block.values.shape[0]
        nearest = best_in(block, rows, engine, count, [], False).items.reshape(rows, count)
        # A duplicate, or rounding, may have put another vector ahead of a vector itself.
        own = np.arange(first, first + rows)[:, None]
        others = np.argsort(nearest == own, axis=1, kind="stable")[:, :-1]
        nearest = np.hstack([own, np.take_along_axis(nearest, others, axis=1)])
        return nearest, backend.to_numpy(backend.xp.argmin(block.values, axis=1))

    found = sweep(Embeddings(pool, similarity="euclidean"), 0, read_plan, work)
    nearest, farthest = map(np.concatenate, zip(*found, strict=True))
    return nearest, farthest
