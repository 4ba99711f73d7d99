"""How many scores reach each of some thresholds: compiled on the CPU, and else by sorting."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from ..backends import Array, Backend
from ..backends.arrays import to_numpy, type_name
from ..errors import first_true_cell
from .contract import NaNScore

# Each of the others holds its values exactly in float32.
_COUNTED_AS = {"int32": "float64", "uint32": "float64"} | {
    name: name for name in ("float64", "int64", "uint64")
}
# A compiled tile stays in the CPU's cache, and a sorted one must outweigh the thresholds' search.
_COMPILED_TILE, _SORTED_TILE, _GPU_TILE = (192, 960), (384, 7680), (1536, 15360)


def counted_type(scores: Array) -> str:
    """Return the number type in which scores of this type are compared."""
    return _COUNTED_AS.get(type_name(scores), "float32")


def tile_shape(backend: Backend) -> tuple[int, int]:
    """Return how many rows and columns of scores are best counted at once."""
    if backend.is_compiled:
        return _COMPILED_TILE
    return _GPU_TILE if backend.on_gpu else _SORTED_TILE


class ThresholdCounter(ABC):
    """Counts scores against distinct thresholds, best first, in bins that simply add up."""

    bytes_per_cell: int

    @staticmethod
    def on(backend: Backend, thresholds: np.ndarray, lower_is_better: bool) -> ThresholdCounter:
        """Return the counter for this backend. `thresholds` have the `counted_type`."""
        if backend.is_compiled and thresholds.dtype.kind == "f":
            return _Compiled(thresholds, lower_is_better)
        return _Sorting(backend, thresholds, lower_is_better)

    @abstractmethod
    def new_bins(self) -> Array:
        """Return bins that hold nothing."""

    @abstractmethod
    def count(self, scores: Array, bins: Array, step: int = 1) -> None:
        """Add a matrix of scores to the bins or, with a `step` of −1, take it out again.

        Raises `NaNScore`.
        """

    @abstractmethod
    def totals(self, bins: Array) -> np.ndarray:
        """Return (2, thresholds): how many scores reach each, and how many equal it."""


class _Compiled(ThresholdCounter):
    bytes_per_cell = 8  # for a copy in another type or layout

    def __init__(self, thresholds: np.ndarray, lower_is_better: bool) -> None:
        from ..kernels.thresholds import ThresholdTable

        self._flips, self._type = lower_is_better, thresholds.dtype
        self._table = ThresholdTable((-thresholds if lower_is_better else thresholds)[::-1])

    def new_bins(self) -> np.ndarray:
        return self._table.new_bins()

    def count(self, scores: Array, bins: np.ndarray, step: int = 1) -> None:
        from ..kernels.compile import has_dense_rows

        values = to_numpy(scores)
        if values.dtype != self._type or not has_dense_rows(values):
            values = np.array(values, self._type, order="C")
        if self._table.count(values, self._flips, step, bins):
            raise _nan_in(values)

    def totals(self, bins: np.ndarray) -> np.ndarray:
        best_first = self._table.by_threshold(bins)[::-1]  # two bins lie above the best threshold
        return np.stack([np.cumsum(best_first)[2::2], best_first[2::2]])


class _Sorting(ThresholdCounter):
    bytes_per_cell = 48

    def __init__(self, backend: Backend, thresholds: np.ndarray, lower_is_better: bool) -> None:
        self._backend, self._flips, self._type = backend, lower_is_better, thresholds.dtype.name
        keys = backend.order_keys(backend.asarray(thresholds))[0]
        self._keys = keys if lower_is_better else ~keys  # lower for better

    def new_bins(self) -> Array:
        xp, count = self._backend.xp, self._keys.shape[0]
        return xp.zeros((2, count), dtype=xp.int64, device=self._backend.device)

    def count(self, scores: Array, bins: Array, step: int = 1) -> None:
        backend, xp = self._backend, self._backend.xp
        keys, is_nan = backend.order_keys(backend.cast(backend.asarray(scores), self._type))
        if is_nan is not None and xp.any(is_nan):
            raise _nan_in(backend.to_numpy(backend.asarray(scores)))
        keys = xp.sort(backend.flat(keys if self._flips else ~keys), stable=False)
        at_least = backend.search(keys, self._keys, "right")
        bins += step * xp.stack([at_least, at_least - backend.search(keys, self._keys)])

    def totals(self, bins: Array) -> np.ndarray:
        return self._backend.to_numpy(bins)


def _nan_in(scores: np.ndarray) -> NaNScore:
    cell = first_true_cell(scores != scores)
    assert cell is not None
    return NaNScore(*cell)
