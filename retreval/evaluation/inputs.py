"""From what the caller passed to scores, relevance and ignored pairs that line up."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..backends.arrays import as_numbers, broadcast, is_scipy_sparse, to_numpy
from ..errors import InputError, first_true, some
from ..ids.entries import Entries
from ..ids.loaded import Loaded
from ..ids.matching import positions_of
from ..records.outcome import Queries
from ..relevance import Relevance
from ..relevance.dense import Dense
from ..relevance.diagonal import Diagonal
from ..relevance.pairs import Pairs, pairs_of_indices
from ..relevance.readers import Source
from ..scores import Run
from ..scores.id_order import in_id_order
from ..scores.matrix import Matrix
from ..scores.run import RunScores
from ..scores.source import BlockReader, Demand, Scores


@dataclass(frozen=True, eq=False)
class Inputs:
    """All in the order of the relevance."""

    scores: Scores
    relevance: Source
    removals: tuple[Source, ...]
    queries: Queries
    one_set: bool  # the queries are also the items
    absent: np.ndarray | None  # for a run with ids, marks the judged queries that it lacks

    ties_by_id: bool = False

    def reader(self, axis: int, demand: Demand) -> BlockReader:
        reader = self.scores.reader(axis, demand)
        ids = self.queries.row_ids if axis else self.queries.column_ids
        return in_id_order(reader, ids, 8) if self.ties_by_id and ids is not None else reader

    def without_self(self) -> Inputs:
        shape, rows, columns = self.queries.shape, self.queries.row_ids, self.queries.column_ids
        own = diagonal = np.arange(shape[0])
        if rows is not None and columns is not None and set(rows) == set(columns):
            own = positions_of(rows, columns, "query and item", ("the rows", "the columns"))
        pairs = (
            Diagonal(shape)
            if np.array_equal(own, diagonal)
            else pairs_of_indices(diagonal, own, None, shape)
        )
        return replace(self, removals=(*self.removals, pairs))


def is_run(scores: object) -> bool:
    return isinstance(scores, Run | Entries | Mapping)


def match_inputs(scores: Any, relevance: Any, ignore: Any, orders_by_id: bool) -> Inputs:
    for argument, value in (("scores", scores), ("relevance", relevance), ("ignore", ignore)):
        if isinstance(value, str | os.PathLike):
            raise InputError(f"{argument} is a path. Pass retreval.load({os.fspath(value)!r}).")
    judged = _as_relevance(relevance)
    if isinstance(scores, Mapping):
        scores = Run.from_dict(scores)
    if isinstance(scores, Run):
        scores = scores._listed
        if not isinstance(scores, Entries):
            _refuse_ids_on_one_side(judged._judged_only)
            scores = RunScores.by_position(scores[0], scores[1], judged.shape)
    elif not isinstance(scores, Scores | Entries):
        scores = Matrix(scores)

    if isinstance(scores, Scores) and not judged._judged_only:
        scores = scores.in_order_of((judged.row_ids, judged.column_ids), ("relevance", "scores"))
        _check_shapes(scores.shape, judged)
        judged = replace(
            judged,
            row_ids=scores.row_ids if judged.row_ids is None else judged.row_ids,
            column_ids=scores.column_ids if judged.column_ids is None else judged.column_ids,
        )
        one_set = scores.one_set or judged._one_set
        queries = Queries(judged.shape, judged.row_ids, judged.column_ids)
        return Inputs(
            scores,
            judged._source,
            _removals(judged, ignore),
            queries,
            one_set,
            None,
            orders_by_id and not scores.is_run,
        )
    return _match_run(scores if isinstance(scores, Entries) else _entries(scores), judged, ignore)


def _as_relevance(given: Any) -> Relevance:
    if isinstance(given, Relevance):
        return given
    if isinstance(given, Mapping | Entries):
        return Relevance.from_dict(given)  # type: ignore[arg-type]
    if is_scipy_sparse(given.values if isinstance(given, Loaded) else given):
        return Relevance.from_dense(given)
    matrix = Matrix(given, argument="relevance")
    return Relevance(Dense(matrix), matrix.row_ids, matrix.column_ids)


def _check_shapes(shape: tuple[int, int], judged: Relevance) -> None:
    if shape == judged.shape:
        return
    fix = "Both must be (queries, items)."
    if shape[::-1] == judged.shape:
        fix = "One is the transpose of the other: pass scores.T, or transpose the relevance."
    elif judged.sentence_rows is not None and shape == (judged.shape[0],) * 2:
        fix = "For one text a clip, pass scores[:, relevance.sentence_rows]."
    elif {theirs - ours for ours, theirs in zip(shape, judged.shape, strict=True)} <= {0, 1}:
        fix += (
            " If a file's header or index was read as data, load it with header=True or index=True."
        )
    raise InputError(f"scores has shape {shape}, but relevance has shape {judged.shape}. {fix}")


def _removals(judged: Relevance, ignore: Any) -> tuple[Source, ...]:
    own = () if judged._ignored is None else (judged._ignored,)
    if ignore is None:
        return own
    values = ignore.values if isinstance(ignore, Loaded) else ignore
    if isinstance(values, Relevance | Mapping | Entries) or is_scipy_sparse(values):
        return (*own, _listed_removals(judged, _as_relevance(ignore)))
    mask = as_numbers("ignore", values)
    shape = tuple(mask.shape)
    matrix = Matrix(broadcast("ignore", mask, judged.shape), argument="ignore")
    if isinstance(ignore, Loaded) and len(shape) == 1:
        matrix.column_ids = ignore.row_ids if shape[0] > 1 else None
    elif isinstance(ignore, Loaded):
        matrix.row_ids = ignore.row_ids if shape[0] > 1 else None
        matrix.column_ids = ignore.column_ids if shape[1] > 1 else None
    matrix = matrix.in_order_of((judged.row_ids, judged.column_ids), ("relevance", "ignore"))
    return (*own, Dense(matrix, is_mask=True))


def _listed_removals(judged: Relevance, ignore: Relevance) -> Source:
    source = ignore._source
    sides = [(judged.row_ids, ignore.row_ids), (judged.column_ids, ignore.column_ids)]
    with_ids = [(ids, own) for ids, own in sides if ids is not None and own is not None]
    if ignore._judged_only and len(with_ids) == 2 and isinstance(source, Pairs):
        lists = source.by_row
        rows, columns = (_places(own, ids) for ids, own in with_ids)
        rows, columns = lists.spread(rows), columns[lists.items]
        known = (rows >= 0) & (columns >= 0)
        return pairs_of_indices(rows[known], columns[known], None, judged.shape)
    _refuse_ids_on_one_side(ignore._judged_only)
    if ignore.shape != judged.shape or not all(np.array_equal(*pair) for pair in with_ids):
        raise InputError(
            f"ignore has shape {ignore.shape}, but must have the rows and columns of relevance, "
            f"{judged.shape}, in the same order."
        )
    return source


def _places(ids: np.ndarray, among: np.ndarray) -> np.ndarray:
    place = {str(name): at for at, name in enumerate(among)}
    return np.array([place.get(str(name), -1) for name in ids])


def _match_run(run: Entries, judged: Relevance, ignore: Any) -> Inputs:
    row_ids, column_ids = judged.row_ids, judged.column_ids
    _refuse_ids_on_one_side(row_ids is None or column_ids is None)
    assert row_ids is not None and column_ids is not None
    if ignore is not None and judged._judged_only:
        ignore = _as_relevance(ignore)
        _refuse_ids_on_one_side(not ignore._judged_only)
        # An ignored document takes no rank, so it needs a column even if it was never judged.
        added = ignore.column_ids[_places(ignore.column_ids, column_ids) < 0]
        column_ids = np.concatenate([column_ids, added])
        assert isinstance(judged._source, Pairs)
        wider = Pairs(
            judged._source.by_row, (len(row_ids), len(column_ids)), judged._source.grade_type
        )
        judged = replace(judged, _source=wider, column_ids=column_ids)
    absent = _places(row_ids, run.query_ids) < 0
    if absent.all():
        raise InputError(
            f"The run and relevance share no query: the run has {some(run.query_ids)} and "
            f"relevance has {some(row_ids)}. Check that they belong together."
        )
    only_in_run = len(run.query_ids) - int((~absent).sum())
    queries = Queries(judged.shape, row_ids, column_ids, int(absent.sum()), only_in_run)
    scores = RunScores.by_id(run, row_ids, column_ids)
    return Inputs(scores, judged._source, _removals(judged, ignore), queries, False, absent)


def _entries(scores: Scores) -> Entries:
    """A matrix with ids, as the run that lists all of it."""
    rows, columns = scores.row_ids, scores.column_ids
    _refuse_ids_on_one_side(not isinstance(scores, Matrix) or rows is None or columns is None)
    assert isinstance(scores, Matrix) and rows is not None and columns is not None
    for what, ids in (("row", rows), ("column", columns)):
        positions_of(sorted(set(ids)), ids, what, ("scores", "scores"))  # refuses repeats
    values = to_numpy(scores.rows(0, 0, len(rows))).reshape(-1)
    if (at := first_true(values != values)) is not None:
        raise InputError(f"scores holds NaN at {scores.place(0, *divmod(at, len(columns)))}.")
    rows, columns = (np.array(list(map(str, ids)), dtype=object) for ids in (rows, columns))
    offsets = np.arange(len(rows) + 1) * len(columns)
    return Entries(rows, offsets, np.tile(columns, len(rows)), values)


def _refuse_ids_on_one_side(is_so: bool) -> None:
    if is_so:
        raise InputError(
            "One input lists its queries and documents by id, and another has only positions. "
            "Use Run.from_dict with Relevance.from_dict, or arrays with Relevance.from_pairs."
        )
