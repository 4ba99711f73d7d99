"""The reductions of a ranking, each in one pass. `ranking/reductions.py` says what they mean.

An entry's grade is `grades[order[entry]]`, or 1 if `grades` is empty. Entries of a grade below
`lowest` are passed over.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from .compile import helper, kernel, summing_kernel
from .simd import pointer, prefetch, shifted

ONE, GRADE, EXPONENTIAL, HITS, GRADES_SO_FAR = range(5)

_LOG_2 = math.log(2)


@helper
def _end_within(values: Any, start: int, stop: int, limit: float) -> int:
    """The end of the entries whose value, which ascends, is at most `limit`."""
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = (middle + 1, stop) if values[middle] <= limit else (start, middle)
    return start


@helper
def _tied_stretch(sizes: Any, begin: int, end: int) -> tuple[int, int]:
    """The first tied entry, and the one after the last. Both are `end` if none is tied."""
    count = np.int32(end - begin)
    first, past, from_begin = count, np.int32(0), shifted(sizes, begin)
    for at in range(count):  # in 32 bits, for twice the lanes
        is_tied = from_begin[at] > 1
        first = min(first, np.int32(at) if is_tied else count)
        past = max(past, np.int32(at + 1) if is_tied else np.int32(0))
    return begin + int(first), begin + int(max(first, past))


@helper
def _exponential_gain(grade: float) -> float:
    return math.expm1(grade * _LOG_2) if grade < 1 else 2.0**grade - 1


@partial(helper, fastmath=False)  # it would inherit the right to reorder, and lose the remainders
def _sum_between(totals: Any, column: int, start: int, stop: int) -> float:
    """The sum over a range of ranks, from a table of `Terms.totals_by_rank`."""
    low, high = 4 * start + column, 4 * stop + column
    return (totals[high] - totals[low]) + (totals[high + 1] - totals[low + 1])


@helper
def _mean_sum_of_hits(
    begin: int, at: int, end: int, starts: Any, sizes: Any, weights: Any, totals: Any, past: int
) -> float:
    """From `at` to `end`, the sum of each weight times the hits since `begin`. All are hits."""
    total = 0.0
    while at < end:
        size = sizes[at]
        if size <= 1:
            total += weights[min(np.uint32(starts[at]), past - 1)] * (at - begin + 1)
            at += 1
            continue
        first = at
        while at < end and starts[at] == starts[first]:
            at += 1
        start, stop = (
            min(np.uint32(starts[first]), past),
            min(np.uint32(starts[first] + size), past),
        )
        weight = _sum_between(totals, 0, start, stop)
        steps = _sum_between(totals, 2, start, stop) - start * weight
        hits, before = at - first, first - begin
        total += hits * ((before + 1) * weight + (hits - 1) * steps / (size - 1.0)) / size
    return total


@summing_kernel
def sum_entries(
    offsets: Any,
    ranks: Any,
    order: Any,
    grades: Any,
    lowest: float,
    tie_starts: Any,
    tie_sizes: Any,
    weights: Any,
    totals: Any,
    last: Any,
    factor: int,
    only: float,
    sums: Any,
) -> None:
    """Write each query's sum. Ties are averaged unless `tie_sizes` is empty.

    `only` is 0 for entries of any grade. The entries before a query's first tied one, and after its
    last, take the plain loops.
    """
    weight_of, total_of = pointer(weights), pointer(totals)
    rank_of, start_of, size_of = pointer(ranks), pointer(tie_starts), pointer(tie_sizes)
    grade_of, position = pointer(grades), pointer(order)
    # Ranks are checked against it, since they make no sense if another thread wrote the scores.
    deepest = np.uint32(weights.size - 1)
    is_graded, takes_all = grades.size > 0, lowest == 0 and only == 0
    for query in range(sums.size):
        begin, limit = offsets[query], last[min(query, last.size - 1)]
        end = _end_within(start_of if tie_sizes.size else rank_of, begin, offsets[query + 1], limit)
        first_tied, past_tied = _tied_stretch(size_of, begin, end) if tie_sizes.size else (end, end)
        past = np.uint32(min(limit, deepest) + 1)  # the first rank that is not summed
        if is_graded and query + 1 < sums.size:
            # The next query's grades lie elsewhere, and are read out of order.
            for at in range(offsets[query + 1], offsets[query + 2], 4):
                prefetch(grade_of, position[at])

        total = running = 0.0
        for stretch in range(3):
            has_tie = stretch == 1
            low = (begin, first_tied, past_tied)[stretch]
            high = (first_tied, past_tied, end)[stretch]
            if not has_tie and not is_graded and factor != EXPONENTIAL:
                step = 1.0 if factor >= HITS else 0.0
                for at in range(low, high if lowest <= 1 and only in (0.0, 1.0) else low):
                    total += weight_of[min(np.uint32(rank_of[at]), deepest)] * (
                        1 + step * (at - begin)
                    )
            elif not has_tie and factor == GRADE and takes_all:
                for at in range(low, high):
                    total += (
                        weight_of[min(np.uint32(rank_of[at]), deepest)] * grade_of[position[at]]
                    )
            elif not has_tie and factor == GRADES_SO_FAR and lowest == 0 and only != 0:
                for at in range(low, high):
                    running += grade_of[position[at]]
                    if grade_of[position[at]] == only:
                        total += weight_of[min(np.uint32(rank_of[at]), deepest)] * running
            elif has_tie and factor <= GRADE and takes_all:
                # No branch on an entry's tie, which in float16 is as likely as not.
                reads_grades = is_graded and factor == GRADE
                for at in range(low, high):
                    start = min(np.uint32(start_of[at]), past)
                    stop = min(np.uint32(start_of[at] + size_of[at]), past)
                    weight = _sum_between(total_of, 0, start, stop) / size_of[at]
                    total += weight * grade_of[position[at]] if reads_grades else weight
            elif factor >= HITS and not is_graded and takes_all:
                total += _mean_sum_of_hits(
                    begin, low, high, start_of, size_of, weight_of, total_of, past
                )
            else:
                # Of the last tie group met: where its entries end, the credit before it and within
                # it, its mean weight, and the weight of each unit of credit that others in it have.
                group_end, before, within, mean, per_other = begin, 0.0, 0.0, 0.0, 0.0
                reads_grades = factor in (GRADE, GRADES_SO_FAR)
                running = running if is_graded else float(low - begin)
                for at in range(low, high):
                    grade = grade_of[position[at]] if is_graded else 1.0
                    if grade < lowest:
                        continue
                    term = grade if reads_grades else 1.0
                    running += term
                    if only != 0 and grade != only:
                        continue
                    if factor == EXPONENTIAL:
                        term = _exponential_gain(grade)
                    if not has_tie or size_of[at] <= 1:
                        weight = weight_of[min(np.uint32(rank_of[at]), deepest)]
                        total += weight * (running if factor >= HITS else term)
                        continue
                    if at >= group_end:
                        size, first = size_of[at], at
                        start = min(np.uint32(start_of[at]), past)
                        stop = min(np.uint32(start_of[at] + size), past)
                        weight = _sum_between(total_of, 0, start, stop)
                        steps = _sum_between(total_of, 2, start, stop) - start * weight
                        mean, per_other = weight / size, steps / (size * (size - 1.0))
                        while first > begin and start_of[first - 1] == start_of[at]:
                            first -= 1
                        group_end, before, within = first, running, 0.0
                        while group_end < end and start_of[group_end] == start_of[at]:
                            other = grade_of[position[group_end]] if is_graded else 1.0
                            credit = 0.0 if other < lowest else other if reads_grades else 1.0
                            within += credit
                            before -= credit if group_end <= at else 0.0
                            group_end += 1
                    if factor >= HITS:
                        total += (before + term) * mean + (within - term) * per_other
                    else:
                        total += term * mean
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
    ends: Any,
) -> None:
    """Write the rank of each query's first or last entry, or `least` if that is more."""
    for query in range(ends.size):
        begin, size = offsets[query], offsets[query + 1] - offsets[query]
        ends[query] = least[min(query, least.size - 1)]
        for step in range(size):
            at = begin + (size - 1 - step if is_last else step)
            if is_last and pointer(ranks)[at] <= ends[query]:
                break
            if (pointer(grades)[pointer(order)[at]] if grades.size else 1.0) >= lowest:
                ends[query] = max(ends[query], pointer(ranks)[at])
                break


@kernel
def end_groups(
    offsets: Any,
    order: Any,
    grades: Any,
    lowest: float,
    tie_starts: Any,
    tie_sizes: Any,
    is_last: bool,
    groups: Any,
) -> None:
    """Write the start, size and count of each query's first or last group into (3, queries)."""
    for query in range(offsets.size - 1):
        begin, entries = offsets[query], offsets[query + 1] - offsets[query]
        start = size = count = 0
        for step in range(entries):
            at = begin + (entries - 1 - step if is_last else step)
            if count and pointer(tie_starts)[at] != start:
                break
            if (pointer(grades)[pointer(order)[at]] if grades.size else 1.0) >= lowest:
                start, size = pointer(tie_starts)[at], pointer(tie_sizes)[at]
                count += 1
        groups[0, query], groups[1, query], groups[2, query] = start, size, count


@kernel
def count_tied(offsets: Any, tie_start: Any, tie_size: Any, last: Any, counts: Any) -> None:
    """Write how many entries' groups start by rank `last`, and how many of those are tied."""
    within = tied = 0
    for query in range(offsets.size - 1):
        limit = np.int32(min(last[min(query, last.size - 1)], 2**31 - 1))
        for at in range(offsets[query], offsets[query + 1]):
            is_within = pointer(tie_start)[at] <= limit
            within += is_within
            tied += is_within & (pointer(tie_size)[at] > 1)
    counts[0], counts[1] = within, tied
