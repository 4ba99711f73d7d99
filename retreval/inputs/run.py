"""A run: for each query, only the items that a system retrieved."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ..backends import HOST, Array
from ..backends.arrays import as_matrix, as_numbers
from ..backends.budget import cut
from ..backends.csr import Segments, bounds_of
from ..errors import InputError, argument, first_true, first_true_cell
from ..ranking.blocks import UNJUDGED, ListBlock
from ..ranking.sort import rank_keys
from .ids import Loaded, Places, checked_ids
from .long_tables import Columns, Entries, entries_from_dict, run_entries
from .scores import BlockReader, ReadPlan, Row, Scores

_ORDERED_AT_ONCE = 200_000


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """The retrieved items of each query. A relevant item that is not listed was not retrieved.

    Build one with a `from_` method, `retreval.top_k` or `retreval.load`. Ids are compared as text.
    """

    # An *entry* is one retrieved item, and the entries lie query by query. A run has the items'
    # numbers, their ids or both. With numbers, equal scores stand in their order. With neither, an
    # item's number is its place in its list.
    bounds: np.ndarray  # (queries + 1,): query q has the entries from bounds[q] to bounds[q + 1]
    entry_scores: np.ndarray  # (entries,)
    query_ids: np.ndarray | None = None  # (queries,)
    entry_items: np.ndarray | None = None  # (entries,): the items' numbers
    gallery_ids: np.ndarray | None = None  # (items,): the id of each of those numbers
    entry_ids: np.ndarray | None = None  # (entries,): the items' ids, where they have no numbers
    width: int = 0  # k, if it was given
    is_ranked: bool = False  # higher is better, whatever `lower_is_better` says
    is_worst_first: bool = False  # as it arrived, which suggests distances
    may_be_grades: bool = False  # it is from a file that could also be qrels
    rescoring: str | None = None  # what was done to the model's scores, for the signature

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
        return Run(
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

    @classmethod
    def from_dict(cls, run: Mapping[Any, Any]) -> Run:
        """`{query: {document: score}}`, or `{query: [document, …]}` with the best first."""
        return Run.of(*entries_from_dict("run", run, are_grades=False))

    @classmethod
    def from_table(
        cls, table: Any, query: Any = None, item: Any = None, score: Any = None, rank: Any = None
    ) -> Run:
        """A pandas or polars table with one row a pair. Columns with usual names need no naming.

        Scores order the items; ranks do if they are named, or if there are no scores.
        """
        return Run.of(*run_entries("The table", table, Columns(query, item, score, rank, None)))

    @property
    def item_ids(self) -> np.ndarray | None:
        """The ids that `indices` point into."""
        return self._best_first.gallery_ids

    @property
    def indices(self) -> np.ndarray:
        """(queries, k), best first, and ties by lower index. −1 is no item."""
        return self._padded(self._best_first.entry_items, -1)

    @property
    def scores(self) -> np.ndarray:
        """Beside `indices`. −inf is no item."""
        scores = self._best_first.entry_scores
        is_whole = scores.size == (len(self.bounds) - 1) * self._width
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
        return f"Run(queries={len(self.bounds) - 1}, k={self._width})"

    @cached_property
    def _best_first(self) -> Run:
        return self.best_first()

    @property
    def _width(self) -> int:
        return self.width or int(np.diff(self.bounds).max(initial=0))

    def _padded(self, values: Any, filler: float) -> np.ndarray:
        is_listed = np.arange(self._width) < np.diff(self.bounds)[:, None]
        padded = np.full(is_listed.shape, filler, values.dtype)
        padded[is_listed] = values
        return padded

    @staticmethod
    def of(entries: Entries, is_ranked: bool = False, may_be_grades: bool = False) -> Run:
        query_ids, bounds, documents, scores = entries
        return Run(
            bounds,
            scores,
            query_ids,
            entry_ids=documents,
            is_ranked=is_ranked,
            may_be_grades=may_be_grades,
        )

    def documents(self, entries: Any = slice(None)) -> Any:
        """The ids of those entries, or None if it has none."""
        if self.gallery_ids is not None and self.entry_items is not None:
            return self.gallery_ids[self.entry_items[entries]]
        return None if self.entry_ids is None else self.entry_ids[entries]

    def numbered(self) -> Run:
        """With numbers for its items: if it had none, in the order of their ids."""
        if self.entry_ids is None:
            return self
        import pandas as pd

        indices, item_ids = pd.factorize(self.entry_ids, sort=True)
        order = HOST.order_segments(indices, self.bounds)
        return replace(
            self,
            entry_scores=self.entry_scores[order],
            entry_items=indices[order],
            gallery_ids=np.asarray(item_ids, object),
            entry_ids=None,
        )

    def best_first(self) -> Run:
        run = self.numbered()
        assert run.entry_items is not None
        order = HOST.order_segments(rank_keys(HOST, run.entry_scores, False)[0], run.bounds)
        return replace(
            run, entry_scores=run.entry_scores[order], entry_items=run.entry_items[order]
        )

    def entries(self) -> Entries:
        """With positions, as text, for the ids that it lacks."""
        query_ids, documents = self.query_ids, self.documents()
        query_ids = _as_text(np.arange(len(self.bounds) - 1)) if query_ids is None else query_ids
        return Entries(
            query_ids,
            self.bounds,
            _as_text(self.entry_items) if documents is None else documents,
            self.entry_scores,
        )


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


class RunScores(Scores):
    """Its items are looked up block by block, so that one query costs only its own."""

    is_run = True

    def __init__(
        self,
        run: Run,
        shape: tuple[int, int],
        rows: np.ndarray | None = None,
        column_ids: np.ndarray | None = None,
    ) -> None:
        """`rows` gives the run's query for each of the relevance's, or −1. None goes by position.

        With `column_ids`, the items go by id, and so do their ties.
        """
        self._run, self.shape, self.rescoring = run, shape, run.rescoring
        self._bounds, self._starts = run.bounds, None
        if rows is not None and not np.array_equal(rows, np.arange(len(run.bounds) - 1)):
            self._bounds, self._starts = (
                bounds_of(np.append(np.diff(run.bounds), 0)[rows]),
                run.bounds[rows],
            )
        self._places = None if column_ids is None else Places(column_ids)
        if len(self._bounds) - 1 != shape[0]:
            raise InputError(
                f"The run has {len(self._bounds) - 1:,} queries, but relevance has shape {shape}. "
                "It must be (queries, all items)."
            )
        if (
            column_ids is None
            and run.entry_items is not None
            and (at := first_true(run.entry_items >= shape[1])) is not None
        ):
            raise InputError(
                f"The run lists item {run.entry_items[at]} in row "
                f"{run.bounds.searchsorted(at, 'right') - 1}, "
                f"but relevance has shape {shape}. It must be (queries, all items), not only the "
                "retrieved ones."
            )

    def sample(self) -> Array:
        return self._run.entry_scores

    def longest(self, axis: int) -> int:
        return max(1, int(np.diff(self._bounds).max()))

    def reader(self, axis: int, read_plan: ReadPlan) -> BlockReader:
        return BlockReader(
            lambda start, stop: self._lists(start, stop)[0], cell_bounds=self._bounds
        )

    def row_reader(self, axis: int, read_plan: ReadPlan) -> Callable[[int], Row]:
        def read(query: int) -> Row:
            own, names = self._lists(query, query + 1, orders_every_tie=True)
            return Row(
                own.scores, np.arange(own.scores.size) if own.items is None else own.items, names
            )

        return read

    def lists_a_judged_item(self) -> bool:
        spans = cut(self._bounds, _ORDERED_AT_ONCE // 10)
        return any(np.any(np.asarray(self._lists(*span)[0].items) != UNJUDGED) for span in spans)

    def first_unknown_item(self) -> str | None:
        """The id of a listed item that the relevance has no column for."""
        if self._places is not None:
            for start in range(0, self._run.entry_scores.size, _ORDERED_AT_ONCE):
                names = self._run.documents(slice(start, start + _ORDERED_AT_ONCE))
                if (at := first_true(self._places.of(names) == UNJUDGED)) is not None:
                    return str(names[at])
        return None

    def _lists(
        self, start: int, stop: int, orders_every_tie: bool = False
    ) -> tuple[ListBlock, np.ndarray | None]:
        """With each entry's id, if the run has any."""
        run, bounds = self._run, self._bounds[start : stop + 1] - self._bounds[start]
        entries: slice | np.ndarray = slice(self._bounds[start], self._bounds[stop])
        if self._starts is not None:
            entries = Segments(HOST, bounds).counting_from(self._starts[start:stop])
        scores, names = run.entry_scores[entries], run.documents(entries)
        if self._places is None or names is None:
            return ListBlock(
                bounds, scores, None if run.entry_items is None else run.entry_items[entries]
            ), names
        items = self._places.of(names)
        # Only equal scores change places, so the scores stay as they are.
        order = _tied_in_id_order(bounds, scores, names, (items != UNJUDGED) | orders_every_tie)
        return ListBlock(bounds, scores, items[order]), names[order] if orders_every_tie else None


def _tied_in_id_order(
    bounds: np.ndarray, scores: np.ndarray, names: np.ndarray, is_judged: np.ndarray
) -> np.ndarray:
    """An order in which equal scores stand by ascending id, where a judged document has one.

    No other tie can move a figure, and comparing text is slow.
    """
    order = np.arange(scores.size)
    for start, stop in cut(bounds, _ORDERED_AT_ONCE):
        low, own = bounds[start], bounds[start : stop + 1] - bounds[start]
        if not own[-1]:
            continue
        keys = rank_keys(HOST, scores[low : bounds[stop]], False)[0]
        ranked = HOST.order_segments(keys, own)
        keys, ranked = keys[ranked], ranked + low
        continues = np.append(False, keys[1:] == keys[:-1])
        continues[own[own < keys.size]] = False
        first, end = HOST.runs_around(continues, np.flatnonzero(is_judged[ranked]))
        for begin, after in dict(
            zip(first[end - first > 1].tolist(), end[end - first > 1].tolist(), strict=True)
        ).items():
            tied = ranked[begin:after]  # ascending, since the sort is stable
            order[tied] = sorted(tied.tolist(), key=names.__getitem__)
    return order
