"""What the evaluator asks of any source of scores, and the plainest source: a matrix."""

from __future__ import annotations

import mmap
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from copy import copy
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..backends import HOST, Array
from ..backends.arrays import as_matrix, to_numpy
from ..choices import Similarity
from ..errors import Hint, InputError
from ..ranking.blocks import Block, HeldBlock, MatrixBlock, take_cells
from ..ranking.contract import Probes
from ..ranking.engine import Engine
from .ids import NO_IDS, Ids, Loaded, checked_ids, is_frame, order_of, split_ids
from .long_tables import QUERY_NAMES, folded

Self = TypeVar("Self", bound="Scores")

# A file of more than this many budgets may not stay in the page cache.
_LARGE_FILE_BUDGETS = 8
_ID_COLUMNS = {"id", *(name for name in QUERY_NAMES if name.endswith("id"))}


class ReadPlan(NamedTuple):
    """What will be asked of the blocks. With no `depth` or `most_probes`, they hold whole rows."""

    engine: Engine
    memory: int
    depth: int | None = None  # how many of its best scores a query needs, if that is known
    most_probes: int | None = None  # of one query, if that is known
    lower_is_better: bool = False


class BlockReader(NamedTuple):
    """How a source's blocks are read, and what that costs in memory."""

    read: Callable[[int, int], Block]  # a range of queries
    bytes_per_query: int = 0  # what reading takes; 0 where a block is a view
    # If not, `read` is called on the caller's thread, and the threads share out what it returns.
    in_threads: bool = True
    cell_bounds: np.ndarray | None = None  # for a run, the running count of its scores
    reserved: int = 0  # bytes that are in use, however many queries are read
    in_tiles: bool = False  # a block multiplies, and never holds a whole row
    bytes_per_ranked_query: int = 0  # what a block takes only once a thread ranks it


class SharedWork(NamedTuple):
    """Work that serves several blocks or both directions, and so is done before any of them."""

    steps: list[Callable[[], None]]  # each takes one tile; in any order, and on any thread
    scores: Scores  # to be read once all steps are done, and ranked with the same probes
    held_bytes: int  # what the steps leave in memory


class Row(NamedTuple):
    """All of one query's scores, on the host. Among equal ones, the earlier ranks first."""

    scores: np.ndarray
    items: np.ndarray | None  # numbered as the relevance's are, or UNJUDGED. None: all, in order
    names: np.ndarray | None  # each one's id


class Scores(ABC):
    """A (queries, items) matrix of scores that is read in blocks, and need never exist whole."""

    shape: tuple[int, int]
    ids: tuple[Ids, Ids] = NO_IDS
    rescoring: str | None = None  # what was done to the model's scores, for the signature
    one_set = False  # the queries are also the items
    is_run = False  # each row lists its own items, so there are no columns to rank
    similarity: Similarity | None = None  # if they are those of vectors
    is_function = False  # the caller's function gives the cells, so the checks ask for few
    is_similarity = False  # higher is better by definition
    holds_rows = False  # every block is a `HeldBlock`, whatever the `ReadPlan` says
    # Which of the underlying rows and columns are used, in order. None: all, as they stand.
    picks: tuple[np.ndarray | None, ...] = (None, None)

    @abstractmethod
    def sample(self) -> Array:
        """An array that lives where the scores do."""

    @abstractmethod
    def reader(self, axis: int, read_plan: ReadPlan) -> BlockReader:
        """Blocks of queries along `axis`."""

    def shared_work(self, probes: Mapping[int, Probes], read_plan: ReadPlan) -> SharedWork | None:
        """A quicker way to rank these probes of all queries, by axis, than block by block."""
        return None

    def tiled_product(self, read_plan: ReadPlan) -> Any:
        """The `Product` of vectors whose tiles are these scores, if whole rows would be slower."""
        return None

    def row_reader(self, axis: int, read_plan: ReadPlan) -> Callable[[int], Row]:
        """A function that reads one query's scores, which the next call may overwrite.

        `read_plan` must be for whole rows.
        """
        reader = self.reader(axis, read_plan)

        def read(query: int) -> Row:
            block = reader.read(query, query + 1)
            assert isinstance(block, HeldBlock)
            return Row(HOST.asarray(block.values)[0], None, self.ids[1 - axis].names)

        return read

    def longest(self, axis: int) -> int:
        """The most scores that one query has."""
        return self.shape[1 - axis]

    @property
    def plain(self) -> Scores:
        """The model's own scores, before any re-scoring."""
        return self

    def find_in_items(self, queries: np.ndarray, places: np.ndarray) -> tuple[Array, Array] | None:
        """For vectors, whether a few queries are also items. See `Embeddings`."""
        return None

    def equal_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of every pair of equal vectors."""
        return np.empty(0, np.int64), np.empty(0, np.int64)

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
        selected.shape = (shape[0], shape[1])
        selected.picks = tuple(picks)
        selected.ids = (ids[0], ids[1])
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


class Matrix(Scores):
    """An array of any library, a mapped file or a data frame, which is never copied whole."""

    holds_rows = True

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

    def reader(self, axis: int, read_plan: ReadPlan) -> BlockReader:
        row_bytes = self.values.dtype.itemsize * self.shape[1 - axis]

        def read(start: int, stop: int) -> MatrixBlock:
            return MatrixBlock(self.rows(axis, start, stop))

        def download(start: int, stop: int) -> MatrixBlock:
            return MatrixBlock(to_numpy(self.rows(axis, start, stop)))

        def load(start: int, stop: int) -> MatrixBlock:
            # In the order of its memory, so that one wide strip of a file takes whole pages.
            return MatrixBlock(np.array(self.rows(axis, start, stop)))

        if not read_plan.engine.backend.reads(self.values):
            return BlockReader(download, 2 * row_bytes, in_threads=False)
        if self._crosses_a_large_file(axis, read_plan.memory):
            return BlockReader(load, 2 * row_bytes, in_threads=False)
        is_selected = any(picked is not None for picked in self.picks)
        return BlockReader(read, 2 * row_bytes if is_selected else 0)

    def rows(self, axis: int, start: int, stop: int) -> Array:
        """(queries, items): a view, unless rows or columns were selected."""
        values = self.values.T if axis else self.values
        if self.picks[0] is None and self.picks[1] is None:
            return values if stop - start == values.shape[0] else values[start:stop]
        queries, items = self.pick(axis, start, stop), self.pick(1 - axis, 0, self.shape[1 - axis])
        if axis:
            return take_cells(self.values, items, queries).T
        return take_cells(values, queries, items)

    def _crosses_a_large_file(self, axis: int, memory: int) -> bool:
        """Whether each query along `axis` would touch every page of a large mapped file."""
        owner = values = self.values
        while isinstance(owner, np.ndarray):
            owner = owner.base
        return (
            isinstance(owner, mmap.mmap)
            and abs(values.strides[axis]) < abs(values.strides[1 - axis])
            and values.nbytes > _LARGE_FILE_BUDGETS * memory
        )


def _refuse_a_column_of_ids(argument: str, table: Any) -> None:
    """Refuse a column named like ids, which would count as one more item or dimension."""
    names = None
    if isinstance(table, Loaded):
        names = table.column_ids
    elif is_frame(table):
        names = table.columns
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
