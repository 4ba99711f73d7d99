"""The library's ranker on a GPU, where each operation is a launch and each look at a value a wait.

It takes one of three ways, all on the scores as they are:

- To a small depth, it selects each query's best scores, and finds the probes among those.
- For a few probes, it counts the scores that are higher.
- Otherwise it sorts whole rows.

A block is waited for once at most, unless a tie reaches past the selected scores, or one is NaN.
Those queries are then done again.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..backends import Array, Backend
from ..backends.arrays import is_float, type_name
from ..backends.csr import bounds_of
from .contract import BEST, EVERY, NaNScore, Probes, Ranks, refuse_nan

# Selecting deeper than this share of a row saves little beside sorting it.
_DEEPEST_SELECTED_SHARE = 0.25
# Selected beyond the depth, so that a tie group at the depth is nearly always there whole.
_LEAST_SPARE = 8
# Counting takes a few passes over the scores for each probe, and sorting a few dozen in all.
MOST_COUNTED = 5


class _Padded(NamedTuple):
    """Some probes of each query, in arrays of shape (queries, the most that one has)."""

    counts: np.ndarray  # (queries,): how many of a row's places are filled; they come first
    positions: Array  # each probe's position in `Probes.items`
    items: Array  # int64
    is_filled: Array


def rank_on_device(backend: Backend, scores: Array, probes: Probes, lower_is_better: bool) -> Ranks:
    """Rank the probes in a (queries, items) array that is on the backend."""
    scores, length = sortable(backend, scores), scores.shape[1]
    if not probes.size:
        _, nan_tails = backend.comparable(scores, lower_is_better=False)
        return Ranks.empty(backend, len(probes))._replace(nan_tails=nan_tails)
    kept = survivor_count(probes.deepest)
    if probes.has_fixed_depth and kept <= _DEEPEST_SELECTED_SHARE * length:
        return _rank_best(backend, scores, probes, kept, lower_is_better)
    if probes.longest <= MOST_COUNTED:
        values, nan_tails = backend.comparable(scores, lower_is_better)
        return _count(backend, values, _padded(probes), nan_tails)
    if probes.marks is not None and not probes.deepest:
        values, nan_tails = backend.comparable(scores, lower_is_better)
        if (wanted := _few_wanted(backend, values, probes)) is not None:
            return _count(backend, values, wanted, nan_tails)
        del values
    return _rank_whole(backend, scores, probes, lower_is_better)


def sortable(backend: Backend, scores: Array) -> Array:
    """The scores in a type that every library can sort and gather, in the same order."""
    if type_name(scores).startswith(("uint", "bool")):
        return backend.order_keys(scores)[0]
    return scores


def survivor_count(depth: int) -> int:
    """How many of each query's best scores to select, to rank to this depth."""
    return depth + max(_LEAST_SPARE, depth // 4)


def _rank_best(
    backend: Backend, scores: Array, probes: Probes, kept: int, lower_is_better: bool
) -> Ranks:
    length = scores.shape[1]
    best, items = backend.top_k(scores, kept, lower_is_better)
    ranks, unsure = rank_survivors(backend, best, items, probes, length)
    if not unsure.size:
        return ranks
    rows = backend.xp.take(scores, backend.asarray(unsure), axis=0)
    again = rank_on_device(
        backend, rows, replace(probes.take(unsure), depths=None), lower_is_better
    )
    try:
        refuse_nan(None if again.nan_tails is None else backend.to_numpy(again.nan_tails), length)
    except NaNScore as nan:
        raise NaNScore(unsure[nan.query], nan.item) from None
    return ranks.replacing(backend, unsure, again)


def rank_survivors(
    backend: Backend,
    scores: Array,
    items: Array,
    probes: Probes,
    length: int,
    is_unsure: Array | None = None,
) -> tuple[Ranks, np.ndarray]:
    """The ranks of the probes among each query's best scores, for one wait.

    `scores` and `items` have the shape (queries, at least `probes.deepest`), as `Backend.top_k`
    gives them. Also returns the queries whose ranks are void, and must be found another way: those
    with a NaN, those with a tie from within the depth to the last survivor, and those that
    `is_unsure` marks.
    """
    xp, take, flat = backend.xp, backend.take, backend.flat
    keys = backend.exact(scores)
    cells, positions = probes.cells(length)
    survivor_cells = flat(items + probes.row_starts(length)[:, None])
    entries = backend.search(cells, survivor_cells)
    is_probe = xp.reshape(take(cells, entries) == survivor_cells, scores.shape)
    positions = take(positions, entries)
    width = scores.shape[1]
    everywhere = xp.broadcast_to(backend.constant(True, "bool"), scores.shape)
    # The last survivor's tie group may be cut off, so it is left out.
    is_whole = everywhere if width == length else keys != keys[:, -1:]
    is_wanted = is_probe & is_whole
    is_counted = everywhere
    if probes.is_ignored is not None:
        is_counted = ~(is_probe & xp.reshape(take(probes.is_ignored, positions), scores.shape))
        is_wanted = is_wanted & is_counted
    is_tied = (keys[:, 1:] == keys[:, :-1]) & (is_wanted[:, 1:] | is_wanted[:, :-1])

    flags = [] if is_unsure is None else [is_unsure]
    if is_float(scores):
        flags.append(xp.isnan(scores[:, 0]))
    counts, has_ties, reaches_depth, *flags = backend.download(
        [
            backend.count_in_rows(is_wanted),
            xp.any(is_tied, axis=1),
            is_whole[:, min(max(probes.deepest, 1), width) - 1],
            *flags,
        ]
    )
    unsure = np.flatnonzero(np.any([reaches_depth == 0, *flags], axis=0))
    bounds = bounds_of(counts.astype(np.int64))

    if has_ties.any():
        groups = backend.run_numbers(keys)
        # The selection gave each tie group in any order, but the lower item ranks first.
        order_keys = backend.cast(xp.reshape(groups, scores.shape), "int64") * length + items
        order = xp.argsort(order_keys, axis=1)
        is_wanted = backend.gather(is_wanted, order)
        positions = flat(backend.gather(xp.reshape(positions, scores.shape), order))
        if probes.is_ignored is not None:
            is_counted = backend.gather(is_counted, order)
    wanted = backend.positions(flat(is_wanted), int(bounds[-1]))
    places = flat(backend.running_count_in_rows(is_counted))
    tie_start = rank = take(places, wanted)
    if has_ties.any():
        runs = backend.runs_of(groups, wanted)
        first, stop = runs[0, :], runs[1, :]
        places_before = places - backend.cast(flat(is_counted), "int32")
        before = take(places_before, first)
        tie_start, tie_size = before + 1, take(places, stop - 1) - before
    else:
        tie_size = backend.full(rank.shape[0], 1, "int32")
    ranks = Ranks(
        offsets=backend.asarray(bounds),
        order=take(positions, wanted),
        rank=rank,
        tie_start=tie_start,
        tie_size=tie_size,
        has_ties=bool(has_ties.any()),
        has_ignored=probes.is_ignored is None,
    )
    return ranks, unsure


def _padded(probes: Probes) -> _Padded:
    """All the probes."""

    def pad() -> _Padded:
        backend, counts = probes.backend, np.diff(probes.bounds)
        places = backend.arange(probes.longest)
        is_filled = places < backend.asarray(counts[:, None])
        positions = backend.mask(probes.starts[:, None] + places, is_filled)
        items = backend.cast(_take_each(backend, probes.items, positions), "int64")
        return _Padded(counts, backend.cast(positions, "int32"), items, is_filled)

    return probes.layout("padded", pad)


def _few_wanted(backend: Backend, values: Array, probes: Probes) -> _Padded | None:
    """The probes that the marks ask for, unless a query has too many to count. It waits once."""
    xp, padded = backend.xp, _padded(probes)
    probe_scores = backend.gather(values, padded.items)
    marks = backend.mask(_take_each(backend, probes.marks, padded.positions), padded.is_filled)
    is_best, is_every = (marks & BEST) > 0, (marks & EVERY) > 0
    lowest, highest = (
        xp.min(probe_scores, axis=1, keepdims=True),
        xp.max(probe_scores, axis=1, keepdims=True),
    )
    best = xp.max(xp.where(is_best, probe_scores, lowest), axis=1, keepdims=True)
    worst = xp.min(xp.where(is_every, probe_scores, highest), axis=1, keepdims=True)
    is_wanted = ((probe_scores >= best) & xp.any(is_best, axis=1, keepdims=True)) | (
        probe_scores >= worst
    )
    is_wanted = is_wanted & padded.is_filled
    counts = backend.to_numpy(backend.count_in_rows(is_wanted))
    if counts.max() > MOST_COUNTED:
        return None
    order = xp.argsort(backend.cast(~is_wanted, "int8"), axis=1, stable=True)
    order = order[:, : max(int(counts.max()), 1)]
    return _Padded(
        counts=counts,
        positions=backend.gather(padded.positions, order),
        items=backend.gather(padded.items, order),
        is_filled=backend.gather(is_wanted, order),
    )


def _count(backend: Backend, values: Array, padded: _Padded, nan_tails: Array | None) -> Ranks:
    """Rank by comparing each probe with all of its query's `values`, of which higher is better."""
    xp, length, width = backend.xp, values.shape[1], padded.items.shape[1]
    probe_scores = backend.gather(values, padded.items)[:, :, None]
    tie_start = backend.count_in_rows(values[:, None, :] > probe_scores) + 1
    is_equal = values[:, None, :] == probe_scores
    tie_size = backend.count_in_rows(is_equal)
    is_equal &= backend.arange(length) < padded.items[:, :, None]
    rank = tie_start + backend.count_in_rows(is_equal)
    del is_equal

    # A query's filled places are the first again once they are in the order of their ranks.
    filled = backend.asarray(np.flatnonzero(np.arange(width) < padded.counts[:, None]))
    if width > 1:
        last = backend.constant(length + 1, type_name(rank))
        order = xp.argsort(xp.where(padded.is_filled, rank, last), axis=1)
        filled = backend.take(backend.flat(order), filled) + filled // width * width
    order, rank, tie_start, tie_size = (
        backend.cast(backend.take(backend.flat(array), filled), "int32")
        for array in (padded.positions, rank, tie_start, tie_size)
    )
    offsets = backend.asarray(bounds_of(padded.counts))
    return Ranks(offsets, order, rank, tie_start, tie_size, nan_tails)


def _rank_whole(backend: Backend, scores: Array, probes: Probes, lower_is_better: bool) -> Ranks:
    length = scores.shape[1]
    keys, items, nan_tails = backend.sort_scores(scores, lower_is_better)
    marks, before = probes.layout(("marks", length), lambda: _marks(probes, length))
    marks = backend.flat(backend.gather(marks, items))
    del items
    cells = backend.positions(marks, probes.size)
    order = before + backend.take(marks, cells)
    del marks
    runs = backend.runs_of(backend.run_numbers(keys), cells)
    cells = backend.cast(cells, type_name(runs))
    origin = None if probes.lists is None else probes.lists.origin
    return Ranks(
        offsets=probes.offsets,
        order=order,
        rank=backend.cast(cells % length + 1, "int32"),
        tie_start=backend.cast(runs[0, :] % length + 1, "int32"),
        tie_size=backend.cast(runs[1, :] - runs[0, :], "int32"),
        nan_tails=nan_tails,
        queries=None if origin is None else origin.queries,
        group_bounds=backend.search(cells, runs),
    )


def _marks(probes: Probes, length: int) -> tuple[Array, Array]:
    """A (queries, length) matrix that is 0 but at the probes, and what to add to those marks.

    The sum is a probe's position in `Probes.items`. Prepared probes keep the matrix, so it is as
    narrow as can be: a mark is the probe's number in its query's list, from 1.
    """
    backend, lists = probes.backend, probes.lists
    if lists is not None and lists.origin is not None:  # they serve once, so the fewest steps
        queries, items = lists.origin.queries, lists.origin.items
        before = backend.constant(-1, "int32")
        numbers = backend.xp.arange(
            1, probes.size + 1, dtype=backend.xp.int32, device=backend.device
        )
    else:
        positions = probes.positions()
        queries = probes.spread(backend.arange(len(probes)))
        items = backend.take(probes.items, positions)
        before = probes.spread(backend.cast(probes.starts - 1, "int32"))
        numbers = backend.cast(positions - before, "int16" if probes.longest < 2**15 else "int32")
    return backend.matrix_of((len(probes), length), queries, items, numbers), before


def _take_each(backend: Backend, values: Array, positions: Array) -> Array:
    """`values[positions]`, for positions of any shape."""
    return backend.xp.reshape(backend.take(values, backend.flat(positions)), positions.shape)
