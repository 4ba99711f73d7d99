"""Learning to rank: each row of a table has a score, a grade, and the query it belongs to."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backends import HOST
from ..backends.arrays import as_numbers, type_name
from ..backends.lists import Lists, bounds_of
from ..errors import InputError, argument, first_true
from ..ids.frames import split_ids
from ..ids.loaded import LoadedColumn
from ..ids.matching import Ids, order_of, warn_if_renumbered
from ..ids.spelling import as_ids
from ..records.outcome import Queries
from ..relevance.dense import not_finite
from ..relevance.labels import as_labels
from ..relevance.pairs import Pairs
from ..scores.run import Retrieved
from ..scores.run_scores import RunScores
from .coercion import refuse_path
from .lined_up import Inputs


def line_up_flat(scores: Any, grades: Any, indexes: Any, ignore: Any) -> Inputs:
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
    removals: tuple[Pairs, ...] = ()
    if ignore is not None:
        if not np.isin(own["ignore"], (0, 1)).all():
            raise InputError("ignore must be a mask: True or 1 for each row to remove.")
        removals = (
            Pairs(Lists.from_cells(HOST, cells(np.flatnonzero(own["ignore"])), None, shape), shape),
        )
    placed = RunScores(Retrieved(bounds, own["scores"]), shape)
    return Inputs(
        placed, relevance, removals, Queries(shape, query_ids), placed, item_counts=counts
    )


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
