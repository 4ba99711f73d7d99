"""Queries that are among the items, and so find themselves."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backends import HOST
from ..backends.arrays import device_of, to_numpy
from ..errors import Hint, InputError, argument, check_switch, option, warn
from ..ranking.probes import PairSource
from .align import Inputs
from .embeddings import Embeddings
from .ids import places_of, repeated
from .pair_sources import Diagonal, Pairs, pairs_of_indices
from .run import Run
from .scores import Matrix

_LOOKED_AT = 32


def excludes_self(
    asked: bool | None, protocol: str | None, inputs: Inputs, lower_is_better: bool
) -> bool:
    """`protocol` names one that excludes them by default. Warns if nothing does, and should."""
    if asked is not None:
        return check_switch("exclude_self", asked)
    shape, is_square = inputs.queries.shape, inputs.queries.shape[0] == inputs.queries.shape[1]
    if protocol is not None and inputs.one_set:
        return True
    if (
        protocol is not None
        and is_square
        and not inputs.is_qrels
        and inputs.absent[0] is None
        and inputs.item_counts is None
    ):
        raise InputError(
            f"The {protocol} protocol cannot tell whether the {shape[0]:,} queries are also the "
            "items. Pass ",
            *(option("exclude_self", True), " if they are, and "),
            *(option("exclude_self", False), " if not."),
        )
    if (
        inputs.unranked is None
        and _finds_itself(inputs, lower_is_better)
        and not _is_ignored(inputs)
    ):
        warn(
            "The queries are among the items, so each finds itself. Pass ",
            *(option("exclude_self", True), " to remove those pairs, or "),
            *(option("exclude_self", False), " if they should count."),
        )
    return False


def self_pairs(inputs: Inputs) -> PairSource:
    """The pairs of equal id if there are any, and otherwise the diagonal."""
    shape, places = inputs.queries.shape, _own_columns(inputs)
    if (
        inputs.item_counts is None
        and shape[0] == shape[1]
        and (places is None or np.array_equal(places, np.arange(shape[0])))
    ):
        return Diagonal(shape)
    if places is None:
        raise InputError(
            argument("exclude_self"),
            " removes the diagonal of a square matrix, or the pairs of equal id, but the shape is "
            f"{shape} "
            "and no query has an item's id. Pass the pairs to remove as ",
            Hint("ignore=.", "--ignore FILE."),
        )
    pairs = pairs_of_equal_id(inputs)
    assert pairs is not None
    return pairs


def pairs_of_equal_id(inputs: Inputs) -> PairSource | None:
    row_ids, column_ids = inputs.queries.row_ids, inputs.queries.column_ids
    if row_ids is None or column_ids is None:
        return None
    places = places_of(row_ids, column_ids)
    rows = np.flatnonzero(places >= 0)
    return pairs_of_indices(rows, places[rows], None, inputs.queries.shape)


def _own_columns(inputs: Inputs) -> np.ndarray | None:
    row_ids, column_ids = inputs.queries.row_ids, inputs.queries.column_ids
    if row_ids is None or column_ids is None or row_ids is column_ids or repeated(row_ids):
        return None
    places = places_of(row_ids, column_ids)
    return places if places.max() >= 0 else None


def _finds_itself(inputs: Inputs, lower_is_better: bool) -> bool:
    """Equal ids alone are no sign: many collections number both sides from 1."""
    given = inputs.given
    if isinstance(given, Run):
        return _returns_own_id(given, inputs, lower_is_better)
    given = given.plain
    if isinstance(given, Embeddings) and not given.one_set:
        return _has_equal_vectors(given)
    if isinstance(given, Matrix):
        return inputs.one_set and _is_its_own_similarity(given, lower_is_better)
    return given.one_set


def _has_equal_vectors(vectors: Embeddings) -> bool:
    if vectors.row_ids is None or vectors.column_ids is None:
        return False
    places = places_of(vectors.row_ids, vectors.column_ids)
    rows = np.flatnonzero(places >= 0)[:_LOOKED_AT]
    if not rows.size:
        return False
    queries, items = (
        to_numpy(vectors.vectors(*side)).astype(float) for side in enumerate((rows, places[rows]))
    )
    return bool(
        2 * np.isclose(queries, items, 1e-3, 1e-4 * np.abs(items).max()).all(axis=1).sum()
        > rows.size
    )


def _is_its_own_similarity(scores: Matrix, lower_is_better: bool) -> bool:
    """Labels of one set also serve paired images and texts, whose scores are not symmetric."""
    size = min(*scores.shape, _LOOKED_AT)
    if size < 8 or device_of(scores.values) != "cpu":
        return False
    corner = to_numpy(scores.values[:size, :size]).astype(float) * (-1 if lower_is_better else 1)
    with np.errstate(all="ignore"):
        is_symmetric = np.allclose(corner, corner.T, 1e-4, 1e-6)
    return (
        is_symmetric
        and len(np.unique(corner)) > size
        and (corner.diagonal() >= corner.max(axis=1)).all()
    )


def _returns_own_id(run: Run, inputs: Inputs, lower_is_better: bool) -> bool:
    """Whether most queries do so first, and the relevance does not list those pairs."""
    if (
        run.query_ids is None
        or (run.gallery_ids is None and run.entry_ids is None)
        or not run.entry_scores.size
    ):
        return False
    sample = np.unique(np.linspace(0, len(run.query_ids) - 1, 4 * _LOOKED_AT).astype(int))
    best: Any = np.argmin if lower_is_better else np.argmax
    own = []
    for query in sample[np.diff(run.bounds)[sample] > 0]:
        entry = run.bounds[query] + best(
            run.entry_scores[run.bounds[query] : run.bounds[query + 1]]
        )
        first = run.documents(entry)
        own += [first] * (first == run.query_ids[query])
    if (
        2 * len(own) <= sample.size
        or inputs.queries.row_ids is None
        or inputs.queries.column_ids is None
    ):
        return False
    ids = np.array(own, dtype=object)
    rows, columns = (
        places_of(ids, inputs.queries.row_ids),
        places_of(ids, inputs.queries.column_ids),
    )
    listing = [inputs.relevance]
    if (
        isinstance(inputs.relevance, Pairs)
        and (zeros := inputs.relevance.judged_zeros()) is not None
    ):
        listing.append(zeros)
    judged = sum(_holds(listing, row, column) for row, column in zip(rows, columns, strict=True))
    return inputs.one_set or 2 * (len(own) - judged) > sample.size


def _is_ignored(inputs: Inputs) -> bool:
    if not inputs.ignored:
        return False
    places = _own_columns(inputs)
    places = np.arange(min(inputs.queries.shape)) if places is None else places
    return all(
        _holds(inputs.ignored, row, places[row]) for row in np.flatnonzero(places >= 0)[:_LOOKED_AT]
    )


def _holds(sources: Any, row: int, column: int) -> bool:
    if row < 0 or column < 0:
        return False
    return any(
        column in source.read(HOST, 0, row, row + 1).of(np.array([0])).items for source in sources
    )
