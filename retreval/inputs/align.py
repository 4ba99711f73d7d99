"""Scores, relevance and ignored pairs, brought into one order of queries and items."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..backends import HOST
from ..backends.arrays import as_numbers, type_name
from ..backends.csr import Lists, bounds_of
from ..errors import Hint, InputError, Part, argument, first_true, option, some, warn
from ..ranking.probes import PairSource
from .by_id import AgainstQrels, in_id_order
from .convert import refuse_path
from .ids import (
    Ids,
    LoadedColumn,
    Queries,
    as_ids,
    order_of,
    places_of,
    refuse_repeats,
    split_ids,
    warn_if_renumbered,
)
from .ignore import ids_on_one_side, pairs_by_id, removal_by_position
from .label_values import as_labels
from .pair_sources import Dense, Pairs, not_finite
from .relevance import Relevance
from .run import Run, RunScores
from .scores import BlockReader, ReadPlan, Scores

_OWNERS = ("relevance", "scores")


@dataclass(eq=False)
class Inputs:
    """All in the order of the relevance."""

    scores: Scores
    relevance: PairSource
    ignored: tuple[PairSource, ...]
    queries: Queries
    given: Scores | Run  # the scores as they came
    one_set: bool = False  # the queries are also the items
    is_qrels: bool = False  # the columns are only the documents that the relevance lists
    # For each axis, marks the judged queries that the scores lack, if they may lack any.
    absent: tuple[np.ndarray | None, np.ndarray | None] = (None, None)
    ties_by_id: bool = False  # the scores keep that order themselves
    needs_id_order: bool = False  # or the protocol asks for it
    item_counts: np.ndarray | None = None  # for flat arrays, which list all of each query's items
    unranked: PairSource | None = None  # pairs that take no rank, but count in R

    @property
    def is_ranked(self) -> bool:
        """The scores only stand for an order, which `lower_is_better` does not turn round."""
        return isinstance(self.given, Run) and self.given.is_ranked

    def item_ids(self, axis: int) -> np.ndarray | None:
        return self.queries.row_ids if axis else self.queries.column_ids

    def orders_by_id(self, axis: int) -> bool:
        return self.ties_by_id or (self.needs_id_order and self.item_ids(axis) is not None)

    def reader(self, axis: int, read_plan: ReadPlan) -> BlockReader:
        reader, ids = self.scores.reader(axis, read_plan), self.item_ids(axis)
        return in_id_order(reader, ids) if self.needs_id_order and ids is not None else reader


def align(
    scores: Scores | Run,
    judged: Relevance,
    ignore: Any,
    orders_by_id: bool = False,
    needs_own_ids: bool = False,
) -> Inputs:
    """With `needs_own_ids`, qrels get a column for each query's own id."""
    if judged.is_qrels:
        ignored = None if ignore is None else pairs_by_id(ignore, scores)
        wanted = [] if ignored is None else [ignored.items]
        wide = _with_columns(judged, [*wanted, *([judged.ids[0].names] if needs_own_ids else [])])
        inputs = _run(scores, wide) if isinstance(scores, Run) else _against_qrels(scores, wide)
        inputs.is_qrels, inputs.ignored = (
            True,
            () if ignored is None else (ignored.placed(wide.ids, wide.shape),),
        )
        return inputs
    inputs = _run(scores, judged) if isinstance(scores, Run) else _matrix(scores, judged)
    inputs.needs_id_order = orders_by_id and not inputs.scores.is_run
    inputs.ignored = () if judged.ignored is None else (judged.ignored,)
    if ignore is not None:
        ids = (
            Ids(inputs.queries.row_ids, judged.ids[0].origin),
            Ids(inputs.queries.column_ids, judged.ids[1].origin),
        )
        inputs.ignored += (removal_by_position(ignore, ids, judged.shape),)
    return inputs


def _matrix(scores: Scores, judged: Relevance) -> Inputs:
    # Labels often come from a shuffled frame, beside vectors that were made in that order.
    if isinstance(judged.source, Dense | Pairs):
        for own, theirs, what in zip(judged.ids, scores.ids, ("row", "column"), strict=True):
            warn_if_renumbered(own, theirs, what, _OWNERS)
    if scores.shape != judged.shape and scores.shape[::-1] == judged.shape:
        raise _shapes_differ(scores.shape, judged)
    placed = scores.in_order_of(judged.ids, _OWNERS)
    if placed.shape != judged.shape:
        raise _shapes_differ(placed.shape, judged)
    row_ids, column_ids = (
        theirs.names if own.names is None else own.names
        for own, theirs in zip(judged.ids, placed.ids, strict=True)
    )
    queries = Queries(judged.shape, row_ids, column_ids)
    return Inputs(placed, judged.source, (), queries, scores, scores.one_set or judged.one_set)


def _against_qrels(scores: Scores, judged: Relevance) -> Inputs:
    (row_ids, _), (column_ids, _) = judged.ids
    if scores.row_ids is None or scores.column_ids is None:
        raise ids_on_one_side()
    assert row_ids is not None and column_ids is not None
    for ids, what in ((scores.ids[0], "row"), (scores.ids[1], "column")):
        if ids.origin != "checked":
            refuse_repeats(ids.names, what, "scores")
    rows, columns = (
        _rows_of(row_ids, scores.row_ids, "scores"),
        places_of(column_ids, scores.column_ids),
    )
    if columns.max() < 0:
        _warn_of_no_document(scores.column_ids, column_ids)
    missing = int((rows < 0).sum())
    queries = Queries(
        judged.shape, row_ids, column_ids, missing, scores.shape[0] - len(rows) + missing
    )
    placed = AgainstQrels(scores, (rows, columns))
    return Inputs(
        placed,
        judged.source,
        (),
        queries,
        scores,
        scores.one_set,
        absent=(rows < 0, columns < 0),
        ties_by_id=True,
    )


def _run(run: Run, judged: Relevance) -> Inputs:
    """Each axis goes by id if both have ids, and else by position if the run has positions."""
    (row_ids, _), (column_ids, _) = judged.ids
    has_documents = run.gallery_ids is not None or run.entry_ids is not None
    rows_by_id, items_by_id = (
        run.query_ids is not None and row_ids is not None,
        has_documents and column_ids is not None,
    )
    if (judged.is_qrels or run.entry_items is None) and not (rows_by_id and items_by_id):
        raise ids_on_one_side()
    if not judged.is_qrels:
        for ids, what, is_used in (
            (row_ids, "row", rows_by_id),
            (column_ids, "column", items_by_id),
        ):
            if is_used:
                refuse_repeats(ids, what, "relevance")
    rows, queries = (
        None,
        Queries(judged.shape, run.query_ids if row_ids is None else row_ids, column_ids),
    )
    if row_ids is not None and run.query_ids is not None:
        rows = (
            _rows_of(row_ids, run.query_ids, "run")
            if len(run.query_ids)
            else np.full(len(row_ids), -1)
        )
        missing = int((rows < 0).sum())
        queries = Queries(
            judged.shape, row_ids, column_ids, missing, len(run.query_ids) - len(rows) + missing
        )
    placed = RunScores(run, judged.shape, rows, column_ids if items_by_id else None)
    if items_by_id and run.entry_scores.size and not placed.lists_a_judged_item():
        _warn_of_no_document(run.documents(slice(6)), column_ids)
    absent = (None if rows is None else rows < 0, None)
    return Inputs(
        placed,
        judged.source,
        (),
        queries,
        run,
        judged.one_set,
        absent=absent,
        ties_by_id=items_by_id,
    )


def _rows_of(judged_ids: np.ndarray, own_ids: np.ndarray, owner: str) -> np.ndarray:
    rows = places_of(judged_ids, own_ids)
    if rows.max() < 0:
        raise InputError(
            f"The {owner} and relevance share no query: the {owner} has {some(own_ids)} and "
            f"relevance has {some(judged_ids)}. Check that they belong together."
        )
    return rows


def _warn_of_no_document(retrieved: Any, judged: Any) -> None:
    warn(
        f"The scores and relevance share no document, so every figure is 0: the scores have "
        f"{some(retrieved)} and relevance has {some(judged)}. Check that they spell their ids "
        "alike."
    )


def _with_columns(judged: Relevance, wanted: list[Any]) -> Relevance:
    """An ignored document takes no rank, so it needs a column even if it was never judged."""
    if not wanted:
        return judged
    own, ids = judged.ids[1].names, np.concatenate(wanted)
    assert own is not None and isinstance(judged.source, Pairs)
    added = np.array(sorted(set(ids[places_of(ids, own) < 0].tolist())), dtype=object)
    wider = judged.source.widened(len(own) + len(added))
    return replace(judged, source=wider, ids=(judged.ids[0], Ids(np.concatenate([own, added]))))


def _shapes_differ(shape: tuple[int, int], judged: Relevance) -> InputError:
    fix: list[Part] = ["Both must be (queries, items)."]
    if shape[::-1] == judged.shape:
        fix = [
            "One is the transpose of the other: ",
            Hint("pass scores.T, or transpose the relevance.", "save one of them transposed."),
        ]
    elif judged.sentence_rows is not None and shape == (judged.shape[0],) * 2:
        fix = ["For one text a clip, pass scores[:, relevance.sentence_rows]."]
    elif {abs(theirs - ours) for ours, theirs in zip(shape, judged.shape, strict=True)} <= {0, 1}:
        fix += [
            " If a file's header or index was read as data, load it with ",
            option("header", True),
            " or ",
            option("index", True),
            ".",
        ]
    return InputError(f"scores has shape {shape}, but relevance has shape {judged.shape}. ", *fix)


def align_flat(scores: Any, grades: Any, indexes: Any, ignore: Any) -> Inputs:
    """Within a query, the items are numbered in the order of the rows of `grades`."""
    given = {"relevance": grades, "scores": scores, "indexes": indexes} | (
        {} if ignore is None else {"ignore": ignore}
    )
    columns, grade_type = _aligned(given)
    if (row := first_true(columns["scores"] != columns["scores"])) is not None:
        raise InputError(
            f"scores holds NaN in row {row}, which has no rank. Check the model's output, or give "
            "that pair -inf."
        )
    query_ids, order, bounds = group_rows(columns.pop("indexes"))
    own = {name: values if order is None else values[order] for name, values in columns.items()}
    counts = np.diff(bounds)
    shape = (len(counts), int(counts.max()))

    def cells(entries: np.ndarray) -> np.ndarray:
        queries = bounds.searchsorted(entries, "right") - 1
        return queries * shape[1] + entries - bounds[queries]

    listed = np.flatnonzero(own["relevance"])
    values = own["relevance"][listed].astype(np.float64)
    if (at := first_true(~np.isfinite(values))) is not None:
        raise not_finite(values[at], f"row {listed[at] if order is None else order[listed[at]]}")
    relevant = values[values > 0]
    lists = Lists.from_cells(
        HOST, cells(listed[values > 0]), None if (relevant == 1).all() else relevant, shape
    )
    relevance = Pairs(lists, shape, grade_type)
    relevance.negative_cells = cells(listed[values < 0])
    ignored: tuple[Pairs, ...] = ()
    if ignore is not None:
        if not np.isin(own["ignore"], (0, 1)).all():
            raise InputError("ignore must be a mask: True or 1 for each row to remove.")
        ignored = (
            Pairs(Lists.from_cells(HOST, cells(np.flatnonzero(own["ignore"])), None, shape), shape),
        )
    placed = RunScores(Run(bounds, own["scores"]), shape)
    return Inputs(placed, relevance, ignored, Queries(shape, query_ids), placed, item_counts=counts)


def group_rows(indexes: np.ndarray) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """The sorted ids, the stable order that groups the rows (None if they are), and its bounds."""
    if indexes.dtype.kind in "iu":
        starts = np.flatnonzero(indexes[1:] != indexes[:-1]) + 1
        firsts = indexes[np.append(0, starts)]
        if (firsts[1:] > firsts[:-1]).all():
            return as_ids("indexes", firsts), None, np.concatenate([[0], starts, [indexes.size]])
    import pandas as pd

    codes, distinct = pd.factorize(indexes, sort=True)
    if (row := first_true(codes < 0)) is not None:
        raise InputError(
            argument("indexes"), f" has no query in row {row}. Fill it in, or remove the row."
        )
    # 8 and "8" are one query.
    merged, ids = pd.factorize(as_ids("indexes", distinct))
    codes = merged.astype(np.min_scalar_type(len(ids)))[codes]  # short keys get numpy's radix sort
    return np.asarray(ids, object), np.argsort(codes, kind="stable"), bounds_of(np.bincount(codes))


def _aligned(given: dict[str, Any]) -> tuple[dict[str, np.ndarray], str]:
    """Flat, on the host, and in the order of the first of them that has ids."""
    columns, shapes, leader, leading, grade_type = {}, {}, "", Ids(), ""
    for name, value in given.items():
        refuse_path(name, value)
        values, (ids, _) = split_ids(name, value)
        if isinstance(value, LoadedColumn):
            values = value.numbers if name != "indexes" and value.numbers is not None else values
        if name == "indexes":
            array = as_labels(
                name,
                values if isinstance(values, list | tuple) else HOST.asarray(values).reshape(-1),
            )
            shapes[name] = tuple(getattr(values, "shape", array.shape))
        else:
            numbers = as_numbers(name, values)
            array, shapes[name], grade_type = (
                HOST.asarray(numbers),
                tuple(numbers.shape),
                grade_type or type_name(numbers),
            )
        if name == "scores":
            warn_if_renumbered(leading, ids, "row", ("relevance", "scores"))
        order = order_of(leading, ids, "row", (leader, name))
        columns[name] = (array if order is None else array[order]).reshape(-1)
        if leading.names is None:
            leader, leading = name, ids
    if (
        len({tuple(length for length in shape if length != 1) for shape in shapes.values()}) > 1
        or not columns["scores"].size
    ):
        seen = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise InputError(
            "With ",
            argument("indexes"),
            f", each input must have one value a (query, item) pair, but the shapes are: {seen}.",
        )
    return columns, grade_type
