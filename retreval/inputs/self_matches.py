"""Queries that are also items, and which pairs those are."""

from __future__ import annotations

import numpy as np

from ..errors import Hint, InputError, argument
from ..ranking.probes import PairSource
from .align import Inputs
from .checks import finds_itself
from .ids import places_of, places_of_own_ids
from .pair_sources import Diagonal, pairs_of_indices
from .relevance import Relevance
from .run import Run
from .scores import Scores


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
    if columns is None and vectors.similarity not in (None, "hamming"):
        return _columns_of_equal_vectors(vectors)
    return columns


def _columns_of_equal_vectors(vectors: Scores) -> np.ndarray | None:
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
    return finds_itself(inputs)
