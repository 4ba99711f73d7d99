"""Dual softmax: a score counts for less where another query matches the item better."""

from __future__ import annotations

import math

import numpy as np

from ..backends import Array
from ..errors import InputError, first_true
from ..evaluation.options import ScoresLike
from ..evaluation.scheduling import nan_error
from ..ranking.contract import NaNScore
from ..scores.blocks import HeldBlock
from ..scores.source import Demand, Scores
from ._rescored import (
    Chosen,
    Formula,
    Pieces,
    Rescored,
    check_number,
    compiled,
    sweep,
    whole_scores,
)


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

    def _formula(self, axis: int, demand: Demand, items: Chosen) -> Formula:
        backend, xp, sharpness = demand.engine.backend, demand.engine.backend.xp, self._sharpness
        found = self._once_a_call(demand, axis, lambda: self._softmaxes(1 - axis, demand))
        highest, shares = (backend.asarray(of[items]) for of in (found[0], 1 / found[1]))

        def apply(rows: Array, queries: Chosen) -> Array:
            if backend.is_compiled:
                return compiled().weighted(rows, highest, shares, sharpness)
            weighted = xp.exp((rows - highest) * sharpness) * shares * rows
            return xp.where(rows == -math.inf, rows, weighted)

        return Formula(self._source, apply, is_compiled=backend.is_compiled)

    def _softmaxes(self, item_axis: int, demand: Demand) -> np.ndarray:
        """For each item, its highest score, and the sum of exp((s − highest) / temperature)."""
        source, backend, sharpness = self._source, demand.engine.backend, self._sharpness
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

        return np.hstack(sweep(source, item_axis, demand, work))


def _no_softmax(source: Scores, axis: int, item: int, scores: np.ndarray) -> InputError:
    if (query := first_true(np.isnan(scores))) is not None:
        return nan_error(source, axis, item, NaNScore(0, query))
    return InputError(
        f"scores holds inf at {source.place(axis, item, int(scores.argmax()))}, which has no "
        "softmax. Give that pair a finite score."
    )
