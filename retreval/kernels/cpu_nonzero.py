"""A dense matrix of grades as lists: one read marks its nonzero cells, and the marks are listed."""

from __future__ import annotations

from typing import Any

import numpy as np

from .cpu_compile import has_dense_rows, kernel, rows_of
from .cpu_simd import (
    LANES,
    bits,
    count_bits,
    like,
    load,
    lowest_bit,
    pointer,
    prefetch,
    shifted,
    splat,
    unequal,
)

_ROWS_AHEAD = 8
_BYTES_AHEAD = 2048
# Marks are listed this many at a time, needed or not, which spares the processor wrong guesses.
_BATCH = 8


def nonzero_in_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """As `Backend.nonzero_in_rows`, reading the matrix in the order of its memory."""
    is_mask = matrix.dtype == bool
    if matrix.dtype == np.float16:
        matrix = matrix.astype(np.float32)
    across = not has_dense_rows(matrix) and has_dense_rows(matrix.T)
    stored = matrix.T if across else matrix if has_dense_rows(matrix) else matrix.copy()
    first, step, *shape = rows_of(stored.view(np.uint8) if is_mask else stored)
    marks = np.zeros((-(-matrix.shape[1] // 64), len(matrix)), np.int64)
    offsets = np.zeros(len(matrix) + 1, np.int64)
    (_mark_across if across else _mark_along)(first, step, *shape, stored.itemsize, marks)
    _count_marks(marks, offsets)
    columns = np.empty(offsets[-1] + _BATCH, np.int32)
    values = np.empty(0 if is_mask else offsets[-1])
    _list(first, *((1, step) if across else (step, 1)), marks, offsets, columns, values)
    return offsets, columns[:-_BATCH], None if is_mask else values


@kernel
def _mark_along(first: Any, step: int, rows: int, width: int, size: int, marks: Any) -> None:
    zero, ahead = splat(like(0, first[0])), _BYTES_AHEAD // size
    for row in range(rows):
        cells = shifted(pointer(first), row * step)
        for word in range(len(marks)):
            left, marked = 64 * word, 0
            if width - left >= 64:
                for at in range(0, 64, LANES):
                    prefetch(cells, left + at + ahead)
                    marked |= bits(unequal(load(cells, left + at), zero)) << at
            else:
                for at in range(width - left):
                    marked |= int(cells[left + at] != 0) << at
            marks[word, row] = marked


@kernel
def _mark_across(first: Any, step: int, rows: int, width: int, size: int, marks: Any) -> None:
    line = 64 // size
    for row in range(rows):
        cells = shifted(pointer(first), row * step)
        # Each row is far from the last, so the processor would not fetch it ahead.
        for left in range(0, width + line - 1, line):
            prefetch(cells, _ROWS_AHEAD * step + min(left, width - 1))
        words, bit = shifted(pointer(marks), (row >> 6) * width), 1 << (row & 63)
        for at in range(width):
            words[at] |= bit if cells[at] != 0 else 0


@kernel
def _count_marks(marks: Any, offsets: Any) -> None:
    words, lists = marks.shape
    sizes = shifted(pointer(offsets), 1)
    for word in range(words):
        for at in range(lists):
            sizes[at] += count_bits(pointer(marks)[word * lists + at])
    for at in range(1, lists):
        sizes[at] += sizes[at - 1]


@kernel
def _list(
    first: Any, list_step: int, step: int, marks: Any, offsets: Any, columns: Any, values: Any
) -> None:
    words, lists = marks.shape
    for number in range(lists):
        entry = offsets[number]
        for word in range(words):
            marked = pointer(marks)[word * lists + number]
            listed = shifted(pointer(columns), entry)
            entry += count_bits(marked)
            while marked:
                for at in range(_BATCH):
                    listed[at] = 64 * word + lowest_bit(marked)
                    marked &= marked - 1
                listed = shifted(listed, _BATCH)
        cells = shifted(pointer(first), number * list_step)
        for at in range(offsets[number], entry if values.size else 0):
            pointer(values)[at] = cells[pointer(columns)[at] * step]
