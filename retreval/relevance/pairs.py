"""Pairs that are kept as lists."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backends import HOST, Backend, choose_backend
from ..backends.arrays import as_numbers, as_shape, device_of, type_name
from ..backends.budget import MEGABYTE, cut_evenly
from ..backends.lists import Lists, bounds_of
from ..errors import InputError, first_true
from ..scores.matrix import Matrix
from .dense import Dense, not_finite
from .readers import CachingSource, Listing

_READ_AT_ONCE = 32 * MEGABYTE


class Pairs(CachingSource):
    def __init__(self, by_row: Lists, shape: tuple[int, int], grade_type: str = "float64") -> None:
        super().__init__(shape)
        self._arrays = (by_row.bounds, by_row.items, by_row.grades)
        self.grade_type = grade_type

    @property
    def by_row(self) -> Lists:
        return Lists(HOST, *self._arrays)

    def _prepare(self, backend: Backend, axis: int) -> Listing:
        return Listing((self._by_column() if axis else self.by_row).to(backend))

    def _by_column(self) -> Lists:
        lists = self.by_row
        # 16-bit keys get numpy's radix sort.
        keys = lists.items.astype(np.min_scalar_type(self.shape[1]))
        order = np.argsort(keys, kind="stable")
        rows = lists.spread(np.arange(len(lists), dtype=np.int32))
        bounds = bounds_of(np.bincount(lists.items, minlength=self.shape[1]))
        return Lists(
            HOST, bounds, rows[order], None if lists.grades is None else lists.grades[order]
        )


def pairs_of_matrix(matrix: Matrix) -> Pairs:
    on_gpu = device_of(matrix.values).startswith("cuda")
    backend, source = choose_backend(matrix.values) if on_gpu else HOST, Dense(matrix)
    spans = cut_evenly(matrix.shape[0], matrix.shape[1] * source.bytes_per_cell, _READ_AT_ONCE)
    with backend.active():
        lists = Lists.join([source.read(backend, 0, *span).lists.to(HOST) for span in spans])
    return Pairs(lists, matrix.shape, source.grade_type)


def pairs_of_sparse(matrix: Any) -> Pairs:
    """A scipy matrix means the sum of its duplicates, as its `toarray` does."""
    shape = as_shape(matrix.shape)
    listed = matrix.tocoo(copy=True)
    listed.sum_duplicates()
    return pairs_of_indices(listed.row, listed.col, listed.data, shape)


def pairs_of_indices(rows: Any, columns: Any, grades: Any, shape: Any) -> Pairs:
    shape = as_shape(shape)
    rows, columns = _indices("rows", rows, shape[0]), _indices("columns", columns, shape[1])
    given = as_numbers("grades", np.ones(rows.size) if grades is None else grades)
    grades = HOST.asarray(given).astype(np.float64)
    if not rows.shape == columns.shape == grades.shape:
        raise InputError(
            f"rows, columns and grades have shapes {rows.shape}, {columns.shape} and "
            f"{grades.shape}, but must each have one entry a pair."
        )
    if (at := first_true(~np.isfinite(grades))) is not None:
        raise not_finite(grades[at], f"row {rows[at]}, column {columns[at]}")
    cells = rows * shape[1] + columns
    order = np.argsort(cells, kind="stable")
    cells, grades = cells[order], grades[order]
    repeats = np.diff(cells, prepend=-1) == 0
    if (at := first_true(repeats & (grades != np.roll(grades, 1)))) is not None:
        row, column = divmod(cells[at], shape[1])
        raise InputError(
            f"The pair at row {row}, column {column} is listed twice, with grades "
            f"{grades[at - 1]:g} and {grades[at]:g}. Keep one."
        )
    kept = ~repeats & (grades > 0)
    grades = grades[kept]
    lists = Lists.from_cells(HOST, cells[kept], None if (grades == 1).all() else grades, shape)
    return Pairs(lists, shape, type_name(given))


def _indices(argument: str, values: Any, count: int) -> np.ndarray:
    indices = HOST.asarray(as_numbers(argument, values))
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise InputError(
            f"{argument} holds {indices.dtype} values of shape {indices.shape}, but must be a flat "
            "list of integers, one a pair."
        )
    if (at := first_true((indices < 0) | (indices >= count))) is not None:
        raise InputError(
            f"{argument}[{at}] is {indices[at]}, but shape allows 0 to {count - 1}. "
            "Indices count from 0."
        )
    return indices.astype(np.int64)
