"""A matrix that already exists, in memory or in a mapped file."""

from __future__ import annotations

import mmap
from typing import Any

import numpy as np

from ..backends import Array, Backend
from ..backends.arrays import as_matrix
from ..ids.loaded import Loaded
from .source import Block, BlockReader, Scores

# A file of more than this many budgets may not stay in the page cache.
_LARGE_FILE_BUDGETS = 8


class Matrix(Scores):
    def __init__(
        self, values: Any, argument: str = "scores", axes: str = "(queries, items)"
    ) -> None:
        if isinstance(values, Loaded):
            self.row_ids, self.column_ids = values.row_ids, values.column_ids
            values = values.values
        self.values = as_matrix(argument, values, axes)
        self.shape = (self.values.shape[0], self.values.shape[1])

    def sample(self) -> Array:
        return self.values

    def reader(self, backend: Backend, axis: int, memory: int) -> BlockReader:
        size = self.values.dtype.itemsize
        if any(picked is not None for picked in self.picks):
            return BlockReader(lambda start, stop: self.block(axis, start, stop), size)
        if self._crosses_a_large_file(axis, memory):
            # One wide strip takes whole pages, where narrow blocks would each read them again.
            return BlockReader(
                lambda start, stop: Block(np.array(self.block(axis, start, stop).values), axis),
                size,
            )
        return BlockReader(lambda start, stop: self.block(axis, start, stop), 0)

    def block(self, axis: int, start: int, stop: int) -> Block:
        """A view, unless rows or columns were selected."""
        queries = self.pick(axis, start, stop)
        items = self.pick(1 - axis, 0, self.length(axis))
        rows, columns = (items, queries) if axis else (queries, items)
        if isinstance(rows, np.ndarray) and isinstance(columns, np.ndarray):
            rows = rows[:, None]
        return Block(self.values[rows, columns], axis)

    def _crosses_a_large_file(self, axis: int, memory: int) -> bool:
        owner = values = self.values
        while isinstance(owner, np.ndarray):
            owner = owner.base
        return (
            isinstance(owner, mmap.mmap)
            and abs(values.strides[axis]) < abs(values.strides[1 - axis])
            and values.nbytes > _LARGE_FILE_BUDGETS * memory
        )
