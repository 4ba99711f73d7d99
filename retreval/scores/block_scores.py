"""Scores from the caller's own function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..backends import Array
from ..backends.arrays import as_numbers, as_shape, device_of, to_numpy
from ..errors import InputError
from .blocks import MatrixBlock
from .source import BlockReader, Demand, Scores

# A float64 block, and as much again for the function's own arrays.
_BYTES_PER_CELL = 16


class BlockScores(Scores):
    """A score matrix of `shape` that is never held whole.

    `function(rows, columns)` takes two slices and returns that block, as any backend's array. It
    is called on the caller's thread: once for one cell, to see where its scores live, and then for
    whole rows or whole columns.
    """

    def __init__(self, function: Callable[[slice, slice], Any], shape: tuple[int, int]) -> None:
        if not callable(function):
            raise InputError(
                f"function is a {type(function).__name__}, but must be a function of a row slice "
                "and a column slice."
            )
        self._function = function
        self.shape = as_shape(shape)

    def sample(self) -> Array:
        return self._function(slice(0, 1), slice(0, 1))

    def reader(self, axis: int, demand: Demand) -> BlockReader:
        def read(start: int, stop: int) -> MatrixBlock:
            queries, items = slice(start, stop), slice(0, self.shape[1 - axis])
            rows, columns = (items, queries) if axis else (queries, items)
            block = as_numbers("The block from BlockScores", self._function(rows, columns))
            wanted = (rows.stop - rows.start, columns.stop - columns.start)
            if tuple(block.shape) != wanted:
                raise InputError(
                    f"The function of BlockScores returned shape {tuple(block.shape)} for rows "
                    f"{rows.start}:{rows.stop} and columns {columns.start}:{columns.stop}, but "
                    f"must return {wanted}. Apply both slices."
                )
            if not demand.engine.backend.on_gpu and device_of(block) != "cpu":
                block = to_numpy(block)
            return MatrixBlock(block.T if axis else block)

        return BlockReader(read, _BYTES_PER_CELL * self.shape[1 - axis], in_threads=False)
