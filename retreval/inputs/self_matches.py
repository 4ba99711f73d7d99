"""Queries that are also items: which pairs those are, and whether the scores show any."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..backends import Array
from ..backends.arrays import to_numpy
from ..errors import Hint, InputError, argument
from ..ranking.probes import PairSource
from .align import Inputs, sampled_rows
from .embeddings import Embeddings
from .ids import places_of, places_of_own_ids
from .ignore import items_of
from .pair_sources import Diagonal, pairs_of_indices
from .relevance import Relevance
from .run import Run
from .scores import Matrix, Scores

_NEIGHBOURS_COMPARED = 5
# Without scores that show symmetry, a good model of paired data looks like a set against itself.
_SHARE_WITHOUT_EVIDENCE = 0.9


def own_ids(scores: Scores | Run, qrels: Relevance, excludes_self: bool) -> np.ndarray | None:
    """Return the id that each query has as an item."""
    if excludes_self and isinstance(scores, Scores) and scores.column_ids is not None:
        columns = _own_columns(scores)
        if columns is not None:
            return scores.column_ids[columns[columns >= 0]]
    return qrels.row_ids


def self_pairs(inputs: Inputs) -> PairSource:
    """Return the pairs that `exclude_self` removes.

    They are those of equal id, or else of equal vectors, or else the diagonal.
    """
    shape, given = inputs.queries.shape, inputs.given
    rows = np.arange(shape[0])
    columns = None
    if isinstance(given, Run) or not (given.one_set or inputs.is_qrels):
        columns = places_of_own_ids(inputs.queries.row_ids, inputs.queries.column_ids)
    if columns is None and isinstance(given, Scores) and not given.is_run:
        in_given = _own_columns(given)
        if in_given is not None:
            # The added −1 serves the rows that the scores lack.
            in_given = np.append(in_given, -1)[inputs.place_in_given(0, rows)]
            columns = inputs.place_in_relevance(1, in_given)
    if columns is None and _has_a_diagonal(inputs):
        columns = np.where(rows < shape[1], rows, -1)
    if columns is None:
        raise InputError(
            argument("exclude_self"),
            " removes the pairs of equal id, those of equal vectors, or the diagonal of a square "
            f"matrix, but scores of shape {shape} have none. Pass the pairs to remove as ",
            Hint("ignore=.", "--ignore FILE."),
        )
    if shape[0] == shape[1] and np.array_equal(columns, rows):
        return Diagonal(shape)
    return _one_item_a_row(columns, shape)


def pairs_of_equal_id(inputs: Inputs) -> PairSource | None:
    """Return the pairs whose query and item have the same id, or None without ids."""
    row_ids, column_ids = inputs.queries.row_ids, inputs.queries.column_ids
    if row_ids is None or column_ids is None:
        return None
    return _one_item_a_row(places_of(row_ids, column_ids), inputs.queries.shape)


def _one_item_a_row(columns: np.ndarray, shape: tuple[int, int]) -> PairSource:
    rows = np.flatnonzero(columns >= 0)
    return pairs_of_indices(rows, columns[rows], None, shape)


def _own_columns(scores: Scores) -> np.ndarray | None:
    """Return each row's own column or −1, if the ids or the vectors show it."""
    if scores.one_set:
        return np.arange(scores.shape[0])
    columns = places_of_own_ids(scores.row_ids, scores.column_ids)
    vectors = scores.plain
    # Many items share a short binary code, so an equal one need not be the query.
    if columns is None and isinstance(vectors, Embeddings) and vectors.similarity != "hamming":
        return _columns_of_equal_vectors(vectors)
    return columns


def _columns_of_equal_vectors(vectors: Embeddings) -> np.ndarray | None:
    rows, columns = vectors.equal_pairs()
    if not rows.size:
        return None
    own_columns = np.full(vectors.shape[0], -1)
    own_columns[rows[::-1]] = columns[::-1]
    # Of several copies, the query is the one that continues the slice which the others form.
    offsets, counts = np.unique(columns - rows, return_counts=True)
    in_line = columns - rows == offsets[counts.argmax()]
    own_columns[rows[in_line]] = columns[in_line]
    is_square = vectors.shape[0] == vectors.shape[1]
    if is_square and 2 * np.count_nonzero(own_columns >= 0) <= vectors.shape[0]:
        return None  # two views of one set, whose diagonal is meant
    return own_columns


def _has_a_diagonal(inputs: Inputs) -> bool:
    """Whether row i is column i: the shape is square, or the queries are the first items."""
    if inputs.item_counts is not None or inputs.is_qrels:
        return False
    if inputs.queries.shape[0] == inputs.queries.shape[1]:
        return True
    queries = inputs.sampled_queries(0)
    sample = [to_numpy(array) for array in sample_selves(inputs, 0, queries)]
    return 2 * np.count_nonzero(selves_found(inputs, 0, queries, sample) >= 0) > queries.size


def sample_selves(inputs: Inputs, axis: int, queries: np.ndarray) -> list[Array]:
    """Return what `selves_found` reads of the scores, where they live, without waiting.

    For a matrix, that is these queries' rows.
    """
    if isinstance(inputs.given, Run):
        return []
    source = inputs.given.plain
    rows = inputs.place_in_given(axis, queries)
    if isinstance(source, Matrix):
        return [sampled_rows(source, axis, rows)]
    if not isinstance(source, Embeddings):
        return []
    places = None
    if source.similarity == "hamming":
        places = np.maximum(_expected_places(inputs, 0, rows), 0)
    return list(source.find_in_items(rows, places) or ())


def selves_found(
    inputs: Inputs, axis: int, queries: np.ndarray, sample: Sequence[np.ndarray]
) -> np.ndarray:
    """Return the item that each of these queries seems to be, in the given scores, or −1.

    For embeddings, the queries must be rows. For a run, the item is the query's own row.
    """
    given = inputs.given
    places = inputs.place_in_given(axis, queries)
    if isinstance(given, Run):
        return np.where(_returns_itself(inputs, given, places), places, -1)
    if isinstance(given.plain, Matrix):
        return _top_of_symmetric_rows(inputs, axis, places, sample[0])
    if not sample:
        return np.full(queries.size, -1)
    items, is_match = sample
    return np.where(is_match != 0, items, -1).astype(np.int64)


def _expected_places(inputs: Inputs, axis: int, queries: np.ndarray) -> np.ndarray:
    """Return the item with each query's id, or else at its position, in the given scores."""
    given = inputs.given
    assert isinstance(given, Scores)
    query_ids, item_ids = given.ids[axis].names, given.ids[1 - axis].names
    if query_ids is not None and item_ids is not None:
        places = places_of(query_ids[queries], item_ids)
        if places.max(initial=-1) >= 0:
            return places
    return np.where(queries < given.shape[1 - axis], queries, -1)


def _top_of_symmetric_rows(
    inputs: Inputs, axis: int, queries: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Return each row's own place where that stands strictly highest in symmetric scores."""
    places = _expected_places(inputs, axis, queries)
    selves = np.full(queries.size, -1)
    usable = np.flatnonzero((places >= 0) & (places < rows.shape[1]))
    corner = rows[usable[:, None], places[usable]].astype(np.float64)
    # Labels of one set also serve paired images and texts, whose scores are not symmetric.
    tolerance = 1e-3 * np.abs(corner[np.isfinite(corner)]).max(initial=0)
    if (np.abs(corner - corner.T) > tolerance).any():
        return selves
    if np.unique(corner).size <= 2:  # such as np.eye, which no model gives
        return selves
    own_scores = rows[usable, places[usable]][:, None]
    as_good = rows[usable] <= own_scores if inputs.lower_is_better else rows[usable] >= own_scores
    highest = usable[np.count_nonzero(as_good, axis=1) == 1]
    selves[highest] = places[highest]
    return selves


def _returns_itself(inputs: Inputs, run: Run, queries: np.ndarray) -> np.ndarray:
    """Return a mask of the queries whose best item is their own, in a set against itself."""
    by_id = run.query_ids is not None and run.documents(slice(0)) is not None
    nobody = np.zeros(queries.size, bool)
    if not by_id and run.entry_items is None:
        return nobody
    names = run.query_ids if by_id else np.arange(len(run.bounds) - 1)
    assert names is not None

    def listed(query: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a query's items, by id or by position, and their scores, higher for better."""
        entries = slice(run.bounds[query], run.bounds[query + 1])
        items = run.documents(entries) if by_id else run.entry_items[entries]  # type: ignore[index]
        return items, run.entry_scores[entries] * (-1.0 if inputs.lower_is_better else 1.0)

    is_first = nobody.copy()
    for at, query in enumerate(queries):
        items, scores = listed(query)
        best = np.flatnonzero(scores == scores.max(initial=-np.inf))
        is_first[at] = best.size == 1 and items[best[0]] == names[query]
        if at >= 8 and not is_first.any():
            return nobody
    if 2 * is_first.sum() <= queries.size:
        return nobody

    # A set against itself scores a pair alike in both of its lists.
    row_of = {name: row for row, name in enumerate(names.tolist())}
    are_alike = []
    for query in queries[is_first]:
        items, scores = listed(query)
        if run.rescoring is not None or not (scores % 1).any():  # they only stand for ranks
            continue
        for entry in np.argsort(-scores)[1 : 1 + _NEIGHBOURS_COMPARED]:
            if items[entry] in row_of:
                others, other_scores = listed(row_of[items[entry]])
                are_alike += list(
                    np.isclose(other_scores[others == names[query]], scores[entry], 1e-3)
                )
    is_symmetric = 2 * sum(are_alike) > len(are_alike)
    is_nearly_always_first = is_first.mean() >= _SHARE_WITHOUT_EVIDENCE
    if is_symmetric or (not are_alike and is_nearly_always_first):
        return is_first
    # An asymmetric model that returns a query's own id, which nobody judged, found the query.
    return is_first if by_id and not _own_ids_are_relevant(inputs, queries) else nobody


def _own_ids_are_relevant(inputs: Inputs, queries: np.ndarray) -> bool:
    """Whether most of these queries of a run have a relevant item with their own id.

    Many collections number both sides from 1, and pair them by number.
    """
    row_ids, column_ids = inputs.queries.row_ids, inputs.queries.column_ids
    if row_ids is None or column_ids is None:
        return True
    rows = inputs.place_in_relevance(0, queries)
    count = sum(row_ids[row] in column_ids[items_of([inputs.relevance], 0, row)] for row in rows)
    return 2 * count > len(rows)
