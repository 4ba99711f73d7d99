"""What the evaluator asks of any source of scores."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from typing import NamedTuple, TypeVar

import numpy as np

from ..backends import Array, Backend
from ..ids.matching import positions_of

Self = TypeVar("Self", bound="Scores")


class Block(NamedTuple):
    """The scores of a range of queries."""

    values: Array  # of any library; the queries lie along `axis`
    axis: int
    # For a run, the item of each cell, or UNJUDGED or PADDING. Otherwise its index is its item.
    items: np.ndarray | None = None

    def part(self, start: int, stop: int) -> Block:
        values = self.values[:, start:stop] if self.axis else self.values[start:stop, :]
        return Block(values, self.axis, None if self.items is None else self.items[start:stop])


UNJUDGED = -1
PADDING = -2


class BlockReader(NamedTuple):
    read: Callable[[int, int], Block]  # called on the caller's thread, one range at a time
    bytes_per_cell: int  # 0 where a block is a view


class Scores(ABC):
    shape: tuple[int, int]
    row_ids: np.ndarray | None = None
    column_ids: np.ndarray | None = None
    one_set = False  # the queries are also the items
    is_similarity = False  # higher is better by definition
    # Which of the underlying rows and columns are used, in order. None: all, as they stand.
    picks: tuple[np.ndarray | None, ...] = (None, None)

    @abstractmethod
    def sample(self) -> Array:
        """An array that lives where the scores do."""

    @abstractmethod
    def reader(self, backend: Backend, axis: int, memory: int) -> BlockReader:
        """Blocks of queries along `axis`. What it keeps between blocks fits in `memory`."""

    def length(self, axis: int) -> int:
        """The most cells that one query has."""
        return self.shape[1 - axis]

    def select(self: Self, rows: np.ndarray | None, columns: np.ndarray | None) -> Self:
        """These rows and columns, without copying a score."""
        selected = copy(self)
        shape, picks = list(self.shape), list(self.picks)
        for axis, (wanted, name) in enumerate([(rows, "row_ids"), (columns, "column_ids")]):
            if wanted is None or np.array_equal(wanted, np.arange(shape[axis])):
                continue
            earlier, ids = picks[axis], getattr(self, name)
            shape[axis], picks[axis] = len(wanted), wanted if earlier is None else earlier[wanted]
            setattr(selected, name, None if ids is None else np.asarray(ids)[wanted])
        selected.shape, selected.picks = (shape[0], shape[1]), tuple(picks)
        return selected

    def in_order_of(self: Self, ids: Sequence[np.ndarray | None], sides: tuple[str, str]) -> Self:
        """Rows and columns each follow `ids` if both sides have any, and else keep their places."""
        rows, columns = (
            None if wanted is None or own is None else positions_of(wanted, own, what, sides)
            for wanted, own, what in zip(
                ids, (self.row_ids, self.column_ids), ("row", "column"), strict=True
            )
        )
        return self.select(rows, columns)

    def pick(self, axis: int, start: int, stop: int) -> slice | np.ndarray:
        """A range along `axis`, as an index into the underlying array."""
        picked = self.picks[axis]
        return slice(start, stop) if picked is None else picked[start:stop]

    def place(self, axis: int, query: int, item: int) -> str:
        """Where a cell is in the caller's array, for a message."""
        cell = (item, query) if axis else (query, item)
        row, column = (
            at if picked is None else picked[at]
            for at, picked in zip(cell, self.picks, strict=True)
        )
        return f"row {row}, column {column}"
