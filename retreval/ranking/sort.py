"""The sort ranker, on any backend: select as deep as is wanted, and sort that, stably.

No step has a size that depends on the scores, so a GPU is never waited for.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..backends import Array, Backend
from ..backends.arrays import type_name
from ..backends.csr import Segments
from .contract import BEST, EVERY, Best, NaNScore, Probes, Ranks, Rows, refuse_nan

# Keys and sorted keys, the int64 order, the probes' marks, tie groups, and the sort's own buffers.
BYTES_PER_CELL = 56
BYTES_PER_PROBE = 72

# Selecting costs about a third of sorting, and on short rows more than it saves.
_DEEPEST_SELECTED_SHARE = 0.25
_SHORTEST_SELECTED = 128
# A small input's time goes to the number of operations, so what they share is kept.
_MOST_KEPT_CELLS = 2**17


class Selection(NamedTuple):
    columns: Array  # (rows, count), ascending
    edge: Array  # each row's last key that was selected
    # (rows, length): how many keys equal the edge, up to each. None if all of them were selected.
    at_edge: Array | None
    ahead: Array | None  # how many keys are lower than the edge


def rank_keys(backend: Backend, scores: Array, lower_is_better: bool) -> tuple[Array, Array | None]:
    """Integers of which the lowest ranks first, and `Ranks.nan_tails`."""
    xp = backend.xp
    keys, is_nan = backend.order_keys(scores)
    keys = keys if lower_is_better else ~keys
    if is_nan is None or scores.ndim == 1:  # a run's scores were checked when it was made
        return keys, None
    if not backend.on_gpu:
        if xp.count_nonzero(is_nan):
            raise NaNScore(*np.argwhere(backend.to_numpy(is_nan))[0])
        return keys, None
    first = xp.argmax(backend.cast(is_nan, "int8"), axis=1)
    return keys, backend.mask(keys.shape[1] - first, xp.any(is_nan, axis=1))


def select_lowest(backend: Backend, keys: Array, count: int) -> Selection:
    """The `count` lowest keys of each row, and among equal ones the first. A GPU never reports."""
    xp, (rows, length) = backend.xp, keys.shape
    edge = backend.nth_lowest(keys, count)
    chosen, at_edge, ahead = keys <= edge[:, None], None, None
    if backend.on_gpu or xp.count_nonzero(chosen) > rows * count:
        is_ahead = keys < edge[:, None]
        at_edge = xp.cumulative_sum(
            backend.cast(chosen & ~is_ahead, "int32"), axis=1, dtype=xp.int32
        )
        ahead = xp.count_nonzero(is_ahead, axis=1)
        chosen = is_ahead | (chosen & (at_edge <= backend.cast(count - ahead, "int32")[:, None]))
    cells = backend.positions(backend.flat(chosen), rows * count)
    return Selection(xp.reshape(cells % length, (rows, count)), edge, at_edge, ahead)


class SelectingKeeper:
    """A `Keeper` that selects among the best so far and the next tile. All keep as many."""

    def __init__(self, backend: Backend, counts: np.ndarray, lower_is_better: bool) -> None:
        self._backend, self._count, self._lower_is_better = (
            backend,
            int(counts.max()),
            lower_is_better,
        )
        self._unsigned = False
        self._kept: dict[int, list[Array]] = {}  # keys, scores as their bits, and items

    def offer(self, scores: Array, first_query: int, first_item: int, is_last: bool) -> None:
        backend, xp = self._backend, self._backend.xp
        scores = backend.asarray(scores)
        try:
            keys, nan_tails = rank_keys(backend, scores, self._lower_is_better)
            if nan_tails is not None:
                refuse_nan(backend.to_numpy(nan_tails), keys.shape[1])
        except NaNScore as found:
            raise NaNScore(first_query + found.query, first_item + found.item) from None
        # torch cannot gather unsigned numbers.
        bits = backend.signed_bits(scores) if type_name(scores).startswith("uint") else scores
        items = xp.broadcast_to(backend.arange(keys.shape[1]) + first_item, keys.shape)
        kept = self._lowest([keys, bits, items])
        if first_query in self._kept:
            pairs = zip(self._kept[first_query], kept, strict=True)
            kept = self._lowest([xp.concat(pair, axis=1) for pair in pairs])
        self._kept[first_query], self._unsigned = kept, bits is not scores

    def best(self) -> Best:
        backend = self._backend
        scores, items = (
            backend.to_numpy(backend.xp.concat([kept[part] for kept in self._kept.values()]))
            for part in (1, 2)
        )
        scores = scores.view(f"u{scores.itemsize}") if self._unsigned else scores
        return Best(np.arange(len(items) + 1) * items.shape[1], scores.ravel(), items.ravel())

    def _lowest(self, arrays: list[Array]) -> list[Array]:
        backend = self._backend
        count = min(self._count, arrays[0].shape[1])
        columns = select_lowest(backend, arrays[0], count).columns
        return [backend.xp.take_along_axis(array, columns, axis=1) for array in arrays]


def rank_by_sorting(backend: Backend, rows: Rows, probes: Probes, lower_is_better: bool) -> Ranks:
    keys, nan_tails = rank_keys(backend, backend.asarray(rows.values), lower_is_better)
    if rows.bounds is not None:
        return _rank_lists(backend, keys, Segments(backend, rows.bounds), probes)
    depth = _depth(backend, keys, probes)
    if depth is None:
        ranks = _rank_whole(backend, keys, probes)
    else:
        ranks = _rank_best(backend, keys, probes, select_lowest(backend, keys, depth))
    return ranks._replace(nan_tails=nan_tails)


def _depth(backend: Backend, keys: Array, probes: Probes) -> int | None:
    """How many of each row to select, or None to sort it all."""
    length, depth = keys.shape[1], probes.deepest
    if probes.depths is None or length < _SHORTEST_SELECTED:
        return None
    if probes.marks is not None:
        if backend.on_gpu or depth > _DEEPEST_SELECTED_SHARE * length / 2:  # marks will go deeper
            return None
        depth = max(depth, _depth_of_marks(backend, keys, probes))
    return max(depth, 1) if depth <= _DEEPEST_SELECTED_SHARE * length else None


def _depth_of_marks(backend: Backend, keys: Array, probes: Probes) -> int:
    """On the host, where looking at the keys costs no wait."""
    positions = probes.positions()
    marks, items = (
        backend.to_numpy(backend.take(of, positions)) for of in (probes.marks, probes.items)
    )
    keys, query = backend.to_numpy(keys), np.arange(len(probes)).repeat(np.diff(probes.bounds))
    limits = np.iinfo(keys.dtype)
    worst, best = np.full(len(probes), limits.min), np.full(len(probes), limits.max)
    for mark, extreme, found in ((EVERY, np.maximum, worst), (BEST, np.minimum, best)):
        own = np.flatnonzero(marks & mark)
        extreme.at(found, query[own], keys[query[own], items[own]].astype(np.int64))
    has_best = np.bincount(query[marks & BEST > 0], minlength=len(probes)) > 0
    edge = np.where(has_best, np.maximum(worst, best), worst).astype(keys.dtype)
    return int(np.count_nonzero(keys < edge[:, None], axis=1).max()) + 1


def _rank_whole(backend: Backend, keys: Array, probes: Probes) -> Ranks:
    queries, length = keys.shape
    keys, source = backend.sort_rows(keys)
    layout = probes.layouts.get(length)
    if layout is None:
        row_starts = backend.arange(queries) * length
        row_start = probes.spread(row_starts)
        layout = (
            row_starts[:, None],
            row_start,
            _marks(backend, probes, row_start, queries * length),
        )
        if queries * length <= _MOST_KEPT_CELLS:
            probes.layouts[length] = layout
    row_starts, row_start, marks = layout
    source += row_starts
    cell, order = _find(backend, probes, marks, backend.flat(source))
    del source, marks, layout
    return Ranks(
        probes.offsets, order, *_in_rows(backend, backend.flat(keys), cell, row_start, length)
    )


def _rank_lists(backend: Backend, keys: Array, rows: Segments, probes: Probes) -> Ranks:
    if not probes.size:
        return Ranks(probes.offsets, *[backend.full(0, 0, "int32")] * 4)
    source, row_start = backend.order_segments(keys, rows.bounds), probes.spread(rows.offsets[:-1])
    cell, order = _find(backend, probes, _marks(backend, probes, row_start, rows.size), source)
    lengths = probes.spread(rows.offsets[1:]) - row_start
    return Ranks(
        probes.offsets,
        order,
        *_in_rows(backend, backend.take(keys, source), cell, row_start, lengths),
    )


def _marks(backend: Backend, probes: Probes, row_start: Array, cells: int) -> Array:
    """For each cell, which probe it is, or −1."""
    positions = probes.positions()
    own = row_start + backend.take(probes.items, positions)
    return backend.scatter(cells, own, backend.cast(positions, "int32"), -1)


def _find(backend: Backend, probes: Probes, marks: Array, source: Array) -> tuple[Array, Array]:
    """The sorted cells that came from a probe, and which probe each one is."""
    marks = backend.take(marks, source)
    cell = backend.positions(marks >= 0, probes.size)
    return cell, backend.take(marks, cell)


def _rank_best(backend: Backend, keys: Array, probes: Probes, selection: Selection) -> Ranks:
    """The probes ahead of the edge are found among the sorted. Those at it were counted."""
    xp, take, (queries, length) = backend.xp, backend.take, keys.shape
    columns, edge, at_edge, ahead = selection
    query, positions, offsets = (
        probes.spread(backend.arange(queries)),
        probes.positions(),
        probes.offsets,
    )
    cell = query * length + take(probes.items, positions)
    key = take(backend.flat(keys), cell)
    if not backend.on_gpu:
        wanted = backend.positions(key <= take(edge, query))
        query, positions, cell, key = (take(of, wanted) for of in (query, positions, cell, key))
        offsets = backend.search(wanted, offsets)

    best, source = backend.sort_rows(xp.take_along_axis(keys, columns, axis=1))
    places = backend.places_in_rows(xp.take_along_axis(columns, source, axis=1), length)
    place = backend.cast(take(places, cell), "int64")
    if at_edge is not None:
        counted = take(ahead, query) + take(backend.flat(at_edge), cell) - 1
        place = xp.where(key == take(edge, query), counted, place)
    # Those beyond the edge come behind even a probe that does have the last place.
    order = xp.argsort(
        query * (length + 1) + place + backend.cast(key > take(edge, query), "int64"), stable=True
    )
    positions, place, key = (take(of, order) for of in (positions, place, key))

    row_start = query * best.shape[1]
    cell = row_start + xp.minimum(place, backend.constant(best.shape[1] - 1, "int64"))
    _, tie_start, tie_size = _in_rows(backend, backend.flat(best), cell, row_start, best.shape[1])
    rank = place + 1
    if at_edge is not None:
        whole_group = backend.cast(take(at_edge[:, -1], query), "int64")
        tie_size = xp.where(key == take(edge, query), whole_group, tie_size)
    if backend.on_gpu:
        is_beyond = key > take(edge, query)
        last = backend.arange(probes.size) + (length + 1) - take(offsets[1:], query)
        rank, tie_start = xp.where(is_beyond, last, rank), xp.where(is_beyond, last, tie_start)
        tie_size = xp.where(is_beyond, backend.constant(1, "int64"), tie_size)
    return Ranks(offsets, backend.cast(positions, "int32"), rank, tie_start, tie_size)


def _in_rows(
    backend: Backend, keys: Array, cell: Array, row_start: Array, length: Array | int
) -> tuple[Array, Array, Array]:
    """The rank, tie start and tie size of some cells, in sorted rows that are laid end to end."""
    xp, before = backend.xp, row_start - 1
    rank = cell - before
    if backend.name == "numpy" and 8 * cell.size < keys.size:
        own = keys[cell]
        # The ends wrap around, which at worst finds a tie that is none.
        if not np.count_nonzero((keys[cell - 1] == own) | (keys[cell + (1 - keys.size)] == own)):
            return rank, rank, backend.full(rank.size, 1, "int64")
    continues = xp.concat([backend.constant(False, "bool"), keys[1:] == keys[:-1]])
    first, stop = backend.runs_around(continues, cell)
    first, stop = xp.maximum(first, row_start), xp.minimum(stop, row_start + length)
    return rank, first - before, stop - first
