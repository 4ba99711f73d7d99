"""Kernels for two sources of scores: sparse vectors, and ids that are scored by their best item."""

from __future__ import annotations

import numpy as np

from .compile import kernel, rows_of
from .simd import pointer, shifted

# A sparse matrix's offsets, indices and values, as scipy holds them.
Compressed = tuple[np.ndarray, np.ndarray, np.ndarray]

_AS_THEY_STAND = np.empty(0, np.int32)


def add_postings(
    queries: Compressed,
    postings: Compressed,
    first_item: int,
    columns: np.ndarray | None,
    scores: np.ndarray,
) -> None:
    """Add the products of sparse queries and a range of the items to (queries, items) `scores`.

    `postings` lists each term's items, counted from `first_item`. Item i is added to
    `columns[i]`, or else to column i. Each score is summed in the order of the query's terms.
    """
    columns = _AS_THEY_STAND if columns is None else columns
    _add_postings(*queries, *postings, first_item, columns, scores)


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
    row, width = pointer(first), best.shape[1]
    for segment in range(sizes.size):
        kept = shifted(pointer(best), segment * width)
        for at in range(width):
            kept[at] = row[at]
        for _ in range(1, sizes[segment]):
            row = shifted(row, step)
            if lower_is_better:
                for at in range(width):
                    kept[at] = np.minimum(kept[at], row[at])
            else:
                for at in range(width):
                    kept[at] = np.maximum(kept[at], row[at])
        row = shifted(row, step)


@kernel
def _add_postings(
    query_offsets: np.ndarray,
    terms: np.ndarray,
    weights: np.ndarray,
    term_offsets: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    first_item: int,
    columns: np.ndarray,
    scores: np.ndarray,
) -> None:
    item_of, value_of = pointer(items), pointer(values)
    column_of = shifted(pointer(columns), first_item)
    for query in range(len(scores)):
        row = shifted(pointer(scores), query * scores.shape[1])
        cells = shifted(row, first_item)
        for entry in range(query_offsets[query], query_offsets[query + 1]):
            weight = weights[entry]
            start, stop = term_offsets[terms[entry]], term_offsets[terms[entry] + 1]
            if columns.size:
                for at in range(start, stop):
                    row[column_of[item_of[at]]] += weight * value_of[at]
            else:
                for at in range(start, stop):
                    cells[item_of[at]] += weight * value_of[at]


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
