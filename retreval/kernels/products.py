"""Exact scores of pairs of vectors, and counting a tile of their product against its probes.

A tile's scores are within a tolerance of the exact ones. Those that are so near to a probe's that
their order is in doubt are computed again, exactly.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .compile import helper, kernel, rows_of
from .simd import (
    LANES,
    Vector,
    above,
    bits,
    like,
    load,
    lowest_bit,
    pointer,
    shifted,
    splat,
    store,
    tally,
    total,
)

_DOT, _COSINE, _EUCLIDEAN = range(3)
_FORMULAS = {"dot": _DOT, "hamming": _EUCLIDEAN, "cosine": _COSINE, "euclidean": _EUCLIDEAN}
_ALL_LANES = 2**LANES - 1
_WIDE = ir.VectorType(ir.DoubleType(), LANES)


def exact_scores(
    similarity: str, left: np.ndarray, right: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """The score of each pair of a row of `left` and a row of `right`, which have dense rows."""
    scores = np.empty(rows.size, left.dtype)
    rows, columns = (np.ascontiguousarray(side, np.int64) for side in (rows, columns))
    _exact_scores(_pairing(similarity, left, right), rows, columns, scores)
    return scores


def count_tile(
    similarity: str,
    tile: np.ndarray,
    vectors: tuple[np.ndarray, np.ndarray],
    first_item: int,
    probes: tuple[np.ndarray, np.ndarray, np.ndarray],
    tolerance: float,
    counts: np.ndarray,
) -> bool:
    """Add to each probe's `counts` the higher scores, the equal ones, and the equal earlier ones.

    `tile` is (queries, items), with dense rows or dense columns, which −inf pads to whole vectors.
    `vectors` are those of its queries and items. `probes` are bounds, items and exact scores, and
    `counts` is (probes, 3). Returns False if the tile holds NaN.
    """
    pairing = _pairing(similarity, *vectors)
    if tile.strides[0] > tile.strides[1]:
        return _count_rows(*rows_of(tile), pairing, first_item, probes, tolerance, counts)
    edges, lanes = np.empty(2 * LANES, tile.dtype), np.empty(LANES, np.int32)
    return _count_columns(
        *rows_of(tile.T), pairing, first_item, probes, tolerance, counts, edges, lanes
    )


def _pairing(similarity: str, left: np.ndarray, right: np.ndarray) -> tuple[Any, ...]:
    """Two sets of vectors as `_exact` takes them."""
    left_first, left_step, _, dimensions = rows_of(left)
    right_first, right_step, _, _ = rows_of(right)
    return _FORMULAS[similarity], left_first, left_step, right_first, right_step, dimensions


@intrinsic
def _widened(_: Any, vector: Any) -> Any:
    """A vector of floats, as float64."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return args[0] if vector.dtype == types.float64 else builder.fpext(args[0], _WIDE)

    return Vector(types.float64)(vector), build


@intrinsic
def _difference(_: Any, left: Any, right: Any) -> Any:
    return left(left, left), lambda _, builder, __, args: builder.fsub(*args)


@intrinsic
def _add_products(_: Any, sums: Any, left: Any, right: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(args[0], builder.fmul(args[1], args[2]))

    return sums(sums, sums, sums), build


@intrinsic
def _lane_sum(_: Any, sums: Any) -> Any:
    """The sum of a vector's lanes, in a fixed order."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        index = ir.IntType(32)
        lanes = [builder.extract_element(args[0], index(lane)) for lane in range(LANES)]
        while (half := len(lanes) // 2) > 0:
            lanes = [builder.fadd(lanes[lane], lanes[lane + half]) for lane in range(half)]
        return lanes[0]

    return types.float64(sums), build


@helper
def _exact(pairing: Any, row: int, column: int) -> Any:
    """One pair's score: summed in float64 in a fixed order, and rounded to the vectors' type."""
    formula, left_first, left_step, right_first, right_step, dimensions = pairing
    left = shifted(pointer(left_first), row * left_step)
    right = shifted(pointer(right_first), column * right_step)
    products = left_squares = right_squares = splat(0.0)
    whole = dimensions - dimensions % LANES
    for at in range(0, whole, LANES):
        lefts, rights = _widened(load(left, at)), _widened(load(right, at))
        if formula == _EUCLIDEAN:
            lefts = rights = _difference(lefts, rights)
        products = _add_products(products, lefts, rights)
        if formula == _COSINE:
            left_squares = _add_products(left_squares, lefts, lefts)
            right_squares = _add_products(right_squares, rights, rights)
    score = _lane_sum(products)
    left_square, right_square = _lane_sum(left_squares), _lane_sum(right_squares)
    for at in range(whole, dimensions):
        left_value, right_value = np.float64(left[at]), np.float64(right[at])
        if formula == _EUCLIDEAN:
            left_value = right_value = left_value - right_value
        score += left_value * right_value
        left_square += left_value * left_value
        right_square += right_value * right_value
    if formula == _COSINE:
        score /= np.sqrt(left_square) * np.sqrt(right_square)
    return like(0.0 - score if formula == _EUCLIDEAN else score, left[0])


@kernel
def _exact_scores(pairing: Any, rows: Any, columns: Any, scores: Any) -> None:
    for pair in range(rows.size):
        scores[pair] = _exact(pairing, rows[pair], columns[pair])


@helper
def _count_one(score: Any, item: int, probe: int, probes: Any, counts: Any) -> bool:
    """Count an exact score against a probe. Returns False if it is NaN."""
    _, items, scores = probes
    is_equal = score == scores[probe]
    counts[probe, 0] += score > scores[probe]
    counts[probe, 1] += is_equal
    counts[probe, 2] += is_equal & (item < items[probe])
    return score == score


@kernel
def _count_rows(
    first: Any,
    step: int,
    queries: int,
    width: int,
    pairing: Any,
    first_item: int,
    probes: Any,
    tolerance: float,
    counts: Any,
) -> bool:
    """Each row is a query, and each lane an item."""
    bounds, _, scores = probes
    for query in range(queries):
        row = shifted(pointer(first), query * step)
        for probe in range(bounds[query], bounds[query + 1]):
            low = splat(like(scores[probe] - tolerance, row[0]))
            high = splat(like(scores[probe] + tolerance, row[0]))
            higher = splat(np.int32(0))
            for at in range(0, width, LANES):
                cells = load(row, at)
                is_higher = above(cells, high)
                higher = tally(higher, is_higher)
                near = (bits(is_higher) | bits(above(low, cells))) ^ _ALL_LANES
                while near:
                    column = at + lowest_bit(near)
                    near &= near - 1
                    if column >= width:  # the padding is near only to a probe that is NaN
                        return False
                    score = _exact(pairing, query, column) if tolerance else row[column]
                    if not _count_one(score, first_item + column, probe, probes, counts):
                        return False
            counts[probe, 0] += total(higher)
    return True


@kernel
def _count_columns(
    first: Any,
    step: int,
    height: int,
    queries: int,
    pairing: Any,
    first_item: int,
    probes: Any,
    tolerance: float,
    counts: Any,
    edges: Any,
    lanes: Any,
) -> bool:
    """Each lane is a query, and each row an item. A pass takes one probe of each lane."""
    bounds, _, scores = probes
    for left in range(0, queries, LANES):
        cells_at, passes = shifted(pointer(first), left), 0
        for query in range(left, min(left + LANES, queries)):
            passes = max(passes, bounds[query + 1] - bounds[query])
        for slot in range(passes):
            used = 0
            for lane in range(min(LANES, queries - left)):
                probe = bounds[left + lane] + slot
                if probe < bounds[left + lane + 1]:
                    edges[lane] = scores[probe] - tolerance
                    edges[LANES + lane] = scores[probe] + tolerance
                    used |= 1 << lane
            low, high = load(pointer(edges), 0), load(pointer(edges), LANES)
            higher = splat(np.int32(0))
            for row in range(height):
                cells = load(cells_at, row * step)
                is_higher = above(cells, high)
                higher = tally(higher, is_higher)
                near = used & ~(bits(is_higher) | bits(above(low, cells)))
                while near:
                    lane = lowest_bit(near)
                    near &= near - 1
                    query = left + lane
                    score = (
                        _exact(pairing, query, row) if tolerance else cells_at[row * step + lane]
                    )
                    if not _count_one(
                        score, first_item + row, bounds[query] + slot, probes, counts
                    ):
                        return False
            store(pointer(lanes), 0, higher)
            for lane in range(LANES):
                if used >> lane & 1:
                    counts[bounds[left + lane] + slot, 0] += lanes[lane]
    return True
