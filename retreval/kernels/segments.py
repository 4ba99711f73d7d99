"""Compiled operations on lists laid end to end, and the listing of a dense matrix.

Each is as the `Backend` method of its name. Arrays are flat and contiguous.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .compile import has_dense_rows, kernel, rows_of, summing_kernel
from .simd import LANES, append_marked, bits, like, load, pointer, prefetch, shifted, splat, unequal

_MOST_DISTINCT = 64
_SEARCHED_AT_ONCE = 64
_ALL_ONES = np.empty(0)

_BYTES_AHEAD = 4096
_ENTRIES_AHEAD = 16
# The rows that fill this much room tell how much all of them will need.
_FIRST_ROOM = 2**14
_ROOM_TO_SPARE = 1.15


def segment_sum(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    sums = np.empty(offsets.size - 1)
    _segment_sum(values, offsets, sums)
    return sums


@summing_kernel
def _segment_sum(values: Any, offsets: Any, sums: Any) -> None:
    for segment in range(sums.size):
        total = 0.0
        for at in range(offsets[segment], offsets[segment + 1]):
            total += pointer(values)[at]
        sums[segment] = total


def search(ascending: np.ndarray, values: np.ndarray) -> np.ndarray:
    places = np.empty(values.size, np.int64)
    _search(ascending, values, places)
    return places


@kernel
def _search(ascending: Any, values: Any, places: Any) -> None:
    """Halve the range of several values side by side, without a branch to guess wrong."""
    for first in range(0, values.size, _SEARCHED_AT_ONCE):
        stop, size = min(first + _SEARCHED_AT_ONCE, values.size), ascending.size
        for at in range(first, stop):
            pointer(places)[at] = 0
        while size > 0:
            half = (size + 1) >> 1
            for at in range(first, stop):
                place = pointer(places)[at]
                is_past = pointer(ascending)[place + half - 1] < pointer(values)[at]
                pointer(places)[at] = place + half * is_past
            size -= half


def position_checksums(
    items: np.ndarray, factors: np.ndarray | None, offsets: np.ndarray
) -> np.ndarray:
    sums = np.empty(offsets.size - 1)
    _position_checksums(items, _ALL_ONES if factors is None else factors, offsets, sums)
    return sums


@summing_kernel
def _position_checksums(items: Any, factors: Any, offsets: Any, sums: Any) -> None:
    for segment in range(sums.size):
        total = 0.0
        for at in range(offsets[segment], offsets[segment + 1]):
            root = math.sqrt(pointer(items)[at] + math.pi)
            total += root * (pointer(factors)[at] if factors.size else 1.0)
        sums[segment] = total


def distinct_in_segments(
    values: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Each segment's distinct values with their counts, or None if one segment has many."""
    counts, distinct = np.empty(
        (2, min(values.size, (offsets.size - 1) * _MOST_DISTINCT)), np.int64
    )
    bounds = np.zeros_like(offsets)
    # Positive floats order as their bits do.
    if not _distinct(values.view(np.int64), offsets, bounds, counts, distinct):
        return None
    return bounds, counts[: bounds[-1]], distinct[: bounds[-1]].view(np.float64)


@kernel
def _distinct(values: Any, offsets: Any, bounds: Any, counts: Any, distinct: Any) -> bool:
    """Each pass over a segment counts one value and finds the next lower one."""
    end = 0
    for segment in range(offsets.size - 1):
        key = 2**63 - 1
        while key:
            count = lower = 0
            for at in range(offsets[segment], offsets[segment + 1]):
                value = pointer(values)[at]
                count += value == key
                lower = max(lower, value if value < key else 0)
            if count:
                if end - bounds[segment] == _MOST_DISTINCT:
                    return False
                distinct[end], counts[end] = key, count
                end += 1
            key = lower
        bounds[segment + 1] = end
    return True


def nonzero_in_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The matrix in CSR form: offsets, int32 columns, and float64 values or None for a mask."""
    is_mask = matrix.dtype == bool
    if matrix.dtype == np.float16:
        matrix = matrix.astype(np.float32)
    across = not has_dense_rows(matrix) and has_dense_rows(matrix.T)
    stored = matrix.T if across else matrix
    if not has_dense_rows(stored):
        stored = stored.copy()
    offsets, columns, values = _listed(stored.view(np.uint8) if is_mask else stored, is_mask)
    if across:
        turned = np.zeros(len(matrix) + 2, np.int64), *_room_for(columns.size, is_mask)
        _turn(offsets, columns, values, *turned)
        offsets, columns, values = turned[0][:-1], turned[1], turned[2]
    return offsets, columns, None if is_mask else values


def _room_for(entries: int, is_mask: bool) -> tuple[np.ndarray, np.ndarray]:
    return np.empty(entries, np.int32), np.empty(0 if is_mask else entries)


def _listed(matrix: np.ndarray, is_mask: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List a matrix with dense rows, into room that grows as the rows so far suggest."""
    first, step, rows, width = rows_of(matrix)
    ahead = _BYTES_AHEAD // matrix.itemsize
    if step != width and width < 4 * ahead:  # the next row is far away
        ahead = step * -(-ahead // width)
    offsets, lists = np.zeros(rows + 1, np.int64), _room_for(0, is_mask)
    done, expected = 0, _FIRST_ROOM
    while done < rows:
        filled, earlier = offsets[done], lists
        lists = _room_for(min(expected, matrix.size) + width + LANES, is_mask)
        for new, old in zip(lists, earlier, strict=True):
            new[:filled] = old[:filled]
        done = _list(first, step, done, width, ahead, offsets, *lists)
        expected = int(_ROOM_TO_SPARE * offsets[done] * rows / done)
    return offsets, lists[0][: offsets[-1]], lists[1][: offsets[-1]]


@kernel
def _list(
    first: Any,
    step: int,
    start: int,
    width: int,
    ahead: int,
    offsets: Any,
    columns: Any,
    values: Any,
) -> int:
    """List the rows from `start` on, while one more is sure to fit. Returns the first left out."""
    zero, listed = splat(like(0, first[0])), pointer(columns)
    for row in range(start, offsets.size - 1):
        cells, entry = shifted(pointer(first), row * step), offsets[row]
        if entry + width + LANES > columns.size:
            return row
        for left in range(0, width, 64):
            marked = np.int64(0)
            if width >= 64:
                window = min(left, width - 64)  # the last may overlap the one before
                for at in range(0, 64, LANES):
                    prefetch(cells, window + at + ahead)
                    if first.itemsize == 8:
                        prefetch(cells, window + at + ahead + 8)
                    marked |= bits(unequal(load(cells, window + at), zero)) << at
                marked = np.int64(np.uint64(marked) >> np.uint64(left - window))
            else:
                prefetch(cells, ahead)
                for at in range(width):
                    marked |= int(cells[at] != 0) << at
            if marked:
                for at in range(0, 64, LANES):
                    entry += append_marked(shifted(listed, entry), marked >> at, left + at)
        for at in range(offsets[row], entry if values.size else 0):
            pointer(values)[at] = cells[listed[at]]
        offsets[row + 1] = entry
    return offsets.size - 1


@kernel
def _turn(offsets: Any, columns: Any, values: Any, bounds: Any, rows: Any, turned: Any) -> None:
    """The rows' lists as the columns'. `bounds` comes as zeros, and has one to spare at its end."""
    column_of, ends = pointer(columns), shifted(pointer(bounds), 1)
    for at in range(columns.size):
        ends[column_of[at] + 1] += 1
    for column in range(1, bounds.size - 1):
        ends[column] += ends[column - 1]
    for row in range(offsets.size - 1):
        for at in range(offsets[row], offsets[row + 1]):
            end = ends[column_of[at]]
            ends[column_of[at]], pointer(rows)[end] = end + 1, row
            prefetch(pointer(rows), end + _ENTRIES_AHEAD)
            if values.size:
                pointer(turned)[end] = pointer(values)[at]
                prefetch(pointer(turned), end + _ENTRIES_AHEAD)
