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
from .readers import CachingSource, Listing, Source

_READ_AT_ONCE = 32 * MEGABYTE


class Pairs(CachingSource):
    # Of the pairs that are not relevant, no more than their cells are kept until a metric asks.
    zero_cells: np.ndarray | None = None  # None where every pair is judged
    negative_cells: np.ndarray | None = (
        None  # or, from a matrix, a packed mask. None in old pickles
    )
    file: str | None = None  # where qrels were read from

    def __init__(self, by_row: Lists, shape: tuple[int, int], grade_type: str = "float64") -> None:
        super().__init__(shape)
        self._arrays = (by_row.bounds, by_row.items, by_row.grades)
        self.grade_type, self.negative_cells = grade_type, np.empty(0, np.int64)

    def pooled(self) -> Source | None:
        cells = self.negative_cells
        if cells is None:
            raise InputError(
                "This Relevance was pickled by a release that kept only the relevant pairs, so it "
                "cannot tell judged from unjudged ones. Build it again."
            )
        return self._of_cells("pooled", cells) if cells.size else None

    def judged_zeros(self) -> Source | None:
        return None if self.zero_cells is None else self._of_cells("zeros", self.zero_cells)

    def widened(self, columns: int) -> Pairs:
        """With more columns, which are unlisted."""
        wider = Pairs(self.by_row, (self.shape[0], columns), self.grade_type)
        wider.zero_cells, wider.negative_cells = (
            None if cells is None else cells + cells // self.shape[1] * (columns - self.shape[1])
            for cells in (self.zero_cells, self.negative_cells)
        )
        return wider

    def _of_cells(self, key: str, cells: np.ndarray) -> Pairs:
        if key not in self.cache:
            if cells.ndim == 2:
                cells = np.flatnonzero(np.unpackbits(cells, axis=1, count=self.shape[1]))
            self.cache[key] = Pairs(Lists.from_cells(HOST, cells, None, self.shape), self.shape)
        return self.cache[key]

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
    pairs = Pairs(lists, matrix.shape, source.grade_type)
    if source.has_met_negative:
        masks = (HOST.asarray(matrix.rows(0, *span)) < 0 for span in spans)
        pairs.negative_cells = np.concatenate([np.packbits(mask, axis=1) for mask in masks])
    return pairs


def pairs_of_sparse(matrix: Any) -> Pairs:
    """A scipy matrix means the sum of its duplicates, as its `toarray` does."""
    shape = as_shape(matrix.shape)
    listed = matrix.tocoo(copy=True)
    listed.sum_duplicates()
    pairs = pairs_of_indices(listed.row, listed.col, listed.data, shape)
    pairs.zero_cells = None
    return pairs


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
    cells, grades = cells[~repeats], grades[~repeats]
    relevant = grades[grades > 0]
    lists = Lists.from_cells(
        HOST, cells[grades > 0], None if (relevant == 1).all() else relevant, shape
    )
    pairs = Pairs(lists, shape, type_name(given))
    pairs.zero_cells, pairs.negative_cells = cells[grades == 0], cells[grades < 0]
    return pairs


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
