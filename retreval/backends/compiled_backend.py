"""numpy, with compiled list operations: the backend of the CPU's count ranker."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import numpy as np

from ..kernels import segments
from .arrays import Array
from .base import NumpyBackend

_FEWEST_SEARCHED = 20_000


class CompiledBackend(NumpyBackend):
    is_compiled = True

    @property
    def kernels(self) -> ModuleType:
        from ..kernels import rescore

        return rescore

    def segment_sum(self, values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        return segments.segment_sum(np.ascontiguousarray(values), offsets)

    def search(self, ascending: np.ndarray, values: np.ndarray, side: Any = "left") -> np.ndarray:
        are_cells = ascending.dtype == values.dtype == np.int64 and values.ndim == 1
        if side != "left" or not are_cells or values.size < _FEWEST_SEARCHED:
            return super().search(ascending, values, side)
        return segments.search(
            np.require(ascending, None, ["C", "W"]), np.require(values, None, ["C", "W"])
        )

    def position_checksums(
        self, items: Array, factors: Array | None, offsets: Array, length: int
    ) -> Array:
        return segments.position_checksums(items, factors, offsets)

    def nonzero_in_rows(self, block: Array) -> tuple[np.ndarray, Array, Array | None]:
        return segments.nonzero_in_rows(self.asarray(block))

    def distinct_in_segments(self, values: Array, offsets: Array) -> tuple[Array, Array, Array]:
        levels = segments.distinct_in_segments(values, offsets)
        return levels or super().distinct_in_segments(values, offsets)


COMPILED = CompiledBackend()
