"""Selecting down columns without transposing them: each has its floor, and the rows are swept.

A second sweep would cost as much as the first, so the floors are guessed from a sample of the rows.
A column whose guess was wrong is copied whole.
"""

from __future__ import annotations

import math
from typing import Any

from .cpu_compile import kernel
from .cpu_select import count_reaching, floor_for_marks, list_reaching, nth_highest
from .cpu_simd import flipped, least, pointer, prefetch, shifted

ROWS_AT_ONCE = 8
_ROWS_AHEAD = 16
_ENTRIES_AHEAD = 32
_COLUMN_BITS = 20


@kernel
def guess_floors(
    first: Any,
    step: int,
    length: int,
    sample: Any,
    sample_step: int,
    width: int,
    sampled: int,
    probes: Any,
    flips: bool,
    floors: Any,
    rooms: Any,
) -> None:
    """Each column's floor, and room for the scores that should reach it.

    A row of `sample` holds `sampled` scores of one column, flipped.
    """
    offsets, starts, items, depths, marks = probes
    for column in range(width):
        seen, count = (
            shifted(pointer(sample), column * sample_step),
            offsets[column + 1] - offsets[column],
        )
        floor = flipped(least(seen[0]), count >= 0)  # the highest number
        if depths[column] and count:
            expected = depths[column] * sampled / length
            wanted = int(expected + 2.3 * math.sqrt(expected)) + 3
            floor = (
                nth_highest(seen, sampled, wanted, wanted // 32)
                if wanted < sampled
                else least(floor)
            )
        if marks.size:
            own, marked = (
                shifted(pointer(items), starts[column]),
                shifted(pointer(marks), starts[column]),
            )
            floor = floor_for_marks(
                shifted(pointer(first), column), step, own, marked, count, flips, floor
            )
        reaching = count_reaching(seen, sampled, floor, count < 0)
        floors[column] = floor
        rooms[column] = (
            min(int((reaching + 4 * math.sqrt(reaching) + 8) * length / sampled), length) + 1
        )


@kernel
def select_in_columns(
    first: Any,
    step: int,
    length: int,
    floors: Any,
    bounds: Any,
    needed: Any,
    flips: bool,
    scores: Any,
    items: Any,
    spans: Any,
    found: Any,
) -> bool:
    """List each column's scores that reach its floor, with their rows, within its `bounds`.

    `spans` gets where each list starts and ends. Gives up on a NaN, or on many wrong guesses.
    """
    width, cells, listed = floors.size, pointer(first), pointer(found)
    score_at, item_at, limits = pointer(scores), pointer(items), shifted(pointer(bounds), 1)
    starts, ends = pointer(spans), shifted(pointer(spans), width)
    for column in range(width):
        starts[column] = ends[column] = bounds[column]
    for top in range(0, length, ROWS_AT_ONCE):
        count, rows = 0, shifted(cells, top * step)
        for row in range(min(ROWS_AT_ONCE, length - top)):
            more = list_reaching(
                shifted(rows, row * step),
                width,
                pointer(floors),
                width > 0,
                flips,
                row << _COLUMN_BITS,
                shifted(listed, count),
                _ROWS_AHEAD * step,
            )
            if more < 0:
                return False
            prefetch(rows, (row + _ROWS_AHEAD) * step + width - 1)
            count += more
        for at in range(count):
            row, column = listed[at] >> _COLUMN_BITS, listed[at] & (2**_COLUMN_BITS - 1)
            end = ends[column]
            # The processor cannot follow this many lists by itself.
            prefetch(score_at, end + _ENTRIES_AHEAD)
            prefetch(item_at, end + _ENTRIES_AHEAD)
            score_at[end], item_at[end] = flipped(rows[row * step + column], flips), top + row
            ends[column] = min(end + 1, limits[column] - 1)
    spare = bounds[width]
    for column in range(width):
        if ends[column] == limits[column] - 1 or ends[column] - starts[column] < needed[column]:
            if ends[column] - starts[column] == length:
                continue
            if spare + length > scores.size:
                return False
            for row in range(length):
                score_at[spare + row] = flipped(cells[row * step + column], flips)
                item_at[spare + row] = row
            starts[column], ends[column] = spare, spare + length
            spare += length
    return True
