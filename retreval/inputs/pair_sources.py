"""Relevant or ignored pairs that are held as a dense matrix, as lists, or as a diagonal."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..backends import HOST, Array, Backend, home_backend
from ..backends.arrays import as_numbers, as_shape, device_of, type_name
from ..backends.budget import MEGABYTE, cut_evenly
from ..backends.csr import Lists, Origin, bounds_of
from ..errors import InputError, first_true
from ..ranking.probes import CachingPairSource, PairSource
from .scores import Matrix

_READ_AT_ONCE = 32 * MEGABYTE


class Dense(PairSource):
    """Grades in a matrix, or a mask of 0 and 1.

    Each block is listed when it is read and nothing is kept, so the matrix may exceed the memory.
    """

    def __init__(
        self, matrix: Matrix, is_mask: bool = False, refuses_negative: bool = False
    ) -> None:
        self._matrix, self._is_mask = matrix, is_mask
        self._lowest = 0.0 if refuses_negative else -math.inf
        self.shape = matrix.shape
        self.grade_type, self.device_name = type_name(matrix.values), device_of(matrix.values)
        self.bytes_per_cell = matrix.values.dtype.itemsize + (
            4 if self.grade_type == "bool" else 12
        )

    def pooled(self) -> PairSource | None:
        return None if self.grade_type.startswith(("bool", "uint")) else _Negative(self._matrix)

    def read(self, backend: Backend, axis: int, start: int, stop: int) -> Lists:
        block = self._matrix.rows(axis, start, stop)
        if not backend.has_cheap_reads:
            block = backend.asarray(block)
            if (lists := self._list_for_one_wait(backend, block)) is not None:
                return lists
        lists = Lists(backend, *backend.nonzero_in_rows(block))
        return self._positive(lists, axis, start)

    def mask(self, backend: Backend, axis: int, start: int, stop: int) -> Array:
        if self.grade_type == "bool":
            return backend.asarray(self._matrix.rows(axis, start, stop))
        return super().mask(backend, axis, start, stop)

    def _list_for_one_wait(self, backend: Backend, block: Array) -> Lists | None:
        """The positive grades of a block on a GPU; None if any needs a closer look."""
        if self.grade_type in ("uint16", "uint32", "uint64"):  # which torch cannot compare
            return None
        if self.grade_type == "bool":
            is_listed, lowest, highest = block, 0.0, 1.0
            counts = ones = backend.to_numpy(backend.count_in_rows(block))
        else:
            is_listed = block > 0
            summary = [backend.count_in_rows(is_listed), backend.count_in_rows(block == 1)]
            counts, ones, *extremes = backend.download([*summary, *backend.extremes(block)])
            lowest, highest = np.concatenate(extremes).tolist()
        is_binary = np.array_equal(counts, ones)
        is_in_range = (lowest >= 0 or lowest > self._lowest) and highest < math.inf
        if not is_in_range or (self._is_mask and (lowest < 0 or not is_binary)):
            return None
        self.lowest_grade = min(self.lowest_grade, lowest)

        bounds = bounds_of(counts.astype(np.int64))
        queries, items = backend.rows_and_columns(is_listed, int(bounds[-1]))
        grades = None if is_binary else backend.cast(block[queries, items], "float64")
        origin = Origin(queries, items, max(highest, 0.0), ones)
        return Lists(backend, bounds, backend.cast(items, "int32"), grades, origin)

    def _positive(self, lists: Lists, axis: int, start: int) -> Lists:
        backend, xp, grades = lists.backend, lists.backend.xp, lists.grades
        lowest = highest = 1.0
        if grades is not None and lists.size:
            lowest, highest = backend.to_numpy(xp.stack([xp.min(grades), xp.max(grades)]))
        if lowest == highest == 1:
            return Lists(backend, lists.bounds, lists.items)
        if self._is_mask or not self._lowest < lowest <= highest < math.inf:
            raise self._refusal(lists, axis, start)
        if lowest >= 0:
            return lists
        self.lowest_grade = min(self.lowest_grade, float(lowest))
        return lists.select(backend.positions(grades > 0))  # type: ignore[operator]

    def _refusal(self, lists: Lists, axis: int, start: int) -> InputError:
        grades = lists.backend.to_numpy(lists.grades)
        allowed = grades == 1 if self._is_mask else (self._lowest < grades) & (grades < math.inf)
        entry = int(np.argmin(allowed))
        query = start + int(np.searchsorted(lists.bounds, entry, "right")) - 1
        place = self._matrix.place(axis, query, int(lists.items[entry]))
        if self._is_mask:
            return InputError(
                f"ignore holds {grades[entry]:g} at {place}, but must be a mask: True or 1 for "
                "each pair to remove."
            )
        if math.isfinite(grades[entry]):
            return InputError(
                f"relevance holds the negative grade {grades[entry]:g} at {place}. Set it to 0, or "
                "use retreval.evaluate, which counts it as 0."
            )
        return not_finite(grades[entry], place)


class _Negative(Dense):
    """The pairs that have a negative grade in a matrix."""

    def read(self, backend: Backend, axis: int, start: int, stop: int) -> Lists:
        is_negative = backend.asarray(self._matrix.rows(axis, start, stop)) < 0
        return Lists(backend, *backend.nonzero_in_rows(is_negative))


def not_finite(grade: float, place: str) -> InputError:
    """The error for a grade that is NaN or infinite."""
    seen = "NaN" if math.isnan(grade) else "an infinite grade"
    return InputError(
        f"relevance holds {seen} at {place}. Give it a finite grade: 0 if it is not relevant."
    )


class Diagonal(CachingPairSource):
    """Each query paired with the item at its own position.

    All of one shape are equal, so what was prepared with one serves the next call too.
    """

    def _prepare(self, backend: Backend, axis: int) -> Lists:
        count = self.shape[0]
        return Lists(HOST, np.arange(count + 1), np.arange(count, dtype=np.int32)).to(backend)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Diagonal) and self.shape == other.shape


class Pairs(CachingPairSource):
    """Pairs that are held as lists."""

    # Of the pairs that are not relevant, no more than their cells are kept until a metric asks.
    zero_cells: np.ndarray | None = None  # None where every pair is judged
    # From a matrix, a mask of packed bits instead. None in the earliest pickles.
    negative_cells: np.ndarray | None = None
    file: str | None = None  # where qrels were read from

    def __init__(self, by_row: Lists, shape: tuple[int, int], grade_type: str = "float64") -> None:
        super().__init__(shape)
        self._arrays = (by_row.bounds, by_row.items, by_row.grades)
        self.grade_type, self.negative_cells = grade_type, np.empty(0, np.int64)

    def pooled(self) -> PairSource | None:
        cells = self.negative_cells
        if cells is None:
            raise InputError(
                "This Relevance was pickled by a release that kept only the relevant pairs, so it "
                "cannot tell judged from unjudged ones. Build it again."
            )
        return self._of_cells("pooled", cells) if cells.size else None

    def judged_zeros(self) -> PairSource | None:
        return None if self.zero_cells is None else self._of_cells("zeros", self.zero_cells)

    def widened(self, columns: int) -> Pairs:
        """With more columns, which are unlisted."""
        wider = Pairs(self.by_row, (self.shape[0], columns), self.grade_type)
        wider.zero_cells, wider.negative_cells = (
            None if cells is None else cells + cells // self.shape[1] * (columns - self.shape[1])
            for cells in (self.zero_cells, self.negative_cells)
        )
        wider.lowest_grade = self.lowest_grade
        return wider

    def _of_cells(self, key: str, cells: np.ndarray) -> Pairs:
        if key not in self.cache:
            if cells.ndim == 2:
                cells = np.flatnonzero(np.unpackbits(cells, axis=1, count=self.shape[1]))
            self.cache[key] = Pairs(Lists.from_cells(HOST, cells, None, self.shape), self.shape)
        return self.cache[key]

    @property
    def by_row(self) -> Lists:
        """Each row's relevant columns, on the host."""
        return Lists(HOST, *self._arrays)

    def _prepare(self, backend: Backend, axis: int) -> Lists:
        return (self._by_column() if axis else self.by_row).to(backend)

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
    """The positive grades of a matrix, listed where it lives."""
    backend, source = home_backend(matrix.values), Dense(matrix)
    spans = cut_evenly(matrix.shape[0], matrix.shape[1] * source.bytes_per_cell, _READ_AT_ONCE)
    with backend.active():
        lists = Lists.join([source.read(backend, 0, *span).to(HOST) for span in spans])
    pairs = Pairs(lists, matrix.shape, source.grade_type)
    pairs.lowest_grade = source.lowest_grade
    if source.lowest_grade < 0:
        masks = (HOST.asarray(matrix.rows(0, *span)) < 0 for span in spans)
        pairs.negative_cells = np.concatenate([np.packbits(mask, axis=1) for mask in masks])
    return pairs


def pairs_of_sparse(matrix: Any) -> Pairs:
    """The pairs of a scipy matrix. Duplicates are summed, as its `toarray` sums them."""
    shape = as_shape(matrix.shape)
    if matrix.format == "csr" and matrix.has_canonical_format:
        grades = as_numbers("grades", matrix.data[: matrix.nnz])
        if (grades == 1).all():  # as a filter is, and then the matrix has the lists already
            items = matrix.indices[: matrix.nnz].astype(np.int32)
            lists = Lists(HOST, matrix.indptr.astype(np.int64), items)
            if not items.size or 0 <= items.min() <= items.max() < shape[1]:
                return Pairs(lists, shape, type_name(grades))
    listed = matrix.tocoo(copy=True)
    listed.sum_duplicates()
    pairs = pairs_of_indices(listed.row, listed.col, listed.data, shape)
    pairs.zero_cells = None
    return pairs


def pairs_of_indices(rows: Any, columns: Any, grades: Any, shape: Any) -> Pairs:
    """Checked pairs from one row, column and grade each. Without `grades`, all have grade 1."""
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
    pairs.lowest_grade = float(grades.min(initial=0))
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
