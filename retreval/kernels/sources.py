"""Kernels for two sources of scores: sparse vectors, and ids that are scored by their best item."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .compile import kernel, rows_of
from .simd import (
    LANES,
    above,
    choose,
    either,
    flipped,
    load,
    pointer,
    prefetch,
    shifted,
    store,
    unequal,
)

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_AS_THEY_STAND = np.empty(0, np.int32)
# So many of a list's first bytes are fetched while the list before it is added.
_BYTES_AHEAD, _CACHE_LINE = 2048, 64


class Postings:
    """A range of sparse items, inverted: for each term, the items that hold it and its values."""

    def __init__(self, items: csr_array, start: int, stop: int) -> None:
        self._items, self._start, self._stop = items, start, stop
        # (terms + 1,): where each term's list lies among the postings
        self._bounds = np.zeros(items.shape[1] + 1, np.int64)
        # (postings + 1, 2): an item, counted from `start`, and its value. Side by side, they
        # halve the places that are written to at once. Both arrays view the same bytes.
        self._values = np.empty((items.indptr[stop] - items.indptr[start] + 1, 2), items.dtype)
        self._numbers = self._values.view(f"int{8 * self._values.itemsize}")

    def fill(self, is_used: np.ndarray) -> None:
        """List the items of the terms in this mask."""
        items = self._items
        offsets = items.indptr[self._start : self._stop + 1].astype(np.int64)
        lists = (self._bounds, self._numbers, self._values)
        _invert(offsets, items.indices, items.data, is_used, self._bounds.copy(), *lists)

    def score(self, queries: csr_array, columns: np.ndarray | None, scores: np.ndarray) -> None:
        """Write these items' products into (queries, items) `scores`, in the order of the terms.

        With `columns`, item i goes to `columns[i]`, which must hold 0.
        """
        # In one type, so that a kernel is compiled only for each type of the values.
        terms = (queries.indptr.astype(np.int64), queries.indices.astype(np.int64), queries.data)
        lists = (self._bounds, self._numbers, self._values)
        columns = _AS_THEY_STAND if columns is None else columns
        _add_postings(*terms, *lists, self._start, self._stop, columns, scores)


def best_of_members(
    scores: np.ndarray, members: np.ndarray, owners: np.ndarray, count: int, lower_is_better: bool
) -> np.ndarray | None:
    """The best of each row's columns `members`, for each of `count` owners. None if one is NaN.

    `scores` has dense rows. `members` and `owners` are int32, and begin with one member of each
    owner, in order.
    """
    best = np.empty((len(scores), count), scores.dtype)
    first, step, _, _ = rows_of(scores)
    has_nan = _best_of_members(first, step, members, owners, lower_is_better, best)
    return None if has_nan else best


def best_of_row_segments(
    scores: np.ndarray, sizes: np.ndarray, lower_is_better: bool
) -> np.ndarray:
    """Column by column, the best of each segment of `sizes` dense rows. NaN wins."""
    best = np.empty((sizes.size, scores.shape[1]), scores.dtype)
    first, step, _, _ = rows_of(scores)
    _best_of_row_segments(first, step, sizes, lower_is_better, best)
    return best


@kernel
def count_clear_cells(
    tile: np.ndarray,
    first_row: int,
    lows: np.ndarray,
    highs: np.ndarray,
    higher: np.ndarray,
    near: np.ndarray,
) -> tuple[int, int]:
    """Count the cells of an (items, queries) tile above each probe, and list those near to one.

    `lows`, `highs` and `higher` are (slots, queries), with a query's probes in its column. A row
    of `near` gets a cell's slot, query and item. It starts at `first_row`, and stops before `near`
    could overflow. Returns the next row, and how many cells it has listed.
    """
    (slots, queries), listed = lows.shape, 0
    for row in range(first_row, len(tile)):
        if listed + slots * queries > len(near):
            return row, listed
        cells = shifted(pointer(tile), row * queries)
        for slot in range(slots):
            low = shifted(pointer(lows), slot * queries)
            high = shifted(pointer(highs), slot * queries)
            counts = shifted(pointer(higher), slot * queries)
            are_clear = True
            for query in range(queries):
                is_higher = cells[query] > high[query]
                counts[query] += is_higher
                are_clear &= is_higher | (cells[query] < low[query])
            if are_clear:
                continue
            for query in range(queries):
                if not (cells[query] > high[query]) | (cells[query] < low[query]):
                    near[listed, 0], near[listed, 1], near[listed, 2] = slot, query, row
                    listed += 1
    return len(tile), listed


@kernel
def _best_of_row_segments(
    first: np.ndarray, step: int, sizes: np.ndarray, lower_is_better: bool, best: np.ndarray
) -> None:
    rows, width = pointer(first), best.shape[1]
    for segment in range(sizes.size):
        kept, size = shifted(pointer(best), segment * width), sizes[segment]
        upcoming = shifted(rows, size * step)
        for at in range(0, width - LANES + 1, LANES):
            highest = flipped(load(rows, at), lower_is_better)
            prefetch(upcoming, at)
            for row in range(1, size):
                scores = flipped(load(rows, row * step + at), lower_is_better)
                prefetch(upcoming, row * step + at)
                wins = either(above(scores, highest), unequal(scores, scores))
                highest = choose(wins, scores, highest)
            store(kept, at, flipped(highest, lower_is_better))
        for at in range(width - width % LANES, width):
            kept[at] = rows[at]
            for row in range(1, size):
                score = rows[row * step + at]
                kept[at] = (
                    np.minimum(kept[at], score) if lower_is_better else np.maximum(kept[at], score)
                )
        rows = upcoming


@kernel
def _invert(
    offsets: np.ndarray,
    terms: np.ndarray,
    weights: np.ndarray,
    is_used: np.ndarray,
    ends: np.ndarray,
    bounds: np.ndarray,
    numbers: np.ndarray,
    values: np.ndarray,
) -> None:
    """`ends` is scratch for each term, and holds 0."""
    term_of, weight_of, end_of = pointer(terms), pointer(weights), pointer(ends)
    number_at, value_at, step_of = pointer(numbers), pointer(values), pointer(is_used)
    for entry in range(offsets[0], offsets[-1]):
        end_of[term_of[entry]] += 1
    # The terms that are not used all overwrite the spare last posting, which spares a branch.
    for term in range(is_used.size):
        bounds[term + 1] = bounds[term] + ends[term] * is_used[term]
        ends[term] = bounds[term] if is_used[term] else len(values) - 1
    for item in range(offsets.size - 1):
        for entry in range(offsets[item], offsets[item + 1]):
            term = term_of[entry]
            at = end_of[term]
            end_of[term] = at + step_of[term]
            number_at[2 * at], value_at[2 * at + 1] = item, weight_of[entry]


@kernel
def _add_postings(
    query_offsets: np.ndarray,
    terms: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
    numbers: np.ndarray,
    values: np.ndarray,
    first_item: int,
    end_item: int,
    columns: np.ndarray,
    scores: np.ndarray,
) -> None:
    number_at, value_at = pointer(numbers), pointer(values)
    column_of, line = shifted(pointer(columns), first_item), _CACHE_LINE // values.itemsize
    for query in range(len(scores)):
        row = shifted(pointer(scores), query * scores.shape[1])
        cells = shifted(row, first_item)
        for item in range(0 if columns.size else end_item - first_item):
            cells[item] = 0
        for entry in range(query_offsets[query], query_offsets[query + 1]):
            upcoming = terms[min(entry + 1, terms.size - 1)]
            start, stop = 2 * bounds[upcoming], 2 * bounds[upcoming + 1]
            for at in range(start, min(stop, start + _BYTES_AHEAD // values.itemsize), line):
                prefetch(value_at, at)
            weight, start, stop = weights[entry], bounds[terms[entry]], bounds[terms[entry] + 1]
            if columns.size:
                for at in range(start, stop):
                    row[column_of[number_at[2 * at]]] += weight * value_at[2 * at + 1]
            else:
                for at in range(start, stop):
                    cells[number_at[2 * at]] += weight * value_at[2 * at + 1]


@kernel
def _best_of_members(
    first: np.ndarray,
    step: int,
    members: np.ndarray,
    owners: np.ndarray,
    lower_is_better: bool,
    best: np.ndarray,
) -> bool:
    member_of, owner_of, count = pointer(members), pointer(owners), best.shape[1]
    has_nan = False
    for query in range(len(best)):
        row, kept = shifted(pointer(first), query * step), shifted(pointer(best), query * count)
        for at in range(count):
            kept[at] = row[member_of[at]]
            has_nan |= kept[at] != kept[at]
        for at in range(count, members.size):
            score, owner = row[member_of[at]], owner_of[at]
            kept[owner] = min(kept[owner], score) if lower_is_better else max(kept[owner], score)
            has_nan |= score != score
    return has_nan
