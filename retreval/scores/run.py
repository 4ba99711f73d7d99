"""A sparse run: for each query, only the items that a system retrieved."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np

from ..backends import HOST, Array
from ..backends.arrays import as_matrix
from ..backends.lists import bounds_of
from ..errors import InputError, first_true, first_true_cell
from ..ids.entries import Entries, entries_from_dict
from .blocks import UNJUDGED, ListBlock
from .source import BlockReader, Demand, Scores


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """The retrieved items of each query. A relevant item that is not listed was not retrieved.

    Build one with `from_topk` or `from_dict`.
    """

    _listed: Entries | tuple[np.ndarray, np.ndarray]

    @classmethod
    def from_topk(cls, indices: Any, scores: Any = None) -> Run:
        """Two (queries, k) arrays, as FAISS or `torch.topk` give them; an index of −1 is no item.

        Without `scores`, each row of `indices` is in rank order.
        """
        items = HOST.asarray(as_matrix("indices", indices, "(queries, k)"))
        if items.dtype.kind not in "iu":
            raise InputError(
                f"indices holds {items.dtype} values, but must hold integers. The order of the "
                "arguments is (indices, scores)."
            )
        if scores is None:
            values = np.broadcast_to(np.arange(items.shape[1], 0, -1), items.shape)
        else:
            values = HOST.asarray(as_matrix("scores", scores, "(queries, k)"))
        if values.shape != items.shape:
            raise InputError(
                f"indices has shape {items.shape} and scores {values.shape}, but must be equal."
            )
        items = items.astype(np.int64)
        if cell := first_true_cell(items < -1):
            row, column = cell
            raise InputError(
                f"indices holds {items[row, column]} at row {row}, column {column}, but must hold "
                "item numbers from 0, or -1 for none."
            )
        if cell := first_true_cell((values != values) & (items >= 0)):
            raise InputError(
                f"scores holds NaN at row {cell[0]}, column {cell[1]}, which has no rank. "
                "Give it a number, or its index -1."
            )
        # In the order of the items, so that ties break as they would in the whole matrix.
        order = np.argsort(items, axis=1)
        items, values = (np.take_along_axis(array, order, axis=1) for array in (items, values))
        if cell := first_true_cell((items[:, 1:] == items[:, :-1]) & (items[:, 1:] >= 0)):
            row, column = cell
            raise InputError(
                f"indices lists item {items[row, column]} twice in row {row}. Keep one."
            )
        return cls((items, values))

    @classmethod
    def from_dict(cls, run: Mapping[Any, Mapping[Any, float]]) -> Run:
        """`{query: {document: score}}`. Ids are compared as text."""
        return cls(entries_from_dict("run", run))


class RunScores(Scores):
    """A run whose queries and items are numbered as a relevance's are."""

    is_run = True

    def __init__(
        self, shape: tuple[int, int], bounds: np.ndarray, items: np.ndarray, values: np.ndarray
    ) -> None:
        self.shape = shape
        self._bounds, self._items, self._values = bounds, items, values

    @classmethod
    def by_position(
        cls, items: np.ndarray, values: np.ndarray, shape: tuple[int, int]
    ) -> RunScores:
        if len(items) != shape[0]:
            raise InputError(
                f"The run has {len(items):,} queries, but relevance has shape {shape}. "
                "It must be (queries, all items)."
            )
        if (row := first_true(items[:, -1] >= shape[1])) is not None:
            raise InputError(
                f"The run lists item {items[row, -1]} in row {row}, but relevance has shape "
                f"{shape}. It must be (queries, all items), not only the retrieved ones."
            )
        listed = items >= 0
        return cls(shape, bounds_of(listed.sum(axis=1)), items[listed], values[listed])

    @classmethod
    def by_id(cls, run: Entries, row_ids: np.ndarray, column_ids: np.ndarray) -> RunScores:
        """Queries that `row_ids` lacks are dropped, and those that the run lacks are empty."""
        spans = dict(zip(run.query_ids, map(slice, run.offsets, run.offsets[1:]), strict=False))
        # With a key that is not text, a dict keeps its keys' hashes, and misses twice as fast.
        item_of: dict[str | None, int] = {None: UNJUDGED}
        item_of.update((str(document), item) for item, document in enumerate(column_ids))
        items, values = [], []
        for query in map(str, row_ids):
            span = spans.get(query, slice(0))
            documents, scores = run.documents[span].tolist(), run.values[span]
            found = np.fromiter(map(item_of.get, documents, repeat(UNJUDGED)), np.int64)
            order = _tied_in_id_order(documents, scores, found != UNJUDGED)
            items.append(found[order])
            values.append(scores[order])
        bounds = bounds_of(np.array([len(listed) for listed in items]))
        shape = (len(row_ids), len(column_ids))
        return cls(shape, bounds, np.concatenate(items), np.concatenate(values))

    def sample(self) -> Array:
        return self._values

    def longest(self, axis: int) -> int:
        return max(1, int(np.diff(self._bounds).max()))

    def reader(self, axis: int, demand: Demand) -> BlockReader:
        whole = ListBlock(self._bounds, self._values, self._items)
        return BlockReader(whole.part, cell_bounds=self._bounds)


def _tied_in_id_order(documents: list[str], scores: np.ndarray, judged: np.ndarray) -> np.ndarray:
    """An order in which equal scores stand by ascending id, where a judged document has one.

    No other tie can move a figure, and comparing text is slow.
    """
    order = np.argsort(scores, kind="stable")
    ascending = scores[order]
    group = np.cumsum(np.concatenate([[False], ascending[1:] != ascending[:-1]]))[: len(order)]
    matters = (np.bincount(group) > 1) & (np.bincount(group, judged[order]) > 0)
    places = np.flatnonzero(matters[group])
    order[places] = sorted(order[places].tolist(), key=documents.__getitem__)
    return order
