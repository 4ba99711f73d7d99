"""`BlockScores`: scores that the caller's function computes, block by block."""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import copy
from typing import Any, Literal

import numpy as np

from ..backends import HOST, Array, Backend, home_backend
from ..backends.arrays import as_numbers, as_shape
from ..backends.budget import cut_evenly
from ..errors import InputError, check_count
from ..ranking.blocks import MatrixBlock
from .repeats import BestOfRepeats, takes_best
from .scores import BlockReader, ReadPlan, Scores

# A float64 block, and as much again for the function's own arrays.
_BYTES_PER_CELL = 16


class BlockScores(Scores):
    """A score matrix that a function computes block by block, and that is never held whole.

    Pass it to `evaluate`, `evaluate_pairs`, `top_k` or `explain` as the scores. It has `shape`,
    `row_ids` and `column_ids`. Its methods and other attributes are internal.

    Args:
        function: Takes a slice of rows and a slice of columns, and returns that block as an array
            of numpy, torch or cupy. It is called on the caller's thread, and first for one cell,
            to see where its scores live. The checks ask for a corner, and perhaps a few rows.
        shape: (queries, items).
        query_ids: An id for each row, to match a relevance that has ids. By default, none.
        item_ids: Likewise, for each column.
        max_cells: The most scores that `function` is asked for at once. By default it is asked
            for as many whole rows, or whole columns, as `memory` allows.
        repeats: "best" makes one item of the columns that share an id, with their highest score,
            or their lowest under `lower_is_better`. By default a repeated id is refused.

    >>> import numpy as np
    >>> from retreval import BlockScores, evaluate
    >>> places = np.arange(4.0)
    >>> nearness = BlockScores(
    ...     lambda rows, columns: -abs(places[rows, None] - places[columns]), (4, 4), max_cells=2
    ... )
    >>> evaluate(nearness, np.eye(4), "MRR")["MRR"]
    1.0
    """

    holds_rows = True

    def __init__(
        self,
        function: Callable[[slice, slice], Any],
        shape: tuple[int, int],
        query_ids: Any = None,
        item_ids: Any = None,
        max_cells: int | None = None,
        *,
        repeats: Literal["best"] | None = None,
    ) -> None:
        if not callable(function):
            raise InputError(
                f"function is a {type(function).__name__}, but must be a function of a row slice "
                "and a column slice."
            )
        self._function = function
        self.shape = self._whole_shape = as_shape(shape)
        self._max_cells = math.inf if max_cells is None else check_count("max_cells", max_cells)
        self._documents: BestOfRepeats | None = None
        if takes_best(repeats):
            self._documents = BestOfRepeats(copy(self), item_ids)
            self.shape, self.ids, item_ids = self._documents.shape, self._documents.ids, None
        self.ids = self.with_ids(query_ids, item_ids).ids
        self.is_function = self._documents is None

    def sample(self) -> Array:
        return self._function(slice(0, 1), slice(0, 1))

    def corner(self, axis: int, size: int) -> Array:
        """The first scores of the first queries, where they live; at most (size, size)."""
        backend, corner = home_backend(self.sample()), copy(self)
        corner._whole_shape = (min(size, self.shape[0]), min(size, self.shape[1]))
        with backend.active():
            return corner._assemble(backend, axis, 0, corner._whole_shape[axis])

    def rows(self, axis: int, start: int, stop: int) -> np.ndarray:
        """All scores of a range of queries, on the host."""
        return self._assemble(HOST, axis, start, stop)

    def place(self, axis: int, query: int, item: int) -> str:
        if self._documents is not None:
            return self._documents.select(*self.picks).place(axis, query, item)
        return super().place(axis, query, item)

    def reader(self, axis: int, read_plan: ReadPlan) -> BlockReader:
        if self._documents is not None:
            return self._documents.select(*self.picks).reader(axis, read_plan)
        backend, length = read_plan.engine.backend, self._whole_shape[1 - axis]
        is_plain = self._max_cells == math.inf and all(picked is None for picked in self.picks)

        def read(start: int, stop: int) -> MatrixBlock:
            if not is_plain:
                return MatrixBlock(self._assemble(backend, axis, start, stop))
            block = self._call(axis, slice(start, stop), slice(0, length))
            return MatrixBlock(backend.reachable(block))

        copies = 1 if is_plain else 2
        return BlockReader(read, copies * _BYTES_PER_CELL * length, in_threads=False)

    def _assemble(self, backend: Backend, axis: int, start: int, stop: int) -> Array:
        """A range of the selected queries, from as many calls as slices and `max_cells` need."""
        xp, length = backend.xp, self._whole_shape[1 - axis]
        picked = self.picks[axis]
        wanted = np.arange(start, stop) if picked is None else picked[start:stop]
        queries, places = np.unique(wanted, return_inverse=True)
        width = int(min(length, self._max_cells))
        strips = []
        for run in np.split(queries, np.flatnonzero(np.diff(queries) > 1) + 1):
            first = int(run[0])
            for low, high in cut_evenly(run.size, width, min(self._max_cells, run.size * width)):
                tiles = []
                for items in cut_evenly(length, 1, width):
                    tile = self._call(axis, slice(first + low, first + high), slice(*items))
                    # The function may write its next block into the same array.
                    tiles.append(xp.asarray(backend.asarray(tile), copy=True))
                strips.append(tiles[0] if len(tiles) == 1 else xp.concat(tiles, axis=1))
        block = xp.concat(strips)
        del strips
        if picked is not None:
            block = xp.take(block, backend.asarray(places), axis=0)
        if (items_picked := self.picks[1 - axis]) is not None:
            block = xp.take(block, backend.asarray(items_picked), axis=1)
        return block

    def _call(self, axis: int, queries: slice, items: slice) -> Array:
        """The function's scores for these, checked; (queries, items)."""
        rows, columns = (items, queries) if axis else (queries, items)
        block = as_numbers("The block from BlockScores", self._function(rows, columns))
        wanted = (rows.stop - rows.start, columns.stop - columns.start)
        if tuple(block.shape) != wanted:
            raise InputError(
                f"The function of BlockScores returned shape {tuple(block.shape)} for rows "
                f"{rows.start}:{rows.stop} and columns {columns.start}:{columns.stop}, but "
                f"must return {wanted}. Apply both slices."
            )
        return block.T if axis else block
