"""The sort ranker, in a library's own operations: select as deep as is wanted, and sort that.

These steps look at values as they go, which suits the CPU. A GPU's matrices go to `device`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..backends import HOST, Array, Backend
from ..backends.arrays import type_name
from ..backends.csr import Segments
from .contract import BEST, EVERY, Best, NaNScore, Probes, Ranks, Rows
from .device import rank_on_device, survivor_count

# Keys and sorted keys, the int64 order, the probes' marks, tie groups, and the sort's own buffers.
BYTES_PER_CELL = 56
BYTES_PER_PROBE = 72

# Selecting costs about a third of sorting, and on short rows more than it saves.
_DEEPEST_SELECTED_SHARE = 0.25
_SHORTEST_SELECTED = 128


class Selection(NamedTuple):
    """Each row's lowest keys, and what is known of the tie group at their edge."""

    columns: Array  # (rows, count), ascending
    edge: Array  # (rows,): the highest key that was selected
    # (rows, length): how many keys equal the edge, up to each. None if all of them were selected.
    at_edge: Array | None
    ahead: Array | None  # (rows,): how many keys are lower than the edge


def rank_keys(backend: Backend, scores: Array, lower_is_better: bool) -> tuple[Array, Array | None]:
    """Integers of which the lowest ranks first, and for floats a mask of the NaNs."""
    keys, is_nan = backend.order_keys(scores)
    if lower_is_better:
        return keys, is_nan
    if is_nan is None:  # integers may be their own keys, and those are the caller's
        return ~keys, None
    keys ^= -1
    return keys, is_nan


def _checked_keys(backend: Backend, scores: Array, lower_is_better: bool) -> Array:
    """The `rank_keys` of a matrix. Raises `NaNScore`."""
    keys, is_nan = rank_keys(backend, scores, lower_is_better)
    if is_nan is not None and backend.xp.count_nonzero(is_nan):
        query, item = np.argwhere(backend.to_numpy(is_nan))[0]
        raise NaNScore(query, item)
    return keys


def select_lowest(backend: Backend, keys: Array, count: int) -> Selection:
    """The `count` lowest keys of each row, and among equal ones the first."""
    xp, (rows, length) = backend.xp, keys.shape
    edge = backend.nth_lowest(keys, count)
    chosen = keys <= edge[:, None]
    at_edge = ahead = None
    if xp.count_nonzero(chosen) > rows * count:
        is_ahead = keys < edge[:, None]
        at_edge = backend.running_count_in_rows(chosen & ~is_ahead)
        ahead = xp.count_nonzero(is_ahead, axis=1)
        chosen = is_ahead | (chosen & (at_edge <= backend.cast(count - ahead, "int32")[:, None]))
    cells = backend.positions(backend.flat(chosen), rows * count)
    return Selection(xp.reshape(cells % length, (rows, count)), edge, at_edge, ahead)


class SelectingKeeper:
    """A `Keeper` that selects from each tile, and then among the best so far, on the host.

    Every query keeps as many as the one that needs the most.
    """

    def __init__(self, backend: Backend, counts: np.ndarray, lower_is_better: bool) -> None:
        self._backend = backend
        self._count = int(counts.max())
        self._lower_is_better = lower_is_better
        self._kept: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # scores and items, by strip

    def offer(self, scores: Array, first_query: int, first_item: int, is_last: bool) -> None:
        backend, tile = self._backend, self._backend.asarray(scores)
        try:
            best = None if backend.has_cheap_reads else self._guess(tile)
            scores, items = best or self._select(backend, tile)
        except NaNScore as nan:
            raise NaNScore(first_query + nan.query, first_item + nan.item) from None
        items = items + first_item
        if first_query in self._kept:
            earlier_scores, earlier_items = self._kept[first_query]
            scores, columns = self._select(HOST, np.hstack([earlier_scores, scores]))
            items = np.take_along_axis(np.hstack([earlier_items, items]), columns, axis=1)
        self._kept[first_query] = scores, items

    def best(self) -> Best:
        scores = np.concatenate([scores for scores, _ in self._kept.values()])
        items = np.concatenate([items for _, items in self._kept.values()])
        return Best(np.arange(len(items) + 1) * items.shape[1], scores.ravel(), items.ravel())

    def _select(self, backend: Backend, tile: Array) -> tuple[np.ndarray, np.ndarray]:
        """A tile's best scores and their columns, on the host, in the order of the columns."""
        keys = _checked_keys(backend, tile, self._lower_is_better)
        columns = select_lowest(backend, keys, min(self._count, tile.shape[1])).columns
        if type_name(tile).startswith("uint"):  # which torch cannot gather
            bits = backend.gather(backend.signed_bits(tile), columns)
            scores = backend.to_numpy(bits).view(type_name(tile))
        else:
            scores = backend.to_numpy(backend.gather(tile, columns))
        return scores, backend.to_numpy(columns)

    def _guess(self, tile: Array) -> tuple[np.ndarray, np.ndarray] | None:
        """`_select` in one pass over the tile; None if it has a NaN, or a long tie at the edge."""
        backend, kept = self._backend, survivor_count(self._count)
        if kept > tile.shape[1]:
            return None
        scores, columns = map(backend.to_numpy, backend.top_k(tile, kept, self._lower_is_better))
        if np.isnan(scores[:, 0]).any() or (scores[:, self._count - 1] == scores[:, -1]).any():
            return None
        order = np.argsort(columns, axis=1)
        scores, chosen = self._select(HOST, np.take_along_axis(scores, order, axis=1))
        return scores, np.take_along_axis(np.take_along_axis(columns, order, 1), chosen, axis=1)


def rank_by_sorting(backend: Backend, rows: Rows, probes: Probes, lower_is_better: bool) -> Ranks:
    """A `Ranker`, once it is given its backend."""
    scores = backend.asarray(rows.values)
    if rows.bounds is not None:  # a run's scores were checked for NaN when it was made
        keys, _ = rank_keys(backend, scores, lower_is_better)
        return _rank_lists(backend, keys, Segments(backend, rows.bounds), probes)
    if not backend.has_cheap_reads:
        return rank_on_device(backend, scores, probes, lower_is_better)
    keys = _checked_keys(backend, scores, lower_is_better)
    depth = _depth(backend, keys, probes)
    if depth is None:
        return _rank_whole(backend, keys, probes)
    return _rank_best(backend, keys, probes, select_lowest(backend, keys, depth))


def _depth(backend: Backend, keys: Array, probes: Probes) -> int | None:
    """How many of each row to select, or None to sort it all."""
    length, depth = keys.shape[1], probes.deepest
    if probes.depths is None or length < _SHORTEST_SELECTED:
        return None
    if probes.marks is not None:
        if depth > _DEEPEST_SELECTED_SHARE * length / 2:  # marks will go deeper
            return None
        depth = max(depth, _depth_of_marks(backend, keys, probes))
    return max(depth, 1) if depth <= _DEEPEST_SELECTED_SHARE * length else None


def _depth_of_marks(backend: Backend, keys: Array, probes: Probes) -> int:
    """The deepest rank that any query's marks ask for."""
    positions = probes.positions()
    marks = backend.to_numpy(backend.take(probes.marks, positions))
    items = backend.to_numpy(backend.take(probes.items, positions))
    keys, query = backend.to_numpy(keys), np.arange(len(probes)).repeat(np.diff(probes.bounds))
    limits = np.iinfo(keys.dtype)
    worst, best = np.full(len(probes), limits.min), np.full(len(probes), limits.max)
    for mark, extreme, edges in ((EVERY, np.maximum, worst), (BEST, np.minimum, best)):
        marked = np.flatnonzero(marks & mark)
        extreme.at(edges, query[marked], keys[query[marked], items[marked]].astype(np.int64))
    has_best = np.bincount(query[marks & BEST > 0], minlength=len(probes)) > 0
    edge = np.where(has_best, np.maximum(worst, best), worst).astype(keys.dtype)
    return int(np.count_nonzero(keys < edge[:, None], axis=1).max()) + 1


def _rank_whole(backend: Backend, keys: Array, probes: Probes) -> Ranks:
    queries, length = keys.shape
    keys, source = backend.sort_rows(keys)
    row_starts = backend.arange(queries) * length
    row_start = probes.spread(row_starts)
    source += row_starts[:, None]
    cell, order = _find(backend, probes, row_start, backend.flat(source))
    del source
    rank, tie_start, tie_size = _in_rows(backend, backend.flat(keys), cell, row_start, length)
    return Ranks(probes.offsets, order, rank, tie_start, tie_size)


def _rank_lists(backend: Backend, keys: Array, rows: Segments, probes: Probes) -> Ranks:
    if not probes.size:
        return Ranks.empty(backend, len(probes))
    source = backend.order_segments(keys, rows.bounds)
    row_start = probes.spread(rows.offsets[:-1])
    cell, order = _find(backend, probes, row_start, source)
    lengths = probes.spread(rows.offsets[1:]) - row_start
    keys = backend.take(keys, source)
    rank, tie_start, tie_size = _in_rows(backend, keys, cell, row_start, lengths)
    return Ranks(probes.offsets, order, rank, tie_start, tie_size)


def _find(backend: Backend, probes: Probes, row_start: Array, source: Array) -> tuple[Array, Array]:
    """The sorted cells that came from a probe, and each one's position in `Probes.items`.

    `source` gives the cell that each sorted one came from, and `row_start` each probe's row.
    """
    positions = probes.positions()
    probe_cells = row_start + backend.take(probes.items, positions)
    marks = backend.scatter(source.shape[0], probe_cells, backend.cast(positions, "int32"), -1)
    del positions, probe_cells
    marks = backend.take(marks, source)
    cell = backend.positions(marks >= 0, probes.size)
    return cell, backend.take(marks, cell)


def _rank_best(backend: Backend, keys: Array, probes: Probes, selection: Selection) -> Ranks:
    """The probes ahead of the edge are found among the sorted. Those at it were counted."""
    xp, take, (queries, length) = backend.xp, backend.take, keys.shape
    columns, edge, at_edge, ahead = selection
    row_starts, positions = backend.arange(queries) * length, probes.positions()
    cell = probes.spread(row_starts) + take(probes.items, positions)
    key = take(backend.flat(keys), cell)
    wanted = backend.positions(key <= probes.spread(edge))
    positions, cell, key = (take(array, wanted) for array in (positions, cell, key))
    query = cell // length

    best, source = backend.sort_rows(backend.gather(keys, columns))
    # A probe that was not selected finds another's place. It is at the edge, and is counted below.
    selected = backend.search(backend.flat(columns + row_starts[:, None])[:-1], cell)
    place = backend.cast(take(backend.places_in_rows(source), selected), "int64")
    if at_edge is not None:
        counted = take(ahead, query) + take(backend.flat(at_edge), cell) - 1
        place = xp.where(key == take(edge, query), counted, place)
    order = xp.argsort(query * length + place, stable=True)
    positions, place, key = (take(array, order) for array in (positions, place, key))

    width = best.shape[1]
    row_start = query * width
    cell = row_start + xp.minimum(place, backend.constant(width - 1, "int64"))
    _, tie_start, tie_size = _in_rows(backend, backend.flat(best), cell, row_start, width)
    if at_edge is not None:
        whole_group = backend.cast(take(at_edge[:, -1], query), "int64")
        tie_size = xp.where(key == take(edge, query), whole_group, tie_size)
    offsets = backend.search(wanted, probes.offsets)
    return Ranks(offsets, backend.cast(positions, "int32"), place + 1, tie_start, tie_size)


def _in_rows(
    backend: Backend, keys: Array, cell: Array, row_start: Array, length: Array | int
) -> tuple[Array, Array, Array]:
    """The rank, tie start and tie size of some cells, in sorted rows that are laid end to end."""
    rank = cell - row_start
    rank += 1
    tied = backend.few_tied(keys, cell)
    if tied is None:
        return rank, *_tie_groups(backend, keys, cell, row_start, length)
    ones = backend.full(rank.shape[0], 1, "int64")
    if not tied.shape[0]:
        return rank, rank, ones
    length = length if isinstance(length, int) else length[tied]
    starts, sizes = _tie_groups(backend, keys, cell[tied], row_start[tied], length)
    return rank, backend.put(rank.copy(), tied, starts), backend.put(ones, tied, sizes)


def _tie_groups(
    backend: Backend, keys: Array, cell: Array, row_start: Array, length: Array | int
) -> tuple[Array, Array]:
    """The tie start and tie size of `_in_rows`."""
    xp = backend.xp
    continues = xp.concat([backend.constant(False, "bool"), keys[1:] == keys[:-1]])
    first, stop = backend.runs_around(continues, cell)
    first, stop = xp.maximum(first, row_start), xp.minimum(stop, row_start + length)
    return first - row_start + 1, stop - first
