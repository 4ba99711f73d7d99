"""A sparse run: for each query, only the items that a system retrieved."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ..backends import HOST
from ..backends.arrays import as_matrix, as_numbers
from ..backends.lists import bounds_of
from ..errors import InputError, argument, first_true_cell
from ..ids.entries import Entries, entries_from_dict
from ..ids.loaded import Loaded
from ..ids.long_tables import Columns, run_entries
from ..ids.spelling import checked_ids
from ..ranking.selection import rank_keys


@dataclass(frozen=True, eq=False)
class Retrieved:
    """All that a `Run` holds: flat arrays, query by query.

    It has the items' numbers, their ids or both. With numbers, equal scores stand in their order.
    With neither, an item's number is its place in its list.
    """

    bounds: np.ndarray
    scores: np.ndarray
    query_ids: np.ndarray | None = None
    indices: np.ndarray | None = None
    item_ids: np.ndarray | None = None  # beside `indices`: the id of each number
    listed_ids: np.ndarray | None = None  # without `indices`: the id of each entry
    width: int = 0  # k, if it was given
    is_ranked: bool = False  # higher is better, whatever `lower_is_better` says
    is_worst_first: bool = False  # as it arrived, which suggests distances
    may_be_grades: bool = False  # it is from a file that could also be qrels
    rescoring: str | None = None

    @staticmethod
    def of(entries: Entries, is_ranked: bool = False, may_be_grades: bool = False) -> Retrieved:
        query_ids, bounds, documents, scores = entries
        return Retrieved(
            bounds,
            scores,
            query_ids,
            listed_ids=documents,
            is_ranked=is_ranked,
            may_be_grades=may_be_grades,
        )

    def documents(self, entries: Any = slice(None)) -> Any:
        """The ids of those entries, or None if it has none."""
        if self.item_ids is not None and self.indices is not None:
            return self.item_ids[self.indices[entries]]
        return None if self.listed_ids is None else self.listed_ids[entries]

    def numbered(self) -> Retrieved:
        """With numbers for its items: if it had none, in the order of their ids."""
        if self.listed_ids is None:
            return self
        import pandas as pd

        indices, item_ids = pd.factorize(self.listed_ids, sort=True)
        order = HOST.order_segments(indices, self.bounds)
        return replace(
            self,
            scores=self.scores[order],
            indices=indices[order],
            item_ids=np.asarray(item_ids, object),
            listed_ids=None,
        )

    def best_first(self) -> Retrieved:
        run = self.numbered()
        assert run.indices is not None
        order = HOST.order_segments(rank_keys(HOST, run.scores, False)[0], run.bounds)
        return replace(run, scores=run.scores[order], indices=run.indices[order])

    def entries(self) -> Entries:
        """With positions, as text, for the ids that it lacks."""
        query_ids, documents = self.query_ids, self.documents()
        query_ids = _as_text(np.arange(len(self.bounds) - 1)) if query_ids is None else query_ids
        return Entries(
            query_ids,
            self.bounds,
            _as_text(self.indices) if documents is None else documents,
            self.scores,
        )


class Run:
    """The retrieved items of each query. A relevant item that is not listed was not retrieved.

    Build one with a `from_` method, `retreval.top_k` or `retreval.load`. Ids are compared as text.
    """

    def __init__(self, retrieved: Retrieved) -> None:
        if not isinstance(retrieved, Retrieved):
            raise InputError("Build a Run with a from_ method, such as Run.from_dict.")
        self._retrieved = retrieved

    @classmethod
    def from_topk(
        cls, indices: Any, scores: Any = None, query_ids: Any = None, item_ids: Any = None
    ) -> Run:
        """Two (queries, k) arrays, as FAISS or `torch.topk` give them; an index of −1 is no item.

        Without `scores`, each row of `indices` is in rank order. `item_ids` lists the gallery.
        """
        items, values = _top_arrays(indices, scores)
        is_listed = items >= 0
        both = is_listed[:, 1:] & is_listed[:, :-1]
        rises, falls = (
            (change & both).any()
            for change in (values[:, 1:] > values[:, :-1], values[:, 1:] < values[:, :-1])
        )
        # In the order of the items, so that ties break as they would in the whole matrix.
        order = np.argsort(items, axis=1)
        items, values = (np.take_along_axis(array, order, axis=1) for array in (items, values))
        is_listed = items >= 0
        if cell := first_true_cell((items[:, 1:] == items[:, :-1]) & is_listed[:, 1:]):
            raise InputError(f"indices lists item {items[cell]} twice in row {cell[0]}. Keep one.")
        query_ids = None if query_ids is None else checked_ids("query_ids", query_ids, len(items))
        item_ids = None if item_ids is None else checked_ids("item_ids", item_ids, None)
        if item_ids is not None and (cell := first_true_cell(items >= len(item_ids))):
            raise InputError(
                f"indices holds {items[cell]} in row {cell[0]}, but ",
                argument("item_ids"),
                f" lists only {len(item_ids):,} ids. It must list the whole gallery.",
            )
        return cls(
            Retrieved(
                *(
                    bounds_of(is_listed.sum(axis=1)),
                    values[is_listed],
                    query_ids,
                    items[is_listed],
                    item_ids,
                ),
                width=items.shape[1],
                is_ranked=scores is None,
                is_worst_first=bool(rises and not falls),
            )
        )

    @classmethod
    def from_dict(cls, run: Mapping[Any, Any]) -> Run:
        """`{query: {document: score}}`, or `{query: [document, …]}` with the best first."""
        return cls(Retrieved.of(*entries_from_dict("run", run, are_grades=False)))

    @classmethod
    def from_table(
        cls, table: Any, query: Any = None, item: Any = None, score: Any = None, rank: Any = None
    ) -> Run:
        """A pandas or polars table with one row a pair. Columns with usual names need no naming.

        Scores order the items; ranks do if they are named, or if there are no scores.
        """
        return cls(
            Retrieved.of(*run_entries("The table", table, Columns(query, item, score, rank, None)))
        )

    @property
    def query_ids(self) -> np.ndarray | None:
        return self._retrieved.query_ids

    @property
    def item_ids(self) -> np.ndarray | None:
        """The ids that `indices` point into."""
        return self._best_first.item_ids

    @property
    def indices(self) -> np.ndarray:
        """(queries, k), best first, and ties by lower index. −1 is no item."""
        return self._padded(self._best_first.indices, -1)

    @property
    def scores(self) -> np.ndarray:
        """Beside `indices`. −inf is no item."""
        scores = self._best_first.scores
        is_whole = scores.size == (len(self._retrieved.bounds) - 1) * self._width
        return (
            self._padded(scores, 0)
            if is_whole
            else self._padded(
                scores.astype(scores.dtype if scores.dtype.kind == "f" else float), -np.inf
            )
        )

    def to_dict(self) -> dict[str, dict[str, float]]:
        """`{query: {document: score}}`, best first. Positions, as text, stand in for absent ids."""
        query_ids, bounds, documents, scores = self._best_first.entries()
        names, numbers = documents.tolist(), scores.astype(float).tolist()
        return {
            query: dict(zip(names[start:stop], numbers[start:stop], strict=True))
            for query, (start, stop) in zip(query_ids, pairwise(bounds.tolist()), strict=True)
        }

    def __repr__(self) -> str:
        return f"Run(queries={len(self._retrieved.bounds) - 1}, k={self._width})"

    @cached_property
    def _best_first(self) -> Retrieved:
        return self._retrieved.best_first()

    @property
    def _width(self) -> int:
        return self._retrieved.width or int(np.diff(self._retrieved.bounds).max(initial=0))

    def _padded(self, values: Any, filler: float) -> np.ndarray:
        is_listed = np.arange(self._width) < np.diff(self._retrieved.bounds)[:, None]
        padded = np.full(is_listed.shape, filler, values.dtype)
        padded[is_listed] = values
        return padded


def retrieved_of(run: Run) -> Retrieved:
    """For the rest of the package."""
    return run._retrieved


def _top_arrays(indices: Any, scores: Any) -> tuple[np.ndarray, np.ndarray]:
    items = _matrix("indices", indices)
    if items.dtype.kind not in "iu" and items.size:
        raise InputError(
            f"indices holds {items.dtype} values, but must hold integers. The order of the "
            "arguments is (indices, scores)."
        )
    values = (
        np.broadcast_to(np.arange(items.shape[1], 0, -1), items.shape)
        if scores is None
        else _matrix("scores", scores)
    )
    if values.shape != items.shape:
        raise InputError(
            f"indices has shape {items.shape} and scores {values.shape}, but must be equal."
        )
    items = items.astype(np.int64)
    if cell := first_true_cell(items < -1):
        raise InputError(
            f"indices holds {items[cell]} at row {cell[0]}, column {cell[1]}, but must hold item "
            "numbers from 0, or -1 for none."
        )
    if cell := first_true_cell((values != values) & (items >= 0)):
        raise InputError(
            f"scores holds NaN at row {cell[0]}, column {cell[1]}, which has no rank. Give it a "
            "number, or its index -1."
        )
    return items, values


def _matrix(name: str, values: Any) -> np.ndarray:
    array = HOST.asarray(as_numbers(name, values.values if isinstance(values, Loaded) else values))
    return array if array.ndim == 2 and len(array) else as_matrix(name, array, "(queries, k)")


def _as_text(numbers: Any) -> np.ndarray:
    return np.array(list(map(str, numbers.tolist())), dtype=object)
