"""What the evaluator asks of any source of scores."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from typing import NamedTuple, TypeVar

import numpy as np

from ..backends import Array, Backend
from ..ids.matching import positions_of
from ..ranking.engine import Engine
from .blocks import Block

Self = TypeVar("Self", bound="Scores")


class Demand(NamedTuple):
    """What will be asked of the blocks."""

    engine: Engine
    memory: int
    depth: int | None = None  # how many of its best scores a query needs, if that is known
    most_probes: int | None = None  # of one query, if that is known


class BlockReader(NamedTuple):
    read: Callable[[int, int], Block]  # a range of queries
    bytes_per_query: int = 0  # what reading takes; 0 where a block is a view
    # If not, `read` is called on the caller's thread, and the threads share out what it returns.
    in_threads: bool = True
    cell_bounds: np.ndarray | None = None  # for a run, the running count of its scores
    reserved: int = 0  # bytes that are in use, however many queries are read
    in_tiles: bool = False  # a block multiplies, and never holds a whole row


class Scores(ABC):
    shape: tuple[int, int]
    row_ids: np.ndarray | None = None
    column_ids: np.ndarray | None = None
    one_set = False  # the queries are also the items
    is_run = False  # it lists only some of each row's items
    is_similarity = False  # higher is better by definition
    # Which of the underlying rows and columns are used, in order. None: all, as they stand.
    picks: tuple[np.ndarray | None, ...] = (None, None)

    @abstractmethod
    def sample(self) -> Array:
        """An array that lives where the scores do."""

    @abstractmethod
    def reader(self, axis: int, demand: Demand) -> BlockReader:
        """Blocks of queries along `axis`."""

    def longest(self, axis: int) -> int:
        """The most scores that one query has."""
        return self.shape[1 - axis]

    def shown(self, backend: Backend, axis: int, start: int, values: np.ndarray) -> np.ndarray:
        """A block's (queries, any) scores as users know them, where ranking took a shortcut."""
        return values

    def explain_nan(self) -> None:
        """Raise a more telling error than that a score is NaN, if there is one."""
        return

    def select(self: Self, rows: np.ndarray | None, columns: np.ndarray | None) -> Self:
        """These rows and columns, without copying a score."""
        if rows is None and columns is None:
            return self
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
