"""Dual softmax and CSLS: an item that is near to many queries counts for less."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from ..backends import Array
from ..errors import InputError, check_count, first_true
from ..evaluation.loop import nan_error
from ..evaluation.top_k import best_of, without_relevance
from ..inputs.convert import ScoresLike
from ..inputs.scores import ReadPlan, Scores
from ..ranking.blocks import HeldBlock
from ..ranking.contract import NaNScore
from .rescored import Chosen, Formula, Pieces, Rescored, check_number, compiled, sweep, whole_scores


def dual_softmax(scores: ScoresLike, temperature: float) -> Scores:
    """s(q, i) × the softmax of s(·, i) / `temperature` over the queries, at q.

    `scores` is a matrix, `Embeddings` or `BlockScores`, higher for better. A score of −inf stays.
    """
    checked = check_number("temperature", temperature, lambda of: 1e-300 < of < math.inf, "above 0")
    return _DualSoftmax(whole_scores("dual_softmax", scores), checked)


class _DualSoftmax(Rescored):
    def __init__(self, source: Scores, temperature: float) -> None:
        super().__init__(source, "dual_softmax", temperature=temperature)
        self._sharpness = 1 / temperature

    def _formula(self, axis: int, read_plan: ReadPlan, items: Chosen) -> Formula:
        backend, xp, sharpness = (
            read_plan.engine.backend,
            read_plan.engine.backend.xp,
            self._sharpness,
        )
        found = self._once_a_call(read_plan, axis, lambda: self._softmaxes(1 - axis, read_plan))
        highest, shares = (backend.asarray(of[items]) for of in (found[0], 1 / found[1]))

        def apply(rows: Array, queries: Chosen) -> Array:
            if backend.is_compiled:
                return compiled().weighted(rows, highest, shares, sharpness)
            weighted = xp.exp((rows - highest) * sharpness) * shares * rows
            return xp.where(rows == -math.inf, rows, weighted)

        return Formula(self._source, apply, is_compiled=backend.is_compiled)

    def _softmaxes(self, item_axis: int, read_plan: ReadPlan) -> np.ndarray:
        """For each item, its highest score, and the sum of exp((s − highest) / temperature)."""
        source, backend, sharpness = self._source, read_plan.engine.backend, self._sharpness
        xp, pieces = backend.xp, Pieces(source, backend, item_axis, backend.is_compiled)

        def of_rows(rows: Array, first: int) -> np.ndarray:
            highest = backend.cast(xp.max(rows, axis=1), "float64")
            if backend.is_compiled:
                sums = compiled().exponential_sums(rows, highest, sharpness)
            else:
                sums = xp.sum(xp.exp((rows - highest[:, None]) * sharpness), axis=1)
            found = backend.to_numpy(xp.stack([highest, sums]))
            if (row := first_true(~(found[0] < math.inf))) is not None:
                raise _no_softmax(source, item_axis, first + row, backend.to_numpy(rows[row, :]))
            return found

        def work(block: HeldBlock, first: int) -> np.ndarray:
            parts = pieces.of(block.values, first)
            return np.hstack([of_rows(rows, first + start) for start, _, rows in parts])

        return np.hstack(sweep(source, item_axis, read_plan, work))


def _no_softmax(source: Scores, axis: int, item: int, scores: np.ndarray) -> InputError:
    if (query := first_true(np.isnan(scores))) is not None:
        return nan_error(source, axis, item, NaNScore(0, query))
    return InputError(
        f"scores holds inf at {source.place(axis, item, int(scores.argmax()))}, which has no "
        "softmax. Give that pair a finite score."
    )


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

    def _formula(self, axis: int, read_plan: ReadPlan, items: Chosen) -> Formula:
        backend = read_plan.engine.backend
        of_queries, of_items = (
            self._once_a_call(read_plan, side, partial(self._means, side, read_plan))
            for side in (axis, 1 - axis)
        )
        of_items = backend.asarray(of_items[items])

        def apply(rows: Array, queries: Chosen) -> Array:
            if backend.is_compiled:
                return compiled().less_both(rows, of_queries[queries], of_items)
            return 2 * rows - backend.asarray(of_queries[queries, None]) - of_items

        return Formula(self._source, apply, is_compiled=backend.is_compiled)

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
