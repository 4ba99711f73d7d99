"""Dual softmax: a score counts for less where another query matches the item better."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..backends import HOST, Array
from ..errors import InputError, first_true
from ..evaluation.options import ScoresLike
from ..evaluation.scheduling import nan_error
from ..ranking.contract import NaNScore
from ..scores.blocks import HeldBlock
from ..scores.source import Demand, Scores
from ._rescored import Chosen, Formula, Rescored, cache_sized, check_number, sweep, whole_scores


def dual_softmax(scores: ScoresLike, temperature: float) -> Scores:
    """s(q, i) × the softmax of s(·, i) / `temperature` over the queries, at q.

    `scores` is a matrix, `Embeddings` or `BlockScores`, higher for better. A score of −inf stays.
    """
    checked = check_number("temperature", temperature, lambda of: 1e-300 < of < math.inf, "above 0")
    return _DualSoftmax(whole_scores("dual_softmax", scores), checked)


class _Softmaxes(NamedTuple):
    """Of each item, over the queries."""

    highest: np.ndarray
    total: np.ndarray  # of exp((s − highest) / temperature)
    lowest: np.ndarray


class _DualSoftmax(Rescored):
    def __init__(self, source: Scores, temperature: float) -> None:
        super().__init__(source, "dual_softmax", temperature=temperature)
        self._sharpness = 1 / temperature

    def _formula(self, axis: int, demand: Demand, items: Chosen) -> Formula:
        backend, xp = demand.engine.backend, demand.engine.backend.xp
        found = self._once_a_call(demand, axis, lambda: self._softmaxes(1 - axis, demand))
        highest, share = (backend.asarray(of[items]) for of in (found.highest, 1 / found.total))
        has_masks = found.lowest.min() == -math.inf

        def apply(rows: Array, queries: Chosen) -> Array:
            weighted = self._exponentials(xp, rows - highest)
            weighted *= share
            weighted *= rows
            return xp.where(rows == -math.inf, rows, weighted) if has_masks else weighted

        return Formula(self._source, apply)

    def _softmaxes(self, item_axis: int, demand: Demand) -> _Softmaxes:
        source, backend = self._source, demand.engine.backend
        xp, restore = backend.xp, source.restorer(backend, item_axis)

        def work(block: HeldBlock, first: int) -> np.ndarray:
            found = []
            for start, stop in cache_sized(backend, block.values.shape):
                rows = restore(backend.wide_rows(block.values[start:stop, :]), first + start)
                highest = xp.max(rows, axis=1)
                total = xp.sum(self._exponentials(xp, rows - highest[:, None]), axis=1)
                found.append(backend.to_numpy(xp.stack([highest, total, xp.min(rows, axis=1)])))
                if (row := first_true(~(found[-1][0] < math.inf))) is not None:
                    values = backend.to_numpy(rows[row, :])
                    raise _no_softmax(source, item_axis, first + start + row, HOST.asarray(values))
            return np.concatenate(found, axis=1)

        return _Softmaxes(*np.concatenate(sweep(source, item_axis, demand, work), axis=1))

    def _exponentials(self, xp: Array, gaps: Array) -> Array:
        gaps *= self._sharpness
        return xp.exp(gaps)


def _no_softmax(source: Scores, axis: int, item: int, scores: np.ndarray) -> InputError:
    if (query := first_true(np.isnan(scores))) is not None:
        return nan_error(source, axis, item, NaNScore(0, query))
    return InputError(
        f"scores holds inf at {source.place(axis, item, int(scores.argmax()))}, which has no "
        "softmax. Give that pair a finite score."
    )
