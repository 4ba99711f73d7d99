"""What the evaluator asks of any source of scores."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..backends import HOST, Array, Backend
from ..ids.matching import NO_IDS, Ids, order_of
from ..ids.spelling import checked_ids
from ..ranking.engine import Engine
from .blocks import Block, HeldBlock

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
    bytes_per_ranked_query: int = 0  # what a block takes only once a thread ranks it


class Row(NamedTuple):
    """All of one query's scores, on the host. Among equal ones, the earlier ranks first."""

    scores: np.ndarray
    items: np.ndarray  # numbered as the relevance's are, or UNJUDGED
    names: np.ndarray | None  # each one's id


class Scores(ABC):
    shape: tuple[int, int]
    ids: tuple[Ids, Ids] = NO_IDS
    rescoring: str | None = None  # what was done to the model's scores, for the signature
    one_set = False  # the queries are also the items
    is_run = False  # each row lists its own items, so there are no columns to rank
    is_similarity = False  # higher is better by definition
    # Which of the underlying rows and columns are used, in order. None: all, as they stand.
    picks: tuple[np.ndarray | None, ...] = (None, None)

    @abstractmethod
    def sample(self) -> Array:
        """An array that lives where the scores do."""

    @abstractmethod
    def reader(self, axis: int, demand: Demand) -> BlockReader:
        """Blocks of queries along `axis`."""

    def row_reader(self, axis: int, demand: Demand) -> Callable[[int], Row]:
        """One query at a time. The demand must be for whole rows."""
        backend, reader = demand.engine.backend, self.reader(axis, demand)

        def read(query: int) -> Row:
            block = reader.read(query, query + 1)
            assert isinstance(block, HeldBlock)
            values = np.array(HOST.asarray(block.values)[0])
            scores = self.shown(backend, axis, query, np.array([0, values.size]), values)
            return Row(scores, np.arange(scores.size), self.ids[1 - axis].names)

        return read

    def longest(self, axis: int) -> int:
        """The most scores that one query has."""
        return self.shape[1 - axis]

    def shown(
        self, backend: Backend, axis: int, start: int, bounds: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Some scores of a block's queries as users know them, where ranking took a shortcut."""
        return values

    def restorer(self, backend: Backend, axis: int) -> Callable[[Array, int], Array] | None:
        """`shown`, for whole rows of float64 on the backend, given their first query."""
        return None

    @property
    def plain(self) -> Scores:
        """The model's own scores, before any re-scoring."""
        return self

    def explain_nan(self) -> None:
        """Raise a more telling error than that a score is NaN, if there is one."""
        return

    @property
    def row_ids(self) -> np.ndarray | None:
        return self.ids[0].names

    @property
    def column_ids(self) -> np.ndarray | None:
        return self.ids[1].names

    def select(self: Self, rows: np.ndarray | None, columns: np.ndarray | None) -> Self:
        """These rows and columns, without copying a score."""
        if rows is None and columns is None:
            return self
        selected = copy(self)
        shape, picks, ids = list(self.shape), list(self.picks), list(self.ids)
        for axis, wanted in enumerate((rows, columns)):
            if wanted is None or np.array_equal(wanted, np.arange(shape[axis])):
                continue
            earlier, ids[axis] = picks[axis], ids[axis].take(wanted)
            shape[axis], picks[axis] = len(wanted), wanted if earlier is None else earlier[wanted]
        selected.shape, selected.picks, selected.ids = (
            (shape[0], shape[1]),
            tuple(picks),
            (ids[0], ids[1]),
        )
        return selected

    def in_order_of(self: Self, ids: tuple[Ids, Ids], owners: tuple[str, str]) -> Self:
        """Rows and columns each follow `ids` if both sides have any, and else keep their places."""
        rows = order_of(ids[0], self.ids[0], "row", owners)
        return self.select(rows, order_of(ids[1], self.ids[1], "column", owners))

    def with_ids(self: Self, rows: Any, columns: Any) -> Self:
        """With these ids in place of its own, where they are not None."""
        named, ids = copy(self), list(self.ids)
        for axis, (name, given) in enumerate([("query_ids", rows), ("item_ids", columns)]):
            if given is not None:
                ids[axis] = Ids(checked_ids(name, given, self.shape[axis]), "checked")
        named.ids = (ids[0], ids[1])
        return named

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
