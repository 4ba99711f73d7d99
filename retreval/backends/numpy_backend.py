"""numpy, on the host."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np

from .arrays import to_numpy
from .base import Backend
from .threads import stop_if_cancelled

_UPPER_HALF = int(sys.byteorder == "little")


class NumpyBackend(Backend):
    name = "numpy"
    reuses_memory = False  # the system clears every page of a large new array
    # From 2.1 numpy is an array API namespace itself, and the wrapper takes 0.25 s to import.
    xp = np if hasattr(np, "cumulative_sum") else import_module("array_api_compat.numpy")

    def asarray(self, values: Any) -> np.ndarray:
        array = (
            values if type(values) is np.ndarray and values.dtype.kind != "V" else to_numpy(values)
        )
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))

    def download(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [array.astype(np.float64, copy=False) for array in arrays]

    def segment_sum(self, values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        # reduceat gives an empty segment the next value instead of 0.
        filled = offsets[:-1] < offsets[1:]
        if np.count_nonzero(filled) == filled.size:
            return np.add.reduceat(values, offsets[:-1])
        sums = np.zeros(filled.size)
        sums[filled] = np.add.reduceat(values, offsets[:-1][filled])
        return sums

    def segment_max(self, values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        filled = offsets[:-1] < offsets[1:]
        highest = np.zeros(filled.size)
        highest[filled] = np.maximum.reduceat(values, offsets[:-1][filled])
        return highest

    def take(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return values.take(positions, mode="wrap")  # the mode with the cheapest range check

    def cells(self, matrix: Any, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if isinstance(matrix, np.ndarray) and matrix.flags.c_contiguous:  # twice as quick
            return self.asarray(matrix.reshape(-1).take(rows * matrix.shape[1] + columns))
        return self.asarray(matrix[rows, columns])  # so that only these are converted

    def exact(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def repeat(self, values: np.ndarray, offsets: np.ndarray, total: int) -> np.ndarray:
        return values.repeat(offsets[1:] - offsets[:-1])

    def sort_segments(
        self, values: np.ndarray, offsets: np.ndarray, segment: np.ndarray
    ) -> np.ndarray:
        for start, stop in pairwise(offsets.tolist()):
            values[start:stop].sort()
        return values

    def arange(self, size: int) -> np.ndarray:
        return np.arange(size, dtype=np.int64)

    def full(self, size: int, value: float, dtype: str = "float64") -> np.ndarray:
        filled = np.empty(size, dtype)
        filled.fill(value)
        return filled

    def positions(self, mask: np.ndarray, count: int | None = None) -> np.ndarray:
        return mask.nonzero()[0]

    def are_untied(self, keys: np.ndarray, cells: np.ndarray) -> bool:
        if 8 * cells.size >= keys.size:
            return False
        # The ends wrap around, which at worst finds a tie that is none.
        before, after = keys[cells - 1], keys[cells + (1 - keys.size)]
        cell_keys = keys[cells]
        return not np.count_nonzero((before == cell_keys) | (after == cell_keys))

    def wide_rows(self, block: Any) -> np.ndarray:
        return np.ascontiguousarray(self.asarray(block), np.float64)

    def flat(self, array: np.ndarray) -> np.ndarray:
        return array.reshape(-1)

    def scatter(
        self, size: int, positions: np.ndarray, values: np.ndarray, otherwise: int = 0
    ) -> np.ndarray:
        return self.put(self.full(size, otherwise, values.dtype), positions, values)  # type: ignore[arg-type]

    def order_keys(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        if scores.dtype.kind != "f" or scores.itemsize == 2:
            return super().order_keys(scores)
        # Adding 0 turns −0 into 0. The rest of a negative number's bits are then inverted.
        scores = np.add(scores, 0, order="C")
        bits = scores.view(f"i{scores.itemsize}")
        is_nan, negative = scores != scores, bits >> (8 * scores.itemsize - 1)
        negative &= (1 << (8 * scores.itemsize - 1)) - 1
        bits ^= negative
        return bits, is_nan

    def cast(self, array: np.ndarray, dtype: str) -> np.ndarray:
        return array.astype(dtype, copy=False)

    def search(self, ascending: np.ndarray, values: np.ndarray, side: Any = "left") -> np.ndarray:
        return ascending.searchsorted(values, side)

    def order_segments(self, keys: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        falls = np.flatnonzero(keys[1:] < keys[:-1]) + 1
        if falls.size < bounds.size and np.isin(falls, bounds).all():  # as most runs come
            return np.arange(keys.size)
        return super().order_segments(keys, bounds)

    def matmul(
        self, left: np.ndarray, right: np.ndarray, out: np.ndarray | None = None
    ) -> np.ndarray:
        stop_if_cancelled()
        return np.matmul(left, right, out=out)

    def squared_lengths(self, vectors: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", vectors, vectors)

    def nth_lowest(self, keys: np.ndarray, number: int) -> np.ndarray:
        keys = keys.copy(order="C")
        keys.partition(number - 1, axis=1)
        return keys[:, number - 1].copy()

    def top_k(
        self, scores: np.ndarray, k: int, lower_is_better: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        if lower_is_better or scores.dtype.kind != "f" or scores.itemsize == 2:
            return super().top_k(scores, k, lower_is_better)
        # numpy puts NaN above every number.
        columns = np.argpartition(scores, -k, axis=1)[:, -k:]
        order = np.argsort(np.take_along_axis(scores, columns, axis=1), axis=1)[:, ::-1]
        columns = np.take_along_axis(columns, order, axis=1)
        return np.take_along_axis(scores, columns, axis=1), columns

    def lowest_columns(self, keys: np.ndarray, count: int) -> np.ndarray:
        return np.argpartition(keys, count - 1, axis=1)[:, :count]

    def sort_rows(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if keys.itemsize != 4:
            return super().sort_rows(np.ascontiguousarray(keys))
        # numpy vectorises only its unstable sort. With its position appended, no key is tied.
        packed = np.left_shift(keys, 32, dtype=np.int64, order="C")
        packed |= np.arange(keys.shape[1])
        packed.sort(axis=1)
        return packed.view(np.int32)[:, _UPPER_HALF::2], packed & 0xFFFF_FFFF


HOST = NumpyBackend()
