"""The reductions of a ranking, each in one pass. `ranking/reductions.py` says what they mean.

An entry's grade is `grades[order[entry]]`, or 1 if `grades` is empty.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .compile import kernel, summing_kernel
from .simd import pointer, prefetch

ONE, GRADE, EXPONENTIAL, HITS, GRADES_SO_FAR = range(5)

_LOG_2 = math.log(2)


@summing_kernel
def sum_entries(
    offsets: Any,
    ranks: Any,
    order: Any,
    grades: Any,
    lowest: float,
    weights: Any,
    last: Any,
    factor: int,
    only: float,
    sums: Any,
) -> None:
    """`only` is 0 for entries of any grade."""
    weight_of, rank_of, grade_of, position = (
        pointer(weights),
        pointer(ranks),
        pointer(grades),
        pointer(order),
    )
    # Checked, since ranks make no sense if another thread wrote the scores.
    deepest, is_graded = np.uint32(weights.size - 1), grades.size > 0
    for query in range(sums.size):
        start, limit = offsets[query], last[min(query, last.size - 1)]
        stop, beyond = start, offsets[query + 1]
        while stop < beyond:
            middle = (stop + beyond) >> 1
            stop, beyond = (middle + 1, beyond) if rank_of[middle] <= limit else (stop, middle)
        total = running = 0.0
        if is_graded and query + 1 < sums.size:
            # The next query's grades lie elsewhere, and are read out of order.
            for at in range(offsets[query + 1], offsets[query + 2], 4):
                prefetch(grade_of, position[at])
        if not is_graded and factor != EXPONENTIAL:
            step = 1.0 if factor >= HITS else 0.0
            for at in range(start, stop if lowest <= 1 and only in (0.0, 1.0) else start):
                total += weight_of[min(np.uint32(rank_of[at]), deepest)] * (1 + step * (at - start))
        elif factor == GRADE and lowest == 0 and only == 0:
            for at in range(start, stop):
                total += weight_of[min(np.uint32(rank_of[at]), deepest)] * grade_of[position[at]]
        elif factor == GRADES_SO_FAR and lowest == 0 and only != 0:
            for at in range(start, stop):
                running += grade_of[position[at]]
                if grade_of[position[at]] == only:
                    total += weight_of[min(np.uint32(rank_of[at]), deepest)] * running
        else:
            for at in range(start, stop):
                grade = grade_of[position[at]] if is_graded else 1.0
                if grade < lowest:
                    continue
                term = grade if factor in (GRADE, GRADES_SO_FAR) else 1.0
                running += term
                if only == 0 or grade == only:
                    if factor == EXPONENTIAL:
                        term = math.expm1(grade * _LOG_2) if grade < 1 else 2.0**grade - 1
                    weight = weight_of[min(np.uint32(rank_of[at]), deepest)]
                    total += weight * (running if factor >= HITS else term)
        sums[query] = total


@kernel
def end_ranks(
    offsets: Any,
    ranks: Any,
    order: Any,
    grades: Any,
    lowest: float,
    is_last: bool,
    least: Any,
    found: Any,
) -> None:
    for query in range(found.size):
        start, size = offsets[query], offsets[query + 1] - offsets[query]
        found[query] = least[min(query, least.size - 1)]
        for step in range(size):
            at = start + (size - 1 - step if is_last else step)
            if is_last and pointer(ranks)[at] <= found[query]:
                break
            if (pointer(grades)[pointer(order)[at]] if grades.size else 1.0) >= lowest:
                found[query] = max(found[query], pointer(ranks)[at])
                break


@kernel
def count_tied(offsets: Any, tie_start: Any, tie_size: Any, last: Any, counts: Any) -> None:
    within = tied = 0
    for query in range(offsets.size - 1):
        limit = np.int32(min(last[min(query, last.size - 1)], 2**31 - 1))
        for at in range(offsets[query], offsets[query + 1]):
            is_within = pointer(tie_start)[at] <= limit
            within += is_within
            tied += is_within & (pointer(tie_size)[at] > 1)
    counts[0], counts[1] = within, tied
