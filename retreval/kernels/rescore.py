"""Re-scoring formulas in one pass, from a matrix in either layout to float64 in the same one."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from .compile import has_dense_rows, helper, kernel, rows_of
from .simd import pointer, shifted

# log 2 in two parts, of which the first times a whole number is exact.
_LOG_2_HEAD, _LOG_2_TAIL = 0.6931471803691238, 1.9082149292705877e-10
_TAYLOR = tuple(1 / math.factorial(power) for power in range(14))
# Added to a whole number n, it leaves the exponent field of 2^(n + 512) in the lowest bits.
_TO_EXPONENT = 1.5 * 2**52 + 1023 + 512


def less_both(scores: np.ndarray, row_means: np.ndarray, column_means: np.ndarray) -> np.ndarray:
    """2 × scores − row_means − column_means."""
    dense, is_turned = _with_dense_rows(scores)
    rescored = np.empty(dense.shape)
    _less_both(*rows_of(dense), is_turned, row_means, column_means, rescored)
    return rescored.T if is_turned else rescored


def exponential_sums(scores: np.ndarray, highest: np.ndarray, sharpness: float) -> np.ndarray:
    """For each row, the sum of exp((score − its highest) × sharpness)."""
    dense, is_turned = _with_dense_rows(scores)
    sums = np.zeros(len(scores))
    _exponential_sums(
        *rows_of(dense), is_turned, highest, sharpness, np.empty(2 * dense.shape[1]), sums
    )
    return sums


def weighted(
    scores: np.ndarray, highest: np.ndarray, shares: np.ndarray, sharpness: float
) -> np.ndarray:
    """Each finite score × exp((score − its column's highest) × sharpness) × its column's share."""
    dense, is_turned = _with_dense_rows(scores)
    rescored = np.empty(dense.shape)
    _weighted(
        *rows_of(dense), is_turned, highest, shares, sharpness, np.empty(dense.shape[1]), rescored
    )
    return rescored.T if is_turned else rescored


def _with_dense_rows(scores: np.ndarray) -> tuple[np.ndarray, bool]:
    """The scores or their transpose, whichever has dense rows, and whether it is the transpose."""
    # Decided by the strides alone, so that a block of one query sums in the order of a larger one.
    is_turned = abs(scores.strides[0]) < abs(scores.strides[1])
    dense = scores.T if is_turned else scores
    is_ready = dense.dtype in (np.float32, np.float64) and has_dense_rows(dense)
    return dense if is_ready else np.ascontiguousarray(dense, np.float64), is_turned


@partial(helper, fastmath={"contract"})
def _cubic(x: float, square: float, first: int) -> float:
    return (_TAYLOR[first] + _TAYLOR[first + 1] * x) + square * (
        _TAYLOR[first + 2] + _TAYLOR[first + 3] * x
    )


@partial(helper, fastmath={"contract"})
def _exponentiate(values: Any, count: int, powers: Any) -> None:
    """In place, within a rounding error, for values up to 300. The C library's is not vectorised.

    Short loops and short chains of products keep the processor from waiting for its own results.
    """
    for at in range(count):
        value = values[at] if values[at] > -750.0 else -750.0
        value = value if value < 300.0 else 300.0
        whole = np.rint(value * (1 / math.log(2)))
        values[at] = value - whole * _LOG_2_HEAD - whole * _LOG_2_TAIL
        bits = np.float64(whole + _TO_EXPONENT).view(np.int64) << 52
        powers[at] = np.int64(bits).view(np.float64)
    for at in range(count):
        rest = values[at]
        square = rest * rest
        fourth = square * square
        tail = _cubic(rest, square, 6) + fourth * _cubic(rest, square, 10)
        series = 1 + (rest + square * (_cubic(rest, square, 2) + fourth * tail))
        values[at] = series * powers[at] * 2.0**-512


@kernel
def _less_both(
    first: Any,
    step: int,
    rows: int,
    width: int,
    is_turned: bool,
    row_means: Any,
    column_means: Any,
    rescored: Any,
) -> None:
    for row in range(rows):
        scores, out = shifted(pointer(first), row * step), shifted(pointer(rescored), row * width)
        if is_turned:
            last_mean, each = column_means[row], pointer(row_means)
            for at in range(width):
                out[at] = 2 * np.float64(scores[at]) - each[at] - last_mean
        else:
            first_mean, each = row_means[row], pointer(column_means)
            for at in range(width):
                out[at] = 2 * np.float64(scores[at]) - first_mean - each[at]


@kernel
def _weighted(
    first: Any,
    step: int,
    rows: int,
    width: int,
    is_turned: bool,
    highest: Any,
    shares: Any,
    sharpness: float,
    scratch: Any,
    rescored: Any,
) -> None:
    tops, parts = pointer(highest), pointer(shares)
    for row in range(rows):
        scores, out = shifted(pointer(first), row * step), shifted(pointer(rescored), row * width)
        top, part = (tops[row], parts[row]) if is_turned else (0.0, 0.0)
        for at in range(width):
            out[at] = (scores[at] - (top if is_turned else tops[at])) * sharpness
        _exponentiate(out, width, pointer(scratch))
        for at in range(width):
            value = out[at] * (part if is_turned else parts[at]) * scores[at]
            out[at] = value if scores[at] > -np.inf else -np.inf


@kernel
def _exponential_sums(
    first: Any,
    step: int,
    rows: int,
    width: int,
    is_turned: bool,
    highest: Any,
    sharpness: float,
    scratch: Any,
    sums: Any,
) -> None:
    tops, totals, terms = pointer(highest), pointer(sums), pointer(scratch)
    for row in range(rows):
        scores = shifted(pointer(first), row * step)
        top = 0.0 if is_turned else tops[row]
        for at in range(width):
            terms[at] = (scores[at] - (tops[at] if is_turned else top)) * sharpness
        _exponentiate(terms, width, shifted(terms, width))
        if is_turned:
            for at in range(width):
                totals[at] += terms[at]
        else:
            totals[row] = _sum(terms, width)


@partial(helper, fastmath={"reassoc"})
def _sum(terms: Any, count: int) -> float:
    total = 0.0
    for at in range(count):
        total += terms[at]
    return total
