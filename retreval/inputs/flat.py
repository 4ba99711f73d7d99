"""Flat scores and grades, with one row for each pair and its query in `indexes`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..backends import HOST
from ..backends.arrays import as_numbers, type_name
from ..backends.csr import Lists, bounds_of
from ..errors import InputError, argument, first_true
from .align import Inputs
from .ids import (
    Ids,
    LoadedColumn,
    Queries,
    as_ids,
    is_frame,
    order_of,
    refuse_renumbered,
    split_ids,
)
from .label_values import as_labels
from .pair_sources import Pairs, not_finite
from .relevance import Relevance, refuse_path
from .run import Run
from .run_scores import RunScores
from .scores import Scores


def align_flat(scores: Any, grades: Any, indexes: Any, ignore: Any) -> Inputs:
    """Return the inputs. Within a query, the items are numbered in the order of their rows."""
    given = {"relevance": grades, "scores": scores, "indexes": indexes}
    if ignore is not None:
        given["ignore"] = ignore
    columns, grade_type = _read_columns(given)
    _check_columns(columns)

    query_ids, order, bounds = group_rows(columns.pop("indexes"))
    counts = np.diff(bounds)
    shape = (len(counts), int(counts.max()))
    query_of_row = np.arange(shape[0], dtype=np.int32).repeat(counts)
    if order is not None:
        columns = {name: values[order] for name, values in columns.items()}
        query_of_row[order] = query_of_row.copy()

    def cells(entries: np.ndarray) -> np.ndarray:
        """Return where these grouped rows are in a flattened matrix of `shape`."""
        queries = bounds.searchsorted(entries, "right") - 1
        return queries * shape[1] + entries - bounds[queries]

    graded = np.flatnonzero(columns["relevance"])
    values = columns["relevance"][graded].astype(np.float64)
    positive = values[values > 0]
    lists = Lists.from_cells(
        HOST, cells(graded[values > 0]), None if (positive == 1).all() else positive, shape
    )
    relevant = Pairs(lists, shape, grade_type)
    relevant.negative_cells = cells(graded[values < 0])
    relevant.lowest_grade = float(values.min(initial=0))

    placed = RunScores(Run(bounds, columns["scores"]), shape)
    queries = Queries(shape, query_ids, query_of_row=query_of_row)
    inputs = Inputs(placed, relevant, queries, placed, Relevance(relevant), item_counts=counts)
    if ignore is not None:
        ignored = Lists.from_cells(HOST, cells(np.flatnonzero(columns["ignore"])), None, shape)
        inputs.ignored = (Pairs(ignored, shape),)
    return inputs


def trial_indexes(scores: Any) -> np.ndarray | None:
    """Return `indexes` that make flat scores one list, or None if the scores are not flat."""
    if isinstance(scores, Scores | Run | Relevance | Mapping | str) or is_frame(scores):
        return None
    values = split_ids("scores", scores)[0]
    if isinstance(values, list | tuple):
        is_flat = bool(values) and np.ndim(values[0]) == 0 and not isinstance(values[0], set)
    else:
        is_flat = getattr(values, "ndim", None) == 1
    return np.zeros(len(values), np.int8) if is_flat else None


def group_rows(indexes: np.ndarray) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """Return the sorted ids, the stable order that groups the rows, and each group's bounds.

    The order is None if the rows are grouped already.
    """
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


def _read_columns(given: dict[str, Any]) -> tuple[dict[str, np.ndarray], str]:
    """Return each input as a flat numpy array, and the number type of the grades.

    They follow the order of the first of them that has ids.
    """
    columns, shapes, types = {}, {}, {}
    leader, leading_ids = "", Ids()
    for name, value in given.items():
        refuse_path(name, value)
        values, (ids, _) = split_ids(name, value)
        if name == "indexes":
            is_list = isinstance(values, list | tuple)
            array = as_labels(name, values if is_list else HOST.asarray(values).reshape(-1))
            shapes[name] = tuple(getattr(values, "shape", array.shape))
        else:
            if isinstance(value, LoadedColumn) and value.numbers is not None:
                values = value.numbers
            numbers = as_numbers(name, values)
            array = HOST.asarray(numbers)
            shapes[name], types[name] = array.shape, type_name(numbers)

        if name == "scores":
            refuse_renumbered(leading_ids, ids, "row", ("relevance", "scores"))
        order = order_of(leading_ids, ids, "row", (leader, name))
        columns[name] = (array if order is None else array[order]).reshape(-1)
        if leading_ids.names is None:
            leader, leading_ids = name, ids

    squeezed = {tuple(length for length in shape if length != 1) for shape in shapes.values()}
    if len(squeezed) > 1 or not columns["scores"].size:
        seen = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise InputError(
            "With ",
            argument("indexes"),
            f", each input must have one value a (query, item) pair, but the shapes are: {seen}.",
        )
    return columns, types["relevance"]


def _check_columns(columns: dict[str, np.ndarray]) -> None:
    if (row := first_true(columns["scores"] != columns["scores"])) is not None:
        raise InputError(
            f"scores holds NaN in row {row}, which has no rank. Check the model's output, or give "
            "that pair -inf."
        )
    if (row := first_true(~np.isfinite(columns["relevance"]))) is not None:
        raise not_finite(columns["relevance"][row], f"row {row}")
    if "ignore" in columns and not np.isin(columns["ignore"], (0, 1)).all():
        raise InputError("ignore must be a mask: True or 1 for each row to remove.")
