"""Cross-domain similarity local scaling: an item that is near to many queries counts for less."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..backends import Array
from ..errors import InputError, check_count, first_true
from ..evaluation.options import ScoresLike
from ..evaluation.top_k import best_of, without_relevance
from ..scores.source import Demand, Scores
from ._rescored import Chosen, Formula, Rescored, compiled, whole_scores


def csls(scores: ScoresLike, k: int = 10) -> Scores:
    """2 s(q, i), less the mean of the query's `k` best scores, less that of the item's.

    `scores` is a matrix, `Embeddings` or `BlockScores`, higher for better. Where there are fewer
    than `k`, the mean is of all.
    """
    return _Csls(whole_scores("csls", scores), check_count("k", k))


class _Csls(Rescored):
    def __init__(self, source: Scores, k: int) -> None:
        super().__init__(source, "csls", k=k)
        self._k = k

    def _formula(self, axis: int, demand: Demand, items: Chosen) -> Formula:
        backend = demand.engine.backend
        of_queries, of_items = (
            self._once_a_call(demand, side, partial(self._means, side, demand))
            for side in (axis, 1 - axis)
        )
        of_items = backend.asarray(of_items[items])

        def apply(rows: Array, queries: Chosen) -> Array:
            if backend.is_compiled:
                return compiled().less_both(rows, of_queries[queries], of_items)
            return 2 * rows - backend.asarray(of_queries[queries, None]) - of_items

        return Formula(self._source, apply, is_compiled=backend.is_compiled)

    def _means(self, axis: int, demand: Demand) -> np.ndarray:
        source, engine = self._source, demand.engine._replace(memory=demand.memory)
        best = best_of(without_relevance(source, None), engine, axis, self._k, False, False)
        means = best.scores.reshape(source.shape[axis], -1).mean(axis=1, dtype=np.float64)
        if (at := first_true(~np.isfinite(means))) is not None:
            raise InputError(
                f"The {self._k} best scores of {('row', 'column')[axis]} {at} have the mean "
                f"{means[at]}, so csls has no value there. Give those pairs finite scores, or "
                "lower k."
            )
        return means
