"""Dual softmax and CSLS: an item that is near to many queries counts for less."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from ..backends import Array
from ..choices import Accept
from ..errors import InputError, accepted_checks, check_count, first_true
from ..evaluation.loop import nan_error
from ..evaluation.top_k import best_of
from ..inputs.align import ScoresLike, without_relevance
from ..inputs.checks import check_positive_scores
from ..inputs.scores import ReadPlan, Scores
from ..ranking.blocks import HeldBlock
from ..ranking.contract import NaNScore
from ..ranking.engine import choose_engine
from .rescored import Chosen, Formula, Rescored, check_number, pieces_of, sweep, whole_scores

_SAMPLED_QUERIES = 16


def dual_softmax(scores: ScoresLike, temperature: float, *, accept: Accept = None) -> Scores:
    """Return s(q, i) times the softmax of s(·, i) / `temperature` over the queries, at q.

    Args:
        scores: A matrix, `Embeddings` or `BlockScores`. They must be similarities, whose best are
            above 0. A score of −inf stays as it is.
        temperature: Above 0. A lower one gives each item more wholly to its best query.
        accept: "negative-scores", to take scores whose best are 0 or less.

    Returns:
        Scores for `evaluate`, `top_k` or `explain`, which are computed block by block.

    Example:
        >>> scores = [[0.9, 0.1], [0.8, 0.7]]
        >>> retreval.top_k(retreval.rescore.dual_softmax(scores, 0.1), 1).indices.tolist()
        [[0], [1]]
    """
    checked = check_number(
        "temperature", temperature, lambda value: 1e-300 < value < math.inf, "above 0"
    )
    source = whole_scores("dual_softmax", scores)
    if "negative-scores" not in accepted_checks(accept):
        check_positive_scores(_best_of_some_queries(source), source.shape[1])
    return _DualSoftmax(source, checked)


def _best_of_some_queries(source: Scores) -> np.ndarray:
    """Return the best score of each of a few rows."""
    sample = source.select(np.arange(min(source.shape[0], _SAMPLED_QUERIES)), None)
    engine = choose_engine(sample.sample(), 0, "auto", None, "sort", None, None)
    return best_of(without_relevance(sample, None), engine, 0, 1, False, False).scores


class _DualSoftmax(Rescored):
    def __init__(self, source: Scores, temperature: float) -> None:
        super().__init__(source, "dual_softmax", temperature=temperature)
        self._sharpness = 1 / temperature

    def _formula(self, axis: int, read_plan: ReadPlan, items: Chosen) -> Formula:
        backend, sharpness = read_plan.engine.backend, self._sharpness
        xp, kernels = backend.xp, backend.kernels
        highest, sums = self._once_a_call(
            read_plan, axis, partial(self._softmaxes, 1 - axis, read_plan)
        )
        highest, shares = backend.asarray(highest[items]), backend.asarray(1 / sums[items])

        def apply(rows: Array, queries: Chosen) -> Array:
            if kernels is not None:
                return kernels.weighted(rows, highest, shares, sharpness)
            weighted = xp.exp((rows - highest) * sharpness) * shares * rows
            return xp.where(rows == -math.inf, rows, weighted)

        return Formula(self._source, apply, has_kernel=True)

    def _softmaxes(self, item_axis: int, read_plan: ReadPlan) -> np.ndarray:
        """(2, items): each one's highest score, and its sum of exp((s − highest) / temperature)."""
        source, backend, sharpness = self._source, read_plan.engine.backend, self._sharpness
        xp, kernels = backend.xp, backend.kernels

        def softmaxes(rows: Array, first: int) -> np.ndarray:
            highest = backend.cast(xp.max(rows, axis=1), "float64")
            if kernels is not None:
                sums = kernels.exponential_sums(rows, highest, sharpness)
            else:
                sums = xp.sum(xp.exp((rows - highest[:, None]) * sharpness), axis=1)
            on_host = backend.to_numpy(xp.stack([highest, sums]))
            if (row := first_true(~(on_host[0] < math.inf))) is not None:
                raise _no_softmax(source, item_axis, first + row, backend.to_numpy(rows[row, :]))
            return on_host

        def work(block: HeldBlock, first: int) -> np.ndarray:
            pieces = pieces_of(backend, block.values, has_kernel=True)
            return np.hstack([softmaxes(rows, first + start) for start, _, rows in pieces])

        return np.hstack(sweep(source, item_axis, read_plan, work))


def _no_softmax(source: Scores, axis: int, item: int, scores: np.ndarray) -> InputError:
    if (query := first_true(np.isnan(scores))) is not None:
        return nan_error(source, axis, item, NaNScore(0, query))
    return InputError(
        f"scores holds inf at {source.place(axis, item, int(scores.argmax()))}, which has no "
        "softmax. Give that pair a finite score."
    )


def csls(scores: ScoresLike, k: int = 10) -> Scores:
    """Return 2 s(q, i), less the mean of the query's `k` best scores, less that of the item's.

    Args:
        scores: A matrix, `Embeddings` or `BlockScores`, higher for better.
        k: How many scores each mean takes; all, where there are fewer. The default is 10.

    Returns:
        Scores for `evaluate`, `top_k` or `explain`, which are computed block by block.

    Example:
        >>> scores = [[0.9, 0.1], [0.72, 0.7]]
        >>> retreval.top_k(retreval.rescore.csls(scores, k=2), 1).indices.tolist()
        [[0], [1]]
    """
    return _Csls(whole_scores("csls", scores), check_count("k", k))


class _Csls(Rescored):
    def __init__(self, source: Scores, k: int) -> None:
        super().__init__(source, "csls", k=k)
        self._k = k

    def _formula(self, axis: int, read_plan: ReadPlan, items: Chosen) -> Formula:
        backend = read_plan.engine.backend
        query_means, item_means = (
            self._once_a_call(read_plan, side, partial(self._means, side, read_plan))
            for side in (axis, 1 - axis)
        )
        item_means = backend.asarray(item_means[items])

        def apply(rows: Array, queries: Chosen) -> Array:
            if backend.kernels is not None:
                return backend.kernels.less_both(rows, query_means[queries], item_means)
            return 2 * rows - backend.asarray(query_means[queries, None]) - item_means

        return Formula(self._source, apply, has_kernel=True)

    def _means(self, axis: int, read_plan: ReadPlan) -> np.ndarray:
        source, engine = self._source, read_plan.engine._replace(memory=read_plan.memory)
        best = best_of(without_relevance(source, None), engine, axis, self._k, False, False)
        means = best.scores.reshape(source.shape[axis], -1).mean(axis=1, dtype=np.float64)
        if (at := first_true(~np.isfinite(means))) is not None:
            raise InputError(
                f"The {self._k} best scores of {('row', 'column')[axis]} {at} have the mean "
                f"{means[at]}, so csls has no value there. Give those pairs finite scores, or "
                "lower k."
            )
        return means
