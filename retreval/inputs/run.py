"""A run: for each query, only the items that a system retrieved."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ..backends import HOST
from ..backends.arrays import as_matrix, as_numbers
from ..backends.csr import bounds_of
from ..choices import REPEAT_RULES, RepeatRule
from ..errors import (
    InputError,
    Part,
    argument,
    check_choice,
    first_true,
    first_true_cell,
    option,
    some,
)
from ..ranking.blocks import UNJUDGED
from ..ranking.sort import rank_keys
from . import long_tables
from .ids import Loaded, as_ids, checked_ids, repeated
from .long_tables import Columns, Documents, as_objects, take_documents

_OFFER_REPEATS: tuple[Part, ...] = (
    " If they are its chunks, pass ",
    option("repeats", "best"),
    " to score it by the best one, or ",
    option("repeats", "keep"),
    " to let each repeat hold its rank as a miss.",
)


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """The retrieved items of each query. A relevant item that is not listed was not retrieved.

    Build one with a `from_` method, `retreval.top_k` or `retreval.load`. Ids are compared as text.

    It has `indices`, `scores`, `query_ids`, `item_ids`, `rerank` and `to_dict`. The constructor and
    the other members are internal.

    A query that lists an id twice is refused, unless `repeats` says what is meant. "best" scores
    the id by its best entry, so that ranks count documents. "keep" also lets each other entry hold
    its rank as a miss, under the id followed by "~2", "~3" and so on.

    >>> Run.from_dict({"q": ["a", "a", "b"]}, repeats="best").to_dict()
    {'q': {'a': 3.0, 'b': 1.0}}
    """

    # An *entry* is one retrieved item, and the entries lie query by query. A run has the items'
    # numbers, their ids or both. With numbers, equal scores stand in their order. With neither, an
    # item's number is its place in its list. Qrels are read as a run whose scores are grades.
    bounds: np.ndarray  # (queries + 1,): query q has the entries from bounds[q] to bounds[q + 1]
    entry_scores: np.ndarray  # (entries,)
    query_ids: np.ndarray | None = None  # (queries,)
    entry_items: np.ndarray | None = None  # (entries,): the items' numbers; −1 for a kept repeat
    gallery_ids: np.ndarray | None = None  # (items,): the id of each of those numbers
    entry_ids: Documents | None = None  # (entries,): the items' ids, where they have no numbers
    width: int = 0  # k, if it was given
    is_ranked: bool = False  # higher is better, whatever `lower_is_better` says
    is_worst_first: bool = False  # its lists' scores rise, or oppose its ranks, as distances do
    may_be_grades: bool = False  # it is from a file that could also be qrels
    rescoring: str | None = None  # what was done to the model's scores, for the signature
    # (entries,): the scores if lower is better, where another of an id's repeats is then its best.
    entry_distances: np.ndarray | None = None
    has_scores_too: bool = False  # it is the grades of a table that also holds scores
    unclear_grades: tuple[Part, ...] = ()  # why its file cannot serve as qrels after all

    @classmethod
    def from_topk(
        cls,
        indices: Any,
        scores: Any = None,
        query_ids: Any = None,
        item_ids: Any = None,
        *,
        repeats: RepeatRule | None = None,
    ) -> Run:
        """Return the run of two (queries, k) arrays, as FAISS or `torch.topk` give them.

        Args:
            indices: The items' numbers. −1 is no item.
            scores: Their scores. Without them, each row of `indices` is in rank order.
            query_ids: One id for each row.
            item_ids: One id for each item of the whole gallery.
            repeats: "best" or "keep", where several chunks share an id.

        >>> Run.from_topk([[2, 0]], [[0.9, 0.5]], ["q"], ["a", "b", "c"]).to_dict()
        {'q': {'c': 0.9, 'a': 0.5}}
        """
        items, values = _top_arrays(indices, scores)
        is_listed = items >= 0
        bounds = bounds_of(is_listed.sum(axis=1))
        run = Run(
            bounds,
            values[is_listed],
            None if query_ids is None else checked_ids("query_ids", query_ids, len(items)),
            items[is_listed],
            width=items.shape[1],
            is_ranked=scores is None,
        )
        run = replace(run, is_worst_first=long_tables.lists_rise(bounds, run.entry_scores))
        gallery = None if item_ids is None else _gallery(item_ids, items, checked_repeats(repeats))
        # In the order of the items, so that ties break as they would in the whole matrix.
        order = np.argsort(items, axis=1, kind="stable" if repeats else None)
        items, values = (np.take_along_axis(array, order, axis=1) for array in (items, values))
        is_listed = items >= 0
        run = replace(run, entry_scores=values[is_listed], entry_items=items[is_listed])
        cell = first_true_cell((items[:, 1:] == items[:, :-1]) & is_listed[:, 1:])
        if cell and checked_repeats(repeats) is None:
            raise InputError(
                f"indices lists item {items[cell]} twice in row {cell[0]}. Keep one.",
                *_OFFER_REPEATS,
            )
        if repeats is None or not (cell or (gallery is not None and repeated(gallery))):
            return replace(run, gallery_ids=gallery)
        if gallery is not None:
            run = replace(run, entry_ids=gallery[run.entry_items], entry_items=None)
        return _with_repeats_settled(run, "indices", repeats)

    @classmethod
    def from_dict(cls, run: Mapping[Any, Any], *, repeats: RepeatRule | None = None) -> Run:
        """Return the run of `{query: {document: score}}`, or of `{query: [best, next, …]}`.

        Args:
            run: That dict.
            repeats: "best" or "keep", for a list that holds an id twice.

        >>> Run.from_dict({"q": {"a": 0.5, "b": 0.9}}).to_dict()
        {'q': {'b': 0.9, 'a': 0.5}}
        """
        return run_of_dict("run", run, are_grades=False, repeats=repeats)

    @classmethod
    def from_table(
        cls,
        table: Any,
        query: Any = None,
        item: Any = None,
        score: Any = None,
        rank: Any = None,
        *,
        repeats: RepeatRule | None = None,
    ) -> Run:
        """Return the run of a pandas or polars table with one row a pair.

        Args:
            table: The table. Columns with usual names, such as "qid", need no naming.
            query, item: The columns of the ids.
            score, rank: The column that orders the items. Ranks do so if only they are named, or
                if there are no scores.
            repeats: "best" or "keep", for a query that lists an item twice.

        >>> import pandas as pd
        >>> table = pd.DataFrame({"user": [7, 7], "movie": ["a", "b"], "score": [0.5, 0.9]})
        >>> Run.from_table(table, item="movie").to_dict()
        {'7': {'b': 0.9, 'a': 0.5}}
        """
        columns = long_tables.columns_of_frame(table, Columns(query, item, score, rank))
        is_ranked = score is None and (rank is not None or columns.score is None)
        if is_ranked and columns.rank is None:
            raise InputError(
                f"The table has no column of scores or ranks: it has {some(table.columns, 20)}. "
                "Pass Run.from_table(table, score=NAME), or rank=NAME."
            )
        query_ids, queries, table = _rows_of_frame(table, columns)
        values = long_tables.numbers_of_frame(table, columns.rank if is_ranked else columns.score)
        ranks = None if is_ranked or columns.rank is None else np.asarray(table[columns.rank])
        return run_of_rows(
            "The table",
            query_ids,
            queries,
            as_ids(f"The column {columns.item!r} of the table", table[columns.item]),
            -values.astype(float) if is_ranked else values,
            is_ranked=is_ranked,
            ranks=ranks if ranks is not None and ranks.dtype.kind in "iuf" else None,
            repeats=repeats,
        )

    @property
    def item_ids(self) -> np.ndarray | None:
        """The ids that `indices` point into."""
        return self._best_first.gallery_ids

    @property
    def indices(self) -> np.ndarray:
        """The items' numbers, (queries, k): highest score first, then lower number. −1 is none."""
        return self._padded(self._best_first.entry_items, -1)

    @property
    def scores(self) -> np.ndarray:
        """The scores beside `indices`. −inf is no item; among integers past 2⁵³, the lowest."""
        scores = self._best_first.entry_scores
        if scores.size == (len(self.bounds) - 1) * self._width:
            return self._padded(scores, 0)
        if _outgrow_floats(scores):
            return self._padded(scores, np.iinfo(scores.dtype).min)
        return self._padded(scores if scores.dtype.kind == "f" else scores.astype(float), -np.inf)

    def to_dict(self) -> dict[str, dict[str, float]]:
        """Return `{query: {document: score}}`, best first. Positions stand in for absent ids."""
        run = self._best_first.with_ids()
        assert run.query_ids is not None
        scores = run.entry_scores
        names = run.documents().tolist()
        numbers = (scores if _outgrow_floats(scores) else scores.astype(float)).tolist()
        return {
            query: dict(zip(names[start:stop], numbers[start:stop], strict=True))
            for query, (start, stop) in zip(run.query_ids, pairwise(run.bounds), strict=True)
        }

    def rerank(self, scores: Any, *, lower_is_better: bool | None = None) -> Run:
        """Return the run with each query's first n items in a new order, and the rest below them.

        `scores` is (queries, n), higher for better, and stands beside `indices[:, :n]`. Where a
        list is shorter, its other columns are not used. The rest keep their order and their ties.
        `lower_is_better=True` says that this run's own scores are distances: its first n are then
        its lowest, in rising order.

        >>> run = Run.from_dict({"q": ["a", "b", "c"]})
        >>> list(run.rerank([[0.1, 0.9]]).to_dict()["q"])
        ['b', 'a', 'c']
        """
        if self.is_worst_first and lower_is_better is None:
            raise InputError(
                "The run's lists have their lowest score first, as distances do. Pass "
                "lower_is_better=True to rerank if they are distances, or False if not."
            )
        new = _matrix("scores", scores).astype(np.float64)
        if len(new) != len(self.bounds) - 1 or not 0 < new.shape[1] <= self._width:
            raise InputError(
                f"scores has shape {new.shape}, but the run has {len(self.bounds) - 1:,} queries "
                f"of up to {self._width:,} items. It must be (queries, n), for the first n."
            )
        run = self.best_first(bool(lower_is_better))
        queries = run.entry_queries
        places = np.arange(len(queries)) - run.bounds[queries]
        is_used = np.arange(new.shape[1]) < np.diff(run.bounds)[:, None]
        if cell := first_true_cell(~np.isfinite(new) & is_used):
            raise InputError(
                f"scores holds {new[cell]} at row {cell[0]}, column {cell[1]}. Give it a finite "
                "number, so that the rest of the list can rank below it."
            )
        # The rest go down from the lowest new score, a step for each change of their own.
        is_rest = places >= new.shape[1]
        changes = np.append(True, run.entry_scores[1:] != run.entry_scores[:-1])
        steps = np.cumsum(is_rest & (changes | (places == new.shape[1])))
        steps -= steps[run.bounds[queries]]
        lowest = new.min(axis=1, where=is_used, initial=np.finfo(float).max)[queries]
        values = lowest - steps * np.maximum(1, np.abs(lowest) * 1e-9)
        values[~is_rest] = new[is_used]
        run = replace(run, entry_scores=values, entry_distances=None, may_be_grades=False)
        run = replace(run, is_ranked=True, is_worst_first=False)
        assert run.entry_items is not None
        run = run._take(HOST.order_segments(run.entry_items, run.bounds))
        if self.entry_ids is None:
            return run
        return replace(run, entry_ids=run.documents(), entry_items=None, gallery_ids=None)

    def __repr__(self) -> str:
        return f"Run(queries={len(self.bounds) - 1}, k={self._width})"

    @property
    def has_item_ids(self) -> bool:
        return self.gallery_ids is not None or self.entry_ids is not None

    @property
    def entry_queries(self) -> np.ndarray:
        """The number of each entry's query."""
        return np.arange(len(self.bounds) - 1).repeat(np.diff(self.bounds))

    def documents(self, entries: Any = slice(None)) -> Any:
        """Return the ids of those entries as `str` objects, or None if the items have no ids."""
        if self.gallery_ids is not None and self.entry_items is not None:
            items = self.entry_items[entries]
            names = self.gallery_ids[items]
            return np.where(items < 0, "~", names) if np.ndim(items) else names
        if self.entry_ids is None or isinstance(self.entry_ids, np.ndarray):
            return None if self.entry_ids is None else self.entry_ids[entries]
        if isinstance(entries, slice) and entries.step is None:
            return as_objects(self.entry_ids[entries])
        positions = (
            np.arange(len(self.entry_ids))[entries] if isinstance(entries, slice) else entries
        )
        names = as_objects(take_documents(self.entry_ids, np.atleast_1d(positions)))
        return names if np.ndim(positions) else names[0]

    def describe(self, entry: int) -> str:
        """Return an entry's query and document, for a message."""
        assert self.query_ids is not None
        query = self.query_ids[self.bounds.searchsorted(entry, "right") - 1]
        return f"query {query[:100]!r}, document {self.documents(entry)[:100]!r}"

    def scores_when(self, lower_is_better: bool) -> np.ndarray:
        """Return the entries' scores, with each repeated id's best chosen in that direction."""
        if lower_is_better and self.entry_distances is not None:
            return self.entry_distances
        return self.entry_scores

    def numbered(self) -> Run:
        """Return the run with numbers for its items: if it had none, in the order of their ids."""
        if self.entry_ids is None:
            return self
        import pandas as pd

        items, item_ids = pd.factorize(self.documents(), sort=True)
        gallery = np.asarray(item_ids, object)
        run = replace(self, entry_items=items, gallery_ids=gallery, entry_ids=None)
        return run._take(HOST.order_segments(items, self.bounds))

    def best_first(self, lower_is_better: bool = False) -> Run:
        """Return the run with numbers for its items, and each query's entries in rank order."""
        lower_is_better = lower_is_better and not self.is_ranked
        run = self.numbered()
        run = replace(run, entry_scores=run.scores_when(lower_is_better), entry_distances=None)
        keys, _ = rank_keys(HOST, run.entry_scores, lower_is_better)
        return run._take(HOST.order_segments(keys, run.bounds))

    def with_ids(self) -> Run:
        """Return the run with positions, as text, for the ids that it lacks."""
        run = self
        if run.query_ids is None:
            run = replace(run, query_ids=as_ids("queries", np.arange(len(run.bounds) - 1)))
        if not run.has_item_ids:
            run = replace(run, entry_ids=as_ids("items", run.entry_items), entry_items=None)
        return run

    def as_grades(self) -> Run:
        """Return the other reading of a file that may be qrels. Bare ids have grade 1."""
        if self.unclear_grades:
            raise InputError(*self.unclear_grades)
        return replace(self, entry_scores=np.ones(self.bounds[-1])) if self.is_ranked else self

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

    def _take(self, entries: np.ndarray) -> Run:
        """Return the run of those entries, with the same bounds."""
        per_entry = ("entry_scores", "entry_items", "entry_ids", "entry_distances")
        arrays = {name: getattr(self, name) for name in per_entry}
        taken = {
            name: take_documents(array, entries)
            for name, array in arrays.items()
            if array is not None
        }
        return replace(self, **taken)


def _outgrow_floats(scores: np.ndarray) -> bool:
    """Return whether the scores are integers that float64 would round."""
    return scores.dtype.kind in "iu" and bool(((scores > 2**53) | (scores < -(2**53))).any())


def checked_repeats(repeats: object) -> RepeatRule | None:
    """Return the argument `repeats`, once it is known to be valid."""
    return None if repeats is None else check_choice("repeats", repeats, REPEAT_RULES)


def grades_from_dict(qrels: Any, owner: str = "relevance") -> Run:
    """Return qrels in a dict as a run whose scores are the grades."""
    return run_of_dict(owner, qrels, are_grades=True)


def grades_from_table(table: Any, query: Any = None, item: Any = None, grade: Any = None) -> Run:
    """Return qrels in a data frame as a run whose scores are the grades; with False, all 1."""
    chosen = Columns(query, item, grade=None if grade is False else grade)
    columns = long_tables.columns_of_frame(table, chosen)
    query_ids, queries, table = _rows_of_frame(table, columns)
    judged = run_of_rows(
        "The table",
        query_ids,
        queries,
        as_ids(f"The column {columns.item!r} of the table", table[columns.item]),
        np.ones(len(table)) if grade is False else long_tables.grades_of_frame(table, columns),
        are_grades=True,
    )
    has_order = columns.score is not None or columns.rank is not None
    return replace(judged, has_scores_too=has_order and columns.grade is not None)


def _rows_of_frame(table: Any, columns: Columns) -> tuple[np.ndarray, np.ndarray, Any]:
    """Return the query ids, and the query and the row of each pair. A query may have none."""
    query_ids, queries = long_tables.queries_of_frame(table, columns.query)
    has_item = long_tables.rows_with_an_item(table, columns.item)
    if has_item.all():
        return query_ids, queries, table
    if (row := first_true(~has_item & np.isin(queries, queries[has_item]))) is not None:
        raise InputError(
            f"The table has no id in row {row}, column {columns.item!r}, but that query has other "
            "items. Fill it in, or remove the row."
        )
    rows = table[has_item] if hasattr(table, "iloc") else table.filter(has_item)
    return query_ids, queries[has_item], rows


def run_of_dict(
    owner: str, nested: Any, are_grades: bool, repeats: RepeatRule | None = None
) -> Run:
    """Return the run of a dict of dicts or of lists. Lists give a run that `is_ranked`."""
    repeats = checked_repeats(repeats)
    lists = long_tables.lists_of_dict(owner, nested, are_grades)
    query_ids, documents, may_repeat = long_tables.ids_of_lists(owner, nested, lists)
    bounds = bounds_of(np.fromiter(map(len, lists), np.int64, len(lists)))
    values = long_tables.numbers_of_lists(owner, lists, are_grades)
    run = Run(
        bounds,
        values,
        query_ids,
        entry_ids=documents,
        is_ranked=any(isinstance(inner, list) and inner for inner in lists) and not are_grades,
        is_worst_first=long_tables.lists_rise(bounds, values),
    )
    if (entry := first_true(values != values)) is not None:
        raise InputError(
            f"{owner} holds NaN for {run.describe(entry)}. Give it a number, or leave the "
            "document out."
        )
    return _with_repeats_settled(run, owner, repeats, are_grades) if may_repeat else run


def run_of_rows(
    owner: str,
    query_ids: np.ndarray,
    queries: np.ndarray,
    documents: Documents,
    values: np.ndarray,
    *,
    are_grades: bool = False,
    is_ranked: bool = False,
    ranks: np.ndarray | None = None,
    repeats: RepeatRule | None = None,
    lines: np.ndarray | None = None,
) -> Run:
    """Return the run of one row a pair, in any order.

    `queries` numbers each row's query among `query_ids`. `ranks` are those of the first rows, where
    there are scores too, and `lines` the rows' places in a file.
    """
    are_opposed = None if ranks is None else long_tables.ranks_oppose(queries, ranks, values)
    if (queries[1:] < queries[:-1]).any():
        order = np.argsort(queries, kind="stable")
        queries, values, documents = queries[order], values[order], take_documents(documents, order)
        lines = None if lines is None else lines[order]
    bounds = queries.searchsorted(np.arange(len(query_ids) + 1, dtype=queries.dtype))
    if are_opposed is None:
        are_opposed = not is_ranked and long_tables.lists_rise(bounds, values)
    run = Run(
        bounds,
        values,
        query_ids,
        entry_ids=documents,
        is_ranked=is_ranked,
        is_worst_first=are_opposed,
    )
    return _with_repeats_settled(run, owner, checked_repeats(repeats), are_grades, lines)


def _with_repeats_settled(
    run: Run,
    owner: str,
    repeats: RepeatRule | None,
    are_grades: bool = False,
    lines: np.ndarray | None = None,
) -> Run:
    """Return the run with no item twice in a list. A judgment that is repeated counts once."""
    listed = run.entry_items if run.entry_ids is None else run.entry_ids
    later, firsts = long_tables.find_repeats(run.bounds, listed).T
    if not later.size:
        return run
    values = run.entry_scores
    is_fault = values[later] != values[firsts] if are_grades else np.full(later.size, not repeats)
    if (at := first_true(is_fault)) is not None:
        raise _listed_twice(run, owner, (firsts[at], later[at]), are_grades, lines)
    if not are_grades:
        run = _with_best_first_among_repeats(run, later, firsts, repeats == "keep")
    if repeats == "keep" and not are_grades:
        return run
    bounds = run.bounds - later.searchsorted(run.bounds)
    return replace(run._take(np.delete(np.arange(len(values)), later)), bounds=bounds)


def _with_best_first_among_repeats(
    run: Run, later: np.ndarray, firsts: np.ndarray, are_kept: bool
) -> Run:
    """Give an item's first entry its best score, and make the later ones strangers."""
    distinct = np.unique(firsts)
    entries, groups = np.concatenate([distinct, later]), np.concatenate([distinct, firsts])
    order = np.argsort(groups, kind="stable")
    entries, groups = entries[order], groups[order]
    scores = run.entry_scores.astype(np.float64) if are_kept else run.entry_scores
    settled = []
    for lower_is_better in (False, True):
        keys, _ = rank_keys(HOST, scores[entries], lower_is_better)
        values = scores.copy()
        values[entries] = scores[entries[np.lexsort((keys, groups))]]
        if are_kept:  # no tie rule may put a repeat ahead of the item itself
            tied = later[values[later] == values[firsts]]
            values[tied] = np.nextafter(values[tied], np.inf if lower_is_better else -np.inf)
        settled.append(values)
    run = replace(
        run, entry_scores=settled[0], entry_distances=None if run.is_ranked else settled[1]
    )
    if not are_kept:
        return run
    if run.entry_items is not None:
        items = run.entry_items.copy()
        items[later] = UNJUDGED
        return replace(run, entry_items=items)
    names, counts = run.documents().copy(), np.arange(len(groups)) - groups.searchsorted(groups) + 1
    for entry, count in zip(entries[counts > 1].tolist(), counts[counts > 1].tolist(), strict=True):
        names[entry] += f"~{count}"
    return replace(run, entry_ids=names)


def _listed_twice(
    run: Run, owner: str, entries: tuple[int, int], are_grades: bool, lines: np.ndarray | None
) -> InputError:
    assert run.query_ids is not None
    first, later = entries
    query = run.query_ids[run.bounds.searchsorted(later, "right") - 1]
    fault = f"lists document {run.documents(later)[:100]!r} for query {query[:100]!r} twice"
    if are_grades:
        fault += f", with grades {run.entry_scores[first]:g} and {run.entry_scores[later]:g}"
    if lines is not None:
        owner, fault = (
            f"{owner}, line {lines[later]}",
            f"{fault}: it is also on line {lines[first]}",
        )
    return InputError(
        f"{owner} {fault}. Remove one of them.", *(() if are_grades else _OFFER_REPEATS)
    )


def _top_arrays(indices: Any, scores: Any) -> tuple[np.ndarray, np.ndarray]:
    items = _matrix("indices", indices)
    if items.dtype.kind not in "iu" and items.size:
        raise InputError(
            f"indices holds {items.dtype} values, but must hold integers. The order of the "
            "arguments is (indices, scores)."
        )
    if scores is None:
        values = np.broadcast_to(np.arange(items.shape[1], 0, -1), items.shape)
    else:
        values = _matrix("scores", scores)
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


def _gallery(item_ids: Any, items: np.ndarray, repeats: RepeatRule | None) -> np.ndarray:
    if isinstance(item_ids, Loaded):
        item_ids = getattr(item_ids, "spellings", item_ids.values)
    gallery = as_ids("item_ids", item_ids)
    if repeats is None and (twice := repeated(gallery)):
        raise InputError(
            argument("item_ids"), f" repeats {some(twice)}. Give each its own id.", *_OFFER_REPEATS
        )
    if cell := first_true_cell(items >= len(gallery)):
        raise InputError(
            f"indices holds {items[cell]} in row {cell[0]}, but ",
            argument("item_ids"),
            f" lists only {len(gallery):,} ids. It must list the whole gallery.",
        )
    return gallery


def _matrix(name: str, values: Any) -> np.ndarray:
    array = HOST.asarray(as_numbers(name, values.values if isinstance(values, Loaded) else values))
    return array if array.ndim == 2 and len(array) else as_matrix(name, array, "(queries, k)")
