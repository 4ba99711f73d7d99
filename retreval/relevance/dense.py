"""Pairs read from a dense matrix, block by block."""

from __future__ import annotations

import math

import numpy as np

from ..backends import Backend
from ..backends.arrays import device_of, type_name
from ..backends.lists import Lists
from ..errors import InputError
from ..scores.matrix import Matrix
from .readers import Listing, Source


class Dense(Source):
    """Nothing is kept, so the matrix may be larger than memory. A mask holds only 0 and 1."""

    def __init__(
        self, matrix: Matrix, is_mask: bool = False, refuses_negative: bool = False
    ) -> None:
        self._matrix, self._is_mask = matrix, is_mask
        self._lowest = 0.0 if refuses_negative else -math.inf
        self.shape, self.has_met_negative = matrix.shape, False
        self.grade_type, self.device_name = type_name(matrix.values), device_of(matrix.values)
        self.bytes_per_cell = matrix.values.dtype.itemsize + (
            4 if self.grade_type == "bool" else 12
        )

    def pooled(self) -> Source | None:
        return None if self.grade_type.startswith(("bool", "uint")) else _Negative(self._matrix)

    def read(self, backend: Backend, axis: int, start: int, stop: int) -> Listing:
        lists = Lists(backend, *backend.nonzero_in_rows(self._matrix.rows(axis, start, stop)))
        return Listing(self._positive(lists, axis, start))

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
        self.has_met_negative = True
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
    def read(self, backend: Backend, axis: int, start: int, stop: int) -> Listing:
        is_negative = backend.asarray(self._matrix.rows(axis, start, stop)) < 0
        return Listing(Lists(backend, *backend.nonzero_in_rows(is_negative)))


def not_finite(grade: float, place: str) -> InputError:
    seen = "NaN" if math.isnan(grade) else "an infinite grade"
    return InputError(
        f"relevance holds {seen} at {place}. Give it a finite grade: 0 if it is not relevant."
    )
