"""Cache-sized tiles of scores, in the few types and the layout that the kernels take."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from .cpu_compile import has_dense_rows, kernel, rows_of
from .cpu_simd import SQUARE, pointer, prefetch, shifted, transpose_square

_TYPES = tuple(map(np.dtype, ("float32", "float64", "int64")))
_ROWS_AHEAD = 16
_TILE_CELLS = 2**19
_TILE_COLUMNS = 64
_MOST_TILE_CELLS = 2**22


def tile_size(queries: int, length: int) -> int:
    """How many queries to convert or transpose at once."""
    # Columns come in whole cache lines, unless they are very long.
    size = max(_TILE_CELLS // length, min(_TILE_COLUMNS, _MOST_TILE_CELLS // length), 1)
    return -(-queries // -(-queries // size))


def is_ready(scores: Any) -> bool:
    """Whether the kernels can read this in place, along its rows or its columns."""
    return (
        isinstance(scores, np.ndarray)
        and scores.dtype in _TYPES
        and (has_dense_rows(scores) or has_dense_rows(scores.T))
    )


def made_ready(scores: np.ndarray) -> np.ndarray:
    """Native-order scores in a type that keeps their order and their ties."""
    if is_ready(scores):
        return scores
    if abs(scores.strides[0]) < abs(scores.strides[1]):
        return _converted(scores.T).T
    return _converted(scores)


def original_values(ready: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The inverse of `made_ready`."""
    return (ready ^ np.int64(-(2**63))).view(dtype) if dtype == np.uint64 else ready.astype(dtype)


def _converted(scores: np.ndarray) -> np.ndarray:
    kind, size = scores.dtype.kind, scores.itemsize
    if kind == "u" and size == 8:
        return np.bitwise_xor(scores.view(np.int64), np.int64(-(2**63)), order="C")
    if kind == "f" and size == 2 and has_dense_rows(scores):
        widened = np.empty(scores.shape, np.float32)
        _look_up(*rows_of(scores.view(np.uint16)), _halves(), widened)
        return widened
    if size <= 2:
        return scores.astype(np.float32, order="C")
    return scores.astype(scores.dtype if scores.dtype in _TYPES else np.float64, order="C")


@cache
def _halves() -> np.ndarray:
    """Every float16 as float32. numpy converts them one at a time, several times slower."""
    return np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


@kernel
def _look_up(first: Any, step: int, rows: int, width: int, table: Any, found: Any) -> None:
    for row in range(rows):
        source, target = shifted(pointer(first), row * step), shifted(pointer(found), row * width)
        for at in range(width):
            target[at] = pointer(table)[source[at]]


def transposed(matrix: np.ndarray) -> np.ndarray:
    """`matrix.T` with dense rows, given a matrix with dense rows."""
    rows, width = matrix.shape
    if min(rows, width) < SQUARE:
        return np.ascontiguousarray(matrix.T)
    # An odd number of cache lines a row, so that the rows do not compete for the same sets.
    tile = np.empty((width, (rows + 31) // 32 * 32 + 16), matrix.dtype)
    _transpose(*rows_of(matrix), tile, 64 // matrix.itemsize)
    return tile[:, :rows]


@kernel
def _transpose(first: Any, step: int, rows: int, width: int, tile: Any, line: int) -> None:
    cells, tile_step = pointer(first), tile.shape[1]
    for top in range(0, rows, SQUARE):
        # Each row is far from the last, so the processor would not fetch it ahead.
        for row in range(top + _ROWS_AHEAD, top + _ROWS_AHEAD + SQUARE):
            for left in range(0, width + line - 1, line):
                prefetch(cells, row * step + min(left, width - 1))
        row = min(top, rows - SQUARE)
        for left in range(0, width, SQUARE):
            column = min(left, width - SQUARE)
            source = shifted(cells, row * step + column)
            transpose_square(
                source, step, shifted(pointer(tile), column * tile_step + row), tile_step
            )
