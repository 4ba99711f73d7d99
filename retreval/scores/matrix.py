"""A matrix that already exists, in memory or in a mapped file."""

from __future__ import annotations

import mmap
from typing import Any

import numpy as np

from ..backends import Array
from ..backends.arrays import as_matrix, device_of, to_numpy
from ..errors import Hint, InputError
from ..ids.frames import is_frame, split_ids
from ..ids.loaded import Loaded
from ..ids.long_tables import QUERY_NAMES, folded
from .blocks import MatrixBlock, take_cells
from .source import BlockReader, Demand, Scores

# A file of more than this many budgets may not stay in the page cache.
_LARGE_FILE_BUDGETS = 8
_ID_COLUMNS = {"id", *(name for name in QUERY_NAMES if name.endswith("id"))}


class Matrix(Scores):
    def __init__(
        self, values: Any, argument: str = "scores", axes: str = "(queries, items)"
    ) -> None:
        if type(values) is not np.ndarray:
            _refuse_a_column_of_ids(argument, values)
            values, self.ids = split_ids(argument, values)
        self.values = as_matrix(argument, values, axes)
        self.shape = (self.values.shape[0], self.values.shape[1])

    def sample(self) -> Array:
        return self.values

    def reader(self, axis: int, demand: Demand) -> BlockReader:
        size = self.values.dtype.itemsize * self.shape[1 - axis]
        copies = 2 * any(picked is not None for picked in self.picks)

        def read(start: int, stop: int) -> MatrixBlock:
            return MatrixBlock(self.rows(axis, start, stop))

        def download(start: int, stop: int) -> MatrixBlock:
            # In the order of its memory, so that one wide strip of a file takes whole pages.
            values = to_numpy(self.rows(axis, start, stop))
            return MatrixBlock(np.array(values) if is_host else values)

        is_host = device_of(self.values) == "cpu"
        if (not is_host and not demand.engine.backend.on_gpu) or self._crosses_a_large_file(
            axis, demand.memory
        ):
            return BlockReader(download, 2 * size, in_threads=False)
        return BlockReader(read, copies * size)

    def rows(self, axis: int, start: int, stop: int) -> Array:
        """(queries, items): a view, unless rows or columns were selected."""
        values = self.values.T if axis else self.values
        if self.picks[0] is None and self.picks[1] is None:
            return values if stop - start == values.shape[0] else values[start:stop]
        queries, items = self.pick(axis, start, stop), self.pick(1 - axis, 0, self.shape[1 - axis])
        return (
            take_cells(self.values, items, queries).T
            if axis
            else take_cells(values, queries, items)
        )

    def _crosses_a_large_file(self, axis: int, memory: int) -> bool:
        owner = values = self.values
        while isinstance(owner, np.ndarray):
            owner = owner.base
        return (
            isinstance(owner, mmap.mmap)
            and abs(values.strides[axis]) < abs(values.strides[1 - axis])
            and values.nbytes > _LARGE_FILE_BUDGETS * memory
        )


def _refuse_a_column_of_ids(argument: str, table: Any) -> None:
    """It would be ranked as one more item, or taken for one more dimension."""
    names = (
        table.column_ids
        if isinstance(table, Loaded)
        else table.columns
        if is_frame(table)
        else None
    )
    for name in [] if names is None or len(names) < 2 else list(names[:3]):
        if folded(name) in _ID_COLUMNS:
            raise InputError(
                f"{argument} has a column {name!r}, which holds ids and not values. With one row a "
                "query or item, make it the index. With one row a (query, item) pair, pass the ",
                Hint(
                    "columns of scores and grades, and this one as indexes=.",
                    "columns of scores and grades as FILE:COLUMN, and this one as --indexes.",
                ),
            )
